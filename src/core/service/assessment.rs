//! From the checks' opinions to one wanted count.

use smallvec::SmallVec;

use super::checks::{CheckContext, Opinion};
use super::health::Health;
use super::idle::Activity;
use super::{Context, vote};
use crate::core::pacing::{Bounds, Gate};
use crate::core::policy::{Check, ServicePolicy};
use crate::core::record::{CheckReport, Code, Decision, Direction, Inputs, Wanted};
use crate::core::state::{ActiveOverride, Flapping, Pause, Target};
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
    pub health: Health,
    /// It would have no task, but the one that woke it is not ready yet.
    pub is_kept_awake: bool,
    /// The workers that have a queue's items in hand.
    pub in_hand: u32,
    /// A check would ask for more, if more could help.
    pub is_futile: bool,
    /// The policy has `idle_after`, and no check is active.
    is_idle: bool,
    /// It has been idle for long enough to have no task.
    pub is_asleep: bool,
    /// When this could change with no new input.
    pub valid_until: Timestamp,
}

impl<'a> Assessment<'a> {
    /// `None` for a target without a policy. Fills `reports` with each check's working.
    pub(crate) fn of(
        target: &'a Target,
        context: &Context<'a>,
        mut reports: Option<&mut Vec<CheckReport>>,
    ) -> Option<Self> {
        let (policy, now) = (target.service.policy.as_deref()?, context.now);
        let (order, known) = (target.overrides.active(now), target.desired());
        let desired = known.unwrap_or(0);

        let (mut all, mut activity) = (Opinion::NONE, Activity::default());
        let mut counts = SmallVec::<[Option<u32>; 4]>::new();
        for (index, check) in policy.checks.iter().enumerate() {
            let report = reports.as_mut().map(|reports| reports.push_mut(CheckReport::default()));
            let rules = check.vote_rules();
            let opinion =
                CheckContext { target, policy, rules, value: 0.0, desired, now, report }.check(index, check);
            counts.push(opinion.count);
            activity.include(check, &opinion);
            all.include(&opinion);
        }

        let sleeps_at = policy.idle_after.map_or(Timestamp::NEVER, |after| {
            activity.sleeps_at(after, target.service.idle_since, desired, now)
        });
        let is_asleep = sleeps_at <= now;
        let bounds =
            Bounds { min: if is_asleep { 0 } else { policy.min() }, max: policy.max.0 }.overridden(order);
        let highest = vote::winner(&policy.checks, &counts, desired).filter(|_| !is_asleep);
        let by_checks = match highest {
            _ if is_asleep => 0,
            Some((count, _)) => count,
            None if falls_to_min(&policy.checks) => bounds.min,
            None => desired,
        };
        // While it is awake, it has a task.
        let by_checks = by_checks.max(u32::from(policy.idle_after.is_some() && !is_asleep));
        let fallback =
            policy.fallback.map(|floor| floor.0).filter(|floor| activity.is_blind && *floor > by_checks);
        let health = Health::of(target, policy, now);
        let is_kept_awake =
            health.is_waking && desired > 0 && fallback.unwrap_or(by_checks).max(bounds.min) == 0;
        let asked = fallback.unwrap_or(by_checks).max(is_kept_awake.into());
        let wanted = bounds.clamp(asked.min(target.service.budget.unwrap_or(u32::MAX)));
        let mut gate = Gate { scaling: &target.scaling, pacing: policy.pacing(), desired, now };
        let pace_changes_at = damp_flapping(&mut gate, target, policy, wanted);
        let deadlines =
            [all.valid_until, health.valid_until, pace_changes_at, context.overrides_change_at, sleeps_at];
        Some(Self {
            target,
            policy,
            gate,
            count_is_known: known.is_some(),
            order,
            pause: context.pause,
            bounds,
            asked,
            leader: highest.filter(|_| fallback.is_none()).map(|(_, index)| index),
            wanted,
            lacks_data: if is_asleep { activity.lacks_data } else { all.blind || all.partial },
            uses_fallback: fallback.is_some(),
            is_futile: all.futile,
            is_idle: policy.idle_after.is_some() && activity.is_idle(),
            is_asleep,
            is_kept_awake,
            in_hand: all.in_hand,
            health,
            valid_until: deadlines.into_iter().filter(|at| *at > now).min().unwrap_or(Timestamp::NEVER),
        })
    }

    /// The record that starts or stops the wait for `idle_after`, if one is due.
    pub(crate) fn idleness(&self) -> Option<Decision> {
        let is_news = self.is_idle != self.target.service.idle_since.is_some();
        is_news.then_some(Decision::Idle { idle: self.is_idle })
    }

    /// What the debounce window must be told, if anything.
    pub(crate) fn news(&self) -> Option<Decision> {
        let blind = self.lacks_data || self.health.has_outage;
        self.gate.news(Wanted { count: self.wanted, blind }).filter(|_| self.count_is_known)
    }

    /// The trouble that `code` outranks. A pause must not hide that a target is failing, blind, or at its limit.
    pub(crate) fn masked(&self, code: Code) -> Option<Code> {
        match code {
            Code::NoData | Code::NoCount => None,
            Code::Paused | Code::Override if let Some(trouble) = self.health.trouble() => Some(trouble),
            Code::Paused if self.target.scaling.was_refused(self.gate.desired, self.wanted) => {
                Some(Code::Backoff)
            }
            _ if self.lacks_data => Some(Code::NoData),
            Code::Paused if self.asked > self.bounds.max => Some(Code::AtMax),
            _ => None,
        }
    }

    pub(crate) fn inputs(&self, code: Code, checks: Vec<CheckReport>) -> Inputs {
        Inputs {
            desired: self.target.desired(),
            running: self.target.counts().running,
            wanted: self.count_is_known.then_some(self.wanted),
            min: self.bounds.min,
            max: self.bounds.max,
            checks,
            masked: self.masked(code),
            pool: None,
        }
    }
}

/// Whether the count goes to `min` while no check has an opinion, as between schedules.
fn falls_to_min(checks: &[Check]) -> bool {
    let falls = |check: &Check| matches!(check, Check::Schedule(schedule) if schedule.otherwise.is_none());
    !checks.is_empty() && checks.iter().all(falls)
}

/// Lengthens the default debounce of scale-in while the count flaps. Returns when that could change.
fn damp_flapping(gate: &mut Gate<'_>, target: &Target, policy: &ServicePolicy, wanted: u32) -> Timestamp {
    let flapping = target.service.outcomes.flapping.debounce(gate.now).filter(|_| policy.adapts_debounce());
    let Some((debounce, shrinks_at)) = flapping else { return Timestamp::NEVER };
    let cautious = target.scaling.debounce().more_cautious(Direction::Down, gate.now - debounce);
    let to = cautious.map(|(count, _)| count).filter(|count| *count < gate.desired).unwrap_or(wanted);
    gate.pacing.down.debounce = Flapping::wait_for(debounce, gate.desired, to);
    cautious.map_or(shrinks_at, |(_, last_wanted)| shrinks_at.min(last_wanted + debounce))
}
