# What tasks' own samples prove while tasks start, stop, fail or are full.

name: tasks that were unready before they were first heard of still count
policies: [{service: web, min: 2, max: 40, checks: [{average: {metric: cpu, target: 60}}]}]
steps:
  - {at: 0s, publish: scaling.web, data: {status: observed, count: 10}}
  - {at: 0s, publish: task.web, data: {task: "a{n}", state: starting, unready: true}, times: 10}
  - {at: 5s, publish: metric.web.cpu, data: {value: 90, source: "a{n}"}, times: 10}
  - {at: 5s, expect: {web: {desired: 15}}}
---
name: a total that falls in an outage removes nothing, nor at once when it is over
policies: [{service: web, max: 40, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 10}}
steps:
  - {at: 0s, publish: task.web, data: {task: "web-{n}", state: starting}, times: 6}
  - {at: 0s, publish: metric.web.rps, data: 20, every: 15s, until: 15m}
  - {at: 4m, expect: {web: {desired: 10, reason: unready}}}
  - {at: 9m, expect: {web: {desired: 10, reason: stalled}}}
  - {at: 10m, publish: task.web, data: {task: "web-{n}", state: running}, times: 6}
  - {at: 11m59s, expect: {web: {desired: 10}}}
  - {at: 12m, expect: {web: {desired: 2}}}
---
name: one unready task among many blocks no scale-in, and goes first
policies: [{service: web, max: 40, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 10}}
steps:
  - {at: 0s, publish: task.web, data: {task: web-3, state: starting}}
  - {at: 0s, publish: metric.web.rps, data: 90, every: 15s, until: 3m}
  - {at: 3m, expect: {web: {desired: 9, removed: [web-3]}}}
---
name: an empty queue scales in although every worker has crashed and is silent
policies:
  - {service: w, max: 9, checks: [{queue: {metric: backlog, per_task: 5}}, {average: {metric: cpu, target: 70}}]}
fleet: {w: {count: 4}}
steps:
  - {at: 0s, publish: metric.w.cpu, data: {value: 60, source: "w-{n}"}, times: 4}
  - {at: 0s, publish: metric.w.backlog, data: 0, every: 15s, until: 10m}
  - {at: 10s, publish: task.w, data: {task: "w-{n}", state: starting}, times: 4}
  - {at: 10m, expect: {w: {desired: 0}}}
---
name: tasks that crash soon after each start order no more
policies: [{service: web, min: 4, max: 40, checks: [{average: {metric: cpu, target: 50}}]}]
fleet: {web: {count: 0}}
steps:
  - {at: 20s, publish: task.web, data: {task: "web-{n}", state: starting}, times: 4}
  - {at: 25s, publish: metric.web.cpu, data: {value: 300, source: "web-{n}"}, times: 4}
  - {at: 60s, publish: task.web, data: {task: "web-{n}", state: running}, times: 4}
  - {at: 75s, publish: metric.web.cpu, data: {value: 300, source: "web-{n}"}, times: 4}
  - {at: 80s, publish: task.web, data: {task: "web-{n}", state: starting}, times: 4}
  - {at: 90s, publish: metric.web.cpu, data: {value: 300, source: "web-{n}"}, times: 4}
  - {at: 2m, expect: {web: {peak: 4}}}
---
name: new tasks that overload has left unready count in the end, but only beside full ones
policies:
  - {service: full, min: 6, max: 40, checks: [{average: {metric: cpu, target: 50, ceiling: 100}}]}
  - {service: calm, min: 6, max: 40, checks: [{average: {metric: cpu, target: 50, ceiling: 100}}]}
fleet: {full: {count: 0}, calm: {count: 0}}
steps:
  - {at: 20s, publish: task.full, data: {task: "full-{n}", state: starting}, times: 4}
  - {at: 20s, publish: task.calm, data: {task: "calm-{n}", state: starting}, times: 4}
  - {at: 130s, publish: metric.full.cpu, data: {value: 100, source: "full-{n}"}, times: 6}
  - {at: 135s, expect: {full: {peak: 6}}}
  - {at: 145s, publish: metric.full.cpu, data: {value: 100, source: "full-{n}"}, times: 6}
  - {at: 145s, publish: metric.calm.cpu, data: {value: 100, source: "calm-{n}"}, times: 4}
  - {at: 145s, publish: metric.calm.cpu, data: {value: 50, source: calm-5}}
  - {at: 145s, publish: metric.calm.cpu, data: {value: 50, source: calm-6}}
  - {at: 155s, expect: {full: {desired: 18}, calm: {peak: 6}}}
---
name: a new task that burns CPU past its warm-up counts for no more than the others
policies: [{service: web, min: 4, max: 40, checks: [{total: {metric: cpu, per_task: 700}}]}]
fleet: {web: {count: 3}}
steps:
  - {at: 60s, publish: metric.web.cpu, data: {value: 500, source: "web-{n}"}, times: 3}
  - {at: 60s, publish: metric.web.cpu, data: {value: 4000, source: web-4}}
  - {at: 90s, expect: {web: {peak: 4}}}
