//! From odds to capacity: what to order, what to keep, and the feedback that holds both to `risk`.
//!
//! The least shortfall for a cost comes from buying capacity up to the same chance of being
//! needed at every step. A task that is removed takes a start-up time to get back, so keeping one
//! needs a smaller chance than ordering one.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::horizon::ExceedanceCurve;
use super::{Goal, Outlook};
use crate::core::time::Span;

/// Log odds above those of `risk` at which a task is ordered, and at which one is kept for the
/// steps before it could be replaced and for the step after. They lie above on the whole, since
/// a count that only moves when it must has some to spare.
const ORDER: f32 = 0.65;
const KEEP_SOON: f32 = 0.7;
const KEEP_THEN: f32 = 0.1;
/// How far feedback may move the log odds. A load that is foreseen exactly must not be made to
/// run short just because that is allowed.
const MOST_FEEDBACK: f32 = 2.0;
/// The room to take more risk shrinks to none at this `risk`. Above it, the count is near the
/// expected load already, and going lower adds much shortfall for a small saving.
const NO_BOLDER_FROM: f32 = 0.1;
/// Changes of count in a minute, or in a shorter step, above which the slack widens.
const CHANGES: f64 = 0.22;
const MOST_SLACK: f64 = 0.3;
/// How far one change too many widens the slack.
const SLACK_RATE: f64 = 0.002;
/// How far one standard deviation of overload moves the log odds. It is slow, because a threshold
/// that wanders is not the same chance at every step.
const FEEDBACK_RATE: f32 = 0.002;
const FASTEST_FEEDBACK: f32 = 0.1;

/// Follows a simulated fleet that obeys every outlook. The real one has bounds, overrides and
/// other checks, which say nothing about the forecast.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Margin {
    /// Added to the log odds of `risk`.
    pub calibration_offset: f32,
    pub slack: f64,
    /// The simulated fleet's counts over a start-up time, the newest first. It has the least of them.
    pub counts: VecDeque<u32>,
    /// The measurements of this step, and those that were above the simulated fleet's capacity.
    pub measured: u32,
    pub short: u32,
}

impl Margin {
    /// The levels to order for and to keep for. `soon` is until a new task could serve, and
    /// `then` the step after.
    pub(super) fn levels(
        &self,
        risk: f64,
        soon: Option<&ExceedanceCurve>,
        then: &ExceedanceCurve,
    ) -> (f32, f32) {
        let odds = libm::logf((risk / (1.0 - risk)) as f32) + self.calibration_offset;
        let keep =
            soon.map_or(0.0, |soon| soon.level_at(odds + KEEP_SOON)).max(then.level_at(odds + KEEP_THEN));
        (then.level_at(odds + ORDER), keep)
    }

    pub(crate) fn slack(&self) -> f64 {
        self.slack
    }

    pub(crate) fn measure(&mut self, load: f64, per_task: f64) {
        if let Some(serving) = self.counts.iter().min() {
            self.measured += 1;
            self.short += u32::from(load > f64::from(*serving) * per_task);
        }
    }

    /// A `step` has ended with this `outlook`. A new task serves `lead` steps later.
    pub(crate) fn learn(&mut self, goal: &Goal, outlook: &Outlook, step: Span, lead: usize) {
        if self.measured > 0 {
            let (short, risk) = (self.short as f32 / self.measured as f32, goal.risk as f32);
            let rate = (FEEDBACK_RATE / (risk * (1.0 - risk)).sqrt()).min(FASTEST_FEEDBACK);
            let boldest = MOST_FEEDBACK * (1.0 - risk / NO_BOLDER_FROM).max(0.0);
            self.calibration_offset =
                (self.calibration_offset + rate * (risk - short)).clamp(-MOST_FEEDBACK, boldest);
            (self.measured, self.short) = (0, 0);
        }
        let before = self.counts.front().copied().unwrap_or(0);
        let count = outlook.count(before, goal.per_task);
        let excess = f64::from(count != before) - CHANGES * (step.secs_f64() / 60.0).max(1.0);
        self.slack = (self.slack + SLACK_RATE * excess).clamp(0.0, MOST_SLACK);
        self.counts.truncate(lead);
        self.counts.push_front(count);
    }
}
