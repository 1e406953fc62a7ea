//! From a wanted count to a command or a hold, in the order of precedence.

use super::assessment::Assessment;
use crate::core::pacing::{Hold, Move, Verdict};
use crate::core::record::{Code, Direction};

impl Assessment<'_> {
    pub(crate) fn verdict(&self) -> Verdict {
        self.command().map_or_else(Verdict::Hold, |(next, code)| Verdict::Command(next, code))
    }

    fn command(&self) -> Result<(Move, Code), Hold> {
        if self.target.scaling.platform.obstacle().is_some_and(|obstacle| obstacle.code == Code::Missing) {
            return Err(Hold::open(Code::Missing));
        }
        if !self.count_is_known {
            return Err(Hold::open(Code::NoCount));
        }
        self.gate.rule(self.bounds, self.order, self.pause.map(|pause| pause.order), || {
            Ok((self.by_demand()?, Code::Demand))
        })
    }

    fn by_demand(&self) -> Result<Move, Hold> {
        let (desired, tasks) = (self.gate.desired, &self.target.service.tasks);
        if self.wanted > desired {
            let paced = self.towards(Direction::Up, 0);
            let is_waking = desired == 0 && self.policy.idle_after.is_some();
            return paced.or_else(|hold| if is_waking { self.gate.force(1) } else { Err(hold) });
        }
        if self.wanted == desired {
            return Err(Hold::open(self.why_content()));
        }
        if self.health.has_outage || self.health.is_disconnected {
            return Err(Hold::open(self.why_content()));
        }
        if self.lacks_data {
            return Err(Hold::open(Code::NoData));
        }
        if tasks.in_rollout() {
            Hold::before(tasks.progressed_at() + self.policy.timeout(), self.gate.now, Code::Rollout)?;
        }
        if self.busy() >= desired {
            return Err(Hold::open(Code::Busy));
        }
        if self.is_asleep {
            // It has waited for `idle_after`, which stands in for the pace.
            return self.gate.force(self.wanted.max(self.busy()));
        }
        self.towards(Direction::Down, self.busy())
    }

    /// As far towards `wanted` as the pace and its limits allow, and no lower than `floor`.
    fn towards(&self, direction: Direction, floor: u32) -> Result<Move, Hold> {
        let next =
            self.limited_gate(direction)?.towards(self.wanted, floor).map_err(|hold| match hold.code {
                Code::Shadow => Hold { until: hold.until.min(self.limits_change_at(direction)), ..hold },
                _ => hold,
            })?;
        // A check's own step is from `desired`, so it too needs a moment before the next.
        let has_step = || self.policy.checks.iter().any(|check| check.vote_rules().step.is_some());
        Ok(Move { stepped: next.stepped || next.to == self.wanted && has_step(), ..next })
    }

    /// The tasks that have work in hand, by their own word or their queue's.
    pub(crate) fn busy(&self) -> u32 {
        self.target.service.tasks.busy().max(self.in_hand.min(self.gate.desired))
    }

    /// Why the count stays, where no pace holds it.
    fn why_content(&self) -> Code {
        if let Some(trouble) = self.health.trouble() {
            return trouble;
        }
        match self.wanted {
            wanted if self.asked > wanted && wanted < self.bounds.max => Code::Budget,
            wanted if self.asked > wanted => Code::AtMax,
            _ if self.is_futile => Code::Futile,
            _ if self.lacks_data => Code::NoData,
            _ if self.is_kept_awake => Code::Waking,
            wanted if self.asked < wanted => Code::AtMin,
            _ => Code::Steady,
        }
    }
}
