//! A Kubernetes node in evenkeel's terms. There is no I/O here.

use k8s_openapi::api::core::v1::{self as core, NodeCondition};

use super::objects::{annotation, labels, revision, timestamp};
use super::requests::amounts;
use crate::connect::legal_text;
use crate::connect::pools::{Member, few_labels};
use crate::core::constraints::Taint;
use crate::core::input::{NodeEvent, NodeState};
use crate::core::limits;
use crate::core::name::{Labels, Text};
use crate::core::time::{Span, Timestamp};

/// On a node that a connector cordoned: its [`Mark`](crate::connect::pools::Mark).
pub(super) const CORDONED: &str = "evenkeel/cordoned";
/// The soft taint on a node that will go next. Its value is when it was set, in Unix seconds.
pub(super) const GOING: &str = "evenkeel/going";
/// Annotations that keep a node when they are `true`.
const PROTECTIONS: [&str; 4] = [
    "evenkeel/protected",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
    "karpenter.sh/do-not-consolidate",
];
const CONTROL_PLANE_LABELS: [&str; 2] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
/// The starts of the keys of taints that go by themselves once a node is set up.
const STARTUP_TAINTS: [&str; 8] = [
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
    "node.cilium.io/agent-not-ready",
    "ebs.csi.aws.com/agent-not-ready",
    "efs.csi.aws.com/agent-not-ready",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
];
/// They follow the `Ready` condition, late enough that one can appear on a node that is ready by then.
const READINESS_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
/// Another autoscaler is removing the node.
const REMOVAL_TAINTS: [&str; 2] = ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"];
/// The cloud is about to take the machine away.
const INTERRUPTION_TAINTS: [&str; 2] =
    ["aws-node-termination-handler/spot-itn", "cloud.google.com/impending-node-termination"];
/// It follows `spec.unschedulable`, a moment late.
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
/// A kubelet registers as not ready. If that condition changed later than this, it has been ready.
const REGISTERS_WITHIN: Span = Span::minutes(1);

/// The event that the connector publishes for a node, apart from its group.
pub fn node_of(node: &core::Node) -> NodeEvent {
    Node::new(node).event(|_| false)
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    /// All of them, which may be more than an event can carry.
    pub(super) labels: Labels,
    pub(super) member: Member,
    /// It has our mark, but someone has uncordoned it.
    pub(super) has_stale_mark: bool,
    pub(super) is_ready: bool,
    pub(super) created: Timestamp,
    /// Since when it has had the taint [`GOING`].
    pub(super) going_since: Option<Timestamp>,
    event: NodeEvent,
}

impl Node {
    pub(super) fn new(node: &core::Node) -> Self {
        let (metadata, spec) = (&node.metadata, node.spec.clone().unwrap_or_default());
        let (name, labels) = (metadata.name.as_deref().unwrap_or_default(), labels(metadata.labels.as_ref()));
        let taints = spec.taints.unwrap_or_default();
        let has_taint = |keys: &[&str]| taints.iter().any(|taint| keys.contains(&taint.key.as_str()));
        let is_startup =
            |taint: &core::Taint| STARTUP_TAINTS.iter().any(|start| taint.key.starts_with(start));

        let is_unschedulable = spec.unschedulable == Some(true);
        let written = annotation(metadata, CORDONED);
        let mark = written.filter(|_| is_unschedulable).and_then(|mark| mark.parse().ok());
        let is_cordoned_by_another = mark.is_none() && (is_unschedulable || has_taint(&REMOVAL_TAINTS));
        let protected_by = protected_by(node, &labels);

        let readiness = readiness(node).map(|ready| ready.status.as_str());
        let is_ready = readiness == Some("True");
        let is_unready = !is_ready && has_been_ready(node);
        let state = if mark.is_some() || metadata.deletion_timestamp.is_some() {
            NodeState::Draining
        } else if is_ready && !taints.iter().any(is_startup) {
            NodeState::Ready
        } else {
            NodeState::Starting
        };
        // Tasks may wait for a new node whatever keeps them off it until it is set up.
        let lasting = taints.iter().filter(|taint| {
            ![CORDON_TAINT, GOING].contains(&taint.key.as_str())
                && (is_unready || !is_startup(taint) && !READINESS_TAINTS.contains(&taint.key.as_str()))
        });
        let allocatable = amounts(node.status.as_ref().and_then(|status| status.allocatable.as_ref()));
        let event = NodeEvent {
            resources: (!allocatable.is_empty()).then(|| allocatable.into_iter().collect()),
            taints: Some(lasting.filter_map(taint).take(limits::LIST).collect()),
            protected: Some(protected_by.is_some()),
            protected_by: protected_by.clone(),
            cordoned: is_cordoned_by_another.then_some(true),
            unready: (is_unready && state == NodeState::Starting).then_some(true),
            interrupted: has_taint(&INTERRUPTION_TAINTS).then_some(true),
            revision: revision(metadata),
            ..NodeEvent::new(legal_text(name), state)
        };
        let member = Member {
            node: event.node.clone(),
            machine: spec.provider_id.filter(|id| !id.is_empty()).unwrap_or_else(|| name.into()),
            is_reporting: readiness != Some("Unknown"),
            kept_by: protected_by
                .or_else(|| is_cordoned_by_another.then(|| legal_text("someone else has cordoned it"))),
            mark,
        };
        let created = metadata.creation_timestamp.as_ref().map_or(Timestamp::EPOCH, timestamp);
        let going_since = taints.iter().find(|taint| taint.key == GOING).map(|taint| {
            let seconds = taint.value.as_deref().and_then(|value| value.parse::<u32>().ok());
            Timestamp::from_secs_f64(seconds.unwrap_or(0).into())
        });
        Self {
            labels,
            member,
            has_stale_mark: written.is_some() && !is_unschedulable,
            is_ready,
            created,
            going_since,
            event,
        }
    }

    /// `is_read` says which labels a task's rules read, for a node that has too many.
    pub(super) fn event(&self, is_read: impl Fn(&Text) -> bool) -> NodeEvent {
        NodeEvent { labels: Some(few_labels(&self.labels, is_read)), ..self.event.clone() }
    }
}

fn readiness(node: &core::Node) -> Option<&NodeCondition> {
    node.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == "Ready")
}

/// For a node that is not ready now. One that has stopped reporting is not on its way either.
fn has_been_ready(node: &core::Node) -> bool {
    readiness(node).is_some_and(|ready| {
        let times = node.metadata.creation_timestamp.as_ref().zip(ready.last_transition_time.as_ref());
        ready.status == "Unknown"
            || times
                .is_some_and(|(created, changed)| timestamp(changed) > timestamp(created) + REGISTERS_WITHIN)
    })
}

fn protected_by(node: &core::Node, labels: &Labels) -> Option<Text> {
    let is_true =
        |key: &str| annotation(&node.metadata, key).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let annotated =
        PROTECTIONS.into_iter().find(|key| is_true(key)).map(|key| format!("the annotation {key}"));
    let labelled = CONTROL_PLANE_LABELS.into_iter().find(|key| labels.contains_key(*key));
    annotated.or(labelled.map(|key| format!("the label {key}"))).as_deref().map(legal_text)
}

fn taint(taint: &core::Taint) -> Option<Taint> {
    let value = legal_text(taint.value.as_deref().unwrap_or_default());
    Some(Taint { key: legal_text(&taint.key), value, effect: taint.effect.parse().ok()? })
}
