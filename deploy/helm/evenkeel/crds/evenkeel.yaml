apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: scalingpolicies.evenkeel.io
spec:
  group: evenkeel.io
  scope: Namespaced
  names:
    kind: ScalingPolicy
    plural: scalingpolicies
    singular: scalingpolicy
    categories:
    - evenkeel
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Workload
      type: string
      jsonPath: .spec.workload.name
    - name: Scaled by
      type: string
      jsonPath: .status.scaledBy
    - name: Mode
      type: string
      jsonPath: .spec.mode
    - name: Desired
      type: integer
      jsonPath: .status.desired
    - name: Running
      type: integer
      jsonPath: .status.running
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Explanation
      type: string
      jsonPath: .status.explanation
      priority: 1
    schema:
      openAPIV3Schema:
        description: How to scale a service, or a queue's workers.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              min:
                type: integer
                description: "The fewest tasks. Default: 1, or 0 with a queue check."
              max:
                type: integer
                description: The most tasks.
              checks:
                type: array
                items:
                  type: object
                  minProperties: 1
                  maxProperties: 1
                  properties:
                    total:
                      type: object
                      properties:
                        metric:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The last part of the subject `metric.<target>.<name>`.
                        per_task:
                          type: number
                          description: What one task should carry.
                        window:
                          x-kubernetes-preserve-unknown-fields: true
                          description: How far back `over` looks in each source's samples.
                        over:
                          type: string
                          description: "What to take from the window. Default: last."
                          enum:
                          - last
                          - mean
                          - max
                        combine:
                          type: string
                          description: "How to join the sources. Default: sum for total, queue and forecast, else max."
                          enum:
                          - sum
                          - max
                          - min
                          - mean
                        stale_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "The age at which a sample stops counting. Default: 2m."
                        forget_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How long a quiet source blocks scale-in. Default: 15m."
                        ceiling:
                          type: number
                          description: "The most that a source could report, such as 100 for CPU. Default: each sample's own `ceiling`."
                        tolerance:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How far off its target it may be and still keep the count: `10%`, or `{up: 5%, down: 20%}`."
                        step:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How far from the present count it may ask to go: `2`, or `{up: 10, down: 1}`."
                        max:
                          type: integer
                          description: The most tasks that it may ask for.
                        group:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Among the checks of one group, one that would keep the count gives way to one that would not.
                        during:
                          type: object
                          properties:
                            start:
                              type: string
                              description: a cron time such as "0 8 * * MON-FRI"
                            end:
                              type: string
                              description: a cron time such as "0 8 * * MON-FRI"
                            timezone:
                              type: string
                              description: "An IANA name such as Europe/Lisbon. Default: UTC."
                          description: "When it has a say. Default: always."
                          required:
                          - start
                          - end
                        activation:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "The value above which it keeps a service with `idle_after` awake, or `never`. Default: 0."
                      description: A total, divided by what one task should carry.
                      required:
                      - metric
                      - per_task
                    average:
                      type: object
                      properties:
                        metric:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The last part of the subject `metric.<target>.<name>`.
                        target:
                          type: number
                          description: The value to keep it at.
                        lag:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How long before its `time` a sample may have been measured. Default: 1m."
                        plus:
                          x-kubernetes-preserve-unknown-fields: true
                          description: A second metric, which is added to the first.
                        window:
                          x-kubernetes-preserve-unknown-fields: true
                          description: How far back `over` looks in each source's samples.
                        over:
                          type: string
                          description: "What to take from the window. Default: last."
                          enum:
                          - last
                          - mean
                          - max
                        combine:
                          type: string
                          description: "How to join the sources. Default: sum for total, queue and forecast, else max."
                          enum:
                          - sum
                          - max
                          - min
                          - mean
                        stale_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "The age at which a sample stops counting. Default: 2m."
                        forget_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How long a quiet source blocks scale-in. Default: 15m."
                        ceiling:
                          type: number
                          description: "The most that a source could report, such as 100 for CPU. Default: each sample's own `ceiling`."
                        tolerance:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How far off its target it may be and still keep the count: `10%`, or `{up: 5%, down: 20%}`."
                        step:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How far from the present count it may ask to go: `2`, or `{up: 10, down: 1}`."
                        max:
                          type: integer
                          description: The most tasks that it may ask for.
                        group:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Among the checks of one group, one that would keep the count gives way to one that would not.
                        during:
                          type: object
                          properties:
                            start:
                              type: string
                              description: a cron time such as "0 8 * * MON-FRI"
                            end:
                              type: string
                              description: a cron time such as "0 8 * * MON-FRI"
                            timezone:
                              type: string
                              description: "An IANA name such as Europe/Lisbon. Default: UTC."
                          description: "When it has a say. Default: always."
                          required:
                          - start
                          - end
                        activation:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "The value above which it keeps a service with `idle_after` awake, or `never`. Default: 0."
                      description: A number that is already divided by a count, such as mean CPU.
                      required:
                      - metric
                      - target
                    exact:
                      type: object
                      properties:
                        metric:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The last part of the subject `metric.<target>.<name>`.
                        round:
                          type: string
                          description: "Which way a fraction goes. Default: up."
                          enum:
                          - up
                          - down
                        window:
                          x-kubernetes-preserve-unknown-fields: true
                          description: How far back `over` looks in each source's samples.
                        over:
                          type: string
                          description: "What to take from the window. Default: last."
                          enum:
                          - last
                          - mean
                          - max
                        combine:
                          type: string
                          description: "How to join the sources. Default: sum for total, queue and forecast, else max."
                          enum:
                          - sum
                          - max
                          - min
                          - mean
                        stale_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "The age at which a sample stops counting. Default: 2m."
                        forget_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How long a quiet source blocks scale-in. Default: 15m."
                        ceiling:
                          type: number
                          description: "The most that a source could report, such as 100 for CPU. Default: each sample's own `ceiling`."
                        tolerance:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How far off its target it may be and still keep the count: `10%`, or `{up: 5%, down: 20%}`."
                        step:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How far from the present count it may ask to go: `2`, or `{up: 10, down: 1}`."
                        max:
                          type: integer
                          description: The most tasks that it may ask for.
                        group:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Among the checks of one group, one that would keep the count gives way to one that would not.
                        during:
                          type: object
                          properties:
                            start:
                              type: string
                              description: a cron time such as "0 8 * * MON-FRI"
                            end:
                              type: string
                              description: a cron time such as "0 8 * * MON-FRI"
                            timezone:
                              type: string
                              description: "An IANA name such as Europe/Lisbon. Default: UTC."
                          description: "When it has a say. Default: always."
                          required:
                          - start
                          - end
                        activation:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "The value above which it keeps a service with `idle_after` awake, or `never`. Default: 0."
                      description: A metric that is the count itself.
                      required:
                      - metric
                    queue:
                      type: object
                      properties:
                        metric:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The last part of the subject `metric.<target>.<name>`.
                        per_task:
                          type: number
                          description: The backlog that one worker should have.
                        item_time:
                          x-kubernetes-preserve-unknown-fields: true
                          description: How long one worker takes over one item.
                        drain_within:
                          x-kubernetes-preserve-unknown-fields: true
                          description: How soon the backlog should be gone.
                        arrivals:
                          x-kubernetes-preserve-unknown-fields: true
                          description: A metric of items arriving a second.
                        in_flight:
                          x-kubernetes-preserve-unknown-fields: true
                          description: A metric of items being worked on, which is added to the backlog.
                        concurrency:
                          type: number
                          description: "How many items one worker has in flight at once. Default: 1."
                        forecast:
                          type: boolean
                          description: "Forecast the arrivals. Give `drain_within`, and `arrivals` or `item_time`: the other is learned."
                        risk:
                          type: number
                          description: "With `forecast`, the accepted share of time in which the backlog grows. Default: 0.1."
                        timezone:
                          type: string
                          description: "The clock that daily and weekly cycles follow, such as Europe/Lisbon. Default: UTC."
                        window:
                          x-kubernetes-preserve-unknown-fields: true
                          description: How far back `over` looks in each source's samples.
                        over:
                          type: string
                          description: "What to take from the window. Default: last."
                          enum:
                          - last
                          - mean
                          - max
                        combine:
                          type: string
                          description: "How to join the sources. Default: sum for total, queue and forecast, else max."
                          enum:
                          - sum
                          - max
                          - min
                          - mean
                        stale_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "The age at which a sample stops counting. Default: 2m."
                        forget_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How long a quiet source blocks scale-in. Default: 15m."
                        ceiling:
                          type: number
                          description: "The most that a source could report, such as 100 for CPU. Default: each sample's own `ceiling`."
                        tolerance:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How far off its target it may be and still keep the count: `10%`, or `{up: 5%, down: 20%}`."
                        step:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How far from the present count it may ask to go: `2`, or `{up: 10, down: 1}`."
                        max:
                          type: integer
                          description: The most tasks that it may ask for.
                        group:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Among the checks of one group, one that would keep the count gives way to one that would not.
                        during:
                          type: object
                          properties:
                            start:
                              type: string
                              description: a cron time such as "0 8 * * MON-FRI"
                            end:
                              type: string
                              description: a cron time such as "0 8 * * MON-FRI"
                            timezone:
                              type: string
                              description: "An IANA name such as Europe/Lisbon. Default: UTC."
                          description: "When it has a say. Default: always."
                          required:
                          - start
                          - end
                        activation:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "The value above which it keeps a service with `idle_after` awake, or `never`. Default: 0."
                      description: A backlog. Give `per_task`, or `item_time` and `drain_within`.
                      required:
                      - metric
                    steps:
                      type: object
                      properties:
                        metric:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The last part of the subject `metric.<target>.<name>`.
                        rules:
                          type: array
                          items:
                            type: object
                            properties:
                              above:
                                type: number
                                description: a number that is not negative
                              at_least:
                                type: number
                                description: As `above`, and a value equal to it matches too.
                              below:
                                type: number
                                description: a number that is not negative
                              add:
                                x-kubernetes-int-or-string: true
                                description: "`2`, `-1` or `-10%`."
                              to:
                                type: integer
                                description: The count to go to, in place of `add`.
                            description: A step to take while the value is above or below a threshold, or between two.
                        otherwise:
                          type: string
                          enum:
                          - hold
                          description: "With `hold`, it keeps the count while no rule matches. Default: it then has no opinion."
                        round:
                          type: string
                          description: "Which way the count after a percentage goes. Default: towards the present count, by at least one task."
                          enum:
                          - up
                          - down
                        window:
                          x-kubernetes-preserve-unknown-fields: true
                          description: How far back `over` looks in each source's samples.
                        over:
                          type: string
                          description: "What to take from the window. Default: last."
                          enum:
                          - last
                          - mean
                          - max
                        combine:
                          type: string
                          description: "How to join the sources. Default: sum for total, queue and forecast, else max."
                          enum:
                          - sum
                          - max
                          - min
                          - mean
                        stale_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "The age at which a sample stops counting. Default: 2m."
                        forget_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How long a quiet source blocks scale-in. Default: 15m."
                        ceiling:
                          type: number
                          description: "The most that a source could report, such as 100 for CPU. Default: each sample's own `ceiling`."
                        tolerance:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How far off its target it may be and still keep the count: `10%`, or `{up: 5%, down: 20%}`."
                        step:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How far from the present count it may ask to go: `2`, or `{up: 10, down: 1}`."
                        max:
                          type: integer
                          description: The most tasks that it may ask for.
                        group:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Among the checks of one group, one that would keep the count gives way to one that would not.
                        during:
                          type: object
                          properties:
                            start:
                              type: string
                              description: a cron time such as "0 8 * * MON-FRI"
                            end:
                              type: string
                              description: a cron time such as "0 8 * * MON-FRI"
                            timezone:
                              type: string
                              description: "An IANA name such as Europe/Lisbon. Default: UTC."
                          description: "When it has a say. Default: always."
                          required:
                          - start
                          - end
                        activation:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "The value above which it keeps a service with `idle_after` awake, or `never`. Default: 0."
                      description: Thresholds that add or remove tasks.
                      required:
                      - metric
                      - rules
                    schedule:
                      type: object
                      properties:
                        start:
                          type: string
                          description: a cron time such as "0 8 * * MON-FRI"
                        end:
                          type: string
                          description: a cron time such as "0 8 * * MON-FRI"
                        timezone:
                          type: string
                          description: "An IANA name such as Europe/Lisbon. Default: UTC."
                        count:
                          type: integer
                          description: a whole number that is not negative
                        otherwise:
                          type: string
                          enum:
                          - hold
                          description: "With `hold`, a policy of schedules alone keeps its count while none is on. Default: it goes to `min`."
                        look_ahead:
                          type: boolean
                          description: "Read the times as KEDA does: on while the next `end` comes before the next `start`."
                      description: A count between two cron times.
                      required:
                      - start
                      - end
                      - count
                    forecast:
                      type: object
                      properties:
                        metric:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The last part of the subject `metric.<target>.<name>`.
                        per_task:
                          type: number
                          description: All that one task can carry.
                        risk:
                          type: number
                          description: "The accepted share of time above capacity. Default: 0.01."
                        timezone:
                          type: string
                          description: "The clock that daily and weekly cycles follow, such as Europe/Lisbon. Default: UTC."
                        window:
                          x-kubernetes-preserve-unknown-fields: true
                          description: How far back `over` looks in each source's samples.
                        over:
                          type: string
                          description: "What to take from the window. Default: last."
                          enum:
                          - last
                          - mean
                          - max
                        combine:
                          type: string
                          description: "How to join the sources. Default: sum for total, queue and forecast, else max."
                          enum:
                          - sum
                          - max
                          - min
                          - mean
                        stale_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "The age at which a sample stops counting. Default: 2m."
                        forget_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How long a quiet source blocks scale-in. Default: 15m."
                        ceiling:
                          type: number
                          description: "The most that a source could report, such as 100 for CPU. Default: each sample's own `ceiling`."
                        tolerance:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How far off its target it may be and still keep the count: `10%`, or `{up: 5%, down: 20%}`."
                        step:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How far from the present count it may ask to go: `2`, or `{up: 10, down: 1}`."
                        max:
                          type: integer
                          description: The most tasks that it may ask for.
                        group:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Among the checks of one group, one that would keep the count gives way to one that would not.
                        during:
                          type: object
                          properties:
                            start:
                              type: string
                              description: a cron time such as "0 8 * * MON-FRI"
                            end:
                              type: string
                              description: a cron time such as "0 8 * * MON-FRI"
                            timezone:
                              type: string
                              description: "An IANA name such as Europe/Lisbon. Default: UTC."
                          description: "When it has a say. Default: always."
                          required:
                          - start
                          - end
                        activation:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "The value above which it keeps a service with `idle_after` awake, or `never`. Default: 0."
                      description: Learns the load's trend, cycles and noise, and stays ahead of it.
                      required:
                      - metric
                      - per_task
                    latency:
                      type: object
                      properties:
                        metric:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The last part of the subject `metric.<target>.<name>`.
                        target:
                          type: number
                          description: The objective, in the metric's unit.
                        load:
                          x-kubernetes-preserve-unknown-fields: true
                          description: A metric of the total load, such as requests a second.
                        lag:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How long before its `time` a latency may have been measured. Default: 1m."
                        risk:
                          type: number
                          description: "The accepted share of time with more load than the tasks can carry. Default: 0.01."
                        timezone:
                          type: string
                          description: "The clock that daily and weekly cycles follow, such as Europe/Lisbon. Default: UTC."
                        window:
                          x-kubernetes-preserve-unknown-fields: true
                          description: How far back `over` looks in each source's samples.
                        over:
                          type: string
                          description: "What to take from the window. Default: last."
                          enum:
                          - last
                          - mean
                          - max
                        combine:
                          type: string
                          description: "How to join the sources. Default: sum for total, queue and forecast, else max."
                          enum:
                          - sum
                          - max
                          - min
                          - mean
                        stale_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "The age at which a sample stops counting. Default: 2m."
                        forget_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How long a quiet source blocks scale-in. Default: 15m."
                        ceiling:
                          type: number
                          description: "The most that a source could report, such as 100 for CPU. Default: each sample's own `ceiling`."
                        tolerance:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How far off its target it may be and still keep the count: `10%`, or `{up: 5%, down: 20%}`."
                        step:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "How far from the present count it may ask to go: `2`, or `{up: 10, down: 1}`."
                        max:
                          type: integer
                          description: The most tasks that it may ask for.
                        group:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Among the checks of one group, one that would keep the count gives way to one that would not.
                        during:
                          type: object
                          properties:
                            start:
                              type: string
                              description: a cron time such as "0 8 * * MON-FRI"
                            end:
                              type: string
                              description: a cron time such as "0 8 * * MON-FRI"
                            timezone:
                              type: string
                              description: "An IANA name such as Europe/Lisbon. Default: UTC."
                          description: "When it has a say. Default: always."
                          required:
                          - start
                          - end
                        activation:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "The value above which it keeps a service with `idle_after` awake, or `never`. Default: 0."
                      description: Keeps a latency under an objective, by learning the load that one task can carry within it.
                      required:
                      - metric
                      - target
                      - load
                  description: One way to arrive at a count.
                description: Each check gives a count, and the highest wins.
              up:
                type: object
                properties:
                  debounce:
                    x-kubernetes-preserve-unknown-fields: true
                    description: How long the wanted count must stay on this side of `desired` before a command.
                  cooldown:
                    x-kubernetes-preserve-unknown-fields: true
                    description: How long after a command the next in this direction must wait.
                  step:
                    x-kubernetes-int-or-string: true
                    description: "The most that one command may add or remove: `4` or `50%`."
                  limits:
                    type: array
                    items:
                      type: object
                      properties:
                        change:
                          x-kubernetes-int-or-string: true
                          description: "`4`, or `50%` of the count at the start of the period, rounded up."
                        per:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The length of the period.
                      description: A budget of change for any period of some length.
                      required:
                      - change
                      - per
                    description: The most that all the commands of a period may add or remove together.
                  select:
                    type: string
                    enum:
                    - max
                    - min
                    description: "Which of several limits applies. Default: max, the one that allows most."
                  enabled:
                    type: boolean
                    description: With `false`, the checks never move the count this way. Bounds and overrides still do.
                description: "Scaling out. Default: no debounce, and a cooldown of 5s."
              down:
                type: object
                properties:
                  debounce:
                    x-kubernetes-preserve-unknown-fields: true
                    description: How long the wanted count must stay on this side of `desired` before a command.
                  cooldown:
                    x-kubernetes-preserve-unknown-fields: true
                    description: How long after a command the next in this direction must wait.
                  step:
                    x-kubernetes-int-or-string: true
                    description: "The most that one command may add or remove: `4` or `50%`."
                  limits:
                    type: array
                    items:
                      type: object
                      properties:
                        change:
                          x-kubernetes-int-or-string: true
                          description: "`4`, or `50%` of the count at the start of the period, rounded up."
                        per:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The length of the period.
                      description: A budget of change for any period of some length.
                      required:
                      - change
                      - per
                    description: The most that all the commands of a period may add or remove together.
                  select:
                    type: string
                    enum:
                    - max
                    - min
                    description: "Which of several limits applies. Default: max, the one that allows most."
                  enabled:
                    type: boolean
                    description: With `false`, the checks never move the count this way. Bounds and overrides still do.
                description: "Scaling in. Default: a debounce of 2m and a cooldown of 1m; neither with a forecast check."
              timeout:
                x-kubernetes-preserve-unknown-fields: true
                description: "How long to wait for a change or a rollout to take effect. Default: 5m."
              mode:
                type: string
                enum:
                - active
                - up_only
                - shadow
                default: active
              startup:
                x-kubernetes-preserve-unknown-fields: true
                description: "How long a new task takes to be running. Default: learned from task events."
              warmup:
                x-kubernetes-preserve-unknown-fields: true
                description: "How long a new task's own samples are set aside. Default: 30s, for a task that was seen to start."
              spare:
                x-kubernetes-int-or-string: true
                description: "Headroom above the checks: `2` or `10%`."
              fallback:
                type: integer
                description: A floor while a check is blind.
              idle_after:
                x-kubernetes-preserve-unknown-fields: true
                description: Go to zero, whatever `min` is, once no check has been active for this long.
              pool:
                x-kubernetes-preserve-unknown-fields: true
                description: The pool that the tasks run in.
              resources:
                type: object
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  description: an amount such as 500, 500m or 512Mi
                description: What each task needs.
              requires:
                type: object
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  description: a short line of text
                description: The labels that a task's node must have.
              weight:
                type: number
                description: "This service's claim on a full pool, relative to others. Default: 1."
              workload:
                type: object
                properties:
                  name:
                    type: string
                  kind:
                    type: string
                    description: "Default: Deployment."
                  api_version:
                    type: string
                    description: For any kind but Deployment, StatefulSet and ReplicaSet.
                description: The workload to scale, in the policy's own namespace.
                required:
                - name
              sources:
                description: Where its metrics come from. Pods' CPU and memory need no source.
                type: array
                maxItems: 20
                items:
                  type: object
                  minProperties: 1
                  maxProperties: 1
                  properties:
                    adapter:
                      type: object
                      properties:
                        metric:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "a name of letters, digits and _ - / :"
                        api:
                          type: string
                          enum:
                          - custom
                          - external
                        path:
                          type: string
                          description: What follows `namespaces/<namespace>/` in its URL.
                      description: A metric that an adapter serves to HPAs.
                      required:
                      - metric
                      - api
                      - path
                    prometheus:
                      type: object
                      properties:
                        url:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The server. The connector's `allowed_addresses` must have it.
                        access:
                          type: object
                          properties:
                            token:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            headers:
                              type: object
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                                description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            tls:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Asks for TLS where the address has no scheme to say so.
                            insecure:
                              type: boolean
                              description: Accepts any certificate of the server's.
                            ca:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The certificates to trust, in PEM.
                            cert:
                              x-kubernetes-preserve-unknown-fields: true
                              description: A client certificate, in PEM.
                            key:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Its key, in PEM.
                            sasl:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Kafka's mechanism.
                            sentinel_username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The login of Redis's sentinels, which is not that of its data.
                            sentinel_password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            aws:
                              type: object
                              properties:
                                region:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                access_key_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                secret_access_key:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                session_token:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                role_arn:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: A role to assume with those credentials.
                                external_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                              description: With no key here, AWS's standard chain finds the credentials.
                            oauth:
                              type: object
                              properties:
                                token_url:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                scopes:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Separated by commas.
                                extensions:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Such as `logicalCluster=a,identityPoolId=b`.
                              description: For Kafka's OAUTHBEARER, with `username` and `password` as the client's id and secret.
                        every:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        timeout:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        metric:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "a name of letters, digits and _ - / :"
                        query:
                          type: string
                        source_label:
                          type: string
                          description: "The label that names each series' source. Default: all of its labels, if there are several series."
                        offset:
                          x-kubernetes-preserve-unknown-fields: true
                          description: How far in the past to evaluate it, for data that arrives late.
                        parameters:
                          type: object
                          additionalProperties:
                            type: string
                          description: More parameters of the request, such as Thanos's `namespace`.
                        empty_is_zero:
                          type: boolean
                          description: No series means no load.
                      required:
                      - metric
                      - query
                    pods:
                      type: object
                      properties:
                        selector:
                          type: string
                          description: A label selector, such as `app=web`.
                        port:
                          x-kubernetes-int-or-string: true
                          description: A number, or the name of a container's port.
                        path:
                          type: string
                          description: "Default: `/metrics`."
                        access:
                          type: object
                          properties:
                            token:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            headers:
                              type: object
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                                description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            tls:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Asks for TLS where the address has no scheme to say so.
                            insecure:
                              type: boolean
                              description: Accepts any certificate of the server's.
                            ca:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The certificates to trust, in PEM.
                            cert:
                              x-kubernetes-preserve-unknown-fields: true
                              description: A client certificate, in PEM.
                            key:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Its key, in PEM.
                            sasl:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Kafka's mechanism.
                            sentinel_username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The login of Redis's sentinels, which is not that of its data.
                            sentinel_password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            aws:
                              type: object
                              properties:
                                region:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                access_key_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                secret_access_key:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                session_token:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                role_arn:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: A role to assume with those credentials.
                                external_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                              description: With no key here, AWS's standard chain finds the credentials.
                            oauth:
                              type: object
                              properties:
                                token_url:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                scopes:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Separated by commas.
                                extensions:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Such as `logicalCluster=a,identityPoolId=b`.
                              description: For Kafka's OAUTHBEARER, with `username` and `password` as the client's id and secret.
                        every:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        metrics:
                          type: array
                          items:
                            type: object
                            properties:
                              metric:
                                x-kubernetes-preserve-unknown-fields: true
                                description: What it is published as.
                              name:
                                type: string
                                description: "Its name on the page. Default: `metric`."
                              labels:
                                type: object
                                additionalProperties:
                                  type: string
                                description: Only the series with these labels are added up.
                              rate:
                                type: boolean
                                description: "Whether to publish its rise a second. Default: if it is a counter."
                            required:
                            - metric
                      required:
                      - selector
                      - port
                      - metrics
                    http:
                      type: object
                      properties:
                        url:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The server. The connector's `allowed_addresses` must have it.
                        access:
                          type: object
                          properties:
                            token:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            headers:
                              type: object
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                                description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            tls:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Asks for TLS where the address has no scheme to say so.
                            insecure:
                              type: boolean
                              description: Accepts any certificate of the server's.
                            ca:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The certificates to trust, in PEM.
                            cert:
                              x-kubernetes-preserve-unknown-fields: true
                              description: A client certificate, in PEM.
                            key:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Its key, in PEM.
                            sasl:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Kafka's mechanism.
                            sentinel_username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The login of Redis's sentinels, which is not that of its data.
                            sentinel_password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            aws:
                              type: object
                              properties:
                                region:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                access_key_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                secret_access_key:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                session_token:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                role_arn:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: A role to assume with those credentials.
                                external_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                              description: With no key here, AWS's standard chain finds the credentials.
                            oauth:
                              type: object
                              properties:
                                token_url:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                scopes:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Separated by commas.
                                extensions:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Such as `logicalCluster=a,identityPoolId=b`.
                              description: For Kafka's OAUTHBEARER, with `username` and `password` as the client's id and secret.
                        every:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        timeout:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        metric:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "a name of letters, digits and _ - / :"
                        path:
                          type: string
                          description: "Where the number is, in GJSON's syntax. Default: the whole reply."
                      required:
                      - metric
                    postgres:
                      type: object
                      properties:
                        url:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The server. The connector's `allowed_addresses` must have it.
                        access:
                          type: object
                          properties:
                            token:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            headers:
                              type: object
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                                description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            tls:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Asks for TLS where the address has no scheme to say so.
                            insecure:
                              type: boolean
                              description: Accepts any certificate of the server's.
                            ca:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The certificates to trust, in PEM.
                            cert:
                              x-kubernetes-preserve-unknown-fields: true
                              description: A client certificate, in PEM.
                            key:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Its key, in PEM.
                            sasl:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Kafka's mechanism.
                            sentinel_username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The login of Redis's sentinels, which is not that of its data.
                            sentinel_password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            aws:
                              type: object
                              properties:
                                region:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                access_key_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                secret_access_key:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                session_token:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                role_arn:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: A role to assume with those credentials.
                                external_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                              description: With no key here, AWS's standard chain finds the credentials.
                            oauth:
                              type: object
                              properties:
                                token_url:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                scopes:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Separated by commas.
                                extensions:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Such as `logicalCluster=a,identityPoolId=b`.
                              description: For Kafka's OAUTHBEARER, with `username` and `password` as the client's id and secret.
                        every:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        timeout:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        metric:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "a name of letters, digits and _ - / :"
                        query:
                          type: string
                      required:
                      - metric
                      - query
                    redis:
                      type: object
                      properties:
                        url:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The server. The connector's `allowed_addresses` must have it.
                        access:
                          type: object
                          properties:
                            token:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            headers:
                              type: object
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                                description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            tls:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Asks for TLS where the address has no scheme to say so.
                            insecure:
                              type: boolean
                              description: Accepts any certificate of the server's.
                            ca:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The certificates to trust, in PEM.
                            cert:
                              x-kubernetes-preserve-unknown-fields: true
                              description: A client certificate, in PEM.
                            key:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Its key, in PEM.
                            sasl:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Kafka's mechanism.
                            sentinel_username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The login of Redis's sentinels, which is not that of its data.
                            sentinel_password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            aws:
                              type: object
                              properties:
                                region:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                access_key_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                secret_access_key:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                session_token:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                role_arn:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: A role to assume with those credentials.
                                external_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                              description: With no key here, AWS's standard chain finds the credentials.
                            oauth:
                              type: object
                              properties:
                                token_url:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                scopes:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Separated by commas.
                                extensions:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Such as `logicalCluster=a,identityPoolId=b`.
                              description: For Kafka's OAUTHBEARER, with `username` and `password` as the client's id and secret.
                        every:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        timeout:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        queue:
                          type: string
                          description: The key, or with `library` the queue's name there.
                        library:
                          type: string
                          enum:
                          - celery
                          - sidekiq
                          - bullmq
                        key_prefix:
                          type: string
                          description: "Put before each key. Default: `bull:` for BullMQ."
                        group:
                          type: string
                          description: The consumer group of a stream.
                        in_flight:
                          type: string
                          description: A key that holds the items being worked on.
                        prefix:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "a name of letters, digits and _ - / :"
                      required:
                      - queue
                    sqs:
                      type: object
                      properties:
                        url:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The server. The connector's `allowed_addresses` must have it.
                        access:
                          type: object
                          properties:
                            token:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            headers:
                              type: object
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                                description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            tls:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Asks for TLS where the address has no scheme to say so.
                            insecure:
                              type: boolean
                              description: Accepts any certificate of the server's.
                            ca:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The certificates to trust, in PEM.
                            cert:
                              x-kubernetes-preserve-unknown-fields: true
                              description: A client certificate, in PEM.
                            key:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Its key, in PEM.
                            sasl:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Kafka's mechanism.
                            sentinel_username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The login of Redis's sentinels, which is not that of its data.
                            sentinel_password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            aws:
                              type: object
                              properties:
                                region:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                access_key_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                secret_access_key:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                session_token:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                role_arn:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: A role to assume with those credentials.
                                external_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                              description: With no key here, AWS's standard chain finds the credentials.
                            oauth:
                              type: object
                              properties:
                                token_url:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                scopes:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Separated by commas.
                                extensions:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Such as `logicalCluster=a,identityPoolId=b`.
                              description: For Kafka's OAUTHBEARER, with `username` and `password` as the client's id and secret.
                        every:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        timeout:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        queue:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Its URL, or its name.
                        count_delayed:
                          type: boolean
                          description: Delayed messages are part of the backlog.
                        prefix:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "a name of letters, digits and _ - / :"
                      required:
                      - queue
                    kafka:
                      type: object
                      properties:
                        url:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The server. The connector's `allowed_addresses` must have it.
                        access:
                          type: object
                          properties:
                            token:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            headers:
                              type: object
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                                description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            tls:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Asks for TLS where the address has no scheme to say so.
                            insecure:
                              type: boolean
                              description: Accepts any certificate of the server's.
                            ca:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The certificates to trust, in PEM.
                            cert:
                              x-kubernetes-preserve-unknown-fields: true
                              description: A client certificate, in PEM.
                            key:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Its key, in PEM.
                            sasl:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Kafka's mechanism.
                            sentinel_username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The login of Redis's sentinels, which is not that of its data.
                            sentinel_password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            aws:
                              type: object
                              properties:
                                region:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                access_key_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                secret_access_key:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                session_token:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                role_arn:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: A role to assume with those credentials.
                                external_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                              description: With no key here, AWS's standard chain finds the credentials.
                            oauth:
                              type: object
                              properties:
                                token_url:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                scopes:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Separated by commas.
                                extensions:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Such as `logicalCluster=a,identityPoolId=b`.
                              description: For Kafka's OAUTHBEARER, with `username` and `password` as the client's id and secret.
                        every:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        timeout:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        group:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                        topic:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "Default: every topic that the group has committed an offset for."
                        partitions:
                          type: array
                          items:
                            type: integer
                          description: "Default: all."
                        uncommitted:
                          type: string
                          enum:
                          - ignore
                          - latest
                          - earliest
                          description: The lag of a partition for which the group has committed nothing.
                        max_workers:
                          type: string
                          enum:
                          - partitions
                          - partitions_with_lag
                          - unlimited
                        stuck_after:
                          x-kubernetes-preserve-unknown-fields: true
                          description: How long a partition with lag may stand still before it counts as one message. Zero is never.
                        prefix:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "a name of letters, digits and _ - / :"
                      required:
                      - group
                    rabbitmq:
                      type: object
                      properties:
                        url:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The server. The connector's `allowed_addresses` must have it.
                        access:
                          type: object
                          properties:
                            token:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            headers:
                              type: object
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                                description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            tls:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Asks for TLS where the address has no scheme to say so.
                            insecure:
                              type: boolean
                              description: Accepts any certificate of the server's.
                            ca:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The certificates to trust, in PEM.
                            cert:
                              x-kubernetes-preserve-unknown-fields: true
                              description: A client certificate, in PEM.
                            key:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Its key, in PEM.
                            sasl:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Kafka's mechanism.
                            sentinel_username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The login of Redis's sentinels, which is not that of its data.
                            sentinel_password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            aws:
                              type: object
                              properties:
                                region:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                access_key_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                secret_access_key:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                session_token:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                role_arn:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: A role to assume with those credentials.
                                external_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                              description: With no key here, AWS's standard chain finds the credentials.
                            oauth:
                              type: object
                              properties:
                                token_url:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                scopes:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Separated by commas.
                                extensions:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Such as `logicalCluster=a,identityPoolId=b`.
                              description: For Kafka's OAUTHBEARER, with `username` and `password` as the client's id and secret.
                        every:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        timeout:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        queue:
                          type: string
                        vhost:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                        regex:
                          type: boolean
                          description: "`queue` is a regular expression, and each queue that matches is a source."
                        vhost_in_url:
                          type: boolean
                          description: The last part of an `http://` address is a virtual host, as that of an `amqp://` one is.
                        prefix:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Put before the name of each metric.
                      required:
                      - queue
                    jetstream:
                      type: object
                      properties:
                        url:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The server. The connector's `allowed_addresses` must have it.
                        access:
                          type: object
                          properties:
                            token:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            headers:
                              type: object
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                                description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            tls:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Asks for TLS where the address has no scheme to say so.
                            insecure:
                              type: boolean
                              description: Accepts any certificate of the server's.
                            ca:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The certificates to trust, in PEM.
                            cert:
                              x-kubernetes-preserve-unknown-fields: true
                              description: A client certificate, in PEM.
                            key:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Its key, in PEM.
                            sasl:
                              x-kubernetes-preserve-unknown-fields: true
                              description: Kafka's mechanism.
                            sentinel_username:
                              x-kubernetes-preserve-unknown-fields: true
                              description: The login of Redis's sentinels, which is not that of its data.
                            sentinel_password:
                              x-kubernetes-preserve-unknown-fields: true
                              description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                            aws:
                              type: object
                              properties:
                                region:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                access_key_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                secret_access_key:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                session_token:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                role_arn:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: A role to assume with those credentials.
                                external_id:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                              description: With no key here, AWS's standard chain finds the credentials.
                            oauth:
                              type: object
                              properties:
                                token_url:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."
                                scopes:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Separated by commas.
                                extensions:
                                  x-kubernetes-preserve-unknown-fields: true
                                  description: Such as `logicalCluster=a,identityPoolId=b`.
                              description: For Kafka's OAUTHBEARER, with `username` and `password` as the client's id and secret.
                        every:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        timeout:
                          x-kubernetes-preserve-unknown-fields: true
                          description: a duration such as 90s, 5m or 1h30m
                        stream:
                          type: string
                        consumer:
                          type: string
                        prefix:
                          x-kubernetes-preserve-unknown-fields: true
                          description: "a name of letters, digits and _ - / :"
                      required:
                      - stream
                      - consumer
            description: How to scale a service, or a queue's workers.
            required:
            - max
            - workload
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              target:
                type: string
                description: Its name in evenkeel.
              scaledBy:
                type: string
                description: "`evenkeel`, another autoscaler, or `nobody`."
              desired:
                type: integer
                description: The count that is set.
                minimum: 0
              running:
                type: integer
                minimum: 0
              reason:
                type: string
                description: Why it is not ready, or else the reason of the last decision.
              explanation:
                type: string
              sourceErrors:
                type: array
                items:
                  type: string
                description: Why sources cannot be read just now.
              parkedGeneration:
                type: integer
                description: The generation for which an autoscaler was parked. If that is restored, it is not parked again.
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
            description: What evenkeel makes of the policy.
            default:
              observedGeneration: -1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepoolpolicies.evenkeel.io
