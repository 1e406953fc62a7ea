//! The payload of a metric.

use crate::core::name::{Name, Text};

/// `metric.<target>.<name>`.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub metric: Name,
    /// Empty where the producer named none.
    pub source: Text,
    /// `None` retires the source.
    pub value: Option<f64>,
    /// The payload holds only `value`, `source` and `time`, so the log need not keep its JSON.
    pub is_lossless: bool,
}
