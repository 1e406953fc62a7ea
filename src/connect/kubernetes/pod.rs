//! A pod as a task. There is no I/O here.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{self as core, PodCondition, PodSpec};

use super::constraints::{OpenTerm, constraints};
use super::facts::Facts;
use super::objects::{Id, annotation, labels, revision, timestamp};
use super::pins::{Pin, pin};
use super::requests::{Allowance, effective_requests, lasting_containers};
use crate::connect::pools::few_labels;
use crate::connect::{legal_text, short_text};
use crate::core::constraints::{Constraints, NODE_NAME};
use crate::core::input::{TaskEvent, TaskState};
use crate::core::name::{Labels, Text};
use crate::core::time::Span;

/// On a pod: how long it is expected to run.
const DURATION: &str = "evenkeel/duration";
pub(super) const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// On a pod that some other controller runs on every node.
const DAEMON: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
/// A label: the pod only holds room, for the target that it names.
pub(crate) const PLACEHOLDER: &str = "evenkeel/placeholder";
/// On the API's copy of a static pod.
const MIRROR: &str = "kubernetes.io/config.mirror";
/// A kubelet first sets `Ready` to false as it accepts a pod. A later change means that it was true.
const FIRST_STATUS_WITHIN: Span = Span::seconds(5);
/// A CronJob names each Job after itself and a time in minutes, of this many digits.
const CRON_DIGITS: usize = 8;
const VERSION_LABELS: [&str; 3] =
    ["pod-template-hash", "controller-revision-hash", "rollouts-pod-template-hash"];

/// The task event that the connector publishes for a pod, apart from its pool, in a cluster that
/// has no [`Facts`].
pub fn task_of(pod: &core::Pod) -> TaskEvent {
    Facts::default().task_of(pod)
}

/// With its UID, since a StatefulSet reuses names and `stopped` is final.
pub(crate) fn task_name(pod: &core::Pod) -> Text {
    let [name, uid] = [&pod.metadata.name, &pod.metadata.uid].map(|text| text.as_deref().unwrap_or_default());
    legal_text(&format!("{name}/{uid}"))
}

#[derive(Clone, Debug)]
pub(super) struct Pod {
    /// What it says by itself. [`Facts::task`] adds the rest.
    pub(super) event: TaskEvent,
    /// What controls it: a Deployment, in place of that Deployment's ReplicaSet.
    pub(super) owner: Option<Id>,
    pub(super) labels: Labels,
    /// It belongs to its node: a DaemonSet's pod, or a static one.
    pub(super) is_daemon: bool,
    pub(super) constraints: Arc<Constraints>,
    pub(super) open_terms: Vec<OpenTerm>,
    /// The name of each volume that has a claim, and of that claim.
    pub(super) claims: Vec<(String, String)>,
    pub(super) pin: Pin,
    pub(super) priority: i32,
    pub(super) deletion_cost: Option<i32>,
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
        let is_daemon = matches!(kind, Some("DaemonSet" | "Node"))
            || annotation(metadata, MIRROR).is_some()
            || annotation(metadata, DAEMON) == Some("true");
        let (mut constraints, open_terms) = constraints(spec);
        let meant_for = if is_daemon { take_node_name(&mut constraints) } else { None };
        let requires = super::objects::labels(spec.node_selector.as_ref());
        let mut event = TaskEvent {
            task: task_name(pod),
            state: Some(state(pod)),
            revision: revision(metadata),
            version: VERSION_LABELS.iter().find_map(|label| labels.get(*label).cloned()),
            node: node_name(pod).map(legal_text).or(meant_for),
            resources: Some(effective_requests(spec, pod.status.as_ref())),
            requires: (!requires.is_empty()).then(|| few_labels(&requires, |_| true)),
            duration: annotation(metadata, DURATION).and_then(|text| text.parse().ok()),
            owner: Some(lineage(pod, owner.as_ref())),
            daemon: is_daemon.then_some(true),
            ..TaskEvent::default()
        };
        describe_progress(pod, spec, &mut event);
        let containers = lasting_containers(spec)
            .map(|container| (container.name.clone(), Allowance::new(container.resources.as_ref())));
        Self {
            event,
            is_daemon,
            constraints: constraints.into(),
            open_terms,
            claims: claims(pod, spec),
            pin: pin(metadata, spec, kind, is_daemon),
            // A placeholder is never demand, whatever its class.
            priority: if labels.contains_key(PLACEHOLDER) { i32::MIN } else { spec.priority.unwrap_or(0) },
            deletion_cost: annotation(metadata, DELETION_COST).and_then(|cost| cost.parse().ok()),
            owner,
            labels,
            pod_level: Allowance::new(spec.resources.as_ref()),
            containers: containers.collect(),
        }
    }
}

