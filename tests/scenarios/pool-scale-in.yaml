# Which nodes a pool removes, and when.

name: nodes go a step at a time after one debounce, down to the minimum
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, min: 6, max: 20}]}]
fleet: {main/std: {count: 10}}
steps:
  - {at: 4m59s, expect: {main: {reason: debounce}, main/std: {commands: 0}}}
  - {at: 5m, expect: {main/std: {desired: 8, removed: [std-9, std-10], reason: cooldown}}}
  - {at: 7m, expect: {main: {reason: at_min}, main/std: {desired: 6, commands: 3}}}
---
name: a pool removes nothing before a whole inventory of its tasks
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
steps:
  - {at: 0s, publish: inventory.main, data: {nodes: [{node: n1, group: std, state: ready}]}}
  - {at: 1h, expect: {main: {reason: no_inventory}, main/std: {commands: 0}}}
  - {at: 1h1m, publish: inventory.main, data: {tasks: []}}
  - {at: 1h6m, expect: {main/std: {desired: 0, removed: [n1]}}}
---
name: scale-in leaves a place for a service's tasks that have no node
policies:
  - {pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}
  - {service: api, min: 3, max: 3, pool: main, resources: {cpu: 2500}}
fleet: {main/std: {count: 5}, api: {count: 3}}
steps:
  - {at: 30m, expect: {main/std: {desired: 3, lowest: 3}}}
---
name: scale-in stays within utilization
policies: [{pool: main, utilization: 0.5, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 5}}
steps:
  - {at: 0s, publish: task.app, data: {task: "t{n}", state: running, pool: main, node: "std-{n}", resources: {cpu: 1000}}, times: 5}
  - {at: 30m, expect: {main/std: {desired: 3, lowest: 3}}}
---
name: tasks move only where their requirements and spread allow
policies:
  - pool: main
    groups:
      - {name: east, resources: {cpu: 4000}, labels: {zone: east}, max: 20}
      - {name: west, resources: {cpu: 4000}, labels: {zone: west}, max: 20}
fleet: {main/east: {count: 3}, main/west: {count: 1}}
steps:
  - {at: 0s, publish: task.zk, data: {task: "z{n}", state: running, pool: main, node: "east-{n}", resources: {cpu: 100}, spread: true, requires: {zone: east}}, times: 2}
  - {at: 0s, publish: task.db, data: {task: d, state: running, pool: main, node: west-1, resources: {cpu: 100}, requires: {zone: west}}}
  - {at: 30m, expect: {main/east: {desired: 2, removed: [east-3]}, main/west: {commands: 0}}}
---
name: of two nodes that could each take the other's tasks, the dear one goes
policies:
  - pool: main
    groups:
      - {name: cheap, resources: {cpu: 4000}, cost: 1, max: 20}
      - {name: dear, resources: {cpu: 4000}, cost: 3, max: 20}
fleet: {main/cheap: {count: 1}, main/dear: {count: 1}}
steps:
  - {at: 0s, publish: task.a, data: {task: a, state: running, pool: main, node: cheap-1, resources: {cpu: 1000}}}
  - {at: 0s, publish: task.b, data: {task: b, state: running, pool: main, node: dear-1, resources: {cpu: 1500}}}
  - {at: 30m, expect: {main/cheap: {commands: 0}, main/dear: {desired: 0, commands: 1}}}
---
name: a group at its maximum with a queue does not keep another group's empty nodes
policies:
  - pool: main
    groups:
      - {name: plain, resources: {cpu: 4000}, max: 20}
      - {name: gpu, resources: {cpu: 4000, gpu: 1}, max: 1}
fleet: {main/plain: {count: 2}, main/gpu: {count: 1}}
steps:
  - {at: 0s, publish: task.train, data: {task: "g{n}", state: pending, pool: main, resources: {gpu: 1}}, times: 3}
  - {at: 30m, expect: {main: {reason: at_max}, main/plain: {desired: 0}, main/gpu: {commands: 0}}}
