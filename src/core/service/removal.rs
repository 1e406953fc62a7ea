//! Which tasks a scale-in names.

use std::cmp::Reverse;

use crate::core::name::Text;
use crate::core::record::Command;
use crate::core::state::Tasks;

/// Pending first, then starting, then idle, and busy ones last; the newest of each kind first.
pub(super) fn choose(tasks: &Tasks, from: u32, to: u32) -> Vec<Text> {
    // A consumer may miss a command, so each names all that should go. Surge is the rollout's to end.
    let beyond = tasks.counts().live().saturating_sub(to);
    let count = if tasks.in_rollout() { beyond.min(from - to) } else { beyond };
    let live = tasks.iter().filter(|(_, task)| task.is_live());
    let ranked = live.map(|(name, task)| {
        // Longer names first puts web-10 before web-9.
        (task.is_busy(), task.state, task.busy.is_none(), Reverse((task.appeared, name.len(), name)))
    });
    let chosen = itertools::Itertools::k_smallest(ranked, count as usize);
    Command::cap_remove(chosen.map(|(.., Reverse((.., name)))| name))
}
