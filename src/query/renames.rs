//! The names that a target has had. Its past is logged under the name that it had then.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::{Unknown, View};
use crate::core::input::{Accepted, Input};
use crate::core::name::Name;
use crate::core::policy::Policy;
use crate::core::record::Record;
use crate::core::time::Timestamp;
use crate::store::Entry;

#[derive(Clone, Debug, Deserialize)]
struct RenameRow {
    position: i64,
    received: Timestamp,
    target: Name,
    renamed_to: Name,
}

impl RenameRow {
    fn applied_to(&self, name: &Name) -> Option<Name> {
        renamed(name, &self.target, &self.renamed_to)
    }
}

/// A name that a target had up to a rename.
#[derive(Clone, Debug)]
pub(super) struct FormerName {
    pub name: Name,
    /// The position and the time of that rename.
    pub through: i64,
    pub until: Timestamp,
}

#[derive(Clone, Debug)]
pub(crate) struct Lineage {
    present: Name,
    /// Oldest first.
    pub(super) former: Vec<FormerName>,
}

impl Lineage {
    pub(crate) fn names(&self) -> Vec<Name> {
        self.former.iter().map(|former| &former.name).chain([&self.present]).cloned().collect()
    }

    /// A service's record as if it had always had its present name. `None` for a rename, and for
    /// what belongs to another target that has had one of its names.
    pub(crate) fn as_present(&self, Entry { position, mut record }: Entry) -> Option<Record> {
        let then = self.former.iter().find(|former| position <= former.through);
        let target = match &mut record {
            Record::Input(Accepted { input: Input::Rename(_), .. }) => return None,
            Record::Input(Accepted { target, input, .. }) => {
                if let Input::Policy(Some(Policy::Service(policy))) = input {
                    Arc::make_mut(policy).service = self.present.clone();
                }
                target
            }
            Record::Decision { target, .. } => target,
            Record::Cluster { .. } | Record::Rejected(_) => return Some(record),
        };
        if target == then.map_or(&self.present, |former| &former.name) {
            *target = self.present.clone();
        } else if target.as_str() != Name::ALL {
            return None;
        }
        Some(record)
    }

    pub(crate) fn name_at(&self, time: Timestamp) -> &Name {
        self.former.iter().find(|former| time < former.until).map_or(&self.present, |former| &former.name)
    }
}

/// `name` with `to` in place of `from`, if it is that name or could be one of its groups.
pub(super) fn renamed(name: &Name, from: &Name, to: &Name) -> Option<Name> {
    let rest = name.strip_prefix(from.as_str()).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
    format!("{to}{rest}").parse().ok()
}

impl View {
    /// Newest first. They are few, and never packed.
    async fn renames(&mut self) -> Result<Vec<RenameRow>> {
        let sql = "SELECT position, received, target, renamed_to FROM evenkeel.policy_changes
                   WHERE cluster = $1 AND kind = 'rename' ORDER BY position + 0 DESC";
        self.sql(sql).rows().await
    }

    /// A group is renamed with its pool.
    pub(crate) async fn lineage(&mut self, name: &Name) -> Result<Lineage> {
        let (renames, mut former) = (self.renames().await?, Vec::new());
        if !renames.is_empty() {
            let holder = self.pool_of(name).await?.unwrap_or_else(|| name.clone());
            let mut then = &holder;
            for rename in &renames {
                if rename.renamed_to == *then {
                    then = &rename.target;
                    let (through, until) = (rename.position, rename.received);
                    former.extend(renamed(name, &holder, then).map(|name| FormerName {
                        name,
                        through,
                        until,
                    }));
                }
            }
        }
        former.reverse();
        Ok(Lineage { present: name.clone(), former })
    }

    /// `names`, with every name whose records a fold of them may need. A few too many do no harm.
    pub(super) async fn with_other_names(&mut self, names: &[Name]) -> Result<Vec<Name>> {
        let mut all: indexmap::IndexSet<Name> = names.iter().cloned().collect();
        let renames = if names.is_empty() { Vec::new() } else { self.renames().await? };
        let backwards = renames.iter().map(|rename| (&rename.renamed_to, &rename.target));
        let forwards = renames.iter().rev().map(|rename| (&rename.target, &rename.renamed_to));
        for (known, other) in backwards.chain(forwards) {
            let found: Vec<Name> = all.iter().filter_map(|name| renamed(name, known, other)).collect();
            all.extend(found);
        }
        Ok(all.into_iter().collect())
    }

    /// What a name that is no longer in use was renamed to.
    pub(crate) async fn present_name(&mut self, name: &Name) -> Result<Option<Name>> {
        Ok(self.present_names(std::slice::from_ref(name)).await?.remove(name))
    }

    /// The same for many, by old name.
    pub(crate) async fn present_names(&mut self, names: &[Name]) -> Result<HashMap<Name, Name>> {
        let renames = self.renames().await?;
        let follow = |name: &Name| {
            let last = renames.iter().position(|rename| rename.applied_to(name).is_some())?;
            let since = renames[..=last].iter().rev();
            Some((
                name.clone(),
                since.fold(name.clone(), |then, rename| rename.applied_to(&then).unwrap_or(then)),
            ))
        };
        let mut found: HashMap<Name, Name> = names.iter().filter_map(follow).collect();
        if !found.is_empty() {
            let both: Vec<&str> = found.keys().chain(found.values()).map(Name::as_str).collect();
            let sql = "SELECT target FROM evenkeel.allocations WHERE cluster = $1 AND target = ANY ($2)";
            let listed: Vec<Name> = self.sql(sql).bind(both).values().await?;
            found.retain(|old, present| !listed.contains(old) && listed.contains(present));
        }
        Ok(found)
    }

    /// [`Self::must_know`], for a question about the present, which an old name cannot answer.
    pub(crate) async fn must_be_current(&mut self, name: &Name) -> Result<()> {
        match self.present_name(name).await? {
            Some(present) => Err(Unknown(format!("{name} has been renamed to {present}")).into()),
            None => self.must_know(name).await,
        }
    }
}
