//! The payload of a task event.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use crate::core::constraints::{Constraints, within_limit};
use crate::core::limits;
use crate::core::name::{Labels, Name, Text};
use crate::core::number::{Count, Measure};
use crate::core::problem::Problem;
use crate::core::resources::Resources;
use crate::core::time::{Span, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    Pending,
    Starting,
    Running,
    Stopping,
    Stopped,
}

impl TaskState {
    pub fn is_live(self) -> bool {
        self <= Self::Running
    }
}

/// `task.<target>`, or one task of an inventory.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskEvent {
    pub task: Text,
    pub state: Option<TaskState>,
    /// In a pool's inventory, the target that the task belongs to.
    pub target: Option<Name>,
    pub revision: Option<u64>,
    pub version: Option<Text>,
    pub busy: Option<bool>,
    /// With `starting`: it has been running before, though no event may have said so.
    pub unready: Option<bool>,
    /// When it was first running, where that may be before its first event.
    pub ready_since: Option<Timestamp>,
    pub pool: Option<Name>,
    pub node: Option<Text>,
    pub resources: Option<Resources>,
    pub requires: Option<Arc<Labels>>,
    pub spread: Option<bool>,
    #[serde(default, deserialize_with = "span_or_seconds")]
    pub duration: Option<Span>,
    pub movable: Option<bool>,
    /// Why `movable` is false, such as "local storage".
    pub pinned_by: Option<Text>,
    /// Replaces the earlier ones whole.
    pub constraints: Option<Arc<Constraints>>,
    /// What made it, such as a Job. Durations are learned, and daemons told apart, by this.
    pub owner: Option<Text>,
    /// Every node that meets its constraints gets one. It takes room, and goes with its node.
    pub daemon: Option<bool>,
    /// Its priority is so low that it orders no node and keeps none.
    pub expendable: Option<bool>,
    pub disruption_budgets: Option<Arc<[DisruptionBudget]>>,
    /// What a pending task waits for that no node would give it, such as a scheduling gate.
    /// This field and the next two go with `state`: an event with a state that omits one clears it.
    pub waits_for: Option<Text>,
    /// The node on which the scheduler is making room for a pending task.
    pub nominated: Option<Text>,
    /// The scheduler has tried a pending task and found no node: these are its words.
    #[serde(default, deserialize_with = "one_short_line")]
    pub unschedulable: Option<Text>,
    pub id: Option<Text>,
    pub time: Option<Timestamp>,
}

/// A limit on evictions that some tasks share. The newest `allows` that any of them states holds
/// for all, so a change needs only one event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DisruptionBudget {
    /// Unique in the pool.
    pub name: Text,
    /// How many of its tasks may be evicted now.
    pub allows: Count,
}

/// A scheduler's message may be of any length, and is not worth losing the event for.
fn one_short_line<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Text>, D::Error> {
    let line = Option::<String>::deserialize(from)?.map(|message| {
        let line = message.replace(char::is_control, " ");
        line[..line.floor_char_boundary(limits::TEXT_BYTES)].parse()
    });
    line.transpose().map_err(serde::de::Error::custom)
}

/// Programs, unlike people, mean seconds by a bare number.
fn span_or_seconds<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Span>, D::Error> {
    let span = match Option::<serde_json::Value>::deserialize(from)? {
        None => return Ok(None),
        Some(value) if value.is_number() => Measure::deserialize(value).map(|n| Span::from_secs_f64(n.0)),
        Some(value) => Span::deserialize(value),
    };
    span.map(|span| Some(span.min(Span::LONGEST))).map_err(serde::de::Error::custom)
}

impl TaskEvent {
    pub(super) fn validate(&self) -> Result<(), Problem> {
        Problem::unless(!self.task.is_empty(), "task", "is empty")?;
        Problem::unless(
            self.state.is_some() || self.busy.is_some(),
            "state",
            "is missing, and so is `busy`",
        )?;
        few_labels(self.requires.as_deref(), "requires")?;
        within_limit(self.disruption_budgets.as_deref().map_or(0, <[_]>::len), "disruption_budgets")?;
        let constraints = self.constraints.as_deref();
        constraints.map_or(Ok(()), Constraints::validate).map_err(|problem| problem.under("constraints"))
    }
}

pub(super) fn few_labels(labels: Option<&Labels>, field: &str) -> Result<(), Problem> {
    let few = labels.is_none_or(|labels| labels.len() <= limits::LIST);
    Problem::unless(few, field, format_args!("more than the limit of {} labels", limits::LIST))
}
