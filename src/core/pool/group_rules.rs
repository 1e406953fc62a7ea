//! From a plan to one group's command or hold, in the order of precedence.

use super::plan::Plan;
use super::pool_view::GroupState;
use super::report::PoolReport;
use crate::core::pacing::{Gate, Hold, Move, Verdict};
use crate::core::policy::Mode;
use crate::core::record::{Code, Direction, Explanation, Inputs};
use crate::core::state::pool::Pool;
use crate::core::state::{ActiveOverride, State, Target};
use crate::core::time::Timestamp;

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

impl Case<'_> {
    pub(crate) fn wanted(&self) -> u32 {
        self.plan.wanted[self.group].unwrap_or(0)
    }

    /// The trouble that an order on the group hides.
    pub(crate) fn masked(&self, code: Code) -> Option<Code> {
        if !matches!(code, Code::Paused | Code::Override) {
            return None;
        }
        let scaling = &self.target.scaling;
        match self.at_rest().code {
            _ if scaling.platform.obstacle().is_some_and(|it| it.code == Code::Missing) => {
                Some(Code::Missing)
            }
            trouble @ (Code::Disconnected | Code::Stalled | Code::Backoff) => Some(trouble),
            _ if scaling.was_refused(self.gate.desired, self.wanted()) => Some(Code::Backoff),
            _ => self.plan.lacks_inventory.then_some(Code::NoInventory),
        }
    }

    pub(crate) fn follows_live_at(&self) -> Timestamp {
        let timeout = self.plan.view.policy.timeout(&self.group_state.name);
        self.target.scaling.follows_live_at(timeout)
    }

    pub(crate) fn verdict(&self) -> Verdict {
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
            (self.pause.is_none() && self.reclaimed_node().is_none() && without_overdue < gate.desired)
                .then(|| gate.force(without_overdue));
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
            Ok((next, code)) => {
                let next = self
                    .restrain(next, code)
                    .map_err(|hold| Hold { until: hold.until.min(retry_at), ..hold })?;
                Ok(Verdict::Command(next, code))
            }
            Err(hold) => Err(Hold { until: hold.until.min(retry_at), ..hold }),
        }
    }

    /// Makes a command smaller after a failure, and keeps it from taking a node that must stay.
    fn restrain(&self, next: Move, code: Code) -> Result<Move, Hold> {
        let Gate { desired, now, pacing, .. } = self.gate;
        let Some(facts) = self.target.group.as_ref().filter(|_| pacing.mode != Mode::Shadow) else {
            return Ok(next);
        };
        let streak = if next.to > desired { facts.failures.scale_out } else { facts.failures.scale_in };
        let limit = streak.limit().filter(|(_, until)| now < *until).map_or(u32::MAX, |(nodes, _)| nodes);
        let mut to = next.to.clamp(desired.saturating_sub(limit), desired.saturating_add(limit));
        if to < desired {
            if code == Code::Spare {
                Hold::before(facts.failures.scale_in_rests_until(), now, Code::Backoff)?;
                // The tasks that a drain evicts may land on the very node that would be named next.
                if let Some((_, until)) = self.drain_under_way() {
                    return Err(Hold { code: Code::Busy, until });
                }
            } else {
                to = to.max(self.protected_nodes());
            }
            // A count is absolute, so a lower one would take that node again, named or not.
            if to >= desired || self.reclaimed_node().is_some() {
                return Err(Hold::open(Code::Busy));
            }
        }
        Ok(Move { to, stepped: next.stepped || to != next.to, ..next })
    }

    /// Why a group that wants no change has none.
    fn at_rest(&self) -> Hold {
        let (group, platform) = (self.group_state, &self.target.scaling.platform);
        let silent_at = platform.silent_at().unwrap_or(Timestamp::NEVER);
        let is_needed = self.plan.needed_groups >> self.group & 1 == 1;
        if let Some(hold) = group.blocked.filter(|_| !is_needed || self.gate.desired < group.bounds.max) {
            return hold;
        }
        if silent_at <= self.gate.now {
            return Hold::open(Code::Disconnected);
        }
        if let Some((_, drain)) = self.next_drain_retry().filter(|_| !is_needed && group.late == 0) {
            return Hold { code: Code::Backoff, until: drain.retry_at };
        }
        Hold::open(match () {
            () if group.late > 0
                || self.plan.view.health.dead_in(&group.name).any(|node| node.is_overdue) =>
            {
                Code::Stalled
            }
            () if is_needed && group.room == 0 => Code::AtMax,
            () if !is_needed && self.plan.at_min >> self.group & 1 == 1 => Code::AtMin,
            () => Code::Steady,
        })
    }

    fn by_demand(&self) -> Result<Move, Hold> {
        match Direction::between(self.gate.desired, self.wanted()) {
            Some(Direction::Down) if self.plan.lacks_inventory => Err(Hold::open(Code::NoInventory)),
            Some(_) => self.gate.towards(self.wanted(), 0),
            None => Err(self.at_rest()),
        }
    }

    pub(crate) fn explain(&self, state: &State) -> Explanation {
        let verdict = self.verdict();
        let inputs = Inputs {
            desired: self.group_state.desired,
            running: self.target.counts().running,
            wanted: self.plan.wanted[self.group],
            min: self.group_state.bounds.min,
            max: self.group_state.bounds.max,
            masked: self.masked(verdict.code()),
            pool: Some(PoolReport { going: self.going(verdict), ..self.plan.full_report(state) }.into()),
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
