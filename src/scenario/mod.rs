//! Policy tests: a scenario publishes events to the real core on a virtual clock, and says what
//! it expects.

mod expect;
mod fleet;
mod format;
mod runner;
mod script;

pub use self::expect::Failure;
pub use self::fleet::{Fleet, FleetSettings};
pub use self::format::Scenario;
pub use self::runner::run;
pub use self::script::{Script, read};
