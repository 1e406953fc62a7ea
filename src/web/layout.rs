//! What surrounds every page.

use axum::http::StatusCode;
use maud::{Markup, html};

use super::parts::{clock, prose};
use super::{API, Page};
use crate::plot;
use crate::query::Health;

/// `stale` says why the figures may be old. Like the cluster's pause, it is about the present, and so
/// has no place on a page about the past.
pub(super) fn page(page: &impl Page, health: &Health, stale: Option<String>, path: &str) -> Markup {
    let (stale, pause) = if page.is_live() { (stale, health.pause_warning()) } else { (None, None) };
    let content = html! {
        main #main .old[stale.is_some()] tabindex="-1" data-live[page.is_live()] {
            @if let Some(stale) = &stale { p #behind .alert.notice.red role="status" { (prose(stale)) } }
            @if let Some(pause) = &pause { p #paused .alert.red role="alert" { (pause) } }
            (page.body(health))
            footer.faint {
                @if page.is_live() {
                    "As of " (clock(health.time)) " · "
                    @if let Some(writer) = &health.writer { "writer " (writer) " · " }
                }
                a href={ (API) (path) } { "JSON" }
            }
        }
    };
    frame(&page.title(), &health.cluster, &content)
}

pub(super) fn failure(cluster: &str, status: StatusCode, cause: &str) -> Markup {
    let title = match status {
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::BAD_REQUEST => "This address cannot be read",
        _ => "Not available",
    };
    let content = html! {
        main #main tabindex="-1" data-live[status.is_server_error()] {
            h1 { (title) }
            p #cause .alert.red { (prose(cause)) }
        }
    };
    frame(title, cluster, &content)
}

fn frame(title: &str, cluster: &str, content: &Markup) -> Markup {
    let head = html! {
        link rel="stylesheet" href="/dashboard.css";
        script type="module" src="/dashboard.js" {}
    };
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        nav.top {
            a.brand href="/" { "evenkeel" }
            span.faint { "cluster " (cluster) }
            a href="/" { "Targets" }
            a href="/compare" { "Compare" }
            a href="/history" { "History" }
            a href="/rejections" { "Rejections" }
        }
        p #stale .alert.notice.red role="alert" {}
        (content)
        div #readout hidden {}
    };
    plot::page(&format!("{title} · evenkeel"), head, body)
}
