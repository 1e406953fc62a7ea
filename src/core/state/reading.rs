//! What a metric's sources say at one time, and the one way in which every check turns that into a load.

use crate::core::policy::Combine;
use crate::core::time::Timestamp;

/// With every source at its ceiling, the load is taken to be this share more than they show.
/// Capacity then grows by half with each start-up time, until the load can be seen again.
const UPLIFT: f64 = 0.5;
/// A noisy load touches the ceiling often, so a first sample there orders only this share more.
const FIRST_UPLIFT: f64 = 0.1;
/// From this share of sources at their ceiling, the load is unknown: it justifies no scale-in.
const SATURATED_SHARE: f64 = 1.0 / 3.0;

/// Some sources' fresh values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Values {
    pub count: u32,
    pub sum: f64,
    pub max: f64,
    min: f64,
    /// When the maximum was measured.
    max_at: Timestamp,
}

impl Values {
    const NONE: Self = Self { count: 0, sum: 0.0, max: 0.0, min: f64::MAX, max_at: Timestamp::EPOCH };

    pub(super) fn of(value: f64, measured_at: Timestamp) -> Self {
        Self { count: 1, sum: value, max: value, min: value, max_at: measured_at }
    }

    fn each(count: u32, value: f64) -> Self {
        let sum = (f64::from(count) * value).min(f64::MAX);
        if count == 0 { Self::NONE } else { Self { count, sum, ..Self::of(value, Timestamp::EPOCH) } }
    }

    pub fn mean(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / f64::from(self.count))
    }

    fn join(self, other: Self) -> Self {
        let sum = (self.sum + other.sum).min(f64::MAX);
        let larger = if (self.max, self.max_at) >= (other.max, other.max_at) { self } else { other };
        Self { count: self.count + other.count, sum, min: self.min.min(other.min), ..larger }
    }

    /// With a mean and a maximum no higher than those of `older`, if there are any.
    fn at_most_like(self, older: Self) -> Self {
        let Some(mean) = older.mean() else { return self };
        Self { sum: self.sum.min(mean * f64::from(self.count)), max: self.max.min(older.max), ..self }
    }

    fn combined(self, combine: Combine) -> f64 {
        match combine {
            Combine::Sum => self.sum,
            Combine::Max => self.max,
            Combine::Min => self.min.min(self.max),
            Combine::Mean => self.mean().unwrap_or(0.0),
        }
    }
}

/// The fresh samples of a metric, by the kind of their source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// From sources that are not tasks.
    pub shared: Values,
    /// From running tasks that have settled.
    pub tasks: Values,
    /// From running tasks that are past their warm-up, and have not settled yet.
    pub young: Values,
    /// From tasks in their warm-up. Those that turned unready before they had settled are here as zeros.
    pub warming: Values,
    /// The real values of those zeros, for tasks that have been unready for longer than a start takes.
    pub(super) stuck: f64,
    /// From tasks that had settled, and are now unready.
    pub unready: Values,
    /// The last values of tasks that were stopped on purpose after the newest sample was measured.
    pub(super) departed: f64,
    /// Sources at their ceiling, other than warming ones.
    pub saturated: u32,
    /// Those of them whose sample before was there too.
    pub(super) still_saturated: u32,
    /// How much of the values rests on a jump that no second sample has confirmed.
    pub(super) unconfirmed: f64,
    /// The lowest `desired` at which one of those jumps arrived, or one that was lately taken back.
    pub(super) desired_before_jump: u32,
    /// Sources other than tasks that have gone stale and are not yet forgotten.
    pub quiet: u32,
    /// The times of the oldest and newest samples that the values rest on.
    pub oldest: Timestamp,
    pub newest: Timestamp,
    /// When this could change with no new input.
    pub valid_until: Timestamp,
}

/// A reading as a load. Tasks that start, stop, fail or are full make it a range.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// What the sources that count have measured.
    pub measured: f64,
    /// The load that is sure to be there, for scaling out.
    pub least: f64,
    /// The likeliest load, for learning from.
    pub estimate: f64,
    /// The sources that `measured` comes from.
    pub sources: u32,
    /// The share of those that are at their ceiling.
    pub saturated: f64,
    /// Tasks whose load is not known: they are silent, warming up or unready.
    pub silent: u32,
    known: Values,
    combine: Combine,
}

impl Load {
    /// The load that could be there, for scaling in: each silent task counts as carrying `share`.
    pub fn most(&self, share: f64) -> f64 {
        self.known.join(Values::each(self.silent, share)).combined(self.combine).max(self.least)
    }

    pub fn is_saturated(&self) -> bool {
        self.saturated >= SATURATED_SHARE
    }
}

/// A rise that only one sample has shown, and that may be a glitch.
#[derive(Clone, Copy, Debug)]
pub struct UnconfirmedJump {
    /// The share of the values that does not rest on it.
    confirmed: f64,
    /// The count before it.
    desired: u32,
}

impl UnconfirmedJump {
    /// It orders at most this many times the count.
    const GROWTH: f64 = 10.0;

