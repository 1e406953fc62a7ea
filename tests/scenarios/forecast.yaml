# The forecast check, before it has any history to speak of and when its input misbehaves.

name: a forecast covers its first sample
policies: [{service: web, max: 100, checks: [{forecast: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 2}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 195}
  - {at: 0s, expect: {web: {desired: 20}}}
---
name: a constant load gives one count, but one sample gives no scale-in
policies: [{service: web, max: 500, startup: 1m, checks: [{forecast: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 300}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 1000, every: 15s, until: 2h}
  - {at: 1m, expect: {web: {commands: 0}}}
  - {at: 2h, expect: {web: {desired: 101, commands: 1}}}
---
name: a jump is met at once, and not overshot by much
policies: [{service: web, max: 500, startup: 1m, checks: [{forecast: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 11, startup: 1m}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 100, every: 15s, until: 1h}
  - {at: 1h15s, publish: metric.web.rps, data: 1000, every: 15s, until: 2h}
  - {at: 1h15s, expect: {web: {desired: {min: 100}}}}
  - {at: 2h, expect: {web: {desired: {min: 100, max: 106}, peak: {max: 130}}}}
---
name: a fall is followed once it has lasted
policies: [{service: web, max: 500, startup: 1m, checks: [{forecast: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 101}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 1000, every: 30s, until: 1h}
  - {at: 1h30s, publish: metric.web.rps, data: 100, every: 30s, until: 2h}
  - {at: 1h1m30s, expect: {web: {lowest: {min: 100}}}}
  - {at: 1h15m, expect: {web: {desired: {max: 15}}}}
  - {at: 2h, expect: {web: {lowest: {min: 10}, peak: {max: 105}}}}
---
name: one scrape that reads zero removes nothing
policies: [{service: web, max: 500, startup: 1m, checks: [{forecast: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 51}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 500, every: 30s, until: 1h}
  - {at: 1h30s, publish: metric.web.rps, data: 0}
  - {at: 1h1m, publish: metric.web.rps, data: 500, every: 30s, until: 90m}
  - {at: 90m, expect: {web: {lowest: {min: 50}}}}
---
name: an absurd sample orders ten times the count, and is then forgotten
policies: [{service: web, max: 200, startup: 1m, checks: [{forecast: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 11}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 100, every: 30s, until: 30m}
  - {at: 30m30s, publish: metric.web.rps, data: 1.0e+308}
  - {at: 30m30s, expect: {web: {desired: 110}}}
  - {at: 31m, publish: metric.web.rps, data: 100, every: 30s, until: 1h}
  - {at: 1h, expect: {web: {desired: {min: 10, max: 14}}}}
---
name: a blind forecast holds, and covers the first sample after the gap
policies: [{service: web, max: 100, startup: 1m, checks: [{forecast: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 11}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 100, every: 30s, until: 1h}
  - {at: 5h, expect: {web: {desired: 11, reason: no_data}}}
  - {at: 6h, publish: metric.web.rps, data: 300}
  - {at: 6h, expect: {web: {desired: {min: 30, max: 45}}}}
---
name: a quiet source blocks a forecast's scale-in
policies: [{service: web, max: 100, startup: 1m, checks: [{forecast: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 21}}
steps:
  - {at: 0s, publish: metric.web.rps, data: {value: 100, source: a}, every: 30s, until: 1h}
  - {at: 0s, publish: metric.web.rps, data: {value: 100, source: b}, every: 30s, until: 20m}
  - {at: 34m, expect: {web: {desired: {min: 20}, reason: no_data}}}
  - {at: 1h, expect: {web: {desired: {min: 10, max: 12}}}}
---
name: a task with no sample counts as full for a forecast's scale-in
policies: [{service: web, max: 100, startup: 1m, checks: [{forecast: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 4}}
steps:
  - {at: 0s, publish: metric.web.rps, data: {value: 2, source: web-1}, every: 30s, until: 20m}
  - {at: 20m, expect: {web: {desired: 4}}}
---
name: with a minimum of zero, an idle service stops and wakes
policies: [{service: web, min: 0, max: 100, startup: 1m, checks: [{forecast: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 6}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 50, every: 30s, until: 30m}
  - {at: 30m30s, publish: metric.web.rps, data: 0, every: 30s, until: 1h}
  - {at: 1h, expect: {web: {desired: 0}}}
  - {at: 1h30s, publish: metric.web.rps, data: 0.01}
  - {at: 1h30s, expect: {web: {desired: {min: 1}}}}
---
name: a timer's burst is met ahead, through an edited policy and an outage
policies: [{service: web, max: 100, startup: 1m, checks: [{forecast: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 5, startup: 1m}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 45, every: 1m, until: 8h}
  - {at: 0s, publish: metric.web.rps, data: 400, every: 15m, until: 8h}
  - at: 7h2m
    publish: policy.web
    data: {service: web, max: 90, startup: 1m, checks: [{forecast: {metric: rps, per_task: 20, risk: 0.02}}]}
  - {at: 7h3m30s, outage: 10s}
  - {at: 7h8m, expect: {web: {desired: {min: 3, max: 6}}}}
  - {at: 7h15m, expect: {web: {running: {min: 20, max: 28}}}}
---
name: a period to forget with a misspelt end is rejected
policies: [{service: web, max: 100, checks: [{forecast: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 2}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 15}
  - {at: 1m, publish: forecast.web, data: {forget: {from: "2027-01-01T00:00:00Z", untill: "2027-01-01T01:00:00Z"}}}
  - {at: 2m, expect: {rejected: 1}}
