//! The shell of `assess`: it finds the autoscalers, and reads their workloads' histories. It changes nothing.

mod fleet;
mod history;
mod prometheus;
mod queries;

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result};
use futures::StreamExt;
use indicatif::ProgressBar;

use self::prometheus::{Prometheus, Times};
use self::queries::Place;
use super::{Finding, Options, STEP, judge};
use crate::BadInput;
use crate::connect::http::{Access, Endpoint};
use crate::core::time::{Span, Timestamp};
use crate::import::{self, Imported};
use crate::simulate::{above_zero, some_time};

const NO_PROMETHEUS: &str = "pass --prometheus URL, or --demo. For one inside the cluster, first run \
                             `kubectl port-forward -n monitoring svc/prometheus-operated 9090`";
const PROMETHEUS: &str = "Prometheus";

#[derive(Clone, clap::Args)]
#[group(id = "cluster")]
pub(crate) struct Settings {
    /// HPAs, ScaledObjects or Nomad jobs, or - for standard input [default: those in the cluster]
    #[arg(value_name = "FILE", conflicts_with = "demo")]
    files: Vec<PathBuf>,
    /// Read the scaling policies of the Nomad cluster at NOMAD_ADDR, in place of Kubernetes
    #[arg(long, conflicts_with_all = ["files", "demo"])]
    nomad: bool,
    /// Assess only this namespace; it is also that of objects which name none. May be repeated
    #[arg(short, long = "namespace", value_name = "NAME")]
    namespaces: Vec<String>,
    /// What a core is, for Nomad's core-hours
    #[arg(long, value_name = "MHZ", default_value = "2500", value_parser = above_zero)]
    mhz_per_core: f64,

    /// Its address, with any path before /api/v1, and any user:password
    #[arg(long, value_name = "URL", env = "PROMETHEUS_URL", hide_env_values = true, help_heading = PROMETHEUS)]
    prometheus: Option<String>,
    /// A header for every request, such as 'X-Scope-OrgID: shop'. May be repeated
    #[arg(long = "header", value_name = "NAME: VALUE", help_heading = PROMETHEUS)]
    headers: Vec<String>,
    /// A file that holds a bearer token
    #[arg(long, value_name = "FILE", help_heading = PROMETHEUS)]
    token_file: Option<PathBuf>,
    /// PEM certificates to trust in place of the system's
    #[arg(long, value_name = "FILE", help_heading = PROMETHEUS)]
    ca_file: Option<PathBuf>,
    /// Matchers for every built-in query, such as 'cluster="prod"'
    #[arg(long, value_name = "MATCHERS", help_heading = PROMETHEUS)]
    selector: Option<String>,
    /// The query for a metric that has none, such as an adapter's. May be repeated
    #[arg(long = "query", value_name = "WORKLOAD.METRIC=PROMQL", value_parser = named_query, help_heading = PROMETHEUS)]
    queries: Vec<(String, String)>,
    /// The range of CPU rates: at least two of cAdvisor's scrapes
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = some_time, help_heading = PROMETHEUS)]
    rate_window: Span,
    /// How many workloads to read at once
    #[arg(long, value_name = "COUNT", default_value = "4", value_parser = clap::value_parser!(u8).range(1..=32), help_heading = PROMETHEUS)]
    concurrency: u8,
}

/// The address and the headers may hold secrets.
impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Settings").finish_non_exhaustive()
    }
}

fn named_query(text: &str) -> Result<(String, String), &'static str> {
    let (name, query) = text
        .split_once('=')
        .filter(|(name, _)| name.contains('.'))
        .ok_or("expected WORKLOAD.METRIC=PROMQL")?;
    Ok((name.trim().into(), query.into()))
}

struct Reader {
    prometheus: Prometheus,
    settings: Settings,
    time: Range<Timestamp>,
}

impl Settings {
    fn prometheus(&self) -> Result<Prometheus, BadInput> {
        let address = self.prometheus.as_deref().ok_or_else(|| BadInput(NO_PROMETHEUS.into()))?;
        let access = Access {
            token_file: self.token_file.clone(),
            ca_file: self.ca_file.clone(),
            ..Access::default()
        };
        let header = |text: &String| {
            let (name, value) =
                text.split_once(':').ok_or_else(|| BadInput("a --header is written NAME: VALUE".into()))?;
            Ok((name.trim().to_owned(), value.trim().to_owned()))
        };
        Ok(Prometheus {
            server: Endpoint::new(address, &access)
                .map_err(|error| BadInput(format!("--prometheus: {error:#}")))?,
            headers: self.headers.iter().map(header).collect::<Result<_, BadInput>>()?,
        })
    }

