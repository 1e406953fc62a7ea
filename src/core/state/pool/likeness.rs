//! What a group's next node will be like, learned from its newest ones.
//!
//! A label or a taint is learned only if all of them have it, so one that a person put on a node
//! misleads for one purchase at most. A resource is the most that any has, so a faulty node does not.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::node::Node;
use crate::core::constraints::Taint;
use crate::core::input::NodeState;
use crate::core::limits;
use crate::core::name::{Labels, Text};
use crate::core::placement::is_per_node;
use crate::core::resources::Resources;
use crate::core::time::Timestamp;

/// Nodes remembered in each zone.
const NODES_PER_ZONE: usize = 3;
/// Zones remembered of a group that spans several.
const ZONES: usize = 8;
/// After so many new nodes in a row elsewhere, a group is taken to have left a zone.
const ARRIVALS_ELSEWHERE: u32 = 8;
/// Added to a name that each node has its own of, so that it keeps its look and names no node.
pub(crate) const NEW: &str = "~new";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Sample {
    node: Text,
    is_ready: bool,
    resources: Resources,
    labels: Arc<Labels>,
    taints: Vec<Taint>,
}

/// A group's nodes in one zone.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Zone {
    name: Text,
    /// Newest first.
    samples: Vec<Sample>,
    arrivals_elsewhere: u32,
    /// What the samples agree on.
    pub labels: Arc<Labels>,
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Likeness {
    /// The one that last had a new node comes first.
    pub zones: Vec<Zone>,
    pub resources: Resources,
    /// `resources` as they were before the latest run of new nodes, which may not have announced all yet.
    pub earlier_resources: Resources,
    /// When its newest node was first ready.
    pub joined_at: Timestamp,
}

impl Zone {
    pub(crate) fn with_labels(labels: Labels) -> Self {
        Self { labels: labels.into(), ..Self::default() }
    }

    pub(crate) fn has_one_sample(&self) -> bool {
        self.samples.len() == 1
    }

    pub(crate) fn newest_node(&self) -> Option<&Text> {
        self.samples.first().map(|sample| &sample.node)
    }

    fn agree(&mut self) {
        let Some((newest, others)) = self.samples.split_first() else { return };
        let shared = newest.labels.iter().filter_map(|(key, value)| match is_per_node(key) {
            true => Some((key.clone(), format!("{value}{NEW}").parse().ok()?)),
            false => others
                .iter()
                .all(|other| other.labels.get(key) == Some(value))
                .then(|| (key.clone(), value.clone())),
        });
        self.labels = Arc::new(shared.collect());
        let is_shared = |taint: &&Taint| others.iter().all(|other| other.taints.contains(taint));
        self.taints = newest.taints.iter().filter(is_shared).cloned().collect();
    }
}

impl Likeness {
    /// Follows a node of the group that was as `before`.
    pub(crate) fn observe(&mut self, before: Option<&Node>, node: &Node) {
        if node.state != Some(NodeState::Ready) {
            let samples = self.zones.iter_mut().flat_map(|zone| &mut zone.samples);
            return samples
                .filter(|sample| sample.node == node.name)
                .for_each(|sample| sample.is_ready = false);
        }
        let sample = Sample {
            node: node.name.clone(),
            is_ready: true,
            resources: node.resources.clone().unwrap_or_default(),
            labels: node.labels.clone().unwrap_or_default(),
            taints: node.lasting_taints().cloned().collect(),
        };
        let is_new = before.is_none_or(|before| before.first_ready.is_none());
        if is_new {
            self.note_arrival(node);
        }
        let name = zone_of(&sample.labels);
        let is_full = |zone: &Zone| zone.name == name && zone.samples.len() == NODES_PER_ZONE;
        if before.is_some_and(|before| before.is_like(node)) && !is_new && self.zones.iter().any(is_full) {
            return;
        }
        for other in self.zones.iter_mut().filter(|zone| zone.name != name) {
            // Its zone may be labelled a little after it is ready.
            other.samples.retain(|known| known.node != node.name);
        }
        let known = self.zones.iter().position(|zone| zone.name == name).map(|at| self.zones.remove(at));
        let mut zone = known.unwrap_or_else(|| Zone { name, ..Zone::default() });
        let is_relabelled = !is_new && before.is_some_and(|before| before.labels != node.labels);
        if is_relabelled {
            // The whole group may have been, and nodes that have gone would never say so.
            zone.samples.retain(|known| known.is_ready);
        }
        match zone.samples.iter().position(|known| known.node == node.name) {
            Some(at) => zone.samples[at] = sample,
            None if is_new || is_relabelled => zone.samples.insert(0, sample),
            None => zone.samples.push(sample),
        }
        zone.samples.truncate(NODES_PER_ZONE);
        zone.arrivals_elsewhere = if is_new { 0 } else { zone.arrivals_elsewhere };
        zone.agree();
        self.zones.push(zone);
        self.zones.retain(|zone| !zone.samples.is_empty() && zone.arrivals_elsewhere < ARRIVALS_ELSEWHERE);
        self.zones.sort_by(|a, b| (a.arrivals_elsewhere, &a.name).cmp(&(b.arrivals_elsewhere, &b.name)));
        self.zones.truncate(ZONES);
        self.resources =
            most_of(self.zones.iter().flat_map(|zone| &zone.samples).map(|sample| &sample.resources));
    }

    fn note_arrival(&mut self, node: &Node) {
        let is_same_run = node.since < self.joined_at + limits::MEMORY;
        self.earlier_resources =
            most_of(is_same_run.then_some(&self.earlier_resources).into_iter().chain([&self.resources]));
        self.joined_at = self.joined_at.max(node.since);
        // Nodes that were there all along come in no telling order.
        if node.first_ready.as_ref().is_some_and(|first| first.was_seen_starting) {
            self.zones.iter_mut().for_each(|zone| zone.arrivals_elsewhere += 1);
        }
    }
}

/// Kubernetes' label ends so, and so do those of Nomad's cloud fingerprints.
fn zone_of(labels: &Labels) -> Text {
    labels.iter().find(|(key, _)| key.ends_with("zone")).map(|(_, zone)| zone.clone()).unwrap_or_default()
}

fn most_of<'a>(all: impl Iterator<Item = &'a Resources>) -> Resources {
    let amounts = all.flat_map(Resources::iter).filter(|(_, amount)| *amount > 0.0);
    let largest_first = amounts.sorted_by(|a, b| a.0.cmp(b.0).then(b.1.total_cmp(&a.1)));
    Resources::within_limits(largest_first.dedup_by(|a, b| a.0 == b.0))
}
