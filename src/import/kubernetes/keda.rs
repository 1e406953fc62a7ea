//! KEDA ScaledObjects and their triggers.

use serde_json::{Value, json};

use super::parameters::{Authentication, Parameters};
use super::{Catalog, behavior, resource_check, scaled_object, workload};
use crate::core::policy::Schedule;
use crate::core::time::{Span, Timestamp};
use crate::import::draft::{Draft, Signal};
use crate::import::fields::Fields;
use crate::import::promql;

/// The boundaries at which two readings of a cron trigger are compared: a year of daily windows.
const CRON_BOUNDARIES: usize = 800;

/// Backlogs that no connector reads: the trigger's type, its threshold's key, and the default.
const OTHER_QUEUES: [(&str, &str, f64); 2] =
    [("azure-queue", "queueLength", 5.0), ("azure-servicebus", "messageCount", 5.0)];
/// Where most other triggers keep their threshold.
const THRESHOLDS: [&str; 6] =
    ["threshold", "targetValue", "targetQueryValue", "queryValue", "lagThreshold", "value"];

pub(crate) fn read(
    spec: &mut Fields,
    annotations: &Value,
    catalog: &Catalog,
    draft: &mut Draft,
) -> Result<(), String> {
    workload(spec, draft)?;
    scaled_object::read_rules(spec, draft)?;

    let (triggers, mut lost) = (spec.list("triggers")?, Vec::new());
    let mut reads_only_pods = true;
    for mut trigger in triggers {
        let (kind, mut metadata) = (trigger.required("type")?, trigger.block("metadata")?);
        let reads_pods = matches!(kind.as_str(), "cpu" | "memory");
        reads_only_pods &= reads_pods;
        trigger.skip(&["useCachedMetrics"]);
        let measure = trigger.text("metricType")?;
        let mut authentication = Authentication::new(catalog, trigger.block("authenticationRef")?, draft)?;
        let name = trigger.text("name")?;
        // Each type has its own name for this, and all start alike.
        let activation = metadata.key_starting("activation").map(|key| metadata.number(&key)).transpose()?;
        let first_check = draft.check_count();
        let mut reader =
            Trigger { name, measure, metadata: &mut metadata, authentication: &mut authentication, draft };
        if reader.read(&kind)? {
            let above = activation.flatten().filter(|threshold| *threshold > 0.0);
            draft.set_in_checks(
                first_check,
                "activation",
                &if reads_pods { json!("never") } else { json!(above) },
            );
            authentication.close(draft);
            metadata.close(draft);
            trigger.close(draft);
        } else {
            lost.push(format!("the {kind} trigger, whose threshold is not known"));
        }
    }
    if !draft.has_checks() {
        return Err(if lost.is_empty() {
            spec.missing("triggers")
        } else {
            format!("cannot carry over {}", lost.join("; "))
        });
    }
    lost.iter().for_each(|lost| draft.lose(lost));
    if reads_only_pods {
        // With no pods there would be no samples, so KEDA keeps one too.
        draft.stay_awake();
    }

    let mut advanced = spec.block("advanced")?;
    let mut hpa = advanced.block("horizontalPodAutoscalerConfig")?;
    hpa.skip(&["name"]);
    behavior::read(hpa.block("behavior")?, draft)?;
    if advanced.take("scalingModifiers").is_some() {
        draft.lose("the formula in scalingModifiers");
    }
    // Removing a policy leaves the count as it is.
    advanced.skip(&["restoreToOriginalReplicaCount"]);
    [hpa, advanced].into_iter().for_each(|fields| fields.close(draft));
    scaled_object::read_annotations(annotations, draft)
}

/// Whether KEDA's reading of a schedule's times ever differs from the usual one.
fn looking_ahead_differs(usual: Schedule) -> bool {
    let ahead = Schedule { look_ahead: true, ..usual.clone() };
    // Any year will do but the first, which has no past.
    let start = Timestamp::EPOCH + Span::hours(24 * 366);
    let phases = std::iter::successors(Some(ahead.phase_at(start)), |phase| {
        Some(ahead.phase_at(phase.until.finite()?))
    });
    phases.take(CRON_BOUNDARIES).any(|phase| phase.active != usual.phase_at(phase.from).active)
}

struct Trigger<'a, 'c> {
    name: Option<String>,
    /// Its `metricType`.
    measure: Option<String>,
    metadata: &'a mut Fields,
    authentication: &'a mut Authentication<'c>,
    draft: &'a mut Draft,
}

