//! What a pool's page has beside any target's: demand by class, its groups, and how full each node is.

use anyhow::Result;
use indexmap::IndexMap;
use maud::{Markup, html};
use serde::Serialize;

use super::window::Window;
use super::{parts, plots};
use crate::core::name::Name;
use crate::core::number::{Figure, counted};
use crate::core::pool::{ClassDemand, PoolReport};
use crate::core::time::Timestamp;
use crate::query::{
    self, Account, DecisionFilter, DecisionRow, NodeRow, TargetFilter, TargetRow, Timeline, Topic, View,
};
use crate::store::Store;

const NODES_A_PAGE: u32 = 120;
/// Each further group's plot is on its own page.
const PLOTTED_GROUPS: usize = 3;

#[derive(Serialize)]
pub(super) struct Pool {
    demand: Vec<ClassDemand>,
    groups: Vec<TargetRow>,
    timelines: IndexMap<Name, Timeline>,
    nodes: Nodes,
    /// The groups' own names, without the pool's.
    #[serde(skip)]
    group_names: Vec<Name>,
}

#[derive(Serialize)]
struct Nodes {
    /// All that the pool has.
    count: u64,
    /// Those that the search and the group leave, whatever the page.
    matching: u64,
    page: u32,
    nodes: Vec<NodeRow>,
}

impl Nodes {
    fn chosen(all: &[NodeRow], window: &Window) -> Self {
        let search = window.q.trim().to_lowercase();
        let in_group = |row: &&NodeRow| window.group.as_ref().is_none_or(|group| *group == row.report.group);
        let matches: Vec<_> = all.iter().filter(in_group).filter(|row| row.matches(&search)).collect();
        let page = parts::page_within(window.page, NODES_A_PAGE, matches.len() as u64);
        let nodes = matches.chunks(NODES_A_PAGE as usize).nth(page as usize).unwrap_or_default();
        let nodes = nodes.iter().copied().cloned().collect();
        Self { count: all.len() as u64, matching: matches.len() as u64, page, nodes }
    }
}

impl Pool {
    /// `report` and `nodes` are of the window's end.
    pub(crate) async fn gather(
        store: &Store,
        view: &mut View,
        (report, nodes): (&PoolReport, &[NodeRow]),
        window: &Window,
    ) -> Result<Self> {
        let group_names: Vec<_> = report.groups.iter().map(|group| group.group.clone()).collect();
        let names: Vec<_> = group_names.iter().map(|group| Name::of_group(&report.pool, group)).collect();
        let mut timelines = IndexMap::new();
        for group in names.iter().take(PLOTTED_GROUPS) {
            let ends = window.ends(view.now);
            let timeline = query::timeline(store, view, (group, Some(&report.pool)), ends);
            timelines.insert(group.clone(), timeline.await?);
        }
        let mut groups = Vec::new();
        if let Some(until) = window.past(view.now) {
            for (name, group) in names.into_iter().zip(&report.groups) {
                let (targets, until) = (vec![name.clone()], Some(until));
                let last = DecisionFilter { targets, until, limit: 1, ..DecisionFilter::default() };
                groups.push(TargetRow::of_group(name, group, view.decisions(&last).await?.pop()));
            }
        } else {
            groups = view.targets(&TargetFilter { names, ..TargetFilter::default() }).await?.targets;
        }
        Ok(Self {
            demand: report.demand.clone(),
            groups,
            timelines,
            nodes: Nodes::chosen(nodes, window),
            group_names,
        })
    }

    /// What goes above the plots.
    pub(crate) fn summary(&self, account: &Account, now: Option<Timestamp>) -> Markup {
        let shortfalls = account.sections.iter().filter(|section| section.topic == Topic::Shortfall);
        html! {
            @for section in shortfalls { (parts::section(section)) }
            h2 data-key="demand" { "Demand" }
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
            h2 data-key="groups" { "Groups" }
            (parts::targets(&self.groups, now))
        }
    }

    pub(crate) fn details(&self, window: &Window, marked: Option<&DecisionRow>) -> Markup {
        let Nodes { count, matching, page, nodes } = &self.nodes;
        let address = |group: Option<&Name>, page| window.of_nodes(group.cloned(), page).address() + "#nodes";
        let (turn, kept) = (|page| address(window.group.as_ref(), Some(page)), window.without_search());
        html! {
            @for (group, timeline) in &self.timelines { (plots::counts(&format!("Nodes of {group}"), timeline, marked)) }
            @if self.groups.len() > PLOTTED_GROUPS {
                p.faint { "These are the first " (PLOTTED_GROUPS) " of " (self.groups.len()) " groups. Each has its plot on its own page." }
            }
            h2 #nodes { "Nodes, emptiest first" }
            (parts::search("Search nodes", "Search nodes by name, label, state or reason", &window.q, &kept))
            nav #groups .ranges aria-label="Group" {
                a.chosen[window.group.is_none()] href=(address(None, None)) { "All groups" }
                @for group in &self.group_names {
                    a.chosen[window.group.as_ref() == Some(group)] href=(address(Some(group), None)) { (group) }
                }
            }
            p.faint data-key="matching" { @if matching < count { (matching) " of " } (counted(*count, "node")) }
            ul.nodes data-key="nodes" { @for row in nodes { (node(row)) } }
            (parts::pager(*page, NODES_A_PAGE, *matching, turn))
        }
    }
}

fn node(node: &NodeRow) -> Markup {
    let row = &node.report;
    html! {
        li data-key=(row.node) {
            span { b { (row.node) } " " (parts::badge(node.status, node.level())) }
            span.faint { (row.group) ", " (counted(row.tasks.into(), "task")) }
            @for (resource, capacity) in row.capacity.iter().filter(|(_, capacity)| *capacity > 0.0) {
                @let used = row.used.get(resource);
                label title={ (Figure(used)) " of " (Figure(capacity)) } {
                    span { (resource) }
                    progress value=(used) max=(capacity) {}
                    span.number { ((used / capacity * 100.0).round()) "%" }
                }
            }
            span.why { (node.why) }
        }
    }
}
