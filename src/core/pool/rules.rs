//! From a plan to the records of each group, and to the pool's own hold.

use super::group_rules::Case;
use super::plan::Plan;
use super::pool_view::GroupState;
use super::report::PoolReport;
use crate::core::limits;
use crate::core::name::Name;
use crate::core::pacing::{Gate, Move, Verdict};
use crate::core::record::{Code, Decision, Explanation, Held, Inputs, Wanted};
use crate::core::state::{ActiveOverride, State};
use crate::core::time::Timestamp;

/// The codes that a pool takes from its groups, the most pressing first.
const PRESSING: [Code; 15] = [
    Code::NoCount,
    Code::Disconnected,
    Code::Missing,
    Code::Backoff,
    Code::Stalled,
    Code::Blocked,
    Code::AtMax,
    Code::Busy,
    Code::NoInventory,
    Code::Cooldown,
    Code::Debounce,
    Code::Shadow,
    Code::UpOnly,
    Code::Override,
    Code::Paused,
];

/// What one step of a group's decision came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// Apply the decisions, and ask again with the same plan.
    Again,
    /// Apply the decisions. The plan is then out of date, though it still serves the other groups.
    Commanded,
    /// It would name nodes, and the plan has no fresh survey.
    NeedsSurvey,
    /// It holds, and nothing changes before this time.
    Holds(Timestamp),
}

impl Plan {
    /// The targets of the groups, in the policy's order.
    pub(crate) fn groups(&self) -> impl Iterator<Item = &Name> {
        self.view.groups.iter().map(|group_state| &group_state.target)
    }

