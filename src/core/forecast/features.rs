//! The inputs of the exceedance model, from what was known at one step.
//!
//! Each feature is a function of a level: how far it lies above the expected one, how often it was
//! exceeded lately, whether it was exceeded at this point of earlier cycles. Higher means likelier
//! to be exceeded. All are ratios, so that the weights hold at any load.

use super::grid::LevelGrid;
use super::history::{Code, History};
use super::math::{rough_ln, symlog};
use super::residuals::Residuals;
use super::seasonal::{SeasonalLag, SeasonalLags};

/// Levels that are evaluated together, in one vector register.
pub(super) const LANES: usize = 8;
pub(super) type Levels = [f32; LANES];

pub(super) const FEATURES: usize = 22;
pub(super) type FeatureMatrix = [Levels; FEATURES];

/// The recent windows in which exceedances are counted, in steps.
const WINDOWS: [usize; 4] = [4, 16, 64, 256];
/// A level under this share of the record is idle.
const IDLE: f32 = 0.02;
/// Keeps ratios finite while the load has always been zero.
const TINY_LEVEL: f32 = 1e-9;
/// In typical errors, the unit of a distance that stays nearly linear far into the tail.
const WIDE_UNIT: f32 = 4.0;
/// The unit of a distance that does not depend on recent errors, as a share of the level.
const RELATIVE_UNIT: f32 = 0.3;
/// Scales the day's and the week's features down, so that they need more evidence than a timer's.
/// A timer is only consulted once it has been detected.
const CALENDAR_SCALE: f32 = 0.5;
/// In typical errors, the width over which an earlier cycle's peak counts as a partial exceedance.
const SEASONAL_BLUR: f32 = 0.5;
/// Additive smoothing of counted exceedances.
const PSEUDO_COUNT: f32 = 0.25;

/// A load that stops dead after a busy spell often returns with a backlog. The log odds of that
/// grow with the log of the busy steps, in units of [`BACKLOG_STEPS`].
const BACKLOG_WEIGHT: f32 = 2.0;
const BACKLOG_STEPS: f32 = 4.0;
/// The longer a load is idle, the less likely it is to return at any one step.
const IDLE_DECAY: f32 = 0.8;
/// A jump that last happened n steps ago has a hazard of about 1 / (n + this).
const JUMP_RECENCY: f32 = 30.0;
/// The log odds of a jump fall by 1 for each such share past the worst residual, up to a limit.
const PAST_WORST_UNIT: f32 = 0.3;
const PAST_WORST_LIMIT: f32 = 5.0;
/// The same past the record level.
const PAST_RECORD_UNIT: f32 = 0.2;
const PAST_RECORD_LIMIT: f32 = 10.0;

pub(super) struct Features<'a> {
    history: &'a History,
    age: usize,
    lags: SeasonalLags,
    pub expected: f32,
    pub residuals: Residuals,
    record: f32,
    mean: f32,
    /// The steps for which the load has been idle.
    idle: f32,
    /// The steps for which it was busy before that.
    busy: f32,
}

impl<'a> Features<'a> {
    pub(crate) fn new(
        history: &'a History,
        age: usize,
        lags: SeasonalLags,
        expected: f32,
        residuals: Residuals,
    ) -> Self {
        let record = history.record().max(history.at(age)) + TINY_LEVEL;
        let quiet = Code::of(record * IDLE);
        let idle = history.window(age, WINDOWS[3]).iter().rev().take_while(|code| **code <= quiet).count();
        let before = history.window(age + idle, if idle > 0 { WINDOWS[2] } else { 0 });
        let busy = before.iter().rev().take_while(|code| **code > quiet).count();
        let mean = history.mean(age, WINDOWS[3]).unwrap_or(expected);
        Self { history, age, lags, expected, residuals, record, mean, idle: idle as f32, busy: busy as f32 }
    }

    pub(crate) fn grid(&self) -> LevelGrid {
        LevelGrid::new(self.expected, self.residuals.typical(), self.record)
    }

