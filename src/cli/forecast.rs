//! `evenkeel forecast`: corrects what a target's forecasts have learned.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::flags::Past;
use super::output::{self, printable};
use super::overrides::Signature;
use super::{BadInput, runtime, sending};
use crate::core::input::{ForecastEvent, Forget, LoadHistory};
use crate::core::limits;
use crate::core::name::Name;
use crate::core::number::{Measure, counted};
use crate::core::time::{Span, Timestamp};
use crate::query::View;
use crate::trace::{self, LoadTrace};

/// A forecast has no shorter steps, so finer samples are sent by their peaks.
const FINEST: Span = Span::seconds(30);

/// Make a forecast forget a period, or give it history
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel forecast forget web --from 3h --until 1h --reason 'load test'
  evenkeel forecast learn web --metric rps --trace last-weeks.csv")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Replace the load of a period, such as an incident or a load test, with the usual load
    Forget {
        /// A service or a pool
        target: Name,
        /// When the period starts: a time, or how long ago
        #[arg(long, value_name = "TIME")]
        from: Past,
        /// When it ends, which may be in the future [default: now]
        #[arg(long, value_name = "TIME")]
        until: Option<Past>,
        /// Only this metric's forecast [default: all]
        #[arg(long, value_name = "NAME")]
        metric: Option<Name>,
        #[command(flatten)]
        signature: Signature,
    },
    /// Give a forecast the load from before its first sample. Apply the policy first
    Learn {
        /// A service
        target: Name,
        /// The metric that the check forecasts
        #[arg(long, value_name = "NAME")]
        metric: Name,
        /// The load over time, summed over its sources, in any format that `simulate` reads
        #[arg(long, value_name = "FILE")]
        trace: PathBuf,
        #[command(flatten)]
        signature: Signature,
        #[command(flatten)]
        reading: trace::Options,
    },
}

pub(crate) fn run(args: Args) -> Result<()> {
    let now = Timestamp::from(chrono::Utc::now());
    match args.action {
        Action::Forget { target, from, until, metric, signature } => {
            let (from, until) = (from.resolve(now), until.map_or(now, |until| until.resolve(now)));
            let done =
                format!("forgets the load from {} until {}", from.whole_seconds(), until.whole_seconds());
            let forget = Some(Forget { from, until: Some(until) });
            send(&target, ForecastEvent { metric, forget, ..ForecastEvent::default() }, signature, &done)
        }
        Action::Learn { target, metric, trace, signature, reading } => {
            let load = trace::read_load(&trace, &reading)?;
            if !load.dated && reading.start.is_none() {
                return Err(BadInput(format!("{} has no dates: give --start", trace.display())).into());
            }
            let history = evenly_spaced(&load, now).ok_or_else(|| {
                BadInput(format!("{} starts in the future, at {}", trace.display(), load.start()))
            })?;
            let unused = load.samples.iter().filter(|(time, _)| *time > now).count();
            if unused > 0 {
                output::warn(format!(
                    "{} of {} are dated in the future, and are left out: check --start and --timezone",
                    counted(unused as u64, "sample"),
                    trace.display()
                ));
            }
            let done =
                format!("learns {metric} from {} up to its own first sample", history.start.whole_seconds());
            let event =
                ForecastEvent { metric: Some(metric), history: Some(history), ..ForecastEvent::default() };
            send(&target, event, signature, &done)
        }
    }
}

/// The newest part of `load` up to `now` that fits in one event.
fn evenly_spaced(load: &LoadTrace, now: Timestamp) -> Option<LoadHistory> {
    let every = load.step.max(FINEST);
    let past = &load.samples[..load.samples.partition_point(|(time, _)| *time <= now)];
    let (end, _) = *past.last()?;
    let age = |time: Timestamp| ((end - time).secs_f64() / every.secs_f64()).round() as usize;
    let oldest = age(load.start()).min(limits::HISTORY_VALUES - 1);
    let mut values: Vec<Option<Measure>> = vec![None; oldest + 1];
    for (time, value) in past {
        if let Some(slot) = values.iter_mut().nth_back(age(*time)) {
            *slot = Some(Measure(slot.map_or(*value, |peak| peak.0.max(*value))));
        }
    }
    Some(LoadHistory { start: end - Span::from_micros(every.micros() * oldest as i64), every, values })
}

fn send(target: &Name, event: ForecastEvent, signature: Signature, done: &str) -> Result<()> {
    let event = ForecastEvent { by: signature.by(), reason: signature.reason, ..event };
    let (subject, sending) = (format!("forecast.{target}"), signature.sending);
    let event = sending::checked(&subject, serde_json::to_string(&event)?)?;
    runtime::block_on(async {
        let (bus, store) = (sending.bus().await?, sending.store().await);
        let store = store.inspect_err(|error| output::warn(format!("it is not confirmed: {error:#}"))).ok();
        if let Some(store) = &store
            && let Some(present) = View::of(store).await?.present_name(target).await?
        {
            return Err(BadInput(format!("{target} has been renamed to {present}")).into());
        }
        let logged = sending::send(&bus, store.as_ref(), &[event]).await?;
        if sending.json {
            return output::json(&json!({"target": target, "logged": logged}));
        }
        let line = match logged {
            true => format!("{target} {done}"),
            false => format!("Published to {}", bus.cluster.subject(&subject)),
        };
        Ok(writeln!(io::stdout(), "{}", printable(&line))?)
    })
}
