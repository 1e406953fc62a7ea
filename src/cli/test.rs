//! `evenkeel test`.

use std::io::Write;
use std::path::PathBuf;

use anstyle::{AnsiColor, Style};

use crate::scenario;

const PASS: Style = AnsiColor::Green.on_default();
const FAIL: Style = AnsiColor::Red.on_default().bold();

/// Run scenarios that test policies, with no servers
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  evenkeel test tests/*.yaml\n\nExits with 1 on a failed expectation, and 2 on a bad file."
)]
pub(crate) struct Args {
    /// YAML files of scenarios, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let mut scripts = Vec::new();
    for path in &args.files {
        scripts.extend(scenario::read(path)?.into_iter().map(|script| (path, script)));
    }
    let (mut out, mut failed) = (anstream::stdout().lock(), 0);
    for (path, script) in &scripts {
        let (failures, name) = (scenario::run(script), script.name.replace(char::is_control, " "));
        if failures.is_empty() {
            writeln!(out, "{PASS}ok{PASS:#}    {name}")?;
            continue;
        }
        failed += 1;
        writeln!(out, "{FAIL}FAIL{FAIL:#}  {name}  ({})", path.display())?;
        for line in failures.iter().map(ToString::to_string).collect::<String>().lines() {
            writeln!(out, "      {}", line.replace(char::is_control, " "))?;
        }
    }
    writeln!(out, "\n{} passed, {failed} failed", scripts.len() - failed)?;
    anyhow::ensure!(failed == 0, "{failed} of {} scenarios failed", scripts.len());
    Ok(())
}
