{{- $isExposed := ne (include "berth.access" .) "loopback" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" (list . "" "server") | nindent 2 }}
spec:
  selector:
    {{- include "berth.selector" (list . "server") | nindent 4 }}
  ports:
    {{- if $isExposed }}
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: extender, port: 8888, targetPort: extender}
    {{- if (.Values.web).enabled }}
    - {name: web, port: 8780, targetPort: web}
    {{- end }}
    {{- end }}
    {{- if (.Values.webhook).enabled }}
    - {name: webhook, port: {{ include "berth.webhookPort" . }}, targetPort: webhook}
    {{- end }}
    - {name: ops, port: 9464, targetPort: ops}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "berth.metadata" (list . "" "server") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "berth.selector" (list . "server") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: ops
        {{- if (.Values.webhook).enabled }}
        # No selector can name the API server, so the secret in the webhook's path keeps others out.
        - port: webhook
        {{- end }}
    {{- if $isExposed }}
    - ports:
        - port: grpc
        - port: extender
        {{- if (.Values.web).enabled }}
        - port: web
        {{- end }}
      from:
        {{- .Values.networkPolicy.clients | default (list (dict "podSelector" (dict))) | toYaml | nindent 8 }}
        {{- if .Values.scheduler.enabled }}
        - podSelector:
            matchLabels:
              {{- include "berth.selector" (list . "scheduler") | nindent 14 }}
        {{- end }}
    {{- end }}
{{- end }}
