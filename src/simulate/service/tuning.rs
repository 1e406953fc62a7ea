//! The settings of a service's policy that `--tune` tries.

use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use super::Workload;
use super::feeds::{self, Feed, Shape};
use super::run::{Probe, World};
use crate::core::name::Name;
use crate::core::number::{Amount, Figure, Measure};
use crate::core::policy::{Check, ServicePolicy};
use crate::core::time::Span;
use crate::simulate::Settings;

/// Multiples of what a check asks one task to carry.
pub(crate) const HEADROOMS: [f64; 9] = [1.4, 1.2, 1.0, 0.85, 0.7, 0.6, 0.5, 0.4, 0.25];
/// A backlog's target can move much further.
const BACKLOGS: [f64; 9] = [16.0, 8.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.1, 0.05];
const RISKS: [f64; 9] = [0.4, 0.2, 0.1, 0.05, 0.02, 0.01, 0.004, 0.001, 0.0002];
const SPARES: [f64; 9] = [0.0, 5.0, 10.0, 20.0, 30.0, 50.0, 75.0, 100.0, 200.0];
const DEBOUNCES: [Span; 5] =
    [Span::ZERO, Span::minutes(2), Span::minutes(5), Span::minutes(15), Span::hours(1)];
const DRAIN_TIMES: [Span; 5] =
    [Span::seconds(10), Span::seconds(30), Span::minutes(1), Span::minutes(3), Span::minutes(10)];
/// The metric that the queue connectors publish.
const ARRIVALS: &str = "arrivals";
/// The fields that say how a check reads its metric and when it has a say, and so carry over to another kind of check.
const READING_FIELDS: [&str; 9] =
    ["metric", "window", "over", "stale_after", "forget_after", "ceiling", "max", "during", "activation"];

/// A policy, with the words that say what to change.
type Variant = (String, ServicePolicy);

pub(crate) fn variants(policy: &ServicePolicy, world: &World) -> Vec<Variant> {
    let (first, capacity) = (&world.workload.feeds[0], rounded(world.capacity));
    let mut variants = adjusted(policy);
    let forecasts = policy.checks.iter().any(Check::learns);
    // A ready-made average says nothing of the load without its count, so it cannot be forecast.
    if let Some(metric) =
        first.metric().filter(|_| !forecasts && matches!(first.shape, Shape::Total | Shape::PerTask))
    {
        variants.extend(RISKS.into_iter().filter_map(|risk| {
            let words = format!("forecast: {{per_task: {}, risk: {risk}}}", Figure(capacity));
            Some((words, with_forecast(policy, metric, capacity, risk)?))
        }));
    }
    if let Some(queue) = feeds::queue_of(policy).filter(|queue| queue.arrivals.is_none()) {
        let item_time = Span::from_secs_f64(1.0 / world.capacity);
        variants.extend(iproduct!(DRAIN_TIMES, &DEBOUNCES[..3]).filter_map(|(drain_within, debounce)| {
            let fields = json!({"arrivals": ARRIVALS, "item_time": item_time, "drain_within": drain_within,
                                "in_flight": queue.in_flight, "combine": queue.combine});
            let mut policy = with_check(policy, &queue.metric, "queue", fields)?;
            policy.down.debounce = Some(*debounce);
            Some((format!("arrivals, item_time: {item_time}, drain_within: {drain_within}, down.debounce: {debounce}"), policy))
        }));
    }
    variants
}

/// The policy with a forecast in place of its checks on `metric`. A forecast weighs its own scale-in.
pub(crate) fn with_forecast(
    policy: &ServicePolicy,
    metric: &Name,
    per_task: f64,
    risk: f64,
) -> Option<ServicePolicy> {
    let combine = policy.checks.iter().find_map(|check| match check {
        Check::Total(total) if total.metric == *metric => total.combine,
        _ => None,
    });
    let mut policy = with_check(
        policy,
        metric,
        "forecast",
        json!({"per_task": per_task, "risk": risk, "combine": combine}),
    )?;
    if policy.checks.iter().all(|check| check.learns() || check.signal().is_none()) {
        (policy.down.debounce, policy.down.cooldown, policy.spare) = (None, None, None);
    }
    Some(policy)
}

