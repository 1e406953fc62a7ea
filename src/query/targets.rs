//! Where the cluster and its targets stand, with what needs attention first.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::standing::standing;
use super::{Concern, TargetRow, View};
use crate::core::name::Name;
use crate::core::problem::closest;
use crate::core::record::Code;
use crate::core::state::ActiveOverride;
use crate::core::time::Timestamp;

/// An override stays in `settings` after it has expired.
pub(super) const IN_FORCE: &str = "coalesce((override ->> 'until')::timestamptz > now(), true)";

/// The lowest bit of `concerns` is the worst. Targets with no policy come last.
const WORST_FIRST: &str = "nullif(concerns & -concerns, 0), kind = 'unmanaged', target";

#[derive(Clone, Debug, Default)]
pub(crate) struct TargetFilter {
    /// Text in the name, in any case, or a word for a state. Failing those, any text of the row.
    pub search: String,
    /// Only these, unless it is empty.
    pub names: Vec<Name>,
    pub concern: Option<Concern>,
    pub offset: u32,
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Listing {
    /// The targets that match, whatever the limit.
    pub matching: u64,
    pub targets: Vec<TargetRow>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Health {
    pub cluster: String,
    pub time: Timestamp,
    /// The host and process that hold the lease. With none, nothing is being decided.
    pub writer: Option<String>,
    /// When the newest message that has been logged came in.
    pub last_input: Option<Timestamp>,
    pub position: i64,
    pub horizon: i64,
    pub pause: Option<ActiveOverride>,
}

impl Health {
    /// What everyone who looks at the cluster should be told.
    pub(crate) fn warnings(&self) -> Vec<String> {
        self.idle_warning().into_iter().chain(self.pause_warning()).collect()
    }

    pub(crate) fn idle_warning(&self) -> Option<String> {
        self.writer.is_none().then(|| {
            let advice = "Start `evenkeel serve`, or if it runs, see why at its /readyz.";
            format!("No writer is deciding, so the figures are old{}. {advice}", self.since())
        })
    }

    pub(crate) fn pause_warning(&self) -> Option<String> {
        self.pause.as_ref().map(|pause| format!("The whole cluster is paused {pause}."))
    }

    /// Words that follow "the figures are old".
    pub(crate) fn since(&self) -> String {
        let words = |time| format!(": the last input that was read came {}", super::moment(time, self.time));
        self.last_input.map(words).unwrap_or_default()
    }
}

/// The cluster's targets, counted.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Tally {
    pub targets: u64,
    /// A target counts under each that it has.
    pub concerns: BTreeMap<Concern, u64>,
    pub holds: BTreeMap<Code, u64>,
    /// Commands that have had no answer and that the tasks have not followed, however new.
    pub unanswered: u64,
    pub oldest_unanswered: Option<Timestamp>,
}

/// The size of the log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Growth {
    pub events: u64,
    pub bytes: u64,
    pub events_per_day: u64,
    pub bytes_per_day: u64,
    pub oldest_sample: Option<Timestamp>,
    /// The bytes that `serve --log-budget` allows.
    pub budget: Option<u64>,
    pub days_left: Option<f64>,
}

/// Something that was asked for does not exist.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unknown(pub String);

impl View {
    pub(crate) async fn health(&mut self) -> Result<Health> {
        let sql = format!(
            "
            SELECT cluster, now() AS time, position, horizon, sequence_time AS last_input,
                   CASE WHEN lease_until > now() THEN writer END AS writer,
                   (SELECT override FROM evenkeel.settings WHERE cluster = $1 AND target = '_all'
                    AND {IN_FORCE}) AS pause
            FROM evenkeel.clusters WHERE cluster = $1"
        );
        Ok(self.sql(sql).row().await?.ok_or_else(|| Unknown("the cluster is not in the database".into()))?)
    }

    pub(crate) async fn growth(&mut self) -> Result<Growth> {
        Ok(self.sql("SELECT * FROM evenkeel.growth WHERE cluster = $1").row().await?.unwrap_or_default())
    }

    pub(crate) async fn tally(&mut self) -> Result<Tally> {
        #[derive(Deserialize)]
        struct Like {
            concerns: i32,
            hold: Option<Code>,
            targets: u64,
            unanswered: u64,
            oldest: Option<Timestamp>,
        }
        let standing = standing("'{}'::text[]");
        let sql = format!(
            "SELECT concerns, hold, count(*) AS targets, count(awaited_since) AS unanswered, min(awaited_since) AS oldest
             FROM ({standing}) t GROUP BY 1, 2"
        );
        let mut tally = Tally::default();
        for like in self.sql(sql).rows::<Like>().await? {
            tally.targets += like.targets;
            tally.unanswered += like.unanswered;
            tally.oldest_unanswered = tally.oldest_unanswered.into_iter().chain(like.oldest).min();
            for concern in Concern::among(like.concerns) {
                *tally.concerns.entry(concern).or_default() += like.targets;
            }
            if let Some(hold) = like.hold {
                *tally.holds.entry(hold).or_default() += like.targets;
            }
        }
        Ok(tally)
    }

