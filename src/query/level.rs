//! How loudly to show something.

use super::{Concern, DecisionRow, TargetRow};
use crate::core::record::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Calm,
    /// A count is being changed.
    Change,
    Notice,
    Fault,
}

impl Concern {
    /// The holds that call for a look.
    pub(super) const HOLDS: [(Code, Self); 16] = [
        (Code::Backoff, Self::Failing),
        (Code::SetAside, Self::Failing),
        (Code::Stalled, Self::Failing),
        (Code::Unready, Self::Failing),
        (Code::Missing, Self::Failing),
        (Code::Disconnected, Self::Blind),
        (Code::NoCount, Self::Blind),
        (Code::NoInventory, Self::Blind),
        (Code::NoData, Self::Blind),
        (Code::AtMax, Self::Limited),
        (Code::Budget, Self::Limited),
        (Code::Unplaceable, Self::Limited),
        (Code::Blocked, Self::Limited),
        (Code::Futile, Self::Limited),
        (Code::Paused, Self::Manual),
        (Code::Override, Self::Manual),
    ];

    pub(crate) fn level(self) -> Level {
        if self <= Self::Blind { Level::Fault } else { Level::Notice }
    }
}

impl Level {
    pub(crate) fn of_hold(code: Code) -> Self {
        Concern::HOLDS
            .iter()
            .find(|(hold, _)| *hold == code)
            .map_or(Self::Calm, |(_, concern)| concern.level())
    }
}

impl TargetRow {
    pub(crate) fn level(&self) -> Level {
        self.concern.map_or_else(|| self.hold.map_or(Level::Calm, Level::of_hold), Concern::level)
    }
}

impl DecisionRow {
    pub(crate) fn level(&self) -> Level {
        match self.status.as_deref() {
            Some("failed") => Level::Fault,
            Some(_) => Level::Change,
            None => Level::of_hold(self.reason),
        }
    }
}
