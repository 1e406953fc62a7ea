//! Arithmetic for the inner loops. Each function gives the same result on every machine.

/// The natural logarithm to within 0.01, from a float's exponent and a parabola in its fraction.
pub(super) fn rough_ln(number: f32) -> f32 {
    let bits = number.to_bits() as i32;
    let (exponent, fraction) = ((bits >> 23) - 127, (bits & 0x7f_ffff) as f32 / 8_388_608.0);
    (exponent as f32 + fraction * (1.3466 - 0.3466 * fraction)) * std::f32::consts::LN_2
}

/// `sign(x) × ln(1 + |x|)`: linear near zero and logarithmic far from it, which gives heavy tails.
pub(super) fn symlog(number: f32) -> f32 {
    /// Further distances say no more, and would dominate a fit.
    const FURTHEST: f32 = 1000.0;
    rough_ln(1.0 + number.abs().min(FURTHEST)).copysign(number)
}

/// From log odds to a probability.
pub(super) fn sigmoid(log_odds: f32) -> f32 {
    /// Keeps the result strictly between 0 and 1 in an `f32`.
    const LONGEST_ODDS: f32 = 16.0;
    1.0 / (1.0 + libm::expf(-log_odds.clamp(-LONGEST_ODDS, LONGEST_ODDS)))
}

pub(super) fn dot(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}
