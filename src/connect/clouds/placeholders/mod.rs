//! `connect placeholders`: low-priority pods that make another autoscaler add nodes ahead of demand.
//!
//! A set of them is a service like any other. Its count is the room to hold, and its metric `demand`
//! is the room that real pods take. The placeholders are the difference, so when the pods that were
//! foreseen come, they take the placeholders' room and no further node is ordered.

mod demand;
mod manifest;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::runtime::watcher;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Notify;

use self::demand::{Cluster, Pod};
use self::manifest::{CLUSTER, Class, ROOM};
use crate::connect::commands::{Commands, Missing, Order, Platform, Setting, Written};
use crate::connect::event::Event;
use crate::connect::kubernetes::api::{Api, Kind, NOT_FOUND, is_status};
use crate::connect::kubernetes::pod::PLACEHOLDER;
use crate::connect::link::Link;
use crate::connect::retry::Backoff;
use crate::connect::{legal_text, now, poll};
use crate::core::constraints::Toleration;
use crate::core::name::{Labels, Name};
use crate::core::resources::Resources;
use crate::core::time::Span;

const EVERY: Span = Span::seconds(15);
const CLASS: &str = "evenkeel-placeholder";
const DEMAND: &str = "demand";
/// Counting looks at every pod, so changes are taken together.
const BETWEEN_COUNTS: Duration = Duration::from_millis(500);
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
    /// Pods or nodes have changed.
    wake: Notify,
}

#[derive(Default)]
struct Held {
    room: u32,
    /// As last written.
    replicas: Option<u32>,
    class: Option<Class>,
}

pub(crate) struct Placeholders {
    api: Api,
    /// evenkeel's name for the cluster.
    name: String,
    sets: BTreeMap<Name, Set>,
    cluster: Mutex<Cluster>,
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
        Ok(Self { settings, every, held: tokio::sync::Mutex::default(), wake: Notify::new() })
    }
}

impl Placeholders {
    /// With no set, it only deletes the placeholders that earlier settings left.
    pub(crate) async fn new(settings: Settings) -> Result<Self> {
        let sets = settings.into_iter().map(|(target, settings)| {
            let set = Set::new(&target, settings).with_context(|| format!("placeholders {target}"))?;
            Ok((target, set))
        });
        let sets = sets.collect::<Result<_>>()?;
        Ok(Self { api: Api::infer().await?, name: String::new(), sets, cluster: Mutex::default() })
    }

    pub(crate) async fn run(self, link: Link) {
        ["pods", "nodes"].into_iter().for_each(|plural| link.health.awaits(&format!("watching {plural}")));
        let own = Arc::new(Self { name: link.bus.cluster.as_str().into(), ..self });
        link.health.insist("looking up earlier placeholders", || own.take_over()).await;
        let commands = Commands::start(link.clone(), own.clone());
        let read_pod = |object: DynamicObject| Pod::new(&object.try_parse().ok()?);
        let read_node = |object: DynamicObject| {
            let labels = object.metadata.labels.into_iter().flatten();
            Some(labels.map(|(key, value)| (legal_text(&key), legal_text(&value))).collect())
        };
        tokio::join!(
            own.follow(&link, Kind::of::<core::Pod>(), read_pod, |cluster| &mut cluster.pods),
            own.follow(&link, Kind::of::<core::Node>(), read_node, |cluster| &mut cluster.nodes),
            futures::future::join_all(
                own.sets.iter().map(|(target, set)| own.keep(target, set, &link, &commands))
            ),
        );
    }

    fn deployments(&self) -> kube::Api<DynamicObject> {
        self.api.objects(&Kind::of::<Deployment>(), Some(self.api.namespace()))
    }

    /// Reads the counts that an earlier run left, and deletes the sets that are no longer in the settings.
    async fn take_over(&self) -> Result<()> {
        let own = ListParams::default().labels(&format!("{PLACEHOLDER},{CLUSTER}={}", self.name));
        for DynamicObject { metadata, .. } in self.api.call(self.deployments().list(&own)).await? {
            let name = metadata.name.unwrap_or_default();
            if let Some((_, set)) = self.sets.iter().find(|(target, _)| manifest::name(target) == name) {
                let room = metadata.annotations.and_then(|annotations| annotations.get(ROOM)?.parse().ok());
                set.held.lock().await.room = room.unwrap_or(0);
            } else {
                self.api.call(self.deployments().delete(&name, &DeleteParams::background())).await?;
                tracing::info!("the Deployment {name} is deleted, as the settings no longer have it");
            }
        }
        Ok(())
    }

