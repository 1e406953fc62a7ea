//! How long something has lately taken: a task's start, a node's start or a task's run.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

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
        let mut sorted = Vec::from(self.newest_first.clone());
        sorted.sort_unstable();
        self.upper_quartile = Some(sorted[sorted.len() * 3 / 4]);
    }
}
