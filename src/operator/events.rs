//! Kubernetes Events on workloads, at a pace that a flapping target cannot make a flood of.

use std::collections::HashMap;

use k8s_openapi::api::core::v1 as core;
use kube::api::PostParams;
use serde_json::json;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use crate::connect::health::Health;
use crate::connect::kubernetes::api::Kind;
use crate::connect::kubernetes::{Kubernetes, Notice, WorkloadId};
use crate::connect::now;
use crate::connect::reload::Live;
use crate::core::time::{Span, Timestamp};

/// A workload may have this many Events of one reason at once, and then one in each [`SPACING`].
const BURST: f64 = 10.0;
const SPACING: Span = Span::minutes(1);
/// A warning is not said again in the same words for this long.
const REPEAT_AFTER: Span = Span::minutes(10);
/// The API server's limit on an Event's message, where it has one.
const MESSAGE_BYTES: usize = 1024;

struct Recent {
    /// When its allowance will be whole again: the generic cell rate algorithm.
    rested_at: Timestamp,
    message: String,
    said_at: Timestamp,
}

#[derive(Default)]
struct Limiter(HashMap<(WorkloadId, &'static str), Recent>);

impl Limiter {
    fn admits(&mut self, notice: &Notice, now: Timestamp) -> bool {
        self.0.retain(|_, recent| now < recent.rested_at.max(recent.said_at + REPEAT_AFTER));
        let key = (notice.workload.clone(), notice.reason);
        let recent = self.0.get(&key);
        let is_repeat = recent.is_some_and(|recent| notice.is_warning && recent.message == notice.message);
        let rested_at = recent.map_or(now, |recent| recent.rested_at.max(now)) + SPACING;
        let is_admitted = !is_repeat && (rested_at - now).secs_f64() <= SPACING.secs_f64() * BURST;
        if is_admitted {
            self.0.insert(key, Recent { rested_at, message: notice.message.clone(), said_at: now });
        }
        is_admitted
    }
}

/// Shadowing alone writes nothing, so there are Events only with `resources`.
pub(super) async fn record(live: &Live<Kubernetes>, mut notices: Receiver<Notice>, health: &Health) {
    let mut limiter = Limiter::default();
    loop {
        let notice = match notices.recv().await {
            Ok(notice) => notice,
            Err(RecvError::Lagged(_)) => continue,
            Err(RecvError::Closed) => return,
        };
        let cluster = live.get();
        if !cluster.operator.resources || !limiter.admits(&notice, now()) {
            continue;
        }
        let Notice { workload, api_version, reason, message, is_warning } = &notice;
        let time = super::api_time(now());
        let event = json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": format!("{}-", workload.name)},
            "involvedObject": {
                "apiVersion": api_version, "kind": workload.kind, "namespace": workload.namespace,
                "name": workload.name, "uid": cluster.uid_of(workload),
            },
            "type": if *is_warning { "Warning" } else { "Normal" }, "reason": reason,
            "message": message[..message.floor_char_boundary(MESSAGE_BYTES)],
            "source": {"component": "evenkeel"}, "reportingComponent": "evenkeel",
            "firstTimestamp": time, "lastTimestamp": time, "count": 1,
        });
        let events = cluster.api.objects(&Kind::of::<core::Event>(), Some(&workload.namespace));
        let created = async {
            cluster.api.call(events.create(&PostParams::default(), &serde_json::from_value(event)?)).await
        };
        health.note("recording Events", created.await);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_to_one_event_a_minute_and_hides_no_other() {
        let mut limiter = Limiter::default();
        let mut admits = |name: &str, reason, message: String, second| {
            let workload = WorkloadId { name: name.into(), ..WorkloadId::default() };
            let notice = Notice {
                workload,
                api_version: String::new(),
                reason,
                message,
                is_warning: reason != "Scaled",
            };
            limiter.admits(&notice, Timestamp::EPOCH + Span::seconds(second))
        };
        assert_eq!(
            (0..600).filter(|second| admits("web", "Scaled", second.to_string(), *second)).count(),
            19
        );
        assert!(admits("api", "Scaled", String::new(), 599));
        assert_eq!(
            (599..1800).filter(|second| admits("web", "ScaleFailed", String::new(), *second)).count(),
            3
        );
    }
}
