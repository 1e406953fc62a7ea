//! How two counts compared over a stretch of time. Numbers only.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::core::record::{Code, Direction};
use crate::core::time::{Span, Timestamp};
use crate::store::{BothCounts, Point};

/// Counts within this share of the platform's agree. It is the HPA's default tolerance.
pub(super) const TOLERANCE: f64 = 0.1;
/// The share by which evenkeel's count is far below the platform's.
pub(super) const FAR_BELOW: f64 = 0.25;
/// Two moves the same way within this time answer the same change in load. It is twice the HPA's
/// default window for scale-in.
const SAME_MOVE: Span = Span::minutes(10);
const SECONDS_AN_HOUR: f64 = 3600.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Each<T> {
    pub evenkeel: T,
    pub platform: T,
}

/// The time for which evenkeel's count was on one side of the platform's, by more than the tolerance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Side {
    /// Of the time that was compared.
    pub share: f64,
    /// The gap in replicas: its mean over that time, and its largest.
    pub mean: f64,
    pub most: u32,
    /// The middle of the gap with the most replica-hours.
    pub worst_at: Option<Timestamp>,
    #[serde(skip)]
    seconds: f64,
    #[serde(skip)]
    replica_seconds: f64,
    #[serde(skip)]
    worst_replica_seconds: f64,
}

pub(super) fn middle(from: Timestamp, length: Span) -> Timestamp {
    from + Span::from_micros(length.micros() / 2)
}

impl Side {
    fn add(&mut self, gap: u32, from: Timestamp, length: Span) {
        let replica_seconds = f64::from(gap) * length.secs_f64();
        self.seconds += length.secs_f64();
        self.replica_seconds += replica_seconds;
        self.most = self.most.max(gap);
        if replica_seconds > self.worst_replica_seconds {
            self.worst_replica_seconds = replica_seconds;
            self.worst_at = Some(middle(from, length));
        }
    }

