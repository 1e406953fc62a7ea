//! `evenkeel dev`.

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use itertools::Itertools;

use super::demo::LoadFlags;
use super::output::{BOLD, printable};
use super::runtime;
use crate::bus::{self, Cluster};
use crate::core::number::Figure;
use crate::core::record::Code;
use crate::core::time::Timestamp;
use crate::dev::{LocalStack, demo, postgres_bin};
use crate::query::{self, DecisionFilter, Kind, TargetFilter, View, count};
use crate::store::{self, Store};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const LOOK_TIMEOUT: Duration = Duration::from_secs(15);
const LOOKS_A_SUMMARY: u32 = 10;
const TARGETS_A_SUMMARY: u32 = 6;
const FAINT: anstyle::Style = anstyle::Style::new().dimmed();

/// Try it out: private copies of Postgres and NATS, `serve`, and a demo fleet
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel dev
  evenkeel dev --trace requests.csv --speed 300
  evenkeel dev --no-demo --data /var/tmp/evenkeel

Postgres and nats-server must be installed. Everything listens on 127.0.0.1, and stops with Ctrl-C.")]
pub(crate) struct Args {
    /// Keep the data in this folder [default: a temporary one, removed at the end]
    #[arg(long, value_name = "FOLDER")]
    data: Option<PathBuf>,
    /// Where to serve the dashboard [default: a free port]
    #[arg(long, value_name = "ADDR")]
    http: Option<SocketAddr>,
    /// Start with no targets
    #[arg(long, conflicts_with = "trace")]
    no_demo: bool,
    #[command(flatten)]
    load: LoadFlags,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let load = args.load.read()?;
    runtime::block_on(async {
        // Signals are caught first, so that one during the start still removes the data.
        let shutdown = runtime::shutdown_on_signal()?;
        let mut stack = LocalStack::start(args.data.as_deref(), args.http)?;
        let cluster: Cluster = "default".parse().map_err(anyhow::Error::msg)?;
        let bus = bus::Settings::new(stack.nats.url(), cluster.clone()).connect().await?;
        let store = store::Settings::new(stack.postgres.url()).connect(&cluster).await?;
        greet(&stack, !args.no_demo)?;
        tokio::select! {
            () = shutdown.cancelled() => Ok(()),
            ended = demo::run(&bus, load), if !args.no_demo => ended,
            ended = narrate(&store, &mut stack) => ended,
        }
    })
}

fn greet(stack: &LocalStack, has_demo: bool) -> Result<()> {
    let quoted =
        |path: PathBuf| Ok::<_, anyhow::Error>(shlex::try_quote(&path.to_string_lossy())?.into_owned());
    let psql = quoted(which::which("psql").or_else(|_| postgres_bin().map(|bin| bin.join("psql")))?)?;
    let (evenkeel, database, nats) =
        (quoted(std::env::current_exe()?)?, stack.postgres.url(), stack.nats.url());
    let mut out = anstream::stdout().lock();
    writeln!(out, "{BOLD}evenkeel is running.{BOLD:#} Ctrl-C stops it all.")?;
    writeln!(out, "  Dashboard  {}\n  Data       {}\n", stack.serve.url(), stack.folder().display())?;
    writeln!(out, "{BOLD}Try these in another terminal:{BOLD:#}")?;
    writeln!(out, "  export DATABASE_URL={database} NATS_URL={nats}")?;
    writeln!(out, "  {evenkeel} status")?;
    if has_demo {
        writeln!(out, "  {evenkeel} explain web")?;
        writeln!(
            out,
            r#"  {evenkeel} publish --nats-url {nats} override.web '{{"min": 30, "for": "30s"}}'"#
        )?;
    }
    let sql = "SELECT time, target, from_count, to_count, explanation FROM evenkeel.decisions \
               WHERE action <> 'hold' ORDER BY position DESC LIMIT 10";
    Ok(writeln!(out, "  {psql} {database} -c \"{sql}\"\n")?)
}

/// Prints decisions as they are logged, and now and then the load and the counts.
async fn narrate(store: &Store, stack: &mut LocalStack) -> Result<()> {
    let after = View::of(store).await?.health().await?.position;
    let mut filter = DecisionFilter { after, limit: 100, ..DecisionFilter::default() };
    for look in 0_u32.. {
        tokio::time::sleep(LOOK_EVERY).await;
        stack.check()?;
        // Only a server that has ended is the end. One that stalls comes back, and the data must stay.
        match tokio::time::timeout(LOOK_TIMEOUT, print_news(store, &mut filter, look % LOOKS_A_SUMMARY == 1))
            .await
        {
            Ok(Ok(())) => {}
            Ok(Err(error)) if error.is::<std::io::Error>() => return Err(error),
            Ok(Err(error)) => anstream::eprintln!("warning: {error:#}"),
            Err(_) => anstream::eprintln!("warning: Postgres does not answer"),
        }
    }
    Ok(())
}

async fn print_news(store: &Store, filter: &mut DecisionFilter, with_summary: bool) -> Result<()> {
    let mut view = View::of(store).await?;
    for row in view.decisions(filter).await?.iter().rev() {
        filter.after = row.position;
        let style = if row.command.is_some() { BOLD } else { anstyle::Style::new() };
        let (change, why) = (format!("{} {}", row.action, row.change()), printable(&row.explanation));
        if row.reason != Code::Steady {
            let line = format!("{} {:<12} {change:<13} {:<9} {why}", clock(row.time), row.target, row.reason);
            writeln!(anstream::stdout(), "{style}{line}{style:#}")?;
        }
    }
    if with_summary && let Some(summary) = summary(store, &mut view).await? {
        writeln!(anstream::stdout(), "{FAINT}{} {summary}{FAINT:#}", clock(view.now))?;
    }
    Ok(())
}

async fn summary(store: &Store, view: &mut View) -> Result<Option<String>> {
    let filter = TargetFilter { limit: Some(TARGETS_A_SUMMARY), ..TargetFilter::default() };
    let mut parts = Vec::new();
    for row in view.targets(&filter).await?.targets {
        let mut load = None;
        match row.kind {
            Kind::Pool | Kind::Unmanaged => continue,
            Kind::Group => {}
            Kind::Service => {
                let checks = query::explain(store, view, &row.target, None).await?.explanation.inputs.checks;
                let sample = checks.into_iter().flat_map(|check| check.samples).next();
                load = sample.map(|sample| format!(", {} {}", sample.metric, Figure(sample.value)));
            }
        }
        parts.push(format!(
            "{} {}/{}{}",
            row.target,
            count(row.known(row.running)),
            count(row.desired),
            load.unwrap_or_default()
        ));
    }
    Ok((!parts.is_empty()).then(|| format!("running/desired: {}", parts.iter().format(" | "))))
}

fn clock(time: Timestamp) -> impl std::fmt::Display {
    DateTime::<Utc>::from(time).format("%T")
}
