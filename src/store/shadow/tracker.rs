//! From the log to two lines for each shadowed target: the platform's count, and evenkeel's. No I/O.
//!
//! evenkeel's count is that of its last shadow command. While it has no objection to the platform's
//! count, it goes along with that.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::core::input::{Input, ReportStatus};
use crate::core::name::Name;
use crate::core::policy::{Mode, Policy};
use crate::core::record::{Code, Command, Decision, Inputs, Record};
use crate::core::time::{Span, Timestamp};
use crate::store::Entry;

/// The kinds of event that [`Event::of`] has a use for.
pub(super) const KINDS: [&str; 5] = ["policy", "rename", "scaling", "scaling.commanded", "scaling.held"];
/// A decision this soon after a change in the platform's count is the answer to it.
const REACTION: Span = Span::seconds(2);
/// Under these, evenkeel's count says nothing of its policy.
const UNINFORMED: [Code; 8] = [
    Code::NoData,
    Code::NoCount,
    Code::NoInventory,
    Code::Missing,
    Code::Disconnected,
    Code::SetAside,
    Code::Paused,
    Code::Override,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BothCounts {
    pub platform: u32,
    pub evenkeel: u32,
}

/// It holds until the next. With neither counts nor an obstacle, the target is not in shadow mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Point {
    pub time: Timestamp,
    pub counts: Option<BothCounts>,
    /// Why the counts cannot be compared.
    pub obstacle: Option<Code>,
}

/// What one record says of one target.
#[derive(Debug)]
pub(super) struct Event {
    pub target: Name,
    position: i64,
    /// When it arrived or was decided, and when it was true.
    time: Timestamp,
    stated: Timestamp,
    pub what: What,
}

#[derive(Debug)]
pub(super) enum What {
    /// With no mode, a deletion. `groups` are a pool's.
    Policy {
        mode: Option<Mode>,
        groups: Vec<Name>,
    },
    Renamed(Name),
    Reported(u32),
    /// `chosen` is the count of a command.
    Decided {
        desired: Option<u32>,
        wanted: Option<u32>,
        chosen: Option<u32>,
        obstacle: Option<Code>,
    },
}

impl Event {
    pub(super) fn of(Entry { position, record }: Entry) -> Option<Self> {
        let decided = |inputs: &Inputs, code: Option<Code>, chosen| What::Decided {
            desired: inputs.desired,
            wanted: inputs.wanted,
            chosen,
            obstacle: code.into_iter().chain(inputs.masked).find(|code| UNINFORMED.contains(code)),
        };
        match record {
            Record::Input(accepted) => {
                let (time, stated) = (accepted.message.received, accepted.time());
                let what = match accepted.input {
                    Input::Policy(None) => What::Policy { mode: None, groups: Vec::new() },
                    Input::Policy(Some(Policy::Service(policy))) => {
                        What::Policy { mode: Some(policy.mode), groups: Vec::new() }
                    }
                    Input::Policy(Some(Policy::Pool(policy))) => What::Policy {
                        mode: Some(policy.mode),
                        groups: policy.groups.iter().map(|group| group.name.clone()).collect(),
                    },
                    Input::Rename(rename) => What::Renamed(rename.to),
                    Input::Scaling(report)
                        if matches!(report.status, ReportStatus::Observed | ReportStatus::Blocked) =>
                    {
                        What::Reported(report.count?.0)
                    }
                    _ => return None,
                };
                Some(Self { target: accepted.target, position, time, stated, what })
            }
            Record::Decision { time, target, decision } => {
                let what = match &decision {
                    Decision::Held(held) => decided(&held.inputs, Some(held.reason.code), None),
                    Decision::Commanded(sent) => decided(&sent.inputs, None, Some(sent.command.to)),
                    _ => return None,
                };
                Some(Self { target, position, time, stated: time, what })
            }
            Record::Rejected(_) | Record::Cluster { .. } => None,
        }
    }
}

/// One target so far. The default is one that has no policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Tracker {
    pub mode: Option<Mode>,
    /// Names its points, once it has been in shadow mode.
    pub series: Option<Uuid>,
    /// A pool's, by their short names. A pool has no count of its own.
    pub groups: Vec<Name>,
    policy_time: Timestamp,
    platform: Option<u32>,
    /// When that count was true. An older report does not replace it.
    platform_time: Timestamp,
    /// `None` while evenkeel goes along with the platform.
    own: Option<u32>,
    /// When it last went along with a change, and from what count, until the next decision.
    followed: Option<(Timestamp, u32)>,
    obstacle: Option<Code>,
    last: Option<Point>,
}

impl Tracker {
    pub(super) fn is_compared(&self) -> bool {
        self.mode == Some(Mode::Shadow) && self.groups.is_empty()
    }

    fn set_platform(&mut self, count: Option<u32>, event: &Event) {
        if count != self.platform {
            let before = self.platform.filter(|_| self.own.is_none());
            self.followed = before.map(|before| (event.time, before));
            (self.platform, self.platform_time) = (count, event.stated);
        }
    }

