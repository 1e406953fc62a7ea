//! What each resource is worth, given what nodes cost and what is asked for.
//!
//! The cheapest nodes for a demand, were they sold in fractions, are a linear program. Its dual gives
//! the prices: the highest at which no node's resources are worth more than the node costs.

use itertools::Itertools;

use super::pool_view::PoolView;
use crate::core::number::DUST;
use crate::core::placement::GroupSet;
use crate::core::placement::space::Amounts;

/// The simplex method takes a few for each resource that is scarce. Any step gives valid prices.
const MOST_PIVOTS: usize = 64;

/// One for each resource. A resource that comes free with the others has none.
#[derive(Clone, Debug)]
pub(super) struct Prices(Amounts);

impl Prices {
    /// For `demand`, on nodes of those `groups` that cost something.
    pub(super) fn of(demand: &[f64], groups: GroupSet, view: &PoolView) -> Self {
        let offers =
            view.groups.iter().enumerate().filter(|(at, group)| groups >> at & 1 == 1 && group.cost > 0.0);
        Self::solve(demand, &offers.map(|(_, group)| (&group.capacity[..], group.price())).collect_vec())
    }

    pub(super) fn worth(&self, amounts: &[f64]) -> f64 {
        self.0.iter().zip(amounts).map(|(price, amount)| price * amount).sum()
    }

    /// The simplex method, with Bland's rule. Each offer is a node's capacity and its price.
    fn solve(demand: &[f64], offers: &[(&[f64], f64)]) -> Self {
        let (width, columns) = (demand.len(), demand.len() + offers.len());
        let rows = offers.iter().enumerate().map(|(at, (capacity, price))| {
            let slacks = (0..offers.len()).map(|other| f64::from(other == at));
            capacity.iter().copied().chain(slacks).chain([*price]).collect_vec()
        });
        let (mut rows, mut basis) = (rows.collect_vec(), (width..columns).collect_vec());
        let mut gains = demand.iter().copied().pad_using(columns + 1, |_| 0.0).collect_vec();
        for _ in 0..MOST_PIVOTS {
            let tightest = |column: usize| {
                let limiting = (0..rows.len()).filter(|row| rows[*row][column] > DUST);
                let limit = |row: &usize| rows[*row][columns] / rows[*row][column];
                Some((limiting.min_by(|a, b| limit(a).total_cmp(&limit(b)))?, column))
            };
            let Some((row, column)) = (0..columns).filter(|column| gains[*column] > DUST).find_map(tightest)
            else {
                break;
            };
            let pivot = rows[row].iter().map(|entry| entry / rows[row][column]).collect_vec();
            for other in rows.iter_mut().chain([&mut gains]) {
                let times = other[column];
                other.iter_mut().zip(&pivot).for_each(|(entry, pivot)| *entry -= times * pivot);
            }
            (rows[row], basis[row]) = (pivot, column);
        }
        let price =
            |resource| basis.iter().position(|column| *column == resource).map(|row| rows[row][columns]);
        Self((0..width).map(|resource| price(resource).unwrap_or(0.0).max(0.0)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_demand_is_worth_its_cheapest_cover_in_fractions_of_nodes() {
        let offers: [(&[f64], f64); 3] =
            [(&[1.0, 2.0, 0.0], 4.0), (&[1.0, 4.0, 0.0], 5.0), (&[1.0, 8.0, 0.0], 8.0)];
        let cover = |demand: [f64; 3]| (Prices::solve(&demand, &offers).worth(&demand) * 1e6).round() / 1e6;
        assert_eq!(cover([2.0, 6.0, 0.0]), 9.0, "one of each of the first two");
        assert_eq!(cover([2.0, 12.0, 0.0]), 13.0, "one of each of the last two");
        assert_eq!(cover([3.0, 1.0, 0.0]), 12.0, "memory comes free");
        assert_eq!(cover([0.0, 8.0, 5.0]), 8.0, "what no node has is left out");
    }
}
