//! What a target's platform has said of itself: whether it can scale now, and how often it reports.

use serde::{Deserialize, Serialize};

use crate::core::input::{PlatformReport, ReportStatus};
use crate::core::record::{Code, Direction};
use crate::core::time::{Span, Timestamp};

/// Why the platform takes no commands for now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Obstacle {
    /// [`Code::Missing`] or [`Code::Blocked`].
    pub code: Code,
    /// `None` for both directions.
    pub direction: Option<Direction>,
    /// The platform's own words.
    pub cause: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Platform {
    obstacle: Option<Box<Obstacle>>,
    /// The time of the newest report, which an older one does not replace.
    reported_at: Timestamp,
    /// How often it has promised to report.
    every: Option<Span>,
}

impl Platform {
    pub fn obstacle(&self) -> Option<&Obstacle> {
        self.obstacle.as_deref()
    }

    pub fn reported_at(&self) -> Timestamp {
        self.reported_at
    }

    /// When it counts as disconnected, if it has promised to report. One missed report is forgiven.
    pub fn silent_at(&self) -> Option<Timestamp> {
        self.every.map(|every| self.reported_at + every + every)
    }

    pub(super) fn apply(&mut self, report: &PlatformReport, time: Timestamp) {
        if time < self.reported_at {
            return;
        }
        self.reported_at = time;
        let obstacle =
            |code, direction| Some(Box::new(Obstacle { code, direction, cause: report.short_error() }));
        match report.status {
            ReportStatus::Missing => self.obstacle = obstacle(Code::Missing, None),
            ReportStatus::Blocked => self.obstacle = obstacle(Code::Blocked, report.direction),
            ReportStatus::Observed => (self.obstacle, self.every) = (None, None),
            ReportStatus::Applied => self.obstacle = None,
            ReportStatus::Failed => {}
        }
        self.every = report.every.or(self.every);
    }
}
