//! Cron times, and which side of them a schedule is on.

use std::str::FromStr;

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use serde::{Serialize, Serializer};

use super::Schedule;
use crate::core::scalar::{FromScalar, scalar_type};
use crate::core::time::{Span, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub struct Cron(croner::Cron);

impl Cron {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl FromStr for Cron {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let cron: croner::Cron =
            text.parse().map_err(|error| format!("`{text}` is not {}: {error}", Self::EXPECTED))?;
        match cron.find_next_occurrence(&DateTime::<Utc>::UNIX_EPOCH, true) {
            Ok(_) => Ok(Self(cron)),
            Err(_) => Err(format!("`{text}` never happens")),
        }
    }
}

impl FromScalar for Cron {
    const EXPECTED: &str = "a cron time such as \"0 8 * * MON-FRI\"";
}
scalar_type!(Cron, "string");

impl Serialize for Cron {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.as_str())
    }
}

/// A stretch of time in which a schedule neither starts nor ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Phase {
    pub active: bool,
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Schedule {
    pub fn phase_at(&self, now: Timestamp) -> Phase {
        let second = now.whole_seconds();
        let local = DateTime::<Utc>::from(second).with_timezone(&self.timezone.unwrap_or(Tz::UTC));
        let stamp = |time: DateTime<Tz>| Timestamp::from(time.to_utc());
        let last = |cron: &Cron| cron.0.find_previous_occurrence(&local, true).ok().map(stamp);
        let next = |cron: &Cron| cron.0.find_next_occurrence(&local, false).map_or(Timestamp::NEVER, stamp);
        let active = last(&self.start) > last(&self.end);
        let until = next(if active { &self.end } else { &self.start });
        // Around a change of clocks the library may answer with a time that has passed.
        Phase { active, from: second, until: until.max(second + Span::seconds(1)) }
    }
}
