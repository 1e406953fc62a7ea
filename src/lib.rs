//! An event-sourced autoscaler. [`core`] decides, with no I/O; everything else is a shell that
//! feeds it. `docs/architecture.md` is the map.

mod assess;
#[cfg(feature = "server")]
pub mod bus;
pub mod cli;
#[cfg(feature = "connectors")]
pub mod connect;
pub mod core;
#[cfg(feature = "server")]
pub mod dev;
pub mod files;
#[cfg(feature = "connectors")]
pub mod import;
pub mod plot;
mod plugins;
#[cfg(feature = "server")]
pub mod query;
pub mod replay;
pub mod scenario;
#[cfg(feature = "server")]
pub mod server;
pub mod simulate;
#[cfg(feature = "server")]
pub mod store;
pub mod trace;
#[cfg(feature = "server")]
pub mod web;

/// The user's input is at fault. The command line then exits with 2, as for a bad file or flag.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);
