//! `evenkeel planned`: the overrides and pauses that were given a `--from`.

use std::io::{self, Write};

use anyhow::Result;

use super::flags::Database;
use super::output::{self, printable};
use super::runtime;
use crate::core::name::Name;
use crate::query::{PlannedRow, View, describe};

/// List the overrides and pauses that are planned
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel planned
  evenkeel planned web --json

Plan one with `evenkeel override --from`, and cancel it with `evenkeel resume --from`.")]
pub(crate) struct Args {
    /// Only those of this service, pool or group
    target: Option<Name>,
    #[command(flatten)]
    database: Database,
}

pub(crate) fn run(Args { target, database }: Args) -> Result<()> {
    runtime::block_on(async {
        let store = database.connect().await?;
        let mut view = View::of(&store).await?;
        if let Some(target) = target.as_ref().filter(|target| target.as_str() != Name::ALL) {
            view.must_be_current(target).await?;
        }
        let rows = view.planned(target.as_ref()).await?;
        if database.json {
            return output::json(&rows);
        }
        let none = rows.is_empty().then(|| "Nothing is planned.".to_string());
        let mut lines = rows.iter().map(line).chain(none);
        Ok(lines.try_for_each(|line| writeln!(io::stdout(), "{}", printable(&line)))?)
    })
}

pub(super) fn line(PlannedRow { target, from, order }: &PlannedRow) -> String {
    format!("{target}, from {from}: {}", describe(order))
}
