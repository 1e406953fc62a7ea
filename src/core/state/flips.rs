//! A rate limit on logging a hold that keeps coming back, as when a noisy metric crosses a
//! threshold several times a second. It is a token bucket, kept as one time (GCRA).
//!
//! It changes no command. A hold that lasts is logged at most [`INTERVAL`] late.

use serde::{Deserialize, Serialize};

use crate::core::record::Code;
use crate::core::time::{Span, Timestamp};

/// Once the burst is used, a hold that comes back is logged once in this long.
const INTERVAL: Span = Span::seconds(2);
/// Five intervals, so that a few quick flips are each logged.
const BURST: Span = Span::seconds(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Flips {
    /// The last holds that were logged, newest first. Any other is news, and is never held back.
    recent: [Option<Code>; 3],
    /// When the bucket is full again.
    full_at: Timestamp,
}

impl Flips {
    pub(crate) fn record(&mut self, code: Code, time: Timestamp) {
        if self.recent.contains(&Some(code)) {
            self.full_at = self.full_at.max(time) + INTERVAL;
        }
        self.recent.rotate_right(1);
        self.recent[0] = Some(code);
    }

    /// From when a hold with this code may be logged.
    pub(crate) fn allows_at(&self, code: Code) -> Timestamp {
        // Setting a target aside is more than a note: it stops the target's turns.
        let is_damped = code != Code::SetAside && self.recent.contains(&Some(code));
        if is_damped { self.full_at - BURST } else { Timestamp::EPOCH }
    }
}
