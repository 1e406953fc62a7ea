//! Load over time: which columns hold it, and what rows out of order, repeated or missing mean.

use std::collections::HashSet;

use itertools::Itertools;

use super::table::{Cell, Table, key, listed, names_time};
use super::times::{self, Times};
use super::{Fault, Options, numbers, quoted};
use crate::core::time::{Span, Timestamp};

/// At least two samples, in order of time. Each holds until the next, and the last for one `step`.
#[derive(Clone, Debug, PartialEq)]
pub struct LoadTrace {
    pub samples: Vec<(Timestamp, f64)>,
    /// The usual time between samples: the median.
    pub step: Span,
    /// False where the file only counts from zero, so that its dates mean nothing.
    pub dated: bool,
    /// What the reader passed over, for the user to know.
    pub notes: Vec<String>,
}

impl LoadTrace {
    /// `samples` must rise in time. `None` where there are fewer than two.
    pub fn new(samples: Vec<(Timestamp, f64)>, dated: bool) -> Option<Self> {
        let mut steps: Vec<_> = samples.windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
        let middle = steps.len().checked_sub(1)? / 2;
        let step = *steps.select_nth_unstable(middle).1;
        let gap = steps.into_iter().max().filter(|longest| longest.secs_f64() > 10.0 * step.secs_f64());
        let note = |gap: Span| {
            format!("The load has gaps of up to {}: the value before each is held.", gap.whole_seconds())
        };
        Some(Self {
            samples,
            step,
            dated,
            notes: Vec::from_iter(gap.filter(|gap| *gap > Span::seconds(1)).map(note)),
        })
    }

    pub fn start(&self) -> Timestamp {
        self.samples[0].0
    }

    pub fn end(&self) -> Timestamp {
        self.samples[self.samples.len() - 1].0 + self.step
    }

    /// The load at `time`. The first and last samples stand for the time outside the trace.
    pub fn at(&self, time: Timestamp) -> f64 {
        self.samples[self.samples.partition_point(|(start, _)| *start <= time).saturating_sub(1)].1
    }

    pub fn peak(&self) -> f64 {
        self.samples.iter().map(|(_, load)| *load).fold(0.0, f64::max)
    }
}

/// One value of one series, as the file has it.
pub(super) struct Reading {
    pub time: Timestamp,
    pub load: Option<f64>,
    pub line: Option<u64>,
}

pub(super) fn read(table: &Table, options: &Options) -> Result<LoadTrace, Fault> {
    let time_columns = time_columns(table, options)?;
    let Times { instants, dated } = read_times(table, &time_columns, options)?;
    let others = || (0..table.names.len()).filter(|column| !time_columns.contains(column));
    let holds_numbers = |text: &str| numbers::starts_like_one(text) && !times::looks_like_date(text);
    let mut candidates: Vec<_> = others().filter(|&column| table.holds(column, holds_numbers)).collect();
    let called_load = ["load", "value"].iter().find_map(|name| table.named(name));
    if let Some(column) = called_load.filter(|_| options.column.is_none() && !options.sum) {
        candidates = vec![column];
    }
    if candidates.is_empty() {
        return Err(Fault::new(format!(
            "has no column of load beside the time: it has {}",
            listed(&table.names)
        )));
    }
    let names: Vec<_> = candidates.iter().map(|&column| table.names[column].as_str()).collect();
    let series = others()
        .find(|&column| !table.holds(column, holds_numbers) && names_series(table, column, &instants));
    let (columns, is_chosen) = match series.filter(|_| candidates.len() == 1) {
        Some(series) => (vec![0], chosen_rows(table, series, options)?),
        None => (choose(&names, "column", options)?, vec![true; instants.len()]),
    };
    let mut readings = Vec::new();
    for column in columns.into_iter().map(|index| candidates[index]) {
        let loads = numbers::read(table.column(column), table.separator, options)?;
        let rows = itertools::izip!(&instants, loads, table.column(column), &is_chosen).filter(|row| *row.3);
        readings.extend(rows.map(|(&time, load, cell, _)| Reading { time, load, line: Some(cell.line) }));
    }
    assemble(readings, dated, options)
}

/// Whether a column of text tells series apart, in a file that has a row for each of their samples.
fn names_series(table: &Table, column: usize, instants: &[Timestamp]) -> bool {
    let labels = || table.column(column).map(|cell| cell.text);
    let shares_a_time = || !instants.iter().zip(labels()).unique().map(|(time, _)| time).all_unique();
    !labels().all_equal()
        && (["series", "metric"].contains(&key(&table.names[column]).as_str()) || shares_a_time())
}

