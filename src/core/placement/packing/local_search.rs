//! A tabu search for a way to do without a node. The emptiest is taken away, and each of its tasks goes
//! wherever it displaces the least, which then look for a place in turn. A task gains weight each
//! time that it is left out, so the awkward ones settle and the easy ones end up in the gaps.

use std::array::from_fn;

use itertools::Itertools;

use super::{Bin, Item, Kind, Score, Solution, affordable};
use crate::core::placement::GroupSet;

/// Tasks that take part. In a larger packing, those of the emptiest nodes do.
const TASKS: usize = 600;
/// Tasks looked at in one search, and at most for each task and kind of task, so that small ones are quick.
const STEPS: f64 = 5e6;
const STEPS_PER_PAIR: usize = 60;
/// What a task's weight grows by each time that it is left out, as a share of the mean size.
const GROWTH: f64 = 0.1;
/// Turns for which a task that has just been placed is not displaced.
const TENURE: u32 = 3;

pub(crate) fn improve(solution: &mut Solution, items: &[Item], kinds: &[Kind]) {
    let width = kinds.first().map_or(0, |kind| kind.room.len());
    let asked: Vec<usize> =
        (0..width).filter(|at| items.iter().any(|item| item.amounts[*at] > 0.0)).collect();
    match asked.len() {
        _ if items.len() < 2 => {}
        0..=2 => Search::<2>::run(solution, items, kinds, &asked),
        3..=4 => Search::<4>::run(solution, items, kinds, &asked),
        5..=12 => Search::<12>::run(solution, items, kinds, &asked),
        _ => {}
    }
}

#[derive(Clone, Copy, Debug)]
struct Task<const W: usize> {
    amounts: [f64; W],
    weight: f64,
    item: u32,
    /// The first turn in which it may be displaced.
    free_from: u32,
}

#[derive(Clone, Debug)]
struct Node<const W: usize> {
    room: [f64; W],
    kind: usize,
    /// Lightest first.
    tasks: Vec<Task<W>>,
}

/// A place for a task, and up to two that must make way.
#[derive(Clone, Copy, Debug)]
struct Opening {
    node: usize,
    displaced: [Option<usize>; 2],
}

struct Search<'a, const W: usize> {
    items: &'a [Item],
    nodes: Vec<Node<W>>,
    growth: f64,
    turn: u32,
    steps_left: usize,
}

fn covers<const W: usize>(has: &[f64; W], short: &[f64; W]) -> bool {
    (0..W).fold(true, |all, at| all & (has[at] >= short[at]))
}

fn less<const W: usize>(a: &[f64; W], b: &[f64; W]) -> [f64; W] {
    from_fn(|at| a[at] - b[at])
}

impl<const W: usize> Node<W> {
    fn put(&mut self, task: Task<W>) {
        self.room = less(&self.room, &task.amounts);
        self.tasks.insert(self.tasks.partition_point(|held| held.weight < task.weight), task);
    }

    fn take(&mut self, at: usize) -> Task<W> {
        let task = self.tasks.remove(at);
        self.room = from_fn(|at| self.room[at] + task.amounts[at]);
        task
    }

    fn load(&self) -> f64 {
        self.tasks.iter().flat_map(|task| task.amounts).sum()
    }
}

impl<'a, const W: usize> Search<'a, W> {
    fn run(solution: &mut Solution, items: &'a [Item], kinds: &[Kind], asked: &[usize]) {
        let project = |amounts: &[f64]| from_fn(|at| asked.get(at).map_or(0.0, |at| amounts[*at]));
        let tasks_of = |&(item, count): &(usize, u32)| {
            let Item { amounts, size, .. } = &items[item];
            std::iter::repeat_n(
                Task { amounts: project(amounts), weight: *size, item: item as u32, free_from: 0 },
                count as usize,
            )
        };
        let (mut kept, mut nodes, mut tasks) = (solution.bins.clone(), Vec::new(), 0);
        let fullness = |bin: &Bin| {
            let load: f64 = bin.items.iter().map(|(item, count)| items[*item].size * f64::from(*count)).sum();
            (load / kinds[bin.kind].room.iter().sum::<f64>()).to_bits()
        };
        kept.sort_by_cached_key(fullness);
        for bin in &mut kept {
            let held: usize = bin.items.iter().map(|(_, count)| *count as usize).sum();
            while bin.repeats > 0 && tasks + held <= TASKS {
                let mut node =
                    Node { room: project(&kinds[bin.kind].room), kind: bin.kind, tasks: Vec::new() };
                bin.items.iter().flat_map(tasks_of).for_each(|task| node.put(task));
                nodes.push(node);
                (bin.repeats, tasks) = (bin.repeats - 1, tasks + held);
            }
        }
        let growth = GROWTH * nodes.iter().map(Node::load).sum::<f64>() / tasks.max(1) as f64;
        let mut search = Self {
            items,
            nodes,
            growth,
            turn: 0,
            steps_left: affordable(STEPS, TASKS, items).min(STEPS_PER_PAIR * tasks * items.len().min(tasks)),
        };

        let (mut used, mut left) = (solution.used.clone(), solution.score.left);
        if (1..=TASKS as u64).contains(&left) {
            let homeless = solution.left.iter().copied().enumerate().flat_map(|lot| tasks_of(&lot));
            if search.absorb(None, homeless.collect()) {
                left = 0;
                solution.left.fill(0);
            }
        }
        let mut hopeless: GroupSet = 0;
        while let Some(node) = search.least_needed(kinds, &used, hopeless) {
            let Node { kind, tasks, .. } = search.nodes[node].clone();
            if search.absorb(Some(node), tasks) {
                used[kind] -= 1;
            } else {
                hopeless |= 1 << kind;
            }
        }

        kept.retain(|bin| bin.repeats > 0);
        kept.extend(
            search
                .nodes
                .iter()
                .map(|node| Bin::holding(node.kind, node.tasks.iter().map(|task| task.item as usize))),
        );
        (solution.bins, solution.score, solution.used) = (kept, Score::of(left, &used, kinds), used);
    }

