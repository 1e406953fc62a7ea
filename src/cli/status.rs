//! `evenkeel status`.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;
use indicatif::{HumanBytes, HumanCount};
use itertools::Itertools;
use serde::Serialize;

use super::flags::Database;
use super::output::{self, BOLD, cell, coloured, printable};
use super::runtime;
use crate::core::name::Name;
use crate::core::number::counted;
use crate::core::pool::ClassDemand;
use crate::query::{
    Growth, Health, Kind, Listing, PlannedRow, RejectionRow, Tally, TargetFilter, View, count, rough, when,
};
use crate::store::Store;

/// About a screenful.
const ROWS_ON_A_TERMINAL: u32 = 40;
/// The planned pauses and overrides that head it.
const PLANS: usize = 3;
const WATCH_EVERY: Duration = Duration::from_secs(2);
/// A database that hangs gives no error, so a watch says so after this.
const OLD_AFTER: Duration = Duration::from_secs(5);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Show each target's counts and last decision, with what needs attention first
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel status
  evenkeel status web --watch
  evenkeel status no_data --json | jq -r '.targets[].target'")]
pub(crate) struct Args {
    /// Only targets with this in their name or as their state; failing that, anywhere in their row
    search: Option<String>,
    /// The most targets to show [default: 40 on a terminal, else all]
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Show every target
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Show it again every two seconds; with --json, as one line each time
    #[arg(long, short)]
    watch: bool,
    #[command(flatten)]
    database: Database,
}

#[derive(Serialize)]
struct Status {
    #[serde(flatten)]
    health: Health,
    log: Growth,
    tally: Tally,
    last_rejection: Option<RejectionRow>,
    /// The pauses and overrides that have not begun, the earliest first.
    planned: Vec<PlannedRow>,
    #[serde(flatten)]
    listing: Listing,
    /// Of the pools that are listed.
    demand: IndexMap<Name, Vec<ClassDemand>>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let (json, on_screen) = (args.database.json, !args.database.json && std::io::stdout().is_terminal());
    let limit = args.limit.or((on_screen && !args.all).then_some(ROWS_ON_A_TERMINAL));
    let filter = TargetFilter { search: args.search.unwrap_or_default(), limit, ..TargetFilter::default() };
    runtime::block_on(async {
        let store = args.database.connect().await?;
        if !args.watch {
            let status = read(&store, &filter).await?;
            return if json { output::json(&status) } else { show(&status, &mut anstream::stdout().lock()) };
        }
        loop {
            let mut reading = std::pin::pin!(read(&store, &filter));
            let status = match tokio::time::timeout(OLD_AFTER, &mut reading).await {
                Ok(status) => status,
                Err(_) => {
                    output::warn("Postgres does not answer, so what is shown is out of date");
                    reading.await
                }
            };
            if on_screen {
                write!(std::io::stdout(), "{CLEAR_SCREEN}")?;
            }
            match status {
                Ok(status) if json => writeln!(std::io::stdout(), "{}", serde_json::to_string(&status)?)?,
                Ok(status) => show(&status, &mut anstream::stdout().lock())?,
                // An outage is when people watch, so it must not end the watch.
                Err(error) => output::warn(format!("{error:#}")),
            }
            tokio::time::sleep(WATCH_EVERY).await;
        }
    })
}

async fn read(store: &Store, filter: &TargetFilter) -> Result<Status> {
    let mut view = View::of(store).await?;
    let (listing, mut demand) = (view.targets(filter).await?, IndexMap::new());
    for pool in listing.targets.iter().filter(|row| row.kind == Kind::Pool) {
        demand.insert(pool.target.clone(), view.demand(&pool.target).await?);
    }
    let mut planned = view.planned(None).await?;
    planned.retain(|plan| plan.from > view.now);
    Ok(Status {
        health: view.health().await?,
        log: view.growth().await?,
        tally: view.tally().await?,
        last_rejection: view.recent_rejections(1).await?.pop(),
        planned,
        listing,
        demand,
    })
}

