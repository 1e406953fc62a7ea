//! A model of cluster-autoscaler's rule, with its default flags. Tasks are not safe to evict, as
//! for the core, so only an empty node is unneeded.

use itertools::Itertools;

use super::cluster::{Cluster, Happening};
use super::workload::{Group, Workload, fits};
use super::{Controller, Order};
use crate::core::input::NodeState;
use crate::core::time::{Span, Timestamp};

/// The default of both `scale-down-unneeded-time` and `scale-down-delay-after-add`.
pub const UNNEEDED_TIME: Span = Span::minutes(10);
const SCAN_INTERVAL: Span = Span::seconds(10);
const MOST_ADDED: u32 = 1000;
const MOST_REMOVED: usize = 10;

pub struct ClusterAutoscaler {
    unneeded: Span,
    next_scan: Timestamp,
    added_at: Timestamp,
    /// Where `cpu` and `memory` are among the resources: all that ordering and waste look at.
    weighed: Vec<usize>,
}

/// Puts `needs` into the first of `rooms` that it fits, and says whether there was one.
fn first_fit(needs: &[f64], rooms: &mut [Vec<f64>]) -> bool {
    let room = rooms.iter_mut().find(|room| fits(needs, room));
    room.map(|room| room.iter_mut().zip(needs).for_each(|(room, need)| *room -= need)).is_some()
}

impl ClusterAutoscaler {
    pub fn new(workload: &Workload, unneeded: Span) -> Self {
        let position = |wanted| workload.resources.iter().position(|name| name.as_str() == wanted);
        let weighed = ["cpu", "memory"].into_iter().filter_map(position).collect();
        Self { unneeded, next_scan: workload.start + Span::seconds(5), added_at: Timestamp::EPOCH, weighed }
    }

    /// The least-waste expander: one group a scan.
    fn scale_up(&self, cluster: &Cluster<'_>) -> Option<Order> {
        let on_the_way = cluster
            .live
            .iter()
            .map(|node| &cluster.nodes[*node])
            .filter(|node| node.state == NodeState::Starting);
        let mut rooms: Vec<_> = on_the_way.map(|node| node.room.clone()).collect();
        let needs = cluster.pending.iter().map(|task| cluster.workload.jobs[*task].needs.as_slice());
        let unschedulable: Vec<_> = needs.filter(|needs| !first_fit(needs, &mut rooms)).collect();
        let options = cluster.workload.groups.iter().zip(&cluster.sizes).enumerate().filter_map(
            |(index, (group, size))| {
                let rooms =
                    self.estimate(&unschedulable, group, group.max.saturating_sub(*size).min(MOST_ADDED));
                let idle = |&resource: &usize| {
                    rooms.iter().map(|room| room[resource]).sum::<f64>()
                        / (group.capacity[resource] * rooms.len() as f64)
                };
                let waste: Vec<f64> = self.weighed.iter().map(idle).collect();
                (!rooms.is_empty()).then_some((waste, index, size + rooms.len() as u32))
            },
        );
        let (_, group, to) =
            options.min_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal))?;
        Some(Order { group, to, remove: Vec::new(), reason: String::new() })
    }

    /// First-fit decreasing on new nodes of one group. Returns the room left on each.
    fn estimate(&self, tasks: &[&[f64]], group: &Group, most: u32) -> Vec<Vec<f64>> {
        let size = |needs: &[f64]| {
            self.weighed.iter().map(|&resource| needs[resource] / group.capacity[resource]).sum::<f64>()
        };
        let mut rooms = Vec::new();
        for needs in tasks
            .iter()
            .filter(|needs| fits(needs, &group.capacity))
            .sorted_by(|a, b| size(b).total_cmp(&size(a)))
        {
            if !first_fit(needs, &mut rooms) && rooms.len() < most as usize {
                rooms.push(group.capacity.iter().zip(*needs).map(|(all, need)| all - need).collect());
            }
        }
        rooms
    }

    fn scale_down(&self, cluster: &Cluster<'_>, now: Timestamp) -> Vec<Order> {
        let mut orders: Vec<Order> = Vec::new();
        let unneeded =
            cluster.live.iter().map(|index| (*index, &cluster.nodes[*index])).filter(|(_, node)| {
                node.state == NodeState::Ready && node.tasks == 0 && node.empty_since + self.unneeded <= now
            });
        let mut sizes = cluster.sizes.clone();
        let above_min = unneeded.filter(|(_, node)| {
            let spare = sizes[node.group] > cluster.workload.groups[node.group].min;
            sizes[node.group] -= u32::from(spare);
            spare
        });
        for (group, nodes) in &above_min
            .take(MOST_REMOVED)
            .sorted_by_key(|(_, node)| node.group)
            .chunk_by(|(_, node)| node.group)
        {
            let remove: Vec<_> = nodes.map(|(index, _)| index).collect();
            orders.push(Order {
                group,
                to: cluster.sizes[group] - remove.len() as u32,
                remove,
                reason: String::new(),
            });
        }
        orders
    }
}

impl Controller for ClusterAutoscaler {
    fn wakes_at(&self) -> Timestamp {
        self.next_scan
    }

    fn act(&mut self, cluster: &Cluster<'_>, _: &[Happening], now: Timestamp) -> Vec<Order> {
        if now < self.next_scan {
            return Vec::new();
        }
        self.next_scan = now + SCAN_INTERVAL;
        if !cluster.pending.is_empty()
            && let Some(order) = self.scale_up(cluster)
        {
            self.added_at = now;
            return vec![order];
        }
        if now < self.added_at + self.unneeded { Vec::new() } else { self.scale_down(cluster, now) }
    }
}
