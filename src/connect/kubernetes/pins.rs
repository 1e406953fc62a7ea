//! Why a pod must keep its node: at least wherever cluster-autoscaler's defaults or Karpenter would
//! say so. There is no I/O here.

use k8s_openapi::api::core::v1::{PodSpec, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::objects::annotation;

const MOVABLE: &str = "evenkeel/movable";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// The local volumes whose data may be lost, separated by commas.
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
/// Karpenter's, in its present and its former spelling.
const DO_NOT_DISRUPT: [&str; 2] = ["karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict"];
/// The controllers that are known to replace an evicted pod.
const REPLACING_KINDS: [&str; 4] = ["Deployment", "ReplicaSet", "StatefulSet", "ReplicationController"];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Pin {
    Free,
    /// A system pod: only a disruption budget says that it was meant to be evicted.
    UnlessBudgeted,
    Always(String),
}

/// `owner` is the kind of its controller.
pub(super) fn pin(metadata: &ObjectMeta, spec: &PodSpec, owner: Option<&str>, is_daemon: bool) -> Pin {
    let says =
        |key: &str, value: &str| annotation(metadata, key).is_some_and(|own| own.eq_ignore_ascii_case(value));
    let by_annotation = |key: &str| Pin::Always(format!("the annotation {key}"));
    if says(MOVABLE, "false") {
        return by_annotation(MOVABLE);
    }
    if let Some(key) =
        DO_NOT_DISRUPT.iter().find(|key| annotation(metadata, key).is_some() && !says(key, "false"))
    {
        return by_annotation(key);
    }
    // cluster-autoscaler reads no annotation of a daemon, so many carry one that nobody meant.
    if is_daemon {
        return Pin::Free;
    }
    if says(SAFE_TO_EVICT, "false") {
        return by_annotation(SAFE_TO_EVICT);
    }
    if says(MOVABLE, "true") || says(SAFE_TO_EVICT, "true") {
        return Pin::Free;
    }
    let runs_once =
        owner == Some("Job") || matches!(spec.restart_policy.as_deref(), Some("Never" | "OnFailure"));
    let expendable: Vec<_> =
        annotation(metadata, SAFE_VOLUMES).unwrap_or_default().split(',').map(str::trim).collect();
    let local = spec
        .volumes
        .iter()
        .flatten()
        .find(|volume| is_local(volume) && !expendable.contains(&volume.name.as_str()));
    match (owner, local) {
        _ if runs_once => Pin::Always("it runs once".into()),
        (None, _) => Pin::Always("no controller would replace it".into()),
        (Some(kind), _) if !REPLACING_KINDS.contains(&kind) => {
            Pin::Always(format!("its controller is a {kind}"))
        }
        (_, Some(volume)) => Pin::Always(format!("local storage in the volume {}", volume.name)),
        _ if metadata.namespace.as_deref() == Some("kube-system") => Pin::UnlessBudgeted,
        _ => Pin::Free,
    }
}

fn is_local(volume: &Volume) -> bool {
    volume.host_path.is_some()
        || volume.empty_dir.as_ref().is_some_and(|dir| dir.medium.as_deref() != Some("Memory"))
}
