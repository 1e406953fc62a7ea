//! What the load did at the same point of earlier cycles: a timer's, the day's or the week's.

use super::history::History;
use super::lookout::Ahead;

/// How many earlier cycles are consulted.
const TURNS: usize = 8;
/// How much each counts, beside the one after it.
const FADING: f32 = 0.85;

/// Of the timer, the day and the week.
pub type Echoes = [Option<Echo>; 3];

#[derive(Clone, Copy, Debug, Default)]
pub struct Echo {
    turns: usize,
    /// The peak of the steps ahead in each earlier cycle, the latest first.
    ahead: [f32; TURNS],
    /// The same for the latest cycle, a step wider each way: timers jitter and drift.
    pub around: f32,
    /// The usual peak of the steps ahead.
    pub usual: f32,
    /// The usual level at this point, and over the steps just before.
    pub usual_now: f32,
    pub usual_before: f32,
    /// The level at this point of the latest cycle.
    pub last_now: f32,
}

impl Echo {
    /// As seen from `age`. `None` until a whole `period` has passed.
    pub fn of(history: &History, age: usize, period: usize, ahead: Ahead) -> Option<Self> {
        let peak = |then: usize, first: usize, last: usize| {
            (first..=last.min(then - age)).map(|step| history.at(then - step)).fold(0.0, f32::max)
        };
        let first_turn = ahead.last.div_ceil(period);
        let ages = (first_turn..).map(|turn| age + turn * period).take_while(|then| *then < history.len());
        let (mut echo, mut weight, mut total) = (Self::default(), 1.0, 0.0);
        for then in ages.take(TURNS) {
            let (coming, now) = (peak(then, ahead.first, ahead.last), history.at(then));
            if echo.turns == 0 {
                (echo.around, echo.last_now) = (peak(then, ahead.first - 1, ahead.last + 1), now);
            }
            echo.ahead[echo.turns] = coming;
            echo.turns += 1;
            echo.usual += weight * coming;
            echo.usual_now += weight * now;
            echo.usual_before += weight * (1..=3).map(|back| history.at(then + back)).sum::<f32>() / 3.0;
            total += weight;
            weight *= FADING;
        }
        for sum in [&mut echo.usual, &mut echo.usual_now, &mut echo.usual_before] {
            *sum /= total;
        }
        (echo.turns > 0).then_some(echo)
    }

    pub fn highest(&self) -> f32 {
        self.ahead.into_iter().fold(0.0, f32::max)
    }

    pub fn ahead(&self) -> &[f32] {
        &self.ahead[..self.turns]
    }
}
