apiVersion: apps/v1
kind: Deployment
metadata:
  name: hotfix
spec:
  replicas: 1
  selector:
    matchLabels: {app: hotfix}
  template:
    metadata:
      labels: {app: hotfix}
    spec:
      priorityClassName: urgent
      nodeSelector: {pool: spot}
      containers:
        - name: hotfix
          image: hotfix:1
          resources:
            requests: {cpu: 2}
