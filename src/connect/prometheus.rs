//! `connect prometheus`: queries become samples, dated when they were true.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use reqwest::Method;
use serde::Deserialize;

use super::event::Event;
use super::http::{Access, Endpoint};
use super::poll::{self, Source};
use super::{legal_text, now};
use crate::core::name::{Name, Text};
use crate::core::number::Measure;
use crate::core::time::{Span, Timestamp};

const EVERY: Span = Span::seconds(10);

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub url: Option<String>,
    pub access: Access,
    pub every: Option<Span>,
    pub queries: Vec<Query>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Query {
    pub target: Name,
    pub metric: Name,
    pub query: String,
    /// The label that names each series' source. Default: all of its labels, if there are several series.
    pub source_label: Option<String>,
    pub every: Option<Span>,
    /// How far in the past to evaluate it, for data that arrives late.
    pub offset: Option<Span>,
    /// Another server than the section's, which is not given the section's `access`.
    pub url: Option<String>,
}

pub struct Poller {
    server: Endpoint,
    query: Query,
    every: Duration,
}

impl Settings {
    pub fn pollers(self) -> Result<Vec<Poller>> {
        ensure!(!self.queries.is_empty(), "there is no query: give --query, or `queries` in the settings");
        let mut servers = HashMap::new();
        let pollers = self.queries.into_iter().map(|query| {
            let url = query.url.as_ref().or(self.url.as_ref()).context("there is no server: give --url")?;
            if !servers.contains_key(url) {
                let access = if Some(url) == self.url.as_ref() { &self.access } else { &Access::default() };
                servers.insert(url.clone(), Endpoint::new(url, access)?);
            }
            let every = poll::period(query.every.or(self.every).unwrap_or(EVERY))?;
            Ok(Poller { server: servers[url].clone(), query, every })
        });
        pollers.collect()
    }
}

#[derive(Debug, Deserialize)]
struct Reply {
    data: Data,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Vector(Vec<Series>),
    Scalar((f64, String)),
    Matrix(serde::de::IgnoredAny),
    String(serde::de::IgnoredAny),
}

#[derive(Debug, Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
    /// When it was evaluated, and the value. A native histogram has none.
    value: Option<(f64, String)>,
}

impl Data {
    fn series(self) -> Result<Vec<Series>> {
        match self {
            Self::Vector(series) => Ok(series),
            Self::Scalar(value) => Ok(vec![Series { metric: BTreeMap::new(), value: Some(value) }]),
            Self::Matrix(_) | Self::String(_) => bail!("the query must give an instant vector or a scalar"),
        }
    }
}

impl Series {
    fn labels(&self) -> String {
        self.metric
            .iter()
            .filter(|(name, _)| *name != "__name__")
            .map(|(name, value)| format!("{name}={value}"))
            .join(",")
    }
}

impl Query {
    /// `stored` is the result of `timestamp()` over the query, where it selects stored samples.
    fn samples(&self, result: &[Series], stored: &[Series], samples: &mut Vec<Event>) -> Result<()> {
        ensure!(!result.is_empty(), "the result is empty, so nothing is published");
        let times = stored
            .iter()
            .filter_map(|series| Some((series.labels(), series.value.as_ref()?.1.parse().ok()?)));
        let (times, mut unusable) = (times.collect::<HashMap<String, f64>>(), None);
        for series in result {
            let source: Option<Text> = match &self.source_label {
                Some(label) => series.metric.get(label).map(|value| legal_text(value)),
                None => (result.len() > 1).then(|| legal_text(&series.labels())),
            };
            match &series.value {
                _ if source.is_none() && self.source_label.is_some() => {
                    unusable = Some("a series without the source label".into())
                }
                Some((evaluated, text)) if let Ok(Measure(value)) = text.parse() => {
                    let time = Timestamp::from_secs_f64(*times.get(&series.labels()).unwrap_or(evaluated));
                    samples.push(Event::sample(&self.target, &self.metric, source.as_ref(), value, time));
                }
                Some((_, text)) if text.starts_with('-') => unusable = Some("a negative value".into()),
                other => {
                    unusable = Some(other.as_ref().map_or("a histogram".into(), |(_, text)| text.clone()))
                }
            }
        }
        unusable.map_or(Ok(()), |what: String| bail!("the result holds {what}, which is not published"))
    }
}

impl Poller {
    async fn ask(&self, query: &str, at: Option<f64>) -> Result<Vec<Series>> {
        let time = at.map(|seconds| ("time", format!("{seconds:.3}")));
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("query", query)
            .extend_pairs(time)
            .finish();
        let request = self.server.request(Method::POST, &["api", "v1", "query"]);
        let request = request.header("Content-Type", "application/x-www-form-urlencoded").body(form);
        let Reply { data, warnings } = self.server.json(request).await?;
        // A sum over part of the data would look like less load. PromQL's own remarks are harmless.
        if let Some(warning) = warnings.iter().find(|warning| !warning.starts_with("PromQL ")) {
            bail!("the result may be partial, so nothing is published: {warning}");
        }
        data.series()
    }
}

impl Source for Poller {
    fn topic(&self) -> String {
        format!("the query for {}.{}", self.query.target, self.query.metric)
    }

    fn every(&self) -> Duration {
        self.every
    }

    async fn read(&mut self, samples: &mut Vec<Event>) -> Result<()> {
        let Query { query, offset, .. } = &self.query;
        let result = self.ask(query, offset.map(|offset| (now() - offset).secs_f64())).await?;
        // A result is dated when it was evaluated, though a stored sample may be minutes older.
        let stored = match result.first().filter(|series| series.metric.contains_key("__name__")) {
            Some(series) => {
                self.ask(&format!("timestamp({query}\n)"), series.value.as_ref().map(|value| value.0)).await?
            }
            None => Vec::new(),
        };
        self.query.samples(&result, &stored, samples)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn samples(source_label: Option<&str>, result: Value, stored: Value) -> (Vec<Value>, Option<String>) {
        let query = json!({"target": "web", "metric": "load", "query": "", "source_label": source_label});
        let [result, stored] = [result, stored].map(|series| from_value::<Vec<Series>>(series).unwrap());
        let mut events = Vec::new();
        let outcome = from_value::<Query>(query).unwrap().samples(&result, &stored, &mut events);
        (
            events.iter().map(|event| event.accepted().1).collect(),
            outcome.err().map(|error| error.to_string()),
        )
    }

    #[test]
    fn a_stored_sample_keeps_its_own_time_and_its_source() {
        let result = json!([{"metric": {"__name__": "load", "pod": "a"}, "value": [100, "2.5"]}]);
        let stored = json!([{"metric": {"pod": "a"}, "value": [100, "40"]}]);
        let expected = json!({"value": 2.5, "source": "a", "time": "1970-01-01T00:00:40Z"});
        assert_eq!(samples(Some("pod"), result, stored), (vec![expected], None));
    }

    #[test]
    fn what_is_no_measurement_is_named_and_not_published() {
        for (value, named) in [("NaN", "NaN"), ("+Inf", "+Inf"), ("-3", "negative")] {
            let result = json!([{"metric": {"a": "1"}, "value": [1, value]}, {"metric": {"a": "2"}, "value": [1, "7"]}]);
            let (published, error) = samples(None, result, json!([]));
            assert_eq!(published, [json!({"value": 7.0, "source": "a=2", "time": "1970-01-01T00:00:01Z"})]);
            assert!(error.unwrap().contains(named));
        }
        assert!(samples(None, json!([]), json!([])).1.unwrap().contains("empty"));
    }
}
