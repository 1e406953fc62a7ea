//! What limits a metric check's say in the wanted count.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::Period;
use crate::core::name::Text;
use crate::core::number::{Amount, Count, Measure};
use crate::core::problem::{self, Problem};
use crate::core::scalar::{FromScalar, scalar_type};

/// The fields of this kind that a check states.
#[derive(Clone, Copy, Debug, Default)]
pub struct VoteRules<'a> {
    pub tolerance: Option<&'a EachWay>,
    pub step: Option<&'a EachWay>,
    pub max: Option<Count>,
    pub group: Option<&'a Text>,
    pub during: Option<&'a Period>,
    pub activation: Option<Activation>,
}

impl VoteRules<'_> {
    pub(super) fn validate(&self) -> Result<(), Problem> {
        let is_share = |amount| matches!(amount, Amount::Percent(0.0..) | Amount::Tasks(0));
        let tolerances = self.tolerance.into_iter().flat_map(EachWay::amounts);
        Problem::unless({ tolerances }.all(is_share), "tolerance", "must be a percentage, such as 10%")?;
        let mut steps = self.step.into_iter().flat_map(EachWay::amounts);
        Problem::unless(!steps.any(Amount::is_negative), "step", "must not be negative")?;
        let lasts = self.during.is_none_or(|period| period.start != period.end);
        Problem::unless(lasts, "during", "`end` equals `start`")
    }
}

/// An amount for each direction. One amount alone stands for both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct EachWay {
    pub up: Option<Amount>,
    pub down: Option<Amount>,
}

impl EachWay {
    fn amounts(&self) -> impl Iterator<Item = Amount> {
        self.up.into_iter().chain(self.down)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UpAndDown {
    up: Option<Amount>,
    down: Option<Amount>,
}

// By hand, as an untagged enum would not say what is wrong with either form.
impl<'de> Deserialize<'de> for EachWay {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let read = match Value::deserialize(from)? {
            both @ Value::Object(_) => problem::typed(&both).map(|UpAndDown { up, down }| Self { up, down }),
            one => problem::typed(&one).map(|amount| Self { up: amount, down: amount }),
        };
        read.map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for EachWay {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "EachWay".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let forms = [generator.subschema_for::<Amount>(), generator.subschema_for::<UpAndDown>()];
        schemars::json_schema!({"anyOf": forms})
    }
}

/// When a check keeps a service with `idle_after` awake.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    /// While its value is above this.
    Above(f64),
    /// As for the tasks' own CPU, which is never zero while one runs, and missing while none does.
    Never,
}

impl FromStr for Activation {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(Measure(threshold)) => Ok(Self::Above(threshold)),
            Err(_) if text.trim().eq_ignore_ascii_case("never") => Ok(Self::Never),
            Err(_) => Err(format!("`{text}` is not {}", Self::EXPECTED)),
        }
    }
}

impl FromScalar for Activation {
    const EXPECTED: &str = "a number that is not negative, or `never`";
}
scalar_type!(Activation, ["number", "string"]);

impl Serialize for Activation {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Above(threshold) => to.serialize_f64(*threshold),
            Self::Never => to.serialize_str("never"),
        }
    }
}

/// Which way a count that is not whole goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rounding {
    Up,
    Down,
}

/// What a check says when it has no count of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Otherwise {
    /// To keep the count as it is.
    Hold,
}
