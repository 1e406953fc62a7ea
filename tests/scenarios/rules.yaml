# The edges of the service rules.

name: an average that stays high is believed once lag and timeout have passed
policies: [{service: web, max: 50, checks: [{average: {metric: load, target: 4}}]}]
fleet: {web: {count: 10, startup: 30s}}
steps:
  - {at: 0s, publish: metric.web.load, data: 6, every: 15s, until: 7m}
  - {at: 5m59s, expect: {web: {desired: 15}}}
  - {at: 6m, expect: {web: {desired: 23, commands: 2}}}
---
name: an average that moved and came back is a new measurement
policies: [{service: web, max: 50, checks: [{average: {metric: load, target: 4}}]}]
fleet: {web: {count: 10}}
steps:
  - {at: 0s, publish: metric.web.load, data: 6}
  - {at: 90s, publish: metric.web.load, data: 4}
  - {at: 2m, publish: metric.web.load, data: 6}
  - {at: 2m, expect: {web: {desired: 23}}}
---
name: an average measured before a scale-in does not cause another
policies:
  - {service: web, max: 50, down: {debounce: 0s, cooldown: 0s}, checks: [{average: {metric: load, target: 4}}]}
fleet: {web: {count: 20}}
steps:
  - {at: 0s, publish: metric.web.load, data: 2, every: 15s, until: 45s}
  - {at: 1m, publish: metric.web.load, data: 4, every: 15s, until: 5m}
  - {at: 5m, expect: {web: {lowest: 10, commands: 1}}}
---
name: tasks that are announced one by one were all there already
policies: [{service: web, max: 50, checks: [{average: {metric: load, target: 4}}]}]
steps:
  - {at: 0s, publish: task.web, data: {task: "t{n}", state: running}, every: 100ms, until: 900ms}
  - {at: 1s, publish: metric.web.load, data: 6}
  - {at: 1s, expect: {web: {desired: 15, reason: demand}}}
---
name: surge is not multiplied, during a rollout or just after it
policies: [{service: web, max: 50, checks: [{average: {metric: load, target: 4}}]}]
fleet: {web: {count: 4, version: v1}}
steps:
  - {at: 0s, publish: metric.web.load, data: 4, every: 15s, until: 10m}
  - {at: 10s, publish: task.web, data: {task: "new-{n}", state: running, version: v2}, times: 4}
  - {at: 4m, publish: task.web, data: {task: "web-{n}", state: stopped}, times: 4}
  - {at: 10m, expect: {web: {commands: 0, running: 4}}}
---
name: a rollout holds scale-in until it stalls
policies: [{service: web, max: 50, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 10, version: v1}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 40, every: 15s, until: 10m}
  - {at: 1m, publish: task.web, data: {task: new, state: starting, version: v2}}
  - {at: 3m, publish: task.web, data: {task: new, state: running}}
  - {at: 7m59s, expect: {web: {desired: 10, reason: rollout}}}
  - {at: 8m, expect: {web: {desired: 4}}}
---
name: desired follows the live tasks where no count is ever reported
policies: [{service: web, min: 3, max: 50}]
steps:
  - {at: 0s, publish: task.web, data: {task: first, state: running}}
  - {at: 1m, publish: task.web, data: {task: "t{n}", state: running}, times: 6}
  - {at: 5m59s, expect: {web: {desired: 3}}}
  - {at: 6m, expect: {web: {desired: 7, commands: 1}}}
---
name: a count that someone raised by hand gets a whole debounce
policies: [{service: web, max: 50, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 5}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 50, every: 15s, until: 10m}
  - {at: 5m, publish: scaling.web, data: {status: observed, count: 20}}
  - {at: 6m59s, expect: {web: {desired: 20, reason: debounce}}}
  - {at: 7m, expect: {web: {desired: 5}}}
---
name: a count from before an unanswered command is ignored
policies: [{service: web, max: 50, checks: [{total: {metric: rps, per_task: 10}}]}]
steps:
  - {at: 0s, publish: scaling.web, data: {status: observed, count: 5}}
  - {at: 0s, publish: metric.web.rps, data: 90}
  - {at: 10s, publish: scaling.web, data: {status: observed, count: 5, generation: 1}}
  - {at: 20s, expect: {web: {desired: 9, commands: 1}}}
---
name: the debounce window slides across commands
policies: [{service: web, max: 50, down: {cooldown: 0s}, checks: [{total: {metric: rps, per_task: 10, stale_after: 1h}}]}]
fleet: {web: {count: 20}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 150}
  - {at: 30s, publish: metric.web.rps, data: 80}
  - {at: 2m, expect: {web: {desired: 15}}}
  - {at: 2m30s, expect: {web: {desired: 8, commands: 2}}}
