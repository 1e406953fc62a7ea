//! A script's say in scale-in: which nodes may go, and in what order.

use std::collections::BTreeSet;

use itertools::Itertools;
use rhai::serde::from_dynamic;
use rhai::{Dynamic, Scope};
use serde::Serialize;

use super::{Failure, Script, list, on_large_stack, past};
use crate::core::name::{Labels, Name, Text};
use crate::core::pool::nodes::PoolNodes;
use crate::core::resources::Resources;
use crate::core::state::pool::Pool;
use crate::core::time::Timestamp;

/// A node that no rule keeps.
#[derive(Serialize)]
struct Candidate<'a> {
    name: &'a Text,
    group: &'a Name,
    labels: Labels,
    cost: f64,
    /// In seconds.
    age: f64,
    tasks: usize,
    targets: BTreeSet<&'a Name>,
    free: Resources,
}

impl<'a> Candidate<'a> {
    fn of(at: usize, nodes: &'a PoolNodes, time: Timestamp) -> Self {
        let (node, group) =
            (&nodes.slots[at].node, nodes.slots[at].group.map(|group| &nodes.view.groups[group]));
        let labels = group.map(|group| &group.machine.labels).into_iter().chain(&node.labels);
        Self {
            name: &node.name,
            group: &node.group,
            labels: labels.flat_map(|labels| Labels::clone(labels)).collect(),
            cost: group.map_or(0.0, |group| group.cost),
            age: (time - node.appeared).secs_f64().max(0.0),
            tasks: node.tasks.len(),
            targets: node.tasks.keys().map(|key| &key.target).collect(),
            free: nodes.free(at),
        }
    }
}

impl Script<'_> {
    /// Those of `candidates` that may go, first to go first.
    pub(in crate::core::pool) fn choose(
        &self,
        candidates: &[usize],
        nodes: &PoolNodes,
        pool: &Pool,
        time: Timestamp,
    ) -> Result<Vec<usize>, String> {
        let variables = || -> Result<Scope<'static>, Failure> {
            let mut scope = Scope::new();
            scope.push("nodes", list(candidates.iter().map(|at| Candidate::of(*at, nodes, time)))?);
            scope.push("demand", past(pool, time)?);
            Ok(scope)
        };
        let entries = candidates.len() + pool.history.samples().count();
        let names = on_large_stack(|| self.run(entries, variables, |_| {}, names))?;
        let by_name: foldhash::HashMap<_, _> = candidates.iter().map(|at| (nodes.name(*at), *at)).collect();
        let chosen = names.iter().unique().map(|name| {
            by_name
                .get(name)
                .copied()
                .ok_or_else(|| format!("the script named `{name}`, which is not in `nodes`"))
        });
        chosen.collect()
    }
}

fn names(result: &Dynamic) -> Result<Vec<Text>, String> {
    from_dynamic(result).map_err(|error| format!("the script must return an array of node names: {error}"))
}
