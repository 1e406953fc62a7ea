//! The probes.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;

use super::{Role, Server};

pub(crate) fn probes(server: &Server) -> Router {
    Router::new().route("/readyz", get(readyz)).route("/leaderz", get(leaderz)).with_state(server.clone())
}

async fn readyz(State(server): State<Server>) -> (StatusCode, String) {
    answer(&server.role(), |role| !matches!(role, Role::Unready(_)))
}

async fn leaderz(State(server): State<Server>) -> (StatusCode, String) {
    answer(&server.role(), |role| *role == Role::Deciding)
}

fn answer(role: &Role, is_ok: impl Fn(&Role) -> bool) -> (StatusCode, String) {
    let text = match role {
        Role::Unready(why) => why,
        Role::Standby => "standby",
        Role::CatchingUp => "writer, catching up",
        Role::Deciding => "writer",
    };
    (if is_ok(role) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, format!("{text}\n"))
}
