a bound volume is reached only from the nodes that its affinity matches:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  volumes: {data: {required: [{matchExpressions: [{key: zone, operator: In, values: [x]}]}]}}
  pod: {claims: [data]}
  fits: [a]

a volume with no affinity is reached from everywhere:
  nodes: {a: {labels: {zone: x}}, b: {}}
  volumes: {data: {}}
  pod: {claims: [data]}
  fits: [a, b]

every volume must be reached from the same node:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}}
  volumes:
    data: {required: [{matchExpressions: [{key: zone, operator: In, values: [x]}]}]}
    logs: {required: [{matchExpressions: [{key: zone, operator: In, values: [z]}]}]}
  pod: {claims: [data, logs]}
  fits: []
  message: 2 node(s) didn't match PersistentVolume's node affinity

the matchFields of a volume always hold:
  nodes: {a: {}, b: {}}
  volumes: {data: {required: [{matchFields: [{key: metadata.name, operator: In, values: [a]}]}]}}
  pod: {claims: [data]}
  fits: [a, b]

a missing claim refuses the pod before any node is looked at:
  nodes: {a: {cordoned: true}}
  volumes: {other: {}}
  pod: {claims: [data]}
  fits: []
  message: persistentvolumeclaim "data" not found

a claim in another namespace is missing:
  nodes: {a: {}}
  volumes: {data: {}}
  pod: {namespace: team-a, claims: [data]}
  fits: []
  message: persistentvolumeclaim "data" not found

a claim whose volume is gone refuses the pod:
  nodes: {a: {}}
  volumes: {data: {missing: true}, other: {}}
  pod: {claims: [data]}
  fits: []
  message: persistentvolume "data" not found
