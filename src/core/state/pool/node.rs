//! One node: what its events say, and the tasks that name it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::tally::Tally;
use super::work::{TaskKey, Work};
use crate::core::input::{NodeEvent, NodeState};
use crate::core::name::{Labels, Name, Text};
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
    pub tasks: BTreeMap<TaskKey, Work>,
    pub(crate) used: Tally,
    /// The part of `used` that declared tasks take.
    pub(crate) declared: Tally,
    pub(crate) pinned: u32,
}

impl Node {
    /// Stands for the group of a node that has not named one.
    pub fn unknown_group() -> Name {
        "-".parse().unwrap_or_default()
    }

    pub(crate) fn new(name: &Text, group: &Name) -> Self {
        Self { name: name.clone(), group: group.clone(), ..Self::default() }
    }

    pub(crate) fn runs(&self, target: &Name) -> bool {
        let first = TaskKey { target: target.clone(), task: Text::default() };
        self.tasks.range(first..).next().is_some_and(|(key, _)| key.target == *target)
    }

    /// Ready or draining.
    pub(crate) fn has_joined(&self) -> bool {
        matches!(self.state, Some(NodeState::Ready | NodeState::Draining))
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
            tasks: _,
            used: _,
            declared: _,
            pinned: _,
        } = from;
        (self.name, self.group, self.state) = (name.clone(), group.clone(), *state);
        (self.since, self.appeared, self.heard, self.precedence) = (*since, *appeared, *heard, *precedence);
        (self.resources, self.labels) = (resources.clone(), labels.clone());
    }

    /// Whether a plan would see no difference between the two.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (&self.group, self.state, &self.resources, &self.labels)
            == (&other.group, other.state, &other.resources, &other.labels)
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
        if has_won {
            self.enter(Some(event.state), time);
        }
        merge(&mut self.resources, &event.resources, is_newest);
        merge(&mut self.labels, &event.labels, is_newest);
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
