# Each expectation is what the original autoscaler does, by its source.

name: an HPA holds within its tolerance, and follows a load beyond it
original:
  kind: HorizontalPodAutoscaler
  spec:
    scaleTargetRef: {kind: Deployment, name: w}
    maxReplicas: 100
    metrics: [{type: External, external: {metric: {name: rps}, target: {type: AverageValue, averageValue: "10"}}}]
fleet: {w: {count: 20}}
steps:
  - {at: 0s, publish: metric.w.rps, data: 183, every: 15s, until: 20m}
  - {at: 20m5s, publish: metric.w.rps, data: 218, every: 15s, until: 30m}
  - {at: 30m, expect: {w: {desired: 20, commands: 0}}}
  - {at: 30m5s, publish: metric.w.rps, data: 222, every: 15s, until: 31m}
  - {at: 31m, expect: {w: {desired: 23}}}
---
name: an HPA's tolerance may differ by direction
original:
  kind: HorizontalPodAutoscaler
  spec:
    scaleTargetRef: {kind: Deployment, name: w}
    maxReplicas: 100
    metrics: [{type: External, external: {metric: {name: rps}, target: {type: AverageValue, averageValue: "10"}}}]
    behavior: {scaleUp: {tolerance: 10m}, scaleDown: {tolerance: 0.3}}
fleet: {w: {count: 20}}
steps:
  - {at: 0s, publish: metric.w.rps, data: 150, every: 15s, until: 20m}
  - {at: 20m, expect: {w: {commands: 0}}}
  - {at: 20m5s, publish: metric.w.rps, data: 205, every: 15s, until: 21m}
  - {at: 21m, expect: {w: {desired: 21}}}
---
name: an HPA whose scale-in is disabled never scales in
original:
  kind: HorizontalPodAutoscaler
  spec:
    scaleTargetRef: {kind: Deployment, name: w}
    maxReplicas: 100
    metrics: [{type: External, external: {metric: {name: rps}, target: {type: AverageValue, averageValue: "10"}}}]
    behavior: {scaleDown: {selectPolicy: Disabled}}
fleet: {w: {count: 20}}
steps:
  - {at: 0s, publish: metric.w.rps, data: 10, every: 15s, until: 1h}
  - {at: 1h, expect: {w: {lowest: 20, reason: limited}}}
---
name: an HPA obeys the smaller of its limits where it is told to
original:
  kind: HorizontalPodAutoscaler
  spec:
    scaleTargetRef: {kind: Deployment, name: w}
    maxReplicas: 100
    metrics: [{type: External, external: {metric: {name: rps}, target: {type: AverageValue, averageValue: "10"}}}]
    behavior: {scaleDown: {selectPolicy: Min, policies: [{type: Pods, value: 5, periodSeconds: 600}, {type: Percent, value: 10, periodSeconds: 600}]}}
fleet: {w: {count: 80}}
steps:
  - {at: 0s, publish: metric.w.rps, data: 10, every: 15s, until: 1h}
  - {at: 14m, expect: {w: {desired: 75, reason: limited}}}
  - {at: 16m, expect: {w: {desired: 70}}}
---
name: an HPA obeys the larger of its limits by default
original:
  kind: HorizontalPodAutoscaler
  spec:
    scaleTargetRef: {kind: Deployment, name: w}
    maxReplicas: 100
    metrics: [{type: External, external: {metric: {name: rps}, target: {type: AverageValue, averageValue: "10"}}}]
    behavior: {scaleUp: {policies: [{type: Pods, value: 4, periodSeconds: 60}, {type: Percent, value: 50, periodSeconds: 60}]}}
fleet: {w: {count: 3}}
steps:
  - {at: 0s, publish: metric.w.rps, data: 250, every: 15s, until: 10m}
  - {at: 30s, expect: {w: {desired: 7}}}
  - {at: 90s, expect: {w: {desired: 11}}}
  - {at: 150s, expect: {w: {desired: 17}}}
