//! A Kubernetes node in evenkeel's terms. There is no I/O here.

use k8s_openapi::api::core::v1 as core;

use super::objects::{labels, revision};
use super::requests::amounts;
use crate::connect::legal_text;
use crate::connect::pools::few_labels;
use crate::core::input::{NodeEvent, NodeState};
use crate::core::name::Labels;

/// The event that the connector publishes for a node, apart from its group.
pub fn node_of(node: &core::Node) -> NodeEvent {
    Node::new(node).event
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    /// All of them, which may be more than an event can carry.
    pub(super) labels: Labels,
    pub(super) event: NodeEvent,
}

impl Node {
    pub(super) fn new(node: &core::Node) -> Self {
        let status = node.status.as_ref();
        let mut conditions = status.into_iter().flat_map(|status| &status.conditions).flatten();
        let ready = conditions.find(|condition| condition.type_ == "Ready");
        let state = match ready.map(|ready| ready.status.as_str()) {
            _ if is_cordoned(node) => NodeState::Draining,
            Some("True") => NodeState::Ready,
            // It has stopped reporting, so it is not capacity on its way.
            Some("Unknown") => NodeState::Draining,
            _ => NodeState::Starting,
        };
        let labels = labels(node.metadata.labels.as_ref());
        let allocatable = amounts(status.and_then(|status| status.allocatable.as_ref()));
        let event = NodeEvent {
            resources: (!allocatable.is_empty()).then(|| allocatable.into_iter().collect()),
            labels: Some(few_labels(&labels)),
            revision: revision(&node.metadata),
            ..NodeEvent::new(legal_text(node.metadata.name.as_deref().unwrap_or_default()), state)
        };
        Self { labels, event }
    }
}

pub(super) fn is_cordoned(node: &core::Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}