spec:
  group: evenkeel.io
  scope: Cluster
  names:
    kind: NodePoolPolicy
    plural: nodepoolpolicies
    singular: nodepoolpolicy
    categories:
    - evenkeel
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Mode
      type: string
      jsonPath: .spec.mode
    - name: Desired
      type: integer
      jsonPath: .status.desired
    - name: Running
      type: integer
      jsonPath: .status.running
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Explanation
      type: string
      jsonPath: .status.explanation
      priority: 1
    schema:
      openAPIV3Schema:
        description: How to scale the node groups of a pool.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              groups:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      x-kubernetes-preserve-unknown-fields: true
                      description: "a name of letters, digits and _ - / :"
                    resources:
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                        description: an amount such as 500, 500m or 512Mi
                      description: "What one node has. Default: learned from its nodes."
                    reserved:
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                        description: an amount such as 500, 500m or 512Mi
                      description: What every node keeps for itself.
                    labels:
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                        description: a short line of text
                    taints:
                      type: array
                      items:
                        type: string
                        description: a taint such as gpu=true:NoSchedule
                      description: "In kubectl's spelling, such as `gpu=true:NoSchedule`. Default: learned from its nodes."
                    cost:
                      type: number
                      description: "The price of one node, in any unit. Default: 1."
                    min:
                      type: integer
                      description: a whole number that is not negative
                    max:
                      type: integer
                      description: a whole number that is not negative
                    startup:
                      x-kubernetes-preserve-unknown-fields: true
                      description: "How long a new node takes to be ready. Default: learned from node events."
                  description: Nodes of one shape.
                  required:
                  - name
                  - max
              utilization:
                type: number
                description: "The largest share of the pool that demand may fill, in each resource. Default: 1."
              evaluator:
                x-kubernetes-preserve-unknown-fields: true
                description: What turns demand without a node into nodes.
              start_within:
                x-kubernetes-preserve-unknown-fields: true
                description: "How soon every waiting task should start. Default: the longest startup + 1m."
              anticipate:
                type: string
                enum:
                - none
                - trend
                - forecast
              order:
                x-kubernetes-preserve-unknown-fields: true
                description: The order in which placement tries nodes.
              up:
                type: object
                properties:
                  debounce:
                    x-kubernetes-preserve-unknown-fields: true
                    description: How long the wanted count must stay on this side of `desired` before a command.
                  cooldown:
                    x-kubernetes-preserve-unknown-fields: true
                    description: How long after a command the next in this direction must wait.
                  step:
                    x-kubernetes-int-or-string: true
                    description: "The most that one command may add or remove: `4` or `50%`."
                description: "Scaling out. Default: no debounce, and a cooldown of 5s."
              down:
                type: object
                properties:
                  debounce:
                    x-kubernetes-preserve-unknown-fields: true
                    description: How long the wanted count must stay on this side of `desired` before a command.
                  cooldown:
                    x-kubernetes-preserve-unknown-fields: true
                    description: How long after a command the next in this direction must wait.
                  step:
                    x-kubernetes-int-or-string: true
                    description: "The most that one command may add or remove: `4` or `50%`."
                description: "Scaling in. Default: a debounce of 5m, a cooldown of 1m and a step of 20%."
              replace:
                type: object
                properties:
                  enabled:
                    type: boolean
                    description: With `false`, no node is replaced.
                  budget:
                    x-kubernetes-int-or-string: true
                    description: "The most nodes that are replaced at a time: `2`, or `10%` of the pool's and at least one. Default: 10%."
                  during:
                    type: object
                    properties:
                      start:
                        type: string
                        description: a cron time such as "0 8 * * MON-FRI"
                      end:
                        type: string
                        description: a cron time such as "0 8 * * MON-FRI"
                      timezone:
                        type: string
                        description: "An IANA name such as Europe/Lisbon. Default: UTC."
                    description: "The hours in which nodes may be replaced. Default: all."
                    required:
                    - start
                    - end
                description: "Replacing nodes with cheaper ones. Default: on, at any hour, for 10% of the nodes at a time."
              scale_in:
                type: object
                properties:
                  script:
                    type: string
                    description: A Rhai script that returns the names of the nodes that may go, first to go first.
                description: "A say in which nodes are removed. Default: none."
                required:
                - script
              timeout:
                x-kubernetes-preserve-unknown-fields: true
                description: "How long ordered nodes may take to join. Default: 10m."
              mode:
                type: string
                enum:
                - active
                - up_only
                - shadow
                default: active
            description: How to scale the node groups of a pool.
            required:
            - groups
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              target:
                type: string
                description: Its name in evenkeel.
              scaledBy:
                type: string
                description: "`evenkeel`, another autoscaler, or `nobody`."
              desired:
                type: integer
                description: The count that is set.
                minimum: 0
              running:
                type: integer
                minimum: 0
              reason:
                type: string
                description: Why it is not ready, or else the reason of the last decision.
              explanation:
                type: string
              sourceErrors:
                type: array
                items:
                  type: string
                description: Why sources cannot be read just now.
              parkedGeneration:
                type: integer
                description: The generation for which an autoscaler was parked. If that is restored, it is not parked again.
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
            description: What evenkeel makes of the policy.
            default:
              observedGeneration: -1