    /// Keeps one part of [`Cluster`] as the API server has it.
    async fn follow<T>(
        &self,
        link: &Link,
        kind: Kind,
        read: fn(DynamicObject) -> Option<T>,
        part: fn(&mut Cluster) -> &mut Option<HashMap<String, T>>,
    ) {
        let key = |DynamicObject { metadata, .. }: &DynamicObject| {
            metadata.namespace.iter().chain(&metadata.name).join("/")
        };
        let (topic, mut backoff) = (format!("watching {}", kind.plural), Backoff::new());
        loop {
            let (mut events, mut listed) = (self.api.watch(&kind, None), HashMap::new());
            while let Some(event) = events.next().await {
                let (key, found) = match event {
                    Ok(watcher::Event::Init) => {
                        listed.clear();
                        continue;
                    }
                    Ok(watcher::Event::InitApply(object)) => {
                        listed.extend(Some(key(&object)).zip(read(object)));
                        continue;
                    }
                    Ok(watcher::Event::InitDone) => {
                        *part(&mut self.cluster.lock()) = Some(std::mem::take(&mut listed));
                        link.health.vital(&topic, Ok(()));
                        backoff.reset();
                        (String::new(), None)
                    }
                    Ok(watcher::Event::Apply(object)) => (key(&object), read(object)),
                    Ok(watcher::Event::Delete(object)) => (key(&object), None),
                    Err(error) => {
                        link.health.vital::<()>(&topic, Err(error));
                        break;
                    }
                };
                if let Some(known) = part(&mut self.cluster.lock()) {
                    known.remove(&key);
                    known.extend(found.map(|found| (key, found)));
                }
                self.sets.values().for_each(|set| set.wake.notify_one());
            }
            *part(&mut self.cluster.lock()) = None;
            backoff.wait().await;
        }
    }

    /// Resizes a set as pods come and go, and publishes its demand at a steady pace.
    async fn keep(&self, target: &Name, set: &Set, link: &Link, commands: &Arc<Commands<Self>>) {
        let (mut ticks, topic) =
            (poll::ticks(Duration::ZERO, set.every), format!("the placeholders {target}"));
        loop {
            let is_tick = tokio::select! { _ = ticks.tick() => true, () = set.wake.notified() => false };
            // While evenkeel is away, its last count stands.
            let policies =
                if is_tick { link.bus.metrics_read(std::slice::from_ref(target)).await.ok() } else { None };
            let mut held = set.held.lock().await;
            let room = if policies.is_some_and(|policies| policies.is_empty()) { 0 } else { held.room };
            if is_tick {
                // All is read and written afresh, in case someone has changed the class or the Deployment.
                held.replicas = None;
                held.class = link.health.note(&format!("the class of {target}"), self.class(set).await);
                commands.look_at(target);
            }
            if let Some(demand) = self.demand(set, &held) {
                link.health.note(&topic, self.hold(target, set, &mut held, room).await);
                drop(held);
                link.publish(is_tick.then(|| Event::sample(target, DEMAND, None, demand.into(), now())))
                    .await;
            } else {
                drop(held);
            }
            tokio::time::sleep(BETWEEN_COUNTS).await;
        }
    }

    fn demand(&self, set: &Set, held: &Held) -> Option<u32> {
        self.cluster.lock().demand(&set.settings, held.class.as_ref()?.priority)
    }

    async fn class(&self, set: &Set) -> Result<Class> {
        let name = set.settings.priority_class.as_deref().unwrap_or(CLASS);
        let found: PriorityClass = match self.api.get(&Kind::of::<PriorityClass>(), None, name).await {
            Err(error) if is_status(&error, NOT_FOUND) => {
                Err(Missing(format!("the PriorityClass {name} does not exist")))?
            }
            other => other?.try_parse()?,
        };
        let (uid, priority) =
            (found.metadata.uid.unwrap_or_default(), Option::from(found.value).unwrap_or(0));
        ensure!(
            priority < 0,
            Missing(format!(
                "the PriorityClass {name} must be below 0, or pods could not evict placeholders"
            ))
        );
        Ok(Class { name: name.into(), uid, priority })
    }

    /// Makes the placeholders fill what the pods leave of `room`.
    async fn hold(&self, target: &Name, set: &Set, held: &mut Held, room: u32) -> Result<()> {
        let known = held.class.as_ref().zip(self.demand(set, held));
        let (class, demand) = known.context("the pods, the nodes and the PriorityClass are not all known")?;
        let replicas = room.saturating_sub(demand);
        if (held.room, held.replicas) != (room, Some(replicas)) {
            let manifest = manifest::deployment(&self.name, target, &set.settings, class, room, replicas);
            let (name, how) = (manifest::name(target), PatchParams::apply("evenkeel").force());
            self.api.call(self.deployments().patch(&name, &how, &Patch::Apply(manifest))).await?;
            (held.room, held.replicas) = (room, Some(replicas));
        }
        Ok(())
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
        Some(format!("Deployment {}/{}", self.api.namespace(), manifest::name(target)))
    }

    async fn read(&self, target: &Name) -> Result<Option<Setting>> {
        let set = self.set(target)?;
        let mut held = set.held.lock().await;
        if held.class.is_none() {
            held.class = Some(self.class(set).await?);
        }
        Ok(Some(Setting { count: held.room, version: None }))
    }

    async fn write(&self, Order { command, .. }: Order<'_>) -> Result<Written> {
        let set = self.set(&command.target)?;
        self.hold(&command.target, set, &mut *set.held.lock().await, command.to).await.map(|()| Written::Done)
    }
}
