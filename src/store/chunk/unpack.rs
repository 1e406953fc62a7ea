//! Reading chunks back as rows, in the order of the log. No I/O.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytes::Bytes;

use super::column::Column;
use super::{CHUNK_EVENTS, template, value};
use crate::core::time::{Span, Timestamp};
use crate::store::Position;
use crate::store::binary::Decoder;
use crate::store::stored_row::StoredRow;

/// What [`Unpackers::open`] reads of the chunk `c`, as one value.
pub(crate) const CHUNK_FIELDS: &str =
    "record_send(ROW(count, positions, times, arrivals, batch_ends, sources, digits, scales,
    (SELECT body FROM evenkeel.texts t WHERE t.cluster = c.cluster AND t.id = series),
    to_json(ARRAY(SELECT (SELECT body FROM evenkeel.texts t WHERE t.cluster = c.cluster AND t.id = template)
                  FROM unnest(templates) template))::text,
    lines))";

/// Which of a chunk's events to read. The rest are passed over before their text is put together.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sieve {
    pub after: Position,
    pub through: Position,
    pub until: Timestamp,
    /// The samples up to here count as dropped.
    pub horizon: Position,
    pub samples_since: Timestamp,
    pub thin_samples: Option<Span>,
}

/// A k-way merge of the chunks that have been opened.
pub(crate) struct Unpackers {
    sieve: Sieve,
    /// Each with its next event, by that one's position.
    open: BTreeMap<Position, Box<(StoredRow, Unpacker)>>,
}

impl Unpackers {
    pub(crate) fn new(sieve: Sieve) -> Self {
        Self { sieve, open: BTreeMap::new() }
    }

    /// `head` has the chunk's first position and arrival, its earliest time, and its names.
    pub(crate) fn open(&mut self, head: StoredRow, fields: Bytes) -> Result<()> {
        let position = head.position;
        let unpacker = Unpacker::new(head, Decoder::of_record(fields)?);
        let mut unpacker =
            unpacker.with_context(|| format!("cannot read the chunk at position {position}"))?;
        let first = unpacker.next(&self.sieve)?;
        self.open.extend(first.map(|first| (first.position, (first, unpacker).into())));
        Ok(())
    }

    /// Calls `each` for the events before `limit`.
    pub(crate) fn drain_before(
        &mut self,
        limit: Position,
        mut each: impl FnMut(StoredRow) -> Result<()>,
    ) -> Result<()> {
        while let Some(first) = self.open.first_entry().filter(|first| *first.key() < limit) {
            let mut chunk = first.remove();
            let (waiting, unpacker) = &mut *chunk;
            match unpacker.next(&self.sieve)? {
                Some(next) => {
                    each(std::mem::replace(waiting, next))?;
                    self.open.insert(waiting.position, chunk);
                }
                None => each(chunk.0)?,
            }
        }
        Ok(())
    }
}

struct Unpacker {
    head: StoredRow,
    left: i32,
    /// For each source, when a thinned read next takes a sample. Empty unless the chunk is full.
    due: Vec<Timestamp>,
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
        let positions = column()?.context("it has no positions")?;
        let (times, arrivals, batch_ends) = (column()?, column()?, column()?);
        let (sources, digits, scales) = (column()?, column()?, column()?);
        let series = fields.bytes()?.map(|json| serde_json::from_slice(&json)).transpose()?;
        let (names, ceilings): (Vec<String>, Vec<Option<String>>) = series.unwrap_or_default();
        let series = names.into_iter().zip(ceilings);
        let series =
            series.map(|(name, ceiling)| Ok((name.into(), ceiling.map(|text| text.parse()).transpose()?)));
        let series: Vec<_> = series.collect::<Result<_>>()?;
        let due =
            if left as usize == CHUNK_EVENTS { vec![Timestamp::EPOCH; series.len()] } else { Vec::new() };
        let templates =
            serde_json::from_slice(&fields.bytes()?.unwrap_or_default()).context("a template is missing")?;
        let lines = fields.bytes()?.unwrap_or_default();
        Ok(Self {
            head,
            left,
            due,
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

    fn next(&mut self, sieve: &Sieve) -> Result<Option<StoredRow>> {
        while self.left > 0 {
            self.left -= 1;
            let read = self.read(sieve);
            if let Some(row) =
                read.with_context(|| format!("cannot read the chunk at position {}", self.head.position))?
            {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// Reads one event, and gives it if it passes the sieve.
    fn read(&mut self, sieve: &Sieve) -> Result<Option<StoredRow>> {
        let read = |column: &mut Option<Column>| column.as_mut().map(Column::read).transpose();
        let after =
            |(start, micros): (Timestamp, i64)| Timestamp::from_micros(start.micros().saturating_add(micros));
        let position = self.head.position.saturating_add(self.positions.read()?);
        let received = self.head.received.zip(read(&mut self.arrivals)?).map(after);
        let time = read(&mut self.times)?.map(|micros| after((self.head.time, micros)));
        let time = time.or(received).context("it has no time")?;
        let (batch_end, place) =
            (read(&mut self.batch_ends)?, read(&mut self.sources)?.map(|place| place as usize));
        let value = read(&mut self.digits)?.zip(read(&mut self.scales)?);
        let value = value.and_then(|(digits, scale)| value::join(digits, scale));
        let line_end = memchr::memchr(b'\n', &self.lines).map_or(self.lines.len(), |end| end + 1);
        let line = self.lines.split_to(line_end);

        let arrival = received.unwrap_or(time);
        let is_old_sample = place.is_some() && (position <= sieve.horizon || time < sieve.samples_since);
        if position <= sieve.after
            || position > sieve.through
            || time.max(arrival) > sieve.until
            || is_old_sample
        {
            return Ok(None);
        }
        if let Some((every, due)) = sieve.thin_samples.zip(place.and_then(|place| self.due.get_mut(place))) {
            if arrival < *due && value.is_some() {
                return Ok(None);
            }
            *due = arrival + every;
        }

        let decided = batch_end.filter(|end| *end > 0).map(|end| after((arrival, end - 1)));
        let series = place.map(|place| self.series.get(place).context("its source is missing"));
        let (source, ceiling) = series.transpose()?.cloned().unwrap_or_default();
        let text = self.text_of(&line)?;
        let (payload, data) = if received.is_some() { (text, Bytes::new()) } else { (Bytes::new(), text) };
        Ok(Some(StoredRow {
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
        }))
    }

    fn text_of(&self, line: &[u8]) -> Result<Bytes> {
        if line.is_empty() {
            return Ok(Bytes::new());
        }
        let mut words = str::from_utf8(line)?.trim_end_matches('\n').split(' ');
        let Some(place) = words.next().unwrap_or_default().parse::<usize>()?.checked_sub(1) else {
            return Ok(Bytes::new());
        };
        Ok(template::fill_in(self.templates.get(place).context("its template is missing")?, words)?.into())
    }
}
