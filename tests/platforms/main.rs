//! The connectors against the real platforms. `scripts/test-platforms` provides those and runs this.

mod kubernetes;
mod nomad;
mod pools;
mod prometheus;
mod rabbitmq;
mod rigs;
#[path = "../support/mod.rs"]
mod support;
