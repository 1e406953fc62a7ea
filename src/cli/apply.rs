//! `evenkeel apply`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::output::{self, cell, coloured, warn};
use super::sending::{self, Sending};
use super::{BadInput, runtime};
use crate::files;
use crate::query::{self, Effect, Level, View, count};

/// Validate policies, show how each count would change, and publish them
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel apply web.yaml
  evenkeel apply policies/*.yaml --dry-run

If any file is bad, nothing is applied. To remove a policy: evenkeel publish policy.web null")]
pub(crate) struct Args {
    /// YAML or JSON files, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Go ahead even if a count would be halved or doubled, or cannot be previewed
    #[arg(long, short)]
    yes: bool,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    sending: Sending,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let policies = files::read_policies(&args.files)?;
    let events = policies
        .iter()
        .map(|found| sending::checked(&format!("policy.{}", found.policy.name()), found.written.to_string()));
    let events: Vec<_> = events.try_collect()?;

    runtime::block_on(async {
        let bus = if args.dry_run { None } else { Some(args.sending.bus().await?) };
        let (store, effects) = match args.sending.store().await {
            Ok(store) => {
                let effects = query::preview(&store, &mut View::of(&store).await?, &events).await?;
                (Some(store), effects)
            }
            Err(error) if args.yes && !args.dry_run => {
                warn(format!("there is no preview: {error:#}"));
                (None, Vec::new())
            }
            Err(error) => return Err(error.context("cannot preview the change (--yes applies it unseen)")),
        };
        // What is shown must not decide what is done, so a closed pipe is only reported at the end.
        let shown = if args.sending.json || effects.is_empty() { Ok(()) } else { show(&effects) };

        let drastic: Vec<_> = effects.iter().filter(|effect| effect.is_drastic).collect();
        let is_refused = !drastic.is_empty() && !args.yes && !args.dry_run;
        let (applies, logged) = match bus.filter(|_| !is_refused) {
            Some(bus) => (true, sending::send(&bus, store.as_ref(), &events).await?),
            None => (false, false),
        };
        let shown = shown.and_then(|()| match args.sending.json {
            true => output::json(&json!({"applied": applies, "logged": logged, "targets": effects})),
            false if applies => {
                let done = if logged { "Applied" } else { "Published" };
                Ok(writeln!(anstream::stdout(), "{done} {}.", plural(events.len()))?)
            }
            false if args.dry_run => {
                Ok(writeln!(anstream::stdout(), "Nothing was applied: this is a dry run.")?)
            }
            false => Ok(()),
        });
        if is_refused { Err(refusal(&drastic).into()) } else { shown }
    })
}

fn plural(policies: usize) -> String {
    if policies == 1 { "1 policy".into() } else { format!("{policies} policies") }
}

fn show(effects: &[Effect]) -> Result<()> {
    let rows = effects.iter().map(|effect| {
        let level = match effect.to == effect.from {
            true => Level::Calm,
            false if effect.is_drastic => Level::Fault,
            false => Level::Change,
        };
        let (from, to) = (cell(count(effect.from)), coloured(count(effect.to), level));
        vec![cell(&effect.target), cell(effect.policy), from, to, cell(&effect.why)]
    });
    Ok(output::table(&mut anstream::stdout().lock(), &["TARGET", "POLICY", "NOW", "HEADS FOR", "WHY"], rows)?)
}

fn refusal(drastic: &[&Effect]) -> BadInput {
    const NAMED: usize = 3;
    let named = drastic.iter().take(NAMED).map(|effect| {
        format!("{} would go from {} to {}", effect.target, count(effect.from), count(effect.to))
    });
    let more =
        (drastic.len() > NAMED).then(|| format!("{} more would be halved or doubled", drastic.len() - NAMED));
    BadInput(format!("{}. Nothing was applied: pass --yes if that is meant", named.chain(more).join(", ")))
}
