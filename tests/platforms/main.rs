//! The connectors against the real platforms. `scripts/test-platforms` provides those and runs this.

mod assess;
mod beside_hpa;
// This binary uses its own part of it.
#[allow(dead_code)]
#[path = "../live/browser.rs"]
mod browser;
mod chart;
mod clouds;
mod cluster;
mod dashboard;
mod kubernetes;
mod nomad;
mod operator;
mod pools;
mod prometheus;
mod rabbitmq;
mod rigs;
mod scheduler;
mod sources;
#[path = "../support/mod.rs"]
mod support;
