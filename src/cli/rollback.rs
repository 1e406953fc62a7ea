//! `evenkeel rollback`.

use anyhow::Result;

use super::BadInput;
use super::changing::{self, Change, Changing};
use crate::core::name::{Name, Text};
use crate::query::{Version, View, policy_change};

/// Apply an earlier version of a policy again, or bring back a deleted one
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel rollback web --dry-run
  evenkeel rollback web --to 48213 --reason 'the new target flaps'

`evenkeel get web --versions` lists them. A rollback is a new version, so a second one undoes it.")]
pub(crate) struct Args {
    /// A service or a pool
    target: Name,
    /// The version's ID [default: the last that differs from the policy in force]
    #[arg(long, value_name = "ID")]
    to: Option<i64>,
    /// The set that the policy belongs to from now on; taking it from another needs --yes
    #[arg(long, value_name = "NAME", value_parser = changing::owner)]
    owner: Option<Text>,
    #[command(flatten)]
    changing: Changing,
}

pub(crate) fn run(Args { target, to, owner, changing }: Args) -> Result<()> {
    let mut authorship = changing.authorship(owner)?;
    changing.run(async |view| {
        let view = changing::needed(view, "a rollback")?;
        view.must_have_own_name(&target).await?;
        let Version { version, policy, .. } = match to {
            Some(id) => view.version(&target, id).await?,
            None => previous(view, &target).await?,
        };
        let (version, policy) = (version.unwrap_or_default(), policy.unwrap_or_default());
        authorship.reason =
            authorship.reason.take().or_else(|| format!("a rollback to version {version}").parse().ok());
        let present =
            view.policies(std::slice::from_ref(&target), None).await?.pop().and_then(|row| row.policy);
        let words = policy_change(&present.unwrap_or_default(), &policy);
        Ok(Change {
            events: vec![changing::applying(&target, &policy, &authorship)?],
            verb: "Applied",
            object: format!("version {version} of {target}: {words}"),
            objection: None,
        })
    })
}

async fn previous(view: &mut View, target: &Name) -> Result<Version> {
    let mut versions = view.versions(target).await?;
    let present = versions.pop().and_then(|last| last.policy);
    let earlier = versions.into_iter().rfind(|row| row.policy.is_some() && row.policy != present);
    Ok(earlier.ok_or_else(|| BadInput(format!("{target} has no earlier policy to go back to")))?)
}
