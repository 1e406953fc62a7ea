//! Everything known about one target, and how each record changes it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::gauge::Reading;
use super::inventories::Inventories;
use super::overrides::Overrides;
use super::running::RunningHistory;
use super::scaling::{Scaling, Sent};
use super::series::Series;
use super::task::Task;
use super::tasks::{TaskChange, Tasks};
use crate::core::forecast::Forecasts;
use crate::core::input::{PlatformReport, ReportStatus, Sample, TaskEvent, TaskState};
use crate::core::limits;
use crate::core::name::{Name, Text};
use crate::core::policy::{Aggregation, Check, Pacing, Phase, PoolPolicy, ServicePolicy};
use crate::core::pool::{Claim, Entry, GroupFacts, Pool, TaskKey};
use crate::core::record::{Commanded, Decision, Direction};
use crate::core::time::{Span, Timestamp};

/// How often a target drops what it no longer needs. That scans it, so it is not done each event.
const TIDY_EVERY: Span = Span::minutes(5);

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
pub struct Target {
    pub name: Name,
    pub policy: Option<Arc<ServicePolicy>>,
    pub overrides: Overrides,
    pub scaling: Scaling,
    pub tasks: Tasks,
    /// The most tasks that its pool has room for, where that is less than it wants.
    pub budget: Option<u32>,
    /// A cache: what it last asked of that pool.
    #[serde(skip)]
    pub(in crate::core) claim: Option<Claim>,
    /// Whether any of its tasks has named a pool.
    names_pools: bool,
    /// Where this is a pool.
    pub pool: Option<Arc<Pool>>,
    /// Where this is a pool's group. Its `tasks` are then its nodes: `running` is ready, and
    /// `stopping` is draining.
    pub group: Option<Box<GroupFacts>>,
    pub change: Option<Change>,
    /// Since when more tasks than `desired` have been live, outside a rollout.
    pub excess_since: Option<Timestamp>,
    /// The live tasks can stand for `desired`.
    pub(super) counted: bool,
    /// Input was lost, so single task events prove nothing until there is an inventory.
    pub lost_input: bool,
    pub(super) heard_at: Timestamp,
    tidied_at: Timestamp,
    series: SmallVec<[Series; 1]>,
    pub running: RunningHistory,
    pub pinned: Vec<Pinned>,
    pub forecasts: Forecasts,
    pub inventories: Inventories,
    pub(super) policy_time: Timestamp,
    /// A cache, by index of check: searching cron times is slow.
    #[serde(skip)]
    phases: Vec<Phase>,
}

impl Target {
    pub(super) fn new(name: Name) -> Self {
        Self { name, ..Self::default() }
    }

    /// The count that has been ordered, or `None` where it is not known.
    pub fn desired(&self) -> Option<u32> {
        let draining = || if self.group.is_some() { self.tasks.counts().stopping } else { 0 };
        // A pool has no count but those of its groups.
        let is_counted = || self.counted && (self.pool.is_none() || self.policy.is_some());
        self.scaling.ordered().or_else(|| is_counted().then(|| self.tasks.counts().live() + draining()))
    }

    /// Whether a policy has this target in its care.
    pub fn is_managed(&self) -> bool {
        self.policy.is_some() || self.pool_policy().is_some()
    }

    pub fn pacing(&self) -> Option<Pacing> {
        self.policy.as_ref().map(|policy| policy.pacing()).or_else(|| Some(self.pool_policy()?.pacing()))
    }

    /// The policy of the pool that this is, or of which this is a group.
    pub fn pool_policy(&self) -> Option<&Arc<PoolPolicy>> {
        let own = self.pool.as_ref().and_then(|pool| pool.policy.as_ref());
        own.or_else(|| self.group.as_ref()?.policy.as_ref())
    }

    /// The pool in which this service declares its demand.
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

