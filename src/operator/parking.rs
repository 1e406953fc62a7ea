//! The writes that park and restore an autoscaler.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use backon::Retryable;
use itertools::Itertools;
use kube::api::{DynamicObject, ListParams};
use serde::Deserialize;
use serde_json::Value;

use super::objects::{Family, Object};
use super::status::EVENKEEL;
use super::{Settings, autoscaler};
use crate::bus::Cluster;
use crate::connect::kubernetes::Target;
use crate::connect::kubernetes::api::{Api, FORBIDDEN, NOT_FOUND, is_status};
use crate::connect::one_line;
use crate::connect::retry::a_few_times;
use crate::core::name::Name;

/// It fails if the autoscaler has changed since it was seen, as it may be another workload's by now.
async fn change(api: &Api, other: &Object, mut patch: Value) -> Result<DynamicObject> {
    patch["metadata"]["resourceVersion"] = other.value["metadata"]["resourceVersion"].clone();
    api.patched(&other.key.family.kind(), Some(other.namespace()), &other.key.name, patch).await
}

pub(super) async fn park(api: &Api, other: &Object, cluster: &str) -> Result<DynamicObject> {
    let parked = change(api, other, autoscaler::park(other, cluster)).await;
    let parked = parked.with_context(|| format!("cannot park the {}", other.key.short()))?;
    tracing::info!("{} is parked", other.key);
    Ok(parked)
}

/// `None` for one that has been deleted, which stays so.
pub(super) async fn restore(api: &Api, other: &Object) -> Result<Option<DynamicObject>> {
    if let (Family::Hpa, Ok((_, Some(target)))) = (other.key.family, &other.subject)
        && let Err(error) = wake(api, target, other).await
    {
        tracing::warn!("{} may be left at zero: {}", target.workload, one_line(&error));
    }
    match change(api, other, autoscaler::restore(other)).await {
        Err(error) if is_status(&error, NOT_FOUND) => Ok(None),
        Err(error) => Err(error.context(format!("cannot restore the {}", other.key))),
        Ok(restored) => {
            tracing::info!("{} is restored", other.key);
            Ok(Some(restored))
        }
    }
}

/// An HPA leaves a workload at zero for ever, so one that evenkeel put to sleep gets the HPA's minimum.
async fn wake(api: &Api, Target { workload, kind, .. }: &Target, hpa: &Object) -> Result<()> {
    let least = u32::deserialize(&hpa.value["spec"]["minReplicas"]).unwrap_or(1);
    let scale = api.scale(kind, &workload.namespace, &workload.name).await?;
    if least > 0 && scale.spec.and_then(|spec| spec.replicas).unwrap_or(0) == 0 {
        let version = scale.metadata.resource_version.as_deref();
        api.set_scale(kind, &workload.namespace, &workload.name, least, version).await?;
    }
    Ok(())
}

/// Restores every autoscaler that this cluster has parked, with no need of NATS. A connector that is running yields.
/// It fails if a workload is left that has none, which stops an uninstall.
pub(crate) async fn hand_back(namespaces: Vec<String>, cluster: &Cluster) -> Result<()> {
    let (api, scopes) = (Api::infer().await?, Settings { namespaces, ..Settings::default() }.scopes());
    // A controller may write to an autoscaler between its read and its restoring.
    (|| restore_all(&api, &scopes, cluster)).retry(a_few_times()).await?;
    let orphans = with_no_other_autoscaler(&api, &scopes).await?;
    ensure!(
        orphans.is_empty(),
        "only evenkeel scales {}: give each an HPA or a ScaledObject, or delete its ScalingPolicy to leave it at its count",
        orphans.iter().join(", ")
    );
    Ok(())
}

async fn with_no_other_autoscaler(api: &Api, scopes: &[Option<String>]) -> Result<BTreeSet<Name>> {
    let mut orphans = BTreeSet::new();
    for (family, scope) in
        itertools::iproduct!([Family::ScalingPolicy, Family::Hpa, Family::ScaledObject], scopes)
    {
        let listed = match api.list(&family.kind(), scope.as_deref(), &ListParams::default()).await {
            Err(error) if is_status(&error, NOT_FOUND) => continue,
            // An account that may not see them scales none.
            Err(error) if family.is_resource() && is_status(&error, FORBIDDEN) => continue,
            listed => listed?,
        };
        for object in listed.into_iter().map(|object| Object::new(family, object)) {
            let Ok((name, _)) = object.subject else { continue };
            if !family.is_resource() {
                orphans.remove(&name);
            } else if object.value["status"]["scaledBy"] == EVENKEEL {
                orphans.insert(name);
            }
        }
    }
    Ok(orphans)
}

async fn restore_all(api: &Api, scopes: &[Option<String>], cluster: &Cluster) -> Result<()> {
    let mut failures = Vec::new();
    for (family, scope) in itertools::iproduct!([Family::Hpa, Family::ScaledObject], scopes) {
        let listed = match api.list(&family.kind(), scope.as_deref(), &ListParams::default()).await {
            // KEDA is not installed.
            Err(error) if is_status(&error, NOT_FOUND) => continue,
            Err(error) => {
                failures.push(one_line(&error));
                continue;
            }
            Ok(listed) => listed.into_iter().map(|object| Object::new(family, object)),
        };
        for other in listed.filter(|other| autoscaler::needs_restoring(other, cluster.as_str())) {
            failures.extend(restore(api, &other).await.err().as_ref().map(one_line));
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(())
}
