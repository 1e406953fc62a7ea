//! The objects beside a pod that bear on where it may go, and whether it may be evicted: claims,
//! volumes, storage classes, disruption budgets, namespaces and DaemonSets. There is no I/O here.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::Resource;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::DynamicObject;

use super::api::Kind;
use super::constraints::{
    OpenTerm, is_selected, node_affinity, node_terms, requirement, select_nothing, selector,
};
use super::objects::{Id, annotation, labels, typed};
use super::pins::Pin;
use super::pod::Pod;
use crate::connect::{legal_text, short_text};
use crate::core::constraints::{Constraints, NodeTerms, Operator, Requirement, Volume};
use crate::core::input::{DisruptionBudget, TaskEvent, TaskState};
use crate::core::name::{Labels, Text};
use crate::core::number::Count;

/// cluster-autoscaler's default: a pod with a lower priority orders no node.
pub(super) const EXPENDABLE_BELOW: i32 = -10;
/// The labels by which an older volume states its zones, with `__` between them. The scheduler
/// takes a node's present label for the former one.
const ZONE_LABELS: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];
/// On a claim: the scheduler has chosen a node, and the volume is being made there.
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Fact {
    Claim(Claim),
    /// The nodes that can reach a volume, as lists of terms that must each be met.
    Volume(Vec<NodeTerms>),
    StorageClass(Binding),
    Budget(Budget),
    Namespace(Labels),
    /// Its template's node affinity. In its pods, the controller replaces that with one node's name.
    DaemonSet(NodeTerms),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Claim {
    Bound {
        volume: String,
    },
    Unbound {
        class: String,
    },
    /// It is being provisioned or deleted, and no node would speed that.
    Busy,
}

/// When and where a class's claims get their volumes.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Binding {
    Immediate,
    /// Once the pod has a node, which must meet these terms.
    Provisioned(NodeTerms),
    /// Once the pod has a node, from among the volumes that exist there.
    Existing,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Budget {
    pub(super) selector: Vec<Requirement>,
    allows: u32,
}

impl Fact {
    pub(super) fn kinds() -> [Kind; 6] {
        [
            Kind::of::<core::PersistentVolumeClaim>(),
            Kind::of::<core::PersistentVolume>(),
            Kind::of::<StorageClass>(),
            Kind::of::<PodDisruptionBudget>(),
            Kind::of::<core::Namespace>(),
            Kind::of::<DaemonSet>(),
        ]
    }

    /// `kind` is one of [`Self::kinds`].
    pub(super) fn parse(kind: &Kind, object: DynamicObject) -> Result<Self> {
        Ok(if kind.is::<core::PersistentVolumeClaim>() {
            Self::Claim(claim(typed(object)?))
        } else if kind.is::<core::PersistentVolume>() {
            Self::Volume(volume(&typed(object)?))
        } else if kind.is::<StorageClass>() {
            Self::StorageClass(binding(&typed(object)?))
        } else if kind.is::<PodDisruptionBudget>() {
            Self::Budget(budget(typed(object)?))
        } else if kind.is::<DaemonSet>() {
            let pod = typed::<DaemonSet>(object)?.spec.template.spec;
            Self::DaemonSet(pod.as_ref().map(node_affinity).unwrap_or_default())
        } else {
            Self::Namespace(labels(object.metadata.labels.as_ref()))
        })
    }
}

fn claim(claim: core::PersistentVolumeClaim) -> Claim {
    let (metadata, spec) = (claim.metadata, claim.spec.unwrap_or_default());
    match spec.volume_name.filter(|name| !name.is_empty()) {
        Some(volume) => Claim::Bound { volume },
        None if metadata.deletion_timestamp.is_some() || annotation(&metadata, SELECTED_NODE).is_some() => {
            Claim::Busy
        }
        None => Claim::Unbound { class: spec.storage_class_name.unwrap_or_default() },
    }
}

fn volume(volume: &core::PersistentVolume) -> Vec<NodeTerms> {
    let required = volume.spec.as_ref().and_then(|spec| spec.node_affinity.as_ref()?.required.as_ref());
    let by_label = ZONE_LABELS.iter().filter_map(|(label, present)| {
        let zones: Vec<_> =
            volume.metadata.labels.as_ref()?.get(*label)?.split("__").map(legal_text).collect();
        let in_zones =
            |key| Requirement { key: legal_text(key), operator: Operator::In, values: zones.clone() };
        let lacks =
            |key| Requirement { key: legal_text(key), operator: Operator::DoesNotExist, values: Vec::new() };
        // A node with none of these labels is in every zone.
        let mut terms = vec![vec![in_zones(label)], ZONE_LABELS.iter().map(|(key, _)| lacks(key)).collect()];
        terms.extend((label != present).then(|| vec![lacks(label), in_zones(present)]));
        Some(terms)
    });
    required.map(node_terms).into_iter().chain(by_label).collect()
}

fn binding(class: &StorageClass) -> Binding {
    if class.volume_binding_mode.as_deref() != Some("WaitForFirstConsumer") {
        return Binding::Immediate;
    }
    if class.provisioner == "kubernetes.io/no-provisioner" {
        return Binding::Existing;
    }
    let terms = class.allowed_topologies.iter().flatten().map(|term| {
        let rules = term.match_label_expressions.iter().flatten();
        rules.filter_map(|rule| requirement(&rule.key, "In", Some(&rule.values))).collect()
    });
    Binding::Provisioned(terms.collect())
}

fn budget(budget: PodDisruptionBudget) -> Budget {
    // The API server refuses evictions until the status has caught up with the spec.
    let status = budget.status.filter(|status| status.observed_generation >= budget.metadata.generation);
    Budget {
        selector: selector(budget.spec.as_ref().and_then(|spec| spec.selector.as_ref())),
        allows: status.and_then(|status| status.disruptions_allowed?.try_into().ok()).unwrap_or(0),
    }
}

/// What the connector knows of a cluster beside its pods and nodes.
#[derive(Debug)]
pub struct Facts {
    pub(super) objects: BTreeMap<Id, Fact>,
    pub(super) expendable_below: i32,
}

impl Default for Facts {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), expendable_below: EXPENDABLE_BELOW }
    }
}

