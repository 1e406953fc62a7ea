//! Where the cluster and its targets stand, with what needs attention first.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Level, View};
use crate::core::name::Name;
use crate::core::policy::Mode;
use crate::core::problem::closest;
use crate::core::record::Code;
use crate::core::state::ActiveOverride;
use crate::core::time::Timestamp;

/// An override stays in `settings` after it has expired.
const IN_FORCE: &str = "coalesce((override ->> 'until')::timestamptz > now(), true)";

/// Every target, with what tells it apart. It reads no decision, so that it is quick for them all.
/// `rank` is the number of its [`Concern`].
fn standing() -> String {
    let holds =
        Concern::HOLDS.map(|(hold, concern)| format!("WHEN '{hold}' THEN {}", concern as i32)).join(" ");
    let (unanswered, manual) = (Concern::Unanswered as i32, Concern::Manual as i32);
    format!("
    SELECT a.*, s.policy, s.policy ->> 'mode' AS mode,
           s.override,
           CASE WHEN s.policy ? 'groups' THEN 'pool' WHEN s.policy IS NOT NULL THEN 'service'
                WHEN a.target IN (SELECT target || '/' || (jsonb_array_elements(policy -> 'groups') ->> 'name')
                                  FROM evenkeel.settings WHERE cluster = $1 AND policy ? 'groups') THEN 'group'
                ELSE 'unmanaged' END AS kind,
           least(CASE a.hold {holds} END, CASE WHEN s.override IS NOT NULL THEN {manual} END,
                 CASE WHEN a.awaited_since < now() - interval '1 minute' THEN {unanswered} END) AS rank
    FROM (SELECT *, CASE WHEN pending + starting + running <> desired THEN unanswered_since END AS awaited_since
          FROM evenkeel.allocations WHERE cluster = $1) a
    LEFT JOIN (SELECT target, policy, CASE WHEN {IN_FORCE} THEN override END AS override
               FROM evenkeel.settings WHERE cluster = $1) s USING (target)"
    )
}

/// Targets with no policy come last.
const WORST_FIRST: &str = "rank, kind = 'unmanaged', target";

/// Why a target needs a look, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Concern {
    /// The platform refused its last command.
    Failing,
    /// For a minute, its last command has had no answer, and its tasks have not followed.
    Unanswered,
    /// It lacks samples, a count or an inventory.
    Blind,
    /// It needs more than it may have.
    Limited,
    /// A person has paused it, or set its count or bounds.
    Manual,
}

impl Concern {
    const ALL: [Self; 5] = [Self::Failing, Self::Unanswered, Self::Blind, Self::Limited, Self::Manual];

    pub fn label(self) -> &'static str {
        match self {
            Self::Failing => "failing",
            Self::Unanswered => "unanswered",
            Self::Blind => "without data",
            Self::Limited => "at a limit",
            Self::Manual => "paused or overridden",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Service,
    Pool,
    Group,
    /// It has a count and no policy.
    Unmanaged,
}

/// A target now. From `action` on, the fields are those of its last decision.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TargetRow {
    pub target: Name,
    pub kind: Kind,
    pub mode: Option<Mode>,
    pub concern: Option<Concern>,
    pub hold: Option<Code>,
    pub desired: Option<u32>,
    pub pending: u32,
    pub starting: u32,
    pub running: u32,
    pub stopping: u32,
    pub r#override: Option<ActiveOverride>,
    pub unanswered_since: Option<Timestamp>,
    pub action: Option<String>,
    pub reason: Option<Code>,
    pub explanation: Option<String>,
    pub position: Option<i64>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl TargetRow {
    /// One word for where it stands.
    pub fn state(&self) -> &'static str {
        match (self.kind, self.concern) {
            (Kind::Unmanaged, _) => "no_policy",
            (_, Some(Concern::Unanswered))
                if self.hold.is_none_or(|hold| Level::of_hold(hold) == Level::Calm) =>
            {
                "unanswered"
            }
            _ => self.reason.map_or("new", Code::as_str),
        }
    }

