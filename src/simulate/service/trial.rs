//! Runs on a history that came from elsewhere than the log, in which each metric has its own load.

use serde_json::json;

use super::backtest::SATURATED;
use super::feeds::{self, Shape};
use super::meter::Meter;
use super::past::Past;
pub(crate) use super::peers::Peer;
use super::peers::{Aim, Goal};
use super::pods::{PodModel, USUAL_PROBE_FAILURES, USUAL_STARTUP_LOAD};
use super::run::{Probe, World};
use super::sampling::USAGE_INTERVAL;
pub(crate) use super::tuning::{rounded, with_forecast};
use super::{Workload, ours};
use crate::core::name::Name;
use crate::core::policy::{Check, ServicePolicy};
use crate::core::time::{Span, Timestamp};
use crate::simulate::period::Period;
use crate::simulate::report::{Counts, OURS, RECORDED, Run};
use crate::simulate::{Mismatch, Progress, Settings};
use crate::trace::LoadTrace;

/// How long a sample takes to reach any controller.
const DELAY: Span = Span::seconds(15);

/// One metric's history.
#[derive(Clone, Debug)]
pub(crate) struct Signal {
    pub metric: Name,
    /// Its total over all tasks.
    pub load: LoadTrace,
    /// Each task reports its own share.
    pub is_per_task: bool,
    /// What one task requests, and its limit, in the metric's unit.
    pub request: Option<f64>,
    pub ceiling: Option<f64>,
}

#[derive(Clone, Copy)]
pub(crate) struct Trial<'a> {
    /// The first is the load that tasks can be short of.
    pub signals: &'a [Signal],
    /// What really ran. A run starts from it.
    pub counts: &'a [Counts],
    pub capacity: f64,
    pub startup: Span,
    pub period: Period,
}

/// What `policy` asks one task to carry of `metric`.
pub(crate) fn target_of(policy: &ServicePolicy, metric: &Name) -> Option<f64> {
    let feeds = feeds::of(policy, &Settings::default(), 0.0);
    feeds.iter().find(|feed| feed.metric() == Some(metric)).map(|feed| feed.per_task)
}

impl Trial<'_> {
    /// What happened, measured as a run is.
    pub(crate) fn recorded(&self, policy: &ServicePolicy) -> Run {
        let world = self.world(policy, self.period.from, Span::LONGEST);
        let mut meter = Meter::new(&world);
        self.counts.iter().for_each(|counts| meter.count(*counts));
        let (score, course) = meter.finish();
        Run { name: RECORDED, model: false, setting: String::new(), score, course }
    }

    /// The share of the samples in which the tasks were at their ceiling, so that the true load is unknown.
    pub(crate) fn saturated(&self) -> f64 {
        let Signal { load, ceiling: Some(ceiling), .. } = &self.signals[0] else { return 0.0 };
        let is_saturated = |(time, load): &&(Timestamp, f64)| {
            let running = Past(self.counts).at(*time).map_or(0, |counts| counts.running);
            running > 0 && *load >= SATURATED * ceiling * f64::from(running)
        };
        load.samples.iter().filter(is_saturated).count() as f64 / load.samples.len() as f64
    }

    /// A model of `peer`, with the targets and schedules of `policy`, from the start of the history.
    pub(crate) fn run_peer(&self, peer: &Peer, policy: &ServicePolicy) -> Run {
        let world = self.world(policy, Timestamp::EPOCH, USAGE_INTERVAL);
        let Workload { feeds, load, .. } = &world.workload;
        let aims =
            feeds.iter().enumerate().map(|(index, feed)| Aim::new(feeds, index, feed.per_task)).collect();
        let schedules = policy.checks.iter().filter_map(|check| match check {
            Check::Schedule(schedule) => Some((**schedule).clone()),
            _ => None,
        });
        let mut model = peer.model(Goal::new(policy, aims, schedules.collect()), load.start());
        let (score, course) = world.run(model.as_mut(), &Progress::hidden());
        Run { name: peer.name(), model: true, setting: String::new(), score, course }
    }

    /// The real core from `start`, with a sample every `interval`.
    pub(crate) fn run_policy(
        &self,
        policy: &ServicePolicy,
        start: Timestamp,
        interval: Span,
    ) -> Result<Run, Mismatch> {
        let mut policy = policy.clone();
        // Samples are further apart here than a connector's, which must not make a check blind.
        for check in &mut policy.checks {
            if let Some((_, aggregation)) = check.signal() {
                let mut written = json!(check);
                written[check.kind()]["stale_after"] =
                    json!(aggregation.stale_after.max(interval + interval));
                *check = serde_json::from_value(written).map_err(|error| Mismatch(error.to_string()))?;
            }
        }
        let world = self.world(&policy, start, interval);
        let mut core = ours::Core::new(&policy, &[], &world);
        let (score, course) = world.run(&mut core, &Progress::hidden());
        core.finish()?;
        Ok(Run { name: OURS, model: false, setting: String::new(), score, course })
    }

    fn world(&self, policy: &ServicePolicy, start: Timestamp, interval: Span) -> World {
        let (first, all) = (&self.signals[0], feeds::of(policy, &Settings::default(), 0.0));
        let (mut feeds, mut cursors) = (Vec::new(), Vec::new());
        for signal in self.signals {
            if let Some(feed) = all.iter().find(|feed| feed.metric() == Some(&signal.metric)) {
                let shape = if signal.is_per_task { Shape::PerTask } else { feed.shape };
                feeds.push(feeds::Feed { shape, ..feed.clone() });
                cursors.push(&signal.load.samples[..]);
            }
        }
        let mut load = first.load.clone();
        load.samples.drain(..load.samples.partition_point(|(time, _)| *time <= start).saturating_sub(1));
        let (start, mut probes) = (load.start(), Vec::new());
        for time in std::iter::successors(Some(start), |time| Some(*time + interval))
            .take_while(|time| *time < self.period.to)
        {
            for (feed, samples) in cursors.iter_mut().enumerate() {
                // The load just before, so that no sample tells the future.
                while samples.get(1).is_some_and(|(next, _)| *next < time) {
                    *samples = &samples[1..];
                }
                probes.push(Probe { time, feed, total: samples[0].1 });
            }
        }
        let pods = self.signals.iter().any(|signal| signal.is_per_task).then_some(PodModel {
            ceiling: first.ceiling,
            startup_load: if first.is_per_task { USUAL_STARTUP_LOAD * self.capacity } else { 0.0 },
            probe_failures: USUAL_PROBE_FAILURES,
        });
        World {
            target: policy.service.clone(),
            workload: Workload { pods, ..Workload::new(load, feeds, probes, DELAY) },
            capacity: self.capacity,
            startup: self.startup,
            initial: Past(self.counts).at(start).map_or(policy.min(), |counts| counts.desired),
            is_queue: false,
            period: self.period,
        }
    }
}
