//! One line of the replay format.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::core::record::ClusterEvent;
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
    pub mark: Option<ClusterEvent>,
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

/// The `at`, `subject` and `data` of a line that has those three in that order, as nearly all do.
/// It checks none of them: the caller trusts the split only if they make a valid message.
pub(super) fn split_usual(line: &[u8]) -> Option<(&[u8], &str, &[u8])> {
    let rest = line.strip_prefix(br#"{"at":"#)?.strip_suffix(b"}")?.trim_ascii_start();
    let (at, rest) = rest.split_at(memchr::memchr(b',', rest)?);
    let rest = rest[1..]
        .trim_ascii_start()
        .strip_prefix(br#""subject":"#)?
        .trim_ascii_start()
        .strip_prefix(b"\"")?;
    let (subject, rest) = rest.split_at(memchr::memchr(b'"', rest)?);
    let data = rest.strip_prefix(b"\",")?.trim_ascii_start().strip_prefix(br#""data":"#)?.trim_ascii_start();
    Some((at, std::str::from_utf8(subject).ok()?, data))
}
