//! From a wanted count to a command or a hold, in the order of precedence.

use super::assessment::Assessment;
use crate::core::pacing::{Hold, Move};
use crate::core::record::{Code, Direction};
use crate::core::time::Timestamp;

#[derive(Clone, Copy, Debug)]
pub(super) enum Verdict {
    Command(Move, Code),
    Hold(Hold),
}

impl Assessment<'_> {
    pub fn verdict(&self) -> Verdict {
        self.command().map_or_else(Verdict::Hold, |(next, code)| Verdict::Command(next, code))
    }

    fn command(&self) -> Result<(Move, Code), Hold> {
        let desired = self.gate.desired;
        let lasts =
            |code: Code, until: Option<Timestamp>| Hold { code, until: until.unwrap_or(Timestamp::NEVER) };
        if !self.count_is_known {
            return Err(Hold::open(Code::NoCount));
        }
        if let Some(order) = self.order.filter(|order| order.count.is_some()) {
            if self.wanted == desired {
                return Err(lasts(Code::Override, order.until));
            }
            return Ok((self.gate.force(self.wanted)?, Code::Override));
        }
        if let Some(pause) = self.pause {
            return Err(lasts(Code::Paused, pause.until));
        }

        let (by_demand, bound) = (self.by_demand(), self.bounds.clamp(desired));
        let Some(inwards) = Direction::between(desired, bound) else { return Ok((by_demand?, Code::Demand)) };
        match by_demand {
            // Stopping at the bound would start a cooldown against a move that is already allowed.
            Ok(next) if Direction::between(bound, next.to) == Some(inwards) => Ok((next, Code::Demand)),
            // In shadow mode the count never moves, and the bound must not be logged over and over.
            Err(hold)
                if self
                    .target
                    .scaling
                    .shadowed()
                    .is_some_and(|to| to != bound && self.bounds.clamp(to) == to) =>
            {
                Err(hold)
            }
            _ => {
                let overridden =
                    self.order.and_then(|order| if inwards == Direction::Up { order.min } else { order.max });
                let code = if overridden.is_some() { Code::Override } else { Code::Bounds };
                let demand_may_go_at = by_demand.map_or_else(|hold| hold.until, |next| next.changes_at);
                let forced = self
                    .gate
                    .force(bound)
                    .map_err(|hold| Hold { until: hold.until.min(demand_may_go_at), ..hold });
                Ok((forced?, code))
            }
        }
    }

    fn by_demand(&self) -> Result<Move, Hold> {
        let (desired, tasks) = (self.gate.desired, &self.target.tasks);
        if self.wanted > desired {
            return self.gate.towards(self.wanted, 0);
        }
        if self.wanted == desired {
            return Err(Hold::open(self.why_content()));
        }
        if self.lacks_data {
            return Err(Hold::open(Code::NoData));
        }
        if tasks.in_rollout() {
            Hold::before(tasks.progressed_at() + self.policy.timeout(), self.gate.now, Code::Rollout)?;
        }
        if tasks.busy() >= desired {
            return Err(Hold::open(Code::Busy));
        }
        self.gate.towards(self.wanted, tasks.busy())
    }

    /// Why the wanted count is `desired`.
    fn why_content(&self) -> Code {
        match self.wanted {
            wanted if self.asked > wanted && wanted < self.bounds.max => Code::Budget,
            wanted if self.asked > wanted => Code::AtMax,
            _ if self.is_futile => Code::Futile,
            _ if self.lacks_data => Code::NoData,
            wanted if self.asked < wanted => Code::AtMin,
            _ => Code::Steady,
        }
    }
}
