//! An event-sourced autoscaler. [`core`] decides, with no I/O; everything else is a shell that
//! feeds it. `docs/architecture.md` is the map.

pub mod cli;
pub mod core;
#[cfg(feature = "server")]
pub mod dev;
pub mod files;
pub mod plot;
pub mod replay;
pub mod scenario;
pub mod trace;
