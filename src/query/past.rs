//! Why a target does or did what it does: the core is asked again, over the log up to that time.

use anyhow::Result;
use serde::Serialize;

use super::fold::{Folded, Samples, Scope, fold, fold_pool};
use super::{Context, DecisionFilter, DecisionRow, Unknown, View};
use crate::core::name::Name;
use crate::core::policy::{Check, ServicePolicy};
use crate::core::record::{Explanation, Reason};
use crate::core::state::{ActiveOverride, Counts, Target};
use crate::core::time::{Span, Timestamp};
use crate::store::Store;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Explained {
    #[serde(flatten)]
    pub explanation: Explanation,
    #[serde(flatten)]
    pub context: Context,
    /// The decision itself, where this is a logged one and not worked out again.
    pub logged: Option<DecisionRow>,
    pub tasks: Option<Counts>,
    pub r#override: Option<ActiveOverride>,
    /// The last command before it. For a pool, the last to any of its groups.
    pub last_command: Option<DecisionRow>,
    /// A command in the second after it. Times are shown to the second, so that may be the one meant.
    pub next_command: Option<DecisionRow>,
    /// Whose pause holds it: its own name, its pool's, or `_all`.
    pub paused: Option<Name>,
    /// Metrics that have come, and that no check reads, while a check has had none of its own.
    pub unread_metrics: Vec<Name>,
    /// The platform has neither answered the last command nor followed it.
    pub is_unanswered: bool,
    pub warnings: Vec<String>,
    /// Whether it is about the present.
    #[serde(skip)]
    pub is_current: bool,
}

/// Where a target stood at a time, or stands now.
pub(crate) async fn explain(
    store: &Store,
    view: &mut View,
    name: &Name,
    at: Option<Timestamp>,
) -> Result<Explained> {
    let Some(time) = at.map(|at| at.min(view.now)) else {
        view.must_be_current(name).await?;
        return explain_as_named(store, view, name, None).await;
    };
    view.must_know(name).await?;
    let then = view.lineage(name).await?.name_at(time).clone();
    let mut explained = explain_as_named(store, view, &then, Some(time)).await?;
    explained.warnings.extend((then != *name).then(|| format!("At that time {name} was called {then}.")));
    Ok(explained)
}

async fn explain_as_named(
    store: &Store,
    view: &mut View,
    name: &Name,
    at: Option<Timestamp>,
) -> Result<Explained> {
    let time = at.unwrap_or(view.now);
    let mut filter = DecisionFilter {
        targets: vec![name.clone()],
        until: Some(time),
        limit: 1,
        ..DecisionFilter::default()
    };
    let last = view.decisions(&filter).await?.pop();
    let Folded { engine, lacks_samples } = match last.as_ref().is_some_and(|last| last.inputs.pool.is_some())
    {
        true => fold_pool(store, view, name, time).await?,
        false => fold_service(store, view, name, time).await?,
    };
    let Some(explanation) = engine.explain(name, time) else {
        let cause = match at {
            Some(_) => format!("{name} had no policy at {time}, so nothing was decided for it"),
            None => format!("{name} has no policy, so nothing is decided for it: `evenkeel apply` one"),
        };
        return Err(Unknown(cause).into());
    };
    if let Some(last) = last.filter(|_| lacks_samples) {
        let warning = format!(
            "The samples of {time} have been archived or dropped. This is the last decision logged before then."
        );
        return Ok(Explained { warnings: vec![warning], ..Explained::from(last) });
    }

    filter.only_commands = true;
    filter.targets.extend(view.groups(name).await?);
    let next = DecisionFilter { since: Some(time), until: Some(time + Span::seconds(1)), ..filter.clone() };
    let target = engine.state().targets.named(name);
    let context = view.context(&engine, &explanation, at.is_some()).await?;
    let is_unanswered = context.unanswered.is_some();
    Ok(Explained {
        context,
        explanation,
        logged: None,
        next_command: view.decisions(&next).await?.pop().filter(|next| next.time > time),
        paused: target.and_then(|target| engine.state().pause_on(target, time)?.owner.parse().ok()),
        unread_metrics: target
            .filter(|target| misses_a_metric(target))
            .map(unread_metrics)
            .unwrap_or_default(),
        is_unanswered,
        tasks: target.filter(|target| target.reports_tasks()).map(|target| target.counts()),
        r#override: target.and_then(|target| target.overrides.active(time).cloned()),
        last_command: view.decisions(&filter).await?.pop(),
        warnings: if at.is_none() { view.health().await?.warnings() } else { Vec::new() },
        is_current: at.is_none(),
    })
}

