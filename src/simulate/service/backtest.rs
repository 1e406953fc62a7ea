//! Runs a changed policy on a recorded past. What the old counts did to the metrics is undone
//! first: an average becomes load again, and a backlog becomes arrivals.

use itertools::Itertools;

use super::arrivals::arrivals;
use super::feeds::Shape;
use super::history::History;
use super::lag::Lag;
use super::meter::Meter;
use super::past::{Past, Samples, with_startup};
use super::pods::PodModel;
use super::refusals::Refusals;
use super::run::Probe;
use super::{DEFAULT_STARTUP, Study, Workload, ours};
use crate::core::input::{Accepted, Input};
use crate::core::name::Name;
use crate::core::policy::{Mode, Policy, ServicePolicy};
use crate::core::time::{Span, Timestamp};
use crate::plot::elapsed;
use crate::simulate::report::columns::percent;
use crate::simulate::report::{Counts, Course, RECORDED, Reproduction, Run, UNCHANGED};
use crate::simulate::{Mismatch, Progress, Report, Settings};
use crate::trace::LoadTrace;

/// A task that uses this share of its ceiling is probably turning load away.
pub(super) const SATURATED: f64 = 0.95;

/// What was assumed, and what cannot be known.
#[derive(Default)]
pub(super) struct Remarks {
    pub notes: Vec<String>,
    pub unknowns: Vec<String>,
}

pub fn backtest(
    policy: &ServicePolicy,
    mut history: History,
    settings: &Settings,
    progress: &Progress,
) -> Result<Report, Mismatch> {
    let (mut settings, mut remarks) = (settings.clone(), Remarks::default());
    let mut course = std::mem::take(&mut history.course);
    if course.counts.iter().all(|counts| counts.running == 0)
        && course.counts.iter().any(|counts| counts.desired > 0)
    {
        let unknown =
            "When tasks ran. The log has no task events, so each is taken to run a start-up after its order.";
        remarks.unknowns.push(unknown.into());
        course.counts =
            with_startup(&course.counts, settings.startup.or(policy.startup).unwrap_or(DEFAULT_STARTUP));
    }
    if course.counts.is_empty() {
        remarks.notes.push("The log has no count, so there is nothing to show of what happened.".into());
    }
    let mut workload = workload(&history, &Past(&course.counts), policy, &mut settings, &mut remarks)?;
    workload.load.notes.extend(remarks.notes);

    let study = Study::new(policy, workload, &settings, progress)?;
    let mut report = study.report()?;
    if let Some(recorded) = study.recorded(course) {
        report.reproduction = study.reproduce(&history.policies, &recorded)?;
        report.runs.insert(0, recorded);
    }
    report.unknowns = remarks.unknowns;
    report.unknowns.push(
        "What rollouts, crashes and a full pool would have done. In a run, every ordered task starts.".into(),
    );
    Ok(report)
}

fn workload(
    history: &History,
    past: &Past<'_>,
    policy: &ServicePolicy,
    settings: &mut Settings,
    remarks: &mut Remarks,
) -> Result<Workload, Mismatch> {
    let (totals, delay) = totals(history, past, policy, remarks)?;
    let mut load = load_of(history, &totals[0], delay, past)?;
    let ceiling = history.metrics[0].ceiling.filter(|_| history.metrics[0].summed);
    let (start, mut feeds) = (load.start(), history.feeds.clone());
    let mut probes = Vec::new();
    for (feed, (samples, recorded)) in totals.iter().zip(&history.metrics).enumerate() {
        // Tasks' samples were added up several times in each round, and in a run all report at once.
        let length =
            samples.first().zip(samples.last()).map_or(0.0, |(first, last)| (last.0 - first.0).secs_f64());
        let round = Span::from_secs_f64(if recorded.summed { 0.9 * length / recorded.rounds } else { 0.0 });
        let apart = samples
            .iter()
            .coalesce(|kept, next| if next.0 < kept.0 + round { Ok(kept) } else { Err((kept, next)) });
        probes.extend(apart.map(|&(time, total)| Probe { time: (time - delay).max(start), feed, total }));
        if recorded.summed {
            feeds[feed].shape = Shape::PerTask;
        }
    }
    probes.sort_by_key(|probe| probe.time);
    if feeds[0].shape == Shape::Backlog {
        load = arrivals(history, &totals, load, past, policy, settings, remarks);
    } else if let Some(metric) = feeds[0].metric() {
        remarks.notes.extend((feeds.len() > 1).then(|| format!("Shortfall is measured on {metric}.")));
        let likely = feeds[0].is_cpu().then(|| settings.capacity.unwrap_or(feeds[0].usual_ceiling(policy)));
        remarks.unknowns.push(turned_away(metric, &load, past, ceiling.or(likely)));
    }
    let shown_from = history.since.max(load.start());
    if shown_from > start + delay + load.step {
        remarks
            .notes
            .push(format!("The forecast first learned from the {} before.", elapsed(shown_from - start)));
    }
    let refusals = Refusals::learn(&history.answers);
    remarks.notes.extend(refusals.notes());
    let failures = history.answers.iter().filter(|answer| answer.error.is_some()).count();
    let unknown = format!(
        "Just which other commands the platform would have refused. It refused or blocked {failures} times."
    );
    remarks.unknowns.extend((failures > 0).then_some(unknown));
    Ok(Workload {
        overrides: history.overrides.clone(),
        // What starting tasks burnt is in the recorded load already.
        pods: feeds
            .iter()
            .any(|feed| feed.shape == Shape::PerTask)
            .then(|| PodModel { ceiling, ..PodModel::default() }),
        refusals,
        startup: history.learned_startup(),
        initial: past.at(start - Span::from_micros(1)).map(|counts| counts.desired),
        shown_from,
        ..Workload::new(load, feeds, probes, delay)
    })
}

