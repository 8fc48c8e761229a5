a node attaches no more volumes of a driver than its limit:
  nodes: {a: {attaches: 1}, b: {attaches: 2}}
  volumes: {data: {disk: true}, logs: {disk: true}}
  pod: {claims: [data, logs]}
  fits: [b]

the volumes of running pods count:
  nodes: {a: {attaches: 1}}
  volumes: {data: {disk: true}, old: {disk: true}}
  running: [{nodeName: a, claims: [old]}]
  pod: {claims: [data]}
  fits: []
  message: 1 node(s) exceed max volume count

a volume that the node already has counts once:
  nodes: {a: {attaches: 1}}
  volumes: {data: {disk: true}}
  running: [{nodeName: a, claims: [data]}]
  pod: {claims: [data]}
  fits: [a]

a node with no CSINode has no limit:
  nodes: {a: {}, b: {attaches: 0}}
  volumes: {data: {disk: true}}
  pod: {claims: [data]}
  fits: [a]

a volume of another driver does not count:
  nodes: {a: {attaches: 0}}
  volumes: {share: {}}
  pod: {claims: [share]}
  fits: [a]

an unbound claim counts under the provisioner of its class:
  nodes: {a: {attaches: 0}, b: {attaches: 1}}
  classes: {fast: {}}
  unbound: {data: {class: fast, size: 1Gi}}
  pod: {claims: [data]}
  fits: [b]

a volume that is still attached counts though no pod has it:
  nodes: {a: {attaches: 1}, b: {attaches: 1}}
  volumes: {data: {disk: true}, old: {disk: true}}
  objects:
    - apiVersion: storage.k8s.io/v1
      kind: VolumeAttachment
      metadata: {name: old}
      spec: {attacher: disk.example.invalid, nodeName: a, source: {persistentVolumeName: old}}
  pod: {claims: [data]}
  fits: [b]
