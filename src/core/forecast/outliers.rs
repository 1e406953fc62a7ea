//! Tells a glitch from a real burst: a short excursion far above the record is an outlier, unless
//! it comes on a schedule or often.

use serde::{Deserialize, Serialize};

use crate::core::time::{Span, Timestamp};

/// An excursion is a run of levels above this multiple of the record: four times the load.
const EXCURSION: f32 = 2.0;
/// One that lasts more steps than this is real.
const LONGEST_STEPS: u32 = 3;
/// One above this multiple of the record, 25 times the load, must last [`LONGEST_WILD`] too.
const WILD: f32 = 5.0;
const LONGEST_WILD: Span = Span::minutes(30);
/// Excursions within this factor in level may have one cause.
const SIMILAR: f32 = 2.0;
/// Outliers remembered. After this many alike in a day, the next is real.
const REMEMBERED: usize = 4;
/// A weekly burst must find the last one.
const REMEMBERED_FOR: Span = Span::hours(8 * 24);
/// How far off its schedule a repeat may start.
const JITTER_STEPS: i64 = 2;
const DAY: Span = Span::hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// Usual, or a burst that has lasted or comes often.
    Real,
    /// It may belong to an outlier, so it should teach nothing.
    Suspect,
    /// A burst that keeps to a schedule, whose size can be believed at once.
    Scheduled,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Excursion {
    start: Timestamp,
    /// Those with a sample.
    steps: u32,
    /// Steps of a gap in it, which were filled in.
    skipped: usize,
    peak: f32,
    /// The record when it began.
    baseline: f32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outliers {
    /// One that may yet prove to be an outlier.
    open: Option<Excursion>,
    /// The newest last.
    past: Vec<Excursion>,
}

impl Outliers {
    /// The steps of an outlier that is over, if the next step comes out at `level`.
    pub(crate) fn ended_by(&mut self, level: f32) -> Option<usize> {
        let outlier = self.open.take_if(|open| level <= open.baseline * EXCURSION)?;
        if self.past.len() == REMEMBERED {
            self.past.remove(0);
        }
        self.past.push(outlier);
        Some(outlier.steps as usize + outlier.skipped)
    }

    /// A `step` has finished at `time` with this `level`. `record` is that of the steps before it.
    pub(super) fn finish_step(&mut self, level: f32, record: f32, time: Timestamp, step: Span) -> Verdict {
        self.past.retain(|outlier| time - outlier.start < REMEMBERED_FOR);
        if self.open.is_none() && record > 0.0 && level > record * EXCURSION {
            self.open = Some(Excursion { start: time, steps: 0, skipped: 0, peak: 0.0, baseline: record });
        }
        let Some(open) = &mut self.open else { return Verdict::Real };
        (open.steps, open.peak) = (open.steps + 1, open.peak.max(level));
        let is_wild = open.peak > open.baseline * WILD;
        let lasted = Span::from_micros(step.micros() * i64::from(open.steps));
        let has_lasted = open.steps > LONGEST_STEPS && (!is_wild || lasted > LONGEST_WILD);
        let verdict = if open.is_scheduled(&self.past, step) {
            Verdict::Scheduled
        } else if has_lasted || open.is_frequent(&self.past) {
            Verdict::Real
        } else {
            return Verdict::Suspect;
        };
        self.open = None;
        verdict
    }

    /// This many `steps` have passed without a sample.
    pub(crate) fn skip(&mut self, steps: usize) {
        self.open.iter_mut().for_each(|open| open.skipped += steps);
    }

    /// Steps are no longer counted as they were, so the open excursion stands as real.
    pub(crate) fn interrupt(&mut self) {
        self.open = None;
    }
}

impl Excursion {
    /// When each of the `past` outliers that are like this one began, the newest first.
    fn precedents<'a>(&self, past: &'a [Self]) -> impl Iterator<Item = Timestamp> + use<'a> {
        let similar = self.peak / SIMILAR..self.peak * SIMILAR;
        past.iter().rev().filter(move |other| similar.contains(&other.peak)).map(|other| other.start)
    }

    /// Whether one like it came at this time of an earlier day, or two came at even intervals.
    fn is_scheduled(&self, past: &[Self], step: Span) -> bool {
        let jitter = step.micros() * JITTER_STEPS;
        let ages: Vec<i64> = self.precedents(past).map(|start| (self.start - start).micros()).collect();
        let is_daily =
            |age: &i64| age + jitter >= DAY.micros() && (age + jitter) % DAY.micros() <= 2 * jitter;
        ages.iter().any(is_daily)
            || matches!(ages[..], [last, before, ..] if (before - 2 * last).abs() <= jitter)
    }

    fn is_frequent(&self, past: &[Self]) -> bool {
        self.precedents(past).filter(|start| self.start - *start < DAY).count() == REMEMBERED
    }
}

/// Whether a metric's `first` level was a glitch, given the peak of the steps `after` it. A rate
/// that is taken from a counter often starts with one.
pub(super) fn is_false_start(first: f32, after: f32) -> bool {
    after > 0.0 && first > after * WILD
}
