//! The part of a plan's report that says what the groups hold, and which tasks cause which nodes.

use std::cmp::Reverse;

use itertools::Itertools;

use super::evaluator::Purchase;
use super::plan::Plan;
use super::pool_view::PoolView;
use super::report::{Cause, GroupReport, LISTED, TaskReport};
use super::scale_out::Fitted;
use crate::core::placement::{PendingTasks, space};
use crate::core::resources::Resources;

impl Plan {
    pub(super) fn describe(&mut self, fitted: &Fitted, purchase: &Purchase, headroom: &[u32]) {
        let (view, report) = (&self.view, &mut self.report);
        for (group, group_state) in view.groups.iter().enumerate() {
            let starting = fitted.after.slots.iter().rev().take_while(|slot| slot.ready_in.is_some());
            let starting = starting.filter(|slot| slot.group == Some(group)).count() as u32;
            report.groups.push(GroupReport {
                group: group_state.name.clone(),
                desired: group_state.desired,
                wanted: self.wanted[group],
                ready: group_state.ready,
                coming: starting + group_state.unnamed_nodes().saturating_sub(group_state.below_min()),
                draining: group_state.draining,
                reason: None,
            });
            let (nodes, for_utilization) = (purchase.nodes[group] + headroom[group], headroom[group]);
            if nodes > 0 {
                let tasks = if nodes > for_utilization {
                    largest(&purchase.tasks[group], PendingTasks::report)
                } else {
                    Vec::new()
                };
                report.causes.push(Cause { group: group_state.name.clone(), nodes, for_utilization, tasks });
            }
        }
        let with_obstacle = |need: &PendingTasks| TaskReport {
            obstacle: fitted.after.why_no_group_holds(need),
            ..need.report()
        };
        report.unplaceable = largest(&fitted.unplaceable, with_obstacle);
        report.blocked = largest(&purchase.blocked, PendingTasks::report);
    }
}

pub(super) fn total<'a>(needs: impl Iterator<Item = &'a PendingTasks>, view: &PoolView) -> Resources {
    let mut total = view.space.zero();
    needs.for_each(|need| {
        space::add(&mut total, &view.space.measure(need.shape.resources.iter()), need.count.into())
    });
    view.space.resources(&total)
}

/// The lots that need the most, and one last entry that counts all the others.
fn largest(needs: &[PendingTasks], report: impl Fn(&PendingTasks) -> TaskReport) -> Vec<TaskReport> {
    let rank = |at: &usize| {
        (Reverse((space::size(&needs[*at].amounts) * f64::from(needs[*at].count)).to_bits()), *at)
    };
    let shown = if needs.len() > LISTED { LISTED - 1 } else { LISTED };
    let mut reports: Vec<TaskReport> = Vec::new();
    for lot in (0..needs.len()).k_smallest_by_key(shown, rank).map(|at| report(&needs[at])) {
        // Packing may have cut one lot into several.
        match reports.iter_mut().find(|known| **known == TaskReport { count: known.count, ..lot.clone() }) {
            Some(known) => known.count = known.count.saturating_add(lot.count),
            None => reports.push(lot),
        }
    }
    let all = needs.iter().fold(0_u32, |all, need| all.saturating_add(need.count));
    let others = reports.iter().fold(all, |others, report| others.saturating_sub(report.count));
    reports.extend((others > 0).then(|| TaskReport { count: others, ..TaskReport::default() }));
    reports
}
