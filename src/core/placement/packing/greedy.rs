//! Fills one node at a time. The hardest item left opens a node of the kind that gives the most
//! for its cost, and each next item is the one that leaves the least room.

use std::ops::Range;

use super::shortlist::Shortlist;
use super::{Bin, Effort, Item, Kind, Score, Solution, affordable};
use crate::core::placement::space::{self, Amounts};

/// Items looked at for each choice, spread over the sizes that could fit.
const CANDIDATES: usize = 48;
/// Items looked at, in all, while trying other kinds for some nodes.
const DETOUR_STEPS: f64 = 1e5;
/// Tasks beyond which that budget shrinks.
const DETOUR_SCALE: usize = 2000;
/// Kinds of item up to which every pair is tried for the last room in a node.
const MOST_TOPPED_OFF: usize = 1500;
/// How many of a run of like nodes are taken back, at most, to try another kind there.
const TAKEN_BACK: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pricing {
    Listed,
    /// Nodes that are paid for are filled before any is bought.
    FreeFirst,
}

/// Where a pass departs from the greedy choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Detour {
    None,
    Once(usize),
    Always(usize),
}

/// The items that are left, and a way to skip the rest.
struct Stock {
    counts: Vec<u32>,
    /// For an item that has run out, a later one.
    skips: Vec<usize>,
    lots: usize,
}

impl Stock {
    fn new(counts: Vec<u32>) -> Self {
        let lots = counts.iter().filter(|count| **count > 0).count();
        let skips = (0..=counts.len()).map(|at| at + usize::from(counts.get(at) == Some(&0))).collect();
        Self { counts, skips, lots }
    }

    /// The first item from `at` on that had not run out at the last `take`, or the end.
    fn next(&mut self, mut at: usize) -> usize {
        while self.skips[at] != at {
            self.skips[at] = self.skips[self.skips[at]];
            at = self.skips[at];
        }
        at
    }

    fn take(&mut self, item: usize, count: u32) {
        self.counts[item] -= count;
        if self.counts[item] == 0 {
            self.skips[item] = item + 1;
            self.lots -= 1;
        }
    }
}

pub(crate) struct Greedy<'a> {
    items: &'a [Item],
    kinds: &'a [Kind],
    /// Runs of items with the same constraints. Each is in order of falling size.
    classes: Vec<Range<usize>>,
    shortlist: Shortlist,
    tops_off: bool,
    steps: u64,
}

impl<'a> Greedy<'a> {
    pub(crate) fn new(items: &'a [Item], kinds: &'a [Kind]) -> Self {
        let runs =
            items.chunk_by(|a, b| (a.kinds, a.exclusions.is_empty()) == (b.kinds, b.exclusions.is_empty()));
        let classes = runs.scan(0, |end, run| Some(std::mem::replace(end, *end + run.len())..*end)).collect();
        Self { items, kinds, classes, shortlist: Shortlist::new(items, kinds), tops_off: false, steps: 0 }
    }

