//! The payloads of the input subjects. Producers written in Rust can serialise these.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use crate::core::limits;
use crate::core::name::{Labels, Name, Text};
use crate::core::number::{Count, Measure};
use crate::core::problem::Problem;
use crate::core::resources::Resources;
use crate::core::time::{Span, Timestamp};

/// `metric.<target>.<name>`.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub metric: Name,
    /// Empty where the producer named none.
    pub source: Text,
    /// `None` retires the source.
    pub value: Option<f64>,
    /// The payload holds only `value`, `source` and `time`, so the log need not keep its JSON.
    pub says_it_all: bool,
}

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
pub struct TaskNews {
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

impl TaskNews {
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

fn few_labels(labels: Option<&Labels>, field: &str) -> Result<(), Problem> {
    let few = labels.is_none_or(|labels| labels.len() <= limits::LIST);
    Problem::unless(few, field, format_args!("more than the limit of {} labels", limits::LIST))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Starting,
    Ready,
    Draining,
    Gone,
}

/// `node.<pool>`, or one node of an inventory.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeNews {
    pub node: Text,
    /// May be left out once the node is known.
    pub group: Option<Name>,
    pub state: NodeState,
    pub resources: Option<Resources>,
    pub labels: Option<Arc<Labels>>,
    pub revision: Option<u64>,
}

impl NodeNews {
    pub(super) fn validate(&self) -> Result<(), Problem> {
        Problem::unless(!self.node.is_empty(), "node", "is empty")?;
        few_labels(self.labels.as_deref(), "labels")
    }
}

/// `inventory.<target or pool>`: the whole truth at `time`, or one part of it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub tasks: Option<Vec<TaskNews>>,
    pub nodes: Option<Vec<NodeNews>>,
    pub snapshot: Option<Text>,
    /// Counted from 0 or from 1.
    pub part: Option<u32>,
    pub parts: Option<u32>,
    pub id: Option<Text>,
    pub time: Option<Timestamp>,
}

impl Inventory {
    pub(super) fn validate(&self) -> Result<(), Problem> {
        Problem::unless(
            self.tasks.is_some() || self.nodes.is_some(),
            "tasks",
            "is missing, and so is `nodes`",
        )?;
        match (self.part, self.parts) {
            (None, None | Some(1)) => {}
            (Some(part), Some(parts)) => {
                let limit = limits::INVENTORY_PARTS;
                Problem::unless((1..=limit).contains(&parts), "parts", format_args!("must be 1 to {limit}"))?;
                Problem::unless(part <= parts, "part", format_args!("{part} is beyond {parts} parts"))?;
                let joined = parts == 1 || self.snapshot.is_some() || self.time.is_some();
                Problem::unless(joined, "snapshot", "is needed to join the parts")?;
            }
            _ => return Err(Problem::new("`part` and `parts` go together")),
        }
        for (index, task) in self.tasks.iter().flatten().enumerate() {
            let usable = task.target.as_deref() != Some(Name::ALL);
            Problem::unless(task.state.is_some(), "state", "is missing")
                .and_then(|()| Problem::unless(usable, "target", "`_all` is reserved"))
                .and_then(|()| task.validate())
                .map_err(|problem| problem.under(index).under("tasks"))?;
        }
        let mut nodes = self.nodes.iter().flatten().enumerate();
        nodes.try_for_each(|(index, node)| {
            node.validate().map_err(|problem| problem.under(index).under("nodes"))
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportStatus {
    Applied,
    Failed,
    Observed,
}

/// `scaling.<target>`: the platform's answer to a command, or the count that it is set to.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlatformReport {
    pub status: ReportStatus,
    /// The `id` of the command that is answered.
    pub command: Option<Text>,
    /// The last generation handled. It also names the command in an answer without `command`.
    pub generation: Option<u64>,
    pub count: Option<Count>,
    pub error: Option<String>,
}

impl PlatformReport {
    pub(super) fn validate(&self) -> Result<(), Problem> {
        match self.status {
            ReportStatus::Observed => Problem::unless(self.count.is_some(), "count", "is missing"),
            _ => {
                let named = self.command.is_some() || self.generation.is_some();
                Problem::unless(named, "command", "is missing: give the id of the command that is answered")
            }
        }
    }
}

/// `override.<target>`: an operator's word, which outranks the policy.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Override {
    pub min: Option<Count>,
    pub max: Option<Count>,
    pub count: Option<Count>,
    /// `false` alone lifts the override like `null`, and can say who did it and why.
    pub pause: Option<bool>,
    #[serde(rename = "for")]
    pub lasts: Option<Span>,
    pub until: Option<Timestamp>,
    pub reason: Option<String>,
    pub by: Option<String>,
}

impl Override {
    pub fn pauses(&self) -> bool {
        self.pause == Some(true)
    }

    /// `None` where it only lifts the last one.
    pub(super) fn validated(self, target: &Name) -> Result<Option<Self>, Problem> {
        let sets_count = self.min.or(self.max).or(self.count).is_some();
        if target.as_str() == Name::ALL && sets_count {
            return Err(Problem::new("`_all` can only be paused"));
        }
        if let (Some(Count(min)), Some(Count(max))) = (self.min, self.max) {
            Problem::unless(min <= max, "min", format_args!("{min} is above max {max}"))?;
        }
        Problem::unless(
            self.lasts.is_none() || self.until.is_none(),
            "for",
            "and `until` cannot both be given",
        )?;
        match self.pause {
            None if !sets_count => Err(Problem::new("an override needs `min`, `max`, `count` or `pause`")),
            Some(false) if !sets_count => Ok(None),
            _ => Ok(Some(self)),
        }
    }
}
