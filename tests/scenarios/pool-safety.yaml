# What a pool keeps, and what it does not try twice.

name: nodes that are protected, cordoned or guarded by a budget stay, and another goes
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 3m}]}]
fleet: {p/std: {count: 4}}
steps:
  - {at: 0s, publish: node.p, data: {node: std-1, state: ready, protected: true}}
  - {at: 0s, publish: node.p, data: {node: std-2, state: ready, cordoned: true}}
  - {at: 0s, publish: task.db, data: {task: d, state: running, pool: p, node: std-3, resources: {cpu: 100}, disruption_budgets: [{name: db, allows: 0}]}}
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: std-4, resources: {cpu: 900}}}
  - {at: 5m, expect: {p/std: {desired: 3, removed: [std-4]}}}
---
name: not even an override removes a protected node
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 3m}]}]
fleet: {p/std: {count: 3}}
steps:
  - {at: 0s, publish: node.p, data: {node: std-3, state: ready, protected: true}}
  - {at: 1m, publish: override.p/std, data: {count: 0}}
  - {at: 20m, expect: {p/std: {desired: 1, kept: [std-3], reason: busy}}}
---
name: a dead node is replaced within minutes, and removed by name after the timeout
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 3m}]}]
fleet: {p/std: {count: 2, startup: 3m}}
steps:
  - {at: 0s, publish: task.web, data: {task: "w{n}", state: running, pool: p, node: "std-{n}", resources: {cpu: 3000}}, times: 2}
  - {at: 1m, publish: node.p, data: {node: std-2, state: starting}}
  - {at: 2m, expect: {p/std: {desired: 2}}}
  - {at: 3m, expect: {p/std: {desired: 3}}}
  - {at: 10m, expect: {p/std: {desired: 3}}}
  - {at: 12m, expect: {p/std: {desired: 2, removed: [std-2]}}}
---
name: an unready node is no room for a task that waits
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 3m}]}]
fleet: {p/std: {count: 1, startup: 3m}}
steps:
  - {at: 0s, publish: node.p, data: {node: std-1, state: starting}}
  - {at: 1s, publish: task.web, data: {task: w, state: pending, pool: p, resources: {cpu: 3000}}}
  - {at: 1s, expect: {p/std: {desired: 2}}}
---
name: a dead node does not count towards the minimum
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, min: 2, max: 9, startup: 3m}]}]
fleet: {p/std: {count: 2, startup: 3m}}
steps:
  - {at: 0s, publish: node.p, data: {node: std-1, state: starting}}
  - {at: 1h, expect: {p/std: {desired: 2, running: 2, commands: 2, removed: [std-1]}}}
---
name: when many nodes turn unready at once, none is replaced or removed
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {p/std: {count: 8}}
steps:
  - {at: 0s, publish: task.web, data: {task: "w{n}", state: running, pool: p, node: "std-{n}", resources: {cpu: 3000}}, times: 6}
  - {at: 1m, publish: node.p, data: {node: "std-{n}", state: starting}, times: 4}
  - {at: 1h, expect: {p: {reason: stalled}, p/std: {commands: 0}}}
---
name: a notice of interruption orders the replacement at once, also for tasks that cannot be moved
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 3m}]}]
fleet: {p/std: {count: 1, startup: 3m}}
steps:
  - {at: 0s, publish: task.job, data: {task: j, state: running, pool: p, node: std-1, resources: {cpu: 3000}, movable: false}}
  - {at: 1m, publish: node.p, data: {node: std-1, state: ready, interrupted: true}}
  - {at: 1m, expect: {p/std: {desired: 2}}}
---
name: where the scheduler refuses a task that fits on paper, a few other groups are tried
policies:
  - pool: p
    groups:
      - {name: a, resources: {cpu: 4000}, max: 9, startup: 3m}
      - {name: b, resources: {cpu: 4000}, cost: 2, max: 9, startup: 3m}
      - {name: c, resources: {cpu: 4000}, cost: 3, max: 9, startup: 3m}
fleet: {p/a: {count: 2}, p/b: {count: 0, startup: 3m}, p/c: {count: 0, startup: 3m}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: pending, pool: p, resources: {cpu: 500}, unschedulable: "2 node(s) had no licence"}}
  - {at: 2m, expect: {p: {reason: stalled}, p/b: {desired: 1}, p/c: {desired: 0}}}
  - {at: 2h, expect: {p: {reason: stalled}, p/a: {commands: 0}, p/b: {commands: 1}, p/c: {commands: 1}}}
  - {at: 2h1m, publish: task.web, data: {task: w, state: running, node: c-1, movable: false}}
  - {at: 2h20m, expect: {p: {reason: steady}, p/a: {desired: 0}, p/b: {desired: 0}, p/c: {desired: 1}}}
