//! A model of Karpenter's rule, with its defaults: `WhenEmptyOrUnderutilized`, no `consolidateAfter`,
//! and a budget of 10% of the nodes. Batch tasks are not safe to evict, as for the core.

use itertools::Itertools;

use super::autoscaler::{first_fit, rooms};
use super::cluster::{Cluster, Happening};
use super::workload::Job;
use super::{Controller, Order};
use crate::core::input::NodeState;
use crate::core::time::{Span, Timestamp};

/// How long pending tasks are gathered before nodes are ordered for them.
const BATCH: Span = Span::seconds(1);
const SCAN_INTERVAL: Span = Span::seconds(10);
/// After this a disruption is checked again, and carried out if it still holds.
const VALIDATION: Span = Span::seconds(15);
/// One node in this many may be disrupted at a time, rounded up.
const BUDGET_PARTS: usize = 10;

/// Nodes to remove, and the group of the one node that replaces them.
#[derive(PartialEq)]
struct Disruption {
    nodes: Vec<usize>,
    replacement: Option<usize>,
}

enum Stage {
    Scanning,
    Validating(Disruption),
    /// The `old` nodes go once `new` is ready.
    Replacing {
        old: Vec<usize>,
        new: usize,
    },
}

pub(crate) struct Karpenter {
    provisions_at: Timestamp,
    scans_at: Timestamp,
    stage: Stage,
}

/// The cheapest group that can have another node beside `sizes`, and whose node holds all of `jobs`.
fn cheapest_holder(jobs: &[&Job], sizes: &[u32], cluster: &Cluster<'_>) -> Option<usize> {
    let groups = &cluster.workload.groups;
    let holds = |group: &usize| {
        let mut room = (*group, groups[*group].capacity.clone());
        sizes[*group] < groups[*group].max && jobs.iter().all(|job| first_fit(job, [&mut room]))
    };
    (0..groups.len()).filter(holds).min_by(|a, b| groups[*a].cost.total_cmp(&groups[*b].cost))
}

fn largest_first<'a, 'b>(tasks: impl Iterator<Item = &'b usize>, cluster: &Cluster<'a>) -> Vec<&'a Job> {
    let workload = cluster.workload;
    let jobs = tasks.map(|task| &workload.jobs[*task]);
    jobs.sorted_by_key(|job| ["cpu", "memory"].map(|name| job.task.resources.get(name).to_bits()))
        .rev()
        .collect()
}

/// A task joins the new node with the fewest tasks that some group could still be.
fn provision(cluster: &Cluster<'_>) -> Vec<Order> {
    let mut on_the_way = rooms(cluster, NodeState::Starting);
    let (mut sizes, mut claims) = (cluster.sizes.clone(), Vec::<(usize, Vec<&Job>)>::new());
    for job in largest_first(cluster.pending.iter(), cluster) {
        if first_fit(job, on_the_way.values_mut()) {
            continue;
        }
        claims.sort_by_key(|(_, jobs)| jobs.len());
        let has_joined = claims.iter_mut().any(|(group, jobs)| {
            jobs.push(job);
            sizes[*group] -= 1;
            let holder = cheapest_holder(jobs, &sizes, cluster);
            match holder {
                Some(holder) => *group = holder,
                None => _ = jobs.pop(),
            }
            sizes[*group] += 1;
            holder.is_some()
        });
        if !has_joined && let Some(group) = cheapest_holder(&[job], &sizes, cluster) {
            sizes[group] += 1;
            claims.push((group, vec![job]));
        }
    }
    let grown = sizes.into_iter().enumerate().filter(|(group, size)| *size > cluster.sizes[*group]);
    grown.map(|(group, to)| Order { group, to, remove: Vec::new(), reason: String::new() }).collect()
}

/// `None` unless the tasks of `nodes` fit on the other ready nodes, and at most one new node that costs less.
fn disruption_of(nodes: &[usize], cluster: &Cluster<'_>) -> Option<Disruption> {
    let (groups, mut staying, mut sizes) =
        (&cluster.workload.groups, rooms(cluster, NodeState::Ready), cluster.sizes.clone());
    let mut cost = 0.0;
    for node in nodes {
        let (group, _) = staying.remove(node)?;
        sizes[group] = sizes[group].checked_sub(1).filter(|size| *size >= groups[group].min)?;
        cost += groups[group].cost;
    }
    let mut jobs = largest_first(nodes.iter().flat_map(|node| &cluster.nodes[*node].tasks), cluster);
    if !jobs.iter().all(|job| job.is_movable()) {
        return None;
    }
    jobs.retain(|job| !first_fit(job, staying.values_mut()));
    let replacement = if jobs.is_empty() {
        None
    } else {
        let is_another = |group: &usize| sizes[*group] == cluster.sizes[*group] && groups[*group].cost < cost;
        Some(cheapest_holder(&jobs, &cluster.sizes, cluster).filter(is_another)?)
    };
    Some(Disruption { nodes: nodes.to_vec(), replacement })
}

