//! Policies from a cluster's own objects: shadows of HPAs and ScaledObjects, and the ScalingPolicy
//! and NodePoolPolicy resources. It runs inside `connect kubernetes`.
//!
//! Each round starts from what the watches and `serve` say, so it needs no memory of what happened
//! while it was down. A namespace's objects are not trusted: [`tenant`] has the guards.

mod addresses;
mod autoscaler;
mod entry;
mod events;
mod handover;
mod objects;
mod parking;
mod policies;
mod reconcile;
mod resource;
mod settings;
mod status;
mod structural;
mod takeover;
mod tenant;
mod wish;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::iter;
use itertools::Itertools;
use serde_json::Value;
use tokio::time::Instant;

pub(crate) use self::addresses::AllowedAddress;
pub(crate) use self::autoscaler::{PARKED, PARKED_BY};
use self::entry::Entry;
use self::handover::{Obstacle, Reason};
use self::objects::{Family, Key, Object, Objects};
pub(crate) use self::parking::hand_back;
use self::reconcile::Round;
pub(crate) use self::resource::{API_VERSION, NODE_POOL_POLICY, SCALING_POLICY, definitions};
pub(crate) use self::settings::Settings;
use crate::connect::kubernetes::{Kubernetes, WorkloadId};
use crate::connect::link::Link;
use crate::connect::reload::Live;
use crate::connect::sources::{Plan, Planner, Running};
use crate::connect::{self, poll};
use crate::core::name::Name;
use crate::core::time::Timestamp;

const ROUND_EVERY: Duration = Duration::from_millis(500);
/// How often policies whose objects have gone are looked for, beside when one is seen to go.
const SWEEP_EVERY: Duration = Duration::from_secs(60);
const RETRY_EVERY: Duration = Duration::from_secs(3);
/// Objects that are worked on at once, which leaves most of the API's turns to commands.
const AT_ONCE: usize = 8;

