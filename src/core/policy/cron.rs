//! Cron times, and which side of them a schedule is on.

use std::str::FromStr;

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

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
        // Sloppy ranges are steps from a start, such as `0/30`, which KEDA and Quartz accept.
        let parser = croner::parser::CronParser::builder().sloppy_ranges(true).build();
        let cron =
            parser.parse(text).map_err(|error| format!("`{text}` is not {}: {error}", Self::EXPECTED))?;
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

impl Phase {
    pub const ALWAYS: Self = Self { active: true, from: Timestamp::EPOCH, until: Timestamp::NEVER };
}

/// The time from each `start` until the next `end`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Period {
    pub start: Cron,
    pub end: Cron,
    /// An IANA name such as Europe/Lisbon. Default: UTC.
    #[serde(default, deserialize_with = "super::check::timezone")]
    #[schemars(with = "Option<String>")]
    pub timezone: Option<Tz>,
}

impl Period {
    pub fn phase_at(&self, now: Timestamp) -> Phase {
        Clock::at(now, self.timezone).since_start(&self.start, &self.end)
    }
}

impl Schedule {
    pub fn phase_at(&self, now: Timestamp) -> Phase {
        let clock = Clock::at(now, self.timezone);
        if self.look_ahead {
            clock.until_end(&self.start, &self.end)
        } else {
            clock.since_start(&self.start, &self.end)
        }
    }
}

/// A whole second, in local time.
struct Clock(DateTime<Tz>);

impl Clock {
    fn at(now: Timestamp, timezone: Option<Tz>) -> Self {
        Self(DateTime::<Utc>::from(now.whole_seconds()).with_timezone(&timezone.unwrap_or(Tz::UTC)))
    }

    /// Active while the last `start` is later than the last `end`.
    fn since_start(&self, start: &Cron, end: &Cron) -> Phase {
        let last = |cron: &Cron| cron.0.find_previous_occurrence(&self.0, true).ok();
        let active = last(start) > last(end);
        self.phase(active, self.next(if active { end } else { start }))
    }

    /// Active while the next `end` comes no later than the next `start`.
    fn until_end(&self, start: &Cron, end: &Cron) -> Phase {
        let (starts, ends) = (self.next(start), self.next(end));
        self.phase(ends <= starts, starts.min(ends))
    }

    fn next(&self, cron: &Cron) -> Timestamp {
        cron.0.find_next_occurrence(&self.0, false).map_or(Timestamp::NEVER, |time| time.to_utc().into())
    }

    fn phase(&self, active: bool, until: Timestamp) -> Phase {
        let from = Timestamp::from(self.0.to_utc());
        // Around a change of clocks the library may answer with a time that has passed.
        Phase { active, from, until: until.max(from + Span::seconds(1)) }
    }
}
