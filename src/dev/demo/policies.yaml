# The demo's policies. Their waits are seconds where production has minutes, so that things happen.
- service: web
  min: 2
  max: 40
  spare: 20%
  checks:
    - total: {metric: requests, per_task: 100}
  down: {debounce: 10s, cooldown: 5s}

- service: api
  min: 2
  max: 30
  checks:
    - average: {metric: cpu, target: 60, lag: 5s}
  down: {debounce: 15s, cooldown: 10s}

- service: mailer
  max: 12
  checks:
    - queue: {metric: backlog, per_task: 40}
  down: {debounce: 10s, cooldown: 5s}

- pool: batch
  groups:
    - {name: small, resources: {cpu: 4000, memory: 16Gi}, min: 1, max: 10, startup: 5s}
  start_within: 15s
  down: {debounce: 15s, cooldown: 5s, step: 50%}
