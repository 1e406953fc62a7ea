//! A metrics pipeline: how a trace becomes the samples that controllers hear.

use super::Workload;
use super::feeds::{self, Feed, Shape};
use super::meter::Stretches;
use super::pods::{PodModel, USUAL_PROBE_FAILURES, USUAL_STARTUP_LOAD};
use super::run::Probe;
use crate::core::number::{Figure, Measure};
use crate::core::policy::ServicePolicy;
use crate::core::time::{Span, Timestamp};
use crate::simulate::settings::{above_zero, some_time};
use crate::simulate::{Mismatch, Settings};
use crate::trace::LoadTrace;

/// Nine years of one metric at 15 seconds. A run keeps them in memory.
const MOST_SAMPLES: i64 = 20_000_000;
/// How often the connectors read tasks' own use.
pub(super) const USAGE_INTERVAL: Span = Span::seconds(15);
/// Peers poll, so their work grows with the trace's length and not with its samples.
const LONGEST_COMPARISON: Span = Span::hours(24 * 400);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "The platform")]
pub struct Sampling {
    /// How often metrics are measured [default: the trace's step, but at most half of stale_after; 15s per task]
    #[arg(long, value_name = "DURATION", value_parser = some_time)]
    pub interval: Option<Span>,
    /// The scrape delay: how long a measurement takes to reach the autoscaler
    #[arg(long, visible_alias = "scrape-delay", value_name = "DURATION", default_value = "15s")]
    pub delay: Span,
    /// Multiply the load, to bring it into the check's unit or to try out growth
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = above_zero)]
    pub scale: f64,
    /// Who reports the first metric [default: per-task for cpu, cpu_utilization and cpu_percent, else shared]
    #[arg(long, value_name = "HOW")]
    pub metrics: Option<Reporting>,
    /// With per-task metrics, the share of its capacity that a task burns while it starts
    #[arg(long, value_name = "SHARE", default_value_t = USUAL_STARTUP_LOAD, value_parser = share)]
    pub startup_load: f64,
    /// With per-task metrics, the odds that a saturated task fails a readiness probe
    #[arg(long, value_name = "SHARE", default_value_t = USUAL_PROBE_FAILURES, value_parser = share)]
    pub probe_failures: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Reporting {
    /// Each task reports its own use, which stops at its capacity
    PerTask,
    /// One source reports for the whole service, and sees all the load
    Shared,
}

fn share(text: &str) -> Result<f64, String> {
    let Measure(number) = text.parse()?;
    Some(number).filter(|number| *number <= 1.0).ok_or_else(|| "must be from 0 to 1".into())
}

