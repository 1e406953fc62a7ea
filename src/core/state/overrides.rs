//! An operator's word on a target, and how long it holds.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::plans::Plans;
use super::{State, Target};
use crate::core::input::Override;
use crate::core::name::Name;
use crate::core::time::{Span, Timestamp};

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
    /// Once any has been planned.
    pub(crate) plans: Option<Box<Plans>>,
}

impl ActiveOverride {
    fn new(asked: &Override, start: Timestamp) -> Self {
        let note =
            |text: &Option<String>| text.as_ref().map(|text| text.chars().take(LONGEST_NOTE).collect());
        Self {
            min: asked.min.map(|count| count.0),
            max: asked.max.map(|count| count.0),
            count: asked.count.map(|count| count.0),
            pause: asked.pauses(),
            until: asked.lasts.map(|lasts| start + lasts).or(asked.until),
            by: note(&asked.by),
            reason: note(&asked.reason),
        }
    }

    pub(super) fn is_over(&self, now: Timestamp) -> bool {
        self.until.is_some_and(|until| now >= until)
    }
}

impl Overrides {
    /// The present override and the planned ones that have begun, as one.
    pub fn active(&self, now: Timestamp) -> Option<&ActiveOverride> {
        match &self.plans {
            Some(plans) => plans.active(now),
            None => self.present(now),
        }
    }

    fn present(&self, now: Timestamp) -> Option<&ActiveOverride> {
        self.order.as_deref().filter(|order| !order.is_over(now))
    }

    /// When [`Self::active`] next changes.
    pub fn changes_at(&self, now: Timestamp) -> Timestamp {
        match &self.plans {
            Some(plans) => plans.changes_at(now),
            None => self.present(now).and_then(|order| order.until).unwrap_or(Timestamp::NEVER),
        }
    }

    /// The planned overrides that are not over, each with its start, the earliest first.
    pub fn planned(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, &ActiveOverride)> {
        self.plans.iter().flat_map(move |plans| plans.open(now))
    }

    /// Takes in an override that was given at `time`. `None` lifts the present one or, where there
    /// is none, ends the planned ones that have begun.
    pub(crate) fn set(&mut self, asked: Option<&Override>, time: Timestamp) {
        match asked.map(|asked| (asked, asked.from)) {
            Some((asked, Some(from))) => {
                let order = (!asked.cancels()).then(|| ActiveOverride::new(asked, from));
                self.plans.get_or_insert_default().set(from, order, time);
            }
            Some((asked, None)) if asked.cancels() => self.plans.get_or_insert_default().cancel_all(time),
            _ if time < self.time => {}
            _ => {
                if asked.is_none() && time > self.time && self.present(time).is_none() {
                    self.plans.iter_mut().for_each(|plans| plans.end_begun(time));
                }
                (self.time, self.order) = (time, asked.map(|asked| ActiveOverride::new(asked, time).into()));
            }
        }
        self.merge_plans();
    }

    /// Has planned tasks or nodes ordered this long ahead.
    pub(super) fn set_lead(&mut self, lead: Span) {
        if let Some(plans) = self.plans.as_mut().filter(|plans| plans.lead != lead) {
            plans.lead = lead;
            self.merge_plans();
        }
    }

    fn merge_plans(&mut self) {
        let present = self.order.as_deref().map(|order| (self.time, order));
        self.plans.iter_mut().for_each(|plans| plans.merge_with(present));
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
    /// When an override or a pause on the target, its pool or the cluster next begins or ends.
    pub fn overrides_change_at(&self, target: &Target, now: Timestamp) -> Timestamp {
        let pool = target.pool_policy().and_then(|policy| self.targets.named(&policy.pool));
        let of_pool = pool.map_or(Timestamp::NEVER, |pool| pool.overrides.changes_at(now));
        target.overrides.changes_at(now).min(of_pool).min(self.cluster_override.changes_at(now))
    }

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
