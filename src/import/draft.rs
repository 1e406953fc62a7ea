//! A policy while it is being put together, with the connector settings that feed it.

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::{Resource, promql};
use crate::connect::kubernetes::target_name;
use crate::connect::legal_name;
use crate::core::policy::{Policy, ServicePace};
use crate::core::time::Span;

/// How long a sample stays fresh where a check does not say.
const STALE_AFTER: Span = Span::minutes(2);
/// Allowed on top of a query's own range, for the scrape to happen and to arrive.
pub(crate) const SCRAPE_DELAY: Span = Span::minutes(1);

/// A valid policy in shadow mode.
#[derive(Clone, Debug)]
pub struct Imported {
    pub name: String,
    /// The file, and the place in it.
    pub origin: String,
    pub policy: Value,
    /// The Kubernetes object, or Nomad's `scaling` block, that it was made from.
    pub source: Value,
    /// Its part of the connectors' settings file.
    pub settings: Value,
    /// What was not carried over, or means something else now.
    pub notes: Vec<String>,
    /// The same for Kubernetes, if it came from there.
    pub resource: Option<Resource>,
}

/// What carries out the policy's commands.
#[derive(Debug, Default)]
pub(crate) enum Platform {
    #[default]
    Unknown,
    /// The connector's name, and the target's settings there.
    Known(&'static str, Value),
}

#[derive(Debug, Default)]
pub(crate) struct Draft {
    pub name: String,
    pub namespace: Option<String>,
    pub source: Value,
    pub min: Option<u32>,
    pub max: Option<u32>,
    pub fallback: Option<u32>,
    pub idle_after: Option<Span>,
    /// How long the old autoscaler went without data before it used its fallback.
    pub blind_after: Option<Span>,
    pub warmup: Option<Span>,
    pub up: ServicePace,
    pub down: ServicePace,
    pub platform: Platform,
    /// How often the old autoscaler read its sources.
    pub every: Option<Span>,
    /// Its secrets are references to Secrets, and not the connector's files and variables.
    pub is_for_resource: bool,
    /// The same policy, read that way.
    pub for_resource: Option<Box<Self>>,
    is_incomplete: bool,
    checks: Vec<Value>,
    metrics: IndexSet<String>,
    /// A connector, the name of its list, and an entry of that list.
    sources: Vec<(&'static str, &'static str, Value)>,
    notes: IndexSet<String>,
}

/// A metric that a check can read.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    pub metric: String,
    /// How long before its time a sample may have been measured, where that is known.
    pub lag: Option<Span>,
    pub stale_after: Option<Span>,
}

impl Draft {
    pub(crate) fn note(&mut self, note: impl Into<String>) {
        self.notes.insert(note.into());
    }

    /// Notes that something is missing which could have kept the count up. The other checks cannot
    /// speak for it, so they may only scale out.
    pub(crate) fn lose(&mut self, what: &str) {
        self.note(format!(
            "not carried over: {what}. Scale-in is off: add a check for it, and then remove `down.enabled`"
        ));
        self.is_incomplete = true;
    }

    pub(crate) fn forbid_scale_in(&mut self) {
        self.down.enabled = Some(false);
        self.idle_after = None;
    }

    /// Keeps the count as it is.
    pub(crate) fn freeze(&mut self) {
        self.min = self.min.filter(|_| self.idle_after.is_none()).or(Some(0));
        self.forbid_scale_in();
        self.up.enabled = Some(false);
    }

    pub(crate) fn stay_awake(&mut self) {
        (self.idle_after, self.min) = (None, self.min.max(Some(1)));
    }

    /// What its platform calls the workload.
    pub(crate) fn workload_names(&self) -> Vec<&str> {
        let Platform::Known(_, target) = &self.platform else { return vec![&self.name] };
        ["name", "job", "group"].iter().filter_map(|key| target[key].as_str()).collect()
    }

    pub(crate) fn check_count(&self) -> usize {
        self.checks.len()
    }

    /// Sets a field in each metric check from number `first` on.
    pub(crate) fn set_in_checks(&mut self, first: usize, field: &str, value: &Value) {
        self.metric_checks(first).for_each(|check| check[field] = value.clone());
    }

    fn metric_checks(&mut self, first: usize) -> impl Iterator<Item = &mut Value> {
        let checks = self.checks[first..].iter_mut().filter_map(Value::as_object_mut).flatten();
        checks.filter(|(kind, _)| *kind != "schedule").map(|(_, check)| check)
    }

    /// Applies what rests on the whole policy.
    fn reconcile(&mut self) {
        if self.is_incomplete {
            if self.idle_after.is_some() {
                // What was lost could have woken it.
                self.stay_awake();
            }
            self.forbid_scale_in();
        }
        if self.idle_after.is_none() {
            // Of activation, only its bearing on the fallback is left.
            let has_fallback = self.fallback.is_some();
            let idle_only =
                self.metric_checks(0).filter(|check| !has_fallback || check["activation"] != "never");
            idle_only.for_each(|check| check["activation"] = Value::Null);
        }
    }

    pub(crate) fn has_checks(&self) -> bool {
        !self.checks.is_empty()
    }

    /// A legal metric name like `hint` that this policy does not use yet.
    pub(crate) fn new_metric(&mut self, hint: &str) -> String {
        let legal = legal_name(hint);
        let numbered = std::iter::once(legal.to_string()).chain((2..).map(|n| format!("{legal}_{n}")));
        let name = numbered.into_iter().find(|name| !self.metrics.contains(name)).unwrap_or_default();
        self.metrics.insert(name.clone());
        name
    }

