//! An explanation in the order that someone on call needs it: the outcome, why, when that ends,
//! what to do, and then the working. The terminal and the dashboard show the same words.

use itertools::Itertools;

use super::{DecisionRow, Explained, Level, NodeRow, count, describe, moment, rough};
use crate::core::number::{Figure, counted};
use crate::core::pool::{Cause, LISTED, PoolReport, TaskReport};
use crate::core::record::{CheckReport, Explanation};
use crate::core::time::Timestamp;

#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub headline: String,
    /// Each with its label.
    pub facts: Vec<(&'static str, String)>,
    pub checks: Vec<CheckLine>,
    pub sections: Vec<Section>,
}

impl Account {
    /// The label of the fact that says what to do. It has commands in backticks.
    pub(crate) const ADVICE: &str = "What to do";
}

#[derive(Clone, Debug)]
pub(crate) struct CheckLine {
    pub check: String,
    /// A count, "blind" or "no opinion".
    pub wants: String,
    pub arithmetic: String,
    /// Each sample with its age.
    pub samples: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub topic: Topic,
    pub title: &'static str,
    pub lines: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
    Shortfall,
    /// What the pool has and needs.
    Standing,
    ScaleIn,
}

impl Explained {
    pub(crate) fn account(&self) -> Account {
        let Explanation { time, reason, until, inputs, .. } = &self.explanation;
        let ends = |until: Timestamp| match self.is_current {
            true => moment(until, *time),
            false => format!("{} later ({})", rough(until - *time), until.whole_seconds()),
        };
        let command = self.logged.as_ref().filter(|logged| logged.command.is_some());
        let facts = [
            ("Unanswered", self.context.unanswered.clone()),
            ("Why", Some(reason.text.clone())),
            (
                "Removes",
                command.map(|command| command.remove.iter().join(", ")).filter(|names| !names.is_empty()),
            ),
            ("Also", inputs.masked.map(|masked| format!("{masked}, which {} outranks", reason.code))),
            ("Ends", until.map(ends)),
            (Account::ADVICE, self.advice().filter(|_| self.is_current)),
            ("Outcome", command.map(outcome)),
            ("Override", self.r#override.as_ref().map(describe)),
            ("Workload", self.context.workload.clone()),
            ("Counts", (!self.is_pool()).then(|| self.counts())),
            ("Last command", self.last_command.as_ref().map(|last| self.recall(last))),
            ("Just after", self.next_command.as_ref().map(next_command)),
        ];
        Account {
            headline: self.headline(),
            facts: facts.into_iter().filter_map(|(label, text)| Some((label, text?))).collect(),
            checks: inputs.checks.iter().map(|check| check_line(check, *time)).collect(),
            sections: inputs.pool.as_deref().map(|report| self.pool_sections(report)).unwrap_or_default(),
        }
    }

    /// One word for where it stands, as in the list of targets.
    pub(crate) fn state(&self) -> &'static str {
        let code = self.explanation.reason.code;
        if self.is_unanswered && Level::of_hold(code) == Level::Calm { "unanswered" } else { code.as_str() }
    }

    pub(crate) fn level(&self) -> Level {
        if self.is_unanswered { Level::Fault } else { Level::of_hold(self.explanation.reason.code) }
    }

    pub(crate) fn is_pool(&self) -> bool {
        self.explanation.inputs.pool.as_ref().is_some_and(|report| report.pool == self.explanation.target)
    }

    fn headline(&self) -> String {
        let Explanation { target, to, inputs, .. } = &self.explanation;
        let tense = |present, past| if self.is_current { present } else { past };
        let Some(from) = inputs.desired else {
            return match self.is_pool() {
                true => format!("Pool {target}"),
                false => format!("{target} {} no known count", tense("has", "had")),
            };
        };
        let Some(to) = to else { return format!("{target} {} at {from}", tense("stays", "stayed")) };
        let verb = match &self.logged {
            Some(logged) if logged.shadow => "would have scaled",
            Some(_) => "was told to scale",
            None => tense("is due to scale", "was due to scale"),
        };
        format!("{target} {verb} {} from {from} to {to}", if *to > from { "out" } else { "in" })
    }

    fn counts(&self) -> String {
        let (inputs, tasks) = (&self.explanation.inputs, self.tasks.unwrap_or_default());
        let others = [("starting", tasks.starting), ("pending", tasks.pending), ("stopping", tasks.stopping)];
        let others =
            others.iter().filter(|(_, tasks)| *tasks > 0).map(|(state, tasks)| format!(", {state} {tasks}"));
        // A platform may report its count and none of its tasks.
        let running = match self.tasks.is_some() || inputs.running > 0 {
            true => Some(format!(", running {}", inputs.running)),
            false => self.logged.is_none().then(|| ", running unknown".into()),
        };
        format!(
            "desired {}{}{}; wanted {}, within {} to {}",
            count(inputs.desired),
            running.unwrap_or_default(),
            others.format(""),
            count(inputs.wanted),
            inputs.min,
            inputs.max
        )
    }

