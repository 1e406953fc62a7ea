//! Runs a changed policy on a recorded past. What the old counts did to the metrics is undone
//! first: an average becomes load again, and a backlog becomes arrivals.

use itertools::Itertools;

use super::feeds::{self, Shape};
use super::history::History;
use super::meter::Meter;
use super::past::{Past, Samples, with_startup};
use super::run::Probe;
use super::{DEFAULT_STARTUP, Study, Workload};
use crate::core::name::Name;
use crate::core::policy::{Check, ServicePolicy};
use crate::core::time::Span;
use crate::plot::elapsed;
use crate::simulate::report::{Counts, Course, RECORDED, Run};
use crate::simulate::{Mismatch, Progress, Report, Settings};
use crate::trace::LoadTrace;

pub fn backtest(
    policy: &ServicePolicy,
    mut history: History,
    settings: &Settings,
    progress: &Progress,
) -> Result<Report, Mismatch> {
    let (mut policy, mut settings, mut notes) = (policy.clone(), settings.clone(), Vec::new());
    let startup = history.learned_startup();
    let mut course = std::mem::take(&mut history.course);
    if course.counts.iter().all(|counts| counts.running == 0)
        && course.counts.iter().any(|counts| counts.desired > 0)
    {
        notes.push(
            "The log has no task events, so tasks are taken to run a start-up after each order.".into(),
        );
        course.counts =
            with_startup(&course.counts, settings.startup.or(policy.startup).unwrap_or(DEFAULT_STARTUP));
    }
    let past = Past(&course.counts);

    let totals = totals(&history, &past, &mut policy, &mut notes)?;
    let mut load = load_of(&history, &totals[0], &past)?;
    let start = load.start();
    let mut probes: Vec<_> = totals
        .iter()
        .enumerate()
        .flat_map(|(feed, samples)| {
            samples.iter().map(move |&(time, total)| Probe { time: time.max(start), feed, total })
        })
        .collect();
    probes.sort_by_key(|probe| probe.time);
    if history.feeds[0].shape == Shape::Backlog {
        load = arrivals(&history, &totals, load, &past, &policy, &mut settings, &mut notes);
    } else if let [first, _, ..] = history.feeds.as_slice() {
        notes.extend(first.source.iter().map(|(metric, _)| format!("Shortfall is measured on {metric}.")));
    }
    let shown_from = history.since.max(load.start());
    if shown_from > start + load.step {
        notes.push(format!("The forecast first learned from the {} before.", elapsed(shown_from - start)));
    }
    if course.counts.is_empty() {
        notes.push("The log has no count, so there is nothing to show of what happened.".into());
    }
    load.notes.extend(notes);

    let initial = past.at(start - Span::from_micros(1)).map(|counts| counts.desired);
    let (feeds, overrides) = (history.feeds, history.overrides);
    let workload =
        Workload { load, feeds, probes, delay: Span::ZERO, overrides, startup, initial, shown_from };
    let study = Study::new(&policy, workload, &settings, progress)?;
    study.report(study.recorded(course))
}

impl Study<'_> {
    /// What happened, measured as a run is.
    fn recorded(&self, course: Course) -> Option<Run> {
        let (load, mut meter) = (&self.world.workload.load, Meter::new(&self.world));
        meter.count(Counts { time: load.start(), ..Past(&course.counts).at(load.start())? });
        let mut probes = self
            .world
            .workload
            .probes
            .iter()
            .filter(|probe| self.world.is_queue && probe.feed == 0)
            .peekable();
        let within =
            course.counts.iter().filter(|counts| counts.time > load.start() && counts.time < load.end());
        for counts in within.map(Some).chain([None]) {
            while let Some(probe) =
                probes.next_if(|probe| counts.is_none_or(|counts| probe.time <= counts.time))
            {
                meter.queue_at(probe.time);
            }
            counts.into_iter().for_each(|counts| meter.count(*counts));
        }
        meter.course.changes = course.changes.into_iter().filter(|change| change.time < load.end()).collect();
        let (score, course) = meter.finish();
        Some(Run { name: RECORDED, model: false, setting: String::new(), score, course })
    }
}

/// Each feed's samples, with averages turned back into load.
fn totals(
    history: &History,
    past: &Past<'_>,
    policy: &mut ServicePolicy,
    notes: &mut Vec<String>,
) -> Result<Vec<Samples>, Mismatch> {
    let mut totals: Vec<_> = history.metrics.iter().map(|recorded| recorded.samples.clone()).collect();
    for (feed, recorded, samples) in itertools::izip!(&history.feeds, &history.metrics, &mut totals) {
        let Some((metric, _)) = &feed.source else { continue };
        if recorded.late > 0 {
            notes.push(format!("{} samples of {metric} came out of order, and are left out.", recorded.late));
        }
        if samples.is_empty() {
            notes.push(format!("The log has no sample of {metric}, so its check is blind."));
        } else if recorded.summed {
            // Sums have no lag to allow for, and the run passes them on as one average.
            for check in &mut policy.checks {
                if let Check::Average(average) = check
                    && average.metric == *metric
                {
                    average.lag = Some(Span::ZERO);
                }
            }
        } else if feed.shape == Shape::Average {
            let no_count =
                "the log does not say over how many tasks: publish task events or an observed count";
            let loads = past.loads(samples, feed.lag, policy.timeout());
            *samples = loads.ok_or_else(|| Mismatch(format!("{metric} is an average, and {no_count}")))?;
            notes.push(format!("{metric} is multiplied by the recorded tasks, and divided by each run's."));
        }
    }
    Ok(totals)
}

/// The first feed's samples, as far as the log goes on and they stay fresh.
fn load_of(history: &History, samples: &Samples, past: &Past<'_>) -> Result<LoadTrace, Mismatch> {
    let History { since, until, .. } = *history;
    let Some((metric, aggregation)) = &history.feeds[0].source else {
        let start = past.0.first().map_or(since, |first| first.time.max(since));
        let middle = start + Span::from_micros((until - start).micros() / 2);
        let trace = LoadTrace::new(vec![(start, 0.0), (middle, 0.0)], true).filter(|_| middle > start);
        return trace.ok_or_else(|| Mismatch("the period is empty".into()));
    };
    let in_period = samples.iter().filter(|(time, _)| *time >= since).count();
    let Some(mut load) = LoadTrace::new(samples.clone(), true).filter(|_| in_period >= 2) else {
        let others =
            history.other_metrics.iter().take(20).map(|(name, count)| format!("{name} ({count})")).join(", ");
        let others = if others.is_empty() { others } else { format!("; the target has samples of {others}") };
        let period = format!("from {} to {}", since.whole_seconds(), until.whole_seconds());
        return Err(Mismatch(format!(
            "the log has {in_period} samples of {metric} {period}, and a backtest needs two{others}"
        )));
    };
    let (last, value) = samples[samples.len() - 1];
    let end = history.heard_at.min(last + aggregation.stale_after).min(until);
    load.samples.extend((end > load.end()).then(|| (end - load.step, value)));
    Ok(load)
}

/// A queue's arrivals a second: as recorded, or else what the backlog grew by plus what the workers took.
fn arrivals(
    history: &History,
    totals: &[Samples],
    backlog: LoadTrace,
    past: &Past<'_>,
    policy: &ServicePolicy,
    settings: &mut Settings,
    notes: &mut Vec<String>,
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
        let unseen = if in_flight.is_some() { "" } else { " Items that never waited are not seen." };
        notes.push(format!("Arrivals are worked out from the backlog and the workers that ran.{unseen}"));
    }
    LoadTrace { samples, ..backlog }
}
