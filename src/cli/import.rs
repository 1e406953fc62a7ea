//! `evenkeel import`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;

use super::BadInput;
use super::runtime::block_on;
use crate::core::name::Name;
use crate::core::number::Count;
use crate::import::{Options, discover, import};

const EXAMPLES: &str = "Examples:
  evenkeel import web.nomad.hcl --settings connectors.yaml > policies.yaml
  kubectl get hpa -o yaml | evenkeel import - | evenkeel apply -
  kubectl get hpa -A -o yaml | evenkeel import --resources - | kubectl apply -f -
  evenkeel import --service web --max 50 bare-policy.json
  evenkeel import --discover connectors.yaml > pools.yaml

Policies start in shadow mode. What cannot be carried over is named in comments and on standard
error. If a policy is refused, the others are still printed and the exit code is 2.";

/// Turn Nomad Autoscaler policies, HPAs, KEDA ScaledObjects and cluster-autoscaler's groups into evenkeel policies
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// HCL, JSON or YAML files, or - for standard input
    #[arg(required_unless_present = "discover", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write the policies of the pools in these connectors' settings, from what their clouds list
    #[arg(long, value_name = "SETTINGS", conflicts_with_all = ["files", "max", "settings"])]
    discover: Option<PathBuf>,
    /// The name for the policy or, where there are several, the one to import
    #[arg(long, value_name = "NAME")]
    service: Option<Name>,
    /// The most tasks, in place of any maximum in the files
    #[arg(long, value_name = "N")]
    max: Option<Count>,
    /// Save the connectors' settings to this new file, and not in comments
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// Print ScalingPolicy resources for Kubernetes, which need no settings
    #[arg(long, conflicts_with_all = ["settings", "service"])]
    resources: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let mut report = match &args.discover {
        Some(path) => block_on(async { Ok(discover(path, args.service.as_deref()).await?) })?,
        None => import(
            &args.files,
            &Options { service: args.service, max: args.max.map(|max| max.0), pools: true },
        ),
    };
    if args.resources {
        report.use_resources();
    }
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
