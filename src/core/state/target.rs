//! What one name in a subject stands for: a [`Service`], a [`Pool`] or a [`NodeGroup`], with the
//! [`ScalingState`] and the overrides that all three have.
//!
//! Events arrive in any order, so a name's count can be known before its kind is. Kinds can also
//! overlap: the tasks of a pool's inventory that name no target form a service of the pool's name.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::inventories::Inventories;
use super::outcomes::Flapping;
use super::overrides::Overrides;
use super::policies::Provenance;
use super::pool::{Entry, Node, NodeGroup, Pool, TaskKey};
use super::scaling::{CommandStatus, ScalingState, Sent};
use super::service::{Service, USUAL_STARTUP};
use super::task::Task;
use super::tasks::{Counts, TaskChange};
use crate::core::input::{NodeState, PlatformReport, ReportStatus, TaskEvent};
use crate::core::limits;
use crate::core::name::{Name, Text};
use crate::core::policy::{Pacing, PoolPolicy, ServicePolicy};
use crate::core::record::{Decision, Direction};
use crate::core::time::{Span, Timestamp};

/// How often a target drops what it no longer needs. That scans it, so it is not done each event.
const TIDY_EVERY: Span = Span::minutes(5);
/// Added to the start-up time for a planned override, for the command to reach the platform.
const LEAD_MARGIN: Span = Span::seconds(15);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    pub name: Name,
    pub overrides: Overrides,
    pub scaling: ScalingState,
    /// Empty until the name has a service's policy, a task or a sample.
    pub service: Service,
    /// Shared, so that a planner can keep it while the fold goes on.
    pub pool: Option<Arc<Pool>>,
    pub group: Option<Box<NodeGroup>>,
    pub inventories: Inventories,
    /// The time of the last policy or removal, which an older one does not replace.
    pub(crate) policy_time: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) provenance: Option<Box<Provenance>>,
    /// When a target of this name was last deleted or renamed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deleted_at: Option<Timestamp>,
    pub(crate) heard_at: Timestamp,
    pub(crate) tidied_at: Timestamp,
}

impl Target {
    pub(super) fn new(name: Name) -> Self {
        Self { name, ..Self::default() }
    }

    /// The group whose nodes are counted. A service's policy takes over a name that no pool manages.
    fn counted_group(&self) -> Option<&NodeGroup> {
        self.group.as_deref().filter(|_| self.service.policy.is_none())
    }

    /// A service's tasks or a group's nodes. A ready node is `running`, and a draining one `stopping`.
    pub fn counts(&self) -> Counts {
        self.counted_group().map_or(self.service.tasks.counts(), NodeGroup::counts)
    }

    /// The count that has been ordered, or `None` where it is not known.
    pub fn desired(&self) -> Option<u32> {
        self.scaling.ordered().or_else(|| {
            // A pool has no count but those of its groups.
            let is_counted = self.scaling.counted && (self.pool.is_none() || self.service.policy.is_some());
            let draining = self.counted_group().map_or(0, |group| group.counts().stopping);
            is_counted.then(|| self.counts().live() + draining)
        })
    }

    /// Whether a policy has this target in its care.
    pub fn is_managed(&self) -> bool {
        self.service.policy.is_some() || self.pool_policy().is_some()
    }

    pub fn pacing(&self) -> Option<Pacing> {
        let own = self.service.policy.as_ref().map(|policy| policy.pacing());
        own.or_else(|| Some(self.pool_policy()?.pacing()))
    }

    /// The policy of the pool that this is, or of which this is a group.
    pub fn pool_policy(&self) -> Option<&Arc<PoolPolicy>> {
        let own = self.pool.as_ref().and_then(|pool| pool.policy.as_ref());
        own.or_else(|| self.group.as_ref()?.policy.as_ref())
    }

