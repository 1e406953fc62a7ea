//! A fresh Kubernetes with some Deployments, and one autoscaler in charge of them.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel::dev::{Server, start_postgres};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use crate::adapter::Adapter;
use crate::fleet::Fleet;
use crate::rigs::connect;
use crate::rigs::kubernetes::{DEPLOYMENTS, HPAS, Kubernetes, workload};
use crate::support::{Stack, until};

/// The replicas of each Deployment at first.
pub const START: u32 = 10;
/// How often the HPA looks, and so how often evenkeel is sent a sample.
const PERIOD: Duration = Duration::from_secs(15);
const PER_REPLICA: u32 = 100;
/// Pods show this much less than their count can bear, so that the noise of a rate adds no replica.
const SLACK: u32 = PER_REPLICA / 2;
/// Until a rate's range of a minute is full.
const WARM_UP: Duration = Duration::from_secs(75);
const RAISED: [&str; 3] =
    ["--kube-api-qps=2000", "--kube-api-burst=4000", "--concurrent-horizontal-pod-autoscaler-syncs=100"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Hpa,
    Evenkeel,
}

/// How much of a cluster there is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setup {
    /// No controller runs but the HPA's, and that with its limits raised.
    NoPods,
    /// Each side is handed its load directly.
    Pods,
    /// The pods show their load, and each side has its whole pipeline.
    ScrapedPods,
}

enum Scaler {
    Hpa(Adapter),
    /// `serve` and the connector.
    Evenkeel(Vec<Server>),
}

/// By Deployment, each change of `spec.replicas` as a watch saw it.
type History = Arc<Mutex<HashMap<String, Vec<(Instant, u32)>>>>;

pub struct Contest {
    pub names: Vec<String>,
    history: History,
    _watch: JoinSet<()>,
    scaler: Scaler,
    fleet: Option<Fleet>,
    cluster: Kubernetes,
    /// After the cluster, whose HPA asks it until the last.
    _prometheus: Option<Server>,
    stack: Stack,
}

impl Contest {
    pub async fn start(side: Side, deployments: usize, setup: Setup) -> Self {
        let (mut stack, has_pods) = (Stack::start().await, setup != Setup::NoPods);
        // The tests' Postgres does not sync, and this one must.
        let durable = stack.folder().join("durable");
        fs::create_dir(&durable).unwrap();
        stack.postgres = start_postgres(&durable, &[]).unwrap();
        stack.db = sqlx::PgPool::connect_lazy(stack.postgres.url()).unwrap();
        let flags = match has_pods {
            true => vec!["--controllers=horizontalpodautoscaling,deployment,replicaset"],
            false => [&["--controllers=horizontalpodautoscaling"][..], &RAISED].concat(),
        };
        let cluster = Kubernetes::with(stack.folder(), &flags).await;
        let (api, names) = (&cluster.api, Vec::from_iter((0..deployments).map(|n| format!("app-{n}"))));
        let create = async |name: &String| {
            api.post(DEPLOYMENTS, workload(name, START)).await;
            let path = format!("{DEPLOYMENTS}/{name}/status");
            if !has_pods {
                api.patch(&path, json!({"status": {"replicas": START}})).await;
            }
            until("its replicas", async || api.get(&path).await["status"]["replicas"] == START).await;
        };
        stream::iter(&names).for_each_concurrent(8, create).await;

        let history = History::default();
        // Without a version, the server may time out waiting for its cache to catch up with etcd.
        let watch = format!("{DEPLOYMENTS}?watch=1&resourceVersion=0");
        let reply = api.request(Method::GET, &watch).send().await.unwrap();
        let _watch = JoinSet::from_iter([record(reply, history.clone())]);
        let fleet = match setup {
            Setup::ScrapedPods => Some(Fleet::start(api, START * PER_REPLICA - SLACK).await),
            Setup::NoPods | Setup::Pods => None,
        };
        let _prometheus =
            fleet.as_ref().filter(|_| side == Side::Hpa).map(|fleet| fleet.prometheus(stack.folder()));
        let scaler = match side {
            Side::Hpa => {
                let url = _prometheus.as_ref().map(|server| server.url().to_owned());
                if url.is_some() {
                    tokio::time::sleep(WARM_UP).await;
                }
                Scaler::Hpa(Adapter::start(api, stack.folder(), url).await)
            }
            Side::Evenkeel => {
                let (serve, account) =
                    (stack.serve(&[]).await, cluster.admit_connector(&["watch", "scale"]).await);
                let targets: HashMap<_, _> =
                    names.iter().map(|name| (name, json!({"metrics": []}))).collect();
                let mut own =
                    vec![serve, connect(&stack, "kubernetes", json!({"targets": targets}), &account).await];
                if let Some(fleet) = &fleet {
                    own.push(connect(&stack, "pods", fleet.scrapes(), &account).await);
                }
                Scaler::Evenkeel(own)
            }
        };
        let contest = Self { names, history, _watch, scaler, fleet, _prometheus, cluster, stack };
        contest.take_charge().await;
        contest
    }

