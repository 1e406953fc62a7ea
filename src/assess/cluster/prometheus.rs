//! Range queries of any length, within what Prometheus and the servers that speak its API allow.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use backon::{ExponentialBuilder, Retryable};
use reqwest::Method;
use serde::Deserialize;

use crate::connect::http::{Endpoint, Refused};
use crate::core::time::{Span, Timestamp};

/// Prometheus refuses a range of over 11,000 points.
const MOST_POINTS: usize = 10_080;
/// A query that is too heavy for this few points will not get lighter.
const FEWEST_POINTS: usize = 16;
/// A little over Prometheus's own limit, so that its answer is heard.
const TIMEOUT: Duration = Duration::from_secs(130);
/// How the servers say that a query asks for too much at once.
const TOO_HEAVY: [&str; 5] = ["too many", "exceed", "limit", "timed out", "timeout"];

/// Evenly spaced times.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Times {
    pub start: Timestamp,
    pub step: Span,
    pub count: usize,
}

impl Times {
    /// At multiples of `step`, since query front ends and their caches move other times there.
    pub(crate) fn within(from: Timestamp, to: Timestamp, step: Span) -> Self {
        let (first, last) = (from.micros() / step.micros(), to.micros() / step.micros());
        Self {
            start: Timestamp::from_micros(first * step.micros()),
            step,
            count: (last - first) as usize + 1,
        }
    }

    pub(crate) fn at(&self, index: usize) -> Timestamp {
        self.start + Span::from_micros(self.step.micros() * index as i64)
    }
}

pub(crate) type Labels = BTreeMap<String, String>;
/// One for each time.
pub(crate) type Values = Vec<Option<f64>>;

#[derive(Deserialize)]
struct Reply {
    data: Matrix,
    #[serde(default)]
    warnings: Vec<String>,
    /// VictoriaMetrics says so here.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Matrix {
    result: Option<Vec<Series>>,
}

#[derive(Deserialize)]
struct Series {
    metric: Labels,
    #[serde(default)]
    values: Vec<(f64, Number)>,
}

#[derive(serde_with::DeserializeFromStr)]
struct Number(f64);

impl FromStr for Number {
    type Err = std::num::ParseFloatError;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

pub(crate) struct Prometheus {
    pub server: Endpoint,
    pub headers: Vec<(String, String)>,
}

impl Prometheus {
    /// The one series that `query` gives. Its labels may change over time.
    pub(crate) async fn values(&self, query: &str, times: Times) -> Result<Values> {
        let mut values = vec![None; times.count];
        self.each_series(query, times, |series| {
            for (time, Number(value)) in series.values {
                let index = ((time - times.start.secs_f64()) / times.step.secs_f64()).round();
                let is_usable = index >= 0.0 && (0.0..1e30).contains(&value);
                if let Some(slot) = values.get_mut(index as usize).filter(|_| is_usable) {
                    ensure!(
                        slot.replace(value).is_none_or(|other| other == value),
                        "it gives several series at once"
                    );
                }
            }
            Ok(())
        })
        .await?;
        Ok(values)
    }

    /// The labels of each series that `query` gives. They may repeat.
    pub(crate) async fn labels(&self, query: &str, times: Times) -> Result<Vec<Labels>> {
        let mut labels = Vec::new();
        self.each_series(query, times, |series| {
            labels.push(series.metric);
            Ok(())
        })
        .await?;
        Ok(labels)
    }

    /// Asks in pieces, and halves them whenever the server finds one too heavy.
    async fn each_series(
        &self,
        query: &str,
        times: Times,
        mut visit: impl FnMut(Series) -> Result<()>,
    ) -> Result<()> {
        let (mut done, mut size) = (0, MOST_POINTS);
        while done < times.count {
            let piece = Times { start: times.at(done), count: size.min(times.count - done), ..times };
            let ask = || self.ask(query, piece);
            match ask.retry(ExponentialBuilder::default()).when(is_busy).await {
                Ok(result) => {
                    result.into_iter().try_for_each(&mut visit)?;
                    done += piece.count;
                }
                Err(error) if piece.count > FEWEST_POINTS && is_too_heavy(&error) => size = piece.count / 2,
                Err(error) => {
                    // A server may repeat the request in its refusal, and a header may be a secret.
                    let secrets =
                        self.headers.iter().map(|(_, value)| value).filter(|value| !value.is_empty());
                    let text = secrets.fold(format!("{error:#}"), |text, secret| text.replace(secret, "***"));
                    bail!("{}", text.chars().take(500).collect::<String>());
                }
            }
        }
        Ok(())
    }

    async fn ask(&self, query: &str, times: Times) -> Result<Vec<Series>> {
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("query", query)
            .append_pair("start", &times.start.secs().to_string())
            .append_pair("end", &times.at(times.count - 1).secs().to_string())
            .append_pair("step", &times.step.secs_f64().to_string())
            .finish();
        let request = self.server.request(Method::POST, &["api", "v1", "query_range"]).timeout(TIMEOUT);
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = request.header("Content-Type", "application/x-www-form-urlencoded").body(form);
        let Reply { data, warnings, is_partial } = self.server.json(request).await?;
        // A sum over part of the data would look like less load. PromQL's own remarks are harmless.
        let warning = warnings.iter().find(|warning| !warning.starts_with("PromQL "));
        ensure!(
            !is_partial && warning.is_none(),
            "the result is partial. {}",
            warning.map_or("", String::as_str)
        );
        Ok(data.result.unwrap_or_default())
    }
}

fn is_too_heavy(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Refused>().is_some_and(|Refused { status, text, .. }| match status.as_u16() {
        401 | 403 | 429 => false,
        413 | 504 => true,
        _ => TOO_HEAVY.iter().any(|words| text.to_lowercase().contains(words)),
    })
}

fn is_busy(error: &anyhow::Error) -> bool {
    let status = error.downcast_ref::<Refused>().map(|refused| refused.status.as_u16());
    matches!(status, Some(429 | 502 | 503)) && !is_too_heavy(error)
}
