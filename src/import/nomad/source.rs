//! Where a Nomad Autoscaler check gets its number.

use serde_json::json;

use crate::connect::quantity::MIB;
use crate::core::time::Span;
use crate::import::draft::{Draft, Platform, SCRAPE_DELAY, Signal};
use crate::import::fields::Fields;
use crate::import::promql;

/// How far back a query looks, unless `query_window` says otherwise.
const QUERY_WINDOW: Span = Span::minutes(1);

/// A check's query, with what it takes to read it as the old autoscaler did.
pub(crate) struct Source {
    origin: Origin,
    offset: Option<Span>,
    pub window: Span,
    /// How the allocations' samples were joined, where it reads those.
    pub combine: Option<&'static str>,
    /// Old thresholds are divided by this.
    pub unit: f64,
    pub gives_one_sample: bool,
}

enum Origin {
    /// A metric of the target's own allocations.
    OwnTasks(&'static str),
    /// The same, of another job or group.
    OtherTasks {
        metric: &'static str,
        job: String,
        group: String,
        namespace: Option<String>,
    },
    Prometheus(String),
    /// What no connector reads.
    Other {
        plugin: String,
        query: String,
    },
}

pub(crate) fn source(check: &mut Fields, draft: &Draft) -> Result<Source, String> {
    let plugin = check.text("source")?.unwrap_or_else(|| "nomad-apm".into());
    let (query, window) = (check.required("query")?, check.text("query_window")?);
    let is_instant = window.as_deref() == Some("instant");
    let window = match window.filter(|_| !is_instant) {
        Some(text) => text.parse().map_err(|why| format!("{}: {why}", check.path_of("query_window")))?,
        None => QUERY_WINDOW,
    };
    let (offset, is_nomad) = (check.parsed("query_window_offset")?, plugin.starts_with("nomad"));
    let usage = task_usage(&query).filter(|_| is_nomad);
    let origin = match (usage, &draft.platform) {
        (Some((metric, ..)), Platform::Known(_, target)) => match other_group(&query) {
            Some((group, job, namespace))
                if target["job"] != job
                    || target["group"] != group
                    || namespace
                        .is_some_and(|named| named != target["namespace"].as_str().unwrap_or("default")) =>
            {
                let namespace = namespace.or(target["namespace"].as_str()).map(String::from);
                Origin::OtherTasks { metric, job: job.into(), group: group.into(), namespace }
            }
            _ => Origin::OwnTasks(metric),
        },
        _ if plugin.contains("prometheus") => Origin::Prometheus(query),
        _ => Origin::Other { plugin, query },
    };
    let usage = usage.filter(|_| !matches!(origin, Origin::Other { .. }));
    let (combine, unit) = usage.map_or((None, 1.0), |(_, combine, unit)| (Some(combine), unit));
    Ok(Source { origin, offset, window, combine, unit, gives_one_sample: is_instant || is_nomad })
}

impl Source {
    /// Where the query is a sum over a number of tasks, makes it the sum, and says so. A total
    /// does not depend on the count, so it cannot be out of date about it.
    pub(crate) fn take_sum(&mut self, draft: &Draft) -> bool {
        let Origin::Prometheus(query) = &mut self.origin else { return false };
        promql::sum_over_count(query, &draft.workload_names())
            .map(String::from)
            .map(|sum| *query = sum)
            .is_some()
    }

    /// Adds it to the connectors' settings, as a metric that is called `name` if it needs a name.
    pub(crate) fn register(self, name: &str, draft: &mut Draft) -> Signal {
        match self.origin {
            Origin::OwnTasks(metric) => draft.task_signal(metric.into()),
            Origin::OtherTasks { metric, job, group, namespace } => {
                let name = draft.new_metric(name);
                let entry = json!({"metric": name, "reads": metric, "combine": self.combine, "job": job, "group": group, "namespace": namespace});
                draft.add_to_target("other_groups", entry);
                Signal { metric: name, ..Signal::default() }
            }
            Origin::Prometheus(query) => draft.prometheus_signal(name, &query, self.offset, None),
            Origin::Other { plugin, query } => {
                let signal = draft.own_signal(name, &format!("the {plugin} query `{query}`"));
                // Such a source may fold the whole window into its answer.
                let reach = promql::reach(&query) + self.offset.unwrap_or_default() + SCRAPE_DELAY;
                Signal { lag: Some(reach.max(self.window)), ..signal }
            }
        }
    }
}

/// A query of Nomad's own, such as `avg_cpu`: its metric, how tasks are joined, and its unit.
fn task_usage(query: &str) -> Option<(&'static str, &'static str, f64)> {
    let short = query.strip_prefix("taskgroup_").unwrap_or(query).split('/').next()?;
    let (operation, metric) = short.split_once('_')?;
    let operations = [("avg", "mean"), ("sum", "sum"), ("max", "max"), ("min", "min")];
    let combine = operations.iter().find(|(old, _)| *old == operation)?.1;
    match metric {
        "cpu" => Some(("cpu_percent", combine, 1.0)),
        "cpu-allocated" => Some(("cpu_utilization", combine, 1.0)),
        "memory" => Some(("memory", combine, MIB)),
        "memory-allocated" => Some(("memory_utilization", combine, 1.0)),
        _ => None,
    }
}

/// The group, job and namespace of a query in the long form, `taskgroup_avg_cpu/group/job@namespace`.
fn other_group(query: &str) -> Option<(&str, &str, Option<&str>)> {
    let (group, job) = query.split_once('/')?.1.split_once('/')?;
    Some(job.rsplit_once('@').map_or((group, job, None), |(job, namespace)| (group, job, Some(namespace))))
}
