//! The `kubernetes` section of the settings.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::api::Kind;
use super::metrics::Metric;
use super::objects::Id;
use crate::connect::pools::PoolSettings;
use crate::core::name::Name;
use crate::core::time::Span;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub targets: BTreeMap<Name, TargetSettings>,
    /// Whether a workload may opt itself in with an annotation.
    pub annotated: bool,
    /// Where to look for those. Default: everywhere.
    pub namespaces: Vec<String>,
    pub pools: BTreeMap<Name, PoolSettings>,
    /// Pods with a lower priority order no node. Default: -10.
    pub expendable_below: Option<i32>,
    /// For targets that list none. Default: those that each target's policy reads.
    pub metrics: Option<Vec<Metric>>,
    pub every: Option<Span>,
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
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Adapter {
    pub metric: Name,
    pub api: AdapterApi,
    /// What follows `namespaces/<namespace>/` in its URL.
    pub path: String,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AdapterApi {
    Custom,
    External,
}

/// A workload that was opted in.
#[derive(Clone, Debug)]
pub(super) struct Target {
    pub workload: Id,
    pub kind: Kind,
    /// `None` for those that its policy reads.
    pub metrics: Option<Vec<Metric>>,
    pub adapters: Vec<Adapter>,
}

impl TargetSettings {
    pub(super) fn resolve(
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
            let is_legal = name.starts_with(char::is_alphanumeric)
                && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
            ensure!(is_legal, "{target}: {name:?} is not a Kubernetes name: give `name` and `namespace`");
        }
        Ok(Target {
            workload,
            kind,
            metrics: self.metrics.or_else(|| metrics.map(Vec::from)),
            adapters: self.adapters,
        })
    }
}
