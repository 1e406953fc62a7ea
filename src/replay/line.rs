//! One line of the replay format.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::core::record::Mark;
use crate::core::scalar::present;
use crate::core::time::Timestamp;

/// `At` is a time when writing, and its bare text when reading: neighbours mostly share it, so
/// it is parsed only when it changes.
#[serde_with::skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Line<'a, At> {
    pub at: At,
    #[serde(borrow)]
    pub subject: Option<Subject<'a>>,
    #[serde(borrow, default, deserialize_with = "present")]
    pub data: Option<&'a RawValue>,
    /// A payload as text, where it is not one line of JSON.
    pub raw: Option<Cow<'a, str>>,
    /// A payload that is not text.
    pub base64: Option<String>,
    /// When NATS stored the message, where that is before `at`.
    pub received: Option<Timestamp>,
    pub mark: Option<Mark>,
    pub clock: Option<Clock>,
}

/// Serde borrows a `Cow` only when it is a field by itself.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Subject<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// When the core decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Clock {
    /// After each batch and at each deadline.
    #[default]
    Virtual,
    /// Only where a line says that the writer did, so that its outages are reproduced too.
    Logged,
}