---
name: an old HPA keeps its behavior in an annotation
original:
  kind: HorizontalPodAutoscaler
  metadata:
    annotations:
      autoscaling.alpha.kubernetes.io/metrics: '[{"type":"External","external":{"metricName":"rps","targetAverageValue":"10"}}]'
      autoscaling.alpha.kubernetes.io/behavior: '{"ScaleDown":{"SelectPolicy":"Disabled"}}'
  spec: {scaleTargetRef: {kind: Deployment, name: w}, maxReplicas: 100}
fleet: {w: {count: 5}}
steps:
  - {at: 0s, publish: metric.w.rps, data: 90, every: 15s, until: 1m}
  - {at: 2m, publish: metric.w.rps, data: 10, every: 15s, until: 1h}
  - {at: 1h, expect: {w: {desired: 9}}}
---
name: KEDA wakes only above its activation threshold, and sleeps below it
original:
  kind: ScaledObject
  spec:
    scaleTargetRef: {name: w}
    triggers: [{type: rabbitmq, metadata: {queueName: q, mode: QueueLength, value: "10", excludeUnacknowledged: "true", activationValue: "5"}}]
fleet: {w: {count: 0}}
steps:
  - {at: 0s, publish: metric.w.backlog, data: 5, every: 15s, until: 10m}
  - {at: 10m, expect: {w: {peak: 0}}}
  - {at: 10m5s, publish: metric.w.backlog, data: 6, every: 15s, until: 11m}
  - {at: 10m5s, expect: {w: {desired: 1}}}
  - {at: 11m5s, publish: metric.w.backlog, data: 4, every: 15s, until: 30m}
  - {at: 16m, expect: {w: {desired: 1}}}
  - {at: 16m10s, expect: {w: {desired: 0}}}
---
name: KEDA goes from its minimum to idle and back
original:
  kind: ScaledObject
  spec:
    scaleTargetRef: {name: w}
    minReplicaCount: 3
    idleReplicaCount: 0
    cooldownPeriod: 900
    triggers: [{type: rabbitmq, metadata: {queueName: q, mode: QueueLength, value: "10", excludeUnacknowledged: "true"}}]
fleet: {w: {count: 8}}
steps:
  - {at: 0s, publish: metric.w.backlog, data: 0, every: 15s, until: 20m}
  - {at: 14m, expect: {w: {desired: 3}}}
  - {at: 16m, expect: {w: {desired: 0}}}
  - {at: 20m5s, publish: metric.w.backlog, data: 1, every: 15s, until: 21m}
  - {at: 20m5s, expect: {w: {desired: 3}}}
---
name: KEDA wakes at once, whatever the HPA's window
original:
  kind: ScaledObject
  spec:
    scaleTargetRef: {name: w}
    advanced: {horizontalPodAutoscalerConfig: {behavior: {scaleUp: {stabilizationWindowSeconds: 120}}}}
    triggers: [{type: rabbitmq, metadata: {queueName: q, mode: QueueLength, value: "10", excludeUnacknowledged: "true"}}]
fleet: {w: {count: 0}}
steps:
  - {at: 0s, publish: metric.w.backlog, data: 0, every: 15s, until: 1m}
  - {at: 65s, publish: metric.w.backlog, data: 50, every: 15s, until: 10m}
  - {at: 70s, expect: {w: {desired: 1}}}
  - {at: 4m, expect: {w: {desired: 5}}}
---
name: KEDA does not go to zero on a source that has failed
original:
  kind: ScaledObject
  spec:
    scaleTargetRef: {name: w}
    triggers: [{type: rabbitmq, metadata: {queueName: q, mode: QueueLength, value: "10", excludeUnacknowledged: "true"}}]
fleet: {w: {count: 2}}
steps:
  - {at: 0s, publish: metric.w.backlog, data: 0, every: 15s, until: 1m}
  - {at: 1h, expect: {w: {desired: {min: 1}}}}
