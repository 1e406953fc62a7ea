//! The overrides that are planned for later.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::View;
use crate::core::name::Name;
use crate::core::state::ActiveOverride;
use crate::core::time::Timestamp;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PlannedRow {
    pub target: Name,
    pub from: Timestamp,
    #[serde(flatten)]
    pub order: ActiveOverride,
}

impl View {
    /// Those that are not over, of one target or of all, the earliest first.
    pub(crate) async fn planned(&mut self, target: Option<&Name>) -> Result<Vec<PlannedRow>> {
        let sql = "SELECT plan || jsonb_build_object('target', target)
                   FROM evenkeel.settings, jsonb_array_elements(planned) plan
                   WHERE cluster = $1 AND planned IS NOT NULL AND ($2::text IS NULL OR target = $2)
                     AND coalesce((plan ->> 'until')::timestamptz > now(), true)
                   ORDER BY (plan ->> 'from')::timestamptz, target";
        self.sql(sql).bind(target.map(Name::as_str)).values().await
    }
}
