//! How long work waited. A queue's items flow, so waits come as ranges and not one by one.

use std::ops::Range;

use serde::Serialize;

use super::period::PARTS;

/// In seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Wait {
    pub mean: f64,
    pub p95: f64,
    pub max: f64,
}

/// An amount of work whose waits are spread evenly from `least` to `most`.
#[derive(Debug)]
struct Spread {
    amount: f64,
    least: f64,
    most: f64,
}

#[derive(Debug, Default)]
pub(crate) struct Waits {
    /// Only work that waited at all, by the part of the period that it came in.
    spreads: [Vec<Spread>; PARTS],
    amounts: [f64; PARTS],
}

impl Waits {
    pub(crate) fn add(&mut self, part: usize, amount: f64, first: f64, last: f64) {
        self.amounts[part] += amount;
        if amount > 0.0 && first.max(last) > 0.0 {
            self.spreads[part].push(Spread { amount, least: first.min(last), most: first.max(last) });
        }
    }

    pub(crate) fn summary(&self, parts: Range<usize>) -> Wait {
        let (amount, spreads) =
            (self.amounts[parts.clone()].iter().sum::<f64>(), self.spreads[parts].iter().flatten());
        let Some(max) = spreads.clone().map(|spread| spread.most).reduce(f64::max) else {
            return Wait::default();
        };
        let total: f64 =
            spreads.clone().map(|spread| spread.amount * (spread.least + spread.most) / 2.0).sum();
        let (mut low, mut high) = (0.0, max);
        for _ in 0..48 {
            let middle = (low + high) / 2.0;
            let longer: f64 = spreads.clone().map(|spread| spread.longer_than(middle)).sum();
            *if longer > 0.05 * amount { &mut low } else { &mut high } = middle;
        }
        let to_millis = |seconds: f64| (seconds * 1e3).round() / 1e3;
        Wait { mean: to_millis(total / amount), p95: to_millis(high), max: to_millis(max) }
    }
}

impl Spread {
    fn longer_than(&self, wait: f64) -> f64 {
        if self.most > wait {
            self.amount * ((self.most - wait) / (self.most - self.least)).min(1.0)
        } else {
            0.0
        }
    }
}
