NoSchedule and NoExecute keep a pod out, and PreferNoSchedule does not:
  nodes: {a: {taints: ["t:NoSchedule"]}, b: {taints: ["t:NoExecute"]}, c: {taints: ["t:PreferNoSchedule"]}}
  fits: [c]

tolerating one of two taints is not enough:
  nodes: {a: {taints: ["gpu:NoSchedule", "spot:NoSchedule"]}}
  pod: {tolerations: [{key: gpu, operator: Exists}]}
  fits: []
  message: 1 node(s) had untolerated taint(s)

tolerating both of two taints is enough:
  nodes: {a: {taints: ["gpu:NoSchedule", "spot:NoSchedule"]}}
  pod: {tolerations: [{key: gpu, operator: Exists}, {key: spot, operator: Exists}]}
  fits: [a]

tolerating three of four taints is not enough:
  nodes: {a: {taints: ["t1:NoExecute", "t2:NoExecute", "t3:NoExecute", "t4:NoExecute"]}, b: {}}
  pod: {tolerations: [{key: t1}, {key: t2}, {key: t3}]}
  fits: [b]

two tolerations of the same taint count once:
  nodes: {a: {taints: ["gpu=yes:NoSchedule", "spot:NoSchedule"]}, b: {taints: ["gpu=yes:NoSchedule"]}}
  pod: {tolerations: [{key: gpu, operator: Exists}, {key: gpu, value: "yes"}]}
  fits: [b]

Equal is the default operator, and needs the same value in the same case:
  nodes: {a: {taints: ["team=db:NoSchedule"]}, b: {taints: ["team=DB:NoSchedule"]}, c: {taints: ["team:NoSchedule"]}}
  pod: {tolerations: [{key: team, value: db}]}
  fits: [a]

a toleration with only a key matches only an empty value:
  nodes: {a: {taints: ["team=db:NoSchedule"]}, b: {taints: ["team:NoSchedule"]}}
  pod: {tolerations: [{key: team}]}
  fits: [b]

Exists matches any value of its key:
  nodes: {a: {taints: ["team=db:NoSchedule"]}, b: {taints: ["team:NoSchedule"]}, c: {taints: ["other:NoSchedule"]}}
  pod: {tolerations: [{key: team, operator: Exists}]}
  fits: [a, b]

a toleration with an effect matches only that effect:
  nodes: {a: {taints: ["t:NoSchedule"]}, b: {taints: ["t:NoExecute"]}, c: {taints: ["t:NoSchedule", "t:NoExecute"]}}
  pod: {tolerations: [{key: t, effect: NoSchedule}]}
  fits: [a]

a toleration with no effect matches every effect:
  nodes: {a: {taints: ["t:NoSchedule", "t:NoExecute"]}}
  pod: {tolerations: [{key: t}]}
  fits: [a]

Exists with no key matches every taint of its effect:
  nodes: {a: {taints: ["t1:NoSchedule", "t2=x:NoSchedule"]}, b: {taints: ["t1:NoExecute"]}}
  pod: {tolerations: [{operator: Exists, effect: NoSchedule}]}
  fits: [a]

a toleration that runs out at once still lets the pod be placed:
  nodes: {a: {taints: ["t:NoExecute"]}}
  pod: {tolerations: [{key: t, effect: NoExecute, tolerationSeconds: 0}]}
  fits: [a]

every pod tolerates not-ready for NoExecute, and not for NoSchedule:
  nodes:
    a: {taints: ["node.kubernetes.io/not-ready:NoExecute"]}
    b: {taints: ["node.kubernetes.io/not-ready:NoSchedule"]}
  fits: [a]

a toleration does not draw a pod to the tainted node:
  nodes: {a: {taints: ["gpu:NoSchedule"]}, b: {}}
  pod: {tolerations: [{key: gpu}]}
  fits: [a, b]
  scores: {a: [300, 0], b: [300, 0]}

soft taints lower a score in proportion to the most on any feasible node:
  nodes:
    a: {}
    b: {taints: ["t1:PreferNoSchedule"]}
    c: {taints: ["t1:PreferNoSchedule", "t2:PreferNoSchedule", "t3:PreferNoSchedule"]}
    d: {cordoned: true, taints: ["t1:PreferNoSchedule", "t2:PreferNoSchedule", "t3:PreferNoSchedule", "t4:PreferNoSchedule"]}
  fits: [a, b, c]
  scores: {a: [300, 0], b: [201, 0], c: [0, 0]}

tolerating one of two soft taints leaves one to count:
  nodes: {a: {}, b: {taints: ["t1:PreferNoSchedule", "t2:PreferNoSchedule"]}}
  pod: {tolerations: [{key: t1}]}
  fits: [a, b]
  scores: {a: [300, 0], b: [0, 0]}

tolerating both of two soft taints leaves none:
  nodes: {a: {}, b: {taints: ["t1:PreferNoSchedule", "t2:PreferNoSchedule"]}}
  pod: {tolerations: [{key: t1}, {key: t2, effect: PreferNoSchedule}]}
  fits: [a, b]
  scores: {a: [300, 0], b: [300, 0]}
