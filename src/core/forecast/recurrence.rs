//! Bursts that come at the same time each day or week.
//!
//! The regressions see such a burst once in thousands of steps, and would take weeks to believe
//! it. This rule covers one that has come twice running.

use super::history::History;
use super::seasonal::{Cycle, Periods};
use crate::core::time::Span;

/// A burst rises by more than this many long-run errors, plus [`RISE_SHARE`] of its level.
const RISE: f32 = 5.0;
const RISE_SHARE: f32 = 0.08;
/// The chance that such a burst comes again. A `risk` above this does not pay to cover it.
pub(super) const CHANCE: f64 = 0.3;
/// The highest of the earlier bursts is covered, up to this multiple of the lowest.
const SPREAD: f32 = 1.15;
/// A burst that is late is waited for this long.
const GRACE: Span = Span::minutes(5);
const WEEK: usize = 7;

/// The level of a burst that is due within `steps`, given the size of a long-run `error`.
pub(super) fn due_burst(
    history: &History,
    periods: &Periods,
    steps: usize,
    step: Span,
    error: f32,
) -> Option<f32> {
    let grace = (GRACE.micros() / step.micros()) as usize;
    let burst = |cycle: &Cycle, cycles: usize| {
        let lag = Some(cycle.lag(cycles)).filter(|lag| (steps..history.len()).contains(lag))?;
        let peak = (1..=steps).map(|ahead| history.at(lag - ahead)).fold(0.0, f32::max);
        (peak - history.before(lag).min(history.at(lag + grace)) > RISE * error + RISE_SHARE * peak)
            .then_some(peak)
    };
    let day = |days: usize| burst(&periods.day, days);
    let (yesterday, last_week) = (day(1), day(WEEK));
    let (one, other) = match (yesterday, last_week) {
        (None, None) => return None,
        // A week ago it also came the day before and then stayed away, as on a Saturday.
        (Some(_), None) if day(WEEK + 1).is_some() => return None,
        (Some(yesterday), _) => (yesterday, last_week.or_else(|| day(2))?),
        // It came on both days a week ago, and has stopped since.
        (None, Some(_)) if day(WEEK + 1).is_some() => return None,
        // A Monday: it came on the following days too, or on the same day of the week before.
        (None, Some(last_week)) => (last_week, day(WEEK - 1).or_else(|| burst(&periods.week, 2))?),
    };
    Some(one.max(other).min(one.min(other) * SPREAD) + error)
}
