//! `connect placeholders`: low-priority pods that make another autoscaler add nodes ahead of demand.
//!
//! A set of them is a service like any other. Its count is the room to hold, and its metric `demand`
//! is the room that real pods take. The placeholders are the difference, so when the pods that were
//! foreseen come, they take the placeholders' room and no further node is ordered.

mod demand;
mod manifest;
mod watch;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use serde::Deserialize;

use self::manifest::{CLUSTER, Class, ROOM};
use self::watch::Watch;
use crate::connect::commands::{Commands, Missing, Order, Platform, Setting, Written};
use crate::connect::event::Event;
use crate::connect::kubernetes::api::{Api, Kind, NOT_FOUND, is_status};
use crate::connect::kubernetes::pod::PLACEHOLDER;
use crate::connect::link::Link;
use crate::connect::reload::Live;
use crate::connect::{now, poll};
use crate::core::constraints::Toleration;
use crate::core::name::{Labels, Name};
use crate::core::resources::Resources;
use crate::core::time::Span;

const EVERY: Span = Span::seconds(15);
const CLASS: &str = "evenkeel-placeholder";
const DEMAND: &str = "demand";
/// Counting looks at every pod, so changes are taken together.
const BETWEEN_COUNTS: Duration = Duration::from_millis(500);
/// A write that was under way can bring back a set that has just been deleted.
const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// The longest value of a label, less room for `placeholder-`.
const NAME_CHARS: usize = 50;

/// The section `placeholders`: a set for each target.
pub(crate) type Settings = BTreeMap<Name, SetSettings>;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SetSettings {
    /// What one placeholder requests.
    resources: Resources,
    /// The labels of the nodes to hold room on.
    #[serde(default)]
    nodes: Labels,
    #[serde(default)]
    tolerations: Vec<Toleration>,
    priority_class: Option<String>,
    image: Option<String>,
    every: Option<Span>,
}

struct Set {
    settings: SetSettings,
    every: Duration,
    /// It is locked throughout a write, so that an older size cannot overtake a newer.
    held: tokio::sync::Mutex<Held>,
}

#[derive(Default)]
struct Held {
    /// `None` until it has been read from the Deployment.
    room: Option<u32>,
    /// As last written.
    replicas: Option<u32>,
    class: Option<Class>,
}

pub(crate) struct Placeholders {
    watch: Arc<Watch>,
    /// evenkeel's name for the cluster, once NATS has been reached.
    cluster: Arc<OnceLock<String>>,
    sets: BTreeMap<Name, Set>,
}

impl Set {
    fn new(target: &Name, settings: SetSettings) -> Result<Self> {
        let is_legal = target.len() <= NAME_CHARS
            && target
                .split('-')
                .all(|word| !word.is_empty() && word.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9')));
        ensure!(
            is_legal,
            "its name must be up to {NAME_CHARS} small letters, digits and dashes, as it names a Deployment"
        );
        let is_sized =
            !settings.resources.is_empty() && settings.resources.iter().all(|(_, amount)| amount > 0.0);
        ensure!(is_sized, "`resources` must be above zero, such as {{cpu: 1000, memory: 2Gi}}");
        let every = poll::period(settings.every.unwrap_or(EVERY))?;
        Ok(Self { settings, every, held: tokio::sync::Mutex::default() })
    }
}

fn sets(settings: Settings) -> Result<BTreeMap<Name, Set>> {
    let sets = settings.into_iter().map(|(target, settings)| {
        let set = Set::new(&target, settings).with_context(|| format!("placeholders {target}"))?;
        Ok((target, set))
    });
    sets.collect()
}

impl Placeholders {
    /// With no set, it only deletes the placeholders that earlier settings left.
    pub(crate) async fn new(settings: Settings) -> Result<Self> {
        Ok(Self { sets: sets(settings)?, watch: Watch::new().await?.into(), cluster: Arc::default() })
    }

    /// The same under new settings.
    pub(crate) fn with(&self, settings: Settings) -> Result<Self> {
        Ok(Self { sets: sets(settings)?, watch: self.watch.clone(), cluster: self.cluster.clone() })
    }

    pub(crate) async fn run(live: Arc<Live<Self>>, link: Link) {
        let (first, mut changes) = (live.get(), live.changes());
        first.cluster.get_or_init(|| link.bus.cluster.as_str().into());
        let commands = Commands::start(link.clone(), live.clone());
        let keep_all = async {
            loop {
                let own = live.get();
                let kept =
                    join_all(own.sets.iter().map(|(target, set)| own.keep(target, set, &link, &commands)));
                tokio::select! {
                    _ = async { tokio::join!(kept, own.sweep(&link)) } => {}
                    _ = changes.changed() => commands.settings_changed(),
                }
            }
        };
        tokio::join!(first.watch.run(&link), keep_all);
    }

    fn api(&self) -> &Api {
        &self.watch.api
    }

    fn cluster(&self) -> &str {
        self.cluster.get().map_or("", String::as_str)
    }

    fn deployments(&self) -> kube::Api<DynamicObject> {
        self.api().objects(&Kind::of::<Deployment>(), Some(self.api().namespace()))
    }

    /// The Deployments of this cluster's placeholders, by name.
    async fn existing(&self) -> Result<BTreeMap<String, ObjectMeta>> {
        let own = ListParams::default().labels(&format!("{PLACEHOLDER},{CLUSTER}={}", self.cluster()));
        let found = self.api().call(self.deployments().list(&own)).await?.into_iter();
        Ok(found.filter_map(|found| Some((found.metadata.name.clone()?, found.metadata))).collect())
    }

