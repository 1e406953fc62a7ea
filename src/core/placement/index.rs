//! Nodes by free room. A segment tree over them holds the most room and the best rank below each branch,
//! so that a search visits the nodes that fit a task in order of rank, and few others.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::hosts::HostSet;
use super::nodes::Nodes;
use super::space;

/// Nodes under one leaf. Scanning a few is quicker than descending to each.
const LEAF: usize = 8;
/// Branches opened in search of the very tightest node. Their number grows as the root of the pool's
/// size, so beyond this the search settles for the tightest in the most promising branch.
const PATIENCE: usize = 40;
const ABSENT: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rank {
    AsGiven,
    /// The least free room first. Empty nodes come after the rest, so that they stay empty.
    Tightness,
    /// The least share in use first, summed over a node's resources but for `pods`.
    Emptiness,
}

#[derive(Debug)]
pub(crate) struct Index {
    rank: Rank,
    members: Vec<usize>,
    /// Each node's place in `members`. It is filled at the first update, which a small index never gets.
    places: Vec<u32>,
    /// By place. The lowest is tried first.
    ranks: Vec<u64>,
    /// A power of two. Branch 1 is the root, and the children of `b` are `2b` and `2b + 1`.
    leaves: usize,
    most_room: Vec<f64>,
    best_rank: Vec<u64>,
    width: usize,
    updates: usize,
}

impl Index {
    pub(crate) fn new(mut members: Vec<usize>, rank: Rank, nodes: &Nodes) -> Self {
        let (leaves, width) = (members.len().div_ceil(LEAF).next_power_of_two(), nodes.space.width());
        if rank == Rank::Tightness {
            gather_alike(&mut members, leaves * LEAF, nodes);
        }
        let (most_room, best_rank) = (vec![-1.0; 2 * leaves * width], vec![u64::MAX; 2 * leaves]);
        let mut index = Self {
            rank,
            members,
            places: Vec::new(),
            ranks: Vec::new(),
            leaves,
            most_room,
            best_rank,
            width,
            updates: 0,
        };
        index.ranks = (0..index.members.len()).map(|place| index.rank_at(place, nodes)).collect();
        for branch in (1..2 * leaves).rev() {
            index.summarise(branch, nodes);
        }
        index
    }

    /// Placement makes neighbours unlike each other, which slows a search. This gathers them again.
    pub(crate) fn tidy(&mut self, nodes: &Nodes) {
        if self.rank == Rank::Tightness && self.updates > 64 + self.members.len() / 2 {
            *self = Self::new(std::mem::take(&mut self.members), self.rank, nodes);
        }
    }

    /// The first place of a node with this index or a higher one, where members are in order of index.
    pub(crate) fn place_from(&self, node: usize) -> usize {
        self.members.partition_point(|member| *member < node)
    }

    pub(crate) fn update(&mut self, node: usize, nodes: &Nodes) {
        if self.places.is_empty() {
            self.places = vec![ABSENT; nodes.len()];
            self.members.iter().zip(0..).for_each(|(node, place)| self.places[*node] = place);
        }
        if self.places[node] != ABSENT {
            let place = self.places[node] as usize;
            self.ranks[place] = self.rank_at(place, nodes);
            self.updates += 1;
            let mut branch = self.leaves + place / LEAF;
            while branch > 0 {
                self.summarise(branch, nodes);
                branch /= 2;
            }
        }
    }

    fn rank_at(&self, place: usize, nodes: &Nodes) -> u64 {
        let node = self.members[place];
        match self.rank {
            _ if !nodes.is_open(node) => u64::MAX,
            Rank::AsGiven => place as u64,
            Rank::Emptiness => {
                let capacity = nodes.space.with_tasks(nodes.capacity(node).into(), 0.0);
                let stated = capacity.iter().zip(nodes.room(node)).filter(|(has, _)| **has > 0.0);
                let used = stated.fold(0.0, |used, (has, room)| used + (1.0 - room / has).max(0.0));
                u64::from(!nodes.is_ready(node)) << 61
                    | u64::from((used as f32).to_bits()) << 30
                    | node as u64
            }
            Rank::Tightness => {
                let room = space::size(nodes.room(node));
                let tier = 2 * u64::from(!nodes.is_ready(node))
                    + u64::from(room >= space::size(nodes.capacity(node)));
                // A float that is not negative has 31 bits, in the order of its value.
                tier << 61 | u64::from((room as f32).to_bits()) << 30 | node as u64
            }
        }
    }

