//! "May this task go on that node?", but for room: the one place where that is decided. It sees the
//! whole pool, with the moves that a plan has made so far, and the templates of nodes not yet bought.

use std::sync::{Arc, Mutex, OnceLock};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::counts::{Counter, Moves, Purpose, Residents, ResidentsBuilder, Scope};
use super::filter::{self, Filter};
use super::hosts::{FEW, HostIndex, HostSet, is_per_node};
use super::lock;
use super::nodes::Cluster;
use super::rule::{Rule, Skew, Test};
use super::selector::{Avoided, Profile, Selectors};
use super::task::Shape;
use super::template::Templates;
use crate::core::name::{Name, Text};

/// Shapes whose rules are kept ready. Beyond this they are all made again as they are needed.
const KEPT_SHAPES: usize = 1024;

/// What no plan changes. Hosts are the cluster's nodes and then the templates.
#[derive(Debug)]
pub(super) struct PoolIndex {
    pub cluster: Arc<dyn Cluster>,
    pub templates: Arc<Templates>,
    /// By group: whether it has nodes on order, whose domains are about to exist.
    on_order: Vec<bool>,
    index: OnceLock<HostIndex>,
    residents: OnceLock<Residents>,
    domains: Mutex<HashMap<(Text, Arc<HostSet>), Domains>>,
}

type Domains = Arc<HashSet<usize>>;

impl PoolIndex {
    pub(super) fn new(cluster: Arc<dyn Cluster>, templates: Arc<Templates>, on_order: Vec<bool>) -> Self {
        let (index, residents, domains) = Default::default();
        Self { cluster, templates, on_order, index, residents, domains }
    }

    pub(super) fn index(&self) -> &HostIndex {
        let hosts =
            || self.cluster.hosts().into_iter().chain(self.templates.hosts().iter().cloned()).collect();
        self.index.get_or_init(|| HostIndex::new(hosts()))
    }

    pub(super) fn first_template(&self) -> usize {
        self.index().hosts.len() - self.templates.hosts().len()
    }

    /// Each template's host and group.
    pub(super) fn template_hosts(&self) -> impl Iterator<Item = (usize, usize)> {
        (self.first_template()..).zip(self.templates.hosts().iter().filter_map(|host| host.template_of))
    }

    fn residents(&self) -> &Residents {
        self.residents.get_or_init(|| {
            let (mut residents, first) = (ResidentsBuilder::default(), self.first_template());
            for host in 0..first {
                self.cluster.visit_tasks(host, &mut |target, shape| residents.add(host, target, shape));
            }
            for (template, target, shape) in self.templates.daemons() {
                residents.add(first + template, target, shape);
            }
            residents.finish()
        })
    }

    fn domains(&self, key: &Text, eligible: &Arc<HostSet>) -> Domains {
        let find = || {
            let (index, column) = (self.index(), self.index().column(key));
            let exists = |host: &usize| {
                index.hosts[*host].template_of.is_none_or(|group| self.on_order[group] && !is_per_node(key))
            };
            Arc::new(eligible.ones().filter(exists).filter_map(|host| column.domain_of(host)).collect())
        };
        lock(&self.domains).entry((key.clone(), eligible.clone())).or_insert_with(find).clone()
    }
}

/// A shape's rules, ready to test hosts with.
#[derive(Debug)]
pub(super) struct Rules {
    /// Keeps alive the addresses by which it is found.
    _shape: Shape,
    pub profile: Arc<Profile>,
    /// The hosts that pass its filters.
    pub suitable: Arc<HostSet>,
    pub checks: Vec<Check>,
}

#[derive(Debug)]
pub(super) struct Check {
    pub rule: Rule,
    counter: usize,
    pub selects_itself: bool,
}

type ShapeAddress = (Option<usize>, Option<usize>, Option<Name>);