    /// Its tasks' places in the indexes of pools.
    pub(super) fn entries(&self) -> Vec<(TaskKey, Entry)> {
        let entries = self.tasks.iter().take_while(|_| self.uses_pools()).filter_map(|(name, task)| {
            Some((TaskKey { target: self.name.clone(), task: name.clone() }, Entry::of(self, task)?))
        });
        entries.collect()
    }

    /// Whether its tasks are heard of, and not just its count.
    pub fn reports_tasks(&self) -> bool {
        self.counted
    }

    /// When `desired` gives way to the live tasks. A platform that reports its count knows better.
    pub fn follows_live_at(&self, timeout: Span) -> Timestamp {
        let since = self.excess_since.filter(|_| self.scaling.observed_at().is_none());
        since.map_or(Timestamp::NEVER, |since| since + timeout)
    }

    pub fn all_series(&self) -> &[Series] {
        &self.series
    }

    pub fn series(&self, metric: &Name) -> Option<&Series> {
        self.series.iter().find(|series| series.name() == metric)
    }

    /// A metric as of the last [`refresh`](Self::refresh).
    pub fn reading(&self, metric: &Name, aggregation: &Aggregation) -> &Reading {
        self.series(metric).map_or(&Reading::EMPTY, |series| series.reading(aggregation))
    }

    /// The phase of the schedule that is check number `index`, as of the last refresh.
    pub fn phase(&self, index: usize) -> Phase {
        self.phases.get(index).copied().unwrap_or_default()
    }

    /// Brings the caches that checks read to `now`. It changes no fact.
    pub fn refresh(&mut self, now: Timestamp) {
        let Some(policy) = &self.policy else { return };
        let warmup = policy.warmup.unwrap_or_default();
        for (index, check) in policy.checks.iter().enumerate() {
            check.each_signal(|metric, aggregation| {
                if let Some(series) = self.series.iter_mut().find(|series| series.name() == metric) {
                    series.refresh(aggregation, &self.tasks, warmup, now);
                }
            });
            if let Check::Schedule(schedule) = check {
                self.phases.resize(policy.checks.len(), Phase::default());
                if !(self.phases[index].from..self.phases[index].until).contains(&now) {
                    self.phases[index] = schedule.phase_at(now);
                }
            }
        }
    }

    /// The tasks and sources held, which count against [`limits::TASKS_AND_SOURCES`].
    pub(super) fn size(&self) -> usize {
        self.tasks.remembered() + self.series.iter().map(Series::sources).sum::<usize>()
    }

    /// The longest that `measure` gives for any check that reads `metric`, if one does.
    pub(super) fn longest(&self, metric: &Name, measure: impl Fn(Aggregation) -> Span) -> Option<Span> {
        let mut longest = None;
        for check in self.policy.iter().flat_map(|policy| &policy.checks) {
            check.each_signal(|read, aggregation| {
                longest = longest.max((read == metric).then(|| measure(aggregation)))
            });
        }
        longest
    }

    pub(super) fn set_policy(&mut self, policy: Option<Arc<ServicePolicy>>, now: Timestamp) {
        let (before, pool) = (self.pacing(), self.declared_pool().cloned());
        self.policy = policy;
        if self.declared_pool() != pool.as_ref() {
            (self.budget, self.claim) = (None, None);
        }
        self.scaling.repace(before, self.pacing(), now);
        self.phases.clear();
        for at in 0..self.series.len() {
            let keep = self.longest(self.series[at].name(), |aggregation| aggregation.window);
            self.series[at].keep(keep.unwrap_or_default());
        }
        self.forecasts.follow(self.policy.as_deref(), &mut self.series, &self.tasks, now);
    }

    /// Gives a pool or a group its policy, through `set`.
    pub(super) fn repace(&mut self, now: Timestamp, set: impl FnOnce(&mut Self)) {
        let before = self.pacing();
        set(self);
        self.scaling.repace(before, self.pacing(), now);
    }

