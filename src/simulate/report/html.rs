//! The report as one page that needs nothing from outside.

use std::ops::Range;

use itertools::Itertools;
use maud::{Markup, Render, html};

use super::advice::{Aim, yaml};
use super::columns::{self, Grid};
use super::course::{Points, buckets};
use super::{Counts, Kind, OURS, Report, Run, Score};
use crate::core::time::{Span, Timestamp};
use crate::plot::{self, Line, Mark, Plot, Tone};

/// With more commands than this, their pins would hide the lines.
const MOST_PINS: usize = 40;
const MOST_LISTED: usize = 500;
/// Over a longer time each change would be thinner than a line, so the plot shows means, and a close-up follows.
const LONGEST_IN_FULL: Span = Span::hours(24);
const BUCKETS: usize = 168;
const CLOSE_UP: Span = Span::hours(6);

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
        let rows = self.rows();
        let plotted = || rows.iter().copied().filter(|run| !run.course.counts.is_empty());
        let counts = plotted().flat_map(|run| &run.course.counts).filter(|counts| counts.time >= self.from);
        let need = self.need.iter().filter(|(time, _)| *time >= self.from).map(|(_, need)| *need);
        let most = counts.map(|counts| f64::from(counts.desired)).chain(need).fold(0.0, f64::max);
        let most = plotted().map(|run| f64::from(run.score.peak)).fold(most, f64::max);
        let most_waiting =
            plotted().flat_map(|run| &run.course.waiting).map(|point| point.1).fold(0.0, f64::max);
        let body = html! {
            h1 { (self.target) }
            p.faint { "Simulated over " (self.period()) }
            @if let Some(verdict) = self.verdict() { p { b { (verdict) } } }
            (Grid::of(rows.iter().copied(), self.kind))
            ul.faint { @for note in &self.notes { li { (note) } } }
            @if !self.unknowns.is_empty() {
                h2 { "What this backtest cannot know" }
                ul { @for unknown in &self.unknowns { li { (unknown) } } }
            }
            @if let Some(summary) = self.tuning_summary() {
                h2 { "Cost against " (self.harm_name()) }
                p { (summary) }
                @for advice in &self.advice {
                    p { (advice.sentence(self.harm_name())) }
                    @if advice.holds { pre { (yaml(&advice.policy)) } }
                }
                (self.curves())
                details { summary { "The settings on these curves" } (Grid::of(&self.tuning, self.kind)) }
            }
            @for run in plotted() {
                h2 { (run.label()) " " span.faint { (run.setting) } }
                @match self.close_up() {
                    Some(time) => { (self.means(run).up_to(most)) (self.counts(run, time).up_to(most)) }
                    None => (self.counts(run, self.from..self.to).up_to(most)),
                }
                @if self.kind != Kind::Service { (self.waiting(run).up_to(most_waiting)) }
                @if !run.model && !run.course.changes.is_empty() { (self.command_list(run)) }
            }
        };
        plot::page(&format!("{} · evenkeel", self.target), html! {}, body).into_string()
    }

    fn plot(&self, title: &str, time: Range<Timestamp>) -> Plot {
        match self.dated {
            true => Plot::over_time(title, time.start, time.end),
            false => Plot::over_elapsed(title, time.start, time.end),
        }
    }

    /// The policy is always blue, and each other row keeps one colour in every plot.
    fn tone(&self, name: &str) -> Tone {
        let mut names = [OURS].into_iter().chain(self.rows().into_iter().map(|run| run.name)).unique();
        match names.position(|other| other == name).unwrap_or(0) {
            index if index > 0 && Tone::nth(index) == Tone::nth(0) => Tone::Grey,
            index => Tone::nth(index),
        }
    }

    /// What is counted, the line of the need, and that of the running ones.
    fn labels(&self) -> (&'static str, &'static str, &'static str) {
        match self.kind {
            Kind::Service => ("Tasks", "needed for the load", "running"),
            Kind::Queue => ("Workers", "needed for the arrivals", "running"),
            Kind::Pool => ("Nodes", "needed to start every task at once", "ready"),
        }
    }

    /// The hours around the highest need, where the whole is too long to show in full.
    fn close_up(&self) -> Option<Range<Timestamp>> {
        let shown =
            self.need.iter().filter(|(time, _)| *time >= self.from && self.to - self.from > LONGEST_IN_FULL);
        let (peak, _) = shown.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let from = (*peak - Span::from_micros(CLOSE_UP.micros() / 2)).clamp(self.from, self.to - CLOSE_UP);
        Some(from..from + CLOSE_UP)
    }

    fn means(&self, run: &Run) -> Plot {
        let ((title, need, running), time) = (self.labels(), self.from..self.to);
        let (mean_need, highest_need) = buckets(&self.need, &time, BUCKETS);
        let (mean_running, _) = buckets(&points(run, |counts| counts.running), &time, BUCKETS);
        let each = plot::elapsed(Span::from_micros((self.to - self.from).micros() / BUCKETS as i64));
        self.plot(&format!("{title}, as means over {each}"), time)
            .line(Line::new(need, Tone::Grey, mean_need).filled())
            .line(Line::new("highest need", Tone::Grey, highest_need).dashed())
            .line(Line::new(running, self.tone(run.name), mean_running))
    }

    fn counts(&self, run: &Run, time: Range<Timestamp>) -> Plot {
        let ((title, need, running), tone) = (self.labels(), self.tone(run.name));
        let title = match time == (self.from..self.to) {
            true => title.into(),
            false => format!("{title} around the highest need, from {}", self.when(time.start)),
        };
        let changes: Vec<_> =
            run.course.changes.iter().filter(|change| time.contains(&change.time)).collect();
        let pins = changes.iter().filter(|_| !run.model && changes.len() <= MOST_PINS).map(|change| {
            let title =
                format!("{}: {} → {}\n{}", self.when(change.time), change.from, change.to, change.reason);
            Mark::at(change.time, tone, title).legend("command")
        });
        self.plot(&title, time)
            .line(Line::steps(need, Tone::Grey, self.need.iter().copied()).filled())
            .line(Line::steps("ordered", tone, points(run, |counts| counts.desired)).dashed())
            .line(Line::steps(running, tone, points(run, |counts| counts.running)))
            .marks(pins)
    }

    fn waiting(&self, run: &Run) -> Plot {
        let (points, tone) = (run.course.waiting.iter().copied(), self.tone(run.name));
        let line = match self.kind {
            Kind::Pool => Line::steps("tasks with no node", tone, points),
            Kind::Service | Kind::Queue => Line::new("backlog", tone, points),
        };
        self.plot("Waiting", self.from..self.to).line(line.filled())
    }

    fn curves(&self) -> Plot {
        let marked = || self.rows().into_iter().filter(|run| run.setting.is_empty());
        let advised = || self.advice.iter().filter(|advice| advice.holds);
        let scores = || {
            self.tuning
                .iter()
                .chain(marked())
                .map(|run| &run.score)
                .chain(advised().map(|advice| &advice.whole))
        };
        let costs = || scores().map(|score| score.cost);
        let (least, most) = (costs().fold(f64::INFINITY, f64::min), costs().fold(0.0, f64::max));
        let is_share = self.kind == Kind::Service;
        let dot = |label: &str, setting: &str, score: &Score| {
            let (cost, harm) = (score.cost, score.harm());
            let shown = if is_share { columns::percent(harm) } else { columns::seconds(harm) };
            let title = format!("{label} {setting}\ncost {}, {shown}", columns::amount(cost));
            ((cost, if is_share { harm * 100.0 } else { harm }), title)
        };
        let own_dot = |run: &Run| dot(&run.label(), &run.setting, &run.score);
        let title = if is_share { "Shortfall, % of load" } else { "95th-percentile wait, seconds" };
        let mut plot = Plot::against(title, columns::cost_name(self.kind), least, most);
        for curve in self.tuning.chunk_by(|a, b| a.name == b.name) {
            let label = format!("{}, other settings", curve[0].label());
            plot = plot.line(Line::dots(label, self.tone(curve[0].name), curve.iter().map(own_dot)).dashed());
        }
        for run in marked() {
            let label = if run.name == OURS { "the policy" } else { run.name };
            plot = plot.line(Line::dots(label, self.tone(run.name), [own_dot(run)]).ringed());
        }
        for advice in advised() {
            let label = if advice.aim == Aim::Cheaper { "advised: cheaper" } else { "advised: safer" };
            plot = plot
                .line(Line::dots(label, Tone::Red, [dot(label, &advice.setting, &advice.whole)]).ringed());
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

fn points(run: &Run, count: fn(&Counts) -> u32) -> Points {
    run.course.counts.iter().map(|counts| (counts.time, count(counts).into())).collect()
}
