//! A whole stack on one machine: private copies of Postgres and nats-server, on loopback.
//! `evenkeel dev`, the tests and the benchmarks all start their servers here.

pub mod demo;
mod nats;
mod port;
mod postgres;
mod server;
mod stack;

pub use nats::start_nats;
pub use port::free_port;
pub use postgres::{postgres_bin, run_unprivileged, start_postgres};
pub use server::{Launch, Server};
pub use stack::{LocalStack, temporary_folder};
