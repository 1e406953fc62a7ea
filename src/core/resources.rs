//! Named amounts that a task needs or a node has.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::limits;
use super::name::Text;
use super::number::{Figure, Measure};
use super::scalar::{self, FromScalar, scalar_type};

/// Amounts in order of name: `cpu` in thousandths of a core, `memory` in MiB. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources(Arc<[(Text, f64)]>);

impl Resources {
    /// Zero for a resource that is not named.
    pub fn get(&self, name: &str) -> f64 {
        self.stated(name).unwrap_or(0.0)
    }

    pub fn stated(&self, name: &str) -> Option<f64> {
        self.iter().find(|(known, _)| known.as_str() == name).map(|(_, amount)| amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, f64)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<(Text, f64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Text, f64)>>(amounts: I) -> Self {
        Self(BTreeMap::from_iter(amounts).into_iter().collect())
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("nothing");
        }
        self.iter()
            .format_with(", ", |(name, amount), f| f(&format_args!("{name} {}", Figure(amount))))
            .fmt(f)
    }
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let stated = BTreeMap::<Text, Quantity>::deserialize(from)?;
        if stated.len() > limits::LIST {
            return Err(D::Error::custom(format!("more than the limit of {} resources", limits::LIST)));
        }
        let amounts = stated.into_iter().map(|(name, quantity)| quantity.amount_of(&name).map(|n| (name, n)));
        amounts.collect::<Result<_, _>>().map(Self).map_err(D::Error::custom)
    }
}

impl JsonSchema for Resources {
    fn schema_name() -> Cow<'static, str> {
        "Resources".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        BTreeMap::<String, Quantity>::json_schema(generator)
    }
}

/// A number with the unit that it was written in.
enum Quantity {
    Plain(f64),
    Thousandths(f64),
    Bytes(f64),
}

impl Quantity {
    /// Larger amounts would overflow when a pool's are added up.
    const LARGEST: f64 = 1e15;

    fn amount_of(&self, resource: &str) -> Result<f64, String> {
        let amount = match (self, resource) {
            (Self::Plain(amount), _) | (Self::Thousandths(amount), "cpu") => *amount,
            (Self::Bytes(_), "cpu") => {
                return Err("cpu is in thousandths of a core, such as 500 or 500m".into());
            }
            (Self::Thousandths(_), "memory") => return Err("memory in `m` is thousandths: write Mi".into()),
            (Self::Thousandths(amount), _) => amount / 1000.0,
            (Self::Bytes(bytes), _) => bytes / f64::from(1 << 20),
        };
        if amount > Self::LARGEST { Err(format!("{resource} is over the limit of 1e15")) } else { Ok(amount) }
    }
}

impl FromStr for Quantity {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.trim().trim_end_matches(char::is_alphabetic);
        let unknown = || format!("`{text}` is not {}", Self::EXPECTED);
        let Measure(number) = digits.parse().map_err(|_| unknown())?;
        let unit = &text.trim()[digits.len()..];
        let size = match unit.to_ascii_uppercase().trim_end_matches('B') {
            _ if unit.is_empty() => return Ok(Self::Plain(number)),
            _ if unit == "m" => return Ok(Self::Thousandths(number)),
            "" => 1.0,
            prefix => {
                let (prefix, base) =
                    prefix.strip_suffix('I').map_or((prefix, 1000.0), |bare| (bare, 1024_f64));
                let power = ["K", "M", "G", "T", "P"].iter().position(|known| *known == prefix);
                base.powi(power.ok_or_else(unknown)? as i32 + 1)
            }
        };
        Ok(Self::Bytes(number * size))
    }
}

impl FromScalar for Quantity {
    const EXPECTED: &str = "an amount such as 500, 500m or 512Mi";

    fn from_number(number: f64) -> Result<Self, String> {
        scalar::non_negative(number).map(Self::Plain)
    }
}
scalar_type!(Quantity, ["number", "string"]);
