//! `evenkeel delete`.

use anyhow::Result;
use itertools::Itertools;

use super::changing::{self, Change, Changing};
use crate::core::name::{Name, Text};
use crate::core::number::counted;

/// Delete targets with their policies, overrides and all that was learned; counts and history stay
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel delete web --reason 'moved to another cluster'
  evenkeel delete web api --dry-run

`evenkeel rollback` brings a policy back. `evenkeel rename` keeps what was learned.")]
pub(crate) struct Args {
    /// Services or pools
    #[arg(required = true, value_name = "TARGET")]
    targets: Vec<Name>,
    /// The owner that you act for; deleting another's policy needs --yes
    #[arg(long, value_name = "NAME", value_parser = changing::owner)]
    owner: Option<Text>,
    #[command(flatten)]
    changing: Changing,
}

pub(crate) fn run(Args { targets, owner, changing }: Args) -> Result<()> {
    let authorship = changing.authorship(owner)?;
    let events: Vec<_> =
        targets.iter().unique().map(|name| changing::deleting(name, &authorship)).try_collect()?;
    changing.run(async |view| {
        if let Some(view) = view {
            for name in &targets {
                // Deleting an old name frees it, and leaves the renamed target alone.
                if view.present_name(name).await?.is_none() {
                    view.must_have_own_name(name).await?;
                }
            }
        }
        Ok(Change {
            verb: "Deleted",
            object: counted(events.len() as u64, "target"),
            events,
            objection: None,
        })
    })
}
