//! The projector: state is a fold of the log. Applying a record notes facts and judges nothing,
//! so rebuilding from the log never decides again.

mod admission;
mod changes;
pub(crate) mod debounce;
mod drain;
mod flips;
mod forecasts;
mod forwards;
mod gauge;
pub(crate) mod inventories;
mod learning;
mod outcomes;
mod overrides;
mod plans;
mod platform;
mod policies;
pub mod pool;
mod pool_copy;
mod pools;
pub(crate) mod precedence;
mod prefetch;
mod reading;
mod recent;
mod rename;
mod repeats;
pub(crate) mod running;
mod scaling;
mod series;
pub(crate) mod service;
pub(crate) mod source;
mod spans;
mod standing;
mod target;
mod targets;
mod task;
mod tasks;
pub(crate) mod window;

use serde::{Deserialize, Serialize};

pub use self::forecasts::Forecasts;
pub(crate) use self::forecasts::Learned;
use self::forwards::Forwards;
pub use self::outcomes::Flapping;
pub use self::overrides::{ActiveOverride, Overrides, Pause};
pub use self::platform::{Obstacle, Platform};
pub(crate) use self::policies::Provenance;
use self::pool::Moved;
pub use self::prefetch::LOOKAHEAD;
pub use self::reading::{Load, Reading, UnconfirmedJump};
pub(crate) use self::recent::{Recent, StoppedNames};
pub use self::scaling::{Backoff, CommandStatus, ScalingState, Sent};
pub use self::series::Series;
pub use self::service::Service;
pub use self::spans::RecentSpans;
pub use self::standing::Standing;
pub use self::target::Target;
pub use self::targets::{TargetId, Targets};
pub use self::task::Task;
pub use self::tasks::{Counts, TaskChange, Tasks};
use super::input::{Accepted, Input, ReportStatus};
use super::limits;
use super::name::{Name, Text};
use super::record::{ClusterEvent, Cooldown, Decision, Record};
use super::time::Timestamp;

/// One quiet target is tidied for this many inputs, so that none is ever a scan of them all.
const INPUTS_PER_SWEEP: u64 = 32;

/// All that the core knows. Its serialised form is a stored format: see `core::snapshot`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The latest arrival or decision. It never goes back.
    pub(crate) clock: Timestamp,
    pub(crate) inputs: u64,
    /// The override on `_all`.
    pub cluster_override: Overrides,
    pub targets: Targets,
    pub(crate) ids: Recent,
    pub(crate) repeats: repeats::Repeats,
    /// Whether the log has a [`ClusterEvent::PlannerStarted`].
    pub(crate) has_planner: bool,
    /// When the first input since the last [`ClusterEvent::Decided`] arrived.
    pub(crate) undecided_since: Option<Timestamp>,
    pub(crate) forwards: Forwards,
}

/// What applying records did, for those who follow the state.
#[derive(Debug, Default)]
pub struct Effects {
    /// Targets to decide for.
    pub touched: Vec<TargetId>,
    /// `None` where nobody keeps projections.
    pub changes: Option<Changes>,
}

/// What projections must be brought up to date for.
#[derive(Debug, Default)]
pub struct Changes {
    /// Targets that changed in more than their samples. One that is no longer in the state has
    /// been forgotten. `_all` stands for the cluster's override.
    pub targets: foldhash::HashSet<Name>,
    /// Commands whose status changed, in order.
    pub answers: Vec<(Name, Sent)>,
    /// Pools whose demand may have changed. They are among `targets` too.
    pub pools: foldhash::HashSet<Name>,
    /// Nodes that changed in state or in fullness, each after its pool.
    pub nodes: foldhash::HashSet<(Name, Text)>,
    /// Targets whose policy or overrides were changed by an event about another. They are among `targets` too.
    pub(crate) settings: foldhash::HashSet<Name>,
    /// In order.
    pub(crate) moved_cooldowns: Vec<MovedCooldown>,
}

