//! A metric as one check reads it, over all its sources.
//!
//! A gauge is a cache: a segment tree of partial summaries, so that a sample, or a source going
//! stale, costs the logarithm of the number of sources. A reading depends only on the state and
//! the time: reading works out again whatever part of the tree is out of date.

use super::reading::Reading;
use crate::core::policy::Aggregation;
use crate::core::time::{Span, Timestamp};

const OUTDATED: Reading = Reading { valid_until: Timestamp::EPOCH, ..Reading::EMPTY };

#[derive(Clone, Debug)]
pub(crate) struct Gauge {
    pub aggregation: Aggregation,
    pub warmup: Option<Span>,
    refreshed_at: Timestamp,
    /// A full binary tree in heap order, with a leaf for each source.
    tree: Vec<Reading>,
}

fn tree_size(sources: usize) -> usize {
    2 * sources.next_power_of_two() - 1
}

impl Gauge {
    pub(crate) fn new(aggregation: Aggregation, warmup: Option<Span>) -> Self {
        Self { aggregation, warmup, refreshed_at: Timestamp::EPOCH, tree: vec![OUTDATED] }
    }

    /// The reading at `now`, with what `cache` still knows. `read` gives the part of one of the `sources`.
    pub(crate) fn read(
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
    pub(crate) fn outdate(&mut self, slot: usize) {
        // A slot beyond the tree means that the next refresh builds a larger one.
        let mut node = (self.tree.len() / 2 + slot).min(self.tree.len() - 1);
        while self.tree[node].valid_until != Timestamp::EPOCH {
            self.tree[node].valid_until = Timestamp::EPOCH;
            node = node.saturating_sub(1) / 2;
        }
    }

    /// Brings the reading to `now`. `read` gives the part of one of the `sources`.
    pub(crate) fn refresh(&mut self, sources: usize, now: Timestamp, read: &impl Fn(usize) -> Reading) {
        if !self.fits(sources, now) {
            self.tree = vec![OUTDATED; tree_size(sources)];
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
