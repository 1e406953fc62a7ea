# Where tasks may go: what a pool buys and removes under constraints, and what it learns of its groups.

name: each task takes one of a node's pods
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000, pods: 10}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 0, startup: 1m}}
steps:
  - {at: 0s, publish: task.tiny, data: {task: "tiny{n}", state: pending, pool: p, resources: {cpu: 50}}, times: 32}
  - {at: 1s, expect: {p/std: {desired: 4}}}
---
name: scale-in keeps to the limit on pods
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000, pods: 10}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 3, startup: 1m}}
steps:
  - {at: 0s, publish: task.a, data: {task: "a{n}", state: running, pool: p, node: "std-1", resources: {cpu: 50}}, times: 5}
  - {at: 0s, publish: task.b, data: {task: "b{n}", state: running, pool: p, node: "std-2", resources: {cpu: 50}}, times: 5}
  - {at: 0s, publish: task.c, data: {task: "c{n}", state: running, pool: p, node: "std-3", resources: {cpu: 50}}, times: 5}
  - {at: 30m, expect: {p/std: {desired: 2, lowest: 2}}}
---
name: a tainted group is bought only for the tasks that tolerate it
policies:
  - pool: p
    groups:
      - {name: spot, resources: {cpu: 4000}, max: 9, startup: 1m, taints: ["spot=true:NoSchedule"]}
      - {name: steady, resources: {cpu: 4000}, max: 9, startup: 1m, cost: 3}
fleet: {p/spot: {count: 0, startup: 1m}, p/steady: {count: 0, startup: 1m}}
steps:
  - {at: 0s, publish: task.web, data: {task: "web{n}", state: pending, pool: p, resources: {cpu: 1000}}, times: 8}
  - {at: 1s, expect: {p/spot: {desired: 0}, p/steady: {desired: 2}}}
  - at: 10s
    publish: task.batch
    times: 4
    data: {task: "batch{n}", state: pending, pool: p, resources: {cpu: 1000},
      constraints: {tolerations: ["spot=true:NoSchedule"]}}
  - {at: 20s, expect: {p/spot: {desired: 1}, p/steady: {desired: 2}}}
---
name: a taint that only a node shows keeps tasks off it, and off its group's next node
policies:
  - pool: p
    groups:
      - {name: gpu, resources: {cpu: 4000}, max: 9, startup: 1m}
      - {name: std, resources: {cpu: 4000}, max: 9, startup: 1m, cost: 2}
fleet: {p/gpu: {count: 0, startup: 1m}, p/std: {count: 1, startup: 1m}}
steps:
  - {at: 0s, publish: node.p, data: {node: gpu-9, group: gpu, state: ready, taints: ["gpu=true:NoSchedule"]}}
  - {at: 0s, publish: scaling.p/gpu, data: {status: observed, count: 1}}
  - at: 0s
    publish: task.train
    data: {task: "train", state: running, pool: p, node: "gpu-9", resources: {cpu: 500}, movable: false,
      constraints: {tolerations: [gpu]}}
  - {at: 0s, publish: task.web, data: {task: "web{n}", state: running, pool: p, node: "std-1", resources: {cpu: 1000}}, times: 3}
  - {at: 30m, expect: {p: {commands: 0}}}
  - {at: 31m, publish: task.api, data: {task: "api", state: pending, pool: p, resources: {cpu: 3000}}}
  - {at: 32m, expect: {p/gpu: {desired: 1}, p/std: {desired: 2}}}
---
name: a taint that is put on one node says nothing of the next
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 1, startup: 1m}}
steps:
  - {at: 0s, publish: task.agent, data: {task: "agent", state: running, pool: p, node: "std-1", resources: {cpu: 500}, movable: false}}
  - {at: 20m, publish: node.p, data: {node: std-1, group: std, state: ready, taints: ["repair=true:NoSchedule", "node.kubernetes.io/disk-pressure:NoSchedule"]}}
  - {at: 21m, publish: task.web, data: {task: "web", state: pending, pool: p, resources: {cpu: 1000}}}
  - {at: 22m, expect: {p/std: {desired: 2}}}
---
name: a new node's start-up taint does not order another
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 0, startup: 1m}}
steps:
  - {at: 0s, publish: task.web, data: {task: "web", state: pending, pool: p, resources: {cpu: 1000}}}
  - {at: 61s, publish: node.p, data: {node: std-1, group: std, state: ready, taints: ["node.cilium.io/agent-not-ready=true:NoExecute"]}}
  - {at: 4m, expect: {p/std: {peak: 1}}}
