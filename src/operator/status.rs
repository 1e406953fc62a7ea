//! The `status` of a policy resource, with conditions as Flux and Argo CD read them. There is no I/O here.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::handover::Obstacle;
use crate::core::time::Timestamp;

/// What evenkeel makes of the policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Status {
    pub observed_generation: i64,
    /// Its name in evenkeel.
    pub target: Option<String>,
    /// `evenkeel`, another autoscaler, or `nobody`.
    pub scaled_by: Option<String>,
    /// The count that is set.
    pub desired: Option<u32>,
    pub running: Option<u32>,
    /// Why it is not ready, or else the reason of the last decision.
    pub reason: Option<String>,
    pub explanation: Option<String>,
    /// Why sources cannot be read just now.
    pub source_errors: Vec<String>,
    /// The generation for which an autoscaler was parked. If that is restored, it is not parked again.
    pub parked_generation: Option<i64>,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    observed_generation: i64,
    last_transition_time: String,
}

pub(super) const EVENKEEL: &str = "evenkeel";
pub(super) const NOBODY: &str = "nobody";

impl Status {
    /// Sets the conditions from the other fields. Those whose status is as in `before` keep their time.
    pub(super) fn with_conditions(
        mut self,
        obstacle: Option<&Obstacle>,
        before: &Self,
        now: Timestamp,
    ) -> Self {
        let scaler = self.scaled_by.as_deref().unwrap_or(NOBODY);
        let is_scaling = scaler == EVENKEEL;
        let (reason, message) = match obstacle {
            Some(Obstacle { reason, message }) => (format!("{reason:?}"), message.clone()),
            None if is_scaling => ("Scaling".into(), "evenkeel sets the count".into()),
            None => {
                ("Shadow".into(), format!("evenkeel only logs what it would do, and {scaler} sets the count"))
            }
        };
        let mut kinds = vec![("Ready", obstacle.is_none()), ("Scaling", is_scaling)];
        if let Some(obstacle) = obstacle {
            kinds.push((if obstacle.reason.is_stalled() { "Stalled" } else { "Reconciling" }, true));
            (self.reason, self.explanation) = (Some(reason.clone()), Some(message.clone()));
        }
        let condition = |(kind, holds): (&str, bool)| {
            let status = if holds { "True" } else { "False" };
            let same = before.conditions.iter().find(|own| own.r#type == kind && own.status == status);
            Condition {
                r#type: kind.into(),
                status: status.into(),
                reason: reason.clone(),
                message: message.clone(),
                observed_generation: self.observed_generation,
                last_transition_time: same
                    .map_or_else(|| super::api_time(now), |own| own.last_transition_time.clone()),
            }
        };
        self.conditions = kinds.into_iter().map(condition).collect();
        self
    }
}
