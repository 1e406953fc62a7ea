//! The table of runs, as the terminal and the page both show it.

use super::{Kind, Run, Score};
use crate::core::time::Span;
use crate::plot::{elapsed, short};

pub(crate) struct Grid {
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
    /// How many columns at the left hold words. The others hold numbers.
    pub words: usize,
}

type Column = (&'static str, fn(&Score) -> Option<String>);

const FIGURES: [Column; 11] = [
    ("node-hours", |score| score.node_hours.map(amount)),
    ("idle", |score| score.idle_node_hours.map(amount)),
    ("shortfall", |score| score.shortfall.map(percent)),
    ("time short", |score| score.time_short.map(percent)),
    ("mean wait", |score| score.wait.map(|wait| seconds(wait.mean))),
    ("p95 wait", |score| score.wait.map(|wait| seconds(wait.p95))),
    ("max wait", |score| score.wait.map(|wait| seconds(wait.max))),
    ("peak", |score| Some(score.peak.to_string())),
    ("moved", |score| score.moved.map(|moved| moved.to_string())),
    ("commands", |score| Some(score.commands.to_string())),
    ("reversals", |score| Some(score.reversals.to_string())),
];

impl Grid {
    pub(crate) fn of<'a>(runs: impl IntoIterator<Item = &'a Run>, kind: Kind) -> Self {
        let runs: Vec<_> = runs.into_iter().collect();
        let mut grid = Self { header: Vec::new(), rows: vec![Vec::new(); runs.len()], words: 0 };
        let mut add = |name, cell: &dyn Fn(&Run) -> Option<String>| {
            if runs.iter().any(|run| cell(run).is_some()) {
                grid.header.push(name);
                grid.rows
                    .iter_mut()
                    .zip(&runs)
                    .for_each(|(row, run)| row.push(cell(run).unwrap_or_default()));
            }
            grid.header.len()
        };
        add("", &|run| Some(run.label()));
        let words = add("setting", &|run| Some(run.setting.clone()).filter(|setting| !setting.is_empty()));
        add(cost_name(kind), &|run| Some(amount(run.score.cost)));
        for (name, cell) in FIGURES {
            add(name, &|run| cell(&run.score));
        }
        Self { words, ..grid }
    }
}

pub(crate) fn cost_name(kind: Kind) -> &'static str {
    if kind == Kind::Pool { "cost" } else { "cost (task-hours)" }
}

pub(crate) fn amount(hours: f64) -> String {
    let decimals = if hours < 10.0 { 2 } else { usize::from(hours < 1000.0) };
    format!("{hours:.decimals$}")
}

pub(crate) fn percent(share: f64) -> String {
    if share > 0.0 && share < 1e-5 { "<0.001%".into() } else { format!("{}%", short(share * 100.0)) }
}

pub(crate) fn seconds(seconds: f64) -> String {
    match seconds {
        ..600.0 => format!("{}s", short(seconds)),
        _ => elapsed(Span::minutes((seconds / 60.0).round() as i64)),
    }
}
