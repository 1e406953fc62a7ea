//! Nodes that take time to start, and a scheduler that gives them tasks in order of arrival. A task
//! that fits nowhere does not hold up those behind it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::workload::{MOST_NODES, Workload, fullness};
use crate::core::input::NodeState;
use crate::core::time::Timestamp;
use crate::simulate::settings::Scheduler;

/// Tasks and nodes are known by their index. A task that is moved ends, and comes again.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Happening {
    Waits { task: usize },
    Runs { task: usize, node: usize },
    Ends { task: usize },
    Node { node: usize, state: NodeState },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Ready { node: usize },
    Ends { task: usize },
}

pub(crate) struct Node {
    pub group: usize,
    pub state: NodeState,
    pub room: Vec<f64>,
    pub tasks: BTreeSet<usize>,
    fullness: f64,
}

pub(crate) struct Cluster<'a> {
    pub workload: &'a Workload,
    scheduler: Scheduler,
    pub nodes: Vec<Node>,
    /// The nodes that are not gone.
    pub live: BTreeSet<usize>,
    /// How many of those each group has.
    pub sizes: Vec<u32>,
    pub pending: Vec<usize>,
    pub totals: Totals,
    /// The node of each task that has arrived, while it has one.
    places: Vec<Option<usize>>,
    events: BinaryHeap<Reverse<(Timestamp, Event)>>,
    news: Vec<Happening>,
}

#[derive(Default)]
pub(crate) struct Totals {
    pub ready: u32,
    /// Nodes that have a task.
    pub occupied: u32,
    /// The sum of every node's fullness.
    pub filled: f64,
    /// Tasks that lost their node to a scale-in.
    pub moved: usize,
    ended: usize,
    last_end: Timestamp,
}

impl<'a> Cluster<'a> {
    pub(crate) fn new(workload: &'a Workload, scheduler: Scheduler) -> Self {
        let (nodes, live, pending, totals, places, events, news) = Default::default();
        let sizes = vec![0; workload.groups.len()];
        let mut cluster =
            Self { workload, scheduler, nodes, live, sizes, pending, totals, places, events, news };
        for (index, group) in workload.groups.iter().enumerate() {
            (0..group.initial).for_each(|_| cluster.add_node(index, workload.start));
        }
        // These were not seen to start, so they teach nothing about start-up time.
        cluster.news.clear();
        cluster
    }

    pub(crate) fn next_event(&self) -> Timestamp {
        let arrival =
            self.workload.jobs.get(self.places.len()).map_or(Timestamp::NEVER, |job| job.task.arrival);
        self.events.peek().map_or(arrival, |Reverse((time, _))| arrival.min(*time))
    }

    /// When the last task of all ended, once it has.
    pub(crate) fn idle_since(&self) -> Option<Timestamp> {
        (self.totals.ended == self.workload.jobs.len()).then_some(self.totals.last_end)
    }

    pub(crate) fn take_news(&mut self) -> Vec<Happening> {
        std::mem::take(&mut self.news)
    }

    pub(crate) fn advance(&mut self, now: Timestamp) {
        // Tasks that already wait can only fit where room has just opened.
        let mut opened = BTreeSet::new();
        while let Some(&Reverse((_, event))) = self.events.peek().filter(|Reverse((time, _))| *time <= now) {
            self.events.pop();
            match event {
                Event::Ready { node } if self.nodes[node].state == NodeState::Starting => {
                    self.enter(node, NodeState::Ready);
                    opened.insert(node);
                }
                Event::Ready { .. } => {}
                Event::Ends { task } => {
                    opened.extend(self.end(task));
                    (self.totals.ended, self.totals.last_end) = (self.totals.ended + 1, now);
                }
            }
        }
        if !opened.is_empty() {
            let mut pending = std::mem::take(&mut self.pending);
            pending
                .retain(|&task| self.choose(task, &opened).map(|node| self.start(task, node, now)).is_none());
            self.pending = pending;
        }
        while let Some(job) = self.workload.jobs.get(self.places.len()).filter(|job| job.task.arrival <= now)
        {
            let task = self.places.len();
            self.places.push(None);
            if job.is_movable() {
                self.events.push(Reverse((now + job.task.duration, Event::Ends { task })));
            }
            self.submit(task, now);
        }
    }

