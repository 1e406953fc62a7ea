//! `evenkeel apply`.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;

use super::changing::{self, Change, Changing};
use crate::core::input::{Authorship, TakeOver};
use crate::core::name::{Name, Text};
use crate::core::number::counted;
use crate::files::{self, PolicyInFile};
use crate::query::{Version, View, canonical};

/// Unless told otherwise, `--prune` deletes at most one in this many of an owner's policies.
const PRUNED_SHARE: usize = 4;

/// Validate policies, show how each count would change, and publish them
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel apply web.yaml
  evenkeel apply policies/*.yaml --dry-run
  evenkeel apply policies/*.yaml --owner shop --prune --revision 4f2a9c1

If any file is bad, nothing is applied.")]
pub(crate) struct Args {
    #[command(flatten)]
    set: Set,
    /// The most that --prune may delete [default: a quarter of the owner's policies, and none if the files keep none]
    #[arg(long, value_name = "N", requires = "prune")]
    max_deletions: Option<usize>,
    #[command(flatten)]
    changing: Changing,
}

/// The policies that should be in force.
#[derive(Debug, clap::Args)]
#[group(id = "policy_set")]
pub(super) struct Set {
    /// YAML or JSON files, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The set that these policies belong to, such as a repository or a team
    #[arg(long, value_name = "NAME", value_parser = changing::owner)]
    pub owner: Option<Text>,
    /// Also delete the owner's policies that the files do not have
    #[arg(long, requires = "owner")]
    prune: bool,
}

impl Set {
    pub(super) fn read(&self) -> Result<Vec<PolicyInFile>> {
        Ok(files::read_policies(&self.files)?)
    }

    /// With `--prune`, the owner's policies: those that the files have, and those to delete.
    pub(super) async fn kept_and_pruned(
        &self,
        view: &mut View,
        written: &[PolicyInFile],
    ) -> Result<(Vec<Version>, Vec<Version>)> {
        let Some(owner) = self.owner.as_ref().filter(|_| self.prune) else { return Ok(Default::default()) };
        let names: HashSet<&Name> = written.iter().map(|found| found.policy.name()).collect();
        Ok(view.policies(&[], Some(owner)).await?.into_iter().partition(|row| names.contains(&row.target)))
    }
}

/// The policies in force under the names that the files have.
pub(super) async fn in_force(view: &mut View, written: &[PolicyInFile]) -> Result<HashMap<Name, Version>> {
    let names: Vec<Name> = written.iter().map(|found| found.policy.name().clone()).collect();
    Ok(view.policies(&names, None).await?.into_iter().map(|row| (row.target.clone(), row)).collect())
}

pub(crate) fn run(Args { set, max_deletions, changing }: Args) -> Result<()> {
    let (written, authorship) = (set.read()?, changing.authorship(set.owner.clone())?);
    changing.run(async |mut view| {
        let (kept, pruned) = match set.prune {
            true => set.kept_and_pruned(changing::needed(view.as_deref_mut(), "--prune")?, &written).await?,
            false => Default::default(),
        };
        let stale_name = match view.as_deref_mut().filter(|_| !pruned.is_empty()) {
            Some(view) => stale_name(view, &written, &pruned).await?,
            None => None,
        };
        let present = match view {
            Some(view) if set.owner.is_none() => in_force(view, &written).await?,
            _ => HashMap::new(),
        };
        // The writer checks the owner again, in case someone takes a policy over meanwhile.
        let within_set = Authorship { take_over: TakeOver::Only(Vec::new()), ..authorship.clone() };
        let deletions = pruned.iter().map(|row| changing::deleting(&row.target, &within_set));
        let applications = written.iter().map(|PolicyInFile { policy, written, .. }| {
            // What changes nothing takes nothing over.
            let same = present.get(policy.name()).filter(|row| row.policy == Some(canonical(policy)));
            let owner = same.map_or(&set.owner, |row| &row.byline.owner).clone();
            changing::applying(policy.name(), written, &Authorship { owner, ..authorship.clone() })
        });
        let events = deletions.chain(applications).collect::<Result<_, _>>()?;
        let object = match pruned.len() {
            0 => changing::policies(written.len()),
            deleted => {
                format!("{} and {}", changing::policies(written.len()), counted(deleted as u64, "deletion"))
            }
        };
        Ok(Change {
            events,
            verb: "Applied",
            object,
            objection: stale_name.or_else(|| objection(kept.len(), pruned.len(), max_deletions)),
        })
    })
}

/// A file that still has a renamed policy's old name would have it deleted, with all that was learned.
async fn stale_name(view: &mut View, written: &[PolicyInFile], pruned: &[Version]) -> Result<Option<String>> {
    let names: Vec<Name> = written.iter().map(|found| found.policy.name().clone()).collect();
    let renamed = view.present_names(&names).await?;
    Ok(written.iter().find_map(|PolicyInFile { policy, file, .. }| {
        let old = policy.name();
        let new = renamed.get(old).filter(|new| pruned.iter().any(|row| row.target == **new))?;
        Some(format!("{old} has been renamed to {new}, which --prune would delete. Nothing was applied: change the name in {file}"))
    }))
}

/// A wrong folder or owner looks like a wish to delete most of a fleet. Pipelines always pass `--yes`,
/// so that is not enough.
fn objection(kept: usize, pruned: usize, max_deletions: Option<usize>) -> Option<String> {
    let owned = kept + pruned;
    let usual = if kept == 0 { 0 } else { (owned / PRUNED_SHARE).max(1) };
    (pruned > max_deletions.unwrap_or(usual)).then(|| {
        format!(
            "--prune would delete {pruned} of the owner's {}. Nothing was applied: check the files and --owner, \
             and pass --max-deletions {pruned} if that is meant",
            changing::policies(owned)
        )
    })
}
