//! One node: what its events say, and the tasks that name it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::tally::Tally;
use super::work::Work;
use crate::core::constraints::Taint;
use crate::core::input::{NodeEvent, NodeState};
use crate::core::name::{Labels, Name, Text};
use crate::core::placement::{Shape, TaskKey};
use crate::core::resources::Resources;
use crate::core::state::precedence::{Precedence, merge};
use crate::core::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    pub name: Text,
    pub group: Name,
    /// `None` for a node that tasks name, but that has gone or has not been reported.
    pub state: Option<NodeState>,
    /// When it entered that state.
    pub since: Timestamp,
    /// When it first had a state.
    pub appeared: Timestamp,
    /// The time of its newest event.
    pub heard: Timestamp,
    pub(crate) precedence: Precedence,
    /// What it says of itself. The group's stand for the rest.
    pub resources: Option<Resources>,
    pub labels: Option<Arc<Labels>>,
    pub taints: Option<Arc<[Taint]>>,
    pub protected: Option<bool>,
    pub protected_by: Option<Text>,
    pub conditions: Conditions,
    pub(crate) first_ready: Option<FirstReady>,
    /// Without its daemons.
    pub tasks: BTreeMap<TaskKey, Work>,
    pub(crate) used: Tally,
    /// The part of `used` that declared tasks take.
    pub(crate) declared: Tally,
    pub(crate) pinned: u32,
    pub(crate) daemons: BTreeMap<TaskKey, Shape>,
    pub(crate) daemon_load: Tally,
}

/// What the event that gave a node its state said beside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    pub cordoned: bool,
    /// It is starting, and has been ready before.
    pub unready: bool,
    pub interrupted: bool,
}

/// A node as it was when it was first known to be ready.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct FirstReady {
    pub at: Timestamp,
    /// So it was new, and not one that had been there all along.
    pub was_seen_starting: bool,
    pub taints: Arc<[Taint]>,
}

impl Node {
    /// Stands for the group of a node that has not named one.
    pub fn unknown_group() -> Name {
        "-".parse().unwrap_or_default()
    }

    pub(crate) fn new(name: &Text, group: &Name) -> Self {
        Self { name: name.clone(), group: group.clone(), ..Self::default() }
    }

    /// Those that it states itself.
    pub(crate) fn taints(&self) -> &[Taint] {
        self.taints.as_deref().unwrap_or_default()
    }

    /// Those that its group's next node may have too: it came with them, and still has them.
    pub(super) fn lasting_taints(&self) -> impl Iterator<Item = &Taint> {
        let came_with =
            |taint: &&Taint| self.first_ready.as_ref().is_some_and(|first| first.taints.contains(taint));
        self.taints().iter().filter(came_with).filter(|taint| !taint.is_transient())
    }

    /// The state that its group counts it in. One that is unready, or about to be taken away, is
    /// like a draining one: it has joined, it is no room for tasks, and it is not on its way.
    pub(crate) fn counted_state(&self) -> Option<NodeState> {
        let Conditions { unready, interrupted, cordoned: _ } = self.conditions;
        self.state.map(|state| {
            if state != NodeState::Gone && (unready || interrupted) { NodeState::Draining } else { state }
        })
    }

    /// Someone means to keep it, or is at work on it.
    pub(crate) fn is_protected(&self) -> bool {
        self.protected == Some(true) || self.conditions.cordoned
    }

    /// Ready or draining.
    pub(crate) fn has_joined(&self) -> bool {
        matches!(self.counted_state(), Some(NodeState::Ready | NodeState::Draining))
    }

    /// What node events have said, without the tasks.
    pub(crate) fn as_reported(&self) -> Self {
        let mut node = Self::default();
        node.copy_reported(self);
        node
    }

    /// Takes on all that node events say, and keeps its own tasks.
    pub(super) fn copy_reported(&mut self, from: &Self) {
        // Every field is named, so that a new one cannot be left out.
        let Self {
            name,
            group,
            state,
            since,
            appeared,
            heard,
            precedence,
            resources,
            labels,
            taints,
            protected,
            protected_by,
            conditions,
            first_ready,
            daemons: _,
            daemon_load: _,
            tasks: _,
            used: _,
            declared: _,
            pinned: _,
        } = from;
        (self.name, self.group, self.state) = (name.clone(), group.clone(), *state);
        (self.since, self.appeared, self.heard, self.precedence) = (*since, *appeared, *heard, *precedence);
        (self.resources, self.labels, self.taints) = (resources.clone(), labels.clone(), taints.clone());
        (self.protected, self.protected_by) = (*protected, protected_by.clone());
        (self.conditions, self.first_ready) = (*conditions, first_ready.clone());
    }

    /// Whether a plan would see no difference between the two.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (&self.group, self.state, &self.resources, &self.labels)
            == (&other.group, other.state, &other.resources, &other.labels)
            && (&self.taints, self.protected, self.conditions)
                == (&other.taints, other.protected, other.conditions)
    }

    /// Takes in an event that was true at `time`. An inventory at `omitted_at` would have listed
    /// the node if it existed, so an older event does not bring it back.
    pub(crate) fn apply(&mut self, event: &NodeEvent, time: Timestamp, omitted_at: Timestamp) {
        self.heard = self.heard.max(time);
        let is_newest =
            self.precedence.yields_to(event.revision, time) && (self.state.is_some() || time >= omitted_at);
        // `gone` is final, so it wins in whichever order it arrives.
        let has_won = is_newest || event.state == NodeState::Gone;
        self.precedence.note(event.revision, time, has_won);
        let was_starting = self.state == Some(NodeState::Starting) && !self.conditions.unready;
        if has_won {
            self.enter(Some(event.state), time);
            let has_been_ready =
                self.first_ready.is_some() || self.conditions.unready || event.unready == Some(true);
            self.conditions = Conditions {
                cordoned: event.cordoned == Some(true),
                unready: event.state == NodeState::Starting && has_been_ready,
                interrupted: event.interrupted == Some(true),
            };
        }
        merge(&mut self.resources, &event.resources, is_newest);
        merge(&mut self.labels, &event.labels, is_newest);
        merge(&mut self.taints, &event.taints, is_newest);
        merge(&mut self.protected, &event.protected, is_newest);
        merge(&mut self.protected_by, &event.protected_by, is_newest);
        if self.state == Some(NodeState::Ready) && self.first_ready.is_none() {
            let taints = self.taints.clone().unwrap_or_default();
            self.first_ready = Some(FirstReady { at: self.since, was_seen_starting: was_starting, taints });
        }
    }

    pub(crate) fn enter(&mut self, state: Option<NodeState>, time: Timestamp) {
        if state != self.state {
            self.since = self.since.max(time);
            if self.state.is_none() {
                self.appeared = self.since;
            }
            self.state = state;
        }
    }
}
