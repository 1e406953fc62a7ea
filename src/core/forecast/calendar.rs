//! How long ago the same time of day was, where clocks change.

use chrono::{DateTime, Offset, TimeZone, Utc};
use chrono_tz::Tz;

use super::seasonal::Cycle;
use crate::core::time::{Span, Timestamp};

/// A larger change of a zone's offset moves it across the date line, and keeps the time of day.
const LARGEST_CLOCK_CHANGE: i64 = 3 * 3600;

/// The cycle of `length` by the wall clock of `timezone`, as seen from `time`.
pub(super) fn cycle(length: Span, step: Span, timezone: Option<Tz>, time: Timestamp) -> Cycle {
    let mut cycle = Cycle::of((length.micros() / step.micros()) as usize);
    let Some(timezone) = timezone else { return cycle };
    let offset = |time: Timestamp| {
        let utc = DateTime::<Utc>::from(time).naive_utc();
        i64::from(timezone.offset_from_utc_datetime(&utc).fix().local_minus_utc())
    };
    let (now, mut then) = (offset(time), time);
    for skipped in &mut cycle.skipped {
        then = then - length;
        let seconds = now - offset(then);
        if seconds.abs() <= LARGEST_CLOCK_CHANGE {
            *skipped = (seconds as f64 / step.secs_f64()) as isize;
        }
    }
    cycle
}
