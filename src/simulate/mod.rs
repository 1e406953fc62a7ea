//! Closed loops around the real core: a workload, a platform that takes time to start things, and
//! a controller, which is either [`Engine`](crate::core::Engine) or a model of another autoscaler.

pub(crate) mod draw;
mod driver;
pub(crate) mod period;
pub mod placeholders;
pub mod pool;
mod progress;
pub(crate) mod report;
pub mod service;
mod settings;
mod sweep;
mod waits;

pub use self::progress::Progress;
pub use self::report::Report;
pub use self::settings::Settings;
pub(crate) use self::settings::{above_zero, some_time};
pub(crate) use self::sweep::in_parallel;

/// The policy, the workload and the settings do not go together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(String);
