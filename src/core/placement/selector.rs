//! Which tasks a rule is about. Selectors and tasks find each other through tokens, which are
//! digests of a namespace and a label, so that neither is ever tested against all of the others.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use itertools::Itertools;

use super::task::{Shape, constraints_or_none};
use crate::core::constraints::{ALL_NAMESPACES, AffinityTerm, Constraints, HostPort, Operator, Requirement};
use crate::core::name::{Name, Text};

/// A selector that would have more tokens is looked up by its namespaces alone.
const MOST_TOKENS: usize = 256;

pub(super) type Token = u64;

#[derive(Hash)]
enum Trait<'a> {
    Namespace(&'a str),
    Label { namespace: &'a str, key: &'a str, value: &'a str },
    Target(&'a Name),
    Port(u16),
    Avoids(&'a AntiAffinity),
}

impl Trait<'_> {
    fn token(&self) -> Token {
        FixedState::default().hash_one(self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct LabelSelector {
    pub namespaces: Vec<Text>,
    pub requirements: Vec<Requirement>,
}

impl LabelSelector {
    pub(super) fn of(term: &AffinityTerm, own_namespace: &Text) -> Self {
        let namespaces = match term.namespaces.iter().find(|name| name.as_str() == ALL_NAMESPACES) {
            Some(all) => vec![all.clone()],
            None if term.namespaces.is_empty() => vec![own_namespace.clone()],
            None => term.namespaces.clone(),
        };
        Self { namespaces, requirements: term.selector.clone() }
    }

    fn selects(&self, task: &Constraints) -> bool {
        let label = |key: &Text| task.labels.get(key).map(Text::as_str);
        self.namespaces.iter().any(|name| *name == task.namespace || name.as_str() == ALL_NAMESPACES)
            && self.requirements.iter().all(|requirement| requirement.matches(label(&requirement.key)))
    }

    fn tokens(&self) -> Vec<Token> {
        let listing = self.requirements.iter().filter(|requirement| {
            requirement.operator == Operator::In
                && requirement.values.len() * self.namespaces.len() <= MOST_TOKENS
        });
        let namespaces = self.namespaces.iter();
        match listing.min_by_key(|requirement| requirement.values.len()) {
            Some(Requirement { key, values, .. }) => namespaces
                .cartesian_product(values)
                .map(|(namespace, value)| Trait::Label { namespace, key, value }.token())
                .collect(),
            None => namespaces.map(|namespace| Trait::Namespace(namespace).token()).collect(),
        }
    }
}

/// An anti-affinity term with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct AntiAffinity {
    pub selector: LabelSelector,
    pub key: Text,
    pub limit: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Selector {
    /// Tasks that all of these select. There is at least one.
    Labels(Vec<LabelSelector>),
    Target(Name),
    /// Tasks that hold a port which conflicts with this one.
    Port(HostPort),
    /// Tasks that have this term.
    Avoiding(Arc<AntiAffinity>),
}

impl Selector {
    pub(super) fn selects(&self, task: &Profile) -> bool {
        match self {
            Self::Labels(selectors) => selectors.iter().all(|selector| selector.selects(task.constraints())),
            Self::Target(target) => task.target.as_ref() == Some(target),
            Self::Port(port) => task.constraints().host_ports.iter().any(|held| held.conflicts_with(port)),
            Self::Avoiding(term) => task.anti_affinity.contains(term),
        }
    }

    /// A task that it selects has exactly one of these.
    pub(super) fn tokens(&self) -> Vec<Token> {
        distinct(match self {
            Self::Labels(selectors) => selectors.first().map(LabelSelector::tokens).unwrap_or_default(),
            Self::Target(target) => vec![Trait::Target(target).token()],
            Self::Port(port) => vec![Trait::Port(port.port).token()],
            Self::Avoiding(term) => vec![Trait::Avoids(term).token()],
        })
    }
}

fn distinct(mut tokens: Vec<Token>) -> Vec<Token> {
    tokens.sort_unstable();
    tokens.dedup();
    tokens
}

/// A task as other tasks' rules see it.
#[derive(Debug)]
pub(super) struct Profile {
    target: Option<Name>,
    constraints: Option<Arc<Constraints>>,
    pub anti_affinity: Vec<Arc<AntiAffinity>>,
    pub tokens: Vec<Token>,
}

impl Profile {
    /// Like tasks that wait may be of several targets, unless they are spread by theirs.
    pub(super) fn of_pending(shape: &Shape) -> Self {
        Self::new(shape.spread.as_ref(), shape)
    }

    pub(super) fn new(target: Option<&Name>, shape: &Shape) -> Self {
        let own = shape.constraints();
        let resolved = own.anti_affinity.iter().map(|term| AntiAffinity {
            selector: LabelSelector::of(term, &own.namespace),
            key: term.topology_key.clone(),
            limit: term.limit.unwrap_or(1),
        });
        let anti_affinity: Vec<_> = resolved.map(Arc::new).collect();
        let by_labels = [own.namespace.as_str(), ALL_NAMESPACES].into_iter().flat_map(|namespace| {
            let labels = own.labels.iter().map(move |(key, value)| Trait::Label { namespace, key, value });
            labels.chain([Trait::Namespace(namespace)])
        });
        let traits = by_labels
            .chain(target.map(Trait::Target))
            .chain(own.host_ports.iter().map(|held| Trait::Port(held.port)))
            .chain(anti_affinity.iter().map(|term| Trait::Avoids(term)));
        let tokens = distinct(traits.map(|each| each.token()).collect());
        Self { target: target.cloned(), constraints: shape.constraints.clone(), anti_affinity, tokens }
    }

    fn constraints(&self) -> &Constraints {
        constraints_or_none(&self.constraints)
    }
}

/// Distinct selectors, each with a value, to be found by the tasks that they select.
#[derive(Clone, Debug)]
pub(super) struct Selectors<T> {
    entries: indexmap::IndexSet<(Selector, T), FixedState>,
    by_token: HashMap<Token, Vec<usize>>,
}

impl<T> Default for Selectors<T> {
    fn default() -> Self {
        Self { entries: indexmap::IndexSet::default(), by_token: HashMap::default() }
    }
}

impl<T: Hash + Eq> Selectors<T> {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Returns the entry's number. They count up in the order of first insertion.
    pub(super) fn insert(&mut self, selector: Selector, value: T) -> usize {
        let (at, is_new) = self.entries.insert_full((selector, value));
        if is_new {
            for token in self.entries[at].0.tokens() {
                self.by_token.entry(token).or_default().push(at);
            }
        }
        at
    }

    /// In order of number, so that nothing depends on the digests.
    pub(super) fn selecting(&self, task: &Profile) -> impl Iterator<Item = (usize, &T)> {
        let candidates = task.tokens.iter().filter_map(|token| self.by_token.get(token)).flatten().copied();
        let selecting = candidates.filter(|at| self.entries[*at].0.selects(task)).sorted_unstable();
        selecting.map(|at| (at, &self.entries[at].1))
    }
}

/// The anti-affinity terms that some tasks have.
pub(super) type Avoided = Selectors<Arc<AntiAffinity>>;

impl Avoided {
    pub(super) fn add_terms_of(&mut self, task: &Profile) {
        for term in &task.anti_affinity {
            self.insert(Selector::Labels(vec![term.selector.clone()]), term.clone());
        }
    }
}
