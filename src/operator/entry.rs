//! What the operator keeps about one object between rounds.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::handover::Obstacle;
use super::objects::{Object, digest};
use super::tenant::Tenant;
use super::wish::Wish;
use crate::connect::health::{Health, Topic};
use crate::connect::kubernetes::{Kubernetes, Target};
use crate::core::name::Name;

/// How often Secrets and the like are read again, since no watch follows them; and how soon if one was lacking.
const LOOK_UP_EVERY: Duration = Duration::from_secs(60);
const LOOK_UP_AGAIN: Duration = Duration::from_secs(10);

pub(super) struct Entry {
    pub object: Arc<Object>,
    /// The name that it holds, or why it has none.
    pub claim: Result<Name, Obstacle>,
    pub topic: Topic,

    /// The newest version that was in order, or else what could be made of the newest.
    pub wish: Wish,
    /// What is wrong with the newest version.
    pub problems: Vec<String>,
    /// The digest of that version.
    compiled: Option<u64>,
    look_up_at: Option<Instant>,

    pub due_at: Instant,
    /// Of the workload's autoscalers, when it was last reconciled.
    autoscalers: u64,
    /// A person's policy has the name.
    pub is_overruled: bool,
    /// The digest of a policy that is on its way to the writer, and when it left.
    pub sent: Option<(u64, Instant)>,
    /// What a trial of the writes found, and until when that is believed.
    pub trial: Option<(Option<Obstacle>, Instant)>,
    pub outage_since: Option<Instant>,
    pub parked_generation: Option<i64>,
}

impl Entry {
    pub(super) fn new(object: Arc<Object>, claim: Result<Name, Obstacle>, health: &Health) -> Self {
        Self {
            topic: health.topic(object.key.to_string()),
            parked_generation: object.value["status"]["parkedGeneration"].as_i64(),
            object,
            claim,
            wish: Wish::default(),
            problems: Vec::new(),
            compiled: None,
            look_up_at: None,
            due_at: Instant::now(),
            autoscalers: 0,
            is_overruled: false,
            sent: None,
            trial: None,
            outage_since: None,
        }
    }

    pub(super) fn is_for(&self, object: &Object, claim: &Result<Name, Obstacle>) -> bool {
        let is_same = self.object.value["metadata"]["uid"] == object.value["metadata"]["uid"];
        is_same && self.claim == *claim && self.object.workload() == object.workload()
    }

    /// After a change of the settings, which may no longer allow what was admitted.
    pub(super) fn distrust(&mut self) {
        self.compiled = None;
    }

    pub(super) fn needs_compiling(&self) -> bool {
        let is_outdated = self.look_up_at.is_some_and(|at| Instant::now() >= at);
        self.claim.is_ok() && (self.compiled != Some(self.object.digest) || is_outdated)
    }

    pub(super) async fn compile(&mut self, cluster: &Kubernetes) {
        let object = &*self.object;
        let Ok((name, target)) = &object.subject else { return };
        let mut tenant = Tenant {
            api: &cluster.api,
            settings: &cluster.operator,
            namespace: object.namespace(),
            has_looked_up: false,
        };
        let wish = Wish::of(object, name, target.clone(), &mut tenant).await;
        let wait = if wish.problems.is_empty() { LOOK_UP_EVERY } else { LOOK_UP_AGAIN };
        self.look_up_at = tenant.has_looked_up.then(|| Instant::now() + wait);
        self.problems.clone_from(&wish.problems);
        // A mistake in an edit must not blind a policy that is at work. A shadow has nothing to lose.
        let has_better =
            self.compiled.is_some() && self.wish.problems.is_empty() && object.key.family.is_resource();
        if wish.problems.is_empty() || !has_better {
            self.wish = wish;
        }
        (self.compiled, self.due_at) = (Some(object.digest), Instant::now());
    }

    /// The workload that the connector must follow for it.
    pub(super) fn target(&self) -> Option<(Name, Target)> {
        let mut target = self.wish.target.clone()?;
        if self.is_overruled || self.wish.policy.is_none() {
            target.metrics = None;
        }
        Some((self.claim.clone().ok()?, target))
    }

    pub(super) fn is_due(&mut self, autoscalers: &[Arc<Object>]) -> bool {
        let now = digest(Vec::from_iter(autoscalers.iter().map(|own| own.digest)));
        let has_changed = std::mem::replace(&mut self.autoscalers, now) != now;
        if has_changed {
            self.trial = None;
        }
        has_changed || Instant::now() >= self.due_at
    }
}
