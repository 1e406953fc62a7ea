//! What an explanation needs beside the decider's own verdict.

use anyhow::Result;
use serde::Serialize;

use super::standing::{UNANSWERED_AFTER, unanswered};
use super::{NodeRow, TargetFilter, TargetRow, View, rough};
use crate::core::Engine;
use crate::core::name::Name;
use crate::core::record::Explanation;
use crate::core::state::Target;
use crate::core::time::Timestamp;

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Context {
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

/// The target, time and count of a command that, by `time`, had for too long been neither answered nor followed.
fn awaited(target: &Target, time: Timestamp) -> Option<(Name, Timestamp, u32)> {
    let (sent, desired) = target.scaling.unanswered_since().zip(target.desired())?;
    (sent + UNANSWERED_AFTER < time && target.counts().live() != desired)
        .then(|| (target.name.clone(), sent, desired))
}

impl View {
    pub(super) async fn context(
        &mut self,
        engine: &Engine,
        explanation: &Explanation,
        is_past: bool,
    ) -> Result<Context> {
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

        let names = [vec![target.clone()], self.groups(target).await?].concat();
        let (awaited, tense) = if is_past {
            let mut targets = names.iter().filter_map(|name| engine.state().targets.named(name));
            (targets.find_map(|then| awaited(then, *time)), "before")
        } else {
            // The list of targets and the page of one must agree.
            let rows = self.targets(&TargetFilter { names, ..TargetFilter::default() }).await?.targets;
            let mut rows = rows.into_iter().filter(TargetRow::is_unanswered);
            (rows.find_map(|row| Some((row.target, row.unanswered_since?, row.desired?))), "ago")
        };
        context.unanswered = awaited.map(|(name, sent, to)| {
            unanswered(&format!("for {name} to go to {to}"), &format!("{} {tense}", rough(*time - sent)))
        });

        // Chunks are unpacked from the newest back, and only until one has such a report.
        let sql = "SELECT workload FROM (
                       (SELECT position, data ->> 'workload' AS workload
                        FROM (SELECT position, payload FROM evenkeel.records
                              WHERE cluster = $1 AND target = $2 AND kind = 'scaling' AND time <= $3
                              ORDER BY position + 0 DESC OFFSET 0) r,
                             LATERAL (SELECT convert_from(payload, 'UTF8')::jsonb AS data) parsed
                        WHERE data ->> 'status' = 'observed' LIMIT 1)
                       UNION ALL
                       (SELECT e.* FROM (SELECT position FROM evenkeel.chunks
                                         WHERE cluster = $1 AND target = $2 AND kind = 'scaling' AND earliest <= $3
                                         ORDER BY position + 0 DESC OFFSET 0) c,
                             LATERAL (SELECT position, text::jsonb ->> 'workload' FROM evenkeel.packed_events
                                      WHERE cluster = $1 AND chunk_position = c.position AND time <= $3
                                        AND text::jsonb ->> 'status' = 'observed' ORDER BY position DESC LIMIT 1) e
                        LIMIT 1)
                       LIMIT 1) newest";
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