/// The policy with one check of `kind` in place of those on `metric`.
fn with_check(policy: &ServicePolicy, metric: &Name, kind: &str, mut fields: Value) -> Option<ServicePolicy> {
    let reads_it = |check: &Check| check.signal().is_some_and(|(own, _)| own == metric);
    let (mut policy, place) = (policy.clone(), policy.checks.iter().position(reads_it)?);
    let old = json!(policy.checks[place])[policy.checks[place].kind()].take();
    for key in READING_FIELDS.into_iter().filter(|key| !old[key].is_null()) {
        fields[key] = old[key].clone();
    }
    policy.checks.retain(|check| !reads_it(check));
    policy.checks.insert(place, serde_json::from_value(json!({kind: fields})).ok()?);
    Some(policy)
}

/// Measures the arrivals of a queue whose policy does not read them, for the variants that do.
pub(crate) fn add_arrivals(workload: &mut Workload, policy: &ServicePolicy, settings: &Settings) {
    let Workload { feeds, probes, load, .. } = workload;
    let is_measured =
        feeds.iter().any(|feed| feed.metric().is_some_and(|metric| metric.as_str() == ARRIVALS));
    let lacks_them = !is_measured && feeds::queue_of(policy).is_some_and(|queue| queue.arrivals.is_none());
    let Some((_, aggregation)) = feeds[0].source.clone().filter(|_| lacks_them) else { return };
    let source = ARRIVALS.parse().ok().map(|metric| (metric, aggregation));
    // The load just before, so that no sample tells the future.
    let beside = |probe: &Probe| Probe {
        time: probe.time,
        feed: feeds.len(),
        total: load.at(probe.time - Span::from_micros(1)),
    };
    *probes = probes
        .iter()
        .flat_map(|probe| [Some(*probe), (probe.feed == 0).then(|| beside(probe))])
        .flatten()
        .collect();
    feeds.push(Feed::new(source, Shape::Total, feeds::load_per_task(&feeds[0], policy, settings)));
}

/// The policy's own checks, at each level of caution.
fn adjusted(policy: &ServicePolicy) -> Vec<Variant> {
    // A forecast weighs its own scale-in.
    let forecasts = policy.checks.iter().any(Check::learns);
    let debounces = if forecasts { vec![None] } else { DEBOUNCES.map(Some).to_vec() };
    let variant = |(level, debounce): (usize, Option<Span>)| {
        let mut policy = policy.clone();
        let mut words: Vec<_> = policy.checks.iter_mut().filter_map(|check| adjust(check, level)).collect();
        if words.is_empty() {
            policy.spare = Some(Amount::Percent(SPARES[level]));
            words.push(format!("spare: {}%", SPARES[level]));
        }
        if let Some(debounce) = debounce {
            policy.down.debounce = Some(debounce);
            words.push(format!("down.debounce: {debounce}"));
        }
        (words.iter().join(", "), policy)
    };
    iproduct!(0..HEADROOMS.len(), debounces).map(variant).collect()
}

/// Sets a check to a level of caution, where it has a setting for that.
fn adjust(check: &mut Check, level: usize) -> Option<String> {
    let scale = |field: &str, value: &mut Measure, factor: f64| {
        value.0 = rounded(value.0 * factor);
        format!("{field}: {}", Figure(value.0))
    };
    match check {
        Check::Total(total) => Some(scale("per_task", &mut total.per_task, HEADROOMS[level])),
        Check::Average(average) => Some(scale("target", &mut average.target, HEADROOMS[level])),
        Check::Forecast(forecast) => Some(scale("risk", forecast.risk.insert(Measure(1.0)), RISKS[level])),
        Check::Latency(latency) => Some(scale("risk", latency.risk.insert(Measure(1.0)), RISKS[level])),
        Check::Queue(queue) => match (&mut queue.per_task, &mut queue.drain_within) {
            (Some(per_task), _) => Some(scale("per_task", per_task, BACKLOGS[level])),
            (None, drain_within) => drain_within.as_mut().map(|span| {
                *span = Span::from_secs_f64(span.secs_f64() * BACKLOGS[level]).max(Span::millis(1));
                format!("drain_within: {span}")
            }),
        },
        Check::Exact(_) | Check::Steps(_) | Check::Schedule(_) => None,
    }
}

/// To three digits, as someone would write it in a policy.
pub(crate) fn rounded(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}
