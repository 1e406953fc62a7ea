//! The page of a service, a group or a pool: why it stands where it does, and how it got there.

use anyhow::Result;
use axum::extract::{Path, Query};
use axum::response::Response;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::pool::Pool;
use super::{Page, Request, parts, plots};
use crate::core::name::Name;
use crate::core::time::{Span, Timestamp};
use crate::query::{self, DecisionFilter, DecisionRow, Explained, Health, Level, Timeline, Unknown, View};
use crate::store::Store;

const RANGES: [Span; 5] =
    [Span::minutes(5), Span::minutes(15), Span::hours(1), Span::hours(6), Span::hours(24)];
/// A plot reads every sample in its range.
const LONGEST_RANGE: Span = Span::hours(24 * 7);
const DECISIONS: u32 = 30;

/// What the address says, so that a link shows the same to whoever follows it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Window {
    range: Option<Span>,
    /// Now, if it is left out.
    until: Option<Timestamp>,
    /// Of a pool's nodes.
    pub page: Option<u32>,
    /// Leaves the holds out of the decisions.
    commands: Option<bool>,
}

impl Window {
    fn range(self) -> Span {
        self.range.unwrap_or(Span::minutes(15)).clamp(Span::seconds(10), LONGEST_RANGE)
    }

    pub fn ends(self, now: Timestamp) -> (Timestamp, Timestamp) {
        let to = self.until.map_or(now, |until| until.min(now));
        (to - self.range(), to)
    }

    pub fn address(self) -> String {
        format!("?{}", serde_urlencoded::to_string(self).unwrap_or_default())
    }

    pub fn turned_to(self, page: u32) -> Self {
        Self { page: Some(page), ..self }
    }

    fn holds_link(self) -> Markup {
        let (commands, text) = match self.commands {
            Some(true) => (None, "Show the holds too"),
            _ => (Some(true), "Show only commands"),
        };
        html! { p { a href={ (Self { commands, ..self }.address()) "#history" } { (text) } } }
    }

    fn links(self, now: Timestamp) -> Markup {
        let (from, to) = self.ends(now);
        let ending = |until| Self { until, ..self }.address();
        html! {
            nav.ranges aria-label="Time range" {
                @for range in RANGES {
                    a.chosen[range == self.range()] href=(Self { range: Some(range), ..self }.address()) { (range) }
                }
                a href=(ending(Some(from.whole_seconds()))) { "← Earlier" }
                @if self.until.is_some() {
                    a href=(ending(Some(to + self.range()).filter(|later| *later < now))) { "Later →" }
                    a href=(ending(None)) { "Now" }
                } @else {
                    a href=(ending(Some(to.whole_seconds()))) { "Link to this moment" }
                }
            }
        }
    }
}

#[derive(Serialize)]
struct TargetPage {
    target: Name,
    #[serde(skip)]
    window: Window,
    /// `None` without a policy.
    explanation: Option<Explained>,
    /// For a service or a group.
    timeline: Option<Timeline>,
    pool: Option<Pool>,
    decisions: Vec<DecisionRow>,
    policy: Option<Value>,
}

pub(super) async fn page(
    request: Request,
    Path(name): Path<String>,
    Query(window): Query<Window>,
) -> Response {
    request
        .answer(async move |store, view| gather(store, view, name.parse().map_err(Unknown)?, window).await)
        .await
}

async fn gather(store: &Store, view: &mut View, target: Name, window: Window) -> Result<TargetPage> {
    view.must_know(&target).await?;
    let explanation = match query::explain(store, view, &target, window.until).await {
        Err(error) if error.is::<Unknown>() => None,
        explained => Some(explained?),
    };
    let (groups, mut timeline, mut pool) = (view.groups(&target).await?, None, None);
    if groups.is_empty() {
        let report = explanation.as_ref().and_then(|explained| explained.explanation.inputs.pool.as_ref());
        let names = (&target, report.map(|report| &report.pool));
        timeline = Some(query::timeline(store, view, names, window.ends(view.now)).await?);
    } else {
        pool = Some(Pool::gather(store, view, (&target, &groups), window).await?);
    }
    let targets = [vec![target.clone()], groups].concat();
    let only_commands = window.commands == Some(true);
    let filter = DecisionFilter {
        targets,
        only_commands,
        until: window.until,
        limit: DECISIONS,
        ..DecisionFilter::default()
    };
    let (decisions, policy) = (view.decisions(&filter).await?, view.policy(&target).await?);
    Ok(TargetPage { target, window, explanation, timeline, pool, decisions, policy })
}

impl Page for TargetPage {
    fn title(&self) -> String {
        self.target.to_string()
    }

    fn body(&self, health: &Health) -> Markup {
        let account = self.explanation.as_ref().map(Explained::account);
        let report =
            self.explanation.as_ref().and_then(|explained| explained.explanation.inputs.pool.as_ref());
        html! {
            @if let Some((account, explained)) = account.as_ref().zip(self.explanation.as_ref()) {
                @let code = explained.explanation.reason.code;
                h1 { (account.headline) " " (parts::badge(code, Level::of_hold(code))) }
                @if !explained.is_current {
                    p.faint { "At " (parts::clock(explained.explanation.time)) " UTC. " (explained.warnings.join(" ")) }
                }
                @if let Some(report) = report.filter(|_| !explained.is_pool()) {
                    p.faint { "A group of the pool " a href=(parts::target_address(&report.pool)) { (report.pool) } }
                }
                (parts::facts(account))
            } @else {
                h1 { (self.target) " " (parts::badge("no_policy", Level::Calm)) }
                p { "Without a policy, nothing is decided for it." }
            }
            @if let Some(pool) = &self.pool { (pool.summary(account.as_ref(), health.time)) }
            (self.window.links(health.time))
            @if let Some(timeline) = &self.timeline {
                (plots::load(timeline))
                (plots::counts(if report.is_some() { "Nodes" } else { "Tasks" }, timeline))
            }
            @if let Some(pool) = &self.pool { (pool.details(account.as_ref(), self.window)) }
            @if let Some(account) = &account { (parts::checks(account)) }
            h2 #history { "Decisions" }
            (self.window.holds_link())
            (parts::decisions(&self.decisions, health.time))
            @if let Some(policy) = &self.policy {
                h2 { "Policy now" }
                pre { (serde_saphyr::to_string(policy).unwrap_or_default()) }
            }
        }
    }

    fn is_live(&self) -> bool {
        self.window.until.is_none()
    }
}
