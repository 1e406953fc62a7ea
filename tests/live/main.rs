//! Tests against real Postgres and NATS. Each starts its own servers.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod audit;
mod backtest;
mod browser;
mod compaction;
mod comparison;
mod connectors;
mod dashboard;
mod dashboard_answers;
mod dashboard_truth;
mod dev;
mod everyday;
mod failover;
mod faults;
mod forecast;
mod limits;
mod manual;
mod outages;
mod planner;
mod pods;
mod policies;
mod pooler;
mod renames;
mod scene;
mod serve;
mod servers;
mod stored_log;
mod upgrade;
