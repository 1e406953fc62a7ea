//! Which readings are worth publishing, and retiring the sources that have gone.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use serde_json::json;

use super::plan::Job;
use crate::connect::event::Event;
use crate::connect::link::Link;
use crate::connect::now;
use crate::core::name::{Name, Text};
use crate::core::time::{Span, Timestamp};

/// A change of less than this share of the value is small.
const SMALL_CHANGE: f64 = 0.05;
/// Small changes are published at most this often, since a rate never reads the same twice.
const SMALL_CHANGES_EVERY: Span = Span::seconds(5);
/// Allows for polls that are a little early or late, so that a wait is not a whole poll too long.
const JITTER: Span = Span::millis(500);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Reading {
    pub metric: Name,
    /// Empty for a metric's only source.
    pub source: Text,
    pub value: Value,
    pub time: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Number(f64),
    /// The source is there, and has no number for this reason. Its last sample goes stale.
    Unusable(String),
    /// A source that an earlier run may have published is no more.
    Gone,
}

impl Reading {
    pub(crate) fn new(metric: &Name, source: &Text, value: f64, time: Timestamp) -> Self {
        let value = match value {
            _ if !value.is_finite() => {
                Value::Unusable(format!("the result holds {value}, which is not published"))
            }
            ..0.0 => Value::Unusable("the result holds a negative value, which is not published".into()),
            _ => Value::Number(value),
        };
        Self { metric: metric.clone(), source: source.clone(), value, time }
    }
}

struct Sent {
    value: f64,
    time: Timestamp,
    sent_at: Timestamp,
}

/// The last sample that was published for each metric and source of one job.
struct Published {
    target: Name,
    repeat: Span,
    sent: HashMap<(Name, Text), Sent>,
}

impl Published {
    /// Falls come before rises, so that a sum is never seen above both its old and its new value.
    fn update(&mut self, readings: &[Reading], now: Timestamp) -> Vec<Event> {
        let (mut falls, mut rises) = (Vec::new(), Vec::new());
        for Reading { metric, source, value, time } in readings {
            let key = (metric.clone(), source.clone());
            let value = match value {
                Value::Number(value) => *value,
                Value::Unusable(_) => continue,
                Value::Gone => {
                    falls.push(retirement(&self.target, &key, *time));
                    continue;
                }
            };
            let last = self.sent.get(&key);
            if last.is_none_or(|last| now + JITTER >= last.sent_at + self.wait(last.value, value)) {
                let events =
                    if last.is_some_and(|last| value <= last.value) { &mut falls } else { &mut rises };
                let source = Some(source).filter(|source| !source.is_empty());
                events.push(Event::sample(&self.target, metric, source, value, *time));
                self.sent.insert(key, Sent { value, time: *time, sent_at: now });
            }
        }
        falls.extend(rises);
        falls
    }

    /// How long after `last` was published `value` may be.
    fn wait(&self, last: f64, value: f64) -> Span {
        match (value - last).abs() {
            0.0 => self.repeat,
            change if change < last * SMALL_CHANGE => self.repeat.min(SMALL_CHANGES_EVERY),
            _ => Span::ZERO,
        }
    }

    fn retain(&mut self, mut stays: impl FnMut(&Name, &Text) -> bool) -> Vec<Event> {
        let gone = self.sent.extract_if(|(metric, source), _| !stays(metric, source));
        // Just after its last sample, so that a source that returns with late data is heard.
        gone.map(|(key, last)| retirement(&self.target, &key, last.time + Span::millis(1))).collect()
    }

    fn replace(&mut self, readings: &[Reading], now: Timestamp) -> Vec<Event> {
        let present: HashSet<_> = readings.iter().map(|reading| (&reading.metric, &reading.source)).collect();
        let mut events = self.retain(|metric, source| present.contains(&(metric, source)));
        events.extend(self.update(readings, now));
        events
    }
}

fn retirement(target: &Name, (metric, source): &(Name, Text), time: Timestamp) -> Event {
    let news =
        if source.is_empty() { json!({"gone": true}) } else { json!({"gone": true, "source": source}) };
    Event::new("metric", &format!("{target}.{metric}"), news, time)
}

/// Where one job's readings go.
#[derive(Clone)]
pub(super) struct Outlet {
    pub link: Link,
    pub topic: Arc<str>,
    published: Arc<Mutex<Published>>,
}

