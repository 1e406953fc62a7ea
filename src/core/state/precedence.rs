//! Which of two events about one task or node wins: the higher `revision`, and then the later time.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::core::time::{Span, Timestamp};

/// The event that a task's or a node's state comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Precedence {
    pub time: Timestamp,
    pub revision: Option<u64>,
}

impl Precedence {
    pub(crate) fn yields_to(&self, revision: Option<u64>, time: Timestamp) -> bool {
        let by_revision = revision.zip(self.revision).map_or(Ordering::Equal, |(new, old)| new.cmp(&old));
        by_revision.then(time.cmp(&self.time)).is_ge()
    }

    /// Notes an event that gave a state. Its revision is kept even if it lost by its time, or else
    /// it would win by its revision if it came again.
    pub(crate) fn note(&mut self, revision: Option<u64>, time: Timestamp, has_won: bool) {
        self.revision = self.revision.max(revision);
        if has_won {
            // One that won by its revision counts as just later, so that a repeat of the loser loses too.
            self.time = if time < self.time { self.time + Span::from_micros(1) } else { time };
        }
    }
}

/// Takes a field from an event. A late event still fills in what nothing newer has stated.
pub(super) fn merge<T: Clone>(field: &mut Option<T>, stated: &Option<T>, is_newest: bool) {
    if stated.is_some() && (is_newest || field.is_none()) {
        field.clone_from(stated);
    }
}