    /// One row for each feature. Stored weights follow this order.
    pub(crate) fn matrix(&self, levels: &Levels) -> FeatureMatrix {
        let Self { history, age, expected, record, .. } = *self;
        let ([short, medium, long], typical) = (self.residuals.scales(), self.residuals.typical());
        let below = |mark: f32, unit: f32| levels.map(|level| symlog((mark - level) / unit));
        let [timer, day, week] = &self.lags;
        let widened = |lag: &Option<SeasonalLag>| lag.map_or([0.0; LANES], |lag| below(lag.widened, long));
        let highest = |lag: &Option<SeasonalLag>| lag.map_or([0.0; LANES], |lag| below(lag.highest(), long));
        let calendar = |row: Levels| row.map(|value| value * CALENDAR_SCALE);
        let [in_4, in_16, in_64, in_256] = self.recent_exceedances(levels);
        [
            below(expected, short),
            below(expected, medium),
            below(expected, long),
            below(expected, WIDE_UNIT * typical).map(|value| 2.0 * value),
            below(history.peak(age, WINDOWS[2]), long),
            below(expected, medium).map(|value| value.max(0.0)),
            below(expected, RELATIVE_UNIT * (expected + long)),
            levels.map(|level| 3.0 * ((expected - level) / record).clamp(-2.0, 2.0)),
            below(history.at(age), long),
            below(self.mean, long),
            in_4,
            in_16,
            in_64,
            in_256,
            timer.map_or([0.0; LANES], |lag| soft_exceedances(lag.peaks(), levels, SEASONAL_BLUR * typical)),
            widened(timer),
            calendar(widened(day)),
            calendar(highest(day)),
            calendar(widened(week)),
            calendar(highest(week)),
            [-rough_ln(1.0 + self.idle); LANES],
            [1.0; LANES],
        ]
    }

    /// The log odds, up to a constant, of an unforeseen jump past each level. Jumps are too rare
    /// to learn their shape from, so it is fixed.
    pub(crate) fn jump_log_odds(&self, levels: &Levels) -> Levels {
        let (worst, [.., long]) = (self.residuals.worst(), self.residuals.scales());
        let backlog = BACKLOG_WEIGHT * rough_ln(1.0 + self.busy / BACKLOG_STEPS) / self.idle.max(1.0)
            - IDLE_DECAY * rough_ln(1.0 + self.idle);
        levels.map(|level| {
            let size = level - self.expected;
            let recency = if size < 0.0 {
                0.0
            } else {
                rough_ln(1.0 + self.residuals.steps_since(size) / JUMP_RECENCY)
            };
            let past_worst = ((size - worst) / (PAST_WORST_UNIT * worst + long)).clamp(0.0, PAST_WORST_LIMIT);
            let past_record =
                ((level - self.record) / (PAST_RECORD_UNIT * self.record)).clamp(0.0, PAST_RECORD_LIMIT);
            backlog - recency - past_worst - past_record
        })
    }

    fn recent_exceedances(&self, levels: &Levels) -> [Levels; WINDOWS.len()] {
        let (codes, mut counts, mut seen) = (levels.map(Code::of), [0; LANES], 0);
        WINDOWS.map(|steps| {
            let window = self.history.window(self.age + seen, steps - seen);
            for past in window {
                (0..LANES).for_each(|k| counts[k] += u16::from(*past > codes[k]));
            }
            seen += window.len();
            counts.map(|count| log_odds_ratio(count.into(), seen as f32))
        })
    }
}

/// As [`log_odds_ratio`] for a few `peaks`, where one within `blur` of a level counts in part.
fn soft_exceedances(peaks: &[f32], levels: &Levels, blur: f32) -> Levels {
    let mut counts = [0.0; LANES];
    for peak in peaks {
        (0..LANES).for_each(|k| counts[k] += ((peak - levels[k]) / blur + 0.5).clamp(0.0, 1.0));
    }
    counts.map(|count| log_odds_ratio(count, peaks.len() as f32))
}

/// The smoothed log odds after `count` exceedances in `trials`, less those after none.
fn log_odds_ratio(count: f32, trials: f32) -> f32 {
    rough_ln(
        (count + PSEUDO_COUNT) * (trials + PSEUDO_COUNT) / ((trials - count + PSEUDO_COUNT) * PSEUDO_COUNT),
    )
}
