//! What every queue publishes.

use anyhow::Result;

use super::outlet::Reading;
use super::plan::Draft;
use crate::connect::{legal_text, now};
use crate::core::name::{Name, Text};
use crate::core::time::Span;

/// As often as RabbitMQ refreshes its figures.
pub(super) const EVERY: Span = Span::seconds(5);

/// A figure is `None` where the server cannot tell it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Depth {
    pub backlog: Option<f64>,
    pub in_flight: Option<f64>,
    /// A second.
    pub arrivals: Option<f64>,
    /// Items that may not be taken yet.
    pub delayed: Option<f64>,
    /// The most workers that can have work at once.
    pub max_workers: Option<f64>,
}

/// The names of one queue's figures. It is their source, so several queues of a target add up.
#[derive(Clone)]
pub(super) struct Names {
    metrics: [Name; 5],
    pub source: Text,
}

impl Names {
    pub(crate) fn new(plan: &mut Draft<'_>, target: &Name, prefix: &Name, source: String) -> Result<Self> {
        let name = |figure: &str| format!("{prefix}{figure}").parse().map_err(anyhow::Error::msg);
        let metrics =
            [name("backlog")?, name("in_flight")?, name("arrivals")?, name("delayed")?, name("max_workers")?];
        // Queues of one name on two servers are two sources.
        Ok(Self { metrics, source: legal_text(&plan.unique(format!("{target}.{prefix}"), source)) })
    }

    pub(crate) fn backlog(&self) -> &Name {
        &self.metrics[0]
    }

    pub(crate) fn readings(&self, depth: Depth) -> Vec<Reading> {
        let (Depth { backlog, in_flight, arrivals, delayed, max_workers }, time) = (depth, now());
        let figures = self.metrics.iter().zip([backlog, in_flight, arrivals, delayed, max_workers]);
        figures.filter_map(|(metric, value)| Some(Reading::new(metric, &self.source, value?, time))).collect()
    }
}
