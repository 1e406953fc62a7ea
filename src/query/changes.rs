//! What others changed: policies, overrides, and counts that were set on the platform.
//!
//! These events are few. Ordering by `position + 0` makes Postgres find them by kind and target,
//! and not by walking the whole log backwards.

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::decisions::WITHIN;
use super::policies::canonical_as;
use super::words::some_of;
use super::{Byline, DecisionFilter, View, count};
use crate::core::name::Name;
use crate::core::time::Timestamp;

/// The fields of a policy that one line names.
const NAMED: usize = 8;
/// The characters of a value that it shows. A script can be long.
const LONGEST_VALUE: usize = 60;
const LONGEST_NOTE: usize = 200;
/// Repeats the positions of [`WITHIN`] in the form that skips whole chunks.
const CHUNKS_WITHIN: &str =
    "first_position > $2 - evenkeel.chunk_span() AND first_position <= $3 AND last_position > $2";

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ChangeRow {
    pub position: i64,
    pub time: Timestamp,
    pub target: Name,
    /// `policy`, `rename`, `override` or `observed`.
    pub action: &'static str,
    pub from_count: Option<u32>,
    pub to_count: Option<u32>,
    pub explanation: String,
    /// For a policy or a rename.
    #[serde(flatten)]
    pub byline: Option<Byline>,
}

impl ChangeRow {
    /// "10 → 15" for a count, and otherwise nothing.
    pub(crate) fn change(&self) -> String {
        self.to_count.map(|to| format!("{} → {to}", count(self.from_count))).unwrap_or_default()
    }
}

/// An input, with what it replaced.
#[derive(Deserialize)]
struct Logged<T> {
    position: i64,
    time: Timestamp,
    target: Name,
    before: T,
    after: T,
}

impl<T> Logged<T> {
    fn row(&self, action: &'static str, explanation: String) -> ChangeRow {
        let (position, time, target) = (self.position, self.time, self.target.clone());
        ChangeRow {
            position,
            time,
            target,
            action,
            from_count: None,
            to_count: None,
            explanation,
            byline: None,
        }
    }
}

impl Logged<Value> {
    /// Two files can write one policy differently, so their meanings are compared.
    fn policy_change(&self) -> String {
        match (canonical_as(&self.before, &self.target), canonical_as(&self.after, &self.target)) {
            (Ok(before), Ok(after)) => policy_change(&before, &after),
            _ => policy_change(&self.before, &self.after),
        }
    }
}

impl View {
    pub(super) async fn changes_of_settings(&mut self, filter: &DecisionFilter) -> Result<Vec<ChangeRow>> {
        #[derive(Deserialize)]
        struct Signed {
            #[serde(flatten)]
            logged: Logged<Value>,
            #[serde(flatten)]
            byline: Byline,
            renamed_to: Option<Name>,
        }
        let newest = format!(
            "{WITHIN} AND (cardinality($7) = 0 OR target = ANY ($7)) ORDER BY position + 0 DESC LIMIT $6"
        );
        // Just after a rename, the policy before is the last under the old name.
        let policies = format!(
            "SELECT position, time, target, author, revision, owner, reason, renamed_to, policy AS after,
                    (SELECT policy FROM (
                         SELECT position, policy FROM evenkeel.policy_changes b
                         WHERE b.cluster = $1 AND b.target = e.target AND b.position < e.position
                         UNION ALL
                         SELECT position, (SELECT policy FROM evenkeel.policy_changes b
                                           WHERE b.cluster = $1 AND b.target = r.target AND b.position < r.position
                                           ORDER BY b.position + 0 DESC LIMIT 1)
                         FROM evenkeel.policy_changes r
                         WHERE r.cluster = $1 AND r.kind = 'rename' AND r.renamed_to = e.target AND r.position < e.position
                     ) earlier ORDER BY position + 0 DESC LIMIT 1) AS before
             FROM (SELECT * FROM evenkeel.policy_changes WHERE {CHUNKS_WITHIN} AND {newest}) e"
        );
        let policies = self.within(policies, filter).rows().await?.into_iter().map(
            |Signed { logged, byline, renamed_to }| {
                let (action, what) = match renamed_to {
                    Some(name) => ("rename", format!("it was renamed to {name}")),
                    None => ("policy", logged.policy_change()),
                };
                let words = [what, byline.words()].into_iter().filter(|words| !words.is_empty()).join("; ");
                ChangeRow { byline: Some(byline), ..logged.row(action, words) }
            },
        );
        let overrides = format!(
            "SELECT position, time, target, NULL AS before, data AS after FROM evenkeel.events WHERE kind = 'override' AND {newest}"
        );
        let overrides: Vec<Logged<Value>> = self.within(overrides, filter).rows().await?;
        let overrides =
            overrides.iter().map(|logged| logged.row("override", order(&logged.after, &logged.target)));
        Ok(policies.chain(overrides).collect())
    }