    /// One sentence for the same.
    pub fn why(&self, now: Timestamp) -> String {
        let unanswered = self.unanswered_since.filter(|_| self.is_unanswered()).map(|sent| {
            let (to, sent) = (super::count(self.desired), super::when(sent, now));
            format!("the command to go to {to} went out {sent}, and the platform has neither answered nor followed")
        });
        match self.state() {
            "no_policy" => "its count is known, and no policy scales it".into(),
            "unanswered" => unanswered.unwrap_or_default(),
            _ => self.explanation.iter().chain(&unanswered).join("; "),
        }
    }

    /// Since when it has been in its [`state`](Self::state).
    pub fn state_since(&self) -> Option<Timestamp> {
        if self.state() == "unanswered" { self.unanswered_since } else { self.since }
    }

    pub fn is_unanswered(&self) -> bool {
        self.concern == Some(Concern::Unanswered)
    }
}

#[derive(Clone, Debug, Default)]
pub struct TargetFilter {
    /// Text in the name, in any case, or a hold's code.
    pub search: String,
    /// Only these, unless it is empty.
    pub names: Vec<Name>,
    pub concern: Option<Concern>,
    pub offset: u32,
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Listing {
    /// The targets that match, whatever the limit.
    pub matching: u64,
    pub targets: Vec<TargetRow>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Health {
    pub cluster: String,
    pub time: Timestamp,
    /// The host and process that hold the lease. With none, nothing is being decided.
    pub writer: Option<String>,
    pub position: i64,
    pub horizon: i64,
    pub pause: Option<ActiveOverride>,
}

impl Health {
    /// What everyone who looks at the cluster should be told.
    pub fn warnings(&self) -> Vec<String> {
        let idle = "No writer is deciding: start `evenkeel serve`, or if it runs, see why at its /readyz.";
        let paused = self.pause.iter().map(|pause| format!("The whole cluster is paused {pause}."));
        self.writer.is_none().then(|| idle.to_owned()).into_iter().chain(paused).collect()
    }
}

/// The cluster's targets, counted.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Tally {
    pub targets: u64,
    pub concerns: BTreeMap<Concern, u64>,
    pub holds: BTreeMap<Code, u64>,
    /// Commands that have had no answer and that the tasks have not followed, however new.
    pub unanswered: u64,
    pub oldest_unanswered: Option<Timestamp>,
}

/// The size of the log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Growth {
    pub events: u64,
    pub bytes: u64,
    pub events_per_day: u64,
    pub bytes_per_day: u64,
    pub oldest_sample: Option<Timestamp>,
}

/// Something that was asked for does not exist.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unknown(pub String);

