//! Records as rows of the log. This is a stored format: what it once wrote, it must
//! always read.
//!
//! A [`ClusterEvent::Decided`] is a column of the row before it where there is one, so a batch of one
//! sample costs one row.

use bytes::Bytes;
use serde::{Serialize, Serializer};
use serde_json::json;
use serde_json::value::RawValue;

use super::binary::Encoder;
use super::redecide::RULES;
use crate::core::input::{Accepted, Input, Message, Rejection, Sample};
use crate::core::name::{Name, Text};
use crate::core::record::{ClusterEvent, Record};
use crate::core::time::Timestamp;

/// A row's place in its cluster's log, counted from 1.
pub type Position = i64;

/// A record with its place. A [`ClusterEvent::Decided`] may share that of the record before it.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub position: Position,
    pub record: Record,
}

/// The `decided_after` of a sample that ended no batch.
pub(super) const NOT_DECIDED: i32 = -1;

#[derive(Clone, Debug, Serialize)]
pub(super) struct SampleRow {
    position: Position,
    time: Timestamp,
    received: Timestamp,
    value: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ceiling: Option<f64>,
    decided_after: i32,
    target: Name,
    metric: Name,
    source: Text,
    #[serde(serialize_with = "bytea")]
    payload: Bytes,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub(super) struct RecordRow {
    position: Position,
    time: Timestamp,
    received: Option<Timestamp>,
    decided: Option<Timestamp>,
    kind: &'static str,
    target: Option<Name>,
    #[serde(serialize_with = "nullable_bytea")]
    payload: Option<Bytes>,
    data: Option<Box<RawValue>>,
}

fn bytea<S: Serializer>(bytes: &Bytes, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&format_args!("\\x{}", data_encoding::HEXLOWER.encode(bytes)))
}

fn nullable_bytea<S: Serializer>(bytes: &Option<Bytes>, to: S) -> Result<S::Ok, S::Error> {
    bytea(&bytes.clone().unwrap_or_default(), to)
}

/// Rows that are yet to be committed.
#[derive(Clone, Debug, Serialize)]
pub struct Rows {
    /// The position before the first row.
    pub after: Position,
    /// The position of the last.
    pub through: Position,
    #[serde(skip)]
    bytes: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) samples: Vec<SampleRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) records: Vec<RecordRow>,
}

