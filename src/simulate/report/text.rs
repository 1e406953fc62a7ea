//! The report for a terminal.

use std::fmt;

use comfy_table::{CellAlignment, Table, presets};

use super::Report;
use super::columns::Grid;

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(&self.header).add_rows(&self.rows);
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            if index >= self.words {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        f.write_str(&table.trim_fmt())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(commands) = self.commands.as_ref().filter(|commands| !commands.is_empty()) {
            for change in commands {
                let when = self.when(change.time);
                writeln!(f, "{when}  {}  {} → {}  {}", change.target, change.from, change.to, change.reason)?;
            }
            writeln!(f)?;
        }
        writeln!(f, "{}, over {}\n\n{}\n", self.target, self.period(), Grid::of(&self.runs, self.kind))?;
        if !self.tuning.is_empty() {
            writeln!(
                f,
                "The least {} for each cost:\n\n{}\n",
                self.harm_name(),
                Grid::of(&self.tuning, self.kind)
            )?;
            writeln!(f, "{}\n", self.advice().join("\n"))?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))
    }
}
