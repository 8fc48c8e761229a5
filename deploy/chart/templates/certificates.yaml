{{/* The data of both Secrets as YAML. It is made once for each rendering, and an upgrade keeps what clients hold. */}}
{{- define "berth.certificates" -}}
{{- if not (hasKey .Release "berthCertificates") }}
{{- $name := include "berth.name" . }}
{{- $service := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $server := (lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name)).data }}
{{- $client := (lookup "v1" "Secret" .Release.Namespace (printf "%s-client" $name)).data }}
{{- if not (and $server $client) }}
{{- $authority := genCA $service 3650 }}
{{- $serving := genSignedCert $service (list "127.0.0.1") (list $service (printf "%s.cluster.local" $service) $name "localhost") 3650 $authority }}
{{- $calling := genSignedCert "client" nil nil 3650 $authority }}
{{- $server = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $serving.Cert) "tls.key" (b64enc $serving.Key) }}
{{- $client = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $calling.Cert) "tls.key" (b64enc $calling.Key) }}
{{- end }}
{{- $_ := set .Release "berthCertificates" (dict "-tls" $server "-client" $client) }}
{{- end }}
{{- toYaml .Release.berthCertificates }}
{{- end }}

{{- if eq (include "berth.certificateSource" .) "chart" }}
{{- range $suffix, $data := include "berth.certificates" . | fromYaml }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "berth.metadata" (list $ $suffix "server") | nindent 2 }}
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}