    pub(super) fn pause<'a>(&self, state: &'a State) -> Option<&'a ActiveOverride> {
        Some(state.pause_on(state.targets.named(&self.report.pool)?, self.now)?.order)
    }

    pub(super) fn case<'a>(&'a self, state: &'a State, group: usize) -> Option<Case<'a>> {
        let group_state = &self.view.groups[group];
        let target = state.targets.named(&group_state.target)?;
        let order = target.overrides.active(self.now);
        let (pacing, desired) = (self.view.pacing(group), group_state.desired.unwrap_or(0));
        let gate = Gate { scaling: &target.scaling, pacing, desired, now: self.now };
        let pause = state.pause_on(target, self.now).map(|pause| pause.order);
        let pool = state.pool(&self.report.pool)?;
        Some(Case { plan: self, group, group_state, target, pool, gate, order, pause })
    }

    pub(super) fn cases<'a>(&'a self, state: &'a State) -> impl Iterator<Item = Case<'a>> {
        (0..self.wanted.len()).filter_map(move |group| self.case(state, group))
    }

    /// What a group's debounce window must be told, if anything.
    pub(crate) fn observe(&self, state: &State, group: usize) -> Option<Decision> {
        let wanted = Wanted { count: self.wanted[group]?, blind: self.lacks_inventory };
        self.case(state, group)?.gate.news(wanted)
    }

    pub(crate) fn decide(&self, state: &State, group: usize, out: &mut Vec<Decision>) -> Outcome {
        let Some(case) = self.case(state, group) else { return Outcome::Holds(Timestamp::NEVER) };
        let follows_at = case.follows_live_at();
        if follows_at <= self.now {
            out.push(Decision::Followed { count: case.target.counts().live() });
            return Outcome::Commanded;
        }
        if let Some(news) = self.observe(state, group) {
            out.push(news);
            return Outcome::Again;
        }
        match case.verdict() {
            Verdict::Hold(hold) => {
                if case.target.scaling.is_new_hold(hold.code, case.masked(hold.code)) {
                    let Explanation { reason, until, inputs, .. } = case.explain(state);
                    out.push(Decision::Held(Held { reason, until, inputs }.into()));
                }
                Outcome::Holds(hold.until.min(follows_at))
            }
            verdict @ Verdict::Command(next, _) => {
                let Some((remove, unlisted)) = case.removal(verdict) else { return Outcome::NeedsSurvey };
                // A node that the command has no room to name stays, for the next command.
                let next = Move { to: next.to + unlisted, ..next };
                if unlisted > 0 && next.to >= case.gate.desired {
                    return Outcome::Holds(Timestamp::NEVER);
                }
                let Explanation { reason, inputs, .. } = case.explain(state);
                case.gate.command(&case.target.name, next, remove, reason, inputs, out);
                Outcome::Commanded
            }
        }
    }

    /// Logs the pool's own hold, once all its groups hold, and returns the deadline.
    pub(crate) fn conclude(&self, state: &State, out: &mut Vec<Decision>) -> Timestamp {
        let (code, _) = self.overall_hold(state);
        let masked = self.masked(code);
        if state.targets.named(&self.report.pool).is_some_and(|pool| pool.scaling.is_new_hold(code, masked)) {
            let Explanation { reason, until, inputs, .. } = self.explain(state);
            out.push(Decision::Held(Held { reason, until, inputs }.into()));
        }
        let pool = state.targets.named(&self.report.pool);
        self.deadline.min(pool.map_or(Timestamp::NEVER, |pool| state.overrides_change_at(pool, self.now)))
    }

    /// The trouble that a pause on the pool hides.
    fn masked(&self, code: Code) -> Option<Code> {
        match code {
            Code::Paused if self.wanted.iter().all(Option::is_none) => Some(Code::NoCount),
            Code::Paused if self.lacks_inventory => Some(Code::NoInventory),
            Code::Paused if !self.report.unplaceable.is_empty() => Some(Code::Unplaceable),
            _ => None,
        }
    }

    /// The pool's code, and the group that it comes from.
    pub(super) fn overall_hold<'a>(&'a self, state: &'a State) -> (Code, Option<Case<'a>>) {
        if self.pause(state).is_some() {
            return (Code::Paused, None);
        }
        let stalled = self.waiting.as_ref().filter(|waiting| waiting.is_stalled);
        if self.view.health.is_outage || stalled.is_some_and(|waiting| waiting.refusal.is_some()) {
            return (Code::Stalled, None);
        }
        if !self.report.unplaceable.is_empty() {
            return (Code::Unplaceable, None);
        }
        let any_is_known = self.wanted.iter().any(Option::is_some);
        let ranked = self.cases(state).filter_map(|case| {
            let (verdict, is_needed) = (case.verdict(), self.needed_groups >> case.group & 1 == 1);
            let rank = match verdict.code() {
                _ if !matches!(verdict, Verdict::Hold(_)) => 0,
                // A group that nobody needs is no reason for the pool to hold.
                Code::NoCount | Code::Paused | Code::Override if any_is_known && !is_needed => return None,
                Code::AtMin => PRESSING.len() + 1,
                code => 1 + PRESSING.iter().position(|pressing| *pressing == code)?,
            };
            Some((rank, verdict.code(), case))
        });
        match ranked.min_by_key(|(rank, ..)| *rank) {
            None | Some((_, Code::AtMin, _)) if stalled.is_some() => (Code::Stalled, None),
            None => (Code::Steady, None),
            Some((_, code, case)) => (code, Some(case)),
        }
    }

    pub(crate) fn explain(&self, state: &State) -> Explanation {
        let (code, case) = self.overall_hold(state);
        let groups = || self.view.groups.iter();
        let sum =
            |of: fn(&GroupState) -> u32| groups().map(of).fold(0, u32::saturating_add).min(limits::COUNT);
        let inputs = Inputs {
            running: sum(|group_state| group_state.ready),
            min: sum(|group_state| group_state.bounds.min),
            max: sum(|group_state| group_state.bounds.max),
            masked: self.masked(code),
            pool: Some(self.full_report(state).into()),
            ..Inputs::default()
        };
        let until = match &case {
            Some(case) => case.gate.ends(case.verdict(), case.wanted()),
            None => self.pause(state).and_then(|pause| pause.until),
        };
        let reason = self.reason(code, case.as_ref(), state);
        Explanation { target: self.report.pool.clone(), time: self.now, reason, to: None, until, inputs }
    }

    pub(crate) fn explain_group(&self, state: &State, target: &str) -> Option<Explanation> {
        self.cases(state).find(|case| case.target.name.as_str() == target).map(|case| case.explain(state))
    }

    /// Makes explanations list every node, which is too much to log.
    pub(crate) fn list_every_node(&mut self) {
        if let Some(candidates) = &self.candidates {
            self.report.spare = candidates.spare.iter().flat_map(|spare| &spare.named).cloned().collect();
            self.report.stays.clone_from(&candidates.stays);
        }
    }

    pub(super) fn full_report(&self, state: &State) -> PoolReport {
        let mut report = self.report.clone();
        self.cases(state).for_each(|case| report.groups[case.group].reason = Some(case.verdict().code()));
        report
    }
}
