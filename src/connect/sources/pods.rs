//! Pods' own metrics, scraped with no Prometheus between. Each pod is a source.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::runtime::{WatchStreamExt, watcher};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::outlet::{Outlet, Reading};
use super::page::{Follower, Selector};
use super::plan::{Draft, digest};
use crate::connect::access::Access;
use crate::connect::http::{Endpoint, client};
use crate::connect::kubernetes::api::Api;
use crate::connect::kubernetes::pod::task_name;
use crate::connect::{now, one_line, poll};
use crate::core::name::{Name, Text};
use crate::core::time::Span;

/// The default period, while there are few pods.
const EVERY: Duration = Duration::from_secs(1);
/// With many, the default period is this for each, which keeps to 500 scrapes a second.
const EVERY_PER_POD: Duration = Duration::from_millis(2);
/// A watch is renewed this often, which is within the client's timeout for a read.
const WATCH_SECONDS: u32 = 60;
const TIMEOUT: Duration = Duration::from_secs(5);
/// How often pods that have gone are retired, and troubles are reported.
const SWEEP_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub every: Option<Span>,
    pub repeat: Option<Span>,
    pub scrapes: Vec<Scrape>,
}

#[derive(Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scrape {
    pub target: Name,
    /// Default: that of the kubeconfig's context, or the connector's own.
    pub namespace: Option<String>,
    /// A label selector, such as `app=web`.
    pub selector: String,
    /// A number, or the name of a container's port.
    #[schemars(with = "serde_json::Value", extend("type" = ["integer", "string"]))]
    pub port: IntOrString,
    /// Default: `/metrics`.
    pub path: Option<String>,
    #[serde(default)]
    pub access: Access,
    pub every: Option<Span>,
    pub metrics: Vec<Selector>,
}

/// What all scrapes share.
#[derive(Default)]
struct Cluster {
    client: OnceCell<kube::Client>,
    pods: AtomicU32,
}

impl Settings {
    pub(super) fn add_to(&self, plan: &mut Draft<'_>) -> Result<()> {
        for scrape in &self.scrapes {
            let Scrape { target, namespace, selector, port, path, access, metrics, .. } = scrape;
            let (topic, every) = (format!("the pods of {target}"), scrape.every.or(self.every));
            let scraper = Scraper::new(scrape.clone(), every, plan).with_context(|| topic.clone())?;
            let place = (namespace, selector, format!("{port:?}"), path, access);
            let digest = digest((&topic, place, metrics, every, self.repeat));
            plan.add(topic, target, self.repeat, digest, |outlet| Arc::new(scraper).run(outlet));
        }
        Ok(())
    }
}

struct Scraper {
    scrape: Scrape,
    selectors: Vec<Arc<Selector>>,
    every: Option<Duration>,
    cluster: Arc<Cluster>,
    /// For its client and credentials. Each request has a pod's address.
    endpoint: Arc<Endpoint>,
    /// Why a pod's last scrape failed.
    troubles: Mutex<BTreeMap<Text, String>>,
}

/// A pod that is being scraped, until this is dropped.
struct Followed {
    address: SocketAddr,
    cluster: Arc<Cluster>,
    _task: JoinSet<()>,
}

