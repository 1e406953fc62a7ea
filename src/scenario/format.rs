//! The scenario format, as it is written.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::fleet::FleetSettings;
use crate::core::name::{Name, Text};
use crate::core::number::Count;
use crate::core::policy::Policy;
use crate::core::record::Code;
use crate::core::scalar::present;
use crate::core::time::{Span, Timestamp};

/// A test of policies.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub name: Option<String>,
    /// The time of `0s`. Default: 2027-01-04T09:00:00Z, a Monday.
    pub start: Option<Timestamp>,
    /// Policies, or paths of policy files from this file's folder.
    #[serde(default)]
    #[schemars(with = "Vec<PolicyOrPath>")]
    pub policies: Vec<Value>,
    /// A stand-in platform, by target.
    #[serde(default)]
    pub fleet: BTreeMap<Name, FleetSettings>,
    pub steps: Vec<Step>,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum PolicyOrPath {
    Policy(Policy),
    Path(String),
}

/// Something to publish, an outage, or what to expect.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// How long after the start.
    pub at: Span,
    /// A subject, without the `evenkeel.<cluster>.` prefix.
    pub publish: Option<String>,
    /// The payload. `{n}` in a string counts this step's publications from 1.
    #[serde(default, deserialize_with = "present")]
    pub data: Option<Value>,
    /// A payload that is published as it is.
    #[serde(default, deserialize_with = "present")]
    pub raw: Option<Value>,
    /// Repeats the step, up to and including `until`.
    pub every: Option<Span>,
    pub until: Option<Span>,
    /// Publishes it this many times at once.
    pub times: Option<Count>,
    /// Throws the state away, and rebuilds it from the log this much later.
    pub outage: Option<Span>,
    /// Expectations by target, and `rejected`, the number of rejections so far.
    #[schemars(with = "Option<BTreeMap<String, ExpectedOrCount>>")]
    pub expect: Option<serde_json::Map<String, Value>>,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum ExpectedOrCount {
    Target(Box<Expected>),
    Rejected(Range),
}

/// What should be true of a target. Under a pool's name, counts are summed over its groups.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Expected {
    pub desired: Option<Range>,
    pub running: Option<Range>,
    /// Commands published so far.
    pub commands: Option<Range>,
    /// The highest `desired` so far.
    pub peak: Option<Range>,
    /// The lowest `desired` so far.
    pub lowest: Option<Range>,
    /// The code of the hold now, or of a command at this instant.
    #[schemars(schema_with = "codes")]
    #[serde(default)]
    pub reason: Option<Code>,
    /// Exactly these names have been in a command's `remove`.
    pub removed: Option<Vec<Text>>,
    /// None of these has.
    pub kept: Option<Vec<Text>>,
}

fn codes(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"enum": Code::ALL})
}

/// A number, or `{min, max}`.
#[derive(Clone, Copy, Debug, PartialEq, JsonSchema)]
#[schemars(untagged)]
pub(crate) enum Range {
    Exactly(Count),
    Between(Between),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Between {
    min: Option<Count>,
    max: Option<Count>,
}

/// Not `untagged`, whose error would not say what is wrong.
impl<'de> Deserialize<'de> for Range {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let range = match Value::deserialize(from)? {
            value @ Value::Object(_) => Between::deserialize(value).map(Self::Between),
            value => Count::deserialize(value).map(Self::Exactly),
        };
        match range.map_err(serde::de::Error::custom)? {
            Self::Between(Between { min: None, max: None }) => {
                Err(serde::de::Error::custom("give `min`, `max` or both"))
            }
            Self::Between(Between { min: Some(min), max: Some(max) }) if min > max => {
                Err(serde::de::Error::custom("`min` is above `max`"))
            }
            range => Ok(range),
        }
    }
}

impl Range {
    pub(crate) fn contains(self, count: u32) -> bool {
        match self {
            Self::Exactly(exactly) => count == exactly.0,
            Self::Between(Between { min, max }) => {
                min.is_none_or(|min| count >= min.0) && max.is_none_or(|max| count <= max.0)
            }
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(Count(count)) => write!(f, "{count}"),
            Self::Between(Between { min: Some(min), max: Some(max) }) => write!(f, "{} to {}", min.0, max.0),
            Self::Between(Between { min, max: None }) => write!(f, "at least {}", min.unwrap_or_default().0),
            Self::Between(Between { min: None, max: Some(max) }) => write!(f, "at most {}", max.0),
        }
    }
}
