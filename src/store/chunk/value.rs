//! A float as two integers that SQL can make it from again, bit for bit: decimal digits where that
//! is exact, and otherwise its own mantissa. `evenkeel.sample_value` is [`join`] in SQL.

/// The scales up to 15 count decimal places.
const POWERS_OF_TEN: [f64; 16] =
    [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
const NO_VALUE: i64 = 16;
const NEGATIVE_ZERO: i64 = 17;
/// Any other scale is a power of two plus this.
const BINARY_BIAS: i64 = 1100;
/// With more digits than this, a value is decimal only by chance, and would widen all the others.
const MOST_DIGITS: f64 = 1e13;
const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
/// The power of two of the least float.
const LEAST_EXPONENT: i64 = -1074;

/// The digits and the scale of each. They share the scale where they can, since it then costs nothing.
pub(crate) fn split(values: impl Iterator<Item = Option<f64>> + Clone) -> (Vec<i64>, Vec<i64>) {
    let own_places = |value: f64| (0..POWERS_OF_TEN.len()).find(|places| decimal(value, *places).is_some());
    let shared = values.clone().flatten().filter_map(own_places).max().unwrap_or_default();
    let split_one = |value: Option<f64>| match value {
        None => (0, NO_VALUE),
        Some(value) if value.to_bits() == (-0.0_f64).to_bits() => (0, NEGATIVE_ZERO),
        Some(value) => decimal(value, shared)
            .or_else(|| decimal(value, own_places(value)?))
            .unwrap_or_else(|| binary(value)),
    };
    values.map(split_one).unzip()
}

fn decimal(value: f64, places: usize) -> Option<(i64, i64)> {
    let digits = (value * POWERS_OF_TEN[places]).round();
    (digits.abs() < MOST_DIGITS && digits / POWERS_OF_TEN[places] == value)
        .then_some((digits as i64, places as i64))
}

fn binary(value: f64) -> (i64, i64) {
    let bits = value.abs().to_bits().cast_signed();
    // A subnormal has no leading one, and the exponent of the least normal number.
    let exponent = (bits >> MANTISSA_BITS).max(1) - 1;
    let mantissa = bits - (exponent << MANTISSA_BITS);
    (if value < 0.0 { -mantissa } else { mantissa }, exponent + LEAST_EXPONENT + BINARY_BIAS)
}

pub(crate) fn join(digits: i64, scale: i64) -> Option<f64> {
    match scale {
        0..NO_VALUE => Some(digits as f64 / POWERS_OF_TEN[scale as usize]),
        NO_VALUE => None,
        NEGATIVE_ZERO => Some(-0.0),
        _ => Some(libm::ldexp(digits as f64, scale.wrapping_sub(BINARY_BIAS) as i32)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_finite_floats_come_back_bit_for_bit(
            values in prop::collection::vec(prop::option::of(prop_oneof![any::<f64>(), (0..99_999).prop_map(|n| f64::from(n) / 100.0)]), 1..20)
        ) {
            let (digits, scales) = split(values.iter().copied());
            for ((digits, scale), value) in digits.into_iter().zip(scales).zip(values) {
                prop_assert_eq!(join(digits, scale).map(f64::to_bits), value.map(f64::to_bits));
            }
        }
    }
}
