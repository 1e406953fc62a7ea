//! Instants and lengths of time, in whole microseconds: what Postgres stores, so that a live run
//! and its replay see the same times.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::scalar::{self, FromScalar};

const MICROS: i64 = 1_000_000;

/// Microseconds since 1970, UTC. Arithmetic saturates at [`Timestamp::NEVER`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// Earlier than everything.
    pub const EPOCH: Self = Self(0);
    /// Later than everything: the last second that RFC 3339 can spell.
    pub const NEVER: Self = Self(253_402_300_799 * MICROS);

    pub fn from_micros(micros: i64) -> Self {
        Self(micros.clamp(0, Self::NEVER.0))
    }

    pub fn from_secs_f64(seconds: f64) -> Self {
        Self::from_micros((seconds * 1e6).round() as i64)
    }

    pub const fn micros(self) -> i64 {
        self.0
    }

    pub const fn millis(self) -> i64 {
        self.0 / 1000
    }

    pub const fn secs(self) -> i64 {
        self.0 / MICROS
    }

    pub fn secs_f64(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// Without the fraction of a second, for people to read.
    pub const fn whole_seconds(self) -> Self {
        Self(self.secs() * MICROS)
    }

    /// `None` for [`Timestamp::NEVER`].
    pub fn finite(self) -> Option<Self> {
        (self < Self::NEVER).then_some(self)
    }
}

impl From<DateTime<Utc>> for Timestamp {
    fn from(time: DateTime<Utc>) -> Self {
        Self::from_micros(time.timestamp_micros())
    }
}

impl From<Timestamp> for DateTime<Utc> {
    fn from(time: Timestamp) -> Self {
        DateTime::from_timestamp_micros(time.0).unwrap_or_default()
    }
}

impl Add<Span> for Timestamp {
    type Output = Self;
    fn add(self, span: Span) -> Self {
        Self::from_micros(self.0.saturating_add(span.0))
    }
}

impl Sub<Span> for Timestamp {
    type Output = Self;
    fn sub(self, span: Span) -> Self {
        Self::from_micros(self.0.saturating_sub(span.0))
    }
}

/// Zero when `earlier` is in fact later.
impl Sub for Timestamp {
    type Output = Span;
    fn sub(self, earlier: Self) -> Span {
        Span::from_micros(self.0 - earlier.0)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&DateTime::<Utc>::from(*self).to_rfc3339_opts(SecondsFormat::AutoSi, true))
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Timestamp {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        // The second parser is slower, and also takes spellings such as +0000.
        match DateTime::parse_from_rfc3339(text).or_else(|_| text.parse()) {
            Ok(time) => Ok(time.to_utc().into()),
            Err(_) => match text.parse() {
                Ok(seconds) => Self::from_number(seconds),
                Err(_) => Err(format!("`{text}` is not {}", Self::EXPECTED)),
            },
        }
    }
}

impl FromScalar for Timestamp {
    const EXPECTED: &str = "a time with its zone, such as 2027-01-04T09:00:00Z, or Unix seconds";

    fn from_number(seconds: f64) -> Result<Self, String> {
        scalar::non_negative(seconds).map(Self::from_secs_f64)
    }
}

/// A length of time that is never negative.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(i64);

impl Span {
    pub const ZERO: Self = Self(0);
    /// The longest span that input may state: ten years.
    pub const LONGEST: Self = Self::hours(24 * 3653);

    pub const fn from_micros(micros: i64) -> Self {
        Self(if micros < 0 { 0 } else { micros })
    }

    pub const fn millis(millis: i64) -> Self {
        Self::from_micros(millis * 1000)
    }

    pub const fn seconds(seconds: i64) -> Self {
        Self::from_micros(seconds * MICROS)
    }

    pub const fn minutes(minutes: i64) -> Self {
        Self::seconds(minutes * 60)
    }

    pub const fn hours(hours: i64) -> Self {
        Self::minutes(hours * 60)
    }

    pub fn from_secs_f64(seconds: f64) -> Self {
        Self::from_micros((seconds * 1e6).round() as i64)
    }

    pub const fn micros(self) -> i64 {
        self.0
    }

    pub fn secs_f64(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// Without the fraction of a second, for people to read.
    pub const fn whole_seconds(self) -> Self {
        Self(self.0 - self.0 % MICROS)
    }

    /// A measured time as a person would say it: in whole seconds, or milliseconds below a second.
    pub const fn rounded(self) -> Self {
        let unit = if self.0 < MICROS { 1000 } else { MICROS };
        Self(self.0.saturating_add(unit / 2) / unit * unit)
    }
}

impl Add for Span {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Duration::from_micros(span.0.unsigned_abs())
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(i64::try_from(duration.as_micros()).unwrap_or(i64::MAX))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&humantime::format_duration((*self).into()).to_string().replace(' ', ""))
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Span {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        // Lower case first: the library reads `5M` as five months, which nobody here means.
        match humantime::parse_duration(&text.to_lowercase()).map(Self::from) {
            Ok(span) if span <= Self::LONGEST => Ok(span),
            Ok(_) => Err(format!("`{text}` is longer than the limit of ten years")),
            Err(_) => Err(format!("`{text}` is not {}", Self::EXPECTED)),
        }
    }
}

impl FromScalar for Span {
    const EXPECTED: &str = "a duration such as 90s, 5m or 1h30m";

    fn from_number(number: f64) -> Result<Self, String> {
        match scalar::non_negative(number)? {
            0.0 => Ok(Self::ZERO),
            _ => Err(format!("{number} needs a unit: write {number}s or {number}m")),
        }
    }
}

/// Text for people and JSON; bare microseconds in snapshots.
macro_rules! microseconds_or_text {
    ($type:ident) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                if to.is_human_readable() { to.collect_str(self) } else { to.serialize_i64(self.0) }
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                if from.is_human_readable() { scalar::read(from) } else { i64::deserialize(from).map(Self) }
            }
        }

        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": ["string", "number"], "description": Self::EXPECTED})
            }
        }
    };
}

microseconds_or_text!(Timestamp);
microseconds_or_text!(Span);
