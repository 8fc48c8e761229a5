{{- $isForCallers := eq (include "berth.certificateSource" .) "certManager" }}
{{- if or $isForCallers (and (.Values.tls.certManager).enabled (.Values.webhook).enabled) }}
{{- $name := include "berth.name" . }}
{{- $service := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $issuer := .Values.tls.certManager.issuerRef | default (dict "kind" "Issuer" "name" (printf "%s-ca" $name)) }}
{{- if not .Values.tls.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "berth.metadata" (list . "-self-signed" "server") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "berth.metadata" (list . "-ca" "server") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "berth.metadata" (list . "-ca" "server") | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}-ca
{{- end }}
{{- if (.Values.webhook).enabled }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "berth.metadata" (list . "-webhook-tls" "server") | nindent 2 }}
spec:
  secretName: {{ $name }}-webhook-tls
  dnsNames: {{ list $service | toJson }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA}
  issuerRef: {{ toJson $issuer }}
{{- end }}
{{- if $isForCallers }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "berth.metadata" (list . "-tls" "server") | nindent 2 }}
spec:
  secretName: {{ $name }}-tls
  dnsNames: {{ list $service (printf "%s.cluster.local" $service) $name "localhost" | toJson }}
  ipAddresses: [127.0.0.1]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA}
  issuerRef: {{ toJson $issuer }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "berth.metadata" (list . "-client" "server") | nindent 2 }}
spec:
  secretName: {{ $name }}-client
  commonName: client
  # kube-scheduler reads its certificate only at start.
  duration: 43800h
  usages: [digital signature, client auth]
  privateKey: {algorithm: ECDSA}
  issuerRef: {{ toJson $issuer }}
{{- end }}
{{- end }}