    /// Of the nodes that would have to be bought, the one that holds least for its cost.
    fn least_needed(&self, kinds: &[Kind], used: &[u32], hopeless: GroupSet) -> Option<usize> {
        let is_bought =
            |node: &Node<W>| used[node.kind] > kinds[node.kind].free && hopeless >> node.kind & 1 == 0;
        let bought = self.nodes.iter().enumerate().filter(|(_, node)| is_bought(node));
        bought.min_by_key(|(_, node)| (node.load() / kinds[node.kind].cost).to_bits()).map(|(at, _)| at)
    }

    /// Finds a place for all of `homeless`, without the node `dropped`; or changes nothing.
    fn absorb(&mut self, dropped: Option<usize>, mut homeless: Vec<Task<W>>) -> bool {
        let before = self.nodes.clone();
        dropped.map(|node| self.nodes.swap_remove(node));
        // Once no task is resting, a turn that finds no opening would only repeat itself.
        let mut patience = if self.could_hold(&homeless) { TENURE + 1 } else { 0 };
        while patience > 0
            && self.steps_left > 0
            && let Some(heaviest) = homeless.iter().position_max_by_key(|task| task.weight.to_bits())
        {
            let mut task = homeless.swap_remove(heaviest);
            self.turn += 1;
            match self.best_opening(&task) {
                Some(Opening { node, displaced }) => {
                    homeless.extend(displaced.into_iter().flatten().map(|at| self.nodes[node].take(at)));
                    task.weight += self.growth;
                    task.free_from = self.turn + 1 + self.turn % TENURE;
                    self.nodes[node].put(task);
                    patience = TENURE + 1;
                }
                None => {
                    homeless.push(task);
                    patience -= 1;
                }
            }
        }
        if !homeless.is_empty() {
            self.nodes = before;
        }
        homeless.is_empty()
    }

    /// Two bounds that spare a search: the sums, and the tasks that take over half of any node.
    fn could_hold(&self, homeless: &[Task<W>]) -> bool {
        let all = || self.nodes.iter().flat_map(|node| &node.tasks).chain(homeless);
        (0..W).all(|at| {
            let capacity =
                |node: &Node<W>| node.room[at] + node.tasks.iter().map(|task| task.amounts[at]).sum::<f64>();
            let largest = self.nodes.iter().map(capacity).fold(0.0, f64::max);
            homeless.iter().map(|task| task.amounts[at]).sum::<f64>()
                <= self.nodes.iter().map(|node| node.room[at]).sum::<f64>()
                && (1..=4).all(|each| {
                    all().filter(|task| task.amounts[at] * (each + 1) as f64 > largest).count()
                        <= each * self.nodes.len()
                })
        })
    }

    fn best_opening(&mut self, task: &Task<W>) -> Option<Opening> {
        let Item { kinds, exclusions, .. } = &self.items[task.item as usize];
        let (mut least, mut best, mut steps) = (f64::INFINITY, None, 1);
        let may_go = |held: &Task<W>| held.free_from <= self.turn && held.item != task.item;
        // Starting elsewhere each turn breaks ties differently.
        let first = self.turn as usize * 7 % self.nodes.len().max(1);
        for at in (first..self.nodes.len()).chain(0..first) {
            let node = &self.nodes[at];
            steps += 1;
            let held = node.tasks.iter().map(|held| (&self.items[held.item as usize].exclusions, 1));
            if kinds >> node.kind & 1 == 0 || exclusions.room_beside(held) == 0 {
                continue;
            }
            let short = less(&task.amounts, &node.room);
            if covers(&[0.0; W], &short) {
                best = Some(Opening { node: at, displaced: [None; 2] });
                break;
            }
            for (heavier, held) in node.tasks.iter().enumerate() {
                steps += 1;
                if held.weight >= least {
                    break;
                }
                if !may_go(held) {
                    continue;
                }
                if covers(&held.amounts, &short) {
                    (least, best) =
                        (held.weight, Some(Opening { node: at, displaced: [Some(heavier), None] }));
                    break;
                }
                let still_short = less(&short, &held.amounts);
                for (lighter, other) in node.tasks[..heavier].iter().enumerate() {
                    if held.weight + other.weight >= least {
                        break;
                    }
                    steps += 1;
                    if covers(&other.amounts, &still_short) && may_go(other) {
                        least = held.weight + other.weight;
                        best = Some(Opening { node: at, displaced: [Some(heavier), Some(lighter)] });
                    }
                }
            }
        }
        self.steps_left = self.steps_left.saturating_sub(steps);
        best
    }
}