/// What the scheduler says of a pending pod, or the kubelet of one that has a node.
fn describe_progress(pod: &core::Pod, spec: &PodSpec, event: &mut TaskEvent) {
    let status = pod.status.as_ref();
    let readiness_changed =
        condition(pod, "Ready").and_then(|ready| ready.last_transition_time.as_ref()).map(timestamp);
    match event.state {
        Some(TaskState::Pending) => {
            let gate = spec.scheduling_gates.iter().flatten().next();
            event.waits_for = gate.map(|gate| short_text(&format!("the scheduling gate {}", gate.name)));
            let nominated = status.and_then(|status| status.nominated_node_name.as_deref());
            event.nominated = nominated.filter(|node| !node.is_empty()).map(legal_text);
            let refusal = condition(pod, "PodScheduled")
                .filter(|verdict| verdict.reason.as_deref() == Some("Unschedulable"));
            event.unschedulable =
                refusal.map(|verdict| short_text(verdict.message.as_deref().unwrap_or("unschedulable")));
        }
        Some(TaskState::Starting) => {
            let started = status.and_then(|status| status.start_time.as_ref()).map(timestamp);
            let was_ready = started
                .zip(readiness_changed)
                .is_some_and(|(started, changed)| changed > started + FIRST_STATUS_WITHIN);
            event.unready = was_ready.then_some(true);
        }
        Some(TaskState::Running) => event.ready_since = readiness_changed,
        Some(TaskState::Stopping | TaskState::Stopped) | None => {}
    }
}

/// A DaemonSet ties each pod to its node by affinity, which says nothing of the other nodes.
fn take_node_name(constraints: &mut Constraints) -> Option<Text> {
    let mut rules = constraints.node_affinity.iter().flatten();
    let node = rules.find(|rule| rule.key.as_str() == NODE_NAME)?.values.first().cloned();
    constraints.node_affinity.clear();
    node
}

fn claims(pod: &core::Pod, spec: &PodSpec) -> Vec<(String, String)> {
    let claim = |volume: &core::Volume| match (&volume.persistent_volume_claim, &volume.ephemeral) {
        (Some(source), _) => Some(source.claim_name.clone()),
        (None, Some(_)) => Some(format!("{}-{}", pod.metadata.name.as_deref()?, volume.name)),
        (None, None) => None,
    };
    spec.volumes.iter().flatten().filter_map(|volume| Some((volume.name.clone(), claim(volume)?))).collect()
}

/// A name that like pods share: all the runs of a CronJob, and one static pod on every node.
fn lineage(pod: &core::Pod, owner: Option<&Id>) -> Text {
    let metadata = &pod.metadata;
    let own_name = metadata.generate_name.as_deref().or(metadata.name.as_deref()).unwrap_or_default();
    let is_time =
        |suffix: &str| suffix.len() == CRON_DIGITS && suffix.bytes().all(|byte| byte.is_ascii_digit());
    let (kind, name) = match owner.map(|owner| (owner.kind.as_str(), owner.name.as_str())) {
        Some(("Job", job)) => match job.rsplit_once('-') {
            Some((cron_job, suffix)) if is_time(suffix) => ("CronJob", cron_job),
            _ => ("Job", job),
        },
        Some(("Node", node)) => ("Pod", own_name.strip_suffix(node).unwrap_or(own_name)),
        Some(owner) => owner,
        None => ("Pod", own_name),
    };
    let namespace = metadata.namespace.as_deref().unwrap_or_default();
    legal_text(&format!("{kind}/{namespace}/{}", name.trim_end_matches('-')))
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
