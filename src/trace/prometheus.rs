//! The reply to Prometheus's `/api/v1/query_range`.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;

use super::load::{self, LoadTrace, Reading};
use super::{Fault, Options, numbers, quoted, times};

#[derive(Deserialize)]
struct Reply<T> {
    data: Option<T>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Kind {
    #[serde(rename = "resultType")]
    result_type: String,
}

#[derive(Deserialize)]
struct Matrix {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    #[serde(default)]
    metric: BTreeMap<String, String>,
    values: Vec<(f64, Value)>,
}

/// Prometheus writes text; `jq` and scripts often turn it into a number.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a sample's value")]
enum Value {
    Text(String),
    Number(Option<f64>),
}

impl Value {
    fn load(&self) -> Result<Option<f64>, Fault> {
        let number = match self {
            Self::Text(text) if numbers::is_missing(text) => None,
            Self::Text(text) => Some(
                text.trim().parse().map_err(|_| Fault::new(format!("{} is not a number", quoted(text))))?,
            ),
            Self::Number(number) => *number,
        };
        let checked =
            |number| numbers::checked(number).map_err(|what| Fault::new(format!("{number} {what}")));
        number.map(checked).transpose()
    }
}

fn data<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Fault> {
    let not_one = |cause: String| format!("is not a Prometheus range-query reply: {cause}");
    match serde_json::from_str(text).map_err(|error| Fault::new(not_one(error.to_string())))? {
        Reply { error: Some(error), .. } => Err(Fault::new(format!("the query failed: {}", quoted(&error)))),
        Reply { data, .. } => data.ok_or_else(|| Fault::new(not_one("it has no `data`".into()))),
    }
}

pub(crate) fn read(text: &str, options: &Options) -> Result<LoadTrace, Fault> {
    let Kind { result_type } = data(text)?;
    if result_type != "matrix" {
        let found = quoted(&result_type);
        return Err(Fault::new(format!("holds a {found} and not a matrix: ask /api/v1/query_range")));
    }
    let Matrix { result } = data(text)?;
    if result.is_empty() {
        return Err(Fault::new("the query matched no series"));
    }
    let labels =
        |series: &Series| series.metric.iter().map(|(name, value)| format!("{name}={value}")).join(" ");
    let names: Vec<_> = result.iter().map(labels).collect();
    let chosen = load::choose(&names.iter().map(String::as_str).collect::<Vec<_>>(), "series", options)?;
    let values = || chosen.iter().flat_map(|&index| &result[index].values);
    let counts: Vec<_> = values().map(|(time, _)| *time).collect();
    let times = times::from_counts(&counts, options.time_unit, options).map_err(Fault::new)?;
    let reading =
        |(time, (_, value)): (_, &(_, Value))| Ok(Reading { time, load: value.load()?, line: None });
    let readings = times.instants.into_iter().zip(values()).map(reading).collect::<Result<_, _>>()?;
    load::assemble(readings, times.dated, options)
}
