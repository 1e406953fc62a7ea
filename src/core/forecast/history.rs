//! The load of past steps, in bounded memory: recent steps one by one, older ones by their peaks.
//!
//! The model works on *levels*, the square roots of loads. Counting noise is then about as large
//! at any level, zero needs no special case, and the metric's unit makes no difference.

use serde::{Deserialize, Serialize};

/// Steps kept one by one: over a day of the shortest step.
pub(super) const RECENT: usize = 3072;
/// Older steps share one peak between this many.
const STRIDE: usize = 10;
/// Peaks kept: over eight days of the shortest step, so that yesterday has a week before it.
const PEAKS: usize = 2320;
/// The most steps remembered.
pub(super) const REACH: usize = STRIDE * PEAKS;

/// The relative error of a stored level.
pub(super) const PRECISION: f32 = 5e-4;

/// A plateau is looked for in this many recent steps.
const PLATEAU_STEPS: usize = 1024;
/// The load must have risen to it this many times.
const PLATEAU_TOUCHES: u16 = 16;
/// The window must be long enough to expect this many exceedances at the given risk.
const PLATEAU_EVIDENCE: f64 = 2.0;
/// A plateau under this share of the record has been exceeded before.
const PLATEAU_OF_RECORD: f32 = 0.99;

/// A level as a 16-bit float with no sign: loads from 1e-14 to 1e24, to a part in a thousand.
/// Codes order as their levels do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Code(pub i16);

impl Code {
    const ZERO: Self = Self(i16::MIN);
    const DROPPED_BITS: u32 = 13;
    const OFFSET: i32 = ((127 - 24) << 10) - i16::MIN as i32;

    pub(crate) fn of(level: f32) -> Self {
        let rounded =
            (level.max(0.0).to_bits() as i32 + (1 << (Self::DROPPED_BITS - 1))) >> Self::DROPPED_BITS;
        Self((rounded - Self::OFFSET).clamp(i16::MIN.into(), i16::MAX.into()) as i16)
    }

    pub(crate) fn level(self) -> f32 {
        let bits = (i32::from(self.0) + Self::OFFSET) << Self::DROPPED_BITS;
        if self == Self::ZERO { 0.0 } else { f32::from_bits(bits as u32) }
    }
}

/// Ages count steps back from the newest, whose age is 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct History {
    /// Oldest first.
    pub recent: Vec<Code>,
    /// The peak of each [`STRIDE`] steps, oldest first.
    pub peaks: Vec<Code>,
    pub steps: u64,
    /// The highest finished level, fading over the steps remembered.
    pub record: f32,
}

impl History {
    pub(crate) fn steps(&self) -> u64 {
        self.steps
    }

    /// How many ages [`Self::at`] knows.
    pub(crate) fn len(&self) -> usize {
        let known = self.recent.len().max(self.peaks.len() * STRIDE + self.steps_without_peak());
        (self.steps as usize).min(known).min(REACH - STRIDE)
    }

    pub(crate) fn record(&self) -> f32 {
        self.record
    }

    pub(crate) fn push(&mut self, level: f32) {
        self.record = self.at(0).max(self.record * (1.0 - 1.0 / REACH as f32));
        if self.steps > 0 && self.steps.is_multiple_of(STRIDE as u64) {
            let peak = Code::of(self.peak(0, STRIDE));
            push_within(&mut self.peaks, peak, PEAKS);
        }
        push_within(&mut self.recent, Code::of(level), RECENT);
        self.steps += 1;
    }

    /// Replaces the newest step.
    pub(crate) fn revise(&mut self, level: f32) {
        if let Some(newest) = self.recent.last_mut() {
            *newest = Code::of(level);
        }
    }

    /// The level at `age`, or the oldest known.
    pub(crate) fn at(&self, age: usize) -> f32 {
        let age = age.min(self.len().saturating_sub(1));
        if let Some(index) = self.recent.len().checked_sub(age + 1) {
            return self.recent[index].level();
        }
        let peak = self.peaks.iter().nth_back(age.saturating_sub(self.steps_without_peak()) / STRIDE);
        peak.map_or(0.0, |peak| peak.level())
    }

