//! With many targets, most of an event's time is spent waiting for memory. Asking for the next
//! few targets together lets those waits overlap. With 100,000 targets that nearly halves the CPU time
//! of `replay`. Nothing here changes any result.

use smallvec::SmallVec;

use super::targets::{TargetId, Targets};
use crate::core::name::Name;

/// How many targets to fetch at once: enough to overlap, and few enough to stay in the cache.
pub const LOOKAHEAD: usize = 32;
/// Fewer targets than this stay in the cache anyway.
const CACHED_TARGETS: usize = 512;
const CACHE_LINE: usize = 64;

fn prefetch<T: ?Sized>(value: &T) {
    // An `Arc` keeps its two counts just before its value.
    let counts = 2 * size_of::<usize>();
    let start = std::ptr::from_ref(value).cast::<u8>().wrapping_sub(counts);
    for offset in (0..counts + size_of_val(value) + CACHE_LINE - 1).step_by(CACHE_LINE) {
        branches::prefetch_read_data::<u8, 0>(start.wrapping_add(offset));
    }
}

impl Targets {
    /// Readies these targets to take in events. Give it up to [`LOOKAHEAD`] at a time.
    pub fn prefetch_named<'a>(&self, names: impl Iterator<Item = &'a Name>) {
        if self.managed() + self.unmanaged() >= CACHED_TARGETS {
            let ids: SmallVec<[TargetId; LOOKAHEAD]> = names.filter_map(|name| self.id(name)).collect();
            ids.iter().filter_map(|id| self.get(*id)).for_each(prefetch);
        }
    }

    /// Readies these targets, and their policies, for a decision.
    pub(in crate::core) fn prefetch_for_decision(&self, ids: &[TargetId]) {
        if self.managed() + self.unmanaged() >= CACHED_TARGETS {
            let targets = || ids.iter().filter_map(|id| self.get(*id));
            let policies = || targets().filter_map(|target| target.service.policy.as_deref());
            targets().for_each(prefetch);
            policies().for_each(prefetch);
            policies().for_each(|policy| prefetch(policy.checks.as_slice()));
        }
    }
}
