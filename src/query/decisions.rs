//! Logged decisions and rejections, newest first.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::targets::texts;
use super::{View, count};
use crate::core::name::Name;
use crate::core::record::{Code, Inputs};
use crate::core::time::{Span, Timestamp};

/// Enough of a rejected payload to recognise it by.
const PAYLOAD_BYTES: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DecisionRow {
    pub position: i64,
    pub time: Timestamp,
    pub target: Name,
    /// `up`, `down` or `hold`.
    pub action: String,
    pub from_count: Option<u32>,
    pub to_count: Option<u32>,
    pub reason: Code,
    pub explanation: String,
    pub until: Option<Timestamp>,
    pub shadow: bool,
    pub command: Option<Uuid>,
    /// What came of the command.
    pub status: Option<String>,
    pub answered_at: Option<Timestamp>,
    pub error: Option<String>,
    pub inputs: Inputs,
}

impl DecisionRow {
    /// "10 → 15", or the count that it held at.
    pub fn change(&self) -> String {
        match self.command {
            Some(_) => format!("{} → {}", count(self.from_count), count(self.to_count)),
            None => count(self.from_count),
        }
    }

    /// What the platform made of a command. Empty for a hold.
    pub fn outcome(&self) -> String {
        match (self.status.as_deref(), &self.error) {
            (Some("sent"), _) => "no answer".into(),
            (Some(status), Some(error)) => format!("{status}: {error}"),
            (status, _) => status.unwrap_or_default().into(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct DecisionFilter {
    /// Only these, unless it is empty.
    pub targets: Vec<Name>,
    pub only_commands: bool,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Only positions above this one.
    pub after: i64,
    /// Only positions up to this one.
    pub through: Option<i64>,
    pub limit: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RejectionRow {
    pub position: i64,
    pub time: Timestamp,
    pub subject: String,
    pub cause: String,
    /// Its start, with escapes for bytes that are not ASCII.
    pub payload: String,
}

const WITHIN: &str = "
    cluster = $1 AND position > $2 AND position <= $3
    AND ($4::timestamptz IS NULL OR time >= $4) AND ($5::timestamptz IS NULL OR time <= $5)";

impl View {
    pub async fn decisions(&mut self, filter: &DecisionFilter) -> Result<Vec<DecisionRow>> {
        let newest = |of_target| {
            format!(
                "SELECT * FROM evenkeel.decisions WHERE {WITHIN} AND {of_target} AND (action <> 'hold' OR NOT $8)
                 ORDER BY position DESC LIMIT $6"
            )
        };
        // An index has each target's decisions in order, so several targets are read one by one.
        let chosen = match filter.targets.is_empty() {
            true => newest("cardinality($7) = 0"),
            false => format!("SELECT d.* FROM unnest($7) name, LATERAL ({}) d", newest("target = name")),
        };
        let sql = format!(
            "SELECT d.*, c.status, c.answered_at, c.error FROM ({chosen}) d
             LEFT JOIN LATERAL (SELECT status, answered_at, error FROM evenkeel.commands c
                                WHERE c.cluster = $1 AND c.target = d.target AND c.id = d.command
                                  AND c.generation >= floor(extract(epoch FROM d.time) * 1000)::bigint
                                ORDER BY generation LIMIT 1) c ON d.command IS NOT NULL
             ORDER BY position DESC LIMIT $6"
        );
        self.within(sql, filter).bind(filter.only_commands).rows().await
    }

    /// A rejection has no target, so `filter.targets` is looked for in its subject.
    pub async fn rejections(&mut self, filter: &DecisionFilter) -> Result<Vec<RejectionRow>> {
        let sql = format!(
            "SELECT position, time, subject, cause,
                    encode(substring(coalesce(payload, '') FOR {PAYLOAD_BYTES}), 'escape') AS payload
             FROM evenkeel.rejections
             WHERE {WITHIN} AND (cardinality($7) = 0 OR split_part(subject, '.', 2) = ANY ($7))
             ORDER BY position DESC LIMIT $6"
        );
        self.within(sql, filter).rows().await
    }

    /// The newest rejections of the last hour.
    pub async fn recent_rejections(&mut self, limit: u32) -> Result<Vec<RejectionRow>> {
        let mut newest = self.rejections(&DecisionFilter { limit, ..DecisionFilter::default() }).await?;
        newest.retain(|rejection| rejection.time + Span::hours(1) > self.now);
        Ok(newest)
    }

    /// Whether the writer has logged an input of this kind and target after a position.
    pub async fn has_logged(&mut self, kind: &str, target: &Name, after: i64) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT FROM evenkeel.records
                                  WHERE cluster = $1 AND kind = $2 AND target = $3 AND position > $4)";
        Ok(self.sql(sql).bind(kind).bind(target.as_str()).bind(after).value().await? == Some(true))
    }

    fn within(&mut self, sql: String, filter: &DecisionFilter) -> super::Sql<'_> {
        let query = self.sql(sql).bind(filter.after).bind(filter.through.unwrap_or(i64::MAX));
        let query = query.bind_time(filter.since).bind_time(filter.until);
        query.bind(i64::from(filter.limit)).bind(texts(&filter.targets))
    }
}
