a ReadWriteOncePod claim that no pod uses refuses nothing:
  nodes: {a: {}, b: {}}
  volumes: {data: {accessMode: ReadWriteOncePod}}
  running: [{nodeName: a}]
  pod: {claims: [data]}
  fits: [a, b]

a ReadWriteOncePod claim that is in use closes every node, its user's too:
  nodes: {a: {}, b: {}}
  volumes: {data: {accessMode: ReadWriteOncePod}}
  running: [{nodeName: a, claims: [data]}]
  pod: {claims: [data]}
  fits: []
  message: >-
    2 node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod

a terminating pod still holds the claim:
  nodes: {a: {}}
  volumes: {data: {accessMode: ReadWriteOncePod}}
  running: [{nodeName: a, terminating: true, claims: [data]}]
  pod: {claims: [data]}
  fits: []
  message: >-
    1 node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod

a finished pod, or one in another namespace, does not hold the claim:
  nodes: {a: {}}
  volumes: {data: {accessMode: ReadWriteOncePod}}
  running: [{nodeName: a, phase: Succeeded, claims: [data]}, {nodeName: a, namespace: team-a, claims: [data]}]
  pod: {claims: [data]}
  fits: [a]

ReadWriteOnce is no filter:
  nodes: {a: {}, b: {}}
  volumes: {data: {accessMode: ReadWriteOnce}}
  running: [{nodeName: a, claims: [data]}]
  pod: {claims: [data]}
  fits: [a, b]

pods on one node cannot share an EBS volume, even to read it:
  nodes: {a: {}}
  running: [{nodeName: a, spec: {volumes: [{name: d, awsElasticBlockStore: {volumeID: v1, readOnly: true}}]}}]
  pod: {spec: {volumes: [{name: d, awsElasticBlockStore: {volumeID: v1, readOnly: true}}]}}
  fits: []
  message: 1 node(s) had no available disk

a GCE disk is shared only where both pods only read it:
  nodes: {a: {}, b: {}, c: {}}
  running:
    - {nodeName: a, spec: {volumes: [{name: d, gcePersistentDisk: {pdName: d1, readOnly: true}}]}}
    - {nodeName: b, spec: {volumes: [{name: d, gcePersistentDisk: {pdName: d1}}]}}
    - {nodeName: c, spec: {volumes: [{name: d, gcePersistentDisk: {pdName: d2}}]}}
  pod: {spec: {volumes: [{name: d, gcePersistentDisk: {pdName: d1, readOnly: true}}]}}
  fits: [a, c]

iSCSI disks conflict by their IQN, whatever the portal and LUN:
  nodes: {a: {}, b: {}}
  running:
    - {nodeName: a, spec: {volumes: [{name: d, iscsi: {iqn: "iqn.2026-01.com.example:d1", targetPortal: p1, lun: 1}}]}}
  pod: {spec: {volumes: [{name: d, iscsi: {iqn: "iqn.2026-01.com.example:d1", targetPortal: p2, lun: 2}}]}}
  fits: [b]

RBD images conflict in the same pool, which is rbd by default, and with a monitor in common:
  nodes: {a: {}, b: {}, c: {}}
  running:
    - {nodeName: a, spec: {volumes: [{name: d, rbd: {image: i, pool: rbd, monitors: [m1, m2]}}]}}
    - {nodeName: b, spec: {volumes: [{name: d, rbd: {image: i, monitors: [m3]}}]}}
    - {nodeName: c, spec: {volumes: [{name: d, rbd: {image: i, pool: other, monitors: [m2]}}]}}
  pod: {spec: {volumes: [{name: d, rbd: {image: i, monitors: [m2]}}]}}
  fits: [b, c]

disks of two sources never conflict:
  nodes: {a: {}}
  running: [{nodeName: a, spec: {volumes: [{name: d, awsElasticBlockStore: {volumeID: d1}}]}}]
  pod: {spec: {volumes: [{name: d, gcePersistentDisk: {pdName: d1}}]}}
  fits: [a]
