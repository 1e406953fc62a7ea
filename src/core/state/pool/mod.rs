//! What the log says of a pool: its nodes, and an index of the tasks that run or wait there.
//! This is part of the fold, so it notes facts and judges nothing.

mod daemons;
mod disruption;
mod failures;
mod group;
mod history;
mod likeness;
mod member;
mod node;
mod tally;
mod turnover;
mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::daemons::{Daemon, Daemons};
use self::disruption::DisruptionBudgets;
pub(crate) use self::failures::doubled;
pub use self::failures::{FailedDrain, Failures};
pub use self::group::NodeGroup;
pub(crate) use self::group::{Awaited, Leaving, Moved};
pub(crate) use self::history::{History, RECENT};
pub(crate) use self::likeness::{NEW, Zone};
pub(crate) use self::member::{Member, Runs};
pub use self::node::{Conditions, Node};
pub(crate) use self::tally::Tally;
use self::turnover::Turnover;
pub use self::work::{Entry, Work};
use crate::core::input::NodeState;
use crate::core::name::{Labels, Name, Text};
pub use crate::core::placement::{Shape, TaskKey};
use crate::core::policy::PoolPolicy;
use crate::core::record::pool::{Class, Replacing, Wait};
use crate::core::record::{Decision, Survey};
use crate::core::time::{Span, Timestamp};

/// How long a target's durations are remembered after its last task. A nightly job keeps them.
const DURATION_MEMORY: Span = Span::hours(26);
/// Beyond this many targets, one whose last task has gone is forgotten at once.
const REMEMBERED_TARGETS: usize = 20_000;
const TIDY_EVERY: Span = Span::hours(1);

/// What has been learned of how long tasks run, by their target and their owner.
pub(crate) struct Durations<'a>(foldhash::HashMap<&'a Name, foldhash::HashMap<&'a str, Span>>);

