//! A metrics pipeline: how a trace becomes the samples that controllers hear.

use super::Workload;
use super::feeds::{self, Feed, Shape};
use super::meter::Stretches;
use super::run::Probe;
use crate::core::policy::ServicePolicy;
use crate::core::time::Span;
use crate::simulate::settings::{above_zero, some_time};
use crate::simulate::{Mismatch, Settings};
use crate::trace::LoadTrace;

/// Nine years of one metric at 15 seconds. A run keeps them in memory.
const MOST_SAMPLES: i64 = 20_000_000;
/// Peers poll, so their work grows with the trace's length and not with its samples.
const LONGEST_COMPARISON: Span = Span::hours(24 * 400);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "The platform")]
pub struct Sampling {
    /// How often metrics are measured [default: the trace's step, but at most half of stale_after]
    #[arg(long, value_name = "DURATION", value_parser = some_time)]
    pub interval: Option<Span>,
    /// The scrape delay: how long a measurement takes to reach the autoscaler
    #[arg(long, visible_alias = "scrape-delay", value_name = "DURATION", default_value = "15s")]
    pub delay: Span,
    /// Multiply the load, to bring it into the check's unit or to try out growth
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = above_zero)]
    pub scale: f64,
}

impl Sampling {
    pub(super) fn workload(
        &self,
        policy: &ServicePolicy,
        mut load: LoadTrace,
        settings: &Settings,
    ) -> Result<Workload, Mismatch> {
        load.samples.iter_mut().for_each(|(_, load)| *load *= self.scale);
        let feeds = feeds::of(policy, settings, load.peak());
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
        let (mut probes, mut stretches) = (Vec::new(), Stretches::new(&load));
        for time in (0..=count).map(|index| load.start() + Span::from_micros(index * interval.micros())) {
            // A sample is the mean since the one before, as a rate is.
            let (mut sum, mut seconds, mut mean) = (0.0, 0.0, load.samples[0].1);
            while let Some(stretch) = stretches.next_before(time) {
                (sum, seconds) = (sum + stretch.load * stretch.seconds(), seconds + stretch.seconds());
                mean = if seconds == stretch.seconds() { stretch.load } else { sum / seconds };
            }
            let probe =
                |(feed, each): (usize, &Feed)| Probe { time, feed, total: mean * (each.per_task / per_task) };
            probes.extend(feeds.iter().enumerate().map(probe));
        }

        let meaning = match (&feeds[0].source, feeds[0].shape) {
            (None, _) => "The policy reads no metric".into(),
            (Some(_), Shape::Backlog) => "The trace is taken as items arriving a second".into(),
            (Some((metric, _)), Shape::Average) => {
                format!("{metric} is the trace's load ÷ the running tasks")
            }
            (Some((metric, _)), _) => format!("{metric} is the trace's load"),
        };
        let others = if feeds.len() > 1 && feeds[0].shape != Shape::Backlog {
            ", and other metrics move with it"
        } else {
            ""
        };
        let pace = format!("Samples come every {interval} (--interval), {} late (--delay).", self.delay);
        load.notes.insert(0, format!("{meaning}{others}. {pace}"));
        Ok(Workload {
            shown_from: load.start(),
            load,
            feeds,
            probes,
            delay: self.delay,
            overrides: Vec::new(),
            startup: None,
            initial: None,
        })
    }
}

/// Often enough that no check goes blind between samples.
fn usual_interval(load: &LoadTrace, feeds: &[Feed]) -> Span {
    let aggregations = feeds.iter().filter_map(|feed| feed.source.as_ref());
    let longest =
        aggregations.map(|(_, aggregation)| Span::from_micros(aggregation.stale_after.micros() / 2)).min();
    load.step.min(longest.unwrap_or(Span::minutes(1))).max(Span::seconds(1))
}