impl Facts {
    /// Takes a claim, volume, storage class, disruption budget, namespace or DaemonSet, with its `kind`.
    pub fn add(&mut self, object: serde_json::Value) -> Result<()> {
        let kind = Fact::kinds().into_iter().find(|kind| object["kind"] == *kind.name);
        let (kind, object): (_, DynamicObject) =
            (kind.context("its kind says nothing of pods")?, serde_json::from_value(object)?);
        self.objects.insert(Id::of(&kind.name, &object.metadata), Fact::parse(&kind, object)?);
        Ok(())
    }

    /// The task event that the connector publishes for a pod, apart from its pool.
    pub fn task_of(&self, pod: &core::Pod) -> TaskEvent {
        self.task(pod.metadata.namespace.as_deref().unwrap_or_default(), &Pod::new(pod), Some(&|_| true))
    }

    fn get<K: Resource>(&self, namespace: &str, name: &str) -> Option<&Fact> {
        self.objects.get(&Id { namespace: namespace.into(), kind: K::KIND.into(), name: name.into() })
    }

    fn all<'a, K: Resource>(&'a self, namespace: &'a str) -> impl Iterator<Item = (&'a Id, &'a Fact)> {
        Id::all_in(&self.objects, namespace, K::KIND)
    }

    /// `is_read` says which of the pod's labels some selector reads, and is `None` where no pod has one.
    pub(super) fn task(
        &self,
        namespace: &str,
        pod: &Pod,
        is_read: Option<&dyn Fn(&Text) -> bool>,
    ) -> TaskEvent {
        let mut constraints = self.rules(pod);
        if let Some(is_read) = is_read {
            let read = pod.labels.iter().filter(|(key, _)| is_read(key));
            constraints.labels = read.map(|(key, value)| (key.clone(), value.clone())).collect();
            constraints.namespace = legal_text(namespace);
        }
        if let Some(Fact::DaemonSet(terms)) = pod.owner.as_ref().and_then(|owner| self.objects.get(owner)) {
            constraints.node_affinity.clone_from(terms);
        }
        let unusable = self.add_volumes(namespace, pod, &mut constraints);
        if let Err(problem) = constraints.validate() {
            let unknown = vec![short_text(&problem.to_string())];
            constraints = Constraints { namespace: constraints.namespace, unknown, ..Constraints::default() };
        }

        let budgets = self.budgets(namespace, pod);
        let pinned_by = pinned_by(&pod.pin, budgets.len());
        let is_pending = pod.event.state == Some(TaskState::Pending);
        let waits_for =
            unusable.filter(|_| is_pending).map(|claim| short_text(&format!("the claim {claim}")));
        TaskEvent {
            constraints: Some(constraints.into()),
            movable: Some(pinned_by.is_none()),
            // However low its priority, a pod that has started keeps its node if it is pinned.
            expendable: (pod.priority < self.expendable_below).then_some(is_pending || pinned_by.is_none()),
            pinned_by,
            disruption_budgets: Some(budgets),
            waits_for: pod.event.waits_for.clone().or(waits_for),
            ..pod.event.clone()
        }
    }

    /// A pod's own constraints, with its namespace selectors resolved.
    pub(super) fn rules(&self, pod: &Pod) -> Constraints {
        let mut constraints = Constraints::clone(&pod.constraints);
        pod.open_terms.iter().for_each(|open| self.close_term(open, &mut constraints));
        constraints
    }

    fn close_term(&self, open: &OpenTerm, constraints: &mut Constraints) {
        let mut term = open.term.clone();
        for (id, fact) in self.all::<core::Namespace>("") {
            if matches!(fact, Fact::Namespace(labels) if is_selected(&open.namespace_selector, labels)) {
                term.namespaces.push(legal_text(&id.name));
            }
        }
        // No namespace at all would stand for the pod's own.
        if term.namespaces.is_empty() {
            term.selector = select_nothing();
        }
        if open.is_anti_affinity {
            constraints.anti_affinity.push(term)
        } else {
            constraints.affinity.push(term)
        }
    }

    /// Gives the name of a claim that the pod cannot use yet, on any node.
    fn add_volumes<'a>(
        &self,
        namespace: &str,
        pod: &'a Pod,
        constraints: &mut Constraints,
    ) -> Option<&'a str> {
        let mut unusable = None;
        for (volume, claim) in &pod.claims {
            let source = match self.get::<core::PersistentVolumeClaim>(namespace, claim) {
                Some(Fact::Claim(Claim::Bound { volume })) => self.get::<core::PersistentVolume>("", volume),
                Some(Fact::Claim(Claim::Unbound { class })) => self.get::<StorageClass>("", class),
                _ => None,
            };
            let reachable_from = match source {
                Some(Fact::Volume(lists)) => lists.as_slice(),
                Some(Fact::StorageClass(Binding::Provisioned(terms))) => std::slice::from_ref(terms),
                other => {
                    constraints.unknown.push(short_text(&format!("the claim {claim}, which has no volume")));
                    if other != Some(&Fact::StorageClass(Binding::Existing)) {
                        unusable = Some(claim.as_str());
                    }
                    continue;
                }
            };
            let limited = reachable_from.iter().filter(|terms| !terms.is_empty());
            constraints.volumes.extend(
                limited.map(|terms| Volume { name: legal_text(volume), node_affinity: terms.clone() }),
            );
        }
        unusable
    }

    /// A daemon goes with its node, and is never evicted.
    fn budgets(&self, namespace: &str, pod: &Pod) -> Arc<[DisruptionBudget]> {
        let budgets = self.all::<PodDisruptionBudget>(namespace).filter_map(|(id, fact)| match fact {
            Fact::Budget(Budget { selector, allows })
                if !pod.is_daemon && is_selected(selector, &pod.labels) =>
            {
                Some(DisruptionBudget {
                    name: legal_text(&format!("{namespace}/{}", id.name)),
                    allows: Count(*allows),
                })
            }
            _ => None,
        });
        budgets.take(crate::core::limits::LIST).collect()
    }
}

fn pinned_by(pin: &Pin, budgets: usize) -> Option<Text> {
    let reason = match (pin, budgets) {
        (Pin::Always(reason), _) => reason,
        (Pin::UnlessBudgeted, 0) => "it is a system pod with no disruption budget",
        (_, 2..) => "Kubernetes evicts no pod that has several disruption budgets",
        (Pin::Free | Pin::UnlessBudgeted, _) => return None,
    };
    Some(short_text(reason))
}
