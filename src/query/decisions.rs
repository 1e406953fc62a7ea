//! Logged decisions, newest first.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::targets::texts;
use super::words::some_of;
use super::{View, count};
use crate::core::name::{Name, Text};
use crate::core::record::{Code, Inputs};
use crate::core::time::Timestamp;

/// The nodes or tasks of a scale-in that one line names.
const NAMED: usize = 5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DecisionRow {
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
    /// The nodes or tasks that a scale-in names.
    pub remove: Vec<Text>,
    pub inputs: Inputs,
}

impl DecisionRow {
    /// "10 → 15", or the count that it held at.
    pub(crate) fn change(&self) -> String {
        match self.command {
            Some(_) => format!("{} → {}", count(self.from_count), count(self.to_count)),
            None => count(self.from_count),
        }
    }

    /// The explanation, and what it takes away.
    pub(crate) fn why(&self) -> String {
        match self.remove.is_empty() {
            true => self.explanation.clone(),
            false => format!("{}; removes {}", self.explanation, some_of(&self.remove, NAMED)),
        }
    }

    /// Forgets an answer that came after `time`.
    pub(crate) fn rewind_to(&mut self, time: Timestamp) {
        if self.answered_at.is_some_and(|answered| answered > time) {
            (self.status, self.answered_at, self.error) = (Some("sent".into()), None, None);
        }
    }

    /// What the platform made of a command. Empty for a hold.
    pub(crate) fn outcome(&self) -> String {
        match (self.status.as_deref(), &self.error) {
            (Some("sent"), _) => "no answer".into(),
            (Some(status), Some(error)) => format!("{status}: {error}"),
            (status, _) => status.unwrap_or_default().into(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct DecisionFilter {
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

/// The most that one plan can give a group.
const COMMANDS_A_PLAN: u32 = 16;

pub(super) const WITHIN: &str = "
    cluster = $1 AND position > $2 AND position <= $3
    AND ($4::timestamptz IS NULL OR time >= $4) AND ($5::timestamptz IS NULL OR time <= $5)";

impl View {
    pub(crate) async fn decisions(&mut self, filter: &DecisionFilter) -> Result<Vec<DecisionRow>> {
        // An index has each target's decisions in order, so several targets are read one by one.
        let chosen = "SELECT d.* FROM unnest(CASE cardinality($7) WHEN 0 THEN '{NULL}' ELSE $7 END) name,
                      evenkeel.newest_decisions($1, name, $6, $8, $2, $3, $4, $5) d";
        let sql = format!(
            "SELECT d.*, c.status, c.answered_at, c.error,
                    coalesce(CASE WHEN d.action = 'down' THEN (
                        SELECT data #> '{{command,remove}}' FROM evenkeel.events e
                        WHERE e.cluster = $1 AND e.position = d.position AND e.kind = 'scaling.commanded'
                    ) END, '[]') AS remove
             FROM (SELECT * FROM ({chosen}) d ORDER BY position DESC LIMIT $6) d
             -- A generation is the command's time, or a little later. In a plan made apart it is the plan's start.
             LEFT JOIN LATERAL (
                 SELECT status, answered_at, error
                 FROM (SELECT floor(extract(epoch FROM d.time) * 1000)::bigint AS millis) sent, LATERAL (
                     (SELECT * FROM evenkeel.commands WHERE cluster = $1 AND target = d.target AND generation <= millis
                      ORDER BY generation DESC LIMIT {COMMANDS_A_PLAN})
                     UNION ALL
                     (SELECT * FROM evenkeel.commands
                      WHERE cluster = $1 AND target = d.target AND generation > millis AND id = d.command
                      ORDER BY generation LIMIT 1)) near
                 WHERE d.command IS NOT NULL AND id = d.command LIMIT 1) c ON true
             ORDER BY position DESC LIMIT $6"
        );
        self.within(sql, filter).bind(filter.only_commands).rows().await
    }

    /// Whether the writer has logged an input of this kind and target after a position.
    pub(crate) async fn has_logged(&mut self, kind: &str, target: &Name, after: i64) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT FROM evenkeel.events
                                  WHERE cluster = $1 AND kind = $2 AND target = $3 AND position > $4)";
        Ok(self.sql(sql).bind(kind).bind(target.as_str()).bind(after).value().await? == Some(true))
    }

    /// Binds what [`WITHIN`] needs, then the limit as `$6` and the targets as `$7`.
    pub(super) fn within(&mut self, sql: String, filter: &DecisionFilter) -> super::Sql<'_> {
        let query = self.sql(sql).bind(filter.after).bind(filter.through.unwrap_or(i64::MAX));
        let query = query.bind_time(filter.since).bind_time(filter.until);
        query.bind(i64::from(filter.limit)).bind(texts(&filter.targets))
    }
}
