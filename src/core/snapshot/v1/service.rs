//! Format 1: tasks and metrics.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::Deserialize;

use super::{Recent, convert_all, recent_spans};
use crate::core::input::TaskState;
use crate::core::name::{Labels, Name, Text};
use crate::core::record::Direction;
use crate::core::resources::Resources;
use crate::core::state::precedence::Precedence;
use crate::core::state::{self as live, running, service, source, window};
use crate::core::time::{Span, Timestamp};

#[derive(Deserialize)]
pub(super) struct Tasks {
    pub progressed_at: Timestamp,
    pub known: BTreeMap<Text, Task>,
    pub stopped: Option<Recent>,
    pub startups: Vec<Span>,
}

impl From<Tasks> for live::Tasks {
    fn from(old: Tasks) -> Self {
        let mut tasks = Self {
            progressed_at: old.progressed_at,
            stopped: stopped_names(old.stopped),
            startups: recent_spans(old.startups),
            ..Self::default()
        };
        for (name, task) in old.known {
            let task = task.into();
            tasks.tally(&task, 1);
            tasks.known.insert(name, Arc::new(task));
        }
        tasks
    }
}

pub(super) fn stopped_names(old: Option<Recent>) -> live::StoppedNames {
    live::StoppedNames { names: old.map(|names| Box::new(names.into())), first_and_last: None }
}

#[derive(Deserialize)]
pub(super) struct Task {
    pub state: Option<TaskState>,
    pub since: Timestamp,
    pub appeared: Timestamp,
    pub time: Timestamp,
    pub heard: Timestamp,
    pub revision: Option<u64>,
    pub version: Option<Text>,
    pub busy: Option<bool>,
    pub busy_since: Timestamp,
    pub busy_time: Timestamp,
    pub pool: Option<Name>,
    pub node: Option<Text>,
    pub resources: Option<Resources>,
    pub requires: Option<Arc<Labels>>,
    pub spread: Option<bool>,
    pub duration: Option<Span>,
    pub movable: Option<bool>,
}

impl From<Task> for live::Task {
    fn from(old: Task) -> Self {
        Self {
            state: old.state,
            since: old.since,
            appeared: old.appeared,
            precedence: Precedence { time: old.time, revision: old.revision },
            heard: old.heard,
            ready_since: (old.state == Some(TaskState::Running)).then_some(old.since),
            has_settled: old.state == Some(TaskState::Running),
            version: old.version,
            busy: old.busy,
            busy_since: old.busy_since,
            busy_time: old.busy_time,
            pool: old.pool,
            node: old.node,
            resources: old.resources,
            requires: old.requires,
            spread: old.spread,
            duration: old.duration,
            movable: old.movable,
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Series {
    name: Name,
    keep: Span,
    last_seen: Option<Timestamp>,
    changed_at: Timestamp,
    sources: Vec<Source>,
    slots: BTreeMap<Text, usize>,
}

impl From<Series> for live::Series {
    fn from(old: Series) -> Self {
        Self {
            name: old.name,
            keep: old.keep,
            last_seen: old.last_seen,
            changed_at: old.changed_at,
            sources: convert_all(old.sources),
            slots: old.slots,
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
struct Source {
    name: Text,
    time: Timestamp,
    value: Option<f64>,
    window: Option<Window>,
}

impl From<Source> for source::Source {
    fn from(old: Source) -> Self {
        Self {
            name: old.name,
            time: old.time,
            value: old.value,
            window: old.window.map(|window| Box::new(window.into())),
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
struct Window {
    entries: Vec<Entry>,
    total: u128,
    peaks: VecDeque<(Timestamp, f64)>,
}

impl From<Window> for window::Window {
    fn from(old: Window) -> Self {
        Self { entries: convert_all(old.entries), total: old.total, peaks: old.peaks, ..Self::default() }
    }
}

#[derive(Deserialize)]
struct Entry {
    time: Timestamp,
    before: u128,
}

impl From<Entry> for window::Entry {
    fn from(old: Entry) -> Self {
        Self { time: old.time, before: old.before }
    }
}

#[derive(Deserialize)]
pub(super) struct RunningHistory {
    steps: Vec<Step>,
    sealed_at: Option<Timestamp>,
    pruned: bool,
}

impl From<RunningHistory> for running::RunningHistory {
    fn from(old: RunningHistory) -> Self {
        Self {
            steps: convert_all(old.steps),
            sealed_at: old.sealed_at,
            pruned: old.pruned,
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
struct Step {
    time: Timestamp,
    running: u32,
    cap: Option<u32>,
}

impl From<Step> for running::Step {
    fn from(old: Step) -> Self {
        Self { time: old.time, running: old.running, cap: old.cap, ..Self::default() }
    }
}

#[derive(Deserialize)]
pub(super) struct Pinned {
    metric: Name,
    value: f64,
    multiplier: u32,
    time: Timestamp,
}

impl From<Pinned> for service::Pinned {
    fn from(old: Pinned) -> Self {
        Self { metric: old.metric, value: old.value, multiplier: old.multiplier, time: old.time }
    }
}

#[derive(Deserialize)]
pub(super) struct Change {
    direction: Direction,
    time: Timestamp,
    reached_at: Option<Timestamp>,
}

impl From<Change> for service::Change {
    fn from(old: Change) -> Self {
        Self { direction: old.direction, time: old.time, reached_at: old.reached_at }
    }
}
