//! Flags that the everyday commands share.

use std::str::FromStr;

use chrono::DateTime;

use crate::bus::ClusterArg;
use crate::core::time::{Span, Timestamp};
use crate::store::{self, Store};

/// For the commands that need only Postgres.
#[derive(Debug, clap::Args)]
pub struct Database {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    postgres: store::Settings,
    #[command(flatten)]
    cluster: ClusterArg,
}

impl Database {
    pub async fn connect(&self) -> anyhow::Result<Store> {
        self.postgres.connect(&self.cluster.name).await
    }
}

/// A time in the past, as people have it to hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Past {
    At(Timestamp),
    Ago(Span),
}

impl Past {
    pub fn resolve(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::Ago(span) => now - span,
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