    pub(super) fn sample(&mut self, sample: &Sample, time: Timestamp, now: Timestamp) {
        if !sample.source.is_empty() && self.tasks.has_stopped(&sample.source, now) {
            return;
        }
        let at = self.series.iter().position(|series| *series.name() == sample.metric).unwrap_or_else(|| {
            let keep = self.longest(&sample.metric, |aggregation| aggregation.window).unwrap_or_default();
            self.series.reserve_exact(1);
            self.series.push(Series::new(sample.metric.clone(), keep));
            self.series.len() - 1
        });
        if self.series[at].record(&sample.source, time, sample.value, now)
            && !self.forecasts.is_empty()
            && let Some(policy) = &self.policy
        {
            self.forecasts.hear(policy, &mut self.series[at], &self.tasks, (sample, time), now);
        }
    }

    /// `listed_at` is the time of the newest inventory of a pool that would have listed the task.
    pub(super) fn task(
        &mut self,
        news: &TaskEvent,
        time: Timestamp,
        listed_at: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<TaskChange> {
        let (desired, omitted_at) =
            (self.desired(), self.inventories.tasks_at.max(listed_at).unwrap_or_default());
        self.names_pools |= news.pool.is_some();
        let change = self.tasks.hear(news, time, omitted_at, now)?;
        Some(self.follow_task(change, desired, now))
    }

    pub(super) fn omit_task(&mut self, name: &Text, time: Timestamp, now: Timestamp) -> Option<TaskChange> {
        let desired = self.desired();
        let change = self.tasks.omit(name, time, now)?;
        Some(self.follow_task(change, desired, now))
    }

    fn follow_task(&mut self, change: TaskChange, desired: Option<u32>, now: Timestamp) -> TaskChange {
        let (before, after) = (change.state_before(), &change.after);
        if change.before.is_none() || before != after.state {
            for series in &mut self.series {
                match series.slot(&change.name) {
                    Some(slot) if after.state == Some(TaskState::Stopped) => series.remove(slot),
                    Some(slot) => series.outdate(slot),
                    None => {}
                }
            }
        }
        let time = if before == after.state { now } else { after.since };
        let started = i32::from(after.is_running()) - i32::from(before == Some(TaskState::Running));
        self.running.record(time, started, self.surge_cap(), before.is_none());
        self.note_outside_move(desired, now);
        self.note_counts(time, now);
        change
    }

    /// Returns the commands whose status this changed.
    pub(super) fn report(
        &mut self,
        report: &PlatformReport,
        time: Timestamp,
        is_dated: bool,
        now: Timestamp,
    ) -> Vec<Sent> {
        let desired = self.desired();
        let answered = match (report.status, report.count) {
            (ReportStatus::Observed, Some(count)) => {
                let answered = self.scaling.observe(count.0, report.generation, time, is_dated);
                self.note_outside_move(desired, now);
                self.note_change(desired, now);
                answered
            }
            _ => {
                let answered = self.scaling.answer(report, time, now);
                // A change that failed leaves nothing to wait for.
                self.change = self.change.filter(|_| self.desired() == desired);
                Vec::from_iter(answered)
            }
        };
        self.note_counts(now, now);
        answered
    }

    pub(super) fn apply_decision(&mut self, decision: &Decision, time: Timestamp) {
        let desired = self.desired();
        let pacing = if matches!(decision, Decision::Wanted(_)) { self.pacing() } else { None };
        self.scaling.apply(decision, time, || pacing.unwrap_or_default());
        match decision {
            Decision::Commanded(commanded) if !commanded.shadow => {
                self.running.seal(time);
                self.pin_averages(commanded);
                self.note_change(desired, time);
            }
            Decision::Followed { .. } => self.note_outside_move(desired, time),
            Decision::Budget { count } => return self.budget = *count,
            Decision::Demand(_)
            | Decision::Surveyed(_)
            | Decision::Resting { .. }
            | Decision::EvaluatorFailed { .. } => {
                return self
                    .pool
                    .iter_mut()
                    .for_each(|pool| Arc::make_mut(pool).apply_decision(decision, time));
            }
            _ => return,
        }
        self.note_counts(time, time);
    }

    pub(super) fn lose_input(&mut self) {
        (self.lost_input, self.counted, self.excess_since) = (true, false, None);
        self.inventories = Inventories::default();
        self.pool.iter_mut().for_each(|pool| Arc::make_mut(pool).lose_input());
        self.scaling.start_from(None);
        self.scaling.restart_debounce();
    }

    fn pin_averages(&mut self, Commanded { command, inputs, .. }: &Commanded) {
        if command.direction == Direction::Up {
            let pinned = inputs.checks.iter().filter_map(|check| {
                let (sample, multiplier) = (check.samples.first()?, check.multiplier?);
                Some(Pinned {
                    metric: sample.metric.clone(),
                    value: sample.value,
                    multiplier,
                    time: command.time,
                })
            });
            self.pinned = pinned.collect();
        }
    }

    fn note_outside_move(&mut self, before: Option<u32>, now: Timestamp) {
        if let Some((before, after)) = before.zip(self.desired()) {
            self.scaling.desired_moved(before, after, now);
        }
    }

    fn note_change(&mut self, before: Option<u32>, now: Timestamp) {
        if let Some(direction) =
            before.zip(self.desired()).and_then(|(from, to)| Direction::between(from, to))
        {
            self.change = Some(Change { direction, time: now, reached_at: None });
        }
    }

    /// Follows a change, true at `time`, in `desired` or in the tasks.
    fn note_counts(&mut self, time: Timestamp, now: Timestamp) {
        let (counts, Some(desired)) = (self.tasks.counts(), self.desired()) else { return };
        self.running.record(now, 0, self.surge_cap(), false);
        let in_excess = counts.live() > desired && !self.tasks.in_rollout();
        self.excess_since = in_excess.then(|| self.excess_since.unwrap_or(now));
        if let Some(change) = self.change.as_mut().filter(|_| self.counted)
            && Direction::between(counts.running, desired) != Some(change.direction)
        {
            change.reached_at.get_or_insert(time.max(change.time));
        }
    }

    fn surge_cap(&self) -> Option<u32> {
        self.desired().filter(|_| self.tasks.in_rollout())
    }

    /// Drops what no check can read any more.
    pub(super) fn tidy(&mut self, now: Timestamp) {
        if now < self.tidied_at + TIDY_EVERY {
            return;
        }
        self.tidied_at = now;
        self.tasks.tidy(now);
        for at in (0..self.series.len()).rev() {
            let needed = self.longest(self.series[at].name(), |aggregation| aggregation.forget_after);
            self.series[at].forget_before(now - needed.unwrap_or_default().max(limits::MEMORY));
            // One that a check reads stays, to say when it was last seen.
            if self.series[at].sources() == 0 && needed.is_none() {
                self.series.remove(at);
            }
        }
        let looks_back = self.policy.iter().flat_map(|policy| &policy.checks).map(|check| match check {
            Check::Average(average) => {
                average.lag() + average.aggregation().window + average.aggregation().stale_after
            }
            _ => Span::ZERO,
        });
        // Some is kept in any case, for a policy that is yet to come.
        self.running.forget_before(now - looks_back.fold(Span::minutes(10), Span::max));
    }

    /// Whether there is nothing here that a policy, if one came, could use.
    pub(super) fn is_forgettable(&self, now: Timestamp) -> bool {
        !self.is_managed()
            && now >= self.heard_at + limits::MEMORY
            && self.size() == 0
            && self.pool.as_ref().is_none_or(|pool| pool.is_empty())
            && (self.desired().is_none() || now >= self.heard_at + limits::COUNT_MEMORY)
            && self.scaling.cooldowns().is_empty()
            && self.overrides.active(now).is_none()
    }
}
