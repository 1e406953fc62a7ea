//! The `kubernetes` section of the settings.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::api::Kind;
use super::metrics::Metric;
use super::objects::Id;
use crate::connect::pools::PoolSettings;
use crate::core::name::Name;
use crate::core::time::Span;
use crate::operator::{self, AllowedAddress};

/// Longer than a failover of the writer, and than a new pod takes to be measured.
const HAND_BACK_AFTER: Span = Span::minutes(2);

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub targets: BTreeMap<Name, TargetSettings>,
    /// Whether a workload may opt itself in with an annotation.
    pub annotated: bool,
    /// Whether every HPA and ScaledObject gets a policy in shadow mode.
    pub shadow_autoscalers: bool,
    /// Whether ScalingPolicy and NodePoolPolicy resources are followed.
    pub resources: bool,
    /// Where to look for all of those. Default: everywhere.
    pub namespaces: Vec<String>,
    pub pools: BTreeMap<Name, PoolSettings>,
    /// Pods with a lower priority order no node. Default: -10.
    pub expendable_below: Option<i32>,
    /// For targets that list none. Default: those that each target's policy reads.
    pub metrics: Option<Vec<Metric>>,
    pub every: Option<Span>,
    /// The servers that a ScalingPolicy or a ScaledObject may have read. Default: none.
    pub(crate) allowed_addresses: Vec<AllowedAddress>,
    /// Whether a ScalingPolicy may have the pods of its namespace scraped.
    pub scrape_pods: bool,
    /// How long evenkeel may be unable to scale before a parked autoscaler is restored. Default: 2m.
    pub hand_back_after: Option<Span>,
    #[serde(skip)]
    pub(crate) written_pools: serde_json::Value,
}

impl Settings {
    pub(super) fn operator(&self) -> operator::Settings {
        operator::Settings {
            shadow_autoscalers: self.shadow_autoscalers,
            resources: self.resources,
            namespaces: self.namespaces.clone(),
            pools: self.pools.keys().cloned().collect(),
            allowed_addresses: self.allowed_addresses.clone(),
            scrape_pods: self.scrape_pods,
            hand_back_after: self.hand_back_after.unwrap_or(HAND_BACK_AFTER),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct TargetSettings {
    /// Default: the target's own.
    pub name: Option<String>,
    /// Default: that of the kubeconfig's context, or the connector's own.
    pub namespace: Option<String>,
    pub kind: Option<String>,
    pub api_version: Option<String>,
    /// For a kind whose plural is not the English one.
    pub plural: Option<String>,
    pub metrics: Option<Vec<Metric>>,
    pub adapters: Vec<Adapter>,
}

/// A metric that an adapter serves to HPAs.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Adapter {
    pub metric: Name,
    pub api: AdapterApi,
    /// What follows `namespaces/<namespace>/` in its URL.
    pub path: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AdapterApi {
    Custom,
    External,
}

/// A workload that was opted in.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub workload: Id,
    pub kind: Kind,
    /// `None` for those that its policy reads.
    pub metrics: Option<Vec<Metric>>,
    pub adapters: Vec<Adapter>,
}

/// Whether it is safe as one segment of a path in the API.
pub(crate) fn is_object_name(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
}

impl TargetSettings {
    pub(crate) fn resolve(
        self,
        target: &Name,
        namespace: &str,
        metrics: Option<&[Metric]>,
    ) -> Result<Target> {
        let written = self.kind.as_deref().unwrap_or("Deployment");
        // As kubectl would take them.
        let known = ["Deployment", "StatefulSet", "ReplicaSet"]
            .into_iter()
            .find(|kind| kind.eq_ignore_ascii_case(written));
        let api_version = self.api_version.as_deref().or(known.map(|_| "apps/v1"));
        ensure!(api_version.is_some(), "{target}: the kind {written} needs `api_version`");
        let kind = Kind::new(api_version.unwrap_or_default(), known.unwrap_or(written), self.plural);
        let workload = Id {
            namespace: self.namespace.unwrap_or_else(|| namespace.into()),
            kind: kind.name.clone(),
            name: self.name.unwrap_or_else(|| target.to_string()),
        };
        for name in [&workload.namespace, &workload.name] {
            ensure!(
                is_object_name(name),
                "{target}: {name:?} is not a Kubernetes name: give `name` and `namespace`"
            );
        }
        Ok(Target {
            workload,
            kind,
            metrics: self.metrics.or_else(|| metrics.map(Vec::from)),
            adapters: self.adapters,
        })
    }
}
