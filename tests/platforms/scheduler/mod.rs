//! Puts random pods and nodes before the real kube-scheduler and, through the connector's mapping,
//! before the predicate. For each pod they must name the same nodes.
//!
//! The scheduler shows its answer to an extender, which refuses every node. So no pod is bound, and
//! all are judged against the same cluster. `EVENKEEL_ROUNDS` asks for more clusters.

mod random;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use axum::Json;
use evenkeel::connect::kubernetes::{Facts, node_of};
use evenkeel::core::Engine;
use evenkeel::core::input::{Message, NodeEvent, TaskEvent};
use evenkeel::core::pool::{Nodes, Order, PendingTasks, Plugins};
use evenkeel::core::record::Record;
use evenkeel::core::time::{Span, Timestamp};
use serde_json::{Value, json};

use self::random::{NAMESPACES, NODES, Random, VOLUMES};
use crate::rigs::kubernetes::{Api, Kubernetes, condition};
use crate::support::until;

const ROUNDS: u64 = 3;
const RUNNING: usize = 30;
const PENDING: usize = 50;

/// By pod, the nodes that it may go on.
type Verdicts = Arc<Mutex<BTreeMap<String, BTreeSet<String>>>>;

/// One cluster's objects, as the API server returned them.
struct Objects {
    nodes: Vec<Value>,
    pods: Vec<Value>,
    others: Vec<Value>,
}

impl Objects {
    async fn create(api: &Api, seed: u64, namespaces: &[Value]) -> Self {
        let mut random = Random::new(seed);
        let mut objects = Self { nodes: Vec::new(), pods: Vec::new(), others: namespaces.to_vec() };
        for node in 0..NODES {
            objects.nodes.push(api.post("/api/v1/nodes", random.node(node)).await);
        }
        for (namespace, volume) in
            NAMESPACES.into_iter().flat_map(|name| (0..VOLUMES).map(move |at| (name, at)))
        {
            let (volume, claim) = random.volume(namespace, volume);
            objects.others.push(api.post("/api/v1/persistentvolumes", volume).await);
            objects.others.push(
                api.post(&format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims"), claim).await,
            );
        }
        for pod in 0..RUNNING + PENDING {
            let (namespace, pod) = random.pod(pod, pod < RUNNING);
            objects.pods.push(api.post(&format!("/api/v1/namespaces/{namespace}/pods"), pod).await);
        }
        objects
    }
}

async fn schedulers_verdicts(cluster: &Kubernetes) -> Verdicts {
    let verdicts = Verdicts::default();
    let seen = verdicts.clone();
    let refuse_all = move |Json(asked): Json<Value>| {
        let nodes = serde_json::from_value(asked["NodeNames"].clone()).unwrap();
        seen.lock().unwrap().insert(name_of(&asked["Pod"]), nodes);
        std::future::ready(Json(json!({"NodeNames": []})))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let extender =
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(refuse_all)).into_future());

