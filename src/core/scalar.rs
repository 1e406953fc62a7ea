//! Values that people write as either text or a number, read by one visitor.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

/// A value with a text form, and a meaning for a bare number.
pub(crate) trait FromScalar: FromStr<Err = String> {
    /// What a valid value looks like, for error messages and schemas.
    const EXPECTED: &str;

    fn from_number(number: f64) -> Result<Self, String> {
        number.to_string().parse()
    }

    fn from_integer(number: u64) -> Result<Self, String> {
        Self::from_number(number as f64)
    }
}

pub(crate) fn read<'de, T: FromScalar, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    from.deserialize_any(ScalarVisitor(PhantomData))
}

/// Tells a field that is `null` from one that is missing: as a payload, `null` removes a policy.
pub(crate) fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

pub(crate) fn non_negative(number: f64) -> Result<f64, String> {
    match number {
        _ if !number.is_finite() => Err(format!("{number} is not a finite number")),
        _ if number < 0.0 => Err(format!("{number} is negative")),
        // Adding zero turns -0 into 0, as Postgres does when it stores JSON.
        _ => Ok(number + 0.0),
    }
}

struct ScalarVisitor<T>(PhantomData<T>);

impl<T: FromScalar> Visitor<'_> for ScalarVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<T, E> {
        self.visit_str(if value { "true" } else { "false" })
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<T, E> {
        // Postgres rewrites 1e2 as 100, and a stored event must read as it first did.
        if number >= 0.0 && number.fract() == 0.0 && number < u64::MAX as f64 {
            return self.visit_u64(number as u64);
        }
        T::from_number(number).map_err(E::custom)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<T, E> {
        T::from_integer(number).map_err(E::custom)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<T, E> {
        match u64::try_from(number) {
            Ok(number) => self.visit_u64(number),
            Err(_) => self.visit_f64(number as f64),
        }
    }
}

/// Gives a [`FromScalar`] type its `Deserialize` and `JsonSchema`.
macro_rules! scalar_type {
    ($type:ident, $json_types:tt) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $crate::core::scalar::read(from)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                let expected = <Self as $crate::core::scalar::FromScalar>::EXPECTED;
                schemars::json_schema!({"type": $json_types, "description": expected})
            }
        }
    };
}
pub(crate) use scalar_type;