    pub(crate) fn solve(&mut self, pricing: Pricing, effort: Effort) -> Solution {
        self.tops_off = effort == Effort::Thorough && self.items.len() <= MOST_TOPPED_OFF;
        let mut best = self.finish(Vec::new(), pricing, Detour::None);
        let kinds: Vec<usize> = (0..self.kinds.len()).filter(|kind| self.kinds[*kind].limit > 0).collect();
        if effort == Effort::Quick || kinds.len() < 2 {
            return best;
        }
        let last_step = self.steps + affordable(DETOUR_STEPS, DETOUR_SCALE, self.items) as u64;
        // The greedy choice is worst at the end, where the last node is half empty.
        'improved: while !best.score.is_free() {
            for (at, bin) in best.bins.iter().enumerate().rev() {
                let kept = (bin.repeats.saturating_sub(TAKEN_BACK)..bin.repeats).rev();
                for kept in kept.chain((bin.repeats > TAKEN_BACK).then_some(0)) {
                    let others = kinds.iter().filter(|kind| **kind != bin.kind);
                    for detour in others.flat_map(|kind| [Detour::Once(*kind), Detour::Always(*kind)]) {
                        if self.steps > last_step {
                            break 'improved;
                        }
                        let mut bins = best.bins[..at].to_vec();
                        bins.extend((kept > 0).then(|| Bin { repeats: kept, ..bin.clone() }));
                        let other = self.finish(bins, pricing, detour);
                        if other.score < best.score {
                            best = other;
                            continue 'improved;
                        }
                    }
                }
            }
            break;
        }
        best
    }

    /// Adds nodes to `bins` until every item has one, or no kind can hold it.
    fn finish(&mut self, mut bins: Vec<Bin>, pricing: Pricing, mut detour: Detour) -> Solution {
        let mut counts: Vec<u32> = self.items.iter().map(|item| item.count).collect();
        let (mut used, mut left) = (vec![0; self.kinds.len()], vec![0; self.items.len()]);
        for bin in &bins {
            used[bin.kind] += bin.repeats;
            bin.items.iter().for_each(|(item, count)| counts[*item] -= count * bin.repeats);
        }
        self.steps += (self.items.len() + 8 * bins.len()) as u64;
        let mut stock = Stock::new(counts);
        while let seed = stock.next(0)
            && seed < self.items.len()
        {
            let Some(mut bin) = self.best_bin(seed, &used, pricing, detour, &mut stock) else {
                left[seed] = stock.counts[seed];
                stock.take(seed, left[seed]);
                continue;
            };
            let kind = &self.kinds[bin.kind];
            let is_free = pricing == Pricing::FreeFirst && used[bin.kind] < kind.free;
            let allowed = if is_free { kind.free } else { kind.limit } - used[bin.kind];
            bin.repeats =
                bin.items.iter().map(|(item, count)| stock.counts[*item] / count).fold(allowed, u32::min);
            if matches!(detour, Detour::Once(_)) {
                (bin.repeats, detour) = (1, Detour::None);
            }
            bin.items.iter().for_each(|(item, count)| stock.take(*item, count * bin.repeats));
            used[bin.kind] += bin.repeats;
            bins.push(bin);
        }
        let score = Score::of(left.iter().copied().map(u64::from).sum(), &used, self.kinds);
        Solution { bins, used, left, score }
    }

    fn best_bin(
        &mut self,
        seed: usize,
        used: &[u32],
        pricing: Pricing,
        detour: Detour,
        stock: &mut Stock,
    ) -> Option<Bin> {
        let (kinds, feasible) = (self.kinds, self.items[seed].kinds);
        let is_open = |kind: &usize| feasible >> kind & 1 == 1 && used[*kind] < kinds[*kind].limit;
        if let Detour::Once(kind) | Detour::Always(kind) = detour
            && is_open(&kind)
        {
            return Some(self.fill(kind, seed, stock));
        }
        let is_free = |kind: usize| pricing == Pricing::FreeFirst && used[kind] < kinds[kind].free;
        let any_free = (0..kinds.len()).filter(is_open).any(is_free);
        let mut best: Option<(f64, f64, Bin)> = None;
        let open = (0..kinds.len()).filter(is_open).filter(|kind| is_free(*kind) == any_free);
        for kind in self.shortlist.among(open.collect(), &self.items[seed], kinds) {
            let bin = self.fill(kind, seed, stock);
            let value: f64 =
                bin.items.iter().map(|(item, count)| self.items[*item].value * f64::from(*count)).sum();
            let worth = value / kinds[kind].cost;
            // Of two kinds that are worth the same, the one that holds more; then the one listed first.
            let is_better = |(most, held, _): &(f64, f64, Bin)| {
                worth > most * (1.0 + 1e-6) || worth > most * (1.0 - 1e-6) && value > held * (1.0 + 1e-6)
            };
            if best.as_ref().is_none_or(is_better) {
                best = Some((worth, value, bin));
            }
        }
        best.map(|(.., bin)| bin)
    }

    /// One node of `kind`, with `seed` in it. The stock is left as it was.
    fn fill(&mut self, kind: usize, seed: usize, stock: &mut Stock) -> Bin {
        let mut room: Amounts = self.kinds[kind].room.clone();
        let mut bin = Bin { kind, repeats: 1, items: Vec::new() };
        self.put(seed, &mut bin, &mut room, stock);
        for class in 0..self.classes.len() {
            if self.items[self.classes[class].start].kinds >> kind & 1 == 1 {
                while let Some(item) = self.choose(class, &bin, &room, stock) {
                    self.put(item, &mut bin, &mut room, stock);
                }
            }
        }
        if self.tops_off {
            self.top_off(&mut bin, &mut room, stock);
        }
        bin.items.sort_unstable();
        bin.items.dedup_by(|next, held| {
            held.1 += if next.0 == held.0 { next.1 } else { 0 };
            next.0 == held.0
        });
        bin.items.iter().for_each(|(item, count)| stock.counts[*item] += count);
        bin
    }

    /// Adds a part of the copies that fit, so that other items get their turn while there is room.
    fn put(&self, at: usize, bin: &mut Bin, room: &mut Amounts, stock: &mut Stock) {
        let item = &self.items[at];
        let most = (space::copies(&item.amounts, room) / 4).min(self.allowed(item, bin));
        let count = most.clamp(1, stock.counts[at]);
        stock.counts[at] -= count;
        space::add(room, &item.amounts, -f64::from(count));
        bin.items.push((at, count));
    }

    /// How many of `item` the others in `bin` leave a place for.
    fn allowed(&self, item: &Item, bin: &Bin) -> u32 {
        item.exclusions
            .room_beside(bin.items.iter().map(|(held, count)| (&self.items[*held].exclusions, *count)))
    }

    /// Trades the last two choices for the pair that leaves the least room, if that is less.
    fn top_off(&mut self, bin: &mut Bin, room: &mut Amounts, stock: &mut Stock) {
        let kept = bin.items.len().saturating_sub(2).max(1);
        let class =
            bin.items.get(kept).and_then(|(item, _)| self.classes.iter().find(|class| class.contains(item)));
        // Only among items that are as constrained as those it gives up.
        let Some(class) = class.filter(|class| self.items[class.start].exclusions.is_empty()).cloned() else {
            return;
        };
        let (slack, last) = (space::size(room), bin.items.split_off(kept));
        for &(item, count) in &last {
            stock.counts[item] += count;
            space::add(room, &self.items[item].amounts, count.into());
        }
        for (item, count) in
            self.best_pair(class, room, slack, stock).map_or(last, |pair| pair.map(|item| (item, 1)).into())
        {
            stock.counts[item] -= count;
            bin.items.push((item, count));
        }
    }

    /// Two items that fit in `room` and leave less than `slack`. The larger comes first.
    fn best_pair(
        &mut self,
        class: Range<usize>,
        room: &[f64],
        mut slack: f64,
        stock: &mut Stock,
    ) -> Option<[usize; 2]> {
        let (items, size, mut best) = (&self.items[..class.end], space::size(room), None);
        let no_larger =
            |from: usize, size: f64| from + items[from..].partition_point(|item| item.size > size);
        let mut first = stock.next(no_larger(class.start, size));
        while let Some(larger) = items.get(first).filter(|larger| size - 2.0 * larger.size < slack) {
            self.steps += 1;
            if stock.counts[first] > 0 && space::fits(&larger.amounts, room) {
                let mut rest = Amounts::from_slice(room);
                space::add(&mut rest, &larger.amounts, -1.0);
                let mut second = stock.next(no_larger(first, size - larger.size));
                while let Some(smaller) =
                    items.get(second).filter(|smaller| size - larger.size - smaller.size < slack)
                {
                    self.steps += 1;
                    if stock.counts[second] > u32::from(first == second)
                        && space::fits(&smaller.amounts, &rest)
                    {
                        (slack, best) = (size - larger.size - smaller.size, Some([first, second]));
                    }
                    second = stock.next(second + 1);
                }
            }
            first = stock.next(first + 1);
        }
        best
    }

    fn choose(&mut self, class: usize, bin: &Bin, room: &[f64], stock: &mut Stock) -> Option<usize> {
        let Range { start, end } = self.classes[class];
        let size = space::size(room);
        let first = start + self.items[start..end].partition_point(|item| item.size > size);
        let stride = if stock.lots <= CANDIDATES { 1 } else { (end - first).div_ceil(CANDIDATES).max(1) };
        let mut best: Option<(f64, usize)> = None;
        let mut at = stock.next(first);
        while at < end {
            self.steps += 1;
            let item = &self.items[at];
            if stock.counts[at] > 0 && space::fits(&item.amounts, room) && self.allowed(item, bin) > 0 {
                let slack: f64 =
                    room.iter().zip(&item.amounts).map(|(room, need)| (room - need).powi(2)).sum();
                if best.is_none_or(|(least, _)| slack < least) {
                    best = Some((slack, at));
                }
            }
            // One that this node has used up must not hide those behind it.
            at = stock.next(end.min(at + if stock.counts[at] > 0 { stride } else { 1 }));
        }
        best.map(|(_, at)| at)
    }
}
