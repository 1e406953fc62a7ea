//! One metric of one target: the newest sample of each source, and a window where a check has one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::gauge::{Gauge, Reading, Values};
use super::tasks::Tasks;
use super::window::Window;
use crate::core::name::{Name, Text};
use crate::core::policy::Aggregation;
use crate::core::time::{Span, Timestamp};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Source {
    pub(crate) name: Text,
    pub(crate) time: Timestamp,
    /// `None` once retired. The entry stays, so that a late sample does not bring it back.
    pub(crate) value: Option<f64>,
    pub(crate) window: Option<Box<Window>>,
}

/// The usual metric has one source, which is stored inline.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    pub(crate) name: Name,
    /// The longest window of the checks that read this.
    pub(crate) keep: Span,
    pub(crate) last_seen: Option<Timestamp>,
    /// When a source's value last differed from its previous one.
    pub(crate) changed_at: Timestamp,
    pub(crate) sources: SmallVec<[Source; 1]>,
    /// Where each source but the first is.
    pub(crate) slots: BTreeMap<Text, usize>,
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
    pub fn reading(&self, aggregation: &Aggregation, tasks: &Tasks, warmup: Span, now: Timestamp) -> Reading {
        let cache =
            self.gauges.iter().find(|gauge| (gauge.aggregation, gauge.warmup) == (*aggregation, warmup));
        Gauge::read(cache, self.sources.len(), now, &|slot| {
            self.sources[slot].read(aggregation, tasks, warmup, now)
        })
    }

    pub(super) fn slot(&self, source: &Text) -> Option<usize> {
        if self.sources.first()?.name == *source { Some(0) } else { self.slots.get(source).copied() }
    }

    /// Takes in a sample, or with no `value` retires its source. Tells whether it was news.
    pub(super) fn record(
        &mut self,
        name: &Text,
        time: Timestamp,
        value: Option<f64>,
        now: Timestamp,
    ) -> bool {
        let slot = self.slot(name).unwrap_or_else(|| {
            self.sources.push(Source { name: name.clone(), time, value: None, window: None });
            self.index(self.sources.len() - 1)
        });
        let source = &mut self.sources[slot];
        let is_newest = time >= source.time;
        let is_news = is_newest && (time, value) != (source.time, source.value);
        if is_newest {
            if source.value != value {
                self.changed_at = now;
            }
            (source.time, source.value) = (time, value);
            self.last_seen = self.last_seen.max(value.and(Some(time)));
        }
        match (source.value, value) {
            (None, _) => source.window = None,
            (Some(_), Some(value)) if self.keep > Span::ZERO => {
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
        self.keep = keep;
        self.gauges.clear();
        for source in &mut self.sources {
            match source.value.filter(|_| keep > Span::ZERO) {
                Some(value) => source.window.get_or_insert_default().insert(source.time, value),
                None => source.window = None,
            }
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
        warmup: Span,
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

impl Source {
    fn read(&self, aggregation: &Aggregation, tasks: &Tasks, warmup: Span, now: Timestamp) -> Reading {
        let task = if self.name.is_empty() { None } else { tasks.get(&self.name) };
        let Some(last) = self.value.filter(|_| task.is_none_or(|task| task.is_running())) else {
            return Reading::EMPTY;
        };
        let (stale_at, forgotten_at) =
            (self.time + aggregation.stale_after, self.time + aggregation.forget_after);
        if now >= stale_at {
            let is_quiet = task.is_none() && now < forgotten_at;
            return if is_quiet {
                Reading { quiet: 1, valid_until: forgotten_at, ..Reading::EMPTY }
            } else {
                Reading::EMPTY
            };
        }
        let mut reading =
            Reading { oldest: self.time, newest: self.time, valid_until: stale_at, ..Reading::EMPTY };
        // It is the sample's time that matters: a start-up spike is no truer once warm-up is over.
        let warm_at =
            task.filter(|_| warmup > Span::ZERO).map_or(Timestamp::EPOCH, |task| task.since + warmup);
        if self.time < warm_at {
            return Reading { warming: 1, ..reading };
        }
        let from = (now - aggregation.window).max(warm_at - Span::from_micros(1));
        let mut value = last;
        if let Some((oldest, over)) =
            self.window.as_ref().and_then(|window| window.over(aggregation.over, from))
        {
            (value, reading.oldest, reading.valid_until) =
                (over, oldest, stale_at.min(oldest + aggregation.window));
        }
        *(if task.is_some() { &mut reading.tasks } else { &mut reading.shared }) =
            Values::of(value, reading.oldest);
        reading
    }
}