    async fn import(&self) -> Result<import::Report> {
        let options = import::Options::default();
        let mut report = match (self.files.is_empty(), self.nomad) {
            (false, _) => import::import(&self.files, &options),
            (true, true) => import::import_objects("Nomad", fleet::nomad_objects().await?, &options),
            (true, false) => import::import_objects(
                "Kubernetes",
                fleet::kubernetes_objects(&self.namespaces).await?,
                &options,
            ),
        };
        report.imported.retain(|imported| match self.place(imported) {
            Ok(Place::Kubernetes { namespace, .. } | Place::Nomad { namespace, .. }) => {
                self.namespaces.is_empty() || self.namespaces.contains(&namespace)
            }
            Err(_) => true,
        });
        if report.imported.is_empty() {
            let cause = report.refused.iter().chain(&report.empty).next().map(|cause| format!(": {cause}"));
            return Err(
                BadInput(format!("there is no autoscaler to assess{}", cause.unwrap_or_default())).into()
            );
        }
        Ok(report)
    }

    fn place(&self, imported: &Imported) -> Result<Place> {
        fleet::place(imported, self.namespaces.first().map_or("default", String::as_str))
    }
}

/// A finding for each autoscaler, and the files that carry out their policies, by name.
pub(crate) async fn assess(
    settings: Settings,
    time: Range<Timestamp>,
    options: &Options,
    progress: &ProgressBar,
) -> Result<(Vec<Finding>, Vec<(&'static str, String)>)> {
    let (prometheus, report) = (settings.prometheus()?, settings.import().await?);
    let named = settings.queries.iter().filter_map(|(key, _)| Some(key.rsplit_once('.')?.0));
    let is_known = |name: &&str| report.imported.iter().any(|imported| imported.name == *name);
    if let Some(name) =
        named.chain(options.capacities.keys().map(String::as_str)).find(|name| !is_known(name))
    {
        return Err(
            BadInput(format!("--query or --capacity names {name}, and no workload is called that")).into()
        );
    }
    // A wrong address, token or selector is one error, and not one for each workload.
    let trial =
        settings.selector.as_ref().map_or("vector(1)".into(), |selector| format!("count(up{{{selector}}})"));
    prometheus
        .values(&trial, Times::within(time.end, time.end, STEP))
        .await
        .context("cannot query Prometheus")?;

    progress.set_length(report.imported.len() as u64);
    let (at_once, reader) = (usize::from(settings.concurrency), Reader { prometheus, settings, time });
    let each = async |imported: &Imported| {
        let finding = reader.finding(imported, options).await;
        progress.inc(1);
        finding.unwrap_or_else(|error| Finding::failed(&imported.name, format!("{error:#}")))
    };
    let mut findings: Vec<_> =
        futures::stream::iter(&report.imported).map(each).buffer_unordered(at_once).collect().await;
    findings.extend(report.refused.iter().map(|refused| Finding::failed(&refused.file, &refused.message)));
    let mut files = vec![("connectors.yaml", report.settings()?)];
    files.extend(resources(report, &findings)?.map(|text| ("resources.yaml", text)));
    Ok((findings, files))
}

/// The findings' policies as ScalingPolicy resources, where they came from Kubernetes.
fn resources(mut report: import::Report, findings: &[Finding]) -> Result<Option<String>> {
    for imported in &mut report.imported {
        let finding = findings.iter().find(|finding| finding.name == imported.name);
        let policy = finding.and_then(|finding| finding.policy.as_ref());
        imported.resource =
            imported.resource.take().zip(policy).map(|(resource, policy)| resource.with_policy(policy));
    }
    report.use_resources();
    Ok(Some(report.policies()?).filter(|text| !text.is_empty()))
}

impl Reader {
    async fn finding(&self, imported: &Imported, options: &Options) -> Result<Finding> {
        let place = self.settings.place(imported)?;
        let (workload, options) = (fleet::workload(imported, &place)?, options.clone());
        let history = self.history(imported, &workload.policy, &place).await?;
        Ok(tokio::task::spawn_blocking(move || judge(&workload, &history, &options)).await?)
    }
}
