//! One source of a metric: its newest sample, and what kind of evidence that is.

use serde::{Deserialize, Serialize};

use super::reading::{Reading, Values};
use super::task::Task;
use super::tasks::Tasks;
use super::window::Window;
use crate::core::name::Text;
use crate::core::policy::Aggregation;
use crate::core::time::{Span, Timestamp};

/// The warm-up of a task that was seen to start, where the policy states none. It is about the
/// span over which platforms measure CPU, so a sample from before then includes the start.
const DEFAULT_WARMUP: Span = Span::seconds(30);
/// A value from this share of its ceiling up is at it: throttling sets in before the mean gets there.
const NEAR_CEILING: f64 = 0.95;
/// A value over this many times the source's last is a jump, which a second sample must confirm.
const JUMP: f64 = 3.0;
/// How long a jump that the next sample took back is remembered: a forecast still covers it for a step.
const JUMP_MEMORY: Span = Span::minutes(3);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Source {
    pub name: Text,
    pub time: Timestamp,
    /// `None` once retired. The entry stays, so that a late sample does not bring it back.
    pub value: Option<f64>,
    /// The value before that.
    pub previous: Option<f64>,
    /// No sample from before this time enters its window: the source was retired then, or such samples were not kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window_after: Option<Timestamp>,
    pub ceiling: Option<f64>,
    pub window: Option<Box<Window>>,
    /// The last jump that was not confirmed.
    pub jump: Option<Box<Jump>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Jump {
    time: Timestamp,
    /// The value before it.
    from: f64,
    /// The target's count when it arrived.
    desired: u32,
    /// The time of an earlier one that was not confirmed, and that a window still holds.
    earlier: Option<Timestamp>,
}

/// What a task's sample says of the load.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Evidence {
    Shared,
    Settled,
    Young,
    Warming,
    /// It was measured before the task was running, or while it could not stay so.
    Early,
    Unready,
}

impl Source {
    pub(super) fn has_jump_at(&self, time: Timestamp) -> bool {
        self.jump.as_ref().is_some_and(|jump| jump.time == time)
    }

    /// Compares a new `value` with the `last` before it. `keep` is how long a window holds a sample.
    pub(super) fn note_jump(&mut self, time: Timestamp, (last, value): (f64, f64), keep: Span, desired: u32) {
        let confirms = |jump: &Jump| jump.time == self.time && value * JUMP >= last;
        // Confirming the newest jump says nothing for an earlier one.
        let open = self.jump.take().and_then(|jump| match confirms(&jump) {
            true => Some(Jump { time: jump.earlier?, earlier: None, ..*jump }),
            false => Some(*jump),
        });
        let jump = match open.filter(|jump| time < jump.time + keep.max(JUMP_MEMORY)) {
            open if value <= last * JUMP => open,
            Some(open) => Some(Jump { time, earlier: Some(open.time), ..open }),
            None => Some(Jump { time, from: last, desired, earlier: None }),
        };
        self.jump = jump.map(Box::new);
    }

    pub(super) fn read(
        &self,
        aggregation: &Aggregation,
        tasks: &Tasks,
        warmup: Option<Span>,
        now: Timestamp,
    ) -> Reading {
        let task = if self.name.is_empty() { None } else { tasks.get(&self.name) };
        let is_serving = task.is_none_or(|task| task.is_running() || task.is_unready());
        let Some(last) = self.value.filter(|_| is_serving) else { return Reading::EMPTY };
        let (stale_at, forgotten_at) =
            (self.time + aggregation.stale_after, self.time + aggregation.forget_after);
        if now >= stale_at {
            let is_quiet = task.is_none() && now < forgotten_at;
            let quiet = Reading { quiet: 1, valid_until: forgotten_at, ..Reading::EMPTY };
            return if is_quiet { quiet } else { Reading::EMPTY };
        }

        let mut reading =
            Reading { oldest: self.time, newest: self.time, valid_until: stale_at, ..Reading::EMPTY };
        let warm_at = task.map_or(Timestamp::EPOCH, |task| warm_at(task, warmup));
        let evidence = task.map_or(Evidence::Shared, |task| self.evidence(task, warm_at));
        let mut value = if evidence == Evidence::Early { 0.0 } else { last };
        if !matches!(evidence, Evidence::Warming | Evidence::Early) {
            let from = (now - aggregation.window).max(warm_at - Span::from_micros(1));
            if let Some((oldest, over)) = self.window.as_ref().and_then(|it| it.over(aggregation.over, from))
            {
                (value, reading.oldest) = (over, oldest);
                reading.valid_until = stale_at.min(oldest + aggregation.window);
            }
            let ceiling = aggregation.ceiling.or(self.ceiling);
            let is_full = |value: f64| ceiling.is_some_and(|ceiling| value >= ceiling * NEAR_CEILING);
            reading.saturated = is_full(last).into();
            reading.still_saturated = (is_full(last) && self.previous.is_some_and(is_full)).into();
            self.doubt_jump(&mut reading, value, aggregation.window, now);
        }
        if task.is_some_and(|task| {
            evidence == Evidence::Early && task.is_unready() && self.time >= task.since + Task::SETTLING
        }) {
            reading.stuck = last;
        }
        *match evidence {
            Evidence::Shared => &mut reading.shared,
            Evidence::Settled => &mut reading.tasks,
            Evidence::Young => &mut reading.young,
            Evidence::Warming | Evidence::Early => &mut reading.warming,
            Evidence::Unready => &mut reading.unready,
        } = Values::of(value, reading.oldest);
        reading
    }

    /// It is the sample's time that matters: a start-up spike is no truer once warm-up is over.
    fn evidence(&self, task: &Task, warm_at: Timestamp) -> Evidence {
        match (task.has_settled, task.is_running()) {
            (true, false) => Evidence::Unready,
            // It may be crashing, and burn CPU at each start.
            (false, false) => Evidence::Early,
            (false, true) if self.time < warm_at && self.time <= task.since => Evidence::Early,
            _ if self.time < warm_at => Evidence::Warming,
            (false, true) if self.time < task.since + Task::SETTLING => Evidence::Young,
            (_, true) => Evidence::Settled,
        }
    }

    /// A jump is in doubt while it is the newest sample, and while the window holds it.
    fn doubt_jump(&self, reading: &mut Reading, value: f64, window: Span, now: Timestamp) {
        let Some(jump) = &self.jump else { return };
        if jump.time != self.time {
            if now >= jump.time + window {
                if now < jump.time + JUMP_MEMORY {
                    reading.valid_until = reading.valid_until.min(jump.time + JUMP_MEMORY);
                    reading.desired_before_jump = jump.desired;
                }
                return;
            }
            reading.valid_until = reading.valid_until.min(jump.time + window);
        }
        (reading.unconfirmed, reading.desired_before_jump) = ((value - jump.from).max(0.0), jump.desired);
    }
}

/// Until a task has settled, each start has a warm-up of its own.
fn warm_at(task: &Task, warmup: Option<Span>) -> Timestamp {
    match (task.has_settled, warmup.filter(|warmup| *warmup > Span::ZERO)) {
        (false, _) => task.since + warmup.unwrap_or(DEFAULT_WARMUP),
        (true, Some(warmup)) => task.ready_since.unwrap_or_default() + warmup,
        (true, None) => Timestamp::EPOCH,
    }
}
