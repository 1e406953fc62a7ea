# Which nodes a pool orders, and what it does when they do not come.

name: a group with no known count gets no command, and the pool says so
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
steps:
  - {at: 0s, publish: task.app, data: {task: a, state: pending, pool: main, resources: {cpu: 1000}}}
  - {at: 1m, expect: {main: {reason: no_count}, main/std: {reason: no_count, commands: 0}}}
  - {at: 2m, publish: scaling.main/std, data: {status: observed, count: 0}}
  - {at: 2m, expect: {main/std: {desired: 1}}}
---
name: a node on its way takes later tasks too
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 0, startup: 3m}}
steps:
  - {at: 0s, publish: task.app, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 1000}}, every: 20s, until: 80s}
  - {at: 1m, expect: {main/std: {desired: 1}}}
  - {at: 10m, expect: {main/std: {desired: 2, commands: 2}}}
---
name: a tight order is not repeated when its nodes arrive
policies: [{pool: main, groups: [{name: std, resources: {cpu: 1000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 0, startup: 3m}}
steps:
  - {at: 0s, publish: task.a, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 400}}, times: 6}
  - {at: 0s, publish: task.b, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 300}}, times: 12}
  - {at: 30m, expect: {main/std: {desired: 6, commands: 1}}}
---
name: the nodes that the minimum brings are room
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, min: 2, max: 20}]}]
fleet: {main/std: {count: 0}}
steps:
  - {at: 0s, publish: task.app, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 4000}}, times: 3}
  - {at: 0s, expect: {main/std: {desired: 3, commands: 1}}}
---
name: demand beyond the cheapest group's maximum goes to the next, and then waits
policies:
  - pool: main
    groups:
      - {name: dear, resources: {cpu: 4000}, cost: 3, max: 3}
      - {name: cheap, resources: {cpu: 4000}, cost: 1, max: 2}
fleet: {main/cheap: {count: 0}, main/dear: {count: 0}}
steps:
  - {at: 0s, publish: task.a, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 4000}}, times: 3}
  - {at: 0s, expect: {main/cheap: {desired: 2}, main/dear: {desired: 1}}}
  - {at: 1m, publish: task.b, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 4000}}, times: 9}
  - {at: 2m, expect: {main: {reason: at_max}, main/dear: {desired: 3, reason: at_max}}}
---
name: tasks fill the room beside those that need a dear node
policies:
  - pool: main
    groups:
      - {name: plain, resources: {cpu: 4000}, cost: 1, max: 20}
      - {name: gpu, resources: {cpu: 8000, gpu: 1}, cost: 10, max: 20}
fleet: {main/plain: {count: 0}, main/gpu: {count: 0}}
steps:
  - {at: 0s, publish: task.web, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 1000}}, times: 10}
  - {at: 0s, publish: task.train, data: {task: g, state: pending, pool: main, resources: {cpu: 2000, gpu: 1}}}
  - {at: 0s, expect: {main/gpu: {desired: 1}, main/plain: {desired: 1}}}
---
name: the cheapest mix takes the headroom into account
policies:
  - pool: main
    utilization: 0.8
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 3, max: 20}
      - {name: large, resources: {cpu: 8000}, cost: 8, max: 20}
fleet: {main/small: {count: 0}, main/large: {count: 0}}
steps:
  - {at: 0s, publish: task.app, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 1000}}, times: 18}
  - {at: 20m, expect: {main/large: {desired: 3, commands: 1}, main/small: {commands: 0}}}
---
name: a spread task avoids the nodes that its target is on
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 2}}
steps:
  - {at: 0s, publish: task.zk, data: {task: "z{n}", state: running, pool: main, node: "std-{n}", resources: {cpu: 100}, spread: true}, times: 2}
  - {at: 0s, publish: task.zk, data: {task: z3, state: pending, pool: main, resources: {cpu: 100}, spread: true}}
  - {at: 30m, expect: {main/std: {desired: 3, commands: 1}}}
---
name: nodes that never join are withdrawn, and the demand goes to the next group
policies:
  - pool: main
    groups:
      - {name: spot, resources: {cpu: 4000}, cost: 1, max: 20, startup: 3m}
      - {name: regular, resources: {cpu: 4000}, cost: 3, max: 20, startup: 3m}