---
name: KEDA falls back from zero when its source fails
original:
  kind: ScaledObject
  spec:
    scaleTargetRef: {name: w}
    fallback: {failureThreshold: 3, replicas: 6}
    triggers: [{type: rabbitmq, metadata: {queueName: q, mode: QueueLength, value: "10", excludeUnacknowledged: "true"}}]
fleet: {w: {count: 0}}
steps:
  - {at: 0s, publish: metric.w.backlog, data: 0, every: 15s, until: 1m}
  - {at: 2m, expect: {w: {peak: 0}}}
  - {at: 4m, expect: {w: {desired: 6}}}
---
name: a paused ScaledObject stays as it is
original:
  kind: ScaledObject
  metadata: {annotations: {autoscaling.keda.sh/paused: "true"}}
  spec:
    scaleTargetRef: {name: w}
    triggers: [{type: rabbitmq, metadata: {queueName: q, mode: QueueLength, value: "10", excludeUnacknowledged: "true"}}]
fleet: {w: {count: 4}}
steps:
  - {at: 0s, publish: metric.w.backlog, data: 0, every: 15s, until: 20m}
  - {at: 21m, publish: metric.w.backlog, data: 500, every: 15s, until: 30m}
  - {at: 30m, expect: {w: {commands: 0}}}
---
name: a KEDA trigger of type Value counts unacknowledged messages
original:
  kind: ScaledObject
  spec:
    scaleTargetRef: {name: w}
    minReplicaCount: 1
    triggers: [{type: rabbitmq, metricType: Value, metadata: {queueName: q, value: "10", protocol: http}}]
fleet: {w: {count: 4}}
steps:
  - {at: 0s, publish: metric.w.backlog, data: 5, every: 15s, until: 20m}
  - {at: 0s, publish: metric.w.in_flight, data: 5, every: 15s, until: 20m}
  - {at: 20m, expect: {w: {commands: 0}}}
---
name: a KEDA cron is on while its next end comes before its next start
start: 2027-01-09T09:00:00Z
original:
  kind: ScaledObject
  spec:
    scaleTargetRef: {name: w}
    triggers: [{type: cron, metadata: {timezone: UTC, start: "0 8 * * 1-5", end: "0 18 * * *", desiredReplicas: "4"}}]
fleet: {w: {count: 4}}
steps:
  - {at: 8h, expect: {w: {lowest: 4}}}
  - {at: 34h, expect: {w: {desired: 0}}}
---
name: a trigger that is lost never lets the others scale in
original:
  kind: ScaledObject
  spec:
    scaleTargetRef: {name: w}
    triggers: [{type: moon-phase}, {type: rabbitmq, metadata: {queueName: q, excludeUnacknowledged: "true"}}]
fleet: {w: {count: 4}}
steps:
  - {at: 0s, publish: metric.w.backlog, data: 0, every: 15s, until: 1h}
  - {at: 1h, expect: {w: {lowest: 4}}}
---
name: Nomad rounds the count after a percentage up
original: |
  scaling "w" {
    enabled = true
    max     = 50
    policy {
      check "low" {
        source = "prometheus"
        query  = "low"
        group  = "load"
        strategy "threshold" {
          upper_bound = 10
          percentage  = -10
        }
      }
      check "high" {
        source = "prometheus"
        query  = "high"
        group  = "load"
        strategy "threshold" {
          lower_bound = 80
          percentage  = 50
        }
      }
    }
  }
fleet: {w: {count: 5}}
steps:
  - {at: 0s, publish: metric.w.low, data: 5, every: 15s, until: 20m}
  - {at: 0s, publish: metric.w.high, data: 5, every: 15s, until: 20m}
  - {at: 20m, expect: {w: {commands: 0}}}
  - {at: 20m5s, publish: metric.w.high, data: 80, every: 15s, until: 21m}
  - {at: 21m, expect: {w: {desired: 8}}}
