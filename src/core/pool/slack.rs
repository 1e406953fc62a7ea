//! A proof that a pool has room for all that its services want, which one service's new claim
//! updates without a look at the others.
//!
//! It rests on the bound for next-fit packing. Let a task's size be its largest share of any
//! resource of a node. Any two nodes in a row then hold more than 1, so tasks need at most twice
//! the sum of their sizes in nodes, and one more.

use foldhash::HashMap;

use super::budget::Claim;
use super::pool_view::PoolView;
use crate::core::name::Name;
use crate::core::placement::PendingTasks;

/// One node. Sums are whole numbers, so that they do not depend on the order of the updates.
const NODE: u64 = 1 << 20;

#[derive(Debug)]
struct Entry {
    group: usize,
    /// The part of a node that is counted for each task.
    each: u64,
    on_nodes: u32,
    counted: u64,
}

#[derive(Debug)]
pub(crate) struct Slack {
    /// `None` for a service that no group can hold, which takes no room.
    services: HashMap<Name, Option<Entry>>,
    /// By group: the nodes that it may still add, and those that are counted against them.
    room: Vec<u64>,
    counted: Vec<u64>,
}

impl Slack {
    /// `services` gives each one's name, one of its tasks, its tasks that have a node, and its claim.
    pub(super) fn of<'a>(
        view: &PoolView,
        services: impl Iterator<Item = (&'a Name, &'a PendingTasks, u32, Claim)>,
    ) -> Option<Self> {
        let room =
            view.groups.iter().map(|group| u64::from(group.bounds.max.saturating_sub(group.counted)) * NODE);
        let mut slack =
            Self { services: HashMap::default(), room: room.collect(), counted: vec![0; view.groups.len()] };
        for (name, task, on_nodes, claim) in services {
            let feasible = (0..view.groups.len()).filter(|group| task.feasible_groups >> group & 1 == 1);
            let entries = feasible.map(|group| Entry {
                group,
                each: part_of_node(task, &view.groups[group].capacity),
                on_nodes,
                counted: 0,
            });
            slack
                .services
                .insert(name.clone(), entries.max_by_key(|entry| slack.room[entry.group] / entry.each));
            if !slack.admits(name, claim) {
                return None;
            }
        }
        Some(slack)
    }

    /// Counts a service's new claim, and says whether there is still room for all.
    pub(crate) fn admits(&mut self, service: &Name, claim: Claim) -> bool {
        let Some(known) = self.services.get_mut(service) else { return false };
        let Some(entry) = known else { return true };
        let counted = entry.each * u64::from(claim.wanted.saturating_sub(entry.on_nodes));
        let total = &mut self.counted[entry.group];
        *total = *total - std::mem::replace(&mut entry.counted, counted) + counted;
        *total == 0 || *total + NODE <= self.room[entry.group]
    }
}

fn part_of_node(task: &PendingTasks, capacity: &[f64]) -> u64 {
    if task.shape.has_task_rules() {
        return NODE;
    }
    let asked = task.amounts.iter().zip(capacity).filter(|(amount, _)| **amount > 0.0);
    let size = asked.map(|(amount, has)| amount / has).fold(0.0, f64::max);
    ((2.0 * size * NODE as f64).ceil() as u64).clamp(1, NODE)
}
