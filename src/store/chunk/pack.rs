//! Turning a stretch of the log's rows into chunks. No I/O.

use std::fmt::Write;

use anyhow::{Result, ensure};
use bytes::Bytes;
use compact_str::CompactString;
use foldhash::HashMap;
use indexmap::IndexSet;
use itertools::Itertools;
use uuid::Uuid;

use super::template::{self, Varying};
use super::{CHUNK_EVENTS, column, value};
use crate::core::time::Timestamp;
use crate::store::Position;
use crate::store::binary::Encoder;
use crate::store::stored_row::StoredRow;

const CHUNK_TEXT_BYTES: usize = 1 << 20;
/// Postgres's compression looks 4 KiB back, so it finds what a shorter one shares with the one
/// before it, whether or not a task has changed. A longer one is stored once for as long as none does.
const SHORT_INVENTORY_BYTES: usize = 4 << 10;
/// These stay rows: they are few, and people look them up by position. A rejection may not be text.
const NEVER_PACKED: [&str; 6] = ["scaling.commanded", "override", "rename", "rejected", "started", "gap"];

/// What to write in place of the rows.
pub(crate) struct Packed {
    /// For a binary `COPY` into `evenkeel.chunks`.
    pub chunks: Vec<u8>,
    pub texts: HashMap<String, Uuid>,
    pub events: u64,
    /// The rows that are in no chunk.
    pub kept: Vec<Position>,
}

pub(crate) struct Packer {
    cluster: String,
    /// By kind, target and metric.
    open: HashMap<[CompactString; 3], Draft>,
    /// Each target's last hold so far. It stays a row unless a decision follows, so that the last
    /// decision of a target is never in a chunk.
    last_holds: HashMap<CompactString, StoredRow>,
    chunks: Encoder,
    texts: Texts,
    text_bytes: usize,
    events: u64,
    kept: Vec<Position>,
}

#[derive(Default)]
struct Texts(HashMap<String, Uuid>);

impl Texts {
    fn id(&mut self, body: String) -> Uuid {
        *self.0.entry(body).or_insert_with_key(|body| Uuid::new_v5(&Uuid::nil(), body.as_bytes()))
    }
}

#[derive(Default)]
struct Draft {
    events: Vec<Event>,
    /// Sources, each with the bits of its ceiling.
    series: IndexSet<(CompactString, Option<u64>)>,
    templates: IndexSet<Uuid>,
    /// A line for each event. Most samples have no text, and theirs is `0`.
    lines: String,
}

struct Event {
    position: Position,
    time: Timestamp,
    received: Option<Timestamp>,
    batch_end: i64,
    value: Option<f64>,
    series: usize,
}

impl Packer {
    pub(crate) fn new(cluster: &str) -> Self {
        let (open, last_holds, texts, text_bytes, events, kept) = Default::default();
        let (cluster, chunks) = (cluster.into(), Encoder::with_capacity(0));
        Self { cluster, open, last_holds, chunks, texts, text_bytes, events, kept }
    }

    /// Of the templates and lines that it holds.
    pub(crate) fn text_bytes(&self) -> usize {
        self.text_bytes
    }

    /// Takes the next row of the log.
    pub(crate) fn add(&mut self, mut row: StoredRow) -> Result<()> {
        let (kind, target) = (row.kind()?, CompactString::from_utf8(&row.target)?);
        let (is_hold, stays) = (kind == "scaling.held", NEVER_PACKED.contains(&kind));
        if (is_hold || kind == "scaling.commanded")
            && let Some(earlier) = self.last_holds.remove(&target)
        {
            self.pack(&earlier)?;
        }
        if stays {
            self.kept.push(row.position);
        } else if is_hold {
            // A slice would keep the whole of the connection's buffer.
            for field in [&mut row.kind, &mut row.target, &mut row.data] {
                *field = Bytes::copy_from_slice(field);
            }
            self.last_holds.insert(target, row);
        } else {
            self.pack(&row)?;
        }
        Ok(())
    }

