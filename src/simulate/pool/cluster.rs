//! Nodes that take time to start, and a scheduler that gives them tasks in order of arrival. A task
//! that fits nowhere does not hold up those behind it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::workload::{MOST_NODES, Workload, fits, fullness};
use crate::core::input::NodeState;
use crate::core::time::Timestamp;
use crate::simulate::settings::Scheduler;

/// Tasks and nodes are known by their index.
#[derive(Clone, Copy, Debug)]
pub enum Happening {
    Waits { task: usize },
    Runs { task: usize, node: usize },
    Ends { task: usize },
    Node { node: usize, state: NodeState },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Ready { node: usize },
    Ends { task: usize, node: usize },
}

pub struct Node {
    pub group: usize,
    pub state: NodeState,
    pub room: Vec<f64>,
    pub tasks: u32,
    /// When it became ready, or its last task ended.
    pub empty_since: Timestamp,
    fullness: f64,
}

pub struct Cluster<'a> {
    pub workload: &'a Workload,
    scheduler: Scheduler,
    pub nodes: Vec<Node>,
    /// The nodes that are not gone.
    pub live: BTreeSet<usize>,
    /// How many of those each group has.
    pub sizes: Vec<u32>,
    pub pending: Vec<usize>,
    pub ready: u32,
    pub occupied: u32,
    /// The sum of every node's fullness.
    pub filled: f64,
    arrived: usize,
    running: usize,
    last_end: Timestamp,
    events: BinaryHeap<Reverse<(Timestamp, Event)>>,
    news: Vec<Happening>,
}

impl<'a> Cluster<'a> {
    pub fn new(workload: &'a Workload, scheduler: Scheduler) -> Self {
        let (nodes, live, pending, ready, occupied, filled) = Default::default();
        let (arrived, running, last_end, events, news) = Default::default();
        let sizes = vec![0; workload.groups.len()];
        let mut cluster = Self {
            workload,
            scheduler,
            nodes,
            live,
            sizes,
            pending,
            ready,
            occupied,
            filled,
            arrived,
            running,
            last_end,
            events,
            news,
        };
        for (index, group) in workload.groups.iter().enumerate() {
            (0..group.initial).for_each(|_| cluster.add_node(index, workload.start));
        }
        // These were not seen to start, so they teach nothing about start-up time.
        cluster.news.clear();
        cluster
    }

    pub fn next_event(&self) -> Timestamp {
        let arrival = self.workload.jobs.get(self.arrived).map_or(Timestamp::NEVER, |job| job.arrival);
        self.events.peek().map_or(arrival, |Reverse((time, _))| arrival.min(*time))
    }

    /// When the last task of all ended, once it has.
    pub fn idle_since(&self) -> Option<Timestamp> {
        (self.arrived == self.workload.jobs.len() && self.pending.is_empty() && self.running == 0)
            .then_some(self.last_end)
    }

    pub fn take_news(&mut self) -> Vec<Happening> {
        std::mem::take(&mut self.news)
    }

    pub fn advance(&mut self, now: Timestamp) {
        // Tasks that already wait can only fit where room has just opened.
        let mut opened = BTreeSet::new();
        while let Some(&Reverse((_, event))) = self.events.peek().filter(|Reverse((time, _))| *time <= now) {
            self.events.pop();
            match event {
                Event::Ready { node } if self.nodes[node].state == NodeState::Starting => {
                    (self.nodes[node].state, self.nodes[node].empty_since) = (NodeState::Ready, now);
                    self.ready += 1;
                    self.news.push(Happening::Node { node, state: NodeState::Ready });
                    opened.insert(node);
                }
                Event::Ready { .. } => {}
                Event::Ends { task, node } => {
                    self.load(node, task, -1, now);
                    (self.running, self.last_end) = (self.running - 1, now);
                    self.news.push(Happening::Ends { task });
                    opened.insert(node);
                }
            }
        }
        if !opened.is_empty() {
            let mut pending = std::mem::take(&mut self.pending);
            pending
                .retain(|&task| self.choose(task, &opened).map(|node| self.start(task, node, now)).is_none());
            self.pending = pending;
        }
        while self.workload.jobs.get(self.arrived).is_some_and(|job| job.arrival <= now) {
            let task = self.arrived;
            self.arrived += 1;
            if let Some(node) = self.choose(task, &self.live) {
                self.start(task, node, now);
            } else {
                self.pending.push(task);
                self.news.push(Happening::Waits { task });
            }
        }
    }

    /// Shrinking takes the nodes in `remove`, then the newest. One that has tasks always stays.
    pub fn resize(&mut self, group: usize, to: u32, remove: &[usize], now: Timestamp) {
        for _ in self.sizes[group]..to.min(MOST_NODES) {
            self.add_node(group, now + self.workload.groups[group].startup);
        }
        let candidates: Vec<_> = remove.iter().chain(self.live.iter().rev()).copied().collect();
        for node in candidates {
            let Node { group: own, tasks, state, .. } = self.nodes[node];
            if self.sizes[group] > to && own == group && tasks == 0 && self.live.remove(&node) {
                self.sizes[group] -= 1;
                self.ready -= u32::from(state == NodeState::Ready);
                self.nodes[node].state = NodeState::Gone;
                self.news.push(Happening::Node { node, state: NodeState::Gone });
            }
        }
    }

    fn add_node(&mut self, group: usize, ready_at: Timestamp) {
        let (node, state, room) =
            (self.nodes.len(), NodeState::Starting, self.workload.groups[group].capacity.clone());
        self.nodes.push(Node { group, state, room, tasks: 0, empty_since: ready_at, fullness: 0.0 });
        self.live.insert(node);
        self.sizes[group] += 1;
        self.events.push(Reverse((ready_at, Event::Ready { node })));
        self.news.push(Happening::Node { node, state });
    }

    fn choose(&self, task: usize, among: &BTreeSet<usize>) -> Option<usize> {
        let needs = &self.workload.jobs[task].needs;
        let has_room = |node: &usize| {
            self.nodes[*node].state == NodeState::Ready && fits(needs, &self.nodes[*node].room)
        };
        let sign = if self.scheduler == Scheduler::Pack { -1.0 } else { 1.0 };
        let rank = |node: &usize| sign * self.nodes[*node].fullness;
        among.iter().copied().filter(has_room).min_by(|a, b| rank(a).total_cmp(&rank(b)))
    }

    fn start(&mut self, task: usize, node: usize, now: Timestamp) {
        self.load(node, task, 1, now);
        self.running += 1;
        self.events.push(Reverse((now + self.workload.jobs[task].duration, Event::Ends { task, node })));
        self.news.push(Happening::Runs { task, node });
    }

    /// Puts a task on a node, or with a `sign` of -1 takes it off.
    fn load(&mut self, node: usize, task: usize, sign: i32, now: Timestamp) {
        let node = &mut self.nodes[node];
        let capacity = &self.workload.groups[node.group].capacity;
        self.occupied += u32::from(node.tasks == 0);
        node.tasks = node.tasks.saturating_add_signed(sign);
        for (room, need) in node.room.iter_mut().zip(&self.workload.jobs[task].needs) {
            *room = (*room - f64::from(sign) * need).max(0.0);
        }
        if node.tasks == 0 {
            // This also clears what rounding has left.
            node.room.clone_from(capacity);
            (self.occupied, node.empty_since) = (self.occupied - 1, now);
        }
        let full = fullness(capacity.iter().zip(&node.room).map(|(all, room)| all - room), capacity);
        self.filled += full - std::mem::replace(&mut node.fullness, full);
    }
}
