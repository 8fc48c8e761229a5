{{- if (.Values.webhook).enabled }}
{{- $name := include "berth.name" . }}
{{- /* An upgrade keeps it. Nothing but the API server and Berth has to know it, so a new one does no harm. */}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (printf "%s-webhook" $name)).data }}
{{- if not $data }}
{{- $service := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $authority := genCA $service 3650 }}
{{- $serving := genSignedCert $service (list "127.0.0.1") (list $service) 3650 $authority }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $serving.Cert) "tls.key" (b64enc $serving.Key) }}
{{- $_ := set $data "path" (randAlphaNum 40 | lower | b64enc) }}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "berth.metadata" (list . "-webhook" "server") | nindent 2 }}
data:
  {{- toYaml $data | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "berth.clusterName" . }}
webhooks:
  {{- /* A match condition makes each write slower, so the kinds that people write themselves have none. */}}
  {{- range list "workloads" "others" }}
  - name: {{ . }}.warn.berth
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 2
    admissionReviewVersions: [v1]
    clientConfig:
      caBundle: {{ index $data "ca.crt" }}
      service:
        name: {{ $name }}
        namespace: {{ $.Release.Namespace | quote }}
        port: 8443
        path: /validate/{{ b64dec $data.path }}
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
