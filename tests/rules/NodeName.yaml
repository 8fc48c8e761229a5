# The scheduler never sees these pods, so the answers are those of the kubelet's admission, from its source.

a pod that names a node fits only there:
  nodes: {a: {}, b: {}}
  pod: {nodeName: b}
  fits: [b]

a pod that names a missing node fits nowhere:
  nodes: {a: {}}
  pod: {nodeName: gone}
  fits: []

a named node's cordon and NoSchedule taints do not count:
  nodes: {a: {cordoned: true, taints: ["gpu:NoSchedule"]}}
  pod: {nodeName: a}
  fits: [a]

a named node's NoExecute taints count:
  nodes: {a: {taints: ["gpu:NoExecute"]}}
  pod: {nodeName: a}
  fits: []

a named node must still match the nodeSelector:
  nodes: {a: {}}
  pod: {nodeName: a, nodeSelector: {pool: gpu}}
  fits: []

a named node must still have room:
  nodes: {a: {}}
  pod: {nodeName: a, requests: {cpu: "5"}}
  fits: []

a pod that names its node is not kept apart from others:
  nodes: {a: {}}
  running: [{nodeName: a}]
  pod:
    nodeName: a
    podAntiAffinity: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]
  fits: [a]
