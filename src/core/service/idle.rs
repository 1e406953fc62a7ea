//! `idle_after`: going to zero once no check has been active for a while, and waking when one is.

use super::checks::Opinion;
use crate::core::policy::{Activation, Check};
use crate::core::time::{Span, Timestamp};

/// What the checks that can wake a service say together.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Activity {
    pub is_active: bool,
    /// One has no fresh sample at all.
    pub is_blind: bool,
    /// One is blind, or lacks a source.
    pub lacks_data: bool,
}

impl Activity {
    pub(crate) fn include(&mut self, check: &Check, opinion: &Opinion) {
        let has_count = opinion.count > Some(0);
        self.is_active |= match check.vote_rules().activation {
            Some(Activation::Never) => return,
            Some(Activation::Above(threshold)) => opinion.value > threshold,
            // A schedule or a forecast can want tasks before there is any load.
            None => opinion.value > 0.0 || has_count && (check.signal().is_none() || check.learns()),
        };
        self.is_blind |= opinion.blind;
        self.lacks_data |= opinion.blind || opinion.partial;
    }

    /// Missing data is no evidence of idleness.
    pub(crate) fn is_idle(self) -> bool {
        !self.is_active && !self.lacks_data
    }

    /// From when the service should have no task. At zero, only an active check wakes it.
    pub(crate) fn sleeps_at(
        self,
        after: Span,
        idle_since: Option<Timestamp>,
        desired: u32,
        now: Timestamp,
    ) -> Timestamp {
        match () {
            () if desired == 0 && !self.is_active => now,
            () if self.is_idle() => idle_since.unwrap_or(now) + after,
            () => Timestamp::NEVER,
        }
    }
}
