//! What has happened so far in a scenario, held against what it expects.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use itertools::Itertools;

use super::format::{Expected, Range};
use super::script::{Action, Script};
use crate::core::Engine;
use crate::core::name::{Name, Text};
use crate::core::record::{Command, Record};
use crate::core::state::Target;
use crate::core::time::{Span, Timestamp};

/// How many of the last commands or rejections a failure lists.
const RECENT: usize = 5;

/// Expectations about one target that did not hold.
#[derive(Debug)]
pub struct Failure {
    at: Span,
    time: Timestamp,
    mismatches: Vec<String>,
    /// The decision's explanation, and what led up to it.
    context: Vec<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.mismatches
            .iter()
            .try_for_each(|mismatch| writeln!(f, "at {} ({}): {mismatch}", self.at, self.time))?;
        self.context.iter().try_for_each(|line| writeln!(f, "  {line}"))
    }
}

pub(super) struct Witness<'a> {
    script: &'a Script,
    /// The lowest and highest `desired`, for the names whose expectations ask.
    extremes: BTreeMap<&'a Name, Option<(u32, u32)>>,
    /// A group's commands are under its pool's name too.
    commands: BTreeMap<Name, Vec<Command>>,
    rejections: Vec<String>,
}

impl<'a> Witness<'a> {
    pub(crate) fn new(script: &'a Script) -> Self {
        let expected = script.cues.iter().flat_map(|cue| match &cue.action {
            Action::Expect { targets, .. } => targets.as_slice(),
            _ => &[],
        });
        let watched = expected.filter(|(_, expected)| expected.peak.or(expected.lowest).is_some());
        let extremes = watched.map(|(name, _)| (name, None)).collect();
        Self { script, extremes, commands: BTreeMap::new(), rejections: Vec::new() }
    }

    pub(crate) fn see(&mut self, engine: &Engine, records: &[Record]) {
        for (name, extremes) in &mut self.extremes {
            if let Some(desired) = total(self.script, engine, name, Target::desired) {
                *extremes = Some(
                    extremes.map_or((desired, desired), |(low, high)| (low.min(desired), high.max(desired))),
                );
            }
        }
        for record in records {
            if let Record::Rejected(rejection) = record {
                let (message, at) = (&rejection.message, rejection.message.received - self.script.start);
                self.rejections.push(format!("rejected at {at}: {}: {}", message.subject, rejection.cause));
            } else if let Some(command) = record.command() {
                for name in [&command.target]
                    .into_iter()
                    .chain(self.script.groups.get(&command.target).map(|(pool, _)| pool))
                {
                    self.commands.entry(name.clone()).or_default().push(command.clone());
                }
            }
        }
    }

    pub(crate) fn check(
        &self,
        engine: &Engine,
        targets: &[(Name, Expected)],
        rejected: Option<Range>,
        now: Timestamp,
    ) -> Vec<Failure> {
        let failure = |mismatches: Vec<String>, context: Vec<String>| {
            let context = context.into_iter().chain(self.rejections.iter().tail(RECENT).cloned()).collect();
            Failure { at: now - self.script.start, time: now, mismatches, context }
        };
        let by_target = targets.iter().filter_map(|(name, expected)| {
            let mismatches = self.mismatches(engine, name, expected, now);
            (!mismatches.is_empty()).then(|| failure(mismatches, self.explain(engine, name, now)))
        });
        let rejections = mismatch("rejected", rejected, Some(self.rejections.len() as u32));
        by_target.chain(rejections.map(|mismatch| failure(vec![mismatch], Vec::new()))).collect()
    }

    fn commands(&self, name: &Name) -> &[Command] {
        self.commands.get(name).map_or(&[], Vec::as_slice)
    }

    fn mismatches(&self, engine: &Engine, name: &Name, expected: &Expected, now: Timestamp) -> Vec<String> {
        let (commands, extremes) = (self.commands(name), self.extremes.get(name).copied().flatten());
        let running = total(self.script, engine, name, |target| Some(target.counts().running));
        let removed: BTreeSet<&Text> = commands.iter().flat_map(|command| &command.remove).collect();
        let reason = expected.reason.and_then(|code| {
            let held = engine.explain(name, now).map(|explanation| explanation.reason.code);
            let just_sent = commands.iter().any(|command| command.time == now && command.reason.code == code);
            let actual = held.map_or("none", |held| held.as_str());
            (held != Some(code) && !just_sent).then(|| format!("reason: expected {code}, got {actual}"))
        });
        let exactly = expected.removed.as_ref().filter(|names| BTreeSet::from_iter(*names) != removed);
        let lost = expected.kept.iter().flatten().filter(|kept| removed.contains(kept)).join(", ");
        let mismatches = [
            mismatch("desired", expected.desired, total(self.script, engine, name, Target::desired)),
            mismatch("running", expected.running, running.or(Some(0))),
            mismatch("commands", expected.commands, Some(commands.len() as u32)),
            mismatch("peak", expected.peak, extremes.map(|(_, peak)| peak)),
            mismatch("lowest", expected.lowest, extremes.map(|(lowest, _)| lowest)),
            reason,
            exactly.map(|names| {
                format!(
                    "removed: expected [{}], got [{}]",
                    names.iter().join(", "),
                    removed.iter().join(", ")
                )
            }),
            (!lost.is_empty()).then(|| format!("kept: expected {lost} to stay, but a command removed it")),
        ];
        mismatches.into_iter().flatten().map(|mismatch| format!("{name} {mismatch}")).collect()
    }

    fn explain(&self, engine: &Engine, name: &Name, now: Timestamp) -> Vec<String> {
        let mut lines = match engine.explain(name, now) {
            Some(explanation) => {
                let checks = explanation
                    .inputs
                    .checks
                    .iter()
                    .map(|check| format!("{} check: {}", check.check, check.arithmetic));
                [format!("now {}: {}", explanation.reason.code, explanation.reason.text)]
                    .into_iter()
                    .chain(checks)
                    .collect()
            }
            None => vec![format!("{name} has no policy")],
        };
        lines.extend(self.commands(name).iter().tail(RECENT).map(
            |Command { time, target, from, to, reason, .. }| {
                format!(
                    "command at {}: {target} {from} → {to}, {}: {}",
                    *time - self.script.start,
                    reason.code,
                    reason.text
                )
            },
        ));
        lines
    }
}

/// A target's count, or the sum over a pool's groups. `None` where any is unknown.
fn total(
    script: &Script,
    engine: &Engine,
    name: &Name,
    count: impl Fn(&Target) -> Option<u32>,
) -> Option<u32> {
    let of = |name: &Name| count(engine.state().targets.named(name)?);
    let mut groups =
        script.groups.iter().filter(|(_, (pool, _))| pool == name).map(|(target, _)| of(target)).peekable();
    if groups.peek().is_some() { groups.sum() } else { of(name) }
}

fn mismatch(what: &str, expected: Option<Range>, actual: Option<u32>) -> Option<String> {
    match (expected?, actual) {
        (expected, Some(actual)) if expected.contains(actual) => None,
        (expected, Some(actual)) => Some(format!("{what}: expected {expected}, got {actual}")),
        (expected, None) => Some(format!("{what}: expected {expected}, but the count is unknown")),
    }
}
