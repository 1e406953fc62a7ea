//! Nomad's jobs and allocations as tasks. There is no I/O here.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::json::{each, entries, text};
use super::placement::Placement;
use crate::connect::pools::few_labels;
use crate::connect::{legal_text, short_text};
use crate::core::input::{TaskEvent, TaskState};
use crate::core::name::Text;
use crate::core::time::Timestamp;

/// The parts of a job, outside its groups, whose change replaces or moves allocations.
const JOB_WIDE: [&str; 7] =
    ["Meta", "Constraints", "Affinities", "Spreads", "Datacenters", "NodePool", "Payload"];

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Allocation {
    #[serde(rename = "ID")]
    pub id: Text,
    #[serde(rename = "NodeID")]
    pub node: Text,
    pub task_group: String,
    pub job_version: u64,
    desired_status: String,
    client_status: String,
    deployment_status: Option<DeploymentStatus>,
    modify_index: u64,
    task_states: Option<BTreeMap<String, TaskStatus>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct TaskStatus {
    restarts: u64,
    /// Go's zero time if it never has.
    started_at: Option<chrono::DateTime<chrono::Utc>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DeploymentStatus {
    healthy: Option<bool>,
}

impl Allocation {
    fn statuses(&self) -> impl Iterator<Item = &TaskStatus> {
        self.task_states.iter().flat_map(BTreeMap::values)
    }

    /// When the last of its tasks started.
    fn started(&self) -> Option<Timestamp> {
        let latest = self.statuses().filter_map(|status| status.started_at).max()?;
        (latest.timestamp() > 0).then(|| latest.into())
    }

    fn has_restarted(&self) -> bool {
        self.started().is_some() && self.statuses().any(|status| status.restarts > 0)
    }

    pub(super) fn state(&self) -> TaskState {
        let is_unhealthy =
            self.deployment_status.as_ref().is_some_and(|status| status.healthy == Some(false));
        match (self.client_status.as_str(), self.desired_status.as_str()) {
            ("complete" | "failed" | "lost", _) => TaskState::Stopped,
            ("running", "run") if !is_unhealthy => TaskState::Running,
            ("running" | "pending", "run") => TaskState::Starting,
            // One on a disconnected client is `unknown`: it carries no load, and may yet return.
            _ => TaskState::Stopping,
        }
    }
}

/// One version of a job.
#[derive(Clone, Debug, Default)]
pub(super) struct Job {
    pub version: u64,
    pub modify_index: u64,
    pub is_stopped: bool,
    /// It runs on every node.
    pub is_system: bool,
    /// The job that dispatched it, or else its own name.
    pub family: String,
    pub groups: BTreeMap<String, Group>,
}

#[derive(Clone, Debug)]
pub(super) struct Group {
    pub count: u32,
    /// What all of its tasks have in common.
    task: TaskEvent,
    pub(super) placement: Placement,
    pub(super) is_cpu_capped: bool,
}

impl Job {
    pub(super) fn new(job: &Value) -> Self {
        let groups =
            each(&job["TaskGroups"]).map(|group| (text(&group["Name"]).to_owned(), Group::new(job, group)));
        Self {
            version: job["Version"].as_u64().unwrap_or_default(),
            modify_index: job["JobModifyIndex"].as_u64().unwrap_or_default(),
            is_stopped: job["Stop"] == true,
            is_system: is_system(job),
            family: Some(text(&job["ParentID"]))
                .filter(|id| !id.is_empty())
                .unwrap_or(text(&job["ID"]))
                .into(),
            groups: groups.collect(),
        }
    }
}

impl Group {
    fn new(job: &Value, group: &Value) -> Self {
        let placement = Placement::new(job, group);
        let duration =
            [group, job].iter().find_map(|holder| holder["Meta"]["evenkeel_duration"].as_str()?.parse().ok());
        let task = TaskEvent {
            version: Some(version(job, group)),
            resources: Some(placement.resources.clone()),
            requires: (!placement.requires.is_empty()).then(|| few_labels(&placement.requires, |_| true)),
            movable: Some(placement.pinned_by.is_none()),
            pinned_by: placement.pinned_by.clone(),
            daemon: is_system(job).then_some(true),
            duration,
            ..TaskEvent::default()
        };
        // CPU is a share that a task may exceed, unless it has whole cores or a hard limit.
        let is_capped = |task: &Value| {
            task["Resources"]["Cores"].as_u64() > Some(0) || task["Config"]["cpu_hard_limit"] == true
        };
        let mut lasting = each(&group["Tasks"])
            .filter(|task| task["Lifecycle"].is_null() || task["Lifecycle"]["Sidecar"] == true);
        Self {
            count: group["Count"].as_u64().unwrap_or_default() as u32,
            task,
            placement,
            is_cpu_capped: lasting.all(is_capped),
        }
    }
}

fn is_system(job: &Value) -> bool {
    matches!(text(&job["Type"]), "system" | "sysbatch")
}

/// Nomad makes a new job version for each change of count, and that is no rollout. So a version
/// here is a digest of what a group runs.
fn version(job: &Value, group: &Value) -> Text {
    let mut runs = json!([group, JOB_WIDE.map(|key| &job[key])]);
    (runs[0]["Count"], runs[0]["Scaling"]) = (Value::Null, Value::Null);
    runs.sort_all_objects();
    legal_text(&format!("{:08x}", xxh3_64(runs.to_string().as_bytes()) as u32))
}

/// All that is known of a job at one moment.
#[derive(Clone, Debug, Default)]
pub(super) struct JobState {
    pub job: Job,
    /// The earlier versions that allocations still run.
    pub earlier: HashMap<u64, Job>,
    /// Those that have not ended.
    pub allocations: Vec<Allocation>,
    /// By group. Work that Nomad cannot place has no allocation, so it is given names here.
    pub unplaced: BTreeMap<String, Vec<Text>>,
    /// By group, why the scheduler could not place that work.
    pub refusals: HashMap<String, Text>,
}

impl JobState {
    /// Keeps the names that are still needed. A name is never used again, as `stopped` is final.
    pub(super) fn set_unplaced(&mut self, queued: &HashMap<String, u32>, mut new_name: impl FnMut() -> Text) {
        self.unplaced.retain(|group, _| self.job.groups.contains_key(group));
        for (name, group) in &self.job.groups {
            let waiting = queued
                .get(name)
                .filter(|_| !self.job.is_stopped && !self.job.is_system)
                .map_or(0, |queued| group.count.min(*queued));
            self.unplaced.entry(name.clone()).or_default().resize_with(waiting as usize, &mut new_name);
        }
    }

    /// One that has no node is waiting for one.
    pub(super) fn tasks(&self) -> impl Iterator<Item = Task<'_>> {
        let placed = self.allocations.iter().filter_map(|allocation| {
            let job = self.earlier.get(&allocation.job_version).unwrap_or(&self.job);
            let (group, spec) = job.groups.get_key_value(&allocation.task_group)?;
            let state = allocation.state();
            let event = TaskEvent {
                task: allocation.id.clone(),
                state: Some(state),
                revision: Some(allocation.modify_index),
                node: Some(allocation.node.clone()),
                unready: (state == TaskState::Starting && allocation.has_restarted()).then_some(true),
                ready_since: allocation.started().filter(|_| state == TaskState::Running),
                ..spec.task.clone()
            };
            Some(Task { group, spec, event, has_process: allocation.client_status == "running" })
        });
        let waiting = self.job.groups.iter().flat_map(move |(group, spec)| {
            self.unplaced.get(group).into_iter().flatten().map(move |name| {
                let event = TaskEvent {
                    task: name.clone(),
                    state: Some(TaskState::Pending),
                    unschedulable: self.refusals.get(group).cloned(),
                    ..spec.task.clone()
                };
                Task { group, spec, event, has_process: false }
            })
        });
        placed.chain(waiting)
    }
}

/// An allocation, or work that has none yet.
pub(super) struct Task<'a> {
    pub(super) group: &'a str,
    /// Its group, in the version of the job that it runs.
    pub(super) spec: &'a Group,
    /// Without its constraints, which depend on its pool.
    pub(super) event: TaskEvent,
    pub(super) has_process: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub(super) struct JobId {
    #[serde(rename = "Namespace")]
    pub namespace: String,
    #[serde(rename = "ID")]
    pub id: String,
}

/// Why an evaluation could not place a group, from its `FailedTGAllocs`, as `nomad job status` would say.
pub(super) fn refusal(metrics: &Value) -> Text {
    let counted = |field: &'static str, verb: &'static str| {
        entries(&metrics[field]).map(move |(what, nodes)| format!("{what} {verb} {nodes} nodes"))
    };
    let quotas = each(&metrics["QuotaExhausted"]).map(|quota| format!("quota limit hit: {}", text(quota)));
    let causes = counted("ConstraintFiltered", "excludes")
        .chain(counted("DimensionExhausted", "is exhausted on"))
        .chain(quotas);
    let causes = causes.sorted().join("; ");
    short_text(if causes.is_empty() { "no node is eligible for evaluation" } else { &causes })
}
