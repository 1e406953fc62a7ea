//! The payload of a platform's report.

use serde::{Deserialize, Serialize};

use crate::core::name::Text;
use crate::core::number::Count;
use crate::core::problem::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportStatus {
    Applied,
    Failed,
    Observed,
}

/// `scaling.<target>`: the platform's answer to a command, or the count that it is set to.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlatformReport {
    pub status: ReportStatus,
    /// The `id` of the command that is answered.
    pub command: Option<Text>,
    /// The last generation handled. It also names the command in an answer without `command`.
    pub generation: Option<u64>,
    pub count: Option<Count>,
    pub error: Option<String>,
}

impl PlatformReport {
    pub(super) fn validate(&self) -> Result<(), Problem> {
        match self.status {
            ReportStatus::Observed => Problem::unless(self.count.is_some(), "count", "is missing"),
            _ => {
                let named = self.command.is_some() || self.generation.is_some();
                Problem::unless(named, "command", "is missing: give the id of the command that is answered")
            }
        }
    }
}
