name: a policy that may not take over leaves a person's alone, and cannot delete it
policies: [{service: web, min: 4, max: 50}]
fleet: {web: {count: 4}}
steps:
  - {at: 10s, publish: policy.web, data: {min: 9, max: 50, owner: shadow, take_over: false}}
  - {at: 20s, publish: policy.web, data: {delete: true, owner: shadow, take_over: false}}
  - {at: 30s, expect: {web: {desired: 4, reason: steady}, rejected: 2}}
---
name: an owner changes its own policy, until a person takes it over
fleet: {web: {count: 1}}
steps:
  - {at: 0s, publish: policy.web, data: {min: 2, max: 50, owner: shadow, take_over: false}}
  - {at: 10s, publish: policy.web, data: {min: 3, max: 50, owner: shadow, take_over: false}}
  - {at: 10s, expect: {web: {desired: 3}, rejected: 0}}
  - {at: 20s, publish: policy.web, data: {min: 3, max: 50, by: ana}}
  - {at: 30s, publish: policy.web, data: {min: 9, max: 50, owner: shadow, take_over: false}}
  - {at: 30s, expect: {web: {desired: 3}, rejected: 1}}
---
name: a list says whose policies may be taken over
fleet: {web: {count: 1}}
steps:
  - {at: 0s, publish: policy.web, data: {min: 2, max: 50, owner: shadow}}
  - {at: 10s, publish: policy.web, data: {min: 5, max: 50, owner: resources, take_over: [git]}}
  - {at: 10s, expect: {web: {desired: 2}, rejected: 1}}
  - {at: 20s, publish: policy.web, data: {min: 5, max: 50, owner: resources, take_over: [git, shadow]}}
  - {at: 20s, expect: {web: {desired: 5}, rejected: 1}}
---
name: a deletion must be plain, and a condition needs an owner
policies: [{service: web, min: 4, max: 50}]
fleet: {web: {count: 4}}
steps:
  - {at: 1s, publish: policy.web, data: {delete: true, max: 9}}
  - {at: 1s, publish: policy.web, data: {delete: false}}
  - {at: 1s, publish: policy.web, data: {max: 9, take_over: false}}
  - {at: 1s, publish: policy.web, data: {by: ana}}
  - {at: 1s, expect: {web: {reason: steady}, rejected: 4}}
---
name: a later target inherits no override, planned or sent again
policies: [{service: web, min: 2, max: 50}]
fleet: {web: {count: 2}}
steps:
  - {at: 0s, publish: override.web, data: {pause: true}}
  - {at: 0s, publish: override.web, data: {min: 30, from: "2027-01-04T09:20:00Z", for: 1h}}
  - {at: 1m, publish: policy.web, data: {delete: true}}
  - {at: 2m, publish: override.web, data: {min: 30, from: "2027-01-04T09:20:00Z", time: "2027-01-04T09:00:00Z"}}
  - {at: 2m, publish: policy.web, data: {min: 3, max: 50}}
  - {at: 30m, expect: {web: {desired: 3, peak: 3}}}
---
name: a later target inherits no word from the platform that its workload is missing
policies: [{service: web, min: 2, max: 50}]
fleet: {web: {count: 2}}
steps:
  - {at: 10s, publish: scaling.web, data: {status: missing}}
  - {at: 1m, publish: policy.web, data: null}
  - {at: 2m, publish: policy.web, data: {min: 3, max: 50}}
  - {at: 2m, expect: {web: {desired: 3}}}
---
name: the count of a target that was deleted and went quiet is not that of a later one
policies: [{service: web, min: 2, max: 50}]
fleet: {web: {count: 20}}
steps:
  - {at: 30s, publish: policy.web, data: null}
  - {at: 2h, publish: policy.web, data: {min: 2, max: 5}}
  - {at: 2h, expect: {web: {reason: no_count, commands: 0}}}
---
name: deleting a pool lifts its groups' overrides, and a group cannot be deleted by itself
policies: [{pool: work, groups: [{name: std, resources: {cpu: 1000}, max: 10}]}]
fleet: {work/std: {count: 2}}
steps:
  - {at: 0s, publish: override.work/std, data: {pause: true}}
  - {at: 10s, publish: policy.work/std, data: {delete: true}}
  - {at: 10s, expect: {work/std: {reason: paused}, rejected: 1}}
  - {at: 20s, publish: policy.work, data: {delete: true}}
  - {at: 30s, publish: policy.work, data: {groups: [{name: std, resources: {cpu: 1000}, min: 4, max: 10}]}}
  - {at: 30s, expect: {work/std: {desired: 4}}}
