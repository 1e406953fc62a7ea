//! What came of a service's past commands: whether capacity came, helped, or was given up too soon.

use serde::{Deserialize, Serialize};

use crate::core::name::Name;
use crate::core::policy::ServicePolicy;
use crate::core::record::{Code, Command, Commanded, Direction};
use crate::core::time::{Span, Timestamp};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcomes {
    /// When it was last scaled out from zero, until a task is running.
    pub woken_at: Option<Timestamp>,
    pub shortage: Option<Shortage>,
    pub flapping: Flapping,
    pub(super) unrelieved: Vec<Unrelieved>,
}

/// Fewer tasks than `goal` have been running since `since`, and at least `goal` desired.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Shortage {
    pub since: Timestamp,
    goal: u32,
}

/// An average that has been above its target since the last scale-out that it caused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Unrelieved {
    pub metric: Name,
    /// The average at that scale-out, and the count that it went to.
    value: f64,
    count: u32,
    /// The scale-outs in a row at about that value, each after the tasks of the last had come.
    scale_outs: u32,
}

impl Unrelieved {
    /// An average within this share of its earlier value has not moved.
    const UNMOVED: f64 = 0.05;

    /// Whether the last scale-out has taken effect, and left the average where it was.
    fn persists(&self, value: f64, measured_over: u32) -> bool {
        measured_over >= self.count && (value - self.value).abs() <= self.value * Self::UNMOVED
    }
}

impl Outcomes {
    /// How many scale-outs in a row have not moved an average, which is now `value`.
    pub fn futile_scale_outs(&self, metric: &Name, value: f64, measured_over: u32) -> u32 {
        let known = self.unrelieved.iter().find(|known| known.metric == *metric);
        known.filter(|known| known.persists(value, measured_over)).map_or(0, |known| known.scale_outs)
    }

    pub(super) fn note_command(&mut self, Commanded { command, inputs, .. }: &Commanded) {
        self.flapping.note_command(command);
        if command.from == 0 {
            self.woken_at = Some(command.time);
        }
        let causes = inputs.checks.iter().filter(|check| check.count > Some(command.from));
        let unrelieved = causes.filter(|_| command.direction == Direction::Up).filter_map(|check| {
            let (metric, value) = (check.samples.first()?.metric.clone(), check.average?);
            let scale_outs = self.futile_scale_outs(&metric, value, check.multiplier?) + 1;
            Some(Unrelieved { metric, value, count: command.to, scale_outs })
        });
        self.unrelieved = unrelieved.collect();
    }

    pub(super) fn note_counts(&mut self, running: u32, desired: u32, now: Timestamp) {
        self.woken_at.take_if(|_| running > 0 || desired == 0);
        // During a long rise some order is always open, so only the oldest one's wait counts.
        let open = self.shortage.filter(|shortage| running < shortage.goal);
        let shortage = open.unwrap_or(Shortage { since: now, goal: desired });
        self.shortage =
            (running < desired).then_some(Shortage { goal: shortage.goal.min(desired), ..shortage });
    }
}

/// The default debounce of scale-in, as an exponential backoff: it doubles whenever a scale-in is
/// soon undone, and halves again with time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Flapping {
    /// The time and count of the last command, if that was a scale-in that the checks asked for.
    scaled_in: Option<(Timestamp, u32)>,
    undone_at: Timestamp,
    /// The debounce at that time.
    debounce: Span,
}

impl Flapping {
    /// A scale-out within this time undoes a scale-in.
    const SOON: Span = Span::minutes(10);
    /// Longer would cost a bursty load more in idle tasks than it saves it in shortfall.
    const LONGEST: Span = Span::minutes(12);
    const HALF_LIFE: Span = Span::hours(6);
    /// A scale-in by up to this share is small: noise alone could undo it.
    const SMALL: f64 = 0.15;
    /// While it flaps, a small scale-in waits this many times as long.
    const SMALL_WAITS: i64 = 4;
    /// How far back a debounce may have to look.
    pub(super) const REACH: Span = Span::from_micros(Self::LONGEST.micros() * Self::SMALL_WAITS);

    /// The debounce and when it next shrinks. `None` while it is the plain default.
    pub fn debounce(&self, now: Timestamp) -> Option<(Span, Timestamp)> {
        let halvings = (now - self.undone_at).micros() / Self::HALF_LIFE.micros();
        let debounce = Span::from_micros(self.debounce.micros() >> halvings.min(i64::from(i64::BITS - 1)));
        let shrinks_at = self.undone_at + Span::from_micros(Self::HALF_LIFE.micros() * (halvings + 1));
        (debounce > ServicePolicy::DOWN_DEBOUNCE).then_some((debounce, shrinks_at))
    }

    /// The wait before going `from` one count `to` a lower one, given [`Self::debounce`].
    pub fn wait_for(debounce: Span, from: u32, to: u32) -> Span {
        let is_small = f64::from(to) >= f64::from(from) * (1.0 - Self::SMALL);
        Span::from_micros(debounce.micros() * if is_small { Self::SMALL_WAITS } else { 1 })
    }

    fn note_command(&mut self, command: &Command) {
        let (time, by_checks) = (command.time, command.reason.code == Code::Demand);
        let follows_soon =
            self.scaled_in.is_some_and(|(at, to)| to == command.from && time <= at + Self::SOON);
        if by_checks && follows_soon && command.direction == Direction::Up {
            let debounce = self.debounce(time).map_or(ServicePolicy::DOWN_DEBOUNCE, |(debounce, _)| debounce);
            (self.undone_at, self.debounce) = (time, Self::LONGEST.min(debounce + debounce));
        }
        self.scaled_in = (by_checks && command.direction == Direction::Down).then_some((time, command.to));
    }
}
