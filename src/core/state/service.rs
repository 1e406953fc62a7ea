//! What is known of a service: its policy, its tasks, its metrics and what was learned from them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::changes::RecentChanges;
use super::drain::Drain;
use super::forecasts::{Forecasts, Signals};
use super::outcomes::Outcomes;
use super::reading::Reading;
use super::running::RunningHistory;
use super::series::Series;
use super::task::Task;
use super::tasks::{TaskChange, Tasks};
use crate::core::input::{Sample, TaskState};
use crate::core::limits;
use crate::core::name::Name;
use crate::core::policy::{Aggregation, Check, Companion, Phase, Queue, ServicePolicy};
use crate::core::record::{Commanded, Direction};
use crate::core::time::{Span, Timestamp};

/// The history of running tasks that is kept in any case, for a policy that is yet to come.
const LEAST_HISTORY: Span = Span::minutes(10);

/// The start-up time that is assumed where none is stated or learned.
pub(super) const USUAL_STARTUP: Span = Span::minutes(2);

/// An average as it was at the last scale-out, with the tasks that it was multiplied by.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pinned {
    pub metric: Name,
    pub value: f64,
    pub multiplier: u32,
    pub time: Timestamp,
}

/// The last change of `desired`, and when `running` reached it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Change {
    pub direction: Direction,
    pub time: Timestamp,
    pub reached_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Service {
    pub policy: Option<Arc<ServicePolicy>>,
    pub tasks: Tasks,
    /// The most tasks that its pool has room for, where that is less than it wants.
    pub budget: Option<u32>,
    /// Whether any of its tasks has named a pool.
    pub(crate) names_pools: bool,
    pub change: Option<Change>,
    pub(crate) series: SmallVec<[Series; 1]>,
    /// The tasks that were running, with the settled ones that were unready.
    pub running: RunningHistory,
    /// `desired` over time, while the platform reports no tasks.
    pub(crate) ordered: RunningHistory,
    pub outcomes: Outcomes,
    pub(crate) drains: Vec<Drain>,
    pub pinned: Vec<Pinned>,
    pub forecasts: Forecasts,
    pub changes: RecentChanges,
    /// Since when no check has been active, where the policy has `idle_after`.
    pub idle_since: Option<Timestamp>,
    /// A cache, by index of check: searching cron times is slow.
    #[serde(skip)]
    pub(crate) phases: Vec<Phase>,
}

impl Service {
    /// The pool in which it declares its demand.
    pub fn declared_pool(&self) -> Option<&Name> {
        self.policy.as_ref().and_then(|policy| policy.pool.as_ref().filter(|_| policy.resources.is_some()))
    }

    /// The pool of a task: its own, or else its service's.
    pub fn pool_of<'a>(&'a self, task: &'a Task) -> Option<&'a Name> {
        task.pool.as_ref().or_else(|| self.default_pool())
    }

    pub(super) fn default_pool(&self) -> Option<&Name> {
        self.policy.as_ref()?.pool.as_ref()
    }

    /// Whether any of its tasks could be in a pool.
    pub(super) fn uses_pools(&self) -> bool {
        self.names_pools || self.default_pool().is_some()
    }

    /// How long a new task takes to be running, as stated or learned.
    pub fn startup(&self) -> Option<Span> {
        self.policy.as_ref()?.startup.or_else(|| self.tasks.learned_startup())
    }

    /// The fewest and the most tasks that shared the load between two times. Where the platform
    /// reports only a count, a new task is taken to serve a start-up time after it was ordered.
    pub fn serving(&self, from: Timestamp, to: Timestamp) -> Option<(u32, u32)> {
        match self.ordered.is_empty() {
            true => self.running.range(from, to),
            false => self.ordered.range(from - self.startup().unwrap_or(USUAL_STARTUP), to),
        }
    }

    /// The metric that is published beside a queue's backlog for `role`, if there is one.
    pub fn companion(&self, queue: &Queue, role: Companion) -> Option<&Name> {
        self.series.iter().map(Series::name).find(|name| queue.has_companion(role, name))
    }

    pub fn all_series(&self) -> &[Series] {
        &self.series
    }

    pub fn series(&self, metric: &Name) -> Option<&Series> {
        self.series.iter().find(|series| series.name() == metric)
    }

