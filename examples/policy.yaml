# yaml-language-server: $schema=../deploy/policy.schema.json
apiVersion: berth/v1
kind: Policy

# How much an untolerated PreferNoSchedule taint counts against a node. Any other counts 1.
softTaints:
  - {key: DeletionCandidateOfClusterAutoscaler, weight: 10}
  - {key: spot, value: "true", weight: 0}

# Preferred terms that matching pods get on top of their own.
preferences:
  - name: spot-first-for-batch
    podSelector:
      matchLabels: {tier: batch}
    terms:
      - weight: 50
        preference:
          matchExpressions:
            - {key: pool, operator: In, values: [spot]}
