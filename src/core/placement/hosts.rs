//! Nodes by label and by taint: an inverted index, from which a rule's nodes come as a bit set
//! without a look at each node. Its parts are built when a rule first reads them.

use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use itertools::{Either, Itertools};
use smallvec::SmallVec;

use super::lock;
use crate::core::constraints::{NODE_NAME, Operator, Requirement, Taint, Toleration};
use crate::core::name::{Labels, Text};

/// Up to this many hosts are quicker to list than to keep as bits.
pub(super) const FEW: usize = 64;
/// Labels that are indexed by a pass of their own. One more pass then indexes all the others.
const SINGLE_PASSES: usize = 16;
/// Requirements whose hosts are remembered, of those that take a look at every value.
const REMEMBERED_REQUIREMENTS: usize = 1024;

/// One bit for each host of a [`HostIndex`].
pub(super) type HostSet = FixedBitSet;

/// A node, or the template of a group's next node, as rules see it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Host {
    pub name: Text,
    /// Its own and its group's. The first that has a key gives its value.
    pub labels: SmallVec<[Arc<Labels>; 2]>,
    pub taints: Vec<Taint>,
    /// For a template, its group.
    pub template_of: Option<usize>,
}

/// Whether every node has its own value of this label, so that each new node is a new domain.
pub(crate) fn is_per_node(key: &str) -> bool {
    // Nomad puts `unique.` in the names of such attributes.
    key == NODE_NAME || key == "kubernetes.io/hostname" || key.split('.').any(|part| part == "unique")
}

impl Host {
    pub(crate) fn label(&self, key: &str) -> Option<&Text> {
        let stated = self.label_maps().find_map(|labels| labels.get(key));
        let is_name = || key == NODE_NAME || self.template_of.is_some() && is_per_node(key);
        stated.or_else(|| is_name().then_some(&self.name))
    }

    fn label_maps(&self) -> impl Iterator<Item = &Labels> {
        self.labels.iter().map(Arc::as_ref)
    }

    /// Whether the two repel the same tasks, and agree on the labels that are read.
    pub(crate) fn is_like(&self, other: &Self, is_read: impl Fn(&str) -> bool) -> bool {
        let keys = self.label_maps().chain(other.label_maps()).flat_map(Labels::keys).map(Text::as_str);
        keys.chain([NODE_NAME]).filter(|key| is_read(key)).all(|key| self.label(key) == other.label(key))
            && self.repelling_taints() == other.repelling_taints()
    }

    /// In order.
    pub(super) fn repelling_taints(&self) -> Vec<Taint> {
        self.taints.iter().filter(|taint| taint.repels(&[])).cloned().sorted().collect()
    }
}

/// Some hosts, in whichever form is quicker to add to a set.
#[derive(Debug)]
pub(super) enum Members {
    Few(Vec<usize>),
    Many(HostSet),
}

impl Members {
    fn new(hosts: Vec<usize>, of: usize) -> Self {
        if hosts.len() <= FEW {
            return Self::Few(hosts);
        }
        let mut set = HostSet::with_capacity(of);
        set.extend(hosts);
        Self::Many(set)
    }

    fn iter(&self) -> impl Iterator<Item = usize> {
        match self {
            Self::Few(hosts) => Either::Left(hosts.iter().copied()),
            Self::Many(hosts) => Either::Right(hosts.ones()),
        }
    }

    pub(super) fn add_to(&self, set: &mut HostSet) {
        match self {
            Self::Few(hosts) => set.extend(hosts.iter().copied()),
            Self::Many(hosts) => set.union_with(hosts),
        }
    }
}

/// One label. The hosts that share a value of it are a domain, known by its index in `domains`.
#[derive(Debug)]
pub(super) struct Column {
    /// In order of value.
    pub domains: Vec<(Text, Members)>,
    labelled: Members,
    /// By host. It is filled only for a label that a rule parts hosts by.
    domain_of: OnceLock<Vec<Option<u32>>>,
}

/// A label that no host has.
static ABSENT: LazyLock<Arc<Column>> = LazyLock::new(|| Column::new(Vec::new(), 0).into());

impl Column {
    fn new(mut values: Vec<(&Text, usize)>, hosts: usize) -> Self {
        values.sort_unstable();
        let lots = || values.chunk_by(|a, b| a.0 == b.0);
        let members =
            |lot: &[(&Text, usize)]| Members::new(lot.iter().map(|(_, host)| *host).collect(), hosts);
        Self {
            domains: lots().map(|lot| (lot[0].0.clone(), members(lot))).collect(),
            labelled: members(&values),
            domain_of: OnceLock::new(),
        }
    }

    /// `None` for a host without the label.
    pub(super) fn domain_of(&self, host: usize) -> Option<usize> {
        let by_host = self.domain_of.get_or_init(|| {
            let mut by_host = vec![None; self.labelled.iter().max().map_or(0, |last| last + 1)];
            for ((_, hosts), domain) in self.domains.iter().zip(0..) {
                hosts.iter().for_each(|host| by_host[host] = Some(domain));
            }
            by_host
        });
        by_host.get(host).copied().flatten().map(|domain| domain as usize)
    }
}

