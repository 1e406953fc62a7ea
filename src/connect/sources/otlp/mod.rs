//! OpenTelemetry's gauges and sums, pushed over OTLP/HTTP. Each sender is a source.

mod receiver;

use std::collections::{BTreeMap, HashMap};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, DataPointFlags, NumberDataPoint, metric, number_data_point,
};
use serde::Deserialize;

use self::receiver::{Export, Receiver};
use super::outlet::{Outlet, Reading};
use super::plan::{Draft, digest};
use super::rate::Counters;
use crate::connect::access::{Secret, reveal};
use crate::connect::{legal_text, now, poll};
use crate::core::limits;
use crate::core::name::{Name, Text};
use crate::core::time::{Span, Timestamp};

const LISTEN: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 4318));
/// How often the SDKs export by default. It is assumed until any sender's interval is seen.
const USUAL_INTERVAL: Span = Span::minutes(1);
/// A sender has gone once others were heard after it had missed this many exports.
const MISSED_EXPORTS: f64 = 3.0;
/// Nor sooner than this, since a quick sender may well be a little late.
const SHORTEST_SILENCE: Span = Span::seconds(10);
const SWEEP_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub listen: Option<SocketAddr>,
    /// The bearer token that senders must give.
    pub token: Option<Secret>,
    pub repeat: Option<Span>,
    pub metrics: Vec<Instrument>,
}

#[derive(Clone, Hash, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Instrument {
    pub target: Name,
    pub metric: Name,
    /// The instrument's name. Default: `metric`.
    pub name: Option<String>,
    /// Only points that have these, or whose resource does, are added up.
    #[serde(default)]
    pub attributes: BTreeMap<String, String>,
}

impl Settings {
    pub(super) fn add_to(&self, plan: &mut Draft<'_>) -> Result<()> {
        for instrument in &self.metrics {
            let (address, token) = (self.listen.unwrap_or(LISTEN), reveal(&self.token)?);
            ensure!(token.as_ref().is_none_or(|token| !token.is_empty()), "the OTLP `token` is empty");
            let receiver = plan.shared(address, || Receiver::bind(address))?;
            let topic = format!("the OTLP metric for {}.{}", instrument.target, instrument.metric);
            let digest = digest((&topic, instrument, address, &token, self.repeat));
            let senders = Senders { instrument: instrument.clone(), all: HashMap::new() };
            plan.add(topic, &instrument.target, self.repeat, digest, |outlet| {
                senders.run(receiver, token, outlet)
            });
        }
        Ok(())
    }
}

struct Sender {
    heard_at: Timestamp,
    /// The times between its last three exports.
    gaps: [Option<Span>; 2],
    counters: Counters,
}

impl Sender {
    /// The longer of two, so that one flush is not taken for its pace.
    fn interval(&self) -> Option<Span> {
        Some(self.gaps[0]?.max(self.gaps[1]?))
    }
}

struct Senders {
    instrument: Instrument,
    all: HashMap<Text, Sender>,
}

/// What the points of an instrument mean.
#[derive(Clone, Copy)]
enum Kind {
    Level,
    Cumulative,
    Delta,
}

type Attributes<'a> = BTreeMap<&'a str, String>;

fn attributes(pairs: &[KeyValue]) -> Attributes<'_> {
    let text = |pair: &KeyValue| match pair.value.as_ref().and_then(|value| value.value.as_ref()) {
        Some(any_value::Value::StringValue(text)) => text.clone(),
        Some(any_value::Value::IntValue(number)) => number.to_string(),
        Some(any_value::Value::DoubleValue(number)) => number.to_string(),
        Some(any_value::Value::BoolValue(truth)) => truth.to_string(),
        other => format!("{other:?}"),
    };
    pairs.iter().map(|pair| (pair.key.as_str(), text(pair))).collect()
}

