{{- define "berth.name" -}}
{{- ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{/* Cluster-wide objects carry the namespace, so that two releases never share one. */}}
{{- define "berth.clusterName" -}}
{{ include "berth.name" . }}-{{ .Release.Namespace }}
{{- end }}

{{- define "berth.access" -}}
{{- ternary "mutualTLS" .Values.access (and .Values.scheduler.enabled (eq .Values.access "loopback")) -}}
{{- end }}

{{/* "true" or nothing. */}}
{{- define "berth.hasTLS" -}}
{{- if has (include "berth.access" .) (list "mutualTLS" "kubernetes") }}true{{ end -}}
{{- end }}

{{/* Who makes the certificates, if there are any. */}}
{{- define "berth.certificateSource" -}}
{{- $hasCertManager := (.Values.tls.certManager).enabled -}}
{{- if and $hasCertManager (or .Values.tls.secretName .Values.tls.clientSecretName) -}}
{{- fail "tls.certManager makes its own Secrets; leave tls.secretName and tls.clientSecretName empty" -}}
{{- else if not (include "berth.hasTLS" .) -}}
none
{{- else if .Values.tls.secretName -}}
user
{{- else if $hasCertManager -}}
certManager
{{- else -}}
chart
{{- end -}}
{{- end }}

{{/*
The cluster's version. With no cluster and no --kube-version, helm gives the .0 of a release of its own choosing,
so such a version counts only within the releases that the chart knows.
*/}}
{{- define "berth.schedulerTag" -}}
{{- $version := semver (regexFind "^v[0-9]+(\\.[0-9]+){1,2}" .Capabilities.KubeVersion.Version) -}}
{{- $isKnown := and (ge $version.Minor 30) (le $version.Minor 34) -}}
{{- if or $isKnown (gt $version.Patch 0) (lookup "v1" "Namespace" "" .Release.Namespace) -}}
v{{ $version.Major }}.{{ $version.Minor }}.{{ $version.Patch }}
{{- else -}}
v1.34.3
{{- end -}}
{{- end }}

{{/* Takes a list: the root context, and a component. */}}
{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes a list: the root context, a suffix for the name, and a component. */}}
{{- define "berth.metadata" -}}
name: {{ include "berth.name" (first .) }}{{ index . 1 }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "berth.selector" . | nindent 2 }}
{{- end }}

{{/* Soft spreading and the default scheduler: these pods must get a node whatever state Berth is in. */}}
{{- define "berth.podSettings" -}}
{{- $values := (first .).Values -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - maxSkew: 1
    topologyKey: {{ . }}
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "berth.selector" $ | nindent 8 }}
  {{- end }}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "berth.selector" . | nindent 14 }}
nodeSelector:
  {{- merge (dict) $values.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
{{- range list "tolerations" "priorityClassName" "imagePullSecrets" }}
{{- if index $values . }}
{{ pick $values . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "berth.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* Takes the same list as berth.metadata. */}}
{{- define "berth.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
{{- end }}