    /// Its tasks' places in the indexes of pools.
    pub(crate) fn entries(&self) -> Vec<(TaskKey, Entry)> {
        let tasks = self.service.tasks.iter().take_while(|_| self.service.uses_pools());
        let entries = tasks.filter_map(|(name, task)| {
            Some((TaskKey { target: self.name.clone(), task: name.clone() }, Entry::of(self, task)?))
        });
        entries.collect()
    }

    /// Whether its tasks or nodes are heard of, and not just its count.
    pub fn reports_tasks(&self) -> bool {
        self.scaling.counted
    }

    /// The tasks, nodes and sources held, which count against [`limits::TASKS_AND_SOURCES`].
    pub(super) fn size(&self) -> usize {
        self.service.size() + self.group.as_ref().map_or(0, |group| group.size())
    }

    pub(super) fn set_policy(&mut self, policy: Option<Arc<ServicePolicy>>, now: Timestamp) {
        self.change_policy(now, |target| target.service.set_policy(policy, now));
    }

    /// Runs `set`, which changes a policy of any kind, and adjusts the cooldowns and the debounce.
    pub(super) fn change_policy(&mut self, now: Timestamp, set: impl FnOnce(&mut Self)) {
        let before = self.pacing();
        set(self);
        self.scaling.change_pacing(before, self.pacing(), now);
        self.update_lead();
    }

    /// Has planned overrides ordered a start-up time ahead, as that is now stated or learned.
    pub(super) fn update_lead(&mut self) {
        if self.overrides.plans.is_some() {
            let startup = self.counted_group().map_or(self.service.startup(), |group| {
                let stated = group.policy.as_ref().and_then(|policy| policy.group(&group.name)?.startup);
                stated.or_else(|| group.learned_startup())
            });
            self.overrides.set_lead(startup.unwrap_or(USUAL_STARTUP) + LEAD_MARGIN);
        }
    }

