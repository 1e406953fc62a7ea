//! From a plan to each group's command or hold, in the order of precedence, and to the pool's hold.

use super::plan::Plan;
use super::pool_view::GroupState;
use super::report::{PoolReport, Stay};
use crate::core::input::NodeState;
use crate::core::limits;
use crate::core::name::{Name, Text};
use crate::core::pacing::{Gate, Hold, Move, Verdict};
use crate::core::record::{Code, Command, Decision, Direction, Explanation, Held, Inputs, Wanted};
use crate::core::state::pool::Pool;
use crate::core::state::{ActiveOverride, CommandStatus, State, Target};
use crate::core::time::Timestamp;

/// The codes that a pool takes from its groups, the most pressing first.
const PRESSING: [Code; 10] = [
    Code::NoCount,
    Code::Backoff,
    Code::AtMax,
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
pub enum Outcome {
    /// Apply the decisions, and ask again with the same plan.
    Again,
    /// Apply the decisions. The plan is then out of date, though it still serves the other groups.
    Commanded,
    /// It would name nodes, and the plan has no fresh survey.
    NeedsSurvey,
    /// It holds, and nothing changes before this time.
    Holds(Timestamp),
}

/// One group under a plan.
pub(super) struct Case<'a> {
    pub plan: &'a Plan,
    pub group: usize,
    pub group_state: &'a GroupState,
    pub target: &'a Target,
    pub pool: &'a Pool,
    pub gate: Gate<'a>,
    pub order: Option<&'a ActiveOverride>,
    /// The group's own pause, its pool's, or the cluster's.
    pub pause: Option<&'a ActiveOverride>,
}

impl Plan {
    /// The targets of the groups, in the policy's order.
    pub fn groups(&self) -> impl Iterator<Item = &Name> {
        self.view.groups.iter().map(|group_state| &group_state.target)
    }

