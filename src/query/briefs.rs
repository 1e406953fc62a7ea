//! What a connector asks about the policies that it publishes.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::targets::texts;
use super::{TargetFilter, TargetRow, View};
use crate::bus::Brief;
use crate::core::name::{Name, Text};

/// Names in one answer. At their longest they fill 100 kB.
const NAMES_A_PAGE: i64 = 500;

#[derive(Default, Deserialize)]
struct Owned {
    target: Name,
    policy: Option<Value>,
    owner: Option<String>,
}

impl Owned {
    fn groups(&self) -> impl Iterator<Item = Name> {
        let groups = self.policy.iter().filter_map(|policy| policy["groups"].as_array()).flatten();
        groups
            .filter_map(|group| Some(Name::of_group(&self.target, &Name::deserialize(&group["name"]).ok()?)))
    }
}

impl View {
    /// One for each name, known or not.
    pub(crate) async fn briefs(&mut self, names: &[Name]) -> Result<Vec<Brief>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let has_writer = self.health().await?.writer.is_some();
        let sql =
            "SELECT target, policy, owner FROM evenkeel.settings WHERE cluster = $1 AND target = ANY ($2)";
        let policies: Vec<Owned> = self.sql(sql).bind(texts(names)).rows().await?;
        let with_groups = names.iter().cloned().chain(policies.iter().flat_map(Owned::groups)).collect();
        let rows =
            self.targets(&TargetFilter { names: with_groups, ..TargetFilter::default() }).await?.targets;
        let rows: BTreeMap<_, _> = rows.iter().map(|row| (&row.target, row)).collect();
        let policies: BTreeMap<_, _> = policies.iter().map(|owned| (&owned.target, owned)).collect();

        let going = self.going(names).await?;

        let brief = |name: &Name| {
            let (row, owned) = (rows.get(name), policies.get(name));
            let groups = owned.into_iter().flat_map(|owned| owned.groups());
            let counted: Vec<_> = groups.filter_map(|group| rows.get(&group)).chain(row).collect();
            let sum = |count: fn(&TargetRow) -> Option<u32>| {
                counted.iter().filter_map(|row| count(row)).reduce(u32::saturating_add)
            };
            Brief {
                target: name.clone(),
                has_writer,
                policy: owned.and_then(|owned| owned.policy.clone()),
                owner: owned.and_then(|owned| owned.owner.clone()),
                pool: row.and_then(|row| row.pool.clone()),
                desired: sum(|row| row.desired),
                running: sum(|row| row.known(row.running)),
                hold: row.and_then(|row| row.hold),
                masked: row.and_then(|row| row.masked),
                state: row.map(|row| row.state().into()).unwrap_or_default(),
                why: row.map(|row| row.why(self.now)).unwrap_or_default(),
                going: going.get(name).cloned().unwrap_or_default(),
            }
        };
        Ok(names.iter().map(brief).collect())
    }

    /// By group: the nodes that its last decision says will go next.
    async fn going(&mut self, names: &[Name]) -> Result<BTreeMap<Name, Vec<Text>>> {
        #[derive(Deserialize)]
        struct Group {
            target: Name,
            going: Vec<Text>,
        }
        let sql = "SELECT name AS target, going FROM unnest($2::text[]) name,
                   LATERAL (SELECT inputs #> '{pool,going}' AS going FROM evenkeel.recent_decisions
                            WHERE cluster = $1 AND target = name ORDER BY position DESC LIMIT 1) last
                   WHERE going IS NOT NULL AND strpos(name, '/') > 0";
        let groups: Vec<Group> = self.sql(sql).bind(texts(names)).rows().await?;
        Ok(groups.into_iter().map(|group| (group.target, group.going)).collect())
    }

    pub(crate) async fn owned_after(&mut self, owner: &str, after: Option<&Name>) -> Result<Vec<Name>> {
        let sql = "SELECT target FROM evenkeel.settings
                   WHERE cluster = $1 AND owner = $2 AND target > $3 AND policy IS NOT NULL ORDER BY target LIMIT $4";
        let after = after.map_or("", Name::as_str);
        self.sql(sql).bind(owner).bind(after).bind(NAMES_A_PAGE).values().await
    }
}
