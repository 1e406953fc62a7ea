//! How a group's `desired` divides into nodes that have joined and nodes that are awaited, and
//! which nodes it no longer counts. The group's target keeps its nodes as tasks.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::core::input::TaskState;
use crate::core::name::{Name, Text};
use crate::core::policy::PoolPolicy;
use crate::core::record::{Command, Direction};
use crate::core::resources::Resources;
use crate::core::state::{CommandStatus, Sent, Tasks};
use crate::core::time::{Span, Timestamp};

/// Orders told apart. Beyond this a new one joins the last, which then counts as new.
const ORDERS: usize = 512;
/// Ordered nodes that must agree before they are believed over the policy. One may be faulty.
const WITNESSES: usize = 2;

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
pub enum Moved<'a> {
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
struct Leaving {
    /// Of the command that named it.
    generation: Option<u64>,
    has_joined: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GroupFacts {
    pub pool: Name,
    /// Its name within the pool.
    pub name: Name,
    /// The pool's, while that lists this group.
    pub policy: Option<Arc<PoolPolicy>>,
    /// Oldest first.
    awaited: VecDeque<Awaited>,
    /// Nodes that are still there, though `desired` no longer counts them.
    leaving: BTreeMap<Text, Leaving>,
    /// Those of `leaving` that are ready or draining.
    leaving_joined: u32,
    /// As they were after the last change.
    desired: Option<u32>,
    joined: u32,
    /// Whether a node has ever been reported.
    reports_nodes: bool,
    /// The last nodes that joined for a command, with what they say they have.
    delivered: VecDeque<(Text, Resources)>,
    /// When an order was last withdrawn, and how many have been since a node last joined.
    pub stalled: Option<(Timestamp, u32)>,
}

fn has_joined(state: Option<TaskState>) -> bool {
    matches!(state, Some(TaskState::Running | TaskState::Stopping))
}

impl GroupFacts {
    pub fn new(pool: &Name, name: &Name) -> Self {
        Self { pool: pool.clone(), name: name.clone(), ..Self::default() }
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
        amounts
            .try_fold(0.0, |most, amount| Some(amount?.max(most)))
            .filter(|_| self.delivered.len() == WITNESSES)
    }

    /// An edit of the group may come with another kind of machine.
    pub(in crate::core) fn set_policy(&mut self, policy: Option<Arc<PoolPolicy>>) {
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
    pub(in crate::core) fn follow(
        &mut self,
        moved: Moved<'_>,
        desired: Option<u32>,
        nodes: &Tasks,
        now: Timestamp,
    ) -> Vec<Text> {
        let mut changed = self.follow_names(moved, desired, nodes);
        let Some(desired) = desired else {
            (self.desired, self.joined) = (None, self.count_joined(nodes));
            self.awaited.clear();
            return changed;
        };
        // The platform has already taken out a draining node that its count has no room for.
        self.release_draining(self.count_joined(nodes).saturating_sub(desired), nodes, &mut changed);
        if !matches!(moved, Moved::Command(_)) {
            // A ready node that was to go is the likeliest to fill a place that has opened.
            let open = desired.saturating_sub(self.count_joined(nodes) + self.count_awaited());
            let is_ready = |name: &&Text| nodes.get(name).is_some_and(|node| node.is_running());
            let back: Vec<Text> = self.leaving.keys().filter(is_ready).take(open as usize).cloned().collect();
            back.iter().for_each(|name| self.set_leaving(name, None));
            changed.extend(back);
        }
        let joined = self.count_joined(nodes);
        if let Moved::Node(name) = moved {
            self.follow_size(name, joined > self.joined, nodes);
        }
        self.follow_counts(moved, desired, joined, now);
        changed
    }

    fn follow_size(&mut self, name: &Text, has_just_joined: bool, nodes: &Tasks) {
        let Some(node) = nodes.get(name).filter(|node| node.is_running()) else { return };
        let resources = node.resources.clone().unwrap_or_default();
        if let Some((_, known)) = self.delivered.iter_mut().find(|(known, _)| known == name) {
            *known = resources;
        } else if has_just_joined && self.awaited.front().is_some_and(|order| order.generation.is_some()) {
            self.delivered.truncate(WITNESSES - 1);
            self.delivered.push_front((name.clone(), resources));
        }
    }

    fn follow_names(&mut self, moved: Moved<'_>, desired: Option<u32>, nodes: &Tasks) -> Vec<Text> {
        let state = |name: &Text| nodes.get(name).and_then(|node| node.state);
        let mut changed = Vec::new();
        match moved {
            Moved::Command(command) => {
                for name in command.remove.iter().filter(|name| state(name).is_some()) {
                    let (generation, has_joined) = (Some(command.generation), has_joined(state(name)));
                    self.set_leaving(name, Some(Leaving { generation, has_joined }));
                    changed.push(name.clone());
                }
            }
            Moved::Node(name) => {
                self.reports_nodes = true;
                if let Some(leaving) = self.leaving.get(name) {
                    let leaving = Leaving { has_joined: has_joined(state(name)), ..*leaving };
                    self.set_leaving(name, state(name).map(|_| leaving));
                }
            }
            Moved::Report { is_count, answered } => {
                for sent in answered {
                    self.follow_answer(sent, &mut changed);
                }
                let fall = self.desired.zip(desired).map_or(0, |(from, to)| from.saturating_sub(to));
                self.release_draining(if is_count { fall } else { 0 }, nodes, &mut changed);
            }
            Moved::Otherwise => {}
        }
        changed
    }

    fn follow_answer(&mut self, sent: &Sent, changed: &mut Vec<Text>) {
        if sent.status == CommandStatus::Failed {
            let named = self.leaving().filter(|(_, generation)| *generation == Some(sent.generation));
            let named: Vec<Text> = named.map(|(name, _)| name.clone()).collect();
            named.iter().for_each(|name| self.set_leaving(name, None));
            changed.extend(named);
        } else {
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
            self.stalled.take_if(|_| matches!(moved, Moved::Node(_)));
        }
        let unnamed =
            desired_before.saturating_sub(desired).saturating_sub(joined_before.saturating_sub(joined));
        let is_withdrawal = matches!(moved, Moved::Command(_))
            && unnamed > 0
            && self.awaited.front().is_some_and(|order| self.overdue_at(order) <= now);
        self.take_awaited(unnamed, is_withdrawal);
        if is_withdrawal {
            self.stalled = Some((now, self.stalled.map_or(1, |(_, times)| times + 1)));
        }
        if let Moved::Command(command) = moved
            && command.direction == Direction::Up
        {
            let (nodes, generation) = (command.to - command.from, Some(command.generation));
            self.add_awaited(Awaited { nodes, ordered_at: now, generation, applied_at: None });
        }
        let nodes = desired.saturating_sub(joined + self.count_awaited());
        self.add_awaited(Awaited { nodes, ordered_at: now, generation: None, applied_at: Some(now) });
    }

    fn count_joined(&self, nodes: &Tasks) -> u32 {
        (nodes.counts().running + nodes.counts().stopping).saturating_sub(self.leaving_joined)
    }

    fn count_awaited(&self) -> u32 {
        self.awaited.iter().map(|order| order.nodes).sum()
    }

    fn release_draining(&mut self, count: u32, nodes: &Tasks, changed: &mut Vec<Text>) {
        if count == 0 || nodes.counts().stopping == 0 {
            return;
        }
        let draining = nodes
            .iter()
            .filter(|(name, node)| node.state == Some(TaskState::Stopping) && !self.is_leaving(name));
        for name in draining.take(count as usize).map(|(name, _)| name.clone()).collect::<Vec<_>>() {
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