    async fn take_charge(&self) {
        // An HPA's phase is set by when it was made, and in a real cluster that is any time.
        self.over_a_period(async |name| {
            self.set_load(name, START).await;
            if let Scaler::Hpa(_) = self.scaler {
                let target = json!({"type": "AverageValue", "averageValue": PER_REPLICA.to_string()});
                let metrics = json!([{"type": "External", "external": {"metric": {"name": name}, "target": target}}]);
                let spec = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}, "maxReplicas": 1000, "metrics": metrics});
                self.cluster.api.post(HPAS, json!({"metadata": {"name": name}, "spec": spec})).await;
            } else {
                let policy = json!({"max": 1000, "checks": [{"total": {"metric": "load", "per_task": PER_REPLICA}}]});
                self.stack.publish(&format!("policy.{name}"), policy).await;
            }
        })
        .await;
        match &self.scaler {
            Scaler::Hpa(adapter) => {
                until("every HPA to look", async || self.names.iter().all(|name| adapter.reads(name) > 0))
                    .await
            }
            Scaler::Evenkeel(_) => {
                let steady = format!(
                    "SELECT count(*) = {} FROM evenkeel.targets WHERE reason = 'steady'",
                    self.names.len()
                );
                self.stack.until_sql(&steady).await;
            }
        }
        assert!(self.names.iter().all(|name| self.changes(name).is_empty()), "scaled before the step");
    }

    /// Calls `visit` once for each Deployment, in a random order, evenly over one period.
    pub async fn over_a_period(&self, mut visit: impl AsyncFnMut(&str)) {
        let mut order: Vec<_> = self.names.iter().collect();
        order.sort_by_cached_key(|_| uuid::Uuid::new_v4());
        let mut ticks = tokio::time::interval(PERIOD / order.len() as u32);
        for name in order {
            ticks.tick().await;
            visit(name).await;
        }
    }

    /// Makes the load that of this many replicas.
    pub async fn set_load(&self, name: &str, replicas: u32) {
        let load = replicas * PER_REPLICA;
        if let Some(fleet) = &self.fleet {
            return fleet.set(name, load - SLACK);
        }
        match &self.scaler {
            Scaler::Hpa(adapter) => adapter.set(name, load),
            Scaler::Evenkeel(_) => {
                self.stack
                    .client
                    .publish(format!("evenkeel.default.metric.{name}.load"), load.to_string().into())
                    .await
                    .unwrap();
            }
        }
    }

    pub fn changes(&self, name: &str) -> Vec<(Instant, u32)> {
        self.history.lock().get(name).map(|history| history[1..].to_vec()).unwrap_or_default()
    }

    /// When the Deployment got to at least this count, once it has.
    pub async fn reached(&self, name: &str, replicas: u32) -> Instant {
        let look = async || {
            self.changes(name).into_iter().find(|(_, count)| *count >= replicas).map(|(time, _)| time)
        };
        crate::support::eventually(&format!("{replicas} replicas of {name}"), look).await
    }

    /// CPU seconds so far: of the autoscaler's own processes, and of the API server with etcd.
    pub fn cpu(&self) -> [f64; 2] {
        let own = match &self.scaler {
            Scaler::Hpa(_) => vec![&self.cluster.controllers],
            Scaler::Evenkeel(own) => own.iter().chain([&self.stack.postgres, &self.stack.nats]).collect(),
        };
        [own, vec![&self.cluster.apiserver, &self.cluster.etcd]]
            .map(|servers| servers.into_iter().map(cpu_seconds).sum())
    }
}

async fn record(watch: reqwest::Response, history: History) {
    let mut lines = FramedRead::new(
        StreamReader::new(watch.bytes_stream().map_err(std::io::Error::other)),
        LinesCodec::new(),
    );
    while let Some(Ok(line)) = lines.next().await {
        let (now, event) = (Instant::now(), serde_json::from_str::<Value>(&line).unwrap());
        let (name, count) = (&event["object"]["metadata"]["name"], &event["object"]["spec"]["replicas"]);
        let (mut all, count) = (history.lock(), count.as_u64().expect(&line) as u32);
        let own = all.entry(name.as_str().unwrap().into()).or_default();
        if own.last().is_none_or(|(_, last)| *last != count) {
            own.push((now, count));
        }
    }
}

/// Of a server and its children, living or ended.
pub fn cpu_seconds(server: &Server) -> f64 {
    const TICKS_A_SECOND: f64 = 100.0;
    let pid = server.pid().unwrap().to_string();
    let stats = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| fs::read_to_string(entry.path().join("stat")).ok());
    let ticks = stats.filter_map(|stat| {
        let (own, fields) = (stat.split(' ').next()?, Vec::from_iter(stat.rsplit_once(") ")?.1.split(' ')));
        (own == pid || fields[1] == pid)
            .then(|| fields[11..15].iter().flat_map(|ticks| ticks.parse::<f64>()).sum::<f64>())
    });
    ticks.sum::<f64>() / TICKS_A_SECOND
}
