//! Prometheus queries become samples, dated when they were true.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use reqwest::Method;
use serde::Deserialize;

use super::outlet::{Reading, Value};
use super::plan::Draft;
use super::reader::{Common, Reader};
use super::section;
use crate::connect::http::Endpoint;
use crate::connect::{legal_text, now};
use crate::core::name::{Name, Text};
use crate::core::time::{Span, Timestamp};

/// How far back a start looks for series that have gone, and in what steps: finely while their
/// samples would still count, and coarsely while they would block scale-in.
const LOOK_BACKS: [(Span, &str); 2] = [(Span::minutes(2), "5s"), (Span::minutes(15), "1m")];

section!(QueryReader, queries: Query {
    metric: Name,
    query: String,
    /// The label that names each series' source. Default: all of its labels, if there are several series.
    source_label: Option<String>,
    /// How far in the past to evaluate it, for data that arrives late.
    offset: Option<Span>,
    /// More parameters of the request, such as Thanos's `namespace`.
    #[serde(default)]
    parameters: BTreeMap<String, String>,
    /// No series means no load.
    #[serde(default)]
    empty_is_zero: bool,
});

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
    Matrix(Vec<Series>),
    String(serde::de::IgnoredAny),
}

#[derive(Debug, Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
    /// When it was evaluated, and the value. A native histogram has none.
    value: Option<(f64, String)>,
}

impl Series {
    fn labels(&self) -> String {
        let labels = self.metric.iter().filter(|(name, _)| *name != "__name__");
        labels.map(|(name, value)| format!("{name}={value}")).join(",")
    }
}

impl Query {
    /// The source of one series among `count`.
    fn source(&self, series: &Series, count: usize) -> Option<Text> {
        match &self.source_label {
            Some(label) => series.metric.get(label).map(|value| legal_text(value)),
            None if count > 1 => Some(legal_text(&series.labels())),
            None => Some(Text::default()),
        }
    }

    /// `stored` is the result of `timestamp()` over the query, where it selects stored samples.
    fn readings(&self, result: &[Series], stored: &[Series]) -> Result<Vec<Reading>> {
        let times = stored
            .iter()
            .filter_map(|series| Some((series.labels(), series.value.as_ref()?.1.parse().ok()?)));
        let (times, mut sums) =
            (times.collect::<HashMap<String, f64>>(), BTreeMap::<Text, (f64, f64)>::new());
        for series in result {
            let source = self.source(series, result.len());
            let source = source.context("a series lacks the source label, so nothing is published")?;
            let (evaluated, text) = series.value.as_ref().context("the result holds a histogram")?;
            let (sum, newest) = sums.entry(source).or_default();
            *sum += text.parse().unwrap_or(f64::NAN);
            *newest = newest.max(*times.get(&series.labels()).unwrap_or(evaluated));
        }
        let reading =
            |(source, (sum, time))| Reading::new(&self.metric, &source, sum, Timestamp::from_secs_f64(time));
        Ok(sums.into_iter().map(reading).collect())
    }

    async fn ask(&self, server: &Endpoint, path: &str, form: &[(&str, &str)]) -> Result<Data> {
        let request = server.request(Method::POST, &["api", "v1", path]).query(&self.parameters);
        let request = request.header("Content-Type", "application/x-www-form-urlencoded");
        let Reply { data, warnings } =
            server.fetch_json(request.body(serde_urlencoded::to_string(form)?)).await?;
        // A sum over part of the data would look like less load. PromQL's own remarks are harmless.
        if let Some(warning) = warnings.iter().find(|warning| !warning.starts_with("PromQL ")) {
            bail!("the result may be partial, so nothing is published: {warning}");
        }
        Ok(data)
    }

    async fn instant(&self, server: &Endpoint, query: &str, at: Option<f64>) -> Result<Vec<Series>> {
        let time = at.map(|seconds| format!("{seconds:.3}"));
        let form =
            Vec::from_iter([("query", query)].into_iter().chain(time.as_deref().map(|time| ("time", time))));
        match self.ask(server, "query", &form).await? {
            Data::Vector(series) => Ok(series),
            Data::Scalar(value) => Ok(vec![Series { metric: BTreeMap::new(), value: Some(value) }]),
            Data::Matrix(_) | Data::String(_) => bail!("the query must give an instant vector or a scalar"),
        }
    }

