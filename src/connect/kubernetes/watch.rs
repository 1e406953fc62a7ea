//! Following the cluster: a watch for each kind and namespace, all feeding one [`World`](super::world::World).

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use kube::api::DynamicObject;
use kube::runtime::watcher;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::Kubernetes;
use super::api::{Kind, NOT_FOUND, is_status};
use super::objects::{Id, Object};
use super::usage::Usage;
use crate::connect::commands::Commands;
use crate::connect::health::Health;
use crate::connect::ledger::SentInventories;
use crate::connect::link::{Link, Resync};
use crate::connect::retry::Backoff;
use crate::connect::{now, poll};

/// Changes that may wait for the world. Beyond this the watches fall behind, and later list again.
const WAITING: usize = 1024;
/// A rebuild looks at every pod, so the changes that need one are taken together.
const BETWEEN_REBUILDS: Duration = Duration::from_millis(500);

/// One kind, in one namespace or all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Feed {
    pub kind: Kind,
    pub namespace: Option<String>,
}

enum Update {
    All(Feed, Vec<(Id, Object)>),
    One(Id, Option<Object>),
}

pub(super) async fn run(cluster: Arc<Kubernetes>, link: Link) {
    let (sender, mut updates) = mpsc::channel(WAITING);
    for feed in cluster.feeds.clone() {
        tokio::spawn(follow(cluster.clone(), feed, link.health.clone(), sender.clone()));
    }
    link.health.awaits("Kubernetes");
    cluster.pools.start(&link.health).await;
    let (mut unlisted, mut resync) = (cluster.feeds.clone(), link.resync.clone());
    let mut sent = SentInventories::default();
    let (mut commands, mut next_rebuild) = (None::<Arc<Commands<Kubernetes>>>, Instant::now());
    loop {
        // Nothing is said or done before every list is in: half a cluster would look like a smaller one.
        let (is_whole, is_stale) = (unlisted.is_empty(), cluster.world.lock().is_stale);
        let resyncing = tokio::select! {
            Some(update) = updates.recv() => {
                match update {
                    Update::All(feed, objects) => {
                        cluster.world.lock().replace(&feed.kind.name, feed.namespace.as_deref(), objects);
                        unlisted.remove(&feed);
                    }
                    Update::One(id, object) => {
                        let effects = cluster.world.lock().change(id, object, now());
                        commands.iter().zip(&effects.recount).for_each(|(commands, target)| commands.look_at(target));
                        link.publish(effects.events).await;
                    }
                }
                continue;
            }
            () = sleep_until(next_rebuild), if is_whole && is_stale => commands.is_none().then_some(Resync::AfterLoss),
            why = cluster.pools.changed(), if commands.is_some() => why,
            _ = resync.changed(), if is_whole => Some(*resync.borrow()),
        };
        recall_holders(&cluster, &link).await;
        let (events, targets, complaints) = {
            let mut world = cluster.world.lock();
            let (earlier, before) = (world.targets.by_name.clone(), world.rebuild(now()));
            let events = match resyncing {
                Some(why) => world.ledger.resync(&before, why, &mut sent, now()),
                None => world.ledger.changes_since(&before, now()),
            };
            let targets = earlier
                .into_keys()
                .chain(world.targets.by_name.keys().cloned())
                .chain(world.ledger.groups())
                .chain(cluster.pools.listed_groups());
            (events, targets.collect::<BTreeSet<_>>(), world.targets.complaints.join("; "))
        };
        link.health
            .note("annotations", if complaints.is_empty() { Ok(()) } else { Err(anyhow!(complaints)) });
        link.publish(events).await;
        let commands = commands.get_or_insert_with(|| {
            let usage = Usage::new(cluster.clone(), link.clone());
            tokio::spawn(poll::run(link.clone(), vec![usage]));
            Commands::start(link.clone(), cluster.clone())
        });
        targets.iter().for_each(|target| commands.look_at(target));
        link.health.vital("Kubernetes", Ok(()));
        next_rebuild = Instant::now() + BETWEEN_REBUILDS;
    }
}

/// Where several workloads claim one name, the last report says which had it before this start.
async fn recall_holders(cluster: &Kubernetes, link: &Link) {
    let contested = cluster.world.lock().contested_names();
    for name in contested {
        let (bus, subject) = (&link.bus, format!("scaling.{name}"));
        let last = || bus.last_on(bus.cluster.event_stream(), &subject);
        let report = link.health.insist("looking up earlier reports", last).await;
        let report: Option<Value> = report.and_then(|message| serde_json::from_slice(&message.payload).ok());
        let holder = report.and_then(|report| report["workload"].as_str().map(String::from));
        cluster.world.lock().targets.recall(name, holder);
    }
}

async fn follow(cluster: Arc<Kubernetes>, feed: Feed, health: Health, updates: mpsc::Sender<Update>) {
    let topic = format!(
        "watching {} in {}",
        feed.kind.plural,
        feed.namespace.as_deref().unwrap_or("every namespace")
    );
    let (mut stream, mut listed) = (cluster.api.watch(&feed.kind, feed.namespace.as_deref()), Vec::new());
    let mut backoff = Backoff::new();
    while let Some(event) = stream.next().await {
        let read = async |object| read(&cluster, &feed.kind, object).await;
        let update = match event {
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
            Ok(watcher::Event::InitDone) => Ok(Update::All(feed.clone(), std::mem::take(&mut listed))),
            Ok(watcher::Event::Apply(object)) => {
                read(object).await.map(|(id, object)| Update::One(id, Some(object)))
            }
            Ok(watcher::Event::Delete(object)) => {
                Ok(Update::One(Id::of(&feed.kind.name, &object.metadata), None))
            }
            Err(error) => Err(error),
        };
        match health.vital(&topic, update) {
            Some(update) => {
                backoff.reset();
                drop(updates.send(update).await);
            }
            // A watch that resumes is silent until something changes. A new list proves that it works.
            None => {
                backoff.wait().await;
                stream = cluster.api.watch(&feed.kind, feed.namespace.as_deref());
            }
        }
    }
}

async fn read(cluster: &Kubernetes, kind: &Kind, object: DynamicObject) -> Result<(Id, Object)> {
    let id = Id::of(&kind.name, &object.metadata);
    let mut object = Object::parse(kind, object).with_context(|| format!("cannot read {id}"))?;
    // Only its scale subresource says where a custom kind keeps its count and its selector.
    if let Object::Workload(workload) = &mut object
        && !kind.is_built_in()
        && (workload.target.is_some() || cluster.listed.contains(&id))
    {
        match cluster.api.scale(kind, &id.namespace, &id.name).await {
            Ok(scale) => workload.set_scale(scale),
            Err(error) if is_status(&error, NOT_FOUND) => {}
            Err(error) => return Err(error),
        }
    }
    Ok((id, object))
}