    /// Shrinking takes the nodes in `remove`, then the newest empty ones. A node with a task that
    /// cannot move always stays.
    pub(crate) fn resize(&mut self, group: usize, to: u32, remove: &[usize], now: Timestamp) {
        for _ in self.sizes[group]..to.min(MOST_NODES) {
            self.add_node(group, now + self.workload.groups[group].startup);
        }
        let empty = self.live.iter().rev().filter(|node| self.nodes[**node].tasks.is_empty());
        let mut evicted = Vec::new();
        for node in remove.iter().chain(empty).copied().collect::<Vec<_>>() {
            let Node { group: own, tasks, .. } = &self.nodes[node];
            let can_go = *own == group && tasks.iter().all(|task| self.workload.jobs[*task].is_movable());
            if self.sizes[group] > to && can_go && self.live.remove(&node) {
                for task in tasks.clone() {
                    self.end(task);
                    evicted.push(task);
                }
                self.sizes[group] -= 1;
                self.enter(node, NodeState::Gone);
            }
        }
        self.totals.moved += evicted.len();
        evicted.into_iter().for_each(|task| self.submit(task, now));
    }

    fn add_node(&mut self, group: usize, ready_at: Timestamp) {
        let (node, room) = (self.nodes.len(), self.workload.groups[group].capacity.clone());
        self.nodes.push(Node {
            group,
            state: NodeState::Starting,
            room,
            tasks: BTreeSet::new(),
            fullness: 0.0,
        });
        self.live.insert(node);
        self.sizes[group] += 1;
        self.events.push(Reverse((ready_at, Event::Ready { node })));
        self.enter(node, NodeState::Starting);
    }

    fn enter(&mut self, node: usize, state: NodeState) {
        let before = std::mem::replace(&mut self.nodes[node].state, state);
        self.totals.ready += u32::from(state == NodeState::Ready);
        self.totals.ready -= u32::from(before == NodeState::Ready);
        self.news.push(Happening::Node { node, state });
    }

    fn submit(&mut self, task: usize, now: Timestamp) {
        if let Some(node) = self.choose(task, &self.live) {
            self.start(task, node, now);
        } else {
            self.pending.push(task);
            self.news.push(Happening::Waits { task });
        }
    }

    fn choose(&self, task: usize, among: &BTreeSet<usize>) -> Option<usize> {
        let has_room = |node: &Node| {
            node.state == NodeState::Ready && self.workload.jobs[task].fits(node.group, &node.room)
        };
        let sign = if self.scheduler == Scheduler::Pack { -1.0 } else { 1.0 };
        let rank = |node: &usize| sign * self.nodes[*node].fullness;
        among
            .iter()
            .copied()
            .filter(|node| has_room(&self.nodes[*node]))
            .min_by(|a, b| rank(a).total_cmp(&rank(b)))
    }

    fn start(&mut self, task: usize, node: usize, now: Timestamp) {
        let job = &self.workload.jobs[task];
        if !job.is_movable() {
            self.events.push(Reverse((now + job.task.duration, Event::Ends { task })));
        }
        self.totals.occupied += u32::from(self.nodes[node].tasks.is_empty());
        self.nodes[node].tasks.insert(task);
        self.places[task] = Some(node);
        self.take_room(node, &job.needs, 1.0);
        self.news.push(Happening::Runs { task, node });
    }

    /// Returns the node that it leaves.
    fn end(&mut self, task: usize) -> Option<usize> {
        self.news.push(Happening::Ends { task });
        let Some(node) = self.places[task].take() else {
            self.pending.retain(|waiting| *waiting != task);
            return None;
        };
        self.nodes[node].tasks.remove(&task);
        self.totals.occupied -= u32::from(self.nodes[node].tasks.is_empty());
        self.take_room(node, &self.workload.jobs[task].needs, -1.0);
        Some(node)
    }

    fn take_room(&mut self, node: usize, needs: &[f64], sign: f64) {
        let node = &mut self.nodes[node];
        let capacity = &self.workload.groups[node.group].capacity;
        for ((room, need), all) in node.room.iter_mut().zip(needs).zip(capacity) {
            // An empty node starts afresh, so that rounding does not build up.
            *room = if node.tasks.is_empty() { *all } else { (*room - sign * need).max(0.0) };
        }
        let full = fullness(capacity.iter().zip(&node.room).map(|(all, room)| all - room), capacity);
        self.totals.filled += full - std::mem::replace(&mut node.fullness, full);
    }
}
