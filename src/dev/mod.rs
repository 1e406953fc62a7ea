//! A whole stack on one machine: private copies of Postgres and nats-server, on loopback.
//! `evenkeel dev`, the tests and the benchmarks all start their servers here.

mod nats;
mod port;
mod postgres;
mod server;

pub use nats::start_nats;
pub use port::free_port;
pub use postgres::{postgres_bin, run_unprivileged, start_postgres};
pub use server::{Launch, Server};
