//! One task, and which of two pieces of news about it wins.

use std::cmp::Ordering;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::core::input::{TaskEvent, TaskState};
use crate::core::name::{Labels, Name, Text};
use crate::core::resources::Resources;
use crate::core::time::{Span, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// `None` where only `busy` has been heard, or an inventory left the task out.
    pub state: Option<TaskState>,
    /// When it entered that state.
    pub since: Timestamp,
    /// When it was first live.
    pub appeared: Timestamp,
    /// The time of the news that the state comes from.
    time: Timestamp,
    /// The time of the newest news of any kind.
    pub heard: Timestamp,
    revision: Option<u64>,
    pub version: Option<Text>,
    pub busy: Option<bool>,
    /// When `busy` took its value.
    pub busy_since: Timestamp,
    busy_time: Timestamp,
    pub pool: Option<Name>,
    pub node: Option<Text>,
    pub resources: Option<Resources>,
    pub requires: Option<Arc<Labels>>,
    pub spread: Option<bool>,
    pub duration: Option<Span>,
    pub movable: Option<bool>,
}

impl Task {
    pub fn is_live(&self) -> bool {
        self.state.is_some_and(TaskState::is_live)
    }

    pub fn is_running(&self) -> bool {
        self.state == Some(TaskState::Running)
    }

    pub fn is_busy(&self) -> bool {
        self.is_live() && self.busy == Some(true)
    }

    /// Since when it has been running with nothing to do.
    pub fn idle_since(&self) -> Option<Timestamp> {
        (self.is_running() && self.busy == Some(false)).then(|| self.busy_since.max(self.since))
    }

    /// Takes in `news` that was true at `time`. An inventory at `omitted_at` would have listed the
    /// task if it existed, so older news does not bring it back.
    pub(super) fn hear(&mut self, news: &TaskEvent, time: Timestamp, omitted_at: Timestamp) {
        self.heard = self.heard.max(time);
        if news.busy.is_some() && time >= self.busy_time {
            self.busy_time = time;
            if self.busy != news.busy {
                (self.busy, self.busy_since) = (news.busy, time);
            }
        }
        let by_revision =
            news.revision.zip(self.revision).map_or(Ordering::Equal, |(new, old)| new.cmp(&old));
        let is_newest =
            by_revision.then(time.cmp(&self.time)).is_ge() && (self.state.is_some() || time >= omitted_at);
        // A stop is final, so it wins in whichever order it arrives.
        if let Some(state) = news.state.filter(|state| is_newest || *state == TaskState::Stopped) {
            self.time = self.time.max(time);
            self.enter(Some(state), time);
        }
        // Even from news that lost by its time, or it would win by its revision if it came again.
        self.revision = self.revision.max(news.state.and(news.revision));
        keep(&mut self.version, &news.version, is_newest);
        keep(&mut self.pool, &news.pool, is_newest);
        keep(&mut self.node, &news.node, is_newest);
        keep(&mut self.resources, &news.resources, is_newest);
        keep(&mut self.requires, &news.requires, is_newest);
        keep(&mut self.spread, &news.spread, is_newest);
        keep(&mut self.duration, &news.duration, is_newest);
        keep(&mut self.movable, &news.movable, is_newest);
    }

    pub(super) fn enter(&mut self, state: Option<TaskState>, time: Timestamp) {
        if state != self.state {
            self.since = self.since.max(time);
            if self.state.is_none() {
                self.appeared = self.since;
            }
            self.state = state;
        }
    }
}

/// Late news still fills in a field that nothing newer has stated.
fn keep<T: Clone>(field: &mut Option<T>, stated: &Option<T>, is_newest: bool) {
    if stated.is_some() && (is_newest || field.is_none()) {
        field.clone_from(stated);
    }
}
