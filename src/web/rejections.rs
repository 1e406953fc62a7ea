//! The messages that changed nothing, and why.

use axum::extract::Query;
use axum::response::Response;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{Page, Request, parts};
use crate::query::{DecisionFilter, Health, RejectionRow};

const A_PAGE: u32 = 100;

#[derive(Deserialize)]
pub(super) struct Place {
    /// The position of the newest one to show.
    through: Option<i64>,
}

#[derive(Serialize)]
struct Rejections {
    rejections: Vec<RejectionRow>,
}

pub(super) async fn page(request: Request, Query(Place { through }): Query<Place>) -> Response {
    let filter = DecisionFilter { through, limit: A_PAGE, ..DecisionFilter::default() };
    request.answer(async move |_, view| Ok(Rejections { rejections: view.rejections(&filter).await? })).await
}

impl Page for Rejections {
    fn title(&self) -> String {
        "Rejections".into()
    }

    fn body(&self, health: &Health) -> Markup {
        html! {
            h1 { "Rejected messages" }
            @if self.rejections.is_empty() { p.faint { "No message has been rejected." } } @else {
                p.faint { "They changed nothing. " code { "evenkeel.rejections" } " has their bytes." }
                table.rows {
                    thead { tr { th { "When" } th { "Subject" } th { "Cause" } th { "Payload" } } }
                    tbody { @for row in &self.rejections { tr {
                        td.when { (parts::ago(row.time, health.time)) }
                        td.name.subject { (row.subject) }
                        td.words { (row.cause) }
                        td.words { code { (row.payload) } }
                    } } }
                }
            }
            @if let Some(last) = self.rejections.get(A_PAGE as usize - 1) {
                nav.pager { a href={ "/rejections?through=" (last.position - 1) } rel="next" { "Older →" } }
            }
        }
    }
}