---
name: a host port needs a node for each task, of whichever target
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 2, startup: 1m}}
steps:
  - at: 0s
    publish: task.ingress
    times: 2
    data: {task: "ingress{n}", state: running, pool: p, node: "std-{n}", resources: {cpu: 200},
      constraints: {host_ports: [443]}}
  - {at: 30m, expect: {p/std: {commands: 0}}}
  - at: 31m
    publish: task.other
    data: {task: "other", state: pending, pool: p, resources: {cpu: 200},
      constraints: {host_ports: ["10.0.0.1:443"]}}
  - at: 31m
    publish: task.quic
    data: {task: "quic", state: pending, pool: p, resources: {cpu: 200},
      constraints: {host_ports: [443/UDP]}}
  - {at: 32m, expect: {p/std: {desired: 3}}}
---
name: node affinity needs all of one term
policies:
  - pool: p
    groups:
      - {name: half, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: a, disk: hdd}}
      - {name: near, resources: {cpu: 4000}, max: 1, startup: 1m, labels: {zone: a, disk: ssd}, cost: 2}
      - {name: far, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: b, disk: hdd}, cost: 3}
fleet: {p/half: {count: 0, startup: 1m}, p/near: {count: 0, startup: 1m}, p/far: {count: 0, startup: 1m}}
steps:
  - at: 0s
    publish: task.web
    times: 8
    data: {task: "web{n}", state: pending, pool: p, resources: {cpu: 1000},
      constraints: {node_affinity: [[{key: zone, operator: In, values: [a]}, {key: disk, operator: In, values: [ssd]}],
        [{key: zone, operator: NotIn, values: [a]}]]}}
  - {at: 1s, expect: {p/half: {desired: 0}, p/near: {desired: 1}, p/far: {desired: 1}}}
---
name: Nomad's operators choose the group
policies:
  - pool: p
    groups:
      - {name: old, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {kernel: 4.19.0, caps: "a,b"}}
      - {name: new, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {kernel: 6.1.0, caps: "a,b"}, cost: 2}
fleet: {p/old: {count: 0, startup: 1m}, p/new: {count: 0, startup: 1m}}
steps:
  - at: 0s
    publish: task.web
    data: {task: "web", state: pending, pool: p, resources: {cpu: 1000},
      constraints: {node_affinity: [[{key: kernel, operator: version, values: [">= 5.10, < 7"]},
        {key: caps, operator: set_contains, values: [b]}]]}}
  - {at: 1s, expect: {p/old: {desired: 0}, p/new: {desired: 1}}}
---
name: a task is neither moved nor bought for outside its volume's zone
policies:
  - pool: p
    groups:
      - {name: a, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: a}, cost: 1}
      - {name: b, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: b}, cost: 2}
fleet: {p/a: {count: 1, startup: 1m}, p/b: {count: 1, startup: 1m}}
steps:
  - {at: 0s, publish: task.agent, data: {task: "agent", state: running, pool: p, node: "a-1", resources: {cpu: 100}, movable: false}}
  - at: 0s
    publish: task.db
    data: {task: "db", state: running, pool: p, node: "b-1", resources: {cpu: 2000},
      constraints: {volumes: [{node_affinity: [[{key: zone, operator: In, values: [b]}]]}]}}
  - {at: 30m, expect: {p: {commands: 0}}}
  - at: 31m
    publish: task.search
    data: {task: "search", state: pending, pool: p, resources: {cpu: 3000},
      constraints: {volumes: [{node_affinity: [[{key: zone, operator: In, values: [b]}]]}]}}
  - {at: 32m, expect: {p/a: {desired: 1}, p/b: {desired: 2}}}
---
name: spread by zone buys in the zone that holds the others back
policies:
  - pool: p
    groups:
      - {name: a, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: a}, cost: 1}
      - {name: b, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: b}, cost: 1}
      - {name: c, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: c}, cost: 2}