    pub(super) fn pause<'a>(&self, state: &'a State) -> Option<&'a ActiveOverride> {
        Some(state.pause_on(state.targets.named(&self.report.pool)?, self.now)?.order)
    }

    pub(super) fn case<'a>(&'a self, state: &'a State, group: usize) -> Option<Case<'a>> {
        let group_state = &self.view.groups[group];
        let target = state.targets.named(&group_state.target)?;
        let order = target.overrides.active(self.now);
        let (pacing, desired) = (self.view.policy.pacing(), group_state.desired.unwrap_or(0));
        let gate = Gate { scaling: &target.scaling, pacing, desired, now: self.now };
        let pause = state.pause_on(target, self.now).map(|pause| pause.order);
        let pool = state.pool(&self.report.pool)?;
        Some(Case { plan: self, group, group_state, target, pool, gate, order, pause })
    }

    pub(super) fn cases<'a>(&'a self, state: &'a State) -> impl Iterator<Item = Case<'a>> {
        (0..self.wanted.len()).filter_map(move |group| self.case(state, group))
    }

    /// What a group's debounce window must be told, if anything.
    pub fn observe(&self, state: &State, group: usize) -> Option<Decision> {
        let wanted = Wanted { count: self.wanted[group]?, blind: self.lacks_inventory };
        self.case(state, group)?.gate.news(wanted)
    }

    pub fn decide(&self, state: &State, group: usize, out: &mut Vec<Decision>) -> Outcome {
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
                let Some(remove) = case.removal(verdict) else { return Outcome::NeedsSurvey };
                let Explanation { reason, inputs, .. } = case.explain(state);
                case.gate.command(&case.target.name, next, remove, reason, inputs, out);
                Outcome::Commanded
            }
        }
    }

    /// Logs the pool's own hold, once all its groups hold, and returns the deadline.
    pub fn conclude(&self, state: &State, out: &mut Vec<Decision>) -> Timestamp {
        let (code, _) = self.standing(state);
        let masked = self.masked(code);
        if state.targets.named(&self.report.pool).is_some_and(|pool| pool.scaling.is_new_hold(code, masked)) {
            let Explanation { reason, until, inputs, .. } = self.explain(state);
            out.push(Decision::Held(Held { reason, until, inputs }.into()));
        }
        out.extend(self.rests_until.map(|until| Decision::Resting { until }));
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
    pub(super) fn standing<'a>(&'a self, state: &'a State) -> (Code, Option<Case<'a>>) {
        if self.pause(state).is_some() {
            return (Code::Paused, None);
        }
        if !self.report.unplaceable.is_empty() {
            return (Code::Unplaceable, None);
        }
        let any_is_known = self.wanted.iter().any(Option::is_some);
        let ranked = self.cases(state).filter_map(|case| {
            let (verdict, is_sought) = (case.verdict(), self.sought >> case.group & 1 == 1);
            let rank = match verdict.code() {
                _ if !matches!(verdict, Verdict::Hold(_)) => 0,
                // A group that nobody needs is no reason for the pool to hold.
                Code::NoCount | Code::Paused | Code::Override if any_is_known && !is_sought => return None,
                Code::AtMin => PRESSING.len() + 1,
                code => 1 + PRESSING.iter().position(|pressing| *pressing == code)?,
            };
            Some((rank, verdict.code(), case))
        });
        ranked
            .min_by_key(|(rank, ..)| *rank)
            .map_or((Code::Steady, None), |(_, code, case)| (code, Some(case)))
    }

    pub fn explain(&self, state: &State) -> Explanation {
        let (code, case) = self.standing(state);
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

    pub fn explain_group(&self, state: &State, target: &str) -> Option<Explanation> {
        self.cases(state).find(|case| case.target.name.as_str() == target).map(|case| case.explain(state))
    }

    /// Makes explanations list every node, which is too much to log.
    pub fn list_every_node(&mut self) {
        if let Some(findings) = &self.findings {
            self.report.spare = findings.spare.iter().flat_map(|spare| &spare.named).cloned().collect();
            self.report.stays.clone_from(&findings.stays);
        }
    }

    fn full_report(&self, state: &State) -> PoolReport {
        let mut report = self.report.clone();
        self.cases(state).for_each(|case| report.groups[case.group].reason = Some(case.verdict().code()));
        report
    }
}

