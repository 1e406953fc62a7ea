//! The little that is kept of each Kubernetes object. There is no I/O here.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::api::DynamicObject;
use serde::Deserialize;

use super::api::Kind;
use super::facts::Fact;
use super::node::Node;
use super::pod::Pod;
use crate::connect::legal_text;
use crate::core::name::Labels;
use crate::core::time::Timestamp;

/// On a workload: the name of its target, which opts it in.
pub(super) const TARGET: &str = "evenkeel/target";
/// On a workload: the metrics to publish for its pods, separated by commas.
const METRICS: &str = "evenkeel/metrics";

/// An object's identity. A node has no namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id {
    pub(crate) namespace: String,
    pub(crate) kind: String,
    pub(crate) name: String,
}

impl Id {
    pub(crate) fn of(kind: &str, metadata: &ObjectMeta) -> Self {
        Self::in_namespace_of(metadata, kind, metadata.name.as_deref().unwrap_or_default())
    }

    /// The entries of one kind in one namespace.
    pub(super) fn all_in<'a, T>(
        objects: &'a BTreeMap<Self, T>,
        namespace: &'a str,
        kind: &'a str,
    ) -> impl Iterator<Item = (&'a Self, &'a T)> {
        let first = Self { namespace: namespace.into(), kind: kind.into(), name: String::new() };
        objects.range(first..).take_while(move |(id, _)| id.namespace == namespace && id.kind == kind)
    }

    pub(super) fn in_namespace_of(metadata: &ObjectMeta, kind: &str, name: &str) -> Self {
        Self {
            namespace: metadata.namespace.clone().unwrap_or_default(),
            kind: kind.into(),
            name: name.into(),
        }
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Clone, Debug)]
pub(super) enum Object {
    Pod(Box<Pod>),
    Node(Box<Node>),
    Workload(Workload),
    /// An HPA, with the workload that it scales.
    Autoscaler(Id),
    Fact(Fact),
}

impl Object {
    pub(super) fn parse(kind: &Kind, object: DynamicObject) -> Result<Self> {
        Ok(if kind.is::<core::Pod>() {
            Self::Pod(Pod::new(&typed(object)?).into())
        } else if kind.is::<core::Node>() {
            Self::Node(Node::new(&typed(object)?).into())
        } else if kind.is::<HorizontalPodAutoscaler>() {
            let HorizontalPodAutoscaler { metadata, spec, .. } = typed(object)?;
            let scaled = spec.scale_target_ref;
            Self::Autoscaler(Id::in_namespace_of(&metadata, &scaled.kind, &scaled.name))
        } else if Fact::kinds().contains(kind) {
            Self::Fact(Fact::parse(kind, object)?)
        } else {
            Self::Workload(Workload::new(kind, &object))
        })
    }
}

pub(super) fn typed<K: kube::Resource + serde::de::DeserializeOwned>(mut object: DynamicObject) -> Result<K> {
    object.metadata.managed_fields = None;
    Ok(object.try_parse()?)
}

pub(super) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(super) fn labels(map: Option<&BTreeMap<String, String>>) -> Labels {
    map.into_iter().flatten().map(|(key, value)| (legal_text(key), legal_text(value))).collect()
}

pub(super) fn revision(metadata: &ObjectMeta) -> Option<u64> {
    metadata.resource_version.as_ref()?.parse().ok()
}

pub(super) fn timestamp(time: &Time) -> Timestamp {
    Timestamp::from_micros(time.0.as_microsecond())
}

/// Anything that has a scale subresource.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Workload {
    pub(super) uid: String,
    pub(super) replicas: Option<u32>,
    pub(super) version: String,
    pub(super) created: Timestamp,
    /// How a kind that is not built in finds its pods.
    pub(super) selector: Option<String>,
    pub(super) target: Option<String>,
    pub(super) metrics: Option<String>,
}

impl Workload {
    /// A kind that is not built in has no count until [`Self::set_scale`].
    fn new(kind: &Kind, DynamicObject { metadata, data, .. }: &DynamicObject) -> Self {
        let replicas = u32::deserialize(&data["spec"]["replicas"]).unwrap_or(0);
        Self {
            uid: metadata.uid.clone().unwrap_or_default(),
            replicas: kind.is_built_in().then_some(replicas),
            version: metadata.resource_version.clone().unwrap_or_default(),
            created: metadata.creation_timestamp.as_ref().map_or(Timestamp::EPOCH, timestamp),
            selector: None,
            target: annotation(metadata, TARGET).map(String::from),
            metrics: annotation(metadata, METRICS).map(String::from),
        }
    }

    pub(super) fn set_scale(&mut self, scale: Scale) {
        self.replicas = Some(replicas(&scale));
        self.version = scale.metadata.resource_version.unwrap_or_default();
        self.selector =
            scale.status.and_then(|status| status.selector).filter(|selector| !selector.is_empty());
    }
}

/// The scale subresource leaves out a count of zero.
pub(super) fn replicas(scale: &Scale) -> u32 {
    scale.spec.as_ref().and_then(|spec| spec.replicas?.try_into().ok()).unwrap_or(0)
}

/// Whether labels satisfy a selector such as `app=web,tier in (a,b),!canary`. kube can write this
/// form, which a scale subresource gives, but cannot read it.
pub(super) fn selects(selector: &str, labels: &Labels) -> bool {
    let mut in_set = false;
    let mut rules = selector.split(move |c| {
        in_set = c == '(' || in_set && c != ')';
        c == ',' && !in_set
    });
    rules.all(|rule| {
        let is_among = |key: &str, values: &str| {
            let mut values = values.trim_matches(['(', ')', '=', ' ']).split(',');
            labels.get(key.trim()).is_some_and(|value| values.any(|wanted| wanted.trim() == value.as_str()))
        };
        let operators = [(" notin ", false), (" in ", true), ("!=", false), ("=", true)];
        let compared = operators.iter().find_map(|(sign, wanted)| {
            rule.split_once(sign).map(|(key, values)| is_among(key, values) == *wanted)
        });
        compared.unwrap_or_else(|| labels.contains_key(rule.trim_matches(['!', ' '])) != rule.contains('!'))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn selectors_are_read_in_every_form() {
        let labels = from_value(json!({"app": "web", "tier": "b"})).unwrap();
        for matching in ["app=web", "app==web,tier in (a,b)", "tier notin (a,c),!canary", "app,zone!=x"] {
            assert!(selects(matching, &labels), "{matching}");
        }
        for other in ["app=we", "app=web,tier in (a,c)", "!app", "canary", "app!=web"] {
            assert!(!selects(other, &labels), "{other}");
        }
    }
}
