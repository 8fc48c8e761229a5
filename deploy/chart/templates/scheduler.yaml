{{- define "berth.schedulerConfig" -}}
{{- $hasTLS := eq (include "berth.hasTLS" .) "true" }}
{{- $isStrict := eq .Values.scheduler.mode "strict" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceName: {{ include "berth.name" . }}-scheduler
  resourceNamespace: {{ .Release.Namespace | quote }}
{{- if $isStrict }}
percentageOfNodesToScore: 100
{{- end }}
profiles:
  - schedulerName: {{ .Values.scheduler.name | quote }}
extenders:
  - urlPrefix: {{ ternary "https" "http" $hasTLS }}://{{ include "berth.name" . }}.{{ .Release.Namespace }}.svc:8888
    prioritizeVerb: {{ ternary "best" "prioritize" $isStrict }}
    weight: {{ ternary 151 2 $isStrict }}
    nodeCacheCapable: true
    ignorable: true
    httpTimeout: 1s
    {{- if $hasTLS }}
    enableHTTPS: true
    tlsConfig:
      caFile: /etc/berth/client/ca.crt
      certFile: /etc/berth/client/tls.crt
      keyFile: /etc/berth/client/tls.key
    {{- end }}
{{- end }}

{{- if .Values.scheduler.enabled }}
{{- $name := printf "%s-scheduler" (include "berth.name" .) }}
{{- $hasTLS := eq (include "berth.hasTLS" .) "true" }}
{{- if and $hasTLS .Values.tls.secretName (not .Values.tls.clientSecretName) }}
{{- fail "with tls.secretName, the scheduler needs tls.clientSecretName too" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" (list . "-scheduler" "scheduler") | nindent 2 }}
data:
  config.yaml: |
    {{- include "berth.schedulerConfig" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" (list . "-scheduler" "scheduler") | nindent 2 }}
spec:
  replicas: {{ .Values.scheduler.replicas }}
  selector:
    matchLabels:
      {{- include "berth.selector" (list . "scheduler") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.selector" (list . "scheduler") | nindent 8 }}
      annotations:
        # kube-scheduler reads its configuration once.
        checksum/config: {{ include "berth.schedulerConfig" . | sha256sum }}
        {{- if eq (include "berth.certificateSource" .) "chart" }}
        # And its certificates, which `helm template` makes anew each time.
        checksum/certificates: {{ include "berth.certificates" . | sha256sum }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "berth.podSettings" (list . "scheduler") | nindent 6 }}
      containers:
        - name: kube-scheduler
          image: {{ printf "%s:%s" .Values.scheduler.image.repository (.Values.scheduler.image.tag | default (include "berth.schedulerTag" .)) | quote }}
          command: [kube-scheduler]
          args:
            - --config=/etc/berth/scheduler/config.yaml
            # The lookup would need a RoleBinding in kube-system.
            - --authentication-skip-lookup=true
          livenessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            initialDelaySeconds: 15
          readinessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
          resources:
            {{- toYaml .Values.scheduler.resources | nindent 12 }}
          {{- include "berth.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/berth/scheduler, readOnly: true}
            {{- if $hasTLS }}
            - {name: client, mountPath: /etc/berth/client, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        {{- if $hasTLS }}
        - name: client
          secret:
            secretName: {{ .Values.tls.clientSecretName | default (printf "%s-client" (include "berth.name" .)) | quote }}
        {{- end }}
---
{{ include "berth.disruptionBudget" (list . "-scheduler" "scheduler") }}
{{- end }}
