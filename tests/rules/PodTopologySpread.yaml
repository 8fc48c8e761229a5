a domain is closed where one more pod would pass maxSkew:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: x}}, c: {labels: {zone: z}}}
  running: [{nodeName: a}]
  pod: {spread: [{}]}
  fits: [c]

a skew of exactly maxSkew is allowed:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a}]
  pod: {spread: [{maxSkew: 2}]}
  fits: [a, b]

the skew is measured from the emptiest domain:
  nodes: {a: {labels: {zone: w}}, b: {labels: {zone: x}}, c: {labels: {zone: z}}}
  running: [{nodeName: a}, {nodeName: a}, {nodeName: b}, {nodeName: c}]
  pod: {spread: [{}]}
  fits: [b, c]

a node without the key is refused:
  nodes: {a: {}}
  pod: {spread: [{}]}
  fits: []
  message: 1 node(s) didn't match pod topology spread constraints (missing required label)

ScheduleAnyway refuses nothing:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}, c: {}}
  running: [{nodeName: a}]
  pod: {spread: [{whenUnsatisfiable: ScheduleAnyway}]}
  fits: [a, b, c]

a pod that its own selector does not match adds nothing to the skew:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a}]
  pod: {labels: {app: other}, spread: [{}]}
  fits: [a, b]

pods that are terminating or in another namespace are not counted:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a, terminating: true}, {nodeName: a, namespace: team-a}]
  pod: {spread: [{}]}
  fits: [a, b]

an empty selector counts no pod:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a}, {nodeName: a}]
  pod: {spread: [{labelSelector: {matchLabels: null}}]}
  fits: [a, b]

matchLabelKeys counts only the pods that share the pod's value:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a, labels: {version: "1"}}, {nodeName: b, labels: {version: "2"}}]
  pod: {labels: {version: "2"}, spread: [{matchLabelKeys: [version]}]}
  fits: [a]

a tainted domain counts by default, and so closes the others:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}, taints: ["t:NoSchedule"]}}
  running: [{nodeName: a}]
  pod: {spread: [{}]}
  fits: []
  message: 1 node(s) didn't match pod topology spread constraints, 1 node(s) had untolerated taint(s)

nodeTaintsPolicy Honor leaves out a tainted domain:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}, taints: ["t:NoSchedule"]}}
  running: [{nodeName: a}]
  pod: {spread: [{nodeTaintsPolicy: Honor}]}
  fits: [a]

nodeTaintsPolicy Honor does not leave out a cordoned node that has no taint:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}, cordoned: true}}
  running: [{nodeName: a}]
  pod: {spread: [{nodeTaintsPolicy: Honor}]}
  fits: []
  message: 1 node(s) didn't match pod topology spread constraints, 1 node(s) were unschedulable

a domain that the pod does not select is left out by default:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a}]
  pod: {nodeSelector: {zone: x}, spread: [{}]}
  fits: [a]

nodeAffinityPolicy Ignore counts a domain that the pod does not select:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a}]
  pod: {nodeSelector: {zone: x}, spread: [{nodeAffinityPolicy: Ignore}]}
  fits: []
  message: 1 node(s) didn't match Pod's node affinity/selector, 1 node(s) didn't match pod topology spread constraints

pods on a node that is left out are not counted for its domain:
  nodes: {a: {labels: {zone: x, pool: web}}, b: {labels: {zone: x}}, c: {labels: {zone: z, pool: web}}}
  running: [{nodeName: b}]
  pod: {nodeSelector: {pool: web}, spread: [{}]}
  fits: [a, c]

with fewer domains than minDomains the emptiest counts as empty:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a}, {nodeName: b}]
  pod: {spread: [{minDomains: 3}]}
  fits: []
  message: 2 node(s) didn't match pod topology spread constraints

with as many domains as minDomains it has no effect:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a}, {nodeName: b}]
  pod: {spread: [{minDomains: 2}]}
  fits: [a, b]

every constraint must hold:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: x}}, c: {labels: {zone: z}}, d: {labels: {zone: z}}}
  running: [{nodeName: a}, {nodeName: a}, {nodeName: c}]
  pod: {spread: [{}, {topologyKey: kubernetes.io/hostname}]}
  fits: [d]

a node that lacks the key of one constraint is no domain of another:
  nodes: {a: {labels: {zone: x, rack: r}}, b: {labels: {zone: z}}}
  running: [{nodeName: a}]
  pod: {spread: [{}, {topologyKey: rack}]}
  fits: [a]
