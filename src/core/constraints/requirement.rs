//! A test of one label, with the operators of Kubernetes and of Nomad.

use std::cmp::Ordering;
use std::fmt;

use itertools::Itertools;
use regex_lite::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::version::{Dialect, VersionRange};
use crate::core::limits;
use crate::core::name::Text;
use crate::core::problem::Problem;

/// Each is spelled as its platform spells it. Only `NotIn` and `DoesNotExist` pass a missing label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    /// Kubernetes: both sides must be integers.
    Gt,
    Lt,
    /// Nomad: as numbers where both sides are numbers, and otherwise as text.
    #[serde(rename = "<")]
    Less,
    #[serde(rename = "<=")]
    LessOrEqual,
    #[serde(rename = ">")]
    Greater,
    #[serde(rename = ">=")]
    GreaterOrEqual,
    #[serde(rename = "regexp")]
    Regexp,
    #[serde(rename = "version")]
    Version,
    #[serde(rename = "semver")]
    Semver,
    /// The label is a list with commas, and holds all of `values`.
    #[serde(rename = "set_contains")]
    SetContains,
    #[serde(rename = "set_contains_any")]
    SetContainsAny,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub key: Text,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Text>,
}

/// A requirement with its operand parsed, to test many labels with.
#[derive(Clone, Debug)]
pub struct Matcher(Test);

#[derive(Clone, Debug)]
enum Test {
    /// Sorted, as in `NotIn`.
    In(Vec<Text>),
    NotIn(Vec<Text>),
    Exists(bool),
    Integer(Ordering, i64),
    Order(fn(Ordering) -> bool, Text),
    Regexp(Regex),
    Version(VersionRange),
    ContainsAll(Vec<Text>),
    ContainsAny(Vec<Text>),
}

impl Requirement {
    /// That the label `key` is `value`.
    pub fn equals(key: Text, value: Text) -> Self {
        Self { key, operator: Operator::In, values: vec![value] }
    }

    pub fn validate(&self) -> Result<(), Problem> {
        Problem::unless(!self.key.is_empty(), "key", "is empty")?;
        let few = self.values.len() <= limits::VALUES;
        Problem::unless(few, "values", format_args!("more than the limit of {}", limits::VALUES))?;
        self.test().map(drop).map_err(|cause| Problem::at("values", cause))
    }

    /// Whether it is one that a label selector may have, which needs no [`Matcher`] to be quick.
    pub(super) fn is_set_based(&self) -> bool {
        matches!(self.operator, Operator::In | Operator::NotIn | Operator::Exists | Operator::DoesNotExist)
    }

    /// `label` is `None` where there is no such label.
    pub fn matches(&self, label: Option<&str>) -> bool {
        let is_listed = || label.is_some_and(|label| self.values.iter().any(|value| value.as_str() == label));
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            _ => self.matcher().matches(label),
        }
    }

    /// One that is not valid matches nothing.
    pub fn matcher(&self) -> Matcher {
        Matcher(self.test().unwrap_or(Test::In(Vec::new())))
    }

    fn test(&self) -> Result<Test, String> {
        let sorted = || self.values.iter().cloned().sorted_unstable().collect();
        let operand =
            || self.values.iter().exactly_one().map_err(|_| "this operator takes one value".to_owned());
        let integer = || operand()?.parse().map_err(|_| "this operator takes an integer".to_owned());
        Ok(match self.operator {
            Operator::In => Test::In(sorted()),
            Operator::NotIn => Test::NotIn(sorted()),
            Operator::Exists | Operator::DoesNotExist if !self.values.is_empty() => {
                return Err("this operator takes none".into());
            }
            Operator::Exists => Test::Exists(true),
            Operator::DoesNotExist => Test::Exists(false),
            Operator::Gt => Test::Integer(Ordering::Greater, integer()?),
            Operator::Lt => Test::Integer(Ordering::Less, integer()?),
            Operator::Less => Test::Order(Ordering::is_lt, operand()?.clone()),
            Operator::LessOrEqual => Test::Order(Ordering::is_le, operand()?.clone()),
            Operator::Greater => Test::Order(Ordering::is_gt, operand()?.clone()),
            Operator::GreaterOrEqual => Test::Order(Ordering::is_ge, operand()?.clone()),
            Operator::Regexp => {
                let built = RegexBuilder::new(operand()?).size_limit(limits::REGEXP_BYTES).build();
                Test::Regexp(built.map_err(|error| format!("not a usable regular expression: {error}"))?)
            }
            Operator::Version => Test::Version(VersionRange::parse(operand()?, Dialect::Version)?),
            Operator::Semver => Test::Version(VersionRange::parse(operand()?, Dialect::Semver)?),
            Operator::SetContains => Test::ContainsAll(sorted()),
            Operator::SetContainsAny => Test::ContainsAny(sorted()),
        })
    }
}

impl Matcher {
    /// `label` is `None` where there is no such label.
    pub fn matches(&self, label: Option<&str>) -> bool {
        let Some(label) = label else { return matches!(self.0, Test::NotIn(_) | Test::Exists(false)) };
        let is_among = |values: &[Text]| values.binary_search_by(|value| value.as_str().cmp(label)).is_ok();
        let is_listed = |value: &Text| label.split(',').any(|entry| entry.trim() == value.trim());
        match &self.0 {
            Test::In(values) => is_among(values),
            Test::NotIn(values) => !is_among(values),
            Test::Exists(wanted) => *wanted,
            Test::Integer(wanted, operand) => {
                label.parse::<i64>().is_ok_and(|own| own.cmp(operand) == *wanted)
            }
            Test::Order(holds, operand) => compare(label, operand).is_some_and(holds),
            Test::Regexp(pattern) => pattern.is_match(label),
            Test::Version(range) => range.contains(label),
            Test::ContainsAll(values) => values.iter().all(is_listed),
            Test::ContainsAny(values) => values.iter().any(is_listed),
        }
    }
}

/// Nomad's order: as integers, or else as floats, or else as text.
fn compare(label: &str, operand: &str) -> Option<Ordering> {
    if let (Ok(label), Ok(operand)) = (label.parse::<i64>(), operand.parse::<i64>()) {
        return Some(label.cmp(&operand));
    }
    match (label.parse::<f64>(), operand.parse::<f64>()) {
        (Ok(label), Ok(operand)) => label.partial_cmp(&operand),
        _ => Some(label.cmp(operand)),
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.iter().format(", "));
        match self.operator {
            Operator::In if self.values.len() == 1 => write!(f, "{key}={values}"),
            Operator::In => write!(f, "{key} in ({values})"),
            Operator::NotIn => write!(f, "{key} notin ({values})"),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::Gt | Operator::Greater => write!(f, "{key} > {values}"),
            Operator::Lt | Operator::Less => write!(f, "{key} < {values}"),
            Operator::LessOrEqual => write!(f, "{key} <= {values}"),
            Operator::GreaterOrEqual => write!(f, "{key} >= {values}"),
            Operator::Regexp => write!(f, "{key} matching {values}"),
            Operator::Version | Operator::Semver => write!(f, "{key} of version {values}"),
            Operator::SetContains => write!(f, "{key} with all of ({values})"),
            Operator::SetContainsAny => write!(f, "{key} with any of ({values})"),
        }
    }
}
