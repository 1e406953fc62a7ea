//! The operator's part of the `kubernetes` section, and which objects that makes its own.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::AllowedAddress;
use super::objects::{Family, Feed};
use crate::core::name::Name;
use crate::core::time::Span;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Settings {
    pub shadow_autoscalers: bool,
    pub resources: bool,
    /// Empty for all.
    pub namespaces: Vec<String>,
    /// Those that the connector reports on.
    pub pools: BTreeSet<Name>,
    pub allowed_addresses: Vec<AllowedAddress>,
    pub scrape_pods: bool,
    pub hand_back_after: Span,
}

impl Settings {
    pub(crate) fn is_on(&self) -> bool {
        self.shadow_autoscalers || self.resources
    }

    /// Its namespaces, or `None` for all.
    pub(super) fn scopes(&self) -> Vec<Option<String>> {
        self.namespaces.iter().cloned().map(Some).pad_using(1, |_| None).collect()
    }

    /// `None` stands for the pools, which are in no namespace.
    fn covers(&self, namespace: Option<&str>) -> bool {
        self.namespaces.is_empty()
            || namespace
                .map_or(!self.pools.is_empty(), |own| self.namespaces.iter().any(|listed| listed == own))
    }

    /// Whether the policy of this name is its concern. A connector that is kept to some namespaces may be
    /// one of several, so of the pools it has only those that it reports on.
    pub(super) fn has_name(&self, name: &Name) -> bool {
        match name.split_once('/') {
            Some((namespace, _)) => self.covers(Some(namespace)),
            None => self.resources && (self.namespaces.is_empty() || self.pools.contains(name)),
        }
    }

    /// Whether objects of this family and namespace give policies.
    pub(super) fn takes(&self, family: Family, namespace: Option<&str>) -> bool {
        (if family.is_resource() { self.resources } else { self.shadow_autoscalers })
            && self.covers(namespace)
    }

    /// The autoscalers are followed for resources too, which must park them.
    pub(super) fn feeds(&self) -> BTreeSet<Feed> {
        let families = [Family::Hpa, Family::ScaledObject, Family::ScalingPolicy].into_iter();
        let families =
            families.filter(|family| if family.is_resource() { self.resources } else { self.is_on() });
        let pools = self.takes(Family::NodePoolPolicy, None).then_some((Family::NodePoolPolicy, None));
        families.cartesian_product(self.scopes()).chain(pools).collect()
    }
}
