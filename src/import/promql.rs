//! How far into the past a PromQL query looks.

use crate::core::time::Span;

/// No less than the age of the oldest sample that `query` can rest on: its longest range, inside
/// all of its subqueries, behind its longest offset.
pub fn reach(query: &str) -> Span {
    let code = without_strings(query);
    let (mut range, mut subqueries) = (Span::ZERO, Span::ZERO);
    for inside in code.split('[').skip(1).filter_map(|rest| rest.split(']').next()) {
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

/// A bare number is seconds.
fn duration(text: &str) -> Span {
    let text = text.trim();
    text.parse().or_else(|_| format!("{text}s").parse()).unwrap_or_default()
}

/// Label values may hold brackets, as in a regular expression.
fn without_strings(query: &str) -> String {
    let (mut code, mut chars) = (String::new(), query.chars());
    while let Some(c) = chars.next() {
        let closing = match c {
            '"' | '\'' | '`' => c,
            '#' => '\n',
            _ => {
                code.push(if c.is_whitespace() { ' ' } else { c });
                continue;
            }
        };
        while let Some(inner) = chars.next().filter(|inner| *inner != closing) {
            if inner == '\\' && matches!(c, '"' | '\'') {
                chars.next();
            }
        }
    }
    code
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn covers_ranges_subqueries_and_offsets() {
        for (query, expected) in [
            ("avg(load)", "0s"),
            ("rate(a[30s]) / rate(b[1h30m])", "90m"),
            ("max_over_time(rate(a[2m])[10m:30s])", "12m"),
            ("rate(a[ 5m ] offset 1m)", "6m"),
            (r#"rate(a{path=~"x\"[9h]"}[90]) # not [1d]"#, "90s"),
        ] {
            assert_eq!(reach(query), expected.parse().unwrap(), "{query}");
        }
    }
}
