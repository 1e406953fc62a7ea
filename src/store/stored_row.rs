//! An event as it is read back, from a row or from a chunk, and the record that it stands for.

use anyhow::{Context, anyhow};
use bytes::Bytes;
use compact_str::{CompactString, format_compact};
use serde::{Deserialize, Serialize};

use super::binary::Decoder;
use super::rows::NOT_DECIDED;
use super::{Entry, Position};
use crate::core::input::{Accepted, Input, KINDS, Message, Rejection, Sample};
use crate::core::name::Text;
use crate::core::record::{ClusterEvent, Record};
use crate::core::time::Timestamp;

/// What [`StoredRow::read`] reads, from each table.
pub(crate) const SAMPLE_COLUMNS: &str = "position, time, received, NULL::timestamptz, decided_after, value, ceiling, \
     NULL::text COLLATE \"C\", target, metric, source, payload, NULL::jsonb, NULL::bytea";
pub(crate) const RECORD_COLUMNS: &str = "position, time, received, decided, NULL::integer, NULL::float8, NULL::float8, \
     kind, target, NULL::text COLLATE \"C\", NULL::text COLLATE \"C\", payload, data, NULL::bytea";
/// The same for a chunk, but for the last column.
pub(crate) const CHUNK_COLUMNS: &str = "position, earliest, received, NULL::timestamptz, NULL::integer, NULL::float8, \
     NULL::float8, kind, target, metric, NULL::text COLLATE \"C\", NULL::bytea, NULL::jsonb";

/// Text that is absent is empty.
#[derive(Clone, Debug)]
pub(crate) struct StoredRow {
    pub position: Position,
    pub time: Timestamp,
    pub received: Option<Timestamp>,
    /// The time of the batch that it ended.
    pub decided: Option<Timestamp>,
    pub value: Option<f64>,
    pub ceiling: Option<f64>,
    pub kind: Bytes,
    pub target: Bytes,
    pub metric: Bytes,
    pub source: Bytes,
    pub payload: Bytes,
    pub data: Bytes,
}

impl StoredRow {
    /// For a chunk, it also gives the packed columns.
    pub(crate) fn read(mut fields: Decoder) -> anyhow::Result<(Self, Option<Bytes>)> {
        let position = fields.fixed()?.map_or(0, i64::from_be_bytes);
        let (time, received, decided) = (fields.time()?.unwrap_or_default(), fields.time()?, fields.time()?);
        let decided_after = fields.fixed()?.map(i32::from_be_bytes).filter(|micros| *micros != NOT_DECIDED);
        let after_arrival = |(received, micros): (Timestamp, i32)| {
            Timestamp::from_micros(received.micros() + i64::from(micros))
        };
        let decided = decided.or(received.zip(decided_after).map(after_arrival));
        let (value, ceiling) =
            (fields.fixed()?.map(f64::from_be_bytes), fields.fixed()?.map(f64::from_be_bytes));
        let mut next = || fields.bytes().map(Option::unwrap_or_default);
        let (kind, target, metric, source, payload, data) =
            (next()?, next()?, next()?, next()?, next()?, next()?);
        // Past the version byte of a `jsonb`.
        let data = data.slice(data.len().min(1)..);
        let row = Self {
            position,
            time,
            received,
            decided,
            value,
            ceiling,
            kind,
            target,
            metric,
            source,
            payload,
            data,
        };
        Ok((row, fields.bytes()?))
    }

    pub(crate) fn kind(&self) -> anyhow::Result<&str> {
        Ok(if self.kind.is_empty() { "metric" } else { str::from_utf8(&self.kind)? })
    }

    /// Its record, and then the end of the batch if it was the last.
    pub(crate) fn entries(self) -> anyhow::Result<impl Iterator<Item = Entry>> {
        let position = self.position;
        let record = self.record().with_context(|| format!("cannot read the log at position {position}"))?;
        let end = self.decided.map(|time| Record::Cluster { time, event: ClusterEvent::Decided });
        Ok(std::iter::once(record).chain(end).map(move |record| Entry { position, record }))
    }

    fn record(&self) -> anyhow::Result<Record> {
        let (kind, target, data) = (self.kind()?, str::from_utf8(&self.target)?, &*self.data);
        let (time, received) = (self.time, self.received.unwrap_or_default());
        let message = |subject: CompactString| Message::new(subject, self.payload.clone(), received);
        // A later version may be stricter than the one that took it in.
        let input = |subject| message(subject).parse().map_or_else(Record::Rejected, Record::Input);
        let tagged = || [b"{\"", kind.as_bytes(), b"\":", data, b"}"].concat();
        Ok(match kind {
            "metric" => {
                let (metric, source) = (str::from_utf8(&self.metric)?, str::from_utf8(&self.source)?);
                let subject = format_compact!("metric.{target}.{metric}");
                if !self.payload.is_empty() {
                    return Ok(input(subject));
                }
                let (metric, source, value, ceiling) =
                    (parsed(metric)?, parsed(source)?, self.value, self.ceiling);
                let sample = Sample { metric, source, value, ceiling, is_lossless: true };
                let stated_time = (time != received).then_some(time);
                let message = Message::new(subject, sample_payload(&sample, stated_time), received);
                let input = Input::Metric(sample);
                Record::Input(Accepted {
                    message,
                    target: parsed(target)?,
                    input,
                    id: None,
                    stated_time,
                    authorship: None,
                })
            }
            _ if KINDS.contains(&kind) => input(format_compact!("{kind}.{target}")),
            "batch" => Record::Cluster { time, event: ClusterEvent::Decided },
            "started" => Record::Cluster { time, event: ClusterEvent::Started },
            "gap" => Record::Cluster {
                time,
                event: ClusterEvent::Gap { cause: serde_json::from_slice::<Note>(data)?.cause },
            },
            "planner.started" | "plan.started" | "plan.ended" => {
                Record::Cluster { time, event: serde_json::from_slice(&tagged())? }
            }
            "rejected" => {
                let Note { subject, cause } = serde_json::from_slice(data)?;
                Record::Rejected(Rejection { message: message(subject), cause })
            }
            _ => Record::Decision {
                time,
                target: parsed(target)?,
                decision: serde_json::from_slice(&tagged())?,
            },
        })
    }
}

#[derive(Deserialize)]
struct Note {
    #[serde(default)]
    subject: CompactString,
    cause: String,
}

fn parsed<T: std::str::FromStr<Err = String>>(text: &str) -> anyhow::Result<T> {
    text.parse().map_err(|cause: String| anyhow!(cause))
}

/// A payload that means what the one that was not kept did.
fn sample_payload(sample: &Sample, time: Option<Timestamp>) -> Vec<u8> {
    #[serde_with::skip_serializing_none]
    #[derive(Serialize)]
    struct Fields<'a> {
        value: Option<f64>,
        source: Option<&'a Text>,
        ceiling: Option<f64>,
        time: Option<Timestamp>,
    }
    let written = match (Some(&sample.source).filter(|source| !source.is_empty()), sample.ceiling, time) {
        (None, None, None) => serde_json::to_vec(&sample.value),
        (source, ceiling, time) => serde_json::to_vec(&Fields { value: sample.value, source, ceiling, time }),
    };
    written.unwrap_or_default()
}