    /// Reports of a count other than the one in force, which is that of the last decision or the last
    /// report, whichever is later. A report that had not yet seen an open command says nothing new.
    pub(super) async fn counts_set_by_others(&mut self, filter: &DecisionFilter) -> Result<Vec<ChangeRow>> {
        let reports = "
            SELECT position, cluster, time, target, kind, (data ->> 'count')::numeric::integer AS after,
                   first_position, last_position
            FROM evenkeel.record_log e
            WHERE CASE WHEN kind = 'scaling' THEN data ->> 'status' = 'observed' AND data ->> 'count' ~ '^[0-9.]+$' END
              AND kind = 'scaling' AND NOT EXISTS (
                SELECT FROM evenkeel.commands c
                WHERE c.cluster = $1 AND c.target = e.target AND c.status <> 'shadow' AND c.time <= e.time
                  AND c.generation > CASE WHEN data ->> 'generation' ~ '^[0-9]{1,18}$'
                                          THEN (data ->> 'generation')::bigint END
                  AND coalesce(c.answered_at >= e.time, true))";
        let sql = format!(
            "SELECT * FROM (
                 SELECT r.*, CASE WHEN r.previous_position > coalesce(d.position, 0) THEN r.previous
                                  WHEN r.previous_position IS NOT NULL THEN d.count
                                  ELSE coalesce((SELECT after FROM ({reports}) b
                                                 WHERE b.cluster = $1 AND b.target = r.target
                                                   AND b.position > coalesce(d.position, 0) AND b.position < r.position
                                                   AND b.last_position > coalesce(d.position, 0) AND b.first_position < r.position
                                                 ORDER BY b.position + 0 DESC LIMIT 1), d.count) END AS before
                 FROM (SELECT *, lag(position) OVER own AS previous_position, lag(after) OVER own AS previous
                       FROM ({reports}) r WHERE {WITHIN} AND {CHUNKS_WITHIN} AND (cardinality($7) = 0 OR target = ANY ($7))
                       WINDOW own AS (PARTITION BY target ORDER BY position) ORDER BY position DESC) r
                 LEFT JOIN LATERAL (
                     SELECT position, CASE WHEN shadow THEN from_count ELSE to_count END AS count
                     FROM ((SELECT * FROM evenkeel.recent_decisions d
                            WHERE d.cluster = $1 AND d.target = r.target AND d.position < r.position
                            ORDER BY position DESC LIMIT 1)
                           UNION ALL
                           -- Most reports repeat the last one with no command between, and need no packed hold.
                           (SELECT * FROM evenkeel.newest_decisions($1, r.target, 1, false, 0, r.position)
                            WHERE EXISTS (SELECT FROM evenkeel.chunks k WHERE k.cluster = $1 AND k.target = r.target
                                          AND k.kind = 'scaling.held' AND k.position < r.position)
                              AND (r.after IS DISTINCT FROM r.previous OR EXISTS (
                                  SELECT FROM evenkeel.recent_decisions c WHERE c.cluster = $1 AND c.target = r.target
                                  AND c.position > r.previous_position AND c.position < r.position AND c.action <> 'hold')))) d
                     ORDER BY position DESC LIMIT 1) d ON true
                 ORDER BY r.position DESC OFFSET 0) compared
             WHERE before <> after ORDER BY position DESC LIMIT $6"
        );
        let row = |logged: &Logged<u32>| ChangeRow {
            from_count: Some(logged.before),
            to_count: Some(logged.after),
            ..logged.row("observed", "the platform reported a count that evenkeel did not order".into())
        };
        Ok(self.within(sql, filter).rows().await?.iter().map(row).collect())
    }
}

/// A value that two policies do not share. `None` is unset.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct FieldChange {
    /// Such as `checks[0].total.per_task`.
    pub field: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// Either policy may be null.
