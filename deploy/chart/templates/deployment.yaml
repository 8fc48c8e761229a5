{{- $access := include "berth.access" . }}
{{- $host := ternary "127.0.0.1" "[::]" (eq $access "loopback") }}
{{- $hasTLS := include "berth.hasTLS" . }}
{{- $hasWeb := (.Values.web).enabled }}
{{- $hasWebhook := (.Values.webhook).enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" (list . "" "server") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "berth.selector" (list . "server") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.selector" (list . "server") | nindent 8 }}
      {{- with .Values.schedulerConfig }}
      annotations:
        # It is read once, so a change must restart the pods.
        checksum/profiles: {{ toYaml . | sha256sum }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "berth.name" . }}
      {{- include "berth.podSettings" (list . "server") | nindent 6 }}
      containers:
        - name: berth
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --rules={{ .Values.rules }}
            - --grpc-addr={{ $host }}:50051
            - --extender-addr={{ $host }}:8888
            - --ops-addr=[::]:9464
            - --drain-delay=5s
            {{- if $hasWeb }}
            - --web-addr={{ $host }}:8780
            {{- end }}
            {{- if $hasWebhook }}
            - --webhook-addr=[::]:{{ include "berth.webhookPort" . }}
            - --webhook-cert=/etc/berth/webhook/tls.crt
            - --webhook-key=/etc/berth/webhook/tls.key
            {{- if include "berth.webhookPath" . }}
            - --webhook-secret=/etc/berth/webhook-path/path
            {{- else }}
            - --webhook-terse
            {{- end }}
            {{- end }}
            {{- if eq $access "kubernetes" }}
            - --authorize=kubernetes
            {{- with .Values.tokenAudience }}
            - {{ printf "--token-audience=%s" . | quote }}
            {{- end }}
            {{- else if .Values.tokenAudience }}
            {{- fail "tokenAudience needs access=kubernetes" }}
            {{- end }}
            {{- with .Values.admissionPlugins }}
            - {{ printf "--admission-plugins=%s" . | quote }}
            {{- end }}
            {{- if .Values.schedulerConfig }}
            - --scheduler-config=/etc/berth/profiles/config.yaml
            {{- end }}
            {{- if .Values.policy }}
            - --policy=/etc/berth/policy/policy.yaml
            {{- end }}
            {{- if $hasTLS }}
            - --tls-cert=/etc/berth/tls/tls.crt
            - --tls-key=/etc/berth/tls/tls.key
            - --tls-client-ca=/etc/berth/tls/ca.crt
            {{- else if eq $access "unauthenticated" }}
            - --allow-unauthenticated
            {{- end }}
          {{- with .Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: extender, containerPort: 8888}
            - {name: ops, containerPort: 9464}
            {{- if $hasWeb }}
            - {name: web, containerPort: 8780}
            {{- end }}
            {{- if $hasWebhook }}
            - {name: webhook, containerPort: {{ include "berth.webhookPort" . }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 2
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- include "berth.containerSecurity" . | nindent 10 }}
      {{- if or .Values.policy .Values.schedulerConfig $hasTLS $hasWebhook }}
          volumeMounts:
            {{- if .Values.schedulerConfig }}
            - {name: profiles, mountPath: /etc/berth/profiles, readOnly: true}
            {{- end }}
            {{- if .Values.policy }}
            - {name: policy, mountPath: /etc/berth/policy, readOnly: true}
            {{- end }}
            {{- if $hasTLS }}
            - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
            {{- end }}
            {{- if $hasWebhook }}
            - {name: webhook, mountPath: /etc/berth/webhook, readOnly: true}
            {{- if include "berth.webhookPath" . }}
            - {name: webhook-path, mountPath: /etc/berth/webhook-path, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        {{- if $hasWebhook }}
        - name: webhook
          secret:
            secretName: {{ include "berth.webhookSecretName" . | quote }}
        {{- if include "berth.webhookPath" . }}
        - name: webhook-path
          secret:
            secretName: {{ include "berth.name" . }}-webhook
        {{- end }}
        {{- end }}
        {{- if .Values.schedulerConfig }}
        - name: profiles
          configMap:
            name: {{ include "berth.name" . }}-profiles
        {{- end }}
        {{- if .Values.policy }}
        - name: policy
          configMap:
            name: {{ include "berth.name" . }}-policy
        {{- end }}
        {{- if $hasTLS }}
        - name: tls
          secret:
            secretName: {{ .Values.tls.secretName | default (printf "%s-tls" (include "berth.name" .)) | quote }}
        {{- end }}
      {{- end }}
---
{{ include "berth.disruptionBudget" (list . "" "server") }}
