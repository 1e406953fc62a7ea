//! What a task asks of its node and of its neighbours, as events and policies state it. These are
//! stored formats. `placement` applies them to a pool.

mod port;
mod requirement;
mod taint;
mod version;

use serde::{Deserialize, Serialize};

pub use self::port::{HostPort, Protocol};
pub use self::requirement::{Matcher, Operator, Requirement};
pub use self::taint::{Effect, Taint, Toleration};
use super::limits;
use super::name::{Labels, Text};
use super::problem::Problem;

/// As the key of a requirement or of a topology: the node's own name.
pub const NODE_NAME: &str = "@node";
/// Among a term's `namespaces`: every namespace.
pub const ALL_NAMESPACES: &str = "*";

/// A node must meet every requirement of at least one term. With no terms any node will do, and an
/// empty term matches no node, as in Kubernetes.
pub type NodeTerms = Vec<Vec<Requirement>>;

/// A task event's `constraints`. Only hard rules belong here: a preference never leaves a task waiting.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Constraints {
    /// With `labels`, what the rules of this task and of others select it by.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub namespace: Text,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub node_affinity: NodeTerms,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<Volume>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub host_ports: Vec<HostPort>,
    /// For each term, the node's domain must hold a task that all the terms select.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub affinity: Vec<AffinityTerm>,
    /// Keeps this task out of the domains of the selected ones, and those out of its domain.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub anti_affinity: Vec<AffinityTerm>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub topology_spread: Vec<TopologySpread>,
    /// Constraints that the producer could not put into these terms. Such a task is never moved.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unknown: Vec<Text>,
}

/// A volume that only some nodes can reach.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Volume {
    /// For messages. Tasks are placed together only if they give the same one.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub name: Text,
    pub node_affinity: NodeTerms,
}

/// Some tasks, and the node label whose values part the nodes into domains, such as zones.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AffinityTerm {
    pub topology_key: Text,
    /// Requirements of a task's labels, which must all hold. An empty list selects every task.
    pub selector: Vec<Requirement>,
    /// Default: the task's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<Text>,
    /// For anti-affinity, how many selected tasks fill a domain, as in Nomad's `distinct_property`.
    /// Default: 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
}

/// A Kubernetes topology spread constraint with `DoNotSchedule`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TopologySpread {
    pub topology_key: Text,
    /// The tasks of its own namespace that count. An empty list counts none, as in Kubernetes.
    pub selector: Vec<Requirement>,
    /// Tasks count only if they share this task's value of each of these labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_label_keys: Vec<Text>,
    /// Default: 1.
    pub max_skew: Option<u32>,
    /// With fewer domains than this, the emptiest is taken to hold no task. Default: 1.
    pub min_domains: Option<u32>,
    /// Whether only nodes that meet `requires` and `node_affinity` count. Default: true.
    pub honor_node_affinity: Option<bool>,
    /// Whether only nodes whose taints the task tolerates count. Default: false.
    pub honor_taints: Option<bool>,
}

impl Constraints {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// A connector can call this first, and list under `unknown` what would be rejected.
    pub fn validate(&self) -> Result<(), Problem> {
        let Self {
            namespace: _,
            labels,
            tolerations,
            node_affinity,
            volumes,
            host_ports,
            affinity,
            anti_affinity,
            topology_spread,
            unknown,
        } = self;
        within_limit(labels.len(), "labels")?;
        within_limit(tolerations.len(), "tolerations")?;
        within_limit(host_ports.len(), "host_ports")?;
        within_limit(unknown.len(), "unknown")?;
        validate_node_terms(node_affinity)?;
        validate_each(volumes, "volumes", |volume| validate_node_terms(&volume.node_affinity))?;
        validate_each(affinity, "affinity", |term| {
            Problem::unless(term.limit.is_none(), "limit", "is only for `anti_affinity`")?;
            term.validate()
        })?;
        validate_each(anti_affinity, "anti_affinity", AffinityTerm::validate)?;
        validate_each(topology_spread, "topology_spread", TopologySpread::validate)
    }
}

impl AffinityTerm {
    fn validate(&self) -> Result<(), Problem> {
        Problem::unless(!self.topology_key.is_empty(), "topology_key", "is empty")?;
        Problem::unless(self.limit != Some(0), "limit", "must be at least 1")?;
        let few = self.namespaces.len() <= limits::VALUES;
        Problem::unless(few, "namespaces", format_args!("more than the limit of {}", limits::VALUES))?;
        validate_selector(&self.selector)
    }
}

impl TopologySpread {
    fn validate(&self) -> Result<(), Problem> {
        Problem::unless(!self.topology_key.is_empty(), "topology_key", "is empty")?;
        Problem::unless(self.max_skew != Some(0), "max_skew", "must be at least 1")?;
        within_limit(self.match_label_keys.len(), "match_label_keys")?;
        validate_selector(&self.selector)
    }
}

pub(crate) fn within_limit(entries: usize, field: &str) -> Result<(), Problem> {
    Problem::unless(entries <= limits::LIST, field, format_args!("more than the limit of {}", limits::LIST))
}

fn validate_each<T>(
    list: &[T],
    field: &str,
    validate: impl Fn(&T) -> Result<(), Problem>,
) -> Result<(), Problem> {
    within_limit(list.len(), field)?;
    let mut entries = list.iter().enumerate();
    entries.try_for_each(|(at, entry)| validate(entry).map_err(|problem| problem.under(at).under(field)))
}

fn validate_selector(selector: &[Requirement]) -> Result<(), Problem> {
    validate_each(selector, "selector", |requirement| {
        Problem::unless(requirement.is_set_based(), "operator", "must be In, NotIn, Exists or DoesNotExist")?;
        requirement.validate()
    })
}

fn validate_node_terms(terms: &NodeTerms) -> Result<(), Problem> {
    validate_each(terms, "node_affinity", |term| {
        if term.len() > limits::LIST {
            return Err(Problem::new(format!("more than the limit of {} requirements", limits::LIST)));
        }
        let mut requirements = term.iter().enumerate();
        requirements
            .try_for_each(|(at, requirement)| requirement.validate().map_err(|problem| problem.under(at)))
    })
}
