apiVersion: apps/v1
kind: Deployment
metadata:
  name: train
spec:
  replicas: 2
  selector:
    matchLabels: {app: train}
  template:
    metadata:
      labels: {app: train}
    spec:
      nodeSelector: {pool: gpu}
      tolerations:
        - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
      containers:
        - name: train
          image: example.com/train:1
          resources:
            limits: {nvidia.com/gpu: 1}