    /// The sources that an earlier run of the connector may have published.
    async fn recent_sources(&self, server: &Endpoint, until: Timestamp) -> Result<BTreeSet<Text>> {
        let mut sources = BTreeSet::new();
        for (reach, step) in LOOK_BACKS {
            let [start, end] = [until - reach, until].map(|time| time.secs().to_string());
            let form = [("query", self.query.as_str()), ("start", &start), ("end", &end), ("step", step)];
            let Data::Matrix(all) = self.ask(server, "query_range", &form).await? else {
                bail!("a range query must give a matrix")
            };
            // Any of several may have been alone for a time, and so had no name.
            let counts = all.iter().cartesian_product([1, all.len()]);
            sources.extend(counts.filter_map(|(series, count)| self.source(series, count)));
        }
        Ok(sources)
    }
}

struct QueryReader {
    query: Query,
    is_first: bool,
}

impl Reader for QueryReader {
    type Entry = Query;
    type Client = Endpoint;
    const EVERY: Span = Span::seconds(10);

    fn topic(query: &Query) -> String {
        format!("the query for {}.{}", query.target, query.metric)
    }

    fn new(query: &Query, _: &mut Common, _: &mut Draft<'_>) -> Result<Self> {
        Ok(Self { query: query.clone(), is_first: true })
    }

    async fn read(&mut self, server: &Endpoint) -> Result<Vec<Reading>> {
        let query = &self.query;
        let time = now() - query.offset.unwrap_or_default();
        let result = query.instant(server, &query.query, query.offset.map(|_| time.secs_f64())).await?;
        // A result is dated when it was evaluated, though a stored sample may be minutes older.
        let stored = match result.first().filter(|series| series.metric.contains_key("__name__")) {
            Some(series) => {
                let evaluated = series.value.as_ref().map(|value| value.0);
                query.instant(server, &format!("timestamp({}\n)", query.query), evaluated).await?
            }
            None => Vec::new(),
        };
        let mut readings = query.readings(&result, &stored)?;
        if readings.is_empty() {
            ensure!(query.empty_is_zero, "the result is empty, so nothing is published");
            readings.push(Reading::new(&query.metric, &Text::default(), 0.0, time));
        }
        if std::mem::take(&mut self.is_first) {
            // It is tried once. Without it, those sources go stale and are forgotten in time.
            let patience = Self::EVERY.into();
            let recent = tokio::time::timeout(patience, query.recent_sources(server, time)).await;
            let mut gone = recent.ok().and_then(Result::ok).unwrap_or_default();
            readings.iter().for_each(|reading| _ = gone.remove(&reading.source));
            let retire = |source| Reading { metric: query.metric.clone(), source, value: Value::Gone, time };
            readings.extend(gone.into_iter().map(retire));
        }
        Ok(readings)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn readings(result: serde_json::Value, stored: serde_json::Value) -> Result<Vec<(String, Value, i64)>> {
        let query = json!({"target": "web", "metric": "load", "query": "", "source_label": "pod"});
        let [result, stored] = [result, stored].map(|series| from_value::<Vec<Series>>(series).unwrap());
        let readings = from_value::<Query>(query).unwrap().readings(&result, &stored)?;
        Ok(readings.into_iter().map(|one| (one.source.to_string(), one.value, one.time.secs())).collect())
    }

    #[test]
    fn a_stored_sample_keeps_its_own_time_and_its_source() {
        let result = json!([{"metric": {"__name__": "load", "pod": "a"}, "value": [100, "2.5"]}]);
        let stored = json!([{"metric": {"pod": "a"}, "value": [100, "40"]}]);
        assert_eq!(readings(result, stored).unwrap(), [("a".into(), Value::Number(2.5), 40)]);
    }

    #[test]
    fn series_of_one_source_add_up_and_one_of_no_source_spoils_the_reply() {
        let series = |labels| json!({"metric": labels, "value": [1, "2"]});
        let both =
            json!([series(json!({"pod": "a", "port": "1"})), series(json!({"pod": "a", "port": "2"}))]);
        assert_eq!(readings(both, json!([])).unwrap(), [("a".into(), Value::Number(4.0), 1)]);
        assert!(readings(json!([series(json!({"pod": "a"})), series(json!({}))]), json!([])).is_err());
    }
}
