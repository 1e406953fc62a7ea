//! Pieces that several pages have.
//!
//! The script renews a page in place. An `id` or a `data-key` tells it which element is which, so
//! that selection and focus stay with their row when rows come, go or move.

use chrono::{DateTime, Utc};
use maud::{Markup, html};

use crate::core::name::Name;
use crate::core::time::Timestamp;
use crate::plot::Tone;
use crate::query::{Account, HistoryRow, Kind, Level, TargetRow, count, when};

/// Every character of a name is safe in a path.
pub(crate) fn target_address(name: &Name) -> String {
    format!("/targets/{name}")
}

pub(crate) fn decision_address(position: i64) -> String {
    format!("/decisions/{position}")
}

fn utc(time: Timestamp) -> String {
    DateTime::<Utc>::from(time).format("%F %T UTC").to_string()
}

/// The script adds the viewer's own time.
pub(crate) fn clock(time: Timestamp) -> Markup {
    html! { time datetime=(time.whole_seconds()) { (utc(time)) } }
}

/// How long ago, or on a page about the past, which has no `now`, the time itself.
pub(crate) fn ago(time: Timestamp, now: Option<Timestamp>) -> Markup {
    match now {
        Some(now) => html! { time datetime=(time.whole_seconds()) title=(utc(time)) { (when(time, now)) } },
        None => clock(time),
    }
}

/// Words that are shared with the terminal, where backticks mark code.
pub(crate) fn prose(text: &str) -> Markup {
    if text.matches('`').count() % 2 == 1 {
        return html! { (text) };
    }
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

/// `kept` is the rest of the address, for a browser that runs no script.
pub(crate) fn search(label: &str, placeholder: &str, text: &str, kept: &impl serde::Serialize) -> Markup {
    let kept = serde_urlencoded::to_string(kept).unwrap_or_default();
    html! {
        form #search role="search" {
            input type="search" name="q" value=(text) aria-label=(label) placeholder=(placeholder) autocomplete="off";
            @for (name, value) in url::form_urlencoded::parse(kept.as_bytes()) {
                input type="hidden" name=(name) value=(value);
            }
        }
    }
}

pub(crate) fn tone(level: Level) -> Tone {
    match level {
        Level::Calm => Tone::Grey,
        Level::Change => Tone::Green,
        Level::Notice => Tone::Orange,
        Level::Fault => Tone::Red,
    }
}

pub(crate) fn badge(text: impl std::fmt::Display, level: Level) -> Markup {
    html! { span.badge.(tone(level).class()) { (text.to_string()) } }
}

pub(crate) fn targets(rows: &[TargetRow], now: Option<Timestamp>) -> Markup {
    html! {
        table.rows #targets {
            thead { tr {
                th { "Target" } th { "State" } th.number { "Desired" } th.number { "Running" }
                th.number { "Coming" } th { "Last decision" } th {}
            } }
            tbody { @for row in rows { tr data-key=(row.target) {
                td.name {
                    a href=(target_address(&row.target)) { (row.target) }
                    @if row.kind == Kind::Pool { " " span.faint { "pool" } }
                    @if row.is_overridden() { " " span.badge.purple { "override" } }
                }
                td { (badge(row.state(), row.level())) }
                @if row.kind == Kind::Pool { td.wide-only colspan="3" {} } @else {
                    td.number data-label="desired" { (count(row.desired)) }
                    td.number data-label="running" { (row.known(row.running).map_or("unknown".into(), |running| running.to_string())) }
                    td.number data-label="coming" { (count(row.known(row.pending + row.starting))) }
                }
                td.words { (row.why(now.unwrap_or_default())) }
                td.when { @if let Some((position, since)) = row.position.zip(row.since) {
                    a href=(decision_address(position)) { (ago(since, now)) }
                } }
            } } }
        }
    }
}

/// `marked` is the position of a decision to point out.
pub(crate) fn history(rows: &[HistoryRow<'_>], now: Option<Timestamp>, marked: Option<i64>) -> Markup {
    let name = |name: &Name| match name.as_str() {
        Name::ALL => html! { td.name { "all targets" } },
        _ => html! { td.name { a href=(target_address(name)) { (name) } } },
    };
    html! {
        @if rows.is_empty() { p.faint { "None." } } @else {
            table.rows #decisions {
                thead { tr { th { "When" } th { "Target" } th { "Count" } th { "Reason" } th { "Why" } } }
                tbody { @for row in rows { @match row {
                    HistoryRow::Decision(row) => tr.marked[marked == Some(row.position)] data-key=(row.position) {
                        td.when { a href=(decision_address(row.position)) { (ago(row.time, now)) } }
                        (name(&row.target))
                        td.when { @if row.command.is_some() { b { (row.change()) } } @else { "holds " (row.change()) } }
                        td { (badge(row.reason, row.level())) }
                        td.words {
                            (row.why())
                            @if row.command.is_some() { " " span.faint { "(" (row.outcome()) ")" } }
                        }
                    },
                    HistoryRow::Change(row) => tr data-key=(row.position) {
                        td.when { (ago(row.time, now)) }
                        (name(&row.target))
                        td.when { (row.change()) }
                        td { span.badge.purple { (row.action) } }
                        td.words { (row.explanation) }
                    },
                } } }
            }
        }
    }
}

pub(crate) fn facts(account: &Account) -> Markup {
    html! { dl #facts .facts { @for (label, text) in &account.facts {
        dt data-key=(label) { (label) }
        dd data-key=(label) { @if *label == Account::ADVICE { (prose(text)) } @else { (text) } }
    } } }
}

pub(crate) fn checks(account: &Account) -> Markup {
    html! {
        @if !account.checks.is_empty() {
            h2 data-key="checks" { "Checks" }
            table.rows #checks {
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

pub(crate) fn section(section: &crate::query::Section) -> Markup {
    html! { h2 data-key=(section.title) { (section.title) } ul data-key=(section.title) { @for line in &section.lines { li { (line) } } } }
}

/// The page that was asked for, or the last where that lies past the end.
pub(crate) fn page_within(page: Option<u32>, size: u32, total: u64) -> u32 {
    let last = total.saturating_sub(1) / u64::from(size);
    page.unwrap_or(0).min(last.try_into().unwrap_or(u32::MAX))
}

/// For a list that is paged by position. Each is an address, where there is such a page.
pub(crate) fn older_and_newest(older: Option<String>, newest: Option<String>) -> Markup {
    html! {
        @if older.is_some() || newest.is_some() {
            nav.pager data-key="older" {
                @if let Some(newest) = newest { a data-key="newest" href=(newest) { "← Newest" } }
                @if let Some(older) = older { a href=(older) rel="next" { "Older →" } }
            }
        }
    }
}

/// `address` gives the link to a page by its number, from 0.
pub(crate) fn pager(page: u32, size: u32, total: u64, address: impl Fn(u32) -> String) -> Markup {
    let (first, end) = (u64::from(page) * u64::from(size), (u64::from(page) + 1) * u64::from(size));
    html! {
        @if page > 0 || end < total {
            nav.pager {
                @if page > 0 { a data-key="previous" href=(address(page - 1)) rel="prev" { "← Previous" } }
                @if first < total { span.faint { (first + 1) " to " (end.min(total)) " of " (total) } }
                @if end < total { a href=(address(page + 1)) rel="next" { "Next →" } }
            }
        }
    }
}