fleet: {main/spot: {count: 1, joins: false}, main/regular: {count: 0, startup: 3m}}
steps:
  - {at: 0s, publish: task.app, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 4000}}, times: 4}
  - {at: 9m59s, expect: {main/spot: {desired: 4}, main/regular: {desired: 0}}}
  - {at: 10m, expect: {main/spot: {desired: 1, removed: []}, main/regular: {desired: 3}}}
  - {at: 12m, publish: task.app, data: {task: late, state: pending, pool: main, resources: {cpu: 4000}}}
  - {at: 1h, expect: {main/spot: {desired: 1, commands: 2}, main/regular: {desired: 4}}}
---
name: a node that is stuck starting is named in the withdrawal, and an only group is tried again
policies: [{pool: main, timeout: 5m, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 0, startup: 1h}}
steps:
  - {at: 0s, publish: task.app, data: {task: a, state: pending, pool: main, resources: {cpu: 4000}}}
  - {at: 5m, expect: {main: {reason: backoff}, main/std: {desired: 0, removed: [std-1]}}}
  - {at: 6m, expect: {main/std: {desired: 1, commands: 3}}}
---
name: an unanswered command moves no demand
policies:
  - pool: main
    groups:
      - {name: spot, resources: {cpu: 4000}, cost: 1, max: 20, startup: 3m}
      - {name: regular, resources: {cpu: 4000}, cost: 3, max: 20, startup: 3m}
fleet: {main/regular: {count: 0}}
steps:
  - {at: 0s, publish: scaling.main/spot, data: {status: observed, count: 0}}
  - {at: 0s, publish: task.app, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 4000}}, times: 3}
  - {at: 2h, expect: {main/spot: {desired: 3, commands: 1}, main/regular: {commands: 0}}}
---
name: an only group that refuses is asked again after its backoff
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 0, refuse_until: 30s}}
steps:
  - {at: 0s, publish: task.app, data: {task: a, state: pending, pool: main, resources: {cpu: 4000}}}
  - {at: 34s, expect: {main: {reason: backoff}, main/std: {desired: 0, commands: 3}}}
  - {at: 35s, expect: {main/std: {desired: 1, commands: 4}}}
---
name: a paused group gets no demand, and a paused pool orders nothing
policies:
  - pool: main
    groups:
      - {name: a, resources: {cpu: 4000}, cost: 1, max: 20}
      - {name: b, resources: {cpu: 4000}, cost: 3, max: 20}
fleet: {main/a: {count: 0}, main/b: {count: 0}}
steps:
  - {at: 0s, publish: override.main/a, data: {pause: true}}
  - {at: 0s, publish: override.main, data: {pause: true, for: 2m}}
  - {at: 0s, publish: task.app, data: {task: t, state: pending, pool: main, resources: {cpu: 4000}}}
  - {at: 1m, expect: {main: {reason: paused}, main/b: {commands: 0, reason: paused}}}
  - {at: 2m, expect: {main/a: {commands: 0}, main/b: {desired: 1}}}
  - {at: 3m, publish: override.main, data: {min: 5}}
  - {at: 3m, expect: {rejected: 1}}
---
name: a pool in shadow mode publishes nothing
policies: [{pool: main, mode: shadow, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 1}}
steps:
  - {at: 0s, publish: task.app, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 4000}}, times: 3}
  - {at: 30m, expect: {main: {reason: shadow}, main/std: {desired: 1, commands: 0}}}
---
name: lifetime waits for a running task that ends in time
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 1}}
steps:
  - {at: 0s, publish: task.job, data: {task: a, state: running, pool: main, node: std-1, resources: {cpu: 4000}, duration: 5m}}
  - {at: 2m, publish: task.job, data: {task: b, state: pending, pool: main, resources: {cpu: 4000}, duration: 1h}}
  - {at: 5m, expect: {main/std: {commands: 0}}}
  # It has overrun, so nothing is known of its end.
  - {at: 5m30s, expect: {main/std: {desired: 2}}}
