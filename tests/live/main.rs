//! Tests against real Postgres and NATS. Each starts its own servers.

#[path = "../support/mod.rs"]
mod support;

mod connectors;
mod serve;
mod servers;
