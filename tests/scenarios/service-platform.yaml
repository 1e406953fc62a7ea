# What the platform and the operator say: obstacles, silence, and overrides for later.

name: a deleted workload gets no command until it is back
policies: [{service: web, max: 50, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 5}}
steps:
  - {at: 0s, publish: scaling.web, data: {status: missing, error: "deployments \"web\" not found"}}
  - {at: 0s, publish: metric.web.rps, data: 90, every: 15s, until: 5m}
  - {at: 4m, expect: {web: {commands: 0, reason: missing}}}
  - {at: 4m1s, publish: scaling.web, data: {status: observed, count: 2}}
  - {at: 4m1s, expect: {web: {desired: 9}}}
---
name: a blocked command goes out the moment that the block ends
policies: [{service: web, max: 50, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 5}}
steps:
  - {at: 0s, publish: scaling.web, data: {status: blocked, error: a canary awaits promotion}}
  - {at: 0s, publish: metric.web.rps, data: 90, every: 15s, until: 5m}
  - {at: 4m, expect: {web: {commands: 0, reason: blocked}}}
  - {at: 4m1s, publish: scaling.web, data: {status: observed, count: 5}}
  - {at: 4m1s, expect: {web: {desired: 9}}}
---
name: a block on scale-in leaves scale-out free
policies: [{service: web, max: 50, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 5}}
steps:
  - {at: 0s, publish: scaling.web, data: {status: blocked, direction: down}}
  - {at: 0s, publish: metric.web.rps, data: 40, every: 15s, until: 4m}
  - {at: 4m, expect: {web: {desired: 5, reason: blocked}}}
  - {at: 4m1s, publish: metric.web.rps, data: 90}
  - {at: 4m1s, expect: {web: {desired: 9}}}
---
name: a connector that has gone quiet is not called steady, and its service only grows
policies: [{service: web, max: 50, checks: [{total: {metric: rps, per_task: 10}}]}]
steps:
  - {at: 0s, publish: scaling.web, data: {status: observed, count: 5, every: 5m}}
  - {at: 0s, publish: metric.web.rps, data: 50, every: 15s, until: 11m}
  - {at: 9m59s, expect: {web: {reason: steady}}}
  - {at: 10m, expect: {web: {reason: disconnected}}}
  - {at: 11m15s, publish: metric.web.rps, data: 30, every: 15s, until: 20m}
  - {at: 20m, expect: {web: {desired: 5, reason: disconnected}}}
  - {at: 20m1s, publish: metric.web.rps, data: 80}
  - {at: 20m1s, expect: {web: {desired: 8}}}
---
name: tasks that are slower than the default timeout are not stalled
policies: [{service: web, max: 50, startup: 8m, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 5, startup: 8m}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 90, every: 15s, until: 10m}
  - {at: 7m, expect: {web: {running: 5, reason: steady}}}
---
name: planned overrides stand beside one another and beside the present one
policies: [{service: web, max: 100, startup: 1m, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 5, startup: 1m}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 50, every: 1m, until: 5h}
  - {at: 1m, publish: override.web, data: {min: 40, from: "2027-01-04T10:00:00Z", for: 2h}}
  - {at: 1m, publish: override.web, data: {min: 70, from: "2027-01-04T10:30:00Z", for: 30m}}
  - {at: 2m, publish: override.web, data: {min: 10, for: 4h}}
  - {at: 55m, expect: {web: {desired: 10}}}
  - {at: 1h, expect: {web: {running: 40}}}
  - {at: 1h30m, expect: {web: {running: 70}}}
  - {at: 2h10m, expect: {web: {desired: 40}}}
  - {at: 3h10m, expect: {web: {desired: 10}}}
  - {at: 4h10m, expect: {web: {desired: 5}}}
---
name: a plan outlives a resume, and one that is cancelled stays so when it is sent again
policies: [{service: web, max: 100}]
fleet: {web: {count: 5}}
steps:
  - {at: 1m, publish: override.web, data: {min: 90, from: "2027-01-04T10:00:00Z", time: "2027-01-04T09:01:00Z"}}
  - {at: 1m, publish: override.web, data: {min: 20, from: "2027-01-04T11:00:00Z"}}
  - {at: 2m, publish: override.web, data: null}
  - {at: 3m, publish: override.web, data: {cancel: true, from: "2027-01-04T10:00:00Z"}}
  - {at: 4m, publish: override.web, data: {min: 90, from: "2027-01-04T10:00:00Z", time: "2027-01-04T09:01:00Z"}}
  - {at: 3h, expect: {web: {peak: 20}}}
---
name: a planned pause and a planned lower count do not start early
policies: [{service: a, max: 100, checks: [{total: {metric: rps, per_task: 10}}]}, {service: b, max: 100}]
fleet: {a: {count: 5}, b: {count: 9}}
steps:
  - {at: 0s, publish: override._all, data: {pause: true, from: "2027-01-04T10:00:00Z", for: 10m}}
  - {at: 0s, publish: override.b, data: {count: 2, from: "2027-01-04T10:00:00Z"}}
  - {at: 59m59s, publish: metric.a.rps, data: 60}
  - {at: 59m59s, expect: {a: {desired: 6}, b: {desired: 9}}}
  - {at: 1h, expect: {a: {reason: paused}, b: {desired: 2}}}
---
name: a group's planned nodes are ready on time
policies: [{pool: main, groups: [{name: std, resources: {cpu: 1000}, min: 1, max: 20, startup: 4m}]}]
fleet: {main/std: {count: 1, startup: 4m}}
steps:
  - {at: 0s, publish: override.main/std, data: {min: 6, from: "2027-01-04T10:00:00Z", for: 1h}}
  - {at: 55m, expect: {main/std: {desired: 1}}}
  - {at: 1h, expect: {main/std: {running: 6}}}
