//! KEDA ScaledObjects and their triggers.

use serde_json::{Value, json};
use url::Url;

use super::{behavior, resource_check, workload};
use crate::core::time::Span;
use crate::import::draft::{Draft, Signal};
use crate::import::fields::Fields;

const COOLDOWN_PERIOD: Span = Span::minutes(5);

/// Backlogs that no connector reads: the trigger's type, its threshold's key, and the default.
const OTHER_QUEUES: [(&str, &str, Option<f64>); 6] = [
    ("kafka", "lagThreshold", Some(10.0)),
    ("aws-sqs-queue", "queueLength", Some(5.0)),
    ("azure-queue", "queueLength", None),
    ("azure-servicebus", "messageCount", None),
    ("redis", "listLength", None),
    ("redis-streams", "pendingEntriesCount", None),
];
/// Where most other triggers keep their threshold.
const THRESHOLDS: [&str; 6] =
    ["threshold", "targetValue", "targetQueryValue", "queryValue", "lagThreshold", "value"];

pub fn read(spec: &mut Fields, annotations: &Value, draft: &mut Draft) -> Result<(), String> {
    workload(spec, draft)?;
    draft.min = spec.count("minReplicaCount")?.or(Some(0));
    draft.max = spec.count("maxReplicaCount")?.or(Some(100));
    draft.every = spec.seconds("pollingInterval")?;

    let (triggers, mut lost) = (spec.list("triggers")?, Vec::new());
    let mut reads_only_pods = true;
    for mut trigger in triggers {
        let (kind, mut metadata) = (trigger.required("type")?, trigger.block("metadata")?);
        reads_only_pods &= matches!(kind.as_str(), "cpu" | "memory");
        trigger.skip(&["useCachedMetrics"]);
        let measure = trigger.text("metricType")?;
        let mut reader = Trigger { name: trigger.text("name")?, measure, metadata: &mut metadata, draft };
        if reader.read(&kind)? {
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
    lost.into_iter().for_each(|lost| draft.note(format!("not carried over: {lost}")));
    if reads_only_pods {
        // With no pods there would be no samples, so KEDA keeps one too.
        draft.min = draft.min.max(Some(1));
    }

    let mut advanced = spec.block("advanced")?;
    let mut hpa = advanced.block("horizontalPodAutoscalerConfig")?;
    hpa.skip(&["name"]);
    behavior(hpa.block("behavior")?, draft)?;
    if advanced.take("scalingModifiers").is_some() {
        draft.note("not carried over: the formula in scalingModifiers. Each trigger is a check of its own, so the counts will differ");
    }
    let to_zero = spec.seconds("cooldownPeriod")?.unwrap_or(COOLDOWN_PERIOD);
    if draft.min == Some(0) && Some(to_zero) != draft.down.debounce {
        draft.down.debounce = draft.down.debounce.max(Some(to_zero));
        draft.note(format!(
            "cooldownPeriod ({to_zero}) and the scale-down window became one debounce, the longer"
        ));
    }
    let mut fallback = spec.block("fallback")?;
    draft.fallback = fallback.count("replicas")?;
    [hpa, advanced, fallback].into_iter().for_each(|fields| fields.close(draft));
    for key in annotations.as_object().into_iter().flat_map(|all| all.keys()) {
        if key.starts_with("autoscaling.keda.sh/") {
            draft.note(format!(
                "not carried over: the annotation {key}. See `evenkeel pause` and `evenkeel override`"
            ));
        }
    }
    Ok(())
}

struct Trigger<'a> {
    name: Option<String>,
    /// Its `metricType`.
    measure: Option<String>,
    metadata: &'a mut Fields,
    draft: &'a mut Draft,
}

impl Trigger<'_> {
    /// Says whether it became a check.
    fn read(&mut self, kind: &str) -> Result<bool, String> {
        match kind {
            "cron" => {
                let (start, end) = (self.metadata.required("start")?, self.metadata.required("end")?);
                let count = self.metadata.count("desiredReplicas")?;
                let count = count.ok_or_else(|| self.metadata.missing("desiredReplicas"))?;
                self.draft.schedule(&start, &end, self.metadata.text("timezone")?, count);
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
            _ => return self.other(kind),
        }
        Ok(true)
    }

    fn threshold(&mut self, key: &str) -> Result<f64, String> {
        self.metadata.number(key)?.ok_or_else(|| self.metadata.missing(key))
    }

    /// With `metricType: Value`, KEDA multiplied by the count whatever the metric was.
    fn check(&mut self, kind: &str, signal: Signal, threshold: f64, in_flight: Option<String>) {
        if self.measure.as_deref() == Some("Value") {
            if let Some(metric) = in_flight {
                self.draft.note(format!("not carried over: adding `{metric}` to `{}`", signal.metric));
            }
            self.draft.check("average", signal, json!({"target": threshold}));
        } else {
            self.draft.check(kind, signal, json!({"per_task": threshold, "in_flight": in_flight}));
        }
    }

    fn prometheus(&mut self) -> Result<(), String> {
        let (query, threshold) = (self.metadata.required("query")?, self.threshold("threshold")?);
        let hint = self.name.take().or(self.metadata.text("metricName")?).unwrap_or_else(|| "load".into());
        let address = self.metadata.text("serverAddress")?.and_then(|address| Url::parse(&address).ok());
        let server = address.filter(|url| url.scheme().starts_with("http")).map(|url| {
            if url.password().is_some() || url.query().is_some() {
                self.draft.note("not carried over: the credentials or parameters in serverAddress");
            }
            url.origin().ascii_serialization() + url.path().trim_end_matches('/')
        });
        if server.is_none() {
            self.draft.note("not carried over: serverAddress is missing or is not an HTTP address");
        }
        let signal = self.draft.prometheus_signal(&hint, &query, None, server);
        if self.metadata.parsed("ignoreNullValues")? != Some(false) {
            self.draft.note("an empty Prometheus result is now missing data, not zero: add `or vector(0)` to a query where it means zero");
        }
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
        let host = self.metadata.text("host")?.and_then(|host| Url::parse(&host).ok());
        // Only AMQP's count leaves out what is being worked on.
        let over_http = match self.metadata.text("protocol")?.filter(|protocol| protocol != "auto") {
            Some(protocol) => protocol == "http",
            None => host.as_ref().is_some_and(|host| host.scheme().starts_with("http")),
        };
        let in_host = host.and_then(|host| {
            let last = host.path_segments()?.next_back().filter(|vhost| !vhost.is_empty())?;
            Some(percent_encoding::percent_decode_str(last).decode_utf8_lossy().into_owned())
        });
        let (queue, vhost) =
            (self.metadata.required("queueName")?, self.metadata.text("vhostName")?.or(in_host));
        let prefix = self.queue_source("rabbitmq", "queues", json!({"queue": queue, "vhost": vhost}));
        self.draft.note(
            "not carried over: RabbitMQ's address and credentials. Set RABBITMQ_URL to its management API",
        );
        if mode == "MessageRate" {
            self.check("total", self.signal(format!("{prefix}arrivals")), threshold, None);
        } else {
            let excluded = self.metadata.parsed("excludeUnacknowledged")? == Some(true);
            if !over_http && !excluded {
                self.draft.note("unacknowledged messages now count too, so that busy workers are kept");
            }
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
            Some((_, key, default)) => ("queue", self.metadata.number(key)?.or(*default)),
            None => match THRESHOLDS.iter().find(|key| self.metadata.has(key)) {
                Some(key) => ("total", self.metadata.number(key)?),
                None => return Ok(false),
            },
        };
        let Some(threshold) = threshold else { return Ok(false) };
        if kind == "kafka" && self.metadata.parsed("allowIdleConsumers")? != Some(true) {
            self.draft.note("KEDA stopped at the number of Kafka partitions: set `max` to it");
        }
        let signal =
            self.draft.own_signal(self.name.as_deref().unwrap_or(kind), &format!("the {kind} trigger"));
        self.check(check, signal, threshold, None);
        Ok(true)
    }
}
