//! What a quantity means to Kubernetes, where a plain number is cores or bytes.

pub(crate) use crate::core::quantity::MIB;
use crate::core::quantity::Quantity;
use crate::core::resources::is_bytes;

/// A quantity in its base unit: cores, bytes or things. `None` unless finite and not negative.
pub(crate) fn quantity(text: &str) -> Option<f64> {
    match text.parse().ok()? {
        // A policy may say `1KB`, and a Kubernetes object may not.
        Quantity::Bytes(_) if text.ends_with('B') => None,
        Quantity::Plain(amount) | Quantity::Thousands(amount) | Quantity::Bytes(amount) => Some(amount),
        Quantity::Thousandths(amount) => Some(amount / 1000.0),
    }
}

/// An amount of a resource in evenkeel's units: thousandths of a core, and MiB.
pub(crate) fn amount_of(resource: &str, text: &str) -> Option<f64> {
    quantity(text).map(|amount| match resource {
        // Whole nanocores are the finest that Kubernetes states.
        "cpu" => (amount * 1e9).round() / 1e6,
        _ if is_bytes(resource) => amount / MIB,
        _ => amount,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling() {
        for (text, amount) in [("250m", 0.25), ("2k", 2e3), ("1Ki", 1024.0), ("1e3", 1e3), ("1E", 1e18)] {
            assert_eq!(quantity(text), Some(amount), "{text}");
        }
        assert_eq!(amount_of("cpu", "1500000n"), Some(1.5));
        assert_eq!(amount_of("cpu", "2"), Some(2000.0));
        assert_eq!(amount_of("memory", "1Gi"), Some(1024.0));
    }

    #[test]
    fn refuses_what_is_not_an_amount() {
        for text in ["", "m", "-1", "NaN", "inf", "1e999", "1e300Ei", "5 cores", "1KB"] {
            assert_eq!(quantity(text), None, "{text}");
        }
    }
}
