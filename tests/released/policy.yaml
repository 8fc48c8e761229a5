apiVersion: berth/v1
kind: Policy
softTaints:
  - {key: spot, weight: 10}
  - {key: spot, value: "true", weight: 0}
preferences:
  - name: spot-first
    namespaces: [default]
    podSelector:
      matchLabels: {app: batch}
      matchExpressions: [{key: tier, operator: DoesNotExist}]
    terms:
      - weight: 50
        preference:
          matchExpressions: [{key: pool, operator: In, values: [spot]}]
          matchFields: [{key: metadata.name, operator: NotIn, values: [spot-b]}]
