//! Forecasts a load from its own past: online, deterministic, and in bounded work and memory.
//!
//! Samples fall into equal steps (`cadence`), whose peaks make a `history`. Two `horizon` models
//! give the odds of exceeding any level, before and once a new task could serve, and `margin`
//! turns those into capacity. Nothing here depends on the time of asking.

mod backfill;
pub(super) mod cadence;
mod calendar;
mod change_cost;
pub(super) mod exceedance;
mod features;
mod forget;
mod grid;
pub(super) mod history;
pub(super) mod horizon;
mod item_time;
mod latency;
pub(super) mod learner;
pub(super) mod margin;
mod math;
mod outliers;
mod outlook;
pub(super) mod period;
pub(super) mod point;
mod recurrence;
pub(super) mod residuals;
mod saturation;
mod seasonal;

use std::ops::Range;

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use self::cadence::Cadence;
use self::change_cost::Timer;
use self::history::{History, PRECISION, REACH};
use self::horizon::{ExceedanceCurve, Horizon, HorizonModel};
pub(crate) use self::item_time::{QueueModel, QueueSample};
pub(crate) use self::latency::{LatencyModel, LatencySample};
use self::margin::Margin;
use self::outliers::{Outliers, Verdict};
pub use self::outlook::{Goal, Outlook};
use self::period::PeriodDetector;
use self::residuals::STEPS_AFTER_FALL;
use self::seasonal::{Cycle, Periods};
use crate::core::time::{Span, Timestamp};

