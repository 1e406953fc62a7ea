//! Counts and load as lines that stay readable over weeks.

use std::ops::Range;

use itertools::Itertools;

use crate::core::time::{Span, Timestamp};

pub(crate) type Points = Vec<(Timestamp, f64)>;

/// The mean and the highest value of a step line, in each of `buckets` equal spans of `time`.
/// The first point stands for the time before it too.
pub(crate) fn buckets(
    points: &[(Timestamp, f64)],
    time: &Range<Timestamp>,
    buckets: usize,
) -> (Points, Points) {
    let length = (time.end - time.start).secs_f64() / buckets as f64;
    let edges = (0..=buckets).map(|index| time.start + Span::from_secs_f64(length * index as f64));
    let bucket = |(from, to): (Timestamp, Timestamp)| {
        let first = points.partition_point(|(time, _)| *time <= from).saturating_sub(1);
        let within = &points[first..points.partition_point(|(time, _)| *time < to).max(first + 1)];
        let ends = within.iter().skip(1).map(|(time, _)| *time).chain([to]);
        let (mut start, mut sum, mut highest) = (from, 0.0, 0.0_f64);
        for ((_, value), end) in within.iter().zip(ends) {
            (start, sum, highest) = (end, sum + value * (end - start).secs_f64(), highest.max(*value));
        }
        ((from, sum / (to - from).secs_f64()), (from, highest))
    };
    edges.tuple_windows().filter(|(from, to)| from < to && !points.is_empty()).map(bucket).unzip()
}
