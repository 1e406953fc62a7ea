//! The dashboard and `/metrics`. It only reads, and needs nothing from the internet. Each page
//! gathers its data through [`crate::query`], and shows it as HTML or, under `/api`, as JSON.

mod compare;
mod decision;
mod guard;
mod history;
mod layout;
mod metrics;
mod overview;
mod parameters;
mod parts;
mod plots;
mod pool;
mod rejections;
mod target;
mod window;

use std::sync::Arc;

use async_nats::connection::State as Connection;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use maud::Markup;
use serde::Serialize;
use tokio::sync::Semaphore;

use self::parameters::BadParameter;
use crate::query::{Health, Unknown, View};
use crate::server::{Role, Server};
use crate::store::Store;

/// Pages that are made at once. The rest wait, so that the writer keeps a core and its connections.
const AT_ONCE: usize = 2;
const API: &str = "/api";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "web")]
pub(crate) struct Options {
    /// A host name that the dashboard answers to, beside localhost [default: none on loopback, else any]
    #[arg(long, env = "EVENKEEL_ALLOW_HOST", value_name = "NAME", value_delimiter = ',')]
    pub allow_host: Vec<String>,
    /// The most targets with series of their own in /metrics; those that need attention come first
    #[arg(long, env = "EVENKEEL_METRICS_TARGETS", default_value_t = 500, value_name = "N")]
    pub metrics_targets: u32,
}

#[derive(Clone)]
struct Site {
    server: Server,
    options: Options,
    pages: Arc<Semaphore>,
    scrapes: Arc<Semaphore>,
}

pub(crate) fn router(server: &Server, options: Options) -> Router {
    let (pages, scrapes) = (Semaphore::new(AT_ONCE).into(), Semaphore::new(1).into());
    let site = Site { server: server.clone(), options, pages, scrapes };
    let asset =
        |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    let mut router = Router::new()
        .route(API, get(overview::page))
        .route("/metrics", get(metrics::scrape))
        .route("/dashboard.css", asset("text/css; charset=utf-8", include_str!("dashboard.css")))
        .route("/dashboard.js", asset("text/javascript; charset=utf-8", include_str!("dashboard.js")));
    for prefix in ["", API] {
        router = router
            .route(&format!("{prefix}/"), get(overview::page))
            .route(&format!("{prefix}/targets/{{*name}}"), get(target::page))
            .route(&format!("{prefix}/decisions/{{position}}"), get(decision::page))
            .route(&format!("{prefix}/compare"), get(compare::page))
            .route(&format!("{prefix}/history"), get(history::page))
            .route(&format!("{prefix}/rejections"), get(rejections::page));
    }
    router
        .fallback(async |request: Request| request.fail(&Unknown("there is no such page".into()).into()))
        .layer(middleware::from_fn_with_state(site.clone(), guard::guard))
        .with_state(site)
}

/// What a page shows. Its fields are the page's JSON.
trait Page: Serialize {
    fn title(&self) -> String;

    fn body(&self, health: &Health) -> Markup;

    /// Whether it is about the present, and so renews itself.
    fn is_live(&self) -> bool {
        true
    }
}

/// A request for a page.
struct Request {
    site: Site,
    /// With the query.
    path: String,
}

impl FromRequestParts<Site> for Request {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, site: &Site) -> Result<Self, Self::Rejection> {
        let State(site) = State::from_request_parts(parts, site).await?;
        Ok(Self { site, path: parts.uri.path_and_query().map(ToString::to_string).unwrap_or_default() })
    }
}

impl Request {
    fn wants_json(&self) -> bool {
        self.path.starts_with(API)
    }

    /// Folding a log and drawing plots take a core for a while, so they get a thread of their own.
    async fn answer<P: Page>(
        self,
        gather: impl AsyncFnOnce(&Store, &mut View) -> anyhow::Result<P> + Send + 'static,
    ) -> Response {
        let (turn, runtime) =
            (self.site.pages.clone().acquire_owned().await, tokio::runtime::Handle::current());
        let work = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            runtime.block_on(self.make(gather)).unwrap_or_else(|error| self.fail(&error))
        });
        work.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    }

    async fn make<P: Page>(
        &self,
        gather: impl AsyncFnOnce(&Store, &mut View) -> anyhow::Result<P>,
    ) -> anyhow::Result<Response> {
        #[derive(Serialize)]
        struct Whole<P> {
            health: Health,
            stale: Option<String>,
            #[serde(flatten)]
            page: P,
        }
        let store = &self.site.server.store;
        let mut view = View::of(store).await?;
        let (health, page) = (view.health().await?, gather(store, &mut view).await?);
        let stale = self.staleness(&health);
        Ok(match self.wants_json() {
            true => Json(Whole { health, stale, page }).into_response(),
            false => Html(layout::page(&page, &health, stale, &self.path).into_string()).into_response(),
        })
    }

    /// Why the database may be behind the world. A writer that has lost NATS keeps its lease a while.
    fn staleness(&self, health: &Health) -> Option<String> {
        let server = &self.site.server;
        let cause = match (server.bus.client.connection_state(), server.vitals.role()) {
            (Connection::Disconnected | Connection::Pending, _) => "This server cannot reach NATS",
            (Connection::Connected, Role::CatchingUp) => "The writer is catching up on its input",
            (Connection::Connected, Role::Unready(_) | Role::Standby | Role::Deciding) => {
                return health.idle_warning();
            }
        };
        Some(format!("{cause}, so the figures may be old{}.", health.since()))
    }

    fn fail(&self, error: &anyhow::Error) -> Response {
        let status = match error {
            _ if error.is::<Unknown>() => StatusCode::NOT_FOUND,
            _ if error.is::<BadParameter>() => StatusCode::BAD_REQUEST,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        let cause = format!("{error:#}");
        match self.wants_json() {
            true => (status, Json(serde_json::json!({"error": cause}))).into_response(),
            false => {
                let page = layout::failure(self.site.server.store.cluster.as_str(), status, &cause);
                (status, Html(page.into_string())).into_response()
            }
        }
    }
}