---
name: an order that is refused twice is halved
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 50, startup: 3m}]}]
fleet: {p/std: {count: 0, startup: 3m, refuse_until: 20s}}
steps:
  - {at: 0s, publish: task.web, data: {task: "w{n}", state: pending, pool: p, resources: {cpu: 3000}}, times: 40}
  - {at: 36s, expect: {p/std: {desired: 10}}}
  - {at: 1m, expect: {p/std: {desired: 40}}}
---
name: a lost node's timeout withdraws that node, and no later order
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 99, startup: 3m}]}]
steps:
  - {at: 0s, publish: inventory.p, data: {tasks: [], nodes: [{node: n1, group: std, state: ready}, {node: n2, group: std, state: ready}]}}
  - {at: 0s, publish: scaling.p/std, data: {status: observed, count: 2}}
  - {at: 0s, publish: task.web, data: {task: "w{n}", state: running, pool: p, node: "n{n}", resources: {cpu: 3000}}, times: 2}
  - {at: 10s, publish: task.web, data: {task: late, state: pending, pool: p, resources: {cpu: 3000}}}
  - {at: 1m, publish: node.p, data: {node: n2, state: gone}}
  - {at: 10m, publish: task.web, data: {task: "more{n}", state: pending, pool: p, resources: {cpu: 3000}}, times: 40}
  - {at: 15m, expect: {p/std: {desired: {min: 42}, commands: {max: 4}}}}
---
name: an order that is never answered is not called steady
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 3m}]}]
steps:
  - {at: 0s, publish: inventory.p, data: {tasks: [], nodes: []}}
  - {at: 0s, publish: task.web, data: {task: w, state: pending, pool: p, resources: {cpu: 3000}}}
  - {at: 11m, expect: {p: {reason: stalled}, p/std: {desired: 1, commands: 1}}}
---
name: a node that an unanswered command named is not taken once a batch task has landed on it
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 3m}]}]
steps:
  - {at: 0s, publish: inventory.p, data: {tasks: [], nodes: [{node: n1, group: std, state: ready}, {node: n2, group: std, state: ready}]}}
  - {at: 0s, publish: scaling.p/std, data: {status: observed, count: 2}}
  - {at: 5m, expect: {p/std: {desired: 1, removed: [n2]}}}
  - {at: 5m10s, publish: task.job, data: {task: j, state: running, pool: p, node: n2, resources: {cpu: 100}, duration: 1h}}
  - {at: 30m, expect: {p/std: {commands: 1, reason: busy}}}
---
name: like groups shrink evenly
policies:
  - pool: p
    groups:
      - {name: a, resources: {cpu: 4000}, labels: {zone: a}, max: 9, startup: 3m}
      - {name: b, resources: {cpu: 4000}, labels: {zone: b}, max: 9, startup: 3m}
    utilization: 0.05
fleet: {p/a: {count: 4}, p/b: {count: 4}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: a-1, resources: {cpu: 800}}}
  - {at: 30m, expect: {p/a: {desired: 2}, p/b: {desired: 2}}}
---
name: one owner's quick tasks say nothing of another's
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]}]
fleet: {p/std: {count: 1, startup: 3m}}
steps:
  - {at: 0s, publish: task.shop, data: {task: "j{n}", state: running, pool: p, node: std-1, resources: {cpu: 100}, owner: Job/migrate}, times: 5}
  - {at: 10s, publish: task.shop, data: {task: "j{n}", state: stopped}, times: 5}
  - {at: 20s, publish: task.shop, data: {task: "w{n}", state: pending, pool: p, resources: {cpu: 3000}, owner: Deployment/web}, times: 12}
  - {at: 20s, expect: {p/std: {desired: 12}}}
---
name: no second node is named while the platform is still draining the first
policies: [{pool: p, groups: [{name: g, resources: {cpu: 4000}, max: 9}], down: {debounce: 1m, cooldown: 10s, step: 1}}]
steps:
  - {at: 0s, publish: node.p, data: {node: "n{n}", group: g, state: ready}, times: 3}
  - {at: 0s, publish: inventory.p, data: {tasks: []}}
  - {at: 0s, publish: scaling.p/g, data: {status: observed, count: 3, every: 15m}}
  - {at: 5m, expect: {p/g: {desired: 2, commands: 1, reason: busy}}}
  - {at: 12m, expect: {p/g: {desired: 1}}}
---
name: cordoned nodes do not stand in for the minimum
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, min: 2, max: 9, startup: 3m}]}]
fleet: {p/std: {count: 5}}
steps:
  - {at: 0s, publish: node.p, data: {node: "std-{n}", state: ready, cordoned: true}, times: 2}
  - {at: 1h, expect: {p/std: {desired: 4}}}
---
name: a cordoned node's free room is no headroom
policies: [{pool: p, utilization: 0.5, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 3m}]}]
fleet: {p/std: {count: 4}}
steps:
  - {at: 0s, publish: node.p, data: {node: std-1, state: ready, cordoned: true}}
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: std-2, resources: {cpu: 3800}}}
  - {at: 1h, expect: {p/std: {desired: 3, kept: [std-1]}}}
