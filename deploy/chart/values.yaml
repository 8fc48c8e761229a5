image:
  # Build it with deploy/Dockerfile, and push it where your nodes can pull it.
  repository: kube-berth
  # The chart's appVersion when empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# all: read pods, volumes and workloads too. node: read nodes alone, with RBAC for nothing else.
rules: all

# Who can reach gRPC and the extender:
#   loopback         only `kubectl port-forward`
#   mutualTLS        clients with a certificate from the Secret's authority
#   kubernetes       gRPC and JSON callers with a Kubernetes token, for the namespaces where they may list pods
#   unauthenticated  whoever the NetworkPolicy lets in
# With scheduler.enabled, loopback means mutualTLS.
access: loopback
# With access=kubernetes, callers need a token for this audience, which is of no use at the API server.
tokenAudience: ""

# The page, and every call as JSON over HTTP, on port 8780 and under the same access rules as gRPC.
web:
  enabled: false

# A warning at `kubectl apply`, `scale`, `taint`, `label` and `cordon`. It never refuses or changes a write.
webhook:
  enabled: false
  # Which namespaces' workloads it is asked about. When empty, all.
  namespaceSelector: {}
  # The API server must reach the pods on it. The firewall of a private GKE cluster lets 10250 through, and not this.
  port: 8443
  # What proves that a review comes from the API server: 16 or more small letters and digits. When empty, the chart makes one.
  # Under `helm template` with a certificate that is not the chart's, it makes none, and warnings then give no reasons.
  secret: ""
  # The authority of tls.secretName, as PEM. With it the webhook uses that Secret's certificate.
  caBundle: ""

tls:
  # A Secret with tls.crt, tls.key and ca.crt, for RELEASE.NAMESPACE.svc. When empty, the chart makes an
  # authority and two Secrets: RELEASE-tls for Berth and RELEASE-client for its callers.
  secretName: ""
  # The second scheduler's own Secret, with the same keys. Set it with secretName, since Berth's authority must have signed it.
  clientSecretName: ""
  # Has cert-manager make the two Secrets. Under Argo CD, or any tool that runs `helm template`, use this or
  # secretName: there the chart cannot see its old authority, and makes a new one at each rendering.
  certManager:
    enabled: false
    # An issuer whose Secrets hold ca.crt, and that signs for nobody who should not call Berth.
    # When empty, the chart has cert-manager keep an authority of its own.
    issuerRef: {}

# The optional admission plugins that the API server has on, with commas between them, or "none".
# When empty, they follow from the platform that the nodes show.
admissionPlugins: ""

# The cluster's KubeSchedulerConfiguration, such as its `profiles`, where that is not the default.
schedulerConfig: {}

# softTaints and preferences, as in a policy file. A change reaches running pods without a restart.
policy: {}

# For OTEL_* and RUST_LOG.
env: []

resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 2Gi
nodeSelector: {}
tolerations: []
priorityClassName: ""

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may call gRPC, JSON and the extender. When empty, the release's namespace.
  clients: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  prometheusRule: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  labels: {}

# A second kube-scheduler that calls Berth, for clusters whose own cannot be configured.
scheduler:
  enabled: false
  # What pods put in spec.schedulerName.
  name: berth
  # nudge or strict.
  mode: nudge
  replicas: 2
  image:
    repository: registry.k8s.io/kube-scheduler
    # The cluster's own version when empty. Give `helm template` its --kube-version.
    tag: ""
  resources:
    requests:
      cpu: 100m
      memory: 128Mi