/// Values this close in time are one measurement, whose sources report one after another.
const INSTANT: Span = Span::seconds(1);
/// Up to this many steps without a sample repeat the last value. More are a gap.
const BRIDGED: usize = 2;
/// Steps of history before a forecast may go below the load just seen.
const TRUSTED_AFTER: u64 = 100;
/// Steps after a start or a gap in which nothing is given up.
const SETTLING: u8 = 3;
/// A level is learned as at most this many times the recent record, so that one absurd sample
/// is soon forgotten. A real jump is caught up with in a few steps, and is covered meanwhile.
const LARGEST_JUMP: f32 = 4.0;
/// A load whose levels stay this many times under the record, and above zero, for
/// [`IDLE_STEPS`] is another load: the record was a fault, or the metric changed its unit.
const COLLAPSE: f32 = 1000.0;
/// What was ordered a step ago is kept, unless it is this many times what is worth keeping now.
const CANCEL_ABOVE: f64 = 1.1;
/// In typical errors, the most margin on a timer's later steps: more belongs to the next step alone.
const MOST_TIMER_MARGIN: f32 = 2.0;
/// The margin's feedback is kept while `per_task` changes by a factor in this range, as a learned one does.
const SAME_CAPACITY: Range<f64> = 0.7..1.4;
/// Steps without load after which the last task can go.
const IDLE_STEPS: usize = 16;
/// How often a value that holds is taken as a sample.
const TICK: Span = Span::minutes(1);
/// A day of them. Whatever lies further back is a gap.
const MOST_TICKS: i64 = 1440;
/// Keeps sums of squared levels finite in an `f32`.
const HIGHEST_LEVEL: f64 = 1e12;
const DAY: Span = Span::hours(24);
const WEEK: Span = Span::hours(7 * 24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forecaster {
    pub(super) goal: Goal,
    pub(super) cadence: Cadence,
    /// When the latest measurement began, and its value.
    pub(super) latest: Option<(Timestamp, f64)>,
    /// The highest earlier value of the newest step.
    pub(super) earlier_peak: f64,
    /// Its newest step is still open, and is revised with each value.
    pub(super) history: History,
    pub(super) period: PeriodDetector,
    /// For the steps before a task ordered now could serve.
    pub(super) soon: HorizonModel,
    /// For the step after those.
    pub(super) then: HorizonModel,
    pub(super) margin: Margin,
    /// Steps finished since the start or the last gap, up to [`SETTLING`].
    pub(super) settled: u8,
    pub(super) outlook: Outlook,
    /// What the last finished step called for.
    pub(super) last_order: f64,
    /// The outlook takes the newest step as whole.
    pub(super) is_current: bool,
    /// Whose wall clock days and weeks follow. UTC if none.
    pub(super) timezone: Option<Tz>,
    /// The latest value is a guess, since tasks were at their limit.
    pub(super) is_saturated: bool,
    /// The finished steps in a row that ended so.
    pub(super) saturated_steps: usize,
    pub(super) outliers: Outliers,
    /// Periods to forget once they have ended.
    pub(super) to_forget: Vec<Range<Timestamp>>,
}

impl Forecaster {
    pub fn new(goal: Goal) -> Self {
        Self {
            goal,
            cadence: Cadence::default(),
            latest: None,
            earlier_peak: 0.0,
            history: History::default(),
            period: PeriodDetector::default(),
            soon: HorizonModel::default(),
            then: HorizonModel::default(),
            margin: Margin::default(),
            settled: 0,
            outlook: Outlook::default(),
            last_order: 0.0,
            is_current: false,
            timezone: None,
            is_saturated: false,
            saturated_steps: 0,
            outliers: Outliers::default(),
            to_forget: Vec::new(),
        }
    }

    /// As of the latest value. `None` before the first.
    pub fn outlook(&self) -> Option<Outlook> {
        self.latest.map(|_| self.outlook)
    }

    pub fn latest(&self) -> Option<f64> {
        self.latest.map(|(_, value)| value)
    }

    /// Whether it has seen too little, since it began or since a gap, to justify a scale-in.
    pub fn is_settling(&self) -> bool {
        self.settled < SETTLING
    }

    /// Changes the goal, and keeps what has been learned.
    pub fn aim(&mut self, goal: Goal) {
        let before = std::mem::replace(&mut self.goal, goal);
        if goal.risk != before.risk || !SAME_CAPACITY.contains(&(goal.per_task / before.per_task)) {
            self.margin = Margin::default();
        }
        if let Some((time, _)) = self.latest.filter(|_| goal != before) {
            self.refit(time);
            self.outlook = self.look_ahead();
        }
    }

    /// Makes days and weeks follow a wall clock, from the next value on.
    pub fn set_timezone(&mut self, timezone: Option<Tz>) {
        self.timezone = timezone;
    }

    /// Takes in the load at `time`. A value that is no later than the latest replaces it.
    pub fn observe(&mut self, time: Timestamp, value: f64) {
        self.observe_tasks(time, value, false);
    }

    /// As [`Self::observe`], for a load that is only a guess if the tasks are `saturated`.
    pub fn observe_tasks(&mut self, time: Timestamp, value: f64, saturated: bool) {
        if self.has_collapsed() && self.latest.is_some_and(|(began, _)| time >= began + INSTANT) {
            let to_forget = std::mem::take(&mut self.to_forget);
            *self = Self { timezone: self.timezone, to_forget, ..Self::new(self.goal) };
        }
        match self.latest {
            None => {
                self.refit(time);
                self.history.push(0.0);
                self.latest = Some((time, value));
            }
            Some((began, latest)) if time < began + INSTANT => {
                if value == latest {
                    return;
                }
                self.latest = Some((began, value));
            }
            Some((began, latest)) => {
                self.margin.measure(latest, self.goal.per_task);
                self.cadence.record_gap(time - began);
                self.refit(began);
                self.earlier_peak = self.peak();
                if time >= self.cadence.ends {
                    self.move_on(time, latest);
                }
                self.latest = Some((time, value));
            }
        }
        self.is_saturated = saturated;
        self.history.revise(self.clipped_level(self.peak()));
        self.is_current = self.latest.is_some_and(|(time, _)| self.cadence.completes_step(time));
        if self.is_current {
            self.erase_outliers();
            self.outlook = self.look_ahead();
        } else if value > self.outlook.order {
            // The rest of this step is still to come, so part of one can only add to the outlook.
            self.outlook = self.look_ahead().covering(self.outlook.order, self.outlook.keep);
        }
    }

    /// For a load that is reported only when it changes: the latest value has held until `time`.
    pub fn hold_until(&mut self, time: Timestamp) {
        let Some((since, value)) = self.latest else { return };
        let ticks = (time - since).micros() / TICK.micros();
        for tick in (ticks - MOST_TICKS).max(0)..ticks {
            self.observe(since + Span::from_micros(TICK.micros() * (tick + 1)), value);
        }
    }

    fn has_collapsed(&self) -> bool {
        let (steps, limit) = (self.history.window(0, IDLE_STEPS), self.history.record() / COLLAPSE);
        !steps.is_empty() && steps.iter().all(|step| step.level() > 0.0 && step.level() < limit)
    }

    fn peak(&self) -> f64 {
        self.earlier_peak.max(self.latest().unwrap_or(0.0))
    }

    fn clipped_level(&self, load: f64) -> f32 {
        let (level, record) = (level_of(load), self.history.record());
        if record > 0.0 { level.min(record * LARGEST_JUMP) } else { level }
    }

    fn refit(&mut self, time: Timestamp) {
        let (before, ended) = (self.cadence.step(), self.cadence.ends);
        if self.cadence.refit(time, self.goal.startup) && before > Span::ZERO {
            if self.history.len() > 1 {
                let in_old_steps = |span: Span| span.secs_f64() / before.secs_f64();
                // Without it, shorter steps would move the whole past earlier.
                let offset = in_old_steps(ended - self.cadence.ends).clamp(0.0, 1.0);
                self.history = self.history.resampled(in_old_steps(self.cadence.step()), offset);
            }
            self.period = PeriodDetector::default();
            self.soon.drop_pending();
            self.then.drop_pending();
            self.outliers.interrupt();
        }
    }

    /// Finishes the newest step, and opens the one that holds `time`.
    fn move_on(&mut self, time: Timestamp, latest: f64) {
        if !self.is_current {
            self.erase_outliers();
            self.outlook = self.look_ahead();
        }
        self.count_saturated_step(latest);
        self.finish_step(self.peak());
        let steps = self.cadence.advance(time);
        let (level, day) = (self.clipped_level(latest), self.periods().day.lag(1).max(1));
        self.earlier_peak = 0.0;
        if steps - 1 <= BRIDGED {
            for _ in 1..steps {
                self.history.push(level);
                self.finish_step(latest);
            }
        } else {
            // Missing is not zero: the day before is the best guess, and keeps the cycles whole.
            for _ in 1..steps.min(REACH) {
                self.history.push(if self.history.len() >= day { self.history.at(day - 1) } else { level });
            }
            self.soon.drop_pending();
            self.then.drop_pending();
            self.outliers.skip(steps.min(REACH) - 1);
            self.settled = 0;
        }
        self.history.push(level);
        self.erase_ended_periods();
    }

    fn finish_step(&mut self, peak: f64) {
        let (level, record) = (level_of(peak), self.history.record());
        let verdict = self.outliers.finish_step(level, record, self.cadence.ends, self.cadence.step());
        if verdict == Verdict::Scheduled {
            self.history.revise(level);
        }
        // A guess that sets a record follows the count, and not the load.
        let is_suspect = verdict == Verdict::Suspect || self.saturated_steps > 0 && level > record;
        let (periods, lead) = (self.periods(), self.lead());
        if lead > 0 {
            self.soon.learn(&self.history, &periods, Horizon::soon(lead), is_suspect);
        }
        self.then.learn(&self.history, &periods, Horizon::then(lead), is_suspect);
        self.period.learn(&self.history);
        self.margin.learn(&self.goal, &self.outlook, self.cadence.step(), lead);
        self.last_order = self.outlook.order;
        self.settled = SETTLING.min(self.settled + 1);
    }

    fn lead(&self) -> usize {
        self.cadence.lead(self.goal.startup)
    }

    fn periods(&self) -> Periods {
        let (step, target) = (self.cadence.step(), self.cadence.opened() + self.horizon());
        let [day, week] = [DAY, WEEK].map(|length| calendar::cycle(length, step, self.timezone, target));
        // With long steps, the timer that is found may be the day itself.
        let timer = self.period.steps().map(|steps| if steps == day.period { day } else { Cycle::of(steps) });
        Periods { timer, day, week }
    }

    fn horizon(&self) -> Span {
        Span::from_micros(self.cadence.step().micros() * (self.lead() as i64 + 1))
    }

    fn look_ahead(&self) -> Outlook {
        let (periods, lead) = (self.periods(), self.lead());
        let soon = (lead > 0).then(|| self.soon.curve(&self.history, &periods, Horizon::soon(lead)));
        let then = self.then.curve(&self.history, &periods, Horizon::then(lead));
        self.outlook_from(soon.as_ref(), &then, &periods)
    }

    /// The margin's answer, with the guards against what odds alone would get wrong.
    fn outlook_from(
        &self,
        soon: Option<&ExceedanceCurve>,
        then: &ExceedanceCurve,
        periods: &Periods,
    ) -> Outlook {
        let (order, keep) = self.margin.levels(self.goal.risk, soon, then);
        let margin = (order - then.expected).min(MOST_TIMER_MARGIN * then.residuals.typical());
        let [.., long_error] = then.residuals.scales();
        let burst =
            recurrence::due_burst(&self.history, periods, self.lead() + 1, self.cadence.step(), long_error);
        let order =
            burst.filter(|_| self.goal.risk < recurrence::CHANCE).map_or(order, |burst| order.max(burst));
        // A sudden fall may be a lost scrape or a short outage.
        let before_fall = if then.residuals.has_fallen() {
            self.history.peak(0, usize::from(STEPS_AFTER_FALL) + 1)
        } else {
            0.0
        };
        let plateau = self.history.plateau(self.goal.risk);
        let highest = plateau.into_iter().chain(self.saturation_cap()).fold(f32::MAX, f32::min);
        let is_idle = self.history.peak(0, IDLE_STEPS) == 0.0;
        let load = |level: f32| {
            let load = f64::from(level.min(highest)).powi(2);
            // The odds are never quite nil, and any load at all would take a task.
            if is_idle && load < self.goal.per_task / 2.0 { 0.0 } else { load }
        };
        let outlook = Outlook {
            expected: load(then.expected),
            order: load(order),
            keep: load(keep.max(order).max(before_fall)),
            slack: if plateau.is_some_and(|plateau| keep >= plateau) { 0.0 } else { self.margin.slack() },
            horizon: self.horizon(),
            ..Outlook::default()
        };
        let timer = periods
            .timer
            .and_then(|timer| Timer::confirmed(&self.history, timer.period, self.cadence.step()));
        let outlook = timer.map_or(outlook, |timer| {
            timer.batch(outlook, self.lead(), |level| load((level + margin).max(0.0)))
        });
        let latest = self.latest().unwrap_or(0.0);
        let is_record = latest.sqrt() > f64::from(self.history.record() * (1.0 + PRECISION));
        let has_jumped = soon.into_iter().chain([then]).any(|curve| curve.residuals.has_jumped());
        let is_trusted =
            !is_record && !has_jumped && !self.is_settling() && self.history.steps() >= TRUSTED_AFTER;
        let least = match (is_trusted, is_record && self.is_saturated) {
            (true, _) => latest.min(f64::MIN_POSITIVE),
            (false, true) => (latest * saturation::OVER_GUESS).min(f64::MAX),
            (false, false) => latest,
        };
        // What was ordered for saturated tasks stays for as long as they are.
        if self.is_saturated {
            return outlook.covering(
                least,
                self.outlook.keep.min(latest * saturation::OVER_GUESS).max(self.last_order),
            );
        }
        outlook.covering(least, least.max(self.last_order.min(outlook.keep * CANCEL_ABOVE)))
    }
}

fn level_of(load: f64) -> f32 {
    load.sqrt().min(HIGHEST_LEVEL) as f32
}
