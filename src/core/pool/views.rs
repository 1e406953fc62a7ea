//! A pool's nodes and demand as projections and dashboards read them. None of this places a task.

use super::clock::Clock;
use super::demand::Demand;
use super::pool_view::PoolView;
use super::report::{ClassDemand, NodeReport};
use crate::core::placement::space::PODS;
use crate::core::resources::Resources;
use crate::core::state::State;
use crate::core::state::pool::{Node, Pool};

impl State {
    /// `None` for a node that has gone, or has not been reported.
    pub fn node_report(&self, pool: &str, node: &str) -> Option<NodeReport> {
        let facts = self.pool(pool)?;
        self.report_on(facts.node(node)?, pool, facts)
    }

    pub fn node_reports<'a>(&'a self, pool: &'a str) -> impl Iterator<Item = NodeReport> + 'a {
        let facts = self.pool(pool).into_iter();
        facts.flat_map(move |facts| facts.nodes().filter_map(move |node| self.report_on(node, pool, facts)))
    }

    /// One entry for each class, or none where there is no such pool.
    pub fn demand(&self, pool: &str) -> Vec<ClassDemand> {
        let Some(pool) = self.pool(pool) else { return Vec::new() };
        let clock = Clock::new(pool, self.clock());
        let view = PoolView::of(self, pool, &clock);
        view.map(|view| Demand::of(self, pool, &view, &clock).classes).unwrap_or_default()
    }

    fn report_on(&self, node: &Node, pool: &str, facts: &Pool) -> Option<NodeReport> {
        let group = facts.policy.as_ref().and_then(|policy| policy.group(&node.group));
        let limits_pods = group
            .map(|group| &group.resources)
            .into_iter()
            .chain(&node.resources)
            .any(|has| has.stated(PODS).is_some());
        let with_pods = |load: Resources, tasks: usize| -> Resources {
            let pods = PODS.parse().ok().filter(|_| limits_pods).map(|name| (name, tasks as f64));
            load.iter().map(|(name, amount)| (name.clone(), amount)).chain(pods).collect()
        };
        let gross =
            group.map(|group| &group.resources).into_iter().chain(&node.resources).flat_map(Resources::iter);
        let daemons = with_pods(node.daemon_load.to_resources(), node.daemons.len());
        let reserved =
            |name: &str| group.map_or(0.0, |group| group.reserved.get(name)).max(daemons.get(name));
        let capacity: Resources =
            gross.map(|(name, amount)| (name.clone(), (amount - reserved(name)).max(0.0))).collect();
        let used = with_pods(node.used.to_resources(), node.tasks.len());
        let shares = capacity.iter().filter(|(_, has)| *has > 0.0).map(|(name, has)| used.get(name) / has);
        let labels = group.map(|group| &group.labels).into_iter().chain(node.labels.as_deref()).flatten();
        let pool = &self.targets.named(pool)?.name;
        Some(NodeReport {
            node: node.name.clone(),
            group: node.group.clone(),
            state: node.state?,
            since: node.since,
            leaving: self.group(pool, &node.group).is_some_and(|facts| facts.is_leaving(&node.name)),
            fullness: shares.fold(0.0, f64::max),
            capacity,
            used,
            labels: labels.map(|(key, value)| (key.clone(), value.clone())).collect(),
            tasks: node.tasks.len() as u32,
            pinned: node.pinned,
        })
    }
}
