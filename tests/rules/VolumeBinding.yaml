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

a claim that waits for its first consumer is provisioned for any node:
  nodes: {a: {}, b: {}}
  classes: {fast: {}}
  unbound: {data: {class: fast, size: 1Gi}}
  pod: {claims: [data]}
  fits: [a, b]

a class provisions only within its allowedTopologies:
  nodes: {a: {labels: {zone: x}}, b: {labels: {zone: z}}, c: {}}
  classes: {fast: {allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [x]}]}]}}
  unbound: {data: {class: fast, size: 1Gi}}
  pod: {claims: [data]}
  fits: [a]

an unbound claim of an Immediate class closes every node:
  nodes: {a: {}, b: {}}
  classes: {fast: {volumeBindingMode: Immediate}}
  unbound: {data: {class: fast, size: 1Gi, more: {status: {phase: Pending}}}}
  pod: {claims: [data]}
  fits: []
  message: pod has unbound immediate PersistentVolumeClaims

a claim whose class does not exist counts as Immediate:
  nodes: {a: {}}
  classes: {fast: {}}
  unbound: {data: {class: slow, size: 1Gi}}
  pod: {claims: [data]}
  fits: []
  message: pod has unbound immediate PersistentVolumeClaims

a class with no provisioner needs a free volume of its own that is large enough:
  nodes: {a: {}, b: {}, c: {}, d: {}}
  classes: {local: {provisioner: kubernetes.io/no-provisioner}}
  free:
    enough: {class: local, size: 5Gi, node: a}
    small: {class: local, size: 4Gi, node: b}
    foreign: {class: other, size: 5Gi, node: c}
    block: {class: local, size: 5Gi, node: d, more: {spec: {volumeMode: Block}}}
  unbound: {data: {class: local, size: 5Gi}}
  pod: {claims: [data]}
  fits: [a]

two claims cannot take one volume:
  nodes: {a: {}}
  classes: {local: {provisioner: kubernetes.io/no-provisioner}}
  free: {only: {class: local, size: 5Gi, node: a}}
  unbound: {data: {class: local, size: 1Gi}, logs: {class: local, size: 1Gi}}
  pod: {claims: [data, logs]}
  fits: []
  message: 1 node(s) didn't find available persistent volumes to bind

a claim that is promised to a node stays with it:
  nodes: {a: {}, b: {}}
  classes: {fast: {}}
  unbound: {data: {class: fast, size: 1Gi, more: {metadata: {annotations: {volume.kubernetes.io/selected-node: b}}}}}
  pod: {claims: [data]}
  fits: [b]

a driver that reports its capacity provisions only where that is enough:
  nodes: {a: {}, b: {}, c: {}}
  classes: {lvm: {}}
  unbound: {data: {class: lvm, size: 5Gi}}
  objects:
    - {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk.example.invalid}, spec: {storageCapacity: true}}
    - apiVersion: storage.k8s.io/v1
      kind: CSIStorageCapacity
      metadata: {name: a, namespace: default}
      storageClassName: lvm
      capacity: 5Gi
      nodeTopology: {matchLabels: {kubernetes.io/hostname: a}}
    - apiVersion: storage.k8s.io/v1
      kind: CSIStorageCapacity
      metadata: {name: b, namespace: default}
      storageClassName: lvm
      capacity: 50Gi
      maximumVolumeSize: 4Gi
      nodeTopology: {matchLabels: {kubernetes.io/hostname: b}}
  pod: {claims: [data]}
  fits: [a]
