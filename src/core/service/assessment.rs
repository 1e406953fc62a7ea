//! From the checks' opinions to one wanted count.

use super::Context;
use super::checks::{CheckContext, Opinion};
use crate::core::pacing::{Bounds, Gate};
use crate::core::policy::ServicePolicy;
use crate::core::record::{CheckReport, Decision, Inputs, Wanted};
use crate::core::state::{ActiveOverride, Pause, Target};
use crate::core::time::Timestamp;

pub(super) struct Assessment<'a> {
    pub target: &'a Target,
    pub policy: &'a ServicePolicy,
    /// Its `desired` is zero where the count is not known.
    pub gate: Gate<'a>,
    pub count_is_known: bool,
    pub order: Option<&'a ActiveOverride>,
    pub pause: Option<Pause<'a>>,
    pub bounds: Bounds,
    /// What the checks ask for, with `spare` and `fallback`.
    pub asked: u32,
    /// The check that `asked` comes from. `None` for the fallback, or where none has an opinion.
    pub leader: Option<usize>,
    /// `asked`, within the budget and the bounds.
    pub wanted: u32,
    /// Some data is missing, which blocks scale-in.
    pub lacks_data: bool,
    pub uses_fallback: bool,
    /// A queue would grow, were its workers not idle.
    pub is_futile: bool,
    /// When this could change with no new input.
    pub valid_until: Timestamp,
}

impl<'a> Assessment<'a> {
    /// `None` for a target without a policy. Fills `reports` with each check's working.
    pub fn of(
        target: &'a Target,
        context: &Context<'a>,
        mut reports: Option<&mut Vec<CheckReport>>,
    ) -> Option<Self> {
        let (policy, now) = (target.service.policy.as_deref()?, context.now);
        let (order, known) = (target.overrides.active(now), target.desired());
        let desired = known.unwrap_or(0);
        let bounds = Bounds { min: policy.min(), max: policy.max.0 }.overridden(order);

        let mut all = Opinion::NONE;
        let mut highest: Option<(u32, usize)> = None;
        for (index, check) in policy.checks.iter().enumerate() {
            let report = reports.as_mut().map(|reports| reports.push_mut(CheckReport::default()));
            let opinion = CheckContext { target, policy, desired, now, report }.check(index, check);
            if let Some(count) = opinion.count.filter(|count| highest.is_none_or(|(most, _)| *count > most)) {
                highest = Some((count, index));
            }
            all.include(&opinion);
        }

        let only_schedules =
            || !policy.checks.is_empty() && policy.checks.iter().all(|check| check.signal().is_none());
        let by_checks =
            highest.map_or_else(|| if only_schedules() { bounds.min } else { desired }, |(count, _)| count);
        let fallback = policy.fallback.map(|floor| floor.0).filter(|floor| all.blind && *floor > by_checks);
        let asked = fallback.unwrap_or(by_checks);
        Some(Self {
            target,
            policy,
            gate: Gate { scaling: &target.scaling, pacing: policy.pacing(), desired, now },
            count_is_known: known.is_some(),
            order,
            pause: context.pause,
            bounds,
            asked,
            leader: highest.filter(|_| fallback.is_none()).map(|(_, index)| index),
            wanted: bounds.clamp(asked.min(target.service.budget.unwrap_or(u32::MAX))),
            lacks_data: all.blind || all.partial,
            uses_fallback: fallback.is_some(),
            is_futile: all.futile,
            valid_until: all.valid_until.min(order.and_then(|order| order.until).unwrap_or(Timestamp::NEVER)),
        })
    }

    /// What the debounce window must be told, if anything.
    pub fn news(&self) -> Option<Decision> {
        self.gate.news(Wanted { count: self.wanted, blind: self.lacks_data }).filter(|_| self.count_is_known)
    }

    pub fn inputs(&self, checks: Vec<CheckReport>) -> Inputs {
        Inputs {
            desired: self.target.desired(),
            running: self.target.counts().running,
            wanted: self.count_is_known.then_some(self.wanted),
            min: self.bounds.min,
            max: self.bounds.max,
            checks,
            pool: None,
        }
    }
}
