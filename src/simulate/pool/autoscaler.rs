//! A model of cluster-autoscaler's rule, with its default flags. Batch tasks are not safe to
//! evict, as for the core.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::cluster::{Cluster, Happening};
use super::workload::{Job, Workload};
use super::{Controller, Order};
use crate::core::input::NodeState;
use crate::core::time::{Span, Timestamp};

/// The default of both `scale-down-unneeded-time` and `scale-down-delay-after-add`.
pub(crate) const UNNEEDED_TIME: Span = Span::minutes(10);
const SCAN_INTERVAL: Span = Span::seconds(10);
const UTILIZATION_THRESHOLD: f64 = 0.5;
const MOST_ADDED: u32 = 1000;
const MOST_REMOVED: usize = 10;

pub(crate) struct ClusterAutoscaler {
    unneeded_time: Span,
    next_scan: Timestamp,
    added_at: Timestamp,
    /// Where `cpu` and `memory` are among the resources: all that order, waste and utilisation look at.
    weighed: Vec<usize>,
    /// Since when each node has been unneeded.
    unneeded: BTreeMap<usize, Timestamp>,
    has_news: bool,
}

/// A node's group and what is left of it, in a trial placement.
type Room = (usize, Vec<f64>);

/// Puts `job` into the first of `rooms` that it fits, and says whether there was one.
pub(super) fn first_fit<'a>(job: &Job, rooms: impl IntoIterator<Item = &'a mut Room>) -> bool {
    let room = rooms.into_iter().find(|(group, room)| job.fits(*group, room));
    room.map(|(_, room)| room.iter_mut().zip(&job.needs).for_each(|(room, need)| *room -= need)).is_some()
}

/// The room on the nodes in one state, by node.
pub(super) fn rooms(cluster: &Cluster<'_>, state: NodeState) -> BTreeMap<usize, Room> {
    let nodes = cluster.live.iter().map(|index| (*index, &cluster.nodes[*index]));
    nodes
        .filter(|(_, node)| node.state == state)
        .map(|(index, node)| (index, (node.group, node.room.clone())))
        .collect()
}

impl ClusterAutoscaler {
    pub(crate) fn new(workload: &Workload, unneeded_time: Span) -> Self {
        let position = |wanted| workload.resources.iter().position(|name| name.as_str() == wanted);
        let weighed = ["cpu", "memory"].into_iter().filter_map(position).collect();
        // A real timer has a random phase. Half a period gives its mean wait.
        let next_scan = workload.start + Span::from_micros(SCAN_INTERVAL.micros() / 2);
        Self {
            unneeded_time,
            next_scan,
            added_at: Timestamp::EPOCH,
            weighed,
            unneeded: BTreeMap::new(),
            has_news: true,
        }
    }

    /// `amounts` as shares of a node's CPU and memory.
    fn shares(&self, amounts: &[f64], capacity: &[f64]) -> impl Iterator<Item = f64> {
        let present = self.weighed.iter().filter(|resource| capacity[**resource] > 0.0);
        present.map(|&resource| amounts[resource] / capacity[resource])
    }

