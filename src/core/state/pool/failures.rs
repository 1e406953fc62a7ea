//! What a group's commands have lately failed to do, so that they are not repeated unchanged.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::core::name::Text;
use crate::core::record::Direction;
use crate::core::state::{CommandStatus, Sent};
use crate::core::time::{Span, Timestamp};

/// How long commands stay small after a failure, where no answer says that they may grow again.
const LIMIT_LASTS: Span = Span::minutes(10);
/// How long a node that failed to drain is left alone. It doubles with each failure.
const DRAIN_RETRY: Span = Span::minutes(5);
/// After this many failed scale-ins in a row, the fault is probably no one node's.
const SCALE_INS_BEFORE_REST: u32 = 3;
const FIRST_REST: Span = Span::minutes(2);
const LONGEST_WAIT: Span = Span::minutes(120);

/// `first`, doubled for each failure after the first.
pub(crate) fn doubled(first: Span, failures: u32) -> Span {
    let factor = 1 << (failures.clamp(1, 16) - 1);
    Span::from_micros(first.micros().saturating_mul(factor)).min(LONGEST_WAIT.max(first))
}

/// Failed commands in a row, in one direction.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Streak {
    pub failures: u32,
    /// The time of the last.
    pub at: Timestamp,
    /// The most nodes that one command should add or remove.
    limit: Option<u32>,
}

impl Streak {
    /// The limit on a command's size, and when that ends.
    pub fn limit(&self) -> Option<(u32, Timestamp)> {
        Some((self.limit?, self.at + LIMIT_LASTS))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FailedDrain {
    pub failures: u32,
    pub retry_at: Timestamp,
    /// The platform's words.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failures {
    pub scale_out: Streak,
    pub scale_in: Streak,
    drains: BTreeMap<Text, FailedDrain>,
}

impl Failures {
    pub fn drains(&self) -> impl Iterator<Item = (&Text, &FailedDrain)> {
        self.drains.iter()
    }

    pub fn drain(&self, node: &str) -> Option<&FailedDrain> {
        self.drains.get(node)
    }

    /// Until when no node is tried. Each try evicts tasks, so they must not go on in vain.
    pub fn scale_in_rests_until(&self) -> Timestamp {
        let beyond = self.scale_in.failures.checked_sub(SCALE_INS_BEFORE_REST);
        beyond.map_or(Timestamp::EPOCH, |beyond| self.scale_in.at + doubled(FIRST_REST, beyond + 1))
    }

    /// `named` are the nodes that a failed command was to remove.
    pub(super) fn note_answer(&mut self, sent: &Sent, named: &[Text], now: Timestamp) {
        let streak = match sent.direction {
            Direction::Up => &mut self.scale_out,
            Direction::Down => &mut self.scale_in,
        };
        if sent.status != CommandStatus::Failed {
            streak.limit = streak.limit.map(|limit| limit.saturating_mul(2));
            // A scale-out can still fail after `applied`, so only a node that joins ends its streak.
            streak.failures = if sent.direction == Direction::Up { streak.failures } else { 0 };
            return;
        }
        let was_limited = streak.limit().is_some_and(|(_, until)| now < until);
        (streak.failures, streak.at) = (streak.failures.saturating_add(1), now);
        let half = |nodes: u32| Some((nodes / 2).max(1));
        if sent.direction == Direction::Up {
            // One failure may be chance. A cloud refuses a whole order that passes its quota every time.
            streak.limit = half(sent.to - sent.from).filter(|_| streak.failures > 1 || was_limited);
            return;
        }

        let error = sent.error.as_deref().unwrap_or_default();
        let blamed: Vec<&Text> =
            named.iter().filter(|node| named.len() == 1 || mentions(error, node)).collect();
        // Where the error blames no node, halving the command finds the one at fault.
        streak.limit = half(named.len() as u32).filter(|_| blamed.is_empty() && !named.is_empty());
        for node in named.iter().filter(|node| blamed.is_empty() || blamed.contains(node)) {
            let drain = self.drains.entry(node.clone()).or_default();
            (drain.failures, drain.error) = (drain.failures.saturating_add(1), sent.error.clone());
            drain.retry_at = if blamed.is_empty() { now } else { now + doubled(DRAIN_RETRY, drain.failures) };
        }
    }

    pub(super) fn note_delivery(&mut self) {
        self.scale_out.failures = 0;
    }

    pub(super) fn forget(&mut self, node: &Text) {
        self.drains.remove(node);
    }
}

/// Whether `text` holds `name`, and not just the start or end of a longer one.
fn mentions(text: &str, name: &str) -> bool {
    let continues = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    text.match_indices(name)
        .any(|(at, _)| !text[..at].ends_with(continues) && !text[at + name.len()..].starts_with(continues))
}