/// A decision as it was logged, with all that it rested on.
pub(crate) async fn explain_decision(view: &mut View, position: i64) -> Result<Explained> {
    let after = position.saturating_sub(1);
    let filter = DecisionFilter { after, through: Some(position), limit: 1, ..DecisionFilter::default() };
    let missing = || Unknown(format!("there is no decision {position}: `evenkeel history` lists them"));
    Ok(view.decisions(&filter).await?.pop().ok_or_else(missing)?.into())
}

impl From<DecisionRow> for Explained {
    fn from(decision: DecisionRow) -> Self {
        let explanation = Explanation {
            target: decision.target.clone(),
            time: decision.time,
            reason: Reason { code: decision.reason, text: decision.explanation.clone() },
            to: decision.command.and(decision.to_count),
            until: decision.until,
            inputs: decision.inputs.clone(),
        };
        Self {
            context: Context::default(),
            explanation,
            logged: Some(decision),
            tasks: None,
            r#override: None,
            last_command: None,
            next_command: None,
            paused: None,
            unread_metrics: Vec::new(),
            is_unanswered: false,
            warnings: Vec::new(),
            is_current: false,
        }
    }
}

/// Today's policy is the first guess at what must be read. What that shows may call for more.
async fn fold_service(store: &Store, view: &mut View, name: &Name, time: Timestamp) -> Result<Folded> {
    let samples = learned_from(view.service_policy(name).await?.as_ref());
    let guess = Scope { targets: vec![name.clone()], samples, from: time, to: time };
    let folded = fold(store, view, &guess, |_, _| {}).await?;

    let mut needed = guess.clone();
    needed.targets.extend(view.pools_behind(name, &folded.engine).await?);
    if let Some(target) = folded.engine.state().targets.named(name) {
        // Only an older sample can say when a silent metric was last heard of.
        let samples = if misses_a_metric(target) {
            Samples::All
        } else {
            learned_from(target.service.policy.as_deref())
        };
        needed.samples = needed.samples.max(samples);
    }
    if needed == guess { Ok(folded) } else { fold(store, view, &needed, |_, _| {}).await }
}

pub(super) fn learned_from(policy: Option<&ServicePolicy>) -> Samples {
    let forecasts = policy.iter().flat_map(|policy| &policy.checks).any(Check::learns);
    if forecasts { Samples::All } else { Samples::seen_by(policy) }
}

fn misses_a_metric(target: &Target) -> bool {
    let mut misses = false;
    for check in target.service.policy.iter().flat_map(|policy| &policy.checks) {
        check.each_signal(|metric, _| misses |= target.service.series(metric).is_none());
    }
    misses
}

fn unread_metrics(target: &Target) -> Vec<Name> {
    let mut heard: Vec<Name> =
        target.service.all_series().iter().map(|series| series.name().clone()).collect();
    for check in target.service.policy.iter().flat_map(|policy| &policy.checks) {
        check.each_signal(|metric, _| heard.retain(|name| name != metric));
    }
    heard
}

impl View {
    pub(super) async fn service_policy(&mut self, name: &Name) -> Result<Option<ServicePolicy>> {
        Ok(self.policy(name).await?.and_then(|policy| serde_json::from_value(policy).ok()))
    }
}
