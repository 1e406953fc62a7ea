//! `evenkeel rebuild`.

use std::io::{self, Write};

use super::runtime;
use crate::bus::ClusterArg;
use crate::store::{self, Rebuilt};

/// Remake the projections and the snapshot from the log
#[derive(Debug, clap::Args)]
#[command(after_help = "It applies the logged decisions, and decides nothing. It can run beside the writer.

Example:\n  evenkeel rebuild --cluster eu-west")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cluster: ClusterArg,
    #[command(flatten)]
    postgres: store::Settings,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let rebuilt =
        runtime::block_on(async { args.postgres.connect(&args.cluster.name).await?.rebuild().await })?;
    let Rebuilt { events, projected_rows } = rebuilt;
    match args.json {
        true => writeln!(io::stdout(), "{:#}", serde_json::json!(rebuilt))?,
        false => writeln!(io::stdout(), "rebuilt {projected_rows} projected rows from {events} events")?,
    }
    Ok(())
}
