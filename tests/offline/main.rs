//! Tests that need no servers.

mod cli;
mod files;
mod histories;
mod messages;
mod replay;
mod scenarios;
mod service_properties;