    fn places_under(&self, branch: usize) -> Range<usize> {
        let depth = self.leaves.ilog2() - branch.ilog2();
        let first = ((branch << depth) - self.leaves) * LEAF;
        first.min(self.members.len())..(first + (LEAF << depth)).min(self.members.len())
    }

    fn summarise(&mut self, branch: usize, nodes: &Nodes) {
        let (width, row) = (self.width, branch * self.width);
        if branch < self.leaves {
            self.best_rank[branch] = self.best_rank[2 * branch].min(self.best_rank[2 * branch + 1]);
            for at in 0..width {
                self.most_room[row + at] =
                    self.most_room[2 * row + at].max(self.most_room[2 * row + width + at]);
            }
            return;
        }
        let places = self.places_under(branch);
        self.best_rank[branch] = self.ranks[places.clone()].iter().copied().min().unwrap_or(u64::MAX);
        let most = &mut self.most_room[row..row + width];
        most.fill(-1.0);
        for node in self.members[places].iter().filter(|node| nodes.is_open(**node)) {
            most.iter_mut().zip(nodes.room(*node)).for_each(|(most, room)| *most = most.max(*room));
        }
    }
}

/// Splits again and again along the resource in which a sample of the nodes differs most.
fn gather_alike(members: &mut [usize], span: usize, nodes: &Nodes) {
    let half = span / 2;
    if span <= LEAF {
        return;
    }
    if members.len() <= half {
        return gather_alike(members, half, nodes);
    }
    let spread = |at: &usize| {
        let sample = members.iter().step_by(members.len() / 8 + 1).map(|node| nodes.room(*node)[*at]);
        let (low, high) =
            sample.fold((f64::INFINITY, 0.0), |(low, high), room| (room.min(low), room.max(high)));
        (high - low).to_bits()
    };
    let widest = (0..nodes.space.width()).max_by_key(spread).unwrap_or(0);
    members.select_nth_unstable_by_key(half, |node| nodes.room(*node)[widest].to_bits());
    let (low, high) = members.split_at_mut(half);
    gather_alike(low, half, nodes);
    gather_alike(high, half, nodes);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stop {
    Node(u32),
    Branch(u32),
}

/// Yields the nodes that have room for a task, in order of rank.
#[derive(Debug, Default)]
pub(crate) struct Search {
    /// Nodes that it passes over.
    pub skipped: HostSet,
    places: Range<usize>,
    frontier: BinaryHeap<Reverse<(u64, Stop)>>,
}

impl Search {
    pub(crate) fn start(&mut self, places: Range<usize>) {
        self.places = places;
        self.frontier.clear();
        self.frontier.push(Reverse((0, Stop::Branch(1))));
    }

    pub(crate) fn next(&mut self, index: &Index, need: &[f64], nodes: &Nodes) -> Option<usize> {
        let mut opened = 0;
        loop {
            opened += 1;
            let is_hurried = opened > PATIENCE && index.rank == Rank::Tightness && index.leaves > PATIENCE;
            match self.frontier.pop()?.0.1 {
                Stop::Node(node) => return Some(node as usize),
                Stop::Branch(branch) => self.open(branch as usize, is_hurried, index, need, nodes),
            }
        }
    }

    fn open(&mut self, branch: usize, is_hurried: bool, index: &Index, need: &[f64], nodes: &Nodes) {
        // In a hurry, what lies under this branch comes before all else, the deepest first.
        let height = u64::from(index.leaves.ilog2() - branch.ilog2());
        let turn = |rank: u64| if is_hurried { height << 33 | rank >> 31 } else { rank };
        if branch >= index.leaves {
            for place in index.places_under(branch).filter(|place| self.places.contains(place)) {
                let node = index.members[place];
                if !self.skipped.contains(node) && space::fits(need, nodes.room(node)) && nodes.is_open(node)
                {
                    self.frontier.push(Reverse((turn(index.ranks[place]), Stop::Node(node as u32))));
                }
            }
            return;
        }
        for child in [2 * branch, 2 * branch + 1] {
            let under = index.places_under(child);
            if under.start < self.places.end
                && self.places.start < under.end
                && space::fits(need, &index.most_room[child * index.width..][..index.width])
            {
                self.frontier.push(Reverse((turn(index.best_rank[child]), Stop::Branch(child as u32))));
            }
        }
    }
}
