//! A pool's nodes, demand and groups.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::{Level, View};
use crate::core::input::NodeState;
use crate::core::name::Name;
use crate::core::pool::{ClassDemand, NodeReport, PoolReport};
use crate::core::state::State;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct NodeRow {
    #[serde(flatten)]
    pub report: NodeReport,
    /// Its state, or `leaving` from the scale-in that names it until the platform drains it.
    pub status: &'static str,
    /// Why it stays, or how far it is from going.
    pub why: String,
}

impl NodeRow {
    /// Those on their way out first, and then the emptiest, since those are the ones that people ask about.
    pub(super) fn all(state: &State, pool: &PoolReport) -> Vec<Self> {
        let stays: HashMap<_, _> = pool.stays.iter().map(|stay| (&stay.node, &stay.stay)).collect();
        let spare: HashSet<_> = pool.spare.iter().collect();
        let row = |report: NodeReport| {
            let stay = stays.get(&report.node).map(|stay| format!("stays: {stay}"));
            let (status, why) = match (report.state, report.leaving) {
                (NodeState::Draining | NodeState::Gone, true) => ("draining", "goes once it is empty".into()),
                (NodeState::Draining | NodeState::Gone, false) => {
                    ("draining", "takes no new tasks, and no scale-in names it".into())
                }
                (NodeState::Starting | NodeState::Ready, true) => {
                    ("leaving", "a scale-in takes it, and the platform has not begun to drain it".into())
                }
                (state, false) => {
                    let (status, otherwise) = match state == NodeState::Ready {
                        true => ("ready", "stays: the pool has no node to spare"),
                        false => ("starting", "takes tasks once it is ready"),
                    };
                    let can_go =
                        spare.contains(&report.node).then(|| "can go at its group's next scale-in".into());
                    (status, can_go.or(stay).unwrap_or_else(|| otherwise.into()))
                }
            };
            Self { report, status, why }
        };
        let in_order = |a: &NodeReport, b: &NodeReport| {
            b.leaving
                .cmp(&a.leaving)
                .then(a.fullness.total_cmp(&b.fullness))
                .then_with(|| a.node.cmp(&b.node))
        };
        state.node_reports(&pool.pool).sorted_by(in_order).map(row).collect()
    }

    pub(crate) fn level(&self) -> Level {
        if self.report.leaving || self.report.state == NodeState::Draining {
            Level::Notice
        } else {
            Level::Calm
        }
    }

    /// Whether its name, group, status, reason or a label has this text, which is in lower case.
    pub(crate) fn matches(&self, search: &str) -> bool {
        let NodeReport { node, group, labels, .. } = &self.report;
        let labels = labels.iter().map(|(key, value)| format!("{key}={value}")).format("\n");
        format!("{node}\n{group}\n{}\n{}\n{labels}", self.status, self.why).to_lowercase().contains(search)
    }
}

impl View {
    pub(crate) async fn demand(&mut self, pool: &Name) -> Result<Vec<ClassDemand>> {
        let sql = "SELECT * FROM evenkeel.demand WHERE cluster = $1 AND pool = $2";
        let mut demand: Vec<ClassDemand> = self.sql(sql).bind(pool.as_str()).rows().await?;
        demand.sort_by_key(|demand| demand.class);
        Ok(demand)
    }

    /// The targets of a pool's groups. None for any other name.
    pub(crate) async fn groups(&mut self, pool: &Name) -> Result<Vec<Name>> {
        let sql = "SELECT target || '/' || (jsonb_array_elements(policy -> 'groups') ->> 'name')
                   FROM evenkeel.settings WHERE cluster = $1 AND target = $2";
        self.sql(sql).bind(pool.as_str()).values().await
    }

    /// `None` for any name but a group's.
    pub(super) async fn pool_of(&mut self, group: &Name) -> Result<Option<Name>> {
        let sql = "SELECT target FROM evenkeel.settings, jsonb_array_elements(policy -> 'groups') g
                   WHERE cluster = $1 AND policy ? 'groups' AND target || '/' || (g ->> 'name') = $2";
        self.sql(sql).bind(group.as_str()).value().await
    }

    pub(super) async fn pools(&mut self) -> Result<Vec<Name>> {
        self.sql("SELECT target FROM evenkeel.settings WHERE cluster = $1 AND policy ? 'groups'")
            .values()
            .await
    }
}
