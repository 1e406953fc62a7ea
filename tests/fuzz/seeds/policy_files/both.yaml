service: web
max: 100
spare: 10%
checks:
  - total: {metric: rps, per_task: 4, window: 1m30s, over: max}
  - steps: {metric: cpu, rules: [{above: 80, add: 2}, {below: 20, add: -10%}]}
  - schedule: {start: "0 9 * * MON-FRI", end: "0 17 * * *", timezone: Europe/Paris, count: 5}
up: &quick {debounce: 0s, cooldown: 5s, step: 50%}
down: *quick
---
pool: batch
groups:
  - {name: small, resources: {cpu: 4000, memory: 16Gi}, labels: {zone: a}, max: 50, startup: 3m}
evaluator:
  script: |
    pack(tasks)