impl Durations<'_> {
    /// As declared, or as learned. A service's tasks run until they are stopped.
    pub(crate) fn of<'o>(
        &self,
        shape: &Shape,
        target: &Name,
        owner: impl FnOnce() -> Option<&'o Text>,
    ) -> Option<Span> {
        let learned = || {
            self.0
                .get(target)
                .filter(|_| shape.class == Class::Unmanaged)?
                .get(owner().map_or("", Text::as_str))
                .copied()
        };
        shape.duration.or_else(learned)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Nodes and members are copied on write, so a change after a snapshot costs a pointer for each.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pool {
    pub policy: Option<Arc<PoolPolicy>>,
    /// The groups that have had a node or a policy, by their short names.
    pub groups: BTreeSet<Name>,
    /// The services that declare their demand here.
    pub services: BTreeSet<Name>,
    /// The time of the newest whole inventory of nodes.
    pub nodes_at: Option<Timestamp>,
    pub(crate) nodes: BTreeMap<Text, Arc<Node>>,
    /// The nodes that are draining, gone or unknown: their tasks need another.
    pub(crate) lost: BTreeSet<Text>,
    /// The nodes that have been ready, and are starting again.
    pub(crate) unready: BTreeSet<Text>,
    /// A task that waits although there is room for it.
    pub(crate) wait: Option<Box<Wait>>,
    /// What nodes say they have, for the names of the resources.
    pub(crate) stated: Tally,
    pub(crate) members: BTreeMap<Name, Arc<Member>>,
    /// Tasks with no node, but for declared ones, which their [`Member`] holds.
    pub(crate) waiting: BTreeMap<Shape, Arc<BTreeSet<TaskKey>>>,
    /// Live tasks and their resources, indexed by [`Class`].
    pub(crate) classes: [(u64, Tally); 3],
    /// The resources of the live tasks that name a node.
    pub(crate) on_nodes: Tally,
    /// Whether any task has had a duration, declared or learned.
    pub(crate) knows_durations: bool,
    /// What the newest task requires, and how many live tasks require each set of labels.
    pub(crate) newest_requires: Option<Arc<Labels>>,
    pub(crate) requiring: BTreeMap<Arc<Labels>, u32>,
    /// Whether the newest task keeps its node.
    pub(crate) newest_is_pinned: bool,
    /// By group: when a task that selects nodes by their labels last left one of its nodes.
    pub(crate) chosen_at: BTreeMap<Name, Timestamp>,
    pub(crate) turnover: Turnover,
    /// Live tasks with affinity, anti-affinity or topology spread. With none, a plan need not look for them.
    pub(crate) with_topology_rules: u32,
    pub(crate) daemons: Daemons,
    pub(crate) disruption_budgets: DisruptionBudgets,
    pub(crate) history: History,
    pub(crate) survey: Option<Survey>,
    pub(crate) replacing: Replacing,
    pub(crate) changed_since_survey: bool,
    pub(crate) changed_at: Timestamp,
    pub(crate) evaluator_error: Option<String>,
    pub(crate) tidied_at: Timestamp,
}

impl Pool {
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.get(name).map(Arc::as_ref)
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.nodes.values().map(Arc::as_ref)
    }

    /// A node that is starting, ready or draining in `group`.
    pub(crate) fn node_in(&self, group: &Name, name: &str) -> Option<&Node> {
        self.node(name).filter(|node| node.state.is_some() && node.group == *group)
    }

    /// The nodes of `group` that are in `state`, in order of name. This scans the pool.
    pub(crate) fn nodes_in(&self, group: &Name, state: NodeState) -> impl Iterator<Item = &Node> {
        self.nodes().filter(move |node| node.counted_state() == Some(state) && node.group == *group)
    }

    /// The daemons that a new node would get, if it suits them.
    pub(crate) fn current_daemons(&self) -> impl Iterator<Item = &Daemon> {
        self.daemons.current(|node| self.node(node).is_some_and(|node| node.state == Some(NodeState::Ready)))
    }

    /// The targets that have tasks here.
    pub fn members(&self) -> impl Iterator<Item = &Name> {
        self.members.iter().filter(|(_, member)| member.known > 0).map(|(name, _)| name)
    }

    pub fn is_empty(&self) -> bool {
        self.policy.is_none()
            && self.nodes.is_empty()
            && self.services.is_empty()
            && self.members().next().is_none()
    }

    pub(crate) fn durations(&self, now: Timestamp) -> Durations<'_> {
        let members = self.members.iter().take_while(|_| self.knows_durations);
        Durations(
            members
                .filter(|(_, member)| member.has_durations())
                .map(|(target, member)| (target, member.durations(now).collect()))
                .collect(),
        )
    }

    pub(crate) fn live_tasks(&self) -> u64 {
        self.classes.iter().map(|(tasks, _)| tasks).sum()
    }

    /// What the newest task requires, unless most of the live ones do not.
    pub(crate) fn usual_requires(&self) -> Option<Arc<Labels>> {
        let live = self.live_tasks();
        let like = |labels: &Arc<Labels>| self.requiring.get(labels).map_or(0, |tasks| u64::from(*tasks));
        self.newest_requires.clone().filter(|labels| 2 * like(labels) >= live)
    }

    pub(crate) fn set_policy(&mut self, policy: Option<Arc<PoolPolicy>>) {
        if self.policy != policy {
            (self.survey, self.evaluator_error) = (None, None);
            (self.replacing.swap, self.replacing.saving_since) = (None, None);
            if !policy.as_ref().is_some_and(|policy| policy.reads_history()) {
                self.forget_history();
            }
            self.policy = policy;
        }
    }

    pub(crate) fn forget_history(&mut self) {
        self.history = History::default();
    }

    pub(crate) fn lose_input(&mut self) {
        (self.nodes_at, self.survey) = (None, None);
    }

    /// Something that a survey rests on may be different.
    pub(crate) fn note_stale(&mut self) {
        self.changed_since_survey = true;
    }

    /// Until when a logged survey stands, whatever happens.
    pub(crate) fn survey_rests_until(&self) -> Timestamp {
        self.survey.as_ref().map_or(Timestamp::EPOCH, |survey| survey.rests_until)
    }

    /// A task or a node is different.
    pub(crate) fn note_change(&mut self, now: Timestamp) {
        (self.changed_at, self.changed_since_survey) = (now, true);
        if now >= self.tidied_at + TIDY_EVERY {
            self.tidied_at = now;
            self.daemons.tidy(now);
            self.chosen_at.retain(|_, at| now < *at + RECENT);
            self.members.retain(|_, member| {
                if member.has_durations() {
                    Arc::make_mut(member).forget_before(now - DURATION_MEMORY);
                }
                member.known > 0 || member.has_durations()
            });
        }
    }

    /// Nodes were needed after all, so none is spare until the next survey.
    pub(crate) fn note_scale_out(&mut self) {
        self.survey.iter_mut().for_each(|survey| survey.keep.clear());
    }

    pub(crate) fn apply_decision(&mut self, decision: &Decision, time: Timestamp) {
        match decision {
            Decision::Demand(sample) => {
                if let Some(policy) = &self.policy {
                    self.history.record(sample, time, policy);
                }
            }
            Decision::Surveyed(survey) => {
                (self.survey, self.changed_since_survey) = (Some(Survey::clone(survey)), false);
            }
            Decision::Replacing(replacing) => self.replacing = Replacing::clone(replacing),
            Decision::Waiting { wait } => self.wait.clone_from(wait),
            Decision::EvaluatorFailed { cause } => self.evaluator_error = Some(cause.clone()),
            Decision::Commanded(_)
            | Decision::Held(_)
            | Decision::Wanted(_)
            | Decision::Followed { .. }
            | Decision::Idle { .. }
            | Decision::CooldownStarted(_)
            | Decision::CooldownEnded(_)
            | Decision::Resting { .. }
            | Decision::Budget { .. } => {}
        }
    }

    /// Stores what events say of a node. Returns whether a plan would see a difference.
    pub(crate) fn set_node(&mut self, mut reported: Node) -> bool {
        reported.state.take_if(|state| *state == NodeState::Gone);
        if reported.state.is_none() {
            reported.resources = None;
        }
        let is_different = match self.node(&reported.name) {
            Some(node) => !node.is_like(&reported),
            None if reported.state.is_none() => return false,
            None => true,
        };
        if self.node(&reported.name).is_some_and(|node| node.state == Some(NodeState::Ready)) {
            self.daemons.note_ready_until(&reported.name, reported.heard.max(reported.since));
        }
        let before = self.edit_node(&reported.name, |node| {
            let before = node.resources.take();
            node.copy_reported(&reported);
            before
        });
        if is_different {
            reported.resources.iter().for_each(|resources| self.stated.add(resources, 1));
            before.iter().for_each(|resources| self.stated.add(resources, -1));
        }
        is_different
    }

    fn edit_node<T>(&mut self, name: &Text, change: impl FnOnce(&mut Node) -> T) -> T {
        let new = || Node::new(name, &Node::unknown_group()).into();
        let node = Arc::make_mut(self.nodes.entry(name.clone()).or_insert_with(new));
        let result = change(node);
        if node.state.is_some() && node.conditions.unready {
            self.unready.insert(name.clone());
        } else {
            self.unready.remove(name);
        }
        let is_going = node.conditions.interrupted || matches!(node.state, None | Some(NodeState::Draining));
        if is_going && !node.tasks.is_empty() {
            self.lost.insert(name.clone());
        } else {
            self.lost.remove(name);
        }
        if node.state.is_none() && node.tasks.is_empty() && node.daemons.is_empty() {
            self.nodes.remove(name);
        }
        result
    }

    /// Adds a task to the index, or with a `sign` of -1 takes it out.
    pub(crate) fn count(&mut self, key: &TaskKey, entry: &Entry, sign: i32) {
        let is_crowded = self.members.len() > REMEMBERED_TARGETS;
        let member = Arc::make_mut(self.members.entry(key.target.clone()).or_default());
        member.count(key, entry, sign);
        if member.known == 0 && (is_crowded || !member.has_durations()) {
            self.members.remove(&key.target);
        }
        for work in entry.work.iter().chain(&entry.daemon) {
            let has_rules = i32::from(work.shape.has_topology_rules());
            self.with_topology_rules = self.with_topology_rules.saturating_add_signed(sign * has_rules);
        }
        if let Some(daemon) = &entry.daemon {
            self.count_daemon(key, daemon, entry.node.as_ref(), sign);
        }
        let Some(work) = &entry.work else { return };
        work.standing().budgets().iter().for_each(|name| self.disruption_budgets.count(name, sign));
        let shape = &work.shape;
        let (tasks, resources) = &mut self.classes[shape.class as usize];
        *tasks = tasks.saturating_add_signed(sign.into());
        resources.add(&shape.resources, sign);
        shape.requires.iter().for_each(|labels| member::count_at(&mut self.requiring, labels.clone(), sign));
        if sign > 0 {
            self.knows_durations |= shape.duration.is_some();
            self.newest_requires.clone_from(&shape.requires);
            self.newest_is_pinned = work.is_pinned;
        } else if shape.label_keys().next().is_some()
            && let Some(node) = entry.node.as_ref().and_then(|name| self.nodes.get(name))
        {
            self.chosen_at.insert(node.group.clone(), self.changed_at);
        }
        if work.started.is_some() && shape.class != Class::Declared {
            self.turnover.count(sign, self.changed_at);
        }
        match &entry.node {
            Some(name) => {
                self.on_nodes.add(&shape.resources, sign);
                self.edit_node(name, |node| {
                    node.used.add(&shape.resources, sign);
                    if shape.class == Class::Declared {
                        node.declared.add(&shape.resources, sign);
                    }
                    node.pinned = node.pinned.saturating_add_signed(sign * i32::from(work.is_pinned));
                    match sign {
                        1 => node.tasks.insert(key.clone(), work.clone()),
                        _ => node.tasks.remove(key),
                    };
                });
            }
            None if shape.class == Class::Declared => {}
            None => work::list(&mut self.waiting, shape, key, sign),
        }
    }

    fn count_daemon(&mut self, key: &TaskKey, daemon: &Work, node: Option<&Text>, sign: i32) {
        let (owner, shape) =
            (daemon.standing().owner.clone().unwrap_or_else(|| key.target.clone().into()), &daemon.shape);
        self.daemons.count(&owner, (&key.target, shape), node, sign, self.changed_at);
        if let Some(name) = node {
            self.edit_node(name, |node| {
                node.daemon_load.add(&shape.resources, sign);
                match sign {
                    1 => node.daemons.insert(key.clone(), shape.clone()),
                    _ => node.daemons.remove(key),
                };
            });
        }
    }

    /// Notes that a task of `target` ran for `span`.
    pub(crate) fn learn(&mut self, target: &Name, owner: Option<&Text>, span: Span, now: Timestamp) {
        if let Some(member) = self.members.get_mut(target) {
            Arc::make_mut(member).learn(owner, span, now);
            self.knows_durations = true;
            self.turnover.note_end();
        }
    }
}
