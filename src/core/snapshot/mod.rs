//! Snapshots: a [`State`] as MessagePack with named fields. The snapshot at a log's horizon is the
//! only copy of what was learned from dropped samples, so every released format stays readable.
//!
//! The present format is the serialised form of [`State`], and `tests/offline/snapshot_names`
//! lists its names. A new field needs a default, and a renamed one `#[serde(rename)]`. For any
//! other change, freeze the present format beside `v1`, and raise [`FORMAT`].

mod v1;

use std::io::{Read, Write};

use super::state::State;

/// The format that [`write()`] writes.
pub const FORMAT: i32 = 2;
/// The formats that [`read`] reads.
pub const READABLE: std::ops::RangeInclusive<i32> = 1..=FORMAT;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its format is {0}, and this version reads formats 1 to {FORMAT}")]
    UnknownFormat(i32),
    #[error(transparent)]
    Decode(#[from] rmp_serde::decode::Error),
    #[error(transparent)]
    Encode(#[from] rmp_serde::encode::Error),
}

pub fn write(state: &State, out: &mut impl Write) -> Result<(), Error> {
    Ok(rmp_serde::encode::write_named(out, state)?)
}

pub fn read(format: i32, source: impl Read) -> Result<State, Error> {
    match format {
        1 => Ok(rmp_serde::from_read::<_, v1::State>(source)?.into()),
        FORMAT => Ok(rmp_serde::from_read(source)?),
        unknown => Err(Error::UnknownFormat(unknown)),
    }
}
