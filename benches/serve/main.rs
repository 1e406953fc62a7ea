//! `cargo bench --bench serve [-- PART...]` starts its own Postgres and NATS, with every commit
//! synced, and measures `evenkeel serve` beside each floor. It reads `/proc`, so it needs Linux.
//! `docs/performance.md` says what each figure means.

mod floors;
mod growth;
mod isolation;
mod latency;
mod rig;
mod throughput;
mod workload;

use anyhow::{Result, bail};

/// `growth` takes ten minutes and 10 GB of disk, so it runs only when it is named.
const USUAL: [&str; 7] = ["throughput", "latency", "loaded", "isolation", "steady", "failover", "scaling"];

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let named: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let parts = if named.is_empty() { USUAL.map(String::from).to_vec() } else { named };
    for part in parts {
        println!("\n== {part}");
        let rig = rig::Rig::start().await?;
        match part.as_str() {
            "throughput" => throughput::run(&rig).await?,
            "latency" => latency::idle(&rig).await?,
            "loaded" => latency::loaded(&rig).await?,
            "isolation" => isolation::run().await?,
            "steady" => latency::steady(&rig).await?,
            "failover" => latency::failover(&rig).await?,
            "scaling" => growth::scaling(&rig).await?,
            "soak" => growth::soak()?,
            "growth" => growth::growth(&rig).await?,
            _ => bail!("the parts are {}, soak and growth", USUAL.join(", ")),
        }
    }
    Ok(())
}
