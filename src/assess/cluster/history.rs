//! Reads one workload's history from Prometheus.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::Reader;
use super::prometheus::{Times, Values};
use super::queries::{Place, Queries, Resource};
use crate::assess::{History, STEP};
use crate::connect::quantity::MIB;
use crate::core::name::Name;
use crate::core::policy::{Check, ServicePolicy};
use crate::core::time::Span;
use crate::import::Imported;
use crate::simulate::report::columns::percent;
use crate::simulate::report::{Counts, Course};
use crate::simulate::service::trial::Signal;
use crate::trace::LoadTrace;

/// Requests, limits and owners change seldom, and are read this often.
const COARSE_STEP: Span = Span::minutes(30);
/// With less of its time covered, a series would be mostly made up.
const LEAST_COVERAGE: f64 = 0.8;
/// A request that moved by more than this share is worth a note.
const RESIZED: f64 = 0.05;

/// One workload's reading, once its counts are known.
struct Reading<'a> {
    reader: &'a Reader,
    imported: &'a Imported,
    queries: Queries<'a>,
    /// From its first count to its last.
    times: Times,
    coarse: Times,
    ordered: Values,
    ready: Vec<u32>,
}

impl Reader {
    pub(super) async fn history(
        &self,
        imported: &Imported,
        policy: &ServicePolicy,
        place: &Place,
    ) -> Result<History> {
        let (selector, rate_window) = (self.settings.selector.as_deref(), self.settings.rate_window);
        let mut queries = Queries { place, selector, rate_window, replica_sets: Vec::new() };
        let (ordered_queries, ready_queries) = queries.counts();
        let all = Times::within(self.time.start, self.time.end, STEP);
        let Some((ordered, known)) =
            self.first_answer(&ordered_queries, all).await?.filter(|(_, known)| known.end() > known.start())
        else {
            bail!("Prometheus has no count for it: {} is empty", ordered_queries[0]);
        };
        let times = Times { start: all.at(*known.start()), count: known.end() - known.start() + 1, ..all };
        let (time, ordered) = (times.start..times.at(times.count - 1), ordered[known].to_vec());
        let mut notes = Vec::new();
        let ready = self.first_answer(&ready_queries, times).await?.map(|(ready, _)| ready);
        notes.extend(
            ready
                .is_none()
                .then(|| "Prometheus has no count of ready tasks, so all are taken to be ready.".into()),
        );

        let (mut course, mut counts, mut all_ready) = (Course::default(), Counts::default(), Vec::new());
        for (index, desired) in ordered.iter().enumerate() {
            let running = ready.as_ref().and_then(|ready| ready[index]).or(*desired);
            let or_last = |value: Option<f64>, last| value.map_or(last, |value| value.round() as u32);
            counts = Counts {
                time: times.at(index),
                desired: or_last(*desired, counts.desired),
                running: or_last(running, counts.running),
            };
            course.count(counts);
            all_ready.push(counts.running);
        }

        let coarse = Times::within(time.start, time.end, COARSE_STEP);
        if let Some(query) = queries.owned_replica_sets(COARSE_STEP) {
            // One more point, whose range reaches the end of the history.
            let owned = self.prometheus.labels(&query, Times { count: coarse.count + 1, ..coarse }).await?;
            queries.replica_sets =
                owned.into_iter().filter_map(|mut labels| labels.remove("replicaset")).unique().collect();
        }
        let reading = Reading { reader: self, imported, queries, times, coarse, ordered, ready: all_ready };
        let requests = self.prometheus.values(&reading.queries.size(Resource::Cpu, None).0, coarse).await?;
        if let Some((least, most)) = requests.iter().flatten().minmax().into_option()
            && *most > least * (1.0 + RESIZED)
        {
            notes.push("Its CPU request changed in this period. The latest is used throughout.".into());
        }
        let per_core = if let Place::Nomad { .. } = place { self.settings.mhz_per_core } else { 1.0 };
        let cores = latest(&requests).map(|request| request / per_core);
        notes.extend(
            cores.is_none().then(|| "Prometheus has no CPU request for it, so it has no core-hours.".into()),
        );
        let signals = reading
            .signals(policy, &mut notes)
            .await
            .map_err(|error| format!("It cannot be simulated: {error:#}."));
        Ok(History { time, counts: course.counts, signals, cores, notes })
    }

    /// The values of the first query that has any, with the places of its first and last.
    async fn first_answer(
        &self,
        queries: &[String],
        times: Times,
    ) -> Result<Option<(Values, RangeInclusive<usize>)>> {
        for query in queries {
            let values = self.prometheus.values(query, times).await?;
            if let Some((first, last)) = values.iter().positions(Option::is_some).minmax().into_option() {
                return Ok(Some((values, first..=last)));
            }
        }
        Ok(None)
    }
}

fn latest(values: &Values) -> Option<f64> {
    values.iter().rev().flatten().copied().find(|value| *value > 0.0)
}

/// A metric that a platform's connector reads of each task: its resource, whether it is a share of
/// the request, and its container.
fn task_metric(metric: &str) -> Option<(Resource, bool, Option<&str>)> {
    let (measure, container) =
        metric.split_once(':').map_or((metric, None), |(measure, own)| (measure, Some(own)));
    let resource = match measure.strip_suffix("_utilization").unwrap_or(measure) {
        "cpu" => Resource::Cpu,
        "cpu_percent" => Resource::CpuPercent,
        "memory" => Resource::Memory,
        _ => return None,
    };
    Some((resource, measure.ends_with("_utilization"), container))
}

