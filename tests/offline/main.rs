//! Tests that need no servers.

mod assess;
mod backtest;
mod bad_day;
mod cli;
mod files;
mod forecast;
mod forecast_calendar;
mod forecast_loops;
mod histories;
#[cfg(feature = "connectors")]
mod import;
#[cfg(feature = "connectors")]
mod import_pools;
#[cfg(feature = "connectors")]
mod import_sources;
mod isolation;
mod late_events;
mod messages;
mod placement;
mod placement_loop;
mod pool_plans;
mod pool_properties;
mod pool_trouble;
mod pools;
mod renames;
mod replay;
mod scenarios;
mod service_properties;
mod simulate;
mod snapshot_names;