impl Rows {
    pub fn after(position: Position) -> Self {
        Self { after: position, through: position, bytes: 0, samples: Vec::new(), records: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.samples.len() + self.records.len()
    }

    /// Of payloads and decisions.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds a record, and returns its position.
    pub fn push(&mut self, record: Record) -> Position {
        let kind = record.kind();
        let row = |position, time, data: Option<String>| RecordRow {
            position,
            time,
            received: None,
            decided: None,
            kind,
            target: None,
            payload: None,
            data: data.and_then(|json| RawValue::from_string(storable(json)).ok()),
        };
        let position = self.through + 1;
        let row = match record {
            Record::Cluster { time, event: ClusterEvent::Decided } if self.end_batch(time) => {
                return self.through;
            }
            Record::Cluster { time, event: ClusterEvent::Gap { cause } } => {
                row(position, time, Some(json!({ "cause": cause }).to_string()))
            }
            Record::Cluster { time, event: ClusterEvent::Started } => {
                row(position, time, Some(json!({ "rules": RULES }).to_string()))
            }
            Record::Cluster { time, event: ClusterEvent::Decided } => row(position, time, Some("{}".into())),
            Record::Cluster {
                time,
                event:
                    event @ (ClusterEvent::PlannerStarted {}
                    | ClusterEvent::PlanStarted { .. }
                    | ClusterEvent::PlanEnded { .. }),
            } => row(position, time, Some(content(kind, &event))),
            Record::Decision { time, target, decision } => {
                RecordRow { target: Some(target), ..row(position, time, Some(content(kind, &decision))) }
            }
            Record::Rejected(Rejection { message, cause }) => {
                let data = json!({ "subject": message.subject, "cause": cause }).to_string();
                let row = row(position, message.received, Some(data));
                RecordRow { received: Some(message.received), payload: Some(message.payload), ..row }
            }
            Record::Input(accepted) => {
                let time = accepted.time();
                let Accepted { message: Message { payload, received, .. }, target, input, .. } = accepted;
                if let Input::Metric(Sample { metric, source, value, ceiling, is_lossless }) = input {
                    let is_whole = is_lossless && accepted.stated_time.is_none_or(|stated| stated == time);
                    let payload = if is_whole { Bytes::new() } else { payload };
                    self.bytes += payload.len();
                    let decided_after = NOT_DECIDED;
                    let row = SampleRow {
                        position,
                        time,
                        received,
                        value,
                        ceiling,
                        decided_after,
                        target,
                        metric,
                        source,
                        payload,
                    };
                    self.samples.push(row);
                    self.through = position;
                    return position;
                }
                let row = row(position, time, None);
                RecordRow { received: Some(received), target: Some(target), payload: Some(payload), ..row }
            }
        };
        self.bytes += row.payload.as_ref().map_or(0, Bytes::len);
        self.bytes += row.data.as_ref().map_or(0, |data| data.get().len());
        self.records.push(row);
        self.through = position;
        position
    }

    /// Notes the batch's time on the last row, if that can hold it.
    fn end_batch(&mut self, time: Timestamp) -> bool {
        if let Some(row) = self.samples.last_mut().filter(|row| row.position == self.through)
            && row.decided_after == NOT_DECIDED
            && let Ok(micros @ 0..) = i32::try_from(time.micros() - row.received.micros())
        {
            row.decided_after = micros;
            return true;
        }
        let last =
            self.records.last_mut().filter(|row| row.position == self.through && row.decided.is_none());
        last.map(|row| row.decided = Some(time)).is_some()
    }

    pub(super) fn copy_of_samples(&self, cluster: &str) -> Vec<u8> {
        let mut out = Encoder::with_capacity(self.samples.len() * 128);
        for row in &self.samples {
            out.row(11).field(row.position.to_be_bytes()).time(row.time).time(row.received);
            out.nullable(row.value.map(f64::to_be_bytes)).field(row.decided_after.to_be_bytes());
            out.field(cluster)
                .field(&*row.target)
                .field(&*row.metric)
                .field(&*row.source)
                .field(&row.payload)
                .nullable(row.ceiling.map(f64::to_be_bytes));
        }
        out.finish()
    }

    pub(super) fn copy_of_records(&self, cluster: &str) -> Vec<u8> {
        let mut out = Encoder::with_capacity(self.records.len() * 128 + self.bytes);
        for row in &self.records {
            out.row(9).field(row.position.to_be_bytes()).time(row.time).time(row.received).time(row.decided);
            out.field(cluster).field(row.kind).nullable(row.target.as_deref()).nullable(row.payload.as_ref());
            out.jsonb(row.data.as_deref().map(RawValue::get));
        }
        out.finish()
    }
}

/// A decision's or an event's JSON without the `{"kind": …}` that serde puts around it.
fn content(kind: &str, value: &impl Serialize) -> String {
    let tagged = serde_json::to_string(value).expect("records have only text for keys");
    tagged[kind.len() + r#"{"":"#.len()..tagged.len() - 1].into()
}

/// `jsonb` refuses a zero byte, which would fail the whole batch. A subject or a script can hold one.
pub(super) fn storable(json: String) -> String {
    if !json.contains("\\u0000") {
        return json;
    }
    let pieces: Vec<String> = json.split("\\\\").map(|piece| piece.replace("\\u0000", "\u{fffd}")).collect();
    pieces.join("\\\\")
}

#[cfg(test)]
impl Rows {
    /// What a reader would get back, with no Postgres in between.
    pub(crate) fn entries(&self) -> Vec<Entry> {
        let samples = self.samples.iter().map(|row| {
            let mut out = Encoder::with_capacity(0);
            out.row(14).field(row.position.to_be_bytes()).time(row.time).time(row.received).time(None);
            out.field(row.decided_after.to_be_bytes()).nullable(row.value.map(f64::to_be_bytes));
            out.nullable(row.ceiling.map(f64::to_be_bytes)).field("");
            out.field(&*row.target).field(&*row.metric).field(&*row.source).field(&row.payload).jsonb(None);
            out
        });
        let records = self.records.iter().map(|row| {
            let mut out = Encoder::with_capacity(0);
            out.row(14).field(row.position.to_be_bytes()).time(row.time).time(row.received).time(row.decided);
            out.time(None)
                .time(None)
                .time(None)
                .field(row.kind)
                .nullable(row.target.as_deref())
                .field("")
                .field("");
            out.nullable(row.payload.as_ref()).jsonb(row.data.as_deref().map(RawValue::get));
            out
        });
        let read = |mut out: Encoder| {
            out.time(None);
            let fields = super::binary::Decoder::of(out.finish().into()).unwrap().unwrap();
            super::stored_row::StoredRow::read(fields).unwrap().0.entries().unwrap()
        };
        let mut entries: Vec<Entry> = samples.chain(records).flat_map(read).collect();
        entries.sort_by_key(|entry| entry.position);
        entries
    }
}

#[cfg(test)]
mod tests {
    use super::storable;

    #[test]
    fn only_a_true_zero_byte_is_replaced() {
        let json = serde_json::to_string("a\0 \\u0000 \\\0").unwrap();
        let read: String = serde_json::from_str(&storable(json)).unwrap();
        assert_eq!(read, "a\u{fffd} \\u0000 \\\u{fffd}");
    }
}
