//! A check's say in the wanted count: its tolerance, step and maximum, and its group.

use super::checks::{CheckContext, note};
use crate::core::number::{Amount, DUST};
use crate::core::policy::Check;

impl CheckContext<'_, '_> {
    /// Whether a need for this many tasks, unrounded, is too near `desired` to act on.
    pub(super) fn tolerates(&self, need: f64) -> bool {
        let (Some(tolerance), desired) = (self.rules.tolerance, f64::from(self.desired)) else {
            return false;
        };
        let band = if need > desired { tolerance.up } else { tolerance.down };
        band.is_some_and(|band| (need - desired).abs() <= band.of(desired) * (1.0 + DUST))
    }

    /// `count`, within the check's own `step` and `max`.
    pub(super) fn limit(&mut self, count: u32) -> u32 {
        let (desired, step) = (self.desired, self.rules.step.copied().unwrap_or_default());
        let size = |step: Option<Amount>| step.map_or(u32::MAX, |step| step.step_from(desired) as u32);
        let stepped =
            count.clamp(desired.saturating_sub(size(step.down)), desired.saturating_add(size(step.up)));
        if stepped != count {
            note!(self, "; the check's step allows {stepped}");
        }
        let Some(max) = self.rules.max.filter(|max| max.0 < stepped) else { return stepped };
        note!(self, "; the check's maximum is {}", max.0);
        max.0
    }
}

/// The highest count and its check's index. A check in a group that would keep `desired` gives way
/// to another of that group that would not.
pub(super) fn winner(checks: &[Check], counts: &[Option<u32>], desired: u32) -> Option<(u32, usize)> {
    let votes = || counts.iter().enumerate().filter_map(|(index, count)| Some(((*count)?, index)));
    let group_of = |index: usize| checks[index].vote_rules().group;
    let gives_way = |count: u32, index: usize| {
        count == desired
            && group_of(index).is_some()
            && votes().any(|(other, at)| other != desired && group_of(at) == group_of(index))
    };
    let standing = votes().filter(|(count, index)| !gives_way(*count, *index));
    standing.max_by_key(|(count, index)| (*count, std::cmp::Reverse(*index)))
}
