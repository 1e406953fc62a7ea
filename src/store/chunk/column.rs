//! A column of integers as LEB128 varints: delta coding or frame of reference, whichever is
//! shorter, in units of the greatest common divisor, with run-length encoding.
//!
//! Numbers must lie within ±2^60, so that a step fits a Postgres `bigint`.

use anyhow::{Context, Result};
use bytes::{Buf, Bytes};
use itertools::Itertools;

/// In place of a step: the last one is repeated, as many times as the next varint says.
const RUN: u64 = 0;

pub(crate) fn encode(numbers: &[i64]) -> Vec<u8> {
    let first = numbers.first().copied().unwrap_or_default();
    let least = numbers.iter().copied().min().unwrap_or_default();
    let unit = numbers.iter().fold(0, |unit, number| gcd(unit, number - least)).max(1);
    let deltas = [&first].into_iter().chain(numbers).tuple_windows().map(|(a, b)| zigzag((b - a) / unit));
    let deltas = write([1, unit.unsigned_abs(), zigzag(first)], deltas);
    let offsets = numbers.iter().map(|number| ((number - least) / unit).unsigned_abs());
    let offsets = write([0, unit.unsigned_abs(), zigzag(least)], offsets);
    if deltas.len() < offsets.len() { deltas } else { offsets }
}

fn write(header: [u64; 3], steps: impl Iterator<Item = u64>) -> Vec<u8> {
    let mut out = Vec::new();
    let mut put = |mut number: u64| {
        while number > 0x7f {
            out.push(number as u8 | 0x80);
            number >>= 7;
        }
        out.push(number as u8);
    };
    header.into_iter().for_each(&mut put);
    for (count, step) in steps.dedup_with_count() {
        put(step + 1);
        match count {
            1 => {}
            2 => put(step + 1),
            _ => [RUN, count as u64 - 1].into_iter().for_each(&mut put),
        }
    }
    out
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)).cast_unsigned()
}

fn unzigzag(number: u64) -> i64 {
    (number >> 1).cast_signed() ^ -(number & 1).cast_signed()
}

/// Reads a column a number at a time.
#[derive(Debug)]
pub(crate) struct Column {
    bytes: Bytes,
    is_delta: bool,
    unit: i64,
    base: i64,
    step: u64,
    repeats: u64,
}

impl Column {
    pub(crate) fn new(mut bytes: Bytes) -> Result<Self> {
        let (is_delta, unit, base) = (varint(&mut bytes)?, varint(&mut bytes)?, varint(&mut bytes)?);
        Ok(Self {
            bytes,
            is_delta: is_delta == 1,
            unit: unit.cast_signed(),
            base: unzigzag(base),
            step: 0,
            repeats: 0,
        })
    }

    pub(crate) fn read(&mut self) -> Result<i64> {
        if self.repeats == 0 {
            match varint(&mut self.bytes)? {
                RUN => self.repeats = varint(&mut self.bytes)?,
                step => self.step = step - 1,
            }
        }
        self.repeats = self.repeats.saturating_sub(1);
        let step = if self.is_delta { unzigzag(self.step) } else { self.step.cast_signed() };
        let number = self.base.wrapping_add(step.wrapping_mul(self.unit));
        if self.is_delta {
            self.base = number;
        }
        Ok(number)
    }
}

fn varint(bytes: &mut Bytes) -> Result<u64> {
    let length = 1 + bytes.iter().position(|byte| *byte < 0x80).context("a column is cut short")?;
    let number = bytes[..length].iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f));
    bytes.advance(length);
    Ok(number)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_numbers_come_back(runs in prop::collection::vec((-(1_i64 << 50)..1 << 50, 0..50_u32, -3..3_i64, 1..6_i64), 1..20)) {
            let run = |(start, shift, step, count): (i64, u32, i64, i64)| (0..count).map(move |n| ((start >> shift) + n * step) * 1000);
            let numbers: Vec<i64> = runs.into_iter().flat_map(run).collect();
            let mut column = Column::new(encode(&numbers).into()).unwrap();
            prop_assert_eq!(numbers.iter().map(|_| column.read().unwrap()).collect::<Vec<_>>(), numbers);
            prop_assert!(column.read().is_err());
        }
    }
}
