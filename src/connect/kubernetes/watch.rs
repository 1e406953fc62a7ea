//! Following the cluster: a watch for each kind and namespace, all feeding one [`World`](super::world::World).

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::Kubernetes;
use super::feeds::{Change, Feeds};
use super::steering::soft_taint;
use super::usage::Usage;
use crate::connect::commands::Commands;
use crate::connect::ledger::SentInventories;
use crate::connect::link::{Link, Resync};
use crate::connect::reload::Live;
use crate::connect::{now, poll};

/// Changes that may wait for the world. Beyond this the watches fall behind, and later list again.
const WAITING: usize = 1024;
/// A rebuild looks at every pod, so the changes that need one are taken together.
const BETWEEN_REBUILDS: Duration = Duration::from_millis(500);

/// Follows what `wanted` asks for, and makes it `current` once all that it needs has been listed.
pub(super) async fn run(wanted: &Live<Kubernetes>, current: Arc<Live<Kubernetes>>, link: Link) {
    let ((sender, mut updates), mut changes) = (mpsc::channel(WAITING), wanted.changes());
    let (mut cluster, mut feeds) = (wanted.get(), Feeds::new(sender, link.health.clone()));
    feeds.start(&cluster);
    link.health.awaits("Kubernetes");
    cluster.pools.start(&link.health).await;
    let (mut resync, mut sent) = (link.resync.clone(), SentInventories::default());
    let (mut commands, mut next_rebuild) = (None::<Arc<Commands<Live<Kubernetes>>>>, Instant::now());
    let (mut has_new_settings, mut usage) = (true, None);
    loop {
        // Nothing is said or done before every list is in: half a cluster would look like a smaller one.
        let (is_whole, is_stale) = (feeds.are_whole(), has_new_settings || cluster.world.lock().is_stale);
        let mut resyncing = tokio::select! {
            Some((feed, change)) = updates.recv() => {
                match change {
                    _ if !feeds.has(&feed) => {}
                    Change::All(objects) => {
                        cluster.world.lock().replace(&feed.kind.name, feed.namespace.as_deref(), objects);
                        feeds.listed(&feed);
                    }
                    Change::One(id, object) => {
                        let effects = cluster.world.lock().change(id, object, now());
                        commands.iter().zip(&effects.recount).for_each(|(commands, target)| commands.look_at(target));
                        link.publish(effects.events).await;
                    }
                }
                continue;
            }
            _ = changes.changed() => {
                (cluster, has_new_settings) = (wanted.get(), true);
                feeds.start(&cluster);
                continue;
            }
            () = cluster.managed.changed.notified() => {
                feeds.start(&cluster);
                continue;
            }
            () = sleep_until(next_rebuild), if is_whole && is_stale => commands.is_none().then_some(Resync::AfterLoss),
            why = cluster.pools.changed(), if is_whole && commands.is_some() => why,
            _ = resync.changed(), if is_whole => Some(*resync.borrow()),
        };
        if feeds.stop_unwanted() {
            cluster.world.lock().retain(|id| feeds.cover(id));
        }
        let is_reconfigured = std::mem::take(&mut has_new_settings);
        if is_reconfigured {
            // A new pool needs a whole inventory.
            if !Arc::ptr_eq(&cluster.pools.pools, &current.get().pools.pools) {
                resyncing = Some(Resync::AfterLoss);
            }
            cluster.world.lock().configure(&cluster);
            current.set(cluster.clone());
        }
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
        if usage.as_ref().is_none_or(|(every, _)| *every != cluster.every) {
            let poller = poll::run(link.clone(), vec![Usage::new(current.clone(), link.clone())]);
            usage = Some((cluster.every, JoinSet::from_iter([poller])));
        }
        if let Some(commands) = commands.as_ref().filter(|_| is_reconfigured) {
            commands.settings_changed();
        }
        let commands = commands.get_or_insert_with(|| {
            tokio::spawn(soft_taint::run(current.clone(), link.clone()));
            Commands::start(link.clone(), current.clone())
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
