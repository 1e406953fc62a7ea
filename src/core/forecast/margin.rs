//! From odds to capacity: what to order, what to keep, and the feedback that holds both to `risk`.
//!
//! The least shortfall for a cost comes from buying capacity up to the same chance of being
//! needed at every step. A task that is removed takes a start-up time to get back, so keeping one
//! needs a smaller chance than ordering one.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::lookout::Curve;
use super::{Goal, Outlook};

/// Follows a stand-in fleet that obeys every outlook. The real one has bounds, overrides and
/// other checks, which say nothing about the forecast.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Margin {
    /// Added to the log odds of `risk`.
    boldness: f32,
    /// Widens the band between ordering and keeping while the count changes often.
    patience: f32,
    /// The stand-in's counts, the newest first.
    counts: VecDeque<u32>,
}

impl Margin {
    /// The loads to order for and to keep for. `soon` is until a new task could serve, and
    /// `then` the step after.
    pub fn loads(&self, risk: f64, soon: Option<&Curve>, then: &Curve) -> (f64, f64) {
        let odds = libm::logf((risk / (1.0 - risk)) as f32) + self.boldness;
        let (up, down) = (odds + 0.6 + 0.3 * self.patience, odds - 0.2 - self.patience);
        let keep = soon.map_or(0.0, |soon| soon.level_at(down + 0.3)).max(then.level_at(down));
        (f64::from(then.level_at(up)).powi(2), f64::from(keep).powi(2))
    }

    /// A step with this `peak` load has ended, with this `outlook`.
    pub fn learn(&mut self, goal: &Goal, lead: usize, peak: f64, outlook: &Outlook, per_minute: f32) {
        if let Some(serving) = self.counts.iter().min() {
            let (was_short, risk) = (peak > f64::from(*serving) * goal.per_task, goal.risk as f32);
            let rate = (0.002 / (risk * (1.0 - risk)).sqrt()).min(0.1);
            self.boldness = (self.boldness + rate * (risk - f32::from(was_short))).clamp(-1.5, 1.5);
        }
        let before = self.counts.front().copied().unwrap_or(0);
        let count = outlook.count(before, goal.per_task);
        let excess = f32::from(count != before) - 0.2 / per_minute.min(1.0);
        self.patience = (self.patience + 0.02 * excess).clamp(0.0, 2.0);
        self.counts.truncate(lead);
        self.counts.push_front(count);
    }
}