    pub(crate) async fn targets(&mut self, filter: &TargetFilter) -> Result<Listing> {
        let search = filter.search.trim().to_lowercase().replace('\0', " ");
        let named = self.named_targets(&search, filter).await?;
        if named.matching > 0 || search.is_empty() {
            return Ok(named);
        }
        // Sentences come second: they name other targets, and it takes every last decision to search them.
        let whole = TargetFilter { offset: 0, limit: None, ..filter.clone() };
        let mut rows = self.named_targets("", &whole).await?.targets;
        rows.retain(|row| row.text(self.now).to_lowercase().contains(&search));
        let (matching, limit) = (rows.len() as u64, filter.limit.unwrap_or(u32::MAX) as usize);
        Ok(Listing { matching, targets: rows.into_iter().skip(filter.offset as usize).take(limit).collect() })
    }

    /// Those with `search` in their name, or as a word for their state.
    async fn named_targets(&mut self, search: &str, filter: &TargetFilter) -> Result<Listing> {
        #[derive(Deserialize)]
        struct Counted {
            matching: u64,
            concerns: i32,
            row: Option<TargetRow>,
        }
        let (standing, unanswered) = (standing("$3"), Concern::Unanswered.bit());
        // The first row is there to carry the count, even where the page lies past the end.
        let sql = format!(
            "WITH matches AS (
                 SELECT * FROM ({standing}) t
                 WHERE (strpos(lower(target), $2) > 0 OR $2 IN (hold, masked)
                        OR CASE $2 WHEN 'unanswered' THEN concerns & {unanswered} > 0
                                   WHEN 'override' THEN override ?| '{{count,min,max}}'
                                   WHEN 'no_policy' THEN kind = 'unmanaged' WHEN 'pool' THEN kind = 'pool' END)
                   AND (cardinality($3) = 0 OR target = ANY ($3)) AND ($4::integer IS NULL OR concerns & $4 > 0))
             SELECT matching, coalesce(concerns, 0) AS concerns, (SELECT row FROM (
                        SELECT target, kind, pool, mode, hold, masked,
                               CASE WHEN kind <> 'pool' THEN desired END AS desired,
                               pending, starting, running, stopping, reports_tasks, override,
                               coalesce(awaited_since, group_awaited_since) AS unanswered_since, last.*
                        WHERE target IS NOT NULL) row)
             FROM (SELECT count(*) AS matching FROM matches) total
             LEFT JOIN (SELECT * FROM matches ORDER BY {WORST_FIRST} OFFSET $5 LIMIT $6) page ON true
             LEFT JOIN LATERAL (SELECT action, reason, explanation, position, time AS since, until
                                FROM evenkeel.recent_decisions d WHERE d.cluster = $1 AND d.target = page.target
                                ORDER BY position DESC LIMIT 1) last ON true
             ORDER BY {WORST_FIRST}"
        );
        let query =
            self.sql(sql).bind(search).bind(texts(&filter.names)).bind(filter.concern.map(Concern::bit));
        let query = query.bind(i64::from(filter.offset)).bind(filter.limit.map(i64::from));
        let rows: Vec<Counted> = query.rows().await?;
        let (matching, orders) = (rows.first().map_or(0, |first| first.matching), self.orders().await?);
        let complete = |Counted { concerns, row, .. }| {
            let concerns: Vec<_> = Concern::among(concerns).collect();
            Some(TargetRow { concern: concerns.first().copied(), concerns, ..row? }.quoting(&orders))
        };
        Ok(Listing { matching, targets: rows.into_iter().filter_map(complete).collect() })
    }

    /// Every override and pause in force.
    async fn orders(&mut self) -> Result<BTreeMap<Name, ActiveOverride>> {
        let sql = format!(
            "SELECT json_object_agg(target, override) FROM evenkeel.settings
             WHERE cluster = $1 AND jsonb_typeof(override) = 'object' AND {IN_FORCE}"
        );
        Ok(self.sql(sql).value::<BTreeMap<Name, ActiveOverride>>().await?.unwrap_or_default())
    }

    pub(crate) async fn target(&mut self, name: &Name) -> Result<Option<TargetRow>> {
        let filter = TargetFilter { names: vec![name.clone()], ..TargetFilter::default() };
        Ok(self.targets(&filter).await?.targets.pop())
    }

    pub(crate) async fn policy(&mut self, name: &Name) -> Result<Option<Value>> {
        let sql = "SELECT policy FROM evenkeel.settings WHERE cluster = $1 AND target = $2";
        self.sql(sql).bind(name.as_str()).value().await
    }

    /// The override or pause in force. `_all` has the cluster's.
    pub(crate) async fn order(&mut self, name: &Name) -> Result<Option<ActiveOverride>> {
        let sql = format!(
            "SELECT override FROM evenkeel.settings WHERE cluster = $1 AND target = $2 AND {IN_FORCE}"
        );
        self.sql(sql).bind(name.as_str()).value().await
    }

    /// Fails with [`Unknown`], and the likeliest name, unless the log has heard of the target.
    pub(crate) async fn must_know(&mut self, name: &Name) -> Result<()> {
        let sql = "SELECT EXISTS (SELECT FROM evenkeel.allocations WHERE cluster = $1 AND target = $2)
                       OR EXISTS (SELECT FROM evenkeel.records WHERE cluster = $1 AND target = $2)
                       OR EXISTS (SELECT FROM evenkeel.chunks WHERE cluster = $1 AND target = $2)
                       OR EXISTS (SELECT FROM evenkeel.samples_recent WHERE cluster = $1 AND target = $2)";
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
