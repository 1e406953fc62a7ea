//! Parking an HPA or a ScaledObject, and restoring it. There is no I/O here.
//!
//! All that restoring needs is on the object itself, so it works after any restart.

use serde_json::{Value, json};

use super::objects::{Family, Object};

/// An HPA cannot be paused, so this is put after the name of its workload. No workload can have such
/// a name, and whatever applies the HPA's manifest again undoes it in one step.
pub(crate) const PARKED: &str = ":parked-by-evenkeel";
/// On a parked autoscaler: the evenkeel cluster that parked it.
pub(crate) const PARKED_BY: &str = "evenkeel.io/parked-by";
/// On a ScaledObject: what [`PAUSED`] held before, if it was there.
const PAUSED_BEFORE: &str = "evenkeel.io/paused-before";
const PAUSED: &str = "autoscaling.keda.sh/paused";
const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stance {
    /// It scales the workload, and can be parked.
    Scaling,
    /// It is ours to restore.
    Parked,
    /// A person has paused it.
    Paused,
    /// KEDA holds the workload at `paused-replicas`.
    Pinned,
    /// Another evenkeel cluster has parked it.
    Elsewhere,
    /// An HPA that KEDA made, and deletes when its ScaledObject is paused.
    KedasOwn,
}

impl Stance {
    /// Whether something other than this connector sets the count.
    pub(super) fn is_rival(self) -> bool {
        matches!(self, Self::Scaling | Self::Pinned | Self::Elsewhere | Self::KedasOwn)
    }
}

fn written_name(autoscaler: &Object) -> &str {
    autoscaler.value["spec"]["scaleTargetRef"]["name"].as_str().unwrap_or_default()
}

fn workload_name(autoscaler: &Object) -> &str {
    written_name(autoscaler).trim_end_matches(PARKED)
}

fn is_stopped(autoscaler: &Object) -> bool {
    match autoscaler.key.family == Family::Hpa {
        true => written_name(autoscaler).ends_with(PARKED),
        false => autoscaler.annotation(PAUSED).is_some_and(|paused| !paused.eq_ignore_ascii_case("false")),
    }
}

pub(super) fn is_kedas_own(autoscaler: &Object) -> bool {
    let mut owners = autoscaler.value["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    owners.any(|owner| owner["kind"] == "ScaledObject")
}

pub(super) fn stance(autoscaler: &Object, cluster: &str) -> Stance {
    let is_hpa = autoscaler.key.family == Family::Hpa;
    match autoscaler.annotation(PARKED_BY) {
        _ if is_kedas_own(autoscaler) => Stance::KedasOwn,
        _ if !is_hpa && autoscaler.annotation(PAUSED_REPLICAS).is_some() => Stance::Pinned,
        _ if !is_stopped(autoscaler) => Stance::Scaling,
        Some(parker) if parker != cluster => Stance::Elsewhere,
        None if !is_hpa => Stance::Paused,
        Some(_) | None => Stance::Parked,
    }
}

/// Whether it is parked, or has been restored by another hand and still has the mark.
pub(super) fn needs_restoring(autoscaler: &Object, cluster: &str) -> bool {
    let is_marked = autoscaler.annotation(PARKED_BY) == Some(cluster) && !is_kedas_own(autoscaler);
    !autoscaler.key.family.is_resource() && (is_marked || stance(autoscaler, cluster) == Stance::Parked)
}

/// A merge patch.
pub(super) fn park(autoscaler: &Object, cluster: &str) -> Value {
    if autoscaler.key.family == Family::Hpa {
        let name = format!("{}{PARKED}", workload_name(autoscaler));
        json!({"metadata": {"annotations": {PARKED_BY: cluster}}, "spec": {"scaleTargetRef": {"name": name}}})
    } else {
        let before = autoscaler.annotation(PAUSED);
        json!({"metadata": {"annotations": {PARKED_BY: cluster, PAUSED: "true", PAUSED_BEFORE: before}}})
    }
}

/// A merge patch, which leaves whatever else has been changed meanwhile.
pub(super) fn restore(autoscaler: &Object) -> Value {
    let mut patch = json!({"metadata": {"annotations": {PARKED_BY: null, PAUSED_BEFORE: null}}});
    if autoscaler.key.family == Family::Hpa {
        patch["spec"] = json!({"scaleTargetRef": {"name": workload_name(autoscaler)}});
    } else if is_stopped(autoscaler) {
        patch["metadata"]["annotations"][PAUSED] = json!(autoscaler.annotation(PAUSED_BEFORE));
    }
    patch
}
