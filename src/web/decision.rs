//! One logged decision, with all that it rested on.

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::response::Response;
use maud::{Markup, html};

use super::{Page, Request, parts};
use crate::core::record::Explanation;
use crate::core::time::Span;
use crate::query::{self, DecisionRow, Explained, Health, Level, Unknown};

/// How much of what followed the link to the plots shows.
const AFTERMATH: Span = Span::minutes(5);

pub(super) async fn page(request: Request, position: Result<Path<i64>, PathRejection>) -> Response {
    let position =
        position.map_err(|_| Unknown("a decision's ID is a number: `evenkeel history` lists them".into()));
    request.answer(async move |_, view| query::explain_decision(view, position?.0).await).await
}

impl Page for Explained {
    fn title(&self) -> String {
        self.account().headline
    }

    fn body(&self, health: &Health) -> Markup {
        let (account, Explanation { target, time, reason, .. }) = (self.account(), &self.explanation);
        let (address, until) = (parts::target_address(target), (*time + AFTERMATH).min(health.time));
        let position = self.logged.as_ref().map_or(0, |logged| logged.position);
        let level = self.logged.as_ref().map_or(Level::Calm, DecisionRow::level);
        html! {
            h1 { (account.headline) " " (parts::badge(reason.code, level)) }
            p.faint {
                (parts::clock(*time)) @if self.is_live() { ", " (parts::ago(*time, Some(health.time))) }
                " · " a href={ (address) "?range=15m&until=" (until) "&decision=" (position) } { (target) " around then" }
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