#[derive(Clone, Debug)]
pub(super) struct Predicate {
    pub pool: Arc<PoolIndex>,
    moves: Moves,
    /// The hosts whose tasks the plan has evicted.
    drained: Option<HostSet>,
    counters: Vec<Counter>,
    counter_of: HashMap<Arc<Scope>, usize>,
    /// Of the tasks that wait: their anti-affinity, and whom their other rules count, by which key.
    avoided: Avoided,
    watched: Selectors<Text>,
    rules: HashMap<ShapeAddress, Arc<Rules>>,
}

impl Predicate {
    pub(super) fn new(pool: Arc<PoolIndex>) -> Self {
        let (moves, counters, counter_of, avoided, watched, rules) = Default::default();
        Self { pool, moves, drained: None, counters, counter_of, avoided, watched, rules }
    }

    /// Makes known a task that is about to be placed, whose rules bear on those placed before it.
    pub(super) fn expect(&mut self, shape: &Shape) {
        let (profile, known) = (Profile::of_pending(shape), self.avoided.len());
        self.avoided.add_terms_of(&profile);
        if self.avoided.len() > known {
            self.rules.clear();
        }
        for rule in Rule::all_of(shape, &profile) {
            match rule.test {
                Test::FewerThan(_) => {}
                Test::Skew(_) if is_per_node(&rule.key) => {}
                Test::AtLeastOne | Test::Skew(_) => drop(self.watched.insert(rule.selector, rule.key)),
            }
        }
    }

    /// The keys by which it matters, to this task or to one that waits, which new node it gets.
    pub(super) fn decisive_keys(&self, rules: &Rules) -> Vec<Text> {
        let own = rules.checks.iter().map(|check| &check.rule);
        let own = own.filter(|rule| !is_per_node(&rule.key) || matches!(rule.test, Test::AtLeastOne));
        let watched = self.watched.selecting(&rules.profile).map(|(_, key)| key);
        own.map(|rule| &rule.key).chain(watched).sorted().dedup().cloned().collect()
    }

    /// With their counts up to date, as they stay until a move is recorded for other rules.
    pub(super) fn rules_for(&mut self, shape: &Shape) -> Arc<Rules> {
        let address = (
            shape.requires.as_ref().map(|labels| Arc::as_ptr(labels).addr()),
            shape.constraints.as_ref().map(|constraints| Arc::as_ptr(constraints).addr()),
            shape.spread.clone(),
        );
        let rules = self.rules.get(&address).cloned().unwrap_or_else(|| {
            if self.rules.len() == KEPT_SHAPES {
                self.rules.clear();
            }
            let rules = Arc::new(self.compile(shape));
            self.rules.insert(address, rules.clone());
            rules
        });
        self.catch_up(&rules);
        rules
    }

    fn compile(&mut self, shape: &Shape) -> Rules {
        let (pool, profile) = (self.pool.clone(), Profile::of_pending(shape));
        let running = pool.cluster.has_topology_rules().then(|| &pool.residents().avoided);
        let terms = running.into_iter().chain([&self.avoided]).flat_map(|terms| terms.selecting(&profile));
        let imposed = terms.map(|(_, term)| term).unique().map(Rule::imposed_by).collect_vec();
        let checks = Rule::all_of(shape, &profile).into_iter().chain(imposed).map(|rule| Check {
            counter: self.counter_for(&rule, shape),
            selects_itself: rule.selector.selects(&profile),
            rule,
        });
        let checks = checks.collect();
        let suitable = filter::passing_all(Filter::all_of(shape), pool.index()).into();
        Rules { _shape: shape.clone(), profile: profile.into(), suitable, checks }
    }

