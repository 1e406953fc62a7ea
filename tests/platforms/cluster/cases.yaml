# Each case has a pool and a namespace of its own. A node has 4000 of cpu and a pod asks for 1000, unless
# they say otherwise. case.rs has the fields. A right count must last, so each scale-out also tests scale-in.

# Controls, which need nothing but requests, selectors and one pod to a host.
name: control-from-zero-and-back
groups: {std: {}}
workloads: {web: {replicas: 10}}
expect: 3
then: [{scale: {web: 0}, expect: 0}]
---
# The budget lets the pods move one at a time.
name: control-scale-in
groups: {std: {nodes: 3}}
workloads:
  db: {pinned: true, start_on: [std-1]}
  web: {replicas: 4, cpu: 500, budget: {maxUnavailable: 1}, start_on: [std-2, std-3]}
expect: 1
---
name: control-selector-and-one-to-a-host
groups:
  hdd: {labels: {disk: hdd}}
  ssd: {labels: {disk: ssd}, cost: 2}
workloads: {store: {replicas: 3, cpu: 200, select: {disk: ssd}, avoid: {store: host}}}
expect: {ssd: 3}
then: [{scale: {store: 2}, expect: {ssd: 2}}]
---
name: control-too-large-for-any-group
groups: {std: {nodes: 1}}
workloads:
  giant: {cpu: 6000, never: true}
  web: {replicas: 6}
expect: 2
---
# A node takes 10 pods, however small.
name: pod-limit
groups: {std: {nodes: 3, resources: {pods: 10}}}
workloads: {tiny: {replicas: 15, cpu: 50}}
expect: 2
then: [{scale: {tiny: 32}, expect: 4}]
---
# The cheap group is only for the pods that tolerate its taint.
name: taint-from-zero
groups:
  spot: {taints: ["spot=true:NoSchedule"]}
  steady: {cost: 3}
workloads:
  web: {replicas: 8}
  batch: {replicas: 0, tolerate: ["spot=true:NoSchedule"]}
expect: {steady: 2}
then: [{scale: {batch: 4}, expect: {steady: 2, spot: 1}}]
---
# Only the node shows this taint. Its free room is no place for web.
name: taint-scale-in
groups:
  std: {nodes: 2}
  gpu: {nodes: 1, cost: 9, unlisted: {taints: ["gpu=true:NoSchedule"]}}
workloads:
  train: {cpu: 500, pinned: true, tolerate: ["gpu=true:NoSchedule"], start_on: [gpu-1]}
  web: {replicas: 3, start_on: [std-1]}
expect: {std: 1, gpu: 1}
---
# Kubernetes taints the node. That says nothing of the group's next node.
name: taint-of-disk-pressure
groups: {std: {nodes: 2}}
workloads:
  web: {replicas: 4, start_on: [std-1]}
  agent: {cpu: 500, pinned: true, start_on: [std-2]}
then:
  - {condition: {std-2: DiskPressure}, scale: {web: 6}, expect: 3}
  - {scale: {web: 2}, expect: 2}
---
name: host-port
groups: {std: {nodes: 3}}
workloads: {ingress: {replicas: 2, cpu: 200, host_port: 443}}
expect: 2
then: [{scale: {ingress: 4}, expect: 4}]
---
# a is the cheapest and has room. web may go to b or c, and later api anywhere but a or b.
name: node-affinity-in-and-not-in
groups:
  a: {labels: {zone: a}, nodes: 1}
  b: {labels: {zone: b}, cost: 2}
  c: {labels: {zone: c}, cost: 3}
workloads:
  agent: {cpu: 100, pinned: true}
  web: {replicas: 3, require: [{zone: {In: [b, c]}}]}
  api: {replicas: 0, cpu: 2000, require: [{zone: {NotIn: [a, b]}}]}
expect: {a: 1, b: 1}
then: [{scale: {api: 2}, expect: {a: 1, b: 1, c: 1}}]
---
# One term is enough, but all of it must hold. near has one node at most, so the second term is needed too.
name: node-affinity-two-terms
groups:
  half: {labels: {zone: a, disk: hdd}}
  near: {labels: {zone: a, disk: ssd}, cost: 2, max: 1}
  far: {labels: {zone: b, disk: hdd}, cost: 3}
workloads: {web: {replicas: 8, require: [{zone: {In: [a]}, disk: {In: [ssd]}}, {zone: {In: [b]}}]}}
expect: {near: 1, far: 1}
---
# The policy lists neither label. The group's node has both.
name: well-known-labels
groups: {std: {nodes: 1}}
workloads: {web: {replicas: 10, select: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}}}
expect: 3
then: [{scale: {web: 3}, expect: 1}]
---
# Zone c is full, which holds the others to one pod each. Only a node there helps.
name: spread-by-zone
groups:
  a: {labels: {zone: a}, nodes: 1}
  b: {labels: {zone: b}, nodes: 1}
  c: {labels: {zone: c}, nodes: 1, cost: 2}
workloads:
  filler: {cpu: 4000, pinned: true, start_on: [c-1]}
  web: {replicas: 6, cpu: 1500, spread: {zone: {}}}
expect: {a: 1, b: 1, c: 2}
---
name: spread-by-zone-scale-in
groups:
  a: {labels: {zone: a}, nodes: 2}
  b: {labels: {zone: b}, nodes: 1}
  c: {labels: {zone: c}, nodes: 1}