    /// A metric that no connector publishes.
    pub(crate) fn own_signal(&mut self, hint: &str, what: &str) -> Signal {
        let metric = self.new_metric(hint);
        self.note(format!("no connector reads {what}: publish it as the metric `{metric}`"));
        Signal { metric, ..Signal::default() }
    }

    /// A metric that the platform's connector publishes for each task.
    pub(crate) fn task_signal(&mut self, metric: String) -> Signal {
        if self.metrics.insert(metric.clone()) {
            self.add_to_target("metrics", json!(metric));
        }
        Signal { metric, ..Signal::default() }
    }

    /// Adds to a list in the target's settings.
    pub(crate) fn add_to_target(&mut self, list: &str, entry: Value) {
        if let Platform::Known(_, target) = &mut self.platform {
            super::render::merge(target, json!({list: [entry]}));
        }
    }

    pub(crate) fn prometheus_signal(
        &mut self,
        hint: &str,
        query: &str,
        offset: Option<Span>,
        url: Option<String>,
    ) -> Signal {
        let (metric, delay) = (self.new_metric(hint), offset.unwrap_or_default());
        let entry = json!({"metric": metric, "query": query.trim(), "offset": offset, "url": url});
        self.add_source("prometheus", "queries", entry);
        let lag = promql::reach(query) + delay + SCRAPE_DELAY;
        Signal { metric, lag: Some(lag), stale_after: self.stale_after(delay) }
    }

    pub(crate) fn add_source(&mut self, connector: &'static str, list: &'static str, mut entry: Value) {
        entry["every"] = json!(self.every.filter(|every| *every > Span::ZERO));
        self.sources.push((connector, list, entry));
    }

    /// Adds fields to the entry that was added last.
    pub(crate) fn amend_source(&mut self, fields: Value) {
        if let Some((.., entry)) = self.sources.last_mut() {
            super::render::merge(entry, fields);
        }
    }

    /// Room for samples that come `delay` late and for two missed polls, and no later a fallback
    /// than the old one. `None` for the default.
    pub(crate) fn stale_after(&self, delay: Span) -> Option<Span> {
        let every = self.every.unwrap_or_default();
        let wanted = self.blind_after.map_or(STALE_AFTER, |after| after.clamp(SCRAPE_DELAY, STALE_AFTER));
        Some(delay + (every + every + every).max(wanted)).filter(|needed| *needed != STALE_AFTER)
    }

    pub(crate) fn check(&mut self, kind: &str, signal: Signal, settings: Value) {
        let mut check = json!({"metric": signal.metric});
        super::render::merge(&mut check, settings);
        check["lag"] = json!(signal.lag.filter(|_| kind == "average"));
        check["stale_after"] = json!(signal.stale_after);
        self.checks.push(json!({kind: check}));
    }

    pub(crate) fn schedule(&mut self, settings: Value) {
        self.checks.push(json!({"schedule": settings}));
    }

    pub(super) fn is_kubernetes(&self) -> bool {
        matches!(self.platform, Platform::Known("kubernetes", _))
    }

    /// Empty where the file gives none.
    pub(super) fn name(&self, with_namespace: bool) -> String {
        match &self.namespace {
            _ if self.name.is_empty() => String::new(),
            Some(namespace) if with_namespace => target_name(namespace, &self.name).to_string(),
            _ => legal_name(&self.name).to_string(),
        }
    }

    pub(super) fn finish(mut self, name: &str, max: Option<u32>, origin: String) -> Result<Imported, String> {
        let for_resource =
            self.for_resource.take().map(|draft| draft.finish(name, max, origin.clone())).transpose()?;
        if let Some((stated, max)) = self.max.zip(max).filter(|(stated, max)| stated != max) {
            self.note(format!("--max {max} replaces the maximum of {stated}"));
        }
        let max = match (name, max.or(self.max)) {
            ("", None) => Err("it has no name and no maximum: give --service NAME and --max N"),
            ("", _) => Err("it has no name: give --service NAME"),
            (_, max) => max.ok_or("it has no maximum: give --max N"),
        }?;
        self.reconcile();
        let policy = tidy(json!({
            "service": name, "mode": "shadow", "min": self.min, "max": max, "checks": self.checks,
            "up": self.up, "down": self.down, "fallback": self.fallback, "idle_after": self.idle_after,
            "warmup": self.warmup,
        }));
        Policy::from_value(&policy).map_err(|problem| format!("the policy would not be valid: {problem}"))?;

        let mut settings = json!({});
        if let Platform::Known(connector, target) = self.platform {
            settings[connector] = json!({"targets": {name: target}});
        }
        for (connector, list, fields) in self.sources {
            let mut entry = json!({"target": name});
            super::render::merge(&mut entry, fields);
            super::render::merge(&mut settings, json!({connector: {list: [entry]}}));
        }
        let notes = self.notes.into_iter().collect();
        Ok(Imported {
            name: name.into(),
            origin,
            policy,
            source: self.source,
            settings: tidy(settings),
            notes,
            resource: for_resource.map(Resource::new),
        })
    }
}

/// As a person would write it: with nothing that is empty, and no `.0`.
pub(super) fn tidy(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, value)| (key, tidy(value)));
            let is_empty = |value: &Value| value.is_null() || *value == json!({}) || *value == json!([]);
            Value::Object(fields.filter(|(_, value)| !is_empty(value)).collect())
        }
        Value::Array(items) => items.into_iter().map(tidy).collect(),
        other => match other.as_f64() {
            Some(whole) if whole.fract() == 0.0 && whole.abs() < 1e15 => json!(whole as i64),
            _ => other,
        },
    }
}