    fn pack(&mut self, row: &StoredRow) -> Result<()> {
        let StoredRow { position, time, received, value, .. } = *row;
        let batch_end =
            row.decided.map_or(0, |decided| decided.micros() - received.unwrap_or(time).micros() + 1);
        let (text, unused) =
            if received.is_some() { (&row.payload, &row.data) } else { (&row.data, &row.payload) };
        let is_usual =
            unused.is_empty() && (batch_end > 0 || row.decided.is_none()) && value.is_none_or(f64::is_finite);
        if !is_usual {
            ensure!(
                row.metric.is_empty(),
                "the sample at position {position} is not one that evenkeel wrote"
            );
            self.kept.push(position);
            return Ok(());
        }

        let key = [
            row.kind()?.into(),
            CompactString::from_utf8(&row.target)?,
            CompactString::from_utf8(&row.metric)?,
        ];
        let draft = self.open.entry(key.clone()).or_default();
        let source = (CompactString::from_utf8(&row.source)?, row.ceiling.map(f64::to_bits));
        let series = draft.series.insert_full(source).0;
        draft.events.push(Event { position, time, received, batch_end, value, series });
        if text.is_empty() {
            draft.lines.push_str("0\n");
        } else {
            let is_long_repeat =
                key[0] == "policy" || key[0] == "inventory" && text.len() > SHORT_INVENTORY_BYTES;
            let varying = if is_long_repeat { Varying::Stamps } else { Varying::WithDigits };
            let mut words = String::new();
            let template = template::split(str::from_utf8(text)?, varying, &mut words);
            self.text_bytes +=
                words.len() + if self.texts.0.contains_key(&template) { 0 } else { template.len() };
            let number = draft.templates.insert_full(self.texts.id(template)).0 + 1;
            writeln!(draft.lines, "{number}{words}")?;
        }
        self.events += 1;
        if draft.events.len() == CHUNK_EVENTS || draft.lines.len() > CHUNK_TEXT_BYTES {
            let full = self.open.remove(&key).unwrap_or_default();
            self.write(&key, &full);
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Packed {
        let open = std::mem::take(&mut self.open);
        for (key, draft) in open.iter().sorted_by_key(|(_, draft)| draft.events[0].position) {
            self.write(key, draft);
        }
        self.kept.extend(self.last_holds.values().map(|hold| hold.position));
        Packed { chunks: self.chunks.finish(), texts: self.texts.0, events: self.events, kept: self.kept }
    }

    /// One row of `evenkeel.chunks`, in the order of its columns.
    fn write(&mut self, [kind, target, metric]: &[CompactString; 3], draft: &Draft) {
        let events = &draft.events;
        let (Some(first), Some(last)) = (events.first(), events.last()) else { return };
        let times = events.iter().map(|event| event.time);
        let (earliest, latest) = times.minmax().into_option().unwrap_or_default();
        let column = |of: &dyn Fn(&Event) -> i64| column::encode(&events.iter().map(of).collect_vec());
        let has_own_times = events.iter().any(|event| Some(event.time) != event.received);
        let is_sample = !metric.is_empty();

        // Sorted, so that the next chunk and the other metrics are likely to have the same list.
        let series = draft.series.iter().sorted().collect_vec();
        let places =
            draft.series.iter().map(|one| series.partition_point(|other| *other < one) as i64).collect_vec();
        let ceilings = series.iter().map(|(_, bits)| bits.map(|bits| format!("{:?}", f64::from_bits(bits))));
        let series =
            serde_json::json!([series.iter().map(|(name, _)| name).collect_vec(), ceilings.collect_vec()]);
        let series = is_sample.then(|| self.texts.id(series.to_string()));
        let (digits, scales) = value::split(events.iter().map(|event| event.value));
        let has_text = !draft.templates.is_empty();

        let out = self.chunks.row(20);
        out.field(first.position.to_be_bytes()).field(last.position.to_be_bytes());
        out.time(earliest).time(latest).time(first.received);
        out.field((events.len() as i32).to_be_bytes()).nullable(series);
        out.field(&self.cluster).field(kind).nullable(Some(target).filter(|target| !target.is_empty()));
        out.nullable(is_sample.then_some(metric));
        out.field(column(&|event| event.position - first.position));
        out.nullable(has_own_times.then(|| column(&|event| event.time.micros() - earliest.micros())));
        out.nullable(
            first
                .received
                .map(|start| column(&|event| event.received.unwrap_or(start).micros() - start.micros())),
        );
        out.nullable(
            events.iter().any(|event| event.batch_end > 0).then(|| column(&|event| event.batch_end)),
        );
        out.nullable(is_sample.then(|| column(&|event| places[event.series])));
        out.nullable(is_sample.then(|| column::encode(&digits)))
            .nullable(is_sample.then(|| column::encode(&scales)));
        out.uuids(has_text.then_some(draft.templates.iter()));
        out.nullable(has_text.then(|| draft.lines.trim_end_matches('\n')));
    }
}