/// Empty nodes, or else the longest run of those with the fewest tasks, or else any one.
fn consolidation(cluster: &Cluster<'_>) -> Option<Disruption> {
    let tasks = |node: &usize| &cluster.nodes[*node].tasks;
    let ready = cluster.live.iter().copied().filter(|node| cluster.nodes[*node].state == NodeState::Ready);
    let movable =
        ready.filter(|node| tasks(node).iter().all(|task| cluster.workload.jobs[*task].is_movable()));
    let mut above_min = cluster
        .sizes
        .iter()
        .zip(&cluster.workload.groups)
        .map(|(size, group)| size.saturating_sub(group.min))
        .collect_vec();
    let ranked = movable.sorted_by_key(|node| tasks(node).len()).filter(|node| {
        let left = &mut above_min[cluster.nodes[*node].group];
        left.checked_sub(1).map(|fewer| *left = fewer).is_some()
    });
    let ranked = ranked.collect_vec();
    let empty = ranked.partition_point(|node| tasks(node).is_empty());
    let budget = (cluster.totals.ready as usize).div_ceil(BUDGET_PARTS);
    let longest = budget.min(if empty > 0 { empty } else { ranked.len() });
    let runs = (2..=longest).rev().map(|length| &ranked[..length]);
    runs.chain(ranked.chunks(1)).find_map(|nodes| disruption_of(nodes, cluster))
}

fn removal(nodes: &[usize], cluster: &Cluster<'_>) -> Vec<Order> {
    let by_group = nodes.iter().copied().into_group_map_by(|node| cluster.nodes[*node].group);
    let order = |(group, remove): (usize, Vec<usize>)| Order {
        group,
        to: cluster.sizes[group] - remove.len() as u32,
        remove,
        reason: String::new(),
    };
    by_group.into_iter().sorted().map(order).collect()
}

impl Karpenter {
    pub(crate) fn new(start: Timestamp) -> Self {
        Self { provisions_at: Timestamp::NEVER, scans_at: start, stage: Stage::Scanning }
    }

    fn disrupt(&mut self, cluster: &Cluster<'_>, now: Timestamp) -> Vec<Order> {
        self.scans_at = now + SCAN_INTERVAL;
        match std::mem::replace(&mut self.stage, Stage::Scanning) {
            Stage::Scanning => match consolidation(cluster) {
                Some(found) => (self.stage, self.scans_at) = (Stage::Validating(found), now + VALIDATION),
                // Nothing will be found until something happens.
                None => self.scans_at = Timestamp::NEVER,
            },
            Stage::Validating(found) if disruption_of(&found.nodes, cluster).as_ref() != Some(&found) => {}
            Stage::Validating(Disruption { nodes, replacement: None }) => return removal(&nodes, cluster),
            Stage::Validating(Disruption { nodes, replacement: Some(group) }) => {
                self.stage = Stage::Replacing { old: nodes, new: cluster.nodes.len() };
                return vec![Order {
                    group,
                    to: cluster.sizes[group] + 1,
                    remove: Vec::new(),
                    reason: String::new(),
                }];
            }
            Stage::Replacing { old, new }
                if cluster.nodes.get(new).is_some_and(|node| node.state == NodeState::Starting) =>
            {
                self.stage = Stage::Replacing { old, new };
            }
            Stage::Replacing { mut old, .. } => {
                // The old nodes were not cordoned, so batch tasks may have come to them.
                old.retain(|node| {
                    cluster.nodes[*node].tasks.iter().all(|task| cluster.workload.jobs[*task].is_movable())
                });
                return removal(&old, cluster);
            }
        }
        Vec::new()
    }
}

impl Controller for Karpenter {
    fn wakes_at(&self) -> Timestamp {
        self.provisions_at.min(self.scans_at)
    }

    fn act(&mut self, cluster: &Cluster<'_>, news: &[Happening], now: Timestamp) -> Vec<Order> {
        if !news.is_empty() && self.scans_at == Timestamp::NEVER {
            self.scans_at = now + SCAN_INTERVAL;
        }
        if !news.is_empty() && !cluster.pending.is_empty() {
            self.provisions_at = self.provisions_at.min(now + BATCH);
        }
        if now >= self.provisions_at {
            self.provisions_at = Timestamp::NEVER;
            let orders = provision(cluster);
            if !orders.is_empty() {
                return orders;
            }
        }
        if now >= self.scans_at { self.disrupt(cluster, now) } else { Vec::new() }
    }
}
