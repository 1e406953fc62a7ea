# A script that edits the tasks and lets a built-in evaluator count the nodes.
#
#     evenkeel test examples/script-filter-and-merge.yaml

name: a script ignores scavengers, and keeps each sidecar with its worker
policies:
  - pool: main
    groups: [{name: std, resources: {cpu: 4000}, max: 20, startup: 3m}]
    evaluator:
      script: |
        // Scavengers run on leftover room, so they are worth no node.
        let rest = tasks.filter(|task| task.target != "scavenger");

        // A sidecar must share its worker's node, so the two are packed as one task.
        let sidecars = rest.drain(|task| task.target == "sidecar");
        for at in 0..rest.len() {
            if rest[at].target == "worker" && !sidecars.is_empty() {
                rest[at].resources.cpu += sidecars[0].resources.cpu;
            }
        }
        pack(rest)
fleet: {main/std: {count: 0, startup: 3m}}
steps:
  - {at: 0s, publish: task.scavenger, data: {task: "s{n}", state: pending, pool: main, resources: {cpu: 100}}, times: 90}
  - {at: 1m, expect: {main/std: {commands: 0}}}
  - {at: 2m, publish: task.worker, data: {task: "w{n}", state: pending, pool: main, resources: {cpu: 2000}}, times: 4}
  - {at: 2m, publish: task.sidecar, data: {task: "c{n}", state: pending, pool: main, resources: {cpu: 250}}, times: 4}
  # Apart, they would fit on three nodes.
  - {at: 10m, expect: {main/std: {desired: 4, commands: 1}}}
