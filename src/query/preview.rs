//! What new policies would do to the counts, found by trying them on a copy of the state.

use anyhow::{Result, bail};
use serde::Serialize;

use super::View;
use super::fold::{Samples, Scope, fold};
use crate::core::Engine;
use crate::core::input::{Accepted, Input, Message};
use crate::core::name::Name;
use crate::core::policy::{Mode, Policy};
use crate::core::record::{Code, Record};
use crate::core::time::Timestamp;
use crate::store::Store;

/// Beyond this many names, it is quicker to read every target's records.
const FEW_TARGETS: usize = 100;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Effect {
    pub target: Name,
    /// "new", "changed" or "unchanged".
    pub policy: &'static str,
    /// `desired`, where it is known.
    pub from: Option<u32>,
    /// Where the count heads, once debounces, cooldowns and pauses are over.
    pub to: Option<u32>,
    pub why: String,
    /// The policy, and not only the load, would halve or double the count.
    #[serde(rename = "drastic")]
    pub is_drastic: bool,
}

/// An effect for each service, and for each group of each pool.
pub(crate) async fn preview(store: &Store, view: &mut View, events: &[Accepted]) -> Result<Vec<Effect>> {
    let policies = || {
        events
            .iter()
            .filter_map(|event| if let Input::Policy(policy) = &event.input { policy.as_ref() } else { None })
    };
    let has_pools =
        policies().any(|policy| matches!(policy, Policy::Pool(_))) || !view.pools().await?.is_empty();
    let names = policies().map(|policy| policy.name().clone());
    let targets = if has_pools || events.len() > FEW_TARGETS { Vec::new() } else { names.collect() };
    let now = view.now;
    let mut engine =
        fold(store, view, &Scope { targets, samples: Samples::All, from: now, to: now }, |_, _| {})
            .await?
            .engine;

    let mut before = Vec::new();
    for policy in policies() {
        let change = compare(&engine, policy);
        let targets = match policy {
            Policy::Service(service) => vec![service.service.clone()],
            Policy::Pool(pool) => {
                pool.groups.iter().map(|group| Name::of_group(&pool.pool, &group.name)).collect()
            }
        };
        before.extend(targets.into_iter().map(|target| (heading(&engine, &target, now), target, change)));
    }
    let mut log = Vec::new();
    for event in events {
        let message = Message { received: now.max(engine.state().clock()), ..event.message.clone() };
        engine.ingest_parsed(Ok(Accepted { message, ..event.clone() }), &mut log);
        if let Some(Record::Rejected(rejection)) = log.pop() {
            bail!("{} would be rejected: {}", event.target, rejection.cause);
        }
    }
    let effect = |(was, target, policy): (Heading, Name, _)| {
        let Heading { from, to, why } = heading(&engine, &target, now);
        let is_far = from.zip(to).is_some_and(|(from, to)| is_far(from, to));
        Effect { target, policy, from, to, why, is_drastic: is_far && to != was.to }
    };
    Ok(before.into_iter().map(effect).collect())
}

/// Starting one task from none is no cause for alarm.
fn is_far(from: u32, to: u32) -> bool {
    from != to && (to * 2 <= from || to >= from.max(1) * 2)
}

fn compare(engine: &Engine, policy: &Policy) -> &'static str {
    let target = engine.state().targets.named(policy.name());
    let service = target.and_then(|target| target.service.policy.clone()).map(Policy::Service);
    match service.or_else(|| Some(Policy::Pool(target?.pool.as_ref()?.policy.clone()?))) {
        None => "new",
        Some(old) if old == *policy => "unchanged",
        Some(_) => "changed",
    }
}

struct Heading {
    from: Option<u32>,
    to: Option<u32>,
    why: String,
}

fn heading(engine: &Engine, name: &Name, now: Timestamp) -> Heading {
    let target = engine.state().targets.named(name);
    let from = target.and_then(|target| target.desired());
    let Some(explanation) = engine.explain(name, now) else {
        return Heading { from, to: from, why: String::new() };
    };
    let (reason, wanted) = (explanation.reason, explanation.inputs.wanted);
    let to = match target.and_then(|target| target.pacing()).map(|pacing| pacing.mode) {
        Some(Mode::Shadow) => from,
        Some(Mode::UpOnly) => wanted.max(from),
        _ => wanted,
    };
    // The new policy's debounce has not begun, so its end is not known yet.
    let why = match explanation.inputs.checks.iter().max_by_key(|check| check.count) {
        Some(leader)
            if reason.code == Code::Debounce || reason.code == Code::Demand && explanation.to != wanted =>
        {
            format!("{}, within {} to {}", leader.arithmetic, explanation.inputs.min, explanation.inputs.max)
        }
        _ => reason.text,
    };
    Heading { from, to, why }
}
