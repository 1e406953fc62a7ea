//! Chunks: the events of one target and kind, packed by column with nothing lost. This is a stored
//! format. `migrations/V4` describes its columns, and `migrations/V5` reads it in SQL.

mod column;
mod pack;
mod template;
mod unpack;
mod value;

pub(super) use self::pack::{Packed, Packer};
pub(super) use self::unpack::{CHUNK_FIELDS, Sieve, Unpackers};

/// A query that wants one event unpacks its whole chunk, so chunks stay modest.
const CHUNK_EVENTS: usize = 4096;
