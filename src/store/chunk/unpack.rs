//! Reading chunks back as rows, in the order of the log. No I/O.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytes::Bytes;

use super::column::Column;
use super::{template, value};
use crate::core::time::Timestamp;
use crate::store::Position;
use crate::store::binary::Decoder;
use crate::store::stored_row::StoredRow;

/// What [`Unpackers::open`] reads of the chunk `c`, as one value.
pub const CHUNK_FIELDS: &str =
    "record_send(ROW(count, positions, times, arrivals, batch_ends, sources, digits, scales,
    (SELECT body FROM evenkeel.texts t WHERE t.cluster = c.cluster AND t.id = series),
    to_json(ARRAY(SELECT (SELECT body FROM evenkeel.texts t WHERE t.cluster = c.cluster AND t.id = template)
                  FROM unnest(templates) template))::text,
    lines))";

/// A k-way merge of the chunks that have been opened, by the position of each one's next event.
#[derive(Default)]
pub struct Unpackers(BTreeMap<Position, Box<Unpacker>>);

impl Unpackers {
    /// `head` has the chunk's first position and arrival, its earliest time, and its names.
    pub fn open(&mut self, head: StoredRow, fields: Bytes) -> Result<()> {
        let position = head.position;
        let unpacker = Unpacker::new(head, Decoder::of_record(fields)?);
        self.0.insert(
            position,
            unpacker.with_context(|| format!("cannot read the chunk at position {position}"))?.into(),
        );
        Ok(())
    }

    /// Calls `each` for the events before `limit`.
    pub fn drain_before(
        &mut self,
        limit: Position,
        mut each: impl FnMut(StoredRow) -> Result<()>,
    ) -> Result<()> {
        while let Some(first) = self.0.first_entry().filter(|first| *first.key() < limit) {
            let (position, mut unpacker) = first.remove_entry();
            let read = unpacker
                .read(position)
                .with_context(|| format!("cannot read the log at position {position}"));
            let (row, next) = read?;
            each(row)?;
            self.0.extend(next.map(|next| (next, unpacker)));
        }
        Ok(())
    }
}

struct Unpacker {
    head: StoredRow,
    left: i32,
    positions: Column,
    times: Option<Column>,
    arrivals: Option<Column>,
    batch_ends: Option<Column>,
    sources: Option<Column>,
    digits: Option<Column>,
    scales: Option<Column>,
    series: Vec<(Bytes, Option<f64>)>,
    templates: Vec<String>,
    lines: Bytes,
}

impl Unpacker {
    fn new(mut head: StoredRow, mut fields: Decoder) -> Result<Self> {
        // A slice would keep the whole of the connection's buffer.
        for field in [&mut head.kind, &mut head.target, &mut head.metric] {
            *field = Bytes::copy_from_slice(field);
        }
        let left = fields.fixed()?.map_or(0, i32::from_be_bytes);
        let mut column = || fields.bytes()?.map(Column::new).transpose();
        let mut positions = column()?.context("it has no positions")?;
        positions.read()?;
        let (times, arrivals, batch_ends) = (column()?, column()?, column()?);
        let (sources, digits, scales) = (column()?, column()?, column()?);
        let series = fields.bytes()?.map(|json| serde_json::from_slice(&json)).transpose()?;
        let (names, ceilings): (Vec<String>, Vec<Option<String>>) = series.unwrap_or_default();
        let series = names.into_iter().zip(ceilings);
        let series =
            series.map(|(name, ceiling)| Ok((name.into(), ceiling.map(|text| text.parse()).transpose()?)));
        let series = series.collect::<Result<_>>()?;
        let templates =
            serde_json::from_slice(&fields.bytes()?.unwrap_or_default()).context("a template is missing")?;
        let lines = fields.bytes()?.unwrap_or_default();
        Ok(Self {
            head,
            left,
            positions,
            times,
            arrivals,
            batch_ends,
            sources,
            digits,
            scales,
            series,
            templates,
            lines,
        })
    }

    /// The event at `position`, and the position of the next.
    fn read(&mut self, position: Position) -> Result<(StoredRow, Option<Position>)> {
        let read = |column: &mut Option<Column>| column.as_mut().map(Column::read).transpose();
        let after =
            |(start, micros): (Timestamp, i64)| Timestamp::from_micros(start.micros().saturating_add(micros));
        let received = self.head.received.zip(read(&mut self.arrivals)?).map(after);
        let time = read(&mut self.times)?.map(|micros| after((self.head.time, micros)));
        let time = time.or(received).context("it has no time")?;
        let batch_end = read(&mut self.batch_ends)?.filter(|end| *end > 0);
        let decided = batch_end.map(|end| after((received.unwrap_or(time), end - 1)));
        let value = read(&mut self.digits)?.zip(read(&mut self.scales)?);
        let value = value.and_then(|(digits, scale)| value::join(digits, scale));
        let series = read(&mut self.sources)?
            .map(|place| self.series.get(place as usize).context("its source is missing"));
        let (source, ceiling) = series.transpose()?.cloned().unwrap_or_default();
        let text = self.next_text()?;
        let (payload, data) = if received.is_some() { (text, Bytes::new()) } else { (Bytes::new(), text) };

        self.left -= 1;
        let next = (self.left > 0).then(|| self.positions.read()).transpose()?;
        let row = StoredRow {
            position,
            time,
            received,
            decided,
            value,
            ceiling,
            source,
            payload,
            data,
            ..self.head.clone()
        };
        Ok((row, next.map(|offset| self.head.position.saturating_add(offset))))
    }

    fn next_text(&mut self) -> Result<Bytes> {
        if self.lines.is_empty() {
            return Ok(Bytes::new());
        }
        let line =
            self.lines.split_to(memchr::memchr(b'\n', &self.lines).map_or(self.lines.len(), |end| end + 1));
        let mut words = str::from_utf8(&line)?.trim_end_matches('\n').split(' ');
        let Some(place) = words.next().unwrap_or_default().parse::<usize>()?.checked_sub(1) else {
            return Ok(Bytes::new());
        };
        Ok(template::fill_in(self.templates.get(place).context("its template is missing")?, words)?.into())
    }
}