---
name: tasks at their ceiling hide load, and tasks with no ceiling do not
policies:
  - {service: limited, max: 40, checks: [{average: {metric: cpu, target: 80}}]}
  - {service: stated, max: 40, checks: [{average: {metric: cpu, target: 80, ceiling: 100}}]}
  - {service: free, max: 40, checks: [{average: {metric: cpu, target: 80}}]}
fleet: {limited: {count: 8, startup: 1m}, stated: {count: 8, startup: 1m}, free: {count: 8, startup: 1m}}
steps:
  - {at: 0s, publish: metric.limited.cpu, data: {value: 100, ceiling: 100, source: "limited-{n}"}, times: 8}
  - {at: 0s, publish: metric.stated.cpu, data: 100}
  - {at: 0s, publish: metric.free.cpu, data: {value: 100, source: "free-{n}"}, times: 8}
  - {at: 0s, expect: {limited: {desired: 11}, stated: {desired: 11}}}
  - {at: 15s, publish: metric.limited.cpu, data: {value: 100, ceiling: 100, source: "limited-{n}"}, times: 8}
  - {at: 15s, publish: metric.stated.cpu, data: 100}
  - {at: 50s, expect: {limited: {desired: 15}, stated: {desired: 15}, free: {desired: 10}}}
---
name: a scale-in does not feed on the load of the tasks that it stopped
policies:
  - {service: web, max: 40, down: {debounce: 0s, cooldown: 0s}, checks: [{total: {metric: rps, per_task: 10}}]}
fleet: {web: {count: 8}}
steps:
  - {at: 0s, publish: metric.web.rps, data: {value: 5, source: "web-{n}"}, times: 8}
  - {at: 15s, publish: metric.web.rps, data: {value: 10, source: "web-{n}"}, times: 4}
  - {at: 1m, expect: {web: {lowest: 4}}}
---
name: an average of tasks can follow the fullest or the emptiest
policies:
  - {service: a, max: 40, checks: [{average: {metric: cpu, target: 50, combine: max}}]}
  - {service: b, max: 40, checks: [{average: {metric: cpu, target: 50, combine: min}}]}
fleet: {a: {count: 2}, b: {count: 2}}
steps:
  - {at: 0s, publish: metric.a.cpu, data: {value: 75, source: a-1}}
  - {at: 0s, publish: metric.a.cpu, data: {value: 150, source: a-2}}
  - {at: 0s, publish: metric.b.cpu, data: {value: 75, source: b-1}}
  - {at: 0s, publish: metric.b.cpu, data: {value: 150, source: b-2}}
  - {at: 0s, expect: {a: {desired: 6}, b: {desired: 3}}}
---
name: an average that more tasks did not lower is followed again when it rises
policies: [{service: api, min: 2, max: 20, checks: [{average: {metric: memory, target: 80}}]}]
fleet: {api: {count: 2, startup: 20s}}
steps:
  - {at: 0s, publish: metric.api.memory, data: 88, every: 30s, until: 1h}
  - {at: 1h, expect: {api: {desired: 4, reason: futile}}}
  - {at: 1h30s, publish: metric.api.memory, data: 120}
  - {at: 1h30s, expect: {api: {desired: 6}}}
---
name: a percentage that stays at 100 is followed, though more tasks have not lowered it
policies: [{service: api, min: 2, max: 12, checks: [{average: {metric: cpu, target: 90}}]}]
fleet: {api: {count: 2, startup: 20s}}
steps:
  - {at: 0s, publish: metric.api.cpu, data: 100, every: 30s, until: 30m}
  - {at: 15s, publish: metric.api.cpu, data: 99.5, every: 30s, until: 30m}
  - {at: 30m, expect: {api: {desired: 12}}}
---
name: a wild sample in a window stays capped for as long as the window holds it
policies: [{service: web, max: 2000, checks: [{total: {metric: rps, per_task: 70, window: 5m, over: max}}]}]
fleet: {web: {count: 15}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 1000, every: 15s, until: 20m}
  - {at: 1m1s, publish: metric.web.rps, data: 1000000}
  - {at: 20m, expect: {web: {peak: 150, desired: 15}}}
---
name: a wild sample from one task, or of a backlog, is capped too
policies:
  - {service: web, max: 2000, checks: [{average: {metric: cpu, target: 50}}]}
  - {service: w, max: 2000, checks: [{queue: {metric: backlog, per_task: 10}}]}
fleet: {web: {count: 3}, w: {count: 2}}
steps:
  - {at: 0s, publish: metric.web.cpu, data: {value: 50, source: "web-{n}"}, times: 3}
  - {at: 0s, publish: metric.w.backlog, data: 20}
  - {at: 15s, publish: metric.web.cpu, data: {value: 900000, source: web-1}}
  - {at: 15s, publish: metric.w.backlog, data: 900000}
  - {at: 1m, expect: {web: {peak: 30}, w: {peak: 20}}}