    /// `listed_at` is the time of the newest inventory of a pool that would have listed the task.
    pub(super) fn apply_task(
        &mut self,
        event: &TaskEvent,
        time: Timestamp,
        listed_at: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<TaskChange> {
        let (desired, omitted_at) =
            (self.desired(), self.inventories.tasks_at.max(listed_at).unwrap_or_default());
        self.service.names_pools |= event.pool.is_some();
        let change = self.service.tasks.apply(event, time, omitted_at, now)?;
        Some(self.after_task_change(change, desired, now))
    }

    pub(super) fn omit_task(&mut self, name: &Text, time: Timestamp, now: Timestamp) -> Option<TaskChange> {
        let desired = self.desired();
        let change = self.service.tasks.omit(name, time, now)?;
        Some(self.after_task_change(change, desired, now))
    }

    /// Takes in a task that was reported under another name, unless more is known of it here.
    pub(super) fn adopt_task(&mut self, name: &Text, task: &Arc<Task>, now: Timestamp) -> Option<TaskChange> {
        let desired = self.desired();
        self.service.names_pools |= task.pool.is_some();
        let change = self.service.tasks.adopt(name, task, now)?;
        Some(self.after_task_change(change, desired, now))
    }

    /// The same for the count, and for what the platform has said of itself.
    pub(super) fn adopt_count(&mut self, other: &ScalingState, now: Timestamp) {
        if other.platform.reported_at() > self.scaling.platform.reported_at() {
            self.scaling.platform = other.platform.clone();
        }
        if let Some((count, time)) = other.ordered.zip(other.observed_at) {
            let desired = self.desired();
            self.scaling.observe(count, None, time, true);
            self.note_outside_move(desired, now);
            self.note_change(desired, now);
            self.note_counts(now, now);
        }
    }

    fn after_task_change(&mut self, change: TaskChange, desired: Option<u32>, now: Timestamp) -> TaskChange {
        let time = if change.state_before() == change.after.state { now } else { change.after.since };
        self.service.note_task_change(&change, time, self.desired());
        self.note_outside_move(desired, now);
        self.note_counts(time, now);
        change
    }

    /// Counts a change in one of this group's nodes.
    pub(super) fn count_node(&mut self, before: Option<NodeState>, after: &Node, now: Timestamp) {
        let desired = self.desired();
        self.group.iter_mut().for_each(|group| group.count_node(before, after, now));
        self.note_outside_move(desired, now);
        self.note_counts(now, now);
    }

    /// Returns the commands whose status this changed.
    pub(super) fn apply_report(
        &mut self,
        report: &PlatformReport,
        time: Timestamp,
        is_dated: bool,
        now: Timestamp,
    ) -> Vec<Sent> {
        self.scaling.platform.apply(report, time);
        let mut answered = Vec::new();
        if report.status != ReportStatus::Observed {
            let desired = self.desired();
            answered.extend(self.scaling.answer(report, time, now));
            let failed = answered.iter().filter(|sent| sent.status == CommandStatus::Failed);
            failed.for_each(|sent| self.service.changes.forget(sent.generation));
            // A change that failed leaves nothing to wait for.
            self.service.change = self.service.change.filter(|_| self.desired() == desired);
        }
        if let (ReportStatus::Observed | ReportStatus::Blocked, Some(count)) = (report.status, report.count) {
            let desired = self.desired();
            answered.extend(self.scaling.observe(count.0, report.generation, time, is_dated));
            self.note_outside_move(desired, now);
            self.note_change(desired, now);
        }
        self.note_counts(now, now);
        answered
    }

    pub(super) fn apply_decision(&mut self, decision: &Decision, time: Timestamp) {
        let desired = self.desired();
        let pacing = if matches!(decision, Decision::Wanted(_)) { self.window_pacing() } else { None };
        self.scaling.apply(decision, time, || pacing.unwrap_or_default());
        match decision {
            Decision::Commanded(commanded) if !commanded.shadow => {
                self.service.note_command(commanded, time);
                self.note_change(desired, time);
                self.note_counts(time, time);
            }
            Decision::Followed { .. } => {
                self.note_outside_move(desired, time);
                self.note_counts(time, time);
            }
            Decision::Idle { idle } => self.service.idle_since = idle.then_some(time),
            Decision::Budget { count } => self.service.budget = *count,
            Decision::Demand(_)
            | Decision::Surveyed(_)
            | Decision::Replacing(_)
            | Decision::Waiting { .. }
            | Decision::EvaluatorFailed { .. } => {
                self.pool.iter_mut().for_each(|pool| Arc::make_mut(pool).apply_decision(decision, time));
            }
            Decision::Commanded(_)
            | Decision::Held(_)
            | Decision::Resting { .. }
            | Decision::Wanted(_)
            | Decision::CooldownStarted(_)
            | Decision::CooldownEnded(_) => {}
        }
    }

    /// The pacing with the longest debounce that could apply, so that the window keeps enough.
    fn window_pacing(&self) -> Option<Pacing> {
        let mut pacing = self.pacing()?;
        if self.service.policy.as_ref().is_some_and(|policy| policy.adapts_debounce()) {
            pacing.down.debounce = Flapping::REACH;
        }
        Some(pacing)
    }

    pub(super) fn lose_input(&mut self) {
        self.scaling.lose_input();
        self.inventories = Inventories::default();
        self.pool.iter_mut().for_each(|pool| Arc::make_mut(pool).lose_input());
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
            self.service.note_change(direction, now);
        }
    }

    /// Compares `desired` with the tasks or nodes, after a change in either that was true at `time`.
    fn note_counts(&mut self, time: Timestamp, now: Timestamp) {
        self.update_lead();
        let Some(desired) = self.desired() else { return };
        self.scaling.note_excess(self.counts().live() > desired && !self.service.tasks.in_rollout(), now);
        self.service.note_counts(desired, self.scaling.counted, time, now);
    }

    pub(super) fn tidy(&mut self, now: Timestamp) {
        if now >= self.tidied_at + TIDY_EVERY {
            self.tidied_at = now;
            self.forget_if_gone(now);
            self.service.tidy(now);
            self.group.iter_mut().for_each(|group| group.tidy(now));
        }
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
            && self.overrides.planned(now).next().is_none()
    }
}
