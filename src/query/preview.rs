//! What changes of policy would do to the counts, found by trying them on a copy of the state.

use anyhow::{Result, bail};
use serde::Serialize;

use super::fold::{Samples, Scope, fold};
use super::renames::renamed;
use super::{View, describe};
use crate::BadInput;
use crate::core::Engine;
use crate::core::input::{Accepted, Input, Message};
use crate::core::name::{Name, Text};
use crate::core::policy::{Mode, Policy};
use crate::core::record::{Code, Record};
use crate::core::state::Target;
use crate::core::time::Timestamp;
use crate::store::Store;

/// Beyond this many names, it is quicker to read every target's records.
const FEW_TARGETS: usize = 100;

/// What a command does to a policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub(crate) enum PolicyChange {
    New,
    Changed,
    Unchanged,
    Deleted,
    Renamed,
}

impl PolicyChange {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Changed => "changed",
            Self::Unchanged => "unchanged",
            Self::Deleted => "deleted",
            Self::Renamed => "renamed",
        }
    }
}

impl From<PolicyChange> for &str {
    fn from(change: PolicyChange) -> Self {
        change.as_str()
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Effect {
    pub target: Name,
    pub policy: PolicyChange,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_to: Option<Name>,
    /// The policy's owner, where the change is not made in its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_owner: Option<Text>,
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
    if events.is_empty() {
        return Ok(Vec::new());
    }
    let is_pool = |event: &Accepted| matches!(event.input, Input::Policy(Some(Policy::Pool(_))));
    let has_pools = events.iter().any(is_pool) || !view.pools().await?.is_empty();
    let names = events.iter().flat_map(|event| new_name(event).into_iter().chain([&event.target])).cloned();
    let targets = if has_pools || events.len() > FEW_TARGETS { Vec::new() } else { names.collect() };
    let now = view.now;
    let mut engine =
        fold(store, view, &Scope { targets, samples: Samples::All, from: now, to: now }, |_, _| {})
            .await?
            .engine;

    let mut effects: Vec<Effect> =
        events.iter().flat_map(|event| as_they_stand(&engine, event, now)).collect();
    let mut log = Vec::new();
    for event in events {
        let message = Message { received: now.max(engine.state().clock()), ..event.message.clone() };
        engine.ingest_parsed(Ok(Accepted { message, ..event.clone() }), &mut log);
        if let Some(Record::Rejected(rejection)) = log.pop() {
            bail!(BadInput(format!("{} would be rejected: {}", event.target, rejection.cause)));
        }
    }
    for effect in &mut effects {
        let Heading { from, to, why } =
            heading(&engine, effect.renamed_to.as_ref().unwrap_or(&effect.target), now);
        effect.is_drastic = from.zip(to).is_some_and(|(from, to)| is_far(from, to)) && to != effect.to;
        (effect.from, effect.to) = (from, to);
        if effect.why.is_empty() {
            effect.why = why;
        }
    }
    Ok(effects)
}

fn new_name(event: &Accepted) -> Option<&Name> {
    if let Input::Rename(rename) = &event.input { Some(&rename.to) } else { None }
}

/// The targets that an event is about, with where each heads without it. Only a deletion or a
/// rename has its words yet.
fn as_they_stand(engine: &Engine, event: &Accepted, now: Timestamp) -> Vec<Effect> {
    let (state, name) = (engine.state(), &event.target);
    let subject = state.targets.named(name);
    let old = subject.and_then(Target::own_policy);
    let (policy, change) = match &event.input {
        Input::Policy(Some(new)) => match &old {
            None => (Some(new), PolicyChange::New),
            Some(old) if old == new => (Some(new), PolicyChange::Unchanged),
            Some(_) => (Some(new), PolicyChange::Changed),
        },
        Input::Policy(None) => (old.as_ref(), PolicyChange::Deleted),
        _ => (old.as_ref(), PolicyChange::Renamed),
    };
    let targets = match policy {
        Some(Policy::Pool(pool)) => {
            pool.groups.iter().map(|group| Name::of_group(name, &group.name)).collect()
        }
        Some(Policy::Service(_)) | None => vec![name.clone()],
    };
    let acts_for = event.authorship.as_ref().and_then(|authorship| authorship.owner.as_ref());
    let other_owner = subject.and_then(Target::owner).filter(|owner| Some(*owner) != acts_for);
    let effect = |target: Name| {
        let Heading { from, to, .. } = heading(engine, &target, now);
        let renamed_to = new_name(event).and_then(|to| renamed(&target, name, to));
        let why = match (&renamed_to, change, state.forwards.resolve(name, now)) {
            (Some(new), ..) => format!("it becomes {new}, and its commands go to command.{new}"),
            (None, PolicyChange::Deleted, Some(new)) => {
                format!("events under this name no longer count for {new}")
            }
            (None, PolicyChange::Deleted, None) => deletion_words(state.targets.named(&target), now),
            (None, ..) => String::new(),
        };
        let other_owner = other_owner.cloned();
        Effect { target, policy: change, renamed_to, other_owner, from, to, why, is_drastic: false }
    };
    targets.into_iter().map(effect).collect()
}

fn deletion_words(target: Option<&Target>, now: Timestamp) -> String {
    let order = target.and_then(|target| target.overrides.active(now));
    let ended = order.map(|order| format!("; no longer in force: {}", describe(order)));
    format!("the count stays, and nothing scales it{}", ended.unwrap_or_default())
}

/// Starting one task from none is no cause for alarm.
fn is_far(from: u32, to: u32) -> bool {
    from != to && (to * 2 <= from || to >= from.max(1) * 2)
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
