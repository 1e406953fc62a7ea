//! The payload of a task event.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use crate::core::limits;
use crate::core::name::{Labels, Name, Text};
use crate::core::number::Measure;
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
    pub pool: Option<Name>,
    pub node: Option<Text>,
    pub resources: Option<Resources>,
    pub requires: Option<Arc<Labels>>,
    pub spread: Option<bool>,
    #[serde(default, deserialize_with = "span_or_seconds")]
    pub duration: Option<Span>,
    pub movable: Option<bool>,
    pub id: Option<Text>,
    pub time: Option<Timestamp>,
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
        few_labels(self.requires.as_deref(), "requires")
    }
}

pub(super) fn few_labels(labels: Option<&Labels>, field: &str) -> Result<(), Problem> {
    let few = labels.is_none_or(|labels| labels.len() <= limits::LIST);
    Problem::unless(few, field, format_args!("more than the limit of {} labels", limits::LIST))
}
