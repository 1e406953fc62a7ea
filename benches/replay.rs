//! Times `evenkeel replay` on generated files, beside merely parsing the same lines as JSON.
//!
//!     cargo bench --bench replay [-- NAME]

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

const SAMPLES: usize = 4_000_000;
const START: usize = 1_799_053_200;
/// Seconds between one source's samples.
const PERIOD: usize = 15;

struct Case {
    name: &'static str,
    targets: usize,
    sources: usize,
    check: Value,
}

fn cases() -> Vec<Case> {
    let total = || json!({"total": {"metric": "rps", "per_task": 100}});
    let windowed = |window: &str, over: &str| json!({"total": {"metric": "rps", "per_task": 100, "window": window, "over": over}});
    let case = |name, targets, sources, check| Case { name, targets, sources, check };
    vec![
        case("10 targets", 10, 1, total()),
        case("100,000 targets", 100_000, 1, total()),
        case("5m mean", 10, 1, windowed("5m", "mean")),
        case("7d mean", 10, 1, windowed("7d", "mean")),
        case("7d max", 10, 1, windowed("7d", "max")),
        case("10 sources", 10, 10, total()),
        case("1,000 sources", 10, 1000, total()),
    ]
}

/// Each target's load wanders, with noise on top, so that commands go out. Sources report in a
/// shuffled order, spread over the period.
fn generate(case: &Case, path: &Path) -> io::Result<usize> {
    let (mut out, mut random) = (BufWriter::new(File::create(path)?), StdRng::seed_from_u64(1));
    let mut loads: Vec<f64> = (0..case.targets).map(|_| random.random_range(200.0..2000.0)).collect();
    for (target, load) in loads.iter().enumerate() {
        let policy = json!({"max": 100, "checks": [case.check]});
        let count = json!({"status": "observed", "count": (load / 100.0).ceil()});
        writeln!(out, r#"{{"at":{START},"subject":"policy.web-{target}","data":{policy}}}"#)?;
        writeln!(out, r#"{{"at":{START},"subject":"scaling.web-{target}","data":{count}}}"#)?;
    }
    let mut reporters: Vec<usize> = (0..case.targets * case.sources).collect();
    reporters.shuffle(&mut random);
    for (sample, reporter) in reporters.iter().cycle().take(SAMPLES).enumerate() {
        let (target, source) = (reporter / case.sources, reporter % case.sources);
        let at = START + sample * PERIOD / reporters.len();
        if source == 0 {
            loads[target] = (loads[target] * random.random_range(0.99..1.01)).clamp(100.0, 5000.0);
        }
        let value = loads[target] * random.random_range(0.98..1.02) / case.sources as f64;
        write!(out, r#"{{"at":{at},"subject":"metric.web-{target}.rps","data":"#)?;
        match case.sources {
            1 => writeln!(out, "{value:.2}}}")?,
            _ => writeln!(out, r#"{{"value":{value:.4},"source":"edge-{source}"}}}}"#)?,
        }
    }
    out.flush().map(|()| SAMPLES + 2 * case.targets)
}

fn seconds(work: impl FnOnce() -> io::Result<()>) -> io::Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

fn main() -> io::Result<()> {
    let only = std::env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    let folder = tempfile::tempdir()?;
    let (input, output) = (folder.path().join("in.jsonl"), folder.path().join("out.jsonl"));
    println!("{:18}{:>16}{:>12}{:>24}", "case", "events a second", "commands", "time ÷ parsing alone");
    for case in cases().iter().filter(|case| case.name.contains(&only)) {
        let events = generate(case, &input)?;
        let parsing = seconds(|| {
            BufReader::new(File::open(&input)?).lines().try_for_each(|line| {
                std::hint::black_box(serde_json::from_str::<Value>(&line?)?);
                Ok(())
            })
        })?;
        let replaying = seconds(|| {
            let mut replay = Command::new(env!("CARGO_BIN_EXE_evenkeel"));
            let status =
                replay.arg("replay").arg(&input).stdout(Stdio::from(File::create(&output)?)).status()?;
            status.success().then_some(()).ok_or_else(|| io::Error::other("replay failed"))
        })?;
        let commands = BufReader::new(File::open(&output)?).lines().count();
        println!(
            "{:18}{:>16.0}{commands:>12}{:>24.1}",
            case.name,
            events as f64 / replaying,
            replaying / parsing
        );
    }
    Ok(())
}
