//! What the AWS CLI prints for `cloudwatch get-metric-statistics` and `get-metric-data`.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use serde::Deserialize;

use super::load::{self, LoadTrace, Reading};
use super::{Fault, Options, numbers, quoted};
use crate::core::time::Timestamp;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Reply {
    datapoints: Option<Vec<Datapoint>>,
    #[serde(default)]
    metric_data_results: Vec<MetricData>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Datapoint {
    timestamp: Timestamp,
    average: Option<f64>,
    sum: Option<f64>,
    minimum: Option<f64>,
    maximum: Option<f64>,
    sample_count: Option<f64>,
    #[serde(default)]
    extended_statistics: BTreeMap<String, f64>,
}

/// One page of one query. The CLI lists a long result as several of these, with one `Id`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct MetricData {
    id: String,
    #[serde(default)]
    label: String,
    timestamps: Vec<Timestamp>,
    values: Vec<f64>,
    #[serde(default)]
    status_code: String,
}

/// A series' name, and one of its points.
type Point = (String, Timestamp, f64);

pub(crate) fn is_reply(text: &str) -> bool {
    #[derive(Deserialize)]
    struct Keys {
        #[serde(rename = "Datapoints", alias = "MetricDataResults")]
        _points: serde::de::IgnoredAny,
    }
    serde_json::from_str::<Keys>(text).is_ok()
}

pub(crate) fn read(text: &str, options: &Options) -> Result<LoadTrace, Fault> {
    let reply: Reply = serde_json::from_str(text)
        .map_err(|error| Fault::new(format!("is not a reply of CloudWatch: {error}")))?;
    let points = match reply.datapoints {
        Some(datapoints) => datapoints.into_iter().flat_map(Datapoint::points).collect(),
        None => points_of(reply.metric_data_results)?,
    };
    let names: Vec<&str> = points.iter().map(|(name, ..)| name.as_str()).unique().collect();
    if names.is_empty() {
        return Err(Fault::new(
            "CloudWatch found no points: check the dimensions, the period and the region",
        ));
    }
    let chosen = load::choose(&names, "series", options)?;
    let chosen: HashSet<_> = chosen.into_iter().map(|index| names[index]).collect();
    let reading = |(_, time, value): &Point| {
        let load = numbers::checked(*value).map_err(|what| Fault::new(format!("{value} {what}")))?;
        Ok(Reading { time: *time, load: Some(load), line: None })
    };
    // Pages may overlap, and `--sum` must not count a point twice.
    let points = points.iter().filter(|(name, ..)| chosen.contains(name.as_str()));
    let readings = points.unique_by(|(name, time, value)| (name, time, value.to_bits())).map(reading);
    let mut trace = load::assemble(readings.collect::<Result<_, _>>()?, true, options)?;
    if chosen.contains("Sum") {
        let (period, factor) = (trace.step, 1.0 / trace.step.secs_f64());
        trace.notes.push(format!("A Sum counts a period of {period}: --scale {factor:.6} makes it a rate."));
    }
    if reply.next_token.is_some() {
        trace.notes.push("The reply has a NextToken, so CloudWatch has more points than these.".into());
    }
    Ok(trace)
}

impl Datapoint {
    fn points(self) -> impl Iterator<Item = Point> {
        let usual = [
            ("Average", self.average),
            ("Sum", self.sum),
            ("Minimum", self.minimum),
            ("Maximum", self.maximum),
            ("SampleCount", self.sample_count),
        ];
        let usual = usual.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        usual.chain(self.extended_statistics).map(move |(name, value)| (name, self.timestamp, value))
    }
}

fn points_of(results: Vec<MetricData>) -> Result<Vec<Point>, Fault> {
    let mut points = Vec::new();
    for MetricData { id, label, timestamps, values, status_code } in results {
        if matches!(status_code.as_str(), "InternalError" | "Forbidden") {
            return Err(Fault::new(format!("the query {} failed: {status_code}", quoted(&id))));
        }
        if timestamps.len() != values.len() {
            let (times, values) = (timestamps.len(), values.len());
            return Err(Fault::new(format!("{} has {times} times and {values} values", quoted(&id))));
        }
        // A search gives many series with one id, which only their labels tell apart.
        let name = format!("{id} {label}").trim().to_owned();
        points.extend(timestamps.into_iter().zip(values).map(|(time, value)| (name.clone(), time, value)));
    }
    Ok(points)
}
