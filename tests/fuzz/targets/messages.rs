//! Each line is `SUBJECT PAYLOAD`, a few seconds after the last. Nothing may panic, and whatever
//! is accepted must be JSON that Postgres can store.

#![no_main]

use evenkeel::core::Engine;
use evenkeel::core::input::Message;
use evenkeel::core::record::Record;
use evenkeel::core::time::{Span, Timestamp};
use serde::de::IgnoredAny;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut engine, mut log, mut now) = (Engine::new(), Vec::new(), Timestamp::from_secs_f64(1.8e9));
    for line in bytes.split(|byte| *byte == b'\n') {
        let mut parts = line.splitn(2, |byte| *byte == b' ');
        let (subject, payload) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        engine.ingest(Message::new(String::from_utf8_lossy(subject), payload.to_vec(), now), &mut log);
        engine.decide(now, &mut log);
        now = now + Span::seconds(if line.is_empty() { 200 } else { 7 });
    }
    for record in log {
        match record {
            Record::Input(accepted) => {
                serde_json::from_slice::<IgnoredAny>(&accepted.message.payload).expect("accepted, and not JSON");
            }
            Record::Rejected(rejection) => assert!(!rejection.cause.contains('\0')),
            Record::Decision { decision, .. } => {
                let stored = serde_json::to_string(&decision).expect("a decision serialises");
                assert_eq!(serde_json::from_str(&stored).ok(), Some(decision), "{stored} does not read back");
            }
            Record::Cluster { .. } => {}
        }
    }
});
