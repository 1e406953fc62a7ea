//! `evenkeel simulate`, and what `backtest` shares with it.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use itertools::Itertools;

use super::BadInput;
use crate::core::name::Name;
use crate::core::policy::Policy;
use crate::files;
use crate::simulate::pool::{self, Durations};
use crate::simulate::service::{self, Sampling};
use crate::simulate::{Progress, Report, Settings};
use crate::trace::{self, Trace};

const EXAMPLES: &str = "Examples:
  evenkeel simulate web.yaml --trace requests.csv
  evenkeel simulate web.yaml --trace range-query.json --compare --html report.html
  evenkeel simulate web.yaml --trace requests.csv --capacity 120 --startup 90s --tune
  evenkeel simulate pool.yaml --trace tasks.csv --compare --json";

/// Run a policy against a recorded workload, with no servers
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A CSV of time and load, a reply of Prometheus or CloudWatch, or for a pool a CSV of tasks; - for standard input
    #[arg(long, value_name = "FILE")]
    trace: PathBuf,
    #[command(flatten)]
    study: Study,
    /// What a pool knows of how long its tasks last
    #[arg(long, value_name = "HOW", default_value = "declared", help_heading = "The platform")]
    durations: Durations,
    #[command(flatten)]
    sampling: Sampling,
    #[command(flatten)]
    reading: trace::Options,
}

/// Which policy to run, how, and where the report goes.
#[derive(Debug, clap::Args)]
pub(crate) struct Study {
    /// A policy file
    #[arg(value_name = "POLICY")]
    policy: PathBuf,
    /// Which policy, where the file holds several
    #[arg(long, value_name = "NAME")]
    target: Option<Name>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Also write the report, with plots, as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// List each command with its reason
    #[arg(long)]
    commands: bool,
    #[command(flatten)]
    pub settings: Settings,
}

impl Study {
    /// Also makes sure that the page can be written, before a long run is spent on it.
    pub(crate) fn policies(&self) -> anyhow::Result<Vec<Policy>> {
        self.html.as_deref().map(check_writable).transpose()?;
        Ok(files::read_policies(std::slice::from_ref(&self.policy))?
            .into_iter()
            .map(|found| found.policy)
            .collect())
    }

    /// The policy that `--target` names, or else the only one, or else the only one that `suits`.
    pub(crate) fn choose<'a>(
        &self,
        policies: &'a [Policy],
        suits: impl Fn(&Policy) -> bool,
    ) -> Result<&'a Policy, BadInput> {
        let is_meant = |policy: &&Policy| match &self.target {
            Some(target) => policy.name() == target,
            None => policies.len() == 1 || suits(policy),
        };
        policies.iter().filter(is_meant).exactly_one().map_err(|_| {
            let names = policies.iter().map(Policy::name).take(20).join(", ");
            BadInput(format!("pass --target with one of the policies in {}: {names}", self.policy.display()))
        })
    }

    pub(crate) fn present(&self, mut report: Report) -> anyhow::Result<()> {
        if let Some(path) = &self.html {
            std::fs::write(path, report.html())
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        if self.commands {
            report.list_commands();
        }
        let text = if self.json { serde_json::to_string_pretty(&report)? + "\n" } else { report.to_string() };
        Ok(anstream::stdout().write_all(text.as_bytes())?)
    }
}

/// Leaves a file that exists as it is, and none where there was none.
pub(crate) fn check_writable(path: &Path) -> Result<(), BadInput> {
    let tried = match path.symlink_metadata() {
        Ok(_) => std::fs::OpenOptions::new().append(true).create(true).open(path).map(drop),
        Err(_) => std::fs::File::create_new(path).and_then(|_| std::fs::remove_file(path)),
    };
    tried.map_err(|error| BadInput(format!("cannot write {}: {error}", path.display())))
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let (policies, trace) = (args.study.policies()?, trace::read(&args.trace, &args.reading)?);
    let suits = |policy: &Policy| matches!(policy, Policy::Pool(_)) == matches!(trace, Trace::Tasks(_));
    let policy = args.study.choose(&policies, suits)?;
    let (settings, name, file) = (&args.study.settings, policy.name(), args.trace.display());
    let progress = Progress::on_stderr();
    let report = match (policy, trace) {
        (Policy::Service(policy), Trace::Load(trace)) => {
            service::simulate(policy, trace, &args.sampling, settings, &progress)
        }
        (Policy::Pool(policy), Trace::Tasks(trace)) => {
            pool::simulate(policy, &trace, args.durations, settings, &progress)
        }
        (Policy::Service(_), Trace::Tasks(_)) => {
            bail!(BadInput(format!(
                "{name} is a service and needs a trace of time and load, but {file} holds tasks"
            )))
        }
        (Policy::Pool(policy), Trace::Load(trace)) => {
            let in_pool = policies.iter().filter_map(|other| match other {
                Policy::Service(other) if other.pool.as_ref() == Some(name) && other.resources.is_some() => {
                    Some(&**other)
                }
                _ => None,
            });
            let services: Vec<_> = in_pool.collect();
            if services.is_empty() {
                bail!(BadInput(format!(
                    "{name} is a pool, and {file} holds load. Give a trace of tasks (arrival,duration,cpu_millis,memory_mib), \
                     or add a service with `pool: {name}` and `resources` to the policy file"
                )));
            }
            pool::simulate_services(policy, &services, &trace, &args.sampling, settings, &progress)
        }
    };
    drop(progress);
    args.study.present(report.map_err(|mismatch| BadInput(mismatch.to_string()))?)
}
