//! The payload of an event that corrects what a target's forecasts have learned.

use serde::{Deserialize, Serialize};

use crate::core::limits;
use crate::core::name::Name;
use crate::core::number::Measure;
use crate::core::problem::Problem;
use crate::core::time::{Span, Timestamp};

/// `forecast.<target>`: a period to forget, or history to learn.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ForecastEvent {
    /// The load that it is about. A period is forgotten for all of the target's loads by default.
    pub metric: Option<Name>,
    pub forget: Option<Forget>,
    pub history: Option<LoadHistory>,
    pub reason: Option<String>,
    pub by: Option<String>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
// A misspelt `until` would forget everything up to now.
#[serde(deny_unknown_fields)]
pub struct Forget {
    pub from: Timestamp,
    /// Default: the event's own time.
    pub until: Option<Timestamp>,
}

/// A load at even intervals, as the check reads it: over all its sources.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadHistory {
    pub start: Timestamp,
    pub every: Span,
    /// `None` is a gap.
    pub values: Vec<Option<Measure>>,
}

impl ForecastEvent {
    pub(super) fn validate(&self) -> Result<(), Problem> {
        match (&self.forget, &self.history) {
            (Some(Forget { from, until }), None) => {
                Problem::unless(until.is_none_or(|until| *from < until), "until", "must be after `from`")
                    .map_err(|problem| problem.under("forget"))
            }
            (None, Some(history)) => {
                Problem::unless(self.metric.is_some(), "metric", "is missing")?;
                history.validate().map_err(|problem| problem.under("history"))
            }
            (Some(_), Some(_)) | (None, None) => Err(Problem::new("give either `forget` or `history`")),
        }
    }
}

impl LoadHistory {
    fn validate(&self) -> Result<(), Problem> {
        Problem::unless(self.every >= Span::seconds(1), "every", "must be at least 1s")?;
        Problem::unless(self.values.iter().any(Option::is_some), "values", "has no value")?;
        let limit = limits::HISTORY_VALUES;
        Problem::unless(self.values.len() <= limit, "values", format_args!("more than the limit of {limit}"))
    }
}