pub(crate) fn field_changes(before: &Value, after: &Value) -> Vec<FieldChange> {
    let (old, new) = (fields(before), fields(after));
    let changed = new.keys().chain(old.keys()).unique().filter(|path| old.get(*path) != new.get(*path));
    let change = |path: &String| FieldChange {
        field: path.clone(),
        from: old.get(path).cloned(),
        to: new.get(path).cloned(),
    };
    changed.map(change).collect()
}

/// "max 20 → 30, down.cooldown unset → 4m".
pub(crate) fn policy_change(before: &Value, after: &Value) -> String {
    if after.is_null() {
        return "the policy was removed".into();
    }
    let show =
        |value: &Option<String>| value.as_ref().map_or("unset".into(), |value| cut(value, LONGEST_VALUE));
    let changes = field_changes(before, after);
    if before.is_null() {
        let settings = changes.iter().map(|change| format!("{} {}", change.field, show(&change.to)));
        return format!("a policy was applied: {}", some_of(&settings.collect_vec(), NAMED));
    }
    let changes = changes
        .iter()
        .map(|change| format!("{} {} → {}", change.field, show(&change.from), show(&change.to)));
    match changes.collect_vec() {
        changes if changes.is_empty() => "the policy was applied again, unchanged".into(),
        changes => format!("the policy was changed: {}", some_of(&changes, NAMED)),
    }
}

/// Each value that is set, by its path. The name is left out, since the subject may have given it.
fn fields(policy: &Value) -> IndexMap<String, String> {
    fn gather(path: String, value: &Value, found: &mut IndexMap<String, String>) {
        match value {
            Value::Null => {}
            Value::Object(fields) => {
                let dot = if path.is_empty() { "" } else { "." };
                fields.iter().for_each(|(key, field)| gather(format!("{path}{dot}{key}"), field, found));
            }
            Value::Array(items) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| gather(format!("{path}[{index}]"), item, found));
            }
            Value::Bool(_) | Value::Number(_) | Value::String(_) => drop(found.insert(path, plain(value))),
        }
    }
    let mut found = IndexMap::new();
    gather(String::new(), policy, &mut found);
    found.shift_remove(if policy.get("groups").is_some() { "pool" } else { "service" });
    found
}

/// "max 8, paused by ana for 2h (launch)", from the payload of an override.
fn order(payload: &Value, target: &Name) -> String {
    let field = |name: &str| payload.get(name).filter(|value| !value.is_null()).map(plain);
    let words = |name: &&str| Some(format!("{name} {}", cut(&field(name)?, LONGEST_NOTE)));
    let bounds = ["count", "min", "max"].iter().filter_map(words).join(", ");
    let what = match (bounds.is_empty(), payload["pause"] == true) {
        _ if payload["cancel"] == true => "planned overrides cancelled".into(),
        (true, true) => "paused".into(),
        (true, false) => "resumed".into(),
        (false, true) => format!("{bounds}, and paused"),
        (false, false) => format!("{bounds}, set"),
    };
    let whole = (target.as_str() == Name::ALL).then(|| "the whole cluster was".to_owned());
    let reason = field("reason").map(|reason| format!("({})", cut(&reason, LONGEST_NOTE)));
    let details = ["by", "from", "for", "until"].iter().filter_map(words);
    whole.into_iter().chain([what]).chain(details).chain(reason).join(" ")
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn cut(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_policy_change_names_the_fields_that_differ() {
        let before =
            json!({"service": "web", "max": 20, "min": null, "checks": [{"total": {"per_task": 4}}]});
        let after = json!({"max": 20, "checks": [{"total": {"per_task": 5}}], "down": {"cooldown": "4m"}});
        assert_eq!(
            policy_change(&before, &after),
            "the policy was changed: checks[0].total.per_task 4 → 5, down.cooldown unset → 4m"
        );
        assert_eq!(policy_change(&after, &after), "the policy was applied again, unchanged");
        assert_eq!(policy_change(&after, &Value::Null), "the policy was removed");
    }

    #[test]
    fn an_override_says_who_why_and_how_long() {
        let (web, all) = ("web".parse().unwrap(), Name::ALL.parse().unwrap());
        let asked = json!({"max": 8, "by": "ana", "for": "2h", "reason": "cost"});
        assert_eq!(order(&asked, &web), "max 8, set by ana for 2h (cost)");
        assert_eq!(order(&json!({"pause": false, "by": "bo"}), &all), "the whole cluster was resumed by bo");
        assert_eq!(order(&Value::Null, &web), "resumed");
    }
}