fleet: {p/a: {count: 1, startup: 1m}, p/b: {count: 1, startup: 1m}, p/c: {count: 1, startup: 1m}}
steps:
  - {at: 0s, publish: task.filler, data: {task: "filler", state: running, pool: p, node: "c-1", resources: {cpu: 4000}, movable: false}}
  - at: 0s
    publish: task.web
    times: 6
    data: {task: "web{n}", state: pending, pool: p, resources: {cpu: 1500},
      constraints: {labels: {app: web}, topology_spread: [{topology_key: zone, selector: [{key: app, operator: In, values: [web]}]}]}}
  - {at: 5m, expect: {p/a: {desired: 1}, p/b: {desired: 1}, p/c: {desired: 2, peak: 2}}}
---
name: spread with min_domains starts a zone for each
policies:
  - pool: p
    groups:
      - {name: a, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: a}, cost: 1}
      - {name: b, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: b}, cost: 1}
      - {name: c, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: c}, cost: 2}
fleet: {p/a: {count: 0, startup: 1m}, p/b: {count: 0, startup: 1m}, p/c: {count: 0, startup: 1m}}
steps:
  - at: 0s
    publish: task.web
    times: 3
    data: {task: "web{n}", state: pending, pool: p, resources: {cpu: 500},
      constraints: {labels: {app: web}, topology_spread: [{topology_key: zone, selector: [{key: app, operator: In, values: [web]}], min_domains: 3}]}}
  - {at: 5m, expect: {p/a: {desired: 1}, p/b: {desired: 1}, p/c: {desired: 1}}}
---
name: scale-in does not fold spread tasks into one zone
policies:
  - pool: p
    groups:
      - {name: a, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: a}, cost: 1}
      - {name: b, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: b}, cost: 1}
      - {name: c, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: c}, cost: 2}
fleet: {p/a: {count: 2, startup: 1m}, p/b: {count: 1, startup: 1m}, p/c: {count: 1, startup: 1m}}
steps:
  - at: 0s
    publish: task.web
    data: {task: "web-a", state: running, pool: p, node: "a-1", resources: {cpu: 500},
      constraints: {labels: {app: web}, topology_spread: [{topology_key: zone, selector: [{key: app, operator: In, values: [web]}]}]}}
  - at: 0s
    publish: task.web
    data: {task: "web-b", state: running, pool: p, node: "b-1", resources: {cpu: 500},
      constraints: {labels: {app: web}, topology_spread: [{topology_key: zone, selector: [{key: app, operator: In, values: [web]}]}]}}
  - at: 0s
    publish: task.web
    data: {task: "web-c", state: running, pool: p, node: "c-1", resources: {cpu: 500},
      constraints: {labels: {app: web}, topology_spread: [{topology_key: zone, selector: [{key: app, operator: In, values: [web]}]}]}}
  - {at: 30m, expect: {p/a: {desired: 1}, p/b: {desired: 1}, p/c: {desired: 1}}}
---
name: a full node with no task of a spread holds each new node to one
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 1, startup: 1m}}
steps:
  - {at: 0s, publish: task.filler, data: {task: "filler", state: running, pool: p, node: "std-1", resources: {cpu: 4000}, movable: false}}
  - at: 0s
    publish: task.web
    times: 3
    data: {task: "web{n}", state: pending, pool: p, resources: {cpu: 500},
      constraints: {labels: {app: web}, topology_spread: [{topology_key: "@node", selector: [{key: app, operator: In, values: [web]}]}]}}
  - {at: 5m, expect: {p/std: {desired: 4, peak: 4}}}
---
name: a drained node still skews a spread by node
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 2, startup: 1m}}
steps:
  - at: 0s
    publish: task.web
    times: 2
    data: {task: "web{n}", state: running, pool: p, node: "std-{n}", resources: {cpu: 500},
      constraints: {labels: {app: web}, topology_spread: [{topology_key: "@node", selector: [{key: app, operator: In, values: [web]}]}]}}
  - {at: 30m, expect: {p/std: {commands: 0}}}
---
name: a drained node does not skew a spread that honours taints
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 2, startup: 1m}}
steps:
  - at: 0s
    publish: task.web
    times: 2
    data: {task: "web{n}", state: running, pool: p, node: "std-{n}", resources: {cpu: 500},
      constraints: {labels: {app: web}, topology_spread: [{topology_key: "@node", selector: [{key: app, operator: In, values: [web]}], honor_taints: true}]}}
  - {at: 6m, expect: {p/std: {desired: 1}}}
---
name: anti-affinity by zone buys one node in each, and no more
policies:
  - pool: p
    groups:
      - {name: a, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: a}, cost: 1}
      - {name: b, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: b}, cost: 2}
      - {name: c, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: c}, cost: 3}
