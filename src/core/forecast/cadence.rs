//! Cuts time into equal steps that suit how often samples come and how far ahead is asked.

use serde::{Deserialize, Serialize};

use crate::core::time::{Span, Timestamp};

/// Lengths of a step, in seconds. Each divides a day.
const STEPS: [i64; 16] =
    [30, 60, 120, 180, 300, 600, 900, 1200, 1800, 3600, 7200, 10_800, 14_400, 21_600, 43_200, 86_400];
/// Gaps between samples that are remembered.
const GAPS: usize = 15;
/// The most steps in a start-up time. It binds only where that is longer than a week.
const LONGEST_LEAD: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cadence {
    step: Span,
    /// When the newest step ends.
    ends: Timestamp,
    gaps: Vec<Span>,
    /// The usual gap.
    interval: Span,
}

impl Cadence {
    pub fn step(&self) -> Span {
        self.step
    }

    pub fn steps_in(&self, span: Span) -> usize {
        (span.micros() / self.step.micros()) as usize
    }

    /// The steps that pass before a task ordered now can serve.
    pub fn lead(&self, startup: Span) -> usize {
        ((startup.secs_f64() / self.step.secs_f64() + 0.75) as usize).min(LONGEST_LEAD)
    }

    pub fn note_gap(&mut self, gap: Span) {
        self.gaps.truncate(GAPS - 1);
        self.gaps.insert(0, gap);
        let mut sorted = [Span::ZERO; GAPS];
        let sorted = &mut sorted[..self.gaps.len()];
        sorted.copy_from_slice(&self.gaps);
        self.interval = *sorted.select_nth_unstable((sorted.len() - 1) * 2 / 3).1;
    }

    /// Starts steps of another length, the newest at `time`, if they would suit much better.
    /// A change blurs the history, so once the gaps are known it takes a wide miss.
    pub fn refit(&mut self, time: Timestamp, startup: Span) -> bool {
        let needed = self.interval.secs_f64().max(startup.secs_f64() / 3.0);
        let fitting = STEPS.into_iter().find(|step| *step as f64 >= 0.9 * needed);
        let step = Span::seconds(fitting.unwrap_or(STEPS[STEPS.len() - 1]));
        let will_do = self.gaps.len() == GAPS && (0.3..1.7).contains(&(needed / self.step.secs_f64()));
        let changes = step != self.step && !will_do;
        if changes || self.gaps.len() == 1 {
            // Steps end between samples, so that jitter does not move a sample to another step.
            (self.step, self.ends) =
                (step, time + Span::from_micros(self.interval.min(step).micros() / 2 + 1));
        }
        changes
    }

    /// Moves on to the step that holds `time`, and returns how many steps on that is.
    pub fn advance(&mut self, time: Timestamp) -> usize {
        let steps = if time < self.ends { 0 } else { self.steps_in(time - self.ends) + 1 };
        self.ends = self.ends + Span::from_micros(self.step.micros() * steps as i64);
        steps
    }

    /// Whether a sample at `time` is likely to be the last of its step.
    pub fn completes_step(&self, time: Timestamp) -> bool {
        self.gaps.is_empty() || time + self.interval >= self.ends
    }
}