---
name: a woken task that never becomes ready is given up in the end
policies: [{service: llm, min: 0, max: 4, checks: [{total: {metric: inflight, per_task: 8}}]}]
fleet: {llm: {count: 0, startup: 10h}}
steps:
  - {at: 0s, publish: metric.llm.inflight, data: 1}
  - {at: 15s, publish: metric.llm.inflight, data: 0, every: 15s, until: 20m}
  - {at: 4m, expect: {llm: {desired: 1, reason: waking}}}
  - {at: 14m, expect: {llm: {desired: 1, reason: stalled}}}
  - {at: 20m, expect: {llm: {desired: 0}}}
---
name: workers that take several items at once are kept by their concurrency
policies: [{service: w, max: 8, checks: [{queue: {metric: mail_backlog, per_task: 50, concurrency: 10}}]}]
fleet: {w: {count: 8}}
steps:
  - {at: 0s, publish: metric.w.mail_backlog, data: 0, every: 15s, until: 5m}
  - {at: 0s, publish: metric.w.mail_in_flight, data: 25, every: 15s, until: 5m}
  - {at: 5m, expect: {w: {desired: 3}}}
---
name: items in flight add no workers, but wake one where none is left
policies:
  - {service: a, max: 50, checks: [{queue: {metric: backlog, per_task: 20}}]}
  - {service: b, max: 50, checks: [{queue: {metric: backlog, per_task: 20}}]}
fleet: {a: {count: 2}, b: {count: 0}}
steps:
  - {at: 0s, publish: metric.a.backlog, data: 0}
  - {at: 0s, publish: metric.a.in_flight, data: 30}
  - {at: 0s, publish: metric.b.backlog, data: 0}
  - {at: 0s, publish: metric.b.in_flight, data: 30}
  - {at: 1m, expect: {a: {desired: 2}, b: {desired: 1}}}
---
name: arrivals are used unasked, and their absence blocks nothing
policies: [{service: w, max: 50, checks: [{queue: {metric: backlog, item_time: 1s, drain_within: 1m}}]}]
fleet: {w: {count: 1}}
steps:
  - {at: 0s, publish: metric.w.backlog, data: 0, every: 15s, until: 10m}
  - {at: 0s, publish: metric.w.arrivals, data: 20, every: 15s, until: 5m}
  - {at: 5m, expect: {w: {desired: 20, commands: 1}}}
  - {at: 10m, expect: {w: {desired: 0}}}
---
name: a queue gets no more workers than its source can feed
policies: [{service: w, max: 50, checks: [{queue: {metric: backlog, per_task: 10}}]}]
fleet: {w: {count: 1}}
steps:
  - {at: 0s, publish: metric.w.max_workers, data: 6}
  - {at: 0s, publish: metric.w.backlog, data: 400}
  - {at: 1m, expect: {w: {desired: 6, reason: futile}}}
---
name: a scale-in that is undone doubles the default debounce, and leaves a stated one alone
policies:
  - {service: a, max: 50, checks: [{total: {metric: rps, per_task: 10, stale_after: 1h}}]}
  - {service: b, max: 50, down: {debounce: 2m}, checks: [{total: {metric: rps, per_task: 10, stale_after: 1h}}]}
fleet: {a: {count: 10}, b: {count: 10}}
steps:
  - {at: 0s, publish: metric.a.rps, data: 50, every: 4m, until: 4m}
  - {at: 0s, publish: metric.b.rps, data: 50, every: 4m, until: 4m}
  - {at: 3m, publish: metric.a.rps, data: 100}
  - {at: 3m, publish: metric.b.rps, data: 100}
  - {at: 7m59s, expect: {a: {desired: 10}, b: {desired: 5}}}
  - {at: 8m, expect: {a: {desired: 5}}}
---
name: an average from while no task was running is not multiplied by those that it woke
policies: [{service: w, min: 0, max: 900, checks: [{average: {metric: waiting, target: 10}}]}]
fleet: {w: {count: 1, startup: 20s}}
steps:
  - {at: 0s, publish: metric.w.waiting, data: 0, every: 10s, until: 10m}
  - {at: 10m10s, publish: metric.w.waiting, data: 80}
  - {at: 10m40s, publish: metric.w.waiting, data: 90}
  - {at: 11m, expect: {w: {peak: 9}}}
---
name: tasks that started and failed while their connector was away still count
policies: [{service: web, min: 4, max: 40, checks: [{average: {metric: cpu, target: 50}}]}]
steps:
  - {at: 0s, publish: task.web, data: {task: "a{n}", state: starting}, times: 4}
  - {at: 10m, publish: task.web, data: {task: "a{n}", state: starting, unready: true}, times: 4}
  - {at: 10m, publish: metric.web.cpu, data: {value: 100, source: "a{n}"}, times: 4}
  - {at: 10m, expect: {web: {desired: 8}}}
---
name: a real rise that is confirmed does not release a wild sample in the same window
policies: [{service: web, max: 2000, checks: [{total: {metric: rps, per_task: 10, window: 5m, over: max}}]}]
fleet: {web: {count: 4}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 40, every: 15s, until: 2m}
  - {at: 1m1s, publish: metric.web.rps, data: 4000000000}
  - {at: 2m15s, publish: metric.web.rps, data: 200, every: 15s, until: 15m}
  - {at: 15m, expect: {web: {peak: 40, desired: 20}}}
