//! The fleet report: for each shadowed target, evenkeel's count beside the real autoscaler's.

mod score;

use anyhow::Result;
use serde::Serialize;

use self::score::{Each, FAR_BELOW, Score, Side, TOLERANCE, middle};
use super::{Level, rough};
use crate::core::name::Name;
use crate::core::number::counted;
use crate::core::record::Code;
use crate::core::time::{Span, Timestamp};
use crate::store::{BothCounts, Point, Store};

/// A target agrees if its counts do, and could be compared, for this share of the time.
const MOST_OF_THE_TIME: f64 = 0.9;

/// A week's agreement can hide a missed peak. This outlasts the usual autoscalers' waits to scale in.
const LONG_SHORTFALL: Span = Span::minutes(30);

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Finding {
    /// evenkeel would have run fewer, which may be a saving or an outage.
    Below,
    Above,
    NoData,
    Agrees,
}

impl Finding {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Below => "below",
            Self::Above => "above",
            Self::NoData => "no_data",
            Self::Agrees => "agrees",
        }
    }

    pub(crate) fn level(self) -> Level {
        match self {
            Self::Below => Level::Fault,
            Self::Above | Self::NoData => Level::Notice,
            Self::Agrees => Level::Change,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ComparedTarget {
    pub target: Name,
    pub finding: Finding,
    pub why: String,
    /// The moment to look at. `None` for the present.
    pub look_at: Option<Timestamp>,
    /// What explains that moment.
    pub command: String,
    /// `None` while they cannot be compared.
    pub counts: Option<BothCounts>,
    #[serde(flatten)]
    pub score: Score,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Comparison {
    pub headline: String,
    pub since: Timestamp,
    pub until: Timestamp,
    pub agree: usize,
    pub to_look_at: usize,
    pub replica_hours: Each<f64>,
    /// Worst first.
    pub targets: Vec<ComparedTarget>,
}

/// The targets that are in shadow mode now, and have `search` in their name.
pub(crate) async fn compare(
    store: &Store,
    search: &str,
    since: Timestamp,
    until: Timestamp,
) -> Result<Comparison> {
    let (search, mut targets, mut replica_hours) =
        (search.trim().to_lowercase(), Vec::new(), Each::default());
    for history in store.shadow_histories(since).await? {
        if history.target.to_lowercase().contains(&search) {
            let row = ComparedTarget::of(history.target.clone(), &history.points()?, since, until);
            replica_hours.evenkeel += row.score.replica_hours.evenkeel;
            replica_hours.platform += row.score.replica_hours.platform;
            targets.push(row);
        }
    }
    targets.sort_by(|a, b| a.finding.cmp(&b.finding).then(b.score.distance().total_cmp(&a.score.distance())));
    let to_look_at = targets.partition_point(|row| row.finding != Finding::Agrees);
    let agree = targets.len() - to_look_at;
    let headline = match targets.is_empty() && !search.is_empty() {
        true => "No shadowed target matches".into(),
        false => headline(agree, to_look_at),
    };
    Ok(Comparison { headline, since, until, agree, to_look_at, replica_hours, targets })
}

fn headline(agree: usize, to_look_at: usize) -> String {
    let agreeing = match agree {
        0 => "None agrees".into(),
        1 => "1 agrees".into(),
        many => format!("{many} agree"),
    };
    match (agree, to_look_at) {
        (0, 0) => "No target is in shadow mode".into(),
        (1, 0) => "The 1 shadowed target agrees".into(),
        (_, 0) => format!("All {agreeing}"),
        (_, 1) => format!("{agreeing}; look at this 1"),
        (_, many) => format!("{agreeing}; look at these {many}"),
    }
}

impl Comparison {
    /// The period, unless the question names one.
    pub(crate) const USUAL_PERIOD: Span = Span::hours(24 * 7);

    /// The fleet's totals, and what agreeing means.
    pub(crate) fn summary(&self) -> String {
        let Each { evenkeel, platform } = self.replica_hours;
        let change = if platform > 0.0 {
            format!(" ({:+.0}%)", (evenkeel / platform - 1.0) * 100.0)
        } else {
            String::new()
        };
        format!(
            "Since {}, evenkeel would have run {} replica-hours where the platform ran {}{change}. \
             A target agrees if its counts were within {} for {} of the time.",
            self.since.whole_seconds(),
            hours(evenkeel),
            hours(platform),
            percent(TOLERANCE),
            percent(MOST_OF_THE_TIME),
        )
    }
}

impl ComparedTarget {
    /// The names of [`Self::figures`]. A pair is evenkeel's, and then the platform's.
    pub(crate) const COLUMNS: [&str; 6] =
        ["Agreed", "Above", "Below", "Changes", "Moved first", "Replica-hours"];

    fn of(target: Name, points: &[Point], since: Timestamp, until: Timestamp) -> Self {
        let (score, last) = (Score::of(points, since, until), points.last());
        let obstacle = last.and_then(|last| Some((last.obstacle?, until - last.time.min(until))));
        let differs = |finding, side: &Side, words: &str| {
            let (share, most) = (percent(side.share), counted(side.most.into(), "replica"));
            let why = format!(
                "it would have run {words} for {share} of the time, by {:.1} on average and up to {most}",
                side.mean
            );
            (finding, why, side.worst_at)
        };
        let (finding, why, look_at) = match (score.agreement, obstacle, score.uncompared()) {
            (Some(agreement), ..) if agreement < MOST_OF_THE_TIME => {
                match score.below.share >= score.above.share {
                    true => differs(Finding::Below, &score.below, "fewer"),
                    false => differs(Finding::Above, &score.above, "more"),
                }
            }
            _ if let Some((from, until)) = score.longest_far_below
                && until - from >= LONG_SHORTFALL =>
            {
                let (share, lasted) = (percent(FAR_BELOW), rough(until - from));
                let why =
                    format!("it mostly agrees, but would have run over {share} fewer for {lasted} on end");
                (Finding::Below, why, Some(middle(from, until - from)))
            }
            (_, Some((code, lasted)), _) => {
                (Finding::NoData, format!("{} ({code}, for {})", cause(code), rough(lasted)), None)
            }
            (_, None, Some((share, code))) if 1.0 - share < MOST_OF_THE_TIME => {
                let last_time =
                    points.iter().rfind(|point| point.obstacle == Some(code)).map(|point| point.time);
                let why = format!(
                    "it could not be compared for {} of the time: {} ({code})",
                    percent(share),
                    cause(code)
                );
                (Finding::NoData, why, last_time)
            }
            (None, None, _) => (Finding::NoData, "it has only just been shadowed".into(), None),
            (Some(_), None, _) => (
                Finding::Agrees,
                format!("compared for {}", rough(Span::from_secs_f64(score.compared_seconds))),
                None,
            ),
        };
        let at = look_at.map(|time| format!(" --at {time}")).unwrap_or_default();
        let (command, counts) = (format!("evenkeel explain {target}{at}"), last.and_then(|last| last.counts));
        Self { target, finding, why, look_at, command, counts, score }
    }

    pub(crate) fn figures(&self) -> [String; 6] {
        let Score { agreement, above, below, changes, moved_first, replica_hours, .. } = &self.score;
        let Some(agreement) = agreement else { return ["-"; 6].map(String::from) };
        let side = |side: &Side, sign| match side.most {
            0 => "-".into(),
            most => format!("{} {sign}{most}", percent(side.share)),
        };
        let pair = |each: &Each<u32>| format!("{} / {}", each.evenkeel, each.platform);
        let totals = format!("{} / {}", hours(replica_hours.evenkeel), hours(replica_hours.platform));
        [percent(*agreement), side(above, '+'), side(below, '-'), pair(changes), pair(moved_first), totals]
    }
}

/// Rounded, but never to all or nothing.
fn percent(share: f64) -> String {
    let whole = (share * 100.0).round();
    match share {
        _ if whole == 0.0 && share > 0.0 => "<1%".into(),
        _ if whole == 100.0 && share < 1.0 => ">99%".into(),
        _ => format!("{whole}%"),
    }
}

fn hours(replica_hours: f64) -> String {
    format!("{replica_hours:.*}", usize::from(replica_hours < 100.0))
}

fn cause(code: Code) -> &'static str {
    match code {
        Code::NoData => "a check has no fresh sample",
        Code::NoCount => "the platform has not reported its count",
        Code::NoInventory => "its pool has had no whole inventory",
        Code::Missing => "the workload does not exist",
        Code::Disconnected => "the platform has stopped reporting",
        Code::Paused | Code::Override => "a person has overruled its policy",
        _ => "nothing could be decided",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Over a week at 20 replicas, with evenkeel's count changing at these minutes.
    fn finding(changes: &[(i64, u32)]) -> Finding {
        let point = |&(minute, evenkeel): &(i64, u32)| Point {
            time: Timestamp::EPOCH + Span::minutes(minute),
            counts: Some(BothCounts { platform: 20, evenkeel }),
            obstacle: None,
        };
        let points: Vec<Point> = changes.iter().map(point).collect();
        ComparedTarget::of(
            Name::default(),
            &points,
            Timestamp::EPOCH,
            Timestamp::EPOCH + Comparison::USUAL_PERIOD,
        )
        .finding
    }

    #[test]
    fn one_missed_peak_is_found_in_a_week_that_agrees() {
        assert_eq!(finding(&[(0, 20), (100, 10), (120, 12), (140, 20)]), Finding::Below);
        assert_eq!(finding(&[(0, 20), (100, 10), (120, 20), (125, 10), (145, 20)]), Finding::Agrees);
    }
}
