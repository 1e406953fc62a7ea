//! The report for a terminal.

use std::fmt;

use comfy_table::{CellAlignment, Table, presets};

use super::Report;
use super::advice::yaml;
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
        writeln!(f, "{}, over {}\n", self.target, self.period())?;
        self.verdict().iter().try_for_each(|verdict| writeln!(f, "{verdict}\n"))?;
        writeln!(f, "{}\n", Grid::of(self.rows(), self.kind))?;
        if let Some(summary) = self.tuning_summary() {
            let (harm, curves) = (self.harm_name(), Grid::of(&self.tuning, self.kind));
            writeln!(f, "The least {harm} for each cost, in hindsight:\n\n{curves}\n\n{summary}\n")?;
        }
        for advice in &self.advice {
            writeln!(f, "{}\n", advice.sentence(self.harm_name()))?;
            if advice.holds {
                writeln!(f, "{}", yaml(&advice.policy))?;
            }
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))?;
        if !self.unknowns.is_empty() {
            writeln!(f, "\nThis backtest cannot know:")?;
        }
        self.unknowns.iter().try_for_each(|unknown| writeln!(f, "- {unknown}"))
    }
}
