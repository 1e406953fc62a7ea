//! A node group: how its `desired` divides into nodes that have joined and nodes that are awaited,
//! and which nodes it no longer counts. The nodes themselves are in its [`Pool`].

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::likeness::Likeness;
use super::{Failures, Node, Pool};
use crate::core::input::NodeState;
use crate::core::limits;
use crate::core::name::{Name, Text};
use crate::core::policy::PoolPolicy;
use crate::core::record::{Command, Direction};
use crate::core::resources::Resources;
use crate::core::state::{CommandStatus, Counts, RecentSpans, Sent, StoppedNames};
use crate::core::time::{Span, Timestamp};

/// Orders told apart. Beyond this a new one joins the last, which then counts as new.
const ORDERS: usize = 512;
/// Ordered nodes that must agree before they are believed over the policy. One may be faulty.
const NODES_TO_BELIEVE: usize = 2;
/// Lost nodes that are remembered.
const LOSSES: usize = 256;

/// Nodes that `desired` counts, and that are not ready yet.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Awaited {
    pub nodes: u32,
    pub ordered_at: Timestamp,
    /// `None` where no command ordered them: the platform did, or it is replacing a node.
    pub generation: Option<u64>,
    pub applied_at: Option<Timestamp>,
}

/// What has just happened to a group.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Moved<'a> {
    Command(&'a Command),
    /// A report came, with the commands that it answers.
    Report {
        is_count: bool,
        answered: &'a [Sent],
    },
    Node(&'a Text),
    Otherwise,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Leaving {
    /// Of the command that named it.
    pub(crate) generation: Option<u64>,
    pub(crate) has_joined: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeGroup {
    pub pool: Name,
    /// Its name within the pool.
    pub name: Name,
    /// The pool's, while that lists this group.
    pub policy: Option<Arc<PoolPolicy>>,
    pub(crate) counts: Counts,
    /// Nodes that an inventory left out, or that moved to another group. They are remembered for
    /// [`limits::MEMORY`], so that a late event does not bring them back.
    pub(crate) omitted: BTreeMap<Text, Node>,
    pub(crate) gone: StoppedNames,
    pub(crate) startups: RecentSpans,
    pub(crate) likeness: Likeness,
    /// Oldest first.
    pub(crate) awaited: VecDeque<Awaited>,
    /// Nodes that are still there, though `desired` no longer counts them.
    pub(crate) leaving: BTreeMap<Text, Leaving>,
    /// Those of `leaving` that are ready or draining.
    pub(crate) leaving_joined: u32,
    /// As they were after the last change.
    pub(crate) desired: Option<u32>,
    pub(crate) joined: u32,
    /// Whether a node has ever been reported.
    pub(crate) reports_nodes: bool,
    /// The last nodes that joined for a command, with what they say they have.
    pub(crate) delivered: VecDeque<(Text, Resources)>,
    /// When an order was last withdrawn, and how many have been since a node last joined.
    pub stalled: Option<(Timestamp, u32)>,
    pub failures: Failures,
    /// When ready nodes were interrupted, or went with no drain and no command. Oldest first.
    pub(crate) losses: VecDeque<Timestamp>,
}

impl NodeGroup {
    pub fn new(pool: &Name, name: &Name) -> Self {
        Self { pool: pool.clone(), name: name.clone(), ..Self::default() }
    }

    /// Its nodes, leaving or not. A ready node is `running`, and a draining one `stopping`.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// How long new nodes have lately taken to be ready.
    pub fn learned_startup(&self) -> Option<Span> {
        self.startups.upper_quartile()
    }

    /// The nodes that it counts or remembers.
    pub(crate) fn size(&self) -> usize {
        (self.counts.live() + self.counts.stopping) as usize + self.omitted.len() + self.gone.len()
    }

    /// Counts a node that was in the state `before`.
    pub(crate) fn count_node(&mut self, before: Option<NodeState>, after: &Node, now: Timestamp) {
        for (state, sign) in [(before, -1), (after.counted_state(), 1)] {
            let count = match state {
                Some(NodeState::Starting) => &mut self.counts.starting,
                Some(NodeState::Ready) => &mut self.counts.running,
                Some(NodeState::Draining) => &mut self.counts.stopping,
                Some(NodeState::Gone) | None => continue,
            };
            *count = count.saturating_add_signed(sign);
        }
        let is_lost = after.conditions.interrupted || matches!(after.state, None | Some(NodeState::Gone));
        if is_lost && before == Some(NodeState::Ready) && !self.is_leaving(&after.name) {
            if self.losses.len() == LOSSES {
                self.losses.pop_front();
            }
            self.losses.push_back(now);
        }
        self.omitted.remove(&after.name);
        match after.state {
            Some(NodeState::Ready) if before == Some(NodeState::Starting) => {
                self.startups.push(after.since - after.appeared);
            }
            Some(NodeState::Gone) => self.gone.insert(&after.name, now),
            None => _ = self.omitted.insert(after.name.clone(), after.clone()),
            Some(NodeState::Starting | NodeState::Ready | NodeState::Draining) => {}
        }
    }

    pub(crate) fn tidy(&mut self, now: Timestamp) {
        self.omitted.retain(|_, node| now < node.heard.max(node.since) + limits::MEMORY);
        self.gone.tidy(now);
    }

    pub fn awaited(&self) -> impl Iterator<Item = &Awaited> {
        self.awaited.iter()
    }

    /// The ready and draining nodes that `desired` counts.
    pub fn joined(&self) -> u32 {
        self.joined
    }

    pub fn is_leaving(&self, node: &str) -> bool {
        self.leaving.contains_key(node)
    }

    /// Each with the generation of the command that named it.
    pub fn leaving(&self) -> impl Iterator<Item = (&Text, Option<u64>)> {
        self.leaving.iter().map(|(node, leaving)| (node, leaving.generation))
    }

    /// The most of a resource that the last ordered nodes came with, where they all say.
    pub fn delivers(&self, resource: &str) -> Option<f64> {
        let mut amounts = self.delivered.iter().map(|(_, has)| has.stated(resource));
        amounts.try_fold(0.0, |most, amount| Some(amount?.max(most))).filter(|_| self.has_delivered())
    }

    /// Whether enough nodes have been ordered since the group was edited to believe them over its policy.
    pub(crate) fn has_delivered(&self) -> bool {
        self.delivered.len() == NODES_TO_BELIEVE
    }

    /// An edit of the group may come with another kind of machine.
    pub(crate) fn set_policy(&mut self, policy: Option<Arc<PoolPolicy>>) {
        let [before, after] = [&self.policy, &policy].map(|policy| policy.as_ref()?.group(&self.name));
        if before != after {
            self.delivered.clear();
        }
        self.policy = policy;
    }

    pub fn timeout(&self) -> Span {
        self.policy.as_ref().map_or(Span::LONGEST, |policy| policy.timeout(&self.name))
    }

    /// When an order has failed, if its nodes have not joined. A count alone proves nothing of a
    /// platform that never reports nodes, and an unanswered command proves nothing at all.
    pub fn overdue_at(&self, order: &Awaited) -> Timestamp {
        let applied_at = order.applied_at.filter(|_| order.generation.is_some() || self.reports_nodes);
        applied_at.map_or(Timestamp::NEVER, |applied_at| applied_at + self.timeout())
    }

    /// Returns the nodes that began or ceased to be leaving.
    pub(crate) fn follow(
        &mut self,
        moved: Moved<'_>,
        desired: Option<u32>,
        pool: &Pool,
        now: Timestamp,
    ) -> Vec<Text> {
        let mut changed = self.follow_names(moved, desired, pool, now);
        let Some(desired) = desired else {
            (self.desired, self.joined) = (None, self.count_joined());
            self.awaited.clear();
            return changed;
        };
        // The platform has already taken out a draining node that its count has no room for.
        self.release_draining(self.count_joined().saturating_sub(desired), pool, &mut changed);
        if !matches!(moved, Moved::Command(_)) {
            self.take_back(desired, pool, &mut changed);
        }
        let joined = self.count_joined();
        if let Moved::Node(name) = moved {
            self.follow_size(name, joined > self.joined, pool);
        }
        self.follow_counts(moved, desired, joined, now);
        changed
    }

    /// Counts again the nodes that were to go, where `desired` has places for them. Such a place
    /// must not be taken for a node on its way: to cancel that would remove a machine unnamed.
    fn take_back(&mut self, desired: u32, pool: &Pool, changed: &mut Vec<Text>) {
        let open = desired.saturating_sub(self.count_joined() + self.count_awaited());
        let has_risen = self.desired.is_none_or(|before| desired > before);
        let is_ready = |name: &&Text| self.ready_node(name, pool).is_some();
        let others =
            self.leaving.iter().filter(|(name, leaving)| has_risen && leaving.has_joined && !is_ready(name));
        let present = self.leaving.keys().filter(is_ready).chain(others.map(|(name, _)| name));
        let back: Vec<Text> = present.take(open as usize).cloned().collect();
        self.keep(back, changed);
    }

    fn keep(&mut self, nodes: Vec<Text>, changed: &mut Vec<Text>) {
        nodes.iter().for_each(|name| self.set_leaving(name, None));
        changed.extend(nodes);
    }

    /// The nodes that an unanswered command named, and that show no sign of going.
    pub fn unanswered<'a>(&'a self, sent: &'a [Sent], pool: &'a Pool) -> impl Iterator<Item = &'a Node> {
        let is_open = |generation: u64| {
            sent.iter().any(|sent| sent.generation == generation && sent.status == CommandStatus::Sent)
        };
        let named = self.leaving().filter(move |(_, generation)| generation.is_some_and(is_open));
        named
            .filter_map(|(name, _)| pool.node_in(&self.name, name))
            .filter(|node| node.state != Some(NodeState::Draining))
    }

    fn ready_node<'a>(&self, name: &Text, pool: &'a Pool) -> Option<&'a Node> {
        pool.node_in(&self.name, name).filter(|node| node.state == Some(NodeState::Ready))
    }

    fn follow_size(&mut self, name: &Text, has_just_joined: bool, pool: &Pool) {
        let Some(node) = self.ready_node(name, pool) else { return };
        let resources = node.resources.clone().unwrap_or_default();
        if let Some((_, known)) = self.delivered.iter_mut().find(|(known, _)| known == name) {
            *known = resources;
        } else if has_just_joined && self.awaited.front().is_some_and(|order| order.generation.is_some()) {
            self.delivered.truncate(NODES_TO_BELIEVE - 1);
            self.delivered.push_front((name.clone(), resources));
        }
    }

    fn follow_names(
        &mut self,
        moved: Moved<'_>,
        desired: Option<u32>,
        pool: &Pool,
        now: Timestamp,
    ) -> Vec<Text> {
        let group = self.name.clone();
        let node = |name: &Text| pool.node_in(&group, name);
        let has_joined = |node: Option<&Node>| node.is_some_and(Node::has_joined);
        let mut changed = Vec::new();
        match moved {
            Moved::Command(command) => {
                for name in command.remove.iter().filter(|name| node(name).is_some()) {
                    let (generation, has_joined) = (Some(command.generation), has_joined(node(name)));
                    self.set_leaving(name, Some(Leaving { generation, has_joined }));
                    changed.push(name.clone());
                }
                // One that an unanswered command named, and that this one passes over, stays.
                let is_passed_over = |(name, generation): &(&Text, Option<u64>)| {
                    generation.is_some_and(|named| named < command.generation)
                        && node(name).is_some_and(|node| {
                            node.state == Some(NodeState::Ready) && (node.pinned > 0 || node.is_protected())
                        })
                };
                let kept = self.leaving().filter(is_passed_over).map(|(name, _)| name.clone()).collect();
                self.keep(kept, &mut changed);
            }
            Moved::Node(name) => {
                self.reports_nodes = true;
                if node(name).is_none() {
                    self.failures.forget(name);
                }
                if let Some(leaving) = self.leaving.get(name) {
                    let leaving = Leaving { has_joined: has_joined(node(name)), ..*leaving };
                    self.set_leaving(name, node(name).map(|_| leaving));
                }
            }
            Moved::Report { is_count, answered } => {
                for sent in answered {
                    self.follow_answer(sent, pool, &mut changed, now);
                }
                let fall = self.desired.zip(desired).map_or(0, |(from, to)| from.saturating_sub(to));
                self.release_draining(if is_count { fall } else { 0 }, pool, &mut changed);
            }
            Moved::Otherwise => {}
        }
        changed
    }

    fn follow_answer(&mut self, sent: &Sent, pool: &Pool, changed: &mut Vec<Text>, now: Timestamp) {
        let named = self.leaving().filter(|(_, generation)| *generation == Some(sent.generation));
        let mut named: Vec<Text> = named.map(|(name, _)| name.clone()).collect();
        self.failures.note_answer(sent, &named, now);
        if sent.status == CommandStatus::Failed {
            self.keep(named, changed);
            // Where `desired` still counts its nodes, no answer will come to start their timeout.
            let own = self.awaited.iter_mut().filter(|order| order.generation == Some(sent.generation));
            own.for_each(|order| order.applied_at = order.applied_at.or(Some(now)));
        } else {
            // A scale-out only repeats the names of an unanswered scale-in. A node that is not
            // draining after it has filled one of its places.
            let stays =
                |name: &Text| pool.node(name).is_some_and(|node| node.state != Some(NodeState::Draining));
            named.retain(|name| sent.direction == Direction::Up && stays(name));
            self.keep(named, changed);
            // Commands are absolute, so applying one applies all before it.
            for order in self.awaited.iter_mut().filter(|order| order.generation <= Some(sent.generation)) {
                order.applied_at = order.applied_at.or(sent.answered_at);
            }
        }
    }

    fn follow_counts(&mut self, moved: Moved<'_>, desired: u32, joined: u32, now: Timestamp) {
        let (desired_before, joined_before) = (self.desired.unwrap_or(desired), self.joined);
        (self.desired, self.joined) = (Some(desired), joined);
        if joined > joined_before {
            self.take_awaited(joined - joined_before, true);
            if matches!(moved, Moved::Node(_)) {
                self.stalled = None;
                self.failures.note_delivery();
            }
        }
        let unnamed =
            desired_before.saturating_sub(desired).saturating_sub(joined_before.saturating_sub(joined));
        let withdrawn = if matches!(moved, Moved::Command(_)) { self.take_overdue(unnamed, now) } else { 0 };
        self.take_awaited(unnamed - withdrawn, false);
        if withdrawn > 0 {
            self.stalled = Some((now, self.stalled.map_or(1, |(_, times)| times + 1)));
        }
        if let Moved::Command(command) = moved
            && command.direction == Direction::Up
        {
            let (nodes, generation) = (command.to - command.from, Some(command.generation));
            self.add_awaited(Awaited { nodes, ordered_at: now, generation, applied_at: None });
        }
        // A count is absolute, so a node that has stayed fills a place that was ordered since.
        self.take_awaited((joined + self.count_awaited()).saturating_sub(desired), false);
        let nodes = desired.saturating_sub(joined + self.count_awaited());
        self.add_awaited(Awaited { nodes, ordered_at: now, generation: None, applied_at: Some(now) });
    }

    fn count_joined(&self) -> u32 {
        (self.counts.running + self.counts.stopping).saturating_sub(self.leaving_joined)
    }

    fn count_awaited(&self) -> u32 {
        self.awaited.iter().map(|order| order.nodes).sum()
    }

    fn release_draining(&mut self, count: u32, pool: &Pool, changed: &mut Vec<Text>) {
        if count == 0 || self.counts.stopping == 0 {
            return;
        }
        // An unready node gives no sign that the platform is removing it.
        let draining = pool
            .nodes_in(&self.name, NodeState::Draining)
            .filter(|node| !node.conditions.unready && !self.is_leaving(&node.name));
        for name in draining.take(count as usize).map(|node| node.name.clone()).collect::<Vec<_>>() {
            self.set_leaving(&name, Some(Leaving { generation: None, has_joined: true }));
            changed.push(name);
        }
    }

    fn set_leaving(&mut self, name: &Text, leaving: Option<Leaving>) {
        let before = match leaving {
            Some(leaving) => self.leaving.insert(name.clone(), leaving),
            None => self.leaving.remove(name),
        };
        let counts = |leaving: Option<Leaving>| u32::from(leaving.is_some_and(|leaving| leaving.has_joined));
        self.leaving_joined = self.leaving_joined + counts(leaving) - counts(before);
    }

    fn add_awaited(&mut self, mut order: Awaited) {
        if order.nodes > 0 {
            if self.awaited.len() == ORDERS {
                order.nodes += self.awaited.pop_back().map_or(0, |last| last.nodes);
            }
            self.awaited.push_back(order);
        }
    }

    /// Takes up to `nodes` from the orders that are overdue, wherever they stand, and says how many.
    fn take_overdue(&mut self, nodes: u32, now: Timestamp) -> u32 {
        let mut left = nodes;
        for at in 0..self.awaited.len() {
            let taken =
                if self.overdue_at(&self.awaited[at]) <= now { left.min(self.awaited[at].nodes) } else { 0 };
            self.awaited[at].nodes -= taken;
            left -= taken;
        }
        self.awaited.retain(|order| order.nodes > 0);
        nodes - left
    }

    fn take_awaited(&mut self, mut nodes: u32, oldest_first: bool) {
        while nodes > 0 && !self.awaited.is_empty() {
            let at = if oldest_first { 0 } else { self.awaited.len() - 1 };
            let taken = nodes.min(self.awaited[at].nodes);
            nodes -= taken;
            self.awaited[at].nodes -= taken;
            if self.awaited[at].nodes == 0 {
                self.awaited.remove(at);
            }
        }
    }
}