/// A cooldown that was running when its target was renamed.
#[derive(Debug)]
pub(crate) struct MovedCooldown {
    pub from: Name,
    pub to: Name,
    pub time: Timestamp,
    pub cooldown: Cooldown,
}

impl Effects {
    fn changed(&mut self, name: &Name) {
        if let Some(changes) = &mut self.changes {
            changes.targets.insert(name.clone());
        }
    }

    fn resettled(&mut self, name: &Name) {
        self.changed(name);
        self.changes.iter_mut().for_each(|changes| _ = changes.settings.insert(name.clone()));
    }

    fn pool_changed(&mut self, pool: &Name) {
        self.changed(pool);
        self.changes.iter_mut().for_each(|changes| _ = changes.pools.insert(pool.clone()));
    }

    fn node_changed(&mut self, pool: &Name, node: &Text) {
        self.changes.iter_mut().for_each(|changes| _ = changes.nodes.insert((pool.clone(), node.clone())));
    }
}

impl State {
    pub fn clock(&self) -> Timestamp {
        self.clock
    }

    pub fn apply(&mut self, record: &Record, effects: &mut Effects) {
        match record {
            Record::Input(accepted) => self.apply_input(accepted, effects),
            Record::Rejected(_) => {}
            Record::Decision { time, target, decision } => {
                let id = self.targets.id_or_add(target);
                self.apply_decision(id, decision, *time, effects);
            }
            Record::Cluster { time, event: ClusterEvent::Decided } => {
                (self.clock, self.undecided_since) = (self.clock.max(*time), None);
            }
            Record::Cluster {
                time,
                event: ClusterEvent::PlanStarted { .. } | ClusterEvent::PlanEnded { .. },
            } => self.clock = self.clock.max(*time),
            Record::Cluster { event: ClusterEvent::PlannerStarted {}, .. } => self.has_planner = true,
            // These two leave the clock alone: a backlog that is older may follow them.
            Record::Cluster { event: ClusterEvent::Started, .. } => self.touch_all(effects),
            Record::Cluster { event: ClusterEvent::Gap { .. }, .. } => {
                // What is sent again now may be how the counts become known.
                self.repeats = repeats::Repeats::default();
                for id in self.targets.iter().map(|(id, _)| id).collect::<Vec<_>>() {
                    self.targets.edit(id, |target| {
                        target.lose_input();
                        effects.changed(&target.name);
                    });
                    self.notify_pool(id, Moved::Otherwise, effects);
                }
                self.touch_all(effects);
            }
        }
    }

    pub(super) fn apply_decision(
        &mut self,
        id: TargetId,
        decision: &Decision,
        time: Timestamp,
        effects: &mut Effects,
    ) {
        self.clock = self.clock.max(time);
        let Some(target) = self.targets.get_mut(id) else { return };
        target.apply_decision(decision, time);
        if !matches!(decision, Decision::Wanted(_)) {
            effects.changed(&target.name);
            self.notify_pool_of_decision(id, decision, effects);
        }
    }

    /// Makes a service's readings at `now` cheap. Deciding gives the same with or without it.
    pub(super) fn warm_caches(&mut self, id: TargetId, now: Timestamp) {
        self.targets.get_mut(id).into_iter().for_each(|target| target.service.warm_caches(now));
    }

    fn touch_all(&self, effects: &mut Effects) {
        effects.touched.extend(self.targets.iter().map(|(id, _)| id));
    }