impl<'c> Trigger<'_, 'c> {
    /// Says whether it became a check.
    fn read(&mut self, kind: &str) -> Result<bool, String> {
        match kind {
            "cron" => {
                let (start, end) = (self.metadata.required("start")?, self.metadata.required("end")?);
                let count = self.metadata.count("desiredReplicas")?;
                let count = count.ok_or_else(|| self.metadata.missing("desiredReplicas"))?;
                let timezone = self.metadata.text("timezone")?;
                let mut schedule = json!({"start": start, "end": end, "timezone": timezone, "count": count});
                if serde_json::from_value(schedule.clone()).is_ok_and(looking_ahead_differs) {
                    schedule["look_ahead"] = json!(true);
                    self.draft.note(format!("`{start}` and `{end}` do not take turns, so the trigger is on at times that may not be meant"));
                }
                self.draft.schedule(schedule);
            }
            "cpu" | "memory" => {
                let is_percent =
                    self.metadata.text("type")?.or(self.measure.take()).as_deref() == Some("Utilization");
                let (target, container) =
                    (self.metadata.required("value")?, self.metadata.text("containerName")?);
                resource_check(kind, container, is_percent, &target, self.draft)?;
            }
            "prometheus" => self.prometheus()?,
            "rabbitmq" => return self.rabbitmq(),
            "nats-jetstream" => {
                let (stream, consumer) =
                    (self.metadata.required("stream")?, self.metadata.required("consumer")?);
                let per_task = self.metadata.number("lagThreshold")?.unwrap_or(10.0);
                let prefix = self.queue_source(
                    "jetstream",
                    "consumers",
                    json!({"stream": stream, "consumer": consumer}),
                );
                self.backlog(&prefix, true, per_task);
            }
            "redis" | "redis-cluster" | "redis-sentinel" => {
                let (entry, per_task) = (self.parameters().redis(kind)?, self.metadata.number("listLength")?);
                let prefix = self.queue_source("redis", "queues", entry);
                self.backlog(&prefix, false, per_task.unwrap_or(5.0));
            }
            "redis-streams" | "redis-cluster-streams" | "redis-sentinel-streams" => {
                self.redis_stream(kind)?
            }
            "aws-sqs-queue" => {
                let (entry, per_task) = (self.parameters().sqs()?, self.metadata.number("queueLength")?);
                let with_in_flight = self.parameters().flag("scaleOnInFlight")?.unwrap_or(true);
                let prefix = self.queue_source("sqs", "queues", entry);
                self.backlog(&prefix, with_in_flight, per_task.unwrap_or(5.0));
            }
            "kafka" | "apache-kafka" => {
                let (entry, per_task) = (self.parameters().kafka()?, self.metadata.number("lagThreshold")?);
                let prefix = self.queue_source("kafka", "groups", entry);
                self.backlog(&prefix, false, per_task.unwrap_or(10.0));
            }
            "postgresql" => {
                let (entry, threshold) = (self.parameters().postgres()?, self.threshold("targetQueryValue")?);
                self.number_source("postgres", "queries", entry, threshold);
            }
            "metrics-api" => {
                if let Some(format) = self.metadata.text("format")?.filter(|format| format != "json") {
                    return self.other(&format!("{kind} ({format})"));
                }
                let (entry, threshold) = (self.parameters().metrics_api()?, self.threshold("targetValue")?);
                self.number_source("http", "requests", entry, threshold);
            }
            _ => return self.other(kind),
        }
        Ok(true)
    }

    fn parameters(&mut self) -> Parameters<'_, 'c> {
        Parameters { metadata: self.metadata, authentication: self.authentication, draft: self.draft }
    }

    fn redis_stream(&mut self, kind: &str) -> Result<(), String> {
        let entry = self.parameters().redis(kind)?;
        let (length, pending) =
            (self.metadata.number("streamLength")?, self.metadata.number("pendingEntriesCount")?);
        let (per_task, with_in_flight) = match self.metadata.number("lagCount")?.filter(|lag| *lag > 0.0) {
            _ if entry["group"].is_null() => (length, false),
            Some(lag) => (Some(lag), false),
            // KEDA counts only the pending entries here, and so cannot wake a worker.
            None => (pending, true),
        };
        let prefix = self.queue_source("redis", "queues", entry);
        self.backlog(&prefix, with_in_flight, per_task.unwrap_or(5.0));
        Ok(())
    }

    /// Adds a source that gives one number, and its check.
    fn number_source(&mut self, connector: &'static str, list: &'static str, entry: Value, threshold: f64) {
        let metric = self.draft.new_metric(self.name.as_deref().unwrap_or("load"));
        self.draft.add_source(connector, list, json!({"metric": metric}));
        self.draft.amend_source(entry);
        self.check("total", self.signal(metric), threshold, None);
    }

    fn threshold(&mut self, key: &str) -> Result<f64, String> {
        self.metadata.number(key)?.ok_or_else(|| self.metadata.missing(key))
    }

    /// With `metricType: Value`, KEDA multiplied by the count whatever the metric was.
    fn check(&mut self, kind: &str, signal: Signal, threshold: f64, in_flight: Option<String>) {
        if self.measure.as_deref() == Some("Value") {
            self.draft.check("average", signal, json!({"target": threshold, "plus": in_flight}));
        } else {
            self.draft.check(kind, signal, json!({"per_task": threshold, "in_flight": in_flight}));
        }
    }

    fn prometheus(&mut self) -> Result<(), String> {
        let (query, threshold) = (self.metadata.required("query")?, self.threshold("threshold")?);
        let sum = promql::sum_over_count(&query, &self.draft.workload_names())
            .filter(|_| self.measure.as_deref() == Some("Value"));
        self.measure.take_if(|_| sum.is_some());
        let query = sum.unwrap_or(&query);
        let hint = self.name.take().or(self.metadata.text("metricName")?).unwrap_or_else(|| "load".into());
        let (entry, signal) =
            (self.parameters().prometheus()?, self.draft.prometheus_signal(&hint, query, None, None));
        self.draft.amend_source(entry);
        self.check("total", signal, threshold, None);
        Ok(())
    }

    fn rabbitmq(&mut self) -> Result<bool, String> {
        let mode = self.metadata.text("mode")?.unwrap_or_else(|| "QueueLength".into());
        if !matches!(mode.as_str(), "QueueLength" | "MessageRate") {
            self.draft.note(format!("not carried over: the RabbitMQ mode {mode}"));
            return Ok(false);
        }
        let threshold =
            self.metadata.number("value")?.or(self.metadata.number("queueLength")?).unwrap_or(20.0);
        let entry = self.parameters().rabbitmq()?;
        let prefix = self.queue_source("rabbitmq", "queues", entry);
        let excluded = self.metadata.parsed("excludeUnacknowledged")? == Some(true);
        if mode == "MessageRate" {
            self.check("total", self.signal(format!("{prefix}arrivals")), threshold, None);
            if self.draft.idle_after.is_some() {
                // Messages that remain keep it awake too.
                let in_flight = (!excluded).then(|| format!("{prefix}in_flight"));
                let one_worker = json!({"per_task": 1, "in_flight": in_flight, "max": 1});
                self.draft.check("queue", self.signal(format!("{prefix}backlog")), one_worker);
            }
        } else {
            self.backlog(&prefix, !excluded, threshold);
        }
        Ok(true)
    }

    /// Adds a queue to a connector's settings. Returns what its metrics' names start with.
    fn queue_source(&mut self, connector: &'static str, list: &'static str, mut entry: Value) -> String {
        let unique = self.draft.new_metric("backlog");
        let prefix = unique.strip_prefix("backlog_").map(|number| format!("queue{number}_"));
        entry["prefix"] = json!(prefix);
        self.draft.add_source(connector, list, entry);
        prefix.unwrap_or_default()
    }

    fn signal(&self, metric: String) -> Signal {
        Signal { metric, lag: None, stale_after: self.draft.stale_after(Span::ZERO) }
    }

    fn backlog(&mut self, prefix: &str, with_in_flight: bool, per_task: f64) {
        let in_flight = with_in_flight.then(|| format!("{prefix}in_flight"));
        self.check("queue", self.signal(format!("{prefix}backlog")), per_task, in_flight);
    }

    fn other(&mut self, kind: &str) -> Result<bool, String> {
        let (check, threshold) = match OTHER_QUEUES.iter().find(|(known, ..)| *known == kind) {
            Some((_, key, default)) => ("queue", self.metadata.number(key)?.or(Some(*default))),
            None => match THRESHOLDS.iter().find(|key| self.metadata.has(key)) {
                Some(key) => ("total", self.metadata.number(key)?),
                None => return Ok(false),
            },
        };
        let Some(threshold) = threshold else { return Ok(false) };
        let signal =
            self.draft.own_signal(self.name.as_deref().unwrap_or(kind), &format!("the {kind} trigger"));
        self.check(check, signal, threshold, None);
        Ok(true)
    }
}
