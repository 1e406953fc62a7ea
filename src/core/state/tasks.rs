//! A target's tasks, with the totals that decisions read kept up to date.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::recent::StoppedNames;
use super::spans::RecentSpans;
use super::task::Task;
use crate::core::constraints::Constraints;
use crate::core::input::{TaskEvent, TaskState};
use crate::core::limits;
use crate::core::name::{Labels, Text};
use crate::core::time::{Span, Timestamp};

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

/// A task before and after an event. `before` is `None` for one that was not known.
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
#[serde(default)]
pub struct Tasks {
    pub(crate) counts: Counts,
    pub(crate) busy: u32,
    pub(crate) idle: u32,
    pub(crate) unready: u32,
    /// Live tasks by version.
    pub(crate) versions: BTreeMap<Text, u32>,
    /// When a rollout last started, or a task last appeared or changed state.
    pub(crate) progressed_at: Timestamp,
    pub(crate) known: BTreeMap<Text, Arc<Task>>,
    pub(crate) stopped: StoppedNames,
    pub(crate) startups: RecentSpans,
    pub(crate) newest: Newest,
}

/// What the task that last stated them asks of its node. The next ones are expected to ask the same.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Newest {
    pub requires: Option<Arc<Labels>>,
    pub constraints: Option<Arc<Constraints>>,
}

impl Newest {
    /// Also has like tasks share one copy of their constraints.
    fn follow(&mut self, before: Option<&Task>, task: &mut Task) {
        let is_restated = before.is_some_and(|before| {
            (&before.requires, &before.constraints) == (&task.requires, &task.constraints)
        });
        if is_restated
            || !task.is_live()
            || task.resources.is_none() && task.requires.is_none() && task.constraints.is_none()
        {
            return;
        }
        if self.constraints == task.constraints {
            task.constraints.clone_from(&self.constraints);
        }
        (self.requires, self.constraints) = (task.requires.clone(), task.constraints.clone());
    }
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

    /// Tasks that have been running, and are `starting` again.
    pub fn unready(&self) -> u32 {
        self.unready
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
        self.stopped.contains(name, now)
    }

    /// How long new tasks have lately taken to be running: the slower side of usual.
    pub fn learned_startup(&self) -> Option<Span> {
        /// A single start that took longer may have waited out an outage.
        const LONGEST_UNCONFIRMED: Span = Span::minutes(15);
        let longest = if self.startups.len() == 1 { LONGEST_UNCONFIRMED } else { Span::LONGEST };
        self.startups.upper_quartile().map(|startup| startup.min(longest))
    }

    pub(super) fn known(&self) -> usize {
        self.known.len()
    }

    pub(super) fn remembered(&self) -> usize {
        self.known.len() + self.stopped.len()
    }

    /// `None` where the event changes nothing.
    pub(super) fn apply(
        &mut self,
        event: &TaskEvent,
        time: Timestamp,
        omitted_at: Timestamp,
        now: Timestamp,
    ) -> Option<TaskChange> {
        let before = self.known.get(&event.task).cloned();
        if before.is_none()
            && (self.has_stopped(&event.task, now) || self.stopped.may_have_forgotten(time, now))
        {
            return None;
        }
        let mut task = before.as_deref().cloned().unwrap_or_default();
        task.apply(event, time, omitted_at);
        self.newest.follow(before.as_deref(), &mut task);
        let changed = before.as_deref() != Some(&task);
        changed.then(|| self.record(TaskChange { name: event.task.clone(), before, after: task.into() }, now))
    }

    /// Takes out a task that an inventory at `time` did not list, unless it has had a state since.
    pub(super) fn omit(&mut self, name: &Text, time: Timestamp, now: Timestamp) -> Option<TaskChange> {
        let before = self.known.get(name).filter(|task| task.can_be_omitted(time))?.clone();
        let mut task = Task::clone(&before);
        task.enter(None, time);
        Some(self.record(TaskChange { name: name.clone(), before: Some(before), after: task.into() }, now))
    }

    /// Takes in a task as it was known under another name, unless that is older news.
    pub(super) fn adopt(&mut self, name: &Text, task: &Arc<Task>, now: Timestamp) -> Option<TaskChange> {
        let before = self.known.get(name).cloned();
        let is_newer = match &before {
            Some(before) => task.state.is_some() && before.stated_at <= task.stated_at,
            None => !self.has_stopped(name, now),
        };
        is_newer.then(|| self.record(TaskChange { name: name.clone(), before, after: task.clone() }, now))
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
        let was_new = change.before.as_ref().is_some_and(|task| task.is_live() && task.ready_since.is_none());
        if was_new && after.is_running() && after.ready_since >= Some(after.appeared) {
            self.startups.push(after.since - after.appeared);
        }
        if after.state == Some(TaskState::Stopped) {
            self.known.remove(&change.name);
            self.stopped.insert(&change.name, now);
        } else {
            self.known.insert(change.name.clone(), after.clone());
        }
        change
    }

    pub(crate) fn tally(&mut self, task: &Task, sign: i32) {
        let add =
            |total: &mut u32, counts: bool| *total = total.saturating_add_signed(sign * i32::from(counts));
        add(&mut self.counts.pending, task.state == Some(TaskState::Pending));
        add(&mut self.counts.starting, task.state == Some(TaskState::Starting));
        add(&mut self.counts.running, task.is_running());
        add(&mut self.counts.stopping, task.state == Some(TaskState::Stopping));
        add(&mut self.unready, task.is_unready());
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
        self.stopped.tidy(now);
    }
}
