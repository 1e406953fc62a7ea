//! Format 1, which version 0.1 wrote. These structs are frozen: change only their conversions.
//!
//! Policies, records and inputs are stored formats of their own, and are used as they are. Totals
//! and indexes that follow from the tasks are not read, but worked out again.

// `..Default::default()` stands for the fields that later formats add.
#![allow(clippy::needless_update)]

mod forecast;
mod pool;
mod scaling;
mod service;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::Deserialize;

use self::forecast::Forecasts;
use self::pool::{GroupFacts, Pool};
use self::scaling::{Inventories, Overrides, Scaling};
use self::service::{Change, Pinned, RunningHistory, Series, Tasks};
use crate::core::name::Name;
use crate::core::policy::ServicePolicy;
use crate::core::state::{self as live, TargetId};
use crate::core::time::Timestamp;

/// Digests, each after its expiry.
type Recent = VecDeque<(Timestamp, u64)>;

#[derive(Deserialize)]
pub(super) struct State {
    clock: Timestamp,
    inputs: u64,
    cluster_override: Overrides,
    /// The slots, and those of them that are free.
    targets: (Vec<Option<Target>>, Vec<TargetId>),
    ids: Recent,
}

#[derive(Deserialize)]
struct Target {
    name: Name,
    policy: Option<Arc<ServicePolicy>>,
    overrides: Overrides,
    scaling: Scaling,
    /// For a group these are its nodes.
    tasks: Tasks,
    budget: Option<u32>,
    names_pools: bool,
    pool: Option<Pool>,
    group: Option<GroupFacts>,
    change: Option<Change>,
    excess_since: Option<Timestamp>,
    counted: bool,
    lost_input: bool,
    heard_at: Timestamp,
    tidied_at: Timestamp,
    series: Vec<Series>,
    running: RunningHistory,
    pinned: Vec<Pinned>,
    forecasts: Forecasts,
    inventories: Inventories,
    policy_time: Timestamp,
}

impl From<State> for live::State {
    fn from(old: State) -> Self {
        let (slots, free) = old.targets;
        let mut contents = BTreeMap::new();
        let mut targets: Vec<Option<live::Target>> =
            slots.into_iter().map(|slot| Some(slot?.convert(&mut contents))).collect();
        for (key, entry) in targets.iter().flatten().flat_map(live::Target::entries) {
            contents.entry(entry.pool.clone()).or_default().tasks.push((key, entry));
        }
        for target in targets.iter_mut().flatten() {
            if let Some((pool, contents)) = target.pool.as_mut().zip(contents.remove(&target.name)) {
                contents.index_in(Arc::make_mut(pool));
            }
        }
        let slots: Vec<_> = targets.into_iter().map(|slot| slot.map(Arc::new)).collect();
        Self {
            clock: old.clock,
            inputs: old.inputs,
            cluster_override: old.cluster_override.into(),
            targets: (slots, free).into(),
            ids: old.ids.into(),
            ..Self::default()
        }
    }
}

impl Target {
    /// A group's nodes go to `contents`, by pool.
    fn convert(self, contents: &mut BTreeMap<Name, pool::Contents>) -> live::Target {
        let (group, tasks) = match self.group {
            Some(group) => (Some(Box::new(group.convert(self.tasks, contents))), live::Tasks::default()),
            None => (None, self.tasks.into()),
        };
        live::Target {
            name: self.name,
            overrides: self.overrides.into(),
            scaling: live::ScalingState {
                counted: self.counted,
                lost_input: self.lost_input,
                excess_since: self.excess_since,
                ..self.scaling.into()
            },
            service: live::Service {
                policy: self.policy,
                tasks,
                budget: self.budget,
                names_pools: self.names_pools,
                change: self.change.map(Into::into),
                series: convert_all(self.series),
                running: self.running.into(),
                pinned: convert_all(self.pinned),
                forecasts: self.forecasts.into(),
                ..Default::default()
            },
            pool: self.pool.map(|pool| Arc::new(pool.into())),
            group,
            inventories: self.inventories.into(),
            policy_time: self.policy_time,
            heard_at: self.heard_at,
            tidied_at: self.tidied_at,
            ..Default::default()
        }
    }
}

fn convert_all<Old: Into<New>, New, All: FromIterator<New>>(all: Vec<Old>) -> All {
    all.into_iter().map(Into::into).collect()
}

fn recent_spans(newest_first: Vec<crate::core::time::Span>) -> live::RecentSpans {
    let mut spans = live::RecentSpans::default();
    newest_first.into_iter().rev().for_each(|span| spans.push(span));
    spans
}
