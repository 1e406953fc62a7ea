//! `evenkeel verify`.

use std::io::Write;

use anyhow::ensure;
use serde_json::Value;

use super::flags::Database;
use super::runtime;
use crate::store::{Difference, OtherRules, RULES, Verdict};

/// Decide again over the stored log, and report each decision or projection that differs
#[derive(Debug, clap::Args)]
#[command(after_help = "It changes nothing, and can run beside the writer. It exits 1 on a difference.

Example:\n  evenkeel verify --cluster eu-west")]
pub(crate) struct Args {
    #[command(flatten)]
    database: Database,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let verdict = runtime::block_on(async { args.database.connect().await?.verify().await })?;
    let Verdict { events, horizon, decisions, other_rules, projected_rows, differences } = &verdict;
    let mut out = anstream::stdout().lock();
    if args.database.json {
        writeln!(out, "{:#}", serde_json::json!(verdict))?;
    } else {
        for Difference { relation, position, target, stored, expected } in differences {
            let at = position.map(|position| format!(" at position {position}")).unwrap_or_default();
            let of = target.as_ref().map(|target| format!(" for {target}")).unwrap_or_default();
            writeln!(out, "evenkeel.{relation} differs{at}{of}")?;
            write_fields(&mut out, "", stored, expected)?;
        }
        if *horizon > 0 {
            writeln!(
                out,
                "Decisions up to position {horizon} were not checked: their samples have been dropped."
            )?;
        }
        for OtherRules { rules, from, through, decisions } in other_rules {
            writeln!(
                out,
                "The {decisions} decisions at positions {from} to {through} were applied, and not made again: \
                 they follow version {rules} of the rules, and this program has version {RULES}."
            )?;
        }
        if differences.is_empty() {
            writeln!(
                out,
                "ok: {events} events give the same {decisions} decisions and {projected_rows} projected rows"
            )?;
        }
    }
    let only_projections = differences.iter().all(|difference| difference.relation != "events");
    let advice = match only_projections {
        true => "`evenkeel rebuild` remakes the projections",
        false => "the log was changed after it was written",
    };
    ensure!(differences.is_empty(), "differences found: {}; {advice}", differences.len());
    Ok(())
}

/// Only the fields that differ, since a decision with its inputs is long.
fn write_fields(out: &mut impl Write, path: &str, stored: &Value, expected: &Value) -> std::io::Result<()> {
    match (stored, expected) {
        _ if stored == expected => Ok(()),
        (Value::Object(a), Value::Object(b)) => {
            let mut fields = a.keys().chain(b.keys().filter(|field| !a.contains_key(*field)));
            fields.try_for_each(|field| {
                write_fields(out, &format!("{path}.{field}"), &stored[field], &expected[field])
            })
        }
        _ => writeln!(
            out,
            "  {}: stored {stored}, expected {expected}",
            path.strip_prefix('.').unwrap_or("row")
        ),
    }
}
