//! How many selected tasks each domain holds. A count is made when a rule first needs it, from the
//! tasks that run, and then catches up with the plan's moves each time that it is read.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::hosts::{Column, HostIndex, HostSet, is_per_node};
use super::selector::{Avoided, Profile, Selector, Token};
use super::task::Shape;
use crate::core::constraints::Constraints;
use crate::core::name::{Name, Text};

/// The tasks that are on hosts before the plan moves any, like ones together.
#[derive(Debug, Default)]
pub(super) struct Residents {
    /// Each with the host of each of its tasks.
    profiles: Vec<(Arc<Profile>, Vec<usize>)>,
    by_token: HashMap<Token, Vec<usize>>,
    by_host: Vec<Vec<usize>>,
    pub avoided: Avoided,
}

/// Finds a task's profile by the address of its constraints, which like tasks mostly share.
#[derive(Default)]
pub(super) struct ResidentsBuilder<'a> {
    residents: Residents,
    by_address: HashMap<(&'a Name, Option<*const Constraints>), usize>,
    by_value: HashMap<(&'a Name, &'a Constraints), usize>,
}

impl<'a> ResidentsBuilder<'a> {
    pub(super) fn add(&mut self, host: usize, target: &'a Name, shape: &'a Shape) {
        let residents = &mut self.residents;
        let address = shape.constraints.as_ref().map(Arc::as_ptr);
        let profile = *self.by_address.entry((target, address)).or_insert_with(|| {
            let new = || residents.add_profile(Profile::new(Some(target), shape));
            *self.by_value.entry((target, shape.constraints())).or_insert_with(new)
        });
        residents.profiles[profile].1.push(host);
        residents.by_host.resize(residents.by_host.len().max(host + 1), Vec::new());
        residents.by_host[host].push(profile);
    }

    pub(super) fn finish(self) -> Residents {
        self.residents
    }
}

impl Residents {
    fn add_profile(&mut self, profile: Profile) -> usize {
        let at = self.profiles.len();
        profile.tokens.iter().for_each(|token| self.by_token.entry(*token).or_default().push(at));
        self.avoided.add_terms_of(&profile);
        self.profiles.push((profile.into(), Vec::new()));
        at
    }

    pub(super) fn on(&self, host: usize) -> impl Iterator<Item = &Arc<Profile>> {
        self.by_host.get(host).into_iter().flatten().map(|profile| &self.profiles[*profile].0)
    }

    /// The host of each selected task.
    fn selected_by(&self, selector: &Selector) -> impl Iterator<Item = usize> {
        let candidates =
            selector.tokens().into_iter().filter_map(|token| self.by_token.get(&token)).flatten();
        let selected =
            candidates.map(|at| &self.profiles[*at]).filter(|(profile, _)| selector.selects(profile));
        selected.flat_map(|(_, hosts)| hosts.iter().copied())
    }
}

/// What a plan has put on hosts and taken off them, in order.
#[derive(Clone, Debug, Default)]
pub(super) struct Moves {
    all: Vec<Move>,
    by_token: HashMap<Token, Vec<usize>>,
}

#[derive(Clone, Debug)]
struct Move {
    profile: Arc<Profile>,
    host: usize,
    tasks: i64,
}

impl Moves {
    pub(super) fn push(&mut self, profile: &Arc<Profile>, host: usize, tasks: i64) {
        profile.tokens.iter().for_each(|token| self.by_token.entry(*token).or_default().push(self.all.len()));
        self.all.push(Move { profile: profile.clone(), host, tasks });
    }
}

/// What is counted, and where.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Scope {
    pub selector: Selector,
    pub key: Text,
    pub purpose: Purpose,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    Limit,
    Affinity,
    /// Only tasks on these hosts count.
    Spread(Arc<HostSet>),
}

#[derive(Clone, Debug)]
pub(super) struct Counter {
    scope: Arc<Scope>,
    pub column: Arc<Column>,

    /// For spread: the domains that exist, with or without a task.
    domains: Arc<HashSet<usize>>,
    /// With no zeros.
    tasks: HashMap<usize, u64>,
    /// Where each host is a domain: those that hold a task.
    occupied_hosts: Option<HostSet>,
    /// How many domains hold each number of tasks.
    histogram: BTreeMap<u64, usize>,
    /// Domains that exist only as the plan has put tasks on a template there.
    planned_domains: usize,
    /// For each of the selector's tokens, the moves that have been counted.
    cursors: Vec<(Token, usize)>,
}

