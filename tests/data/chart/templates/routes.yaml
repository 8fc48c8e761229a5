apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-routes
data:
  tolerations: {{ toJson .Values.configuration.dataServiceRouteDeployment.tolerations | quote }}
