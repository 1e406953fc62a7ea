//! The `schedule` block of a Nomad Autoscaler policy or check.

use serde::Serialize;

use crate::core::time::Span;
use crate::import::draft::Draft;
use crate::import::fields::Fields;

/// Two cron times, in UTC.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Window {
    pub start: String,
    pub end: String,
}

impl Window {
    /// The schedule in `block`, if it has one.
    pub(crate) fn of(block: &mut Fields, draft: &mut Draft) -> Result<Option<Self>, String> {
        if !block.has("schedule") {
            return Ok(None);
        }
        let mut schedule = block.block("schedule")?;
        let start = schedule.required("start")?;
        let end = match schedule.parsed::<Span>("duration")? {
            Some(duration) => later(&start, duration).ok_or_else(|| {
                format!("no cron time lies {duration} after `{start}`: give the schedule an `end`")
            })?,
            None => schedule.required("end")?,
        };
        schedule.close(draft);
        Ok(Some(Self { start, end }))
    }
}

/// A cron time that ends each window of less than a day which opens at one time of day.
fn later(start: &str, by: Span) -> Option<String> {
    const DAY: i64 = 24 * 60;
    let mut fields = start.split_whitespace().map(str::parse::<u8>);
    let (minute, hour, minutes) = (fields.next()?.ok()?, fields.next()?.ok()?, by.micros() / 60_000_000);
    let end = (i64::from(hour) * 60 + i64::from(minute) + minutes) % DAY;
    // An end on a day with no start changes nothing.
    (1..DAY).contains(&minutes).then(|| format!("{} {} * * *", end % 60, end / 60))
}
