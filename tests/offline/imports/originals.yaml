# Each expectation is what the original autoscaler does, by its source.

name: an HPA's limit for a period is a budget, so a small step does not hold back a surge
original:
  apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: w}
  spec:
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: w}
    maxReplicas: 100
    metrics: [{type: External, external: {metric: {name: rps}, target: {type: AverageValue, averageValue: "10"}}}]
    behavior: {scaleUp: {policies: [{type: Pods, value: 50, periodSeconds: 300}]}}
fleet: {w: {count: 10}}
steps:
  - {at: 0s, publish: metric.w.rps, data: 115}
  - {at: 30s, publish: metric.w.rps, data: 900, every: 15s, until: 4m}
  - {at: 1m, expect: {w: {desired: 60}}}
  - {at: 4m, expect: {w: {desired: 60}}}
---
name: an HPA on CPU sets aside a sample from just after a pod became ready
original:
  apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: w}
  spec:
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: w}
    minReplicas: 2
    maxReplicas: 60
    metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]
fleet: {w: {count: 2, startup: 25s}}
steps:
  - {at: 0s, publish: metric.w.cpu_utilization, data: {source: "w-{n}", value: 90}, times: 2}
  - {at: 30s, publish: metric.w.cpu_utilization, data: {source: w-3, value: 400}}
  - {at: 40s, expect: {w: {peak: 3}}}
---
name: a KEDA trigger of type Value wakes a workload from zero
original:
  apiVersion: keda.sh/v1alpha1
  kind: ScaledObject
  metadata: {name: w}
  spec:
    scaleTargetRef: {name: w}
    triggers: [{type: rabbitmq, metricType: Value, metadata: {queueName: q, mode: QueueLength, value: "10", protocol: http, excludeUnacknowledged: "true"}}]
fleet: {w: {count: 0}}
steps:
  - {at: 1h, publish: metric.w.backlog, data: 500}
  - {at: 1h, expect: {w: {desired: {min: 1}}}}
---
name: with KEDA, a pod's own CPU does not keep it awake after its hours
start: 2027-01-04T18:50:00Z
original:
  apiVersion: keda.sh/v1alpha1
  kind: ScaledObject
  metadata: {name: w}
  spec:
    scaleTargetRef: {name: w}
    triggers:
      - {type: cron, metadata: {timezone: UTC, start: "0 7 * * *", end: "0 19 * * *", desiredReplicas: "1"}}
      - {type: cpu, metricType: Utilization, metadata: {value: "50"}}
fleet: {w: {count: 1}}
steps:
  - {at: 0s, publish: metric.w.cpu_utilization, data: {value: 1, source: w-1}, every: 15s, until: 1h}
  - {at: 1h, expect: {w: {desired: 0}}}
---
name: KEDA's fallback does not fire at zero for want of CPU samples
original:
  apiVersion: keda.sh/v1alpha1
  kind: ScaledObject
  metadata: {name: w}
  spec:
    scaleTargetRef: {name: w}
    fallback: {failureThreshold: 3, replicas: 6}
    triggers:
      - {type: rabbitmq, metadata: {queueName: q, mode: QueueLength, value: "10", protocol: http, excludeUnacknowledged: "true"}}
      - {type: cpu, metricType: Utilization, metadata: {value: "70"}}
fleet: {w: {count: 0}}
steps:
  - {at: 0s, publish: metric.w.backlog, data: 0, every: 5s, until: 10m}
  - {at: 10m, expect: {w: {peak: 0}}}
---
name: KEDA's message rate keeps a worker while messages remain
original:
  apiVersion: keda.sh/v1alpha1
  kind: ScaledObject
  metadata: {name: w}
  spec:
    scaleTargetRef: {name: w}
    triggers: [{type: rabbitmq, metadata: {queueName: q, mode: MessageRate, value: "100", protocol: http}}]
fleet: {w: {count: 2}}
steps:
  - {at: 0s, publish: metric.w.arrivals, data: 0, every: 5s, until: 20m}
  - {at: 0s, publish: metric.w.backlog, data: 100000, every: 5s, until: 20m}
  - {at: 20m, expect: {w: {desired: {min: 1}}}}
---
name: a KEDA cron may use a step from a start
original:
  apiVersion: keda.sh/v1alpha1
  kind: ScaledObject
  metadata: {name: w}
  spec:
    scaleTargetRef: {name: w}
    triggers: [{type: cron, metadata: {timezone: UTC, start: "0/30 * * * *", end: "10/30 * * * ?", desiredReplicas: "10"}}]
fleet: {w: {count: 0}}
steps:
  - {at: 35m, expect: {w: {desired: 10}}}
---
name: Nomad removes a task only when no check says to stay
original: |
  job "w" {
    group "w" {
      scaling {
        min = 2
        max = 10
        policy {
          check "cpu_low" {
            source = "prometheus"
            query  = "cpu"
            strategy "threshold" {
              upper_bound = 60
              delta       = -1
            }
          }
          check "memory_low" {
            source = "prometheus"
            query  = "memory"
            strategy "threshold" {
              upper_bound = 60
              delta       = -1
            }
          }
        }
      }
    }
  }
fleet: {w: {count: 6}}
steps:
  - {at: 0s, publish: metric.w.cpu_low, data: 30, every: 15s, until: 30m}
  - {at: 0s, publish: metric.w.memory_low, data: 92, every: 15s, until: 30m}
  - {at: 30m, expect: {w: {lowest: 6}}}
---
name: a Nomad maximum over five minutes that rises is a new measurement
original: |
  job "w" {
    group "w" {
      scaling {
        min = 1
        max = 20
        policy {
          cooldown = "2m"
          check "load" {
            source = "prometheus"
            query  = "max_over_time(connections_per_task[5m])"
            strategy "target-value" { target = 4 }
          }
        }
      }
    }
  }
fleet: {w: {count: 4, startup: 2s}}
steps:
  - {at: 0s, publish: metric.w.load, data: 6, every: 15s, until: 2m45s}
  - {at: 2m45s, expect: {w: {desired: 6}}}
  - {at: 3m, publish: metric.w.load, data: 8, every: 15s, until: 7m45s}
  - {at: 3m30s, expect: {w: {desired: 12}}}
  - {at: 7m45s, expect: {w: {peak: 12}}}
