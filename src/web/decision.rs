//! One logged decision, with all that it rested on.

use axum::extract::Path;
use axum::response::Response;
use maud::{Markup, html};

use super::{Page, Request, parts};
use crate::core::record::Explanation;
use crate::core::time::Span;
use crate::query::{self, DecisionRow, Explained, Health, Level};

/// How much of what followed the link to the plots shows.
const AFTERMATH: Span = Span::minutes(5);

pub(super) async fn page(request: Request, Path(position): Path<i64>) -> Response {
    request.answer(async move |_, view| query::explain_decision(view, position).await).await
}

impl Page for Explained {
    fn title(&self) -> String {
        self.account().headline
    }

    fn body(&self, health: &Health) -> Markup {
        let (account, Explanation { target, time, reason, .. }) = (self.account(), &self.explanation);
        let (address, until) = (parts::target_address(target), (*time + AFTERMATH).min(health.time));
        let level = self.logged.as_ref().map_or(Level::Calm, DecisionRow::level);
        html! {
            h1 { (account.headline) " " (parts::badge(reason.code, level)) }
            p.faint {
                (parts::clock(*time)) " UTC, " (parts::ago(*time, health.time))
                " · " a href={ (address) "?range=15m&until=" (until) } { (target) " around then" }
                " · " a href=(address) { (target) " now" }
            }
            (parts::facts(&account))
            (parts::checks(&account))
            @for section in &account.sections { (parts::section(section)) }
        }
    }

    fn is_live(&self) -> bool {
        self.logged.as_ref().is_some_and(|logged| logged.status.as_deref() == Some("sent"))
    }
}
