# Replacing nodes with cheaper ones.

name: a nearly empty node is replaced with a cheaper one, which is ready first
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 1, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 16000}, cost: 8, max: 9, startup: 3m}
fleet: {p/small: {count: 0, startup: 3m}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: large-1, resources: {cpu: 1000}}}
  - {at: 59m, expect: {p: {commands: 0}}}
  - {at: 60m, expect: {p/small: {desired: 1}}}
  - {at: 64m, outage: 1m}
  - {at: 67m, expect: {p/small: {running: 1}, p/large: {desired: 1}}}
  - {at: 70m, expect: {p/large: {desired: 0, removed: [large-1]}}}
  - {at: 70m, publish: task.web, data: {task: w, state: running, node: small-1}}
  - {at: 24h, expect: {p: {commands: 2, reason: steady}}}
---
name: replacing can be turned off
policies:
  - pool: p
    replace: {enabled: false}
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 1, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 16000}, cost: 8, max: 9, startup: 3m}
fleet: {p/small: {count: 0, startup: 3m}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: large-1, resources: {cpu: 1000}}}
  - {at: 6h, expect: {p: {commands: 0}}}
---
name: a node with a task that cannot move is not replaced
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 1, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 16000}, cost: 8, max: 9, startup: 3m}
fleet: {p/small: {count: 0, startup: 3m}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: large-1, resources: {cpu: 1000}, movable: false}}
  - {at: 6h, expect: {p: {commands: 0}}}
---
name: a node whose disruption budget allows no eviction is not replaced
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 1, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 16000}, cost: 8, max: 9, startup: 3m}
fleet: {p/small: {count: 0, startup: 3m}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: large-1, resources: {cpu: 1000}, disruption_budgets: [{name: web, allows: 0}]}}
  - {at: 6h, expect: {p: {commands: 0}}}
---
name: a protected node is not replaced
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 1, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 16000}, cost: 8, max: 9, startup: 3m}
fleet: {p/small: {count: 0, startup: 3m}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: large-1, resources: {cpu: 1000}}}
  - {at: 0s, publish: node.p, data: {node: large-1, state: ready, protected: true}}
  - {at: 6h, expect: {p: {commands: 0}}}
---
name: a paused pool replaces nothing
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 1, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 16000}, cost: 8, max: 9, startup: 3m}
fleet: {p/small: {count: 0, startup: 3m}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: large-1, resources: {cpu: 1000}}}
  - {at: 0s, publish: override.p, data: {pause: true}}
  - {at: 6h, expect: {p: {commands: 0}}}
---
name: nodes are replaced only in the allowed hours
policies:
  - pool: p
    replace: {during: {start: "0 13 * * *", end: "0 15 * * *"}}
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 1, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 16000}, cost: 8, max: 9, startup: 3m}
fleet: {p/small: {count: 0, startup: 3m}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: large-1, resources: {cpu: 1000}}}
  - {at: 4h, expect: {p: {commands: 0}}}
  - {at: 4h40m, expect: {p/small: {desired: 1}, p/large: {removed: [large-1]}}}
---
name: a node that the recent peak needs is not replaced
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 1, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 16000}, cost: 8, max: 9, startup: 3m}
fleet: {p/small: {count: 0, startup: 3m}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: large-1, resources: {cpu: 1000}}}
  - {at: 10m, every: 20m, until: 6h, publish: task.web, data: {task: "peak{n}", state: running, pool: p, node: large-1, resources: {cpu: 15000}}}
  - {at: 11m, every: 20m, until: 6h, publish: task.web, data: {task: "peak{n}", state: stopped}}
  - {at: 6h, expect: {p: {commands: 0}}}
---
name: the old node stays if the new one never comes
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 1, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 16000}, cost: 8, max: 9, startup: 3m}
fleet: {p/small: {count: 0, startup: 3m, joins: false}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: large-1, resources: {cpu: 1000}}}
  - {at: 3h, expect: {p/large: {desired: 1, commands: 0}}}