    /// The most of `load` that may be acted on, where one task carries `per_task`.
    pub fn cap(self, load: f64, per_task: f64) -> f64 {
        let most = Self::GROWTH * f64::from(self.desired.max(1)) * per_task;
        load.min(most.max(load * self.confirmed))
    }

    pub fn join(self, other: Self) -> Self {
        Self { confirmed: self.confirmed.min(other.confirmed), desired: self.desired.min(other.desired) }
    }
}

impl Reading {
    pub const EMPTY: Self = Self {
        shared: Values::NONE,
        tasks: Values::NONE,
        young: Values::NONE,
        warming: Values::NONE,
        stuck: 0.0,
        unready: Values::NONE,
        departed: 0.0,
        saturated: 0,
        still_saturated: 0,
        unconfirmed: 0.0,
        desired_before_jump: u32::MAX,
        quiet: 0,
        oldest: Timestamp::NEVER,
        newest: Timestamp::EPOCH,
        valid_until: Timestamp::NEVER,
    };

    pub fn fresh_sources(&self) -> u32 {
        self.shared.count + self.tasks.count + self.young.count + self.warming.count + self.unready.count
    }

    pub fn is_blind(&self) -> bool {
        self.fresh_sources() == 0
    }

    pub fn is_from_tasks(&self) -> bool {
        self.fresh_sources() > self.shared.count
    }

    /// The same without the sources that are not tasks.
    pub fn of_tasks(&self) -> Self {
        Self { shared: Values::NONE, ..*self }
    }

    /// The plain sum of every fresh value.
    pub fn sum(&self) -> f64 {
        self.shared.join(self.tasks).join(self.young).join(self.warming).join(self.unready).sum
    }

    /// The sources joined. `expected` is the number of tasks that would report, if tasks do.
    ///
    /// A new task's own start-up must not order the next task, so it counts for no more than the
    /// tasks before it, and during its warm-up only towards the estimate.
    pub fn load(&self, combine: Combine, expected: u32) -> Load {
        let ready = self.tasks.join(self.young.at_most_like(self.tasks));
        let counted = self.shared.join(ready).join(self.unready);
        let share = |sources: u32| (f64::from(sources) / f64::from(counted.count.max(1))).min(1.0);
        let (saturated, still) = (share(self.saturated), share(self.still_saturated));
        let raised = |value: f64, by: f64| (value * (1.0 + by)).min(f64::MAX);
        let with_departed = |values: Values| match combine {
            Combine::Sum => Values { sum: (values.sum + self.departed).min(f64::MAX), ..values },
            Combine::Max | Combine::Min | Combine::Mean => values,
        };
        // While the older tasks are full, what a new one burns is load.
        let is_full = saturated >= SATURATED_SHARE && combine == Combine::Sum;
        let stuck = if is_full { self.stuck } else { 0.0 };
        let warming = Values { sum: (self.warming.sum + stuck).min(f64::MAX), ..self.warming };
        let with_warming = counted.join(warming.at_most_like(ready));
        let sure = if is_full { with_warming } else { counted };
        let known = self.tasks.join(self.young);
        Load {
            measured: counted.combined(combine),
            least: raised(sure.combined(combine), FIRST_UPLIFT * (saturated - still) + UPLIFT * still),
            estimate: raised(with_departed(with_warming).combined(combine), UPLIFT * saturated),
            sources: counted.count,
            saturated,
            silent: if self.is_from_tasks() { expected.saturating_sub(known.count) } else { 0 },
            known: with_departed(self.shared.join(known)),
            combine,
        }
    }

    pub fn jump(&self) -> Option<UnconfirmedJump> {
        (self.unconfirmed > 0.0).then(|| UnconfirmedJump {
            confirmed: (1.0 - self.unconfirmed / self.sum()).max(0.0),
            desired: self.desired_before_jump,
        })
    }

    /// The most tasks that a forecast may ask for, just after a jump that was not confirmed.
    pub fn most_after_jump(&self) -> u32 {
        (UnconfirmedJump::GROWTH * f64::from(self.desired_before_jump.max(1))) as u32
    }

    /// The time of the oldest sample that [`Load::measured`] rests on.
    pub fn measured_from(&self, combine: Combine) -> Timestamp {
        match combine {
            Combine::Max => self.shared.join(self.tasks).join(self.young).join(self.unready).max_at,
            Combine::Sum | Combine::Min | Combine::Mean => self.oldest,
        }
    }

    pub(super) fn join(&self, other: &Self) -> Self {
        Self {
            shared: self.shared.join(other.shared),
            tasks: self.tasks.join(other.tasks),
            young: self.young.join(other.young),
            warming: self.warming.join(other.warming),
            stuck: (self.stuck + other.stuck).min(f64::MAX),
            unready: self.unready.join(other.unready),
            departed: self.departed + other.departed,
            saturated: self.saturated + other.saturated,
            still_saturated: self.still_saturated + other.still_saturated,
            unconfirmed: (self.unconfirmed + other.unconfirmed).min(f64::MAX),
            desired_before_jump: self.desired_before_jump.min(other.desired_before_jump),
            quiet: self.quiet + other.quiet,
            oldest: self.oldest.min(other.oldest),
            newest: self.newest.max(other.newest),
            valid_until: self.valid_until.min(other.valid_until),
        }
    }
}
