use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::cli::{assert_has, evenkeel};

const START: &str = r#"{"at": "2027-01-04T09:00:00Z", "subject": "policy.web", "data": {"service": "web", "max": 50, "checks": [{"total": {"metric": "connections", "per_task": 4, "stale_after": "1h"}}]}}
{"at": "2027-01-04T09:00:00Z", "subject": "scaling.web", "data": {"status": "observed", "count": 10}}
{"at": 1799053200, "subject": "metric.web.connections", "data": 60}
"#;

#[test]
fn a_command_has_the_fields_of_the_contract() {
    let mut line: Value = serde_json::from_str(&evenkeel(&["replay", "-"], START).stdout).unwrap();
    let id = line["data"].as_object_mut().unwrap().remove("id").unwrap();
    assert!(id.as_str().unwrap().parse::<uuid::Uuid>().is_ok());
    let (at, reason) =
        ("2027-01-04T09:00:00Z", json!({"code": "demand", "text": "connections 60 ÷ 4 per task = 15"}));
    let data = json!({"target": "web", "generation": 1799053200000_u64, "direction": "up", "from": 10, "to": 15,
        "remove": [], "reason": reason, "time": at});
    assert_eq!(line, json!({"at": at, "subject": "command.web", "data": data}));
}

#[test]
fn a_program_can_close_the_loop_through_pipes() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_evenkeel"));
    let mut child =
        command.args(["replay", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let mut exchange = |lines: &str, at: u64| -> Vec<Value> {
        writeln!(input, "{lines}\n{}", json!({"at": at})).unwrap();
        let replies = output.by_ref().map(|line| serde_json::from_str(&line.unwrap()).unwrap());
        replies.take_while(|reply| *reply != json!({"at": at})).collect()
    };
    assert_eq!(exchange(START, 1799053200)[0]["data"]["to"], 15);
    let down = exchange(r#"{"at": 1799053210, "subject": "metric.web.connections", "data": 8}"#, 1799053500);
    assert_eq!((&down[0]["at"], &down[0]["data"]["to"]), (&json!("2027-01-04T09:02:10Z"), &json!(2)));
    assert_eq!(down[0]["data"]["expires"], "2027-01-04T09:04:10Z");
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_rejected_message_is_reported_and_holds_nothing_up() {
    let bad = r#"{"at": 1799053200, "subject": "metric.web.connections", "data": -1}"#;
    let run = evenkeel(&["replay", "-"], format!("\u{feff}{bad}\n\n{START}").replace('\n', "\r\n"));
    assert_eq!((run.code, run.stdout.lines().count()), (0, 1));
    assert_has(&run.stderr, &["line 1", "-1 is negative"]);
}

#[test]
fn a_bad_line_stops_the_replay_and_is_named() {
    for (line, cause) in [
        (r#"{"at": 1799053199}"#, "before the previous"),
        (r#"{"at": 1799053200000}"#, "milliseconds"),
        (r#"{"at": "Monday"}"#, "is not a time"),
        (r#"{"subject": "metric.web.x", "data": 1}"#, "missing field `at`"),
        (r#"{"at": 1799053200, "subject": "metric.web.x"}"#, "no `data`"),
    ] {
        let run = evenkeel(&["replay", "-"], format!("{START}{line}\n"));
        assert_eq!(run.code, 2);
        assert_has(&run.stderr, &["standard input:4:", cause]);
    }
}
