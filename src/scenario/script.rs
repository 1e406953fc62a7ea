//! From a scenario as written to one that is known to make sense.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use super::fleet::{FleetSettings, LARGEST_FLEET};
use super::format::{Expected, Range, Scenario, Step};
use crate::core::name::Name;
use crate::core::policy::Policy;
use crate::core::problem::{self, Problem};
use crate::core::time::{Span, Timestamp};
use crate::files::{self, BadFile, Documents};

/// 2027-01-04T09:00:00Z.
const DEFAULT_START: i64 = 1_799_053_200_000_000;
/// Publications and checks in one scenario: a few seconds of work.
const MOST_ACTIONS: u64 = 10_000_000;
/// Bytes of subjects and payloads that one scenario publishes. A batch is held in memory, and so is
/// the whole log where there is an outage.
const MOST_BYTES: u64 = 1 << 30;

#[derive(Debug)]
pub struct Script {
    pub name: String,
    pub(super) start: Timestamp,
    /// Each with its text as written.
    pub(super) policies: Vec<(Name, String)>,
    pub(super) fleet: BTreeMap<Name, FleetSettings>,
    /// The pool and group of each target that is a node group.
    pub(super) groups: BTreeMap<Name, (Name, Name)>,
    pub(super) cues: Vec<Cue>,
}

/// An action, and when it first and last happens.
#[derive(Debug)]
pub(super) struct Cue {
    pub at: Span,
    pub every: Option<Span>,
    pub until: Span,
    pub action: Action,
}

#[derive(Debug)]
pub(super) enum Action {
    Publish { subject: String, payload: String, times: u32 },
    Outage(Span),
    Expect { targets: Vec<(Name, Expected)>, rejected: Option<Range> },
}

/// Every scenario in a file, or the first error.
pub fn read(path: &Path) -> Result<Vec<Script>, BadFile> {
    let mut scripts = Vec::new();
    Documents::read(path)?.each_item(|written| {
        let fallback_name = format!("scenario {}", scripts.len() + 1);
        scripts.push(Script::new(problem::typed(written)?, path.parent().unwrap_or(path), fallback_name)?);
        Ok(())
    })?;
    if scripts.is_empty() { Err(BadFile::new(path, None, "holds no scenario")) } else { Ok(scripts) }
}

impl Script {
    fn new(scenario: Scenario, folder: &Path, fallback_name: String) -> Result<Self, Problem> {
        let mut script = Self {
            name: scenario.name.unwrap_or(fallback_name),
            start: scenario.start.unwrap_or(Timestamp::from_micros(DEFAULT_START)),
            policies: Vec::new(),
            fleet: scenario.fleet,
            groups: BTreeMap::new(),
            cues: Vec::new(),
        };
        Problem::unless(
            script.start + Span::LONGEST < Timestamp::NEVER,
            "start",
            "is too far in the future",
        )?;
        for (index, written) in scenario.policies.iter().enumerate() {
            script.add_policies(written, folder).map_err(|problem| problem.under(index).under("policies"))?;
        }
        let size: u64 = script.fleet.values().map(|settings| u64::from(settings.count.0)).sum();
        Problem::unless(
            size <= LARGEST_FLEET.into(),
            "fleet",
            format_args!("is over the limit of {LARGEST_FLEET}"),
        )?;

        for step in &scenario.steps {
            let published = step
                .data
                .as_ref()
                .filter(|_| step.publish.as_ref().is_some_and(|s| s.starts_with("policy.")));
            published
                .and_then(|data| Policy::from_value(data).ok())
                .inspect(|policy| script.note_groups(policy));
        }
        let known = script.known_names(&scenario.steps);
        let (mut actions, mut bytes) = (0, 0);
        for (index, step) in scenario.steps.into_iter().enumerate() {
            let cues = cues(step, &known).map_err(|problem| problem.under(index).under("steps"))?;
            actions = cues.iter().map(Cue::actions).fold(actions, u64::saturating_add);
            bytes = cues.iter().map(Cue::bytes).fold(bytes, u64::saturating_add);
            Problem::unless(
                actions <= MOST_ACTIONS,
                index,
                format_args!("takes the scenario over the limit of {MOST_ACTIONS} events"),
            )
            .and_then(|()| {
                let limit = format_args!("takes the scenario over the limit of {MOST_BYTES} published bytes");
                Problem::unless(bytes <= MOST_BYTES, index, limit)
            })
            .map_err(|problem| problem.under("steps"))?;
            script.cues.extend(cues);
        }
        Ok(script)
    }

    fn add_policies(&mut self, written: &Value, folder: &Path) -> Result<(), Problem> {
        let found = match written {
            Value::String(file) => {
                let found = files::read_policies(&[folder.join(file)])
                    .map_err(|bad| Problem::new(bad.to_string()))?;
                found.into_iter().map(|found| (found.policy, found.written.to_string())).collect()
            }
            _ => vec![(Policy::from_value(written)?, written.to_string())],
        };
        for (policy, text) in found {
            files::check_scale_in_script(&policy)?;
            self.note_groups(&policy);
            self.policies.push((policy.name().clone(), text));
        }
        Ok(())
    }