impl Case<'_> {
    pub fn wanted(&self) -> u32 {
        self.plan.wanted[self.group].unwrap_or(0)
    }

    /// The trouble that an order on the group hides.
    fn masked(&self, code: Code) -> Option<Code> {
        (matches!(code, Code::Paused | Code::Override) && self.plan.lacks_inventory)
            .then_some(Code::NoInventory)
    }

    fn follows_live_at(&self) -> Timestamp {
        let timeout = self.plan.view.policy.timeout(&self.group_state.name);
        self.target.scaling.follows_live_at(timeout)
    }

    pub fn verdict(&self) -> Verdict {
        self.command().unwrap_or_else(Verdict::Hold)
    }

    fn command(&self) -> Result<Verdict, Hold> {
        let (gate, bounds) = (self.gate, self.group_state.bounds);
        if self.group_state.desired.is_none() {
            return Err(Hold::open(Code::NoCount));
        }
        let joined = self.target.group.as_ref().map_or(0, |facts| facts.joined());
        let without_overdue =
            gate.desired.saturating_sub(self.group_state.overdue).max(bounds.min).max(joined);
        let withdrawal =
            (self.pause.is_none() && without_overdue < gate.desired).then(|| gate.force(without_overdue));
        if let Some(Ok(next)) = withdrawal {
            return Ok(Verdict::Command(Move { is_withdrawal: true, ..next }, Code::Spare));
        }
        let retry_at = withdrawal.and_then(Result::err).map_or(Timestamp::NEVER, |hold| hold.until);
        let by_demand = || {
            self.by_demand()
                .map(|next| (next, if next.to > gate.desired { Code::Shortfall } else { Code::Spare }))
        };
        match gate.rule(bounds, self.order, self.pause, by_demand) {
            Ok((next, Code::Bounds)) if next.to < gate.desired && self.plan.lacks_inventory => {
                Err(Hold::open(Code::NoInventory))
            }
            Ok((next, code)) => Ok(Verdict::Command(next, code)),
            Err(hold) => Err(Hold { until: hold.until.min(retry_at), ..hold }),
        }
    }

    fn by_demand(&self) -> Result<Move, Hold> {
        match Direction::between(self.gate.desired, self.wanted()) {
            Some(Direction::Down) if self.plan.lacks_inventory => Err(Hold::open(Code::NoInventory)),
            Some(_) => self.gate.towards(self.wanted(), 0),
            None if self.plan.sought >> self.group & 1 == 1 => Err(match self.group_state.blocked {
                Some(hold) if self.gate.desired < self.group_state.bounds.max => hold,
                _ if self.group_state.room == 0 => Hold::open(Code::AtMax),
                _ => Hold::open(Code::Steady),
            }),
            None => Err(self.group_state.blocked.unwrap_or_else(|| {
                Hold::open(if self.plan.at_min >> self.group & 1 == 1 { Code::AtMin } else { Code::Steady })
            })),
        }
    }

    /// The nodes that a command names. `None` where that takes a survey, and the plan has none.
    pub fn removal(&self, verdict: Verdict) -> Option<Vec<Text>> {
        let chosen: Vec<&Text> = match verdict {
            Verdict::Command(next, _) if next.is_withdrawal => {
                let nameless = self.group_state.overdue - self.group_state.stuck.len() as u32;
                self.group_state
                    .stuck
                    .iter()
                    .take((self.gate.desired - next.to).saturating_sub(nameless) as usize)
                    .collect()
            }
            Verdict::Command(next, code) if next.to < self.gate.desired => {
                let findings = self.plan.findings.as_ref()?;
                let spare = &findings.spare[self.group];
                let nameless = if code == Code::Spare {
                    spare.unnamed
                } else {
                    self.group_state.unnamed_nodes() + self.group_state.overdue
                };
                // A bound takes nodes that are not spare as well: those with pinned tasks last.
                let mut others: Vec<_> =
                    findings.stays.iter().filter(|stay| stay.group == self.group_state.name).collect();
                others.sort_by_key(|other| matches!(other.stay, Stay::Pinned { .. }));
                let others = others.into_iter().filter(|_| code != Code::Spare).map(|stay| &stay.node);
                let count = self.group_state.counted.saturating_sub(next.to).saturating_sub(nameless);
                spare.named.iter().chain(others).take(count as usize).collect()
            }
            _ => return Some(Vec::new()),
        };
        Some(Command::cap_remove(self.unanswered_removals().chain(chosen)))
    }

    /// A consumer may miss a command, so the next names its nodes again while there is no sign of it.
    fn unanswered_removals(&self) -> impl Iterator<Item = &Text> {
        let leaving = self.target.group.iter().flat_map(|facts| facts.leaving());
        let unanswered = leaving.filter(|(name, generation)| {
            let sent = self.target.scaling.sent().iter().find(|sent| Some(sent.generation) == *generation);
            sent.is_some_and(|sent| sent.status == CommandStatus::Sent)
                && self
                    .pool
                    .node_in(&self.group_state.name, name)
                    .is_some_and(|node| node.state != Some(NodeState::Draining))
        });
        unanswered.map(|(name, _)| name)
    }

    pub fn explain(&self, state: &State) -> Explanation {
        let verdict = self.verdict();
        let inputs = Inputs {
            desired: self.group_state.desired,
            running: self.target.counts().running,
            wanted: self.plan.wanted[self.group],
            min: self.group_state.bounds.min,
            max: self.group_state.bounds.max,
            masked: self.masked(verdict.code()),
            pool: Some(self.plan.full_report(state).into()),
            ..Inputs::default()
        };
        Explanation {
            target: self.target.name.clone(),
            time: self.plan.now,
            reason: self.reason(verdict),
            to: verdict.to(),
            until: self.gate.ends(verdict, self.wanted()),
            inputs,
        }
    }
}
