apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: batch
spec:
  limits: {cpu: 24}
  template:
    metadata:
      labels: {team: reports}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m6i.xlarge, m6i.2xlarge]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: report
spec:
  replicas: 8
  selector:
    matchLabels: {app: report}
  template:
    metadata:
      labels: {app: report}
    spec:
      nodeSelector: {team: reports}
      containers:
        - name: report
          image: report:1
          resources:
            requests: {cpu: 3, memory: 4Gi}