fleet: {p/a: {count: 0, startup: 1m}, p/b: {count: 0, startup: 1m}, p/c: {count: 0, startup: 1m}}
steps:
  - at: 0s
    publish: task.quorum
    times: 4
    data: {task: "quorum{n}", state: pending, pool: p, resources: {cpu: 1000},
      constraints: {labels: {app: quorum}, anti_affinity: [{topology_key: zone, selector: [{key: app, operator: In, values: [quorum]}]}]}}
  - {at: 5m, expect: {p/a: {desired: 1}, p/b: {desired: 1}, p/c: {desired: 1}, p: {reason: unplaceable, peak: 3}}}
---
name: a limit lets so many tasks share a domain
policies:
  - pool: p
    groups:
      - {name: a, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: a}, cost: 1}
      - {name: b, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: b}, cost: 2}
fleet: {p/a: {count: 0, startup: 1m}, p/b: {count: 0, startup: 1m}}
steps:
  - at: 0s
    publish: task.web
    times: 4
    data: {task: "web{n}", state: pending, pool: p, resources: {cpu: 500},
      constraints: {labels: {app: web}, anti_affinity: [{topology_key: zone, selector: [{key: app, operator: In, values: [web]}], limit: 2}]}}
  - {at: 5m, expect: {p/a: {desired: 1}, p/b: {desired: 1}, p: {peak: 2}}}
---
name: a task that states no rule is not moved in with those that avoid it
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 2, startup: 1m}}
steps:
  - at: 0s
    publish: task.db
    data: {task: "db", state: running, pool: p, node: "std-1", resources: {cpu: 200},
      constraints: {labels: {app: db}}}
  - at: 0s
    publish: task.cache
    times: 5
    data: {task: "cache{n}", state: running, pool: p, node: "std-2", resources: {cpu: 200},
      constraints: {anti_affinity: [{topology_key: "@node", selector: [{key: app, operator: In, values: [db]}]}]}}
  - {at: 30m, expect: {p/std: {commands: 0}}}
---
name: anti-affinity between waiting tasks parts them on new nodes
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 0, startup: 1m}}
steps:
  - at: 0s
    publish: task.db
    times: 2
    data: {task: "db{n}", state: pending, pool: p, resources: {cpu: 200},
      constraints: {labels: {app: db}}}
  - at: 0s
    publish: task.cache
    times: 5
    data: {task: "cache{n}", state: pending, pool: p, resources: {cpu: 200},
      constraints: {anti_affinity: [{topology_key: kubernetes.io/hostname, selector: [{key: app, operator: In, values: [db]}]}]}}
  - {at: 1s, expect: {p/std: {desired: 2}}}
---
name: affinity buys in the zone of the other task
policies:
  - pool: p
    groups:
      - {name: a, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: a}, cost: 1}
      - {name: b, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: b}, cost: 2}
fleet: {p/a: {count: 1, startup: 1m}, p/b: {count: 1, startup: 1m}}
steps:
  - {at: 0s, publish: task.agent, data: {task: "agent", state: running, pool: p, node: "a-1", resources: {cpu: 100}, movable: false}}
  - at: 0s
    publish: task.db
    data: {task: "db", state: running, pool: p, node: "b-1", resources: {cpu: 3500}, movable: false,
      constraints: {labels: {app: db}}}
  - at: 0s
    publish: task.cache
    times: 2
    data: {task: "cache{n}", state: pending, pool: p, resources: {cpu: 1000},
      constraints: {affinity: [{topology_key: zone, selector: [{key: app, operator: In, values: [db]}]}]}}
  - {at: 5m, expect: {p/a: {desired: 1}, p/b: {desired: 2}}}
---
name: a task and the one that it must be near are bought for at once
policies:
  - pool: p
    groups:
      - {name: a, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: a}, cost: 1}
      - {name: b, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {zone: b}, cost: 2}
fleet: {p/a: {count: 0, startup: 1m}, p/b: {count: 0, startup: 1m}}
steps:
  - at: 0s
    publish: task.db
    data: {task: "db", state: pending, pool: p, resources: {cpu: 3500}, requires: {zone: b},
      constraints: {labels: {app: db}}}
  - at: 0s
    publish: task.cache
    data: {task: "cache", state: pending, pool: p, resources: {cpu: 1000},
      constraints: {affinity: [{topology_key: zone, selector: [{key: app, operator: In, values: [db]}]}]}}
  - {at: 0s, expect: {p/a: {desired: 0}, p/b: {desired: 2}}}
