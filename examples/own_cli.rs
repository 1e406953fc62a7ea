//! The whole `evenkeel` command, with an evaluator of its own for the pool `lab`.
//!
//!     cargo run --example own_cli -- test examples/own_cli/whole-racks.yaml

use std::process::ExitCode;
use std::sync::Arc;

use evenkeel::core::pool::{NodeCounts, Plugins, Shortfall};

/// Packs as usual, and rounds each order up to racks of four nodes.
fn whole_racks(shortfall: &Shortfall) -> Result<NodeCounts, String> {
    let packed = shortfall.pack(shortfall.tasks());
    Ok(packed.into_iter().map(|(group, nodes)| (group, nodes.next_multiple_of(4))).collect())
}

fn main() -> ExitCode {
    evenkeel::cli::main_with([("lab", Plugins { evaluator: Some(Arc::new(whole_racks)), order: None })])
}
