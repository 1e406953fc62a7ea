//! A target over a stretch of time: its counts, its load as the checks read it, and what was done.

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use super::View;
use super::fold::{Scope, fold};
use super::past::learned_from;
use super::renames::Lineage;
use crate::core::Engine;
use crate::core::name::Name;
use crate::core::policy::Check;
use crate::core::record::{Decision, Direction, ForecastReport, Record};
use crate::core::state::{ActiveOverride, Target};
use crate::core::time::{Span, Timestamp};
use crate::store::{Entry, Store};

/// Times at which the load is read, beside those of commands.
const READINGS: i64 = 600;
/// A reading copies the target's tasks, so a huge target gets fewer.
const TASKS_A_READING: i64 = 2000;
/// The newest commands, cooldowns and overrides that are kept, of each.
const MARKS: usize = 400;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Timeline {
    pub from: Timestamp,
    pub to: Timestamp,
    /// Each holds until the next.
    pub counts: Vec<Point>,
    /// By metric.
    pub signals: IndexMap<Name, Signal>,
    pub commands: Vec<Pin>,
    pub cooldowns: Vec<Stretch>,
    pub overrides: Vec<Stretch>,
}

impl Timeline {
    pub(crate) const MARKS: usize = MARKS;
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Point {
    pub time: Timestamp,
    pub desired: Option<u32>,
    /// `None` where the platform reports no tasks.
    pub running: Option<u32>,
    /// The count of the last shadow command, while it is still wanted.
    pub shadow: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Signal {
    /// What the readings' `limit` is: "capacity", or "target" for an average.
    pub limit: Option<&'static str>,
    pub readings: Vec<Reading>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Reading {
    pub time: Timestamp,
    /// `None` while the check is blind.
    pub value: Option<f64>,
    pub limit: Option<f64>,
    /// As it was made at that time.
    pub forecast: Option<ForecastReport>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Pin {
    pub position: i64,
    pub time: Timestamp,
    pub direction: Direction,
    pub text: String,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Stretch {
    pub from: Timestamp,
    pub to: Timestamp,
    pub text: String,
}

/// `pool` is that of a group, whose nodes are reported under the pool's name.
pub(crate) async fn timeline(
    store: &Store,
    view: &mut View,
    (name, pool): (&Name, Option<&Name>),
    (from, to): (Timestamp, Timestamp),
) -> Result<Timeline> {
    let samples = learned_from(view.service_policy(name).await?.as_ref());
    let mut scope = Scope { targets: [name].into_iter().chain(pool).cloned().collect(), samples, from, to };
    let (timeline, engine) = follow(store, view, name, &scope).await?;
    let pools = if pool.is_some() { Vec::new() } else { view.pools_behind(name, &engine).await? };
    if pools.is_empty() {
        return Ok(timeline);
    }
    scope.targets.extend(pools);
    Ok(follow(store, view, name, &scope).await?.0)
}

async fn follow(store: &Store, view: &mut View, name: &Name, scope: &Scope) -> Result<(Timeline, Engine)> {
    let (counts, signals, commands, cooldowns, overrides) = Default::default();
    let timeline =
        Timeline { from: scope.from, to: scope.to, counts, signals, commands, cooldowns, overrides };
    let lineage = &view.lineage(name).await?;
    let mut follower = Follower { lineage, timeline, next_reading: scope.from, order: None };
    let engine = fold(store, view, scope, |engine, entry| follower.before(engine, entry)).await?.engine;
    follower.catch_up(&engine, scope.to);
    follower.read(&engine, scope.to);

    let mut timeline = follower.timeline;
    keep_last(&mut timeline.commands);
    keep_last(&mut timeline.cooldowns);
    keep_last(&mut timeline.overrides);
    Ok((timeline, engine))
}

fn running_tasks(target: &Target) -> Option<u32> {
    Some(target.counts().running).filter(|running| *running > 0 || target.reports_tasks())
}

fn keep_last<T>(marks: &mut Vec<T>) {
    marks.drain(..marks.len().saturating_sub(MARKS));
}

struct Follower<'a> {
    lineage: &'a Lineage,
    timeline: Timeline,
    next_reading: Timestamp,
    /// The override or pause that the last of `timeline.overrides` shows.
    order: Option<ActiveOverride>,
}

impl Follower<'_> {
    fn before(&mut self, engine: &Engine, entry: &Entry) {
        let time = match &entry.record {
            Record::Input(accepted) => accepted.message.received,
            Record::Decision { time, .. } => *time,
            Record::Cluster { .. } | Record::Rejected(_) => return,
        };
        if time >= self.timeline.from {
            self.catch_up(engine, time);
        }
        let Record::Decision { target, decision, .. } = &entry.record else { return };
        match decision {
            _ if target != self.lineage.name_at(time) => {}
            Decision::Commanded(sent) if time >= self.timeline.from => {
                // The reading that caused it may lie between two of the regular ones.
                self.read(engine, time);
                let (command, mode) = (&sent.command, if sent.shadow { " (shadow)" } else { "" });
                let text = format!("{} → {}{mode}: {}", command.from, command.to, command.reason.text);
                let pin = Pin { position: entry.position, time, direction: command.direction, text };
                self.timeline.commands.push(pin);
            }
            Decision::CooldownStarted(cooldown) | Decision::CooldownEnded(cooldown)
                if cooldown.ends_at >= self.timeline.from =>
            {
                let text = format!("{} cooldown", cooldown.direction.as_str());
                let (from, to, cooldowns) =
                    (cooldown.started_at, cooldown.ends_at, &mut self.timeline.cooldowns);
                match cooldowns
                    .iter_mut()
                    .rev()
                    .take(MARKS)
                    .find(|open| open.from == from && open.text == text)
                {
                    Some(open) => open.to = to,
                    None => cooldowns.push(Stretch { from, to, text }),
                }
            }
            _ => {}
        }
    }

    /// Notes what the records so far have changed, and takes the readings that are due before `time`.
    fn catch_up(&mut self, engine: &Engine, time: Timestamp) {
        let (state, timeline) = (engine.state(), &mut self.timeline);
        let (target, since) =
            (state.targets.named(self.lineage.name_at(state.clock())), state.clock().max(timeline.from));
        let (desired, running) = (target.and_then(Target::desired), target.and_then(running_tasks));
        let shadow = target.and_then(|target| target.scaling.shadowed());
        if timeline
            .counts
            .last()
            .is_none_or(|last| (last.desired, last.running, last.shadow) != (desired, running, shadow))
        {
            timeline.counts.push(Point { time: since, desired, running, shadow });
        }

        let order =
            target.and_then(|target| target.overrides.active(since)).or(state.cluster_override.active(since));
        if order != self.order.as_ref() {
            if let Some(last) = timeline.overrides.last_mut() {
                last.to = last.to.min(since);
            }
            let stretch = |order: &ActiveOverride| Stretch {
                from: since,
                to: order.until.unwrap_or(timeline.to),
                text: super::describe(order),
            };
            timeline.overrides.extend(order.map(stretch));
            self.order = order.cloned();
        }

        let step = ((timeline.to - timeline.from).micros() / READINGS).max(1000);
        let step =
            Span::from_micros(step.saturating_mul(1 + i64::from(running.unwrap_or(0)) / TASKS_A_READING));
        while self.next_reading < time {
            self.read(engine, self.next_reading);
            self.next_reading = self.next_reading + step;
        }
    }

    fn read(&mut self, engine: &Engine, time: Timestamp) {
        let name = self.lineage.name_at(engine.state().clock());
        let Some(target) = engine.state().targets.named(name) else { return };
        let Some(policy) = &target.service.policy else { return };
        let Some(explanation) = engine.explain(name, time) else { return };
        let running = running_tasks(target).or(target.desired()).map_or(f64::NAN, f64::from);
        for (check, report) in policy.checks.iter().zip(&explanation.inputs.checks) {
            let Some((metric, _)) = check.signal() else { continue };
            let limit = match check {
                Check::Total(total) => Some(("capacity", running * total.per_task.0)),
                Check::Forecast(forecast) => Some(("capacity", running * forecast.per_task.0)),
                Check::Queue(queue) => queue.per_task.map(|share| ("capacity", running * share.0)),
                Check::Latency(latency) => Some(("target", latency.target.0)),
                Check::Average(average) => Some(("target", average.target.0)),
                _ => None,
            };
            let value =
                report.samples.iter().find(|sample| sample.metric == *metric).map(|sample| sample.value);
            let signal = self.timeline.signals.entry(metric.clone()).or_default();
            // Of two checks on one metric, the first is shown.
            if signal.readings.last().is_none_or(|last| last.time < time) {
                signal.limit = limit.map(|(name, _)| name);
                signal.readings.push(Reading {
                    time,
                    value,
                    limit: limit.map(|(_, limit)| limit),
                    forecast: None,
                });
            }
            if let Some(reading) = signal.readings.last_mut() {
                reading.forecast = reading.forecast.or(report.forecast);
            }
        }
    }
}