---
name: daemons take room on old and new nodes, and keep none
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 3, startup: 1m}}
steps:
  - {at: 0s, publish: task.logs, data: {task: "logs{n}", state: running, pool: p, node: "std-{n}", resources: {cpu: 600}, daemon: true, owner: logs}, times: 3}
  - {at: 0s, publish: task.web, data: {task: "web{n}", state: running, pool: p, node: "std-1", resources: {cpu: 1000}}, times: 2}
  - {at: 0s, publish: task.api, data: {task: "api{n}", state: running, pool: p, node: "std-2", resources: {cpu: 1000}}, times: 2}
  - {at: 30m, expect: {p/std: {desired: 2, lowest: 2}}}
  - {at: 31m, publish: task.more, data: {task: "more{n}", state: pending, pool: p, resources: {cpu: 1000}}, times: 6}
  - {at: 31m, expect: {p/std: {desired: 4}}}
---
name: reserved covers daemons, and is not added to them
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m, reserved: {cpu: 1000}}]}]
fleet: {p/std: {count: 1, startup: 1m}}
steps:
  - {at: 0s, publish: task.logs, data: {task: "logs", state: running, pool: p, node: "std-1", resources: {cpu: 600}, daemon: true, owner: logs}}
  - {at: 0s, publish: task.web, data: {task: "web{n}", state: pending, pool: p, resources: {cpu: 1000}}, times: 6}
  - {at: 1s, expect: {p/std: {desired: 2}}}
---
name: a daemon is remembered while its pool has no node
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 1, startup: 1m}}
steps:
  - {at: 0s, publish: task.logs, data: {task: "logs", state: running, pool: p, node: "std-1", resources: {cpu: 600}, daemon: true, owner: logs}}
  - {at: 5m, expect: {p/std: {desired: 0}}}
  - {at: 5m10s, publish: task.logs, data: {task: logs, state: stopped}}
  - {at: 3h, publish: task.web, data: {task: "web{n}", state: pending, pool: p, resources: {cpu: 1000}}, times: 4}
  - {at: 3h, expect: {p/std: {desired: 2}}}
---
name: a daemon that is deleted gives its room back
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m, min: 1}]}]
fleet: {p/std: {count: 1, startup: 1m}}
steps:
  - {at: 0s, publish: task.logs, data: {task: "logs", state: running, pool: p, node: "std-1", resources: {cpu: 600}, daemon: true, owner: logs}}
  - {at: 1m, publish: task.logs, data: {task: logs, state: stopped}}
  - {at: 3h, publish: task.web, data: {task: "web{n}", state: pending, pool: p, resources: {cpu: 1000}}, times: 8}
  - {at: 3h, expect: {p/std: {desired: 2}}}
---
name: a daemon takes room only in the groups that suit it
policies:
  - pool: p
    groups:
      - {name: std, resources: {cpu: 4000}, max: 9, startup: 1m}
      - {name: gpu, resources: {cpu: 4000}, max: 9, startup: 1m, labels: {kind: gpu}, cost: 9}
fleet: {p/std: {count: 0, startup: 1m}, p/gpu: {count: 1, startup: 1m}}
steps:
  - {at: 0s, publish: task.driver, data: {task: "driver", state: running, pool: p, node: "gpu-1", resources: {cpu: 600}, daemon: true, requires: {kind: gpu}}}
  - {at: 0s, publish: task.train, data: {task: "train", state: running, pool: p, node: "gpu-1", resources: {cpu: 3400}, movable: false}}
  - {at: 0s, publish: task.web, data: {task: "web{n}", state: pending, pool: p, resources: {cpu: 1000}}, times: 4}
  - {at: 1s, expect: {p/std: {desired: 1}, p/gpu: {desired: 1}}}
---
name: tasks that wait for something else order nothing until they stop waiting
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 1, startup: 1m}}
steps:
  - {at: 0s, publish: task.first, data: {task: "first", state: pending, pool: p, resources: {cpu: 3000}, nominated: std-1}}
  - {at: 0s, publish: task.filler, data: {task: "filler", state: pending, pool: p, resources: {cpu: 3000}, expendable: true}}
  - {at: 0s, publish: task.queued, data: {task: "queued{n}", state: pending, pool: p, resources: {cpu: 4000}, waits_for: a scheduling gate}, times: 2}
  - {at: 30m, expect: {p/std: {commands: 0}}}
  - {at: 31m, publish: task.queued, data: {task: "queued{n}", state: pending}, times: 2}
  - {at: 31m, expect: {p/std: {desired: 3}}}
