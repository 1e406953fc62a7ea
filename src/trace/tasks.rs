//! Tasks for a pool: `arrival,duration`, and a column for each resource.

use super::table::{Table, key};
use super::{Fault, Options, TimeUnit, numbers, times};
use crate::core::limits;
use crate::core::time::{Span, Timestamp};

/// At least one task, in order of arrival.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskTrace {
    /// The other columns of numbers, in order of name, such as `cpu_millis` and `memory_mib`.
    pub resources: Vec<String>,
    pub tasks: Vec<Task>,
    /// False where the file only counts from zero, so that its dates mean nothing.
    pub dated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub arrival: Timestamp,
    pub duration: Span,
    /// One amount for each of the trace's `resources`.
    pub needs: Vec<f64>,
}

/// The column called `word`, with or without a unit of time after it.
fn column(table: &Table, word: &str) -> Option<usize> {
    table.names.iter().position(|name| match key(name).split_once('_') {
        Some((first, rest)) => first == word && (rest == "time" || times::unit_in(rest).is_some()),
        None => key(name) == word,
    })
}

pub(super) fn describes_tasks(table: &Table) -> bool {
    column(table, "arrival").is_some()
}

pub(super) fn read(table: &Table, options: &Options) -> Result<TaskTrace, Fault> {
    let required = |word| column(table, word).ok_or_else(|| table.no_such_column(word));
    let (arrival, duration) = (required("arrival")?, required("duration")?);
    let amounts = |column: usize| -> Result<Vec<f64>, Fault> {
        let values = numbers::read(table.column(column), table.separator, options)?;
        let missing = |line| Fault::at(line, format!("the task has no {}", key(&table.names[column])));
        values
            .into_iter()
            .zip(table.column(column))
            .map(|(value, cell)| value.ok_or_else(|| missing(cell.line)))
            .collect()
    };
    let cells: Vec<_> = table.column(arrival).collect();
    let arrivals = times::read(&cells, &table.names[arrival], table.separator, options)?;
    let seconds_each = times::unit_in(&table.names[duration]).unwrap_or(TimeUnit::Seconds).seconds();

    let is_resource = |&column: &usize| {
        column != arrival && column != duration && table.holds(column, numbers::starts_like_one)
    };
    let mut columns: Vec<_> = (0..table.names.len()).filter(is_resource).collect();
    columns.sort_by_key(|&column| key(&table.names[column]));
    if !(1..=limits::LIST).contains(&columns.len()) {
        let most = limits::LIST;
        return Err(Fault::new(format!("tasks need 1 to {most} columns of resources, such as cpu_millis")));
    }
    // The reader of numbers would drop a unit, and the amounts would then be off by its size.
    let mut cells = columns.iter().chain([&duration]).flat_map(|&column| table.column(column));
    if let Some(cell) =
        cells.find(|cell| numbers::starts_like_one(cell.text) && cell.text.ends_with(char::is_alphabetic))
    {
        let advice = "has a unit: write plain numbers, under names such as duration_s and memory_mib";
        return Err(Fault::at(cell.line, format!("{} {advice}", super::quoted(cell.text))));
    }
    let needs: Vec<_> = columns.iter().map(|&column| amounts(column)).collect::<Result<_, _>>()?;
    let task = |(row, (arrival, duration)): (usize, (Timestamp, f64))| Task {
        arrival,
        duration: Span::from_secs_f64(duration * seconds_each).min(Span::LONGEST),
        needs: needs.iter().map(|column| column[row]).collect(),
    };
    let mut tasks: Vec<_> =
        arrivals.instants.into_iter().zip(amounts(duration)?).enumerate().map(task).collect();
    tasks.sort_by_key(|task| task.arrival);
    let resources = columns.iter().map(|&column| key(&table.names[column])).collect();
    Ok(TaskTrace { resources, tasks, dated: arrivals.dated })
}
