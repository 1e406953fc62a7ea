//! What Nomad's jobs, allocations and nodes are in evenkeel's terms. There is no I/O here.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::connect::legal_text;
use crate::connect::pools::few_labels;
use crate::core::input::{NodeEvent, NodeState, TaskEvent, TaskState};
use crate::core::name::{Labels, Name, Text};
use crate::core::resources::Resources;

/// The parts of a job, outside its groups, whose change replaces or moves allocations.
const JOB_WIDE: [&str; 7] =
    ["Meta", "Constraints", "Affinities", "Spreads", "Datacenters", "NodePool", "Payload"];

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Allocation {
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
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DeploymentStatus {
    healthy: Option<bool>,
}

impl Allocation {
    pub fn state(&self) -> TaskState {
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
pub struct Job {
    pub version: u64,
    pub modify_index: u64,
    pub is_stopped: bool,
    /// It runs on every node, so it is what a group's `reserved` is for.
    pub is_system: bool,
    /// The job that dispatched it, or else its own name.
    pub family: String,
    pub groups: BTreeMap<String, Group>,
}

#[derive(Clone, Debug)]
pub struct Group {
    pub count: u32,
    /// What all of its tasks have in common.
    pub task: TaskEvent,
}

fn each(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Job {
    pub fn new(job: &Value) -> Self {
        let groups = each(&job["TaskGroups"]).map(|group| {
            let count = group["Count"].as_u64().unwrap_or_default() as u32;
            (text(&group["Name"]).to_owned(), Group { count, task: common_to_tasks(job, group) })
        });
        Self {
            version: job["Version"].as_u64().unwrap_or_default(),
            modify_index: job["JobModifyIndex"].as_u64().unwrap_or_default(),
            is_stopped: job["Stop"] == true,
            is_system: matches!(text(&job["Type"]), "system" | "sysbatch"),
            family: Some(text(&job["ParentID"]))
                .filter(|id| !id.is_empty())
                .unwrap_or(text(&job["ID"]))
                .into(),
            groups: groups.collect(),
        }
    }
}

fn common_to_tasks(job: &Value, group: &Value) -> TaskEvent {
    let tasks = each(&group["Tasks"]);
    let total = |key: &str| tasks.clone().filter_map(|task| task["Resources"][key].as_f64()).sum();
    let constraints =
        [job, group].into_iter().chain(tasks.clone()).flat_map(|holder| each(&holder["Constraints"]));
    let equalities =
        constraints.clone().filter(|constraint| matches!(text(&constraint["Operand"]), "=" | "==" | "is"));
    let required = equalities.filter_map(|constraint| {
        let label = text(&constraint["LTarget"]).strip_prefix("${")?.strip_suffix('}')?;
        (label.starts_with("meta.") || NODE_LABELS.iter().any(|(known, _)| *known == label))
            .then(|| (label, text(&constraint["RTarget"])))
    });
    let datacenters: Vec<_> = each(&job["Datacenters"]).map(text).collect();
    let datacenter =
        Some(datacenters).filter(|all| all.len() == 1 && !all[0].contains('*')).map(|all| all[0]);
    let pool = Some(text(&job["NodePool"])).filter(|pool| !matches!(*pool, "" | "all" | "default"));
    let implied = [datacenter.map(|name| ("node.datacenter", name)), pool.map(|name| ("node.pool", name))];
    let requires = labels(required.chain(implied.into_iter().flatten()));
    let is_spread =
        |constraint: &Value| constraint["Operand"] == "distinct_hosts" && constraint["RTarget"] != "false";
    let duration =
        [group, job].iter().find_map(|holder| holder["Meta"]["evenkeel_duration"].as_str()?.parse().ok());
    TaskEvent {
        version: Some(version(job, group)),
        resources: Some(resources(total("CPU"), total("MemoryMB"))),
        requires: (!requires.is_empty()).then(|| Arc::new(requires)),
        spread: constraints.into_iter().any(is_spread).then_some(true),
        movable: (job["Type"] == "batch").then_some(false),
        duration,
        ..TaskEvent::default()
    }
}

/// Nomad makes a new job version for each change of count, and that is no rollout. So a version
/// here is a digest of what a group runs.
fn version(job: &Value, group: &Value) -> Text {
    let mut runs = json!([group, JOB_WIDE.map(|key| &job[key])]);
    (runs[0]["Count"], runs[0]["Scaling"]) = (Value::Null, Value::Null);
    runs.sort_all_objects();
    legal_text(&format!("{:08x}", xxh3_64(runs.to_string().as_bytes()) as u32))
}

/// Nomad's `cpu` is in MHz.
fn resources(cpu: f64, memory: f64) -> Resources {
    [("cpu", cpu), ("memory", memory)]
        .into_iter()
        .map(|(name, amount)| (legal_text(name), amount.max(0.0)))
        .collect()
}

fn labels<K: AsRef<str>, V: AsRef<str>>(pairs: impl Iterator<Item = (K, V)>) -> Labels {
    pairs.map(|(key, value)| (legal_text(key.as_ref()), legal_text(value.as_ref()))).collect()
}

/// All that is known of a job at one moment.
#[derive(Clone, Debug, Default)]
pub struct JobState {
    pub job: Job,
    /// The earlier versions that allocations still run.
    pub earlier: HashMap<u64, Job>,
    /// Those that have not ended.
    pub allocations: Vec<Allocation>,
    /// By group. Work that Nomad cannot place has no allocation, so it is given names here.
    pub unplaced: BTreeMap<String, Vec<Text>>,
}

impl JobState {
    /// Keeps the names that are still needed. A name is never used again, as `stopped` is final.
    pub fn set_unplaced(&mut self, queued: &HashMap<String, u32>, mut new_name: impl FnMut() -> Text) {
        self.unplaced.retain(|group, _| self.job.groups.contains_key(group));
        for (name, group) in &self.job.groups {
            let waiting = queued
                .get(name)
                .filter(|_| !self.job.is_stopped)
                .map_or(0, |queued| group.count.min(*queued));
            self.unplaced.entry(name.clone()).or_default().resize_with(waiting as usize, &mut new_name);
        }
    }

    /// Each task with its group. One that has no node is waiting for one.
    pub fn tasks(&self) -> impl Iterator<Item = (&str, TaskEvent)> {
        let common = |job: &Job, group: &str| {
            job.groups.get(group).map(|group| group.task.clone()).unwrap_or_default()
        };
        let placed = self.allocations.iter().map(move |allocation| {
            let job = self.earlier.get(&allocation.job_version).unwrap_or(&self.job);
            let event = TaskEvent {
                task: allocation.id.clone(),
                state: Some(allocation.state()),
                revision: Some(allocation.modify_index),
                node: Some(allocation.node.clone()),
                ..common(job, &allocation.task_group)
            };
            (allocation.task_group.as_str(), event)
        });
        let waiting =
            self.unplaced.iter().flat_map(|(group, names)| names.iter().map(move |name| (group, name)));
        placed.chain(waiting.map(move |(group, name)| {
            (
                group.as_str(),
                TaskEvent { task: name.clone(), state: Some(TaskState::Pending), ..common(&self.job, group) },
            )
        }))
    }
}

/// Labels beside `meta.*`, named as a constraint names them, with the field that each comes from.
const NODE_LABELS: [(&str, &str); 3] =
    [("node.class", "NodeClass"), ("node.datacenter", "Datacenter"), ("node.pool", "NodePool")];

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub labels: Labels,
    event: NodeEvent,
}

impl Node {
    /// `None` for one that is down.
    pub fn new(node: &Value) -> Option<Self> {
        let is_leaving = !node["DrainStrategy"].is_null() || node["SchedulingEligibility"] == "ineligible";
        let state = match text(&node["Status"]) {
            "down" => return None,
            "ready" if !is_leaving => NodeState::Ready,
            "initializing" => NodeState::Starting,
            _ => NodeState::Draining,
        };
        let free = |kind: &str, key: &str| {
            let amount = |holder: &str| node[holder][kind][key].as_f64().unwrap_or_default();
            amount("NodeResources") - amount("ReservedResources")
        };
        let meta = node["Meta"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| (format!("meta.{key}"), text(value)));
        let labels = labels(meta.chain(NODE_LABELS.map(|(label, key)| (label.to_owned(), text(&node[key])))));
        let event = NodeEvent {
            resources: Some(resources(free("Cpu", "CpuShares"), free("Memory", "MemoryMB"))),
            labels: Some(few_labels(&labels)),
            revision: node["ModifyIndex"].as_u64(),
            ..NodeEvent::new(legal_text(text(&node["ID"])), state)
        };
        Some(Self { labels, event })
    }

    pub fn event(&self, group: Name) -> NodeEvent {
        NodeEvent { group: Some(group), ..self.event.clone() }
    }
}

/// What a cloud calls the node's machine: its instance where Nomad knows that, else its name.
pub fn machine(node: &Value) -> String {
    let known =
        ["unique.platform.aws.instance-id", "unique.platform.azure.name", "unique.platform.gce.hostname"];
    known.iter().find_map(|key| node["Attributes"][key].as_str()).unwrap_or(text(&node["Name"])).into()
}

/// What an event says has changed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changed {
    Job(JobId),
    Node(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct JobId {
    #[serde(rename = "Namespace")]
    pub namespace: String,
    #[serde(rename = "ID")]
    pub id: String,
}

/// From one line of the event stream. Allocations, deployments and evaluations count for their job.
pub fn changes(batch: &Value) -> impl Iterator<Item = Changed> {
    each(&batch["Events"]).filter_map(|event| {
        let (topic, key) = (text(&event["Topic"]), text(&event["Key"]));
        let id = match topic {
            "Node" => return Some(Changed::Node(key.into())),
            "Job" => key,
            _ => event["Payload"][topic]["JobID"].as_str()?,
        };
        Some(Changed::Job(JobId { namespace: text(&event["Namespace"]).into(), id: id.into() }))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(version: u64, count: u32, image: &str) -> Job {
        Job::new(&json!({
            "ID": "shop", "Type": "service", "Version": version, "Datacenters": ["east"], "NodePool": "default",
            "Constraints": [{"Operand": "distinct_hosts"}, {"LTarget": "${attr.kernel.name}", "Operand": "=", "RTarget": "linux"}],
            "TaskGroups": [{
                "Name": "web", "Count": count, "Scaling": {"ModifyIndex": version},
                "Constraints": [{"LTarget": "${meta.disk}", "Operand": "=", "RTarget": "ssd"}],
                "Tasks": [
                    {"Config": {"image": image}, "Resources": {"CPU": 200, "MemoryMB": 64}},
                    {"Resources": {"CPU": 50, "MemoryMB": 16}},
                ],
            }],
        }))
    }

    fn allocation(job_version: u64, desired: &str, client: &str) -> Allocation {
        let fields = json!({
            "ID": format!("a{job_version}"), "NodeID": "n", "TaskGroup": "web", "JobVersion": job_version,
            "DesiredStatus": desired, "ClientStatus": client, "ModifyIndex": 9,
        });
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn a_change_of_count_is_no_new_version_and_a_new_image_is() {
        let state = JobState {
            job: job(3, 5, "two"),
            earlier: [(1, job(1, 2, "one")), (2, job(2, 5, "one"))].into(),
            allocations: [1, 2, 3].map(|version| allocation(version, "run", "running")).into(),
            ..JobState::default()
        };
        let versions: Vec<_> = state.tasks().map(|(_, task)| task.version.unwrap()).collect();
        assert!(versions[0] == versions[1] && versions[1] != versions[2], "{versions:?}");
    }

    #[test]
    fn states_follow_both_statuses() {
        for (desired, client, state) in [
            ("run", "pending", TaskState::Starting),
            ("run", "running", TaskState::Running),
            ("stop", "running", TaskState::Stopping),
            ("run", "unknown", TaskState::Stopping),
            ("run", "failed", TaskState::Stopped),
            ("evict", "lost", TaskState::Stopped),
        ] {
            assert_eq!(allocation(1, desired, client).state(), state, "{desired} {client}");
        }
    }

    #[test]
    fn unplaced_work_is_pending_with_its_needs_under_names_that_are_never_reused() {
        let (mut state, mut serial) = (JobState { job: job(1, 5, "one"), ..JobState::default() }, 0..);
        for queued in [3, 1, 2] {
            state.set_unplaced(&[("web".into(), queued)].into(), || {
                legal_text(&serial.next().unwrap().to_string())
            });
        }
        let tasks: Vec<_> =
            state.tasks().map(|(_, task)| json!(TaskEvent { version: None, ..task })).collect();
        let expected = |name| {
            json!({"task": name, "state": "pending", "resources": {"cpu": 250.0, "memory": 80.0}, "spread": true,
                   "requires": {"meta.disk": "ssd", "node.datacenter": "east"}})
        };
        assert_eq!(tasks, [expected("0"), expected("3")]);
    }

    #[test]
    fn a_node_offers_what_it_has_not_reserved() {
        let mut node = json!({
            "ID": "n", "Status": "ready", "SchedulingEligibility": "ineligible", "NodeClass": "big", "Meta": {"disk": "ssd"},
            "NodeResources": {"Cpu": {"CpuShares": 4000}, "Memory": {"MemoryMB": 8192}},
            "ReservedResources": {"Cpu": {"CpuShares": 500}},
        });
        let Node { labels, event } = Node::new(&node).unwrap();
        assert_eq!((event.state, event.resources), (NodeState::Draining, Some(resources(3500.0, 8192.0))));
        assert_eq!((labels["meta.disk"].as_str(), labels["node.class"].as_str()), ("ssd", "big"));
        node["Status"] = json!("down");
        assert_eq!(Node::new(&node), None);
    }
}
