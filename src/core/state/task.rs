//! One task, and how an event changes it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::precedence::{Precedence, merge};
use super::standing::Standing;
use crate::core::constraints::Constraints;
use crate::core::input::{TaskEvent, TaskState};
use crate::core::name::{Labels, Name, Text};
use crate::core::resources::Resources;
use crate::core::time::{Span, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    /// `None` where only `busy` has been heard, or an inventory left the task out.
    pub state: Option<TaskState>,
    /// When it entered that state.
    pub since: Timestamp,
    /// When it was first live.
    pub appeared: Timestamp,
    pub(crate) precedence: Precedence,
    /// The time of the newest event of any kind.
    pub heard: Timestamp,
    /// The time of the newest event that gave a state, whether or not it won.
    pub(crate) stated_at: Timestamp,
    /// When it was first running. `None` while it is new.
    pub ready_since: Option<Timestamp>,
    /// It has run for [`Self::SETTLING`] without a break and then left `running`, or was not seen to start.
    pub has_settled: bool,
    pub version: Option<Text>,
    pub busy: Option<bool>,
    /// When `busy` took its value.
    pub busy_since: Timestamp,
    pub(crate) busy_time: Timestamp,
    pub pool: Option<Name>,
    pub node: Option<Text>,
    pub resources: Option<Resources>,
    pub requires: Option<Arc<Labels>>,
    pub spread: Option<bool>,
    pub duration: Option<Span>,
    pub movable: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constraints: Option<Arc<Constraints>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) standing: Option<Arc<Standing>>,
}

impl Task {
    pub fn standing(&self) -> &Standing {
        self.standing.as_deref().unwrap_or(Standing::none())
    }

    /// A task that has run for this long is past its start-up, and is not in a crash loop.
    pub const SETTLING: Span = Span::minutes(2);

    pub fn is_live(&self) -> bool {
        self.state.is_some_and(TaskState::is_live)
    }

    pub fn is_running(&self) -> bool {
        self.state == Some(TaskState::Running)
    }

    /// Whether an inventory at `time` that leaves it out takes it out. A later `busy` does not keep
    /// it, since that would not bring it back if it came after the inventory.
    pub(super) fn can_be_omitted(&self, time: Timestamp) -> bool {
        self.state.is_some() && self.stated_at.max(self.precedence.time) < time
    }

    /// It has been running, and is `starting` again.
    pub fn is_unready(&self) -> bool {
        self.state == Some(TaskState::Starting) && self.ready_since.is_some()
    }

    /// Whether it takes a share of the load, or would if it were well.
    pub(super) fn is_serving(&self) -> bool {
        self.is_running() || self.is_unready() && self.has_settled
    }

    pub fn is_busy(&self) -> bool {
        self.is_live() && self.busy == Some(true)
    }

    /// Since when it has been running with nothing to do.
    pub fn idle_since(&self) -> Option<Timestamp> {
        (self.is_running() && self.busy == Some(false)).then(|| self.busy_since.max(self.since))
    }

    /// Takes in an event that was true at `time`. An inventory at `omitted_at` would have listed the
    /// task if it existed, so an older event does not bring it back.
    pub(super) fn apply(&mut self, event: &TaskEvent, time: Timestamp, omitted_at: Timestamp) {
        // It is first heard of, or its start may have gone unreported while its connector was away.
        let was_unseen = self.ready_since.is_none()
            && (self.state.is_none() || event.unready == Some(true) && self.since + Self::SETTLING <= time);
        self.heard = self.heard.max(time);
        if event.busy.is_some() && time >= self.busy_time {
            self.busy_time = time;
            if self.busy != event.busy {
                (self.busy, self.busy_since) = (event.busy, time);
            }
        }
        // For a task with no state, `since` is when it was left out, perhaps by a pool that it has left.
        let is_listed = self.state.is_some() || time >= omitted_at.max(self.since);
        if !is_listed {
            self.since = self.since.max(omitted_at);
        }
        let is_newest = self.precedence.yields_to(event.revision, time) && is_listed;
        if let Some(state) = event.state {
            self.stated_at = self.stated_at.max(time);
            // A stop is final, so it wins in whichever order it arrives.
            let has_won = is_newest || state == TaskState::Stopped;
            self.precedence.note(event.revision, time, has_won);
            if has_won {
                self.enter(Some(state), time);
            }
        }
        // Even a late event proves that the task has run.
        let has_run = match event.state {
            Some(TaskState::Running) => Some(time),
            Some(TaskState::Starting) if event.unready == Some(true) => Some(Timestamp::EPOCH),
            _ => None,
        };
        let stated = event.ready_since.map(|since| since.min(time));
        self.ready_since = self.ready_since.into_iter().chain(stated.or(has_run)).min();
        if was_unseen && has_run.is_some() {
            self.has_settled = stated.is_none_or(|since| since + Self::SETTLING <= time);
        }
        merge(&mut self.version, &event.version, is_newest);
        merge(&mut self.pool, &event.pool, is_newest);
        merge(&mut self.node, &event.node, is_newest);
        merge(&mut self.resources, &event.resources, is_newest);
        merge(&mut self.requires, &event.requires, is_newest);
        merge(&mut self.spread, &event.spread, is_newest);
        merge(&mut self.duration, &event.duration, is_newest);
        merge(&mut self.movable, &event.movable, is_newest);
        if self.constraints != event.constraints {
            merge(&mut self.constraints, &event.constraints, is_newest);
        }
        let standing = self.standing().after(event, is_newest);
        if standing != *self.standing() {
            self.standing = Some(standing.into());
        }
    }

    pub(super) fn enter(&mut self, state: Option<TaskState>, time: Timestamp) {
        if state != self.state {
            self.has_settled |= self.is_running() && self.since + Self::SETTLING <= time;
            self.since = self.since.max(time);
            if self.state.is_none() {
                self.appeared = self.since;
            }
            self.state = state;
        }
    }
}
