//! The first page: what needs attention, and then every target.

use axum::extract::Query;
use axum::response::Response;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{Page, Request, parts};
use crate::query::{
    Concern, DecisionFilter, DecisionRow, Health, Listing, RejectionRow, Tally, TargetFilter,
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
}

#[derive(Serialize)]
struct Overview {
    #[serde(skip)]
    search: Search,
    tally: Tally,
    #[serde(flatten)]
    listing: Listing,
    commands: Vec<DecisionRow>,
    rejections: Vec<RejectionRow>,
}

pub(super) async fn page(request: Request, Query(search): Query<Search>) -> Response {
    let filter = TargetFilter {
        search: search.q.clone(),
        concern: search.concern,
        offset: search.page.unwrap_or(0).saturating_mul(TARGETS_A_PAGE),
        limit: Some(TARGETS_A_PAGE),
        ..TargetFilter::default()
    };
    let latest = DecisionFilter { only_commands: true, limit: COMMANDS, ..DecisionFilter::default() };
    request
        .answer(async move |_, view| {
            Ok(Overview {
                search,
                tally: view.tally().await?,
                listing: view.targets(&filter).await?,
                commands: view.decisions(&latest).await?,
                rejections: view.recent_rejections(REJECTIONS).await?,
            })
        })
        .await
}

impl Page for Overview {
    fn title(&self) -> String {
        "Targets".into()
    }

    fn controls(&self) -> Markup {
        html! {
            form #search action="/" role="search" {
                input type="search" name="q" value=(self.search.q) aria-label="Search targets" autocomplete="off"
                    placeholder="Search by name, or by a reason such as at_max";
            }
        }
    }

    fn body(&self, health: &Health) -> Markup {
        let Self { search, tally, listing, .. } = self;
        let turn = |page| Search { page: Some(page), ..search.clone() }.address();
        html! {
            (self.tiles())
            @if tally.targets == 0 {
                h2 { "No targets yet" }
                p { "Give a service a policy, say how many tasks it has, and publish its load:" }
                pre { (FIRST_STEPS) }
            } @else if listing.targets.is_empty() {
                p.faint { "No target matches. " a href="/" { "Show them all" } }
            } @else {
                (parts::targets(&listing.targets, health.time))
                (parts::pager(search.page.unwrap_or(0), TARGETS_A_PAGE, listing.matching, turn))
            }
            @if !self.commands.is_empty() && search.q.is_empty() {
                h2 { "Latest commands" }
                (parts::decisions(&self.commands, health.time))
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
            nav.tiles aria-label="What needs attention" {
                @for (&concern, targets) in &tally.concerns {
                    a.(parts::tone(concern.level()).class()).chosen[self.search.concern == Some(concern)]
                        href=(Search { concern: Some(concern), ..Search::default() }.address()) {
                        b { (targets) } " " (concern.label())
                    }
                }
                @if rejected > 0 {
                    a.red href="/rejections" {
                        b { (rejected) @if rejected == REJECTIONS as usize { "+" } } " rejected this hour"
                    }
                }
                @if tally.concerns.is_empty() && rejected == 0 && tally.targets > 0 {
                    span.green { b { "✓" } " nothing needs attention" }
                }
                a.grey href="/" { b { (tally.targets) } @if tally.targets == 1 { " target" } @else { " targets" } }
            }
        }
    }
}
