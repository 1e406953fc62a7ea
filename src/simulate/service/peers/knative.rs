//! Knative's pod autoscaler: a stable window, and a panic window for bursts. It always reads a total.

use std::collections::VecDeque;

use super::{Fleet, Goal, Heard, Rule};
use crate::core::number::tasks_for;
use crate::core::time::{Span, Timestamp};

const STABLE_WINDOW: Span = Span::minutes(1);
/// The windows, in turns.
const STABLE_TURNS: usize = 30;
const PANIC_TURNS: usize = 3;
const PANIC_THRESHOLD: u32 = 2;
const MOST_GROWTH: u32 = 1000;
const MOST_SHRINKING: u32 = 2;
const ZERO_GRACE: Span = Span::seconds(30);

pub(crate) struct Knative {
    goal: Goal,
    /// The mean load of each turn, newest first.
    loads: VecDeque<f64>,
    /// When the panic was last renewed, and its highest count.
    panic: Option<(Timestamp, u32)>,
    wanted_some_at: Timestamp,
}

impl Knative {
    pub(crate) fn new(goal: Goal) -> Self {
        Self { goal, loads: VecDeque::new(), panic: None, wanted_some_at: Timestamp::EPOCH }
    }

    fn needed_over(&self, turns: usize) -> u32 {
        let turns = turns.min(self.loads.len());
        tasks_for(self.loads.iter().take(turns).sum::<f64>() / turns as f64, self.goal.aims[0].target)
    }
}

impl Rule for Knative {
    const PERIOD: Span = Span::seconds(2);

    fn turn(&mut self, heard: &Heard, fleet: &Fleet, now: Timestamp) -> u32 {
        self.loads.truncate(STABLE_TURNS - 1);
        self.loads.push_front(heard.totals.iter().sum::<f64>() / heard.totals.len() as f64);
        let ready = fleet.running.max(1);
        let limited = |count: u32| count.clamp(ready / MOST_SHRINKING, ready.saturating_mul(MOST_GROWTH));
        let burst = self.needed_over(PANIC_TURNS);
        if burst >= PANIC_THRESHOLD * ready {
            self.panic = Some((now, self.panic.map_or(0, |(_, highest)| highest)));
        }
        self.panic.take_if(|(renewed, _)| now > *renewed + STABLE_WINDOW);
        let mut count = limited(self.needed_over(STABLE_TURNS));
        if let Some((_, highest)) = &mut self.panic {
            count = count.max(limited(burst)).max(*highest);
            *highest = count;
        }
        if count > 0 {
            self.wanted_some_at = now;
        } else if now < self.wanted_some_at + STABLE_WINDOW + ZERO_GRACE {
            count = fleet.desired.min(1);
        }
        count.clamp(self.goal.min, self.goal.max)
    }
}
