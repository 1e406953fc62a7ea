//! Tasks one by one, for a metric that each reports of itself, such as a pod's CPU. Ready tasks
//! share the load evenly. What they cannot carry is lost, and shows in no metric.

use crate::core::time::{Span, Timestamp};
use crate::simulate::draw;

/// How often a task's readiness is probed.
pub(crate) const PROBE_PERIOD: Span = Span::seconds(15);
/// Probes in a row that find the tasks saturated before any can fail.
const SATURATED_PROBES: u32 = 2;
/// How long a task that failed its probe takes no load.
const UNREADY_TIME: Span = Span::seconds(45);
/// What it then uses to work off its backlog, as a share of its ceiling.
const UNREADY_USE: f64 = 0.9;
/// How long a new task is Pending, and has no sample.
const PENDING_TIME: Span = Span::seconds(15);
/// For this long after it is first ready, a task still burns a share of its start-up load.
const WARMUP_TIME: Span = Span::seconds(45);
const WARMUP_SHARE: f64 = 1.0 / 3.0;

/// What a task burns while it starts, as a share of what it can carry.
pub(crate) const USUAL_STARTUP_LOAD: f64 = 0.6;
pub(crate) const USUAL_PROBE_FAILURES: f64 = 0.1;

/// In the unit of the first feed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PodModel {
    /// The most that a task can use, such as its CPU limit.
    pub ceiling: Option<f64>,
    /// What a task uses while it starts.
    pub startup_load: f64,
    /// The odds that a saturated task fails one probe.
    pub probe_failures: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pod {
    /// Rises with each new task.
    pub id: usize,
    pub born: Timestamp,
    /// When it is first ready.
    pub started: Timestamp,
    /// When it last became ready, or will next.
    pub ready_at: Timestamp,
    pub is_ready: bool,
}

impl Pod {
    pub(crate) fn is_pending(&self, now: Timestamp) -> bool {
        !self.is_ready && now < self.born + PENDING_TIME
    }

    fn is_warming(&self, now: Timestamp) -> bool {
        self.is_ready && now < self.started + WARMUP_TIME
    }
}

#[derive(Debug)]
pub(crate) struct Pods {
    /// Oldest first.
    pub list: Vec<Pod>,
    pub model: PodModel,
    /// Rises whenever a task may have come, gone or changed its readiness.
    pub revision: u64,
    /// When a task next becomes ready or warm.
    pub next_change: Timestamp,
    /// What the ready tasks burn on warming up, and so cannot spend on load.
    pub burnt: f64,
    made: usize,
    saturated_probes: u32,
}

impl Pods {
    /// The first `count` have been ready for long.
    pub(crate) fn new(count: u32, model: PodModel) -> Self {
        let long_ago = Timestamp::EPOCH;
        let old = |id| Pod { id, born: long_ago, started: long_ago, ready_at: long_ago, is_ready: true };
        let list: Vec<_> = (0..count as usize).map(old).collect();
        let next_change = Timestamp::NEVER;
        Self { made: list.len(), list, model, revision: 1, next_change, burnt: 0.0, saturated_probes: 0 }
    }

    /// Brings readiness up to `now`, and counts the ready tasks.
    pub(crate) fn refresh(&mut self, now: Timestamp) -> u32 {
        let (mut ready, mut warming) = (0, 0_u32);
        self.next_change = Timestamp::NEVER;
        for pod in &mut self.list {
            pod.is_ready = pod.ready_at <= now;
            ready += u32::from(pod.is_ready);
            warming += u32::from(pod.is_warming(now));
            let changes = [pod.ready_at, pod.started + WARMUP_TIME].into_iter().filter(|time| *time > now);
            self.next_change = changes.fold(self.next_change, Timestamp::min);
        }
        self.burnt = f64::from(warming) * self.model.startup_load * WARMUP_SHARE;
        self.revision += 1;
        ready
    }

    /// Unready tasks go first, and the newest of each kind, as a ReplicaSet chooses.
    pub(crate) fn scale(&mut self, to: u32, startup: Span, now: Timestamp) {
        let mut excess = self.list.len().saturating_sub(to as usize);
        self.list.reverse();
        for ready in [false, true] {
            self.list.retain(|pod| {
                let goes = excess > 0 && pod.is_ready == ready;
                excess -= usize::from(goes);
                !goes
            });
        }
        self.list.reverse();
        while self.list.len() < to as usize {
            let started = now + startup;
            self.list.push(Pod { id: self.made, born: now, started, ready_at: started, is_ready: false });
            self.made += 1;
        }
    }

    pub(crate) fn has_probes(&self) -> bool {
        self.model.ceiling.is_some() && self.model.probe_failures > 0.0
    }

    /// One round of probes, with `load` on `ready` tasks. Says whether any failed.
    pub(crate) fn probe(&mut self, load: f64, ready: u32, now: Timestamp) -> bool {
        let is_saturated = self.model.ceiling.is_some_and(|ceiling| load > ceiling * f64::from(ready));
        self.saturated_probes = if is_saturated { self.saturated_probes + 1 } else { 0 };
        if self.saturated_probes < SATURATED_PROBES {
            return false;
        }
        let mut any_failed = false;
        for (rank, pod) in self.list.iter_mut().enumerate() {
            let has_suffered = pod.ready_at + PROBE_PERIOD < now;
            if has_suffered && draw::uniform(now.secs() as u64, rank as u64) < self.model.probe_failures {
                (pod.ready_at, any_failed) = (now + UNREADY_TIME, true);
            }
        }
        any_failed
    }

    /// Each task's id and its own use, where a ready one is offered `share` of the load.
    pub(crate) fn usage(&self, share: f64, now: Timestamp) -> Vec<(usize, f64)> {
        let PodModel { ceiling, startup_load, .. } = self.model;
        let usage = |pod: &Pod| match pod.is_ready {
            true if pod.is_warming(now) => share + startup_load * WARMUP_SHARE,
            true => share,
            false if now < pod.started => startup_load,
            false => ceiling.unwrap_or(share) * UNREADY_USE,
        };
        let mut samples = Vec::with_capacity(self.list.len());
        let measured = self.list.iter().filter(|pod| !pod.is_pending(now));
        samples.extend(measured.map(|pod| (pod.id, usage(pod).min(ceiling.unwrap_or(f64::MAX)))));
        samples
    }
}
