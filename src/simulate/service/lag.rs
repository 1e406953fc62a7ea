//! Turns a recorded average back into load. That takes the tasks that it was measured over, and so
//! its true lag, of which a check's `lag` is only an upper bound.

use itertools::{Itertools, iproduct};

use super::past::{Past, Samples};
use crate::core::number::DUST;
use crate::core::time::{Span, Timestamp};

/// How many delays up to the check's `lag` are tried.
const DELAYS: i64 = 60;
/// Ranges that queries commonly take their rates over, in seconds.
const WINDOWS: [i64; 6] = [0, 30, 60, 120, 300, 600];
/// Changes of the count say all that there is to know of the lag, and this many samples after them are plenty.
const MOST_SAMPLES: usize = 2000;

/// An average covers the `window` that ended `delay` before its time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lag {
    pub delay: Span,
    pub window: Span,
}

impl Lag {
    /// The lag under which the load moves least: under any other, each change of count makes a false
    /// jump in it. `None` where the record cannot tell, as when the count never changed.
    pub(crate) fn fit(averages: &Samples, past: &Past<'_>, longest: Span) -> Option<Self> {
        let follows_change = |[(before, _), (after, _)]: &[(Timestamp, f64); 2]| {
            past.running_range(*before - longest, *after).is_some_and(|(fewest, most)| fewest < most)
        };
        let pairs: Vec<_> =
            averages.array_windows().copied().filter(follows_change).take(MOST_SAMPLES).collect();
        let variation = |lag: &Self| {
            let jump = |[before, after]: &[(Timestamp, f64); 2]| {
                Some((lag.load(*after, past)? - lag.load(*before, past)?).abs())
            };
            pairs.iter().filter_map(jump).sum::<f64>()
        };
        let delays = (0..=DELAYS).map(|step| Span::from_micros(longest.micros() * step / DELAYS));
        let lags =
            iproduct!(WINDOWS.map(Span::seconds), delays).map(|(window, delay)| Self { delay, window });
        let tried: Vec<_> =
            lags.filter(|lag| lag.delay + lag.window <= longest).map(|lag| (variation(&lag), lag)).collect();
        let (least, most) = tried.iter().map(|(variation, _)| *variation).minmax().into_option()?;
        let is_best = |variation: f64| variation <= least + most * DUST;
        // Samples are some way apart, so a range of delays fits as well. The longest flatters no run.
        let (_, plainest) =
            tried.iter().find(|(variation, _)| is_best(*variation)).filter(|_| !is_best(most))?;
        let as_good = tried.iter().skip_while(|(_, lag)| lag != plainest);
        as_good
            .take_while(|(variation, lag)| is_best(*variation) && lag.window == plainest.window)
            .last()
            .map(|(_, lag)| *lag)
    }

    /// How long before its time the middle of a sample lies.
    pub(crate) fn age(self) -> Span {
        self.delay + Span::from_micros(self.window.micros() / 2)
    }

    fn load(self, (time, average): (Timestamp, f64), past: &Past<'_>) -> Option<f64> {
        Some(average * past.divisor(time - self.delay - self.window, time - self.delay)?)
    }

    /// The load behind each average. One that has not moved for up to `timeout` may not have been
    /// measured again, so the load is then taken to have moved no further than it must have.
    /// The second result counts the samples where that made a difference.
    pub(crate) fn loads(self, averages: &Samples, past: &Past<'_>, timeout: Span) -> (Samples, usize) {
        let (mut loads, mut doubtful) = (Samples::new(), 0);
        for run in averages.chunk_by(|a, b| a.1 == b.1) {
            for &(time, average) in run {
                let Some(fresh) = self.load((time, average), past) else { continue };
                let oldest = self.load((run[0].0.max(time - timeout), average), past).unwrap_or(fresh);
                let load =
                    loads.last().map_or(fresh, |(_, last)| last.clamp(fresh.min(oldest), fresh.max(oldest)));
                doubtful += usize::from(load < fresh * (1.0 - DUST));
                loads.push((time, load));
            }
        }
        (loads, doubtful)
    }
}
