# What a pool buys and keeps to cost less.

name: with no history, a task gets the cheapest node
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, reserved: {cpu: 500}, cost: 1, max: 99, startup: 3m}
      - {name: large, resources: {cpu: 8000}, reserved: {cpu: 500}, cost: 4, max: 99, startup: 3m}
fleet: {p/small: {count: 0, startup: 3m}, p/large: {count: 12, startup: 3m}}
steps:
  - {at: 0s, publish: task.web, data: {task: "w{n}", state: running, pool: p, node: "large-{n}", resources: {cpu: 7500}}, times: 12}
  - {at: 2h, publish: task.api, data: {task: a, state: pending, pool: p, resources: {cpu: 1000}}}
  - {at: 2h, expect: {p/small: {desired: 1}, p/large: {desired: 12}}}
---
name: where demand has kept coming, a task gets the node that is better value when full
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, reserved: {cpu: 500}, cost: 1, max: 99, startup: 3m}
      - {name: large, resources: {cpu: 8000}, reserved: {cpu: 500}, cost: 4, max: 99, startup: 3m}
fleet: {p/small: {count: 0, startup: 3m}, p/large: {count: 12, startup: 3m}}
steps:
  - {at: 0s, publish: task.web, data: {task: "w{n}", state: running, pool: p, node: "large-{n}", resources: {cpu: 6000}}, times: 12}
  - {at: 20m, publish: task.api, data: {task: "a{n}", state: running, pool: p, node: "large-{n}", resources: {cpu: 750}}, times: 12}
  - {at: 25m, publish: task.api, data: {task: "b{n}", state: running, pool: p, node: "large-{n}", resources: {cpu: 750}}, times: 12}
  - {at: 35m, publish: task.api, data: {task: c, state: pending, pool: p, resources: {cpu: 1000}}}
  - {at: 35m, expect: {p/small: {desired: 0}, p/large: {desired: 13}}}
  - {at: 36m, expect: {p: {commands: 1}}}
---
name: batch work gets small nodes, where large ones are only a little cheaper
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, cost: 1, max: 99, startup: 3m}
      - {name: large, resources: {cpu: 16000}, cost: 7.8, max: 99, startup: 3m}
fleet: {p/small: {count: 1, startup: 3m}, p/large: {count: 0, startup: 3m}}
steps:
  - {at: 0s, publish: task.job, data: {task: long, state: running, pool: p, node: small-1, resources: {cpu: 2000}, movable: false}}
  - {at: 40m, publish: task.job, data: {task: "j{n}", state: pending, pool: p, resources: {cpu: 2000}, movable: false}, times: 8}
  - {at: 40m, expect: {p/small: {desired: 9}, p/large: {desired: 0}}}
---
name: under batch work, a node goes although short tasks never leave it empty for the debounce
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 4000}, cost: 2, max: 9, startup: 3m}
fleet: {p/small: {count: 1}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.job, data: {task: long, state: running, pool: p, node: large-1, resources: {cpu: 1000}, movable: false}}
  - {at: 0s, every: 4m, until: 28m, publish: task.job, data: {task: "j{n}", state: running, pool: p, node: small-1, resources: {cpu: 1000}, movable: false}}
  - {at: 1m, every: 4m, until: 29m, publish: task.job, data: {task: "j{n}", state: stopped}}
  - {at: 29m, expect: {p/small: {desired: 1}}}
  - {at: 31m59s, expect: {p/small: {desired: 0, removed: [small-1]}}}
---
name: under batch work, the room that a peak needed is kept for the debounce
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 4000}, cost: 2, max: 9, startup: 3m}
fleet: {p/small: {count: 1}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.job, data: {task: "a{n}", state: running, pool: p, node: large-1, resources: {cpu: 2000}, movable: false}, times: 2}
  - {at: 0s, publish: task.job, data: {task: b, state: running, pool: p, node: small-1, resources: {cpu: 2000}, movable: false}}
  - {at: 40m, publish: task.job, data: {task: b, state: stopped}}
  - {at: 44m59s, expect: {p/small: {desired: 1}}}
  - {at: 48m, expect: {p/small: {desired: 0}}}
---
name: a burst that only returns to an earlier peak is no trend
policies: [{pool: p, anticipate: trend, groups: [{name: std, resources: {cpu: 1000}, max: 99, startup: 3m}]}]
fleet: {p/std: {count: 4, startup: 3m}}
steps:
  - {at: 0s, publish: task.job, data: {task: "a{n}", state: running, pool: p, node: "std-{n}", resources: {cpu: 1000}}, times: 4}
  - {at: 10m, publish: task.job, data: {task: "a{n}", state: stopped}, times: 4}
  - {at: 14m, publish: task.job, data: {task: "b{n}", state: running, pool: p, node: "std-{n}", resources: {cpu: 1000}}, times: 4}
  - {at: 20m, expect: {p/std: {commands: 0}}}
