//! The payloads that apply, delete and rename a policy, and who they say did it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Input, Stamp};
use crate::core::name::{Name, Text};
use crate::core::policy::Policy;
use crate::core::problem::{self, Problem};
use crate::core::time::Timestamp;

/// What `policy.<name>` may carry beside the policy.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Authorship {
    pub by: Option<Text>,
    /// Of the files or the object that the policy came from, such as a commit.
    pub revision: Option<Text>,
    /// The set that the policy belongs to from now on.
    pub owner: Option<Text>,
    pub reason: Option<Text>,
    #[serde(skip_serializing_if = "TakeOver::is_any")]
    pub take_over: TakeOver,
}

/// Whose policy an event may replace or delete, beside that of its own owner.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Option<WrittenTakeOver>", into = "Option<WrittenTakeOver>")]
pub enum TakeOver {
    /// `true`: anyone's, and one that has no owner.
    #[default]
    Any,
    /// A list of owners, or `false` for none.
    Only(Vec<Text>),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, false or a list of owners")]
enum WrittenTakeOver {
    All(bool),
    Owners(Vec<Text>),
}

impl TakeOver {
    fn is_any(&self) -> bool {
        *self == Self::Any
    }
}

impl From<Option<WrittenTakeOver>> for TakeOver {
    fn from(written: Option<WrittenTakeOver>) -> Self {
        match written {
            None | Some(WrittenTakeOver::All(true)) => Self::Any,
            Some(WrittenTakeOver::All(false)) => Self::Only(Vec::new()),
            Some(WrittenTakeOver::Owners(owners)) => Self::Only(owners),
        }
    }
}

impl From<TakeOver> for Option<WrittenTakeOver> {
    fn from(take_over: TakeOver) -> Self {
        Some(match take_over {
            TakeOver::Any => WrittenTakeOver::All(true),
            TakeOver::Only(owners) if owners.is_empty() => WrittenTakeOver::All(false),
            TakeOver::Only(owners) => WrittenTakeOver::Owners(owners),
        })
    }
}

impl Authorship {
    const FIELDS: [&str; 5] = ["by", "revision", "owner", "reason", "take_over"];

    /// The payload that applies `policy`, which is a JSON object.
    pub fn policy_payload(&self, policy: &Value) -> String {
        let mut fields = policy.as_object().cloned().unwrap_or_default();
        if let Ok(Value::Object(own)) = serde_json::to_value(self) {
            fields.extend(own);
        }
        Value::Object(fields).to_string()
    }

    /// The payload that deletes a target.
    pub fn deletion_payload(&self) -> String {
        self.policy_payload(&serde_json::json!({"delete": true}))
    }

    /// Whether it may replace or delete a policy of this owner.
    pub(crate) fn may_replace(&self, owner: Option<&Text>) -> bool {
        match &self.take_over {
            TakeOver::Any => true,
            TakeOver::Only(others) => {
                owner.is_some_and(|owner| self.owner.as_ref() == Some(owner) || others.contains(owner))
            }
        }
    }

    /// An empty text is none, as an unset variable in a pipeline gives.
    fn validated(mut self) -> Result<Self, Problem> {
        for text in [&mut self.by, &mut self.revision, &mut self.owner, &mut self.reason] {
            text.take_if(|text| text.is_empty());
        }
        Problem::unless(self.take_over.is_any() || self.owner.is_some(), "take_over", "needs an `owner`")?;
        Ok(self)
    }
}

/// Reads the object on `policy.<target>`.
pub(super) fn read(target: &Name, mut fields: Map<String, Value>) -> Result<(Input, Stamp), Problem> {
    let mut take = |names: &[&str]| {
        Value::Object(names.iter().filter_map(|name| fields.shift_remove_entry(*name)).collect())
    };
    let stamp: Stamp = problem::typed(&take(&["id", "time"]))?;
    let authorship = problem::typed::<Authorship>(&take(&Authorship::FIELDS))?.validated()?;
    let stamp =
        Stamp { authorship: (authorship != Authorship::default()).then(|| authorship.into()), ..stamp };
    if let Some(delete) = fields.shift_remove("delete") {
        Problem::unless(delete == true, "delete", "can only be true")?;
        return match fields.keys().next() {
            Some(other) => Err(Problem::at("delete", format!("cannot go with `{other}`"))),
            None => Ok((Input::Policy(None), stamp)),
        };
    }
    let name_field = if fields.contains_key("groups") { "pool" } else { "service" };
    fields.entry(name_field).or_insert_with(|| target.as_str().into());
    let policy = Policy::from_value(&Value::Object(fields))?;
    let named = policy.name();
    Problem::unless(named == target, name_field, format_args!("is {named}, but the subject names {target}"))?;
    Ok((Input::Policy(Some(policy)), stamp))
}

/// `rename.<target or pool>`: gives it another name, with all that is known of it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rename {
    pub to: Name,
    pub by: Option<Text>,
    pub revision: Option<Text>,
    pub reason: Option<Text>,
    pub id: Option<Text>,
    pub time: Option<Timestamp>,
}

impl Rename {
    pub(super) fn validate(&self, from: &Name) -> Result<(), Problem> {
        Problem::unless(self.to.as_str() != Name::ALL, "to", "`_all` is reserved for pausing the cluster")?;
        Problem::unless(self.to != *from, "to", "is the name that it has")
    }
}
