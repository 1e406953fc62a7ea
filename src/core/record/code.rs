//! The reasons for commands and holds. Their spellings are stored, and are public.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! codes {
    ($($(#[$doc:meta])* $code:ident = $text:literal,)*) => {
        /// Why a command went out, or why none did.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Code {
            $($(#[$doc])* #[serde(rename = $text)] $code,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$code),*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$code => $text,)*
                }
            }
        }
    };
}

codes! {
    /// The checks asked for it.
    Demand = "demand",
    /// The count was outside the policy's bounds.
    Bounds = "bounds",
    /// An operator set the count or a bound.
    Override = "override",
    /// A pool's demand has no room.
    Shortfall = "shortfall",
    /// A pool has nodes that it does not need.
    Spare = "spare",
    Steady = "steady",
    Debounce = "debounce",
    Cooldown = "cooldown",
    NoData = "no_data",
    NoCount = "no_count",
    NoInventory = "no_inventory",
    Rollout = "rollout",
    AtMax = "at_max",
    AtMin = "at_min",
    Paused = "paused",
    Busy = "busy",
    Budget = "budget",
    Backoff = "backoff",
    Unplaceable = "unplaceable",
    Futile = "futile",
    /// For longer than `timeout`, ordered capacity has not come, or a task has found no place.
    Stalled = "stalled",
    /// So many tasks are unready that a low load proves nothing.
    Unready = "unready",
    /// The task that woke a service from zero is not ready yet.
    Waking = "waking",
    /// The platform says that the workload does not exist.
    Missing = "missing",
    /// The platform takes no command for now.
    Blocked = "blocked",
    /// The platform has not reported as often as it promised.
    Disconnected = "disconnected",
    /// A pace's `limits` are used up, or that direction is not `enabled`.
    Limited = "limited",
    /// Its decision failed or overran, so none is made for a while.
    SetAside = "set_aside",
    UpOnly = "up_only",
    /// The command that it would send is already logged.
    Shadow = "shadow",
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
