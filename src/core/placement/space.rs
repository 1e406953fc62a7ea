//! Resources as short vectors, so that placement compares numbers and never names.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::core::limits;
use crate::core::name::Text;
use crate::core::number::DUST;
use crate::core::resources::Resources;

/// The resource of which every task takes one, on nodes that state it.
pub(crate) const PODS: &str = "pods";

/// One number for each resource of a [`Space`], as a share of the largest node's.
pub(crate) type Amounts = SmallVec<[f64; 4]>;

/// The resources that a pool's nodes have, in order of name, each with its unit.
#[derive(Clone, Debug)]
pub(crate) struct Space {
    units: Arc<[(Text, f64)]>,
    pods: Option<usize>,
}

impl Space {
    /// A resource's unit is the most that `amounts` gives for it.
    pub(crate) fn of<'a>(amounts: impl Iterator<Item = (&'a Text, f64)>) -> Self {
        let mut units: Vec<(Text, f64)> = amounts
            .filter(|(_, amount)| *amount > 0.0)
            .map(|(name, amount)| (name.clone(), amount))
            .collect();
        units.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        units.dedup_by(|a, b| a.0 == b.0);
        Self { pods: units.iter().position(|(name, _)| name.as_str() == PODS), units: units.into() }
    }

    pub(crate) fn width(&self) -> usize {
        self.units.len().max(1)
    }

    pub(crate) fn zero(&self) -> Amounts {
        smallvec![0.0; self.width()]
    }

    pub(crate) fn has(&self, name: &Text) -> bool {
        self.place(name).is_some()
    }

    fn place(&self, name: &Text) -> Option<usize> {
        self.units.iter().position(|(known, _)| known == name)
    }

    /// Sets those of `onto` that `amounts` names. Resources that no node has are left out.
    pub(crate) fn overlay<'a>(
        &self,
        mut onto: Amounts,
        amounts: impl Iterator<Item = (&'a Text, f64)>,
    ) -> Amounts {
        for (name, amount) in amounts {
            if let Some(at) = self.place(name) {
                onto[at] = amount / self.units[at].1;
            }
        }
        onto
    }

    pub(crate) fn measure<'a>(&self, amounts: impl Iterator<Item = (&'a Text, f64)>) -> Amounts {
        self.overlay(self.zero(), amounts)
    }

    /// `amounts`, as what so many tasks take.
    pub(crate) fn with_tasks(&self, mut amounts: Amounts, tasks: f64) -> Amounts {
        if let Some(at) = self.pods {
            amounts[at] = tasks / self.units[at].1;
        }
        amounts
    }

    /// What a task needs. One that asks for a resource that no node has fits nowhere.
    pub(crate) fn need(&self, resources: &Resources) -> Amounts {
        let mut amounts = self.with_tasks(self.zero(), 1.0);
        for (name, amount) in resources.iter().filter(|(name, amount)| *amount > 0.0 && name.as_str() != PODS)
        {
            match self.place(name) {
                Some(at) => amounts[at] += amount / self.units[at].1,
                None => amounts[0] = f64::INFINITY,
            }
        }
        amounts
    }

    /// Back in users' units, without the dust of the conversion.
    pub(crate) fn resources(&self, amounts: &[f64]) -> Resources {
        let named = self.units.iter().zip(amounts).filter(|(_, amount)| **amount > 0.0);
        loggable(named.map(|((name, unit), amount)| (name, (amount * unit * 1e4).round() / 1e4)))
    }
}

/// Sums can pass the limits on resources, and would then not be read back from the log.
pub(crate) fn loggable<'a>(amounts: impl Iterator<Item = (&'a Text, f64)>) -> Resources {
    amounts.take(limits::LIST).map(|(name, amount)| (name.clone(), amount.min(1e15))).collect()
}

pub(crate) fn fits(need: &[f64], room: &[f64]) -> bool {
    need.iter().zip(room).all(|(need, room)| need <= room)
}

/// Whether they are the same, but for rounding.
pub(crate) fn is_near(a: &[f64], b: &[f64]) -> bool {
    a.iter().zip(b).all(|(a, b)| (a - b).abs() <= DUST * a.max(*b))
}

/// Raises each of `amounts` to that of `least`.
pub(crate) fn raise(amounts: &mut [f64], least: &[f64]) {
    amounts.iter_mut().zip(least).for_each(|(amount, least)| *amount = amount.max(*least));
}

/// How many times `need` goes into `room`.
pub(crate) fn copies(need: &[f64], room: &[f64]) -> u32 {
    let each =
        need.iter().zip(room).map(|(need, room)| if *need > 0.0 { room / need } else { f64::INFINITY });
    each.fold(f64::INFINITY, f64::min) as u32
}

/// The same as a fraction, and zero for a `need` of nothing.
pub(crate) fn held(need: &[f64], room: &[f64]) -> f64 {
    let asked = need.iter().zip(room).filter(|(need, _)| **need > 0.0);
    asked.map(|(need, room)| room / need).reduce(f64::min).unwrap_or(0.0)
}

/// Adds `times` times `amounts`, and stops at zero.
pub(crate) fn add(total: &mut [f64], amounts: &[f64], times: f64) {
    total.iter_mut().zip(amounts).for_each(|(total, amount)| *total = (*total + amount * times).max(0.0));
}

/// A capacity as room to fill. It is a hair larger, so that tasks that fit exactly do fit.
pub(crate) fn roomy(capacity: &[f64]) -> Amounts {
    capacity.iter().map(|amount| amount * (1.0 + DUST)).collect()
}

pub(crate) fn size(amounts: &[f64]) -> f64 {
    amounts.iter().sum()
}

/// The largest share that `need` takes of any resource in `capacity`.
pub(crate) fn share(need: &[f64], capacity: &[f64]) -> f64 {
    let shares = need.iter().zip(capacity).filter(|(_, capacity)| **capacity > 0.0);
    shares.map(|(need, capacity)| need / capacity).fold(0.0, f64::max)
}
