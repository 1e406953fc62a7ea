//! Stand-ins for the cloud and the kubelets of each case's pool. They record harm and judge nothing else.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Query, State};
use parking_lot::{Mutex, MutexGuard};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::case::Case;
use crate::rigs::kubernetes::{Api, condition, timestamp, with_condition};

/// From an order to its node's registration, and from then until it is ready.
const REGISTERS_IN: Duration = Duration::from_secs(2);
const READY_IN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Ordered,
    Registered,
    Ready,
    Dead,
}

pub struct Machine {
    pub group: String,
    pub stage: Stage,
    next_stage_at: Instant,
}

/// Machines and nodes go by their short names, such as `std-1`.
#[derive(Default)]
pub struct Record {
    pub machines: BTreeMap<String, Machine>,
    pub launched: BTreeMap<String, usize>,
    pub nodes: BTreeMap<String, Value>,
    /// By UID.
    pub pods: BTreeMap<String, Value>,
    /// Pods that are being deleted or have been, by UID, with when that was first seen.
    pub departed: BTreeMap<String, (Value, Instant)>,
    pub uncordoned: Vec<String>,
    pub calls: Vec<String>,
    pub idle_calls: usize,
    pub harm: BTreeSet<String>,
}

pub struct Pool {
    pub case: Case,
    pub api: Api,
    record: Mutex<Record>,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn app(pod: &Value) -> &str {
    text(&pod["metadata"]["labels"]["app"])
}

pub fn is_leaving(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

pub fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True" && !is_leaving(object)
}

pub fn pod_path(pod: &Value) -> String {
    format!(
        "/api/v1/namespaces/{}/pods/{}",
        text(&pod["metadata"]["namespace"]),
        text(&pod["metadata"]["name"])
    )
}

impl Record {
    fn launch(&mut self, group: &str, within: Duration) {
        let serial = self.launched.entry(group.into()).or_default();
        *serial += 1;
        let machine =
            Machine { group: group.into(), stage: Stage::Ordered, next_stage_at: Instant::now() + within };
        self.machines.insert(format!("{group}-{serial}"), machine);
    }

    pub fn size(&self, groups: &[&str]) -> usize {
        self.machines.values().filter(|machine| groups.contains(&machine.group.as_str())).count()
    }

    pub fn pods_of<'a>(&'a self, workload: &'a str) -> impl Iterator<Item = &'a Value> {
        self.pods.values().filter(move |pod| app(pod) == workload && !is_leaving(pod))
    }
}

impl Pool {
    pub fn new(case: Case, api: Api) -> Self {
        let mut record = Record::default();
        for (name, group) in &case.groups {
            (0..group.nodes).for_each(|_| record.launch(name, Duration::ZERO));
        }
        Self { case, api, record: record.into() }
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock()
    }