impl Sampling {
    pub(super) fn workload(
        &self,
        policy: &ServicePolicy,
        mut load: LoadTrace,
        settings: &Settings,
    ) -> Result<Workload, Mismatch> {
        load.samples.iter_mut().for_each(|(_, load)| *load *= self.scale);
        let mut feeds = feeds::of(policy, settings, load.peak());
        let pods = self.pods(policy, &mut feeds[0], settings)?;
        let interval = self.interval.unwrap_or_else(|| usual_interval(&load, &feeds));
        let length = load.end() - load.start();
        let count = length.micros() / interval.micros();
        if count.saturating_mul(feeds.len() as i64) > MOST_SAMPLES {
            let advice = format!("over the limit of {MOST_SAMPLES} samples: pass a longer --interval");
            return Err(Mismatch(format!("{length} at one sample every {interval} is {advice}")));
        }
        if settings.compare && length > LONGEST_COMPARISON {
            return Err(Mismatch(format!("the trace lasts {length}, and --compare has a limit of 400 days")));
        }

        // Further metrics move with the first, so that every check asks for the same count.
        let per_task = feeds::load_per_task(&feeds[0], policy, settings);
        let probe = |time, mean: f64| {
            let each = feeds.iter().enumerate();
            each.map(move |(feed, each)| Probe { time, feed, total: mean * (each.per_task / per_task) })
        };
        let probes = means(&load, interval).flat_map(|(time, mean)| probe(time, mean)).collect();

        let meaning = match (&feeds[0].source, feeds[0].shape) {
            (None, _) => "The policy reads no metric".into(),
            (Some(_), Shape::Backlog) => "The trace is taken as items arriving a second".into(),
            (Some((metric, _)), Shape::Average) => {
                format!("{metric} is the trace's load ÷ the running tasks")
            }
            (Some((metric, _)), Shape::PerTask) => {
                format!("Each task reports its share of the trace's load as {metric} (--metrics)")
            }
            (Some((metric, _)), Shape::Total | Shape::InFlight) => format!("{metric} is the trace's load"),
        };
        let others = if feeds.len() > 1 && feeds[0].shape != Shape::Backlog {
            ", and other metrics move with it"
        } else {
            ""
        };
        let pace = format!("Samples come every {interval} (--interval), {} late (--delay).", self.delay);
        load.notes.insert(0, format!("{meaning}{others}. {pace}"));
        if let Some(PodModel { ceiling: Some(ceiling), startup_load, probe_failures }) = pods {
            let (ceiling, startup_load) = (Figure(ceiling), Figure(startup_load));
            load.notes.insert(1, format!(
                "A task's samples stop at {ceiling}, and the rest of its load is lost. It burns {startup_load} while it starts \
                 (--startup-load). Saturated, it fails a probe with odds of {probe_failures} (--probe-failures)."
            ));
        }
        let capacity = pods.and_then(|pods| pods.ceiling);
        Ok(Workload { pods, capacity, ..Workload::new(load, feeds, probes, self.delay) })
    }

    /// Makes the first feed the tasks' own, where it is.
    fn pods(
        &self,
        policy: &ServicePolicy,
        first: &mut Feed,
        settings: &Settings,
    ) -> Result<Option<PodModel>, Mismatch> {
        let can_be = first.metric().is_some() && matches!(first.shape, Shape::Total | Shape::Average);
        match self.metrics {
            Some(Reporting::PerTask) if !can_be => {
                return Err(Mismatch(
                    "--metrics per-task needs a check on a load, and not a queue or a schedule".into(),
                ));
            }
            Some(Reporting::PerTask) => {}
            None if can_be && first.is_cpu() => {}
            Some(Reporting::Shared) | None => return Ok(None),
        }
        first.shape = Shape::PerTask;
        let ceiling = settings.capacity.unwrap_or_else(|| first.usual_ceiling(policy));
        let (startup_load, probe_failures) = (self.startup_load * ceiling, self.probe_failures);
        Ok(Some(PodModel { ceiling: Some(ceiling), startup_load, probe_failures }))
    }
}

/// A sample every `interval`. Each is the mean since the one before, as a rate is.
pub(super) fn means(load: &LoadTrace, interval: Span) -> impl Iterator<Item = (Timestamp, f64)> {
    let (count, mut stretches) =
        ((load.end() - load.start()).micros() / interval.micros(), Stretches::new(load));
    (0..=count).map(move |index| {
        let time = load.start() + Span::from_micros(index * interval.micros());
        let (mut sum, mut seconds, mut mean) = (0.0, 0.0, load.samples[0].1);
        while let Some(stretch) = stretches.next_before(time) {
            (sum, seconds) = (sum + stretch.load * stretch.seconds(), seconds + stretch.seconds());
            mean = if seconds == stretch.seconds() { stretch.load } else { sum / seconds };
        }
        (time, mean)
    })
}

/// Often enough that no check goes blind between samples.
fn usual_interval(load: &LoadTrace, feeds: &[Feed]) -> Span {
    // Tasks' own use depends on the count, so it is news however coarse the trace is.
    let step = if feeds[0].shape == Shape::PerTask { USAGE_INTERVAL } else { load.step };
    let aggregations = feeds.iter().filter_map(|feed| feed.source.as_ref());
    let longest =
        aggregations.map(|(_, aggregation)| Span::from_micros(aggregation.stale_after.micros() / 2)).min();
    step.min(longest.unwrap_or(Span::minutes(1))).max(Span::seconds(1))
}
