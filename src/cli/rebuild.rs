//! `evenkeel rebuild`.

use std::io::{self, Write};

use super::flags::Database;
use super::runtime;
use crate::store::Rebuilt;

/// Remake the projections and the snapshot from the log
#[derive(Debug, clap::Args)]
#[command(after_help = "It applies the logged decisions, and decides nothing. It can run beside the writer.

Example:\n  evenkeel rebuild --cluster eu-west")]
pub(crate) struct Args {
    /// Go on without the snapshot that stands for dropped samples, and lose what forecasts learned from them
    #[arg(long)]
    accept_lost_snapshot: bool,
    #[command(flatten)]
    database: Database,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let rebuilt =
        runtime::block_on(async { args.database.connect().await?.rebuild(args.accept_lost_snapshot).await })?;
    let Rebuilt { events, projected_rows } = rebuilt;
    match args.database.json {
        true => writeln!(io::stdout(), "{:#}", serde_json::json!(rebuilt))?,
        false => writeln!(io::stdout(), "rebuilt {projected_rows} projected rows from {events} events")?,
    }
    Ok(())
}