    /// A metric as it stands at `now`.
    pub fn reading(&self, metric: &Name, aggregation: &Aggregation, now: Timestamp) -> Reading {
        let warmup = self.policy.as_ref().and_then(|policy| policy.warmup);
        self.series(metric)
            .map_or(Reading::EMPTY, |series| series.reading(aggregation, &self.tasks, warmup, now))
    }

    /// The phase at `now` of check number `index`, if it is a schedule or has `during`.
    pub fn phase(&self, index: usize, check: &Check, now: Timestamp) -> Option<Phase> {
        let cached = self.phases.get(index).filter(|phase| (phase.from..phase.until).contains(&now));
        cached.copied().or_else(|| check.phase_at(now))
    }

    /// Makes [`Self::reading`] and [`Self::phase`] cheap at `now`. It changes neither's result.
    pub(crate) fn warm_caches(&mut self, now: Timestamp) {
        let Some(policy) = &self.policy else { return };
        let warmup = policy.warmup;
        for (index, check) in policy.checks.iter().enumerate() {
            check.each_signal(|metric, aggregation| {
                if let Some(series) = self.series.iter_mut().find(|series| series.name() == metric) {
                    series.warm_cache(aggregation, &self.tasks, warmup, now);
                }
            });
            if let Check::Queue(queue) = check {
                for series in &mut self.series {
                    if Companion::ALL.iter().any(|role| queue.has_companion(*role, series.name())) {
                        series.warm_cache(queue.aggregation().without_window(), &self.tasks, warmup, now);
                    }
                }
            }
            if let Some(phase) = self.phase(index, check, now) {
                self.phases.resize(policy.checks.len(), Phase::default());
                self.phases[index] = phase;
            }
        }
    }

    /// The tasks and sources held.
    pub(super) fn size(&self) -> usize {
        self.tasks.remembered() + self.series.iter().map(Series::sources).sum::<usize>()
    }

    fn checks(&self) -> impl Iterator<Item = &Check> {
        self.policy.iter().flat_map(|policy| &policy.checks)
    }

    /// The longest that `measure` gives for any check that reads `metric`, if one does.
    pub(super) fn longest(&self, metric: &Name, measure: impl Fn(Aggregation) -> Span) -> Option<Span> {
        let mut longest = None;
        for check in self.checks() {
            check.each_signal(|read, aggregation| {
                longest = longest.max((read == metric).then(|| measure(aggregation)))
            });
        }
        longest
    }

    pub(super) fn set_policy(&mut self, policy: Option<Arc<ServicePolicy>>, now: Timestamp) {
        let pool = self.declared_pool().cloned();
        self.policy = policy;
        if self.declared_pool() != pool.as_ref() {
            self.budget = None;
        }
        self.phases.clear();
        self.idle_since.take_if(|_| self.policy.as_ref().is_none_or(|policy| policy.idle_after.is_none()));
        for at in 0..self.series.len() {
            let keep = self.longest(self.series[at].name(), |aggregation| aggregation.window);
            self.series[at].keep(keep.unwrap_or_default());
        }
        let (series, tasks) = (&mut self.series[..], &self.tasks);
        let running = tasks.counts().running;
        let signals = self.policy.as_deref().map(|policy| Signals { policy, series, tasks, running, now });
        self.forecasts =
            signals.map(|mut signals| self.forecasts.carried_over(&mut signals)).unwrap_or_default();
    }

    pub(super) fn apply_sample(
        &mut self,
        sample: &Sample,
        (time, is_dated): (Timestamp, bool),
        desired: u32,
        now: Timestamp,
    ) {
        if !sample.source.is_empty() && self.tasks.has_stopped(&sample.source, now) {
            return;
        }
        let at = self.series.iter().position(|series| *series.name() == sample.metric).unwrap_or_else(|| {
            let keep = self.longest(&sample.metric, |aggregation| aggregation.window).unwrap_or_default();
            self.series.reserve_exact(1);
            self.series.push(Series::new(sample.metric.clone(), keep));
            self.series.len() - 1
        });
        if !self.series[at].record(sample, (time, is_dated), desired, now) {
            return;
        }
        self.series[at].is_per_task = !sample.source.is_empty() && self.tasks.get(&sample.source).is_some();
        if let Some(policy) = self.policy.as_deref().filter(|_| !self.forecasts.is_empty()) {
            let (series, tasks) = (&mut self.series[..], &self.tasks);
            let running = if tasks.known() > 0 { tasks.counts().running } else { desired };
            self.forecasts.apply_sample(sample, time, &mut Signals { policy, series, tasks, running, now });
        }
        self.learn(&sample.metric, now);
    }

