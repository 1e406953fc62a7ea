//! Keeps new pods off the nodes that will go next, with a taint that the scheduler may overrule.
//!
//! Each round makes the nodes match what `serve` says then, and nothing is remembered between
//! rounds. So a taint outlives neither its reason, nor an outage of `serve`, nor a restart.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use serde_json::json;

use crate::connect::kubernetes::Kubernetes;
use crate::connect::kubernetes::api::{CONFLICT, Kind, NOT_FOUND, is_status};
use crate::connect::kubernetes::node::GOING;
use crate::connect::kubernetes::objects::typed;
use crate::connect::link::Link;
use crate::connect::reload::Live;
use crate::connect::{now, poll};
use crate::core::name::{Name, Text};
use crate::core::time::{Span, Timestamp};

const EVERY: Duration = Duration::from_secs(5);
/// A taint on a node outside our pools may be another connector's, until it is this old.
const ABANDONED_AFTER: Span = Span::hours(1);
const PATCHES_AT_ONCE: usize = 4;

/// A node as the watch last saw it.
struct Seen {
    name: Text,
    /// Its group, if this connector resizes that.
    group: Option<Name>,
    tainted_at: Option<Timestamp>,
}

impl Seen {
    /// Whether it should have the taint, where that is not as it is.
    fn change(&self, going: &BTreeSet<Text>, now: Timestamp) -> Option<bool> {
        let is_wanted = match self.group {
            Some(_) => going.contains(&self.name),
            None => self.tainted_at.is_some_and(|at| now < at + ABANDONED_AFTER),
        };
        (is_wanted != self.tainted_at.is_some()).then_some(is_wanted)
    }
}

pub(in crate::connect::kubernetes) async fn run(cluster: Arc<Live<Kubernetes>>, link: Link) {
    let mut ticks = poll::ticks(Duration::ZERO, EVERY);
    loop {
        ticks.tick().await;
        let cluster = cluster.get();
        let nodes = cluster.nodes_seen();
        let groups = nodes.iter().filter_map(|node| node.group.clone()).unique().collect_vec();
        let briefs = link.health.note("asking which nodes go next", link.bus.briefs(&groups).await);
        let decided =
            briefs.into_iter().flat_map(|briefs| briefs.into_values()).filter(|brief| brief.has_writer);
        let going = decided.flat_map(|brief| brief.going).collect();

        let changes = nodes.iter().filter_map(|node| Some((&node.name, node.change(&going, now())?)));
        let patches = changes.map(|(node, is_wanted)| cluster.set_soft_taint(node, is_wanted)).collect_vec();
        let outcomes: Vec<_> = stream::iter(patches).buffer_unordered(PATCHES_AT_ONCE).collect().await;
        link.health
            .note("steering pods off the nodes that go next", outcomes.into_iter().collect::<Result<()>>());
    }
}

impl Kubernetes {
    fn nodes_seen(&self) -> Vec<Seen> {
        let world = self.world.lock();
        let seen = world.nodes().map(|node| Seen {
            name: node.member.node.clone(),
            group: self.pools.group_of(&node.labels, &node.member).filter(|group| self.pools.owns(group)),
            tainted_at: node.going_since,
        });
        seen.collect()
    }

    /// A patch replaces all of a node's taints, so it names the version that it read. After a
    /// conflict, the next round tries again.
    async fn set_soft_taint(&self, node: &Text, is_wanted: bool) -> Result<()> {
        let kind = Kind::of::<core::Node>();
        let attempt = async {
            let found: core::Node = typed(self.api.get(&kind, None, node).await?)?;
            let mut taints = found.spec.and_then(|spec| spec.taints).unwrap_or_default();
            taints.retain(|taint| taint.key != GOING);
            taints.extend(is_wanted.then(|| core::Taint {
                key: GOING.into(),
                value: Some(now().secs().to_string()),
                effect: "PreferNoSchedule".into(),
                time_added: None,
            }));
            let version = found.metadata.resource_version;
            let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"taints": taints}});
            self.api.patch(&kind, None, node, patch).await
        };
        match attempt.await {
            Err(error) if is_status(&error, NOT_FOUND) || is_status(&error, CONFLICT) => Ok(()),
            other => other.with_context(|| format!("cannot change the taints of {node}")),
        }
    }
}
