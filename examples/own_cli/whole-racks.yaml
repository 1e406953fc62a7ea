# It passes only with the evaluator in own_cli.rs. The plain `evenkeel` orders one node.

name: one task orders a whole rack
policies:
  - pool: lab
    groups: [{name: blade, resources: {cpu: 8000}, max: 40, startup: 3m}]
fleet: {lab/blade: {count: 0, startup: 3m}}
steps:
  - {at: 0s, publish: task.build, data: {task: c1, state: pending, pool: lab, resources: {cpu: 2000}}}
  - {at: 1m, expect: {lab/blade: {desired: 4, commands: 1}}}
