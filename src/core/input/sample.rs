//! The payload of a metric.

use crate::core::name::{Name, Text};

/// `metric.<target>.<name>`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    pub metric: Name,
    /// Empty where the producer named none.
    pub source: Text,
    /// `None` retires the source.
    pub value: Option<f64>,
    /// The most that the source could report. A value near it is only a lower bound on the load.
    pub ceiling: Option<f64>,
    /// The payload holds only `value`, `source`, `ceiling` and `time`, so the log need not keep its JSON.
    pub is_lossless: bool,
}
