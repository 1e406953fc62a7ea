//! The rules that read other tasks. Host ports, `spread`, affinity, anti-affinity and topology
//! spread all come to the same form: count the selected tasks in a node's domain, and test the count.

use std::sync::{Arc, LazyLock};

use super::selector::{AntiAffinity, LabelSelector, Profile, Selector};
use super::task::Shape;
use crate::core::constraints::{Constraints, NODE_NAME, Requirement, TopologySpread};
use crate::core::name::Text;

static BY_NODE: LazyLock<Text> = LazyLock::new(|| NODE_NAME.parse().unwrap_or_default());

#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub selector: Selector,
    /// The label that parts nodes into domains.
    pub key: Text,
    pub test: Test,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Test {
    /// A node without the label is in no domain, and passes.
    FewerThan(u32),
    /// Affinity.
    AtLeastOne,
    Skew(Skew),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Skew {
    pub max: u32,
    pub min_domains: u32,
    pub honors_node_affinity: bool,
    pub honors_taints: bool,
}

impl Rule {
    /// Those that the task states itself.
    pub(super) fn all_of(shape: &Shape, profile: &Profile) -> Vec<Self> {
        let own = shape.constraints();
        let alone = |selector| Self { selector, key: BY_NODE.clone(), test: Test::FewerThan(1) };
        let ports = own.host_ports.iter().map(|port| alone(Selector::Port(*port)));
        let apart = profile.anti_affinity.iter().map(|term| Self {
            selector: Selector::Labels(vec![term.selector.clone()]),
            key: term.key.clone(),
            test: Test::FewerThan(term.limit),
        });
        // The Kubernetes scheduler counts a task for a term only if all the terms select it.
        let by_all = || own.affinity.iter().map(|term| LabelSelector::of(term, &own.namespace)).collect();
        let near = own.affinity.iter().map(|term| Self {
            selector: Selector::Labels(by_all()),
            key: term.topology_key.clone(),
            test: Test::AtLeastOne,
        });
        let even = own.topology_spread.iter().map(|spread| Self::of_spread(spread, own));
        let by_target = shape.spread.clone().map(|target| alone(Selector::Target(target)));
        by_target.into_iter().chain(ports).chain(apart).chain(near).chain(even).collect()
    }

    /// What another task's anti-affinity asks of a task that it selects.
    pub(super) fn imposed_by(term: &Arc<AntiAffinity>) -> Self {
        Self {
            selector: Selector::Avoiding(term.clone()),
            key: term.key.clone(),
            test: Test::FewerThan(term.limit),
        }
    }

    fn of_spread(spread: &TopologySpread, own: &Constraints) -> Self {
        let shared = spread.match_label_keys.iter().filter_map(|key| own.labels.get_key_value(key));
        let shared = shared.map(|(key, value)| Requirement::equals(key.clone(), value.clone()));
        let requirements: Vec<_> = spread.selector.iter().cloned().chain(shared).collect();
        // An empty selector counts no task, which is to look in no namespace.
        let namespaces = if requirements.is_empty() { Vec::new() } else { vec![own.namespace.clone()] };
        Self {
            selector: Selector::Labels(vec![LabelSelector { namespaces, requirements }]),
            key: spread.topology_key.clone(),
            test: Test::Skew(Skew {
                max: spread.max_skew.unwrap_or(1),
                min_domains: spread.min_domains.unwrap_or(1),
                honors_node_affinity: spread.honor_node_affinity.unwrap_or(true),
                honors_taints: spread.honor_taints.unwrap_or(false),
            }),
        }
    }
}