    fn note_groups(&mut self, policy: &Policy) {
        if let Policy::Pool(pool) = policy {
            for group in &pool.groups {
                self.groups
                    .insert(Name::of_group(&pool.pool, &group.name), (pool.pool.clone(), group.name.clone()));
            }
        }
    }

    /// The names that an expectation can be about. `None` where steps make names up as they go.
    fn known_names(&self, steps: &[Step]) -> Option<BTreeSet<String>> {
        let declared =
            self.policies.iter().map(|(name, _)| name).chain(self.fleet.keys()).chain(self.groups.keys());
        let subjects = steps.iter().filter_map(|step| step.publish.as_ref()?.split('.').nth(1));
        let tasks = steps.iter().filter_map(|step| step.data.as_ref()?.get("tasks")?.as_array()).flatten();
        let listed = tasks.filter_map(|task| task.get("target")?.as_str());
        let mut names: BTreeSet<String> =
            declared.map(Name::as_str).chain(subjects).chain(listed).map(String::from).collect();
        for (from, to) in steps.iter().filter_map(Step::rename) {
            let moved = names.iter().filter_map(|name| name.strip_prefix(from));
            let moved = moved.filter(|rest| rest.is_empty() || rest.starts_with('/'));
            names.extend(moved.map(|rest| format!("{to}{rest}")).collect::<Vec<_>>());
        }
        Some(names).filter(|names| !names.iter().any(|name| name.contains("{n}")))
    }
}

impl Step {
    /// The old name and the new, if it publishes a rename.
    fn rename(&self) -> Option<(&str, &str)> {
        Some((self.publish.as_ref()?.strip_prefix("rename.")?, self.data.as_ref()?.get("to")?.as_str()?))
    }
}

impl Cue {
    fn actions(&self) -> u64 {
        let repeats = self.every.map_or(0, |every| (self.until.micros() - self.at.micros()) / every.micros());
        let times = if let Action::Publish { times, .. } = self.action { times.max(1) } else { 1 };
        (repeats.unsigned_abs() + 1).saturating_mul(times.into())
    }

    fn bytes(&self) -> u64 {
        let Action::Publish { subject, payload, .. } = &self.action else { return 0 };
        self.actions().saturating_mul((subject.len() + payload.len()) as u64)
    }
}

fn cues(step: Step, known: &Option<BTreeSet<String>>) -> Result<Vec<Cue>, Problem> {
    let Step { at, every, until, .. } = step;
    Problem::unless(every.is_none() || until.is_some(), "every", "needs `until`")?;
    Problem::unless(until.is_none() || every.is_some(), "until", "needs `every`")?;
    Problem::unless(every != Some(Span::ZERO), "every", "must be above zero")?;
    Problem::unless(until.is_none_or(|until| until >= at), "until", "is before `at`")?;

    let payload = match (step.data, step.raw) {
        (Some(_), Some(_)) => return Err(Problem::at("raw", "cannot be given with `data`")),
        (None, Some(Value::String(text))) => Some(text),
        (data, raw) => data.or(raw).map(|value| value.to_string()),
    };
    let publish = match (step.publish, payload) {
        (Some(subject), Some(payload)) => {
            Some(Action::Publish { subject, payload, times: step.times.map_or(1, |n| n.0) })
        }
        (Some(_), None) => return Err(Problem::at("publish", "needs `data` or `raw`")),
        (None, None) if step.times.is_none() => None,
        (None, _) => return Err(Problem::new("`data`, `raw` and `times` need `publish`")),
    };
    let expect =
        step.expect.map(|written| expectations(&written, known).map_err(|problem| problem.under("expect")));
    let actions = [publish, step.outage.map(Action::Outage), expect.transpose()?].into_iter().flatten();
    let cues: Vec<Cue> =
        actions.map(|action| Cue { at, every, until: until.unwrap_or(at), action }).collect();
    if cues.is_empty() { Err(Problem::new("a step needs `publish`, `outage` or `expect`")) } else { Ok(cues) }
}

fn expectations(
    written: &serde_json::Map<String, Value>,
    known: &Option<BTreeSet<String>>,
) -> Result<Action, Problem> {
    let (mut targets, mut rejected) = (Vec::new(), None);
    for (key, value) in written {
        let under_key = |problem: Problem| problem.under(key.as_str());
        match known.as_ref().filter(|known| !known.contains(key)) {
            _ if key == "rejected" => rejected = Some(problem::typed(value).map_err(under_key)?),
            // `commands: 0` of a mistyped name would pass for ever.
            Some(known) => {
                let names = known.iter().map(String::as_str).chain(["rejected"]);
                let hint = problem::closest(key, names).map(|name| format!(": did you mean `{name}`?"));
                return Err(under_key(Problem::new(format!(
                    "the scenario has no such target{}",
                    hint.unwrap_or_default()
                ))));
            }
            None => {
                let expected: Expected = problem::typed(value).map_err(under_key)?;
                Problem::unless(expected != Expected::default(), key.as_str(), "expects nothing")?;
                targets
                    .push((key.parse().map_err(|cause: String| under_key(Problem::new(cause)))?, expected));
            }
        }
    }
    if written.is_empty() {
        Err(Problem::new("expects nothing"))
    } else {
        Ok(Action::Expect { targets, rejected })
    }
}
