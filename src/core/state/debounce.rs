//! The counts wanted lately, kept so that "on one side of `desired` for the whole debounce" and
//! "the most cautious count in that time" each cost a binary search of a monotonic deque.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::core::policy::Pacing;
use crate::core::record::{Direction, Wanted};
use crate::core::time::{Span, Timestamp};

/// Orders counts by how cautious they are for a direction. It is its own inverse.
fn caution(count: u32, direction: Direction) -> u32 {
    match direction {
        Direction::Down => count,
        Direction::Up => u32::MAX - count,
    }
}

fn caution_of(wanted: Wanted, direction: Direction) -> u32 {
    if wanted.blind && direction == Direction::Down { u32::MAX } else { caution(wanted.count, direction) }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Side {
    /// Nothing before this counts towards a debounce.
    pub(crate) start: Timestamp,
    /// Past counts that no later one outdoes in caution, each with when it stopped being wanted.
    pub(crate) past: VecDeque<(u32, Timestamp)>,
}

impl Side {
    /// Since when every count has been less cautious than `limit`.
    fn below_since(&self, limit: u32) -> Timestamp {
        let blocking = self.past.partition_point(|(caution, _)| *caution >= limit);
        blocking.checked_sub(1).map_or(self.start, |last| self.past[last].1.max(self.start))
    }

    fn push(&mut self, caution: u32, now: Timestamp, debounce: Span) {
        if debounce > Span::ZERO {
            self.past.truncate(self.past.partition_point(|(earlier, _)| *earlier > caution));
            self.past.push_back((caution, now));
        } else {
            self.start = now;
        }
        while let Some((_, ended)) = self.past.pop_front_if(|(_, ended)| *ended + debounce <= now) {
            self.start = self.start.max(ended);
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Debounce {
    pub(crate) current: Option<Wanted>,
    /// Indexed by [`Direction`].
    pub(crate) sides: [Side; 2],
}

impl Debounce {
    pub fn current(&self) -> Option<Wanted> {
        self.current
    }

    /// Since when the wanted count, which is now on the `direction` side of `desired`, has been so.
    pub fn since(&self, direction: Direction, desired: u32) -> Timestamp {
        self.sides[direction as usize].below_since(caution(desired, direction))
    }

    /// The most cautious count wanted after `from`, and when it was last wanted, if that is not
    /// the current one.
    pub fn more_cautious(&self, direction: Direction, from: Timestamp) -> Option<(u32, Timestamp)> {
        let past = &self.sides[direction as usize].past;
        let &(most, ended) = past.get(past.partition_point(|(_, ended)| *ended <= from))?;
        (most > caution_of(self.current?, direction)).then(|| (caution(most, direction), ended))
    }

    pub(super) fn record(&mut self, wanted: Wanted, now: Timestamp, pacing: &Pacing) {
        let previous = self.current.replace(wanted);
        for (direction, pace) in [(Direction::Up, pacing.up), (Direction::Down, pacing.down)] {
            let side = &mut self.sides[direction as usize];
            match previous {
                Some(previous) => side.push(caution_of(previous, direction), now, pace.debounce),
                None => side.start = now,
            }
        }
    }

    /// Someone else moved `desired`. Undoing that must wait for a whole debounce, less the time
    /// for which the wanted count was already on that side.
    pub(super) fn desired_moved(&mut self, from: u32, to: u32, now: Timestamp) {
        let (Some(back), Some(current)) = (Direction::between(to, from), self.current) else { return };
        let (side, limit) = (&mut self.sides[back as usize], caution(from, back));
        side.start = if caution_of(current, back) >= limit { now } else { side.below_since(limit) };
    }
}
