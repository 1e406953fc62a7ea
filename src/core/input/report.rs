//! The payload of a platform's report.

use serde::{Deserialize, Serialize};

use crate::core::name::Text;
use crate::core::number::{Count, Direction};
use crate::core::problem::Problem;
use crate::core::time::Span;

/// Characters of an error that explanations repeat. The log has it whole.
const LONGEST_ERROR: usize = 300;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportStatus {
    Applied,
    Failed,
    #[default]
    Observed,
    /// The workload does not exist.
    Missing,
    /// The platform takes no command for now, as while a canary awaits promotion.
    Blocked,
}

/// `scaling.<target>`: the platform's answer to a command, or the count that it is set to.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlatformReport {
    pub status: ReportStatus,
    /// The `id` of the command that is answered.
    pub command: Option<Text>,
    /// The last generation handled. It also names the command in an answer without `command`.
    pub generation: Option<u64>,
    pub count: Option<Count>,
    pub error: Option<String>,
    /// With `blocked`, the only direction that is.
    pub direction: Option<Direction>,
    /// A promise to report again at least this often.
    pub every: Option<Span>,
}

impl PlatformReport {
    pub(crate) fn short_error(&self) -> Option<String> {
        self.error.as_ref().map(|error| error.chars().take(LONGEST_ERROR).collect())
    }

    pub(super) fn validate(&self) -> Result<(), Problem> {
        Problem::unless(self.every != Some(Span::ZERO), "every", "must be above zero")?;
        match self.status {
            ReportStatus::Observed => Problem::unless(self.count.is_some(), "count", "is missing"),
            ReportStatus::Missing | ReportStatus::Blocked => Ok(()),
            ReportStatus::Applied | ReportStatus::Failed => {
                let named = self.command.is_some() || self.generation.is_some();
                Problem::unless(named, "command", "is missing: give the id of the command that is answered")
            }
        }
    }
}
