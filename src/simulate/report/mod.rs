//! What came of a study. The serialised form is what `--json` prints.

pub(crate) mod advice;
mod agreement;
pub(crate) mod columns;
pub(crate) mod course;
mod html;
mod text;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

pub(crate) use self::advice::Advice;
pub(crate) use self::agreement::{Agreement, Reproduction};
use super::period::PARTS;
use super::waits::Wait;
use crate::core::name::Name;
use crate::core::record::Direction;
use crate::core::time::Timestamp;
use crate::plot::elapsed;

/// The name of runs of the real core.
pub(super) const OURS: &str = "evenkeel";
/// The name of the run that a backtest reads from the log.
pub(super) const RECORDED: &str = "recorded";
/// The name of a backtest's run of the policy that was in force.
pub(super) const UNCHANGED: &str = "unchanged";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Service,
    Queue,
    Pool,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub target: Name,
    pub kind: Kind,
    pub from: Timestamp,
    pub to: Timestamp,
    /// False where the trace only counts from zero.
    pub dated: bool,
    /// What was taken for granted, and what looks amiss.
    pub notes: Vec<String>,
    /// A backtest's check on itself, where the log has the policy that was in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reproduction: Option<Reproduction>,
    /// What a backtest cannot know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unknowns: Vec<String>,
    pub runs: Vec<Run>,
    /// The curves of `--tune`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tuning: Vec<Run>,
    /// Where the part begins that `--tune` did not choose on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_out_from: Option<Timestamp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<Advice>,
    /// What the policy itself commanded, where that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commands: Option<Vec<Change>>,
    /// The tasks or nodes that the work would just fill.
    #[serde(skip)]
    pub need: Vec<(Timestamp, f64)>,
}

#[derive(Debug, Serialize)]
pub struct Run {
    pub name: &'static str,
    /// A model of another autoscaler's rule, and not that program.
    pub model: bool,
    /// How it differs from the policy, or what a model aims at.
    pub setting: String,
    #[serde(flatten)]
    pub score: Score,
    #[serde(skip)]
    pub course: Course,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct Score {
    /// Task-hours from when each was ordered; for a pool, node-hours times their group's `cost`.
    pub cost: f64,
    pub node_hours: Option<f64>,
    /// The share of each node's fullest resource that no task asked for, over time.
    pub idle_node_hours: Option<f64>,
    /// Node-hours with no task at all, start-up included.
    pub empty_node_hours: Option<f64>,
    pub peak: u32,
    /// The share of the load that was above capacity.
    pub shortfall: Option<f64>,
    /// The share of the time with load above capacity.
    pub time_short: Option<f64>,
    pub wait: Option<Wait>,
    /// Tasks that lost their node to a scale-in.
    pub moved: Option<usize>,
    pub commands: usize,
    /// Commands in the other direction than the one before.
    pub reversals: usize,
    /// The same figures for each part of the period.
    #[serde(skip)]
    pub parts: Option<Box<[Score; PARTS]>>,
}

/// How a run went, for its plots.
#[derive(Debug, Default)]
pub struct Course {
    pub counts: Vec<Counts>,
    /// A queue's backlog, or a pool's pending tasks.
    pub waiting: Vec<(Timestamp, f64)>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub time: Timestamp,
    pub desired: u32,
    pub running: u32,
}

/// One command.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub time: Timestamp,
    pub target: Name,
    pub from: u32,
    pub to: u32,
    /// Empty for a model.
    pub reason: String,
}

impl Score {
    /// What cost is traded against.
    pub fn harm(&self) -> f64 {
        self.wait.map(|wait| wait.p95).or(self.shortfall).unwrap_or_default()
    }

    /// The part of the period that settings are chosen on.
    pub fn earlier(&self) -> &Self {
        self.parts.as_ref().map_or(self, |parts| &parts[0])
    }

    /// The part that is held out.
    pub fn later(&self) -> &Self {
        self.parts.as_ref().map_or(self, |parts| &parts[1])
    }
}

impl Course {
    /// Notes the counts from `counts.time` on.
    pub(crate) fn count(&mut self, counts: Counts) {
        self.counts.pop_if(|last| last.time == counts.time);
        if self
            .counts
            .last()
            .is_none_or(|last| (last.desired, last.running) != (counts.desired, counts.running))
        {
            self.counts.push(counts);
        }
    }

    /// The figures that follow from the counts and commands in `time`.
    pub(crate) fn score(&self, time: Range<Timestamp>) -> Score {
        let first = self.counts.partition_point(|counts| counts.time <= time.start).saturating_sub(1);
        let within = self.counts[first..].iter().take_while(|counts| counts.time < time.end);
        let peak = within.map(|counts| counts.desired).max().unwrap_or(0);
        let (mut score, mut directions) = (Score { peak, ..Score::default() }, BTreeMap::new());
        for change in self.changes.iter().filter(|change| time.contains(&change.time)) {
            let direction = Direction::between(change.from, change.to);
            score.commands += 1;
            score.reversals += usize::from(
                directions.insert(&change.target, direction).is_some_and(|last| last != direction),
            );
        }
        score
    }
}

impl Run {
    /// For a run that is not plotted over time.
    pub(super) fn without_course(self) -> Self {
        Self { course: Course::default(), ..self }
    }

    fn label(&self) -> String {
        if self.model { format!("{} model", self.name) } else { self.name.into() }
    }
}

impl Report {
    /// Adds the policy's commands to the table and the JSON.
    pub fn list_commands(&mut self) {
        self.commands = self.ours().map(|run| run.course.changes.clone());
    }

    fn ours(&self) -> Option<&Run> {
        self.runs.iter().find(|run| run.name == OURS)
    }

    fn period(&self) -> String {
        let length = elapsed(self.to - self.from);
        if self.dated { format!("{length} from {}", self.when(self.from)) } else { length }
    }

    fn when(&self, time: Timestamp) -> String {
        if self.dated { time.whole_seconds().to_string() } else { elapsed(time - self.from) }
    }

    fn harm_name(&self) -> &'static str {
        if self.kind == Kind::Service { "shortfall" } else { "p95 wait" }
    }

    /// The rows of the first table: in a backtest, the unchanged policy comes right after the record.
    fn rows(&self) -> Vec<&Run> {
        let (recorded, others) = self.runs.split_at(usize::from(self.is_backtest()));
        recorded.iter().chain(self.reproduction.iter().map(|again| &again.run)).chain(others).collect()
    }

    fn is_backtest(&self) -> bool {
        self.runs.first().is_some_and(|run| run.name == RECORDED)
    }

    /// How far a backtest can be believed.
    fn verdict(&self) -> Option<String> {
        let unchecked = || {
            "The log has no policy for this period, so nothing shows that the simulation is true to the record.".into()
        };
        self.is_backtest().then(|| self.reproduction.as_ref().map_or_else(unchecked, Reproduction::sentence))
    }

    /// How `--tune` chose, or that it found nothing.
    fn tuning_summary(&self) -> Option<String> {
        let split = self.held_out_from?;
        let method =
            format!("Settings were chosen on the time before {}, and judged on the rest.", self.when(split));
        let nothing = format!(" None that was tried beats the policy on both cost and {}.", self.harm_name());
        Some(if self.advice.is_empty() { method + nothing.as_str() } else { method })
    }
}
