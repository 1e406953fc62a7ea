//! `evenkeel history`.

use std::io::Write;

use anyhow::Result;

use super::flags::{Database, Past};
use super::output::{self, cell, coloured};
use super::runtime;
use crate::core::name::Name;
use crate::query::{DecisionFilter, HistoryRow, RejectionRow, View};

/// List the latest decisions, policy changes, overrides and counts set by others, oldest first
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel history web
  evenkeel history --commands --since 2h --limit 500
  evenkeel history --rejected

`evenkeel explain --decision ID` shows all that one decision rested on.")]
pub(crate) struct Args {
    /// Only this target, or this pool and its groups
    target: Option<Name>,
    /// Only commands
    #[arg(long)]
    commands: bool,
    /// List rejected messages instead
    #[arg(long, conflicts_with = "commands")]
    rejected: bool,
    /// From this time, or from this long ago
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<Past>,
    /// Up to this time, or up to this long ago
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<Past>,
    /// The most rows to show
    #[arg(long, short = 'n', default_value_t = 50, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    limit: u32,
    #[command(flatten)]
    database: Database,
}

pub(crate) fn run(args: Args) -> Result<()> {
    runtime::block_on(async {
        let mut view = View::of(&args.database.connect().await?).await?;
        let filter = DecisionFilter {
            targets: Vec::from_iter(args.target.clone()),
            only_commands: args.commands,
            since: args.since.map(|since| since.resolve(view.now)),
            until: args.until.map(|until| until.resolve(view.now)),
            limit: args.limit,
            ..DecisionFilter::default()
        };
        if args.rejected {
            let header = ["TIME", "SUBJECT", "CAUSE AND PAYLOAD"];
            let (rows, older) = view.page_of_rejections(&filter).await?;
            return show(&args, rows, older.is_some(), &header, rejection);
        }
        if let Some(target) = &args.target {
            view.must_know(target).await?;
        }
        let header = ["ID", "TIME", "TARGET", "ACTION", "COUNT", "REASON", "WHY"];
        let history = view.history(&filter).await?;
        show(&args, history.rows(), history.older.is_some(), &header, cells)
    })
}

fn show<T: serde::Serialize>(
    args: &Args,
    mut rows: Vec<T>,
    is_cut: bool,
    header: &[&str],
    cells: fn(&T) -> Vec<comfy_table::Cell>,
) -> Result<()> {
    rows.reverse();
    if args.database.json {
        return output::json(&rows);
    }
    let mut out = anstream::stdout().lock();
    if rows.is_empty() {
        return Ok(writeln!(
            out,
            "{}",
            if args.rejected { "No rejection was found." } else { "No decision was found." }
        )?);
    }
    if is_cut {
        writeln!(out, "These are the latest {}: --limit shows more.", args.limit)?;
    }
    Ok(output::table(&mut out, header, rows.iter().map(cells))?)
}

fn cells(row: &HistoryRow<'_>) -> Vec<comfy_table::Cell> {
    let row = match row {
        HistoryRow::Decision(row) => row,
        HistoryRow::Change(change) => {
            let (time, count) = (change.time.whole_seconds().to_string(), change.change());
            let id = change.position.to_string();
            return [&*id, &time, &change.target, change.action, &count, "", &change.explanation]
                .map(cell)
                .into();
        }
    };
    let outcome = row.command.map(|_| format!(" [{}]", row.outcome())).unwrap_or_default();
    vec![
        cell(row.position),
        cell(row.time.whole_seconds()),
        cell(&row.target),
        cell(&row.action),
        cell(row.change()),
        coloured(row.reason, row.level()),
        cell(format!("{}{outcome}", row.why())),
    ]
}

fn rejection(row: &RejectionRow) -> Vec<comfy_table::Cell> {
    vec![cell(row.time.whole_seconds()), cell(&row.subject), cell(format!("{} ← {}", row.cause, row.payload))]
}