---
name: a rename keeps the count and the cooldown, and samples under the old name count
policies: [{service: web, max: 50, up: {cooldown: 5m}, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 3}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 50}
  - {at: 1m, publish: rename.web, data: {to: shop/web}}
  - {at: 1m, publish: metric.web.rps, data: 90, every: 15s, until: 6m}
  - {at: 2m, publish: rename.web, data: {to: shop/web}}
  - {at: 4m, expect: {shop/web: {desired: 5, reason: cooldown}, rejected: 0}}
  - {at: 5m, expect: {shop/web: {desired: 9}, web: {commands: 1}}}
---
name: a rename to a name that is taken, of a group, or of nothing is rejected
policies:
  - {service: web, max: 50}
  - {service: api, max: 50}
  - {pool: work, groups: [{name: std, resources: {cpu: 1000}, max: 10}]}
  - {service: jobs/std, max: 50}
fleet: {web: {count: 1}}
steps:
  - {at: 1s, publish: rename.web, data: {to: api}}
  - {at: 1s, publish: rename.web, data: {to: work/std}}
  - {at: 1s, publish: rename.web, data: {to: web}}
  - {at: 1s, publish: rename.web, data: {to: _all}}
  - {at: 1s, publish: rename.work, data: {to: jobs}}
  - {at: 1s, publish: rename.work/std, data: {to: work/large}}
  - {at: 1s, publish: rename.nothing, data: {to: something}}
  - {at: 1s, expect: {web: {reason: steady}, rejected: 7}}
---
name: a policy sent again does not bring the old name back, and a new one takes it
policies: [{service: web, max: 50, checks: [{exact: {metric: wanted}}]}]
steps:
  - {at: 0s, publish: scaling.web, data: {status: observed, count: 1}}
  - {at: 1m, publish: rename.web, data: {to: front}}
  - {at: 2m, publish: policy.web, data: {max: 9, time: "2027-01-04T09:00:00Z"}}
  - {at: 2m, publish: metric.web.wanted, data: 4}
  - {at: 2m, expect: {front: {desired: 4}}}
  - {at: 3m, publish: policy.web, data: {max: 9}}
  - {at: 3m, publish: metric.web.wanted, data: 8}
  - {at: 3m, expect: {front: {desired: 4}, web: {reason: no_count}}}
---
name: where the platform changed names first, its latest count and tasks stand
policies: [{service: web, max: 50}]
fleet: {web: {count: 3}}
steps:
  - {at: 1m, publish: scaling.front, data: {status: observed, count: 2}}
  - {at: 1m, publish: inventory.front, data: {tasks: [{task: web-1, state: running}, {task: other, state: running}]}}
  - {at: 2m, publish: rename.web, data: {to: front}}
  - {at: 2m, expect: {front: {desired: 2, running: 2, commands: 0}}}
---
name: a service's policy that names a pool's old name is rejected
policies: [{pool: work, groups: [{name: std, resources: {cpu: 1000}, max: 10}]}]
fleet: {work/std: {count: 2}}
steps:
  - {at: 1s, publish: rename.work, data: {to: batch}}
  - {at: 2s, publish: policy.web, data: {max: 9, pool: work, resources: {cpu: 500}}}
  - {at: 2s, expect: {batch/std: {desired: 2, running: 2}, rejected: 1}}
---
name: a group's old name still leads to it after a while outside its pool's policy
policies: [{pool: work, groups: [{name: a, resources: {cpu: 1}, max: 9}, {name: b, resources: {cpu: 1}, max: 9}]}]
steps:
  - {at: 1s, publish: rename.work, data: {to: batch}}
  - {at: 2s, publish: policy.batch, data: {groups: [{name: a, resources: {cpu: 1}, max: 9}]}}
  - {at: 3s, publish: policy.batch, data: {groups: [{name: a, resources: {cpu: 1}, max: 9}, {name: b, resources: {cpu: 1}, max: 9}]}}
  - {at: 4s, publish: scaling.work/b, data: {status: observed, count: 4}}
  - {at: 4s, expect: {batch/b: {desired: 4}}}
