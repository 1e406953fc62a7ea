//! The metrics that a policy reads, and how each follows from the load and the fleet.

use itertools::Itertools;

use crate::core::name::Name;
use crate::core::policy::{Aggregation, Check, Queue, ServicePolicy};
use crate::core::time::Span;
use crate::simulate::Settings;

const DEFAULT_ITEM_TIME: Span = Span::seconds(1);
/// Knative's default share of a task's capacity, and a usual target for the others.
const USUAL_UTILIZATION: f64 = 0.7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Does not depend on the count.
    Total,
    /// A total divided by the tasks that were running.
    Average,
    /// Each task reports its own share.
    PerTask,
    Backlog,
    InFlight,
}

#[derive(Clone, Debug)]
pub(crate) struct Feed {
    /// `None` for the load of a policy that reads no metric, which only the peers hear.
    pub source: Option<(Name, Aggregation)>,
    pub shape: Shape,
    /// The value that calls for one task.
    pub per_task: f64,
    /// What a peer would be set to.
    pub peer_target: f64,
    /// How long before its time an average may have been measured.
    pub lag: Span,
    /// Samples whose sources are tasks are added up.
    pub sums_tasks: bool,
}

impl Feed {
    pub(crate) fn new(source: Option<(Name, Aggregation)>, shape: Shape, per_task: f64) -> Self {
        Self { source, shape, per_task, peer_target: per_task, lag: Span::minutes(1), sums_tasks: false }
    }

    pub(crate) fn metric(&self) -> Option<&Name> {
        self.source.as_ref().map(|(metric, _)| metric)
    }

    /// Going by the names that the connectors give, such as `cpu_utilization:app`.
    pub(crate) fn is_cpu(&self) -> bool {
        matches!(self.measure(), "cpu" | "cpu_utilization" | "cpu_percent")
    }

    /// Whether it is a percentage of what a task requests.
    pub(crate) fn is_utilization(&self) -> bool {
        matches!(self.measure(), "cpu_utilization" | "memory_utilization")
    }

    /// The metric's name without its container.
    fn measure(&self) -> &str {
        self.metric().and_then(|metric| metric.split(':').next()).unwrap_or_default()
    }

    /// Where a task's own metric most likely stops: a forecast's `per_task`, else 100% on the scale
    /// that the target suggests, else where the target leaves the usual headroom.
    pub(crate) fn usual_ceiling(&self, policy: &ServicePolicy) -> f64 {
        if self.peer_target < self.per_task {
            return self.per_task;
        }
        let requested = policy
            .resources
            .as_ref()
            .map(|resources| resources.get("cpu"))
            .filter(|_| self.measure() == "cpu");
        let fraction = (self.measure() == "cpu").then_some(1.0);
        let mut full_scales =
            [requested, fraction, Some(100.0)].into_iter().flatten().filter(|_| self.is_cpu());
        full_scales.find(|full| *full > self.per_task).unwrap_or(self.per_task / USUAL_UTILIZATION)
    }
}

/// One feed for each metric. The first is the load's: a queue's, else a forecast's, else the first
/// check's. A policy with no metric is taken to carry `peak` at its `max`.
pub(crate) fn of(policy: &ServicePolicy, settings: &Settings, peak: f64) -> Vec<Feed> {
    let rank = |check: &&Check| (!matches!(check, Check::Queue(_)), !matches!(check, Check::Forecast(_)));
    let all = policy.checks.iter().sorted_by_key(rank).flat_map(|check| of_check(check, policy, settings));
    let feeds: Vec<_> = all.unique_by(|feed| feed.metric().cloned()).collect();
    if !feeds.is_empty() {
        return feeds;
    }
    let per_task =
        settings.capacity.unwrap_or(if peak > 0.0 { peak / f64::from(policy.max.0.max(1)) } else { 1.0 });
    vec![Feed { peer_target: per_task * USUAL_UTILIZATION, ..Feed::new(None, Shape::Total, per_task) }]
}

fn of_check(check: &Check, policy: &ServicePolicy, settings: &Settings) -> Vec<Feed> {
    let Some((metric, aggregation)) = check.signal() else { return Vec::new() };
    let feed =
        |metric: &Name, shape, per_task| Feed::new(Some((metric.clone(), aggregation)), shape, per_task);
    match check {
        Check::Total(total) => vec![feed(metric, Shape::Total, total.per_task.0)],
        Check::Exact(_) => vec![feed(metric, Shape::Total, 1.0)],
        Check::Average(average) => vec![Feed {
            lag: average.lag(),
            sums_tasks: true,
            ..feed(metric, Shape::Average, average.target.0)
        }],
        Check::Forecast(forecast) => {
            let full = forecast.per_task.0;
            vec![Feed { peer_target: full * USUAL_UTILIZATION, ..feed(metric, Shape::Total, full) }]
        }
        // Latency is taken to grow with each task's load, and to reach the objective at its capacity.
        Check::Latency(latency) => {
            let source = Some((latency.load.clone(), latency.load_aggregation()));
            let load = Feed::new(source, Shape::Total, settings.capacity.unwrap_or(1.0));
            vec![load, Feed { lag: latency.lag(), ..feed(metric, Shape::Average, latency.target.0) }]
        }
        // Steps settle only on a metric that falls as tasks are added.
        Check::Steps(steps) => {
            let thresholds =
                steps.rules.iter().flat_map(|rule| [rule.above, rule.at_least, rule.below]).flatten();
            let highest = thresholds.map(|threshold| threshold.0).fold(0.0, f64::max);
            vec![feed(metric, Shape::Average, if highest > 0.0 { highest } else { 1.0 })]
        }
        Check::Queue(queue) => {
            let by_time =
                queue.drain_within.zip(queue.item_time).map(|(all, one)| all.secs_f64() / one.secs_f64());
            let backlog =
                feed(metric, Shape::Backlog, queue.per_task.map(|given| given.0).or(by_time).unwrap_or(1.0));
            let in_flight = queue.in_flight.iter().map(|metric| feed(metric, Shape::InFlight, 1.0));
            let arrivals = queue
                .arrivals
                .iter()
                .map(|metric| feed(metric, Shape::Total, items_a_second(policy, settings)));
            [backlog].into_iter().chain(in_flight).chain(arrivals).collect()
        }
        Check::Schedule(_) => Vec::new(),
    }
}

/// The load that calls for one task. A queue's load is its arrivals.
pub(crate) fn load_per_task(first: &Feed, policy: &ServicePolicy, settings: &Settings) -> f64 {
    if first.shape == Shape::Backlog { items_a_second(policy, settings) } else { first.per_task }
}

pub(crate) fn queue_of(policy: &ServicePolicy) -> Option<&Queue> {
    policy.checks.iter().find_map(|check| if let Check::Queue(queue) = check { Some(queue) } else { None })
}

fn items_a_second(policy: &ServicePolicy, settings: &Settings) -> f64 {
    let item_time = settings.item_time.or_else(|| queue_of(policy)?.item_time);
    1.0 / item_time.unwrap_or(DEFAULT_ITEM_TIME).secs_f64()
}