    // Started afresh, it has read the whole cluster before it judges the first pod.
    let settings =
        json!({"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "2m"});
    let _scheduler = cluster.scheduler(json!({"extenders": [settings], "percentageOfNodesToScore": 100}));
    until("the scheduler to try every pod", async || {
        let pods = cluster.api.get("/api/v1/pods").await;
        let pods = pods["items"].as_array().into_iter().flatten();
        pods.filter(|pod| condition(pod, "PodScheduled")["reason"] == "Unschedulable").count() == PENDING
    })
    .await;
    extender.abort();
    verdicts
}

/// An order that notes which nodes accept each task, and places none.
struct Observer(Verdicts);

impl Order for Observer {
    fn reset(&mut self, need: &PendingTasks, nodes: &Nodes) {
        let accepting = (0..nodes.len()).filter(|node| nodes.accepts(*node, need));
        let accepting = accepting.map(|node| nodes.name(node).to_string()).collect();
        self.0.lock().unwrap().entry(need.example.task.to_string()).or_insert(accepting);
    }

    fn next(&mut self, _: &PendingTasks, _: &Nodes) -> Option<usize> {
        None
    }
}

fn predicates_verdicts(objects: &Objects, tasks: &[TaskEvent]) -> Verdicts {
    let verdicts = Verdicts::default();
    let seen = verdicts.clone();
    let plugins =
        Plugins { evaluator: None, order: Some(Arc::new(move || Box::new(Observer(seen.clone())))) };
    let mut engine = Engine::new().with_plugins("p".parse().unwrap(), plugins);
    let nodes = objects.nodes.iter().map(|node| node_of(&serde_json::from_value(node.clone()).unwrap()));
    let nodes: Vec<NodeEvent> = nodes.collect();
    let (now, mut log) = (Timestamp::from_micros(1_799_053_200_000_000), Vec::new());
    let policy = json!({"groups": [{"name": "all", "max": 0}]});
    for (subject, data) in [("policy.p", policy), ("inventory.p", json!({"nodes": nodes, "tasks": tasks}))] {
        engine.ingest(Message::new(subject, data.to_string(), now), &mut log);
    }
    assert!(!log.iter().any(|record| matches!(record, Record::Rejected(_))), "{log:?}");
    // By then no node is so new that it may still announce a device.
    engine.decide(now + Span::hours(1), &mut log);
    verdicts
}

fn name_of(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().into()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_predicate_agrees_with_the_scheduler() {
    let folder = tempfile::tempdir().unwrap();
    let cluster = Kubernetes::with(folder.path(), &["--controllers=deployment"]).await;
    let (api, mut namespaces) = (&cluster.api, Vec::new());
    for name in NAMESPACES {
        namespaces.push(
            api.post("/api/v1/namespaces", json!({"metadata": {"name": name, "labels": {"team": name}}}))
                .await,
        );
    }
    let rounds = std::env::var("EVENKEEL_ROUNDS").map_or(ROUNDS, |rounds| rounds.parse().unwrap());
    let (mut pairs, mut accepted, mut not_understood, mut disagreements) = (0, 0, 0, Vec::new());
    for seed in 0..rounds {
        let (objects, mut facts) = (Objects::create(api, seed, &namespaces).await, Facts::default());
        objects.others.iter().for_each(|object| facts.add(object.clone()).unwrap());
        let tasks =
            objects.pods.iter().map(|pod| facts.task_of(&serde_json::from_value(pod.clone()).unwrap()));
        let tasks: Vec<_> = tasks.map(|task| TaskEvent { target: "pods".parse().ok(), ..task }).collect();
        let (theirs, ours) = (schedulers_verdicts(&cluster).await, predicates_verdicts(&objects, &tasks));

        for (pod, task) in objects.pods.iter().zip(&tasks).skip(RUNNING) {
            if task.constraints.as_ref().is_some_and(|constraints| !constraints.unknown.is_empty()) {
                not_understood += 1;
                continue;
            }
            // The extender is not asked about a pod that no node suits.
            let theirs = theirs.lock().unwrap().remove(&name_of(pod)).unwrap_or_default();
            let ours = ours.lock().unwrap().remove(task.task.as_str());
            (pairs, accepted) = (pairs + NODES, accepted + theirs.len());
            if ours.as_ref() != Some(&theirs) {
                let (spec, task) = (&pod["spec"], json!(task));
                disagreements.push(format!(
                    "seed {seed}: the scheduler {theirs:?}, the predicate {ours:?}\n{spec}\n{task}"
                ));
            }
        }
        for namespace in NAMESPACES {
            api.delete(&format!("/api/v1/namespaces/{namespace}/pods")).await;
        }
        api.delete("/api/v1/nodes").await;
    }
    println!(
        "{pairs} pairs, of which the scheduler accepts {accepted}; {not_understood} pods not understood"
    );
    assert!(disagreements.is_empty(), "{} pods:\n{}", disagreements.len(), disagreements.join("\n\n"));
    assert!(
        (pairs / 10..pairs * 9 / 10).contains(&accepted),
        "the pods are too easy or too hard to tell anything"
    );
    assert_eq!(not_understood, 0, "every constraint here is one that the manual says is understood");
}
