use crate::cli::{assert_has, evenkeel};

const POLICY: &str =
    "# café\nservice: web\nmax: 9\nchecks:\n  - total:\n      metric: rps\n      per_task: 10\n";

#[test]
fn a_policy_reads_the_same_however_it_was_saved() {
    let utf16: Vec<u8> = format!("\u{feff}{POLICY}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1: Vec<u8> = POLICY.chars().map(|c| c as u8).collect();
    let json = "{\n\t\"service\": \"web\",\n\t\"max\": 9.0\n}";
    let texts = [
        POLICY.replace('\n', "\r\n"),
        format!("\u{feff}{POLICY}"),
        format!("---\n{POLICY}---\n\n"),
        json.into(),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16, latin1]) {
        let run = evenkeel(&["check", "-"], &bytes);
        assert_eq!((run.code, run.stdout.lines().count()), (0, 1), "{}", run.stderr);
        assert_has(&run.stdout, &["ok  web"]);
    }
}

#[test]
fn a_bad_policy_is_named_by_line_and_field() {
    let schedule = "schedule: {start: '0 8 * * *', end: '0 9 * * *', count: 1, timezone: Europe/Lisbn}";
    for (policy, parts) in [
        (POLICY.replace("per_task", "per_tsk"), [":7: checks[0].total.per_tsk", "did you mean `per_task`?"]),
        (POLICY.replace("total", "totl"), [":5: checks[0]", "did you mean `total`?"]),
        (POLICY.replace("10", "0"), [":7: checks[0].total.per_task", "above zero"]),
        (POLICY.replace("max: 9", "max: -1"), [":3: max", "negative"]),
        (POLICY.replace("max: 9\n", ""), [":2:", "missing field `max`"]),
        (POLICY.replace("web", "web.prod"), [":2: service", "letters, digits"]),
        (format!("{POLICY}min: 10\n"), [":8: min", "10 is above max 9"]),
        (format!("{POLICY}max: 10\n"), [":8:", "duplicate"]),
        (format!("{POLICY}down: {{debounce: 30}}\n"), [":8: down.debounce", "needs a unit"]),
        (format!("{POLICY}  - {schedule}\n"), [":8: checks[1].schedule.timezone", "`Europe/Lisbon`"]),
        (format!("{POLICY}---\n---\n{POLICY}"), [":11:", "already has a policy"]),
        (
            format!("{POLICY}---\n- service: a\n  max: 1\n- service: b\n  mode: shadw\n"),
            [":12: [1].mode", "`shadow`"],
        ),
        ("# nothing\n".into(), ["standard input", "holds no policy"]),
    ] {
        let run = evenkeel(&["check", "-"], &policy);
        assert_eq!((run.code, run.stdout.as_str()), (2, ""), "{policy}");
        assert_has(&run.stderr, &parts);
    }
}

#[test]
fn aliases_cannot_blow_a_small_file_up() {
    let levels = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", ")));
    let run = evenkeel(&["check", "-"], format!("a0: &a0 x\n{}", levels.collect::<String>()));
    assert_eq!(run.code, 2);
}

#[test]
fn the_schemas_list_every_field_and_forbid_others() {
    for (format, definition, field) in [("policy", "Total", "stale_after"), ("scenario", "Step", "outage")] {
        let schema: serde_json::Value =
            serde_json::from_str(&evenkeel(&["schema", format], "").stdout).unwrap();
        assert_eq!(schema["definitions"][definition]["additionalProperties"], false);
        assert!(schema["definitions"][definition]["properties"][field]["description"].is_string());
    }
}
