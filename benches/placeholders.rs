//! What placeholder pods save in waiting and what they cost, in simulation. docs/clouds.md has the method.
//!
//!     cargo bench --bench placeholders -- [--risk RISK] TRACE.csv...
//!
//! A trace has a header and rows of `seconds,load`, at a constant step.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use evenkeel::core::time::Span;
use evenkeel::simulate::placeholders::{NodeAutoscaler, pods_for, room_held};
use serde_json::json;

const LONGEST: Span = Span::hours(14 * 24);
const PODS_PER_NODE: u32 = 8;
const STARTUP: Span = Span::minutes(3);
/// cluster-autoscaler's default, and about what Karpenter's consolidation takes.
const UNNEEDED_TIMES: [Span; 2] = [Span::minutes(10), Span::minutes(1)];

#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 0.1)]
    risk: f64,
    /// The policy's `startup`
    #[arg(long, default_value_t = STARTUP)]
    lead: Span,
    /// The pods that the mean load takes
    #[arg(long, default_value_t = 200.0)]
    pods: f64,
    traces: Vec<PathBuf>,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

fn read_pods(path: &Path, mean_pods: f64) -> Result<Vec<u32>> {
    let rows: Vec<(i64, f64)> = csv::Reader::from_path(path)?.deserialize().collect::<Result<_, _>>()?;
    ensure!(rows.len() > 1, "it has fewer than two rows");
    let (start, step) = (rows[0].0, Span::seconds(rows[1].0 - rows[0].0));
    let scored = rows.iter().take_while(|(second, _)| Span::seconds(second - start) < LONGEST);
    Ok(pods_for(&scored.map(|(_, load)| *load).collect::<Vec<_>>(), step, mean_pods))
}

fn main() -> Result<()> {
    let args = Args::parse();
    let check = json!({"forecast": {"metric": "demand", "per_task": 1, "risk": args.risk}});
    let policy =
        json!({"service": "room", "min": 0, "max": 100_000, "startup": args.lead, "checks": [check]});
    let policy = serde_json::from_value(policy)?;
    println!("trace               unneeded  wait without  wait with  ratio   cost  fixed reserve's wait");
    for path in &args.traces {
        let pods = read_pods(path, args.pods).with_context(|| path.display().to_string())?;
        let (room, name) =
            (room_held(&policy, &pods), path.file_stem().unwrap_or_default().to_string_lossy());
        for unneeded_time in UNNEEDED_TIMES {
            let nodes = NodeAutoscaler { pods_per_node: PODS_PER_NODE, startup: STARTUP, unneeded_time };
            let (without, with) = (nodes.run(&pods, &pods), nodes.run(&pods, &room));
            println!(
                "{name:20} {:>7} {:12.1}s {:9.1}s {:6.2} {:6.2} {:20.1}s",
                unneeded_time.to_string(),
                without.mean_wait,
                with.mean_wait,
                with.mean_wait / without.mean_wait,
                with.nodes / without.nodes,
                nodes.wait_with_fixed_reserve(&pods, with.nodes),
            );
        }
    }
    Ok(())
}
