//! How long something has lately taken: a task's start, a node's start or a task's run.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::core::time::Span;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RecentSpans {
    newest_first: VecDeque<Span>,
    upper_quartile: Option<Span>,
}

impl RecentSpans {
    /// Enough to see past an outlier, and few enough to follow a new release.
    pub(crate) const KEPT: usize = 16;

    /// The slower side of usual: what takes longer than planned keeps others waiting.
    pub fn upper_quartile(&self) -> Option<Span> {
        self.upper_quartile
    }

    pub(crate) fn len(&self) -> usize {
        self.newest_first.len()
    }

    pub(crate) fn push(&mut self, span: Span) {
        self.newest_first.truncate(Self::KEPT - 1);
        self.newest_first.push_front(span);
        let sorted = self.sorted();
        let mut quartile = sorted[sorted.len() * 3 / 4];
        // Among up to four, the quartile is the longest, which may be an outlier.
        if let [.., second, _] = sorted[..] {
            quartile = quartile.min(second + second);
        }
        self.upper_quartile = Some(quartile);
    }

    pub(crate) fn median(&self) -> Option<Span> {
        self.sorted().get(self.len() / 2).copied()
    }

    fn sorted(&self) -> SmallVec<[Span; Self::KEPT]> {
        let mut sorted: SmallVec<_> = self.newest_first.iter().copied().collect();
        sorted.sort_unstable();
        sorted
    }
}
