//! The first page: what needs attention, and then every target.

use anyhow::Result;
use axum::response::Response;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{Page, Request, parts};
use crate::query::{
    Concern, DecisionFilter, DecisionRow, Health, HistoryRow, Listing, RejectionRow, Tally, TargetFilter,
    View,
};

const TARGETS_A_PAGE: u32 = 100;
const COMMANDS: u32 = 10;
/// Rejections are counted up to here.
const REJECTIONS: u32 = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Search {
    #[serde(skip_serializing_if = "String::is_empty")]
    q: String,
    concern: Option<Concern>,
    page: Option<u32>,
}

impl Search {
    fn address(&self) -> String {
        format!("/?{}", serde_urlencoded::to_string(self).unwrap_or_default())
    }

    fn filter(&self) -> TargetFilter {
        TargetFilter {
            search: self.q.clone(),
            concern: self.concern,
            offset: self.page.unwrap_or(0).saturating_mul(TARGETS_A_PAGE),
            limit: Some(TARGETS_A_PAGE),
            ..TargetFilter::default()
        }
    }
}

#[derive(Serialize)]
struct Overview {
    #[serde(skip)]
    search: Search,
    #[serde(skip)]
    has_older_commands: bool,
    tally: Tally,
    #[serde(flatten)]
    listing: Listing,
    commands: Vec<DecisionRow>,
    rejections: Vec<RejectionRow>,
}

pub(super) async fn page(request: Request) -> Response {
    let search = request.parameters::<Search>();
    request.answer(async move |_, view| gather(view, search?).await).await
}

async fn gather(view: &mut View, mut search: Search) -> Result<Overview> {
    let mut listing = view.targets(&search.filter()).await?;
    let page = parts::page_within(search.page, TARGETS_A_PAGE, listing.matching);
    if search.page.is_some_and(|asked| asked != page) {
        search.page = Some(page);
        listing = view.targets(&search.filter()).await?;
    }
    let latest = DecisionFilter { only_commands: true, limit: COMMANDS, ..DecisionFilter::default() };
    let commands = view.history(&latest).await?;
    Ok(Overview {
        search,
        has_older_commands: commands.older.is_some(),
        tally: view.tally().await?,
        listing,
        commands: commands.decisions,
        rejections: view.recent_rejections(REJECTIONS).await?,
    })
}

impl Page for Overview {
    fn title(&self) -> String {
        "Targets".into()
    }

    fn body(&self, health: &Health) -> Markup {
        let Self { search, tally, listing, .. } = self;
        let kept = Search { concern: search.concern, ..Search::default() };
        let turn = |page| Search { page: Some(page), ..search.clone() }.address();
        html! {
            (parts::search("Search targets", "Search by name, or by a state such as at_max", &search.q, &kept))
            (self.tiles())
            @if tally.targets == 0 {
                h2 { "No targets yet" }
                p { "Give a service a policy, say how many tasks it has, and publish its load:" }
                pre { (FIRST_STEPS) }
            } @else if listing.targets.is_empty() {
                p.faint { "No target matches. " a href="/" { "Show them all" } }
            } @else {
                (parts::targets(&listing.targets, Some(health.time)))
                (parts::pager(search.page.unwrap_or(0), TARGETS_A_PAGE, listing.matching, turn))
            }
            @if !self.commands.is_empty() && search.q.is_empty() {
                h2 data-key="commands" { "Latest commands" }
                (parts::history(&Vec::from_iter(self.commands.iter().map(HistoryRow::Decision)), Some(health.time), None))
                @if self.has_older_commands {
                    p.faint data-key="older" { "These are the latest " (COMMANDS) ". " a href="/history?commands=true" { "All commands" } }
                }
            }
        }
    }
}

const FIRST_STEPS: &str = r#"echo '{service: web, max: 50, checks: [{total: {metric: load, per_task: 4}}]}' | evenkeel apply -
evenkeel publish scaling.web '{"status": "observed", "count": 10}'
evenkeel publish metric.web.load 60"#;

impl Overview {
    fn tiles(&self) -> Markup {
        let (tally, rejected) = (&self.tally, self.rejections.len());
        html! {
            nav #tiles .tiles aria-label="What needs attention" {
                @for (&concern, targets) in &tally.concerns {
                    a.(parts::tone(concern.level()).class()).chosen[self.search.concern == Some(concern)]
                        data-key=(concern.label()) href=(Search { concern: Some(concern), page: None, ..self.search.clone() }.address()) {
                        b { (targets) } " " (concern.label())
                    }
                }
                @if rejected > 0 {
                    a.red data-key="rejected" href="/rejections" {
                        b { (rejected) @if rejected == REJECTIONS as usize { "+" } } " rejected this hour"
                    }
                }
                @if tally.concerns.is_empty() && rejected == 0 && tally.targets > 0 {
                    span.green.all-well { b { "✓" } " nothing needs attention" }
                }
                a.grey href="/" { b { (tally.targets) } @if tally.targets == 1 { " target" } @else { " targets" } }
            }
        }
    }
}
