//! `evenkeel archive`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::flags::Database;
use super::{BadInput, runtime};
use crate::core::time::{Span, Timestamp};
use crate::store::{ArchiveFile, Dropped};

/// Move old metric samples out of the log, into a compressed replay file
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Only samples are dropped. Decisions keep their inputs, and a snapshot stands in for the rest.

Examples:
  evenkeel archive --older-than 30d 2027-01.jsonl.zst
  evenkeel archive --before 2027-01-01T00:00:00Z --discard"
)]
#[command(group = clap::ArgGroup::new("age").required(true))]
pub(crate) struct Args {
    /// A new file, which `evenkeel replay` reads if its name ends in .zst
    #[arg(required_unless_present = "discard", conflicts_with = "discard")]
    file: Option<PathBuf>,
    /// Samples that arrived longer ago than this, such as 30d
    #[arg(long, alias = "keep-metrics", value_name = "DURATION", group = "age")]
    older_than: Option<Span>,
    /// Samples that arrived before this time (RFC 3339 or Unix seconds)
    #[arg(long, value_name = "TIME", group = "age")]
    before: Option<Timestamp>,
    /// Keep no copy
    #[arg(long)]
    discard: bool,
    #[command(flatten)]
    database: Database,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let now = Timestamp::from(chrono::Utc::now());
    let before = args.before.unwrap_or(now - args.older_than.unwrap_or_default());
    if before > now {
        return Err(BadInput(format!("--before {before} is in the future")).into());
    }
    let dropped = runtime::block_on(async {
        let shutdown = runtime::shutdown_on_signal()?;
        let store = args.database.connect().await?;
        let file = args.file.as_deref().map(create).transpose()?;
        let dropped = shutdown.run_until_cancelled(store.archive(before, file)).await;
        dropped.context("stopped: the archive is whole if it exists, so keep it")?
    })?;
    let (mut out, before) = (io::stdout(), before.whole_seconds());
    match (&dropped, &args.file) {
        _ if args.database.json => writeln!(out, "{:#}", serde_json::json!(dropped))?,
        (Dropped { samples: 0, .. }, _) => writeln!(out, "no sample arrived before {before}")?,
        (Dropped { samples, .. }, Some(path)) => {
            writeln!(out, "moved {samples} samples from before {before} to {}", path.display())?;
        }
        (Dropped { samples, .. }, None) => writeln!(out, "dropped {samples} samples from before {before}")?,
    }
    Ok(())
}

fn create(path: &Path) -> Result<ArchiveFile, BadInput> {
    ArchiveFile::create(path).map_err(|error| BadInput(format!("cannot create {}: {error}", path.display())))
}
