//! `evenkeel compare`.

use std::io::Write;

use anyhow::Result;

use super::flags::{Database, Past};
use super::output::{self, BOLD, cell, coloured};
use super::{BadInput, runtime};
use crate::query::{self, ComparedTarget, Comparison, Finding, View};

/// Compare each shadowed target's count with the real autoscaler's, worst first
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel compare
  evenkeel compare shop/ --since 24h --all
  evenkeel compare --json | jq -r '.targets[] | select(.finding == \"agrees\") | .target'")]
pub(crate) struct Args {
    /// Only targets with this in their name
    search: Option<String>,
    /// From this time, or from this long ago [default: 7d]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<Past>,
    /// List the targets that agree too, as --json and a search do
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    database: Database,
}

pub(crate) fn run(Args { search, since, all, database }: Args) -> Result<()> {
    let (health, comparison) = runtime::block_on(async {
        let store = database.connect().await?;
        let health = View::of(&store).await?.health().await?;
        let since = since
            .unwrap_or(Past::Ago(Comparison::USUAL_PERIOD))
            .no_later_than(health.time)
            .map_err(BadInput)?;
        let comparison =
            query::compare(&store, search.as_deref().unwrap_or_default(), since, health.time).await?;
        Ok((health, comparison))
    })?;
    health.idle_warning().into_iter().for_each(output::warn);
    if database.json {
        return output::json(&comparison);
    }
    let mut out = anstream::stdout().lock();
    writeln!(out, "{BOLD}{}.{BOLD:#}", comparison.headline)?;
    if !comparison.targets.is_empty() {
        writeln!(out, "{}", comparison.summary())?;
    }
    let listed = if all || search.is_some() { comparison.targets.len() } else { comparison.to_look_at };
    if listed > 0 {
        let header = [&["Target", "Finding"][..], &ComparedTarget::COLUMNS, &["Why"]].concat();
        let header: Vec<String> = header.iter().map(|column| column.to_uppercase()).collect();
        writeln!(out)?;
        output::table(
            &mut out,
            &Vec::from_iter(header.iter().map(String::as_str)),
            comparison.targets[..listed].iter().map(cells),
        )?;
        writeln!(
            out,
            "\nA pair is evenkeel / the platform. ABOVE and BELOW give the share of time and the largest gap."
        )?;
    }
    if listed < comparison.targets.len() {
        writeln!(out, "--all lists those that agree.")?;
    }
    Ok(())
}

fn cells(row: &ComparedTarget) -> Vec<comfy_table::Cell> {
    let why = if row.finding == Finding::Agrees {
        row.why.clone()
    } else {
        format!("{}: `{}`", row.why, row.command)
    };
    let name = [cell(&row.target), coloured(row.finding.label(), row.finding.level())];
    name.into_iter().chain(row.figures().map(cell)).chain([cell(why)]).collect()
}
