//! The time of a plan. Every question about it goes through here, which makes the plan's deadline.

use std::cell::Cell;

use crate::core::pacing::Hold;
use crate::core::record::Code;
use crate::core::state::pool::Pool;
use crate::core::time::{Span, Timestamp};

/// How often a schedule is played forward again when nothing happens.
const TICK: Span = Span::seconds(10);

#[derive(Debug)]
pub(crate) struct Clock {
    pub now: Timestamp,
    /// Where schedules start: the pool's last change or the last tick. Waking early thus changes nothing.
    pub as_of: Timestamp,
    deadline: Cell<Timestamp>,
}

impl Clock {
    pub(crate) fn new(pool: &Pool, now: Timestamp) -> Self {
        Self { now, as_of: pool.changed_at.max(last_tick(now)), deadline: Timestamp::NEVER.into() }
    }

    pub(crate) fn deadline(&self) -> Timestamp {
        self.deadline.get()
    }

    pub(crate) fn wake_at(&self, time: Timestamp) {
        if time > self.now {
            self.deadline.set(self.deadline.get().min(time));
        }
    }

    pub(crate) fn wake_at_next_tick(&self) {
        self.wake_at(last_tick(self.now) + TICK);
    }

    /// The start of this minute, for an answer that is worked out again in the next.
    pub(crate) fn whole_minute(&self) -> Timestamp {
        const MINUTE: Span = Span::minutes(1);
        let start = rounded_down(self.now, MINUTE);
        self.wake_at(start + MINUTE);
        start
    }

    pub(crate) fn has_reached(&self, time: Timestamp) -> bool {
        self.wake_at(time);
        self.now >= time
    }

    /// A hold, unless it is over.
    pub(crate) fn hold(&self, until: Timestamp, code: Code) -> Option<Hold> {
        (!self.has_reached(until)).then_some(Hold { code, until })
    }

    /// For a schedule. Whoever acts on it must [`wake_at_next_tick`](Self::wake_at_next_tick).
    pub(crate) fn until(&self, time: Timestamp) -> Span {
        time - self.as_of
    }
}

fn last_tick(now: Timestamp) -> Timestamp {
    rounded_down(now, TICK)
}

fn rounded_down(time: Timestamp, step: Span) -> Timestamp {
    Timestamp::from_micros(time.micros() - time.micros() % step.micros())
}