---
name: blind time restarts a scale-in's debounce
policies: [{service: web, max: 50, checks: [{total: {metric: rps, per_task: 10, stale_after: 30s}}]}]
fleet: {web: {count: 10}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 20, every: 15s, until: 1m}
  - {at: 1m45s, publish: metric.web.rps, data: 20, every: 15s, until: 5m}
  - {at: 3m44s, expect: {web: {desired: 10}}}
  - {at: 3m45s, expect: {web: {desired: 2}}}
---
name: a debounce runs on through an outage, and sees what happened in it
policies:
  - {service: calm, max: 50, checks: [{total: {metric: rps, per_task: 10}}]}
  - {service: spiky, max: 50, checks: [{total: {metric: rps, per_task: 10}}]}
fleet: {calm: {count: 10}, spiky: {count: 10}}
steps:
  - {at: 0s, publish: metric.calm.rps, data: 20, every: 15s, until: 10m}
  - {at: 0s, publish: metric.spiky.rps, data: 20, every: 15s, until: 10m}
  - {at: 1m, outage: 4m}
  - {at: 4m20s, publish: metric.spiky.rps, data: 400}
  - {at: 5m, expect: {calm: {desired: 2}, spiky: {desired: 10, reason: debounce}}}
  - {at: 6m30s, expect: {spiky: {desired: 2, peak: 10}}}
---
name: retries come after 5s, doubling to a minute
policies: [{service: web, min: 4, max: 50}]
fleet: {web: {count: 1, refuse_until: 1h}}
steps:
  - {at: 74s, expect: {web: {commands: 4, reason: backoff}}}
  - {at: 75s, expect: {web: {commands: 5}}}
  - {at: 3m15s, expect: {web: {commands: 7, desired: 1}}}
---
name: a failed scale-in does not delay a scale-out
policies: [{service: web, max: 50, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 10, refuse_until: 2m1s}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 20, every: 1m, until: 2m}
  - {at: 2m1s, publish: metric.web.rps, data: 200}
  - {at: 2m1s, expect: {web: {desired: 20}}}
---
name: a bound is met at once, and demand goes on from there at its own pace
policies:
  - {service: web, min: 10, max: 50, up: {step: 2, cooldown: 1m}, checks: [{total: {metric: rps, per_task: 10}}]}
fleet: {web: {count: 2}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 300}
  - {at: 0s, expect: {web: {desired: 10, reason: bounds}}}
  - {at: 1m, expect: {web: {desired: 12}}}
---
name: a lowered maximum takes busy tasks last, even while blind
policies: [{service: worker, max: 9, checks: [{queue: {metric: depth, per_task: 5}}]}]
fleet: {worker: {count: 4}}
steps:
  - {at: 0s, publish: task.worker, data: {task: "worker-{n}", busy: true}, times: 3}
  - {at: 1m, publish: policy.worker, data: {max: 2, checks: [{queue: {metric: depth, per_task: 5}}]}}
  - {at: 1m, expect: {worker: {desired: 2, removed: [worker-4, worker-3]}}}
---
name: spare is added to the checks, and does not make steps run away
policies:
  - {service: two, max: 50, spare: 2, checks: [{total: {metric: rps, per_task: 10}}]}
  - {service: tenth, max: 50, spare: 10%, checks: [{total: {metric: rps, per_task: 10}}]}
  - {service: stepped, max: 50, spare: 2, checks: [{steps: {metric: cpu, rules: [{above: 80, add: 2}]}}]}
fleet: {two: {count: 1}, tenth: {count: 1}, stepped: {count: 5}}
steps:
  - {at: 0s, publish: metric.two.rps, data: 100}
  - {at: 0s, publish: metric.tenth.rps, data: 100}
  - {at: 0s, publish: metric.stepped.cpu, data: 50}
  - {at: 1m, expect: {two: {desired: 12}, tenth: {desired: 11}, stepped: {commands: 0}}}
---
name: the fallback is a floor while a check is blind, and no longer
policies: [{service: web, max: 50, fallback: 8, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 3}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 30}
  - {at: 1m59s, expect: {web: {desired: 3}}}
  - {at: 2m, expect: {web: {desired: 8, reason: no_data}}}
  - {at: 5m, publish: metric.web.rps, data: 30, every: 15s, until: 7m}
  - {at: 7m, expect: {web: {desired: 3}}}
