//! From a wanted count to a command or a hold, in the order of precedence.

use super::assessment::Assessment;
use crate::core::pacing::{Hold, Move, Verdict};
use crate::core::record::Code;

impl Assessment<'_> {
    pub fn verdict(&self) -> Verdict {
        self.command().map_or_else(Verdict::Hold, |(next, code)| Verdict::Command(next, code))
    }

    fn command(&self) -> Result<(Move, Code), Hold> {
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
