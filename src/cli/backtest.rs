//! `evenkeel backtest`.

use super::BadInput;
use super::flags::Past;
use super::runtime::block_on;
use super::simulate::Study;
use crate::bus;
use crate::core::policy::Policy;
use crate::query::View;
use crate::simulate::{Progress, pool, service};
use crate::store::{self, Selection};

const EXAMPLES: &str = "Examples:
  evenkeel backtest web.yaml --since 7d
  evenkeel backtest web.yaml --since 7d --capacity 120 --tune --html report.html
  evenkeel backtest web.yaml --since 2027-01-04T09:00:00Z --until 2027-01-04T12:00:00Z --commands";

/// Show what a changed policy would have done on the stored log, beside what happened
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Where to start: how long ago, or a time
    #[arg(long, value_name = "WHEN", default_value = "7d")]
    since: Past,
    /// Where to stop: how long ago, or a time
    #[arg(long, value_name = "WHEN", default_value = "0s")]
    until: Past,
    #[command(flatten)]
    study: Study,
    #[command(flatten)]
    postgres: store::Settings,
    #[command(flatten)]
    cluster: bus::ClusterArg,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let (policies, settings, now) = (args.study.policies()?, &args.study.settings, chrono::Utc::now().into());
    let policy = args.study.choose(&policies, |_| true)?;
    let (since, until) = (args.since.resolve(now), args.until.resolve(now).min(now));
    if since >= until {
        return Err(BadInput("--since must lie before --until".into()).into());
    }
    let selection = Selection { until: Some(until), ..Selection::default() };
    let report = match policy {
        Policy::Service(policy) => {
            let mut history = service::History::new(policy, settings, since, until);
            let lineage =
                block_on(async { View::of(&args.connect().await?).await?.lineage(&policy.service).await })?;
            let (targets, samples_since) = (lineage.names(), Some(history.samples_since()));
            args.scan(&Selection { targets, samples_since, ..selection }, |entry| {
                lineage.as_present(entry).iter().for_each(|record| history.hear(record));
            })?;
            service::backtest(policy, history, settings, &Progress::on_stderr())
        }
        Policy::Pool(policy) => {
            let mut history = pool::History::new(policy, since, until);
            args.scan(&Selection { kinds: pool::History::KINDS.into(), ..selection }, |entry| {
                history.hear(&entry.record)
            })?;
            pool::backtest(policy, history, settings, &Progress::on_stderr())
        }
    };
    args.study.present(report.map_err(|mismatch| BadInput(format!("{}: {mismatch}", policy.name())))?)
}

impl Args {
    async fn connect(&self) -> anyhow::Result<store::Store> {
        self.postgres.connect(&self.cluster.name).await
    }

    fn scan(&self, selection: &Selection, mut hear: impl FnMut(store::Entry)) -> anyhow::Result<()> {
        block_on(async {
            let mut reader = self.connect().await?.reader().await?;
            let each = |entry: store::Entry| {
                hear(entry);
                Ok(())
            };
            reader.scan(selection, each).await?;
            reader.close().await
        })
    }
}