/// A pod has the name that the Kubernetes connector gives its task.
fn source(resource: &Attributes<'_>) -> Text {
    let pod = resource.get("k8s.pod.name").zip(resource.get("k8s.pod.uid"));
    let name =
        pod.map(|(name, uid)| format!("{name}/{uid}")).or(resource.get("service.instance.id").cloned());
    legal_text(&name.unwrap_or_else(|| format!("otlp:{:016x}", digest(resource))))
}

fn points(data: &Option<metric::Data>) -> Result<(Kind, &[NumberDataPoint])> {
    match data {
        Some(metric::Data::Gauge(gauge)) => Ok((Kind::Level, &gauge.data_points)),
        Some(metric::Data::Sum(sum)) => match (sum.aggregation_temporality(), sum.is_monotonic) {
            (AggregationTemporality::Cumulative, false) => Ok((Kind::Level, &sum.data_points)),
            (AggregationTemporality::Cumulative, true) => Ok((Kind::Cumulative, &sum.data_points)),
            (AggregationTemporality::Delta, true) => Ok((Kind::Delta, &sum.data_points)),
            (AggregationTemporality::Delta, false) | (AggregationTemporality::Unspecified, _) => {
                bail!("a sum that may fall must be sent as cumulative")
            }
        },
        Some(
            metric::Data::Histogram(_) | metric::Data::ExponentialHistogram(_) | metric::Data::Summary(_),
        )
        | None => {
            bail!("it is neither a gauge nor a sum")
        }
    }
}

impl Senders {
    async fn run(mut self, receiver: Arc<Receiver>, token: Option<String>, outlet: Outlet) {
        let name = self.instrument.name.as_deref().unwrap_or(&self.instrument.metric);
        let (mut exports, mut sweeps) =
            (receiver.subscribe(name, token), poll::ticks(SWEEP_EVERY, SWEEP_EVERY));
        // The senders of a job that this one took over from have that long to be heard again.
        let inherited_until = now() + USUAL_INTERVAL + USUAL_INTERVAL;
        loop {
            tokio::select! {
                Some(export) = exports.recv() => match self.read(&export, now()) {
                    Ok(Some(reading)) => _ = outlet.note(outlet.update(&[reading]).await),
                    Ok(None) => {}
                    Err(error) => _ = outlet.note::<()>(Err(error)),
                },
                _ = sweeps.tick() => {
                    let gone = self.sweep();
                    let knows_all = now() > inherited_until && !self.all.is_empty();
                    let is_there = |source: &Text| self.all.contains_key(source) || !knows_all;
                    outlet.retain(|_, source| is_there(source) && !gone.contains_key(source)).await;
                }
            }
        }
    }

    /// Takes out the senders that have gone. While all are silent none has: the fault may be here.
    fn sweep(&mut self) -> HashMap<Text, Sender> {
        let latest = self.all.values().map(|sender| sender.heard_at).max().unwrap_or_default();
        // One that is too new to tell is taken to be like the others.
        let usual = self.all.values().filter_map(Sender::interval).max().unwrap_or(USUAL_INTERVAL);
        let has_gone = |_: &Text, sender: &mut Sender| {
            let silence = Span::from_secs_f64(sender.interval().unwrap_or(usual).secs_f64() * MISSED_EXPORTS);
            latest > sender.heard_at + silence.max(SHORTEST_SILENCE)
        };
        self.all.extract_if(has_gone).collect()
    }

