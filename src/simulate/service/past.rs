//! The counts that a service really had, and what they say about its recorded metrics.

use itertools::Itertools;

use super::fleet::Fleet;
use crate::core::time::{Span, Timestamp};
use crate::simulate::report::{Counts, Course};

pub type Samples = Vec<(Timestamp, f64)>;

/// The same counts, with the running tasks that a fleet would have had.
pub fn with_startup(counts: &[Counts], startup: Span) -> Vec<Counts> {
    let (mut fleet, mut course) = (Fleet::new(counts[0].desired, startup), Course::default());
    for order in counts.iter().map(Some).chain([None]) {
        while fleet.next_ready() < order.map_or(Timestamp::NEVER, |order| order.time) {
            let time = fleet.next_ready();
            fleet.ripen(time);
            course.count(fleet.counts(time));
        }
        if let Some(order) = order {
            fleet.scale(order.desired, order.time);
            course.count(fleet.counts(order.time));
        }
    }
    course.counts
}

/// The recorded counts. The first stands for the time before it too.
pub struct Past<'a>(pub &'a [Counts]);

impl Past<'_> {
    pub fn at(&self, time: Timestamp) -> Option<Counts> {
        self.between(time, time).first().copied()
    }

    /// Those in force at some time from `from` to `to`.
    fn between(&self, from: Timestamp, to: Timestamp) -> &[Counts] {
        let after = |time| self.0.partition_point(|counts| counts.time <= time).max(1).min(self.0.len());
        &self.0[after(from).saturating_sub(1)..after(to)]
    }

    pub fn running_seconds(&self, from: Timestamp, to: Timestamp) -> f64 {
        let counts = self.between(from, to);
        let edges = [from].into_iter().chain(counts.iter().skip(1).map(|counts| counts.time)).chain([to]);
        edges
            .tuple_windows()
            .zip(counts)
            .map(|((start, end), counts)| (end - start).secs_f64() * f64::from(counts.running))
            .sum()
    }

    /// Turns averages back into load. Each was measured at some time up to `lag` before it, or
    /// earlier if it has not moved since. Where the count changed in that span, the load is only
    /// known to lie in a range, and is taken to have moved no further than it must have.
    pub fn loads(&self, averages: &Samples, lag: Span, timeout: Span) -> Option<Samples> {
        let (mut loads, mut unmoved) = (Vec::new(), averages[0]);
        let mut load = unmoved.1 * f64::from(self.at(unmoved.0)?.running);
        for &(time, average) in averages {
            unmoved = if average == unmoved.1 { unmoved } else { (time, average) };
            let span = self.between(unmoved.0.max(time - timeout) - lag, time);
            let running = span.iter().map(|counts| counts.running).filter(|running| *running > 0);
            if let Some((fewest, most)) = running.minmax().into_option() {
                load = load.clamp(average * f64::from(fewest), average * f64::from(most));
                loads.push((time, load));
            }
        }
        Some(loads).filter(|loads| !loads.is_empty())
    }
}
