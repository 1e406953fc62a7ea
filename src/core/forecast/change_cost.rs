//! Weighs a change of count against the capacity that it saves, where a timer shows what is coming.
//!
//! A change costs as much as running the whole fleet for [`CHANGE_COST`]. So a dip that saves less
//! than two changes is ridden out, and a rise is ordered at once where steps would save less.

use super::Outlook;
use super::history::History;
use crate::core::time::Span;

const CHANGE_COST: Span = Span::seconds(100);
/// A slower timer changes the count seldom enough as it is.
const LONGEST_PERIOD: Span = Span::minutes(45);
/// So do longer steps.
const LONGEST_STEP: Span = Span::minutes(3);
/// A timer is followed while its last two cycles differ by under this share of their variation.
const MISMATCH: f32 = 0.5;
/// A count that covers a whole cycle is taken to last for as long as this many changes cost.
const LASTING: f64 = 60.0;

pub(super) struct Timer<'a> {
    history: &'a History,
    period: usize,
    /// [`CHANGE_COST`], in steps.
    cost: f64,
}

impl<'a> Timer<'a> {
    /// `None` unless the load has just repeated itself with this `period`.
    pub(crate) fn confirmed(history: &'a History, period: usize, step: Span) -> Option<Self> {
        let is_slow = step > LONGEST_STEP || period as f64 * step.secs_f64() > LONGEST_PERIOD.secs_f64();
        if is_slow || history.len() < 2 * period {
            return None;
        }
        let (mean, mut mismatch, mut variation) = (history.mean(0, period)?, 0.0, 0.0);
        for (last, before) in history.window(0, period).iter().zip(history.window(period, period)) {
            mismatch += (last.level() - before.level()).abs();
            variation += (last.level() - mean).abs();
        }
        let cost = CHANGE_COST.secs_f64() / step.secs_f64();
        (mismatch < MISMATCH * variation).then_some(Self { history, period, cost })
    }

    /// `outlook`, with its changes batched. `load` adds the margin to a level that is expected.
    pub(crate) fn batch(&self, outlook: Outlook, lead: usize, load: impl Fn(f32) -> f64) -> Outlook {
        // What the last two cycles called for, this many steps from now.
        let need = |steps: usize| {
            let age = self.period - 1 - (steps + lead) % self.period;
            load(self.history.at(age).max(self.history.at(age + self.period)))
        };
        let mut batched = Outlook { hold: f64::INFINITY, ..outlook };
        let (mut peak, mut spent) = (outlook.keep, 0.0);
        for steps in 1..=self.period {
            // With `peak` for these steps, a fleet of `hold` saves just the cost of two changes.
            let steps_saved = if steps == self.period { LASTING * self.cost } else { steps as f64 };
            let hold = peak * steps_saved / (steps_saved - 2.0 * self.cost);
            if hold >= peak && hold < batched.hold {
                (batched.keep, batched.hold) = (peak, hold);
            }
            spent += peak;
            peak = peak.max(need(steps));
            if peak * steps as f64 - spent <= self.cost * peak {
                batched.order_ahead = peak;
            }
        }
        if batched.hold.is_finite() {
            Outlook { hold: batched.hold.max(batched.order_ahead), ..batched }
        } else {
            outlook
        }
    }
}
