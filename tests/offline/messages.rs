use evenkeel::core::Engine;
use evenkeel::core::input::{Input, Message};
use evenkeel::core::limits;
use evenkeel::core::record::Record;

use crate::cli::assert_has;
use crate::histories::at;

fn message(subject: &str, payload: impl AsRef<[u8]>) -> Message {
    Message::new(subject, payload.as_ref().to_vec(), at(100))
}

fn logged(engine: &mut Engine, message: Message) -> Vec<&'static str> {
    let mut log = Vec::new();
    engine.ingest(message, &mut log);
    log.iter().map(Record::kind).collect()
}

#[test]
fn a_bad_message_is_rejected_with_its_bytes_and_cause() {
    let deep = format!(r#"{{"value": 1, "x": {}1{}}}"#, "[".repeat(40), "]".repeat(40));
    let large = format!(r#"{{"value": 1, "x": "{}"}}"#, "a".repeat(70_000));
    let long_name = format!("task.{}", "a".repeat(201));
    for (subject, payload, cause) in [
        ("metric.web.rps", "", "empty"),
        ("metric.web.rps", "NaN", "not JSON"),
        ("metric.web.rps", r#""inf""#, "not a finite number"),
        ("metric.web.rps", "1e999", "out of range"),
        ("metric.web.rps", "null", "expected a number"),
        ("metric.web.rps", r#"{"valu": 1}"#, "value: is missing"),
        ("metric.web.rps", r#"{"value": 1, "time": "noon"}"#, "time: `noon` is not a time"),
        ("metric.web.rps", r#"{"value": 1, "x": "\u0000"}"#, r"\u0000"),
        ("metric.web.rps", r#"{"value": 1, "x": "\ud800"}"#, "not JSON"),
        ("metric.web.rps", r#"{"value": 1, "x": 1e-99999}"#, "out of range"),
        ("metric.web.rps", &deep, "nested deeper"),
        ("metric.web.rps", &large, "over the limit"),
        ("metric.web", "1", "metric.<target>.<name>"),
        ("metric.*.rps", "1", "is not a name"),
        (&long_name, "{}", "over the limit"),
        ("task.web", r#"["a", "running"]"#, "not a JSON object"),
        ("task.web", r#"{"task": "a"}"#, "state: is missing"),
        ("task.web", r#"{"task": "a", "state": "runing"}"#, "did you mean `running`"),
        ("task.web", r#"{"task": "a", "state": "running", "resources": {"cpu": -1}}"#, "resources.cpu"),
        ("inventory.web", r#"{"tasks": [], "part": 3, "parts": 2}"#, "beyond"),
        ("inventory.web", r#"{"task": []}"#, "tasks: is missing"),
        ("scaling.web", r#"{"status": "observed", "count": 2.5}"#, "not a whole number"),
        ("policy.web", r#"{"service": "api", "max": 3}"#, "the subject names web"),
        ("policy.web", r#"{"service": "web", "max": 3, "colour": 1}"#, "unknown field `colour`"),
        ("override._all", r#"{"count": 3}"#, "can only be paused"),
        ("override.web", r#"{"reason": "x"}"#, "needs `min`"),
    ] {
        let rejection = message(subject, payload).parse().expect_err(payload);
        assert_eq!(rejection.message.payload, payload);
        assert_has(&rejection.cause, &[cause]);
    }
    assert_has(&message("metric.web.rps", b"\xff").parse().unwrap_err().cause, &["not UTF-8"]);
}

#[test]
fn a_cloud_event_means_what_its_data_means_in_either_mode() {
    let time = at(40).to_string();
    let envelope =
        format!(r#""specversion": "1.0", "id": "7", "source": "/a b", "type": "x", "time": "{time}""#);
    let headers = [("CE-SpecVersion", "1.0"), ("ce-id", "7"), ("ce-source", "/a%20b"), ("ce-time", &time)];
    let forms = [
        message("metric.web.rps", format!(r#"{{{envelope}, "data": {{"value": 64}}}}"#)),
        message("metric.web.rps", format!(r#"{{{envelope}, "data_base64": "NjQ="}}"#)),
        message("metric.web.rps", "64").with_headers(headers),
    ];
    let mut engine = Engine::new();
    for (index, form) in forms.into_iter().enumerate() {
        let accepted = form.clone().parse().unwrap();
        assert!(matches!(&accepted.input, Input::Metric(sample) if sample.value == Some(64.0)));
        assert_eq!(accepted.time(), at(40));
        assert_eq!(logged(&mut engine, form).len(), usize::from(index == 0), "the others repeat its id");
    }
    let other_source = envelope.replace("/a b", "/c");
    assert_eq!(
        logged(&mut engine, message("metric.web.rps", format!(r#"{{{other_source}, "data": 1}}"#))),
        ["metric"]
    );
}

#[test]
fn an_id_is_a_repeat_for_ten_minutes_on_its_own_subject() {
    let mut engine = Engine::new();
    let mut send = |subject, second| {
        logged(&mut engine, Message::new(subject, r#"{"value": 1, "id": 7}"#, at(second))).len()
    };
    assert_eq!(
        [send("metric.a.x", 0), send("metric.b.x", 1), send("metric.a.x", 599), send("metric.a.x", 600)],
        [1, 1, 0, 1]
    );
}

#[test]
fn a_flood_of_names_is_capped_and_keeps_no_policy_out() {
    let mut engine = Engine::new();
    for n in 0..limits::UNMANAGED_TARGETS {
        assert_eq!(logged(&mut engine, message(&format!("metric.t{n}.x"), "1")), ["metric"]);
    }
    assert_eq!(logged(&mut engine, message("metric.web.rps", "1")), ["rejected"]);
    let policy = r#"{"max": 3, "checks": [{"exact": {"metric": "rps"}}]}"#;
    assert_eq!(logged(&mut engine, message("policy.web", policy)), ["policy"]);
    for n in 0..=limits::METRICS_PER_TARGET {
        let kind = if n < limits::METRICS_PER_TARGET { "metric" } else { "rejected" };
        assert_eq!(logged(&mut engine, message(&format!("metric.web.m{n}"), "1")), [kind]);
    }
    assert_eq!(logged(&mut engine, message("metric.web.rps", "1")), ["metric"], "the policy reads this one");
}

proptest::proptest! {
    #![proptest_config(crate::histories::seeded(2000))]

    #[test]
    fn a_bare_number_reads_as_json_reads_it(text in "[0-9]{0,9}[.e]?[0-9]{0,9}") {
        let read = message("metric.web.rps", &text).parse().ok().map(|accepted| match accepted.input {
            Input::Metric(sample) => sample.value.unwrap(),
            other => panic!("{other:?}"),
        });
        // Exponents far out of range are rejected, even where JSON would round them to zero.
        assert!(read == serde_json::from_str(&text).ok() || read.is_none() && text.starts_with("0e"));
    }
}

#[test]
fn quiet_names_are_forgotten() {
    let mut engine = Engine::new();
    for n in 0..20_000 {
        logged(&mut engine, Message::new(format!("metric.t{}.x", n.min(100)), "1", at(n)));
    }
    assert_eq!(engine.state().targets.unmanaged(), 1);
}
