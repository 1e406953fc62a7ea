# How services share a pool that is too small for them.

name: weights tilt the shares, and nobody overshoots on the way
policies:
  - {pool: work, groups: [{name: std, resources: {cpu: 4000}, max: 3}]}
  - {service: a, max: 99, weight: 3, pool: work, resources: {cpu: 1000}, checks: [{queue: {metric: depth, per_task: 1}}]}
  - {service: b, max: 99, pool: work, resources: {cpu: 1000}, checks: [{queue: {metric: depth, per_task: 1}}]}
fleet: {work/std: {count: 0}, a: {count: 0}, b: {count: 0}}
steps:
  - {at: 0s, publish: metric.a.depth, data: 40, every: 30s, until: 5m}
  - {at: 0s, publish: metric.b.depth, data: 40, every: 30s, until: 5m}
  - {at: 5m, expect: {a: {desired: 9, peak: 9}, b: {desired: 3, peak: 3, reason: budget}, work/std: {desired: 3}}}
---
name: each keeps its minimum, and one task if it has work
policies:
  - {pool: work, groups: [{name: std, resources: {cpu: 1000}, max: 10}]}
  - {service: big, max: 999, pool: work, resources: {cpu: 1000}, checks: [{queue: {metric: depth, per_task: 1}}]}
  - {service: floor, min: 3, max: 99, pool: work, resources: {cpu: 1000}, checks: [{queue: {metric: depth, per_task: 1}}]}
  - {service: tiny, max: 99, pool: work, resources: {cpu: 1000}, checks: [{queue: {metric: depth, per_task: 1}}]}
fleet: {work/std: {count: 10}, big: {count: 0}, floor: {count: 3}, tiny: {count: 0}}
steps:
  - {at: 0s, publish: metric.big.depth, data: 900}
  - {at: 0s, publish: metric.floor.depth, data: 5}
  - {at: 0s, publish: metric.tiny.depth, data: 1}
  - {at: 1m, expect: {big: {desired: 6}, floor: {desired: 3}, tiny: {desired: 1}}}
---
name: a cut obeys the scale-in debounce
policies:
  - {pool: work, groups: [{name: std, resources: {cpu: 1000}, max: 10}]}
  - {service: a, max: 99, pool: work, resources: {cpu: 1000}, checks: [{queue: {metric: depth, per_task: 1}}]}
  - {service: b, max: 99, pool: work, resources: {cpu: 1000}, checks: [{queue: {metric: depth, per_task: 1}}]}
fleet: {work/std: {count: 10}, a: {count: 10}, b: {count: 0}}
steps:
  - {at: 0s, publish: metric.a.depth, data: 20, every: 30s, until: 10m}
  - {at: 1m, publish: metric.b.depth, data: 20, every: 30s, until: 5m}
  - {at: 2m59s, expect: {a: {desired: 10, reason: debounce}, b: {desired: 5}}}
  - {at: 3m, expect: {a: {desired: 5, reason: budget}}}
  - {at: 5m10s, publish: metric.b.depth, data: 0, every: 30s, until: 10m}
  - {at: 10m, expect: {a: {desired: 10}, b: {desired: 0}}}
---
name: a cut takes no running task from a service without a queue
policies:
  - {pool: work, groups: [{name: std, resources: {cpu: 1000}, max: 10}]}
  - {service: web, max: 99, pool: work, resources: {cpu: 1000}, checks: [{exact: {metric: want}}]}
  - {service: worker, max: 99, pool: work, resources: {cpu: 1000}, checks: [{queue: {metric: depth, per_task: 1}}]}
fleet: {work/std: {count: 10}, web: {count: 8}, worker: {count: 0}}
steps:
  - {at: 0s, publish: metric.web.want, data: 8, every: 30s, until: 10m}
  - {at: 0s, publish: metric.worker.depth, data: 90, every: 30s, until: 10m}
  - {at: 10m, expect: {web: {desired: 8, commands: 0}, worker: {desired: 2, reason: budget}}}