    /// The level at `age`, or just before it where its peak may come from a later step.
    pub(crate) fn before(&self, age: usize) -> f32 {
        if age < self.recent.len() { self.at(age) } else { self.at(age).min(self.at(age + STRIDE)) }
    }

    /// Replaces the level at `age`. Follow it with [`Self::recount_record`].
    pub(crate) fn set(&mut self, age: usize, level: f32) {
        if let Some(code) = self.recent.iter_mut().nth_back(age) {
            *code = Code::of(level);
        }
        let Some(stride) = age.checked_sub(self.steps_without_peak()).map(|age| age / STRIDE) else { return };
        let level = self.peak(self.steps_without_peak() + stride * STRIDE, STRIDE).max(level);
        if let Some(peak) = self.peaks.iter_mut().nth_back(stride) {
            *peak = Code::of(level);
        }
    }

    /// Lowers the record to the highest finished level that is left.
    pub(crate) fn recount_record(&mut self) {
        let highest = self.peaks.iter().chain(self.window(1, RECENT)).max();
        self.record = self.record.min(highest.map_or(0.0, |code| code.level()));
    }

    fn steps_without_peak(&self) -> usize {
        (self.steps.saturating_sub(1) % STRIDE as u64) as usize + 1
    }

    /// Up to `steps` recent steps that end at `age`, oldest first.
    pub(crate) fn window(&self, age: usize, steps: usize) -> &[Code] {
        let end = self.recent.len().saturating_sub(age);
        &self.recent[end.saturating_sub(steps)..end]
    }

    pub(crate) fn peak(&self, age: usize, steps: usize) -> f32 {
        Code(self.window(age, steps).iter().fold(i16::MIN, |peak, code| peak.max(code.0))).level()
    }

    pub(crate) fn mean(&self, age: usize, steps: usize) -> Option<f32> {
        // Eight sums at once: the processor cannot reorder one.
        let (window, mut sums) = (self.window(age, steps), [0.0; 8]);
        let (chunks, rest) = window.as_chunks::<8>();
        for chunk in chunks {
            (0..8).for_each(|k| sums[k] += chunk[k].level());
        }
        let sum = sums.into_iter().chain(rest.iter().map(|code| code.level())).sum::<f32>();
        (!window.is_empty()).then(|| sum / window.len() as f32)
    }

    /// A record that the load keeps coming up against and does not pass: a limit upstream, a job
    /// of a fixed size, or a constant. There is none for a `risk` too small for it to vouch for.
    pub(crate) fn plateau(&self, risk: f64) -> Option<f32> {
        let (window, peak) = (self.window(0, PLATEAU_STEPS), self.peak(0, PLATEAU_STEPS));
        let near = Code::of(peak * (1.0 - 4.0 * PRECISION));
        let pairs = window.iter().zip(window.get(1..)?);
        let touches: u16 = pairs.map(|(from, to)| u16::from((*from < near) & (*to >= near))).sum();
        let holds = touches >= PLATEAU_TOUCHES && risk * window.len() as f64 >= PLATEAU_EVIDENCE
            || window.iter().all(|code| *code == window[0]);
        (holds && peak >= PLATEAU_OF_RECORD * self.record).then_some(peak * (1.0 + 2.0 * PRECISION))
    }

    /// The same past, in steps that are `ratio` times as long and end `offset` of an old step sooner.
    pub(crate) fn resampled(&self, ratio: f64, offset: f64) -> Self {
        let mut resampled = Self::default();
        for age in (0..(((self.len() as f64 - offset) / ratio).ceil() as usize).min(REACH)).rev() {
            let old_age = |age: usize| offset + age as f64 * ratio;
            let (from, to) = (old_age(age) as usize, old_age(age + 1).ceil() as usize);
            resampled.push((from..to.min(self.len())).map(|age| self.at(age)).fold(0.0, f32::max));
        }
        resampled
    }
}

/// Grows, and drops the oldest, a little at a time: a young target stays small.
fn push_within(codes: &mut Vec<Code>, code: Code, keep: usize) {
    const SLACK: usize = 64;
    if codes.len() == keep + SLACK {
        codes.drain(..SLACK);
    } else if codes.len() == codes.capacity() {
        codes.reserve_exact(SLACK);
    }
    codes.push(code);
}
