//! A platform that only counts. It is the same for every controller, and costs no more for a
//! million tasks than for ten.

use std::collections::VecDeque;

use crate::core::time::{Span, Timestamp};
use crate::simulate::report::Counts;

#[derive(Debug)]
pub struct Fleet {
    pub desired: u32,
    pub running: u32,
    startup: Span,
    /// When tasks will be running, and how many, soonest first.
    starting: VecDeque<(Timestamp, u32)>,
}

impl Fleet {
    pub fn new(count: u32, startup: Span) -> Self {
        Self { desired: count, running: count, startup, starting: VecDeque::new() }
    }

    pub fn counts(&self, time: Timestamp) -> Counts {
        Counts { time, desired: self.desired, running: self.running }
    }

    pub fn next_ready(&self) -> Timestamp {
        self.starting.front().map_or(Timestamp::NEVER, |(time, _)| *time)
    }

    pub fn ripen(&mut self, now: Timestamp) {
        while let Some((_, count)) = self.starting.pop_front_if(|(time, _)| *time <= now) {
            self.running += count;
        }
    }

    /// The newest tasks go first, and at once.
    pub fn scale(&mut self, to: u32, now: Timestamp) {
        if to > self.desired {
            self.starting.push_back((now + self.startup, to - self.desired));
        }
        let mut excess = self.desired.saturating_sub(to);
        while excess > 0
            && let Some((time, count)) = self.starting.pop_back()
        {
            self.starting.extend((count > excess).then(|| (time, count - excess)));
            excess = excess.saturating_sub(count);
        }
        (self.desired, self.running) = (to, self.running - excess);
        self.ripen(now);
    }
}
