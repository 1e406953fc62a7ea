//! Kubernetes quantities, such as `250m`, `1Gi` or `1e3`.

use serde_json::Value;

pub const MIB: f64 = (1 << 20) as f64;

/// A quantity in its base unit: cores, bytes or things. `None` unless finite and not negative.
pub fn quantity(written: &Value) -> Option<f64> {
    let amount = match written {
        Value::String(text) => parse(text.trim())?,
        number => number.as_f64()?,
    };
    (amount.is_finite() && amount >= 0.0).then_some(amount)
}

/// An amount of a resource in evenkeel's units: thousandths of a core, and MiB.
pub fn amount_of(resource: &str, written: &Value) -> Option<f64> {
    let is_bytes = matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-");
    quantity(written).map(|amount| match resource {
        // Whole nanocores are the finest that Kubernetes states.
        "cpu" => (amount * 1e9).round() / 1e6,
        _ if is_bytes => amount / MIB,
        _ => amount,
    })
}

fn parse(text: &str) -> Option<f64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let (number, suffix) = (digits.parse::<f64>().ok()?, &text[digits.len()..]);
    let power = |known: &[&str]| known.iter().position(|known| *known == suffix).map(|power| power as i32);
    let whole = power(&["", "k", "M", "G", "T", "P", "E"]).map(|power| number * 1000_f64.powi(power));
    let binary = power(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|power| number * 1024_f64.powi(power));
    whole.or(binary).or(power(&["", "m", "u", "n"]).map(|power| number / 1000_f64.powi(power)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_every_spelling() {
        for (text, amount) in [("250m", 0.25), ("2k", 2e3), ("1Ki", 1024.0), ("1e3", 1e3), ("1E", 1e18)] {
            assert_eq!(quantity(&json!(text)), Some(amount), "{text}");
        }
        assert_eq!(amount_of("cpu", &json!("1500000n")), Some(1.5));
        assert_eq!(amount_of("cpu", &json!(2)), Some(2000.0));
        assert_eq!(amount_of("memory", &json!("1Gi")), Some(1024.0));
    }

    #[test]
    fn refuses_what_is_not_an_amount() {
        for text in ["", "m", "-1", "NaN", "inf", "1e999", "5 cores", "1KB"] {
            assert_eq!(quantity(&json!(text)), None, "{text}");
        }
    }
}
