//! The state of some targets at some time, from as little of the log as gives the right answer.

use std::collections::HashSet;

use anyhow::Result;
use serde::Deserialize;

use super::View;
use super::targets::texts;
use crate::core::Engine;
use crate::core::input::{Accepted, Input, TaskEvent};
use crate::core::name::Name;
use crate::core::policy::{Check, Policy, ServicePolicy};
use crate::core::record::Record;
use crate::core::time::{Span, Timestamp};
use crate::plugins;
use crate::store::{Entry, Selection, Snapshot, Store};

/// With more records than this to fold, loading the whole cluster's snapshot is likely quicker.
const FEW_RECORDS: i64 = 20_000;

/// A plot of a stretch of time takes at most one sample of a source in this long, where they are packed.
const PLOTTED_SAMPLES_EVERY: Span = Span::millis(250);

/// Which samples bear on an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Samples {
    None,
    /// Those no older than this, at the first moment of interest.
    Within(Span),
    All,
}

impl Samples {
    /// What a policy's checks can still see.
    pub(crate) fn seen_by(policy: Option<&ServicePolicy>) -> Self {
        let aggregations = policy.iter().flat_map(|policy| &policy.checks).filter_map(Check::signal);
        aggregations
            .map(|(_, aggregation)| aggregation.window + aggregation.forget_after)
            .max()
            .map_or(Self::None, Self::Within)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Scope {
    /// Empty for every target.
    pub targets: Vec<Name>,
    pub samples: Samples,
    /// The first moment of interest.
    pub from: Timestamp,
    pub to: Timestamp,
}

/// Where some moments fall in the log.
#[derive(Deserialize)]
struct Bearings {
    horizon: i64,
    /// No later than the first moment of interest.
    from: i64,
    /// The same for the oldest sample that bears on it.
    samples_from: i64,
    /// No earlier than the last moment of interest. `None` for the end of the log.
    through: Option<i64>,
    records: i64,
}

pub(super) struct Folded {
    pub engine: Engine,
    /// Samples that were needed may have been archived.
    pub lacks_samples: bool,
}

/// Folds the scope's records. `visit` sees each, with the engine as it was before it.
pub(super) async fn fold(
    store: &Store,
    view: &mut View,
    scope: &Scope,
    mut visit: impl FnMut(&Engine, &Entry),
) -> Result<Folded> {
    let scope = &Scope { targets: view.with_other_names(&scope.targets).await?, ..scope.clone() };
    let samples_since = match scope.samples {
        Samples::Within(span) => Some(scope.from - span),
        Samples::None | Samples::All => None,
    };
    let bearings = view.bearings(scope, samples_since).await?;
    let (mut reader, mut engine, mut after) = (store.reader().await?, plugins::new_engine(), 0);
    let reaches_horizon = scope.samples != Samples::None && bearings.samples_from < bearings.horizon;
    if reaches_horizon
        || scope.samples == Samples::All
        || scope.targets.is_empty()
        || bearings.records > FEW_RECORDS
    {
        let snapshot = reader.snapshot_about(&scope.targets, bearings.from).await?;
        (engine, after) = (plugins::engine_from(snapshot.state), snapshot.position);
    }
    let selection = Selection {
        after,
        through: bearings.through,
        targets: scope.targets.clone(),
        samples_since,
        without_samples: scope.samples == Samples::None,
        until: Some(scope.to),
        thin_samples: (scope.from < scope.to).then_some(PLOTTED_SAMPLES_EVERY),
        ..Selection::default()
    };
    reader
        .scan(&selection, |entry| {
            visit(&engine, &entry);
            engine.apply(&entry.record);
            Ok(())
        })
        .await?;
    reader.close().await?;
    Ok(Folded { engine, lacks_samples: reaches_horizon && after < bearings.horizon })
}

/// A pool at a time. No sample bears on it, but any target may have tasks in it. So it folds those
/// that had at the last snapshot, and all of them only if another has joined since.
pub(super) async fn fold_pool(
    store: &Store,
    view: &mut View,
    pool: &Name,
    time: Timestamp,
) -> Result<Folded> {
    let scope = Scope { targets: Vec::new(), samples: Samples::None, from: time, to: time };
    let (bearings, mut reader) = (view.bearings(&scope, None).await?, store.reader().await?);
    // A group's name starts with that of its pool, which may itself hold a slash.
    let names = pool.match_indices('/').filter_map(|(end, _)| pool[..end].parse().ok());
    let names: Vec<Name> = names.chain([pool.clone()]).collect();
    let Snapshot { position, state } = reader.snapshot_about(&names, bearings.from).await?;
    let members: HashSet<Name> = state.targets.iter().map(|(_, target)| target.name.clone()).collect();
    let is_member = |name: &Name| {
        let is_group =
            |pool: &Name| name.strip_prefix(pool.as_str()).is_some_and(|rest| rest.starts_with('/'));
        members.contains(name) || name.as_str() == Name::ALL || names.iter().any(is_group)
    };
    let (mut engine, mut has_newcomer) = (plugins::engine_from(state), !members.contains(pool));
    if !has_newcomer {
        let (through, until) = (bearings.through, Some(time));
        let others = view.targets_that_mention(&names, position, through).await?;
        let targets = members.iter().cloned().chain(others).collect();
        let selection =
            Selection { through, until, targets, without_samples: true, ..Selection::after(position) };
        let scan = reader.scan(&selection, |Entry { record, .. }| {
            match &record {
                Record::Input(Accepted { target, input, .. }) => {
                    has_newcomer |= joins(&names, target, input, is_member);
                    if is_member(target) {
                        engine.apply(&record);
                    }
                }
                Record::Decision { target, .. } if !is_member(target) => {}
                Record::Decision { .. } | Record::Cluster { .. } | Record::Rejected(_) => {
                    engine.apply(&record)
                }
            }
            Ok(())
        });
        scan.await?;
    }
    reader.close().await?;
    match has_newcomer {
        true => fold(store, view, &scope, |_, _| {}).await,
        false => Ok(Folded { engine, lacks_samples: false }),
    }
}

/// Whether an input may bring a target that is no member into one of the pools.
fn joins(pools: &[Name], target: &Name, input: &Input, is_member: impl Fn(&Name) -> bool) -> bool {
    let is_ours = |pool: &Name| pools.contains(pool);
    let brings = |task: &TaskEvent| {
        (is_ours(target) || task.pool.as_ref().is_some_and(is_ours))
            && !is_member(task.target.as_ref().unwrap_or(target))
    };
    match input {
        Input::Task(task) => brings(task),
        Input::Inventory(inventory) => inventory.tasks.iter().flatten().any(brings),
        Input::Policy(Some(Policy::Service(policy))) => {
            policy.pool.as_ref().is_some_and(is_ours) && !is_member(target)
        }
        // Either name may be one that it has left out.
        Input::Rename(rename) => is_member(target) || is_member(&rename.to),
        Input::Policy(_)
        | Input::Node(_)
        | Input::Metric(_)
        | Input::Scaling(_)
        | Input::Override(_)
        | Input::Forecast(_) => false,
    }
}

impl View {
    async fn bearings(&mut self, scope: &Scope, samples_since: Option<Timestamp>) -> Result<Bearings> {
        let sql = format!(
            "SELECT horizon,
                    CASE WHEN $2 >= now() THEN position ELSE greatest(evenkeel.position_by($1, $2), (
                        SELECT max(position) FROM evenkeel.snapshots WHERE cluster = $1 AND taken_at <= $2)) END AS from,
                    CASE WHEN horizon > 0 AND $3 IS NOT NULL THEN evenkeel.position_by($1, $3) ELSE 0 END AS samples_from,
                    CASE WHEN $4 < now() THEN (
                        SELECT landmark FROM evenkeel.landmark_from($1, (
                            SELECT evenkeel.landmark_before($1, $4 + interval '1 minute') + 1))) END AS through,
                    (SELECT coalesce(sum(count), 0) FROM (
                        SELECT 1 AS count FROM evenkeel.records WHERE cluster = $1 AND target = ANY ($5)
                        UNION ALL SELECT count FROM evenkeel.chunks WHERE cluster = $1 AND target = ANY ($5) AND kind <> 'metric'
                        LIMIT {FEW_RECORDS} + 1) few) AS records
             FROM evenkeel.clusters WHERE cluster = $1"
        );
        let query =
            self.sql(sql).bind_time(Some(scope.from)).bind_time(samples_since).bind_time(Some(scope.to));
        query.bind(texts(&scope.targets)).row().await?.ok_or_else(|| anyhow::anyhow!("the cluster is gone"))
    }

    /// Searches the text of a stretch of the log, which is far quicker than reading its events. It
    /// gives the pools' groups, every target that may have joined one, and perhaps some more.
    async fn targets_that_mention(
        &mut self,
        pools: &[Name],
        after: i64,
        through: Option<i64>,
    ) -> Result<Vec<Name>> {
        // A chunk may cut a name before its first letter. An escape or base64 can hide one anywhere.
        let words = pools.iter().map(|pool| pool.trim_start_matches(|c: char| !c.is_ascii_alphanumeric()));
        let patterns: Vec<String> = words.chain([r"\\", "base64"]).map(|word| format!("%{word}%")).collect();
        let groups: Vec<String> = pools.iter().map(|pool| format!("{pool}/%")).collect();
        let sql = "
            WITH mentioning AS MATERIALIZED (
                SELECT id FROM evenkeel.texts WHERE cluster = $1 AND needed_through IS NULL AND body LIKE ANY ($4))
            SELECT target FROM evenkeel.records
            WHERE cluster = $1 AND position > $2 AND position <= $3
              AND (kind = 'rename' OR target LIKE ANY ($5) OR target = ANY ($6)
                   OR kind IN ('task', 'inventory', 'policy') AND payload LIKE ANY ($7))
            UNION
            SELECT target FROM evenkeel.chunks
            WHERE cluster = $1 AND position > $2 - evenkeel.chunk_span() AND position <= $3 AND last_position > $2
              AND (target LIKE ANY ($5) OR target = ANY ($6) OR kind IN ('task', 'inventory', 'policy')
                   AND (lines LIKE ANY ($4) OR templates && ARRAY(SELECT id FROM mentioning)))";
        let query = self.sql(sql).bind(after).bind(through.unwrap_or(i64::MAX));
        let bytes: Vec<Vec<u8>> = patterns.iter().map(|pattern| pattern.clone().into_bytes()).collect();
        query.bind(patterns).bind(groups).bind(texts(pools)).bind(bytes).values().await
    }

    /// The pools whose inventories may be how `name`'s tasks were reported. A pool's inventory is
    /// large, so they are read only for a target that shows a sign of it.
    pub(super) async fn pools_behind(&mut self, name: &Name, engine: &Engine) -> Result<Vec<Name>> {
        let target = engine.state().targets.named(name);
        let declared = target.and_then(|target| target.service.policy.as_ref()?.pool.clone());
        let mut tasks = target.into_iter().flat_map(|target| target.service.tasks.iter()).peekable();
        let is_unheard =
            tasks.peek().is_none() && self.target(name).await?.is_some_and(|row| row.running > 0);
        if is_unheard || tasks.any(|(_, task)| task.pool.is_some() && task.pool != declared) {
            return self.pools().await;
        }
        Ok(Vec::from_iter(declared))
    }
}
