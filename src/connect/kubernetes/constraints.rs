//! A pod's hard scheduling rules, in the terms of a task event. There is no I/O here.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::requests::lasting_containers;
use crate::connect::{legal_text, short_text};
use crate::core::constraints::{
    ALL_NAMESPACES, AffinityTerm, Constraints, HostPort, NODE_NAME, NodeTerms, Operator, Requirement,
    Toleration, TopologySpread,
};
use crate::core::name::{Labels, Text};

/// Every pod is given these, with a time limit. They open no node to it, as each of the taints
/// comes with a `NoSchedule` twin.
const DEFAULT_TOLERATIONS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// An affinity term that also looks in the namespaces which have certain labels.
#[derive(Clone, Debug)]
pub(super) struct OpenTerm {
    pub(super) is_anti_affinity: bool,
    pub(super) term: AffinityTerm,
    pub(super) namespace_selector: Vec<Requirement>,
}

/// All that the pod alone says, but for its labels. Its volumes' nodes come from other objects.
pub(super) fn constraints(spec: &core::PodSpec) -> (Constraints, Vec<OpenTerm>) {
    let (mut unknown, mut open) = (Vec::new(), Vec::new());
    let pod_affinity = spec.affinity.as_ref().and_then(|all| all.pod_affinity.as_ref());
    let near =
        pod_affinity.and_then(|rules| rules.required_during_scheduling_ignored_during_execution.as_ref());
    let anti_affinity = spec.affinity.as_ref().and_then(|all| all.pod_anti_affinity.as_ref());
    let apart =
        anti_affinity.and_then(|rules| rules.required_during_scheduling_ignored_during_execution.as_ref());
    let [affinity, anti_affinity] = [(near, false), (apart, true)].map(|(terms, is_anti_affinity)| {
        let mut closed = Vec::new();
        for (term, namespace_selector) in terms.into_iter().flatten().map(affinity_term) {
            match namespace_selector {
                Some(namespace_selector) => {
                    open.push(OpenTerm { is_anti_affinity, term, namespace_selector })
                }
                None => closed.push(term),
            }
        }
        closed
    });

    let mut tolerations = Vec::new();
    for stated in spec.tolerations.iter().flatten().filter(|stated| !is_default(stated)) {
        match toleration(stated) {
            Some(toleration) => tolerations.push(toleration),
            None => unknown.push(format!(
                "a toleration with the operator {}",
                stated.operator.as_deref().unwrap_or_default()
            )),
        }
    }
    if spec.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty()) {
        unknown.push("a resource claim".into());
    }
    if spec.scheduling_group.is_some() {
        unknown.push("a scheduling group".into());
    }
    let inline_disks = spec.volumes.iter().flatten().filter(|volume| is_inline_disk(volume));
    unknown.extend(inline_disks.map(|volume| format!("the disk of the volume {}", volume.name)));

    let hard = spec
        .topology_spread_constraints
        .iter()
        .flatten()
        .filter(|rule| rule.when_unsatisfiable == "DoNotSchedule");
    let constraints = Constraints {
        tolerations,
        node_affinity: node_affinity(spec),
        host_ports: lasting_containers(spec)
            .flat_map(|container| &container.ports)
            .flatten()
            .filter_map(host_port)
            .collect(),
        affinity,
        anti_affinity,
        topology_spread: hard.map(topology_spread).collect(),
        unknown: unknown.iter().map(|what| short_text(what)).collect(),
        ..Constraints::default()
    };
    (constraints, open)
}

fn required_nodes(spec: &core::PodSpec) -> Option<&core::NodeSelector> {
    spec.affinity
        .as_ref()?
        .node_affinity
        .as_ref()?
        .required_during_scheduling_ignored_during_execution
        .as_ref()
}

pub(super) fn node_affinity(spec: &core::PodSpec) -> NodeTerms {
    required_nodes(spec).map(node_terms).unwrap_or_default()
}

/// A term that Kubernetes could not parse matches no node, and neither does an empty list of them.
pub(super) fn node_terms(selector: &core::NodeSelector) -> NodeTerms {
    let term = |term: &core::NodeSelectorTerm| {
        let labels = term.match_expressions.iter().flatten().map(|rule| (rule.key.as_str(), rule));
        // The only field that may be selected is the node's name.
        let fields = term.match_fields.iter().flatten().map(|rule| (NODE_NAME, rule));
        let rules =
            labels.chain(fields).map(|(key, rule)| requirement(key, &rule.operator, rule.values.as_deref()));
        rules.collect::<Option<Vec<_>>>().unwrap_or_default()
    };
    let terms: NodeTerms = selector.node_selector_terms.iter().map(term).collect();
    if terms.is_empty() { vec![Vec::new()] } else { terms }
}

