//! Recorded workloads, read as people really save them. Where a file could mean two things, the
//! reader names the flag that settles it and never picks one.

mod cloudwatch;
mod load;
mod numbers;
mod prometheus;
mod table;
mod tasks;
mod times;

use std::path::Path;

use chrono_tz::Tz;

pub(crate) use self::load::LoadTrace;
use self::table::Table;
pub(crate) use self::tasks::{Task, TaskTrace};
use crate::core::time::Timestamp;
use crate::files::{self, BadFile};

/// About four million rows.
const TRACE_BYTES: u64 = 128 << 20;

/// Where a trace that only counts from zero begins: a Monday, 00:00 UTC.
const UNDATED_START_SECONDS: f64 = 1_799_020_800.0;

/// How to read a trace that does not speak for itself. Commands take these with `#[command(flatten)]`.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading the trace")]
pub(crate) struct Options {
    /// The column, or series, that holds the load: its name or a part of it
    #[arg(long, value_name = "NAME")]
    pub column: Option<String>,
    /// Add up all columns or series (with --column, those that match)
    #[arg(long)]
    pub sum: bool,
    /// The column that holds the time
    #[arg(long, value_name = "NAME")]
    pub time_column: Option<String>,
    /// What a time that is a plain number counts
    #[arg(long, value_name = "UNIT")]
    pub time_unit: Option<TimeUnit>,
    /// How to read a date such as 01/02/2027
    #[arg(long, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
    /// The zone of times that state none, such as Europe/Lisbon [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = crate::core::policy::time_zone)]
    pub timezone: Option<Tz>,
    /// The mark before a number's fraction
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<DecimalMark>,
    /// When a trace that counts from zero begins [default: a Monday, 00:00 UTC]
    #[arg(long, value_name = "TIME")]
    pub start: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum TimeUnit {
    Milliseconds,
    Seconds,
    Minutes,
    Hours,
    Days,
    /// A spreadsheet's date: days since 30 December 1899
    Serial,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum DecimalMark {
    Point,
    Comma,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Trace {
    Load(LoadTrace),
    Tasks(TaskTrace),
}

/// Reads a CSV of time and load, a reply of Prometheus or CloudWatch, or a CSV of tasks.
pub(crate) fn read(path: &Path, options: &Options) -> Result<Trace, BadFile> {
    let text = files::read_text(path, TRACE_BYTES)?;
    parse(&text, options).map_err(|fault| BadFile::new(path, fault.line, fault.message))
}

/// [`read`], for a caller that has no use for tasks.
pub(crate) fn read_load(path: &Path, options: &Options) -> Result<LoadTrace, BadFile> {
    match read(path, options)? {
        Trace::Load(trace) => Ok(trace),
        Trace::Tasks(_) => {
            Err(BadFile::new(path, None, "holds tasks, but a trace of time and load is needed"))
        }
    }
}

fn parse(text: &str, options: &Options) -> Result<Trace, Fault> {
    if text.contains('\0') {
        return Err(Fault::new("is not text: save a workbook as CSV, and unpack an archive first"));
    }
    if text.trim_start().starts_with('{') {
        let read = if cloudwatch::is_reply(text) { cloudwatch::read } else { prometheus::read };
        return read(text, options).map(Trace::Load);
    }
    let table = Table::parse(text)?;
    if tasks::describes_tasks(&table) {
        tasks::read(&table, options).map(Trace::Tasks)
    } else {
        load::read(&table, options).map(Trace::Load)
    }
}

/// What is wrong with a file, and where.
#[derive(Clone, Debug)]
struct Fault {
    line: Option<u64>,
    message: String,
}

impl Fault {
    fn new(message: impl ToString) -> Self {
        Self { line: None, message: message.to_string() }
    }

    fn at(line: u64, message: impl ToString) -> Self {
        Self { line: Some(line), ..Self::new(message) }
    }
}

/// A file's text for a message: short, quoted, and harmless in a terminal.
fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(80).collect::<String>())
}

/// The one result of all the readings that fit a column. With none, the fault of the reading that
/// got furthest; with results that differ, the first row at which they do.
fn only_reading<T: PartialEq>(
    readings: impl IntoIterator<Item = Result<Vec<T>, Fault>>,
    ambiguous_at: impl FnOnce(usize) -> Fault,
) -> Result<Vec<T>, Fault> {
    let mut best: Result<Vec<T>, Fault> = Err(Fault::new("cannot be read"));
    for reading in readings {
        match (&best, &reading) {
            (Ok(first), Ok(second)) => {
                if let Some(row) = first.iter().zip(second).position(|(a, b)| a != b) {
                    return Err(ambiguous_at(row));
                }
            }
            (Ok(_), Err(_)) => {}
            (Err(earlier), Err(fault)) if fault.line <= earlier.line => {}
            (Err(_), _) => best = reading,
        }
    }
    best
}

#[cfg(test)]
mod tests;
