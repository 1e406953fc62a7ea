//! What evenkeel decided and what others changed, as one list.

use std::cmp::Reverse;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::{ChangeRow, DecisionFilter, DecisionRow, View};
use crate::core::name::Name;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct History {
    pub decisions: Vec<DecisionRow>,
    pub changes: Vec<ChangeRow>,
    /// The position of the newest row that the limit left out.
    pub older: Option<i64>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum HistoryRow<'a> {
    Decision(&'a DecisionRow),
    Change(&'a ChangeRow),
}

impl HistoryRow<'_> {
    fn position(&self) -> i64 {
        match self {
            Self::Decision(row) => row.position,
            Self::Change(row) => row.position,
        }
    }
}

impl History {
    /// Newest first.
    pub(crate) fn rows(&self) -> Vec<HistoryRow<'_>> {
        let decisions = self.decisions.iter().map(HistoryRow::Decision);
        let rows = decisions.chain(self.changes.iter().map(HistoryRow::Change));
        rows.sorted_by_key(|row| Reverse(row.position())).collect()
    }
}

impl View {
    /// A pool stands for its groups too. A target also gets the orders that bear on it from above:
    /// its pool's, and the cluster's pause.
    pub(crate) async fn history(&mut self, asked: &DecisionFilter) -> Result<History> {
        let limit = asked.limit as usize;
        let mut filter = DecisionFilter { limit: asked.limit + 1, ..asked.clone() };
        for target in &asked.targets {
            filter.targets.extend(self.groups(target).await?);
        }
        let decisions = self.decisions(&filter).await?;
        let mut history = History { decisions, changes: Vec::new(), older: None };
        if !filter.only_commands {
            // What is older than a decision that is left out is left out too.
            filter.after = history.decisions.get(limit).map_or(filter.after, |left_out| left_out.position);
            history.changes = self.counts_set_by_others(&filter).await?;
            for target in &asked.targets {
                filter.targets.extend(self.pool_of(target).await?);
                filter.targets.extend(Name::ALL.parse::<Name>().ok());
            }
            history.changes.extend(self.changes_of_settings(&filter).await?);
            history.changes.sort_by_key(|change| Reverse(change.position));
        }
        history.older = history.rows().get(limit).map(HistoryRow::position);
        let older = history.older;
        history.decisions.retain(|row| Some(row.position) > older);
        history.changes.retain(|row| Some(row.position) > older);
        Ok(history)
    }
}
