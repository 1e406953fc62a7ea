//! The report as one page that needs nothing from outside.

use itertools::Itertools;
use maud::{Markup, Render, html};

use super::columns::{self, Grid};
use super::{Counts, Kind, OURS, RECORDED, Report, Run};
use crate::plot::{self, Line, Mark, Plot, Tone};

/// With more commands than this, their pins would hide the lines.
const MOST_PINS: usize = 40;
const MOST_LISTED: usize = 500;

impl Render for Grid {
    fn render(&self) -> Markup {
        html! {
            .scroll { table {
                thead { tr { @for (index, name) in self.header.iter().enumerate() {
                    th.number[index >= self.words] scope="col" { (name) }
                } } }
                tbody { @for row in &self.rows {
                    tr { @for (index, cell) in row.iter().enumerate() { td.number[index >= self.words] { (cell) } } }
                } }
            } }
        }
    }
}

impl Report {
    pub fn html(&self) -> String {
        let body = html! {
            h1 { (self.target) }
            p.faint { "Simulated over " (self.period()) }
            (Grid::of(&self.runs, self.kind))
            ul.faint { @for note in &self.notes { li { (note) } } }
            @if !self.tuning.is_empty() {
                h2 { "Cost against " (self.harm_name()) }
                @for advice in self.advice() { p { (advice) } }
                (self.curves())
                details { summary { "The settings on these curves" } (Grid::of(&self.tuning, self.kind)) }
            }
            @for run in self.runs.iter().filter(|run| !run.course.counts.is_empty()) {
                h2 { (run.label()) " " span.faint { (run.setting) } }
                (self.counts(run))
                @if self.kind != Kind::Service { (self.waiting(run)) }
                @if !run.model && !run.course.changes.is_empty() { (self.command_list(run)) }
            }
        };
        plot::page(&format!("{} · evenkeel", self.target), html! {}, body).into_string()
    }

    fn plot(&self, title: &str) -> Plot {
        match self.dated {
            true => Plot::over_time(title, self.from, self.to),
            false => Plot::over_elapsed(title, self.from, self.to),
        }
    }

    /// The policy is always blue, and each other controller keeps one colour.
    fn tone(&self, run: &Run) -> Tone {
        let mut names = [OURS].into_iter().chain(self.runs.iter().map(|run| run.name)).unique();
        Tone::nth(names.position(|name| name == run.name).unwrap_or(0))
    }

    fn counts(&self, run: &Run) -> Plot {
        let (title, need, running) = match self.kind {
            Kind::Service => ("Tasks", "needed for the load", "running"),
            Kind::Queue => ("Workers", "needed for the arrivals", "running"),
            Kind::Pool => ("Nodes", "needed to start every task at once", "ready"),
        };
        let line = |label, count: fn(&Counts) -> u32| {
            Line::steps(label, self.tone(run), run.course.counts.iter().map(|at| (at.time, count(at).into())))
        };
        let changes = &run.course.changes;
        let pins = changes.iter().filter(|_| !run.model && changes.len() <= MOST_PINS).map(|change| {
            let title =
                format!("{}: {} → {}\n{}", self.when(change.time), change.from, change.to, change.reason);
            Mark::at(change.time, self.tone(run), title).legend("command")
        });
        self.plot(title)
            .line(Line::steps(need, Tone::Grey, self.need.iter().copied()).filled())
            .line(line("ordered", |counts| counts.desired).dashed())
            .line(line(running, |counts| counts.running))
            .marks(pins)
    }

    fn waiting(&self, run: &Run) -> Plot {
        let points = run.course.waiting.iter().copied();
        match self.kind {
            Kind::Pool => {
                self.plot("Waiting").line(Line::steps("tasks with no node", Tone::Red, points).filled())
            }
            _ => self.plot("Waiting").line(Line::new("backlog", Tone::Red, points).filled()),
        }
    }

    fn curves(&self) -> Plot {
        let marked = || self.runs.iter().filter(|run| run.setting.is_empty());
        let costs = || self.tuning.iter().chain(marked()).map(|run| run.score.cost);
        let (least, most) = (costs().fold(f64::INFINITY, f64::min), costs().fold(0.0, f64::max));
        let is_share = self.kind == Kind::Service;
        let dot = |run: &Run| {
            let (cost, harm) = (run.score.cost, run.score.harm());
            let shown = if is_share { columns::percent(harm) } else { columns::seconds(harm) };
            let title = format!("{} {}\ncost {}, {shown}", run.label(), run.setting, columns::amount(cost));
            ((cost, if is_share { harm * 100.0 } else { harm }), title)
        };
        let title = if is_share { "Shortfall, % of load" } else { "95th-percentile wait, seconds" };
        let mut plot = Plot::against(title, columns::cost_name(self.kind), least, most);
        for curve in self.tuning.chunk_by(|a, b| a.name == b.name) {
            plot = plot.line(Line::dots(curve[0].label(), self.tone(&curve[0]), curve.iter().map(dot)));
        }
        for run in marked() {
            let (label, tone) =
                if run.name == RECORDED { (RECORDED, Tone::Grey) } else { ("the policy", Tone::Red) };
            plot = plot.line(Line::dots(label, tone, [dot(run)]));
        }
        if is_share { plot.logarithmic() } else { plot }
    }

    fn command_list(&self, run: &Run) -> Markup {
        let changes = &run.course.changes;
        let row = |change: &super::Change| {
            let counts = format!("{}\u{a0}→\u{a0}{}", change.from, change.to);
            vec![self.when(change.time), change.target.to_string(), counts, change.reason.clone()]
        };
        let rows = changes.iter().take(MOST_LISTED).map(row).collect();
        html! {
            details {
                summary {
                    "Commands, with their reasons"
                    @if changes.len() > MOST_LISTED { " (the first " (MOST_LISTED) " of " (changes.len()) ")" }
                }
                (Grid { header: vec!["time", "target", "count", "reason"], rows, words: 4 })
            }
        }
    }
}
