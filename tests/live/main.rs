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
mod access;
mod audit;
mod failover;
mod faults;
mod outages;
mod pooler;
mod serve;
mod servers;
