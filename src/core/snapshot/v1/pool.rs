//! Format 1: pools and their groups. A group kept its nodes as tasks, with their labels in `requires`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use serde::Deserialize;

use super::forecast::Forecaster;
use super::service::{Task, Tasks, stopped_names};
use super::{convert_all, recent_spans};
use crate::core::input::{NodeState, TaskState};
use crate::core::name::{Labels, Name, Text};
use crate::core::policy::PoolPolicy;
use crate::core::record::{DemandSample, Survey};
use crate::core::resources::Resources;
use crate::core::state::pool as live;
use crate::core::state::precedence::Precedence;
use crate::core::time::{Span, Timestamp};

/// What a pool indexes, gathered from the targets that hold it.
#[derive(Default)]
pub(super) struct Contents {
    nodes: Vec<live::Node>,
    pub tasks: Vec<(live::TaskKey, live::Entry)>,
}

impl Contents {
    pub(crate) fn index_in(self, pool: &mut live::Pool) {
        let newest_requires = pool.newest_requires.clone();
        self.nodes.into_iter().for_each(|node| _ = pool.set_node(node));
        self.tasks.iter().for_each(|(key, entry)| pool.count(key, entry, 1));
        pool.newest_requires = newest_requires;
    }
}

#[derive(Deserialize)]
pub(super) struct Pool {
    policy: Option<Arc<PoolPolicy>>,
    groups: BTreeSet<Name>,
    services: BTreeSet<Name>,
    nodes_at: Option<Timestamp>,
    members: BTreeMap<Name, Member>,
    knows_durations: bool,
    newest_requires: Option<Arc<Labels>>,
    history: History,
    survey: Option<Survey>,
    changed_since_survey: bool,
    changed_at: Timestamp,
    evaluator_error: Option<String>,
    tidied_at: Timestamp,
}

impl From<Pool> for live::Pool {
    fn from(old: Pool) -> Self {
        Self {
            policy: old.policy,
            groups: old.groups,
            services: old.services,
            nodes_at: old.nodes_at,
            members: old.members.into_iter().map(|(name, member)| (name, Arc::new(member.into()))).collect(),
            knows_durations: old.knows_durations,
            newest_requires: old.newest_requires,
            history: old.history.into(),
            survey: old.survey,
            changed_since_survey: old.changed_since_survey,
            changed_at: old.changed_at,
            evaluator_error: old.evaluator_error,
            tidied_at: old.tidied_at,
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
struct Member {
    durations: Vec<Span>,
    finished_at: Timestamp,
}

impl From<Member> for live::Member {
    fn from(old: Member) -> Self {
        let has_finished = !old.durations.is_empty();
        let runs = live::Runs {
            durations: recent_spans(old.durations),
            finished_at: old.finished_at,
            ..Default::default()
        };
        Self { runs: has_finished.then(|| (Text::default(), runs)).into_iter().collect(), ..Self::default() }
    }
}

#[derive(Deserialize)]
struct History {
    samples: VecDeque<(Timestamp, DemandSample)>,
    forecasts: BTreeMap<Text, Forecaster>,
}

impl From<History> for live::History {
    fn from(old: History) -> Self {
        let forecasts =
            old.forecasts.into_iter().map(|(name, forecaster)| (name, forecaster.into())).collect();
        Self { samples: old.samples, forecasts, ..Self::default() }
    }
}

#[derive(Deserialize)]
pub(super) struct GroupFacts {
    pool: Name,
    name: Name,
    policy: Option<Arc<PoolPolicy>>,
    awaited: Vec<Awaited>,
    leaving: BTreeMap<Text, Leaving>,
    leaving_joined: u32,
    desired: Option<u32>,
    joined: u32,
    reports_nodes: bool,
    delivered: VecDeque<(Text, Resources)>,
    stalled: Option<(Timestamp, u32)>,
}

impl GroupFacts {
    pub(crate) fn convert(self, nodes: Tasks, contents: &mut BTreeMap<Name, Contents>) -> live::NodeGroup {
        let mut group = live::NodeGroup {
            pool: self.pool,
            name: self.name,
            policy: self.policy,
            gone: stopped_names(nodes.stopped),
            startups: recent_spans(nodes.startups),
            awaited: convert_all(self.awaited),
            leaving: self.leaving.into_iter().map(|(name, leaving)| (name, leaving.into())).collect(),
            leaving_joined: self.leaving_joined,
            desired: self.desired,
            joined: self.joined,
            reports_nodes: self.reports_nodes,
            delivered: self.delivered,
            stalled: self.stalled,
            ..Default::default()
        };
        for (name, task) in nodes.known {
            let node = node(&name, &group.name, task);
            group.count_node(None, &node, node.heard);
            if node.state.is_some() {
                contents.entry(group.pool.clone()).or_default().nodes.push(node);
            }
        }
        group
    }
}

fn node(name: &Text, group: &Name, task: Task) -> live::Node {
    live::Node {
        state: match task.state {
            Some(TaskState::Pending | TaskState::Starting) => Some(NodeState::Starting),
            Some(TaskState::Running) => Some(NodeState::Ready),
            Some(TaskState::Stopping) => Some(NodeState::Draining),
            Some(TaskState::Stopped) | None => None,
        },
        since: task.since,
        appeared: task.appeared,
        heard: task.heard,
        precedence: Precedence { time: task.time, revision: task.revision },
        resources: task.resources,
        labels: task.requires,
        ..live::Node::new(name, group)
    }
}

#[derive(Deserialize)]
struct Awaited {
    nodes: u32,
    ordered_at: Timestamp,
    generation: Option<u64>,
    applied_at: Option<Timestamp>,
}

impl From<Awaited> for live::Awaited {
    fn from(old: Awaited) -> Self {
        Self {
            nodes: old.nodes,
            ordered_at: old.ordered_at,
            generation: old.generation,
            applied_at: old.applied_at,
        }
    }
}

#[derive(Deserialize)]
struct Leaving {
    generation: Option<u64>,
    has_joined: bool,
}

impl From<Leaving> for live::Leaving {
    fn from(old: Leaving) -> Self {
        Self { generation: old.generation, has_joined: old.has_joined }
    }
}