    /// `None` if no point is wanted, or for a counter that is too new to have a rate.
    fn read(&mut self, export: &Export, now: Timestamp) -> Result<Option<Reading>> {
        let (resource, wanted) = (attributes(&export.resource), &self.instrument.attributes);
        let (mut kind, mut series) = (Kind::Level, HashMap::<u64, (u64, f64)>::new());
        if wanted.iter().any(|(key, value)| resource.get(key.as_str()).is_some_and(|own| own != value)) {
            return Ok(None);
        }
        for metric in &export.metrics {
            let all;
            (kind, all) = points(&metric.data)?;
            for point in
                all.iter().filter(|point| point.flags & DataPointFlags::NoRecordedValueMask as u32 == 0)
            {
                let own = attributes(&point.attributes);
                if wanted
                    .iter()
                    .all(|(key, value)| resource.get(key.as_str()).or(own.get(key.as_str())) == Some(value))
                {
                    // A Collector may batch several exports of one series, and the newest counts.
                    let (newest, value) = series.entry(digest(&own)).or_default();
                    if point.time_unix_nano >= *newest {
                        (*newest, *value) = (point.time_unix_nano, value_of(point, kind)?);
                    }
                }
            }
        }
        let Some(nanos) = series.values().map(|(time, _)| *time).max() else { return Ok(None) };
        let source = source(&resource);
        let is_known = self.all.contains_key(&source);
        ensure!(is_known || self.all.len() < limits::SOURCES_PER_METRIC, "it has too many senders");
        let new = || Sender { heard_at: now, gaps: [None; 2], counters: Counters::default() };
        let sender = self.all.entry(source.clone()).or_insert_with(new);
        if is_known {
            (sender.gaps, sender.heard_at) = ([Some(now - sender.heard_at), sender.gaps[0]], now);
        }
        let series = Vec::from_iter(series.into_iter().map(|(key, (_, value))| (key, value)));
        let value = match kind {
            Kind::Level | Kind::Delta => Some(series.iter().map(|(_, value)| value).sum()),
            Kind::Cumulative => sender.counters.rate(&series, Timestamp::from_micros((nanos / 1000) as i64)),
        };
        // It is dated by this clock, since a sender's may be wrong by more than a sample lasts.
        Ok(value.map(|value| Reading::new(&self.instrument.metric, &source, value, now)))
    }
}

/// For a delta, that is its rate.
fn value_of(point: &NumberDataPoint, kind: Kind) -> Result<f64> {
    let value = match point.value.context("a point has no value")? {
        number_data_point::Value::AsDouble(value) => value,
        number_data_point::Value::AsInt(value) => value as f64,
    };
    ensure!(value.is_finite(), "a point is {value}");
    match kind {
        Kind::Level | Kind::Cumulative => Ok(value),
        Kind::Delta => {
            let (start, end) = (point.start_time_unix_nano, point.time_unix_nano);
            ensure!(0 < start && start < end, "a delta has no start time");
            Ok(value / Duration::from_nanos(end - start).as_secs_f64())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::connect::sources::outlet::Value;

    fn hear(senders: &mut Senders, sender: &str, second: i64, data: &serde_json::Value) -> Option<Value> {
        let resource = json!([{"key": "service.instance.id", "value": {"stringValue": sender}}]);
        let export = Export {
            resource: from_value(resource).unwrap(),
            metrics: vec![from_value(data.clone()).unwrap()],
        };
        senders.read(&export, Timestamp::EPOCH + Span::seconds(second)).unwrap().map(|reading| reading.value)
    }

    fn senders() -> Senders {
        Senders {
            instrument: from_value(json!({"target": "web", "metric": "load"})).unwrap(),
            all: HashMap::new(),
        }
    }

    #[test]
    fn a_delta_is_a_rate() {
        let point = json!({"startTimeUnixNano": "1000000000", "timeUnixNano": "5000000000", "asInt": "20"});
        let sum = json!({"sum": {"aggregationTemporality": 1, "isMonotonic": true, "dataPoints": [point]}});
        assert_eq!(hear(&mut senders(), "a", 0, &sum), Some(Value::Number(5.0)));
    }

    #[test]
    fn a_silent_sender_has_gone_only_once_another_is_heard() {
        let (mut senders, gauge) = (senders(), json!({"gauge": {"dataPoints": [{"asDouble": 2.5}]}}));
        for (sender, second) in [("a", 0), ("b", 0), ("a", 5), ("b", 5), ("b", 10), ("b", 15), ("b", 20)] {
            assert_eq!(hear(&mut senders, sender, second, &gauge), Some(Value::Number(2.5)));
            assert!(senders.sweep().is_empty());
        }
        hear(&mut senders, "b", 25, &gauge);
        assert_eq!(Vec::from_iter(senders.sweep().keys().map(Text::to_string)), ["a"]);
    }
}
