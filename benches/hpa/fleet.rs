//! Pods that show their load on `/metrics`, and the Prometheus that scrapes them for the HPA.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use evenkeel::dev::Server;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::contest::START;
use crate::rigs::kubernetes::Api;
use crate::rigs::pods::{PORT, address, run_pod};
use crate::rigs::prometheus::Prometheus;

/// What a Deployment is scaled on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    /// Requests in flight.
    Gauge,
    /// Requests a second.
    Counter,
}

impl Measure {
    /// Half of the Deployments have each.
    pub fn of(deployment: &str) -> Self {
        if deployment.ends_with(['0', '2', '4', '6', '8']) { Self::Gauge } else { Self::Counter }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Gauge => "requests_in_flight",
            Self::Counter => "requests_total",
        }
    }

    /// A minute is the shortest range that Prometheus's users are advised for a 15 s scrape.
    pub fn query(deployment: &str) -> String {
        match Self::of(deployment) {
            Self::Gauge => format!("sum(requests_in_flight{{app=\"{deployment}\"}})"),
            Self::Counter => format!("sum(rate(requests_total{{app=\"{deployment}\"}}[1m]))"),
        }
    }
}

/// Of each pod of one Deployment.
struct Load {
    level: f64,
    since: Instant,
    served_before: f64,
}

impl Load {
    fn served(&self) -> f64 {
        self.served_before + self.level * self.since.elapsed().as_secs_f64()
    }
}

/// The pods that there were at first. Later ones stay pending, so these bear all the load.
pub struct Fleet {
    loads: HashMap<String, Arc<Mutex<Load>>>,
    /// Prometheus's `static_configs`.
    targets: Vec<Value>,
    _pods: Vec<JoinSet<std::io::Result<()>>>,
}

impl Fleet {
    pub async fn start(api: &Api, load: u32) -> Self {
        let mut fleet = Self { loads: HashMap::new(), targets: Vec::new(), _pods: Vec::new() };
        for (pod, number) in api.pods().await.iter().zip(0..) {
            let app = pod["metadata"]["labels"]["app"].as_str().unwrap();
            let first =
                Load { level: f64::from(load) / f64::from(START), since: Instant::now(), served_before: 0.0 };
            let load = fleet.loads.entry(app.into()).or_insert(Arc::new(Mutex::new(first))).clone();
            let page = move || {
                let load = load.lock();
                format!("requests_in_flight {}\nrequests_total {}\n", load.level, load.served())
            };
            fleet._pods.push(run_pod(api, pod["metadata"]["name"].as_str().unwrap(), number, page).await);
            fleet.targets.push(
                json!({"targets": [SocketAddr::from((address(number), PORT))], "labels": {"app": app}}),
            );
        }
        fleet
    }

    pub fn set(&self, deployment: &str, total: u32) {
        let mut load = self.loads[deployment].lock();
        *load = Load {
            level: f64::from(total) / f64::from(START),
            since: Instant::now(),
            served_before: load.served(),
        };
    }

    /// The settings of `connect pods`, which are its defaults.
    pub fn scrapes(&self) -> Value {
        let scrape = |name: &String| {
            let metrics = json!([{"metric": "load", "name": Measure::of(name).name()}]);
            json!({"target": name, "namespace": "default", "selector": format!("app={name}"), "port": PORT, "metrics": metrics})
        };
        json!({"scrapes": Vec::from_iter(self.loads.keys().map(scrape))})
    }

    pub fn prometheus(&self, folder: &Path) -> Server {
        let jobs = json!([{"job_name": "pods", "static_configs": self.targets}]);
        Prometheus::launch(folder, json!({"global": {"scrape_interval": "15s"}, "scrape_configs": jobs}), &[])
    }
}
