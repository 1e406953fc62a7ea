//! The messages that changed nothing, and why.

use axum::response::Response;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{Page, Request, parts};
use crate::query::{DecisionFilter, Health, RejectionRow};

const A_PAGE: u32 = 100;

#[derive(Deserialize)]
struct Place {
    /// The position of the newest one to show.
    through: Option<i64>,
}

#[derive(Serialize)]
struct Rejections {
    rejections: Vec<RejectionRow>,
    /// What `through` is for the next page.
    older: Option<i64>,
    #[serde(skip)]
    is_first_page: bool,
}

pub(super) async fn page(request: Request) -> Response {
    let place = request.parameters::<Place>();
    request
        .answer(async move |_, view| {
            let filter =
                DecisionFilter { through: place?.through, limit: A_PAGE, ..DecisionFilter::default() };
            let (rejections, older) = view.page_of_rejections(&filter).await?;
            Ok(Rejections { rejections, older, is_first_page: filter.through.is_none() })
        })
        .await
}

impl Page for Rejections {
    fn title(&self) -> String {
        "Rejections".into()
    }

    fn body(&self, health: &Health) -> Markup {
        html! {
            h1 { "Rejected messages" }
            @if self.rejections.is_empty() {
                p.faint { @if self.is_first_page { "No message has been rejected." } @else { "None is that old." } }
            } @else {
                p.faint { "They changed nothing. " code { "evenkeel.rejections" } " has their bytes." }
                table.rows {
                    thead { tr { th { "When" } th { "Subject" } th { "Cause" } th { "Payload" } } }
                    tbody { @for row in &self.rejections { tr data-key=(row.position) {
                        td.when { (parts::ago(row.time, Some(health.time))) }
                        td.name.subject { (row.subject) }
                        td.words { (parts::prose(&row.cause)) }
                        td.words { code { (row.payload) } }
                    } } }
                }
            }
            (parts::older_and_newest(
                self.older.map(|older| format!("/rejections?through={older}")),
                (!self.is_first_page).then(|| "/rejections".into()),
            ))
        }
    }
}