/// `None` for one that Kubernetes cannot parse either, such as `Gt` with a word.
pub(super) fn requirement(key: &str, operator: &str, values: Option<&[String]>) -> Option<Requirement> {
    let operator = match operator {
        "In" => Operator::In,
        "NotIn" => Operator::NotIn,
        "Exists" => Operator::Exists,
        "DoesNotExist" => Operator::DoesNotExist,
        "Gt" => Operator::Gt,
        "Lt" => Operator::Lt,
        _ => return None,
    };
    let values: Vec<_> = values.unwrap_or_default().iter().map(|value| legal_text(value)).collect();
    let needs_integer = matches!(operator, Operator::Gt | Operator::Lt);
    let is_usable = !needs_integer || matches!(values.as_slice(), [only] if only.parse::<i64>().is_ok());
    is_usable.then(|| Requirement { key: legal_text(key), operator, values })
}

/// No selector at all selects nothing, where an empty one selects everything.
pub(super) fn selector(selector: Option<&LabelSelector>) -> Vec<Requirement> {
    let parsed = selector.and_then(|selector| {
        let exact = selector.match_labels.iter().flatten();
        let exact = exact.map(|(key, value)| Some(Requirement::equals(legal_text(key), legal_text(value))));
        let rules = selector.match_expressions.iter().flatten();
        exact
            .chain(rules.map(|rule| requirement(&rule.key, &rule.operator, rule.values.as_deref())))
            .collect()
    });
    parsed.unwrap_or_else(select_nothing)
}

pub(super) fn select_nothing() -> Vec<Requirement> {
    vec![Requirement { key: legal_text("none"), operator: Operator::In, values: Vec::new() }]
}

pub(super) fn is_selected(selector: &[Requirement], labels: &Labels) -> bool {
    selector.iter().all(|rule| rule.matcher().matches(labels.get(&rule.key).map(Text::as_str)))
}

/// With its namespace selector, where that must be resolved. The API server has merged
/// `matchLabelKeys` into the label selector already.
fn affinity_term(term: &core::PodAffinityTerm) -> (AffinityTerm, Option<Vec<Requirement>>) {
    let namespace_selector = term.namespace_selector.as_ref().map(|labels| selector(Some(labels)));
    let is_everywhere = namespace_selector.as_ref().is_some_and(Vec::is_empty);
    let named = term.namespaces.iter().flatten().map(|name| legal_text(name));
    let term = AffinityTerm {
        topology_key: legal_text(&term.topology_key),
        selector: selector(term.label_selector.as_ref()),
        namespaces: if is_everywhere { vec![legal_text(ALL_NAMESPACES)] } else { named.collect() },
        limit: None,
    };
    (term, namespace_selector.filter(|_| !is_everywhere))
}

fn topology_spread(rule: &core::TopologySpreadConstraint) -> TopologySpread {
    let honors = |policy: &Option<String>| policy.as_deref().map(|policy| policy == "Honor");
    TopologySpread {
        topology_key: legal_text(&rule.topology_key),
        selector: selector(rule.label_selector.as_ref()),
        match_label_keys: rule.match_label_keys.iter().flatten().map(|key| legal_text(key)).collect(),
        max_skew: rule.max_skew.try_into().ok(),
        min_domains: rule.min_domains.and_then(|domains| domains.try_into().ok()),
        honor_node_affinity: honors(&rule.node_affinity_policy),
        honor_taints: honors(&rule.node_taints_policy),
    }
}

fn is_default(toleration: &core::Toleration) -> bool {
    toleration.toleration_seconds.is_some()
        && toleration.key.as_deref().is_some_and(|key| DEFAULT_TOLERATIONS.contains(&key))
}

fn toleration(stated: &core::Toleration) -> Option<Toleration> {
    let value = match stated.operator.as_deref().unwrap_or_default() {
        "Exists" => None,
        "Equal" | "" => Some(legal_text(stated.value.as_deref().unwrap_or_default())),
        _ => return None,
    };
    let effect = stated.effect.as_deref().filter(|effect| !effect.is_empty());
    Some(Toleration {
        key: stated.key.as_deref().filter(|key| !key.is_empty()).map(legal_text),
        value,
        effect: effect.map(str::parse).transpose().ok()?,
    })
}

fn host_port(stated: &core::ContainerPort) -> Option<HostPort> {
    let port: HostPort =
        format!("{}/{}", stated.host_port?, stated.protocol.as_deref().unwrap_or("TCP")).parse().ok()?;
    let address = stated.host_ip.as_deref().filter(|address| *address != "0.0.0.0");
    Some(HostPort { address: address.and_then(|address| address.parse().ok()), ..port })
}

/// A disk that is named in the pod, with no claim. Nothing says which nodes can reach it.
fn is_inline_disk(volume: &core::Volume) -> bool {
    volume.aws_elastic_block_store.is_some()
        || volume.gce_persistent_disk.is_some()
        || volume.azure_disk.is_some()
        || volume.cinder.is_some()
        || volume.iscsi.is_some()
        || volume.rbd.is_some()
}
