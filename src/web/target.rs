//! The page of a service, a group or a pool: why it stands where it does, and how it got there.

use anyhow::Result;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::response::Response;
use maud::{Markup, html};
use serde::Serialize;
use serde_json::Value;

use super::pool::Pool;
use super::window::Window;
use super::{Page, Request, parts, plots};
use crate::core::name::Name;
use crate::core::pool::PoolReport;
use crate::core::time::{Span, Timestamp};
use crate::query::{self, Byline, DecisionRow, Explained, Health, History, Level, Timeline, Unknown, View};
use crate::store::Store;

/// A writer that keeps up has committed every input that came this long ago.
const COMMIT_DELAY: Span = Span::seconds(1);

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
    #[serde(flatten)]
    history: History,
    /// The decision that the address points out.
    marked: Option<DecisionRow>,
    policy: Option<Value>,
    /// Of the policy's last change.
    changed_at: Option<Timestamp>,
    #[serde(flatten)]
    byline: Byline,
    /// Where this is an old name.
    renamed_to: Option<Name>,
}

pub(super) async fn page(request: Request, name: Result<Path<String>, PathRejection>) -> Response {
    let name = name.map_err(|_| "a target's name is text".into()).and_then(|Path(name)| name.parse());
    let window = request.parameters::<Window>();
    request
        .answer(async move |store, view| {
            let window = window?.anchored(view.now)?;
            gather(store, view, name.map_err(Unknown)?, window).await
        })
        .await
}

async fn gather(store: &Store, view: &mut View, target: Name, window: Window) -> Result<TargetPage> {
    view.must_know(&target).await?;
    let (past, ends) = (window.past(view.now), window.ends(view.now));
    let explanation = match query::explain(store, view, &target, past).await {
        Err(error) if error.is::<Unknown>() => None,
        explained => Some(explained?),
    };
    let (mut timeline, mut pool) = (None, None);
    match explanation.as_ref().zip(pool_report(explanation.as_ref())) {
        Some((explained, report)) if explained.is_pool() => {
            pool = Some(Pool::gather(store, view, (report, &explained.context.nodes), &window).await?);
        }
        // A pool has no count of its own to plot, from before its policy.
        None if !view.groups(&target).await?.is_empty() => {}
        in_pool => {
            let names = (&target, in_pool.map(|(_, report)| &report.pool));
            timeline = Some(query::timeline(store, view, names, ends).await?);
        }
    }
    let marked = match window.decision {
        Some(position) => query::explain_decision(view, position).await?.logged,
        None => None,
    };
    let version = match past {
        Some(past) => view.version_at(&target, past).await?,
        None => view.policies(std::slice::from_ref(&target), None).await?.pop(),
    };
    let (policy, changed_at, byline) =
        version.map(|version| (version.policy, version.changed_at, version.byline)).unwrap_or_default();
    let renamed_to = view.present_name(&target).await?;
    let history = window.history(view, Some(&target)).await?;
    Ok(TargetPage {
        target,
        window,
        explanation,
        timeline,
        pool,
        history,
        marked,
        policy,
        changed_at,
        byline,
        renamed_to,
    })
}

fn pool_report(explained: Option<&Explained>) -> Option<&PoolReport> {
    explained?.explanation.inputs.pool.as_deref()
}

impl Page for TargetPage {
    fn title(&self) -> String {
        self.target.to_string()
    }

    fn body(&self, health: &Health) -> Markup {
        let account = self.explanation.as_ref().map(Explained::account);
        let (report, marked) = (pool_report(self.explanation.as_ref()), self.marked.as_ref());
        let now = self.is_live().then_some(health.time);
        html! {
            (self.window.notice(health.time))
            @if let Some((account, explained)) = account.as_ref().zip(self.explanation.as_ref()) {
                h1 { (account.headline) " " (parts::badge(explained.state(), explained.level())) }
                @if !explained.is_current { @for warning in &explained.warnings { p.alert.orange { (warning) } } }
                @if let Some(report) = report.filter(|_| !explained.is_pool()) {
                    p.faint data-key="pool" {
                        "A group of the pool " a href=(parts::target_address(&report.pool)) { (report.pool) }
                    }
                }
                (parts::facts(account))
                @if let Some(pool) = &self.pool { (pool.summary(account, now)) }
            } @else if let Some(name) = &self.renamed_to {
                h1 { (self.target) " has been renamed" }
                p { "It is now " a href=(parts::target_address(name)) { (name) } "." }
            } @else if self.is_live() {
                h1 { (self.target) " " (parts::badge("no_policy", Level::Calm)) }
                p { "Without a policy, nothing is decided for it." }
            } @else {
                h1 { (self.target) " had no policy then" }
                p { "Nothing was decided for it at that time." }
            }
            @if let Some(row) = marked {
                p #marked .alert.red {
                    "Marked: " a href=(parts::decision_address(row.position)) { "decision " (row.position) }
                    " at " (parts::clock(row.time)) ", " (row.reason) ": " (row.why())
                }
            }
            (self.window.links(health.time, self.moment(health)))
            @if let Some(timeline) = &self.timeline {
                (plots::load(timeline, marked))
                (plots::counts(if report.is_some() { "Nodes" } else { "Tasks" }, timeline, marked))
            }
            @if let Some(pool) = &self.pool { (pool.details(&self.window, marked)) }
            @if let Some(account) = &account { (parts::checks(account)) }
            h2 #history { "History" }
            (self.window.show_history(&self.history, health.time))
            @if let Some(policy) = &self.policy {
                h2 data-key="policy" { @if self.is_live() { "Policy" } @else { "Policy then" } }
                @if let Some(time) = self.changed_at {
                    p #byline .faint { "Changed " (parts::ago(time, now)) " " (self.byline.words()) }
                }
                pre #policy { (serde_saphyr::to_string(&policy).unwrap_or_default()) }
            }
        }
    }

    fn is_live(&self) -> bool {
        self.window.is_live()
    }
}

impl TargetPage {
    /// A time at which the log will always say what this page does: no earlier than what the page
    /// shows, and earlier than the input that had come and was not yet committed.
    fn moment(&self, health: &Health) -> Timestamp {
        let checks = self.explanation.iter().flat_map(|explained| &explained.explanation.inputs.checks);
        let samples = checks.flat_map(|check| &check.samples).map(|sample| sample.time);
        let decisions = self.history.decisions.iter().map(|decision| decision.time);
        let shown = samples.chain(decisions).chain(health.last_input);
        shown.fold(health.time - COMMIT_DELAY, Timestamp::max).min(health.time)
    }
}
