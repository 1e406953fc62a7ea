//! The command line. Each subcommand has a module with its `Args` and a `run`.

#[cfg(feature = "server")]
mod apply;
#[cfg(feature = "server")]
mod archive;
mod assess;
#[cfg(feature = "server")]
mod backtest;
#[cfg(feature = "server")]
mod changing;
mod check;
#[cfg(feature = "server")]
mod compact;
#[cfg(feature = "server")]
mod compare;
mod completions;
#[cfg(feature = "connectors")]
mod connect;
#[cfg(feature = "server")]
mod delete;
#[cfg(feature = "server")]
mod demo;
#[cfg(feature = "server")]
mod dev;
#[cfg(feature = "server")]
mod diff;
#[cfg(feature = "server")]
mod explain;
#[cfg(feature = "server")]
mod export;
#[cfg(feature = "server")]
mod flags;
#[cfg(feature = "server")]
mod forecast;
#[cfg(feature = "server")]
mod get;
#[cfg(feature = "server")]
mod history;
#[cfg(feature = "connectors")]
mod import;
#[cfg(feature = "server")]
mod output;
#[cfg(feature = "server")]
mod overrides;
#[cfg(feature = "server")]
mod planned;
#[cfg(feature = "server")]
mod publish;
#[cfg(feature = "server")]
mod rebuild;
#[cfg(feature = "server")]
mod rename;
mod replay;
#[cfg(feature = "server")]
mod rollback;
#[cfg(feature = "server")]
pub(crate) mod runtime;
mod schema;
#[cfg(feature = "server")]
mod sending;
#[cfg(feature = "server")]
mod serve;
mod simulate;
#[cfg(feature = "server")]
mod status;
mod test;
#[cfg(feature = "server")]
mod verify;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::BadInput;
use crate::core::pool::Plugins;
use crate::files::BadFile;

const AFTER_HELP: &str = "Examples:
  evenkeel dev                  # a demo, with its own Postgres and NATS
  evenkeel apply web.yaml
  evenkeel status --watch
  evenkeel explain web --at 10m

Commands find the servers in DATABASE_URL and NATS_URL, and the cluster in EVENKEEL_CLUSTER.
They exit with 0 on success, 2 on bad input, and 1 on any other failure. `diff` exits with 3 on a difference.";

/// An event-sourced autoscaler for services, queue workers and node pools.
#[derive(Debug, Parser)]
#[command(name = "evenkeel", version, max_term_width = 120, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[cfg(feature = "server")]
    Serve(serve::Args),
    #[cfg(feature = "server")]
    Dev(dev::Args),
    #[cfg(feature = "server")]
    Apply(apply::Args),
    #[cfg(feature = "server")]
    Get(get::Args),
    #[cfg(feature = "server")]
    Diff(diff::Args),
    #[cfg(feature = "server")]
    Rollback(rollback::Args),
    #[cfg(feature = "server")]
    Rename(rename::Args),
    #[cfg(feature = "server")]
    Delete(delete::Args),
    #[cfg(feature = "server")]
    Publish(publish::Args),
    #[cfg(feature = "server")]
    Status(status::Args),
    #[cfg(feature = "server")]
    History(history::Args),
    #[cfg(feature = "server")]
    Explain(explain::Args),
    #[cfg(feature = "server")]
    Compare(compare::Args),
    #[cfg(feature = "server")]
    Pause(overrides::Pause),
    #[cfg(feature = "server")]
    Resume(overrides::Resume),
    #[cfg(feature = "server")]
    Override(overrides::Set),
    #[cfg(feature = "server")]
    Forecast(Box<forecast::Args>),
    #[cfg(feature = "server")]
    Planned(planned::Args),
    Check(check::Args),
    Test(test::Args),
    Replay(replay::Args),
    Assess(Box<assess::Args>),
    Simulate(Box<simulate::Args>),
    #[cfg(feature = "server")]
    Backtest(Box<backtest::Args>),
    #[cfg(feature = "connectors")]
    Connect(Box<connect::Args>),
    #[cfg(feature = "connectors")]
    Import(import::Args),
    #[cfg(feature = "server")]
    Verify(verify::Args),
    #[cfg(feature = "server")]
    Rebuild(rebuild::Args),
    #[cfg(feature = "server")]
    Export(export::Args),
    #[cfg(feature = "server")]
    Archive(archive::Args),
    #[cfg(feature = "server")]
    Compact(compact::Args),
    Schema(schema::Args),
    #[cfg(feature = "server")]
    Demo(demo::Args),
    Completions(completions::Args),
}

