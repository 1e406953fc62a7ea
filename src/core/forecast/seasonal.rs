//! What the load did at the same point of earlier cycles: a timer's, the day's or the week's.

use super::history::History;
use super::horizon::Horizon;

/// How many earlier cycles are consulted.
const CYCLES: usize = 8;
/// The weight of each cycle in a mean, over that of the cycle after it.
const DECAY: f32 = 0.85;

/// The periods of the timer, the day and the week, in steps.
pub(super) type Periods = [Option<usize>; 3];
/// In the same order.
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
}

impl SeasonalLag {
    pub fn all(history: &History, age: usize, periods: Periods, horizon: Horizon) -> SeasonalLags {
        periods.map(|period| Self::of(history, age, period?, horizon))
    }

    /// As seen from `age`. `None` until a whole `period` has passed.
    fn of(history: &History, age: usize, period: usize, horizon: Horizon) -> Option<Self> {
        let peak = |then: usize, first: usize, last: usize| {
            (first..=last.min(then - age)).map(|step| history.at(then - step)).fold(0.0, f32::max)
        };
        let first_cycle = horizon.last.div_ceil(period);
        let ages = (first_cycle..).map(|cycle| age + cycle * period).take_while(|then| *then < history.len());
        let (mut lag, mut weight, mut total) = (Self::default(), 1.0, 0.0);
        for then in ages.take(CYCLES) {
            let (coming, now) = (peak(then, horizon.first, horizon.last), history.at(then));
            if lag.cycles == 0 {
                (lag.widened, lag.last_now) = (peak(then, horizon.first - 1, horizon.last + 1), now);
            }
            lag.peaks[lag.cycles] = coming;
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
        (lag.cycles > 0).then_some(lag)
    }

    pub fn highest(&self) -> f32 {
        self.peaks.into_iter().fold(0.0, f32::max)
    }

    pub fn peaks(&self) -> &[f32] {
        &self.peaks[..self.cycles]
    }
}
