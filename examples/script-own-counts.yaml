# A script that returns the counts itself.
#
#     evenkeel test examples/script-own-counts.yaml

name: a script splits each order between spot and regular nodes
policies:
  - pool: main
    groups:
      - {name: spot, resources: {cpu: 4000}, cost: 1, max: 20, startup: 3m}
      - {name: regular, resources: {cpu: 4000}, cost: 3, max: 20, startup: 3m}
    evaluator:
      script: |
        let spot = groups.find(|group| group.name == "spot");
        let cpu = tasks.reduce(|sum, task| sum + task.resources.cpu * task.count, 0.0);
        let needed = ceiling(cpu / spot.resources.cpu).to_int();

        // Spot nodes can be taken away, so at most two in three are spot. `room` is 0 during a backoff.
        let cheap = min(needed * 2 / 3, spot.room);
        #{spot: cheap, regular: needed - cheap}
fleet: {main/spot: {count: 0, startup: 3m}, main/regular: {count: 0, startup: 3m}}
steps:
  - {at: 0s, publish: task.app, data: {task: "t{n}", state: pending, pool: main, resources: {cpu: 2000}}, times: 12}
  - {at: 10m, expect: {main/spot: {desired: 4, commands: 1}, main/regular: {desired: 2, commands: 1}}}
