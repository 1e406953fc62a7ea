//! What a PromQL query says about its own result: how old it may be, and whether it is an average.
//! Queries are only scanned, so those in a dialect such as MetricsQL pass through unchanged.

use crate::core::time::Span;

/// Series whose value is a number of tasks.
const TASK_COUNTS: [&str; 5] = [
    "nomad_nomad_job_summary_running",
    "kube_deployment_status_replicas",
    "kube_deployment_spec_replicas",
    "kube_statefulset_status_replicas",
    "kube_statefulset_replicas",
];

/// Labels that say whose tasks a series is about.
const WORKLOAD_LABELS: [&str; 4] = ["task_group", "exported_job", "deployment", "statefulset"];

/// No less than the age of the oldest sample that a rise in `query` can rest on: its longest range,
/// inside all of its subqueries, behind its longest offset.
pub(crate) fn reach(query: &str) -> Span {
    let code = masked(query);
    let (mut range, mut subqueries) = (Span::ZERO, Span::ZERO);
    for (at, _) in code.match_indices('[') {
        // A maximum rises only when a new sample comes, however long its range is.
        if enclosing_function(&code, at) == "max_over_time" {
            continue;
        }
        let inside = code[at + 1..].split(']').next().unwrap_or_default();
        match inside.split_once(':') {
            Some((span, _step)) => subqueries = subqueries + duration(span),
            None => range = range.max(duration(inside)),
        }
    }
    let offsets = code.split("offset ").skip(1).filter_map(|rest| {
        rest.trim_start().split(|c: char| !c.is_ascii_alphanumeric()).next().map(duration)
    });
    range + subqueries + offsets.max().unwrap_or_default()
}

/// The sum in a query that divides a sum by the number of a workload's own tasks. `names` are the
/// workload's: its job and group, or its Deployment.
pub(crate) fn sum_over_count<'a>(query: &'a str, names: &[&str]) -> Option<&'a str> {
    let query = unwrapped(query);
    let (at, _) = top_level(&masked(query)).find(|(_, c)| *c == '/')?;
    let (sum, count) = (unwrapped(&query[..at]), unwrapped(&query[at + 1..]));
    let counted = argument_of("sum", count).or(argument_of("max", count)).unwrap_or(count).trim();
    let is_series = |name: &&str| {
        let labels = masked(counted).trim_start_matches(is_name).trim().to_owned();
        counted.starts_with(name) && top_level(&labels).next().is_none()
    };
    let counts_tasks = argument_of("count", count).is_some() || TASK_COUNTS.iter().any(is_series);
    (counts_tasks && !counts_others(count, names) && argument_of("sum", sum).is_some()).then_some(sum)
}

/// Whether `count` is of machines, or of a workload that is none of `names`.
fn counts_others(count: &str, names: &[&str]) -> bool {
    let count: String = count.split_whitespace().collect();
    let names_another = |label: &&str| {
        let matchers = count.split(['{', ',']).filter_map(|matcher| matcher.strip_prefix(label));
        let mut values =
            matchers.filter(|rest| !rest.starts_with(is_name)).map(|rest| rest.strip_prefix('='));
        values.any(|value| {
            value.and_then(|value| value.split(['"', '\'']).nth(1)).is_none_or(|name| !names.contains(&name))
        })
    };
    let is_of_machines = count.split('(').any(|series| {
        series.starts_with("node_")
            || series.starts_with("kube_node_")
            || series.starts_with("nomad_client_") && !series.starts_with("nomad_client_allocs_")
    });
    is_of_machines || WORKLOAD_LABELS.iter().any(names_another)
}

/// Without the brackets and `scalar()` around it.
fn unwrapped(query: &str) -> &str {
    let mut inner = query.trim();
    while let Some(argument) = argument_of("", inner).or(argument_of("scalar", inner)) {
        inner = argument.trim();
    }
    inner
}

/// What is in the brackets, if all of `query` is one call of `function`.
fn argument_of<'a>(function: &str, query: &'a str) -> Option<&'a str> {
    let call = query.strip_prefix(function)?.trim_start();
    let argument = call.strip_prefix('(')?.strip_suffix(')')?;
    let mut depths = masked(argument).into_bytes().into_iter().scan(0, |depth, byte| {
        *depth += i32::from(byte == b'(') - i32::from(byte == b')');
        Some(*depth)
    });
    depths.all(|depth| depth >= 0).then_some(argument)
}

/// The characters that are outside all brackets, each with its place.
fn top_level(code: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0;
    code.char_indices().filter(move |(_, c)| {
        let before = depth;
        depth += i32::from("({[".contains(*c)) - i32::from(")}]".contains(*c));
        before == 0 && depth == 0
    })
}

fn enclosing_function(code: &str, at: usize) -> &str {
    let mut depth = 0;
    let opening = code[..at].rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth < 0
    });
    let before = code[..opening.unwrap_or(0)].trim_end();
    &before[before.trim_end_matches(is_name).len()..]
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | ':')
}

/// A bare number is seconds.
fn duration(text: &str) -> Span {
    let text = text.trim();
    text.parse().or_else(|_| format!("{text}s").parse()).unwrap_or_default()
}

/// `query` with a space for each byte of its strings and comments, which may hold brackets.
fn masked(query: &str) -> String {
    let (mut closing, mut is_escaped) = (None, false);
    let mask = |byte: u8| {
        match (closing, byte) {
            (None, b'"' | b'\'' | b'`') => closing = Some(byte),
            (None, b'#') => closing = Some(b'\n'),
            (None, _) if byte.is_ascii_graphic() => return char::from(byte),
            _ if is_escaped => is_escaped = false,
            (Some(b'"' | b'\''), b'\\') => is_escaped = true,
            _ => closing = closing.filter(|closing| *closing != byte),
        }
        ' '
    };
    query.bytes().map(mask).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn covers_ranges_subqueries_and_offsets() {
        for (query, expected) in [
            ("avg(load)", "0s"),
            ("rate(a[30s]) / rate(b[1h30m])", "90m"),
            ("avg_over_time(rate(a[2m])[10m:30s])", "12m"),
            ("max_over_time(rate(a[2m])[10m:30s])", "2m"),
            ("sum(max_over_time (a[5m]))", "0s"),
            ("rate(a[ 5m ] offset 1m)", "6m"),
            (r#"rate(a{path=~"é\"[9h]"}[90]) # not [1d]"#, "90s"),
        ] {
            assert_eq!(reach(query), expected.parse().unwrap(), "{query}");
        }
    }

    #[test]
    fn finds_a_sum_only_where_it_is_divided_by_tasks() {
        let sum = r#"sum(rate(a{path="/é)"}[1m]))"#;
        for count in [
            "count(up)",
            r#"scalar(nomad_nomad_job_summary_running{job="a/b"})"#,
            "sum(kube_deployment_status_replicas_ready)",
        ] {
            for query in [format!("{sum}/{count}"), format!("scalar( ({sum}) / {count} )")] {
                assert_eq!(sum_over_count(&query, &[]), Some(sum), "{query}");
            }
        }
        for other in [
            "sum(a) / sum(b)",
            "sum(node_load1) / count(node_load1)",
            r#"sum(a) / count(up{task_group="db"})"#,
            "sum(a) / count(up) * 100",
            "100 * sum(a) / count(up)",
            "sum(a) + sum(b) / count(up)",
            "sum(a) / count(up) / count(b)",
            "sum(a) / kube_deployment_spec_replicas * 2",
            "sum by (pod) (a) / count(up)",
        ] {
            assert_eq!(sum_over_count(other, &["api"]), None, "{other}");
        }
    }
}
