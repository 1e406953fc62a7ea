//! Messages on their way to evenkeel.

use bytes::Bytes;
use serde::Serialize;
use serde_json::json;

use crate::core::name::{Name, Text};
use crate::core::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Without the `evenkeel.<cluster>.` prefix.
    pub subject: String,
    pub payload: Bytes,
}

impl Event {
    /// Every event says when it was true, so it may be sent late, twice or out of order.
    pub fn new(kind: &str, target: &str, payload: impl Serialize, time: Timestamp) -> Self {
        let mut payload = json!(payload);
        payload["time"] = json!(time);
        Self { subject: format!("{kind}.{target}"), payload: payload.to_string().into() }
    }

    pub fn sample(target: &Name, metric: &str, source: Option<&Text>, value: f64, time: Timestamp) -> Self {
        let payload = source
            .map_or_else(|| json!({"value": value}), |source| json!({"value": value, "source": source}));
        Self::new("metric", &format!("{target}.{metric}"), payload, time)
    }

    /// A task's own sample, with the most that it could be where the task has a limit.
    pub(crate) fn task_sample(
        target: &Name,
        metric: &str,
        task: &Text,
        value: f64,
        ceiling: Option<f64>,
        time: Timestamp,
    ) -> Self {
        // No measurement is finer, and the log packs a short decimal into far fewer bytes.
        let rounded = |figure: f64| (figure * 1000.0).round() / 1000.0;
        let mut payload = json!({"value": rounded(value), "source": task});
        if let Some(ceiling) = ceiling {
            payload["ceiling"] = json!(rounded(ceiling));
        }
        Self::new("metric", &format!("{target}.{metric}"), payload, time)
    }

    /// The subject and the payload, provided that evenkeel would accept them.
    #[cfg(test)]
    pub fn accepted(&self) -> (&str, serde_json::Value) {
        crate::core::input::Message::new(&self.subject, self.payload.clone(), Timestamp::NEVER)
            .parse()
            .unwrap();
        (&self.subject, serde_json::from_slice(&self.payload).unwrap())
    }
}
