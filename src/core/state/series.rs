//! One metric of one target: the newest sample of each source, and a window where a check has one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::gauge::Gauge;
use super::reading::Reading;
use super::source::Source;
use super::tasks::Tasks;
use crate::core::input::Sample;
use crate::core::name::{Name, Text};
use crate::core::policy::Aggregation;
use crate::core::time::{Span, Timestamp};

/// The sources that report this soon after a metric's first sample have nothing to be compared with.
const FIRST_ROUND: Span = Span::seconds(10);
/// Tasks that stop this close together are noted as one departure.
const DEPARTURE_GRAIN: Span = Span::seconds(1);

/// The usual metric has one source, which is stored inline.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    pub(crate) name: Name,
    /// The longest window of the checks that read this.
    pub(crate) keep: Span,
    pub(crate) first_seen: Timestamp,
    pub(crate) last_seen: Option<Timestamp>,
    /// When a source's value last differed from its previous one.
    pub(crate) changed_at: Timestamp,
    pub(crate) sources: SmallVec<[Source; 1]>,
    /// Where each source but the first is.
    pub(crate) slots: BTreeMap<Text, usize>,
    /// Whether the newest sample came from one of the service's tasks.
    pub(crate) is_per_task: bool,
    /// The last values of tasks that stopped after the newest sample was measured, by when they did.
    pub(crate) departed: Vec<(Timestamp, f64)>,
    #[serde(skip)]
    pub(crate) gauges: Vec<Gauge>,
}

impl Series {
    pub(super) fn new(name: Name, keep: Span) -> Self {
        Self { name, keep, ..Self::default() }
    }

    pub fn name(&self) -> &Name {
        &self.name
    }

    pub fn last_seen(&self) -> Option<Timestamp> {
        self.last_seen
    }

    pub fn changed_at(&self) -> Timestamp {
        self.changed_at
    }

    pub fn sources(&self) -> usize {
        self.sources.len()
    }

    /// Each source that is not retired, with its newest sample's time and value.
    pub fn newest(&self) -> impl Iterator<Item = (&Text, Timestamp, f64)> {
        self.sources.iter().filter_map(|source| Some((&source.name, source.time, source.value?)))
    }

    /// The sources as they stand at `now`, read through `aggregation`.
    pub fn reading(
        &self,
        aggregation: &Aggregation,
        tasks: &Tasks,
        warmup: Option<Span>,
        now: Timestamp,
    ) -> Reading {
        let cache =
            self.gauges.iter().find(|gauge| (gauge.aggregation, gauge.warmup) == (*aggregation, warmup));
        let read = |slot: usize| self.sources[slot].read(aggregation, tasks, warmup, now);
        let departed = self.departed.iter().map(|(_, load)| load).sum();
        Reading { departed, ..Gauge::read(cache, self.sources.len(), now, &read) }
    }

    pub(super) fn slot(&self, source: &Text) -> Option<usize> {
        if self.sources.first()?.name == *source { Some(0) } else { self.slots.get(source).copied() }
    }

    /// Takes in a sample, or with no `value` retires its source. Tells whether it was news.
    pub(super) fn record(
        &mut self,
        sample: &Sample,
        (time, is_dated): (Timestamp, bool),
        desired: u32,
        now: Timestamp,
    ) -> bool {
        let value = sample.value;
        let known = self.slot(&sample.source);
        let slot = known.unwrap_or_else(|| {
            self.sources.push(Source { name: sample.source.clone(), time, ..Source::default() });
            self.index(self.sources.len() - 1)
        });
        let source = &mut self.sources[slot];
        let is_newest = time >= source.time;
        let is_change = is_newest && (time, value) != (source.time, source.value);
        // A second value for one stated time replaces the first. It is no second sample, so it confirms
        // nothing and teaches nothing, and sending both again changes nothing.
        let is_correction = is_change && is_dated && time == source.time && known.is_some();
        let is_news = is_change && !is_correction;
        if self.last_seen.is_none() {
            self.first_seen = time;
        }
        let before = if is_correction { source.previous } else { source.value };
        let is_first_round = before.is_none() && time < self.first_seen + FIRST_ROUND;
        if let Some(value) =
            value.filter(|_| is_change && !is_first_round && !(is_correction && source.has_jump_at(time)))
        {
            source.note_jump(time, (before.unwrap_or(0.0), value), self.keep, desired);
        }
        if is_newest {
            if is_change {
                source.previous = before;
            }
            if source.value != value {
                self.changed_at = if is_correction { self.changed_at.max(time) } else { now };
            }
            (source.time, source.value, source.ceiling) = (time, value, sample.ceiling);
            self.last_seen = self.last_seen.max(value.and(Some(time)));
            self.departed.retain(|(at, _)| Some(*at) >= self.last_seen);
        }
        source.window_after = source.window_after.max(value.is_none().then_some(time));
        match (source.value, value) {
            (None, _) => source.window = None,
            // It has come back since.
            (Some(_), None) => source.window.iter_mut().for_each(|window| window.forget_until(time)),
            (Some(_), Some(value))
                if self.keep > Span::ZERO && (is_newest || Some(time) >= source.window_after) =>
            {
                let window = source.window.get_or_insert_default();
                window.insert(time, value);
                window.forget_until(now - self.keep);
            }
            _ => {}
        }
        self.outdate(slot);
        is_news
    }