impl Drop for Followed {
    fn drop(&mut self) {
        self.cluster.pods.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Scraper {
    fn new(scrape: Scrape, every: Option<Span>, plan: &mut Draft<'_>) -> Result<Self> {
        ensure!(!scrape.metrics.is_empty(), "there is no metric: give `metrics`");
        ensure!(!scrape.selector.trim().is_empty(), "`selector` is empty, which would take every pod");
        ensure!(scrape.path.as_ref().is_none_or(|path| path.starts_with('/')), "`path` must start with /");
        if let IntOrString::Int(port) = scrape.port {
            ensure!((1..=i32::from(u16::MAX)).contains(&port), "{port} is not a port");
        }
        let scheme = if scrape.access.wants_tls()? { "https" } else { "http" };
        let endpoint = || Endpoint::with(client().no_proxy(), &format!("{scheme}://pod"), &scrape.access);
        Ok(Self {
            selectors: scrape.metrics.iter().cloned().map(Arc::new).collect(),
            every: every.map(poll::period).transpose()?,
            cluster: plan.shared((), || Ok(Cluster::default()))?,
            endpoint: plan.shared(&scrape.access, endpoint)?,
            troubles: Mutex::default(),
            scrape,
        })
    }

    async fn run(self: Arc<Self>, outlet: Outlet) {
        let mut sweeps = poll::ticks(Duration::ZERO, SWEEP_EVERY);
        let client = loop {
            sweeps.tick().await;
            let client =
                self.cluster.client.get_or_try_init(async || Api::infer().await.map(|api| api.client)).await;
            if let Some(client) = outlet.link.health.vital(&outlet.topic, client) {
                break client.clone();
            }
        };
        let namespace = self.scrape.namespace.clone().unwrap_or_else(|| client.default_namespace().into());
        let config = watcher::Config::default().labels(&self.scrape.selector).timeout(WATCH_SECONDS);
        let mut events =
            watcher(kube::Api::<Pod>::namespaced(client, &namespace), config).default_backoff().boxed();
        // `listed` holds the pods of a list that is under way, and is `None` between lists.
        let (mut pods, mut listed, mut failure) = (HashMap::new(), Some(HashSet::new()), None);
        loop {
            tokio::select! {
                Some(event) = events.next() => {
                    failure = event.as_ref().err().map(ToString::to_string);
                    match event {
                        Ok(watcher::Event::Init) => listed = Some(HashSet::new()),
                        Ok(watcher::Event::InitApply(pod) | watcher::Event::Apply(pod)) => {
                            listed.iter_mut().for_each(|listed| _ = listed.insert(task_name(&pod)));
                            self.follow(&pod, &mut pods, &outlet);
                        }
                        Ok(watcher::Event::Delete(pod)) => _ = pods.remove(&task_name(&pod)),
                        Ok(watcher::Event::InitDone) => {
                            let listed = listed.take().unwrap_or_default();
                            pods.retain(|name, _| listed.contains(name));
                        }
                        Err(_) => {}
                    }
                }
                _ = sweeps.tick() => {
                    if listed.is_none() {
                        let is_wanted = |metric: &Name| self.selectors.iter().any(|own| own.metric == *metric);
                        outlet.retain(|metric, source| pods.contains_key(source) && is_wanted(metric)).await;
                    }
                    if listed.is_none() || failure.is_some() {
                        outlet.note(self.trouble(&pods, failure.as_deref()));
                    }
                }
            }
        }
    }

    /// One line, however many pods are failing.
    fn trouble(&self, pods: &HashMap<Text, Option<Followed>>, watch_failure: Option<&str>) -> Result<()> {
        let mut troubles = self.troubles.lock();
        troubles.retain(|name, _| pods.contains_key(name));
        match (watch_failure, troubles.first_key_value()) {
            (Some(cause), _) => bail!("cannot watch them: {cause}"),
            (None, Some((name, cause))) => bail!("{}: {cause}", name.split('/').next().unwrap_or_default()),
            (None, None) if pods.is_empty() => bail!("no running pod matches the selector"),
            (None, None) => Ok(()),
        }
    }

    /// `None` for a pod that cannot be serving. One that is unready may be: its load is real.
    fn address(&self, pod: &Pod) -> Option<Result<SocketAddr>> {
        let status = pod.status.as_ref().filter(|status| status.phase.as_deref() == Some("Running"))?;
        let host: IpAddr =
            status.pod_ip.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none())?.parse().ok()?;
        let port = match &self.scrape.port {
            IntOrString::Int(port) => Ok(*port),
            IntOrString::String(name) => {
                let spec = pod.spec.as_ref()?;
                let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
                let mut ports = containers.flat_map(|container| container.ports.iter().flatten());
                let named =
                    ports.find(|port| port.name.as_ref() == Some(name)).map(|port| port.container_port);
                named.or(name.parse().ok()).with_context(|| format!("it has no port named {name}"))
            }
        };
        Some(port.and_then(|port| Ok(SocketAddr::new(host, port.try_into()?))))
    }

    fn follow(self: &Arc<Self>, pod: &Pod, pods: &mut HashMap<Text, Option<Followed>>, outlet: &Outlet) {
        let name = task_name(pod);
        match self.address(pod) {
            None => _ = pods.remove(&name),
            Some(Err(error)) => {
                self.troubles.lock().insert(name.clone(), one_line(&error));
                pods.insert(name, None);
            }
            Some(Ok(address)) if matches!(pods.get(&name), Some(Some(own)) if own.address == address) => {}
            Some(Ok(address)) => {
                self.cluster.pods.fetch_add(1, Ordering::Relaxed);
                let _task =
                    JoinSet::from_iter([self.clone().scrape_for_ever(name.clone(), address, outlet.clone())]);
                pods.insert(name, Some(Followed { address, cluster: self.cluster.clone(), _task }));
            }
        }
    }

    fn period(&self) -> Duration {
        self.every.unwrap_or_else(|| EVERY.max(EVERY_PER_POD * self.cluster.pods.load(Ordering::Relaxed)))
    }

    async fn scrape_for_ever(self: Arc<Self>, name: Text, address: SocketAddr, outlet: Outlet) {
        let (scheme, path) =
            (self.endpoint.url().scheme(), self.scrape.path.as_deref().unwrap_or("/metrics"));
        let endpoint = self.endpoint.at(&format!("{scheme}://{address}{path}"));
        let mut followers = Vec::from_iter(self.selectors.iter().cloned().map(Follower::new));
        // Each pod has its own place in the period.
        sleep(self.period().mul_f64(digest(&name) as f64 / u64::MAX as f64)).await;
        loop {
            let next = Instant::now() + self.period();
            let outcome = match &endpoint {
                Some(endpoint) => scrape(endpoint, &name, &mut followers, &outlet).await,
                None => Err(anyhow::anyhow!("`path` is not that of a URL")),
            };
            match outcome {
                Ok(()) => self.troubles.lock().remove(&name),
                Err(error) => self.troubles.lock().insert(name.clone(), one_line(&error)),
            };
            sleep_until(next).await;
        }
    }
}

/// A metric that is missing does not keep the pod's others from being published.
async fn scrape(endpoint: &Endpoint, name: &Text, followers: &mut [Follower], outlet: &Outlet) -> Result<()> {
    let request = endpoint.request(reqwest::Method::GET, &[]).header("Accept", "text/plain;version=0.0.4");
    let page = endpoint.fetch(request.timeout(TIMEOUT)).await?;
    let (page, time) = (str::from_utf8(&page).context("the page is not text")?, now());
    let (mut readings, mut outcome) = (Vec::new(), Ok(()));
    for follower in followers {
        match follower.read(page, time) {
            Ok(value) => {
                readings.extend(value.map(|value| Reading::new(&follower.selector.metric, name, value, time)))
            }
            Err(error) => outcome = Err(error),
        }
    }
    outlet.update(&readings).await.and(outcome)
}
