//! What `apply`, `delete`, `rollback` and `rename` share: preview the change, refuse one that looks
//! like a slip, publish it, and say what happened.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::output::{self, cell, coloured, printable, warn};
use super::overrides::Signature;
use super::{BadInput, runtime, sending};
use crate::core::input::{Accepted, Authorship};
use crate::core::name::{Name, Text};
use crate::query::{self, Effect, Level, PolicyChange, View, count};

#[derive(Debug, clap::Args)]
pub(super) struct Changing {
    /// Go ahead even if a count would be halved or doubled, a policy has another owner, or there is no preview
    #[arg(long, short)]
    yes: bool,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    /// What the change comes from, such as a commit, for the log
    #[arg(long, value_name = "TEXT", env = "EVENKEEL_REVISION")]
    revision: Option<Text>,
    #[command(flatten)]
    signature: Signature,
}

/// The events of one command.
pub(super) struct Change {
    pub events: Vec<Accepted>,
    /// "Applied" and "2 policies".
    pub verb: &'static str,
    pub object: String,
    /// Why it must not go ahead, even with `--yes`.
    pub objection: Option<String>,
}

/// An owner on the command line. An unset variable must not turn one set's command into everyone's.
pub(super) fn owner(text: &str) -> Result<Text, String> {
    if text.is_empty() { Err("an owner cannot be empty".into()) } else { text.parse() }
}

pub(super) fn policies(count: usize) -> String {
    if count == 1 { "1 policy".into() } else { format!("{count} policies") }
}

pub(super) fn applying(name: &Name, policy: &Value, authorship: &Authorship) -> Result<Accepted, BadInput> {
    sending::checked(&format!("policy.{name}"), authorship.policy_payload(policy))
}

pub(super) fn deleting(name: &Name, authorship: &Authorship) -> Result<Accepted, BadInput> {
    sending::checked(&format!("policy.{name}"), authorship.deletion_payload())
}

/// For a change that cannot be worked out without Postgres.
pub(super) fn needed<'a>(view: Option<&'a mut View>, what: &str) -> Result<&'a mut View> {
    view.ok_or_else(|| anyhow::anyhow!("{what} needs Postgres, even with --yes"))
}

impl Changing {
    pub(super) fn authorship(&self, owner: Option<Text>) -> Result<Authorship, BadInput> {
        let line = |flag: &str, text: Option<String>| {
            text.map(|text| text.parse()).transpose().map_err(|cause| BadInput(format!("{flag}: {cause}")))
        };
        let (by, reason) =
            (line("--by", self.signature.by())?, line("--reason", self.signature.reason.clone())?);
        Ok(Authorship { by, revision: self.revision.clone(), owner, reason, ..Authorship::default() })
    }

    /// `plan` gets no view where Postgres is away and `--yes` was given.
    pub(super) fn run(&self, plan: impl AsyncFnOnce(Option<&mut View>) -> Result<Change>) -> Result<()> {
        let sending = &self.signature.sending;
        runtime::block_on(async {
            let bus = if self.dry_run { None } else { Some(sending.bus().await?) };
            let (store, change, effects) = match sending.store().await {
                Ok(store) => {
                    let mut view = View::of(&store).await?;
                    let change = plan(Some(&mut view)).await?;
                    let effects = query::preview(&store, &mut view, &change.events).await?;
                    (Some(store), change, effects)
                }
                Err(error) if self.yes && !self.dry_run => {
                    warn(format!("there is no preview: {error:#}"));
                    (None, plan(None).await?, Vec::new())
                }
                Err(error) => {
                    return Err(error.context("cannot preview the change (--yes applies it unseen)"));
                }
            };
            // What is shown must not decide what is done, so a closed pipe is only reported at the end.
            let shown = if sending.json || effects.is_empty() { Ok(()) } else { show(&effects) };

            let refusal = change.objection.clone().or_else(|| doubts(&effects).filter(|_| !self.yes));
            let (applies, logged) = match bus.filter(|_| refusal.is_none()) {
                Some(bus) => (true, sending::send(&bus, store.as_ref(), &change.events).await?),
                None => (false, false),
            };
            let shown = shown.and_then(|()| match sending.json {
                true => output::json(&json!({"applied": applies, "logged": logged, "targets": effects})),
                false if applies => {
                    let done = if logged { change.verb } else { "Published" };
                    Ok(writeln!(anstream::stdout(), "{done} {}.", change.object)?)
                }
                false if self.dry_run => {
                    Ok(writeln!(anstream::stdout(), "Nothing was applied: this is a dry run.")?)
                }
                false => Ok(()),
            });
            match refusal {
                Some(refusal) if !self.dry_run => Err(BadInput(printable(refusal)).into()),
                _ => {
                    change.objection.iter().for_each(warn);
                    shown
                }
            }
        })
    }
}

fn show(effects: &[Effect]) -> Result<()> {
    let rows = effects.iter().map(|effect| {
        let level = match effect.to == effect.from {
            true => Level::Calm,
            false if effect.is_drastic => Level::Fault,
            false => Level::Change,
        };
        let (from, to) = (cell(count(effect.from)), coloured(count(effect.to), level));
        let owner = effect.other_owner.iter().map(|owner| format!("it belongs to {owner}"));
        let why = owner.chain([effect.why.clone()]).filter(|words| !words.is_empty()).join("; ");
        vec![cell(&effect.target), cell(effect.policy.as_str()), from, to, cell(why)]
    });
    Ok(output::table(&mut anstream::stdout().lock(), &["TARGET", "POLICY", "NOW", "HEADS FOR", "WHY"], rows)?)
}

/// What needs `--yes`, if anything does.
fn doubts(effects: &[Effect]) -> Option<String> {
    const NAMED: usize = 3;
    let some_of = |doubts: Vec<String>, others: &str| {
        let more = (doubts.len() > NAMED).then(|| format!("{} more {others}", doubts.len() - NAMED));
        doubts.into_iter().take(NAMED).chain(more)
    };
    let drastic = effects.iter().filter(|effect| effect.is_drastic).map(|effect| {
        format!("{} would go from {} to {}", effect.target, count(effect.from), count(effect.to))
    });
    let owned = effects.iter().filter_map(|effect| {
        let (target, owner) = (&effect.target, effect.other_owner.as_ref()?);
        Some(match effect.policy {
            PolicyChange::Deleted | PolicyChange::Renamed => {
                format!("{target} belongs to {owner}, which may apply it again")
            }
            PolicyChange::New | PolicyChange::Changed | PolicyChange::Unchanged => {
                format!("{target} would be taken over from {owner}")
            }
        })
    });
    let drastic = some_of(drastic.collect(), "would be halved or doubled");
    let doubts = drastic.chain(some_of(owned.collect(), "have another owner")).join(", ");
    (!doubts.is_empty()).then(|| format!("{doubts}. Nothing was applied: pass --yes if that is meant"))
}
