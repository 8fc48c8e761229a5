groups:
  - name: berth
    rules:
      - alert: BerthAbsent
        expr: absent(berth_synced == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No Berth replica is synced. Pods are still scheduled, without its preferences.
      - alert: BerthStale
        expr: berth_staleness_seconds > 120
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost a watch, and answers from an old view of the cluster."
      - alert: BerthErrors
        expr: >-
          sum by (method) (rate(berth_request_duration_seconds_count{code=~"INTERNAL|RESOURCE_EXHAUSTED|DEADLINE_EXCEEDED"}[5m]))
          / sum by (method) (rate(berth_request_duration_seconds_count[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than 5% of {{ $labels.method }} calls fail, time out or are shed."
      - alert: BerthExtenderSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(berth_request_duration_seconds_bucket{method=~"/.+"}[5m]))) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The extender takes more than 50 ms, which every pod's scheduling waits for.
      - alert: BerthUnreadableObjects
        expr: berth_index_unreadable > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read some objects; its log names them."
      - alert: BerthConfigInvalid
        expr: berth_config_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.config }} on disk is bad, and the last good one is still in use; the log says why."
