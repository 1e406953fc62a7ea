//! The evaluators and orders that a program gave to [`cli::main_with`](crate::cli::main_with).
//! Every command makes its engines here, so all of them decide alike.

use std::sync::OnceLock;

use crate::core::Engine;
use crate::core::name::Name;
use crate::core::pool::Plugins;
use crate::core::state::State;

static INSTALLED: OnceLock<Vec<(Name, Plugins)>> = OnceLock::new();

/// Only the first call in a process has an effect.
pub(crate) fn install(plugins: Vec<(Name, Plugins)>) {
    INSTALLED.get_or_init(|| plugins);
}

pub(crate) fn new_engine() -> Engine {
    engine_from(State::default())
}

pub(crate) fn engine_from(state: State) -> Engine {
    let installed = INSTALLED.get().into_iter().flatten().cloned();
    installed.fold(Engine::from_state(state), |engine, (pool, plugins)| engine.with_plugins(pool, plugins))
}