/// A time as Kubernetes writes it.
fn api_time(time: Timestamp) -> String {
    chrono::DateTime::<chrono::Utc>::from(time).to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// The HPAs and ScaledObjects of each workload.
type Autoscalers = BTreeMap<WorkloadId, Vec<Arc<Object>>>;

struct Operator {
    link: Link,
    settings: Settings,
    /// Every scope that it has had. It removes no policy of another namespace, which may be another connector's.
    scopes: Vec<Settings>,
    objects: Objects,
    entries: BTreeMap<Key, Entry>,
    planner: Planner,
    /// By target: its sources' settings, and those at work.
    sources: BTreeMap<Name, (Value, Running)>,
    started: Instant,
    sweep_at: Instant,
    restore_at: Instant,
}

/// It does nothing until the settings turn it on. If they turn it off again, it undoes what it did.
pub(crate) async fn run(live: Arc<Live<Kubernetes>>, link: Link) {
    drop(live.changes().wait_for(|cluster| cluster.operator.is_on()).await);
    let (notices, health, now) = (live.get().notices(), link.health.clone(), Instant::now());
    let mut operator = Operator {
        link,
        settings: Settings::default(),
        scopes: Vec::new(),
        objects: Objects::default(),
        entries: BTreeMap::new(),
        planner: Planner::default(),
        sources: BTreeMap::new(),
        started: now,
        sweep_at: now,
        restore_at: now,
    };
    let rounds = async {
        let mut ticks = poll::ticks(Duration::ZERO, ROUND_EVERY);
        loop {
            ticks.tick().await;
            operator.round(&live.get()).await;
        }
    };
    tokio::join!(rounds, events::record(&live, notices, &health));
}

impl Operator {
    async fn round(&mut self, cluster: &Kubernetes) {
        if self.settings != cluster.operator {
            self.settings = cluster.operator.clone();
            self.scopes.push(self.settings.clone());
            self.entries.values_mut().for_each(Entry::distrust);
        }
        let own = self.link.bus.cluster.clone();
        let is_parked = |object: &Object| autoscaler::needs_restoring(object, own.as_str());
        self.objects.follow(self.settings.feeds(), is_parked, &cluster.api, &self.link.health);
        if !self.objects.have_answered() {
            return;
        }
        let all = self.objects.all();
        self.assign(&all, cluster);
        let autoscalers = self.guard(&all, cluster);
        self.restore_orphans(&autoscalers, cluster).await;

        let stale = self.entries.values_mut().filter(|entry| entry.needs_compiling());
        iter(stale).for_each_concurrent(AT_ONCE, |entry| entry.compile(cluster)).await;
        cluster.manage(self.entries.values().filter_map(Entry::target).collect());
        self.run_sources().await;
        self.reconcile(&autoscalers, cluster).await;
        self.guard(&self.objects.all(), cluster);

        if Instant::now() >= self.sweep_at {
            let is_done =
                self.link.health.note("removing the policies of deleted objects", self.sweep().await);
            self.sweep_at = Instant::now() + if is_done == Some(true) { SWEEP_EVERY } else { RETRY_EVERY };
        }
    }

    /// Gives each name to one object: to a resource before an autoscaler, and then to the oldest.
    fn assign(&mut self, all: &[Arc<Object>], cluster: &Kubernetes) {
        let is_candidate = |object: &&Arc<Object>| {
            self.settings.takes(object.key.family, object.key.namespace.as_deref())
                && object.subject.iter().all(|(name, _)| self.settings.has_name(name))
                && !autoscaler::is_kedas_own(object)
        };
        let rank = |object: &&Arc<Object>| {
            (!object.key.family.is_resource(), object.value["metadata"]["creationTimestamp"].to_string())
        };
        let (mut earlier, mut holders) =
            (std::mem::take(&mut self.entries), BTreeMap::<&Name, &Object>::new());
        for object in all.iter().filter(is_candidate).sorted_by_cached_key(rank) {
            let claim = match &object.subject {
                Err(cause) => Err(Obstacle::new(Reason::Invalid, cause)),
                Ok((name, target)) => {
                    let holder = holders.get(name);
                    let is_succeeded = holder.is_some_and(|holder| {
                        holder.key.family.is_resource() && holder.workload() == object.workload()
                    });
                    if is_succeeded && !object.key.family.is_resource() {
                        continue;
                    }
                    let held = holder.map(|holder| format!("the {} has the name {name}", holder.key.short()));
                    let taken = held.or_else(|| cluster.why_taken(name, &target.as_ref()?.workload));
                    taken.map_or(Ok(name.clone()), |cause| Err(Obstacle::new(Reason::Conflict, cause)))
                }
            };
            if let (Ok(_), Ok((name, _))) = (&claim, &object.subject) {
                holders.insert(name, object);
            }
            // One that is dropped clears its trouble, so that comes before its successor is made.
            let known = earlier.remove(&object.key).filter(|entry| entry.is_for(object, &claim));
            if known.is_none() {
                self.sweep_at = Instant::now();
            }
            let mut entry = known.unwrap_or_else(|| Entry::new(object.clone(), claim, &self.link.health));
            entry.object = object.clone();
            self.entries.insert(object.key.clone(), entry);
        }
        if !earlier.is_empty() {
            self.sweep_at = Instant::now();
        }
    }

    /// Tells the connector which workloads it must leave to another autoscaler.
    fn guard(&self, all: &[Arc<Object>], cluster: &Kubernetes) -> Autoscalers {
        let (mut autoscalers, mut rivals) = (Autoscalers::new(), BTreeMap::new());
        for object in all.iter().filter(|object| !object.key.family.is_resource()) {
            let Some(workload) = object.workload() else { continue };
            if autoscaler::stance(object, self.link.bus.cluster.as_str()).is_rival() {
                rivals.insert(workload.clone(), object.key.to_string());
            }
            autoscalers.entry(workload.clone()).or_default().push(object.clone());
        }
        cluster.set_rivals(rivals);
        autoscalers
    }

    /// Restores the autoscalers whose ScalingPolicy has gone.
    async fn restore_orphans(&mut self, autoscalers: &Autoscalers, cluster: &Kubernetes) {
        let claimed = self
            .entries
            .values()
            .filter(|entry| entry.object.key.family.is_resource() && entry.claim.is_ok());
        let claimed: BTreeSet<_> = claimed.filter_map(|entry| entry.object.workload()).collect();
        let has_waited = self.started.elapsed() >= Duration::from(self.settings.hand_back_after);
        let (round, mut outcome) = (Round { cluster, link: &self.link, objects: &self.objects }, Ok(()));
        if Instant::now() < self.restore_at {
            return;
        }
        for (workload, own) in autoscalers.iter().filter(|(workload, _)| !claimed.contains(workload)) {
            if has_waited || round.knows_all(Family::ScalingPolicy, Some(&workload.namespace)) {
                outcome = outcome.and(round.restore(own).await);
            }
        }
        if self.link.health.note("restoring parked autoscalers", outcome).is_none() {
            self.restore_at = Instant::now() + RETRY_EVERY;
        }
    }

    /// They are kept by target, so a ScalingPolicy takes over the samples of the shadow before it.
    async fn run_sources(&mut self) {
        let wanted =
            self.entries.values().filter_map(|entry| Some((entry.claim.as_ref().ok()?, &entry.wish.sources)));
        let wanted: BTreeMap<_, _> =
            wanted.filter(|(_, sources)| sources.as_object().is_some_and(|all| !all.is_empty())).collect();
        for (_, (_, mut running)) in
            self.sources.extract_if(.., |name, _| !wanted.contains_key(name)).collect_vec()
        {
            running.replace(Plan::default()).await;
        }
        for (name, sources) in wanted {
            let (in_force, running) = self
                .sources
                .entry(name.clone())
                .or_insert_with(|| (Value::Null, Running::new(self.link.clone())));
            if in_force != sources {
                let plan = connect::settings::Settings::from_value(sources)
                    .map_err(Into::into)
                    .and_then(|all| self.planner.plan(&all));
                running
                    .replace(
                        self.link.health.note(&format!("the sources of {name}"), plan).unwrap_or_default(),
                    )
                    .await;
                in_force.clone_from(sources);
            }
        }
    }

    async fn reconcile(&mut self, autoscalers: &Autoscalers, cluster: &Kubernetes) {
        let of = |entry: &Entry| {
            entry
                .object
                .workload()
                .and_then(|workload| autoscalers.get(workload))
                .map_or(&[][..], Vec::as_slice)
        };
        let mut due = self.entries.values_mut().collect_vec();
        due.retain_mut(|entry| entry.is_due(of(entry)));
        let names = due.iter().filter_map(|entry| entry.claim.clone().ok()).collect_vec();
        let briefs = self.link.bus.briefs(&names).await;
        let briefs = if names.is_empty() {
            briefs.ok()
        } else {
            self.link.health.note("asking where policies stand", briefs)
        };
        let (round, sources) = (&Round { cluster, link: &self.link, objects: &self.objects }, &self.sources);
        iter(due)
            .for_each_concurrent(AT_ONCE, |entry| {
                let name = entry.claim.as_ref().ok();
                let brief = name.and_then(|name| briefs.as_ref()?.get(name));
                let source_errors =
                    name.and_then(|name| sources.get(name)).map(|(_, running)| running.troubles());
                let own = of(entry);
                round.reconcile(entry, brief, own, source_errors.unwrap_or_default())
            })
            .await;
    }

    /// Deletes the policies whose objects have gone. Says whether it could be sure of them all.
    async fn sweep(&self) -> Result<bool> {
        let claimed: BTreeSet<_> =
            self.entries.values().filter_map(|entry| entry.claim.as_ref().ok()).collect();
        let mut is_sure = true;
        for (owner, families) in policies::OWNERS {
            for name in self.link.bus.owned_by(owner).await?.iter().filter(|name| !claimed.contains(name)) {
                let namespace = name.split_once('/').map(|(namespace, _)| namespace);
                if !self.scopes.iter().any(|scope| scope.has_name(name)) {
                    continue;
                }
                let is_known = |family: &Family| {
                    !self.settings.takes(*family, namespace) || self.objects.is_whole(*family, namespace)
                };
                if families.iter().all(is_known) {
                    policies::delete(&self.link.bus, name, owner).await?;
                } else {
                    is_sure = false;
                }
            }
        }
        Ok(is_sure)
    }
}
