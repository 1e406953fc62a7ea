//! The counts that a service really had, and what they say about its recorded metrics.

use itertools::Itertools;

use super::fleet::Fleet;
use crate::core::time::{Span, Timestamp};
use crate::simulate::report::{Counts, Course};

pub(crate) type Samples = Vec<(Timestamp, f64)>;

/// The same counts, with the running tasks that a fleet would have had.
pub(crate) fn with_startup(counts: &[Counts], startup: Span) -> Vec<Counts> {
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
pub(crate) struct Past<'a>(pub &'a [Counts]);

impl Past<'_> {
    pub(crate) fn at(&self, time: Timestamp) -> Option<Counts> {
        self.between(time, time).first().copied()
    }

    /// Those in force at some time from `from` to `to`.
    fn between(&self, from: Timestamp, to: Timestamp) -> &[Counts] {
        let after = |time| self.0.partition_point(|counts| counts.time <= time).max(1).min(self.0.len());
        &self.0[after(from).saturating_sub(1)..after(to)]
    }

    /// The seconds that each count of running tasks lasted, from `from` to `to`.
    fn spans(&self, from: Timestamp, to: Timestamp) -> impl Iterator<Item = (f64, f64)> {
        let counts = self.between(from, to);
        let edges = [from].into_iter().chain(counts.iter().skip(1).map(|counts| counts.time)).chain([to]);
        edges
            .tuple_windows()
            .zip(counts)
            .map(|((start, end), counts)| ((end - start).secs_f64(), counts.running.into()))
    }

    pub(crate) fn running_seconds(&self, from: Timestamp, to: Timestamp) -> f64 {
        self.spans(from, to).map(|(seconds, running)| seconds * running).sum()
    }

    /// The fewest and the most tasks that ran at some time from `from` to `to`, if any did.
    pub(crate) fn running_range(&self, from: Timestamp, to: Timestamp) -> Option<(f64, f64)> {
        let running =
            self.between(from, to).iter().map(|counts| counts.running).filter(|running| *running > 0);
        running.minmax().into_option().map(|(fewest, most)| (fewest.into(), most.into()))
    }

    /// What a steady load is over its mean share from `from` to `to`: the harmonic mean of the running tasks.
    pub(crate) fn divisor(&self, from: Timestamp, to: Timestamp) -> Option<f64> {
        let spans = self.spans(from, to).filter(|(_, running)| *running > 0.0);
        // An instant counts as a very short time.
        let spans = spans.map(|(seconds, running)| (seconds.max(1e-9), running));
        let (time, shares) =
            spans.fold((0.0, 0.0), |sums, (seconds, running)| (sums.0 + seconds, sums.1 + seconds / running));
        (time > 0.0).then(|| time / shares)
    }
}
