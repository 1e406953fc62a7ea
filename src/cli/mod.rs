//! The command line. Each subcommand has a module with its `Args` and a `run`.

mod check;
#[cfg(feature = "connectors")]
mod connect;
#[cfg(feature = "connectors")]
mod import;
mod replay;
#[cfg(feature = "server")]
pub mod runtime;
mod schema;
#[cfg(feature = "server")]
mod serve;
mod simulate;
mod test;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::files::BadFile;

/// An event-sourced autoscaler for services, queue workers and node pools.
#[derive(Debug, Parser)]
#[command(name = "evenkeel", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[cfg(feature = "server")]
    Serve(serve::Args),
    Check(check::Args),
    Test(test::Args),
    Replay(replay::Args),
    Simulate(Box<simulate::Args>),
    #[cfg(feature = "connectors")]
    Connect(Box<connect::Args>),
    #[cfg(feature = "connectors")]
    Import(import::Args),
    Schema(schema::Args),
}

/// The user's input is at fault, so the exit code is 2, as for a bad file or a bad flag.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Exits with 0 on success, 2 on bad input, and 1 on any other failure.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        #[cfg(feature = "server")]
        Command::Serve(args) => serve::run(args),
        Command::Check(args) => check::run(args),
        Command::Test(args) => test::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Simulate(args) => simulate::run(*args),
        #[cfg(feature = "connectors")]
        Command::Connect(args) => connect::run(*args),
        #[cfg(feature = "connectors")]
        Command::Import(args) => import::run(args),
        Command::Schema(args) => schema::run(args),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    anstream::eprintln!("error: {error:#}");
    ExitCode::from(if error.is::<BadFile>() || error.is::<BadInput>() { 2 } else { 1 })
}
