//! What the operator may ask of the connector: targets that no setting lists, and Events.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast};
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64;

use super::Kubernetes;
use super::feeds::Feed;
use super::objects::{Id, TARGET};
use super::settings::Target;
use crate::connect::health::Health;
use crate::connect::legal_name;
use crate::core::name::Name;

/// Events that may wait to be recorded. Beyond this the oldest are lost.
const NOTICES: usize = 1024;
/// A few of the operator's rounds.
const HANDOVER_WITHIN: Duration = Duration::from_secs(4);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// The name of a workload's target. It depends on nothing else in the cluster.
pub(crate) fn target_name(namespace: &str, workload: &str) -> Name {
    let whole = format!("{namespace}/{workload}");
    let name = legal_name(&whole);
    if name.len() == whole.len() {
        return name;
    }
    // Two long names may differ only in what was cut off.
    format!("{name}:{:08x}", xxh3_64(whole.as_bytes()) as u32).parse().unwrap_or(name)
}

/// An Event on a workload.
#[derive(Clone, Debug)]
pub(crate) struct Notice {
    pub workload: Id,
    pub api_version: String,
    pub reason: &'static str,
    pub message: String,
    pub is_warning: bool,
}

/// It outlasts changes of the settings.
pub(super) struct Managed {
    /// The operator's targets have changed.
    pub changed: Notify,
    /// By workload, an autoscaler that the watch of HPAs may not show.
    pub rivals: Mutex<BTreeMap<Id, String>>,
    notices: broadcast::Sender<Notice>,
}

impl Default for Managed {
    fn default() -> Self {
        Self { changed: Notify::new(), rivals: Mutex::default(), notices: broadcast::Sender::new(NOTICES) }
    }
}

impl Kubernetes {
    /// Follows these targets, in place of those that were given before.
    pub(crate) fn manage(&self, targets: BTreeMap<Name, Target>) {
        let mut world = self.world.lock();
        if world.targets.managed != targets {
            (world.targets.managed, world.is_stale) = (targets, true);
            self.managed.changed.notify_one();
        }
    }

    /// Why the operator may not have this name or this workload.
    pub(crate) fn why_taken(&self, name: &Name, workload: &Id) -> Option<String> {
        let is_annotated = || self.world.lock().workload(workload).is_some_and(|own| own.target.is_some());
        if let Some((listed, _)) = self.listed.iter().find(|(_, target)| target.workload == *workload) {
            Some(format!("the connector's settings list {workload} as the target {listed}"))
        } else if self.listed.contains_key(name) || self.pools.has_name(name) {
            Some(format!("the connector's settings give the name {name} to something else"))
        } else {
            (self.adopt.is_some() && is_annotated())
                .then(|| format!("{workload} has the annotation {TARGET}"))
        }
    }

    /// Why the workloads of a target's kind cannot be followed, if they cannot.
    pub(crate) fn why_unwatched(&self, target: &Target, health: &Health) -> Option<String> {
        let topic = Feed::of(target).to_string();
        health.cause(&topic).map(|cause| format!("{topic}: {cause}"))
    }

    /// `None` for a workload that the watches do not show.
    pub(crate) fn uid_of(&self, workload: &Id) -> Option<String> {
        self.world.lock().workload(workload).map(|own| own.uid.clone())
    }

    /// Commands for these workloads are refused, each for the autoscaler that is named.
    pub(crate) fn set_rivals(&self, rivals: BTreeMap<Id, String>) {
        *self.managed.rivals.lock() = rivals;
    }

    /// The autoscaler that keeps a command from a workload. One of the operator's targets may be in the
    /// middle of a handover, so that gets a moment to end before the command fails and backs off.
    pub(super) async fn rival_of(&self, name: &Name, workload: &Id) -> Option<String> {
        let is_managed = self.world.lock().targets.managed.contains_key(name);
        let deadline = Instant::now() + if is_managed { HANDOVER_WITHIN } else { Duration::ZERO };
        loop {
            let watched = self.world.lock().autoscaler_of(workload).map(ToString::to_string);
            let rival = watched.or_else(|| self.managed.rivals.lock().get(workload).cloned());
            if rival.is_none() || Instant::now() >= deadline {
                return rival;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    pub(crate) fn add_rival(&self, workload: Id, autoscaler: String) {
        self.managed.rivals.lock().insert(workload, autoscaler);
    }

    pub(crate) fn notices(&self) -> broadcast::Receiver<Notice> {
        self.managed.notices.subscribe()
    }

    pub(crate) fn notify(&self, target: &Target, reason: &'static str, message: String, is_warning: bool) {
        let (workload, api_version) = (target.workload.clone(), target.kind.api_version());
        // Nobody listens unless the operator is on.
        drop(self.managed.notices.send(Notice { workload, api_version, reason, message, is_warning }));
    }
}
