//! One metric of a page in Prometheus's text format.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem::Finder;
use prometheus_parse::{Scrape, Value};
use serde::Deserialize;

use super::plan::digest;
use super::rate::Counters;
use crate::core::name::Name;
use crate::core::time::Timestamp;

/// The names of counters end so, where a page does not give the type.
const COUNTER_ENDINGS: [&str; 3] = ["_total", "_count", "_sum"];

#[derive(Clone, Debug, Hash, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selector {
    /// What it is published as.
    pub metric: Name,
    /// Its name on the page. Default: `metric`.
    pub name: Option<String>,
    /// Only the series with these labels are added up.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Whether to publish its rise a second. Default: if it is a counter.
    pub rate: Option<bool>,
}

/// Follows one metric of one process.
pub(super) struct Follower {
    pub selector: Arc<Selector>,
    counters: Counters,
}

impl Follower {
    pub(crate) fn new(selector: Arc<Selector>) -> Self {
        Self { selector, counters: Counters::default() }
    }

    /// `None` for a counter that has not been read for long enough.
    pub(crate) fn read(&mut self, page: &str, time: Timestamp) -> Result<Option<f64>> {
        let Selector { metric, name, labels, rate } = &*self.selector;
        let name = name.as_deref().unwrap_or(metric);
        let Family { kind, lines } = Family::find(page, name);
        let is_counter = rate.unwrap_or_else(|| match kind {
            Some("counter" | "histogram" | "summary") => true,
            Some("gauge") => false,
            _ => COUNTER_ENDINGS.iter().any(|ending| name.ends_with(ending)),
        });
        let samples = Scrape::parse(lines.iter().map(|line| Ok((*line).to_owned())))?.samples;
        ensure!(samples.len() == lines.len(), "a line of {name} cannot be read");
        let mut series = Vec::new();
        for (sample, line) in samples.iter().zip(lines) {
            let Value::Untyped(value) = sample.value else { bail!("{name} is not a number") };
            if labels.iter().all(|(label, wanted)| sample.labels.get(label).unwrap_or_default() == wanted) {
                ensure!(value.is_finite(), "{name} is {value}");
                series.push((digest(line.rsplit_once('}').map(|(labels, _)| labels)), value));
            }
        }
        if is_counter {
            // A counter with labels has no series until it first counts.
            ensure!(kind.is_some() || !samples.is_empty(), "the page has no {name}");
            return Ok(self.counters.rate(&series, time));
        }
        let sum = series.iter().map(|(_, value)| *value).reduce(|sum, value| sum + value);
        sum.map(Some).with_context(|| format!("the page has no {name} with those labels"))
    }
}

struct Family<'a> {
    kind: Option<&'a str>,
    lines: Vec<&'a str>,
}

impl<'a> Family<'a> {
    /// A page may have thousands of lines, so only those with the name are looked at.
    fn find(page: &'a str, name: &str) -> Self {
        // The type of `x_total`, `x_count` and `x_sum` may be given as that of `x`.
        let stem = COUNTER_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name);
        let mut family = Self { kind: None, lines: Vec::new() };
        for at in Finder::new(stem).find_iter(page.as_bytes()) {
            let before = page[..at].rsplit('\n').next().unwrap_or_default();
            let rest = page[at..].lines().next().unwrap_or_default();
            if before.trim().is_empty() {
                let is_own = rest.strip_prefix(name).is_some_and(|rest| rest.starts_with(['{', ' ', '\t']));
                family.lines.extend(is_own.then_some(rest));
            } else if before == "# TYPE " {
                match rest.trim_end().split_once(' ') {
                    Some((own, kind)) if own == name => family.kind = Some(kind),
                    Some((own, kind)) if own == stem && kind != "gauge" => {
                        _ = family.kind.get_or_insert(kind)
                    }
                    _ => {}
                }
            }
        }
        family
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::core::time::Span;

    fn read(selector: serde_json::Value, pages: &[&str]) -> Vec<Option<Option<f64>>> {
        let mut follower = Follower::new(Arc::new(serde_json::from_value(selector).unwrap()));
        let at = |step: i64| Timestamp::EPOCH + Span::seconds(10 * step);
        pages.iter().zip(0..).map(|(page, step)| follower.read(page, at(step)).ok()).collect()
    }

    #[test]
    fn a_gauge_is_the_sum_of_its_series_and_is_never_made_up() {
        let page = "# HELP vllm:waiting vllm:waiting 9\r\n# TYPE vllm:waiting gauge\r\n\
                    vllm:waiting{model=\"a\",note=\"} vllm:waiting 5\"} 2.0\r\nvllm:waiting{model=\"b\"} 3e0 17\r\n\
                    vllm:waiting_more 100\r\nold_vllm:waiting 100\r\n";
        let pages =
            [page, "", "# TYPE vllm:waiting gauge\n", "vllm:waiting NaN", "vllm:waiting 1\nvllm:waiting{a"];
        assert_eq!(
            read(json!({"metric": "vllm:waiting"}), &pages),
            [Some(Some(5.0)), None, None, None, None]
        );
        let one = json!({"metric": "waiting", "name": "vllm:waiting", "labels": {"model": "b"}});
        assert_eq!(read(one, &[page]), [Some(Some(3.0))]);
    }

    #[test]
    fn a_counter_is_a_rate_from_before_its_first_series_and_through_a_restart() {
        let pages =
            ["# TYPE hits_total counter\n", "hits_total{code=\"200\"} 50", "hits_total{code=\"200\"} 20", ""];
        let expected = [Some(None), Some(Some(5.0)), Some(Some(2.0)), None];
        assert_eq!(read(json!({"metric": "hits_total"}), &pages), expected);
        let gauge = "# TYPE jobs_count gauge\njobs_count 4";
        assert_eq!(read(json!({"metric": "jobs_count"}), &[gauge]), [Some(Some(4.0))]);
    }
}
