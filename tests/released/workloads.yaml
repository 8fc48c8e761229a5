apiVersion: apps/v1
kind: Deployment
metadata: {name: train}
spec:
  replicas: 2
  selector: {matchLabels: {app: train}}
  template:
    metadata: {labels: {app: train}}
    spec:
      nodeSelector: {pool: gpu}
      tolerations: [{key: nvidia.com/gpu, value: "true", effect: NoSchedule}]
      containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: c, image: i}]}
---
apiVersion: v1
kind: Pod
metadata: {name: batch, labels: {app: batch}}
spec: {containers: [{name: c, image: i}]}
---
apiVersion: v1
kind: Pod
metadata: {name: ledger, namespace: store}
spec:
  priorityClassName: idle
  runtimeClassName: sandbox
  volumes: [{name: data, persistentVolumeClaim: {claimName: ledger}}]
  containers: [{name: c, image: i}]
---
apiVersion: v1
kind: Pod
metadata: {name: large, namespace: store}
spec: {containers: [{name: c, image: i, resources: {limits: {cpu: 3}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: typo}
spec:
  tolerations: [{key: spot, operator: exists}]
  containers: [{name: c, image: i}]
