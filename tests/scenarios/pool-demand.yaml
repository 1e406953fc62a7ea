# What counts as a pool's demand.

name: surge counts when every task of the new version is pending
policies:
  - {pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}
  - {service: api, min: 8, max: 8, pool: main, resources: {cpu: 1000}}
fleet: {main/std: {count: 2}, api: {count: 8, version: v1}}
steps:
  - {at: 1m, publish: task.api, data: {task: "new-{n}", state: pending, version: v2}, times: 2}
  - {at: 1m, expect: {main/std: {desired: 3}}}
---
name: surge counts once the rollout has stood still for the service's timeout
policies:
  - {pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}
  - {service: api, min: 8, max: 8, timeout: 4m, pool: main, resources: {cpu: 1000}}
fleet: {main/std: {count: 2}, api: {count: 8, version: v1}}
steps:
  - {at: 1m, publish: task.api, data: {task: new, state: running, version: v2}}
  - {at: 1m, publish: task.api, data: {task: "next-{n}", state: pending, version: v2}, times: 7}
  - {at: 4m59s, expect: {main/std: {commands: 0}}}
  - {at: 5m, expect: {main/std: {desired: 4}}}
---
name: a service's tasks on nodes are not counted a second time
policies:
  - {pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}
  - {service: api, min: 2, max: 2, pool: main, resources: {cpu: 3000}}
fleet: {main/std: {count: 2}}
steps:
  - {at: 0s, publish: task.api, data: {task: "a{n}", state: running, node: "std-{n}"}, times: 2}
  - {at: 20m, expect: {main: {reason: steady}, main/std: {commands: 0}}}
---
name: tasks that were there before their service's policy inherit from it
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 0}, api: {count: 6}}
steps:
  - {at: 1m, publish: policy.api, data: {max: 9, pool: main, resources: {cpu: 2000}}}
  - {at: 1m, expect: {main/std: {desired: 3}}}
  - {at: 2m, publish: policy.api, data: {max: 9, pool: main, resources: {cpu: 4000}}}
  - {at: 2m, expect: {main/std: {desired: 6}}}
  - {at: 3m, publish: policy.api, data: {max: 9}}
  - {at: 20m, expect: {main/std: {desired: 0}}}
---
name: a service's requirements choose the group
policies:
  - pool: main
    groups:
      - {name: plain, resources: {cpu: 4000}, max: 20}
      - {name: ssd, resources: {cpu: 4000}, labels: {disk: ssd}, cost: 2, max: 20}
  - {service: db, min: 3, max: 3, pool: main, resources: {cpu: 2000}, requires: {disk: ssd}}
fleet: {main/plain: {count: 0}, main/ssd: {count: 0}, db: {count: 0}}
steps:
  - {at: 0s, expect: {main/plain: {desired: 0}, main/ssd: {desired: 2}}}
---
name: a service in shadow mode adds no demand
policies:
  - {pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}
  - {service: api, max: 60, mode: shadow, pool: main, resources: {cpu: 1000}, checks: [{exact: {metric: want}}]}
fleet: {main/std: {count: 1}, api: {count: 4}}
steps:
  - {at: 0s, publish: metric.api.want, data: 40}
  - {at: 1m, expect: {api: {desired: 4}, main/std: {commands: 0}}}
---
name: a task that is stopping is no demand
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 1}}
steps:
  - {at: 0s, publish: task.old, data: {task: o, state: stopping, pool: main, node: std-1, resources: {cpu: 4000}}}
  - {at: 0s, publish: task.new, data: {task: n, state: pending, pool: main, resources: {cpu: 4000}}}
  - {at: 1m, expect: {main/std: {commands: 0}}}
---
name: utilization holds in each resource, and leaves out what fits nowhere
policies: [{pool: main, utilization: 0.5, groups: [{name: std, resources: {cpu: 4000, memory: 8Gi}, max: 20}]}]
fleet: {main/std: {count: 1}}
steps:
  - {at: 0s, publish: task.huge, data: {task: h, state: pending, pool: main, resources: {cpu: 90000}}}
  - {at: 0s, publish: task.cache, data: {task: "c{n}", state: pending, pool: main, resources: {cpu: 100, memory: 2Gi}}, times: 6}
  - {at: 30m, expect: {main: {reason: unplaceable}, main/std: {desired: 3, commands: 1}}}
