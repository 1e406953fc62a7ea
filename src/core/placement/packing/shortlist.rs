//! Which kinds of node to try filling, where there are too many to fill one of each for every choice.

use itertools::Itertools;

use super::{Item, Kind};
use crate::core::placement::space::{self, Amounts};

/// Up to this many kinds are all tried.
const KINDS: usize = 12;

pub(super) struct Shortlist {
    /// By kind: what it would cost to hold, perfectly divided, a unit of value of the items that it can.
    bulk_prices: Vec<f64>,
}

impl Shortlist {
    pub(super) fn new(items: &[Item], kinds: &[Kind]) -> Self {
        let price = |(at, kind): (usize, &Kind)| {
            let (mut total, mut value) = (Amounts::from_elem(0.0, kind.room.len()), f64::MIN_POSITIVE);
            for item in items.iter().filter(|item| item.kinds >> at & 1 == 1) {
                space::add(&mut total, &item.amounts, item.count.into());
                value += item.value * f64::from(item.count);
            }
            kind.cost * space::share(&total, &kind.room) / value
        };
        Self {
            bulk_prices: kinds.iter().enumerate().take_while(|_| kinds.len() > KINDS).map(price).collect(),
        }
    }

    /// In their own order. Half are the best for all the items, a quarter the best for many of `seed`,
    /// and a quarter the cheapest, which suit the last few items.
    pub(super) fn among(&self, open: Vec<usize>, seed: &Item, kinds: &[Kind]) -> Vec<usize> {
        if open.len() <= KINDS {
            return open;
        }
        let best = |count: usize, price: &dyn Fn(usize) -> f64| {
            open.iter().copied().k_smallest_by_key(count, |at| (price(*at).to_bits(), *at)).collect_vec()
        };
        let each =
            |at: usize| space::copies(&seed.amounts, &kinds[at].room).min(seed.exclusions.most_alone());
        let lists = [
            best(KINDS / 2, &|at| self.bulk_prices[at]),
            best(KINDS / 4, &|at| kinds[at].cost / f64::from(each(at))),
            best(KINDS / 4, &|at| kinds[at].cost),
        ];
        lists.into_iter().flatten().sorted_unstable().dedup().collect()
    }
}
