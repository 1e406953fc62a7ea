//! The platform, which is the same for every controller. Unless tasks report their own metrics it
//! only counts, and costs no more for a million tasks than for ten.

use std::collections::VecDeque;

use super::pods::Pods;
use crate::core::time::{Span, Timestamp};
use crate::simulate::report::Counts;

#[derive(Debug)]
pub(crate) struct Fleet {
    pub desired: u32,
    pub running: u32,
    /// The tasks one by one, in place of `starting`.
    pub pods: Option<Pods>,
    /// The platform would refuse a change now.
    pub is_locked: bool,
    startup: Span,
    /// When tasks will be running, and how many, soonest first.
    starting: VecDeque<(Timestamp, u32)>,
}

impl Fleet {
    pub(crate) fn new(count: u32, startup: Span) -> Self {
        Self {
            desired: count,
            running: count,
            pods: None,
            is_locked: false,
            startup,
            starting: VecDeque::new(),
        }
    }

    pub(crate) fn counts(&self, time: Timestamp) -> Counts {
        Counts { time, desired: self.desired, running: self.running }
    }

    pub(crate) fn next_ready(&self) -> Timestamp {
        match &self.pods {
            Some(pods) => pods.next_change,
            None => self.starting.front().map_or(Timestamp::NEVER, |(time, _)| *time),
        }
    }

    /// Whether any task has yet to be ready for the first time.
    pub(crate) fn is_starting(&self, now: Timestamp) -> bool {
        match &self.pods {
            Some(pods) => pods.list.last().is_some_and(|newest| now < newest.started),
            None => self.running < self.desired,
        }
    }

    pub(crate) fn ripen(&mut self, now: Timestamp) {
        if let Some(pods) = &mut self.pods {
            self.running = pods.refresh(now);
        }
        while let Some((_, count)) = self.starting.pop_front_if(|(time, _)| *time <= now) {
            self.running += count;
        }
    }

    /// The newest tasks go first, and at once.
    pub(crate) fn scale(&mut self, to: u32, now: Timestamp) {
        if let Some(pods) = &mut self.pods {
            pods.scale(to, self.startup, now);
            self.desired = to;
            return self.ripen(now);
        }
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
