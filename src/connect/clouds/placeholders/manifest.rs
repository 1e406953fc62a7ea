//! The Deployment of one set of placeholders. There is no I/O here.

use serde_json::{Map, Value, json};

use super::SetSettings;
use crate::connect::kubernetes::pod::PLACEHOLDER;
use crate::connect::quantity::MIB;
use crate::core::constraints::Toleration;
use crate::core::name::Name;
use crate::core::resources::is_bytes;

/// A label: the evenkeel cluster whose connector keeps the Deployment.
pub(super) const CLUSTER: &str = "evenkeel/cluster";
/// An annotation: the target's count, which is the room for pods and placeholders together.
pub(super) const ROOM: &str = "evenkeel/room";
const IMAGE: &str = "registry.k8s.io/pause:3.10";
/// The user that the pause image runs as.
const NOBODY: u32 = 65_535;

/// The PriorityClass of the placeholders.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Class {
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) priority: i32,
}

pub(super) fn name(target: &Name) -> String {
    format!("placeholder-{target}")
}

fn quantity(resource: &str, amount: f64) -> String {
    match resource {
        "cpu" => format!("{}m", amount.ceil()),
        _ if is_bytes(resource) => (amount * MIB).ceil().to_string(),
        _ => amount.to_string(),
    }
}

fn toleration(Toleration { key, value, effect }: &Toleration) -> Value {
    let operator = if value.is_some() { "Equal" } else { "Exists" };
    let [key, value] = [key, value].map(|text| text.as_deref().unwrap_or_default());
    json!({"key": key, "operator": operator, "value": value, "effect": effect.map_or("", |effect| effect.as_str())})
}

fn pod(set: &SetSettings, class: &Class) -> Value {
    let requests =
        set.resources.iter().map(|(name, amount)| (name.to_string(), json!(quantity(name, amount))));
    let requests: Map<_, _> = requests.collect();
    json!({
        "priorityClassName": class.name,
        // A pod that evicts it waits until it has gone.
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "nodeSelector": set.nodes,
        "tolerations": set.tolerations.iter().map(toleration).collect::<Value>(),
        "securityContext": {"runAsNonRoot": true, "runAsUser": NOBODY, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": "pause",
            "image": set.image.as_deref().unwrap_or(IMAGE),
            // A GPU must have a limit that equals its request.
            "resources": {"requests": requests, "limits": requests},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    })
}

/// Its class owns it, so that Kubernetes deletes it when evenkeel is uninstalled.
pub(super) fn deployment(
    cluster: &str,
    target: &Name,
    set: &SetSettings,
    class: &Class,
    room: u32,
    replicas: u32,
) -> Value {
    let labels = json!({PLACEHOLDER: target, CLUSTER: cluster});
    let owner = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "name": class.name, "uid": class.uid});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name(target), "labels": labels, "annotations": {ROOM: room.to_string()}, "ownerReferences": [owner]},
        "spec": {
            "replicas": replicas,
            "revisionHistoryLimit": 0,
            // A surge would order nodes.
            "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod(set, class)},
        },
    })
}
