//! `evenkeel check`.

use std::io::{self, Write};
use std::path::PathBuf;

use crate::files;

/// Validate policy files, with no servers
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  evenkeel check policies/*.yaml")]
pub(crate) struct Args {
    /// YAML or JSON files, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    for found in files::read_policies(&args.files)? {
        writeln!(out, "ok  {}  ({})", found.policy.name(), found.file)?;
    }
    Ok(())
}
