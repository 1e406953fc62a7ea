//! `evenkeel replay`.

use std::io::{self, BufReader, BufWriter};
use std::path::PathBuf;

use crate::core::input::Rejection;
use crate::files::{self, BadFile};
use crate::plugins;
use crate::replay::{Error, Replay};

/// Rejections shown one by one. The rest are only counted.
const SHOWN: u64 = 20;
const BUFFER_BYTES: usize = 64 << 10;

/// Run recorded events through the decider on a virtual clock, and print its commands
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  evenkeel replay events.jsonl\n  evenkeel export | evenkeel replay -")]
pub(crate) struct Args {
    /// One JSON object a line, or - for standard input
    file: PathBuf,
    /// Print holds, cooldowns and shadow commands too, under the subject decision.<target>
    #[arg(long)]
    decisions: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let input = BufReader::with_capacity(BUFFER_BYTES, files::open(&args.file)?);
    let out = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
    let mut rejected = 0;
    let warn = |line: u64, rejection: &Rejection| {
        rejected += 1;
        if rejected <= SHOWN {
            anstream::eprintln!("line {line}: rejected {:?}: {}", rejection.message.subject, rejection.cause);
        }
    };
    match Replay::new(plugins::new_engine(), out, args.decisions, warn).run(input) {
        Err(Error::BadLine { number, cause }) => Err(BadFile::new(&args.file, Some(number), cause).into()),
        Err(Error::Output(error)) => Err(error.into()),
        Ok(()) => {
            if rejected > SHOWN {
                anstream::eprintln!("{rejected} messages were rejected in all");
            }
            Ok(())
        }
    }
}
