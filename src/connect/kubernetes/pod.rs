//! A pod as a task. There is no I/O here.

use k8s_openapi::api::core::v1::{self as core, PodCondition, PodSpec};

use super::objects::{Id, annotation, labels, revision};
use super::requests::{Allowance, effective_requests, lasting_containers};
use crate::connect::legal_text;
use crate::connect::pools::few_labels;
use crate::core::input::{TaskEvent, TaskState};
use crate::core::name::{Labels, Text};

/// On a pod: how long it is expected to run.
const DURATION: &str = "evenkeel/duration";
/// Annotations, and the value of each, that keep a pod where it is.
const PINS: [(&str, &str); 3] = [
    ("evenkeel/movable", "false"),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    ("karpenter.sh/do-not-disrupt", "true"),
];
const VERSION_LABELS: [&str; 3] =
    ["pod-template-hash", "controller-revision-hash", "rollouts-pod-template-hash"];

/// The task event that the connector publishes for a pod, apart from its pool.
pub fn task_of(pod: &core::Pod) -> TaskEvent {
    Pod::new(pod).event
}

/// With its UID, since a StatefulSet reuses names and `stopped` is final.
pub(crate) fn task_name(pod: &core::Pod) -> Text {
    let [name, uid] = [&pod.metadata.name, &pod.metadata.uid].map(|text| text.as_deref().unwrap_or_default());
    legal_text(&format!("{name}/{uid}"))
}

#[derive(Clone, Debug)]
pub(super) struct Pod {
    pub(super) event: TaskEvent,
    /// What controls it: a Deployment, in place of that Deployment's ReplicaSet.
    pub(super) owner: Option<Id>,
    pub(super) labels: Labels,
    /// It belongs to its node: a DaemonSet's pod, or a static one.
    pub(super) is_daemon: bool,
    /// What the pod states for all its containers together.
    pub(super) pod_level: Allowance,
    /// The containers that run for as long as the pod does, by name.
    pub(super) containers: Vec<(String, Allowance)>,
}

impl Pod {
    pub(super) fn new(pod: &core::Pod) -> Self {
        let (metadata, no_spec) = (&pod.metadata, PodSpec::default());
        let spec = pod.spec.as_ref().unwrap_or(&no_spec);
        let (labels, owner) = (labels(metadata.labels.as_ref()), owner(pod));
        let kind = owner.as_ref().map(|owner| owner.kind.as_str());
        // Nothing would bring back a pod with no owner, and a Job's would lose its work.
        let is_pinned = matches!(kind, None | Some("Job"))
            || PINS.iter().any(|(key, value)| annotation(metadata, key) == Some(value));
        let anti_affinity = spec.affinity.as_ref().and_then(|affinity| affinity.pod_anti_affinity.as_ref());
        let mut avoided = anti_affinity
            .into_iter()
            .flat_map(|rules| &rules.required_during_scheduling_ignored_during_execution)
            .flatten();
        let requires = requires(spec);
        let event = TaskEvent {
            task: task_name(pod),
            state: Some(state(pod)),
            revision: revision(metadata),
            version: VERSION_LABELS.iter().find_map(|label| labels.get(*label).cloned()),
            node: node_name(pod).map(legal_text),
            resources: Some(effective_requests(spec)),
            requires: (!requires.is_empty()).then(|| few_labels(&requires)),
            spread: avoided.any(|term| term.topology_key == "kubernetes.io/hostname").then_some(true),
            duration: annotation(metadata, DURATION).and_then(|text| text.parse().ok()),
            movable: Some(!is_pinned),
            ..TaskEvent::default()
        };
        let containers = lasting_containers(spec)
            .map(|container| (container.name.clone(), Allowance::new(container.resources.as_ref())));
        Self {
            event,
            is_daemon: matches!(kind, Some("DaemonSet" | "Node")),
            owner,
            labels,
            pod_level: Allowance::new(spec.resources.as_ref()),
            containers: containers.collect(),
        }
    }
}

pub(super) fn condition<'a>(pod: &'a core::Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

fn node_name(pod: &core::Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref().filter(|name| !name.is_empty())
}

fn state(pod: &core::Pod) -> TaskState {
    match pod.status.as_ref().and_then(|status| status.phase.as_deref()) {
        Some("Succeeded" | "Failed") => TaskState::Stopped,
        _ if pod.metadata.deletion_timestamp.is_some() => TaskState::Stopping,
        _ if condition(pod, "Ready").is_some_and(|ready| ready.status == "True") => TaskState::Running,
        Some("Pending") | None if node_name(pod).is_none() => TaskState::Pending,
        _ => TaskState::Starting,
    }
}

fn owner(pod: &core::Pod) -> Option<Id> {
    let metadata = &pod.metadata;
    let owner = metadata.owner_references.as_ref()?.iter().find(|owner| owner.controller == Some(true))?;
    // A Deployment names each ReplicaSet after itself and the template's hash.
    let hash = metadata.labels.as_ref().and_then(|labels| labels.get("pod-template-hash"));
    let hash = hash.filter(|_| owner.kind == "ReplicaSet");
    Some(match hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-')) {
        Some(deployment) => Id::in_namespace_of(metadata, "Deployment", deployment),
        None => Id::in_namespace_of(metadata, &owner.kind, &owner.name),
    })
}

/// The node selector, and those parts of a required affinity that leave no choice.
fn requires(spec: &PodSpec) -> Labels {
    let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required =
        affinity.and_then(|rules| rules.required_during_scheduling_ignored_during_execution.as_ref());
    let only_term = required.map(|required| &required.node_selector_terms).filter(|terms| terms.len() == 1);
    let rules = only_term.into_iter().flatten().flat_map(|term| &term.match_expressions).flatten();
    let exact = rules.filter_map(|rule| match (rule.operator.as_str(), rule.values.as_deref()?) {
        ("In", [value]) => Some((legal_text(&rule.key), legal_text(value))),
        _ => None,
    });
    labels(spec.node_selector.as_ref()).into_iter().chain(exact).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_pod_is_running_only_while_it_is_ready() {
        let ready = json!([{"type": "Ready", "status": "True"}]);
        for (pod, state) in [
            (json!({"status": {"phase": "Pending"}}), TaskState::Pending),
            (json!({"spec": {"nodeName": "n"}, "status": {"phase": "Pending"}}), TaskState::Starting),
            (json!({"spec": {"nodeName": "n"}, "status": {"phase": "Running"}}), TaskState::Starting),
            (json!({"status": {"phase": "Running", "conditions": ready}}), TaskState::Running),
            (
                json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}, "status": {"conditions": ready}}),
                TaskState::Stopping,
            ),
            (json!({"status": {"phase": "Failed"}}), TaskState::Stopped),
        ] {
            assert_eq!(task_of(&from_value(pod.clone()).unwrap()).state, Some(state), "{pod}");
        }
    }
}
