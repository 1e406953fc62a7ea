//! Finds the table in a CSV file: its separator, its header and its rows of data.

use std::ops::Range;

use csv::{ReaderBuilder, StringRecord};

use super::{Fault, numbers, quoted};

/// How many rows show what a column holds, and what separates them.
const ROWS_TO_SAMPLE: usize = 50;
const MOST_COLUMNS: usize = 10_000;

#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    pub line: u64,
    pub text: &'a str,
}

struct Row {
    line: u64,
    cells: Range<usize>,
}

pub(crate) struct Table {
    pub separator: u8,
    /// One for each column. A column with no name is called by its number.
    pub names: Vec<String>,
    /// Every cell of the file, in one allocation.
    cells: StringRecord,
    rows: Vec<Row>,
}

impl Table {
    pub(crate) fn parse(text: &str) -> Result<Self, Fault> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
        let separator = separator_of(&text);
        let mut table = Self { separator, names: Vec::new(), cells: StringRecord::new(), rows: Vec::new() };
        let mut reader = ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let mut record = StringRecord::new();
        while reader.read_record(&mut record).map_err(Fault::new)? {
            table.push(reader.position().line() - 1, &record)?;
        }
        table.take_header()?;
        Ok(table)
    }

    fn push(&mut self, line: u64, record: &StringRecord) -> Result<(), Fault> {
        let width = record.len() - record.iter().rev().take_while(|cell| bare(cell).is_empty()).count();
        if width > MOST_COLUMNS {
            return Err(Fault::at(line, format!("more than the limit of {MOST_COLUMNS} columns")));
        }
        if width > 0 && !is_remark(&record[0]) {
            let start = self.cells.len();
            self.cells.extend(record.iter().take(width).map(bare));
            self.rows.push(Row { line, cells: start..start + width });
        }
        Ok(())
    }

    fn cells_of<'a>(&'a self, row: &Row) -> impl Iterator<Item = &'a str> + use<'a> {
        row.cells.clone().map(|index| &self.cells[index])
    }

    /// Leaves only data in `rows`. Titles, units and a row of totals are dropped.
    fn take_header(&mut self) -> Result<(), Fault> {
        let names_time =
            |row: &Row| self.cells_of(row).any(|cell| names_time(cell) || key(cell) == "arrival");
        let is_data = |row: &Row| self.cells_of(row).any(numbers::starts_like_one) && !names_time(row);
        let fills_two = |row: &Row| self.cells_of(row).filter(|cell| !cell.is_empty()).count() >= 2;
        let opens_with_number = |row: &Row| numbers::starts_like_one(&self.cells[row.cells.start]);
        let rows = &self.rows;
        // A header's names may start with digits, as addresses and status codes do.
        let is_full = |&index: &usize| {
            let heads_next =
                !opens_with_number(&rows[index]) && rows.get(index + 1).is_some_and(opens_with_number);
            is_data(&rows[index]) && fills_two(&rows[index]) && !heads_next
        };
        let Some(full) = (0..rows.len()).find(is_full) else {
            return Err(Fault::new(match rows[..] {
                [] => "is empty",
                _ => {
                    "has no row with both a time and a number: expected a CSV such as `time,load`, or a \
                      Prometheus range-query reply"
                }
            }));
        };
        let above = || rows[..full].iter().enumerate().rev().filter(|(_, row)| fills_two(row));
        let header = above().find(|(_, row)| names_time(row)).or(above().next());
        let below_header = header.map_or(full, |(index, _)| index + 1);
        let first = (below_header..full).find(|&index| is_data(&rows[index])).unwrap_or(full);
        let mut names: Vec<_> =
            header.iter().flat_map(|(_, row)| self.cells_of(row)).map(String::from).collect();
        let width = if header.is_some() { names.len() } else { rows[full].cells.len() };
        names.resize(width, String::new());
        for (index, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
            *name = format!("column {}", index + 1);
        }
        self.names = names;
        self.rows.drain(..first);

        let is_total =
            |row: &Row| self.cells_of(row).any(|cell| ["total", "sum"].contains(&key(cell).as_str()));
        if self.rows.len() > 1 && self.rows.last().is_some_and(is_total) && !is_total(&self.rows[0]) {
            self.rows.pop();
        }
        match self.rows.iter().find(|row| self.cells_of(row).skip(width).any(numbers::starts_like_one)) {
            Some(row) => Err(Fault::at(
                row.line,
                format!(
                    "{} cells under {width} columns: put a number with a comma in quotes",
                    row.cells.len()
                ),
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn column(&self, index: usize) -> impl Iterator<Item = Cell<'_>> + Clone {
        self.rows.iter().map(move |row| Cell {
            line: row.line,
            text: row.cells.clone().nth(index).map_or("", |cell| &self.cells[cell]),
        })
    }

    /// Whether most of the column's first values pass `test`.
    pub(crate) fn holds(&self, index: usize, test: impl Fn(&str) -> bool) -> bool {
        let filled = self.column(index).filter(|cell| !numbers::is_missing(cell.text)).take(ROWS_TO_SAMPLE);
        filled.map(|cell| if test(cell.text) { 2 } else { -1 }).sum::<i32>() > 0
    }

    /// The first column whose [`key`] is `wanted`.
    pub(crate) fn named(&self, wanted: &str) -> Option<usize> {
        self.names.iter().position(|name| key(name) == wanted)
    }

    pub(crate) fn no_such_column(&self, wanted: &str) -> Fault {
        Fault::new(format!("has no column {}: it has {}", quoted(wanted), listed(&self.names)))
    }
}

/// A column's name without what people vary: `Memory (MiB)` is `memory_mib`.
pub(crate) fn key(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

/// Whether a column of this name holds times, as `Time (UTC)` does and `response_time` does not.
pub(crate) fn names_time(name: &str) -> bool {
    const WORDS: &str = "t ts ds time timestamp stamp date datetime epoch unix elapsed offset at utc local iso \
                         s sec secs second seconds ms millis milliseconds min minute minutes hour hours day days";
    name.len() < 40
        && !name.is_empty()
        && key(name).split('_').all(|word| WORDS.split(' ').any(|w| w == word))
}

/// The first few names, for a message.
pub(crate) fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(8).map(|name| quoted(name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Quotes survive the CSV reader where a space comes before them.
fn bare(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

/// A comment, a code fence or Excel's hint. A spreadsheet's `#N/A` is none of these.
fn is_remark(start: &str) -> bool {
    let is_comment = start.strip_prefix('#').is_some_and(|rest| !rest.starts_with(char::is_uppercase));
    is_comment || start.starts_with("```") || start.starts_with("sep=")
}

/// Commas come last, because they also stand inside the numbers of files that use the others.
fn separator_of(text: &str) -> u8 {
    let lines: Vec<_> = text
        .lines()
        .filter(|line| line.contains(|c: char| c.is_ascii_digit()))
        .take(ROWS_TO_SAMPLE)
        .collect();
    let splits_most = |separator: &u8| {
        let outside_quotes =
            |line: &&&str| line.split('"').step_by(2).any(|part| part.as_bytes().contains(separator));
        lines.iter().filter(outside_quotes).count() * 2 > lines.len()
    };
    b"\t;|".iter().copied().find(splits_most).unwrap_or(b',')
}