    fn apply_input(&mut self, accepted: &Accepted, effects: &mut Effects) {
        self.clock = self.clock.max(accepted.message.received);
        if let Some(updated) = self.forwards.with_present_names(accepted, self.clock) {
            return self.apply_input(&updated, effects);
        }
        let (name, time, now) = (&accepted.target, accepted.time(), self.clock);
        self.undecided_since.get_or_insert(now);
        if let Some(id) = accepted.id {
            self.ids.insert(id, now + limits::ID_MEMORY, now, limits::IDS);
        }
        self.repeats.insert(accepted, now);
        self.sweep(effects);
        match &accepted.input {
            Input::Metric(sample) => {
                return self.edit_named(name, effects, |target| {
                    // With no count to compare it with, a jump is not capped.
                    let desired = target.desired().unwrap_or(limits::COUNT);
                    target.service.apply_sample(sample, (time, accepted.stated_time.is_some()), desired, now)
                });
            }
            Input::Task(event) => {
                let id = self.targets.id_or_add(name);
                self.apply_task(id, event, time, effects);
                if let Some(target) = self.targets.get_mut(id).filter(|_| event.state.is_some()) {
                    target.scaling.note_event();
                }
                // A task that is in no pool can still change the count that its service declares.
                self.notify_pool(id, Moved::Otherwise, effects);
            }
            Input::Node(event) => return self.apply_node(name, event, time, effects),
            Input::Inventory(inventory) => self.apply_inventory(accepted, inventory, effects),
            Input::Scaling(report) => {
                let (id, is_dated) = (self.targets.id_or_add(name), accepted.stated_time.is_some());
                let answered =
                    self.edit_target(id, effects, |target| target.apply_report(report, time, is_dated, now));
                let is_count = report.status == ReportStatus::Observed;
                self.notify_pool(id, Moved::Report { is_count, answered: &answered }, effects);
                if let Some(changes) = &mut effects.changes {
                    changes.answers.extend(answered.into_iter().map(|sent| (name.clone(), sent)));
                }
            }
            Input::Forecast(event) => {
                let id = self.targets.id_or_add(name);
                self.edit_target(id, effects, |target| target.correct_forecasts(event, time));
                self.notify_pool(id, Moved::Otherwise, effects);
            }
            Input::Policy(policy) => self.apply_policy_event(accepted, policy.as_ref(), effects),
            Input::Rename(rename) => self.rename(name, &rename.to, time, effects),
            Input::Override(asked) if name.as_str() == Name::ALL => {
                self.cluster_override.set(asked.as_deref(), time);
                self.touch_all(effects);
            }
            Input::Override(asked) => {
                let id = self.targets.id_or_add(name);
                self.edit_target(id, effects, |target| {
                    // One from before a deletion was meant for the target that had the name then.
                    if Some(time) >= target.deleted_at {
                        target.overrides.set(asked.as_deref(), time);
                    }
                    target.update_lead();
                });
                self.notify_pool(id, Moved::Otherwise, effects);
            }
        }
        effects.changed(name);
    }

    /// Changes the target that some input is about, which is then due a decision.
    fn edit_named<T: Default>(
        &mut self,
        name: &Name,
        effects: &mut Effects,
        change: impl FnOnce(&mut Target) -> T,
    ) -> T {
        let id = self.targets.id_or_add(name);
        self.edit_target(id, effects, change)
    }

    fn edit_target<T: Default>(
        &mut self,
        id: TargetId,
        effects: &mut Effects,
        change: impl FnOnce(&mut Target) -> T,
    ) -> T {
        let now = self.clock;
        effects.touched.push(id);
        self.targets.edit(id, |target| {
            target.tidy(now);
            target.heard_at = now;
            change(target)
        })
    }

    /// A target tidies itself when it gets an event. This reaches those that get none.
    fn sweep(&mut self, effects: &mut Effects) {
        self.inputs += 1;
        if !self.inputs.is_multiple_of(INPUTS_PER_SWEEP) {
            return;
        }
        let now = self.clock;
        self.ids.forget(now, usize::MAX);
        self.repeats.tidy(now);
        let Some(id) = self.targets.cycle(self.inputs / INPUTS_PER_SWEEP) else { return };
        if self.targets.get(id).is_some_and(|target| now >= target.heard_at + limits::MEMORY) {
            let forgettable = self.targets.edit(id, |target| {
                target.tidy(now);
                target.is_forgettable(now)
            });
            if forgettable && let Some(name) = self.targets.remove(id) {
                effects.changed(&name);
            }
        }
    }
}
