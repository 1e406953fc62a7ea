//! The times that questions name, in a flag or in an address.

use std::fmt;
use std::str::FromStr;

use chrono::DateTime;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::core::time::{Span, Timestamp};

/// A clock this far ahead of Postgres's still means now.
const SKEW: Span = Span::minutes(1);

/// A time in the past, as people have it to hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub(crate) enum Past {
    At(Timestamp),
    Ago(Span),
}

impl Past {
    pub(crate) fn resolve(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::Ago(span) => now - span,
        }
    }

    /// [`Self::resolve`], for a question that the future cannot answer.
    pub(crate) fn no_later_than(self, now: Timestamp) -> Result<Timestamp, String> {
        match self.resolve(now) {
            time if time > now + SKEW => {
                Err(format!("{time} is in the future: it is {}", now.whole_seconds()))
            }
            time => Ok(time.min(now)),
        }
    }
}

impl fmt::Display for Past {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(time) => time.fmt(f),
            Self::Ago(span) => span.fmt(f),
        }
    }
}

impl FromStr for Past {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let as_psql_prints = || DateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S%.f%#z").ok();
        // A small number is a duration that lacks its unit, and not a day in 1970.
        let is_recent = |time: &Timestamp| text.parse::<f64>().is_err() || time.secs() > 1_000_000_000;
        let time = text.parse().ok().filter(is_recent).or_else(|| Some(as_psql_prints()?.to_utc().into()));
        let ago = || text.trim_start_matches('-').trim_end_matches("ago").trim().parse().ok();
        time.map(Self::At).or_else(|| ago().map(Self::Ago)).ok_or(
            "expected a time with its zone, such as 2027-01-04T09:00:00Z, Unix seconds, or how long ago, such as 10m",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_past_time_may_be_written_in_many_ways_but_needs_its_zone() {
        let (now, meant) = ("2027-01-04T09:10:00Z".parse().unwrap(), "2027-01-04T09:00:00Z".parse().unwrap());
        for text in
            ["2027-01-04T10:00:00+01:00", "2027-01-04 09:00:00+00", "1799053200", "10m", "-10m", "10m ago"]
        {
            assert_eq!(text.parse::<Past>().map(|past| past.resolve(now)), Ok(meant), "{text}");
        }
        assert!("2027-01-04 09:00:00".parse::<Past>().is_err() && "10".parse::<Past>().is_err());
    }
}
