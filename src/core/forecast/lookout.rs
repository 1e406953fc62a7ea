//! Forecasts the peak of a few steps ahead, and learns from each forecast once they have passed.

use std::array::from_fn;
use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::centre::{Centre, Clues};
use super::cycle::{Echo, Echoes};
use super::errors::Errors;
use super::history::History;
use super::odds::Odds;
use super::scene::{LANES, Scene};

/// The periods of the timer, the day and the week, in steps.
pub type Periods = [Option<usize>; 3];

/// The steps from `first` to `last` after the present one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ahead {
    pub first: usize,
    pub last: usize,
}

/// A forecast that waits for its outcome.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Claim {
    expected: f32,
    errors: Errors,
}

const RUNGS: usize = 3 * LANES;

/// The log odds of passing each of some rising levels.
#[derive(Clone, Copy, Debug)]
pub struct Curve {
    pub expected: f32,
    pub errors: Errors,
    levels: [f32; RUNGS],
    odds: [f32; RUNGS],
}

impl Curve {
    /// The level above which the log odds of a pass stay under `odds`.
    pub fn level_at(&self, odds: f32) -> f32 {
        let Some(below) = self.odds.iter().rposition(|passing| *passing > odds) else {
            return self.levels[0];
        };
        let Some(above) = self.odds.get(below + 1) else { return self.levels[below] };
        let share = (self.odds[below] - odds) / (self.odds[below] - above);
        self.levels[below] + share * (self.levels[below + 1] - self.levels[below])
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lookout {
    centre: Centre,
    odds: Odds,
    errors: Errors,
    /// One for each of the last few finished steps, the newest first.
    claims: VecDeque<Claim>,
}

impl Lookout {
    pub fn curve(&self, history: &History, periods: Periods, ahead: Ahead) -> Curve {
        let scene = self.scene(history, periods, ahead);
        let ladder = scene.ladder();
        let levels: [f32; RUNGS] = from_fn(|rung| ladder.level(rung as f32 / (RUNGS - 1) as f32));
        let mut odds = [0.0; RUNGS];
        for (odds, levels) in odds.as_chunks_mut().0.iter_mut().zip(levels.as_chunks().0) {
            *odds = self.odds.of_passing(&scene, levels);
        }
        Curve { expected: scene.expected, errors: scene.errors, levels, odds }
    }

    /// The newest step is finished: claims what follows it, and judges the claim that it settles.
    pub fn learn(&mut self, history: &History, periods: Periods, ahead: Ahead) {
        let Scene { expected, errors, .. } = self.scene(history, periods, ahead);
        if let Some((claim, outcome)) = self.settled(history, ahead) {
            let (age, echoes) = (ahead.last, echoes(history, ahead.last, periods, ahead));
            let spread = claim.errors.usual();
            self.centre.learn(&Clues::new(history, age, &echoes, &claim.errors), outcome, spread);
            self.odds.learn(
                &Scene::new(history, age, echoes, claim.expected, claim.errors),
                outcome,
                history.steps(),
            );
        }
        self.errors = errors;
        self.claims.truncate(ahead.last - 1);
        self.claims.push_front(Claim { expected, errors });
    }

    /// Drops the claims whose outcomes will not be seen.
    pub fn interrupt(&mut self) {
        self.claims.clear();
    }

    fn settled(&self, history: &History, ahead: Ahead) -> Option<(Claim, f32)> {
        Some((*self.claims.get(ahead.last - 1)?, history.peak(0, ahead.last - ahead.first + 1)))
    }

    fn scene<'a>(&self, history: &'a History, periods: Periods, ahead: Ahead) -> Scene<'a> {
        let mut errors = self.errors.at_level(history.at(0));
        if let Some((claim, outcome)) = self.settled(history, ahead) {
            errors.note(claim.expected, outcome);
        }
        let echoes = echoes(history, 0, periods, ahead);
        let expected = self.centre.expect(&Clues::new(history, 0, &echoes, &errors));
        Scene::new(history, 0, echoes, expected, errors)
    }
}

fn echoes(history: &History, age: usize, periods: Periods, ahead: Ahead) -> Echoes {
    periods.map(|period| Echo::of(history, age, period?, ahead))
}
