//! What is said of one workload. The serialised form is what `--json` prints.

use serde::Serialize;
use serde_json::Value;

use super::recorded::Recorded;
use crate::core::time::Timestamp;
use crate::simulate::report::course::Points;
use crate::simulate::report::{Agreement, Score};

/// In the order of the report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    /// Cheaper, and no more often short.
    Saves,
    /// Far less short, whatever that costs.
    Safer,
    NoGain,
    /// The simulation cannot be trusted here, so nothing is claimed.
    Unverified,
    /// Only what happened is known.
    NotSimulated,
    #[default]
    Failed,
}

impl Verdict {
    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Saves => "saves",
            Self::Safer => "safer",
            Self::NoGain => "no gain",
            Self::Unverified => "unverified",
            Self::NotSimulated => "not simulated",
            Self::Failed => "failed",
        }
    }
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Default, Serialize)]
pub(crate) struct Finding {
    pub name: String,
    pub verdict: Verdict,
    /// Why, in a sentence.
    pub reason: String,
    pub recorded: Option<Recorded>,
    /// How well the model of the present autoscaler reproduces the recorded counts.
    pub model: Option<Agreement>,
    pub held_out: Option<HeldOut>,
    /// Only with the verdict `saves` or `safer`. Below zero, it is what safety costs.
    pub saving: Option<Saving>,
    /// The recommended policy, or else the imported one.
    pub policy: Option<Value>,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub lines: Option<Lines>,
    /// For a recommended forecast to learn from: its metric, and that metric's total.
    #[serde(skip)]
    pub history: Option<(String, Points)>,
}

/// The later part of the history, on which nothing was chosen.
#[derive(Debug, Serialize)]
pub(crate) struct HeldOut {
    pub from: Timestamp,
    pub to: Timestamp,
    pub rows: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Row {
    /// `recorded`, `model`, `imported`, `model_retuned` or `best`.
    pub name: &'static str,
    pub setting: String,
    pub task_hours: f64,
    pub core_hours: Option<f64>,
    pub shortfall: f64,
    pub time_short: f64,
    pub commands: Option<usize>,
}

impl Row {
    pub(crate) fn new(
        name: &'static str,
        setting: impl Into<String>,
        score: &Score,
        cores: Option<f64>,
    ) -> Self {
        Self {
            name,
            setting: setting.into(),
            task_hours: score.cost,
            core_hours: cores.map(|cores| cores * score.cost),
            shortfall: score.harm(),
            time_short: score.time_short.unwrap_or_default(),
            commands: Some(score.commands),
        }
    }
}

/// Against the model, on the held-out part.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Saving {
    pub share: f64,
    /// The share that a higher target would save with no change of autoscaler.
    pub by_target_alone: f64,
    /// At that rate for 30 days.
    pub core_hours_a_month: Option<f64>,
    pub money_a_month: Option<f64>,
}

/// Means over short spans, so that a fleet's plots stay small.
#[derive(Debug, Default)]
pub(crate) struct Lines {
    pub from: Timestamp,
    pub to: Timestamp,
    pub need: Points,
    pub recorded: Points,
    pub model: Points,
    pub best: Points,
}

impl Finding {
    #[cfg_attr(not(feature = "connectors"), expect(dead_code, reason = "only reading a cluster can fail"))]
    pub(crate) fn failed(name: impl ToString, cause: impl ToString) -> Self {
        Self { name: name.to_string(), reason: cause.to_string(), ..Self::default() }
    }

    pub(crate) fn row(&self, name: &str) -> Option<&Row> {
        self.held_out.as_ref()?.rows.iter().find(|row| row.name == name)
    }
}