    fn recall(&self, last: &DecisionRow) -> String {
        let whose =
            if last.target == self.explanation.target { String::new() } else { format!("{} ", last.target) };
        let (age, before) =
            (rough(self.explanation.time - last.time), if self.is_current { "ago" } else { "before" });
        let mut last = last.clone();
        last.rewind_to(self.explanation.time);
        format!("{whose}{}, {age} {before} ({}): {}", last.change(), last.outcome(), last.why())
    }

    fn pool_sections(&self, report: &PoolReport) -> Vec<Section> {
        let mut sections = demand_sections(report);
        if self.logged.is_some() {
            let stays = report.stays.iter().map(|stay| format!("{}: {}", stay.node, stay.stay));
            sections.extend([
                (Topic::ScaleIn, "Nodes that can go", logged_list(report.spare.iter())),
                (Topic::ScaleIn, "Why nodes stay", logged_list(stays)),
            ]);
        } else {
            let line = |row: &NodeRow| {
                let (node, full) = (&row.report, (row.report.fullness * 100.0).round());
                format!("{} ({}, {}, {full}% full) {}", node.node, node.group, row.status, row.why)
            };
            sections.push((
                Topic::ScaleIn,
                "Why nodes stay or go",
                self.context.nodes.iter().map(line).collect(),
            ));
        }
        let sections = sections.into_iter().map(|(topic, title, lines)| Section { topic, title, lines });
        sections.filter(|section| !section.lines.is_empty()).collect()
    }
}

fn next_command(next: &DecisionRow) -> String {
    format!("{} {} (decision {}): {}", next.target, next.change(), next.position, next.why())
}

fn outcome(command: &DecisionRow) -> String {
    let delay = command.answered_at.map(|answered| format!(" (after {})", rough(answered - command.time)));
    format!("{}{}", command.outcome(), delay.unwrap_or_default())
}

fn check_line(report: &CheckReport, time: Timestamp) -> CheckLine {
    let samples = report.samples.iter().map(|sample| {
        let sources =
            if sample.sources > 1 { format!(", from {} sources", sample.sources) } else { String::new() };
        format!("{} = {}, {} old{sources}", sample.metric, Figure(sample.value), rough(time - sample.time))
    });
    let wants = match report.count {
        Some(count) => count.to_string(),
        None if report.blind => "blind".into(),
        None => "no opinion".into(),
    };
    let (check, arithmetic) = (report.check.to_string(), report.arithmetic.clone());
    CheckLine { check, wants, arithmetic, samples: samples.format("; ").to_string() }
}

/// A list of nodes in a logged report, which keeps only the first of them.
fn logged_list(items: impl Iterator<Item = impl ToString>) -> Vec<String> {
    let mut lines: Vec<_> = items.map(|item| item.to_string()).collect();
    if lines.len() >= LISTED {
        lines.push(format!(
            "… a decision keeps the first {LISTED}. Explaining the pool at its time gives them all."
        ));
    }
    lines
}

fn demand_sections(report: &PoolReport) -> Vec<(Topic, &'static str, Vec<String>)> {
    let demand = report.demand.iter().filter(|class| class.tasks > 0).map(|class| {
        let (name, resources) = (class.class.as_str(), &class.resources);
        format!("{name}: {}, {} without a node; {resources}", counted(class.tasks, "task"), class.waiting)
    });
    let anticipated =
        (!report.anticipated.is_empty()).then(|| format!("anticipated: {}", report.anticipated));
    let capacity = format!("the nodes that are ready or coming hold {}", report.capacity);
    let groups = report.groups.iter().map(|group| {
        format!(
            "{}: desired {}, wanted {}; {} ready, {} coming, {} draining{}",
            group.group,
            count(group.desired),
            count(group.wanted),
            group.ready,
            group.coming,
            group.draining,
            group.reason.map(|code| format!(" ({code})")).unwrap_or_default()
        )
    });
    let listed = |tasks: &[TaskReport]| tasks.iter().map(ToString::to_string).collect();
    vec![
        (Topic::Shortfall, "Fits nowhere", listed(&report.unplaceable)),
        (Topic::Shortfall, "Waits for a group that cannot grow", listed(&report.blocked)),
        (
            Topic::Shortfall,
            "The evaluator failed, so pack decided",
            Vec::from_iter(report.evaluator_error.clone()),
        ),
        (Topic::Shortfall, "Nodes to add, and for what", report.causes.iter().map(cause).collect()),
        (
            Topic::ScaleIn,
            "The scale_in script failed, so every node stays",
            Vec::from_iter(report.scale_in_error.clone()),
        ),
        (
            Topic::Standing,
            "Replacement under way",
            report.replacement.iter().map(ToString::to_string).collect(),
        ),
        (Topic::Standing, "Demand", demand.chain(anticipated).chain([capacity]).collect()),
        (Topic::Standing, "Groups", groups.collect()),
    ]
}

fn cause(cause: &Cause) -> String {
    let headroom =
        (cause.for_utilization > 0).then(|| format!("the pool's utilization ({})", cause.for_utilization));
    let reasons = cause.tasks.iter().map(ToString::to_string).chain(headroom).join("; ");
    format!("{} × {} for {reasons}", cause.nodes, cause.group)
}