---
name: a task with a constraint that is not understood is never moved
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 2, startup: 1m}}
steps:
  - at: 0s
    publish: task.odd
    times: 2
    data: {task: "odd{n}", state: running, pool: p, node: "std-{n}", resources: {cpu: 100},
      constraints: {unknown: [a resource claim]}}
  - {at: 30m, expect: {p/std: {commands: 0}}}
---
name: a group that has had a node needs only a name and a max
policies: [{pool: p, groups: [{name: std, max: 9}]}]
fleet: {p/std: {count: 1, startup: 1m}}
steps:
  - {at: 0s, publish: node.p, data: {node: std-1, group: std, state: ready, resources: {cpu: 4000, pods: 3}, labels: {kubernetes.io/os: linux}}}
  - {at: 10m, expect: {p/std: {desired: 0}}}
  - {at: 2h, publish: task.web, data: {task: "web{n}", state: pending, pool: p, resources: {cpu: 1000}, requires: {kubernetes.io/os: linux}}, times: 10}
  - {at: 2h, expect: {p/std: {desired: 4}}}
  - {at: 2h5m, expect: {p/std: {peak: 4}}}
---
name: a label that only some nodes have is not expected of the next
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 2, startup: 1m}}
steps:
  - {at: 0s, publish: node.p, data: {node: std-1, group: std, state: ready, labels: {disk: ssd}}}
  - {at: 0s, publish: task.filler, data: {task: "filler{n}", state: running, pool: p, node: "std-{n}", resources: {cpu: 4000}}, times: 2}
  - {at: 0s, publish: task.db, data: {task: "db", state: pending, pool: p, resources: {cpu: 1000}, requires: {disk: ssd}}}
  - {at: 1m, expect: {p: {commands: 0, reason: unplaceable}}}
---
name: a learned GPU that a new node has not announced yet is not ordered twice
policies: [{pool: p, groups: [{name: gpu, max: 9, startup: 1m}]}]
fleet: {p/gpu: {count: 1, startup: 1m}}
steps:
  - {at: 0s, publish: node.p, data: {node: gpu-1, group: gpu, state: ready, resources: {cpu: 8000, gpu: 1}}}
  - {at: 0s, publish: task.first, data: {task: "first", state: running, pool: p, node: "gpu-1", resources: {gpu: 1}}}
  - {at: 0s, publish: task.next, data: {task: "next{n}", state: pending, pool: p, resources: {gpu: 1}}, times: 3}
  - {at: 61s, publish: node.p, data: {node: gpu-2, group: gpu, state: ready, resources: {cpu: 8000}}}
  - {at: 61s, publish: node.p, data: {node: gpu-3, group: gpu, state: ready, resources: {cpu: 8000}}}
  - {at: 61s, publish: node.p, data: {node: gpu-4, group: gpu, state: ready, resources: {cpu: 8000}}}
  - {at: 5m, expect: {p/gpu: {peak: 4}, p: {reason: steady}}}
---
name: a stated GPU that two new nodes have not announced yet is not bought elsewhere
policies:
  - pool: p
    groups:
      - {name: gpu, resources: {cpu: 8000, gpu: 1}, max: 9, startup: 1m}
      - {name: dear, resources: {cpu: 8000, gpu: 1}, max: 9, startup: 1m, cost: 5}
fleet: {p/gpu: {count: 0, startup: 1m}, p/dear: {count: 0, startup: 1m}}
steps:
  - {at: 0s, publish: task.train, data: {task: "train{n}", state: pending, pool: p, resources: {gpu: 1}}, times: 2}
  - {at: 61s, publish: node.p, data: {node: gpu-1, group: gpu, state: ready, resources: {cpu: 8000, gpu: 0}}}
  - {at: 61s, publish: node.p, data: {node: gpu-2, group: gpu, state: ready, resources: {cpu: 8000, gpu: 0}}}
  - {at: 2m, publish: task.late, data: {task: "late", state: pending, pool: p, resources: {gpu: 1}}}
  - {at: 5m, expect: {p/gpu: {peak: 3}, p/dear: {peak: 0}}}
