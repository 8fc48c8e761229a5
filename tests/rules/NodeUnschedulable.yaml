a cordoned node takes no pod:
  nodes: {a: {cordoned: true}, b: {}}
  fits: [b]

a cordon is named before the node's taints:
  nodes: {a: {cordoned: true, taints: ["gpu:NoSchedule"]}}
  fits: []
  message: 1 node(s) were unschedulable

a pod that tolerates the unschedulable taint passes a cordon, though the node has no such taint:
  nodes: {a: {cordoned: true}}
  pod: {tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}]}
  fits: [a]

a pod that tolerates everything passes a cordon:
  nodes: {a: {cordoned: true}}
  pod: {tolerations: [{operator: Exists}]}
  fits: [a]

tolerating the unschedulable taint only for NoExecute does not pass a cordon:
  nodes: {a: {cordoned: true}}
  pod: {tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoExecute}]}
  fits: []
  message: 1 node(s) were unschedulable
