//! `evenkeel explain`.

use std::io::Write;

use anyhow::Result;

use super::flags::{Database, Past};
use super::output::{self, BOLD, cell, printable};
use super::{BadInput, runtime};
use crate::core::name::Name;
use crate::core::record::Explanation;
use crate::query::{self, Account, Explained, View};

/// Say why a target did or did not scale, now or at any past moment
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel explain web
  evenkeel explain web --at 10m
  evenkeel explain batch --at 2027-01-04T09:00:00Z
  evenkeel explain --decision 48213")]
pub(crate) struct Args {
    /// A service, a pool, or a pool's group
    #[arg(required_unless_present = "decision")]
    target: Option<Name>,
    /// A time with its zone, Unix seconds, or how long ago [default: now]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    at: Option<Past>,
    /// A logged decision, by its ID in `evenkeel history`
    #[arg(long, value_name = "ID", conflicts_with_all = ["target", "at"])]
    decision: Option<i64>,
    #[command(flatten)]
    database: Database,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let explained = runtime::block_on(async {
        let store = args.database.connect().await?;
        let mut view = View::of(&store).await?;
        let at = args.at.map(|at| at.no_later_than(view.now)).transpose().map_err(BadInput)?;
        match &args.target {
            Some(target) => query::explain(&store, &mut view, target, at).await,
            None => query::explain_decision(&mut view, args.decision.unwrap_or_default()).await,
        }
    })?;
    if args.database.json {
        output::json(&explained)
    } else {
        show(&explained, &mut anstream::stdout().lock())
    }
}

fn show(explained: &Explained, out: &mut impl Write) -> Result<()> {
    let Account { headline, facts, checks, sections } = explained.account();
    let Explanation { time, .. } = &explained.explanation;
    for warning in &explained.warnings {
        writeln!(out, "{BOLD}{}{BOLD:#}\n", printable(warning))?;
    }
    writeln!(out, "{BOLD}{headline}: {}{BOLD:#}   ({})\n", explained.state(), time.whole_seconds())?;
    output::table(out, &[], facts.iter().map(|(label, text)| vec![cell(label), cell(text)]))?;
    if !checks.is_empty() {
        writeln!(out, "\n{BOLD}Checks{BOLD:#}")?;
    }
    for check in checks {
        writeln!(out, "  {} → {}", check.check, check.wants)?;
        for line in [check.samples, check.arithmetic].iter().filter(|line| !line.is_empty()) {
            writeln!(out, "    {}", printable(line))?;
        }
    }
    for section in sections {
        writeln!(out, "\n{BOLD}{}{BOLD:#}", section.title)?;
        section.lines.iter().try_for_each(|line| writeln!(out, "  {}", printable(line)))?;
    }
    Ok(())
}