#[derive(Debug, Default)]
pub(super) struct HostIndex {
    pub hosts: Vec<Host>,
    columns: Mutex<HashMap<Text, Arc<Column>>>,
    by_key: OnceLock<HashMap<Text, Vec<usize>>>,
    /// Hosts with the same taints, in order of those.
    by_taints: OnceLock<Vec<(Vec<Taint>, Members)>>,
    remembered: Mutex<HashMap<Requirement, HostSet>>,
}

impl HostIndex {
    pub(super) fn new(hosts: Vec<Host>) -> Self {
        Self { hosts, ..Self::default() }
    }

    pub(super) fn none(&self) -> HostSet {
        HostSet::with_capacity(self.hosts.len())
    }

    pub(super) fn all(&self) -> HostSet {
        complement(self.none())
    }

    pub(super) fn column(&self, key: &Text) -> Arc<Column> {
        let mut columns = lock(&self.columns);
        if let Some(column) = columns.get(key) {
            return column.clone();
        }
        let value = |host: usize| Some((self.hosts[host].label(key)?, host));
        let values = if columns.len() < SINGLE_PASSES || is_per_node(key) {
            (0..self.hosts.len()).filter_map(value).collect()
        } else {
            let Some(hosts) = self.by_key().get(key) else { return ABSENT.clone() };
            hosts.iter().copied().filter_map(value).collect()
        };
        columns.entry(key.clone()).or_insert(Column::new(values, self.hosts.len()).into()).clone()
    }

    fn by_key(&self) -> &HashMap<Text, Vec<usize>> {
        self.by_key.get_or_init(|| {
            let mut by_key = HashMap::<Text, Vec<usize>>::default();
            for (at, host) in self.hosts.iter().enumerate() {
                for key in host.label_maps().map(Labels::keys).kmerge().dedup() {
                    by_key.entry(key.clone()).or_default().push(at);
                }
            }
            by_key
        })
    }

    pub(super) fn labelled(&self, key: &Text) -> HostSet {
        let mut set = self.none();
        self.column(key).labelled.add_to(&mut set);
        set
    }

    /// The hosts whose label `key` is one of `values`.
    pub(super) fn among(&self, key: &Text, values: &[Text]) -> HostSet {
        let (domains, mut set) = (&self.column(key).domains, self.none());
        let found =
            values.iter().filter_map(|value| domains.binary_search_by(|(known, _)| known.cmp(value)).ok());
        found.for_each(|domain| domains[domain].1.add_to(&mut set));
        set
    }

    pub(super) fn meeting(&self, requirement: &Requirement) -> HostSet {
        let Requirement { key, operator, values } = requirement;
        match operator {
            Operator::In => self.among(key, values),
            Operator::NotIn => complement(self.among(key, values)),
            Operator::Exists => self.labelled(key),
            Operator::DoesNotExist => complement(self.labelled(key)),
            Operator::Gt
            | Operator::Lt
            | Operator::Less
            | Operator::LessOrEqual
            | Operator::Greater
            | Operator::GreaterOrEqual
            | Operator::Regexp
            | Operator::Version
            | Operator::Semver
            | Operator::SetContains
            | Operator::SetContainsAny => self.with_matching_value(requirement),
        }
    }

    fn with_matching_value(&self, requirement: &Requirement) -> HostSet {
        let mut remembered = lock(&self.remembered);
        if let Some(set) = remembered.get(requirement) {
            return set.clone();
        }
        let (matcher, column, mut set) = (requirement.matcher(), self.column(&requirement.key), self.none());
        let matching = column.domains.iter().filter(|(value, _)| matcher.matches(Some(value)));
        matching.for_each(|(_, hosts)| hosts.add_to(&mut set));
        if remembered.len() < REMEMBERED_REQUIREMENTS {
            remembered.insert(requirement.clone(), set.clone());
        }
        set
    }

    /// The hosts that have no taint which repels a task with these tolerations.
    pub(super) fn tolerated(&self, tolerations: &[Toleration]) -> HostSet {
        let (lots, mut set) = (self.by_taints(), self.none());
        let untainted = lots.partition_point(|(taints, _)| taints.is_empty());
        let tainted = &lots[untainted..];
        // A lot is tolerated only if its first taint is, and lots are in order of that.
        let candidates = tolerations.iter().flat_map(|toleration| {
            let order = |taints: &[Taint]| toleration.compare_with(&taints[0]);
            let from = tainted.partition_point(|(taints, _)| order(taints).is_gt());
            tainted[from..].iter().take_while(move |(taints, _)| order(taints).is_eq())
        });
        for (taints, hosts) in lots[..untainted].iter().chain(candidates) {
            if !taints.iter().any(|taint| taint.repels(tolerations)) {
                hosts.add_to(&mut set);
            }
        }
        set
    }

    fn by_taints(&self) -> &[(Vec<Taint>, Members)] {
        self.by_taints.get_or_init(|| {
            let hosts = self.hosts.iter().map(Host::repelling_taints).zip(0..).sorted().collect_vec();
            let lots = hosts.chunk_by(|a, b| a.0 == b.0);
            lots.map(|lot| {
                (lot[0].0.clone(), Members::new(lot.iter().map(|(_, at)| *at).collect(), hosts.len()))
            })
            .collect()
        })
    }
}

fn complement(mut set: HostSet) -> HostSet {
    set.toggle_range(..);
    set
}
