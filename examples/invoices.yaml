# The namespace enforces the restricted Pod Security level, and the template lacks two fields that it needs.
apiVersion: v1
kind: Namespace
metadata:
  name: billing
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: invoices, namespace: billing}
spec:
  selector:
    matchLabels: {app: invoices}
  template:
    metadata:
      labels: {app: invoices}
    spec:
      containers:
      - name: app
        image: example.com/invoices:1
        securityContext: {runAsNonRoot: true, capabilities: {drop: [ALL]}}
