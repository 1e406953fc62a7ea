//! Counts, measurements and shares: how they are read, rounded and shown.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use super::limits;
use super::scalar::{self, FromScalar, scalar_type};

/// The relative error that rounding forgives, so that floating-point dust adds no task.
pub const DUST: f64 = 1e-9;

/// The fewest tasks that carry `load`. Any positive load needs one, and huge loads saturate.
pub fn tasks_for(load: f64, per_task: f64) -> u32 {
    let tasks = (load / per_task * (1.0 - DUST)).ceil() as u32;
    tasks.clamp(u32::from(load > 0.0), limits::COUNT)
}

/// [`tasks_for`], unrounded. It is above zero for any load that is.
pub fn need_for(load: f64, per_task: f64) -> f64 {
    (load / per_task).max(load.min(f64::MIN_POSITIVE))
}

/// A finite number that is not negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize)]
pub struct Measure(pub f64);

impl FromStr for Measure {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        Self::from_number(text.trim().parse().map_err(|_| format!("{text:?} is not a number"))?)
    }
}

impl FromScalar for Measure {
    const EXPECTED: &str = "a number that is not negative";

    fn from_number(number: f64) -> Result<Self, String> {
        scalar::non_negative(number).map(Self)
    }
}
scalar_type!(Measure, "number");

/// A number of tasks or nodes, as input states it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Count(pub u32);

impl FromStr for Count {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        Self::from_number(text.parse::<Measure>()?.0)
    }
}

impl FromScalar for Count {
    const EXPECTED: &str = "a whole number that is not negative";

    fn from_number(number: f64) -> Result<Self, String> {
        match scalar::non_negative(number)? {
            _ if number.fract() != 0.0 => Err(format!("{number} is not a whole number")),
            _ if number > f64::from(limits::COUNT) => {
                Err(format!("{} is over the limit of {}", Figure(number), limits::COUNT))
            }
            _ => Ok(Self(number as u32)),
        }
    }
}
scalar_type!(Count, "integer");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Up,
    Down,
}

impl Direction {
    /// `None` where the counts are equal.
    pub fn between(from: u32, to: u32) -> Option<Self> {
        (from != to).then_some(if to > from { Self::Up } else { Self::Down })
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Down => "down",
        }
    }
}

/// A change in a count: `4`, `-1` or `50%`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Tasks(i64),
    Percent(f64),
}

impl Amount {
    /// `0.07` as `7%`, without the dust of the multiplication.
    pub fn share(share: f64) -> Self {
        Self::Percent((share * 1e8).round() / 1e6)
    }

    /// Its size beside `count` tasks, unrounded.
    pub fn of(self, count: f64) -> f64 {
        match self {
            Self::Tasks(tasks) => tasks as f64,
            Self::Percent(percent) => count * percent / 100.0,
        }
    }

    pub fn is_negative(self) -> bool {
        match self {
            Self::Tasks(tasks) => tasks < 0,
            Self::Percent(percent) => percent < 0.0,
        }
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Tasks(0) | Self::Percent(0.0))
    }

    /// As a step from `count`. A percentage rounds down, to at least one task.
    pub fn step_from(self, count: u32) -> i64 {
        match self {
            Self::Tasks(tasks) => tasks,
            Self::Percent(0.0) => 0,
            Self::Percent(percent) => {
                let size = (f64::from(count) * percent.abs() / 100.0 * (1.0 + DUST)).floor();
                size.clamp(1.0, f64::from(limits::COUNT)).copysign(percent) as i64
            }
        }
    }

    /// As headroom over `count`. A percentage rounds up: a spare task costs less than a shortfall.
    pub fn on_top_of(self, count: u32) -> u32 {
        let extra = match self {
            Self::Tasks(tasks) => u32::try_from(tasks).unwrap_or(0),
            Self::Percent(percent) => tasks_for(f64::from(count) * percent, 100.0),
        };
        count.saturating_add(extra).min(limits::COUNT)
    }
}

impl FromStr for Amount {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let amount = match text.trim().strip_suffix('%') {
            Some(percent) => percent.trim().parse().ok().filter(|p: &f64| p.is_finite()).map(Self::Percent),
            None => text.trim().parse::<i32>().ok().map(|tasks| Self::Tasks(tasks.into())),
        };
        amount.ok_or_else(|| format!("`{text}` is not {}", Self::EXPECTED))
    }
}

impl FromScalar for Amount {
    const EXPECTED: &str = "a whole number such as 4, or a percentage such as 50%";
}
scalar_type!(Amount, ["integer", "string"]);

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tasks(tasks) => write!(f, "{tasks}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Tasks(tasks) => to.serialize_i64(*tasks),
            Self::Percent(_) => to.collect_str(self),
        }
    }
}

/// "1 task", "2 tasks".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Shows a number as a person would write it: without dust, and without 300 digits.
#[derive(Clone, Copy, Debug)]
pub struct Figure(pub f64);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.0.abs();
        match self.0 {
            whole if whole.fract() == 0.0 && size < 1e15 => write!(f, "{}", whole as i64),
            extreme if !(1e-4..1e15).contains(&size) => write!(f, "{extreme:.3e}"),
            usual => {
                let scale = if size < 1.0 { 1e6 } else { 1e4 };
                write!(f, "{}", (usual * scale).round() / scale)
            }
        }
    }
}
