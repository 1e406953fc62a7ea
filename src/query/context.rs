//! What an explanation needs beside the decider's own verdict.

use anyhow::Result;
use serde::Serialize;

use super::standing::unanswered;
use super::{NodeRow, View, count, when};
use crate::core::Engine;
use crate::core::name::Name;
use crate::core::record::Explanation;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Context {
    /// What the platform calls the target, such as "Deployment shop/web".
    pub workload: Option<String>,
    /// Which command has had no answer, and for how long.
    #[serde(skip)]
    pub(super) unanswered: Option<String>,
    /// Where an override sets the maximum.
    #[serde(skip)]
    pub(super) max_once_lifted: Option<MaxOnceLifted>,
    #[serde(skip)]
    pub(super) min_is_overridden: bool,
    /// Those of a pool, or of a group.
    #[serde(skip)]
    pub nodes: Vec<NodeRow>,
}

/// The policy's maximum, beside an override's.
#[derive(Clone, Copy, Debug)]
pub(super) enum MaxOnceLifted {
    Higher(u32),
    NoHigher,
}

/// The target itself. Counts and bounds are a group's, so for a pool it is the group that holds it.
pub(super) fn holder(Explanation { target, reason, inputs, .. }: &Explanation) -> Name {
    let mut groups = inputs.pool.iter().filter(|pool| pool.pool == *target).flat_map(|pool| &pool.groups);
    let group = groups.find(|group| group.reason == Some(reason.code));
    group.map_or_else(|| target.clone(), |group| Name::of_group(target, &group.group))
}

impl View {
    pub(super) async fn context(&mut self, engine: &Engine, explanation: &Explanation) -> Result<Context> {
        let (Explanation { target, time, inputs, .. }, holder) = (explanation, holder(explanation));
        let mut context = Context::default();
        if let Some(report) = &inputs.pool {
            context.nodes = NodeRow::all(engine.state(), report);
            let is_its_own = |row: &NodeRow| Name::of_group(&report.pool, &row.report.group) == *target;
            context.nodes.retain(|row| report.pool == *target || is_its_own(row));
        }

        let order = engine.state().targets.named(&holder).and_then(|holder| holder.overrides.active(*time));
        context.min_is_overridden = order.is_some_and(|order| order.min.is_some());
        if let Some(max) = order.and_then(|order| order.max) {
            let higher = self.policy_max(&holder).await?.filter(|policy_max| *policy_max > max);
            context.max_once_lifted = Some(higher.map_or(MaxOnceLifted::NoHigher, MaxOnceLifted::Higher));
        }

        for name in [vec![target.clone()], self.groups(target).await?].concat() {
            let row = self.target(&name).await?.filter(|row| row.is_unanswered());
            if let Some((sent, to)) = row.and_then(|row| row.unanswered_since.zip(row.desired)) {
                let command = format!("for {name} to go to {}", count(Some(to)));
                context.unanswered = Some(unanswered(&command, &when(sent, *time)));
            }
        }

        let sql = "SELECT data ->> 'workload' FROM evenkeel.events
                   WHERE cluster = $1 AND target = $2 AND kind = 'scaling' AND time <= $3
                     AND data ->> 'status' = 'observed' ORDER BY position DESC LIMIT 1";
        context.workload = self.sql(sql).bind(target.as_str()).bind_time(Some(*time)).value().await?;
        Ok(context)
    }

    /// Of a service or a group.
    async fn policy_max(&mut self, name: &Name) -> Result<Option<u32>> {
        let sql = "SELECT policy -> 'max' FROM evenkeel.settings WHERE cluster = $1 AND target = $2
                   UNION ALL
                   SELECT g -> 'max' FROM evenkeel.settings, jsonb_array_elements(policy -> 'groups') g
                   WHERE cluster = $1 AND target || '/' || (g ->> 'name') = $2";
        self.sql(sql).bind(name.as_str()).value().await
    }
}
