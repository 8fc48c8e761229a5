every entry of a nodeSelector must match:
  nodes: {a: {labels: {pool: web, disk: ssd}}, b: {labels: {pool: web}}, c: {labels: {disk: ssd}}}
  pod: {nodeSelector: {pool: web, disk: ssd}}
  fits: [a]

an empty value in a nodeSelector matches an empty label, and not a missing one:
  nodes: {a: {labels: {worker: ""}}, b: {labels: {worker: "true"}}, c: {}}
  pod: {nodeSelector: {worker: ""}}
  fits: [a]

a nodeSelector and required affinity must both hold:
  nodes: {a: {labels: {pool: web}}, b: {labels: {disk: ssd}}}
  pod: {nodeSelector: {pool: web}, required: [{matchExpressions: [{key: disk, operator: Exists}]}]}
  fits: []
  message: 2 node(s) didn't match Pod's node affinity/selector

terms are alternatives:
  nodes: {a: {labels: {pool: web}}, b: {labels: {disk: ssd}}, c: {}}
  pod:
    required: [{matchExpressions: [{key: pool, operator: Exists}]}, {matchExpressions: [{key: disk, operator: Exists}]}]
  fits: [a, b]

the expressions of one term must all hold:
  nodes: {a: {labels: {pool: web, disk: ssd}}, b: {labels: {disk: ssd}}}
  pod: {required: [{matchExpressions: [{key: pool, operator: Exists}, {key: disk, operator: Exists}]}]}
  fits: [a]

an empty term matches no node:
  nodes: {a: {}}
  pod: {required: [{}]}
  fits: []
  message: 1 node(s) didn't match Pod's node affinity/selector

In takes any of its values:
  nodes: {a: {labels: {pool: web}}, b: {labels: {pool: db}}, c: {labels: {pool: gpu}}, d: {}}
  pod: {required: [{matchExpressions: [{key: pool, operator: In, values: [web, db]}]}]}
  fits: [a, b]

NotIn passes a node that lacks the label:
  nodes: {a: {labels: {pool: web}}, b: {labels: {pool: db}}, c: {}}
  pod: {required: [{matchExpressions: [{key: pool, operator: NotIn, values: [web]}]}]}
  fits: [b, c]

DoesNotExist refuses a label with an empty value:
  nodes: {a: {labels: {spot: ""}}, b: {}}
  pod: {required: [{matchExpressions: [{key: spot, operator: DoesNotExist}]}]}
  fits: [b]

Gt compares integers, strictly, and refuses other values:
  nodes: {a: {labels: {cores: "8"}}, b: {labels: {cores: "016"}}, c: {labels: {cores: "9.5"}}, d: {}}
  pod: {required: [{matchExpressions: [{key: cores, operator: Gt, values: ["8"]}]}]}
  fits: [b]

Lt compares integers, strictly, and refuses a missing label:
  nodes: {a: {labels: {cores: "8"}}, b: {labels: {cores: "7"}}, c: {labels: {cores: "10"}}, d: {}}
  pod: {required: [{matchExpressions: [{key: cores, operator: Lt, values: ["8"]}]}]}
  fits: [b]

a term that the scheduler cannot parse matches nothing, and the other terms still count:
  nodes: {a: {labels: {cores: "16"}}, b: {labels: {pool: web}}}
  pod:
    required:
      - matchExpressions: [{key: cores, operator: Gt, values: [8Gi]}]
      - matchExpressions: [{key: pool, operator: Exists}]
  fits: [b]

matchFields tests the node's name:
  nodes: {a: {}, b: {}, c: {}}
  pod: {required: [{matchFields: [{key: metadata.name, operator: NotIn, values: [b]}]}]}
  fits: [a, c]

where every term names its nodes, the others are not looked at:
  nodes: {a: {taints: ["t:NoSchedule"]}, b: {cordoned: true}}
  pod: {required: [{matchFields: [{key: metadata.name, operator: In, values: [a]}]}]}
  fits: []
  message: 1 node(s) didn't satisfy plugin(s) [NodeAffinity], 1 node(s) had untolerated taint(s)

a term that needs two different names is a conflict:
  nodes: {a: {}, b: {}}
  pod:
    required:
      - matchFields: [{key: metadata.name, operator: In, values: [a]}, {key: metadata.name, operator: In, values: [b]}]
  fits: []
  message: pod affinity terms conflict

preferred weights add up, and are scaled to the best feasible node:
  nodes: {a: {labels: {pool: web, disk: ssd}}, b: {labels: {disk: ssd}}, c: {}}
  pod:
    preferred:
      - {weight: 20, preference: {matchExpressions: [{key: pool, operator: Exists}]}}
      - {weight: 10, preference: {matchExpressions: [{key: disk, operator: Exists}]}}
  fits: [a, b, c]
  scores: {a: [300, 200], b: [300, 66], c: [300, 0]}

a preference that no node meets refuses none:
  nodes: {a: {}, b: {}}
  pod: {preferred: [{weight: 100, preference: {matchExpressions: [{key: pool, operator: Exists}]}}]}
  fits: [a, b]
  scores: {a: [300, 0], b: [300, 0]}