impl Outlet {
    pub(crate) fn new(link: Link, job: &Job, predecessor: Option<Self>) -> Self {
        let sent = predecessor.map(|outlet| std::mem::take(&mut outlet.published.lock().sent));
        let published =
            Published { target: job.target.clone(), repeat: job.repeat, sent: sent.unwrap_or_default() };
        Self { link, topic: job.topic.as_str().into(), published: Arc::new(Mutex::new(published)) }
    }

    /// Takes all that the job has: any other source is retired. Fails if a reading was unusable.
    pub(crate) async fn replace(&self, readings: &[Reading]) -> Result<()> {
        let events = self.published.lock().replace(readings, now());
        self.link.publish(events).await;
        usable(readings)
    }

    /// Takes the readings of some sources. Fails if one was unusable.
    pub(crate) async fn update(&self, readings: &[Reading]) -> Result<()> {
        let events = self.published.lock().update(readings, now());
        self.link.publish(events).await;
        usable(readings)
    }

    /// Retires every source but these.
    pub(crate) async fn retain(&self, stays: impl FnMut(&Name, &Text) -> bool) {
        let events = self.published.lock().retain(stays);
        self.link.publish(events).await;
    }

    pub(crate) fn note<T>(&self, outcome: Result<T>) -> Option<T> {
        self.link.health.note(&self.topic, outcome)
    }

    pub(crate) async fn close(self) {
        self.retain(|_, _| false).await;
        self.note(Ok(()));
    }
}

fn usable(readings: &[Reading]) -> Result<()> {
    for reading in readings {
        if let Value::Unusable(why) = &reading.value {
            bail!("{why}");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn published() -> Published {
        Published { target: "web".parse().unwrap(), repeat: Span::seconds(30), sent: HashMap::new() }
    }

    fn replace(published: &mut Published, second: i64, values: &[(String, f64)]) -> Vec<serde_json::Value> {
        let (metric, time) = ("load".parse().unwrap(), Timestamp::EPOCH + Span::seconds(second));
        let reading =
            |(source, value): &(String, f64)| Reading::new(&metric, &source.parse().unwrap(), *value, time);
        let events = published.replace(&Vec::from_iter(values.iter().map(reading)), time);
        events.iter().map(|event| event.accepted().1).collect()
    }

    #[test]
    fn a_steady_value_is_repeated_seldom_a_small_change_sooner_and_a_large_one_at_once() {
        let mut published = published();
        let value = |second| match second {
            ..61 => 100.0,
            61..66 => 101.0,
            _ => 120.0,
        };
        let sent =
            (0..70).filter(|&at| !replace(&mut published, at, &[(String::new(), value(at))]).is_empty());
        assert_eq!(Vec::from_iter(sent), [0, 30, 60, 65, 66]);
    }

    #[test]
    fn a_source_with_no_number_is_neither_published_nor_retired() {
        let mut published = published();
        replace(&mut published, 0, &[("a".into(), 1.0)]);
        for value in [f64::NAN, f64::INFINITY, -3.0] {
            assert!(replace(&mut published, 60, &[("a".into(), value)]).is_empty());
        }
    }

    proptest! {
        #[test]
        fn the_published_sum_follows_the_replies_and_never_passes_them(
            replies in prop::collection::vec(prop::collection::btree_map("[a-e]?", 0..100_u32, 0..6), 1..12),
        ) {
            let (mut published, mut heard) = (published(), HashMap::new());
            for (step, reply) in replies.into_iter().enumerate() {
                let values = Vec::from_iter(reply.into_iter().map(|(source, value)| (source, f64::from(value))));
                let (before, after) = (heard.values().sum::<f64>(), values.iter().map(|pair| pair.1).sum::<f64>());
                for event in replace(&mut published, step as i64 * 10, &values) {
                    let source = event["source"].as_str().unwrap_or_default().to_owned();
                    match event["value"].as_f64() {
                        Some(value) => heard.insert(source, value),
                        None => heard.remove(&source),
                    };
                    prop_assert!(heard.values().sum::<f64>() <= before.max(after));
                }
                prop_assert_eq!(&heard, &HashMap::from_iter(values));
            }
        }
    }
}