impl Counter {
    pub(super) fn new(
        scope: Arc<Scope>,
        domains: Arc<HashSet<usize>>,
        index: &HostIndex,
        residents: &Residents,
    ) -> Self {
        let mut counter = Self {
            column: index.column(&scope.key),

            domains,
            tasks: HashMap::default(),
            occupied_hosts: is_per_node(&scope.key).then(HostSet::new),
            histogram: BTreeMap::new(),
            planned_domains: 0,
            cursors: scope.selector.tokens().into_iter().map(|token| (token, 0)).collect(),
            scope: scope.clone(),
        };
        // A template's residents are the daemons of a node that is not there yet. They bear only on that node.
        let daemons_count = match scope.purpose {
            Purpose::Limit | Purpose::Affinity => counter.is_per_node(),
            Purpose::Spread(_) => false,
        };
        for host in residents.selected_by(&scope.selector) {
            if daemons_count || index.hosts[host].template_of.is_none() {
                counter.add(host, 1);
            }
        }
        counter
    }

    pub(super) fn catch_up(&mut self, moves: &Moves, index: &HostIndex) {
        // A template stands for many nodes, among which the packer keeps tasks apart.
        let templates_count = !self.is_per_node() || matches!(self.scope.purpose, Purpose::Affinity);
        for at in 0..self.cursors.len() {
            let (token, counted) = self.cursors[at];
            let Some(listed) = moves.by_token.get(&token) else { continue };
            self.cursors[at].1 = listed.len();
            for Move { profile, host, tasks } in listed[counted..].iter().map(|at| &moves.all[*at]) {
                if (templates_count || index.hosts[*host].template_of.is_none())
                    && self.scope.selector.selects(profile)
                {
                    self.add(*host, *tasks);
                }
            }
        }
    }

    fn add(&mut self, host: usize, tasks: i64) {
        let Some(domain) = self.column.domain_of(host) else { return };
        if matches!(&self.scope.purpose, Purpose::Spread(eligible) if !eligible.contains(host)) {
            return;
        }
        let before = self.tasks.remove(&domain).unwrap_or(0);
        let after = before.saturating_add_signed(tasks);
        if after > 0 {
            self.tasks.insert(domain, after);
        }
        if let Some(occupied) = &mut self.occupied_hosts {
            occupied.grow(host + 1);
            occupied.set(host, after > 0);
        }
        if matches!(self.scope.purpose, Purpose::Spread(_)) {
            self.move_in_histogram(before, after);
            if !self.domains.contains(&domain) {
                self.planned_domains =
                    self.planned_domains + usize::from(after > 0) - usize::from(before > 0);
            }
        }
    }

    fn move_in_histogram(&mut self, from: u64, to: u64) {
        match self.histogram.get_mut(&from) {
            Some(1) => drop(self.histogram.remove(&from)),
            Some(domains) => *domains -= 1,
            None => {}
        }
        if to > 0 {
            *self.histogram.entry(to).or_default() += 1;
        }
    }

    fn is_per_node(&self) -> bool {
        self.occupied_hosts.is_some()
    }

    /// `None` unless each host is a domain.
    pub(super) fn occupied_hosts(&self) -> Option<&HostSet> {
        self.occupied_hosts.as_ref()
    }

    pub(super) fn tasks_in(&self, domain: usize) -> u64 {
        self.tasks.get(&domain).copied().unwrap_or(0)
    }

    /// The domains that hold a task, in no order.
    pub(super) fn occupied(&self) -> impl ExactSizeIterator<Item = usize> {
        self.tasks.keys().copied()
    }

    /// For spread: how many domains there are, were these hosts closed and empty. Only where each
    /// host is a domain: to count a zone out would let scale-in fold all zones into one.
    pub(super) fn domains_without(&self, closed: Option<&HostSet>) -> usize {
        let gone = match (&self.scope.purpose, closed) {
            (Purpose::Spread(eligible), Some(closed)) if self.is_per_node() => {
                eligible.intersection_count(closed)
            }
            _ => 0,
        };
        (self.domains.len() + self.planned_domains).saturating_sub(gone)
    }

    /// For spread: the tasks in the emptiest of so many domains.
    pub(super) fn least(&self, domains: usize) -> u64 {
        let has_empty = self.tasks.len() < domains;
        self.histogram.keys().next().copied().filter(|_| !has_empty).unwrap_or(0)
    }
}
