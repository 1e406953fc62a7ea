//! Tries every way to pack a handful of tasks, where a single wrong choice is a large share of the bill.

use itertools::Itertools;

use super::{Bin, Item, Kind, Score, Solution};
use crate::core::placement::space::{self, Amounts};

const TASKS: u64 = 16;
/// Placements tried. The best packing found by then stands.
const STEPS: u32 = 20_000;

struct Node {
    kind: usize,
    room: Amounts,
    items: Vec<usize>,
}

struct Search<'a> {
    items: &'a [Item],
    kinds: &'a [Kind],
    nodes: Vec<Node>,
    used: Vec<u32>,
    best: &'a mut Solution,
    steps: u32,
}

pub(crate) fn improve(best: &mut Solution, items: &[Item], kinds: &[Kind]) {
    if items.iter().map(|item| u64::from(item.count)).sum::<u64>() <= TASKS {
        let tasks =
            items.iter().enumerate().flat_map(|(at, item)| std::iter::repeat_n(at, item.count as usize));
        let mut search =
            Search { items, kinds, nodes: Vec::new(), used: vec![0; kinds.len()], best, steps: 0 };
        search.place(&tasks.collect_vec(), 0);
    }
}

impl Search<'_> {
    /// The first of `tasks` goes to no node before `from`, since like tasks may swap places.
    fn place(&mut self, tasks: &[usize], from: usize) {
        let score = Score::of(0, &self.used, self.kinds);
        self.steps += 1;
        if score >= self.best.score || self.steps > STEPS {
            return;
        }
        let Some(&item) = tasks.first() else { return self.keep(score) };
        for node in from..self.nodes.len() {
            self.try_node(node, tasks);
        }
        for (at, kind) in self.kinds.iter().enumerate() {
            if self.items[item].kinds >> at & 1 == 1 && self.used[at] < kind.limit {
                self.nodes.push(Node { kind: at, room: kind.room.clone(), items: Vec::new() });
                self.used[at] += 1;
                self.try_node(self.nodes.len() - 1, tasks);
                self.used[at] -= 1;
                self.nodes.pop();
            }
        }
    }

    fn try_node(&mut self, at: usize, tasks: &[usize]) {
        let (items, node) = (self.items, &mut self.nodes[at]);
        let item = &items[tasks[0]];
        let clashes =
            item.exclusions.room_beside(node.items.iter().map(|held| (&items[*held].exclusions, 1))) == 0;
        if item.kinds >> node.kind & 1 == 1 && !clashes && space::fits(&item.amounts, &node.room) {
            let room = node.room.clone();
            space::add(&mut node.room, &item.amounts, -1.0);
            node.items.push(tasks[0]);
            self.place(&tasks[1..], if tasks.get(1) == Some(&tasks[0]) { at } else { 0 });
            self.nodes[at].items.pop();
            self.nodes[at].room = room;
        }
    }

    fn keep(&mut self, score: Score) {
        let bins =
            self.nodes.iter().map(|node| Bin::holding(node.kind, node.items.iter().copied())).collect();
        *self.best = Solution { bins, used: self.used.clone(), left: vec![0; self.items.len()], score };
    }
}
