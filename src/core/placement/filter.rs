//! The rules that read only a node's own labels and taints.

use super::hosts::{HostIndex, HostSet};
use super::task::Shape;
use crate::core::constraints::{NodeTerms, Toleration, Volume};
use crate::core::name::Text;

#[derive(Clone, Copy, Debug)]
pub(super) enum Filter<'a> {
    Label(&'a Text, &'a Text),
    NodeAffinity(&'a NodeTerms),
    Volume(&'a Volume),
    Taints(&'a [Toleration]),
}

impl<'a> Filter<'a> {
    pub(super) fn all_of(shape: &'a Shape) -> impl Iterator<Item = Self> {
        let constraints = shape.constraints();
        let volumes = constraints.volumes.iter().map(Self::Volume);
        Self::node_affinity_of(shape).chain(volumes).chain([Self::Taints(&constraints.tolerations)])
    }

    /// Those that a spread rule means by node affinity.
    pub(super) fn node_affinity_of(shape: &'a Shape) -> impl Iterator<Item = Self> {
        let labels = shape.requires.as_deref().into_iter().flatten();
        let terms = Some(&shape.constraints().node_affinity).filter(|terms| !terms.is_empty());
        labels.map(|(key, value)| Self::Label(key, value)).chain(terms.map(Self::NodeAffinity))
    }

    /// The node labels that it reads.
    pub(super) fn keys(self) -> impl Iterator<Item = &'a Text> {
        let (key, terms) = match self {
            Self::Label(key, _) => (Some(key), None),
            Self::NodeAffinity(terms) => (None, Some(terms)),
            Self::Volume(volume) => (None, Some(&volume.node_affinity)),
            Self::Taints(_) => (None, None),
        };
        key.into_iter().chain(terms.into_iter().flatten().flatten().map(|requirement| &requirement.key))
    }

    pub(super) fn passing(self, index: &HostIndex) -> HostSet {
        match self {
            Self::Label(key, value) => index.among(key, std::slice::from_ref(value)),
            Self::NodeAffinity(terms) => meeting_a_term(terms, index),
            Self::Volume(volume) => meeting_a_term(&volume.node_affinity, index),
            Self::Taints(tolerations) => index.tolerated(tolerations),
        }
    }
}

pub(super) fn passing_all<'a>(filters: impl Iterator<Item = Filter<'a>>, index: &HostIndex) -> HostSet {
    intersection(filters.map(|filter| filter.passing(index))).unwrap_or_else(|| index.all())
}

fn meeting_a_term(terms: &NodeTerms, index: &HostIndex) -> HostSet {
    if terms.is_empty() {
        return index.all();
    }
    let each = terms
        .iter()
        .filter_map(|term| intersection(term.iter().map(|requirement| index.meeting(requirement))));
    each.fold(index.none(), |mut any, hosts| {
        any.union_with(&hosts);
        any
    })
}

fn intersection(sets: impl Iterator<Item = HostSet>) -> Option<HostSet> {
    sets.reduce(|mut all, hosts| {
        all.intersect_with(&hosts);
        all
    })
}
