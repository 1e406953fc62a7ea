//! `evenkeel demo`.

use std::path::PathBuf;

use anyhow::Result;

use super::output::warn;
use super::runtime;
use crate::dev::demo::{self, Load};
use crate::{bus, trace};

/// Play the demo fleet of `dev` against a cluster that is running
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  evenkeel demo --cluster demo

It replaces the policies of web, api, mailer and batch in that cluster, so --cluster has no default.")]
#[command(mut_arg("cluster", |arg| arg.default_value(None).env(None).global(false).required(true)))]
pub(crate) struct Args {
    #[command(flatten)]
    nats: bus::Settings,
    #[command(flatten)]
    load: LoadFlags,
}

#[derive(Debug, clap::Args)]
pub(crate) struct LoadFlags {
    /// Play this load trace, as CSV or a Prometheus reply, in place of generated load
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// How many times faster than it was recorded
    #[arg(long, default_value_t = 60, value_name = "N", requires = "trace")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    speed: u32,
    #[command(flatten)]
    reading: trace::Options,
}

impl LoadFlags {
    pub(crate) fn read(&self) -> Result<Load> {
        let Some(path) = &self.trace else { return Ok(Load::Generated) };
        let trace = trace::read_load(path, &self.reading)?;
        trace.notes.iter().for_each(warn);
        Ok(Load::Trace { trace, speed: self.speed })
    }
}

pub(crate) fn run(args: Args) -> Result<()> {
    let load = args.load.read()?;
    runtime::block_on(async {
        let (shutdown, bus) = (runtime::shutdown_on_signal()?, args.nats.connect().await?);
        shutdown.run_until_cancelled(demo::run(&bus, load)).await.unwrap_or(Ok(()))
    })
}
