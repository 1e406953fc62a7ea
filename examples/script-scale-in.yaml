# A script that chooses which nodes may go.
#
#     evenkeel test examples/script-scale-in.yaml

name: a script keeps the nodes with a warm cache, and lets the oldest of the others go first
policies:
  - pool: main
    groups:
      - {name: std, resources: {cpu: 4000}, min: 2, max: 20, startup: 3m}
    scale_in:
      script: |
        let cold = nodes.filter(|node| node.labels.cache != "warm");
        cold.sort(|a, b| sign(b.age - a.age));
        cold.map(|node| node.name)
steps:
  - {at: 0s, publish: inventory.main, data: {tasks: [], nodes: [{node: oldest, state: ready, labels: {cache: warm}}]}}
  - {at: 1m, publish: node.main, data: {node: older, state: ready}}
  - {at: 2m, publish: node.main, data: {node: newest, state: ready}}
  - {at: 2m, publish: scaling.main/std, data: {status: observed, count: 3}}
  - {at: 8m, expect: {main/std: {desired: 2, removed: [older]}}}