---
name: in a Nomad group, a check that holds gives way
original: |
  scaling "w" {
    enabled = true
    max     = 50
    policy {
      check "low" {
        source = "prometheus"
        query  = "low"
        group  = "load"
        strategy "threshold" {
          upper_bound = 10
          value       = 2
        }
      }
      check "high" {
        source = "prometheus"
        query  = "high"
        group  = "load"
        strategy "threshold" {
          lower_bound = 80
          delta       = 1
        }
      }
    }
  }
fleet: {w: {count: 5}}
steps:
  - {at: 0s, publish: metric.w.low, data: 5, every: 15s, until: 20m}
  - {at: 0s, publish: metric.w.high, data: 5, every: 15s, until: 20m}
  - {at: 20m, expect: {w: {desired: 2}}}
---
name: Nomad limits each check's step by itself
original: |
  scaling "w" {
    enabled = true
    max     = 50
    policy {
      check "slow" {
        source = "prometheus"
        query  = "slow"
        strategy "pass-through" {
          max_scale_up   = 1
          max_scale_down = 0
        }
      }
      check "quick" {
        source = "prometheus"
        query  = "quick"
        strategy "pass-through" {
          max_scale_up = 20
        }
      }
    }
  }
fleet: {w: {count: 5}}
steps:
  - {at: 0s, publish: metric.w.slow, data: 9, every: 15s, until: 1m}
  - {at: 0s, publish: metric.w.quick, data: 0, every: 15s, until: 1m}
  - {at: 1m, expect: {w: {desired: 6}}}
  - {at: 90s, publish: metric.w.slow, data: 0, every: 15s, until: 1h}
  - {at: 6m, publish: metric.w.quick, data: 18.9, every: 15s, until: 8m}
  - {at: 8m, expect: {w: {desired: 18}}}
  - {at: 9m, publish: metric.w.quick, data: 0, every: 15s, until: 1h}
  - {at: 1h, expect: {w: {desired: 18}}}
---
name: a Nomad sum over a count is a total
original: |
  scaling "w" {
    enabled = true
    max     = 50
    policy {
      check "load" {
        source = "prometheus"
        query  = "scalar(sum(connections) / sum(nomad_nomad_job_summary_running))"
        strategy "target-value" {
          target = 10
        }
      }
    }
  }
fleet: {w: {count: 4}}
steps:
  - {at: 0s, publish: metric.w.load, data: 120, every: 15s, until: 10m}
  - {at: 10m, expect: {w: {desired: 12, commands: 1}}}
---
name: outside its schedule, a Nomad policy leaves the count alone
start: 2027-01-04T09:00:00Z
original: |
  scaling "w" {
    enabled = true
    max     = 50
    policy {
      schedule {
        start = "0 8 * * *"
        end   = "0 10 * * *"
      }
      check "load" {
        source = "prometheus"
        query  = "load"
        strategy "pass-through" {
          max_scale_down = 8
        }
      }
    }
  }
fleet: {w: {count: 4}}
steps:
  - {at: 0s, publish: metric.w.load, data: 9, every: 15s, until: 59m}
  - {at: 61m, publish: metric.w.load, data: 1, every: 15s, until: 3h}
  - {at: 3h, expect: {w: {desired: 9}}}
---
name: a fixed Nomad count stays after its schedule
start: 2027-01-04T09:00:00Z
original: |
  scaling "w" {
    enabled = true
    max     = 50
    policy {
      schedule {
        start = "0 8 * * *"
        end   = "0 10 * * *"
      }
      check "day" {
        source = "prometheus"
        query  = ""
        strategy "fixed-value" {
          value = 9
        }
      }
    }
  }
fleet: {w: {count: 4}}
steps:
  - {at: 3h, expect: {w: {desired: 9}}}
