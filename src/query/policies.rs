//! The policies in force and their earlier versions, in a form that `apply` takes back.

use std::collections::HashMap;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::targets::texts;
use super::{Unknown, View};
use crate::core::name::{Name, Text};
use crate::core::policy::{Policy, ServicePolicy};
use crate::core::problem::Problem;
use crate::core::time::Timestamp;

/// Who made a change, and from what.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Byline {
    pub author: Option<Text>,
    pub revision: Option<Text>,
    pub owner: Option<Text>,
    pub reason: Option<Text>,
}

impl Byline {
    /// "by ana, revision 4f2a, owner shop (launch)". Empty where nothing is known.
    pub(crate) fn words(&self) -> String {
        let labelled = [("by", &self.author), ("revision", &self.revision), ("owner", &self.owner)];
        let known = labelled
            .iter()
            .filter_map(|(label, text)| Some(format!("{label} {}", text.as_ref()?)))
            .join(", ");
        let reason = self.reason.as_ref().map(|reason| format!("({reason})"));
        [known].into_iter().filter(|known| !known.is_empty()).chain(reason).join(" ")
    }
}

/// A policy from the change that made it until the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Version {
    pub target: Name,
    /// Its ID in `history`. The list of the policies in force does not have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,
    pub changed_at: Option<Timestamp>,
    #[serde(flatten)]
    pub byline: Byline,
    /// `None` for a deletion.
    pub policy: Option<Value>,
}

impl Version {
    /// Puts the policy in its [`canonical`] form, under the target's name.
    fn tidied(mut self, name: &Name) -> Result<Self> {
        let tidied = self.policy.as_ref().map(|policy| canonical_as(policy, name)).transpose();
        self.policy = tidied.with_context(|| format!("cannot read a policy of {name}"))?;
        Ok(self)
    }
}

/// A policy written one way, whichever way its file had it: `2m` for `120s`, and nothing that is blank.
pub(crate) fn canonical(policy: &Policy) -> Value {
    let whole = json!(policy);
    // A blank can have a meaning, as a check with no settings has.
    let candidates = [true, false].into_iter().map(|drops_empty| pruned(&whole, drops_empty));
    let mut faithful = candidates.filter(|short| Policy::from_value(short).as_ref() == Ok(policy));
    faithful.next().unwrap_or_else(|| whole.clone())
}

/// [`canonical`], for a published policy, which may leave its name to the subject or have an old one.
pub(super) fn canonical_as(published: &Value, name: &Name) -> Result<Value, Problem> {
    let mut fields = published.as_object().cloned().unwrap_or_default();
    fields.insert(if fields.contains_key("groups") { "pool" } else { "service" }.into(), json!(name));
    Policy::from_value(&Value::Object(fields)).map(|policy| canonical(&policy))
}

fn pruned(value: &Value, drops_empty: bool) -> Value {
    match value {
        Value::Object(fields) => {
            let is_empty = |field: &Value| *field == json!({}) || *field == json!([]);
            let fields = fields.iter().map(|(key, field)| (key.clone(), pruned(field, drops_empty)));
            fields.filter(|(_, field)| !(field.is_null() || drops_empty && is_empty(field))).collect()
        }
        Value::Array(items) => items.iter().map(|item| pruned(item, drops_empty)).collect(),
        Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(whole) if whole == f64::from(whole as i32) => json!(whole as i32),
            _ => value.clone(),
        },
        Value::Null | Value::Bool(_) | Value::String(_) => value.clone(),
    }
}

impl View {
    /// The policies in force, in order of name: these, or with no names all, of one owner or of any.
    pub(crate) async fn policies(&mut self, names: &[Name], owner: Option<&Text>) -> Result<Vec<Version>> {
        let sql = "SELECT target, changed_at, author, revision, owner, policy FROM evenkeel.settings
                   WHERE cluster = $1 AND jsonb_typeof(policy) = 'object' AND (cardinality($2) = 0 OR target = ANY ($2))
                     AND ($3::text IS NULL OR owner = $3) ORDER BY target";
        let rows: Vec<Version> =
            self.sql(sql).bind(texts(names)).bind(owner.map(Text::as_str)).rows().await?;
        rows.into_iter().map(|row| (row.target.clone(), row)).map(|(name, row)| row.tidied(&name)).collect()
    }

