//! A pool's nodes and demand, from their projections.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::View;
use crate::core::input::NodeState;
use crate::core::name::{Name, Text};
use crate::core::pool::ClassDemand;
use crate::core::resources::Resources;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeRow {
    pub node: Text,
    pub group: Name,
    pub state: NodeState,
    pub capacity: Resources,
    pub used: Resources,
    /// The share in use of its fullest resource. `None` where it has none of one that is in use.
    pub fullness: Option<f64>,
    pub tasks: u32,
}

#[derive(Clone, Debug, Serialize)]
pub struct NodeListing {
    /// All that the pool has, whatever the limit.
    pub count: u64,
    pub nodes: Vec<NodeRow>,
}

impl View {
    pub async fn demand(&mut self, pool: &Name) -> Result<Vec<ClassDemand>> {
        let sql = "SELECT * FROM evenkeel.demand WHERE cluster = $1 AND pool = $2";
        let mut demand: Vec<ClassDemand> = self.sql(sql).bind(pool.as_str()).rows().await?;
        demand.sort_by_key(|demand| demand.class);
        Ok(demand)
    }

    /// The emptiest first, since those are the ones that people ask about.
    pub async fn nodes(&mut self, pool: &Name, offset: u32, limit: u32) -> Result<NodeListing> {
        let all = "FROM evenkeel.nodes WHERE cluster = $1 AND pool = $2";
        let count = self.sql(format!("SELECT count(*) {all}")).bind(pool.as_str()).value().await?;
        let page = self.sql(format!("SELECT * {all} ORDER BY fullness, node OFFSET $3 LIMIT $4"));
        let nodes = page.bind(pool.as_str()).bind(i64::from(offset)).bind(i64::from(limit)).rows().await?;
        Ok(NodeListing { count: count.unwrap_or(0), nodes })
    }

    /// The targets of a pool's groups. None for any other name.
    pub async fn groups(&mut self, pool: &Name) -> Result<Vec<Name>> {
        let sql = "SELECT target || '/' || (jsonb_array_elements(policy -> 'groups') ->> 'name')
                   FROM evenkeel.settings WHERE cluster = $1 AND target = $2";
        self.sql(sql).bind(pool.as_str()).values().await
    }

    pub(super) async fn pools(&mut self) -> Result<Vec<Name>> {
        self.sql("SELECT target FROM evenkeel.settings WHERE cluster = $1 AND policy ? 'groups'")
            .values()
            .await
    }
}