    fn finish(&mut self, compared_seconds: f64) {
        if self.seconds > 0.0 {
            (self.share, self.mean) = (self.seconds / compared_seconds, self.replica_seconds / self.seconds);
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Score {
    pub compared_seconds: f64,
    /// The share of that time for which the counts agreed. `None` where there was none.
    pub agreement: Option<f64>,
    pub above: Side,
    pub below: Side,
    /// The start and the end of the longest time for which evenkeel's count stayed [`FAR_BELOW`].
    pub longest_far_below: Option<(Timestamp, Timestamp)>,
    #[serde(skip)]
    last_far_below: Option<(Timestamp, Timestamp)>,
    pub changes: Each<u32>,
    /// Of the moves that both made.
    pub moved_first: Each<u32>,
    pub replica_hours: Each<f64>,
    /// The time in shadow mode that could not be compared, by cause, after the first that could.
    pub uncompared_seconds: BTreeMap<Code, f64>,
}

impl Score {
    /// `points` are in order of time, and the last holds until `until`.
    pub(super) fn of(points: &[Point], since: Timestamp, until: Timestamp) -> Self {
        let (mut score, mut race, mut before) = (Self::default(), Race::default(), None);
        let ends = points.iter().skip(1).map(|next| next.time).chain([Timestamp::NEVER]);
        // A point that another replaces at the same instant never held.
        for (point, end) in points.iter().zip(ends).filter(|(point, end)| point.time < *end) {
            if let Some((from, to)) = before.zip(point.counts).filter(|_| point.time > since) {
                score.note_move(&mut race, point.time, from, to);
            }
            let (from, end) = (point.time.max(since), end.min(until));
            match (point.counts, point.obstacle) {
                _ if end <= from => {}
                (Some(counts), _) => score.note_stretch(counts, from, end - from),
                // Every target starts without data, and that is no fault of its policy.
                (None, Some(code)) if score.compared_seconds > 0.0 || point.time < since => {
                    *score.uncompared_seconds.entry(code).or_default() += (end - from).secs_f64();
                }
                (None, _) => {}
            }
            before = point.counts;
        }
        score.above.finish(score.compared_seconds);
        score.below.finish(score.compared_seconds);
        score.agreement =
            (score.compared_seconds > 0.0).then(|| (1.0 - score.above.share - score.below.share).max(0.0));
        score
    }

    fn note_stretch(&mut self, BothCounts { platform, evenkeel }: BothCounts, from: Timestamp, length: Span) {
        let hours = length.secs_f64() / SECONDS_AN_HOUR;
        self.compared_seconds += length.secs_f64();
        self.replica_hours.platform += f64::from(platform) * hours;
        self.replica_hours.evenkeel += f64::from(evenkeel) * hours;
        let gap = platform.abs_diff(evenkeel);
        if f64::from(gap) > TOLERANCE * f64::from(platform) {
            let side = if evenkeel > platform { &mut self.above } else { &mut self.below };
            side.add(gap, from, length);
        }
        if f64::from(evenkeel) < (1.0 - FAR_BELOW) * f64::from(platform) {
            let start = self.last_far_below.filter(|(_, end)| *end == from).map_or(from, |(start, _)| start);
            self.last_far_below = Some((start, from + length));
            let both = self.longest_far_below.into_iter().chain(self.last_far_below);
            self.longest_far_below = both.max_by_key(|(start, end)| *end - *start);
        }
    }

    fn note_move(&mut self, race: &mut Race, time: Timestamp, from: BothCounts, to: BothCounts) {
        let platform = Direction::between(from.platform, to.platform);
        let evenkeel = Direction::between(from.evenkeel, to.evenkeel);
        self.changes.platform += u32::from(platform.is_some());
        self.changes.evenkeel += u32::from(evenkeel.is_some());
        if let Some(direction) = platform {
            if race.evenkeel.is_answered(direction, time) {
                self.moved_first.evenkeel += 1;
                return;
            }
            race.platform.start(direction, time);
        }
        // In the same instant as the platform, evenkeel has only gone along with it.
        if let Some(direction) = evenkeel {
            match race.platform.is_answered(direction, time) {
                true => self.moved_first.platform += 1,
                false => race.evenkeel.start(direction, time),
            }
        }
    }

    /// The replica-hours between the two lines beyond the tolerance, as a share of the larger line's.
    pub(super) fn distance(&self) -> f64 {
        let between = (self.above.replica_seconds + self.below.replica_seconds) / SECONDS_AN_HOUR;
        between / self.replica_hours.platform.max(self.replica_hours.evenkeel).max(f64::MIN_POSITIVE)
    }

    /// The share of the time that could not be compared, and its main cause.
    pub(super) fn uncompared(&self) -> Option<(f64, Code)> {
        let seconds: f64 = self.uncompared_seconds.values().sum();
        let (cause, _) = self.uncompared_seconds.iter().sorted_by(|a, b| b.1.total_cmp(a.1)).next()?;
        Some((seconds / (seconds + self.compared_seconds), *cause))
    }
}

type Race = Each<OpenMove>;

/// One side's last move, until the other side follows it.
#[derive(Clone, Copy, Debug, Default)]
struct OpenMove(Option<(Direction, Timestamp)>);

impl OpenMove {
    fn start(&mut self, direction: Direction, time: Timestamp) {
        self.0 = Some((direction, time));
    }

    fn is_answered(&mut self, direction: Direction, time: Timestamp) -> bool {
        self.0.take_if(|(way, at)| *way == direction && time <= *at + SAME_MOVE).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(minute: i64) -> Timestamp {
        Timestamp::EPOCH + Span::minutes(minute)
    }

    fn both(at: i64, platform: u32, evenkeel: u32) -> Point {
        Point { time: minute(at), counts: Some(BothCounts { platform, evenkeel }), obstacle: None }
    }

    fn blind(at: i64) -> Point {
        Point { time: minute(at), counts: None, obstacle: Some(Code::NoData) }
    }

    #[test]
    fn agreement_is_weighed_by_time_and_clipped_to_the_range() {
        let points = [
            both(0, 50, 5),
            both(10, 10, 10),
            both(40, 10, 16),
            both(55, 10, 11),
            both(70, 10, 7),
            both(85, 9, 9),
        ];
        let score = Score::of(&points, minute(20), minute(80));
        assert_eq!((score.above.share, score.above.mean, score.above.most), (0.25, 6.0, 6));
        assert_eq!(
            (score.below.share * 6.0, score.below.most, score.below.worst_at),
            (1.0, 3, Some(minute(75)))
        );
        assert!((score.agreement.unwrap() - 35.0 / 60.0).abs() < 1e-9);
        assert!(
            (score.replica_hours.platform - 10.0).abs() < 1e-9
                && (score.replica_hours.evenkeel - 11.25).abs() < 1e-9
        );
    }

    #[test]
    fn whoever_starts_a_move_that_both_make_is_first() {
        let leads = [both(0, 5, 5), both(1, 5, 8), both(2, 9, 9)];
        let follows = [both(3, 12, 12), both(20, 6, 6), both(20, 6, 12), both(22, 6, 6)];
        let too_late = [both(40, 6, 9), both(55, 9, 9)];
        let score = Score::of(&[&leads[..], &follows, &too_late].concat(), minute(0), minute(60));
        assert_eq!(score.moved_first, Each { evenkeel: 1, platform: 2 });
        assert_eq!(score.changes, Each { evenkeel: 5, platform: 4 });
    }

    #[test]
    fn time_without_data_is_set_apart_but_for_the_wait_for_the_first() {
        let score = Score::of(&[blind(0), both(30, 4, 4), blind(60), both(70, 8, 8)], minute(0), minute(70));
        assert_eq!((score.agreement, score.uncompared()), (Some(1.0), Some((0.25, Code::NoData))));
        assert_eq!(score.changes, Each::default());
        assert_eq!(Score::of(&[blind(0)], minute(0), minute(9)).agreement, None);
    }
}
