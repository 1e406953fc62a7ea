//! One target's tasks in a pool: how many there are, and how long they take.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::work::{self, Entry};
use crate::core::name::Text;
use crate::core::placement::{Shape, TaskKey};
use crate::core::record::pool::Class;
use crate::core::state::RecentSpans;
use crate::core::time::{Span, Timestamp};

/// One or two quick tasks may be chance.
const RUNS_TO_BELIEVE: usize = 3;
/// Beyond this many owners in a target, those that run nothing now are forgotten. Each Job is one.
const REMEMBERED_OWNERS: usize = 1_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Version {
    /// Live tasks by when they appeared.
    appeared: BTreeMap<Timestamp, u32>,
    /// Live tasks that are not pending.
    started: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Member {
    /// Live or stopping.
    pub known: u32,
    pub live: u32,
    /// Live tasks that name a node.
    pub on_nodes: u32,
    /// Live tasks with `spread`.
    pub spread: u32,
    /// Declared tasks with no node.
    pub waiting: BTreeMap<Shape, Arc<BTreeSet<TaskKey>>>,
    pub(crate) versions: BTreeMap<Text, Version>,
    /// By owner, or under the empty name for tasks that have none.
    pub(crate) runs: BTreeMap<Text, Runs>,
}

/// How long one owner's tasks run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Runs {
    /// Running tasks that are unmanaged, by when they started.
    pub started: BTreeMap<Timestamp, u32>,
    pub durations: RecentSpans,
    pub finished_at: Timestamp,
}

impl Runs {
    /// Quick tasks finish first, so the finished ones are not believed while more than their
    /// number have already run for twice as long.
    fn duration(&self, now: Timestamp) -> Option<Span> {
        let usual = self.durations.upper_quartile().filter(|_| self.durations.len() >= RUNS_TO_BELIEVE)?;
        let overrunning = self.started.range(..now - (usual + usual)).take(RecentSpans::KEPT + 1);
        (overrunning.map(|(_, count)| *count as usize).sum::<usize>() <= self.durations.len())
            .then_some(usual)
    }

    fn is_empty(&self) -> bool {
        self.started.is_empty() && self.durations.len() == 0
    }
}

pub(super) fn count_at<K: Ord + Clone>(counts: &mut BTreeMap<K, u32>, key: K, sign: i32) {
    let count = counts.entry(key.clone()).or_default();
    *count = count.saturating_add_signed(sign);
    if *count == 0 {
        counts.remove(&key);
    }
}

impl Member {
    pub(super) fn count(&mut self, key: &TaskKey, entry: &Entry, sign: i32) {
        let add =
            |total: &mut u32, counts: bool| *total = total.saturating_add_signed(sign * i32::from(counts));
        add(&mut self.known, true);
        let Some(work) = &entry.work else { return };
        add(&mut self.live, true);
        add(&mut self.on_nodes, entry.node.is_some());
        add(&mut self.spread, work.shape.spread.is_some());
        match (work.shape.class, work.started) {
            (Class::Declared, _) if entry.node.is_none() => {
                work::list(&mut self.waiting, &work.shape, key, sign)
            }
            (Class::Unmanaged, Some(started)) => {
                let owner = work.standing().owner.clone().unwrap_or_default();
                let runs = self.runs.entry(owner.clone()).or_default();
                count_at(&mut runs.started, started, sign);
                if runs.is_empty() {
                    self.runs.remove(&owner);
                }
            }
            _ => {}
        }
        if let Some((name, appeared)) = &entry.version {
            let version = self.versions.entry(name.clone()).or_default();
            count_at(&mut version.appeared, *appeared, sign);
            add(&mut version.started, !work.shape.is_pending);
            if version.appeared.is_empty() {
                self.versions.remove(name);
            }
        }
    }

    /// Whether every task of the version that appeared last is pending.
    pub(crate) fn new_version_is_pending(&self) -> bool {
        let versions =
            self.versions.values().map(|version| (version.appeared.keys().next(), version.started == 0));
        versions.max().is_some_and(|(_, is_pending)| is_pending)
    }

    pub(super) fn has_durations(&self) -> bool {
        self.runs.values().any(|runs| runs.durations.len() > 0)
    }

    pub(super) fn learn(&mut self, owner: Option<&Text>, span: Span, now: Timestamp) {
        let owner = owner.cloned().unwrap_or_default();
        let is_first = self.runs.get(&owner).is_none_or(|runs| runs.durations.len() == 0);
        if is_first && self.runs.len() > REMEMBERED_OWNERS {
            self.runs.retain(|_, runs| !runs.started.is_empty());
        }
        let runs = self.runs.entry(owner).or_default();
        runs.durations.push(span);
        runs.finished_at = now;
    }

    pub(super) fn forget_before(&mut self, time: Timestamp) {
        self.runs.retain(|_, runs| !runs.started.is_empty() || runs.finished_at > time);
    }

    /// How long the tasks of each owner run, where that is known.
    pub(crate) fn durations(&self, now: Timestamp) -> impl Iterator<Item = (&str, Span)> {
        self.runs.iter().filter_map(move |(owner, runs)| Some((owner.as_str(), runs.duration(now)?)))
    }
}