---
name: an order that nothing needs any more is cancelled first
policies: [{pool: main, timeout: 1h, down: {step: 100%}, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 30m}]}]
fleet: {main/std: {count: 1, startup: 30m}}
steps:
  - {at: 0s, publish: task.app, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 4000}}, times: 4}
  - {at: 1m, publish: task.app, data: {task: "t{n}", state: stopped}, times: 3}
  - {at: 6m, expect: {main/std: {desired: 1, kept: [std-1]}}}
---
name: a draining node is no room, and is replaced once
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 2, startup: 3m}}
steps:
  - {at: 0s, publish: task.app, data: {task: "t{n}", state: running, pool: main, node: "std-{n}", resources: {cpu: 3000}}, times: 2}
  - {at: 1m, publish: node.main, data: {node: std-2, state: draining}}
  - {at: 1m, expect: {main/std: {desired: 3, running: 1}}}
  - {at: 2m, publish: scaling.main/std, data: {status: observed, count: 2}}
  - {at: 30m, expect: {main/std: {desired: 2, running: 2, commands: 1}}}
---
name: a draining node that its batch task keeps holds up no other removal
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 2}}
steps:
  - {at: 0s, publish: task.job, data: {task: j, state: running, pool: main, node: std-1, resources: {cpu: 3000}, duration: 1h}}
  - {at: 0s, publish: node.main, data: {node: std-1, state: draining}}
  - {at: 20m, expect: {main/std: {desired: 1, removed: [std-2]}}}
  - {at: 21m, publish: task.job, data: {task: j, state: stopped}}
  - {at: 26m, expect: {main/std: {desired: 0, removed: [std-1, std-2]}}}
---
name: a node that was named is no room, even before it goes
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
steps:
  - {at: 0s, publish: inventory.main, data: {tasks: [], nodes: [{node: n1, group: std, state: ready}]}}
  - {at: 5m, expect: {main/std: {desired: 0, removed: [n1]}}}
  - {at: 6m, publish: task.app, data: {task: a, state: pending, pool: main, resources: {cpu: 1000}}}
  - {at: 6m, expect: {main/std: {desired: 1}}}
---
name: a removal that fails leaves the node in use
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 1, refuse_until: 1h}}
steps:
  - {at: 5m1s, expect: {main/std: {desired: 1, commands: 1, reason: backoff}}}
  - {at: 5m2s, publish: task.app, data: {task: a, state: pending, pool: main, resources: {cpu: 1000}}}
  - {at: 30m, expect: {main/std: {desired: 1, commands: 1}}}
---
name: a lower maximum takes the emptiest nodes, and pinned ones last
policies: [{pool: main, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 3}}
steps:
  - {at: 0s, publish: task.db, data: {task: d, state: running, pool: main, node: std-3, resources: {cpu: 3000}, movable: false}}
  - {at: 0s, publish: task.app, data: {task: "t{n}", state: running, pool: main, node: "std-{n}", resources: {cpu: 3500}}, times: 2}
  - {at: 1m, publish: override.main/std, data: {max: 1, for: 10m}}
  - {at: 1m, expect: {main/std: {desired: 1, removed: [std-1, std-2]}}}
  - {at: 11m, expect: {main/std: {desired: 3}}}
---
name: up_only keeps its nodes
policies: [{pool: main, mode: up_only, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {main/std: {count: 3}}
steps:
  - {at: 1h, expect: {main: {reason: up_only}, main/std: {commands: 0}}}
---
name: a debounce survives a restart, and work during the outage restarts it
policies:
  - {pool: calm, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}
  - {pool: used, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}
fleet: {calm/std: {count: 1}, used/std: {count: 1}}
steps:
  - {at: 1m, outage: 3m}
  - {at: 2m, publish: task.job, data: {task: j, state: running, pool: used, node: std-1, resources: {cpu: 1000}}}
  - {at: 3m, publish: task.job, data: {task: j, state: stopped}}
  - {at: 5m, expect: {calm/std: {desired: 0}, used/std: {desired: 1}}}
  - {at: 9m, expect: {used/std: {desired: 0}}}