    /// Starts keeping `keep` of history, from each source's newest sample.
    pub(super) fn keep(&mut self, keep: Span) {
        let has_grown = keep > std::mem::replace(&mut self.keep, keep);
        self.gauges.clear();
        for source in &mut self.sources {
            if has_grown && source.value.is_some() {
                // What has been forgotten must not come back only because it is sent again.
                let oldest = source.window.as_ref().and_then(|window| window.entries.front());
                let oldest = oldest.map_or(source.time, |entry| entry.time);
                source.window_after = source.window_after.max(Some(oldest));
            }
            match source.value.filter(|_| keep > Span::ZERO) {
                Some(value) => source.window.get_or_insert_default().insert(source.time, value),
                None => source.window = None,
            }
        }
    }

    /// The task in `slot` was stopped on purpose at `time`. Its load goes to the others, whose
    /// samples do not show that yet.
    pub(super) fn note_departure(&mut self, slot: usize, time: Timestamp) {
        let Some(value) = self.sources[slot].value.filter(|_| Some(time) >= self.last_seen) else { return };
        match self.departed.last_mut().filter(|(at, _)| time < *at + DEPARTURE_GRAIN) {
            Some((_, load)) => *load = (*load + value).min(f64::MAX),
            None => self.departed.push((time, value)),
        }
    }

    pub(super) fn outdate(&mut self, slot: usize) {
        self.gauges.iter_mut().for_each(|gauge| gauge.outdate(slot));
    }

    pub(super) fn remove(&mut self, slot: usize) {
        let removed = self.sources.swap_remove(slot);
        self.slots.remove(&removed.name);
        if slot < self.sources.len() {
            self.index(slot);
        }
        self.outdate(slot);
        self.outdate(self.sources.len());
    }

    pub(super) fn forget_before(&mut self, time: Timestamp) {
        self.departed.retain(|(at, _)| *at >= time);
        for slot in (0..self.sources.len()).rev() {
            if self.sources[slot].time < time {
                self.remove(slot);
            }
        }
    }

    fn index(&mut self, slot: usize) -> usize {
        let name = &self.sources[slot].name;
        if slot == 0 {
            self.slots.remove(name)
        } else {
            self.slots.insert(name.clone(), slot)
        };
        slot
    }

    /// Makes [`Self::reading`] cheap at `now`.
    pub(super) fn warm_cache(
        &mut self,
        aggregation: Aggregation,
        tasks: &Tasks,
        warmup: Option<Span>,
        now: Timestamp,
    ) {
        if self.sources.len() <= 1 {
            return self.gauges.clear();
        }
        let at = self
            .gauges
            .iter()
            .position(|gauge| (gauge.aggregation, gauge.warmup) == (aggregation, warmup))
            .unwrap_or_else(|| {
                self.gauges.push(Gauge::new(aggregation, warmup));
                self.gauges.len() - 1
            });
        let sources = &self.sources;
        self.gauges[at]
            .refresh(sources.len(), now, &|slot| sources[slot].read(&aggregation, tasks, warmup, now));
    }
}
