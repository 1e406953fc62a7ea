//! A first pass over a payload. Unknown fields are stored too, and one value that Postgres
//! refuses would fail its whole batch, so this pass looks at what the typed parser skips.

use serde::Deserialize;
use serde_json::Value;

use crate::core::limits;
use crate::core::problem::Problem;

/// Postgres writes numbers out in full, and refuses those with thousands of digits.
const LONGEST_NUMBER: usize = 800;
const LARGEST_EXPONENT: u32 = 400;

pub(crate) struct Shape<'a> {
    /// The payload without a byte-order mark or surrounding space.
    pub text: &'a str,
    /// How many fields the outermost object has.
    pub fields: usize,
    pub is_cloud_event: bool,
}

impl<'a> Shape<'a> {
    pub(crate) fn of(payload: &'a [u8]) -> Result<Self, Problem> {
        let text = std::str::from_utf8(payload).map_err(|_| Problem::new("the payload is not UTF-8"))?;
        let text = text.trim_matches([' ', '\t', '\r', '\n']);
        if text.is_empty() {
            return Err(Problem::new("the payload is empty"));
        }
        let mut shape = Self { text, fields: 0, is_cloud_event: false };
        let (bytes, mut at, mut depth) = (text.as_bytes(), 0, 0_usize);
        let mut last_string = "";
        while let Some(byte) = bytes.get(at) {
            let start = at;
            at += 1;
            match byte {
                b'{' | b'[' if depth == limits::NESTING => {
                    return Err(Problem::new(format!("nested deeper than the limit of {}", limits::NESTING)));
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth = depth.saturating_sub(1),
                b':' if depth == 1 => {
                    shape.fields += 1;
                    shape.is_cloud_event |= last_string == "\"specversion\"";
                }
                b'"' => {
                    last_string = string_at(text, start)?;
                    at = start + last_string.len();
                }
                b'0'..=b'9' => at = start + number_at(text, start)?.len(),
                _ => {}
            }
        }
        Ok(shape)
    }

    pub(crate) fn is_null(&self) -> bool {
        self.text == "null"
    }

    pub(crate) fn is_object(&self) -> bool {
        self.text.starts_with('{')
    }

    pub(crate) fn object<T: Deserialize<'a>>(&self) -> Result<T, Problem> {
        if self.is_object() { self.read() } else { Err(Problem::new("the payload is not a JSON object")) }
    }

    pub(crate) fn read<T: Deserialize<'a>>(&self) -> Result<T, Problem> {
        serde_json::from_str(self.text).map_err(|error| {
            // Tracking the path is slow, so only a payload that failed is read that way.
            match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(self.text))
            {
                Err(traced) if error.is_data() => traced.into(),
                _ => Problem::new(format!("the payload is not JSON: {error}")),
            }
        })
    }
}

/// The value of a payload such as `64` or `0.25`, which most are. `None` for any other.
pub(crate) fn plain_number(payload: &[u8]) -> Option<f64> {
    // Up to 15 digits and their power of ten are exact, so one division rounds as parsing does.
    if payload.len() > 15 || matches!(payload, [] | [b'.', ..] | [.., b'.'] | [b'0', b'0'..=b'9', ..]) {
        return None;
    }
    let (mut digits, mut scale) = (0_u64, None);
    for byte in payload {
        match byte {
            b'0'..=b'9' => {
                (digits, scale) = (digits * 10 + u64::from(byte - b'0'), scale.map(|scale: u64| scale * 10))
            }
            b'.' if scale.is_none() => scale = Some(1),
            _ => return None,
        }
    }
    Some(digits as f64 / scale.unwrap_or(1) as f64)
}

/// The string that opens at `start`, quotes included.
fn string_at(text: &str, start: usize) -> Result<&str, Problem> {
    let (bytes, mut end, mut escaped) = (text.as_bytes(), start + 1, false);
    while let Some(&byte) = bytes.get(end).filter(|byte| **byte != b'"') {
        escaped |= byte == b'\\';
        end += if byte == b'\\' { 2 } else { 1 };
    }
    let string =
        text.get(start..=end).ok_or_else(|| Problem::new("the payload is not JSON: a string never ends"))?;
    match escaped.then(|| serde_json::from_str(string)) {
        Some(Ok(Value::String(read))) if read.contains('\0') => Err(Problem::new("a string holds \\u0000")),
        Some(Err(error)) => Err(Problem::new(format!("the payload is not JSON: {error}"))),
        _ => Ok(string),
    }
}

fn number_at(text: &str, start: usize) -> Result<&str, Problem> {
    let rest = &text.as_bytes()[start..];
    let length =
        rest.iter().take_while(|b| matches!(b, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-')).count();
    let number = &text[start..start + length];
    let exponent = rest[..length].iter().position(|b| matches!(b, b'e' | b'E')).map(|at| &number[at + 1..]);
    let extreme = exponent.is_some_and(|digits| {
        digits.trim_start_matches(['+', '-']).parse::<u32>().map_or(true, |size| size > LARGEST_EXPONENT)
    });
    if length > LONGEST_NUMBER || extreme {
        return Err(Problem::new("the payload holds a number that is malformed or out of range"));
    }
    Ok(number)
}
