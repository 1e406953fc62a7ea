//! `evenkeel diff`.

use std::io::Write;
use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::apply::{self, Set};
use super::flags::Database;
use super::output::{self, BOLD, printable};
use super::runtime;
use crate::core::name::Name;
use crate::query::{FieldChange, PolicyChange, View, canonical, field_changes};

/// 1 and 2 are taken, so a pipeline can tell drift from a failure.
const DIFFERS: u8 = 3;

/// Show how policy files differ from the policies in force
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel diff web.yaml
  evenkeel diff policies/*.yaml --owner shop --prune

It exits with 0 if `apply` with the same arguments would change nothing, and with 3 if it would.")]
pub(crate) struct Args {
    #[command(flatten)]
    set: Set,
    #[command(flatten)]
    database: Database,
}

#[derive(Serialize)]
struct Difference {
    target: Name,
    policy: PolicyChange,
    fields: Vec<FieldChange>,
}

pub(crate) fn run(Args { set, database }: Args) -> Result<ExitCode> {
    let written = set.read()?;
    let (mut present, (_, pruned)) = runtime::block_on(async {
        let mut view = View::of(&database.connect().await?).await?;
        Ok((apply::in_force(&mut view, &written).await?, set.kept_and_pruned(&mut view, &written).await?))
    })?;
    let mut differences = Vec::new();
    for found in &written {
        let (target, new) = (found.policy.name().clone(), canonical(&found.policy));
        let (old, owner) =
            present.remove(&target).map(|row| (row.policy, row.byline.owner)).unwrap_or_default();
        let is_same = old.as_ref() == Some(&new);
        let mut fields = field_changes(old.as_ref().unwrap_or(&Value::Null), &new);
        if owner != set.owner && (set.owner.is_some() || !is_same) {
            let [from, to] = [&owner, &set.owner].map(|owner| owner.as_deref().map(String::from));
            fields.push(FieldChange { field: "owner".into(), from, to });
        }
        if !is_same || !fields.is_empty() {
            let policy = if old.is_some() { PolicyChange::Changed } else { PolicyChange::New };
            differences.push(Difference { target, policy, fields });
        }
    }
    differences.extend(pruned.into_iter().map(|row| Difference {
        fields: field_changes(&row.policy.unwrap_or_default(), &Value::Null),
        target: row.target,
        policy: PolicyChange::Deleted,
    }));

    let shown = if database.json { output::json(&differences) } else { show(&differences) };
    match shown {
        // `diff | head` must not turn a difference into a success.
        Err(error) if !super::is_closed_pipe(&error) => Err(error),
        _ if differences.is_empty() => Ok(ExitCode::SUCCESS),
        _ => Ok(ExitCode::from(DIFFERS)),
    }
}

fn show(differences: &[Difference]) -> Result<()> {
    let mut out = anstream::stdout().lock();
    for Difference { target, policy, fields } in differences {
        writeln!(out, "{BOLD}{target}{BOLD:#}: {}", policy.as_str())?;
        for FieldChange { field, from, to } in fields {
            for (sign, value, colour) in [('-', from, AnsiColor::Red), ('+', to, AnsiColor::Green)] {
                let (Some(value), style) = (value, colour.on_default()) else { continue };
                writeln!(out, "{style}{sign} {}{style:#}", printable(format!("{field}: {value}")))?;
            }
        }
    }
    Ok(())
}
