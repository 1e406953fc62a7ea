//! Which workload each target's name stands for: those of the settings, the operator's, and those
//! that opt themselves in. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::objects::{Id, TARGET, Workload, selects};
use super::pod::Pod;
use super::settings::Target;
use crate::core::name::Name;
use crate::core::time::{Span, Timestamp};

/// How long a deleted workload keeps its name from other namespaces. It may be back in a moment,
/// as when a release is installed again.
const RESERVED_FOR: Span = Span::hours(1);

/// Makes the target of a workload that opts itself in, from its annotations.
pub(super) type Adopt = Arc<dyn Fn(&Id, &Workload) -> Result<Target, String> + Send + Sync>;

/// A workload that asks for a name, and when it was created.
type Claim = (Timestamp, Target);

pub(super) struct Targets {
    listed: BTreeMap<Name, Arc<Target>>,
    adopt: Option<Adopt>,
    /// The operator's. An annotation cannot take the name of one.
    pub(super) managed: BTreeMap<Name, Target>,
    /// The names that annotations hold.
    annotated: BTreeSet<Name>,
    /// For contested names, the workload that had each before this connector started, if any did.
    recalled: HashMap<Name, Option<String>>,
    /// Annotated targets whose workload was deleted, and when.
    deleted: HashMap<Name, Timestamp>,

    pub(super) by_name: BTreeMap<Name, Arc<Target>>,
    by_workload: HashMap<Id, Name>,
    /// By namespace, the targets that find their pods by selector.
    selectors: HashMap<String, Vec<(String, Name)>>,
    /// Annotations that could not be followed.
    pub(super) complaints: Vec<String>,
}

impl Targets {
    pub(super) fn new(listed: BTreeMap<Name, Arc<Target>>, adopt: Option<Adopt>) -> Self {
        Self {
            listed,
            adopt,
            managed: BTreeMap::new(),
            annotated: BTreeSet::new(),
            recalled: HashMap::new(),
            deleted: HashMap::new(),
            by_name: BTreeMap::new(),
            by_workload: HashMap::new(),
            selectors: HashMap::new(),
            complaints: Vec::new(),
        }
    }

    /// Takes new settings, and gives the names that they no longer list.
    pub(super) fn configure(
        &mut self,
        listed: BTreeMap<Name, Arc<Target>>,
        adopt: Option<Adopt>,
    ) -> BTreeSet<Name> {
        let before = std::mem::replace(&mut self.listed, listed);
        self.adopt = adopt;
        before.into_keys().filter(|name| !self.listed.contains_key(name)).collect()
    }

    pub(super) fn of_workload(&self, id: &Id) -> Option<&Name> {
        self.by_workload.get(id)
    }

    pub(super) fn of_pod(&self, id: &Id, pod: &Pod) -> Option<&Name> {
        pod.owner.as_ref().and_then(|owner| self.by_workload.get(owner)).or_else(|| {
            let mut candidates = self.selectors.get(&id.namespace)?.iter();
            candidates.find(|(selector, _)| selects(selector, &pod.labels)).map(|(_, name)| name)
        })
    }

    /// The names that several workloads claim, and whose holder is neither known nor looked up yet.
    pub(super) fn contested(&self, workloads: &BTreeMap<Id, Workload>) -> BTreeSet<Name> {
        let claimed =
            workloads.values().filter_map(|workload| workload.target.as_ref()?.parse::<Name>().ok());
        let is_open = |name: &Name| !self.by_name.contains_key(name) && !self.recalled.contains_key(name);
        claimed.duplicates().filter(|name| self.adopt.is_some() && is_open(name)).collect()
    }

    pub(super) fn recall(&mut self, name: Name, holder: Option<String>) {
        self.recalled.insert(name, holder);
    }

