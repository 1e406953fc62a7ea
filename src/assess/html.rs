//! The assessment as one page that needs nothing from outside.

use maud::{Markup, html};

use super::finding::{Finding, HeldOut, Lines, Row, Verdict};
use super::report::Assessment;
use crate::plot::{self, Line, Mark, Plot, Tone};
use crate::simulate::report::advice::yaml;
use crate::simulate::report::columns::{Grid, amount, percent};

impl Assessment {
    pub(crate) fn html(&self) -> String {
        let fleet = self.grid();
        let body = html! {
            h1 { "Autoscaling assessment" }
            p.faint { (self.heading()) }
            @for sentence in self.summary() { p { (sentence) } }
            .scroll { table {
                thead { tr { @for (index, name) in fleet.header.iter().enumerate() {
                    th.number[index >= fleet.words] scope="col" { (name) }
                } } }
                tbody { @for (index, (finding, cells)) in self.workloads.iter().zip(&fleet.rows).enumerate() {
                    tr {
                        td { a href={ "#w" (index) } { (finding.name) } }
                        td { (badge(finding.verdict)) }
                        @for cell in &cells[fleet.words..] { td.number { (cell) } }
                    }
                } }
            } }
            ul.faint { @for note in &self.notes { li { (note) } } }
            @for (index, finding) in self.workloads.iter().enumerate() {
                h2 id={ "w" (index) } { (finding.name) " " (badge(finding.verdict)) }
                (section(finding))
            }
        };
        plot::page("Assessment · evenkeel", html! {}, body).into_string()
    }
}

fn badge(verdict: Verdict) -> Markup {
    let tone = match verdict {
        Verdict::Saves => Tone::Green,
        Verdict::Safer => Tone::Blue,
        Verdict::NoGain | Verdict::NotSimulated => Tone::Grey,
        Verdict::Unverified => Tone::Orange,
        Verdict::Failed => Tone::Red,
    };
    html! { span.badge.(tone.class()) { (verdict.words()) } }
}

fn section(finding: &Finding) -> Markup {
    html! {
        @if let Some(model) = finding.model.filter(|model| model.agrees) {
            p { "The model reproduces the record: " (model) "." }
        }
        p { (finding.reason) }
        @if let Some(lines) = &finding.lines { (counts(lines, finding.held_out.as_ref())) }
        @if let Some(held_out) = &finding.held_out { (grid(held_out)) }
        @if let Some(policy) = &finding.policy {
            details {
                summary { "The policy, and what was assumed" }
                pre { (yaml(policy)) }
                ul.faint { @for note in &finding.notes { li { (note) } } }
            }
        }
    }
}

fn counts(lines: &Lines, held_out: Option<&HeldOut>) -> Plot {
    let all = [
        ("needed for the load", Tone::Grey, &lines.need),
        ("recorded", Tone::Orange, &lines.recorded),
        ("model", Tone::Purple, &lines.model),
        ("best policy", Tone::Blue, &lines.best),
    ];
    let drawn = all.into_iter().filter(|(.., points)| !points.is_empty()).map(|(label, tone, points)| {
        let line = Line::new(label, tone, points.iter().copied());
        match tone {
            Tone::Grey => line.filled(),
            Tone::Purple => line.dashed(),
            _ => line,
        }
    });
    let band = held_out.map(|part| Mark::band(part.from, part.to, Tone::Teal, "held out").legend("held out"));
    drawn.fold(Plot::over_time("Tasks", lines.from, lines.to), Plot::line).marks(band)
}

fn grid(held_out: &HeldOut) -> Grid {
    let cells = |row: &Row| {
        vec![
            row.name.replace('_', ", "),
            row.setting.clone(),
            amount(row.task_hours),
            row.core_hours.map(amount).unwrap_or_default(),
            percent(row.shortfall),
            percent(row.time_short),
            row.commands.map(|commands| commands.to_string()).unwrap_or_default(),
        ]
    };
    let header =
        vec!["held-out part", "setting", "task-hours", "core-hours", "shortfall", "time short", "commands"];
    Grid { header, rows: held_out.rows.iter().map(cells).collect(), words: 2 }
}
