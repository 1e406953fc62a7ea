//! Finding where a resource stands, and taking the step that [`handover`] gives for that.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::Instant;

use super::autoscaler::{self, Stance};
use super::entry::Entry;
use super::handover::{self, Obstacle, Reason, Situation, Step};
use super::objects::{Family, Object};
use super::parking;
use super::policies::{self, mode_of};
use super::reconcile::{Outcome, Round};
use super::status::{EVENKEEL, NOBODY};
use crate::bus::Brief;
use crate::connect::kubernetes::Target;
use crate::connect::kubernetes::api::{CONFLICT, FORBIDDEN, NOT_FOUND, is_status};
use crate::connect::one_line;
use crate::core::policy::Mode;
use crate::core::record::Code;

/// How long a trial of the writes is believed, if it went well and if not.
const TRIAL_PASSED: Duration = Duration::from_secs(30);
const TRIAL_FAILED: Duration = Duration::from_secs(5);

impl Round<'_> {
    /// `obstacles` are those of the object itself.
    pub(super) async fn take_step(
        &self,
        entry: &mut Entry,
        brief: Option<&Brief>,
        autoscalers: &[Arc<Object>],
        mut obstacles: Vec<Obstacle>,
    ) -> Outcome {
        let (object, own) = (entry.object.clone(), self.own_cluster());
        let (asked, generation) = (mode_of(&object.value["spec"]), Some(object.generation()));
        let with = |stance: Stance| autoscalers.iter().find(|other| autoscaler::stance(other, own) == stance);
        let has_scaled_object = autoscalers.iter().any(|other| other.key.family == Family::ScaledObject);
        let fixed = with(Stance::Pinned)
            .or(with(Stance::Elsewhere))
            .or(with(Stance::KedasOwn).filter(|_| !has_scaled_object));
        let (rival, has_parked) = (with(Stance::Scaling).or(fixed), with(Stance::Parked).is_some());
        let wants_to_scale = asked != Mode::Shadow && !entry.is_overruled;

        if wants_to_scale {
            obstacles.extend(self.try_writes(entry, autoscalers).await);
            let cannot_park = |other: &Arc<Object>| {
                format!("the {} cannot be parked: it is pinned, or another controller's", other.key.short())
            };
            obstacles.extend(fixed.map(|other| Obstacle::new(Reason::OtherAutoscaler, cannot_park(other))));
        }
        obstacles.extend(self.why_unable(entry, brief));
        let has = |reason| obstacles.iter().any(|obstacle| obstacle.reason == reason);
        let is_out = obstacles.iter().any(|obstacle| obstacle.reason.is_outage());
        entry.outage_since = is_out.then(|| entry.outage_since.unwrap_or_else(Instant::now));
        let patience = Duration::from(self.cluster.operator.hand_back_after);
        let is_overdue = entry.outage_since.is_some_and(|since| since.elapsed() >= patience);
        let was_restored = rival.is_some_and(|other| autoscaler::needs_restoring(other, own));
        if was_restored || has_parked && rival.is_none() {
            entry.parked_generation = generation;
        }
        let stored_mode =
            brief.filter(|_| !entry.is_overruled).and_then(|brief| brief.policy.as_ref()).map(mode_of);
        let step = handover::next(Situation {
            wants_to_scale,
            has_rival: rival.is_some(),
            has_parked,
            took_over_before: entry.parked_generation == generation,
            obstacle: if has(Reason::Forbidden) {
                Some(Reason::Forbidden)
            } else {
                obstacles.first().map(|first| first.reason)
            },
            is_overdue,
            is_active: stored_mode == Some(asked),
        });
        let is_scaling = stored_mode.is_some_and(|mode| mode != Mode::Shadow)
            && !has(Reason::Forbidden)
            && !has(Reason::NoWriter);
        let other = rival.or(with(Stance::KedasOwn));
        let scaled_by = other
            .map_or_else(|| if is_scaling { EVENKEEL } else { NOBODY }.into(), |other| other.key.short());

        // A pod with no sample yet must not make a resource unready, and a pause is a person's own doing.
        let is_waiting = wants_to_scale && rival.is_some();
        obstacles.retain(|obstacle| match obstacle.reason {
            Reason::NoData => is_waiting || wants_to_scale && is_overdue,
            Reason::Paused => is_waiting,
            _ => true,
        });
        if let (Step::Yield, Some(other)) = (step, rival) {
            let advice = "Remove it, or keep its owner from restoring it and change this policy to try again";
            obstacles.insert(
                0,
                Obstacle::new(
                    Reason::Yielded,
                    format!("the {} was restored, so it scales the workload. {advice}", other.key.short()),
                ),
            );
        }
        match self.carry_out(step, entry, brief, autoscalers).await {
            Err(error) => obstacles.insert(0, refusal(&error)),
            Ok(false) => obstacles.push(Obstacle::new(Reason::Pending, "the change is under way")),
            Ok(true) => {
                let awaited = |other: &Arc<Object>| format!("the {} has not stopped yet", other.key.short());
                obstacles.extend(
                    other
                        .filter(|_| wants_to_scale)
                        .map(|other| Obstacle::new(Reason::Pending, awaited(other))),
                );
            }
        }
        Outcome { scaled_by, obstacle: obstacles.into_iter().next() }
    }

    /// Says whether all was as it should be already.
    async fn carry_out(
        &self,
        step: Step,
        entry: &mut Entry,
        brief: Option<&Brief>,
        autoscalers: &[Arc<Object>],
    ) -> Result<bool> {
        let mut is_done = true;
        let mode = match step {
            Step::Shadow | Step::Yield => {
                is_done =
                    !autoscalers.iter().any(|other| autoscaler::needs_restoring(other, self.own_cluster()));
                self.restore(autoscalers).await?;
                entry.parked_generation.take_if(|_| step == Step::Shadow);
                Mode::Shadow
            }
            Step::Scale | Step::Park => mode_of(&entry.object.value["spec"]),
        };
        if let Some(brief) = brief.filter(|_| !entry.is_overruled) {
            is_done &= self.publish(entry, brief, mode, None).await?;
        }
        for other in self.parkable(autoscalers).filter(|_| step == Step::Park) {
            let parked = parking::park(&self.cluster.api, other, self.own_cluster()).await?;
            self.objects.written(other.key.family, parked);
            is_done = false;
        }
        Ok(is_done)
    }

    fn parkable<'a>(&'a self, autoscalers: &'a [Arc<Object>]) -> impl Iterator<Item = &'a Arc<Object>> {
        autoscalers.iter().filter(|other| autoscaler::stance(other, self.own_cluster()) == Stance::Scaling)
    }

    /// What keeps the writer from deciding on this policy.
    fn why_unable(&self, entry: &Entry, brief: Option<&Brief>) -> Option<Obstacle> {
        let Some(brief) = brief.filter(|brief| brief.has_writer) else {
            return Some(Obstacle::new(
                Reason::NoWriter,
                "`evenkeel serve` does not answer, or has no writer",
            ));
        };
        let owner = policies::owner_of(entry.object.key.family);
        if !entry
            .wish
            .policy
            .as_ref()
            .or(brief.policy.as_ref())
            .is_some_and(|policy| policies::is_stored(brief, policy, owner))
        {
            return Some(Obstacle::new(Reason::Pending, "the writer has not taken the policy yet"));
        }
        let Some(target) = &entry.wish.target else {
            let advice = format!(
                "no connector reports its nodes: add `{}` to `pools` in the connector's settings",
                brief.target
            );
            return matches!(brief.hold, Some(Code::NoCount | Code::NoInventory))
                .then(|| Obstacle::new(Reason::NoNodes, advice));
        };
        if self.cluster.uid_of(&target.workload).is_none() {
            let cause = self.cluster.why_unwatched(target, &self.link.health);
            return Some(Obstacle::new(
                Reason::NoWorkload,
                cause.unwrap_or_else(|| format!("{} does not exist", target.workload)),
            ));
        }
        Obstacle::in_decision(brief)
    }

    /// Has the API server try the writes that scaling needs, so that its admission rules count too.
    async fn try_writes(&self, entry: &mut Entry, autoscalers: &[Arc<Object>]) -> Option<Obstacle> {
        let (Target { workload, kind, .. }, api) = (entry.wish.target.as_ref()?, &self.cluster.api);
        if entry.trial.as_ref().is_none_or(|(_, until)| Instant::now() >= *until) {
            let trial = async {
                api.try_scale(kind, &workload.namespace, &workload.name)
                    .await
                    .with_context(|| format!("the connector cannot scale {workload}"))?;
                for other in self.parkable(autoscalers) {
                    let kind = other.key.family.kind();
                    let tried = api.try_patch(
                        &kind,
                        other.namespace(),
                        &other.key.name,
                        autoscaler::park(other, self.own_cluster()),
                    );
                    tried
                        .await
                        .with_context(|| format!("the connector cannot park the {}", other.key.short()))?;
                }
                anyhow::Ok(())
            };
            let obstacle = trial.await.err().as_ref().map(refusal);
            let lasts = if obstacle.is_none() { TRIAL_PASSED } else { TRIAL_FAILED };
            entry.trial = Some((obstacle, Instant::now() + lasts));
        }
        entry.trial.as_ref()?.0.clone()
    }

    /// Restores those of one workload's autoscalers that are parked.
    pub(super) async fn restore(&self, autoscalers: &[Arc<Object>]) -> Result<()> {
        for other in autoscalers.iter().filter(|other| autoscaler::needs_restoring(other, self.own_cluster()))
        {
            let Ok((_, Some(target))) = &other.subject else { continue };
            // No command may go through from the moment that it is at work again.
            self.cluster.add_rival(target.workload.clone(), other.key.to_string());
            if let Some(restored) = parking::restore(&self.cluster.api, other).await? {
                self.objects.written(other.key.family, restored);
                self.cluster.notify(
                    target,
                    "Restored",
                    format!("the {} is restored", other.key.short()),
                    false,
                );
            }
        }
        Ok(())
    }
}

fn refusal(error: &anyhow::Error) -> Obstacle {
    match () {
        () if is_status(error, FORBIDDEN) => Obstacle::new(Reason::Forbidden, one_line(error)),
        () if is_status(error, NOT_FOUND) => Obstacle::new(Reason::NoWorkload, one_line(error)),
        () if is_status(error, CONFLICT) => Obstacle::new(Reason::Pending, "the change is under way"),
        () => Obstacle::new(Reason::ApiError, one_line(error)),
    }
}
