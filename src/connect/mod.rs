//! Connectors: programs that stand between a platform and the public NATS contract.
//!
//! They share [`link`] to publish, [`commands`] and [`rules`] to obey, [`ledger`] for tasks and
//! nodes, and [`poll`] for samples. Each platform's mapping is pure, and apart from its I/O.

pub(crate) mod access;
#[cfg(feature = "aws")]
pub(crate) mod aws;
pub(crate) mod clouds;
pub(crate) mod commands;
pub mod event;
pub mod health;
pub(crate) mod hook;
pub mod http;
pub mod kubernetes;
pub(crate) mod lease;
pub(crate) mod ledger;
pub mod link;
pub(crate) mod nomad;
pub(crate) mod poll;
pub(crate) mod pools;
pub(crate) mod quantity;
pub(crate) mod reload;
mod reports;
pub(crate) mod retry;
pub(crate) mod rules;
mod secrets;
pub mod settings;
pub(crate) mod sources;

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use crate::core::limits;
use crate::core::name::{Name, Text};
use crate::core::time::Timestamp;

/// Characters of an error that are logged, or sent in an answer.
const ERROR_CHARS: usize = 500;

pub(crate) fn now() -> Timestamp {
    chrono::Utc::now().into()
}

/// An error with its causes. It may quote a server or a program, so it is made safe to print.
pub(crate) fn one_line(error: &anyhow::Error) -> String {
    // Some errors quote their cause, and have it as their source too.
    // Postgres's errors end with the line of its own source code, which reads as a line of the query.
    let words = |cause: &(dyn std::error::Error + 'static)| match cause.downcast_ref() {
        Some(sqlx::Error::Database(error)) => Err(error.message().to_owned()),
        _ => Ok(cause.to_string()),
    };
    let causes = error.chain().map(words).take_while_inclusive(Result::is_ok);
    let causes = causes.map(|words| words.unwrap_or_else(|last| last));
    let mut causes = causes.dedup_by(|earlier, cause| earlier.ends_with(cause.as_str()));
    causes.join(": ").replace(char::is_control, " ").chars().take(ERROR_CHARS).collect()
}

/// `text` as a name: cut short, and with `_` for each character that a name may not hold.
pub fn legal_name(text: &str) -> Name {
    let legal = |c: char| if c.encode_utf8(&mut [0; 4]).parse::<Name>().is_ok() { c } else { '_' };
    text.chars().map(legal).take(limits::NAME_BYTES - 10).collect::<String>().parse().unwrap_or_default()
}

/// A platform's message as one line that an event can carry.
pub(crate) fn short_text(message: &str) -> Text {
    let line = message.replace(char::is_control, " ");
    legal_text(&line[..line.floor_char_boundary(limits::TEXT_BYTES)])
}

/// `text` as it is where it may be, and else a digest of it.
pub(crate) fn legal_text(text: &str) -> Text {
    text.parse().or_else(|_| format!("{:016x}", xxh3_64(text.as_bytes())).parse()).unwrap_or_default()
}