---
name: a group that keeps losing nodes counts as dearer, for an hour
policies:
  - pool: p
    evaluator: pack
    groups:
      - {name: spot, resources: {cpu: 4000}, cost: 1, max: 99, startup: 3m}
      - {name: regular, resources: {cpu: 4000}, cost: 2, max: 99, startup: 3m}
fleet: {p/spot: {count: 4, startup: 3m}, p/regular: {count: 0, startup: 3m}}
steps:
  - {at: 0s, publish: task.web, data: {task: w, state: running, pool: p, node: spot-4, resources: {cpu: 4000}}}
  - {at: 1m, publish: node.p, data: {node: "spot-{n}", state: ready, interrupted: true}, times: 3}
  - {at: 20m, publish: task.web, data: {task: a, state: pending, pool: p, resources: {cpu: 4000}}}
  - {at: 20m, expect: {p/spot: {desired: 1}, p/regular: {desired: 1}}}
  - {at: 23m, publish: task.web, data: {task: a, state: running, node: regular-1}}
  - {at: 62m, publish: task.web, data: {task: b, state: pending, pool: p, resources: {cpu: 4000}}}
  - {at: 62m, expect: {p/spot: {desired: 2}, p/regular: {desired: 1}}}
---
name: batch tasks wait for those that end, at the pool's rate, but not for ever
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, max: 99, startup: 2m}
      - {name: large, resources: {cpu: 4000}, cost: 2.5, max: 99, startup: 2m}
fleet: {p/small: {count: 10, startup: 2m}, p/large: {count: 0, startup: 2m}}
steps:
  - {at: 0s, publish: task.first, data: {task: "a{n}", state: running, pool: p, node: "small-{n}", resources: {cpu: 1000}, movable: false}, times: 10}
  - {at: 0s, publish: task.first, data: {task: "b{n}", state: running, pool: p, node: "small-{n}", resources: {cpu: 1000}, movable: false}, times: 10}
  - {at: 2m, publish: task.first, data: {task: "a{n}", state: stopped}, times: 10}
  - {at: 2m, publish: task.first, data: {task: "b{n}", state: stopped}, times: 10}
  - {at: 2m, publish: task.second, data: {task: "c{n}", state: running, pool: p, node: "small-{n}", resources: {cpu: 2000}, movable: false}, times: 10}
  - {at: 2m, publish: task.third, data: {task: "d{n}", state: pending, pool: p, resources: {cpu: 2000}, movable: false}, times: 2}
  - {at: 3m, expect: {p: {commands: 0}}}
  - {at: 8m, expect: {p/small: {desired: 12}}}
---
name: batch tasks beyond what the pool turns over get nodes at once
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, max: 99, startup: 2m}
      - {name: large, resources: {cpu: 4000}, cost: 2.5, max: 99, startup: 2m}
fleet: {p/small: {count: 10, startup: 2m}, p/large: {count: 0, startup: 2m}}
steps:
  - {at: 0s, publish: task.first, data: {task: "a{n}", state: running, pool: p, node: "small-{n}", resources: {cpu: 1000}, movable: false}, times: 10}
  - {at: 0s, publish: task.first, data: {task: "b{n}", state: running, pool: p, node: "small-{n}", resources: {cpu: 1000}, movable: false}, times: 10}
  - {at: 2m, publish: task.first, data: {task: "a{n}", state: stopped}, times: 10}
  - {at: 2m, publish: task.first, data: {task: "b{n}", state: stopped}, times: 10}
  - {at: 2m, publish: task.second, data: {task: "c{n}", state: running, pool: p, node: "small-{n}", resources: {cpu: 2000}, movable: false}, times: 10}
  - {at: 2m, publish: task.third, data: {task: "d{n}", state: pending, pool: p, resources: {cpu: 2000}, movable: false}, times: 40}
  # Tasks have taken 2m, so ten nodes start twenty of them within 5m.
  - {at: 2m, expect: {p/small: {desired: 30}}}
---
name: a service's task does not wait for batch tasks to end
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, max: 99, startup: 2m}
      - {name: large, resources: {cpu: 4000}, cost: 2.5, max: 99, startup: 2m}
