//! A survey empties nodes one by one. This checks that they can also go together.

use super::{Surveyor, tasks_of};
use crate::core::placement::{BuiltInOrder, Order};
use crate::core::policy::OrderChoice;
use crate::core::pool::nodes::PoolNodes;

impl Surveyor<'_> {
    /// How many of `emptied` may go. The next plan will place all their tasks at once, and not node
    /// by node. Were that to fail, it would order back the nodes that had just gone.
    pub(super) fn longest_safe_run(&self, emptied: &[usize]) -> usize {
        let (before, view) = (&self.fitted.before, &self.fitted.before.view);
        let left = |left: &[u32]| left.iter().copied().map(u64::from).sum::<u64>();
        let is_safe = |count: usize| {
            let (mut nodes, mut needs) = (before.clone(), self.fitted.needs.clone());
            for node in &emptied[..count] {
                nodes.set_open(*node, false);
                nodes.set_drained(*node, &[], true);
            }
            needs.extend(tasks_of(emptied[..count].iter().map(|node| &*before.slots[*node].node), view));
            let all_fit = |mut nodes: PoolNodes, order: &mut dyn Order| {
                left(&nodes.fit(&needs, order).left) <= left(&self.fitted.fit.left)
            };
            // A busy pool soon has another chance, so it also allows for a scheduler that spreads tasks.
            (self.reserve.is_none() || all_fit(nodes.clone(), &mut BuiltInOrder::new(OrderChoice::Emptiest)))
                && all_fit(nodes, &mut *self.plugins.new_order(view))
        };
        // Try removing all of them, then all but 1, 4, 16…: usually only the last few are unsafe.
        let mut counts = (0..).map(|doubling| emptied.len().saturating_sub((1 << (2 * doubling)) / 4));
        counts.find(|count| *count == 0 || is_safe(*count)).unwrap_or(0)
    }
}
