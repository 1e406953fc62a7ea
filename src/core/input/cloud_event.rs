//! CloudEvents. The subject still says what an event is; the envelope gives its `id` and `time`.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::Shape;
use super::{Message, Stamp};
use crate::core::name::Text;
use crate::core::problem::Problem;
use crate::core::scalar::present;
use crate::core::time::Timestamp;

/// The data of a structured event, and the stamp on its envelope.
pub(super) fn open(text: &str) -> Result<(Cow<'_, [u8]>, Stamp), Problem> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        id: Option<Text>,
        source: Option<String>,
        time: Option<Timestamp>,
        #[serde(borrow, default, deserialize_with = "present")]
        data: Option<&'a RawValue>,
        data_base64: Option<String>,
    }

    let envelope: Envelope<'_> = Shape { text, fields: 0, is_cloud_event: true }.object()?;
    let data = match (envelope.data, envelope.data_base64) {
        (Some(data), _) => Cow::Borrowed(data.get().as_bytes()),
        (None, Some(encoded)) => data_encoding::BASE64
            .decode(encoded.as_bytes())
            .map_err(|error| Problem::at("data_base64", error.to_string()))?
            .into(),
        (None, None) => return Err(Problem::at("data", "is missing from the CloudEvent")),
    };
    // A CloudEvent's id is unique only within its source.
    let source = xxhash_rust::xxh3::xxh3_64(envelope.source.unwrap_or_default().as_bytes());
    let id = envelope.id.map(|id| xxhash_rust::xxh3::xxh3_64_with_seed(id.as_bytes(), source).to_string());
    Ok((data, Stamp { id: id.and_then(|id| id.parse().ok()), time: envelope.time, authorship: None }))
}

impl Message {
    /// Turns a CloudEvent in binary mode, whose attributes are `ce-` headers, into a structured
    /// one, so that the payload alone says everything. Any other message stays as it is.
    pub fn with_headers<'a>(mut self, headers: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let attributes = headers.into_iter().filter_map(|(name, value)| {
            let name = name.split_at_checked(3).filter(|(prefix, _)| prefix.eq_ignore_ascii_case("ce-"))?.1;
            Some((name.to_ascii_lowercase(), percent_decode_str(value).decode_utf8_lossy().into()))
        });
        let mut envelope: serde_json::Map<String, serde_json::Value> = attributes.collect();
        envelope.retain(|name, _| name != "data");
        // Data that is not JSON is left bare, to be rejected with its own bytes.
        if envelope.contains_key("specversion")
            && let Ok(data) = serde_json::from_slice::<&RawValue>(&self.payload)
        {
            let mut text = serde_json::Value::Object(envelope).to_string();
            text.pop();
            self.payload = format!("{text},\"data\":{data}}}").into();
        }
        self
    }
}