    /// Takes in a report or a decision, and returns the time from which it counts.
    fn note(&mut self, event: &Event) -> Timestamp {
        match event.what {
            What::Reported(count) if event.stated >= self.platform_time => {
                self.set_platform(Some(count), event)
            }
            What::Decided { chosen: Some(count), obstacle, .. } if self.mode != Some(Mode::Shadow) => {
                self.set_platform(Some(count), event);
                self.obstacle = obstacle;
            }
            What::Decided { desired, wanted, chosen, obstacle } => {
                self.set_platform(desired, event);
                let followed = self.followed.take().filter(|(time, _)| event.time <= *time + REACTION);
                // While it waits to move, it stays where it was, as far as that is on its way.
                let waiting = desired.zip(wanted).filter(|(desired, wanted)| desired != wanted).map(
                    |(desired, wanted)| {
                        let before = followed
                            .map(|(_, before)| before.clamp(desired.min(wanted), desired.max(wanted)));
                        self.own.or(before).unwrap_or(desired)
                    },
                );
                (self.own, self.obstacle) = (chosen.or(waiting).filter(|_| self.is_compared()), obstacle);
                return followed.map_or(event.time, |(time, _)| time);
            }
            What::Reported(_) | What::Policy { .. } | What::Renamed(_) => {}
        }
        event.time
    }

    /// The point that says how it stands now, unless the last one does.
    fn next_point(&mut self, time: Timestamp) -> Option<(Uuid, Point)> {
        let obstacle =
            self.obstacle.or(self.platform.is_none().then_some(Code::NoCount)).filter(|_| self.is_compared());
        let platform = self.platform.filter(|_| self.is_compared() && obstacle.is_none());
        let counts = platform.map(|platform| BothCounts { platform, evenkeel: self.own.unwrap_or(platform) });
        let series = self
            .series
            .filter(|_| self.last.is_none_or(|last| (last.counts, last.obstacle) != (counts, obstacle)))?;
        let time = self.last.map_or(time, |last| last.time.max(time));
        Some((series, *self.last.insert(Point { time, counts, obstacle })))
    }
}

/// The trackers that some events are about, and what those events have added.
#[derive(Debug, Default)]
pub(super) struct Trackers {
    pub by_name: HashMap<Name, Tracker>,
    pub points: HashMap<Uuid, Vec<Point>>,
    /// The series of targets that were deleted.
    pub ended: Vec<Uuid>,
}

impl Trackers {
    pub(super) fn apply(&mut self, event: &Event) {
        let name = &event.target;
        match &event.what {
            What::Policy { mode, groups } => {
                let tracker = self.by_name.entry(name.clone()).or_default();
                if event.stated < tracker.policy_time {
                    return;
                }
                tracker.policy_time = event.stated;
                let before = std::mem::replace(&mut tracker.groups, groups.clone());
                for dropped in before.iter().filter(|group| !groups.contains(group)) {
                    self.set_mode(Name::of_group(name, dropped), None, event);
                }
                groups.iter().for_each(|group| self.set_mode(Name::of_group(name, group), *mode, event));
                self.set_mode(name.clone(), *mode, event);
            }
            What::Renamed(to) => {
                let groups = self.by_name.get(name).map(|tracker| tracker.groups.clone()).unwrap_or_default();
                let groups =
                    groups.iter().map(|group| (Name::of_group(name, group), Name::of_group(to, group)));
                for (old, new) in groups.chain([(name.clone(), to.clone())]) {
                    let left = Tracker { policy_time: event.stated, ..Tracker::default() };
                    let moved = self.by_name.insert(old, left).unwrap_or_default();
                    self.by_name.insert(new, moved);
                }
            }
            What::Reported(_) | What::Decided { .. } => {
                let counted = |tracker: &&mut Tracker| tracker.mode.is_some() && tracker.groups.is_empty();
                let Some(tracker) = self.by_name.get_mut(name).filter(counted) else { return };
                let time = tracker.note(event);
                if let Some((series, point)) = tracker.next_point(time) {
                    self.points.entry(series).or_default().push(point);
                }
            }
        }
    }

    fn set_mode(&mut self, name: Name, mode: Option<Mode>, event: &Event) {
        let new_series = Command::id_for(&name, event.position.unsigned_abs());
        let tracker = self.by_name.entry(name).or_default();
        if mode.is_none() {
            self.ended.extend(tracker.series);
            *tracker = Tracker { policy_time: tracker.policy_time, ..Tracker::default() };
        } else if mode != tracker.mode {
            // A new target has no count of evenkeel's until its first decision.
            tracker.obstacle = tracker.obstacle.or(tracker.mode.is_none().then_some(Code::NoCount));
            (tracker.mode, tracker.own, tracker.followed) = (mode, None, None);
            tracker.series = tracker.series.or(tracker.is_compared().then_some(new_series));
        }
        if let Some((series, point)) = tracker.next_point(event.time) {
            self.points.entry(series).or_default().push(point);
        }
    }
}