    fn counter_for(&mut self, rule: &Rule, shape: &Shape) -> usize {
        let (pool, counters) = (&self.pool, &mut self.counters);
        let purpose = match rule.test {
            Test::FewerThan(_) => Purpose::Limit,
            Test::AtLeastOne => Purpose::Affinity,
            Test::Skew(skew) => Purpose::Spread(eligible_for_spread(shape, skew, pool.index()).into()),
        };
        let scope = Scope { selector: rule.selector.clone(), key: rule.key.clone(), purpose };
        *self.counter_of.entry(scope.into()).or_insert_with_key(|scope| {
            let domains = match &scope.purpose {
                Purpose::Spread(eligible) => pool.domains(&scope.key, eligible),
                Purpose::Limit | Purpose::Affinity => Domains::default(),
            };
            counters.push(Counter::new(scope.clone(), domains, pool.index(), pool.residents()));
            counters.len() - 1
        })
    }

    fn catch_up(&mut self, rules: &Rules) {
        for check in &rules.checks {
            self.counters[check.counter].catch_up(&self.moves, self.pool.index());
        }
    }

    /// Notes that tasks went to a host, or with a negative number that they left it.
    pub(super) fn record(&mut self, rules: &Rules, host: usize, tasks: i64) {
        self.moves.push(&rules.profile, host, tasks);
        self.catch_up(rules);
    }

    /// Takes the tasks that run on a host off it, or puts them back.
    pub(super) fn set_drained(&mut self, host: usize, is_drained: bool) {
        let drained = self.drained.get_or_insert_with(|| self.pool.index().none());
        if drained.contains(host) != is_drained {
            drained.set(host, is_drained);
            let tasks = if is_drained { -1 } else { 1 };
            self.pool.residents().on(host).for_each(|profile| self.moves.push(profile, host, tasks));
        }
    }

    pub(super) fn permits(&self, rules: &Rules, host: usize) -> bool {
        rules.suitable.contains(host) && self.failed_check(rules, host).is_none()
    }

