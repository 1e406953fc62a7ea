//! Tests that need no servers.

mod backtest;
mod cli;
mod files;
mod histories;
#[cfg(feature = "connectors")]
mod import;
mod messages;
mod replay;
mod scenarios;
mod service_properties;
mod simulate;