/// What to say of the load that no metric saw.
fn turned_away(metric: &Name, load: &LoadTrace, past: &Past<'_>, ceiling: Option<f64>) -> String {
    let is_saturated = |(time, load): &&(Timestamp, f64)| {
        let running = past.at(*time).map(|counts| f64::from(counts.running)).filter(|running| *running > 0.0);
        running.zip(ceiling).is_some_and(|(running, ceiling)| *load >= SATURATED * ceiling * running)
    };
    match load.samples.iter().filter(is_saturated).count() {
        0 => format!("Load that was turned away before {metric} counted it."),
        count => format!(
            "The load behind the {} of samples in which {metric} was at its ceiling. Every row's true shortfall is higher.",
            percent(count as f64 / load.samples.len() as f64)
        ),
    }
}

impl Study<'_> {
    /// Runs the policies that were in force, each from when it was applied.
    fn reproduce(&self, policies: &[Accepted], recorded: &Run) -> Result<Option<Reproduction>, Mismatch> {
        let (world, period) = (&self.world, self.world.period);
        let begun = policies.partition_point(|policy| policy.message.received <= world.workload.load.start());
        let [first, later @ ..] = &policies[begun.saturating_sub(1)..] else { return Ok(None) };
        let Input::Policy(Some(Policy::Service(policy))) = &first.input else { return Ok(None) };
        let orders =
            world.workload.overrides.iter().chain(later).sorted_by_key(|order| order.message.received);
        let orders: Vec<_> = orders.cloned().collect();
        let mut core = ours::Core::new(policy, &orders, world);
        self.progress.expect_runs(1);
        let (score, course) = world.run(&mut core, self.progress);
        core.finish()?;
        let run = Run { name: UNCHANGED, model: false, setting: String::new(), score, course };
        Ok(Some(Reproduction::new(recorded, run, policy.mode == Mode::Shadow, period.from..period.to)))
    }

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

/// Each feed's samples, with averages turned back into load, and how late those of the first feed came.
fn totals(
    history: &History,
    past: &Past<'_>,
    policy: &ServicePolicy,
    remarks: &mut Remarks,
) -> Result<(Vec<Samples>, Span), Mismatch> {
    let Remarks { notes, unknowns } = remarks;
    let mut totals: Vec<_> = history.metrics.iter().map(|recorded| recorded.samples.clone()).collect();
    let mut delays = vec![Span::ZERO; totals.len()];
    for (feed, recorded, samples, delay) in
        itertools::izip!(&history.feeds, &history.metrics, &mut totals, &mut delays)
    {
        let Some(metric) = feed.metric() else { continue };
        if recorded.late > 0 {
            notes.push(format!("{} samples of {metric} came out of order, and are left out.", recorded.late));
        }
        if samples.is_empty() {
            notes.push(format!("The log has no sample of {metric}, so its check is blind."));
        } else if feed.shape == Shape::Average && !recorded.summed {
            let fitted = Lag::fit(samples, past, feed.lag);
            let lag = fitted.unwrap_or_default();
            let (loads, doubtful) = lag.loads(samples, past, policy.timeout());
            if loads.is_empty() {
                let no_count =
                    "the log does not say over how many tasks: publish task events or an observed count";
                return Err(Mismatch(format!("{metric} is an average, and {no_count}")));
            }
            (*samples, *delay) = (loads, lag.age());
            notes.push(format!("{metric} is multiplied by the recorded tasks, and divided by each run's."));
            unknowns.push(match fitted {
                Some(_) => format!(
                    "Just how late {metric} is. It best fits the recorded counts at {}.",
                    delay.whole_seconds()
                ),
                None => format!(
                    "How late {metric} is, as no change of count shows it. It is taken to be on time."
                ),
            });
            unknowns.extend((doubtful > 0).then(|| {
                format!("Whether {metric} was stale or saturated in {doubtful} samples that stood still as tasks were added. The load may have been higher.")
            }));
        }
    }
    Ok((totals, delays[0]))
}

/// The first feed's samples at the times when they were true, as far as the log goes on and they stay fresh.
fn load_of(
    history: &History,
    samples: &Samples,
    delay: Span,
    past: &Past<'_>,
) -> Result<LoadTrace, Mismatch> {
    let History { since, until, .. } = *history;
    let Some((metric, aggregation)) = &history.feeds[0].source else {
        let start = past.0.first().map_or(since, |first| first.time.max(since));
        let middle = start + Span::from_micros((until - start).micros() / 2);
        let trace = LoadTrace::new(vec![(start, 0.0), (middle, 0.0)], true).filter(|_| middle > start);
        return trace.ok_or_else(|| Mismatch("the period is empty".into()));
    };
    let in_period = samples.iter().filter(|(time, _)| *time >= since).count();
    let when_true = samples.iter().map(|(time, load)| (*time - delay, *load)).collect();
    let Some(mut load) = LoadTrace::new(when_true, true).filter(|_| in_period >= 2) else {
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