    pub(super) fn failed_check<'a>(&self, rules: &'a Rules, host: usize) -> Option<&'a Check> {
        rules.checks.iter().find(|check| !self.passes(rules, check, self.domain(check, host)))
    }

    fn domain(&self, check: &Check, host: usize) -> Option<usize> {
        self.counters[check.counter].column.domain_of(host)
    }

    fn passes(&self, rules: &Rules, check: &Check, domain: Option<usize>) -> bool {
        self.passes_with(rules, check, domain.map(|domain| self.counters[check.counter].tasks_in(domain)))
    }

    /// `tasks` are those selected in the host's domain, and `None` for a host that is in no domain.
    fn passes_with(&self, rules: &Rules, check: &Check, tasks: Option<u64>) -> bool {
        let counter = &self.counters[check.counter];
        match (check.rule.test, tasks) {
            (Test::FewerThan(limit), tasks) => tasks.is_none_or(|tasks| tasks < limit.into()),
            (Test::AtLeastOne | Test::Skew(_), None) => false,
            (Test::AtLeastOne, Some(tasks)) => tasks > 0 || self.may_go_first(rules, check),
            (Test::Skew(skew), Some(tasks)) => {
                tasks + u64::from(check.selects_itself) <= self.floor(counter, skew) + u64::from(skew.max)
            }
        }
    }

    /// Tasks that want to be near each other could otherwise never start.
    fn may_go_first(&self, rules: &Rules, check: &Check) -> bool {
        let mut affinity = rules.checks.iter().filter(|other| matches!(other.rule.test, Test::AtLeastOne));
        check.selects_itself && affinity.all(|other| self.counters[other.counter].occupied().len() == 0)
    }

    /// The count from which skew is measured.
    fn floor(&self, counter: &Counter, skew: Skew) -> u64 {
        let domains = self.domains(counter, skew);
        if domains < skew.min_domains as usize { 0 } else { counter.least(domains) }
    }

    /// A node that is being drained is cordoned, which is a taint. Unless the rule honours taints, the
    /// scheduler still counts it as a domain, and an empty one.
    fn domains(&self, counter: &Counter, skew: Skew) -> usize {
        counter.domains_without(self.drained.as_ref().filter(|_| skew.honors_taints))
    }

    /// The hosts that it may be permitted on, as far as whole domains tell. A search need try no others.
    pub(super) fn candidates(&self, rules: &Rules) -> Arc<HostSet> {
        let mut candidates = rules.suitable.clone();
        for check in &rules.checks {
            let counter = &self.counters[check.counter];
            let (column, occupied) = (&counter.column, counter.occupied());
            let domains = match check.rule.test {
                _ if column.domains.len() <= FEW && !is_per_node(&check.rule.key) => {
                    (0..column.domains.len()).collect()
                }
                Test::AtLeastOne if occupied.len() <= FEW && !self.may_go_first(rules, check) => {
                    occupied.collect_vec()
                }
                Test::AtLeastOne | Test::FewerThan(_) | Test::Skew(_) => continue,
            };
            // Hosts in no domain pass or fail together. List the domains that do otherwise.
            let (passes_without, mut listed) = (self.passes(rules, check, None), self.pool.index().none());
            for domain in domains
                .into_iter()
                .filter(|domain| self.passes(rules, check, Some(*domain)) != passes_without)
            {
                column.domains[domain].1.add_to(&mut listed);
            }
            let candidates = Arc::make_mut(&mut candidates);
            if passes_without {
                candidates.difference_with(&listed)
            } else {
                candidates.intersect_with(&listed)
            }
        }
        candidates
    }

    /// Hosts that refuse it for holding even one selected task, where there are many such. They change
    /// with every placement, so a search skips them and no index is made without them.
    pub(super) fn taken(&self, rules: &Rules) -> HostSet {
        let mut taken = HostSet::new();
        for check in &rules.checks {
            let counter = &self.counters[check.counter];
            if counter.occupied().len() > FEW && !self.passes_with(rules, check, Some(1)) {
                counter.occupied_hosts().into_iter().for_each(|hosts| taken.union_with(hosts));
            }
        }
        taken
    }

    /// The selected tasks in the host's domains, which tells a crowded place from an empty one.
    pub(super) fn crowding(&self, rules: &Rules, host: usize) -> u64 {
        let apart = rules.checks.iter().filter(|check| !matches!(check.rule.test, Test::AtLeastOne));
        apart.filter_map(|check| Some(self.counters[check.counter].tasks_in(self.domain(check, host)?))).sum()
    }

    /// How many of `count` such tasks one new node may take, for their spread among nodes.
    pub(super) fn most_on_a_new_node(&self, rules: &Rules, count: u32) -> Option<u32> {
        let by_node =
            rules.checks.iter().filter(|check| check.selects_itself && is_per_node(&check.rule.key));
        let limits = by_node.filter_map(|check| {
            let Test::Skew(skew) = check.rule.test else { return None };
            let counter = &self.counters[check.counter];
            let domains = self.domains(counter, skew);
            // New nodes fill evenly, so only the nodes that exist hold the floor down.
            let by_skew = (domains > 0).then(|| counter.least(domains) + u64::from(skew.max));
            let lacking = u64::from(skew.min_domains).saturating_sub(domains as u64);
            let by_domains = u64::from(count).checked_div(lacking).map(|each| each.max(skew.max.into()));
            by_skew.into_iter().chain(by_domains).min()
        });
        limits.min().map(|most| u32::try_from(most).unwrap_or(u32::MAX))
    }
}

/// The hosts that count for a spread rule: those with the keys of all the task's spread rules, and
/// that pass the filters which this one honours.
fn eligible_for_spread(shape: &Shape, skew: Skew, index: &HostIndex) -> HostSet {
    let own = shape.constraints();
    let by_affinity = Filter::node_affinity_of(shape).filter(|_| skew.honors_node_affinity);
    let by_taints = skew.honors_taints.then_some(Filter::Taints(&own.tolerations));
    let mut eligible = filter::passing_all(by_affinity.chain(by_taints), index);
    own.topology_spread
        .iter()
        .for_each(|spread| eligible.intersect_with(&index.labelled(&spread.topology_key)));
    eligible
}
