//! A metric as one check reads it, over all its sources.
//!
//! A gauge is a cache: a segment tree of partial summaries, so that a sample, or a source going
//! stale, costs the logarithm of the number of sources. A reading depends only on the state and
//! the time: reading works out again whatever part of the tree is out of date.

use crate::core::policy::{Aggregation, Combine};
use crate::core::time::{Span, Timestamp};

/// Some sources' fresh values.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Values {
    pub count: u32,
    pub sum: f64,
    pub max: f64,
    /// When the maximum was measured.
    max_at: Timestamp,
}

impl Values {
    const NONE: Self = Self { count: 0, sum: 0.0, max: 0.0, max_at: Timestamp::EPOCH };

    pub(super) fn of(value: f64, measured_at: Timestamp) -> Self {
        Self { count: 1, sum: value, max: value, max_at: measured_at }
    }

    fn join(self, other: Self) -> Self {
        let sum = (self.sum + other.sum).min(f64::MAX);
        let larger = if (self.max, self.max_at) >= (other.max, other.max_at) { self } else { other };
        Self { count: self.count + other.count, sum, ..larger }
    }
}

/// What a metric's sources say at one time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// From sources that are not tasks.
    pub shared: Values,
    /// From running tasks that have warmed up.
    pub tasks: Values,
    /// Running tasks whose fresh sample is set aside for warm-up.
    pub warming: u32,
    /// Sources other than tasks that have gone stale and are not yet forgotten.
    pub quiet: u32,
    /// The times of the oldest and newest samples that the values rest on.
    pub oldest: Timestamp,
    pub newest: Timestamp,
    /// When this could change with no new input.
    pub valid_until: Timestamp,
}

impl Reading {
    pub const EMPTY: Self = Self {
        shared: Values::NONE,
        tasks: Values::NONE,
        warming: 0,
        quiet: 0,
        oldest: Timestamp::NEVER,
        newest: Timestamp::EPOCH,
        valid_until: Timestamp::NEVER,
    };
    const OUTDATED: Self = Self { valid_until: Timestamp::EPOCH, ..Self::EMPTY };

    pub fn fresh_sources(&self) -> u32 {
        self.shared.count + self.tasks.count + self.warming
    }

    pub fn is_blind(&self) -> bool {
        self.fresh_sources() == 0
    }

    pub fn is_from_tasks(&self) -> bool {
        self.tasks.count + self.warming > 0
    }

    /// How many of the `running` tasks should have a value here and do not.
    pub fn silent(&self, running: u32) -> u32 {
        if self.is_from_tasks() { running.saturating_sub(self.tasks.count) } else { 0 }
    }

    /// The sources joined, with each silent task counted as carrying `share`.
    pub fn value(&self, combine: Combine, running: u32, share: f64) -> f64 {
        let count = self.silent(running);
        let silent = Values {
            count,
            sum: f64::from(count) * share,
            max: if count > 0 { share } else { 0.0 },
            ..Values::NONE
        };
        let all = self.shared.join(self.tasks).join(silent);
        match combine {
            Combine::Sum => all.sum,
            Combine::Max => all.max,
            Combine::Mean => all.sum / f64::from(all.count.max(1)),
        }
    }

    /// The time of the oldest sample that [`Self::value`] rests on.
    pub fn measured_from(&self, combine: Combine) -> Timestamp {
        match combine {
            Combine::Max => self.shared.join(self.tasks).max_at,
            Combine::Sum | Combine::Mean => self.oldest,
        }
    }

    fn join(&self, other: &Self) -> Self {
        Self {
            shared: self.shared.join(other.shared),
            tasks: self.tasks.join(other.tasks),
            warming: self.warming + other.warming,
            quiet: self.quiet + other.quiet,
            oldest: self.oldest.min(other.oldest),
            newest: self.newest.max(other.newest),
            valid_until: self.valid_until.min(other.valid_until),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Gauge {
    pub aggregation: Aggregation,
    pub warmup: Span,
    refreshed_at: Timestamp,
    /// A full binary tree in heap order, with a leaf for each source.
    tree: Vec<Reading>,
}

fn tree_size(sources: usize) -> usize {
    2 * sources.next_power_of_two() - 1
}

impl Gauge {
    pub fn new(aggregation: Aggregation, warmup: Span) -> Self {
        Self { aggregation, warmup, refreshed_at: Timestamp::EPOCH, tree: vec![Reading::OUTDATED] }
    }

    /// The reading at `now`, with what `cache` still knows. `read` gives the part of one of the `sources`.
    pub fn read(
        cache: Option<&Self>,
        sources: usize,
        now: Timestamp,
        read: &impl Fn(usize) -> Reading,
    ) -> Reading {
        let tree = cache.filter(|gauge| gauge.fits(sources, now)).map_or(&[][..], |gauge| &gauge.tree);
        Self::read_node(tree, 0, sources, now, read)
    }

    fn read_node(
        tree: &[Reading],
        node: usize,
        sources: usize,
        now: Timestamp,
        read: &impl Fn(usize) -> Reading,
    ) -> Reading {
        if let Some(cached) = tree.get(node).filter(|cached| now < cached.valid_until) {
            return *cached;
        }
        let child = |child: usize| Self::read_node(tree, child, sources, now, read);
        match node.checked_sub(tree_size(sources) / 2) {
            Some(slot) if slot < sources => read(slot),
            Some(_) => Reading::EMPTY,
            None => child(2 * node + 1).join(&child(2 * node + 2)),
        }
    }

    fn fits(&self, sources: usize, now: Timestamp) -> bool {
        self.tree.len() == tree_size(sources) && now >= self.refreshed_at
    }

    /// Notes that the source in `slot` must be read again.
    pub fn outdate(&mut self, slot: usize) {
        // A slot beyond the tree means that the next refresh builds a larger one.
        let mut node = (self.tree.len() / 2 + slot).min(self.tree.len() - 1);
        while self.tree[node].valid_until != Timestamp::EPOCH {
            self.tree[node].valid_until = Timestamp::EPOCH;
            node = node.saturating_sub(1) / 2;
        }
    }

    /// Brings the reading to `now`. `read` gives the part of one of the `sources`.
    pub fn refresh(&mut self, sources: usize, now: Timestamp, read: &impl Fn(usize) -> Reading) {
        if !self.fits(sources, now) {
            self.tree = vec![Reading::OUTDATED; tree_size(sources)];
        }
        self.refreshed_at = now;
        self.refresh_node(0, now, &|slot| if slot < sources { read(slot) } else { Reading::EMPTY });
    }

    fn refresh_node(&mut self, node: usize, now: Timestamp, read: &impl Fn(usize) -> Reading) {
        if now < self.tree[node].valid_until {
            return;
        }
        self.tree[node] = match node.checked_sub(self.tree.len() / 2) {
            Some(slot) => read(slot),
            None => {
                self.refresh_node(2 * node + 1, now, read);
                self.refresh_node(2 * node + 2, now, read);
                self.tree[2 * node + 1].join(&self.tree[2 * node + 2])
            }
        };
    }
}
