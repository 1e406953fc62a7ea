//! What the load did at the same point of earlier cycles: a timer's, the day's or the week's.

use super::history::History;
use super::horizon::Horizon;

/// How many earlier cycles are consulted.
const CYCLES: usize = 8;
/// The weight of each cycle in a mean, over that of the cycle after it.
const DECAY: f32 = 0.85;
/// The latest steps by which an earlier cycle is compared with the present one.
const COMPARED_STEPS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Cycle {
    /// In steps.
    pub period: usize,
    /// The steps that the wall clock has skipped since each earlier cycle, the latest first.
    pub skipped: [isize; CYCLES],
}

impl Cycle {
    pub(crate) fn of(period: usize) -> Self {
        Self { period, skipped: [0; CYCLES] }
    }

    /// The steps back to the same point, this many `cycles` ago.
    pub(crate) fn lag(&self, cycles: usize) -> usize {
        (cycles * self.period).saturating_add_signed(-self.skipped[cycles.min(CYCLES) - 1])
    }
}

pub(super) struct Periods {
    pub timer: Option<Cycle>,
    pub day: Cycle,
    pub week: Cycle,
}

/// Of the timer, the day and the week.
pub(super) type SeasonalLags = [Option<SeasonalLag>; 3];

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SeasonalLag {
    cycles: usize,
    /// The peak over the horizon in each earlier cycle, the latest first.
    peaks: [f32; CYCLES],
    /// The latest cycle's peak over a horizon one step wider each way: timers jitter and drift.
    pub widened: f32,
    pub mean_peak: f32,
    /// The mean level at this point of the cycle.
    pub mean_now: f32,
    /// The mean level over the three steps before it.
    pub mean_before: f32,
    /// The level at this point of the latest cycle.
    pub last_now: f32,
    /// The mean change from this point to the peak, where the cycles that ran most like the present
    /// one count most: the method of analogues.
    pub analogue_change: f32,
}

impl SeasonalLag {
    pub(crate) fn all(history: &History, age: usize, periods: &Periods, horizon: Horizon) -> SeasonalLags {
        [periods.timer.as_ref(), Some(&periods.day), Some(&periods.week)]
            .map(|cycle| Self::of(history, age, cycle?, horizon))
    }

    /// As seen from `age`. `None` until a whole `cycle` has passed.
    fn of(history: &History, age: usize, cycle: &Cycle, horizon: Horizon) -> Option<Self> {
        let peak = |then: usize, first: usize, last: usize| {
            (first..=last.min(then - age)).map(|step| history.at(then - step)).fold(0.0, f32::max)
        };
        let first_cycle = horizon.last.div_ceil(cycle.period);
        let ages =
            (first_cycle..).map(|cycles| age + cycle.lag(cycles)).take_while(|then| *then < history.len());
        let (mut lag, mut weight, mut total) = (Self::default(), 1.0, 0.0);
        let mut distances = [0.0; CYCLES];
        let mut changes = [0.0; CYCLES];
        for then in ages.take(CYCLES) {
            let (coming, now) = (peak(then, horizon.first, horizon.last), history.at(then));
            if lag.cycles == 0 {
                (lag.widened, lag.last_now) = (peak(then, horizon.first - 1, horizon.last + 1), now);
            }
            lag.peaks[lag.cycles] = coming;
            let differences =
                (0..COMPARED_STEPS).map(|back| history.at(then + back) - history.at(age + back));
            distances[lag.cycles] = differences.map(|difference| difference * difference).sum();
            changes[lag.cycles] = coming - now;
            lag.cycles += 1;
            lag.mean_peak += weight * coming;
            lag.mean_now += weight * now;
            lag.mean_before += weight * (1..=3).map(|back| history.at(then + back)).sum::<f32>() / 3.0;
            total += weight;
            weight *= DECAY;
        }
        for sum in [&mut lag.mean_peak, &mut lag.mean_now, &mut lag.mean_before] {
            *sum /= total;
        }
        lag.analogue_change = kernel_mean(&changes[..lag.cycles], &distances[..lag.cycles]);
        (lag.cycles > 0).then_some(lag)
    }

    pub(crate) fn highest(&self) -> f32 {
        self.peaks.into_iter().fold(0.0, f32::max)
    }

    pub(crate) fn peaks(&self) -> &[f32] {
        &self.peaks[..self.cycles]
    }
}

/// The mean of `values`, weighted by a kernel that is as wide as the least of their `distances`.
fn kernel_mean(values: &[f32], distances: &[f32]) -> f32 {
    let width = distances.iter().copied().fold(f32::MAX, f32::min).max(f32::MIN_POSITIVE);
    let weights = distances.iter().map(|distance| width / (distance + width)).map(|weight| weight * weight);
    weights.clone().zip(values).map(|(weight, value)| weight * value).sum::<f32>() / weights.sum::<f32>()
}
