//! The pure core: no clock, I/O or randomness. [`State`](state::State) is a fold of the log, and
//! deciding takes that state and a time. [`Engine`] drives both for every caller.

mod agenda;
pub mod constraints;
mod engine;
#[doc(hidden)]
pub mod forecast;
pub mod input;
pub mod limits;
pub mod name;
pub mod number;
pub(crate) mod pacing;
mod placement;
pub mod policy;
pub mod pool;
pub mod problem;
pub(crate) mod quantity;
pub mod record;
pub mod resources;
pub(crate) mod scalar;
pub(crate) mod service;
#[doc(hidden)]
pub mod snapshot;
#[doc(hidden)]
pub mod state;
pub mod time;

pub use self::engine::{Engine, PlanDraft, PlanJob};
