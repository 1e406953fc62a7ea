//! Which targets need a look, so that work follows change and never the number of targets.
//!
//! This is a cache. Looking at a target that did not need it yields nothing, so an agenda that
//! lists too much gives the same log.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::state::TargetId;
use super::time::Timestamp;

/// Ids in order of arrival, each at most once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Queue {
    ids: Vec<TargetId>,
    listed: Vec<bool>,
}

impl Queue {
    pub(crate) fn push(&mut self, id: TargetId) {
        if !std::mem::replace(slot(&mut self.listed, id, false), true) {
            self.ids.push(id);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// Empties the queue into `into`, whose allocation it takes in exchange.
    pub(crate) fn drain_into(&mut self, into: &mut Vec<TargetId>) {
        into.clear();
        std::mem::swap(&mut self.ids, into);
        into.iter().for_each(|id| self.listed[id.index()] = false);
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Deadlines {
    heap: BinaryHeap<Reverse<(Timestamp, TargetId)>>,
    /// Each target's one entry that counts. Its others in the heap are left over.
    wake_at: Vec<Timestamp>,
}

impl Deadlines {
    /// Every sample puts a target's deadline later. Waking early is harmless, so an earlier entry
    /// is left to stand, and a sample costs no heap operation.
    pub(crate) fn set(&mut self, id: TargetId, deadline: Timestamp) {
        let wake_at = slot(&mut self.wake_at, id, Timestamp::NEVER);
        if deadline < *wake_at {
            *wake_at = deadline;
            self.heap.push(Reverse((deadline, id)));
        }
    }

    pub(crate) fn next(&self) -> Option<Timestamp> {
        self.heap.peek().map(|Reverse((deadline, _))| *deadline)
    }

    /// The earliest target that is due at or before `now`.
    pub(crate) fn pop_due(&mut self, now: Timestamp) -> Option<(Timestamp, TargetId)> {
        while self.next()? <= now {
            let Reverse((deadline, id)) = self.heap.pop()?;
            if self.wake_at[id.index()] == deadline {
                self.wake_at[id.index()] = Timestamp::NEVER;
                return Some((deadline, id));
            }
        }
        None
    }
}

fn slot<T: Clone>(by_id: &mut Vec<T>, id: TargetId, empty: T) -> &mut T {
    if by_id.len() <= id.index() {
        by_id.resize(id.index() + 1, empty);
    }
    &mut by_id[id.index()]
}
