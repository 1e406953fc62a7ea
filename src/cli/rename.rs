//! `evenkeel rename`.

use anyhow::Result;

use super::changing::{Change, Changing};
use super::sending;
use crate::core::input::{Authorship, Rename};
use crate::core::name::Name;

/// How the owners of shadows and of policy resources start.
const CONNECTORS_OWNERS: &str = "kubernetes/";

/// Rename a service, or a pool with its groups, and keep all that was learned
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel rename web shop/web --dry-run
  evenkeel rename web shop/web

Commands go out under the new name at once, so change the connector next. For a week, events that
come under the old name count for the new one.")]
pub(crate) struct Args {
    /// The name that it has
    from: Name,
    /// A name that has no policy
    to: Name,
    #[command(flatten)]
    changing: Changing,
}

pub(crate) fn run(Args { from, to, changing }: Args) -> Result<()> {
    let Authorship { by, revision, reason, .. } = changing.authorship(None)?;
    let rename = Rename { to: to.clone(), by, revision, reason, ..Rename::default() };
    let event = sending::checked(&format!("rename.{from}"), serde_json::to_string(&rename)?)?;
    changing.run(async |view| {
        let mut change = Change {
            events: vec![event],
            verb: "Renamed",
            object: format!("{from} to {to}"),
            objection: None,
        };
        if let Some(view) = view {
            if view.present_name(&from).await?.as_ref() == Some(&to) {
                (change.events, change.verb) = (Vec::new(), "Already renamed");
            } else {
                view.must_have_own_name(&from).await?;
                let policy = view.policies(std::slice::from_ref(&from), None).await?.pop();
                let owner = policy.and_then(|policy| policy.byline.owner);
                change.objection = owner.filter(|owner| owner.starts_with(CONNECTORS_OWNERS)).map(|owner| {
                    format!("{from} is named after its Kubernetes object ({owner}), and nothing would scale it as {to}")
                });
            }
        }
        Ok(change)
    })
}
