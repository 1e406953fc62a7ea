//! Overrides that were given a `from`. They stand beside one another and beside the present one,
//! so they are merged into a timeline with one override for each stretch of time.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::overrides::ActiveOverride;
use crate::core::limits;
use crate::core::time::{Span, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Plan {
    /// When it was made or cancelled, which an older event does not undo.
    stated_at: Timestamp,
    /// `None` once cancelled.
    order: Option<ActiveOverride>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Plans {
    by_start: BTreeMap<Timestamp, Plan>,
    all_cancelled_at: Option<Timestamp>,
    /// How long before its start a plan's `min` or `count` is ordered.
    pub lead: Span,
    /// What is in force from each time on.
    timeline: Vec<(Timestamp, Option<ActiveOverride>)>,
}

impl Plans {
    pub(crate) fn active(&self, now: Timestamp) -> Option<&ActiveOverride> {
        self.timeline[..self.next_index(now)].last()?.1.as_ref()
    }

    pub(crate) fn changes_at(&self, now: Timestamp) -> Timestamp {
        self.timeline.get(self.next_index(now)).map_or(Timestamp::NEVER, |(time, _)| *time)
    }

    fn next_index(&self, now: Timestamp) -> usize {
        self.timeline.partition_point(|(time, _)| *time <= now)
    }

    /// Those that are not over or cancelled, each with its start, the earliest first.
    pub(crate) fn open(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, &ActiveOverride)> {
        let plans = self.by_start.iter().filter_map(|(from, plan)| Some((*from, plan.order.as_ref()?)));
        plans.filter(move |(_, order)| !order.is_over(now))
    }

    /// Makes, replaces or with no `order` cancels the plan that starts at `from`.
    pub(crate) fn set(&mut self, from: Timestamp, order: Option<ActiveOverride>, time: Timestamp) {
        let stated_at = self.by_start.get(&from).map(|plan| plan.stated_at);
        if Some(time) >= stated_at.max(self.all_cancelled_at) {
            self.by_start.insert(from, Plan { stated_at: time, order });
        }
        self.by_start.retain(|_, plan| {
            plan.order.as_ref().is_some_and(|order| !order.is_over(time))
                || time < plan.stated_at + limits::MEMORY
        });
    }

    pub(crate) fn cancel_all(&mut self, time: Timestamp) {
        self.all_cancelled_at = self.all_cancelled_at.max(Some(time));
        self.by_start.retain(|_, plan| plan.stated_at > time);
    }

    /// Cancels those that had begun by `time`.
    pub(crate) fn end_begun(&mut self, time: Timestamp) {
        for (_, plan) in self.by_start.range_mut(..=time).filter(|(_, plan)| plan.stated_at <= time) {
            *plan = Plan { stated_at: time, order: None };
        }
    }

    /// Works out the timeline again. `present` is the override with no `from`, after its time.
    pub(crate) fn merge_with(&mut self, present: Option<(Timestamp, &ActiveOverride)>) {
        let plans = self
            .by_start
            .iter()
            .filter_map(|(from, plan)| Some((*from, plan.stated_at, plan.order.as_ref()?)));
        // Each with when it applies from, and its rank: the later word wins a conflict.
        let mut parts = Vec::from_iter(present.map(|(time, order)| (Timestamp::EPOCH, time, order.clone())));
        for (from, stated_at, order) in plans {
            if let Some(min) = order.count.or(order.min) {
                let ahead =
                    ActiveOverride { min: Some(min), max: None, count: None, pause: false, ..order.clone() };
                parts.push((from - self.lead, (from - self.lead).max(stated_at), ahead));
            }
            parts.push((from, from.max(stated_at), order.clone()));
        }
        parts.sort_by_key(|(_, rank, _)| *rank);
        let edges = parts.iter().flat_map(|(from, _, order)| order.until.into_iter().chain([*from]));
        let timeline = edges.sorted().dedup().map(|time| {
            let in_force = parts.iter().filter(|(from, _, order)| *from <= time && !order.is_over(time));
            (time, in_force.map(|(.., order)| order.clone()).reduce(merge))
        });
        self.timeline = timeline.collect();
    }
}

/// Both bounds hold where they can, and `later` wins where they cannot.
fn merge(earlier: ActiveOverride, later: ActiveOverride) -> ActiveOverride {
    let lowest = |a: Option<u32>, b: Option<u32>| a.into_iter().chain(b).min();
    let within_later = |count: u32| count.max(later.min.unwrap_or(0)).min(later.max.unwrap_or(u32::MAX));
    let (min, max) =
        (earlier.min.map(within_later).max(later.min), lowest(earlier.max.map(within_later), later.max));
    let (count, pause) = (later.count.or(earlier.count.map(within_later)), earlier.pause || later.pause);
    // The end, the author and the reason are those of the one that decides.
    let earlier_decides = match count {
        Some(_) => later.count.is_none() && count == earlier.count,
        None if pause => !later.pause,
        None => (min, max) == (earlier.min, earlier.max),
    };
    ActiveOverride { min, max, count, pause, ..if earlier_decides { earlier } else { later } }
}