---
name: the farthest threshold gives the step, once for each new sample
policies:
  - {service: web, max: 50, checks: [{steps: {metric: cpu, rules: [{above: 70, add: 1}, {above: 90, add: 50%}]}}]}
fleet: {web: {count: 10, startup: 20s}}
steps:
  - {at: 0s, publish: metric.web.cpu, data: 95}
  - {at: 1m, expect: {web: {desired: 15}}}
  - {at: 61s, publish: metric.web.cpu, data: 75}
  - {at: 2m, expect: {web: {desired: 16, commands: 2}}}
---
name: a step is tried again after the timeout where tasks never come
policies: [{service: web, max: 50, checks: [{steps: {metric: cpu, rules: [{above: 80, add: 2}]}}]}]
fleet: {web: {count: 6, room: 6}}
steps:
  - {at: 0s, publish: metric.web.cpu, data: 95, every: 15s, until: 6m}
  - {at: 5m, expect: {web: {desired: 8}}}
  - {at: 5m15s, expect: {web: {desired: 10}}}
---
name: a schedule keeps local time across a change of clocks, and sleeps at weekends
start: 2027-03-26T12:00:00Z
policies:
  - service: web
    max: 50
    checks: [{schedule: {start: "0 9 * * MON-FRI", end: "0 18 * * *", timezone: Europe/Berlin, count: 10}}]
fleet: {web: {count: 1}}
steps:
  - {at: 4h59m, expect: {web: {desired: 10}}}
  - {at: 66h59m, expect: {web: {desired: 1, commands: 2}}}
  - {at: 67h, expect: {web: {desired: 10}}}
---
name: a schedule that starts in the hour that is skipped, or repeated, still runs once
start: 2027-03-27T12:00:00Z
policies:
  - service: web
    max: 50
    checks: [{schedule: {start: "30 2 28,31 3,10 *", end: "0 5 * * *", timezone: Europe/Berlin, count: 10}}]
fleet: {web: {count: 1}}
steps:
  - {at: 13h45m, expect: {web: {desired: 10}}}
  - {at: 16h, expect: {web: {desired: 1, commands: 2}}}
  - {at: 220d, expect: {web: {desired: 1, commands: 8}}}
---
name: a windowed mean forgets even a huge sample, and counts a late one
policies:
  - service: web
    max: 50
    down: {debounce: 0s, cooldown: 0s}
    checks: [{total: {metric: rps, per_task: 10, window: 1m, over: mean}}]
fleet: {web: {count: 1}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 1.0e+300}
  - {at: 50s, publish: metric.web.rps, data: 30}
  - {at: 1m, expect: {web: {desired: 3, peak: 50}}}
  - {at: 61s, publish: metric.web.rps, data: {value: 70, time: "2027-01-04T09:00:40Z"}}
  - {at: 61s, expect: {web: {desired: 5}}}
---
name: a stopped task's sample stops counting, and blocks nothing
policies: [{service: web, max: 50, checks: [{total: {metric: jobs, per_task: 10}}]}]
fleet: {web: {count: 3}}
steps:
  - {at: 0s, publish: metric.web.jobs, data: {value: 20, source: web-3}}
  - {at: 0s, publish: metric.web.jobs, data: {value: 5, source: web-1}, every: 15s, until: 3m}
  - {at: 0s, publish: metric.web.jobs, data: {value: 5, source: web-2}, every: 15s, until: 3m}
  - {at: 10s, publish: task.web, data: {task: web-3, state: stopped}}
  - {at: 20s, publish: metric.web.jobs, data: {value: 900, source: web-3}}
  - {at: 2m10s, expect: {web: {desired: 1, peak: 3}}}
---
name: a quiet source is forgotten in the end
policies: [{service: web, max: 80, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 20}}
steps:
  - {at: 0s, publish: metric.web.rps, data: {value: 100, source: east}, every: 15s, until: 20m}
  - {at: 0s, publish: metric.web.rps, data: {value: 100, source: west}}
  - {at: 14m59s, expect: {web: {desired: 20, reason: no_data}}}
  - {at: 17m, expect: {web: {desired: 10}}}
---
name: an inventory in parts omits nothing until it is whole, and newer news outranks it
policies: [{service: web, max: 50}]
steps:
  - {at: 0s, publish: task.web, data: {task: "t{n}", state: running}, times: 4}
  - {at: 70s, publish: task.web, data: {task: t4, state: running}}
  - at: 80s
    publish: inventory.web
    data: {time: "2027-01-04T09:01:00Z", snapshot: s, part: 2, parts: 2, tasks: [{task: t1, state: running}]}
    times: 2
  - {at: 80s, expect: {web: {running: 4}}}
  - at: 81s
    publish: inventory.web
    data: {time: "2027-01-04T09:01:00Z", snapshot: s, part: 1, parts: 2, tasks: [{task: t2, state: running}]}
  - {at: 82s, publish: task.web, data: {task: t3, state: running, time: "2027-01-04T09:00:30Z"}}
  - {at: 82s, expect: {web: {running: 3}}}
  - {at: 83s, publish: task.web, data: {task: t3, state: running}}
  - {at: 83s, expect: {web: {running: 4}}}
