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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Version {
    /// Live tasks by when they appeared.
    appeared: BTreeMap<Timestamp, u32>,
    /// Live tasks that are not pending.
    started: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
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
    /// Running tasks that are unmanaged, by when they started.
    pub(crate) started: BTreeMap<Timestamp, u32>,
    pub(crate) durations: RecentSpans,
    pub finished_at: Timestamp,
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
            (Class::Unmanaged, Some(started)) => count_at(&mut self.started, started, sign),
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
    pub fn new_version_is_pending(&self) -> bool {
        let versions =
            self.versions.values().map(|version| (version.appeared.keys().next(), version.started == 0));
        versions.max().is_some_and(|(_, is_pending)| is_pending)
    }

    pub(super) fn has_durations(&self) -> bool {
        self.durations.upper_quartile().is_some()
    }

    pub(super) fn learn(&mut self, span: Span, now: Timestamp) {
        self.durations.push(span);
        self.finished_at = now;
    }

    /// How long its tasks run. Quick tasks finish first, so the finished ones are not believed
    /// while more than their number have already run for twice as long.
    pub fn duration(&self, now: Timestamp) -> Option<Span> {
        let usual = self.durations.upper_quartile()?;
        let overrunning = self.started.range(..now - (usual + usual)).take(RecentSpans::KEPT + 1);
        (overrunning.map(|(_, count)| *count as usize).sum::<usize>() <= self.durations.len())
            .then_some(usual)
    }
}