    /// The least-waste expander: one group a scan.
    fn scale_up(&self, cluster: &Cluster<'_>) -> Option<Order> {
        let mut on_the_way = rooms(cluster, NodeState::Starting);
        let pending = cluster.pending.iter().map(|task| &cluster.workload.jobs[*task]);
        let unschedulable: Vec<_> = pending.filter(|job| !first_fit(job, on_the_way.values_mut())).collect();
        let option = |(index, size): (usize, &u32)| {
            let group = &cluster.workload.groups[index];
            let most = group.max.saturating_sub(*size).min(MOST_ADDED);
            let new = self.estimate(&unschedulable, (index, group.capacity.clone()), most);
            let mean_room =
                |resource| new.iter().map(|(_, room)| room[resource]).sum::<f64>() / new.len() as f64;
            let left: Vec<_> = (0..group.capacity.len()).map(mean_room).collect();
            let waste: Vec<_> = self.shares(&left, &group.capacity).collect();
            (!new.is_empty()).then_some((waste, index, size + new.len() as u32))
        };
        let options = cluster.sizes.iter().enumerate().filter_map(option);
        let (_, group, to) = options.min_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal))?;
        Some(Order { group, to, remove: Vec::new(), reason: String::new() })
    }

    /// First-fit decreasing, on at most `most` copies of `template`.
    fn estimate(&self, jobs: &[&Job], template: Room, most: u32) -> Vec<Room> {
        let size = |job: &Job| self.shares(&job.needs, &template.1).sum::<f64>();
        let fitting = jobs.iter().filter(|job| job.fits(template.0, &template.1));
        let mut new = Vec::new();
        for job in fitting.sorted_by(|a, b| size(b).total_cmp(&size(a))) {
            if !first_fit(job, &mut new) && new.len() < most as usize {
                new.push(template.clone());
                first_fit(job, new.last_mut());
            }
        }
        new
    }

    /// Finds the nodes that are under half full, and whose tasks all have room on nodes that stay.
    fn survey(&mut self, cluster: &Cluster<'_>, now: Timestamp) {
        let (mut staying, before) = (rooms(cluster, NodeState::Ready), std::mem::take(&mut self.unneeded));
        // Those that were unneeded come first, so that the choice is stable.
        let candidates = staying
            .keys()
            .copied()
            .sorted_by_key(|index| (!cluster.nodes[*index].tasks.is_empty(), !before.contains_key(index)));
        for index in candidates {
            let node = &cluster.nodes[index];
            let jobs = || node.tasks.iter().map(|task| &cluster.workload.jobs[*task]);
            let is_light = self
                .shares(&node.room, &cluster.workload.groups[node.group].capacity)
                .all(|free| free > 1.0 - UTILIZATION_THRESHOLD);
            let has_taken_in = staying[&index].1 != node.room;
            if !is_light || has_taken_in || !jobs().all(Job::is_movable) {
                continue;
            }
            let fallback = (!node.tasks.is_empty()).then(|| staying.clone());
            staying.remove(&index);
            if jobs().all(|job| first_fit(job, staying.values_mut())) {
                self.unneeded.insert(index, before.get(&index).copied().unwrap_or(now));
            } else {
                staying = fallback.unwrap_or_default();
            }
        }
    }

    /// Of the nodes that go in one scan, only one may have tasks.
    fn scale_down(&self, cluster: &Cluster<'_>, now: Timestamp) -> Vec<Order> {
        let (mut removals, mut is_draining) = (BTreeMap::<usize, Vec<usize>>::new(), false);
        let due = self.unneeded.iter().filter(|(_, since)| **since + self.unneeded_time <= now);
        let goes = |(index, _): &(&usize, _)| {
            let node = &cluster.nodes[**index];
            let left = cluster.sizes[node.group] - removals.get(&node.group).map_or(0, Vec::len) as u32;
            let goes =
                left > cluster.workload.groups[node.group].min && (node.tasks.is_empty() || !is_draining);
            if goes {
                is_draining |= !node.tasks.is_empty();
                removals.entry(node.group).or_default().push(**index);
            }
            goes
        };
        due.filter(goes).take(MOST_REMOVED).for_each(drop);
        let order = |(group, remove): (usize, Vec<_>)| Order {
            group,
            to: cluster.sizes[group] - remove.len() as u32,
            remove,
            reason: String::new(),
        };
        removals.into_iter().map(order).collect()
    }
}

impl Controller for ClusterAutoscaler {
    fn wakes_at(&self) -> Timestamp {
        self.next_scan
    }

    fn act(&mut self, cluster: &Cluster<'_>, news: &[Happening], now: Timestamp) -> Vec<Order> {
        self.has_news |= !news.is_empty();
        if now < self.next_scan {
            return Vec::new();
        }
        self.next_scan = now + SCAN_INTERVAL;
        if std::mem::take(&mut self.has_news) {
            self.survey(cluster, now);
            if let Some(order) = self.scale_up(cluster) {
                self.added_at = now;
                return vec![order];
            }
        }
        if now < self.added_at + self.unneeded_time { Vec::new() } else { self.scale_down(cluster, now) }
    }
}
