//! Real platforms for one test, on loopback, with every setting that keeps them to themselves.

// The benchmark uses its own part of this.
#![allow(dead_code)]

pub mod kubernetes;
pub mod nomad;
pub mod pods;
pub mod prometheus;
pub mod rabbitmq;
pub mod sources;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use evenkeel::dev::{Launch, Server};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{Stack, until_ok};

/// A platform's program. It is given only where there is no network to reach but loopback.
pub fn program(name: &str) -> Command {
    const HOW: &str = "run this through scripts/test-platforms or scripts/bench-hpa";
    let interfaces = fs::read_to_string("/proc/net/dev").expect(HOW);
    let routes = fs::read_to_string("/proc/net/route").expect(HOW);
    assert!(interfaces.contains("lo:") && routes.lines().count() <= 1, "{HOW}");
    let folder = PathBuf::from(std::env::var_os("EVENKEEL_PLATFORMS").expect(HOW));
    let mut command = Command::new(name);
    command.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    command
}

pub fn launch(
    folder: &Path,
    name: &str,
    command: Command,
    ready: &'static str,
    stop: Signal,
    url: String,
) -> Server {
    let (log, port) =
        (folder.join(format!("{name}.log")), url.rsplit(':').next().unwrap().parse().unwrap_or(0));
    Server::launch(Launch { command, log, ready, stop, port, url }).unwrap()
}

pub fn write(folder: &Path, name: &str, text: impl ToString) -> String {
    fs::write(folder.join(name), text.to_string()).unwrap();
    folder.join(name).display().to_string()
}

pub fn http_client() -> reqwest::ClientBuilder {
    evenkeel::connect::http::client().no_proxy().tls_certs_only([])
}

/// Starts a connector with one section of settings, and waits until it is ready.
pub async fn connect(
    stack: &Stack,
    connector: &str,
    settings: Value,
    variables: &[(&str, String)],
) -> Server {
    let file = write(stack.folder(), &format!("{connector}.yaml"), serde_json::json!({connector: settings}));
    let mut command = stack.evenkeel();
    command.args(["connect", connector, "--settings", &file]).envs(variables.iter().cloned());
    let server = stack.spawn(&command);
    until_ok(&server, "/readyz").await;
    server
}

/// Waits until a target's row of `allocations` meets a condition.
pub async fn until_counts(stack: &Stack, target: &str, condition: &str) {
    stack.until_sql(&format!("SELECT {condition} FROM evenkeel.allocations WHERE target = '{target}'")).await;
}

/// The counts that were commanded and did not fail, in order.
pub async fn path(stack: &Stack, target: &str) -> Vec<i32> {
    let which = format!("target = '{target}' AND status <> 'failed'");
    stack
        .scalar(&format!(
            "SELECT ARRAY(SELECT to_count FROM evenkeel.commands WHERE {which} ORDER BY generation)"
        ))
        .await
}

/// Waits for a `scaling` event that has these fields.
pub async fn until_report(stack: &Stack, like: Value) {
    let which = format!("kind = 'scaling' AND data @> '{like}'");
    stack.until_sql(&format!("SELECT count(*) > 0 FROM evenkeel.events WHERE {which}")).await;
}

/// Sends a `down` of the test's own to a group, as no pool's planner would.
pub async fn order_down(
    stack: &Stack,
    group: &str,
    generation: u64,
    (from, to): (u32, u32),
    remove: &[&str],
) {
    let command = serde_json::json!({
        "id": uuid::Uuid::new_v4(), "target": group, "generation": generation, "direction": "down", "from": from, "to": to,
        "remove": remove, "reason": {"code": "spare", "text": ""}, "time": chrono::Utc::now(),
    });
    stack.publish(&format!("command.{group}"), command).await;
}

/// The answer to a command: `applied`, or else the error.
pub async fn answer(stack: &Stack, generation: u64) -> String {
    let which =
        format!("kind = 'scaling' AND data ? 'command' AND data @> '{{\"generation\": {generation}}}'");
    stack.until_sql(&format!("SELECT count(*) > 0 FROM evenkeel.events WHERE {which}")).await;
    stack
        .scalar(&format!(
            "SELECT coalesce(data ->> 'error', data ->> 'status') FROM evenkeel.events WHERE {which}"
        ))
        .await
}

pub async fn until_failure(stack: &Stack, target: &str, cause: &str) {
    let which = format!("target = '{target}' AND status = 'failed' AND error LIKE '%{cause}%'");
    stack.until_sql(&format!("SELECT count(*) > 0 FROM evenkeel.commands WHERE {which}")).await;
}
