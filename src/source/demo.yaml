# The cluster behind --demo: twelve nodes in five pools and three zones, and a few workloads.
---
apiVersion: v1
kind: Node
metadata:
  name: cp-1
  labels:
    kubernetes.io/hostname: cp-1
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: a
    node-role.kubernetes.io/control-plane: ""
spec:
  taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
status:
  allocatable: {cpu: 2, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: gen-a
  labels:
    kubernetes.io/hostname: gen-a
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: a
    pool: general
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: gen-b
  labels:
    kubernetes.io/hostname: gen-b
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: b
    pool: general
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: gen-c
  labels:
    kubernetes.io/hostname: gen-c
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: c
    pool: general
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: spot-a
  labels:
    kubernetes.io/hostname: spot-a
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: a
    pool: spot
spec:
  taints: [{key: spot, value: "true", effect: PreferNoSchedule}]
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: spot-b
  labels:
    kubernetes.io/hostname: spot-b
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: b
    pool: spot
spec:
  taints: [{key: spot, value: "true", effect: PreferNoSchedule}]
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a
  labels:
    kubernetes.io/hostname: gpu-a
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: a
    pool: gpu
spec:
  taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110, nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-b
  labels:
    kubernetes.io/hostname: gpu-b
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: b
    pool: gpu
spec:
  taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110, nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-c
  labels:
    kubernetes.io/hostname: gpu-c
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: c
    pool: gpu
spec:
  taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110, nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Node
metadata:
  name: db-a
  labels:
    kubernetes.io/hostname: db-a
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: a
    pool: db
spec:
  taints: [{key: dedicated, value: db, effect: NoExecute}]
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: db-b
  labels:
    kubernetes.io/hostname: db-b
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: b
    pool: db
spec:
  taints: [{key: dedicated, value: db, effect: NoExecute}]
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: db-c
  labels:
    kubernetes.io/hostname: db-c
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: c
    pool: db
spec:
  taints: [{key: dedicated, value: db, effect: NoExecute}]
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: default}
  spec:
    replicas: 3
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        containers: [{name: web, image: example.com/web:1, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
        nodeSelector: {pool: general}
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
- apiVersion: v1
  kind: Pod
  metadata: &web-metadata
    name: web-0
    labels: {app: web, pod-template-hash: 7d4f}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-7d4f, controller: true}]
  spec: &web-spec
    nodeName: gen-a
    containers: [{name: web, image: example.com/web:1, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
    nodeSelector: {pool: general}
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
    tolerations:
      - &not-ready {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
      - &unreachable {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
- {apiVersion: v1, kind: Pod, metadata: {<<: *web-metadata, name: web-1}, spec: {<<: *web-spec, nodeName: gen-b}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *web-metadata, name: web-2}, spec: {<<: *web-spec, nodeName: gen-c}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: pay, namespace: default}
  spec:
    replicas: 2
    selector: {matchLabels: {app: pay}}
    template:
      metadata: {labels: {app: pay}}
      spec:
        containers: [{name: pay, image: example.com/pay:1, resources: {requests: {cpu: 1, memory: 2Gi}}}]
- apiVersion: v1
  kind: Pod
  metadata: &pay-metadata
    name: pay-0
    labels: {app: pay, pod-template-hash: 7d4f}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: pay-7d4f, controller: true}]
  spec: &pay-spec
    nodeName: gen-a
    containers: [{name: pay, image: example.com/pay:1, resources: {requests: {cpu: 1, memory: 2Gi}}}]
    tolerations:
      - *not-ready
      - *unreachable
- {apiVersion: v1, kind: Pod, metadata: {<<: *pay-metadata, name: pay-1}, spec: {<<: *pay-spec, nodeName: gen-a}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db, namespace: default}
  spec:
    replicas: 3
    selector: {matchLabels: {app: db}}
    template:
      metadata: {labels: {app: db}}
      spec:
        containers: [{name: db, image: example.com/db:1, resources: {requests: {cpu: 2, memory: 8Gi}}}]
        nodeSelector: {pool: db}
        tolerations:
          - {key: dedicated, value: db, effect: NoExecute}
- apiVersion: v1
  kind: Pod
  metadata: &db-metadata
    name: db-0
    labels: {app: db}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]
  spec: &db-spec
    nodeName: db-a
    containers: [{name: db, image: example.com/db:1, resources: {requests: {cpu: 2, memory: 8Gi}}}]
    nodeSelector: {pool: db}
    tolerations:
      - {key: dedicated, value: db, effect: NoExecute}
      - *not-ready
      - *unreachable
