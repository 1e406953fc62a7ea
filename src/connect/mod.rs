//! Connectors: programs that stand between a platform and the public NATS contract.

pub mod quantity;

use crate::core::limits;
use crate::core::name::Name;

/// `text` as a name: cut short, and with `_` for each character that a name may not hold.
pub fn legal_name(text: &str) -> Name {
    let legal = |c: char| if c.encode_utf8(&mut [0; 4]).parse::<Name>().is_ok() { c } else { '_' };
    text.chars().map(legal).take(limits::NAME_BYTES - 10).collect::<String>().parse().unwrap_or_default()
}