/// Every command and flag.
pub fn command() -> clap::Command {
    Cli::command()
}

/// [`main`], with a program's own evaluator or order for each of these pools.
pub fn main_with<'a>(plugins: impl IntoIterator<Item = (&'a str, Plugins)>) -> ExitCode {
    let named = plugins.into_iter().map(|(pool, plugins)| pool.parse().map(|pool| (pool, plugins)));
    match named.collect::<Result<_, String>>() {
        Ok(plugins) => crate::plugins::install(plugins),
        Err(cause) => {
            anstream::eprintln!("error: a plugin's pool: {cause}");
            return ExitCode::from(2);
        }
    }
    main()
}

/// Exits with 0 on success, 2 on bad input, and 1 on any other failure.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        #[cfg(feature = "server")]
        Command::Serve(args) => serve::run(args),
        #[cfg(feature = "server")]
        Command::Dev(args) => dev::run(args),
        #[cfg(feature = "server")]
        Command::Apply(args) => apply::run(args),
        #[cfg(feature = "server")]
        Command::Get(args) => get::run(args),
        #[cfg(feature = "server")]
        Command::Rollback(args) => rollback::run(args),
        #[cfg(feature = "server")]
        Command::Rename(args) => rename::run(args),
        #[cfg(feature = "server")]
        Command::Delete(args) => delete::run(args),
        #[cfg(feature = "server")]
        Command::Diff(args) => match diff::run(args) {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
        #[cfg(feature = "server")]
        Command::Publish(args) => publish::run(args),
        #[cfg(feature = "server")]
        Command::Status(args) => status::run(args),
        #[cfg(feature = "server")]
        Command::History(args) => history::run(args),
        #[cfg(feature = "server")]
        Command::Explain(args) => explain::run(args),
        #[cfg(feature = "server")]
        Command::Compare(args) => compare::run(args),
        #[cfg(feature = "server")]
        Command::Pause(args) => overrides::pause(args),
        #[cfg(feature = "server")]
        Command::Resume(args) => overrides::resume(args),
        #[cfg(feature = "server")]
        Command::Override(args) => overrides::set(args),
        #[cfg(feature = "server")]
        Command::Forecast(args) => forecast::run(*args),
        #[cfg(feature = "server")]
        Command::Planned(args) => planned::run(args),
        Command::Check(args) => check::run(args),
        Command::Test(args) => test::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Assess(args) => assess::run(*args),
        Command::Simulate(args) => simulate::run(*args),
        #[cfg(feature = "server")]
        Command::Backtest(args) => backtest::run(*args),
        #[cfg(feature = "connectors")]
        Command::Connect(args) => connect::run(*args),
        #[cfg(feature = "connectors")]
        Command::Import(args) => import::run(args),
        #[cfg(feature = "server")]
        Command::Verify(args) => verify::run(args),
        #[cfg(feature = "server")]
        Command::Rebuild(args) => rebuild::run(args),
        #[cfg(feature = "server")]
        Command::Export(args) => export::run(args),
        #[cfg(feature = "server")]
        Command::Archive(args) => archive::run(args),
        #[cfg(feature = "server")]
        Command::Compact(args) => compact::run(args),
        Command::Schema(args) => schema::run(args),
        #[cfg(feature = "server")]
        Command::Demo(args) => demo::run(args),
        Command::Completions(args) => completions::run(args),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    if is_closed_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    #[cfg(feature = "server")]
    let error = crate::store::plainly(error);
    anstream::eprintln!("error: {error:#}");
    #[cfg(feature = "server")]
    if error.is::<crate::query::Unknown>() {
        return ExitCode::from(2);
    }
    ExitCode::from(if error.is::<BadFile>() || error.is::<BadInput>() { 2 } else { 1 })
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
