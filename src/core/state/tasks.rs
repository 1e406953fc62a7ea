//! A target's tasks, with the totals that decisions read kept up to date.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::recent::Recent;
use super::task::Task;
use crate::core::input::{TaskEvent, TaskState};
use crate::core::limits;
use crate::core::name::Text;
use crate::core::time::{Span, Timestamp};

/// Start-up times remembered: enough to see past an outlier, few enough to follow a new release.
const STARTUPS: usize = 16;

/// How many tasks are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub pending: u32,
    pub starting: u32,
    pub running: u32,
    pub stopping: u32,
}

impl Counts {
    pub fn live(&self) -> u32 {
        self.pending + self.starting + self.running
    }
}

/// A task before and after some news. `before` is `None` for one that was not known.
#[derive(Clone, Debug)]
pub struct TaskChange {
    pub name: Text,
    pub before: Option<Arc<Task>>,
    pub after: Arc<Task>,
}

impl TaskChange {
    pub fn state_before(&self) -> Option<TaskState> {
        self.before.as_ref().and_then(|task| task.state)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tasks {
    counts: Counts,
    busy: u32,
    idle: u32,
    /// Live tasks by version.
    versions: BTreeMap<Text, u32>,
    /// When a rollout last started, or a task last appeared or changed state.
    progressed_at: Timestamp,
    known: BTreeMap<Text, Arc<Task>>,
    stopped: Option<Box<Recent>>,
    startups: VecDeque<Span>,
}

impl Tasks {
    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn busy(&self) -> u32 {
        self.busy
    }

    /// Running tasks that have said that they are not busy.
    pub fn idle(&self) -> u32 {
        self.idle
    }

    pub fn in_rollout(&self) -> bool {
        self.versions.len() > 1
    }

    pub fn versions(&self) -> impl Iterator<Item = (&Text, u32)> {
        self.versions.iter().map(|(version, live)| (version, *live))
    }

    pub fn progressed_at(&self) -> Timestamp {
        self.progressed_at
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Task>> {
        self.known.get(name)
    }

    /// In order of name, including those that are stopping or have no state.
    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Arc<Task>)> {
        self.known.iter()
    }

    pub fn has_stopped(&self, name: &str, now: Timestamp) -> bool {
        self.stopped.as_ref().is_some_and(|stopped| stopped.contains(xxh3_64(name.as_bytes()), now))
    }

    /// How long new tasks have lately taken to be running: the slower side of usual.
    pub fn learned_startup(&self) -> Option<Span> {
        let mut startups: smallvec::SmallVec<[Span; STARTUPS]> = self.startups.iter().copied().collect();
        startups.sort_unstable();
        startups.get(startups.len() * 3 / 4).copied()
    }

    pub(super) fn known(&self) -> usize {
        self.known.len()
    }

    pub(super) fn remembered(&self) -> usize {
        self.known.len() + self.stopped.as_ref().map_or(0, |stopped| stopped.len())
    }

    /// `None` where the news changes nothing.
    pub(super) fn hear(
        &mut self,
        news: &TaskEvent,
        time: Timestamp,
        omitted_at: Timestamp,
        now: Timestamp,
    ) -> Option<TaskChange> {
        let before = self.known.get(&news.task).cloned();
        if before.is_none() && self.has_stopped(&news.task, now) {
            return None;
        }
        let mut task = before.as_deref().cloned().unwrap_or_default();
        task.hear(news, time, omitted_at);
        let changed = before.as_deref() != Some(&task);
        changed.then(|| self.record(TaskChange { name: news.task.clone(), before, after: task.into() }, now))
    }

    /// Takes out a task that an inventory at `time` did not list, unless it was heard of since.
    pub(super) fn omit(&mut self, name: &Text, time: Timestamp, now: Timestamp) -> Option<TaskChange> {
        let before = self.known.get(name).filter(|task| task.state.is_some() && task.heard < time)?.clone();
        let mut task = Task::clone(&before);
        task.enter(None, time);
        Some(self.record(TaskChange { name: name.clone(), before: Some(before), after: task.into() }, now))
    }

    fn record(&mut self, change: TaskChange, now: Timestamp) -> TaskChange {
        let (was_rollout, after) = (self.in_rollout(), &change.after);
        if let Some(before) = &change.before {
            self.tally(before, -1);
        }
        self.tally(after, 1);
        if change.state_before() != after.state {
            self.progressed_at = self.progressed_at.max(after.since);
        }
        if self.in_rollout() && !was_rollout {
            self.progressed_at = self.progressed_at.max(after.heard);
        }
        if after.is_running()
            && matches!(change.state_before(), Some(TaskState::Pending | TaskState::Starting))
        {
            self.startups.truncate(STARTUPS - 1);
            self.startups.push_front(after.since - after.appeared);
        }
        if after.state == Some(TaskState::Stopped) {
            self.known.remove(&change.name);
            let (stopped, digest) = (self.stopped.get_or_insert_default(), xxh3_64(change.name.as_bytes()));
            stopped.insert(digest, now + limits::MEMORY, now, limits::STOPPED_PER_TARGET);
        } else {
            self.known.insert(change.name.clone(), after.clone());
        }
        change
    }

    fn tally(&mut self, task: &Task, sign: i32) {
        let add =
            |total: &mut u32, counts: bool| *total = total.saturating_add_signed(sign * i32::from(counts));
        add(&mut self.counts.pending, task.state == Some(TaskState::Pending));
        add(&mut self.counts.starting, task.state == Some(TaskState::Starting));
        add(&mut self.counts.running, task.is_running());
        add(&mut self.counts.stopping, task.state == Some(TaskState::Stopping));
        add(&mut self.busy, task.is_busy());
        add(&mut self.idle, task.idle_since().is_some());
        if let Some(version) = task.version.as_ref().filter(|_| task.is_live()) {
            let live = self.versions.entry(version.clone()).or_default();
            add(live, true);
            if *live == 0 {
                self.versions.remove(version);
            }
        }
    }

    /// Forgets the tasks that have been stopped or absent for [`limits::MEMORY`].
    pub(super) fn tidy(&mut self, now: Timestamp) {
        self.known
            .retain(|_, task| task.state.is_some() || now < task.heard.max(task.since) + limits::MEMORY);
        if let Some(stopped) = &mut self.stopped {
            stopped.forget(now, usize::MAX);
        }
        self.stopped.take_if(|stopped| stopped.is_empty());
    }
}