fn chosen_rows(table: &Table, series: usize, options: &Options) -> Result<Vec<bool>, Fault> {
    let names: Vec<&str> = table.column(series).map(|cell| cell.text).unique().collect();
    let chosen: HashSet<&str> = choose(&names, "series", options)?.into_iter().map(|at| names[at]).collect();
    Ok(table.column(series).map(|cell| chosen.contains(cell.text)).collect())
}

/// One column, or two where the date and the time of day stand apart.
fn time_columns(table: &Table, options: &Options) -> Result<Vec<usize>, Fault> {
    if let Some(name) = &options.time_column {
        return Ok(vec![table.named(&key(name)).ok_or_else(|| table.no_such_column(name))?]);
    }
    let columns = || 0..table.names.len();
    if let Some(date) = columns().find(|&column| table.holds(column, times::looks_like_date)) {
        let is_clock = |text: &str| text.contains(':') && numbers::starts_like_one(text);
        let has_clock = table.column(date).any(|cell| cell.text.contains(':'));
        let clock = columns().find(|&column| !has_clock && table.holds(column, is_clock));
        return Ok([date].into_iter().chain(clock).collect());
    }
    let named = columns().find(|&column| names_time(&table.names[column]));
    let rises = |&column: &usize| {
        let values = numbers::read(table.column(column), table.separator, options);
        values.is_ok_and(|values| values.is_sorted() && values.first() < values.last())
    };
    match named.or_else(|| Some(0).filter(rises)) {
        Some(column) => Ok(vec![column]),
        None => Err(Fault::new(format!(
            "has no column of times among {}: pass --time-column",
            listed(&table.names)
        ))),
    }
}

fn read_times(table: &Table, columns: &[usize], options: &Options) -> Result<Times, Fault> {
    let joined: Vec<String>;
    let mut cells: Vec<Cell<'_>> = table.column(columns[0]).collect();
    if let [_, clock] = *columns {
        joined =
            cells.iter().zip(table.column(clock)).map(|(a, b)| format!("{} {}", a.text, b.text)).collect();
        cells.iter_mut().zip(&joined).for_each(|(cell, text)| cell.text = text);
    }
    times::read(&cells, &table.names[columns[0]], table.separator, options)
}

/// Which of a file's columns or series to read.
pub(super) fn choose(names: &[&str], noun: &str, options: &Options) -> Result<Vec<usize>, Fault> {
    let wanted = options.column.as_deref().unwrap_or_default();
    let (whole, part) = (key(wanted), wanted.to_lowercase());
    let mut chosen: Vec<_> = names.iter().positions(|name| !whole.is_empty() && key(name) == whole).collect();
    if chosen.is_empty() {
        chosen.extend(names.iter().positions(|name| name.to_lowercase().contains(&part)));
    }
    match chosen.len() {
        0 => Err(Fault::new(format!(
            "has no {noun} of numbers like {}: it has {}",
            quoted(wanted),
            listed(names)
        ))),
        2.. if !options.sum => Err(Fault::new(format!(
            "more than one {noun} could be the load ({}): pick one with --column NAME, or add them up with --sum",
            listed(chosen.iter().map(|&index| names[index]))
        ))),
        _ => Ok(chosen),
    }
}

pub(super) fn assemble(
    mut readings: Vec<Reading>,
    dated: bool,
    options: &Options,
) -> Result<LoadTrace, Fault> {
    readings.sort_by_key(|reading| reading.time);
    let (mut samples, mut missing) = (Vec::new(), 0);
    for together in readings.chunk_by(|a, b| a.time == b.time) {
        let loads = || together.iter().filter_map(|reading| reading.load);
        match loads().next() {
            None => missing += 1,
            Some(_) if options.sum => samples.push((together[0].time, loads().sum())),
            Some(load) if loads().all_equal() => samples.push((together[0].time, load)),
            Some(_) => {
                let message = "this time has two different loads. If the file lists several series, pass --sum; if \
                               the clocks went back, pass --timezone; if it lost its seconds, export it again";
                return Err(Fault { line: together[1].line, message: message.into() });
            }
        }
    }
    let mut trace = LoadTrace::new(samples, dated).ok_or_else(|| Fault::new("needs at least two samples"))?;
    if trace.end() - trace.start() > Span::LONGEST {
        return Err(Fault::new(format!(
            "runs from {} to {}, which is over ten years",
            trace.start(),
            trace.end()
        )));
    }
    if missing > 0 {
        trace
            .notes
            .push(format!("{missing} of the trace's times have no value: the load before each is held."));
    }
    Ok(trace)
}
