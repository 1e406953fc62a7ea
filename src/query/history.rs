//! What evenkeel decided and what others changed, as one list.

use std::cmp::Reverse;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::renames::renamed;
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

    fn merge(&mut self, other: Self, limit: usize) {
        self.decisions.extend(other.decisions);
        self.changes.extend(other.changes);
        self.older = self.older.max(other.older);
        self.keep_newest(limit);
    }

    fn keep_newest(&mut self, limit: usize) {
        self.decisions.sort_by_key(|row| Reverse(row.position));
        self.decisions.dedup_by_key(|row| row.position);
        self.changes.sort_by_key(|row| Reverse(row.position));
        self.changes.dedup_by_key(|row| row.position);
        let older = self.older.max(self.rows().get(limit).map(HistoryRow::position));
        self.decisions.retain(|row| Some(row.position) > older);
        self.changes.retain(|row| Some(row.position) > older);
        self.older = older;
    }
}

impl View {
    /// A pool stands for its groups too. A target also gets the orders that bear on it from above,
    /// which are its pool's and the cluster's pause, and what happened under its former names.
    pub(crate) async fn history(&mut self, asked: &DecisionFilter) -> Result<History> {
        let (mut filter, mut above) = (asked.clone(), Vec::new());
        for target in &asked.targets {
            filter.targets.extend(self.groups(target).await?);
            above.extend(self.pool_of(target).await?);
        }
        let cluster = Name::ALL.parse::<Name>().ok().filter(|_| !asked.targets.is_empty());
        let mut history = self.history_as_named(&filter, above.iter().cloned().chain(cluster)).await?;
        for target in &asked.targets {
            let holder = above.first().unwrap_or(target);
            for former in self.lineage(holder).await?.former {
                let then = |name: &Name| renamed(name, holder, &former.name);
                let through = Some(former.through.min(asked.through.unwrap_or(i64::MAX)));
                let earlier = DecisionFilter {
                    targets: filter.targets.iter().filter_map(then).collect(),
                    through,
                    ..asked.clone()
                };
                history.merge(
                    self.history_as_named(&earlier, above.iter().filter_map(then)).await?,
                    asked.limit as usize,
                );
            }
        }
        Ok(history)
    }

    async fn history_as_named(
        &mut self,
        asked: &DecisionFilter,
        above: impl Iterator<Item = Name>,
    ) -> Result<History> {
        let limit = asked.limit as usize;
        let mut filter = DecisionFilter { limit: asked.limit + 1, ..asked.clone() };
        let decisions = self.decisions(&filter).await?;
        let mut history = History { decisions, changes: Vec::new(), older: None };
        if !filter.only_commands {
            // What is older than a decision that is left out is left out too.
            filter.after = history.decisions.get(limit).map_or(filter.after, |left_out| left_out.position);
            history.changes = self.counts_set_by_others(&filter).await?;
            filter.targets.extend(above);
            history.changes.extend(self.changes_of_settings(&filter).await?);
        }
        history.keep_newest(limit);
        Ok(history)
    }
}
