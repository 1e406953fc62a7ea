//! Cuts time into equal steps that suit how often samples come and how far ahead is asked.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::core::time::{Span, Timestamp};

/// Lengths of a step, in seconds. Each divides a day.
const STEPS: [i64; 16] =
    [30, 60, 120, 180, 300, 600, 900, 1200, 1800, 3600, 7200, 10_800, 14_400, 21_600, 43_200, 86_400];
/// Gaps between samples that are remembered.
const GAPS: usize = 15;
/// The most steps in a start-up time. It binds only where that is longer than a week.
const LONGEST_LEAD: usize = 8;
/// A start-up time is cut into about this many steps, unless samples are rarer.
const STEPS_IN_STARTUP: f64 = 3.0;
/// A start-up time may run this far into a step that still counts as served.
const LEAD_TOLERANCE: f64 = 0.25;
/// A step may be this share of the wanted length, so that jitter does not pick the next longer.
const SHORTEST_FIT: f64 = 0.9;
/// The present step is kept while the wanted length is within these multiples of it.
const HYSTERESIS: Range<f64> = 0.3..1.7;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cadence {
    pub step: Span,
    /// When the newest step ends.
    pub ends: Timestamp,
    /// The newest first.
    pub gaps: Vec<Span>,
    /// The usual gap: two thirds of them are no longer.
    pub interval: Span,
}

impl Cadence {
    pub(crate) fn step(&self) -> Span {
        self.step
    }

    pub(crate) fn steps_in(&self, span: Span) -> usize {
        (span.micros() / self.step.micros()) as usize
    }

    /// The steps that pass before a task ordered now can serve.
    pub(crate) fn lead(&self, startup: Span) -> usize {
        ((startup.secs_f64() / self.step.secs_f64() + (1.0 - LEAD_TOLERANCE)) as usize).min(LONGEST_LEAD)
    }

    pub(crate) fn record_gap(&mut self, gap: Span) {
        self.gaps.truncate(GAPS - 1);
        self.gaps.insert(0, gap);
        let mut sorted = [Span::ZERO; GAPS];
        let sorted = &mut sorted[..self.gaps.len()];
        sorted.copy_from_slice(&self.gaps);
        self.interval = *sorted.select_nth_unstable((sorted.len() - 1) * 2 / 3).1;
    }

    /// Starts steps of another length, the newest at `time`, if they would suit much better.
    /// A change blurs the history, so once the gaps are known it takes a wide miss.
    pub(crate) fn refit(&mut self, time: Timestamp, startup: Span) -> bool {
        let needed = self.interval.secs_f64().max(startup.secs_f64() / STEPS_IN_STARTUP);
        let fitting = STEPS.into_iter().find(|step| *step as f64 >= SHORTEST_FIT * needed);
        let step = Span::seconds(fitting.unwrap_or(STEPS[STEPS.len() - 1]));
        let will_do = self.gaps.len() == GAPS && HYSTERESIS.contains(&(needed / self.step.secs_f64()));
        let changes = step != self.step && !will_do;
        if changes || self.gaps.len() == 1 {
            // Steps end between samples, so that jitter does not move a sample to another step.
            (self.step, self.ends) =
                (step, time + Span::from_micros(self.interval.min(step).micros() / 2 + 1));
        }
        changes
    }

    /// Moves on to the step that holds `time`, and returns how many steps on that is.
    pub(crate) fn advance(&mut self, time: Timestamp) -> usize {
        let steps = if time < self.ends { 0 } else { self.steps_in(time - self.ends) + 1 };
        self.ends = self.ends + Span::from_micros(self.step.micros() * steps as i64);
        steps
    }

    /// When the newest step began.
    pub(crate) fn opened(&self) -> Timestamp {
        self.ends - self.step
    }

    /// The ages of the steps that overlap `period`.
    pub(crate) fn ages_of(&self, period: &Range<Timestamp>) -> Range<usize> {
        let started_before = (self.ends - period.start).micros().unsigned_abs();
        self.steps_in(self.ends - period.end)
            ..started_before.div_ceil(self.step.micros().unsigned_abs()) as usize
    }

    /// Whether a sample at `time` is likely to be the last of its step.
    pub(crate) fn completes_step(&self, time: Timestamp) -> bool {
        self.gaps.is_empty() || time + self.interval >= self.ends
    }
}
