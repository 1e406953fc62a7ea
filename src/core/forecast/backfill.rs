//! Gives a forecaster the load from before its first sample.

use super::history::{History, REACH, RECENT};
use super::horizon::{Horizon, HorizonModel};
use super::period::PeriodDetector;
use super::{Forecaster, level_of};
use crate::core::time::{Span, Timestamp};

/// A level over twice the one of this rank is a glitch. A daily burst has peers from four days on.
const GLITCH_RANK: usize = 3;
const GLITCH: f32 = 2.0;

/// Loads at even intervals. `None` is a gap.
struct Past<'a> {
    start: Timestamp,
    every: Span,
    loads: &'a [Option<f64>],
}

impl Past<'_> {
    /// The peak from `from` until `until`, or where no value falls there, the line between two.
    fn load(&self, from: Timestamp, until: Timestamp) -> Option<f64> {
        let position = |time: Timestamp| (time - self.start).secs_f64() / self.every.secs_f64();
        let (first, end) = (position(from).ceil() as usize, position(until).ceil() as usize);
        if first < end {
            return self
                .loads
                .get(first..end.min(self.loads.len()))?
                .iter()
                .flatten()
                .copied()
                .reduce(f64::max);
        }
        let (before, after) = ((*self.loads.get(first.checked_sub(1)?)?)?, (*self.loads.get(first)?)?);
        Some(before + (after - before) * position(from).fract())
    }
}

impl Forecaster {
    /// Takes in `loads` that are `every` apart from `start`, up to `now`. It leaves out those from
    /// the time that it has seen for itself, so that a repeat changes nothing.
    pub fn backfill(&mut self, start: Timestamp, every: Span, loads: &[Option<f64>], now: Timestamp) {
        let time_of = |index: usize| start + Span::from_micros(every.micros().saturating_mul(index as i64));
        if self.latest.is_none() {
            let past = loads.iter().enumerate().filter_map(|(index, load)| Some((time_of(index), (*load)?)));
            let Some((time, load)) = past.take_while(|(time, _)| *time <= now).last() else { return };
            self.cadence.record_gap(every);
            self.observe(time, load);
        }
        let (step, ends, known) = (self.cadence.step(), self.cadence.ends, self.history.len());
        let opened = |age: usize| ends - Span::from_micros(step.micros() * (age as i64 + 1));
        let past = Past { start, every, loads };
        let ages = known..self.cadence.ages_of(&(start..ends)).end.min(REACH);
        let given = ages.rev().map(|age| past.load(opened(age), opened(age) + step).map(level_of));
        let given: Vec<_> = given.skip_while(Option::is_none).collect();
        if given.is_empty() || self.history.steps() >= REACH as u64 {
            return;
        }
        let mut levels = filled(&given, self.cadence.steps_in(super::DAY));
        levels.extend((0..known).rev().map(|age| self.history.at(age)));
        // Coarser values show the cycles, but would teach that the load is smoother than it is.
        self.rebuild(&levels, every <= step && given.len() > known);
    }

    /// Replaces the history. If it is to `retrain`, the models start again from its recent part.
    fn rebuild(&mut self, levels: &[f32], retrain: bool) {
        self.history = History::default();
        if retrain {
            (self.soon, self.then) = (HorizonModel::default(), HorizonModel::default());
            self.period = PeriodDetector::default();
        }
        let lead = self.lead();
        for (age, level) in (0..levels.len()).rev().zip(levels) {
            self.history.push(*level);
            if retrain && (1..RECENT).contains(&age) {
                let periods = self.periods();
                if lead > 0 {
                    self.soon.learn(&self.history, &periods, Horizon::soon(lead), false);
                }
                self.then.learn(&self.history, &periods, Horizon::then(lead), false);
                self.period.learn(&self.history);
            }
        }
        self.outlook = self.look_ahead();
    }
}

/// With each gap and glitch replaced by the level a `day` before, or else the step before.
fn filled(given: &[Option<f32>], day: usize) -> Vec<f32> {
    let mut sorted: Vec<f32> = given.iter().flatten().copied().filter(|level| *level > 0.0).collect();
    sorted.sort_by(|one, other| other.total_cmp(one));
    let limit = sorted.get(GLITCH_RANK).map_or(f32::MAX, |level| level * GLITCH);
    let mut levels: Vec<f32> = Vec::with_capacity(given.len());
    for level in given {
        let usual = levels.iter().nth_back(day - 1).or(levels.last()).copied().unwrap_or(0.0);
        levels.push(level.filter(|level| *level <= limit).unwrap_or(usual));
    }
    levels
}
