//! Validated identifiers. Short ones are stored inline, so cloning them allocates nothing.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use compact_str::CompactString;
use serde::Serialize;

use super::limits;
use super::scalar::{FromScalar, scalar_type};

macro_rules! identifier {
    ($(#[$doc:meta])* $type:ident, $expected:literal) => {
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        #[serde(transparent)]
        pub struct $type(CompactString);

        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $type {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }

        impl FromScalar for $type {
            const EXPECTED: &str = $expected;

            fn from_integer(number: u64) -> Result<Self, String> {
                number.to_string().parse()
            }
        }

        scalar_type!($type, ["string", "number", "boolean"]);
    };
}

identifier! {
    /// A target, pool, group or metric: safe as one token of a NATS subject.
    Name, "a name of letters, digits and _ - / :"
}

identifier! {
    /// A name that a platform chose (a task, node, source, version or label): any short line.
    Text, "a short line of text"
}

/// A node's labels, or those that a task requires.
pub type Labels = BTreeMap<Text, Text>;

impl Name {
    /// The target whose pause holds the whole cluster.
    pub const ALL: &str = "_all";

    /// The target of a pool's group: `<pool>/<group>`.
    pub fn of_group(pool: &Name, group: &Name) -> Name {
        Name(compact_str::format_compact!("{pool}/{group}"))
    }
}

impl FromStr for Name {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        // A table, as every message's subject passes through here.
        const ALLOWED: [bool; 256] = {
            let (mut table, mut byte) = ([false; 256], 0_u8);
            while byte < 128 {
                table[byte as usize] =
                    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'/' | b':');
                byte += 1;
            }
            table
        };
        let allowed = |byte: u8| ALLOWED[usize::from(byte)];
        if text.len() > limits::NAME_BYTES {
            Err(format!("a name of {} bytes is over the limit of {}", text.len(), limits::NAME_BYTES))
        } else if text.is_empty() || !text.bytes().all(allowed) {
            Err(format!("{text:?} is not {}", Self::EXPECTED))
        } else {
            Ok(Self(text.into()))
        }
    }
}

impl FromStr for Text {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > limits::TEXT_BYTES {
            Err(format!("text of {} bytes is over the limit of {}", text.len(), limits::TEXT_BYTES))
        } else if text.chars().any(char::is_control) {
            Err(format!("{text:?} holds a control character"))
        } else {
            Ok(Self(text.into()))
        }
    }
}

impl From<Name> for Text {
    fn from(name: Name) -> Self {
        Self(name.0)
    }
}
