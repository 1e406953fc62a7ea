//! The fleet report: shadowed targets beside their real autoscalers.

use axum::response::Response;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::parameters::BadParameter;
use super::{Page, Request, parts};
use crate::core::time::Span;
use crate::query::{self, ComparedTarget, Comparison, Health, Past};

const TARGETS_A_PAGE: u32 = 100;
const PERIODS: [(&str, Span); 4] = [
    ("1h", Span::hours(1)),
    ("1d", Span::hours(24)),
    ("7d", Comparison::USUAL_PERIOD),
    ("30d", Span::hours(24 * 30)),
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Asked {
    #[serde(skip_serializing_if = "String::is_empty")]
    q: String,
    since: Option<Past>,
    page: Option<u32>,
}

impl Asked {
    fn address(&self) -> String {
        format!("/compare?{}", serde_urlencoded::to_string(self).unwrap_or_default())
    }

    fn since(&self) -> Past {
        self.since.unwrap_or(Past::Ago(Comparison::USUAL_PERIOD))
    }
}

#[derive(Serialize)]
struct ComparePage {
    #[serde(skip)]
    asked: Asked,
    #[serde(flatten)]
    comparison: Comparison,
}

pub(super) async fn page(request: Request) -> Response {
    let asked = request.parameters::<Asked>();
    request
        .answer(async move |store, view| {
            let asked = asked?;
            let since = asked
                .since()
                .no_later_than(view.now)
                .map_err(|cause| BadParameter(format!("`since`: {cause}")))?;
            Ok(ComparePage { comparison: query::compare(store, &asked.q, since, view.now).await?, asked })
        })
        .await
}

impl Page for ComparePage {
    fn title(&self) -> String {
        "Compare".into()
    }

    fn body(&self, health: &Health) -> Markup {
        let Self { asked, comparison } = self;
        let total = comparison.targets.len() as u64;
        let page = parts::page_within(asked.page, TARGETS_A_PAGE, total);
        let rows =
            comparison.targets.iter().skip((page * TARGETS_A_PAGE) as usize).take(TARGETS_A_PAGE as usize);
        html! {
            @if let Some(warning) = health.idle_warning() { p.alert.red { (parts::prose(&warning)) } }
            h1 #headline { (comparison.headline) }
            @if total == 0 && asked.q.is_empty() {
                p { (parts::prose("With `mode: shadow`, a policy's count is compared here with that of the autoscaler that you run now.")) }
            } @else {
                p { (comparison.summary()) }
                (parts::search("Search targets", "Search by name", &asked.q, &Asked { since: asked.since, ..Asked::default() }))
                nav.ranges aria-label="Period" {
                    @for (label, span) in PERIODS {
                        @let since = Past::Ago(span);
                        a.chosen[asked.since() == since] href=(Asked { since: Some(since), page: None, ..asked.clone() }.address()) { (label) }
                    }
                    span.faint.earlier { "As of " (parts::clock(comparison.until)) }
                }
                table.rows #comparison {
                    thead { tr {
                        th { "Target" } th { "Finding" }
                        @for column in ComparedTarget::COLUMNS { th.number { (column) } }
                        th { "Why" }
                    } }
                    tbody { @for row in rows { (line(row)) } }
                }
                (parts::pager(page, TARGETS_A_PAGE, total, |page| Asked { page: Some(page), ..asked.clone() }.address()))
                p.faint { "A pair is evenkeel / the platform. Above and below give the share of time and the largest gap." }
            }
        }
    }

    /// Weeks of figures do not change in two seconds, and are too much work to renew that often.
    fn is_live(&self) -> bool {
        false
    }
}

fn line(row: &ComparedTarget) -> Markup {
    let address = parts::target_address(&row.target);
    html! {
        tr data-key=(row.target) {
            td.name { a href=(address) { (row.target) } }
            td { (parts::badge(row.finding.label(), row.finding.level())) }
            @for (column, figure) in ComparedTarget::COLUMNS.iter().zip(row.figures()) {
                td.number.when data-label=(column.to_lowercase()) { (figure) }
            }
            td.words {
                (row.why)
                @if let Some(time) = row.look_at {
                    ". " a.moment href={ (address) "?until=" (time) } { "Show that moment" }
                }
            }
        }
    }
}
