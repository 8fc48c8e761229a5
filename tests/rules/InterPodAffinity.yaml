affinity allows every node in the domain of a matching pod:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: x}}, c: {labels: {zone: z}}}
  running: [{nodeName: a, labels: {app: db}}]
  pod: {podAffinity: [{topologyKey: zone, labelSelector: {matchLabels: {app: db}}}]}
  fits: [a, b]

affinity for a pod that runs nowhere refuses every node:
  nodes: {a: {labels: {zone: x}}}
  running: [{nodeName: a}]
  pod: {podAffinity: [{topologyKey: zone, labelSelector: {matchLabels: {app: db}}}]}
  fits: []
  message: 1 node(s) didn't match pod affinity rules

the first pod of a group that seeks itself may go to any node with the key:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}, c: {}}
  pod: {podAffinity: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}
  fits: [a, b]

the second pod of such a group follows the first:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: x}}, c: {labels: {zone: z}}}
  running: [{nodeName: c}]
  pod: {podAffinity: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}
  fits: [c]

a member on a node without the key leaves the next pod the first:
  nodes: {a: {labels: {zone: x}}, b: {}}
  running: [{nodeName: b}]
  pod: {podAffinity: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}
  fits: [a]

one pod must match all the affinity terms:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running:
    - {nodeName: a, labels: {app: db}}
    - {nodeName: a, labels: {app: cache, tier: back}}
    - {nodeName: b, labels: {app: db, tier: back}}
  pod:
    podAffinity:
      - {topologyKey: zone, labelSelector: {matchLabels: {app: db}}}
      - {topologyKey: zone, labelSelector: {matchLabels: {tier: back}}}
  fits: [b]

anti-affinity closes the whole domain of a matching pod:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: x}}, c: {labels: {zone: z}}}
  running: [{nodeName: a}]
  pod: {podAntiAffinity: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}
  fits: [c]

anti-affinity does not close a node without the key:
  nodes: {a: {}}
  running: [{nodeName: a}]
  pod: {podAntiAffinity: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}
  fits: [a]

each anti-affinity term closes domains by itself:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a}, {nodeName: b, labels: {app: db}}]
  pod:
    podAntiAffinity:
      - {topologyKey: zone, labelSelector: {matchLabels: {app: web}}}
      - {topologyKey: zone, labelSelector: {matchLabels: {app: db}}}
  fits: []
  message: 2 node(s) didn't match pod anti-affinity rules

a running pod's anti-affinity keeps a new pod out:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: x}}}
  running:
    - {nodeName: a, labels: {app: db}, podAntiAffinity: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}
  fits: []
  message: 2 node(s) didn't satisfy existing pods anti-affinity rules

a running pod's affinity does not bind a new pod:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running:
    - {nodeName: a, labels: {app: db}, podAffinity: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}
  fits: [a, b]

a terminating pod still counts:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a, terminating: true}]
  pod: {podAntiAffinity: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}
  fits: [b]

a term with no selector matches no pod:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a}]
  pod: {podAntiAffinity: [{topologyKey: zone}]}
  fits: [a, b]

a term with an empty selector matches every pod:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a, labels: {app: db}}]
  pod: {podAntiAffinity: [{topologyKey: zone, labelSelector: {}}]}
  fits: [b]

a term looks into its own namespace by default:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a}, {nodeName: b, namespace: team-a}]
  pod: {podAntiAffinity: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}
  fits: [b]

a list of namespaces takes the place of the pod's own:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a}, {nodeName: b, namespace: team-a}]
  pod: {podAntiAffinity: [{topologyKey: zone, namespaces: [team-a], labelSelector: {matchLabels: {app: web}}}]}
  fits: [a]

a namespaceSelector chooses namespaces by their labels:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a, namespace: team-a}, {nodeName: b, namespace: team-b}]
  pod:
    podAntiAffinity:
      - {topologyKey: zone, namespaceSelector: {matchLabels: {team: a}}, labelSelector: {matchLabels: {app: web}}}
  fits: [b]

the new pod's namespaceSelector reaches every namespace if it would match one with no labels:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a, namespace: team-a}]
  pod:
    podAntiAffinity:
      - topologyKey: zone
        namespaceSelector: {matchExpressions: [{key: team, operator: NotIn, values: [a]}]}
        labelSelector: {matchLabels: {app: web}}
  fits: [b]

a running pod's namespaceSelector is tested against the real labels alone:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running:
    - nodeName: a
      podAntiAffinity:
        - topologyKey: zone
          namespaceSelector: {matchExpressions: [{key: team, operator: NotIn, values: [a]}]}
          labelSelector: {matchLabels: {app: web}}
  pod: {namespace: team-a}
  fits: [a, b]

matchLabelKeys narrows a term to the pods that share the pod's value:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a, labels: {version: "1"}}, {nodeName: b, labels: {version: "2"}}]
  pod:
    labels: {version: "2"}
    podAntiAffinity: [{topologyKey: zone, matchLabelKeys: [version], labelSelector: {matchLabels: {app: web}}}]
  fits: [a]

mismatchLabelKeys narrows a term to the pods that do not:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  running: [{nodeName: a, labels: {version: "1"}}, {nodeName: b, labels: {version: "2"}}]
  pod:
    labels: {version: "2"}
    podAntiAffinity: [{topologyKey: zone, mismatchLabelKeys: [version], labelSelector: {matchLabels: {app: web}}}]
  fits: [b]
