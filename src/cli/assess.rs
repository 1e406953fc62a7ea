//! `evenkeel assess`.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::BadInput;
use super::simulate::check_writable;
use crate::assess::{Assessment, Finding, Options, demo, judge};
use crate::core::time::{Span, Timestamp};
use crate::simulate::{above_zero, in_parallel, some_time};

/// A history has a point a minute, and is kept in memory while it is judged.
const LONGEST: Span = Span::hours(24 * 90);
const SHORTEST: Span = Span::hours(1);
/// Steps of a forecast are never shorter.
const SHORTEST_INTERVAL: Span = Span::seconds(15);

const EXAMPLES: &str = "Examples:
  evenkeel assess --demo --html report.html
  evenkeel assess --prometheus http://localhost:9090 --price 0.04 --html report.html --out assessed
  evenkeel assess hpas.yaml --prometheus https://mimir.example.com/prometheus --header 'X-Scope-OrgID: shop'
  evenkeel assess --nomad --prometheus http://localhost:9090 --since 7d --json

It only reads. A workload that fails is listed with its cause, and the others are still assessed.";

/// Rank a fleet's autoscalers by what evenkeel would save, from Prometheus's history
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Assess a made-up fleet, with no cluster; a number gives its size
    #[arg(long, value_name = "COUNT", num_args = 0..=1, value_parser = clap::value_parser!(u16).range(1..))]
    demo: Option<Option<u16>>,
    /// How much history to read
    #[arg(long, value_name = "DURATION", default_value = "14d")]
    since: Span,
    /// Where that history ends [default: now]
    #[arg(long, value_name = "TIME")]
    until: Option<Timestamp>,
    /// What a core costs for an hour, in any currency
    #[arg(long, value_name = "AMOUNT", value_parser = above_zero)]
    price: Option<f64>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Also write the report, with a plot for each workload, as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the policies, as files and as Kubernetes resources, the connectors' settings and the forecasts' histories to this new or empty folder
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// How long a task takes to be ready [default: worked out for each workload, else 1m]
    #[arg(long, value_name = "DURATION")]
    startup: Option<Span>,
    /// All that one task of a workload can carry, in its metric's unit. May be repeated
    #[arg(long = "capacity", value_name = "WORKLOAD=LOAD", value_parser = named_load)]
    capacities: Vec<(String, f64)>,
    /// How often a simulated forecast gets a sample. Shorter is truer and slower
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = some_time)]
    interval: Span,
    #[cfg(feature = "connectors")]
    #[command(flatten)]
    cluster: crate::assess::cluster::Settings,
}

/// What `--out` gets beside the policies and the histories: each file's name and text.
type Files = Vec<(&'static str, String)>;

fn named_load(text: &str) -> Result<(String, f64), String> {
    let (name, load) = text.split_once('=').ok_or("expected WORKLOAD=LOAD")?;
    Ok((name.trim().into(), above_zero(load)?))
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    ensure!((SHORTEST..=LONGEST).contains(&args.since), BadInput("--since must be from 1h to 90d".into()));
    ensure!(
        args.interval >= SHORTEST_INTERVAL,
        BadInput(format!("--interval must be at least {SHORTEST_INTERVAL}"))
    );
    args.html.as_deref().map(check_writable).transpose()?;
    args.out.as_deref().map(make_empty_folder).transpose()?;
    let until = args.until.unwrap_or_else(|| chrono::Utc::now().into()).whole_seconds();
    ensure!(
        until - Timestamp::EPOCH > args.since,
        BadInput("--until must be a time, such as 2027-01-04T09:00:00Z".into())
    );
    let time = until - args.since..until;
    let options = Options {
        startup: args.startup,
        capacities: args.capacities.iter().cloned().collect(),
        interval: args.interval,
    };

    let style = ProgressStyle::with_template("assessing {wide_bar} {pos} of {len} workloads, {eta} left")?;
    let progress = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
    let (findings, files) = match args.demo {
        Some(count) => {
            let indexes: Vec<_> = (0..count.map_or(demo::WORKLOADS, usize::from)).collect();
            progress.set_length(indexes.len() as u64);
            let findings = in_parallel(&indexes, |index| {
                let (workload, history) = demo::workload(*index, time.clone());
                let finding = judge(&workload, &history, &options);
                progress.inc(1);
                finding
            });
            (findings, Files::new())
        }
        None => args.read_cluster(time.clone(), &options, &progress)?,
    };
    drop(progress);

    let mut assessment = Assessment::new(time.start, time.end, findings, args.price, args.interval);
    assessment.notes.extend(args.demo.map(|_| "This is a demo. Its fleet and its load are made up.".into()));
    if let Some(path) = &args.html {
        write(path, &assessment.html())?;
    }
    if let Some(folder) = &args.out {
        save(&assessment, &files, folder)?;
    }
    let text =
        if args.json { serde_json::to_string_pretty(&assessment)? + "\n" } else { assessment.to_string() };
    anstream::stdout().write_all(text.as_bytes())?;
    ensure!(!assessment.all_failed(), "no workload could be assessed");
    Ok(())
}

impl Args {
    #[cfg(feature = "connectors")]
    fn read_cluster(
        &self,
        time: Range<Timestamp>,
        options: &Options,
        progress: &ProgressBar,
    ) -> anyhow::Result<(Vec<Finding>, Files)> {
        super::runtime::block_on(crate::assess::cluster::assess(
            self.cluster.clone(),
            time,
            options,
            progress,
        ))
    }

    #[cfg(not(feature = "connectors"))]
    fn read_cluster(
        &self,
        _: Range<Timestamp>,
        _: &Options,
        _: &ProgressBar,
    ) -> anyhow::Result<(Vec<Finding>, Files)> {
        Err(BadInput("this build has no connectors, so it can only assess with --demo".into()).into())
    }
}

/// People edit the files that go there, so none is ever replaced.
fn make_empty_folder(folder: &Path) -> Result<(), BadInput> {
    let bad =
        |cause: &dyn std::fmt::Display| BadInput(format!("cannot write to {}: {cause}", folder.display()));
    let mut entries =
        std::fs::create_dir_all(folder).and_then(|()| folder.read_dir()).map_err(|error| bad(&error))?;
    match entries.next() {
        Some(_) => Err(bad(&"it is not empty")),
        None => check_writable(&folder.join("policies.yaml")),
    }
}

fn save(assessment: &Assessment, files: &Files, folder: &Path) -> anyhow::Result<()> {
    write(&folder.join("policies.yaml"), &assessment.policies())?;
    files.iter().try_for_each(|(name, text)| write(&folder.join(name), text))?;
    for (target, metric, text) in assessment.histories() {
        // A name may hold `/`, and never `+`.
        let path = folder.join("history").join(format!("{target}.{metric}.csv").replace('/', "+"));
        std::fs::create_dir_all(folder.join("history"))?;
        write(&path, &text)?;
    }
    Ok(())
}

fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
