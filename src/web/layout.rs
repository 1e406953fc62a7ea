//! What surrounds every page.

use axum::http::StatusCode;
use maud::{Markup, html};

use super::parts::clock;
use super::{API, Page};
use crate::plot;
use crate::query::Health;

pub(super) fn page(page: &impl Page, health: &Health, path: &str) -> Markup {
    let content = html! {
        (page.controls())
        main data-live[page.is_live()] {
            @for warning in health.warnings() { p.alert.red role="alert" { (warning) } }
            (page.body(health))
            footer.faint {
                "As of " (clock(health.time)) " UTC"
                @if let Some(writer) = &health.writer { " · writer " (writer) }
                " · " a href={ (API) (path) } { "JSON" }
            }
        }
    };
    frame(&page.title(), &health.cluster, &content)
}

pub(super) fn failure(cluster: &str, status: StatusCode, cause: &str) -> Markup {
    let title = if status == StatusCode::NOT_FOUND { "Not found" } else { "Not available" };
    let content =
        html! { main data-live[status.is_server_error()] { h1 { (title) } p.alert.red { (cause) } } };
    frame(title, cluster, &content)
}

fn frame(title: &str, cluster: &str, content: &Markup) -> Markup {
    let head = html! {
        link rel="stylesheet" href="/dashboard.css";
        script src="/dashboard.js" defer {}
    };
    let body = html! {
        nav.top {
            a.brand href="/" { "evenkeel" }
            span.faint { "cluster " (cluster) }
            a href="/" { "Targets" }
            a href="/rejections" { "Rejections" }
        }
        p #stale .alert.orange role="status" hidden { "This page could not be renewed, so it may be out of date." }
        (content)
    };
    plot::page(&format!("{title} · evenkeel"), head, body)
}
