//! `evenkeel import`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;

use super::BadInput;
use crate::core::name::Name;
use crate::core::number::Count;
use crate::import::{Options, import};

const EXAMPLES: &str = "Examples:
  evenkeel import web.nomad.hcl --settings connectors.yaml > policies.yaml
  kubectl get hpa -o yaml | evenkeel import - | evenkeel apply -
  evenkeel import --service web --max 50 bare-policy.json

Policies start in shadow mode. What cannot be carried over is named in comments and on standard
error. If a policy is refused, the others are still printed and the exit code is 2.";

/// Turn Nomad Autoscaler policies, HPAs and KEDA ScaledObjects into evenkeel policies
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// HCL, JSON or YAML files, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The name for the policy or, where there are several, the one to import
    #[arg(long, value_name = "NAME")]
    service: Option<Name>,
    /// The most tasks, in place of any maximum in the files
    #[arg(long, value_name = "N")]
    max: Option<Count>,
    /// Save the connectors' settings to this new file, and not in comments
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let report = import(&args.files, &Options { service: args.service, max: args.max.map(|max| max.0) });
    let mut text = report.policies()?;
    match args.settings.filter(|_| !report.imported.is_empty()) {
        Some(path) => {
            // People edit this file, so one that exists is never replaced.
            let mut file = std::fs::File::create_new(&path)
                .map_err(|error| BadInput(format!("cannot create {}: {error}", path.display())))?;
            file.write_all(report.settings()?.as_bytes()).with_context(|| path.display().to_string())?;
        }
        None => text += &report.commented_settings()?,
    }
    let notes = report
        .imported
        .iter()
        .flat_map(|policy| policy.notes.iter().map(move |note| format!("note: {}: {note}", policy.name)));
    let skipped = report.empty.iter().map(|file| format!("skipped: {file}"));
    let refused = report.refused.iter().map(|policy| format!("refused: {policy}"));
    for line in notes.chain(skipped).chain(refused) {
        anstream::eprintln!("{}", line.replace(char::is_control, " "));
    }
    io::stdout().lock().write_all(text.as_bytes())?;
    match (report.imported.len(), report.refused.len()) {
        (1.., 0) => Ok(()),
        (imported, refused) => Err(BadInput(format!("{imported} imported, {refused} refused")).into()),
    }
}