---
name: a group that spans zones is bought for a volume in any of them
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 2, startup: 1m}}
steps:
  - {at: 0s, publish: node.p, data: {node: std-1, group: std, state: ready, labels: {zone: a}}}
  - {at: 0s, publish: node.p, data: {node: std-2, group: std, state: ready, labels: {zone: b}}}
  - {at: 0s, publish: task.filler, data: {task: "filler{n}", state: running, pool: p, node: "std-{n}", resources: {cpu: 4000}}, times: 2}
  - at: 0s
    publish: task.db
    data: {task: "db", state: pending, pool: p, resources: {cpu: 1000},
      constraints: {volumes: [{node_affinity: [[{key: zone, operator: In, values: [a]}]]}]}}
  - {at: 1s, expect: {p/std: {desired: 3}}}
---
name: a service's future tasks take the constraints of its present ones
policies:
  - pool: p
    groups:
      - {name: std, resources: {cpu: 4000}, max: 9, startup: 1m}
  - {service: api, min: 1, max: 9, pool: p, resources: {cpu: 100}}
fleet: {p/std: {count: 1, startup: 1m}}
steps:
  - {at: 0s, publish: scaling.api, data: {status: observed, count: 1}}
  - at: 0s
    publish: task.api
    data: {task: "api", state: running, pool: p, node: "std-1", resources: {cpu: 100},
      constraints: {host_ports: [443]}}
  - {at: 1m, publish: override.api, data: {min: 4}}
  - {at: 1m, expect: {p/std: {desired: 4}}}
---
name: a script's tasks keep their constraints
policies:
  - pool: p
    groups:
      - {name: spot, resources: {cpu: 4000}, max: 9, startup: 1m, taints: ["spot:NoSchedule"]}
      - {name: steady, resources: {cpu: 4000}, max: 9, startup: 1m, cost: 3}
    evaluator: {script: pack(tasks)}
fleet: {p/spot: {count: 0, startup: 1m}, p/steady: {count: 0, startup: 1m}}
steps:
  - at: 0s
    publish: task.web
    times: 3
    data: {task: "web{n}", state: pending, pool: p, resources: {cpu: 100},
      constraints: {tolerations: [spot], host_ports: [443]}}
  - {at: 1s, expect: {p/spot: {desired: 3}, p/steady: {desired: 0}}}
---
name: a group that has never had a node is taken to run Linux
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9}]}]
fleet: {p/std: {count: 0}}
steps:
  - {at: 0s, publish: task.web, data: {task: web, state: pending, pool: p, resources: {cpu: 1000}, requires: {kubernetes.io/os: linux}}}
  - {at: 0s, expect: {p/std: {desired: 1}}}
---
name: a trend is anticipated in a pool whose groups are all tainted
policies: [{pool: p, anticipate: trend, groups: [{name: spot, resources: {cpu: 4000}, taints: ["spot:NoSchedule"], max: 9, startup: 3m}]}]
fleet: {p/spot: {count: 0, startup: 3m}}
steps:
  - at: 1m
    publish: task.job
    times: 2
    data: {task: "j{n}", state: pending, pool: p, resources: {cpu: 4000}, constraints: {tolerations: [spot]}}
  - {at: 2m, expect: {p/spot: {desired: 4}}}
---
name: a multiple of an extended resource counts units, and one of disk counts bytes
policies: [{pool: p, groups: [{name: std, resources: {example.com/slots: 1M, seats: 2k, disk: 2Gi}, max: 9}]}]
fleet: {p/std: {count: 0}}
steps:
  - {at: 0s, publish: task.a, data: {task: "a{n}", state: pending, pool: p, resources: {example.com/slots: 500k, seats: 1000, disk: 1024}}, times: 4}
  - {at: 0s, expect: {p/std: {desired: 2}}}
---
name: tasks that must share a node buy only one, though they overfill it
policies: [{pool: p, groups: [{name: std, resources: {cpu: 4000}, max: 9, startup: 1m}]}]
fleet: {p/std: {count: 0, startup: 1m}}
steps:
  - at: 0s
    publish: task.ring
    times: 12
    data: {task: "r{n}", state: pending, pool: p, resources: {cpu: 1000},
      constraints: {labels: {app: ring}, affinity: [{topology_key: "@node", selector: [{key: app, operator: In, values: [ring]}]}]}}
  - {at: 5m, expect: {p: {peak: 1, reason: unplaceable}}}
