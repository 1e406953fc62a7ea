//! Bringing the writer and an object's status into line with that object.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::entry::Entry;
use super::handover::{Obstacle, Reason};
use super::objects::{Family, Object, Objects, digest};
use super::policies::{self, RESOURCES, SHADOW, mode_of};
use super::status::{EVENKEEL, NOBODY, Status};
use crate::bus::Brief;
use crate::connect::kubernetes::api::{NOT_FOUND, is_status};
use crate::connect::kubernetes::{Kubernetes, Target};
use crate::connect::link::Link;
use crate::connect::{now, one_line, short_text};
use crate::core::policy::Mode;
use crate::core::record::Code;

/// How soon an object is looked at again: while a step is under way, for its status, and as a shadow.
const WHILE_BUSY: Duration = Duration::from_millis(400);
const FOR_STATUS: Duration = Duration::from_secs(3);
const AS_SHADOW: Duration = Duration::from_secs(30);
/// A policy that the writer has not taken is sent again after this.
const RESEND_AFTER: Duration = Duration::from_secs(60);
/// The holds that are Events on a workload which evenkeel scales.
const TROUBLES: [Code; 7] =
    [Code::NoData, Code::AtMax, Code::Budget, Code::Stalled, Code::Unready, Code::Futile, Code::SetAside];

pub(super) struct Round<'a> {
    pub cluster: &'a Kubernetes,
    pub link: &'a Link,
    pub objects: &'a Objects,
}

/// Where a resource stands after a round.
pub(super) struct Outcome {
    pub scaled_by: String,
    pub obstacle: Option<Obstacle>,
}

