//! What an address asks of a target's page or of the history, and the links that change it.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::parameters::BadParameter;
use super::parts;
use crate::core::name::Name;
use crate::core::time::{Span, Timestamp};
use crate::query::{DecisionFilter, History, Past, View};

const RANGES: [Span; 5] =
    [Span::minutes(5), Span::minutes(15), Span::hours(1), Span::hours(6), Span::hours(24)];
const USUAL_RANGE: Span = Span::minutes(15);
const SHORTEST_RANGE: Span = Span::seconds(10);
/// A plot reads every sample in its range.
const LONGEST_RANGE: Span = Span::hours(24 * 7);
const HISTORY_A_PAGE: u32 = 30;

/// It is all in the address, so that a link shows the same to whoever follows it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Window {
    range: Option<Span>,
    /// Now, if it is left out.
    until: Option<Past>,
    /// The position of a decision to mark.
    pub decision: Option<i64>,
    /// The search among a pool's nodes, their group, and their page.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub q: String,
    pub group: Option<Name>,
    pub page: Option<u32>,
    /// Leaves all else out of the history.
    commands: Option<bool>,
    /// The position of the newest row of the history.
    through: Option<i64>,
}

impl Window {
    /// With "10m ago" as a time, so that the page's links stay at that moment.
    pub(crate) fn anchored(self, now: Timestamp) -> Result<Self, BadParameter> {
        let until = self.until.map(|until| until.no_later_than(now)).transpose();
        let until = until.map_err(|cause| BadParameter(format!("`until`: {cause}")))?;
        Ok(Self { until: until.map(Past::At), ..self })
    }

    pub(crate) fn is_live(&self) -> bool {
        self.until.is_none()
    }

    /// The moment that the page is about, unless that is the present.
    pub(crate) fn past(&self, now: Timestamp) -> Option<Timestamp> {
        self.until.map(|until| until.resolve(now))
    }

    fn range(&self) -> Span {
        self.range.unwrap_or(USUAL_RANGE).clamp(SHORTEST_RANGE, LONGEST_RANGE)
    }

    pub(crate) fn ends(&self, now: Timestamp) -> (Timestamp, Timestamp) {
        let to = self.past(now).unwrap_or(now);
        (to - self.range(), to)
    }

    pub(crate) fn address(&self) -> String {
        format!("?{}", serde_urlencoded::to_string(self).unwrap_or_default())
    }

    pub(crate) fn of_nodes(&self, group: Option<Name>, page: Option<u32>) -> Self {
        Self { group, page, ..self.clone() }
    }

    pub(crate) fn without_search(&self) -> Self {
        Self { q: String::new(), page: None, ..self.clone() }
    }

    fn ending(&self, until: Option<Timestamp>) -> String {
        Self { until: until.map(Past::At), through: None, ..self.clone() }.address()
    }

    /// Says that the whole page is about the past.
    pub(crate) fn notice(&self, now: Timestamp) -> Markup {
        html! {
            @if let Some(past) = self.past(now) {
                p #past .alert.notice.purple {
                    "This page shows " (parts::clock(past)) ", and is not renewed. "
                    a href=(Self { decision: None, ..self.clone() }.ending(None)) { "Back to now" }
                }
            }
        }
    }

    /// `moment` is a time at which the log says just what the page does.
    pub(crate) fn links(&self, now: Timestamp, moment: Timestamp) -> Markup {
        let (from, to) = self.ends(now);
        html! {
            nav #ranges .ranges aria-label="Time range" {
                @for range in RANGES {
                    a.chosen[range == self.range()] href=(Self { range: Some(range), ..self.clone() }.address()) { (range) }
                }
                a.earlier href=(self.ending(Some(from.whole_seconds()))) { "← Earlier" }
                @if self.is_live() {
                    a #moment href=(self.ending(Some(moment))) { "Link to this moment" }
                } @else {
                    a href=(self.ending(Some(to + self.range()).filter(|later| *later < now))) { "Later →" }
                    a href=(self.ending(None)) { "Now" }
                }
            }
            @if self.range.is_some_and(|asked| asked != self.range()) {
                p.faint { "A range is from " (SHORTEST_RANGE) " to " (LONGEST_RANGE) ", so this shows " (self.range()) "." }
            }
        }
    }

    /// Of one target, or of them all.
    pub(crate) async fn history(&self, view: &mut View, target: Option<&Name>) -> anyhow::Result<History> {
        let filter = DecisionFilter {
            targets: Vec::from_iter(target.cloned()),
            only_commands: self.commands == Some(true),
            until: self.past(view.now),
            through: self.through,
            limit: HISTORY_A_PAGE,
            ..DecisionFilter::default()
        };
        let mut history = view.history(&filter).await?;
        if let Some(past) = filter.until {
            history.decisions.iter_mut().for_each(|decision| decision.rewind_to(past));
        }
        Ok(history)
    }

    pub(crate) fn show_history(&self, history: &History, now: Timestamp) -> Markup {
        let address = |commands, through| Self { commands, through, ..self.clone() }.address() + "#history";
        let (other, text) = match self.commands {
            Some(true) => (None, "Show the holds and changes too"),
            Some(false) | None => (Some(true), "Show only commands"),
        };
        html! {
            p data-key="commands" { a href=(address(other, None)) { (text) } }
            (parts::history(&history.rows(), self.is_live().then_some(now), self.decision))
            (parts::older_and_newest(
                history.older.map(|older| address(self.commands, Some(older))),
                self.through.map(|_| address(self.commands, None)),
            ))
        }
    }
}