fleet: {p/small: {count: 10, startup: 2m}, p/large: {count: 0, startup: 2m}}
steps:
  - {at: 0s, publish: task.first, data: {task: "a{n}", state: running, pool: p, node: "small-{n}", resources: {cpu: 1000}, movable: false}, times: 10}
  - {at: 0s, publish: task.first, data: {task: "b{n}", state: running, pool: p, node: "small-{n}", resources: {cpu: 1000}, movable: false}, times: 10}
  - {at: 2m, publish: task.first, data: {task: "a{n}", state: stopped}, times: 10}
  - {at: 2m, publish: task.first, data: {task: "b{n}", state: stopped}, times: 10}
  - {at: 2m, publish: task.second, data: {task: "c{n}", state: running, pool: p, node: "small-{n}", resources: {cpu: 2000}, movable: false}, times: 10}
  - {at: 2m, publish: task.web, data: {task: w, state: pending, pool: p, resources: {cpu: 2000}}}
  - {at: 2m, expect: {p/small: {desired: 11}}}
---
name: a busy pool keeps room for its peak during the debounce, and for its usual rise after it
policies:
  - pool: p
    groups:
      - {name: small, resources: {cpu: 2000}, max: 99, startup: 2m}
      - {name: large, resources: {cpu: 4000}, cost: 2.5, max: 99, startup: 2m}
fleet: {p/small: {count: 4}, p/large: {count: 0}}
steps:
  - {at: 0s, publish: task.web, data: {task: "w{n}", state: running, pool: p, node: "small-{n}", resources: {cpu: 1500}}, times: 4}
  - {at: 1m, every: 4m, until: 50m, publish: task.api, data: {task: "a{n}", state: running, pool: p, node: small-1, resources: {cpu: 500}}}
  - {at: 2m, every: 4m, until: 51m, publish: task.api, data: {task: "a{n}", state: stopped}}
  - {at: 40m, publish: task.web, data: {task: "w{n}", state: stopped}, times: 3}
  - {at: 44m59s, expect: {p/small: {lowest: {min: 3}}}}
  - {at: 50m, expect: {p/small: {desired: 2}}}
  - {at: 70m, expect: {p/small: {desired: 1}}}
---
name: room in other groups is no reason to remove a node at once whose tasks choose it by label
policies:
  - pool: p
    groups:
      - {name: ssd, resources: {cpu: 2000}, labels: {disk: ssd}, max: 9, startup: 3m}
      - {name: large, resources: {cpu: 8000}, cost: 2, max: 9, startup: 3m}
fleet: {p/ssd: {count: 1}, p/large: {count: 1}}
steps:
  - {at: 0s, publish: task.job, data: {task: long, state: running, pool: p, node: large-1, resources: {cpu: 1000}, movable: false}}
  - {at: 0s, every: 4m, until: 1h, publish: task.job, data: {task: "j{n}", state: running, pool: p, node: ssd-1, resources: {cpu: 1000}, requires: {disk: ssd}, movable: false}}
  - {at: 1m, every: 4m, until: 61m, publish: task.job, data: {task: "j{n}", state: stopped}}
  - {at: 1h, expect: {p: {commands: 0}}}
---
name: a burst of batch tasks is no trend, and a rise that lasts is one
policies: [{pool: p, anticipate: trend, groups: [{name: std, resources: {cpu: 1000}, max: 999, startup: 3m}]}]
fleet: {p/std: {count: 0, startup: 3m}}
steps:
  - {at: 10m, publish: task.job, data: {task: "a{n}", state: pending, pool: p, resources: {cpu: 1000}, movable: false}, times: 20}
  - {at: 29m, expect: {p/std: {peak: 20}}}
  - {at: 30m, every: 15s, until: 40m, publish: task.job, data: {task: "b{n}", state: pending, pool: p, resources: {cpu: 1000}, movable: false}}
  - {at: 40m, expect: {p/std: {desired: {min: 68, max: 78}}}}
---
name: a batch task passes over a group that is poor value when full
policies:
  - pool: p
    groups:
      - {name: quarter, resources: {cpu: 24000, gpu: 2}, cost: 0.5, max: 99, startup: 3m}
      - {name: whole, resources: {cpu: 96000, gpu: 8}, cost: 1, max: 99, startup: 3m}
fleet: {p/quarter: {count: 0, startup: 3m}, p/whole: {count: 1, startup: 3m}}
steps:
  - {at: 0s, publish: task.train, data: {task: "a{n}", state: running, pool: p, node: whole-1, resources: {cpu: 8000, gpu: 1}, movable: false}, times: 8}
  - {at: 5h, publish: task.train, data: {task: b, state: pending, pool: p, resources: {cpu: 8000, gpu: 1}, movable: false}}
  - {at: 5h, expect: {p/quarter: {desired: 0}, p/whole: {desired: 2}}}
