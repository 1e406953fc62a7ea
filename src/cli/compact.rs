//! `evenkeel compact`.

use std::io::{self, Write};

use bytesize::ByteSize;

use super::flags::Database;
use super::runtime;
use crate::store::Compacted;

/// Pack all of the log now, losing nothing, and give the room back
#[derive(Debug, clap::Args)]
#[command(
    after_help = "`serve` does this by itself as the log ages. It can run beside the writer, and is safe to kill.

Example:\n  evenkeel compact --cluster eu-west"
)]
pub(crate) struct Args {
    #[command(flatten)]
    database: Database,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let compacted = runtime::block_on(async {
        let store = args.database.connect().await?;
        store.migrate().await?;
        store.compact().await
    })?;
    let Compacted { events, bytes_before, bytes, is_reclaimed } = compacted;
    let size = |bytes: i64| ByteSize(bytes.unsigned_abs());
    match args.database.json {
        true => writeln!(io::stdout(), "{:#}", serde_json::json!(compacted))?,
        false => writeln!(
            io::stdout(),
            "packed {events} events: the log took {}, and takes {}",
            size(bytes_before),
            size(bytes)
        )?,
    }
    if !is_reclaimed {
        anstream::eprintln!(
            "warning: an open transaction, such as a backup, keeps some room in use: run this again after it"
        );
    }
    Ok(())
}
