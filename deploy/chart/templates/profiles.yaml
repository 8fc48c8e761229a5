{{- with .Values.schedulerConfig -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" (list $ "-profiles" "server") | nindent 2 }}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    {{- omit . "apiVersion" "kind" | toYaml | nindent 4 }}
{{- end }}