---
name: small tasks get the room that large ones cannot use
policies:
  - {pool: work, groups: [{name: std, resources: {cpu: 4000}, max: 3}]}
  - {service: large, max: 99, pool: work, resources: {cpu: 3000}, checks: [{queue: {metric: depth, per_task: 1}}]}
  - {service: small, max: 99, pool: work, resources: {cpu: 1000}, checks: [{queue: {metric: depth, per_task: 1}}]}
fleet: {work/std: {count: 3}, large: {count: 0}, small: {count: 0}}
steps:
  - {at: 0s, publish: metric.large.depth, data: 90}
  - {at: 0s, publish: metric.small.depth, data: 9}
  - {at: 1m, expect: {large: {desired: 3}, small: {desired: 3}}}
---
name: other work in the pool comes off the budget, and a higher maximum lifts it
policies:
  - {pool: work, groups: [{name: std, resources: {cpu: 4000}, max: 2}]}
  - {service: a, max: 99, pool: work, resources: {cpu: 1000}, checks: [{queue: {metric: depth, per_task: 1}}]}
fleet: {work/std: {count: 2}, a: {count: 0}}
steps:
  - {at: 0s, publish: task.adhoc, data: {task: x, state: running, pool: work, node: std-1, resources: {cpu: 3000}}}
  - {at: 0s, publish: metric.a.depth, data: 12, every: 30s, until: 5m}
  - {at: 0s, expect: {a: {desired: 5}}}
  - {at: 1m, publish: task.adhoc, data: {task: x, state: stopped}}
  - {at: 1m, expect: {a: {desired: 8}}}
  - {at: 2m, publish: override.work/std, data: {max: 9}}
  - {at: 2m, expect: {a: {desired: 12, reason: steady}, work/std: {desired: 3}}}
---
name: services that need different resources are not cut while they fit side by side
policies:
  - {pool: work, groups: [{name: std, resources: {cpu: 4000, memory: 4000}, max: 2}]}
  - {service: a, max: 99, pool: work, resources: {cpu: 1000, memory: 250}, checks: [{queue: {metric: depth, per_task: 1}}]}
  - {service: b, max: 99, pool: work, resources: {cpu: 250, memory: 1000}, checks: [{queue: {metric: depth, per_task: 1}}]}
fleet: {work/std: {count: 2}, a: {count: 0}, b: {count: 0}}
steps:
  - {at: 0s, publish: metric.a.depth, data: 6}
  - {at: 0s, publish: metric.b.depth, data: 6}
  - {at: 1m, expect: {a: {desired: 6}, b: {desired: 6}, work: {reason: steady}}}
---
name: a service in shadow mode takes no share, and a pool without a policy sets none
policies:
  - {pool: work, groups: [{name: std, resources: {cpu: 1000}, max: 10}]}
  - {service: a, max: 99, pool: work, resources: {cpu: 1000}, checks: [{queue: {metric: depth, per_task: 1}}]}
  - {service: b, max: 99, mode: shadow, pool: work, resources: {cpu: 1000}, checks: [{queue: {metric: depth, per_task: 1}}]}
fleet: {work/std: {count: 10}, a: {count: 0}, b: {count: 2}}
steps:
  - {at: 0s, publish: metric.a.depth, data: 20}
  - {at: 0s, publish: metric.b.depth, data: 90}
  - {at: 0s, expect: {a: {desired: 8}}}
  - {at: 1m, publish: policy.work, data: null}
  - {at: 1m, expect: {a: {desired: 20}, work/std: {commands: 0}}}
---
name: the budget follows a pool's own scale-in at once
policies:
  - {pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 2}]}
  - {service: web, max: 30, pool: main, resources: {cpu: 1000}, up: {cooldown: 0s}, checks: [{queue: {metric: backlog, per_task: 1}}]}
steps:
  - {at: 0s, publish: inventory.main, data: {tasks: [], nodes: [{node: undersized, group: std, state: ready, resources: {cpu: 2000}}, {node: usual, group: std, state: ready}]}}
  - {at: 0s, publish: task.web, data: {task: a, state: running, node: usual}}
  - {at: 0s, publish: override.main/std, data: {max: 1}}
  - {at: 0s, publish: metric.web.backlog, data: 9}
  - {at: 0s, expect: {main/std: {removed: [undersized]}, web: {desired: 4}}}