    fn short<'a>(&self, node: &'a Value) -> &'a str {
        text(node).get(self.case.name.len() + 1..).unwrap_or_default()
    }

    /// Empty for a pod that has none.
    pub fn node_of<'a>(&self, pod: &'a Value) -> &'a str {
        self.short(&pod["spec"]["nodeName"])
    }

    pub fn node_path(&self, node: &str) -> String {
        format!("/api/v1/nodes/{}-{node}", self.case.name)
    }

    /// The pods that must go before a node can, read afresh.
    async fn residents(&self, node: &str) -> Vec<Value> {
        let path =
            format!("/api/v1/namespaces/{0}/pods?fieldSelector=spec.nodeName%3D{0}-{node}", self.case.name);
        let mut pods = self.api.get(&path).await["items"].as_array().unwrap().clone();
        pods.retain(|pod| pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet");
        pods
    }

    /// Deletes the machines that are named, and withdraws only those that are not ready yet.
    async fn resize(&self, group: &str, command: &Value) {
        let machines = command["machines"].as_array().unwrap().iter();
        let named: Vec<_> = machines.map(|machine| text(machine).trim_start_matches("cloud:///")).collect();
        let mut undrained = Vec::new();
        for node in &named {
            undrained.extend(self.residents(node).await.iter().map(|pod| (*node, app(pod).to_owned())));
        }
        let (mut record, to) = (self.record(), command["to"].as_u64().unwrap() as usize);
        let before = record.size(&[group]);
        for (node, app) in undrained {
            if record.machines.get(node).is_some_and(|machine| machine.stage != Stage::Dead) {
                record.harm.insert(format!("{node} was deleted under a pod of {app}"));
            }
        }
        record.machines.retain(|name, _| !named.contains(&name.as_str()));
        while record.size(&[group]) > to {
            let is_unfilled = |machine: &Machine| {
                machine.group == group && matches!(machine.stage, Stage::Ordered | Stage::Registered)
            };
            let Some(name) = record
                .machines
                .iter()
                .rfind(|(_, machine)| is_unfilled(machine))
                .map(|(name, _)| name.clone())
            else {
                record.harm.insert(format!("{group} was to shrink by more machines than were named"));
                break;
            };
            record.machines.remove(&name);
        }
        while command["direction"] == "up" && record.size(&[group]) < to {
            record.launch(group, REGISTERS_IN);
        }
        record.idle_calls += usize::from(record.size(&[group]) == before);
        record.calls.push(format!("{group} {before}->{to} {named:?}"));
    }

    pub async fn report(&self, node: &str, kind: &str, status: &str) {
        let path = self.node_path(node);
        let conditions = with_condition(&self.api.get(&path).await, kind, status);
        // Its machine may have been withdrawn just now.
        drop(
            self.api
                .call(Method::PATCH, &format!("{path}/status"), json!({"status": {"conditions": conditions}}))
                .await,
        );
    }

    /// The kubelets here send no heartbeats, so this also does what the node controller would on missing them.
    pub async fn kill(&self, node: &str) {
        self.record().machines.get_mut(node).unwrap().stage = Stage::Dead;
        self.report(node, "Ready", "Unknown").await;
        for pod in self.residents(node).await {
            let status = json!({"status": {"conditions": with_condition(&pod, "Ready", "False")}});
            drop(self.api.call(Method::PATCH, &format!("{}/status", pod_path(&pod)), status).await);
        }
    }

    /// Moves machines and pods on by a stage.
    async fn tick(&self, done: &mut HashSet<(String, Value)>) {
        let mut booted = Vec::new();
        for (name, machine) in
            self.record().machines.iter_mut().filter(|(_, machine)| machine.next_stage_at <= Instant::now())
        {
            machine.stage = match machine.stage {
                Stage::Ordered => Stage::Registered,
                Stage::Registered => Stage::Ready,
                Stage::Ready | Stage::Dead => continue,
            };
            machine.next_stage_at = Instant::now() + READY_IN;
            booted.push((name.clone(), machine.group.clone(), machine.stage));
        }
        for (name, group, stage) in booted {
            if stage == Stage::Ready {
                self.report(&name, "Ready", "True").await;
            } else {
                let mut node = self.case.node(&group, &name);
                node["status"]["conditions"] = with_condition(&node, "Ready", "False");
                self.api.post("/api/v1/nodes", node).await;
            }
        }
        let requests = self.kubelet_requests();
        for (method, path, body) in requests {
            // Each is made once. If it fails, the object has changed or gone, and the watch will show it.
            if done.insert((path.clone(), json!([body["metadata"], body["preconditions"]]))) {
                drop(self.api.call(method, &path, body).await);
            }
        }
    }

    fn kubelet_requests(&self) -> Vec<(Method, String, Value)> {
        let record = self.record();
        let orphans = record.nodes.keys().filter(|node| !record.machines.contains_key(*node));
        let mut requests: Vec<_> =
            orphans.map(|node| (Method::DELETE, self.node_path(node), Value::Null)).collect();
        for (uid, pod) in record.pods.iter().filter(|(_, pod)| !self.node_of(pod).is_empty()) {
            let stage = record.machines.get(self.node_of(pod)).map(|machine| machine.stage);
            let grace = Duration::from_secs(pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap());
            let has_stopped = record.departed.get(uid).is_some_and(|(_, since)| since.elapsed() >= grace);
            if stage.is_none() || has_stopped && stage != Some(Stage::Dead) {
                requests.push((
                    Method::DELETE,
                    pod_path(pod),
                    json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}),
                ));
            } else if pod["status"]["phase"] == "Pending" && !is_leaving(pod) && stage != Some(Stage::Dead) {
                let status = json!({"phase": "Running", "startTime": timestamp(), "conditions": with_condition(pod, "Ready", "True")});
                let patch = json!({"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status});
                requests.push((Method::PATCH, format!("{}/status", pod_path(pod)), patch));
            }
        }
        requests
    }

    fn see_node(&self, node: Value, is_deleted: bool) {
        let (name, mut record) = (self.short(&node["metadata"]["name"]).to_owned(), self.record());
        let was_cordoned =
            record.nodes.remove(&name).is_some_and(|known| known["spec"]["unschedulable"] == true);
        if !is_deleted {
            record
                .uncordoned
                .extend((was_cordoned && node["spec"]["unschedulable"] != true).then(|| name.clone()));
            record.nodes.insert(name, node);
        }
    }

    fn see_pod(&self, pod: Value, is_deleted: bool) {
        let (uid, mut record) = (text(&pod["metadata"]["uid"]).to_owned(), self.record());
        if is_deleted || is_leaving(&pod) {
            record.departed.entry(uid.clone()).or_insert((Value::Null, Instant::now())).0 = pod.clone();
        }
        record.pods.remove(&uid);
        record.pods.extend((!is_deleted).then_some((uid, pod)));
    }
}

pub type Pools = Arc<BTreeMap<String, Arc<Pool>>>;

/// Runs the cloud and the kubelets until the tasks are dropped. Gives the `webhook` that reaches the cloud.
pub async fn start(api: &Api, pools: &Pools) -> (Value, [JoinSet<()>; 3]) {
    let (for_nodes, for_pods, mut tasks) = (pools.clone(), pools.clone(), JoinSet::new());
    let nodes = api.watch("/api/v1/nodes", move |node, is_deleted| {
        let pool = &for_nodes[text(&node["metadata"]["labels"]["pool"])];
        pool.see_node(node, is_deleted);
    });
    let pods = api.watch("/api/v1/pods", move |pod, is_deleted| {
        let pool = &for_pods[text(&pod["metadata"]["namespace"])];
        pool.see_pod(pod, is_deleted);
    });
    for pool in pools.values().cloned() {
        tasks.spawn(async move {
            let mut done = HashSet::new();
            loop {
                pool.tick(&mut done).await;
                tokio::time::sleep(Duration::from_millis(400)).await;
            }
        });
    }
    let size = async |State(pools): State<Pools>, Query(query): Query<BTreeMap<String, String>>| {
        let (pool, group) = query["target"].split_once('/').unwrap();
        pools[pool].record().size(&[group]).to_string()
    };
    let resize = async |State(pools): State<Pools>, Json(command): Json<Value>| {
        let (pool, group) = text(&command["target"]).split_once('/').unwrap();
        pools[pool].resize(group, &command).await;
    };
    let router =
        axum::Router::new().route("/", axum::routing::get(size).post(resize)).with_state(pools.clone());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tasks.spawn(async { axum::serve(listener, router).await.unwrap() });
    (json!({"url": url, "observe": url}), [nodes, pods, tasks])
}
