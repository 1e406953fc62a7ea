//! `evenkeel export`.

use std::io::{self, BufWriter};

use super::runtime;
use crate::bus::ClusterArg;
use crate::core::time::Timestamp;
use crate::store::{self, Selection};

/// Print the log's inputs in the replay format
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel export | evenkeel replay -
  (zstdcat archives/*.zst; evenkeel export --after-archives) | evenkeel replay -")]
pub(crate) struct Args {
    /// Stop at this time (RFC 3339 or Unix seconds)
    #[arg(long, value_name = "TIME")]
    until: Option<Timestamp>,
    /// Start where the last archive ended
    #[arg(long)]
    after_archives: bool,
    #[command(flatten)]
    cluster: ClusterArg,
    #[command(flatten)]
    postgres: store::Settings,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    runtime::block_on(async {
        let mut reader = args.postgres.connect(&args.cluster.name).await?.reader().await?;
        let horizon = reader.head.horizon;
        if horizon > 0 && !args.after_archives {
            anstream::eprintln!(
                "warning: samples up to position {horizon} have been dropped, so a replay will decide \
                 otherwise; put the archives before `evenkeel export --after-archives`"
            );
        }
        let selection = Selection {
            until: args.until,
            ..Selection::after(if args.after_archives { horizon } else { 0 })
        };
        reader.export(&selection, BufWriter::with_capacity(1 << 16, io::stdout().lock())).await?;
        reader.close().await
    })
}
