{{- with .Values.policy -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" (list $ "-policy" "server") | nindent 2 }}
data:
  policy.yaml: |
    apiVersion: berth/v1
    kind: Policy
    {{- toYaml . | nindent 4 }}
{{- end }}
