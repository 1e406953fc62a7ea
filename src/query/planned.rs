//! The overrides that are planned for later, from a fold of the log's overrides.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use crate::core::input::Input;
use crate::core::name::Name;
use crate::core::record::Record;
use crate::core::state::{ActiveOverride, Overrides};
use crate::core::time::Timestamp;
use crate::store::{Selection, Store};

#[derive(Clone, Debug, Serialize)]
pub(crate) struct PlannedRow {
    pub target: Name,
    pub from: Timestamp,
    #[serde(flatten)]
    pub order: ActiveOverride,
}

/// Those that are not over at `now`, of one target or of all, the earliest first.
pub(crate) async fn planned(store: &Store, target: Option<&Name>, now: Timestamp) -> Result<Vec<PlannedRow>> {
    let targets = Vec::from_iter(target.cloned());
    let selection =
        Selection { targets, kinds: vec!["override"], without_samples: true, ..Selection::default() };
    let (mut reader, mut all) = (store.reader().await?, BTreeMap::<Name, Overrides>::new());
    let scan = reader.scan(&selection, |entry| {
        if let Record::Input(accepted) = &entry.record
            && let Input::Override(asked) = &accepted.input
            && target.is_none_or(|target| *target == accepted.target)
        {
            all.entry(accepted.target.clone()).or_default().set(asked.as_deref(), accepted.time());
        }
        Ok(())
    });
    scan.await?;
    reader.close().await?;
    let rows = all.iter().flat_map(|(target, overrides)| {
        overrides.planned(now).map(|(from, order)| PlannedRow {
            target: target.clone(),
            from,
            order: order.clone(),
        })
    });
    let mut rows: Vec<PlannedRow> = rows.collect();
    rows.sort_by_key(|row| row.from);
    Ok(rows)
}
