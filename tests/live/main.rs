//! Tests against real Postgres and NATS. Each starts its own servers.

#[path = "../support/mod.rs"]
mod support;

mod backtest;
mod browser;
mod connectors;
mod dashboard;
mod dev;
mod everyday;
mod manual;
mod scene;
mod serve;
mod servers;
