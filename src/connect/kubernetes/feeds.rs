//! The watches that the targets need: one for each kind and namespace, started and stopped as those change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::StreamExt;
use kube::api::DynamicObject;
use kube::runtime::watcher;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::Kubernetes;
use super::api::{Api, Kind, NOT_FOUND, is_status};
use super::objects::{Id, Object};
use super::settings::Target;
use crate::connect::health::Health;
use crate::connect::retry::Backoff;

/// One kind, in one namespace or all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Feed {
    pub kind: Kind,
    pub namespace: Option<String>,
}

impl Feed {
    pub(super) fn of(target: &Target) -> Self {
        Self { kind: target.kind.clone(), namespace: Some(target.workload.namespace.clone()) }
    }

    pub(super) fn covers(&self, id: &Id) -> bool {
        self.kind.name == id.kind && self.namespace.as_ref().is_none_or(|own| *own == id.namespace)
    }
}

impl std::fmt::Display for Feed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "watching {} in {}",
            self.kind.plural,
            self.namespace.as_deref().unwrap_or("every namespace")
        )
    }
}

pub(super) enum Change {
    All(Vec<(Id, Object)>),
    One(Id, Option<Object>),
}

pub(super) type Update = (Arc<Feed>, Change);

/// How a feed is followed. It is listed again if this changes.
#[derive(Clone, Debug, Default, PartialEq)]
struct Manner {
    /// The settings ask for it. One that only a tenant's object asks for holds up nothing else.
    is_vital: bool,
    /// Of a custom kind, the workloads that are targets.
    scaled: BTreeSet<Id>,
}

pub(super) struct Feeds {
    running: BTreeMap<Feed, (Manner, JoinSet<()>)>,
    wanted: BTreeSet<Feed>,
    /// The vital feeds whose first list is not in.
    unlisted: BTreeSet<Feed>,
    updates: mpsc::Sender<Update>,
    health: Health,
}

impl Feeds {
    pub(super) fn new(updates: mpsc::Sender<Update>, health: Health) -> Self {
        Self { running: BTreeMap::new(), wanted: BTreeSet::new(), unlisted: BTreeSet::new(), updates, health }
    }

    /// Starts those that are lacking. The others go on until [`Self::stop_unwanted`].
    pub(super) fn start(&mut self, cluster: &Kubernetes) {
        let vital = Manner { is_vital: true, scaled: BTreeSet::new() };
        let mut wanted: BTreeMap<_, _> =
            cluster.feeds.iter().map(|feed| (feed.clone(), vital.clone())).collect();
        let world = cluster.world.lock();
        for target in cluster.listed.values().map(|target| &**target).chain(world.targets.managed.values()) {
            let everywhere = Feed { kind: target.kind.clone(), namespace: None };
            let feed = if wanted.contains_key(&everywhere) { everywhere } else { Feed::of(target) };
            wanted
                .entry(feed)
                .or_default()
                .scaled
                .extend((!target.kind.is_built_in()).then(|| target.workload.clone()));
        }
        self.wanted = wanted.keys().cloned().collect();
        for abandoned in self.unlisted.extract_if(.., |feed| !cluster.feeds.contains(feed)) {
            self.running.remove(&abandoned);
        }
        for (feed, manner) in wanted {
            if self.running.get(&feed).is_none_or(|(running, _)| *running != manner) {
                // A tenant's object must not make a feed that was listed hold up the others.
                let was_vital = self.running.get(&feed).is_some_and(|(running, _)| running.is_vital);
                self.unlisted.extend((manner.is_vital && !was_vital).then(|| feed.clone()));
                let task = follow(
                    cluster.api.clone(),
                    feed.clone().into(),
                    manner.clone(),
                    self.health.clone(),
                    self.updates.clone(),
                );
                self.running.insert(feed, (manner, JoinSet::from_iter([task])));
            }
        }
    }

    /// Says whether there was one.
    pub(super) fn stop_unwanted(&mut self) -> bool {
        let before = self.running.len();
        self.running.retain(|feed, _| self.wanted.contains(feed));
        self.running.len() < before
    }

    pub(super) fn has(&self, feed: &Feed) -> bool {
        self.running.contains_key(feed)
    }

    pub(super) fn cover(&self, id: &Id) -> bool {
        self.running.keys().any(|feed| feed.covers(id))
    }

    pub(super) fn listed(&mut self, feed: &Feed) {
        self.unlisted.remove(feed);
    }

    pub(super) fn are_whole(&self) -> bool {
        self.unlisted.is_empty()
    }
}

async fn follow(
    api: Arc<Api>,
    feed: Arc<Feed>,
    manner: Manner,
    health: Health,
    updates: mpsc::Sender<Update>,
) {
    let (topic, mut backoff) = (health.topic(feed.to_string()), Backoff::new());
    let (mut stream, mut listed) = (api.watch(&feed.kind, feed.namespace.as_deref()), Vec::new());
    while let Some(event) = stream.next().await {
        let read = async |object| read(&api, &feed.kind, &manner.scaled, object).await;
        let change = match event {
            Ok(watcher::Event::Init) => {
                listed.clear();
                continue;
            }
            Ok(watcher::Event::InitApply(object)) => match read(object).await {
                Ok(object) => {
                    listed.push(object);
                    continue;
                }
                Err(error) => Err(error),
            },
            Ok(watcher::Event::InitDone) => Ok(Change::All(std::mem::take(&mut listed))),
            Ok(watcher::Event::Apply(object)) => {
                read(object).await.map(|(id, object)| Change::One(id, Some(object)))
            }
            Ok(watcher::Event::Delete(object)) => {
                Ok(Change::One(Id::of(&feed.kind.name, &object.metadata), None))
            }
            Err(error) => Err(error),
        };
        match if manner.is_vital { health.vital(&topic, change) } else { health.note(&topic, change) } {
            Some(change) => {
                backoff.reset();
                drop(updates.send((feed.clone(), change)).await);
            }
            // A watch that resumes is silent until something changes. A new list proves that it works.
            None => {
                backoff.wait().await;
                stream = api.watch(&feed.kind, feed.namespace.as_deref());
            }
        }
    }
}

async fn read(api: &Api, kind: &Kind, scaled: &BTreeSet<Id>, object: DynamicObject) -> Result<(Id, Object)> {
    let id = Id::of(&kind.name, &object.metadata);
    let mut object = Object::parse(kind, object).with_context(|| format!("cannot read {id}"))?;
    // Only its scale subresource says where a custom kind keeps its count and its selector.
    if let Object::Workload(workload) = &mut object
        && !kind.is_built_in()
        && (workload.target.is_some() || scaled.contains(&id))
    {
        match api.scale(kind, &id.namespace, &id.name).await {
            Ok(scale) => workload.set_scale(scale),
            Err(error) if is_status(&error, NOT_FOUND) => {}
            Err(error) => return Err(error),
        }
    }
    Ok((id, object))
}
