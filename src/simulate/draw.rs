//! Chance that is the same on every run and machine, so that all controllers meet the same luck.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The bits of a float's fraction.
const BITS: u32 = f64::MANTISSA_DIGITS;

/// A number in `0..1` that depends only on its arguments.
pub(crate) fn uniform(seed: u64, index: u64) -> f64 {
    (xxh3_64_with_seed(&index.to_le_bytes(), seed) >> (u64::BITS - BITS)) as f64 / (1_u64 << BITS) as f64
}
