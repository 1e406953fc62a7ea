//! What the test binaries share. Each includes it with `#[path = "../support/mod.rs"] mod support;`.

// Each binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod command;
#[cfg(feature = "connectors")]
mod stack;
#[cfg(feature = "connectors")]
mod wait;

pub use command::{Ran, evenkeel, run};
#[cfg(feature = "connectors")]
pub use stack::{Stack, client, get, until_ok};
#[cfg(feature = "connectors")]
pub use wait::{PATIENCE, eventually, until};
