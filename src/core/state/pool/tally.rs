//! A running sum of resources. It is fixed-point, so that taking a task out undoes adding it.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::core::name::Text;
use crate::core::resources::Resources;

/// Leaves room for ten million of the largest amount that input may state.
const UNIT: f64 = (1_u64 << 44) as f64;

/// In order of name, with no zeros.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally(SmallVec<[(Text, Units); 2]>);

/// The sum, and the same as a float: converting is slow, and decisions read far more than tasks write.
type Units = (i128, f64);

impl Tally {
    pub(crate) fn add(&mut self, resources: &Resources, sign: i32) {
        for (name, amount) in resources.iter().filter(|(_, amount)| *amount > 0.0) {
            let at = self.0.binary_search_by(|(known, _)| known.cmp(name)).unwrap_or_else(|at| {
                self.0.insert(at, (name.clone(), (0, 0.0)));
                at
            });
            match self.0[at].1.0 + (amount * UNIT) as i128 * i128::from(sign) {
                0 => drop(self.0.remove(at)),
                sum => self.0[at].1 = (sum, sum as f64 / UNIT),
            }
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Text, f64)> {
        self.0.iter().map(|(name, (_, amount))| (name, *amount))
    }

    pub(crate) fn to_resources(&self) -> Resources {
        Resources::within_limits(self.iter())
    }
}

impl PartialEq for Tally {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}