- {apiVersion: v1, kind: Pod, metadata: {<<: *db-metadata, name: db-1}, spec: {<<: *db-spec, nodeName: db-b}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *db-metadata, name: db-2}, spec: {<<: *db-spec, nodeName: db-c}}
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: logs, namespace: default}
  spec:
    selector: {matchLabels: {app: logs}}
    template:
      metadata: {labels: {app: logs}}
      spec:
        containers: [{name: logs, image: example.com/logs:1, resources: {requests: {cpu: 100m}}}]
        tolerations:
          - {key: dedicated, operator: Exists}
          - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute}
          - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute}
- apiVersion: v1
  kind: Pod
  metadata: &logs-metadata
    name: logs-gen-a
    labels: {app: logs}
    ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs, controller: true}]
  spec: &logs-spec
    nodeName: gen-a
    containers: [{name: logs, image: example.com/logs:1, resources: {requests: {cpu: 100m}}}]
    tolerations:
      - {key: dedicated, operator: Exists}
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute}
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute}
- {apiVersion: v1, kind: Pod, metadata: {<<: *logs-metadata, name: logs-gen-b}, spec: {<<: *logs-spec, nodeName: gen-b}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *logs-metadata, name: logs-gen-c}, spec: {<<: *logs-spec, nodeName: gen-c}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *logs-metadata, name: logs-spot-a}, spec: {<<: *logs-spec, nodeName: spot-a}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *logs-metadata, name: logs-spot-b}, spec: {<<: *logs-spec, nodeName: spot-b}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *logs-metadata, name: logs-db-a}, spec: {<<: *logs-spec, nodeName: db-a}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *logs-metadata, name: logs-db-b}, spec: {<<: *logs-spec, nodeName: db-b}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *logs-metadata, name: logs-db-c}, spec: {<<: *logs-spec, nodeName: db-c}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: trainer, namespace: default}
  spec:
    replicas: 1
    selector: {matchLabels: {app: trainer}}
    template:
      metadata: {labels: {app: trainer}}
      spec:
        containers: [{name: trainer, image: example.com/trainer:1, resources: {requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 1}}}]
        tolerations:
          - {key: nvidia.com/gpu, value: "true", effect: NoSchedule}
- apiVersion: v1
  kind: Pod
  metadata: &trainer-metadata
    name: trainer-0
    labels: {app: trainer, pod-template-hash: 7d4f}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: trainer-7d4f, controller: true}]
  spec: &trainer-spec
    containers: [{name: trainer, image: example.com/trainer:1, resources: {requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 1}}}]
    tolerations:
      - {key: nvidia.com/gpu, value: "true", effect: NoSchedule}
      - *not-ready
      - *unreachable
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: pay, namespace: default}
  spec: {maxUnavailable: 1, selector: {matchLabels: {app: pay}}}
# Storage: each replica of search has a disk in one zone, and only one node of its pool is there.
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: zonal}
  provisioner: ebs.csi.aws.com
  volumeBindingMode: WaitForFirstConsumer
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: disk-a}
  spec: &disk-spec
    storageClassName: zonal
    capacity: {storage: 100Gi}
    accessModes: [ReadWriteOnce]
    csi: {driver: ebs.csi.aws.com, volumeHandle: vol-a}
    claimRef: {namespace: shop, name: data-search-0}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]}]}}
  status: {phase: Bound}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: disk-b}
  spec:
    <<: *disk-spec
    csi: {driver: ebs.csi.aws.com, volumeHandle: vol-b}
    claimRef: {namespace: shop, name: data-search-1}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]}]}}
  status: {phase: Bound}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: &claim-metadata {name: data-search-0, namespace: shop, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
  spec: &claim-spec {storageClassName: zonal, accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}, volumeName: disk-a}
  status: {phase: Bound}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {<<: *claim-metadata, name: data-search-1}
  spec: {<<: *claim-spec, volumeName: disk-b}
  status: {phase: Bound}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: search, namespace: shop}
  spec:
    replicas: 2
    selector: {matchLabels: {app: search}}
    template:
      metadata: {labels: {app: search}}
      spec: &search-template
        containers: [{name: search, image: example.com/search:1, resources: {requests: {cpu: 500m, memory: 6Gi}}}]
        nodeSelector: {pool: spot}
    volumeClaimTemplates:
      - {metadata: {name: data}, spec: {storageClassName: zonal, accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}}
