//! Tests that need no servers.

mod cli;
mod files;
mod histories;
#[cfg(feature = "connectors")]
mod import;
mod messages;
mod replay;
mod scenarios;
mod service_properties;
