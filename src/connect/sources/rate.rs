//! Rates from counters.

use std::collections::{HashMap, VecDeque};

use crate::core::time::{Span, Timestamp};

/// A rate is taken over at least this long, since one second of arrivals is mostly noise.
const WINDOW: Span = Span::seconds(10);

/// The rate of a total that falls only when something is purged or made anew.
#[derive(Debug, Default)]
pub(super) struct Rate {
    totals: VecDeque<(Timestamp, f64)>,
    last: Option<f64>,
}

impl Rate {
    /// A second. `None` until there are two totals. Across a fall, the last rate stands.
    pub(crate) fn of(&mut self, total: f64, time: Timestamp) -> Option<f64> {
        if self.totals.back().is_some_and(|&(then, earlier)| total < earlier || time < then) {
            self.totals.clear();
        }
        self.totals.push_back((time, total));
        while self.totals.get(1).is_some_and(|&(then, _)| then + WINDOW <= time) {
            self.totals.pop_front();
        }
        if let Some(&(then, earlier)) = self.totals.front().filter(|(then, _)| *then < time) {
            self.last = Some((total - earlier) / (time - then).secs_f64());
        }
        self.last
    }
}

/// The joint rate of one process's counters, each of which starts at zero.
#[derive(Debug, Default)]
pub(super) struct Counters {
    /// By a digest of the series' labels.
    last: HashMap<u64, f64>,
    /// All that was counted, through restarts.
    total: f64,
    rate: Rate,
    first_read: Option<Timestamp>,
}

impl Counters {
    /// A second. `None` until they have been read for a whole window.
    pub(crate) fn rate(&mut self, series: &[(u64, f64)], time: Timestamp) -> Option<f64> {
        let has_restarted =
            series.iter().any(|(key, value)| self.last.get(key).is_some_and(|last| value < last));
        if has_restarted {
            self.last.clear();
        }
        self.total +=
            series.iter().map(|(key, value)| value - self.last.get(key).unwrap_or(&0.0)).sum::<f64>();
        self.last.clear();
        self.last.extend(series.iter().copied());
        // Over less than the window, a scrape that is a little late would read as more load.
        let has_window = time >= *self.first_read.get_or_insert(time) + WINDOW;
        self.rate.of(self.total, time).filter(|_| has_window)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::EPOCH + Span::seconds(second)
    }

    #[test]
    fn a_purge_is_no_change_in_the_rate() {
        let mut rate = Rate::default();
        let rates =
            [(100.0, 0), (150.0, 5), (20.0, 10), (20.0, 15)].map(|(total, time)| rate.of(total, at(time)));
        assert_eq!(rates, [None, Some(10.0), Some(10.0), Some(0.0)]);
    }

    #[test]
    fn counters_have_no_rate_before_a_whole_window() {
        let mut counters = Counters::default();
        let rates =
            [(0.0, 0), (14.0, 1), (100.0, 10)].map(|(total, time)| counters.rate(&[(1, total)], at(time)));
        assert_eq!(rates, [None, None, Some(10.0)]);
    }

    #[test]
    fn a_steady_load_reads_the_same_through_a_restart_and_series_that_come_and_go() {
        let mut counters = Counters::default();
        let scrapes: [&[(u64, f64)]; 5] = [
            &[(1, 9000.0), (2, 30.0)],
            &[(1, 9060.0), (2, 70.0)],
            &[(1, 20.0), (2, 80.0)],
            &[(1, 70.0), (2, 80.0), (3, 50.0)],
            &[(1, 170.0)],
        ];
        let rates = scrapes.iter().zip(0..).map(|(series, step)| counters.rate(series, at(step * 10)));
        assert_eq!(Vec::from_iter(rates), [None, Some(10.0), Some(10.0), Some(10.0), Some(10.0)]);
    }
}
