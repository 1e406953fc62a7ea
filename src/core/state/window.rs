//! One source's recent samples. The mean or maximum of any tail of them costs a binary search.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::core::limits;
use crate::core::policy::Over;
use crate::core::time::Timestamp;

/// Running sums are fixed-point, so that taking one from another is exact: with floats, one huge
/// sample would swallow every small one after it.
const UNIT: f64 = (1_u64 << 48) as f64;
/// Values above this (about 1e18) count as this in a mean, so that a full window cannot overflow.
const LARGEST: f64 = (1_u64 << 60) as f64;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) time: Timestamp,
    /// The wrapping sum of all samples before this one.
    pub(crate) before: u128,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Window {
    pub(crate) entries: VecDeque<Entry>,
    pub(crate) total: u128,
    /// The samples that no later one exceeds, so their values fall.
    pub(crate) peaks: VecDeque<(Timestamp, f64)>,
}

impl Window {
    /// The value over the samples later than `from`, and the time of the oldest that it rests on.
    pub(crate) fn over(&self, over: Over, from: Timestamp) -> Option<(Timestamp, f64)> {
        match over {
            Over::Last => None,
            Over::Max => self.peaks.get(self.peaks.partition_point(|(time, _)| *time <= from)).copied(),
            Over::Mean => {
                let first = self.entries.partition_point(|entry| entry.time <= from);
                let oldest = self.entries.get(first)?;
                let sum = self.total.wrapping_sub(oldest.before) as f64 / UNIT;
                Some((oldest.time, sum / (self.entries.len() - first) as f64))
            }
        }
    }

    /// A late sample takes its place in time. One with a known time replaces that time's value.
    pub(crate) fn insert(&mut self, time: Timestamp, value: f64) {
        let units = ((value.min(LARGEST) * UNIT) as u128).max(u128::from(value > 0.0));
        let at = self.entries.partition_point(|entry| entry.time < time);
        let sum_before = |index: usize| self.entries.get(index).map_or(self.total, |entry| entry.before);
        let (before, after) = (sum_before(at), sum_before(at + 1));
        let change = if self.entries.get(at).is_some_and(|entry| entry.time == time) {
            units.wrapping_sub(after.wrapping_sub(before))
        } else {
            self.entries.insert(at, Entry { time, before });
            units
        };
        self.entries.range_mut(at + 1..).for_each(|entry| entry.before = entry.before.wrapping_add(change));
        self.total = self.total.wrapping_add(change);

        let peak = self.peaks.partition_point(|(peak, _)| *peak < time);
        if self.peaks.get(peak).is_some_and(|(was_at, was)| *was_at == time && *was > value) {
            self.withdraw_peak(peak, at);
        }
        self.offer_peak(time, value);
    }

    /// Takes out the peak that the `entry`th sample was, and brings back those that it had hidden.
    fn withdraw_peak(&mut self, peak: usize, entry: usize) {
        self.peaks.remove(peak);
        let earlier = peak.checked_sub(1).map(|earlier| self.peaks[earlier].0);
        for at in self.entries.partition_point(|hidden| Some(hidden.time) <= earlier)..entry {
            let (hidden, next) = (self.entries[at], self.entries[at + 1]);
            self.offer_peak(hidden.time, next.before.wrapping_sub(hidden.before) as f64 / UNIT);
        }
    }

    fn offer_peak(&mut self, time: Timestamp, value: f64) {
        let at = self.peaks.partition_point(|(peak, _)| *peak < time);
        if self.peaks.get(at).is_none_or(|(_, later)| *later < value) {
            let end = self.peaks.partition_point(|(peak, _)| *peak <= time);
            let first = self.peaks.partition_point(|(_, peak)| *peak > value).min(end);
            self.peaks.drain(first..end);
            self.peaks.insert(first, (time, value));
        }
    }

    pub(crate) fn forget_until(&mut self, time: Timestamp) {
        while let Some(oldest) = self.entries.front().map(|entry| entry.time)
            && (oldest <= time || self.entries.len() > limits::SAMPLES_PER_WINDOW)
        {
            self.entries.pop_front();
            self.peaks.pop_front_if(|(peak, _)| *peak <= oldest);
        }
    }
}
