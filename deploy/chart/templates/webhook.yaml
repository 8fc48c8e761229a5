{{- define "berth.webhookPort" -}}
{{- $port := (.Values.webhook).port | default 8443 | int -}}
{{- if has $port (list 8780 8888 9464 50051) }}{{ fail (printf "webhook.port: Berth listens on %d already" $port) }}{{ end -}}
{{ $port }}
{{- end }}

{{/* The Secret with the webhook's certificate. */}}
{{- define "berth.webhookSecretName" -}}
{{- if (.Values.tls.certManager).enabled -}}
{{ include "berth.name" . }}-webhook-tls
{{- else if .Values.webhook.caBundle -}}
{{ required "webhook.caBundle is the authority of tls.secretName; set that too" .Values.tls.secretName }}
{{- else -}}
{{ include "berth.name" . }}-webhook
{{- end -}}
{{- end }}

{{/*
The secret in the webhook's path, or nothing. It is made once for each rendering, and an upgrade keeps it. A rendering that
sees no cluster could not make the same one again, so it makes none unless it has to make the certificate anyway.
*/}}
{{- define "berth.webhookPath" -}}
{{- if not (hasKey .Release "berthWebhookPath") }}
{{- $name := printf "%s-webhook" (include "berth.name" .) }}
{{- $path := .Values.webhook.secret | default (dig "data" "path" "" (lookup "v1" "Secret" .Release.Namespace $name) | b64dec) }}
{{- if and (not $path) (or (eq (include "berth.webhookSecretName" .) $name) (lookup "v1" "Namespace" "" "kube-system")) }}
{{- $path = randAlphaNum 40 | lower }}
{{- end }}
{{- $_ := set .Release "berthWebhookPath" $path }}
{{- end }}
{{- .Release.berthWebhookPath }}
{{- end }}

{{- if (.Values.webhook).enabled }}
{{- $name := include "berth.name" . }}
{{- $path := include "berth.webhookPath" . }}
{{- $data := dict }}
{{- if eq (include "berth.webhookSecretName" .) (printf "%s-webhook" $name) }}
{{- /* An upgrade keeps it. Nothing but the API server and Berth has to know it, so a new one does no harm. */}}
{{- $data = dig "data" dict (lookup "v1" "Secret" .Release.Namespace (printf "%s-webhook" $name)) }}
{{- if not (get $data "ca.crt") }}
{{- $service := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $authority := genCA $service 3650 }}
{{- $serving := genSignedCert $service (list "127.0.0.1") (list $service) 3650 $authority }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $serving.Cert) "tls.key" (b64enc $serving.Key) }}
{{- end }}
{{- end }}
{{- if $path }}
apiVersion: v1
kind: Secret
# The type of a Secret cannot change, and this one demands both keys even where the certificate is elsewhere.
type: kubernetes.io/tls
metadata:
  {{- include "berth.metadata" (list . "-webhook" "server") | nindent 2 }}
data:
  {{- merge (dict "path" (b64enc $path)) $data (dict "tls.crt" "" "tls.key" "") | toYaml | nindent 2 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "berth.clusterName" . }}
  {{- if (.Values.tls.certManager).enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ printf "%s/%s-webhook-tls" .Release.Namespace $name | quote }}
  {{- end }}
webhooks:
  {{- /* A match condition makes each write slower, so the kinds that people write themselves have none. */}}
  {{- range list "workloads" "others" }}
  - name: {{ . }}.warn.berth
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 2
    admissionReviewVersions: [v1]
    clientConfig:
      {{- if not ($.Values.tls.certManager).enabled }}
      caBundle: {{ get $data "ca.crt" | default (b64enc ($.Values.webhook.caBundle | default "")) }}
      {{- end }}
      service:
        name: {{ $name }}
        namespace: {{ $.Release.Namespace | quote }}
        port: {{ include "berth.webhookPort" $ }}
        path: /validate{{ with $path }}/{{ . }}{{ end }}
    {{- with $.Values.webhook.namespaceSelector }}
    namespaceSelector:
      {{- toYaml . | nindent 6 }}
    {{- end }}
    rules:
    {{- if eq . "workloads" }}
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, daemonsets]
    {{- else }}
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [replicasets, deployments/scale, statefulsets/scale, replicasets/scale]
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [jobs, cronjobs]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [replicationcontrollers, replicationcontrollers/scale]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes]
    # Berth would be silent on these, and this way the API server does not even ask.
    matchConditions:
      - name: not-by-a-controller
        expression: >-
          !['system:kube-controller-manager', 'system:kube-scheduler', 'system:node:', 'system:serviceaccount:kube-system:']
          .exists(name, request.userInfo.username.startsWith(name))
      - name: has-no-controller
        expression: >-
          request.resource.resource == 'nodes' || !has(object.metadata.ownerReferences)
          || !object.metadata.ownerReferences.exists(owner, has(owner.controller) && owner.controller)
    {{- end }}
  {{- end }}
{{- end }}
