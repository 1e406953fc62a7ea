//! The decisions and changes of every target.

use axum::response::Response;
use maud::{Markup, html};
use serde::Serialize;

use super::window::Window;
use super::{Page, Request};
use crate::query::{Health, History};

#[derive(Serialize)]
struct HistoryPage {
    #[serde(skip)]
    window: Window,
    #[serde(flatten)]
    history: History,
}

pub(super) async fn page(request: Request) -> Response {
    let window = request.parameters::<Window>();
    request
        .answer(async move |_, view| {
            let window = window?.anchored(view.now)?;
            Ok(HistoryPage { history: window.history(view, None).await?, window })
        })
        .await
}

impl Page for HistoryPage {
    fn title(&self) -> String {
        "History".into()
    }

    fn body(&self, health: &Health) -> Markup {
        html! {
            (self.window.notice(health.time))
            h1 #history { "History" }
            (self.window.show_history(&self.history, health.time))
        }
    }

    fn is_live(&self) -> bool {
        self.window.is_live()
    }
}
