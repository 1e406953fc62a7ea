//! Named amounts that a task needs or a node has.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::limits;
use super::name::Text;
use super::number::Figure;
use super::quantity::{MIB, Quantity};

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

    /// Sums can pass the limits on resources, and would then not be read back from the log.
    pub(crate) fn within_limits<'a>(amounts: impl Iterator<Item = (&'a Text, f64)>) -> Self {
        amounts.take(limits::LIST).map(|(name, amount)| (name.clone(), amount.min(LARGEST))).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Amounts are finite.
impl Eq for Resources {}

impl Ord for Resources {
    fn cmp(&self, other: &Self) -> Ordering {
        // Amounts are never negative, so their bits are in the same order as they are.
        fn amounts(resources: &Resources) -> impl Iterator<Item = (u64, &Text)> {
            resources.iter().map(|(name, amount)| (amount.to_bits(), name))
        }
        amounts(self).cmp(amounts(other))
    }
}

impl PartialOrd for Resources {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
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
        let amounts =
            stated.into_iter().map(|(name, quantity)| amount_of(&name, quantity).map(|n| (name, n)));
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

/// Larger amounts would overflow when a pool's are added up.
const LARGEST: f64 = 1e15;

/// Whether Kubernetes measures a resource in bytes.
pub(crate) fn is_bytes(resource: &str) -> bool {
    matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-")
}

/// A quantity in the resource's unit, which a plain number is in already.
fn amount_of(resource: &str, quantity: Quantity) -> Result<f64, String> {
    let amount = match (quantity, resource) {
        (Quantity::Plain(amount), _) | (Quantity::Thousandths(amount), "cpu") => amount,
        (Quantity::Thousands(_) | Quantity::Bytes(_), "cpu") => {
            return Err("cpu is in thousandths of a core, such as 500 or 500m".into());
        }
        (Quantity::Thousandths(_), "memory") => return Err("memory in `m` is thousandths: write Mi".into()),
        (Quantity::Thousandths(amount), _) => amount / 1000.0,
        (Quantity::Thousands(count), _) if !is_bytes(resource) => count,
        // Kubernetes' extended resources, such as `example.com/slots`, are counted whatever the suffix.
        (Quantity::Bytes(count), _) if resource.contains('/') => count,
        (Quantity::Thousands(bytes) | Quantity::Bytes(bytes), _) => bytes / MIB,
    };
    if amount > LARGEST { Err(format!("{resource} is over the limit of 1e15")) } else { Ok(amount) }
}