workloads: {web: {replicas: 3, cpu: 500, spread: {zone: {minDomains: 3}}}}
expect: {a: 1, b: 1, c: 1}
---
# The full node has no pod of web, so no other may have two.
name: spread-by-host
groups: {std: {nodes: 1}}
workloads:
  filler: {cpu: 4000, pinned: true}
  web: {replicas: 3, cpu: 500, spread: {host: {}}}
expect: 4
then: [{scale: {web: 2}, expect: 3}]
---
name: anti-affinity-by-zone
groups:
  a: {labels: {zone: a}}
  b: {labels: {zone: b}, cost: 2}
  c: {labels: {zone: c}, cost: 3}
workloads: {quorum: {kind: StatefulSet, replicas: 3, avoid: {quorum: zone}}}
expect: {a: 1, b: 1, c: 1}
then: [{scale: {quorum: 2}, expect: 2}]
---
# The pods of cache may share a node. db states no rule, and still cannot be moved in with them.
name: anti-affinity-to-another-app
groups: {std: {nodes: 1}}
workloads:
  db: {cpu: 200, stays: true}
  cache: {replicas: 5, cpu: 200, avoid: {db: host}}
expect: 2
then: [{scale: {db: 0}, expect: 1}]
---
# cache must be in the zone of db, which is the dear one.
name: pod-affinity
groups:
  a: {labels: {zone: a}, nodes: 1}
  b: {labels: {zone: b}, nodes: 1, cost: 2}
workloads:
  agent: {cpu: 100, pinned: true, start_on: [a-1]}
  db: {cpu: 3500, pinned: true, start_on: [b-1]}
  cache: {replicas: 2, near: {db: zone}}
expect: {a: 1, b: 2}
then: [{scale: {cache: 0}, expect: {a: 1, b: 1}}]
---
# Zone a has room for either pod, and neither disk.
name: volume-in-a-zone
groups:
  a: {labels: {zone: a}, nodes: 1}
  b: {labels: {zone: b}, nodes: 2, cost: 2}
workloads:
  agent: {cpu: 100, pinned: true, start_on: [a-1]}
  db: {kind: StatefulSet, cpu: 2000, volume: b}
  search: {kind: StatefulSet, replicas: 0, cpu: 3000, volume: b}
expect: {a: 1, b: 1}
then: [{scale: {search: 1}, expect: {a: 1, b: 2}}]
---
# The policy reserves nothing, and a node holds three pods of web.
name: daemon-set-overhead
groups: {std: {nodes: 3}}
workloads:
  logs: {kind: DaemonSet, cpu: 600}
  web: {replicas: 4}
expect: 2
then: [{scale: {web: 8}, expect: 3}]
---
name: scheduling-gates
groups: {std: {nodes: 1}}
workloads:
  web: {replicas: 4}
  queued: {replicas: 2, cpu: 4000, gated: true}
expect: 1
then: [{ungate: [queued], expect: 3}]
---
# web has preempted a placeholder that is slow to stop. It is nominated for that node, and needs no other.
# A placeholder that waits does need one.
name: preemption-and-placeholder
groups: {std: {nodes: 1}}
workloads:
  placeholder: {cpu: 3000, priority: -1, start_on: [std-1], spec: {terminationGracePeriodSeconds: 45}}
  web: {cpu: 3000}
scale: {placeholder: 0}
expect: 1
then: [{scale: {placeholder: 1}, expect: 2}]
---
# The emptiest node cannot go. The others can.
name: disruption-budget
groups: {std: {nodes: 3}}
workloads:
  solo: {cpu: 100, budget: {minAvailable: 1}, stays: true, start_on: [std-1]}
  web: {replicas: 4, cpu: 800, start_on: [std-2, std-3]}
expect: 1
---
# Local data, work that would not be run again, and an annotated node. Only web's node may go.
name: what-must-stay
groups: {std: {nodes: 4}}
workloads:
  scratch: {cpu: 200, stays: true, start_on: [std-1], spec: {volumes: [{name: work, emptyDir: {}}]}}
  pipeline: {kind: Workflow, cpu: 200, stays: true, start_on: [std-2]}
  web: {replicas: 2, start_on: [std-4]}
annotate: {std-3: {cluster-autoscaler.kubernetes.io/scale-down-disabled: "true"}}
expect: 3
keep: [std-3]
---
# Its pods stay Terminating, as no kubelet confirms their end. It must be replaced, and removed by name.
# The autoscaler may wait for it as long as the policy's `timeout`.
name: dead-node
groups: {std: {nodes: 2}}
workloads:
  web:
    replicas: 6
    start_on: [std-1, std-2]
    spec: {tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 2}]}
then: [{kill: [std-2], expect: 2, peak: 3}]
---
# Its free room is no place for web, and the cordon is not the autoscaler's to lift.
name: cordoned-by-a-person
groups: {std: {nodes: 2}}
workloads:
  web: {replicas: 4, start_on: [std-1]}
  patient: {cpu: 500, pinned: true, start_on: [std-2]}
then:
  - {cordon: [std-2], scale: {web: 6}, expect: 3}
  - {scale: {web: 2}, expect: 2}
---
# No group is in those zones. That orders nothing, and does not keep web waiting.
name: never-placed
groups: {std: {labels: {zone: a}, nodes: 1}}
workloads:
  lost: {replicas: 2, cpu: 3000, require: [{zone: {In: [x, y]}}], never: true}
  web: {replicas: 6}
expect: 2
