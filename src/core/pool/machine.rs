//! What a group's machines are like: what its policy says, and for the rest what its nodes have shown.

use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use smallvec::smallvec;

use super::clock::Clock;
use crate::core::name::{Labels, Text};
use crate::core::placement::Host;
use crate::core::placement::space::{Amounts, PODS, Space};
use crate::core::policy::Group;
use crate::core::resources::Resources;
use crate::core::state::pool::{NEW, NodeGroup, Zone};
use crate::core::time::Span;

/// The kubelet's default, for a group that states no `pods` in a pool where another does.
pub(super) const USUAL_PODS: f64 = 110.0;

/// What is assumed of a group until it has had a node, as cluster-autoscaler does. Most pods and
/// daemons select these labels, and one node puts a wrong guess right.
static NO_NODE_YET: LazyLock<[Zone; 1]> = LazyLock::new(|| {
    let usual = [("kubernetes.io/os", "linux"), ("kubernetes.io/arch", "amd64")].into_iter();
    [Zone::with_labels(usual.filter_map(|(key, value)| key.parse().ok().zip(value.parse().ok())).collect())]
});

#[derive(Clone, Debug, Default)]
pub(super) struct Machine {
    /// As the policy states them.
    pub stated: Resources,
    /// Those that only its nodes have shown.
    pub learned: Resources,
    /// Where new nodes have lately come with less than the policy states.
    pub lacks: Resources,
    /// As the policy states them.
    pub labels: Arc<Labels>,
    /// One for each zone that it has had nodes in, and at least one.
    pub templates: Vec<Host>,
    /// For how long after it is first ready a node may still announce devices, or shed start-up taints.
    pub warm_up: Span,
}

impl Machine {
    pub(crate) fn of(at: usize, group: &Group, facts: &NodeGroup, clock: &Clock) -> Self {
        let (likeness, warm_up) = (&facts.likeness, facts.timeout());
        let is_warming_up = || !clock.has_reached(likeness.joined_at + warm_up);
        // Were the policy believed, a task that only fits on paper would order one node after another.
        let lacks = group.resources.iter().filter_map(|(name, stated)| {
            let real = facts.delivers(name).filter(|real| *real < stated)?;
            (real > 0.0 || !is_warming_up()).then(|| (name.clone(), real))
        });
        let unannounced = likeness
            .earlier_resources
            .iter()
            .filter(|(name, _)| likeness.resources.stated(name).is_none() && is_warming_up());
        let learned = likeness
            .resources
            .iter()
            .chain(unannounced)
            .filter(|(name, _)| group.resources.stated(name).is_none());

        let labels = Arc::new(group.labels.clone());
        let zones = if likeness.zones.is_empty() { &NO_NODE_YET[..] } else { &likeness.zones };
        // A stated list stands until ordered nodes contradict it. One node's taint may be a person's, and
        // where no other group could take the tasks, it is worth a second node to find out.
        let is_only_group = facts.policy.as_ref().is_some_and(|policy| policy.groups.len() == 1);
        let believes_taints = |zone: &Zone| {
            facts.has_delivered() || !(group.taints.is_some() || is_only_group && zone.has_one_sample())
        };
        let templates = zones.iter().map(|zone| Host {
            name: format!("{}{NEW}", zone.newest_node().map_or(group.name.as_str(), Text::as_str))
                .parse()
                .unwrap_or_default(),
            labels: match facts.has_delivered() {
                true => smallvec![zone.labels.clone(), labels.clone()],
                false => smallvec![labels.clone(), zone.labels.clone()],
            },
            taints: group
                .taints
                .iter()
                .flatten()
                .chain(zone.taints.iter().filter(|_| believes_taints(zone)))
                .sorted()
                .dedup()
                .cloned()
                .collect(),
            template_of: Some(at),
        });
        Self {
            stated: group.resources.clone(),
            learned: learned.map(|(name, amount)| (name.clone(), amount)).collect(),
            lacks: lacks.collect(),
            templates: templates.collect(),
            labels,
            warm_up,
        }
    }

    pub(crate) fn resources(&self) -> impl Iterator<Item = (&Text, f64)> {
        self.stated.iter().chain(self.learned.iter())
    }

    /// What a node has that says nothing of itself.
    pub(crate) fn gross(&self, space: &Space) -> Amounts {
        let is_limited = self.resources().any(|(name, _)| name.as_str() == PODS);
        let amounts = space.measure(self.resources());
        if is_limited { amounts } else { space.with_tasks(amounts, USUAL_PODS) }
    }
}
