//! The recent commands of a service whose policy limits its change in a period.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::core::record::{Code, Command};
use crate::core::time::{Span, Timestamp};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CountChange {
    pub time: Timestamp,
    generation: u64,
    /// Negative for a scale-in.
    pub added: i64,
}

/// Oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecentChanges(VecDeque<CountChange>);

impl RecentChanges {
    pub fn after(&self, time: Timestamp) -> impl Iterator<Item = &CountChange> {
        self.0.range(self.0.partition_point(|change| change.time <= time)..)
    }

    /// Bounds, overrides, and going to or from zero spend no budget.
    pub(super) fn record(&mut self, command: &Command, longest_period: Span) {
        let Command { time, generation, from, to, .. } = *command;
        if command.reason.code == Code::Demand && from > 0 && to > 0 && longest_period > Span::ZERO {
            self.0.push_back(CountChange { time, generation, added: i64::from(to) - i64::from(from) });
        }
        while self.0.pop_front_if(|change| change.time + longest_period <= time).is_some() {}
    }

    /// A command that failed changed nothing.
    pub(super) fn forget(&mut self, generation: u64) {
        self.0.retain(|change| change.generation != generation);
    }
}
