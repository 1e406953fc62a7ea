//! Postgres's binary `COPY` format, which sqlx carries but neither writes nor reads.

use anyhow::Context;
use bytes::{Buf, BufMut, Bytes};
use uuid::Uuid;

use crate::core::time::Timestamp;

/// The signature, no flags and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// Stands for the count of fields after the last row.
const END: i16 = -1;
const NULL: i32 = -1;
/// Postgres counts microseconds from the year 2000.
const EPOCH_MICROS: i64 = 946_684_800_000_000;

const UUID_TYPE: i32 = 2950;

pub(crate) struct Encoder(Vec<u8>);

impl Encoder {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        let mut buffer = Vec::with_capacity(bytes);
        buffer.extend_from_slice(HEADER);
        Self(buffer)
    }

    pub(crate) fn row(&mut self, fields: i16) -> &mut Self {
        self.0.put_i16(fields);
        self
    }

    pub(crate) fn field(&mut self, value: impl AsRef<[u8]>) -> &mut Self {
        self.0.put_i32(value.as_ref().len() as i32);
        self.0.extend_from_slice(value.as_ref());
        self
    }

    pub(crate) fn nullable(&mut self, value: Option<impl AsRef<[u8]>>) -> &mut Self {
        match value {
            Some(value) => return self.field(value),
            None => self.0.put_i32(NULL),
        }
        self
    }

    pub(crate) fn time(&mut self, time: impl Into<Option<Timestamp>>) -> &mut Self {
        self.nullable(time.into().map(|time| (time.micros() - EPOCH_MICROS).to_be_bytes()))
    }

    /// A `jsonb` is a version byte and then the text.
    pub(crate) fn jsonb(&mut self, json: Option<&str>) -> &mut Self {
        self.nullable(json.map(|json| [&[1], json.as_bytes()].concat()))
    }

    /// An array has its dimensions, whether it holds NULLs, its type, and its length and first index.
    pub(crate) fn uuids<'a>(&mut self, ids: Option<impl ExactSizeIterator<Item = &'a Uuid>>) -> &mut Self {
        self.nullable(ids.map(|ids| {
            let mut array = Self([1, 0, UUID_TYPE, ids.len() as i32, 1].map(i32::to_be_bytes).concat());
            ids.for_each(|id| _ = array.field(id));
            array.0
        }))
    }

    pub(crate) fn finish(mut self) -> Vec<u8> {
        self.0.put_i16(END);
        self.0
    }
}

/// The fields of one row, in order.
pub(crate) struct Decoder(Bytes);

impl Decoder {
    /// Postgres sends a row a message, with the header before the first. `None` is the end.
    pub(crate) fn of(mut message: Bytes) -> anyhow::Result<Option<Self>> {
        if message.starts_with(HEADER) {
            message.advance(HEADER.len());
        }
        Ok((message.try_get_i16()? != END).then_some(Self(message)))
    }

    /// The fields of what `record_send` gives. They are laid out as in a row, each after its type.
    pub(crate) fn of_record(mut record: Bytes) -> anyhow::Result<Self> {
        let mut row = Encoder(Vec::with_capacity(record.len()));
        for _ in 0..record.try_get_i32()? {
            record.try_get_i32()?;
            let mut field = Self(record);
            row.nullable(field.bytes()?);
            record = field.0;
        }
        Ok(Self(row.0.into()))
    }

    pub(crate) fn bytes(&mut self) -> anyhow::Result<Option<Bytes>> {
        let Ok(length) = usize::try_from(self.0.try_get_i32()?) else { return Ok(None) };
        anyhow::ensure!(length <= self.0.len(), "a row is cut short");
        Ok(Some(self.0.split_to(length)))
    }

    pub(crate) fn fixed<const N: usize>(&mut self) -> anyhow::Result<Option<[u8; N]>> {
        if self.0.try_get_i32()? == NULL {
            return Ok(None);
        }
        let mut value = [0; N];
        self.0.try_copy_to_slice(&mut value).ok().context("a row is cut short")?;
        Ok(Some(value))
    }

    pub(crate) fn time(&mut self) -> anyhow::Result<Option<Timestamp>> {
        let micros = self.fixed()?.map(i64::from_be_bytes);
        Ok(micros.map(|micros| Timestamp::from_micros(micros.saturating_add(EPOCH_MICROS))))
    }
}