impl View {
    pub async fn health(&mut self) -> Result<Health> {
        let sql = format!("
            SELECT cluster, now() AS time, position, horizon, CASE WHEN lease_until > now() THEN writer END AS writer,
                   (SELECT override FROM evenkeel.settings WHERE cluster = $1 AND target = '_all'
                    AND {IN_FORCE}) AS pause
            FROM evenkeel.clusters WHERE cluster = $1");
        Ok(self.sql(sql).row().await?.ok_or_else(|| Unknown("the cluster is not in the database".into()))?)
    }

    pub async fn growth(&mut self) -> Result<Growth> {
        Ok(self.sql("SELECT * FROM evenkeel.growth WHERE cluster = $1").row().await?.unwrap_or_default())
    }

    pub async fn tally(&mut self) -> Result<Tally> {
        #[derive(Deserialize)]
        struct Like {
            rank: Option<usize>,
            hold: Option<Code>,
            targets: u64,
            unanswered: u64,
            oldest: Option<Timestamp>,
        }
        let standing = standing();
        let sql = format!(
            "SELECT rank, hold, count(*) AS targets, count(awaited_since) AS unanswered, min(awaited_since) AS oldest
             FROM ({standing}) t GROUP BY 1, 2"
        );
        let mut tally = Tally::default();
        for like in self.sql(sql).rows::<Like>().await? {
            tally.targets += like.targets;
            tally.unanswered += like.unanswered;
            tally.oldest_unanswered = tally.oldest_unanswered.into_iter().chain(like.oldest).min();
            if let Some(concern) = like.rank.map(|rank| Concern::ALL[rank]) {
                *tally.concerns.entry(concern).or_default() += like.targets;
            }
            if let Some(hold) = like.hold {
                *tally.holds.entry(hold).or_default() += like.targets;
            }
        }
        Ok(tally)
    }

    pub async fn targets(&mut self, filter: &TargetFilter) -> Result<Listing> {
        #[derive(Deserialize)]
        struct Counted {
            matching: u64,
            rank: Option<usize>,
            row: TargetRow,
        }
        let (standing, unanswered) = (standing(), Concern::Unanswered as i32);
        let sql = format!(
            "SELECT matching, rank, (SELECT row FROM (
                        SELECT target, kind, mode, hold, CASE WHEN kind <> 'pool' THEN desired END AS desired,
                               pending, starting, running, stopping, override,
                               awaited_since AS unanswered_since, last.*) row)
             FROM (SELECT *, count(*) OVER () AS matching FROM ({standing}) t
                   WHERE (strpos(lower(target), $2) > 0 OR hold = $2 OR rank = {unanswered} AND $2 = 'unanswered')
                     AND (cardinality($3) = 0 OR target = ANY ($3)) AND ($4::integer IS NULL OR rank = $4)
                   ORDER BY {WORST_FIRST} OFFSET $5 LIMIT $6) page
             LEFT JOIN LATERAL (SELECT action, reason, explanation, position, time AS since, until
                                FROM evenkeel.decisions d WHERE d.cluster = $1 AND d.target = page.target
                                ORDER BY position DESC LIMIT 1) last ON true
             ORDER BY {WORST_FIRST}"
        );
        let query = self.sql(sql).bind(filter.search.trim().to_lowercase().replace('\0', " "));
        let query = query.bind(texts(&filter.names)).bind(filter.concern.map(|concern| concern as i32));
        let query = query.bind(i64::from(filter.offset)).bind(filter.limit.map(i64::from));
        let rows: Vec<Counted> = query.rows().await?;
        let matching = rows.first().map_or(0, |first| first.matching);
        let ranked =
            |Counted { rank, row, .. }| TargetRow { concern: rank.map(|rank| Concern::ALL[rank]), ..row };
        Ok(Listing { matching, targets: rows.into_iter().map(ranked).collect() })
    }

    pub async fn target(&mut self, name: &Name) -> Result<Option<TargetRow>> {
        let filter = TargetFilter { names: vec![name.clone()], ..TargetFilter::default() };
        Ok(self.targets(&filter).await?.targets.pop())
    }

    pub async fn policy(&mut self, name: &Name) -> Result<Option<Value>> {
        let sql = "SELECT policy FROM evenkeel.settings WHERE cluster = $1 AND target = $2";
        self.sql(sql).bind(name.as_str()).value().await
    }

    /// The override or pause in force. `_all` has the cluster's.
    pub async fn order(&mut self, name: &Name) -> Result<Option<ActiveOverride>> {
        let sql = format!(
            "SELECT override FROM evenkeel.settings WHERE cluster = $1 AND target = $2 AND {IN_FORCE}"
        );
        self.sql(sql).bind(name.as_str()).value().await
    }

    /// Fails with [`Unknown`], and the likeliest name, unless the log has heard of the target.
    pub async fn must_know(&mut self, name: &Name) -> Result<()> {
        let sql = "SELECT EXISTS (SELECT FROM evenkeel.allocations WHERE cluster = $1 AND target = $2)
                       OR EXISTS (SELECT FROM evenkeel.records WHERE cluster = $1 AND target = $2)
                       OR EXISTS (SELECT FROM evenkeel.samples WHERE cluster = $1 AND target = $2)";
        if self.sql(sql).bind(name.as_str()).value().await? == Some(true) {
            return Ok(());
        }
        let sql = "SELECT target FROM evenkeel.allocations WHERE cluster = $1";
        let known: Vec<String> = self.sql(sql).values().await?;
        let hint = match closest(name, known.iter().map(String::as_str)) {
            Some(meant) => format!("did you mean {meant}?"),
            None => "`evenkeel status` lists them".into(),
        };
        Err(Unknown(format!("cluster {} has no target {name}: {hint}", self.cluster)).into())
    }
}

pub(super) fn texts(names: &[Name]) -> Vec<&str> {
    names.iter().map(Name::as_str).collect()
}