- apiVersion: v1
  kind: Pod
  metadata: &search-metadata
    name: search-0
    namespace: shop
    labels: {app: search}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: search, controller: true}]
  spec: &search-spec
    <<: *search-template
    nodeName: spot-a
    volumes: [{name: data, persistentVolumeClaim: {claimName: data-search-0}}]
    tolerations: [*not-ready, *unreachable]
- apiVersion: v1
  kind: Pod
  metadata: {<<: *search-metadata, name: search-1}
  spec: {<<: *search-spec, nodeName: spot-b, volumes: [{name: data, persistentVolumeClaim: {claimName: data-search-1}}]}
# A quota: it lets cart have one of its two pods.
- apiVersion: v1
  kind: ResourceQuota
  metadata: {name: team, namespace: shop}
  spec: {hard: {requests.memory: 15Gi}}
  status: {hard: {requests.memory: 15Gi}, used: {requests.memory: 14Gi}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: cart, namespace: shop}
  spec:
    replicas: 2
    selector: {matchLabels: {app: cart}}
    template:
      metadata: {labels: {app: cart}}
      spec: &cart-template
        containers: [{name: cart, image: example.com/cart:1, resources: {requests: {cpu: 250m, memory: 2Gi}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: cart-0
    namespace: shop
    labels: {app: cart, pod-template-hash: 7d4f}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cart-7d4f, controller: true}]
  spec: {<<: *cart-template, nodeName: spot-a, tolerations: [*not-ready, *unreachable]}
# Preemption: backfill uses spare room, and gives it up to a pod of the class urgent.
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: backfill, namespace: data}
  spec:
    replicas: 2
    selector: {matchLabels: {app: backfill}}
    template:
      metadata: {labels: {app: backfill}}
      spec: &backfill-template
        containers: [{name: backfill, image: example.com/backfill:1, resources: {requests: {cpu: 3, memory: 4Gi}}}]
        nodeSelector: {pool: spot}
- apiVersion: v1
  kind: Pod
  metadata: &backfill-metadata
    name: backfill-0
    namespace: data
    labels: {app: backfill, pod-template-hash: 7d4f}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: backfill-7d4f, controller: true}]
  spec: &backfill-spec {<<: *backfill-template, nodeName: spot-a, tolerations: [*not-ready, *unreachable]}
- {apiVersion: v1, kind: Pod, metadata: {<<: *backfill-metadata, name: backfill-1}, spec: {<<: *backfill-spec, nodeName: spot-b}}
# A NodePool with no nodes yet, and a pod that waits for one.
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: burst}
  spec:
    limits: {cpu: 32}
    template:
      spec:
        nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
        taints: [{key: burst, value: "true", effect: NoSchedule}]
        requirements:
          - {key: node.kubernetes.io/instance-type, operator: In, values: [m6i.2xlarge]}
          - {key: topology.kubernetes.io/zone, operator: In, values: [a, b]}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: etl, namespace: data}
  spec:
    replicas: 1
    selector: {matchLabels: {app: etl}}
    template:
      metadata: {labels: {app: etl}}
      spec: &etl-template
        containers: [{name: etl, image: example.com/etl:1, resources: {requests: {cpu: 6, memory: 16Gi}}}]
        tolerations: [&burst {key: burst, value: "true", effect: NoSchedule}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: etl-0
    namespace: data
    labels: {app: etl, pod-template-hash: 7d4f}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: etl-7d4f, controller: true}]
  spec: {<<: *etl-template, tolerations: [*burst, *not-ready, *unreachable]}
# It has none of these.
---
{kind: LimitRangeList, items: []}
---
{kind: HorizontalPodAutoscalerList, items: []}
---
{kind: MutatingWebhookConfigurationList, items: []}
---
{kind: ValidatingWebhookConfigurationList, items: []}
---
{kind: ValidatingAdmissionPolicyList, items: []}
---
{kind: ValidatingAdmissionPolicyBindingList, items: []}
