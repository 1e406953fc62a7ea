//! A column of times: dates in any common spelling, Unix times, or time counted from zero.

use chrono::{
    DateTime, Datelike, FixedOffset, MappedLocalTime, NaiveDate, NaiveDateTime, NaiveTime, TimeZone,
};
use chrono_tz::Tz;

use super::table::{Cell, key};
use super::{DateOrder, Fault, Options, TimeUnit, UNDATED_START_SECONDS, numbers, only_reading, quoted};
use crate::core::time::{Span, Timestamp};

/// With the order that `--date-order` must have for the format to be tried, if it matters.
const DATE_FORMATS: [(&str, Option<DateOrder>); 20] = [
    ("%Y-%m-%d", None),
    ("%Y/%m/%d", None),
    ("%Y.%m.%d", None),
    ("%d.%m.%Y", None),
    ("%d.%m.%y", None),
    ("%d %B %Y", None),
    ("%d-%B-%Y", None),
    ("%d-%B-%y", None),
    ("%d/%B/%Y", None),
    ("%B %d, %Y", None),
    ("%B %d %Y", None),
    ("%a, %d %B %Y", None),
    ("%d/%m/%Y", Some(DateOrder::Dmy)),
    ("%d-%m-%Y", Some(DateOrder::Dmy)),
    ("%d/%m/%y", Some(DateOrder::Dmy)),
    ("%m/%d/%Y", Some(DateOrder::Mdy)),
    ("%m-%d-%Y", Some(DateOrder::Mdy)),
    ("%m/%d/%y", Some(DateOrder::Mdy)),
    ("%y/%m/%d", Some(DateOrder::Ymd)),
    ("%y-%m-%d", Some(DateOrder::Ymd)),
];
const CLOCK_FORMATS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// A spreadsheet's number for 1 January 1970.
const SERIAL_OF_1970: f64 = 25_569.0;
const DAY_SECONDS: f64 = 86_400.0;

pub(crate) struct Times {
    pub instants: Vec<Timestamp>,
    /// False where the file only counts from zero, and `--start` was not given.
    pub dated: bool,
}

pub(crate) fn looks_like_date(text: &str) -> bool {
    DATE_FORMATS.iter().any(|(format, _)| date_and_offset(text, format).is_some())
}

/// `name` is the column's, which may give the unit.
pub(crate) fn read(cells: &[Cell<'_>], name: &str, separator: u8, options: &Options) -> Result<Times, Fault> {
    let Some(first) = cells.first() else { return Ok(Times { instants: Vec::new(), dated: false }) };
    if looks_like_date(first.text) {
        return dates(cells, options).map(|instants| Times { instants, dated: true });
    }
    let not_a_time = |cell: &Cell<'_>| {
        let expected = "a time such as 2027-01-04 09:00:00, Unix seconds, or seconds from zero";
        Fault::at(cell.line, format!("{} is not {expected}", quoted(cell.text)))
    };
    let (counts, unit): (Vec<_>, _) = if first.text.contains(':') {
        let seconds = |cell| match clock(cell) {
            Some((time, "")) => Some((time - NaiveTime::MIN).as_seconds_f64()),
            _ => None,
        };
        (cells.iter().map(|cell| seconds(cell.text)).collect(), Some(TimeUnit::Seconds))
    } else {
        // A unit in the cells would be dropped by the reader of numbers.
        if let Some(cell) = cells.iter().find(|cell| !cell.text.ends_with(|c: char| c.is_ascii_digit())) {
            return Err(not_a_time(cell));
        }
        (numbers::read(cells.iter().copied(), separator, options)?, options.time_unit.or(unit_in(name)))
    };
    let counts: Vec<f64> = std::iter::zip(counts, cells)
        .map(|(count, cell)| count.ok_or_else(|| not_a_time(cell)))
        .collect::<Result<_, _>>()?;
    if first.text.contains(':') && !counts.is_sorted() && !counts.iter().rev().is_sorted() {
        return Err(Fault::at(first.line, "times of day that pass midnight need their dates"));
    }
    from_counts(&counts, unit, options).map_err(|message| Fault::at(first.line, message))
}

/// The unit that a column's name ends in.
pub(crate) fn unit_in(name: &str) -> Option<TimeUnit> {
    match key(name).rsplit('_').next()? {
        "ms" | "millis" | "milliseconds" => Some(TimeUnit::Milliseconds),
        "s" | "sec" | "secs" | "second" | "seconds" => Some(TimeUnit::Seconds),
        "min" | "minute" | "minutes" => Some(TimeUnit::Minutes),
        "hour" | "hours" => Some(TimeUnit::Hours),
        "day" | "days" => Some(TimeUnit::Days),
        _ => None,
    }
}

impl TimeUnit {
    pub(super) fn seconds(self) -> f64 {
        match self {
            Self::Milliseconds => 1e-3,
            Self::Seconds => 1.0,
            Self::Minutes => 60.0,
            Self::Hours => 3600.0,
            Self::Days | Self::Serial => DAY_SECONDS,
        }
    }
}

