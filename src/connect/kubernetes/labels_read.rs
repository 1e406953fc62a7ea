//! Which labels matter to the scheduler.

use std::collections::HashSet;

use super::pod::Pod;
use crate::core::name::Text;

/// The labels that any pod's rules have read. Events carry only these of a pod's, so that like
/// pods make like tasks.
#[derive(Default)]
pub(super) struct LabelsRead {
    /// `None` until some pod selects others.
    pub(super) of_pods: Option<HashSet<Text>>,
    pub(super) of_nodes: HashSet<Text>,
    pub(super) by_namespace_selector: bool,
}

impl LabelsRead {
    /// Whether other pods' events must now say more.
    pub(super) fn learn(&mut self, pod: &Pod) -> bool {
        let known = self.of_pods.as_ref().map(HashSet::len);
        let (rules, open) = (&pod.constraints, pod.open_terms.iter().map(|open| &open.term));
        let terms = rules.affinity.iter().chain(&rules.anti_affinity).chain(open);
        let terms = terms.map(|term| (&term.topology_key, &term.selector, [].as_slice()));
        let spreads = rules
            .topology_spread
            .iter()
            .map(|rule| (&rule.topology_key, &rule.selector, &*rule.match_label_keys));
        for (topology_key, selector, own_keys) in terms.chain(spreads) {
            self.of_pods
                .get_or_insert_default()
                .extend(selector.iter().map(|rule| &rule.key).chain(own_keys).cloned());
            self.of_nodes.insert(topology_key.clone());
        }
        self.of_nodes.extend(rules.node_affinity.iter().flatten().map(|rule| rule.key.clone()));
        self.of_nodes.extend(pod.event.requires.iter().flat_map(|labels| labels.keys().cloned()));
        self.by_namespace_selector |= !pod.open_terms.is_empty();
        known != self.of_pods.as_ref().map(HashSet::len)
    }
}