    /// Keeps deleting the sets that are no longer in the settings.
    async fn sweep(&self, link: &Link) {
        let (mut ticks, delete) = (poll::ticks(Duration::ZERO, SWEEP_EVERY), DeleteParams::background());
        let sweep_once = async || {
            for name in self.existing().await?.into_keys() {
                if self.sets.keys().all(|target| manifest::name(target) != name) {
                    self.api().call(self.deployments().delete(&name, &delete)).await?;
                    tracing::info!("the Deployment {name} is deleted, as the settings no longer have it");
                }
            }
            Ok(())
        };
        loop {
            ticks.tick().await;
            link.health.note("deleting earlier placeholders", sweep_once().await);
        }
    }

    /// Resizes a set as pods come and go, and publishes its demand at a steady pace.
    async fn keep(&self, target: &Name, set: &Set, link: &Link, commands: &Arc<Commands<Live<Self>>>) {
        let (mut ticks, mut changes) =
            (poll::ticks(Duration::ZERO, set.every), self.watch.changed.subscribe());
        let topic = format!("the placeholders {target}");
        loop {
            let is_tick = tokio::select! { _ = ticks.tick() => true, _ = changes.changed() => false };
            let mut room = None;
            if is_tick {
                // While evenkeel is away, its last count stands.
                let policies = link.bus.metrics_read(std::slice::from_ref(target)).await;
                room = policies.is_ok_and(|policies| policies.is_empty()).then_some(0);
                // The class is read and the Deployment written afresh, in case someone has changed either.
                let mut held = set.held.lock().await;
                (held.class, held.replicas) = (None, None);
            }
            let demand = link.health.note(&topic, self.hold(target, set, room).await).flatten();
            if is_tick {
                commands.look_at(target);
                link.publish(demand.map(|demand| Event::sample(target, DEMAND, None, demand.into(), now())))
                    .await;
            }
            tokio::time::sleep(BETWEEN_COUNTS).await;
        }
    }

    async fn class(&self, set: &Set) -> Result<Class> {
        let name = set.settings.priority_class.as_deref().unwrap_or(CLASS);
        let found: PriorityClass = match self.api().get(&Kind::of::<PriorityClass>(), None, name).await {
            Err(error) if is_status(&error, NOT_FOUND) => {
                Err(Missing(format!("the PriorityClass {name} does not exist")))?
            }
            other => other?.try_parse()?,
        };
        let (uid, priority) = (found.metadata.uid.unwrap_or_default(), found.value.unwrap_or(0));
        ensure!(
            priority < 0,
            Missing(format!(
                "the PriorityClass {name} must be below 0, or pods could not evict placeholders"
            ))
        );
        Ok(Class { name: name.into(), uid, priority })
    }

    /// The room and the class, each read if it is not known.
    async fn recall(&self, target: &Name, set: &Set, held: &mut Held) -> Result<(u32, Class)> {
        let class = match held.class.clone() {
            Some(known) => known,
            None => held.class.insert(self.class(set).await?).clone(),
        };
        if held.room.is_none() {
            let found = self.existing().await?.remove(&manifest::name(target));
            held.room = found.and_then(|found| found.annotations?.get(ROOM)?.parse().ok());
        }
        Ok((*held.room.get_or_insert(0), class))
    }

    /// Makes the placeholders fill what the pods leave of the room, which `new_room` replaces. Gives the
    /// demand, or `None` with nothing done while the pods and nodes are not all known.
    async fn hold(&self, target: &Name, set: &Set, new_room: Option<u32>) -> Result<Option<u32>> {
        let mut held = set.held.lock().await;
        let (room, class) = self.recall(target, set, &mut held).await?;
        let Some(demand) = self.watch.cluster.lock().demand(&set.settings, class.priority) else {
            return Ok(None);
        };
        let room = new_room.unwrap_or(room);
        let replicas = room.saturating_sub(demand);
        if (held.room, held.replicas) != (Some(room), Some(replicas)) {
            let manifest =
                manifest::deployment(self.cluster(), target, &set.settings, &class, room, replicas);
            let (name, how) = (manifest::name(target), PatchParams::apply("evenkeel").force());
            self.api().call(self.deployments().patch(&name, &how, &Patch::Apply(manifest))).await?;
            (held.room, held.replicas) = (Some(room), Some(replicas));
        }
        Ok(Some(demand))
    }

    fn set(&self, target: &Name) -> Result<&Set> {
        self.sets.get(target).context("it is not opted in")
    }
}

impl Platform for Placeholders {
    fn owns(&self, target: &Name) -> bool {
        self.sets.contains_key(target)
    }

    fn workload(&self, target: &Name) -> Option<String> {
        Some(format!("Deployment {}/{}", self.api().namespace(), manifest::name(target)))
    }

    async fn read(&self, target: &Name) -> Result<Option<Setting>> {
        let set = self.set(target)?;
        let (count, _) = self.recall(target, set, &mut *set.held.lock().await).await?;
        Ok(Some(Setting { count, version: None }))
    }

    async fn write(&self, Order { command, .. }: Order<'_>) -> Result<Written> {
        let demand = self.hold(&command.target, self.set(&command.target)?, Some(command.to)).await?;
        demand.map(|_| Written::Done).context("the pods and nodes are not all known yet")
    }
}
