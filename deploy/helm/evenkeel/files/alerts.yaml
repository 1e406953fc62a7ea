# Alert rules for evenkeel's /metrics. Scrape every `serve`, standbys too, as the job `evenkeel`.
# Each process reports the cluster's figures, hence the `max by`.
groups:
  - name: evenkeel
    rules:
      - alert: EvenkeelDown
        expr: absent(up{job="evenkeel"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No evenkeel process answers, so nothing is being scaled.

      - alert: EvenkeelNoWriter
        # A cluster whose every process has gone has no series, so the last hour stands in for it.
        expr: max by (cluster) (max_over_time(evenkeel_leader[1h])) * 0 unless max by (cluster) (evenkeel_leader) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Nothing decides for {{ $labels.cluster }}. /readyz says why.

      - alert: EvenkeelInputLag
        expr: histogram_quantile(0.9, sum by (cluster, le) (rate(evenkeel_input_lag_seconds_bucket[5m]))) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The writer of {{ $labels.cluster }} is behind its input.

      - alert: EvenkeelInputLost
        expr: sum by (cluster) (increase(evenkeel_gaps_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Input of {{ $labels.cluster }} was lost. Targets hold until their counts are reported again.

      - alert: EvenkeelRejections
        expr: sum by (cluster) (rate(evenkeel_rejections_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Messages to {{ $labels.cluster }} keep being rejected. See `evenkeel history --rejected`.

      - alert: EvenkeelCommandUnanswered
        expr: max by (cluster) (evenkeel_oldest_unanswered_command_seconds) > 300
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The platform of {{ $labels.cluster }} has ignored a command. Check its connector.

      - alert: EvenkeelCommandsFailing
        # Each retry ends the hold for a moment.
        expr: max by (cluster, target) (max_over_time(evenkeel_target_held{reason="backoff"}[3m]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The platform keeps refusing to scale {{ $labels.target }}. `evenkeel explain` has its error.

      - alert: EvenkeelTargetStalled
        # A debounce or a cooldown takes the place of the hold for a moment.
        expr: max by (cluster, target) (max_over_time(evenkeel_target_held{reason=~"stalled|unready"}[3m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.target }} lacks tasks or nodes that were ordered. `evenkeel explain` says which."

      - alert: EvenkeelTargetSetAside
        expr: max by (cluster, target) (evenkeel_target_held{reason="set_aside"})
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.target }} is not being scaled, since its decision failed. `evenkeel explain` has the cause."

      - alert: EvenkeelWorkloadMissing
        expr: max by (cluster, target) (evenkeel_target_held{reason="missing"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} has a policy, and no workload. Create the one or remove the other."

      - alert: EvenkeelScalingBlocked
        expr: max by (cluster, target) (evenkeel_target_held{reason="blocked"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} cannot be scaled. `evenkeel explain` says what the platform waits for."

      - alert: EvenkeelConnectorSilent
        expr: max by (cluster, target) (evenkeel_target_held{reason="disconnected"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.target }} is no longer reported by its platform. Check its connector."

      - alert: EvenkeelTargetBlind
        expr: max by (cluster, target, reason) (evenkeel_target_held{reason=~"no_data|no_count|no_inventory"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} holds as {{ $labels.reason }}. `evenkeel explain` says what is missing."

      - alert: EvenkeelTargetAtLimit
        expr: max by (cluster, target, reason) (evenkeel_target_held{reason=~"at_max|budget|unplaceable|futile"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} needs more than it can have: {{ $labels.reason }}."

      - alert: EvenkeelLeftPaused
        expr: max by (cluster) (evenkeel_paused) + max by (cluster) (evenkeel_targets_held{reason="paused"}) > 0
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: Something in {{ $labels.cluster }} has been paused for hours. See `evenkeel status paused`.

      - alert: EvenkeelLogFillingUp
        expr: min by (cluster) (evenkeel_log_full_in_seconds) < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The log of {{ $labels.cluster }} fills its budget within two weeks. Add room, or set --keep-metrics.
