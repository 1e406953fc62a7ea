//! A number with a unit's suffix, such as `250m`, `1Gi` or `1e3`.
//!
//! It reads Kubernetes's spellings, and also those that people write in policies: `2GB`, `512mib`.

use std::str::FromStr;

use super::number::Measure;
use super::scalar::{self, FromScalar, scalar_type};

pub(crate) const MIB: f64 = (1 << 20) as f64;

/// A finite amount that is not negative. What a plain number counts is up to the reader.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Quantity {
    Plain(f64),
    /// Written with `m`, `u` or `n`.
    Thousandths(f64),
    /// Written with `k`, which has been applied. People count things so, and seldom bytes.
    Thousands(f64),
    /// Written with another multiple, such as `M` or `Gi`, which has been applied.
    Bytes(f64),
}

impl FromStr for Quantity {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.trim().trim_end_matches(char::is_alphabetic);
        let unknown = || format!("`{text}` is not {}", Self::EXPECTED);
        let Measure(number) = digits.parse().map_err(|_| unknown())?;
        let suffix = match &text.trim()[digits.len()..] {
            "" => return Ok(Self::Plain(number)),
            "k" => return scalar::non_negative(number * 1e3).map(Self::Thousands),
            "m" => return Ok(Self::Thousandths(number)),
            "u" => return Ok(Self::Thousandths(number / 1e3)),
            "n" => return Ok(Self::Thousandths(number / 1e6)),
            multiple => multiple.to_ascii_uppercase(),
        };
        let suffix = suffix.trim_end_matches('B');
        let binary = suffix.strip_suffix('I').filter(|prefix| !prefix.is_empty());
        let (prefix, base) = binary.map_or((suffix, 1000_f64), |prefix| (prefix, 1024.0));
        let power = ["", "K", "M", "G", "T", "P", "E"].iter().position(|known| *known == prefix);
        let bytes = number * base.powi(power.ok_or_else(unknown)? as i32);
        scalar::non_negative(bytes).map(Self::Bytes)
    }
}

impl FromScalar for Quantity {
    const EXPECTED: &str = "an amount such as 500, 500m or 512Mi";

    fn from_number(number: f64) -> Result<Self, String> {
        scalar::non_negative(number).map(Self::Plain)
    }
}
scalar_type!(Quantity, ["number", "string"]);