---
name: a running task larger than any node buys no headroom
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 1}}
steps:
  - {at: 0s, publish: task.ghost, data: {task: g, state: running, pool: main, node: std-1, resources: {cpu: 64000}}}
  - {at: 30m, expect: {main/std: {commands: 0}}}
---
name: a resource that no group has fits nowhere
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 0}}
steps:
  - {at: 0s, publish: task.train, data: {task: t, state: pending, pool: main, resources: {cpu: 100, gpu: 1}}}
  - {at: 0s, expect: {main: {reason: unplaceable}, main/std: {commands: 0}}}
  - {at: 1m, publish: task.train, data: {task: t, state: stopped}}
  - {at: 1m, expect: {main: {reason: steady}}}
---
name: a node's own resources and labels stand before its group's
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
steps:
  - {at: 0s, publish: node.main, data: {node: odd, group: std, state: ready, resources: {cpu: 16000}, labels: {disk: ssd}}}
  - {at: 0s, publish: task.db, data: {task: d, state: pending, pool: main, resources: {cpu: 12000}, requires: {disk: ssd}}}
  - {at: 1m, expect: {main: {reason: steady}, main/std: {desired: 1, running: 1, commands: 0}}}
---
name: an inventory in parts drops the tasks and nodes that it omits, once it is whole
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
steps:
  - {at: 0s, publish: node.main, data: {node: "n{n}", group: std, state: ready}, times: 3}
  - {at: 0s, publish: task.db, data: {task: "d{n}", state: running, pool: main, node: "n{n}", resources: {cpu: 3000}}, times: 3}
  - at: 1m
    publish: inventory.main
    data: {snapshot: s, part: 1, parts: 2, tasks: [{target: db, task: d1, state: running}]}
  - {at: 9m, expect: {main/std: {running: 3, commands: 0}}}
  - at: 10m
    publish: inventory.main
    data: {snapshot: s, part: 2, parts: 2, nodes: [{node: n1, state: ready}, {node: n2, state: ready}]}
  - {at: 10m, expect: {db: {running: 1}, main/std: {running: 2}}}
  - {at: 15m, expect: {main/std: {desired: 1, removed: [n2]}}}
---
name: news from before an inventory does not bring a task back
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 0}}
steps:
  - {at: 2m, publish: inventory.main, data: {tasks: []}}
  - at: 3m
    publish: task.late
    data: {task: l, state: pending, pool: main, resources: {cpu: 1000}, time: "2027-01-04T09:01:00Z"}
  - {at: 4m, expect: {main/std: {commands: 0}}}
---
name: a node that has gone stays gone, and its tasks need another
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
steps:
  - {at: 0s, publish: node.main, data: {node: n1, group: std, state: ready}}
  - {at: 0s, publish: task.db, data: {task: d, state: running, pool: main, node: n1, resources: {cpu: 3000}}}
  - {at: 1m, publish: node.main, data: {node: n1, state: gone}}
  - {at: 1m, publish: node.main, data: {node: n1, group: std, state: ready}}
  - {at: 1m, expect: {main/std: {running: 0, desired: 1, commands: 1}}}
---
name: a trend ends with the rise, and the first inventory is no rise
policies: [{pool: main, anticipate: trend, groups: [{name: std, resources: {cpu: 1000}, max: 99, startup: 3m}]}]
steps:
  - {at: 0s, publish: scaling.main/std, data: {status: observed, count: 0}}
  - at: 1m
    publish: inventory.main
    data: {tasks: [{target: app, task: a, state: pending, resources: {cpu: 1000}}, {target: app, task: b, state: pending, resources: {cpu: 1000}}]}
  - {at: 1m, expect: {main/std: {desired: 2}}}
  - {at: 5m, publish: task.app, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 1000}}, times: 3}
  - {at: 5m, expect: {main/std: {desired: 8}}}
  - {at: 20m, expect: {main/std: {desired: 5}}}
