//! How many tasks were running when: what an average must be multiplied by.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::core::time::{Span, Timestamp};

/// Changes this close together are one step, which bounds the history however fast tasks churn.
const GRAIN: Span = Span::millis(100);
/// Running tasks that are first heard of this close together were all there already.
const DISCOVERY: Span = Span::seconds(2);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) time: Timestamp,
    pub(crate) running: u32,
    /// `desired`, during a rollout. The tasks beyond it were surge.
    pub(crate) cap: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunningHistory {
    pub(crate) steps: VecDeque<Step>,
    /// The last command's time. What a command causes must not merge into what came before it.
    pub(crate) sealed_at: Option<Timestamp>,
    /// The first step stands for all that was dropped before it.
    pub(crate) pruned: bool,
}

impl RunningHistory {
    /// The fewest (surge left out) and the most tasks that were running between two times.
    /// A moment with none counts as one: an average measured then was shared by nobody, and must not
    /// be multiplied by the tasks that came after. `None` where none ran at all.
    pub fn range(&self, from: Timestamp, to: Timestamp) -> Option<(u32, u32)> {
        let first = self.after(from).saturating_sub(1);
        let steps = self.steps.range(first..self.after(to).max(first));
        steps
            .map(|step| (step.cap.map_or(step.running, |cap| cap.min(step.running)), step.running))
            .reduce(|(fewest, most), (counted, running)| (fewest.min(counted), most.max(running)))
            .filter(|(_, most)| *most > 0)
            .map(|(fewest, most)| (fewest.max(1), most))
    }

    /// Notes that `change` more tasks were running from `time` on, under the rollout's `cap`.
    pub(super) fn record(&mut self, time: Timestamp, change: i32, cap: Option<u32>, first_heard: bool) {
        if change == 0 && self.steps.back().and_then(|step| step.cap) == cap {
            return;
        }
        let next = self.after(time);
        let previous = next.checked_sub(1).map(|index| self.steps[index]);
        let grain = if first_heard && next == 1 && !self.pruned { DISCOVERY } else { GRAIN };
        let joins = |step: Step| time - step.time < grain && Some(step.time) > self.sealed_at;
        let first = if previous.is_some_and(joins) {
            next - 1
        } else {
            if previous.is_some() || !self.pruned {
                self.steps.insert(next, Step { time, ..previous.unwrap_or_default() });
            }
            next
        };
        for step in self.steps.range_mut(first..) {
            (step.running, step.cap) = (step.running.saturating_add_signed(change), cap);
        }
    }

    /// Notes that `running` were running from `now` on.
    pub(super) fn set(&mut self, now: Timestamp, running: u32) {
        if self.steps.back().is_none_or(|last| last.running != running) {
            self.steps.pop_back_if(|last| last.time >= now);
            self.steps.push_back(Step { time: now, running, cap: None });
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub(super) fn seal(&mut self, now: Timestamp) {
        self.sealed_at = Some(now);
    }

    pub(super) fn forget_before(&mut self, time: Timestamp) {
        while self.steps.get(1).is_some_and(|step| step.time <= time) {
            self.steps.pop_front();
            self.pruned = true;
        }
    }

    /// The index of the first step later than `time`.
    fn after(&self, time: Timestamp) -> usize {
        self.steps.partition_point(|step| step.time <= time)
    }
}
