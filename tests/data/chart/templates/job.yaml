apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-job
  annotations:
    helm.sh/hook: pre-install
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: job, image: example.invalid/job:1}
      tolerations: {{ .Values.configuration.jobDeployment.tolerations | default .Values.global.tolerations | toYaml | nindent 8 }}