    /// Works out afresh who has each name. `is_reserved` is true of the names of pools and groups.
    pub(super) fn assign(
        &mut self,
        workloads: &BTreeMap<Id, Workload>,
        is_reserved: impl Fn(&Name) -> bool,
        now: Timestamp,
    ) {
        let mut earlier = std::mem::replace(&mut self.by_name, self.listed.clone());
        let listed: BTreeSet<_> = self.listed.values().map(|target| &target.workload).collect();
        for (name, target) in self.managed.iter().filter(|(_, target)| !listed.contains(&target.workload)) {
            self.by_name.entry(name.clone()).or_insert_with(|| target.clone().into());
        }
        let fixed: BTreeSet<_> = self.by_name.keys().cloned().collect();
        earlier
            .retain(|name, _| self.adopt.is_some() && self.annotated.contains(name) && !fixed.contains(name));
        self.complaints.clear();
        let mut claims = self.claims(workloads);
        self.keep_deleted(&earlier, workloads, &claims, now);
        for (name, rivals) in &mut claims {
            let is_free =
                !self.by_name.contains_key(name) && !is_reserved(name) && name.as_str() != Name::ALL;
            let holder = earlier.get(name).map(|target| target.workload.to_string());
            let holder = holder.or_else(|| self.recalled.get(name).cloned().flatten());
            if let Some(winner) = winner(rivals, holder.as_deref()).filter(|_| is_free) {
                self.by_name.insert(name.clone(), rivals.swap_remove(winner).1.into());
            }
            let refused =
                rivals.iter().map(|(_, target)| format!("{}: the {TARGET} {name} is taken", target.workload));
            self.complaints.extend(refused);
        }

        self.annotated = self.by_name.keys().filter(|name| !fixed.contains(*name)).cloned().collect();
        self.by_workload =
            self.by_name.iter().map(|(name, target)| (target.workload.clone(), name.clone())).collect();
        self.selectors.clear();
        for (name, Target { workload, .. }) in self.by_name.iter().map(|(name, target)| (name, &**target)) {
            if let Some(selector) = workloads.get(workload).and_then(|own| own.selector.clone()) {
                self.selectors.entry(workload.namespace.clone()).or_default().push((selector, name.clone()));
            }
        }
    }

    fn claims(&mut self, workloads: &BTreeMap<Id, Workload>) -> BTreeMap<Name, Vec<Claim>> {
        let (mut claims, Some(adopt)) = (BTreeMap::<_, Vec<_>>::new(), &self.adopt) else {
            return BTreeMap::new();
        };
        let listed: BTreeSet<_> = self.listed.values().map(|target| &target.workload).collect();
        for (id, workload) in workloads.iter().filter(|(id, _)| !listed.contains(id)) {
            let Some(name) = &workload.target else { continue };
            match name.parse::<Name>().and_then(|name| Ok((name, adopt(id, workload)?))) {
                Ok((name, target)) => claims.entry(name).or_default().push((workload.created, target)),
                Err(cause) => self.complaints.push(format!("{id}: {cause}")),
            }
        }
        claims
    }

    /// A deleted workload stays a target for a while, so that it is reported as missing. Only a
    /// workload of its own namespace may succeed it meanwhile.
    fn keep_deleted(
        &mut self,
        earlier: &BTreeMap<Name, Arc<Target>>,
        workloads: &BTreeMap<Id, Workload>,
        claims: &BTreeMap<Name, Vec<Claim>>,
        now: Timestamp,
    ) {
        let known = std::mem::take(&mut self.deleted);
        for (name, target) in earlier {
            let since = known.get(name).copied().unwrap_or(now);
            let mut rivals = claims.get(name).into_iter().flatten();
            let has_successor =
                rivals.any(|(_, rival)| rival.workload.namespace == target.workload.namespace);
            if !workloads.contains_key(&target.workload) && !has_successor && now - since < RESERVED_FOR {
                self.deleted.insert(name.clone(), since);
                self.by_name.insert(name.clone(), target.clone());
            }
        }
    }
}

/// A name stays with its holder, or else in the holder's namespace. Failing that the oldest
/// workload gets it, and none does if two are equally old.
fn winner(rivals: &[Claim], holder: Option<&str>) -> Option<usize> {
    let namespace = holder.and_then(|holder| Some(holder.split_once(' ')?.1.split_once('/')?.0));
    let rank = |(created, Target { workload, .. }): &Claim| {
        (holder != Some(&workload.to_string()), namespace != Some(&workload.namespace), *created)
    };
    (0..rivals.len()).min_set_by_key(|at| rank(&rivals[*at])).into_iter().exactly_one().ok()
}
