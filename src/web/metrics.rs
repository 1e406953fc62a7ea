//! `/metrics`: this process's figures, and the cluster's counts and holds from the database.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use anyhow::Result;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::Site;
use crate::core::record::Code;
use crate::query::{Growth, Health, Listing, Tally, TargetFilter, TargetRow, View};

/// Half of Prometheus's default timeout, so that a silent database still leaves the process's figures.
const PATIENCE: Duration = Duration::from_secs(5);

const SECONDS_A_DAY: f64 = 86_400.0;

type Labels = Vec<(&'static str, String)>;
type Series = Vec<(Labels, f64)>;

pub(super) async fn scrape(State(site): State<Site>) -> impl IntoResponse {
    let cluster = ("cluster".into(), site.server.store.cluster.to_string().into());
    let mut registry = Registry::with_prefix_and_labels("evenkeel", [cluster].into_iter());
    site.server.vitals.figures.register(&mut registry);

    let found = tokio::time::timeout(PATIENCE, read(&site)).await.ok().and_then(Result::ok);
    let mut gauges =
        vec![("database_up", "1 if Postgres answered this scrape", one(u8::from(found.is_some())))];
    if let Some((health, tally, listing, log)) = &found {
        gauges.extend(of_cluster(health, tally, listing));
        gauges.extend(of_log(log));
        gauges.extend(of_targets(&listing.targets));
    }
    for (name, help, series) in gauges {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in series {
            family.get_or_create(&labels).set(value);
        }
        registry.register(name, help, family);
    }
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = prometheus_text::encode(&mut text, &registry);
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}

async fn read(site: &Site) -> Result<(Health, Tally, Listing, Growth)> {
    let _turn = site.scrapes.acquire().await?;
    let filter = TargetFilter { limit: Some(site.options.metrics_targets), ..TargetFilter::default() };
    let mut view = View::of(&site.server.store).await?;
    Ok((view.health().await?, view.tally().await?, view.targets(&filter).await?, view.growth().await?))
}

fn one(value: impl Into<f64>) -> Series {
    vec![(Vec::new(), value.into())]
}

fn of_log(log: &Growth) -> [(&'static str, &'static str, Series); 4] {
    let is_over = log.budget.is_some_and(|budget| log.bytes >= budget);
    let days_left = if is_over { Some(0.0) } else { log.days_left };
    [
        ("log_bytes", "The log on disk, with its indexes", one(log.bytes as f64)),
        ("log_bytes_per_day", "How fast the log grows", one(log.bytes_per_day as f64)),
        (
            "log_budget_bytes",
            "The room that --log-budget allows",
            one(log.budget.map_or(f64::INFINITY, |bytes| bytes as f64)),
        ),
        (
            "log_full_in_seconds",
            "Until the log fills that room",
            one(days_left.unwrap_or(f64::INFINITY) * SECONDS_A_DAY),
        ),
    ]
}

fn of_cluster(
    health: &Health,
    tally: &Tally,
    listing: &Listing,
) -> [(&'static str, &'static str, Series); 6] {
    let oldest = tally.oldest_unanswered.map_or(0.0, |sent| (health.time - sent).secs_f64());
    let omitted = tally.targets - listing.targets.len() as u64;
    let held = Code::ALL.iter().map(|code| {
        (vec![("reason", code.to_string())], tally.holds.get(code).map_or(0.0, |targets| *targets as f64))
    });
    [
        ("paused", "1 while the whole cluster is paused", one(u8::from(health.pause.is_some()))),
        ("targets", "Targets with a policy or a count", one(tally.targets as f64)),
        ("targets_omitted", "Targets beyond --metrics-targets, which have no series", one(omitted as f64)),
        ("targets_held", "Targets that hold, by reason", held.collect()),
        (
            "unanswered_commands",
            "Commands with no answer that tasks have not followed",
            one(tally.unanswered as f64),
        ),
        ("oldest_unanswered_command_seconds", "The age of the oldest of those", one(oldest)),
    ]
}

fn of_targets(rows: &[TargetRow]) -> [(&'static str, &'static str, Series); 3] {
    let (mut desired, mut tasks, mut held) = (Series::new(), Series::new(), Series::new());
    for row in rows {
        let target = ("target", row.target.to_string());
        desired.extend(row.desired.map(|count| (vec![target.clone()], count.into())));
        let states = [
            ("pending", row.pending),
            ("starting", row.starting),
            ("running", row.running),
            ("stopping", row.stopping),
        ];
        for (state, count) in states.into_iter().filter(|(_, count)| row.known(*count).is_some()) {
            tasks.push((vec![target.clone(), ("state", state.into())], count.into()));
        }
        // A person's order must not silence the alert for what it outranks.
        let masked = row.masked.filter(|_| matches!(row.hold, Some(Code::Paused | Code::Override)));
        let reasons = row.hold.into_iter().chain(masked);
        held.extend(reasons.map(|code| (vec![target.clone(), ("reason", code.to_string())], 1.0)));
    }
    [
        ("target_desired", "The count that has been ordered", desired),
        ("target_tasks", "Tasks, or a group's nodes, by state", tasks),
        ("target_held", "1 for the reason that a target holds for", held),
    ]
}