/// Plain numbers as instants. With no unit, their size tells Unix times apart: those of this
/// century are a thousand times larger in each finer unit.
pub(crate) fn from_counts(
    counts: &[f64],
    unit: Option<TimeUnit>,
    options: &Options,
) -> Result<Times, String> {
    let least = counts.iter().copied().fold(f64::INFINITY, f64::min);
    let most = counts.iter().copied().fold(0.0, f64::max);
    let seconds_each = match (unit, least) {
        (Some(unit), _) => unit.seconds(),
        (None, 30_000.0..70_000.0) if most - least < counts.len() as f64 => {
            return Err(format!(
                "the time {least} is either a spreadsheet's date or seconds: pass --time-unit serial or \
                 --time-unit seconds"
            ));
        }
        (None, ..1e11) => 1.0,
        (None, ..1e14) => 1e-3,
        (None, ..1e17) => 1e-6,
        (None, _) => 1e-9,
    };
    if (most - least) * seconds_each > Span::LONGEST.secs_f64() || most * seconds_each > 1e10 {
        return Err(format!("times from {least} to {most} span over ten years, or lie centuries ahead"));
    }
    if unit == Some(TimeUnit::Serial) {
        // A serial holds about a millisecond of precision.
        let millis = |count: f64| ((count - SERIAL_OF_1970) * DAY_SECONDS * 1e3).round() as i64;
        let mut zone = LocalTimes::new(options);
        let instant = |&count| zone.instant(DateTime::from_timestamp_millis(millis(count))?.naive_utc());
        let instants = counts.iter().map(instant).collect::<Option<_>>();
        return Ok(Times { instants: instants.ok_or("a time does not exist in that zone")?, dated: true });
    }
    let is_unix = least * seconds_each >= 1e8;
    let origin = match options.start {
        _ if is_unix => Timestamp::EPOCH,
        start => start.unwrap_or(Timestamp::from_secs_f64(UNDATED_START_SECONDS)),
    };
    let instants = counts.iter().map(|count| origin + Span::from_secs_f64(count * seconds_each)).collect();
    Ok(Times { instants, dated: is_unix || options.start.is_some() })
}

fn dates(cells: &[Cell<'_>], options: &Options) -> Result<Vec<Timestamp>, Fault> {
    let allowed = |order: Option<DateOrder>| order.zip(options.date_order).is_none_or(|(a, b)| a == b);
    let readings = DATE_FORMATS.iter().filter(|(_, order)| allowed(*order)).map(|(format, _)| {
        let mut zone = LocalTimes::new(options);
        let instant = |&Cell { line, text }| {
            let fault = |what: &str| Fault::at(line, format!("{} {what}", quoted(text)));
            match date_and_offset(text, format) {
                None => Err(fault("is not a date and time in the spelling of the other rows")),
                Some((local, Some(offset))) => Ok((local - offset).and_utc().into()),
                Some((local, None)) => {
                    zone.instant(local).ok_or_else(|| fault("does not exist in that zone"))
                }
            }
        };
        cells.iter().map(instant).collect()
    });
    only_reading(readings, |row| {
        let advice = "can be read as more than one date: pass --date-order dmy, mdy or ymd";
        Fault::at(cells[row].line, format!("{} {advice}", quoted(cells[row].text)))
    })
}

fn date_and_offset(text: &str, format: &str) -> Option<(NaiveDateTime, Option<FixedOffset>)> {
    let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
    if !(1970..2200).contains(&date.year()) || rest.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let rest = rest.trim_start_matches(['T', 't', ' ', ',', '@', ':']);
    let (time, zone) = if rest.is_empty() { (NaiveTime::MIN, "") } else { clock(rest)? };
    let offset = match zone.trim() {
        "" => None,
        "Z" | "z" | "UTC" | "GMT" => FixedOffset::east_opt(0),
        // Postgres leaves out an offset's minutes.
        hours if hours.len() == 3 => Some(format!("{hours}00").parse().ok()?),
        offset => Some(offset.parse().ok()?),
    };
    Some((date.and_time(time), offset))
}

fn clock(text: &str) -> Option<(NaiveTime, &str)> {
    CLOCK_FORMATS.iter().find_map(|format| NaiveTime::parse_and_remainder(text, format).ok())
}

/// Reads a zone's wall-clock times in order, so that the hour which repeats in autumn comes out twice.
struct LocalTimes {
    zone: Tz,
    previous: Timestamp,
}

impl LocalTimes {
    fn new(options: &Options) -> Self {
        Self { zone: options.timezone.unwrap_or(Tz::UTC), previous: Timestamp::EPOCH }
    }

    fn instant(&mut self, local: NaiveDateTime) -> Option<Timestamp> {
        let time = match self.zone.from_local_datetime(&local) {
            MappedLocalTime::Ambiguous(first, second) if Timestamp::from(first.to_utc()) <= self.previous => {
                second
            }
            times => times.earliest()?,
        };
        self.previous = time.to_utc().into();
        Some(self.previous)
    }
}