fn show(status: &Status, out: &mut impl Write) -> Result<()> {
    let Status { health, log, tally, listing, .. } = status;
    let concerns = tally.concerns.iter().map(|(concern, targets)| format!(", {targets} {}", concern.label()));
    writeln!(
        out,
        "{BOLD}Cluster {}{BOLD:#}: {}{}",
        health.cluster,
        counted(tally.targets, "target"),
        concerns.format("")
    )?;
    writeln!(
        out,
        "Writer {}. The log has {} events in {}, and grows by about {} a day.{}",
        printable(health.writer.as_deref().unwrap_or("none")),
        HumanCount(log.events),
        HumanBytes(log.bytes),
        HumanBytes(log.bytes_per_day),
        room_left(log)
    )?;
    for warning in health.warnings() {
        writeln!(out, "{BOLD}{}{BOLD:#}", printable(warning))?;
    }
    for plan in status.planned.iter().take(PLANS) {
        writeln!(out, "Planned {}: {}", when(plan.from, health.time), printable(super::planned::line(plan)))?;
    }
    if status.planned.len() > PLANS {
        writeln!(out, "… and {} more: see `evenkeel planned`.", status.planned.len() - PLANS)?;
    }
    if let Some(RejectionRow { time, subject, cause, .. }) = &status.last_rejection {
        let line = format!("A message to {subject} was rejected {}: {cause}", when(*time, health.time));
        writeln!(out, "{}. See `evenkeel history --rejected`.", printable(line))?;
    }
    writeln!(out)?;
    if listing.targets.is_empty() {
        let hint = if tally.targets == 0 {
            "No targets yet: `evenkeel apply` a policy."
        } else {
            "No target matches."
        };
        return Ok(writeln!(out, "{hint}")?);
    }

    let rows = listing.targets.iter().map(|row| {
        let tasks = |tasks: u32| cell(count(row.known(tasks)));
        vec![
            cell(&row.target),
            cell(count(row.desired)),
            tasks(row.running),
            tasks(row.pending + row.starting),
            coloured(row.state(), row.level()),
            cell(row.state_since().map(|since| rough(health.time - since)).unwrap_or_default()),
            cell(row.why(health.time)),
        ]
    });
    output::table(out, &["TARGET", "DESIRED", "RUNNING", "COMING", "STATE", "FOR", "LAST DECISION"], rows)?;
    let unlisted = listing.matching - listing.targets.len() as u64;
    if unlisted > 0 {
        writeln!(out, "… and {unlisted} more: pass --all, or a part of a name.")?;
    }
    show_demand(status, out)
}

fn show_demand(status: &Status, out: &mut impl Write) -> Result<()> {
    let classes =
        status.demand.iter().flat_map(|(pool, classes)| classes.iter().map(move |class| (pool, class)));
    let rows = classes.filter(|(_, class)| class.tasks > 0).map(|(pool, class)| {
        let counts = [class.tasks, class.waiting, class.unplaceable].map(cell);
        [&[cell(pool), cell(class.class.as_str())], &counts[..], &[cell(&class.resources)]].concat()
    });
    let rows: Vec<_> = rows.collect();
    if !rows.is_empty() {
        writeln!(out)?;
        output::table(out, &["POOL", "DEMAND", "TASKS", "WAITING", "FIT NOWHERE", "RESOURCES"], rows)?;
    }
    Ok(())
}

fn room_left(log: &Growth) -> String {
    let Some(budget) = log.budget else { return String::new() };
    match log.days_left {
        _ if log.bytes >= budget => format!(" It is over its budget of {}.", HumanBytes(budget)),
        Some(days) => format!(" Its budget of {} lasts {days:.1} more days.", HumanBytes(budget)),
        None => format!(" Its budget is {}.", HumanBytes(budget)),
    }
}