    /// Updates the metrics and the history of running tasks for a change that was true at `time`.
    pub(super) fn note_task_change(&mut self, change: &TaskChange, time: Timestamp, desired: Option<u32>) {
        let (before, after) = (change.before.as_deref(), &*change.after);
        let kind = |task: &Task| (task.state, task.ready_since, task.has_settled);
        if before.map(kind) != Some(kind(after)) {
            let is_surplus = desired.is_some_and(|desired| self.tasks.counts().live() >= desired);
            let has_departed = is_surplus && before.is_some_and(Task::is_running) && !after.is_live();
            for series in &mut self.series {
                let Some(slot) = series.slot(&change.name) else { continue };
                if has_departed {
                    series.note_departure(slot, time);
                }
                if after.state == Some(TaskState::Stopped) {
                    series.remove(slot)
                } else {
                    series.outdate(slot)
                }
            }
        }
        let started = i32::from(after.is_serving()) - i32::from(before.is_some_and(Task::is_serving));
        self.running.record(
            time,
            started,
            self.surge_cap(desired),
            before.is_none_or(|task| task.state.is_none()),
        );
    }

    pub(super) fn note_command(&mut self, commanded: &Commanded, time: Timestamp) {
        let Commanded { command, inputs, .. } = commanded;
        self.outcomes.note_command(commanded);
        self.running.seal(time);
        self.changes
            .record(command, self.policy.as_ref().map_or(Span::ZERO, |policy| policy.longest_period()));
        if command.direction == Direction::Up {
            let pinned = inputs.checks.iter().filter_map(|check| {
                let (sample, multiplier) = (check.samples.first()?, check.multiplier?);
                let (metric, value) = (sample.metric.clone(), sample.value);
                Some(Pinned { metric, value, multiplier, time: command.time })
            });
            self.pinned = pinned.collect();
        }
    }

    pub(super) fn note_change(&mut self, direction: Direction, now: Timestamp) {
        self.change = Some(Change { direction, time: now, reached_at: None });
    }

    /// Notes whether the running tasks reached `desired` at `time`, if they are `counted`.
    pub(super) fn note_counts(&mut self, desired: u32, counted: bool, time: Timestamp, now: Timestamp) {
        if counted || self.tasks.known() > 0 {
            self.ordered = RunningHistory::default();
        } else {
            self.ordered.set(now, desired);
        }
        self.outcomes.note_counts(self.tasks.counts().running, desired, now);
        self.running.record(now, 0, self.surge_cap(Some(desired)), false);
        if let Some(change) = self.change.as_mut().filter(|_| counted)
            && Direction::between(self.tasks.counts().running, desired) != Some(change.direction)
        {
            change.reached_at.get_or_insert(time.max(change.time));
        }
    }

    fn surge_cap(&self, desired: Option<u32>) -> Option<u32> {
        desired.filter(|_| self.tasks.in_rollout())
    }

    /// Drops what no check can read any more.
    pub(super) fn tidy(&mut self, now: Timestamp) {
        self.tasks.tidy(now);
        for at in (0..self.series.len()).rev() {
            let needed = self.longest(self.series[at].name(), |aggregation| aggregation.forget_after);
            self.series[at].forget_before(now - needed.unwrap_or_default().max(limits::MEMORY));
            // One that a check reads stays, to say when it was last seen.
            if self.series[at].sources() == 0 && needed.is_none() {
                self.series.remove(at);
            }
        }
        let history = self.checks().map(Check::running_history).fold(LEAST_HISTORY, Span::max);
        self.running.forget_before(now - history);
        self.ordered.forget_before(now - history - self.startup().unwrap_or(USUAL_STARTUP));
        self.drains.retain(|drain| self.series.iter().any(|series| *series.name() == drain.metric));
    }
}