---
name: a replacement is given up when the old node must stay after all
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 1, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 16000}, cost: 8, max: 9, startup: 3m}
fleet: {p/small: {count: 0, startup: 3m}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: large-1, resources: {cpu: 1000}}}
  - {at: 61m, publish: node.p, data: {node: large-1, state: ready, protected: true}}
  - {at: 6h, expect: {p/small: {desired: 0, commands: 2}, p/large: {commands: 0}}}
---
name: dear nodes give way to cheap ones of the same size, within the budget
policies:
  - pool: p
    replace: {budget: 2}
    down: {step: 100%}
    groups:
      - {name: spot, resources: {cpu: 4000}, cost: 1, max: 9, startup: 3m}
      - {name: regular, resources: {cpu: 4000}, cost: 3, max: 9, startup: 3m}
fleet: {p/spot: {count: 0, startup: 3m}, p/regular: {count: 5}}
steps:
  - {at: 0s, publish: task.web, data: {task: "w{n}", state: running, pool: p, node: "regular-{n}", resources: {cpu: 4000}}, times: 5}
  - {at: 67m, expect: {p/spot: {desired: 2}, p/regular: {desired: 5}}}
  - {at: 69m, expect: {p/spot: {desired: 2}, p/regular: {desired: 3}}}
---
name: several nodes are replaced with one
policies:
  - pool: p
    replace: {budget: 100%}
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 1, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 8000}, cost: 2, max: 9, startup: 3m}
fleet: {p/small: {count: 4}, p/large: {count: 0, startup: 3m}}
steps:
  - {at: 0s, publish: task.web, data: {task: "w{n}", state: running, pool: p, node: "small-{n}", resources: {cpu: 1500}}, times: 4}
  - {at: 67m, expect: {p/small: {desired: 4}, p/large: {desired: 1}}}
  - {at: 75m, expect: {p/small: {desired: 0}, p/large: {desired: 1, commands: 1}}}
---
name: a saving too small to pay for the moves is left
policies:
  - pool: p
    groups:
      - {name: new, resources: {cpu: 4000}, cost: 0.95, max: 9, startup: 3m}
      - {name: old, resources: {cpu: 4000}, cost: 1, max: 9, startup: 3m}
fleet: {p/new: {count: 0, startup: 3m}, p/old: {count: 1}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: old-1, resources: {cpu: 4000}}}
  - {at: 6h, expect: {p: {commands: 0}}}
---
name: where tasks spread by zone, a node is replaced within its zone
policies:
  - pool: p
    groups:
      - {name: large-a, resources: {cpu: 16000}, labels: {zone: a}, cost: 8, max: 9, startup: 3m}
      - {name: small-a, resources: {cpu: 2000}, labels: {zone: a}, cost: 2, max: 9, startup: 3m}
      - {name: small-b, resources: {cpu: 2000}, labels: {zone: b}, cost: 1, max: 9, startup: 3m}
fleet: {p/large-a: {count: 1}, p/small-a: {count: 0, startup: 3m}, p/small-b: {count: 0, startup: 3m}}
steps:
  - at: 0s
    publish: task.web
    data: {task: w, state: running, pool: p, node: large-a-1, resources: {cpu: 1000}, constraints: {labels: {app: web}, topology_spread: [{topology_key: zone, selector: [{key: app, operator: In, values: [web]}]}]}}
  - {at: 70m, expect: {p/large-a: {desired: 0}, p/small-a: {desired: 1}, p/small-b: {peak: 0}}}
---
name: a group's minimum is not replaced
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 1, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 16000}, cost: 8, min: 1, max: 9, startup: 3m}
fleet: {p/small: {count: 0, startup: 3m}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: large-1, resources: {cpu: 1000}}}
  - {at: 6h, expect: {p: {commands: 0}}}
---
name: a node that the scale_in script keeps is not replaced
policies:
  - pool: p
    scale_in: {script: "[]"}
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 1, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 16000}, cost: 8, max: 9, startup: 3m}
fleet: {p/small: {count: 0, startup: 3m}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: large-1, resources: {cpu: 1000}}}
  - {at: 2h, expect: {p: {commands: 0}}}