---
name: lifetime orders a node for each long task, and few for the short ones
policies: [{pool: ci, groups: [{name: std, resources: {cpu: 1000}, max: 99, startup: 3m}]}]
fleet: {ci/std: {count: 0, startup: 3m}}
steps:
  - {at: 0s, publish: task.long, data: {task: "l{n}", state: pending, pool: ci, resources: {cpu: 1000}, duration: 1h}, times: 3}
  - {at: 0s, publish: task.short, data: {task: "s{n}", state: pending, pool: ci, resources: {cpu: 1000}, duration: 10s}, times: 32}
  # A node finishes six short tasks in the minute that it has, and then starts one of either kind.
  - {at: 20m, expect: {ci/std: {desired: 5, commands: 1}}}
---
name: lifetime learns how long a target's tasks take
policies: [{pool: ci, groups: [{name: std, resources: {cpu: 1000}, max: 50, startup: 3m}]}]
fleet: {ci/std: {count: 1, startup: 3m}}
steps:
  - {at: 0s, publish: task.job, data: {task: "w{n}", state: running, pool: ci, node: std-1, resources: {cpu: 1000}}, every: 20s, until: 40s}
  - {at: 10s, publish: task.job, data: {task: "w{n}", state: stopped}, every: 20s, until: 50s}
  - {at: 1m, publish: task.job, data: {task: "j{n}", state: pending, pool: ci, resources: {cpu: 1000}}, times: 30}
  - {at: 1m, expect: {ci/std: {desired: 2}}}
---
name: lifetime passes over a cheap group that is too slow
policies:
  - pool: ci
    start_within: 2m
    groups:
      - {name: slow, resources: {cpu: 1000}, cost: 1, max: 50, startup: 8m}
      - {name: quick, resources: {cpu: 1000}, cost: 2, max: 50, startup: 1m}
fleet: {ci/slow: {count: 0, startup: 8m}, ci/quick: {count: 0, startup: 1m}}
steps:
  - {at: 0s, publish: task.job, data: {task: "j{n}", state: pending, pool: ci, resources: {cpu: 1000}, duration: 30s}, times: 9}
  - {at: 5m, expect: {ci/slow: {commands: 0}, ci/quick: {desired: 3, commands: 1}}}
---
name: short tasks with headroom do not run away
policies: [{pool: ci, utilization: 0.8, groups: [{name: std, resources: {cpu: 1000}, max: 50, startup: 3m}]}]
fleet: {ci/std: {count: 1, startup: 3m}}
steps:
  - {at: 0s, publish: task.job, data: {task: "j{n}", state: pending, pool: ci, resources: {cpu: 1000}, duration: 10s}, times: 30}
  - {at: 30m, expect: {ci/std: {desired: 2, commands: 1}}}
---
name: nodes that come smaller than the policy says are not ordered without end
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 0, joins: false}}
steps:
  - {at: 0s, publish: task.app, data: {task: a, state: pending, pool: main, resources: {cpu: 3900}}}
  - {at: 3m, publish: node.main, data: {node: n1, group: std, state: ready, resources: {cpu: 3800}}}
  - {at: 3m, expect: {main/std: {desired: 2}}}
  - {at: 6m, publish: node.main, data: {node: n2, group: std, state: ready, resources: {cpu: 3800}}}
  - {at: 59m, expect: {main: {reason: unplaceable}, main/std: {peak: 2, desired: 0}}}
  - {at: 1h, publish: policy.main, data: {groups: [{name: std, resources: {cpu: 8000}, max: 20}]}}
  - {at: 1h, expect: {main/std: {desired: 1}}}
---
name: a trend does not send the expected work to the nodes with GPUs
policies:
  - pool: main
    anticipate: trend
    groups:
      - {name: std, resources: {cpu: 4000}, max: 40, startup: 3m}
      - {name: gpu, resources: {cpu: 16000, gpu: 1}, labels: {kind: gpu}, cost: 9, max: 9, startup: 3m}
fleet: {main/std: {count: 0, startup: 3m}, main/gpu: {count: 0, startup: 3m}}
steps:
  - {at: 5m, publish: task.app, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 4000}}, times: 10}
  - {at: 5m, publish: task.train, data: {task: a, state: pending, pool: main, resources: {cpu: 100, gpu: 1}, requires: {kind: gpu}}}
  - {at: 6m, expect: {main/gpu: {peak: 2}, main/std: {desired: {min: 12}}}}
