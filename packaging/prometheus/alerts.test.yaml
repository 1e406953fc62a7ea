# promtool test rules packaging/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: one process of two may be down
    interval: 1m
    input_series:
      - {series: 'up{job="evenkeel",instance="a"}', values: 1x5 0x15}
      - {series: 'up{job="evenkeel",instance="b"}', values: 1x10 0x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: EvenkeelDown}
      - eval_time: 15m
        alertname: EvenkeelDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No evenkeel process answers, so nothing is being scaled."

  - name: a failover is quiet, and a cluster that vanishes is not
    interval: 1m
    input_series:
      - {series: 'evenkeel_leader{cluster="eu",instance="a"}', values: 1x5 stale}
      - {series: 'evenkeel_leader{cluster="eu",instance="b"}', values: 0x5 1x5 stale}
    alert_rule_test:
      - {eval_time: 8m, alertname: EvenkeelNoWriter}
      - eval_time: 20m
        alertname: EvenkeelNoWriter
        exp_alerts:
          - exp_labels: {severity: critical, cluster: eu}
            exp_annotations:
              summary: "Nothing decides for eu. /readyz says why."

  - name: input that comes to lag
    interval: 1m
    input_series:
      - {series: 'evenkeel_input_lag_seconds_bucket{cluster="eu",le="1.6384"}', values: 0+100x10 1000x20}
      - {series: 'evenkeel_input_lag_seconds_bucket{cluster="eu",le="26.2144"}', values: 0+100x30}
      - {series: 'evenkeel_input_lag_seconds_bucket{cluster="eu",le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: EvenkeelInputLag}
      - eval_time: 25m
        alertname: EvenkeelInputLag
        exp_alerts:
          - exp_labels: {severity: warning, cluster: eu}
            exp_annotations:
              summary: "The writer of eu is behind its input."

  - name: one gap
    interval: 1m
    input_series:
      - {series: 'evenkeel_gaps_total{cluster="eu"}', values: 0x5 1x30}
    alert_rule_test:
      - eval_time: 8m
        alertname: EvenkeelInputLost
        exp_alerts:
          - exp_labels: {severity: critical, cluster: eu}
            exp_annotations:
              summary: "Input of eu was lost. Targets hold until their counts are reported again."
      - {eval_time: 30m, alertname: EvenkeelInputLost}

  - name: one typo is quiet, and a broken producer is not
    interval: 1m
    input_series:
      - {series: 'evenkeel_rejections_total{cluster="eu"}', values: 0 1x30 2+1x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: EvenkeelRejections}
      - eval_time: 55m
        alertname: EvenkeelRejections
        exp_alerts:
          - exp_labels: {severity: warning, cluster: eu}
            exp_annotations:
              summary: "Messages to eu keep being rejected. See `evenkeel history --rejected`."

  - name: a command that nobody answers
    interval: 1m
    input_series:
      - {series: 'evenkeel_oldest_unanswered_command_seconds{cluster="eu"}', values: 0+60x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: EvenkeelCommandUnanswered}
      - eval_time: 9m
        alertname: EvenkeelCommandUnanswered
        exp_alerts:
          - exp_labels: {severity: critical, cluster: eu}
            exp_annotations:
              summary: "The platform of eu has ignored a command. Check its connector."

  - name: retries do not silence a failure
    interval: 1m
    input_series:
      - {series: 'evenkeel_target_held{cluster="eu",target="web",reason="backoff"}', values: 1x5 stale 1x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: EvenkeelCommandsFailing}
      - eval_time: 12m
        alertname: EvenkeelCommandsFailing
        exp_alerts:
          - exp_labels: {severity: critical, cluster: eu, target: web}
            exp_annotations:
              summary: "The platform keeps refusing to scale web. `evenkeel explain` has its error."

  - name: holds alert once a target, and only those that need a person
    interval: 1m
    input_series:
      - {series: 'evenkeel_target_held{cluster="eu",instance="a",target="web",reason="no_data"}', values: 1x30}
      - {series: 'evenkeel_target_held{cluster="eu",instance="b",target="web",reason="no_data"}', values: 1x30}
      - {series: 'evenkeel_target_held{cluster="eu",instance="a",target="api",reason="at_max"}', values: 1x30}
      - {series: 'evenkeel_target_held{cluster="eu",instance="a",target="mail",reason="cooldown"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: EvenkeelTargetBlind}
      - eval_time: 20m
        alertname: EvenkeelTargetBlind
        exp_alerts:
          - exp_labels: {severity: warning, cluster: eu, target: web, reason: no_data}
            exp_annotations:
              summary: "web holds as no_data. `evenkeel explain` says what is missing."
      - eval_time: 20m
        alertname: EvenkeelTargetAtLimit
        exp_alerts:
          - exp_labels: {severity: warning, cluster: eu, target: api, reason: at_max}
            exp_annotations:
              summary: "api needs more than it can have: at_max."

  - name: each way of not being steady has its alert
    interval: 1m
    input_series:
      - {series: 'evenkeel_target_held{cluster="eu",target="stalled-web",reason="stalled"}', values: 1x30}
      - {series: 'evenkeel_target_held{cluster="eu",target="lab",reason="set_aside"}', values: 1x30}
      - {series: 'evenkeel_target_held{cluster="eu",target="missing-web",reason="missing"}', values: 1x30}
      - {series: 'evenkeel_target_held{cluster="eu",target="blocked-web",reason="blocked"}', values: 1x30}
      - {series: 'evenkeel_target_held{cluster="eu",target="disconnected-web",reason="disconnected"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: EvenkeelTargetStalled}
      - eval_time: 20m
        alertname: EvenkeelTargetStalled
        exp_alerts:
          - exp_labels: {severity: critical, cluster: eu, target: stalled-web}
            exp_annotations:
              summary: "stalled-web lacks tasks or nodes that were ordered. `evenkeel explain` says which."
      - eval_time: 1m
        alertname: EvenkeelTargetSetAside
        exp_alerts:
          - exp_labels: {severity: critical, cluster: eu, target: lab}
            exp_annotations:
              summary: "lab is not being scaled, since its decision failed. `evenkeel explain` has the cause."
      - {eval_time: 4m, alertname: EvenkeelWorkloadMissing}
      - eval_time: 20m
        alertname: EvenkeelWorkloadMissing
        exp_alerts:
          - exp_labels: {severity: warning, cluster: eu, target: missing-web}
            exp_annotations:
              summary: "missing-web has a policy, and no workload. Create the one or remove the other."
      - {eval_time: 4m, alertname: EvenkeelScalingBlocked}
      - eval_time: 20m
        alertname: EvenkeelScalingBlocked
        exp_alerts:
          - exp_labels: {severity: warning, cluster: eu, target: blocked-web}
            exp_annotations:
              summary: "blocked-web cannot be scaled. `evenkeel explain` says what the platform waits for."
      - {eval_time: 4m, alertname: EvenkeelConnectorSilent}
      - eval_time: 20m
        alertname: EvenkeelConnectorSilent
        exp_alerts:
          - exp_labels: {severity: critical, cluster: eu, target: disconnected-web}
            exp_annotations:
              summary: "disconnected-web is no longer reported by its platform. Check its connector."

  - name: a pause that was forgotten
    interval: 1m
    input_series:
      - {series: 'evenkeel_paused{cluster="eu"}', values: 0x300}
      - {series: 'evenkeel_targets_held{cluster="eu",reason="paused"}', values: 1x300}
    alert_rule_test:
      - {eval_time: 1h, alertname: EvenkeelLeftPaused}
      - eval_time: 270m
        alertname: EvenkeelLeftPaused
        exp_alerts:
          - exp_labels: {severity: warning, cluster: eu}
            exp_annotations:
              summary: "Something in eu has been paused for hours. See `evenkeel status paused`."

  - name: a log that has nearly run out
    interval: 1m
    input_series:
      - {series: 'evenkeel_log_full_in_seconds{cluster="eu"}', values: 259200x90}
    alert_rule_test:
      - eval_time: 70m
        alertname: EvenkeelLogFillingUp
        exp_alerts:
          - exp_labels: {severity: warning, cluster: eu}
            exp_annotations:
              summary: The log of eu fills its budget within two weeks. Add room, or set --keep-metrics.