---
name: an override's count outranks a pause, which outranks the bounds
policies: [{service: a, max: 50}, {service: b, min: 5, max: 50}]
fleet: {a: {count: 2}, b: {count: 2}}
steps:
  - {at: 0s, publish: override._all, data: {pause: true}}
  - {at: 0s, publish: override.a, data: {count: 7}}
  - {at: 1m, expect: {a: {desired: 7}, b: {desired: 2, reason: paused}}}
  - {at: 2m, publish: override._all, data: null}
  - {at: 2m, expect: {b: {desired: 5}}}
---
name: an override's bound outranks the policy's, and an older override does not replace it
policies: [{service: web, min: 5, max: 10}]
fleet: {web: {count: 6}}
steps:
  - {at: 1m, publish: override.web, data: {min: 20}}
  - {at: 2m, publish: override.web, data: {max: 2, time: "2027-01-04T09:00:30Z"}}
  - {at: 2m, expect: {web: {desired: 20}}}
  - {at: 3m, publish: override.web, data: {max: 2}}
  - {at: 3m, expect: {web: {desired: 2}}}
---
name: up_only never scales in
policies: [{service: web, max: 8, mode: up_only, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 10}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 10, every: 1m, until: 10m}
  - {at: 10m, expect: {web: {commands: 0, reason: up_only}}}
---
name: shadow mode sends nothing, and leaving it ends its cooldowns
policies: [{service: web, max: 50, mode: shadow, up: {cooldown: 1h}, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 3}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 90, every: 15s, until: 2m}
  - {at: 59s, expect: {web: {desired: 3, commands: 0, reason: shadow}}}
  - {at: 1m, publish: policy.web, data: {max: 50, up: {cooldown: 1h}, checks: [{total: {metric: rps, per_task: 10}}]}}
  - {at: 1m, expect: {web: {desired: 9}}}
---
name: removing a policy sends no command
policies: [{service: web, max: 50, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 10}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 10, every: 15s, until: 10m}
  - {at: 1m, publish: policy.web, data: null}
  - {at: 10m, expect: {web: {desired: 10, commands: 0}}}
---
name: a step is not repeated on an old sample, from another source or in a window
policies:
  - {service: sourced, max: 50, checks: [{steps: {metric: cpu, rules: [{above: 80, add: 2}]}}]}
  - {service: windowed, max: 50, checks: [{steps: {metric: cpu, window: 5m, over: max, rules: [{above: 80, add: 2}]}}]}
fleet: {sourced: {count: 5}, windowed: {count: 5}}
steps:
  - {at: 0s, publish: metric.sourced.cpu, data: {value: 90, source: a}}
  - {at: 0s, publish: metric.sourced.cpu, data: {value: 50, source: b}, every: 15s, until: 1m}
  - {at: 0s, publish: metric.windowed.cpu, data: 90}
  - {at: 15s, publish: metric.windowed.cpu, data: 50, every: 15s, until: 6m}
  - {at: 1m, expect: {sourced: {desired: 7}}}
  - {at: 70s, publish: metric.sourced.cpu, data: {value: 90, source: a}}
  - {at: 6m, expect: {sourced: {desired: 9}, windowed: {peak: 7}}}
---
name: an operator's count does not wait for another command's retry
policies: [{service: web, min: 4, max: 50}]
fleet: {web: {count: 1, refuse_until: 80s}}
steps:
  - {at: 81s, publish: override.web, data: {count: 20}}
  - {at: 81s, expect: {web: {desired: 20}}}
---
name: a revision that came too late does not win when it is sent again
policies: [{service: web, max: 9}]
steps:
  - {at: 10s, publish: task.web, data: {task: a, state: running}}
  - {at: 11s, publish: task.web, data: {task: a, state: stopping, revision: 3, time: "2027-01-04T09:00:05Z"}}
  - {at: 12s, publish: task.web, data: {task: a, state: running, revision: 1}}
  - {at: 13s, publish: task.web, data: {task: a, state: stopping, revision: 3, time: "2027-01-04T09:00:05Z"}}
  - {at: 13s, expect: {web: {running: 1}}}
