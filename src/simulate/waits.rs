//! How long work waited. A queue's items flow, so waits come as ranges and not one by one.

use serde::Serialize;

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
pub struct Waits {
    /// Only work that waited at all.
    spreads: Vec<Spread>,
    amount: f64,
}

impl Waits {
    pub fn add(&mut self, amount: f64, first: f64, last: f64) {
        self.amount += amount;
        if amount > 0.0 && first.max(last) > 0.0 {
            self.spreads.push(Spread { amount, least: first.min(last), most: first.max(last) });
        }
    }

    pub fn summary(&self) -> Wait {
        if self.spreads.is_empty() {
            return Wait::default();
        }
        let total: f64 =
            self.spreads.iter().map(|spread| spread.amount * (spread.least + spread.most) / 2.0).sum();
        let max = self.spreads.iter().map(|spread| spread.most).fold(0.0, f64::max);
        let (mut low, mut high) = (0.0, max);
        for _ in 0..48 {
            let middle = (low + high) / 2.0;
            *if self.longer_than(middle) > 0.05 * self.amount { &mut low } else { &mut high } = middle;
        }
        let to_millis = |seconds: f64| (seconds * 1e3).round() / 1e3;
        Wait { mean: to_millis(total / self.amount), p95: to_millis(high), max: to_millis(max) }
    }

    fn longer_than(&self, wait: f64) -> f64 {
        let beyond = self.spreads.iter().filter(|spread| spread.most > wait);
        beyond
            .map(|spread| spread.amount * ((spread.most - wait) / (spread.most - spread.least)).min(1.0))
            .sum()
    }
}
