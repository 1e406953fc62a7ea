//! A pace's `limits` and `enabled`: how far the count may still move in this period.

use super::assessment::Assessment;
use crate::core::number::{Amount, tasks_for};
use crate::core::pacing::{Gate, Hold};
use crate::core::policy::{RateLimit, Select, ServicePace};
use crate::core::record::{Code, Direction};
use crate::core::time::Timestamp;

impl<'a> Assessment<'a> {
    pub(super) fn pace(&self, direction: Direction) -> &'a ServicePace {
        match direction {
            Direction::Up => &self.policy.up,
            Direction::Down => &self.policy.down,
        }
    }

    /// The gate, with a step no larger than what the limits have left.
    pub(super) fn limited_gate(&self, direction: Direction) -> Result<Gate<'a>, Hold> {
        let (pace, mut gate) = (self.pace(direction), self.gate);
        if pace.enabled == Some(false) {
            return Err(Hold::open(Code::Limited));
        }
        let rooms = pace.limits.iter().map(|limit| self.room(*limit, direction));
        let selected = match pace.select.unwrap_or_default() {
            Select::Max => rooms.max(),
            Select::Min => rooms.min(),
        };
        match selected {
            None => {}
            Some(..=0) => return Err(Hold { code: Code::Limited, until: self.limits_change_at(direction) }),
            Some(room) => {
                let step = match direction {
                    Direction::Up => &mut gate.pacing.up.step,
                    Direction::Down => &mut gate.pacing.down.step,
                };
                *step = Some(Amount::Tasks(step.map_or(room, |step| step.step_from(gate.desired).min(room))));
            }
        }
        Ok(gate)
    }

    /// When a command next leaves the period of one of the limits.
    pub(super) fn limits_change_at(&self, direction: Direction) -> Timestamp {
        let (changes, now) = (&self.target.service.changes, self.gate.now);
        let leaves = |limit: &RateLimit| Some(changes.after(now - limit.per).next()?.time + limit.per);
        self.pace(direction).limits.iter().filter_map(leaves).min().unwrap_or(Timestamp::NEVER)
    }

    /// The tasks that may still be added or removed. As in the HPA, a limit runs from the count at
    /// the start of its period, so a change the other way gives room back.
    fn room(&self, limit: RateLimit, direction: Direction) -> i64 {
        let changes = self.target.service.changes.after(self.gate.now - limit.per);
        let added: i64 = changes.map(|change| change.added).sum();
        let at_start = (i64::from(self.gate.desired) - added).max(0);
        let allowed = i64::from(tasks_for(limit.change.of(at_start as f64), 1.0).max(1));
        match direction {
            Direction::Up => allowed - added,
            Direction::Down => allowed + added,
        }
    }
}