impl Round<'_> {
    pub(super) fn own_cluster(&self) -> &str {
        self.link.bus.cluster.as_str()
    }

    /// Whether no object of this family and namespace can be giving a policy unseen.
    pub(super) fn knows_all(&self, family: Family, namespace: Option<&str>) -> bool {
        !self.cluster.operator.takes(family, namespace) || self.objects.is_whole(family, namespace)
    }

    /// `brief` is `None` where `serve` did not answer.
    pub(super) async fn reconcile(
        &self,
        entry: &mut Entry,
        brief: Option<&Brief>,
        autoscalers: &[Arc<Object>],
        source_errors: Vec<String>,
    ) {
        let holder = brief.and_then(policies::held_by_another);
        entry.is_overruled = brief.map_or(entry.is_overruled, |_| holder.is_some());
        if !entry.object.key.family.is_resource() {
            return self.shadow(entry, brief).await;
        }
        let mut obstacles = Vec::from_iter(entry.claim.clone().err());
        obstacles.extend(holder.map(|cause| Obstacle::new(Reason::Conflict, cause)));
        obstacles.extend(
            (!entry.problems.is_empty()).then(|| Obstacle::new(Reason::Invalid, entry.problems.join("; "))),
        );
        let outcome = match entry.claim.is_ok() {
            true => self.take_step(entry, brief, autoscalers, obstacles).await,
            false => Outcome { scaled_by: String::new(), obstacle: obstacles.pop() },
        };
        let is_busy = outcome.obstacle.as_ref().is_some_and(|obstacle| obstacle.reason == Reason::Pending);
        entry.due_at = Instant::now() + if is_busy { WHILE_BUSY } else { FOR_STATUS };
        let written = self.write_status(entry, brief, &outcome, source_errors).await;
        let trouble = outcome.obstacle.filter(|obstacle| obstacle.reason.is_stalled());
        self.link
            .health
            .note(&entry.topic, trouble.map_or(written, |obstacle| Err(anyhow!(obstacle.message))));
    }

    async fn shadow(&self, entry: &mut Entry, brief: Option<&Brief>) {
        let mut troubles = Vec::from_iter(entry.claim.clone().err().map(|obstacle| obstacle.message));
        troubles
            .extend(entry.problems.iter().chain(&entry.wish.notes).filter(|_| !entry.is_overruled).cloned());
        let knows_resources = self.knows_all(Family::ScalingPolicy, entry.object.key.namespace.as_deref());
        let mut is_settled = brief.is_some() || entry.claim.is_err();
        if let Some(brief) = brief.filter(|_| !entry.is_overruled) {
            let target = entry.wish.target.as_ref();
            troubles.extend(target.and_then(|target| self.cluster.why_unwatched(target, &self.link.health)));
            if brief.owner.as_deref() == Some(RESOURCES) && !knows_resources {
                is_settled = false;
            } else {
                let sent =
                    self.publish(entry, brief, Mode::Shadow, troubles.first().map(String::as_str)).await;
                is_settled = matches!(sent, Ok(true));
                troubles.extend(sent.err().map(|error| one_line(&error)));
            }
        }
        entry.due_at = Instant::now() + if is_settled { AS_SHADOW } else { FOR_STATUS };
        let trouble = Some(troubles.join("; ")).filter(|trouble| !trouble.is_empty());
        if let (Some(trouble), Ok((_, Some(target)))) = (&trouble, &entry.object.subject) {
            self.cluster.notify(
                target,
                "ShadowIncomplete",
                format!("{}: {trouble}", entry.object.key.short()),
                true,
            );
        }
        self.link.health.note(&entry.topic, trouble.map_or(Ok(()), |trouble| Err(anyhow!(trouble))));
    }

    /// Sends the policy in this mode, unless the writer has it or it is on its way. Says whether the writer has it.
    pub(super) async fn publish(
        &self,
        entry: &mut Entry,
        brief: &Brief,
        mode: Mode,
        remark: Option<&str>,
    ) -> Result<bool> {
        let (key, owner) = (&entry.object.key, policies::owner_of(entry.object.key.family));
        // A policy whose object is no longer valid stays, and its mode still follows.
        let Some(policy) = entry.wish.policy.as_ref().or(brief.policy.as_ref()) else { return Ok(true) };
        if policies::is_stored(brief, policy, owner) && brief.policy.as_ref().map(mode_of) == Some(mode) {
            entry.sent = None;
            return Ok(true);
        }
        let mut authorship = policies::authorship(
            owner,
            &key.to_string(),
            Some(if owner == SHADOW { RESOURCES } else { SHADOW }),
        );
        authorship.revision = key
            .family
            .is_resource()
            .then(|| short_text(&format!("generation {}", entry.object.generation())));
        authorship.reason = remark.map(short_text);
        let payload = authorship.policy_payload(&policies::in_mode(policy, mode));
        let sending = digest(&payload);
        if entry.sent.is_none_or(|(sent, at)| sent != sending || at.elapsed() >= RESEND_AFTER) {
            policies::publish(&self.link.bus, &brief.target, payload).await?;
            entry.sent = Some((sending, Instant::now()));
        }
        Ok(false)
    }

    async fn write_status(
        &self,
        entry: &Entry,
        brief: Option<&Brief>,
        outcome: &Outcome,
        source_errors: Vec<String>,
    ) -> Result<()> {
        let (object, brief) =
            (&entry.object, brief.filter(|brief| brief.policy.is_some() && !entry.is_overruled));
        let before = Status::deserialize(&object.value["status"]).unwrap_or_default();
        let status = Status {
            observed_generation: object.generation(),
            target: entry.claim.as_ref().ok().map(ToString::to_string),
            scaled_by: Some(outcome.scaled_by.clone()).filter(|scaler| !scaler.is_empty()),
            desired: brief.and_then(|brief| brief.desired),
            running: brief.and_then(|brief| brief.running),
            reason: brief.map(|brief| brief.state.clone()),
            explanation: brief.map(|brief| brief.why.clone()),
            source_errors,
            parked_generation: entry.parked_generation,
            conditions: Vec::new(),
        };
        let status = status.with_conditions(outcome.obstacle.as_ref(), &before, now());
        if status == before {
            return Ok(());
        }
        if let Ok((_, Some(target))) = &object.subject {
            self.announce(target, &before, &status, outcome, brief.and_then(|brief| brief.hold));
        }
        let (family, patch) = (
            object.key.family,
            json!({"metadata": {"uid": object.value["metadata"]["uid"]}, "status": status}),
        );
        match self
            .cluster
            .api
            .patch_status(&family.kind(), object.key.namespace.as_deref(), &object.key.name, patch)
            .await
        {
            Err(error) if is_status(&error, NOT_FOUND) => Ok(()),
            written => written
                .map(|changed| self.objects.written(family, changed))
                .context("cannot write its status"),
        }
    }

    /// Makes Events of what is new in a status.
    fn announce(
        &self,
        target: &Target,
        before: &Status,
        status: &Status,
        outcome: &Outcome,
        hold: Option<Code>,
    ) {
        let scaler = &outcome.scaled_by;
        if before.scaled_by != status.scaled_by
            && !scaler.is_empty()
            && (before.scaled_by.is_some() || scaler == EVENKEEL)
        {
            self.cluster.notify(
                target,
                "ScalerChanged",
                format!("{scaler} sets the count now"),
                scaler == NOBODY,
            );
        }
        let words = format!("{}: {}", status.reason.iter().join(""), status.explanation.iter().join(""));
        match &outcome.obstacle {
            _ if before.reason == status.reason => {}
            Some(obstacle) if obstacle.reason != Reason::Pending => {
                self.cluster.notify(target, "PolicyNotReady", words, true)
            }
            None if scaler == EVENKEEL && hold.is_some_and(|hold| TROUBLES.contains(&hold)) => {
                self.cluster.notify(target, "Holding", words, true)
            }
            Some(_) | None => {}
        }
        for error in status.source_errors.iter().filter(|error| !before.source_errors.contains(error)) {
            self.cluster.notify(target, "SourceFailed", error.clone(), true);
        }
    }
}
