//! Rules between pods that reach beyond a pool, such as anti-affinity by zone to a pod on a node of
//! another pool or of none. A pool sees only its own tasks, so the connector settles those rules.
//! There is no I/O here.

use std::collections::{BTreeMap, BTreeSet};

use super::constraints::is_selected;
use crate::connect::legal_text;
use crate::core::constraints::{ALL_NAMESPACES, AffinityTerm, Constraints, Operator, Requirement};
use crate::core::name::{Labels, Name, Text};

/// A rule by host is about one node, which is in the pool or not.
const HOSTNAME: &str = "kubernetes.io/hostname";
const REASON: &str = "a rule between it and pods outside its pool";

/// A value of a topology key, and the pool of a node that has it.
type Domain = (Option<Name>, Text);

/// A pod, and its node's pool and labels if it has a node.
pub(super) struct Located<'a> {
    pub(super) namespace: &'a str,
    pub(super) labels: &'a Labels,
    pub(super) node: Option<(Option<Name>, &'a Labels)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rule {
    topology_key: Text,
    selector: Vec<Requirement>,
}

#[derive(Debug, Default)]
struct Domains {
    /// Where the pods that the rule selects are.
    selected: BTreeSet<Domain>,
    /// Where the pods that have the rule as anti-affinity are.
    avoiding: BTreeSet<Domain>,
}

/// Each rule, by the namespace that it looks in. It only grows, until it is built afresh.
#[derive(Debug, Default)]
pub(super) struct Outsiders(BTreeMap<Text, BTreeMap<Rule, Domains>>);

/// A rule for each namespace that a term looks in.
fn rules_of(term: &AffinityTerm, own_namespace: &str) -> Vec<(Text, Rule)> {
    let rule = Rule { topology_key: term.topology_key.clone(), selector: term.selector.clone() };
    let own = term.namespaces.is_empty().then(|| legal_text(own_namespace));
    let namespaces =
        term.namespaces.iter().cloned().chain(own).filter(|_| term.topology_key.as_str() != HOSTNAME);
    namespaces.map(|namespace| (namespace, rule.clone())).collect()
}

fn spread_terms(constraints: &Constraints) -> Vec<AffinityTerm> {
    let counting = constraints.topology_spread.iter().filter(|spread| !spread.selector.is_empty());
    let term = |topology_key: &Text, selector: &[Requirement]| AffinityTerm {
        topology_key: topology_key.clone(),
        selector: selector.into(),
        ..AffinityTerm::default()
    };
    counting.map(|spread| term(&spread.topology_key, &spread.selector)).collect()
}

impl Located<'_> {
    fn domain(&self, rule: &Rule) -> Option<Domain> {
        let (pool, labels) = self.node.as_ref()?;
        Some((pool.clone(), labels.get(&rule.topology_key)?.clone()))
    }
}

impl Outsiders {
    /// Records a pod's rules, and says whether that is anything new.
    pub(super) fn add_rules(&mut self, pod: &Located<'_>, constraints: &Constraints) -> bool {
        let (spread, mut is_new) = (spread_terms(constraints), false);
        let others = constraints.affinity.iter().chain(&spread).map(|term| (term, false));
        for (term, avoids) in others.chain(constraints.anti_affinity.iter().map(|term| (term, true))) {
            for (namespace, rule) in rules_of(term, pod.namespace) {
                let (domain, rules) =
                    (pod.domain(&rule).filter(|_| avoids), self.0.entry(namespace).or_default());
                is_new |= !rules.contains_key(&rule);
                let known = rules.entry(rule).or_default();
                is_new |= domain.is_some_and(|domain| known.avoiding.insert(domain));
            }
        }
        is_new
    }

    /// Records where a pod is for the rules that select it, and says whether that is anything new.
    pub(super) fn add_pod(&mut self, pod: &Located<'_>) -> bool {
        let mut is_new = false;
        for namespace in [pod.namespace, ALL_NAMESPACES] {
            for (rule, known) in self.0.get_mut(namespace).into_iter().flatten() {
                if let Some(domain) = pod.domain(rule).filter(|_| is_selected(&rule.selector, pod.labels)) {
                    is_new |= known.selected.insert(domain);
                }
            }
        }
        is_new
    }

    /// Turns what pods outside `pool` mean for a pod into requirements of its node. Those pods may
    /// move without notice, so the pod is then never moved itself.
    pub(super) fn settle(&self, pod: &Located<'_>, pool: &Name, constraints: &mut Constraints) {
        let is_outside = |domain: &&Domain| domain.0.as_ref() != Some(pool);
        let selected = |term: &AffinityTerm| -> Vec<&Domain> {
            let rules = rules_of(term, pod.namespace);
            rules
                .iter()
                .filter_map(|(namespace, rule)| self.0.get(namespace)?.get(rule))
                .flat_map(|known| &known.selected)
                .collect()
        };
        let mut required = Vec::new();
        let mut require = |key: &Text, operator, domains: Vec<&Domain>| {
            let values: BTreeSet<_> = domains.iter().map(|(_, value)| value.clone()).collect();
            if !values.is_empty() {
                required.push(Requirement {
                    key: key.clone(),
                    operator,
                    values: values.into_iter().collect(),
                });
            }
        };
        constraints.affinity.retain(|term| {
            let domains = selected(term);
            let reaches_outside = domains.iter().any(is_outside);
            if reaches_outside {
                require(&term.topology_key, Operator::In, domains);
            }
            !reaches_outside
        });
        for term in &constraints.anti_affinity {
            require(
                &term.topology_key,
                Operator::NotIn,
                selected(term).into_iter().filter(is_outside).collect(),
            );
        }
        let others = [pod.namespace, ALL_NAMESPACES]
            .into_iter()
            .filter_map(|namespace| self.0.get(namespace))
            .flatten();
        for (rule, known) in others.filter(|(rule, _)| is_selected(&rule.selector, pod.labels)) {
            require(&rule.topology_key, Operator::NotIn, known.avoiding.iter().filter(is_outside).collect());
        }

        let is_spread_outside =
            spread_terms(constraints).iter().any(|term| selected(term).iter().any(is_outside));
        if is_spread_outside || !required.is_empty() {
            constraints.unknown.push(legal_text(REASON));
        }
        if constraints.node_affinity.is_empty() && !required.is_empty() {
            constraints.node_affinity.push(required);
        } else {
            // An empty term matches no node, and must stay so.
            constraints
                .node_affinity
                .iter_mut()
                .filter(|term| !term.is_empty())
                .for_each(|term| term.extend(required.clone()));
        }
    }
}
