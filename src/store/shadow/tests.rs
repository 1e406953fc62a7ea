//! The tracker, on logs that the real core has written.

use super::tracker::{Event, Trackers};
use crate::core::Engine;
use crate::core::input::Message;
use crate::core::time::{Span, Timestamp};
use crate::store::Entry;

const WEB: &str =
    r#"{"max": 99, "mode": "shadow", "checks": [{"exact": {"metric": "x", "stale_after": "1h"}}]}"#;

/// The second, the platform's count and evenkeel's, at each change that lasted.
fn lines(target: &str, messages: &[(i64, &str, &str)]) -> Vec<(i64, u32, u32)> {
    let (mut engine, mut log) = (Engine::new(), Vec::new());
    for second in 0..600 {
        let now = Timestamp::EPOCH + Span::seconds(second);
        for (_, subject, payload) in messages.iter().filter(|(at, ..)| *at == second) {
            let payload = match subject.starts_with("scaling.") {
                true => format!(r#"{{"status": "observed", "count": {payload}}}"#),
                false => payload.to_string(),
            };
            engine.ingest(Message::new(*subject, payload, now), &mut log);
        }
        engine.decide(now + Span::millis(5), &mut log);
    }
    let mut trackers = Trackers::default();
    let events = (1..).zip(log).filter_map(|(position, record)| Event::of(Entry { position, record }));
    events.for_each(|event| trackers.apply(&event));
    let points = &trackers.points[&trackers.by_name[target].series.unwrap()];
    let lasting = points.chunk_by(|one, next| one.time == next.time).filter_map(<[_]>::last);
    lasting
        .filter_map(|point| point.counts.map(|both| (point.time.secs(), both.platform, both.evenkeel)))
        .collect()
}

#[test]
fn it_stays_where_it_was_while_it_waits_to_undo_the_platforms_move() {
    let messages = [
        (0, "policy.web", WEB),
        (0, "metric.web.x", "5"),
        (0, "scaling.web", "5"),
        (60, "scaling.web", "10"),
        (400, "scaling.web", "5"),
    ];
    assert_eq!(lines("web", &messages), [(0, 5, 5), (60, 10, 5), (400, 5, 5)]);
}

#[test]
fn it_goes_along_with_a_move_that_it_has_no_objection_to() {
    let policy = r#"{"max": 99, "mode": "shadow"}"#;
    let messages = [(0, "policy.web", policy), (0, "scaling.web", "5"), (60, "scaling.web", "8")];
    assert_eq!(lines("web", &messages), [(0, 5, 5), (60, 8, 8)]);
}

#[test]
fn its_count_falls_when_its_debounce_ends() {
    let messages = [
        (0, "policy.web", WEB),
        (0, "metric.web.x", "9"),
        (0, "scaling.web", "9"),
        (60, "metric.web.x", "4"),
        (360, "scaling.web", "4"),
    ];
    assert_eq!(lines("web", &messages), [(0, 9, 9), (180, 9, 4), (360, 4, 4)]);
}

#[test]
fn a_shadowed_pool_is_compared_by_group_across_a_rename() {
    let policy =
        r#"{"mode": "shadow", "groups": [{"name": "a", "resources": {"cpu": 1}, "min": 3, "max": 9}]}"#;
    let messages = [
        (0, "policy.p", policy),
        (0, "inventory.p", r#"{"tasks": [], "nodes": []}"#),
        (0, "scaling.p/a", "0"),
        (30, "rename.p", r#"{"to": "q"}"#),
        (60, "scaling.p/a", "3"),
    ];
    assert_eq!(lines("q/a", &messages), [(0, 0, 3), (60, 3, 3)]);
}
