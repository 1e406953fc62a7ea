//! Turns a recorded backlog back into arrivals.

use itertools::Itertools;

use super::backtest::Remarks;
use super::feeds;
use super::history::History;
use super::past::{Past, Samples};
use crate::core::name::Name;
use crate::core::policy::ServicePolicy;
use crate::core::time::Span;
use crate::simulate::Settings;
use crate::trace::LoadTrace;

/// A queue's arrivals a second: as recorded, or else what the backlog grew by plus what the workers took.
pub(super) fn arrivals(
    history: &History,
    totals: &[Samples],
    backlog: LoadTrace,
    past: &Past<'_>,
    policy: &ServicePolicy,
    settings: &mut Settings,
    Remarks { notes, unknowns }: &mut Remarks,
) -> LoadTrace {
    let queue = feeds::queue_of(policy);
    let recorded = |metric: Option<&Name>| {
        let index = history
            .feeds
            .iter()
            .position(|feed| metric.is_some() && feed.source.as_ref().map(|(name, _)| name) == metric)?;
        LoadTrace::new(totals[index].clone(), true)
    };
    let stated = recorded(queue.and_then(|queue| queue.arrivals.as_ref()));
    let in_flight = recorded(queue.and_then(|queue| queue.in_flight.as_ref()));
    let steps = || {
        backlog.samples.iter().tuple_windows().map(|(&(from, before), &(to, after))| {
            let seconds = (to - from).secs_f64();
            let worked = match &in_flight {
                _ if before.max(after) > 0.0 => past.running_seconds(from, to),
                Some(in_flight) => in_flight.at(from) * seconds,
                None => 0.0,
            };
            (from, seconds, after - before, worked)
        })
    };
    if settings.item_time.or(queue.and_then(|queue| queue.item_time)).is_none() {
        let fastest = steps()
            .filter(|(.., grown, worked)| *grown < 0.0 && *worked > 0.0)
            .map(|(.., grown, worked)| worked / -grown);
        settings.item_time =
            fastest.reduce(f64::min).map(|seconds| Span::from_secs_f64(seconds).max(Span::from_micros(1)));
        notes.extend(
            settings
                .item_time
                .map(|_| "The time of an item is estimated from the backlog's fastest fall.".into()),
        );
    }
    let per_worker = feeds::load_per_task(&history.feeds[0], policy, settings);
    let rate = |(from, seconds, grown, worked): (_, f64, f64, f64)| {
        (
            from,
            stated
                .as_ref()
                .map_or(((grown + worked * per_worker) / seconds).max(0.0), |stated| stated.at(from)),
        )
    };
    let mut samples: Samples = steps().map(rate).collect();
    // What was waiting at the start arrives in the first step.
    samples[0].1 += backlog.samples[0].1 / (backlog.samples[1].0 - backlog.start()).secs_f64();
    samples.push((backlog.end() - backlog.step, 0.0));
    if stated.is_none() {
        notes.push("Arrivals are worked out from the backlog and the workers that ran.".into());
        unknowns.extend(
            in_flight.is_none().then(|| "How many items never waited, and so showed in no backlog.".into()),
        );
    }
    LoadTrace { samples, ..backlog }
}
