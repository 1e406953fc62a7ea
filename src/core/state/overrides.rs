//! An operator's word on a target, and how long it holds.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{State, Target};
use crate::core::input::Override;
use crate::core::name::Name;
use crate::core::time::Timestamp;

/// The reason is repeated in every explanation, so only its start is kept. The log has it whole.
const LONGEST_NOTE: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActiveOverride {
    pub min: Option<u32>,
    pub max: Option<u32>,
    pub count: Option<u32>,
    pub pause: bool,
    pub until: Option<Timestamp>,
    pub by: Option<String>,
    pub reason: Option<String>,
}

/// Who, why and until when, as words that follow "paused" or "overridden".
impl fmt::Display for ActiveOverride {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(by) = &self.by {
            write!(f, "by {by} ")?;
        }
        match self.until {
            Some(until) => write!(f, "until {}", until.whole_seconds())?,
            None => f.write_str("until lifted")?,
        }
        self.reason.as_ref().map_or(Ok(()), |reason| write!(f, " ({reason})"))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Overrides {
    /// The time of the last override or lift, which an older one does not replace.
    pub(crate) time: Timestamp,
    pub(crate) order: Option<Box<ActiveOverride>>,
}

impl Overrides {
    pub fn active(&self, now: Timestamp) -> Option<&ActiveOverride> {
        self.order.as_deref().filter(|order| order.until.is_none_or(|until| now < until))
    }

    pub(super) fn set(&mut self, asked: Option<&Override>, time: Timestamp) {
        if time < self.time {
            return;
        }
        let note =
            |text: &Option<String>| text.as_ref().map(|text| text.chars().take(LONGEST_NOTE).collect());
        let order = asked.map(|asked| ActiveOverride {
            min: asked.min.map(|count| count.0),
            max: asked.max.map(|count| count.0),
            count: asked.count.map(|count| count.0),
            pause: asked.pauses(),
            until: asked.lasts.map(|lasts| time + lasts).or(asked.until),
            by: note(&asked.by),
            reason: note(&asked.reason),
        });
        *self = Self { time, order: order.map(Box::new) };
    }
}

/// The pause that holds a target.
#[derive(Clone, Copy, Debug)]
pub struct Pause<'a> {
    /// The name that was paused: the target's own, its pool's, or `_all`.
    pub owner: &'a str,
    pub order: &'a ActiveOverride,
}

impl State {
    /// A target's own pause comes first, then its pool's, then the cluster's.
    pub fn pause_on<'a>(&'a self, target: &'a Target, now: Timestamp) -> Option<Pause<'a>> {
        let pause = |owner: &'a str, overrides: &'a Overrides| {
            overrides.active(now).filter(|order| order.pause).map(|order| Pause { owner, order })
        };
        let of_pool = || {
            let pool = self.targets.named(&target.pool_policy()?.pool)?;
            pause(&pool.name, &pool.overrides)
        };
        pause(&target.name, &target.overrides)
            .or_else(of_pool)
            .or_else(|| pause(Name::ALL, &self.cluster_override))
    }
}
