//! An event-sourced autoscaler. [`core`] decides, with no I/O; everything else is a shell that
//! feeds it. `docs/architecture.md` is the map.
//!
//! A program can embed the [`core::Engine`], give a pool its own [`core::pool::Plugins`], and run
//! the whole command line with them through [`cli::main_with`].

#![warn(unreachable_pub)]
// Much of what the shell shares has its only use behind some feature.
#![cfg_attr(not(feature = "connectors"), allow(dead_code, unused_imports))]

pub mod cli;
pub mod core;

mod assess;
#[cfg(feature = "connectors")]
mod operator;
mod plot;
mod plugins;
#[cfg(feature = "server")]
mod query;
#[cfg(feature = "server")]
mod server;
mod trace;
#[cfg(feature = "server")]
mod web;

// The project's own tests and benchmarks drive these. They are no part of the API.
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod bus;
#[cfg(feature = "connectors")]
#[doc(hidden)]
pub mod connect;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod dev;
#[doc(hidden)]
pub mod files;
#[cfg(feature = "connectors")]
#[doc(hidden)]
pub mod import;
#[doc(hidden)]
pub mod replay;
#[doc(hidden)]
pub mod scenario;
#[doc(hidden)]
pub mod simulate;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod store;

/// The user's input is at fault. The command line then exits with 2, as for a bad file or flag.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BadInput(pub String);
