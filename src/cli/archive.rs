//! `evenkeel archive`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::flags::Database;
use super::{BadInput, runtime};
use crate::core::time::{Span, Timestamp};
use crate::store::{Dropped, MayHaveDropped};

/// Move old metric samples out of the log, into a compressed replay file
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Only samples are dropped. Decisions keep their inputs, and a snapshot stands in for the rest.

Examples:
  evenkeel archive --older-than 30d 2027-01.jsonl.zst
  evenkeel archive --before 2027-01-01T00:00:00Z --discard"
)]
#[command(group = clap::ArgGroup::new("age").required(true))]
pub struct Args {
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

pub fn run(args: Args) -> anyhow::Result<()> {
    let now = Timestamp::from(chrono::Utc::now());
    let before = args.before.unwrap_or(now - args.older_than.unwrap_or_default());
    if before > now {
        return Err(BadInput(format!("--before {before} is in the future")).into());
    }
    let dropped = runtime::block_on(async {
        let store = args.database.connect().await?;
        let file = args.file.as_deref().map(create).transpose()?;
        let dropped = store.archive(before, file.as_ref()).await;
        // What was not dropped goes into the next archive too, and would then be replayed twice.
        let is_void = dropped.as_ref().is_err_and(|error| !error.is::<MayHaveDropped>());
        if let Some((path, file)) = args.file.as_ref().zip(file)
            && (is_void || file.metadata()?.len() == 0)
        {
            fs::remove_file(path)?;
        }
        dropped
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

/// Never over an earlier archive. The folder is synced so that the name outlasts a power cut.
fn create(path: &Path) -> anyhow::Result<File> {
    let file = File::create_new(path)
        .map_err(|error| BadInput(format!("cannot create {}: {error}", path.display())))?;
    File::open(std::path::absolute(path)?.parent().unwrap_or(path))?.sync_all()?;
    Ok(file)
}