    pub(crate) async fn service_policies(&mut self, names: &[Name]) -> Result<HashMap<Name, ServicePolicy>> {
        let sql = "SELECT policy FROM evenkeel.settings WHERE cluster = $1 AND target = ANY ($2) AND policy ? 'service'";
        let policies: Vec<ServicePolicy> = self.sql(sql).bind(texts(names)).values().await?;
        Ok(policies.into_iter().map(|policy| (policy.service.clone(), policy)).collect())
    }

    /// [`Self::policies`], for names that must each have one.
    pub(crate) async fn named_policies(&mut self, names: &[Name]) -> Result<Vec<Version>> {
        let found = self.policies(names, None).await?;
        if let Some(name) =
            names.iter().find(|name| found.binary_search_by_key(name, |row| &row.target).is_err())
        {
            self.must_have_own_name(name).await?;
            let cause =
                format!("{name} has no policy: `evenkeel get {name} --versions` lists any that it had");
            return Err(Unknown(cause).into());
        }
        Ok(found)
    }

    /// Fails unless the name is a target's present one, and not a group's.
    pub(crate) async fn must_have_own_name(&mut self, name: &Name) -> Result<()> {
        self.must_be_current(name).await?;
        match self.pool_of(name).await? {
            Some(pool) => {
                Err(Unknown(format!("{name} is a group of the pool {pool}, whose policy covers it")).into())
            }
            None => Ok(()),
        }
    }

    /// Each change of a target's policy or owner, oldest first, under its former names too.
    pub(crate) async fn versions(&mut self, name: &Name) -> Result<Vec<Version>> {
        let lineage = self.lineage(name).await?;
        let former = lineage.former.iter().map(|former| (&former.name, former.through));
        let sql =
            "SELECT target, position AS version, time AS changed_at, author, revision, owner, reason, policy
                   FROM evenkeel.policy_changes
                   WHERE cluster = $1 AND kind = 'policy' AND target = $2 AND position > $3 AND position <= $4
                   ORDER BY position + 0";
        let (mut versions, mut after, mut newest) = (Vec::<Version>::new(), 0, None);
        for (then, through) in former.chain([(name, i64::MAX)]) {
            for row in self.sql(sql).bind(then.as_str()).bind(after).bind(through).rows::<Version>().await? {
                // One that is dated before the last changed nothing.
                if row.changed_at < newest {
                    continue;
                }
                newest = row.changed_at;
                let row = row.tidied(name)?;
                let is_change = versions.last().map_or(row.policy.is_some(), |last| {
                    last.policy != row.policy || row.policy.is_some() && last.byline.owner != row.byline.owner
                });
                versions.extend(is_change.then_some(row));
            }
            after = through;
        }
        Ok(versions)
    }

    /// The version that was in force just after the row of `history` with this ID.
    pub(crate) async fn version(&mut self, name: &Name, id: i64) -> Result<Version> {
        let is_change = "SELECT true FROM evenkeel.policy_changes
                         WHERE cluster = $1 AND kind = 'policy' AND target = ANY ($2) AND position = $3";
        let names = self.with_other_names(std::slice::from_ref(name)).await?;
        let is_change = self.sql(is_change).bind(texts(&names)).bind(id).value::<bool>().await?.is_some();
        let found = self.versions(name).await?.into_iter().rfind(|row| row.version <= Some(id));
        let missing = || {
            Unknown(format!("{id} is not a version of {name}: `evenkeel get {name} --versions` lists them"))
        };
        Ok(found.filter(|row| is_change && row.policy.is_some()).ok_or_else(missing)?)
    }

    /// `None` where the target had no policy then.
    pub(crate) async fn version_at(&mut self, name: &Name, time: Timestamp) -> Result<Option<Version>> {
        let found = self.versions(name).await?.into_iter().rfind(|row| row.changed_at <= Some(time));
        Ok(found.filter(|row| row.policy.is_some()))
    }
}
