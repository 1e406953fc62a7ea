//! What a pool's page has beside any target's: demand by class, its groups, and how full each node is.

use anyhow::Result;
use indexmap::IndexMap;
use maud::{Markup, html};
use serde::Serialize;

use super::target::Window;
use super::{parts, plots};
use crate::core::name::Name;
use crate::core::number::Figure;
use crate::core::pool::ClassDemand;
use crate::core::time::Timestamp;
use crate::query::{self, Account, NodeListing, NodeRow, TargetFilter, TargetRow, Timeline, Topic, View};
use crate::store::Store;

const NODES_A_PAGE: u32 = 120;
/// Each further group's plot is on its own page.
const PLOTTED_GROUPS: usize = 3;

#[derive(Serialize)]
pub(super) struct Pool {
    demand: Vec<ClassDemand>,
    groups: Vec<TargetRow>,
    timelines: IndexMap<Name, Timeline>,
    nodes: NodeListing,
}

impl Pool {
    pub async fn gather(
        store: &Store,
        view: &mut View,
        (pool, groups): (&Name, &[Name]),
        window: Window,
    ) -> Result<Self> {
        let mut timelines = IndexMap::new();
        for group in groups.iter().take(PLOTTED_GROUPS) {
            let timeline = query::timeline(store, view, (group, Some(pool)), window.ends(view.now)).await?;
            timelines.insert(group.clone(), timeline);
        }
        Ok(Self {
            demand: view.demand(pool).await?,
            groups: view
                .targets(&TargetFilter { names: groups.to_vec(), ..TargetFilter::default() })
                .await?
                .targets,
            timelines,
            nodes: view
                .nodes(pool, window.page.unwrap_or(0).saturating_mul(NODES_A_PAGE), NODES_A_PAGE)
                .await?,
        })
    }

    /// What goes above the plots.
    pub fn summary(&self, account: Option<&Account>, now: Timestamp) -> Markup {
        html! {
            (sections(account, Topic::Shortfall))
            h2 { "Demand now" }
            table.rows #demand {
                thead { tr {
                    th { "Class" } th.number { "Tasks" } th.number { "Without a node" } th.number { "Fit nowhere" }
                    th { "Resources" }
                } }
                tbody { @for class in &self.demand { tr {
                    td { (class.class.as_str()) }
                    td.number data-label="tasks" { (class.tasks) }
                    td.number data-label="without a node" { (class.waiting) }
                    td.number data-label="fit nowhere" { (class.unplaceable) }
                    td.words { (&class.resources) }
                } } }
            }
            h2 { "Groups now" }
            (parts::targets(&self.groups, now))
        }
    }

    pub fn details(&self, account: Option<&Account>, window: Window) -> Markup {
        let (page, turn) = (window.page.unwrap_or(0), |page| window.turned_to(page).address());
        html! {
            @for (group, timeline) in &self.timelines { (plots::counts(&format!("Nodes of {group}"), timeline)) }
            h2 { "Nodes now, emptiest first" }
            @if self.nodes.count == 0 { p.faint { "None." } }
            ul.nodes { @for row in &self.nodes.nodes { (node(row)) } }
            (parts::pager(page, NODES_A_PAGE, self.nodes.count, turn))
            (sections(account, Topic::ScaleIn))
        }
    }
}

fn sections(account: Option<&Account>, topic: Topic) -> Markup {
    let sections =
        account.iter().flat_map(|account| &account.sections).filter(|section| section.topic == topic);
    html! { @for section in sections { (parts::section(section)) } }
}

fn node(row: &NodeRow) -> Markup {
    let state = serde_json::to_value(row.state).unwrap_or_default();
    html! {
        li {
            b { (row.node) }
            span.faint { (row.group) ", " (state.as_str().unwrap_or_default()) ", " (row.tasks) " tasks" }
            @for (resource, capacity) in row.capacity.iter().filter(|(_, capacity)| *capacity > 0.0) {
                @let used = row.used.get(resource);
                label title={ (Figure(used)) " of " (Figure(capacity)) } {
                    span { (resource) }
                    progress value=(used) max=(capacity) {}
                    span.number { ((used / capacity * 100.0).round()) "%" }
                }
            }
        }
    }
}
