//! Pieces that several pages have.

use chrono::{DateTime, Utc};
use maud::{Markup, html};

use crate::core::name::Name;
use crate::core::time::Timestamp;
use crate::plot::Tone;
use crate::query::{Account, DecisionRow, Kind, Level, TargetRow, count, when};

/// Every character of a name is safe in a path.
pub fn target_address(name: &Name) -> String {
    format!("/targets/{name}")
}

pub fn decision_address(position: i64) -> String {
    format!("/decisions/{position}")
}

pub fn clock(time: Timestamp) -> String {
    DateTime::<Utc>::from(time).format("%F %T").to_string()
}

pub fn ago(time: Timestamp, now: Timestamp) -> Markup {
    html! { time datetime=(time) title={ (clock(time)) " UTC" } { (when(time, now)) } }
}

pub fn tone(level: Level) -> Tone {
    match level {
        Level::Calm => Tone::Grey,
        Level::Change => Tone::Green,
        Level::Notice => Tone::Orange,
        Level::Fault => Tone::Red,
    }
}

pub fn badge(text: impl std::fmt::Display, level: Level) -> Markup {
    html! { span.badge.(tone(level).class()) { (text.to_string()) } }
}

pub fn targets(rows: &[TargetRow], now: Timestamp) -> Markup {
    html! {
        table.rows #targets {
            thead { tr {
                th { "Target" } th { "State" } th.number { "Desired" } th.number { "Running" }
                th.number { "Coming" } th { "Last decision" } th {}
            } }
            tbody { @for row in rows { tr {
                td.name {
                    a href=(target_address(&row.target)) { (row.target) }
                    @if row.kind == Kind::Pool { " " span.faint { "pool" } }
                    @if row.r#override.as_ref().is_some_and(|order| !order.pause) { " " span.badge.purple { "override" } }
                }
                td { (badge(row.state(), row.level())) }
                @if row.kind == Kind::Pool { td.wide-only colspan="3" {} } @else {
                    td.number data-label="desired" { (count(row.desired)) }
                    td.number data-label="running" { (row.running) }
                    td.number data-label="coming" { (row.pending + row.starting) }
                }
                td.words { (row.why(now)) }
                td.when { @if let Some((position, since)) = row.position.zip(row.since) {
                    a href=(decision_address(position)) { (ago(since, now)) }
                } }
            } } }
        }
    }
}

pub fn decisions(rows: &[DecisionRow], now: Timestamp) -> Markup {
    html! {
        @if rows.is_empty() { p.faint { "None." } } @else {
            table.rows #decisions {
                thead { tr { th { "When" } th { "Target" } th { "Count" } th { "Reason" } th { "Why" } } }
                tbody { @for row in rows { tr {
                    td.when { a href=(decision_address(row.position)) { (ago(row.time, now)) } }
                    td.name { a href=(target_address(&row.target)) { (row.target) } }
                    td.when { @if row.command.is_some() { b { (row.change()) } } @else { "holds " (row.change()) } }
                    td { (badge(row.reason, row.level())) }
                    td.words {
                        (row.explanation)
                        @if row.command.is_some() { " " span.faint { "(" (row.outcome()) ")" } }
                    }
                } } }
            }
        }
    }
}

pub fn facts(account: &Account) -> Markup {
    html! { dl.facts { @for (label, text) in &account.facts { dt { (label) } dd { (text) } } } }
}

pub fn checks(account: &Account) -> Markup {
    html! {
        @if !account.checks.is_empty() {
            h2 { "Checks" }
            table.rows {
                thead { tr { th { "Check" } th.number { "Wants" } th { "Arithmetic" } th { "Samples" } } }
                tbody { @for check in &account.checks { tr {
                    td { (check.check) }
                    td.number data-label="wants" { b { (check.wants) } }
                    td.words { (check.arithmetic) }
                    td.words.faint { (check.samples) }
                } } }
            }
        }
    }
}

pub fn section(section: &crate::query::Section) -> Markup {
    html! { h2 { (section.title) } ul { @for line in &section.lines { li { (line) } } } }
}

/// `address` gives the link to a page by its number, from 0.
pub fn pager(page: u32, size: u32, total: u64, address: impl Fn(u32) -> String) -> Markup {
    let (first, end) = (u64::from(page) * u64::from(size), (u64::from(page) + 1) * u64::from(size));
    html! {
        @if page > 0 || end < total {
            nav.pager {
                @if page > 0 { a href=(address(page - 1)) rel="prev" { "← Previous" } }
                @if first < total { span.faint { (first + 1) " to " (end.min(total)) " of " (total) } }
                @if end < total { a href=(address(page + 1)) rel="next" { "Next →" } }
            }
        }
    }
}
