//! How the everyday commands print: tables for people, and JSON for programs.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use comfy_table::{Cell, Color, ContentArrangement, Table, presets};
use serde::Serialize;

use crate::query::Level;

pub(crate) const BOLD: Style = Style::new().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();

/// Text from producers and platforms must not move the cursor, or reverse what follows it.
pub(crate) fn printable(text: impl ToString) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.to_string().replace(steers, " ")
}

pub(crate) fn cell(text: impl ToString) -> Cell {
    Cell::new_owned(printable(text))
}

pub(crate) fn coloured(text: impl ToString, level: Level) -> Cell {
    match level {
        Level::Fault => cell(text).fg(Color::Red),
        Level::Notice => cell(text).fg(Color::Yellow),
        Level::Change => cell(text).fg(Color::Green),
        Level::Calm => cell(text),
    }
}

/// On a terminal the last column wraps. Anywhere else a row is one line, for `grep`.
pub(crate) fn table(
    out: &mut impl Write,
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<Cell>>,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).add_rows(rows);
    if !header.is_empty() {
        table.set_header(header);
    }
    let last = table.column_count().saturating_sub(1);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
        if column.index < last {
            column.set_constraint(comfy_table::ColumnConstraint::ContentWidth);
        }
    }
    writeln!(out, "{}", table.trim_fmt())
}

pub(crate) fn json(value: &impl Serialize) -> anyhow::Result<()> {
    let text = serde_json::to_string_pretty(value)?;
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub(crate) fn warn(text: impl ToString) {
    anstream::eprintln!("{WARNING}warning:{WARNING:#} {}", printable(text));
}