impl Reading<'_> {
    async fn signals(&self, policy: &ServicePolicy, notes: &mut Vec<String>) -> Result<Vec<Signal>> {
        let mut signals: Vec<Signal> = Vec::new();
        for check in &policy.checks {
            let Some((metric, _)) = check.signal() else { continue };
            let kind = check.kind();
            ensure!(
                matches!(check, Check::Total(_) | Check::Average(_) | Check::Exact(_)),
                "a `{kind}` check is not modelled here, so try it in shadow mode and then with `evenkeel backtest`"
            );
            let adds_another = matches!(check, Check::Average(average) if average.plus.is_some());
            ensure!(!adds_another, "an average of two metrics is not modelled here");
            if signals.iter().all(|signal| signal.metric != *metric) {
                let signal = self.signal(metric, matches!(check, Check::Average(_)), notes).await;
                signals.push(signal.with_context(|| metric.to_string())?);
            }
        }
        let resource = |signal: &Signal| {
            task_metric(&signal.metric).filter(|_| signal.is_per_task).map(|(resource, ..)| resource)
        };
        signals.sort_by_key(|signal| match resource(signal) {
            Some(Resource::Cpu | Resource::CpuPercent) => 0,
            None => 1,
            Some(Resource::Memory) => 2,
        });
        let first = signals.first().context("it reads no metric")?;
        ensure!(
            resource(first) != Some(Resource::Memory),
            "it scales on memory alone, and how that follows the count is unknown"
        );
        Ok(signals)
    }

    async fn signal(&self, metric: &Name, is_average: bool, notes: &mut Vec<String>) -> Result<Signal> {
        let (Reader { prometheus, settings, .. }, name) = (self.reader, &self.imported.name);
        let key = format!("{name}.{metric}");
        let stated = settings.queries.iter().rfind(|(own, _)| *own == key).map(|(_, query)| query.as_str());
        let mut triggers = self.imported.settings["prometheus"]["queries"].as_array().into_iter().flatten();
        let trigger = triggers.find(|entry| entry["metric"] == metric.as_str());
        let empty_is_zero = trigger.is_some_and(|entry| entry["empty_is_zero"] == true);
        let trigger = trigger.and_then(|entry| entry["query"].as_str());
        if let Some(query) = stated.or(trigger) {
            let mut values = prometheus.values(query, self.times).await?;
            ensure!(values.iter().any(Option::is_some), "its query has no result in this Prometheus");
            for (value, ordered, ready) in itertools::izip!(&mut values, &self.ordered, &self.ready) {
                // Where the count is missing too, Prometheus was down, and the load was not zero.
                let seen = value.or(ordered.filter(|_| empty_is_zero).map(|_| 0.0));
                *value = seen.map(|seen| if is_average { seen * f64::from(*ready) } else { seen });
            }
            let load = self.load(metric, values, Span::ZERO, notes)?;
            return Ok(Signal {
                metric: metric.clone(),
                load,
                is_per_task: false,
                request: None,
                ceiling: None,
            });
        }

        let Some((resource, is_share, container)) = task_metric(metric) else {
            bail!("no query is known for it, so pass --query '{key}=PROMQL'");
        };
        let (request, limit) = self.queries.size(resource, container);
        let request = latest(&prometheus.values(&request, self.coarse).await?)
            .filter(|_| resource != Resource::CpuPercent);
        let mut ceiling = None;
        if let Some(limit) = limit.filter(|_| resource == Resource::Cpu) {
            ceiling = latest(&prometheus.values(&limit, self.coarse).await?);
        }
        let is_kubernetes = matches!(self.queries.place, Place::Kubernetes { .. });
        let unit = match resource {
            _ if is_share => request.context("Prometheus has no request for its tasks")? / 100.0,
            Resource::Cpu if is_kubernetes => 1e-3,
            Resource::Memory => MIB,
            Resource::Cpu | Resource::CpuPercent => 1.0,
        };
        let query = self.queries.usage(resource, container);
        let used = prometheus.values(&query, self.times).await?;
        ensure!(used.iter().any(Option::is_some), "{query} is empty");
        let values = used
            .iter()
            .zip(&self.ordered)
            .map(|(used, ordered)| used.map(|used| used / unit).or(ordered.filter(|count| *count == 0.0)));
        let window =
            if is_kubernetes && resource == Resource::Cpu { settings.rate_window } else { Span::ZERO };
        let load = self.load(metric, values.collect(), window, notes)?;
        let [request, ceiling] = [request, ceiling].map(|amount| amount.map(|amount| amount / unit));
        Ok(Signal { metric: metric.clone(), load, is_per_task: true, request, ceiling })
    }

    /// Each value is a mean over the `window` before it, so it holds for a step around that window's middle.
    fn load(
        &self,
        metric: &Name,
        values: Values,
        window: Span,
        notes: &mut Vec<String>,
    ) -> Result<LoadTrace> {
        let earlier = Span::from_micros((window + STEP).micros() / 2);
        let sample =
            |(index, value): (usize, &Option<f64>)| Some((self.times.at(index) - earlier, (*value)?));
        let samples: Vec<_> = values.iter().enumerate().filter_map(sample).collect();
        let coverage = samples.len() as f64 / values.len() as f64;
        ensure!(
            coverage >= LEAST_COVERAGE,
            "it has values for only {} of the time (is --rate-window two scrapes long?)",
            percent(coverage)
        );
        let mut load = LoadTrace::new(samples, true).context("it has too few values")?;
        load.samples[0].0 = load.samples[0].0.min(self.times.start);
        notes.extend(load.notes.drain(..).map(|note| format!("{metric}: {note}")));
        Ok(load)
    }
}
