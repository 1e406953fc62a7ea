//! What a back end has last shown of a pool: its groups, and which machines are in each.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::groups::{Group, MachineState, NodeGroups, Resize, group_name, machine_key};
use crate::connect::commands::{Missing, Setting};
use crate::connect::health::Health;
use crate::connect::link::Resync;
use crate::core::name::Name;

/// A cloud's lists are only eventually consistent, so a machine stays in its group for this long
/// after it was last listed.
const LINGERS: Duration = Duration::from_secs(60);

/// Tells a connector that its nodes may be in other groups now.
#[derive(Default)]
pub(super) struct Changes {
    wake: Notify,
    /// Set where a pool has been listed for the first time, and so has no inventory yet.
    resync: Mutex<Option<Resync>>,
}

impl Changes {
    pub(super) async fn next(&self) -> Option<Resync> {
        self.wake.notified().await;
        self.resync.lock().take()
    }
}

pub(super) struct Directory {
    pool: Name,
    pub(super) back_end: Box<dyn NodeGroups>,
    /// The back end lists every group with its size and machines, as a cloud does and a hook does not.
    pub(super) is_complete: bool,
    changes: Arc<Changes>,
    listing: Mutex<Listing>,
}

#[derive(Default)]
struct Listing {
    is_listed: bool,
    /// By their names in the pool.
    groups: BTreeMap<Name, Group>,
    /// Each machine's group, and when it was last listed there.
    machines: HashMap<String, (Name, Instant)>,
    inherited: HashSet<String>,
}

impl Listing {
    /// Says whether a group or a machine is new.
    fn record(&mut self, name: &Name, group: &mut Group) -> bool {
        let is_new_group = !self.groups.contains_key(name);
        let mut has_news = is_new_group;
        for machine in &mut group.machines {
            if is_new_group && machine.state == MachineState::Running {
                self.inherited.insert(machine.id.clone());
            }
            machine.is_inherited = self.inherited.contains(&machine.id);
            for key in &machine.keys {
                let before = self.machines.insert(key.clone(), (name.clone(), Instant::now()));
                has_news |= before.is_none_or(|(earlier, _)| earlier != *name);
            }
        }
        self.groups.insert(name.clone(), group.clone());
        has_news
    }

    /// Takes a whole list, and says whether any group or machine has come or gone.
    fn replace(&mut self, groups: BTreeMap<Name, Group>) -> bool {
        let mut has_news = false;
        let names: HashSet<_> = groups.keys().cloned().collect();
        for (name, mut group) in groups {
            has_news |= self.record(&name, &mut group);
        }
        let known = (self.groups.len(), self.machines.len());
        self.groups.retain(|name, _| names.contains(name));
        self.machines.retain(|_, (_, listed)| listed.elapsed() < LINGERS);
        has_news || known != (self.groups.len(), self.machines.len())
    }
}

impl Directory {
    pub(super) fn new(
        pool: Name,
        back_end: Box<dyn NodeGroups>,
        is_complete: bool,
        changes: Arc<Changes>,
    ) -> Self {
        Self { pool, back_end, is_complete, changes, listing: Mutex::default() }
    }

    /// Whether it is known which nodes are in the pool.
    pub(super) fn is_ready(&self) -> bool {
        !self.is_complete || self.listing.lock().is_listed
    }

    pub(super) fn targets(&self) -> Vec<Name> {
        self.listing.lock().groups.keys().map(|group| Name::of_group(&self.pool, group)).collect()
    }

    pub(super) fn group_of(&self, machine: &str) -> Option<Name> {
        self.listing.lock().machines.get(machine_key(machine)).map(|(group, _)| group.clone())
    }

    /// Lists the groups, and tells `health` how that went.
    pub(super) async fn refresh(&self, health: &Health) {
        health.note(&format!("the groups of {}", self.pool), self.list().await);
    }

    /// Keeps the list fresh for as long as the pool exists.
    pub(super) async fn follow(directory: Weak<Self>, every: Duration, health: Health) {
        loop {
            tokio::time::sleep(every).await;
            let Some(directory) = directory.upgrade() else { return };
            directory.refresh(&health).await;
        }
    }

    async fn list(&self) -> Result<()> {
        let found = self.back_end.find().await?.into_iter().into_group_map_by(|group| group_name(&group.id));
        let (unique, clashing): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|(_, groups)| groups.len() == 1);
        let is_empty = unique.is_empty();
        let groups = unique.into_iter().filter_map(|(name, mut groups)| Some((name, groups.pop()?)));
        let mut listing = self.listing.lock();
        let is_first = !std::mem::replace(&mut listing.is_listed, true) && self.is_complete;
        if is_first {
            *self.changes.resync.lock() = Some(Resync::AfterLoss);
        }
        if listing.replace(groups.collect()) || is_first {
            self.changes.wake.notify_one();
        }
        if let Some((name, groups)) = clashing.first() {
            let ids = groups.iter().map(|group| &group.id).join(" and ");
            bail!("{ids} would both be the group {name}, so neither is in the pool");
        }
        ensure!(!is_empty || !self.is_complete, "no group matches the settings");
        Ok(())
    }

    fn name_of(&self, target: &Name) -> Name {
        target.get(self.pool.len() + 1..).and_then(|name| name.parse().ok()).unwrap_or_default()
    }

    /// The group as it was last read.
    pub(super) fn known(&self, target: &Name) -> Option<Group> {
        self.listing.lock().groups.get(&self.name_of(target)).cloned()
    }

    pub(super) fn remembered(&self, target: &Name) -> Option<Setting> {
        let count = self.listing.lock().groups.get(&self.name_of(target))?.size?;
        self.is_complete.then_some(Setting { count, version: None })
    }

    /// The group as it is now.
    pub(super) async fn read(&self, target: &Name) -> Result<Group> {
        let name = self.name_of(target);
        let missing =
            || Missing(format!("no group that the settings of {} match is called {name}", self.pool));
        let id = match self.known(target) {
            Some(group) => group.id,
            None if self.is_complete => {
                ensure!(self.is_ready(), "the groups of {} could not be listed yet", self.pool);
                bail!(missing())
            }
            None => name.to_string(),
        };
        let mut group = self.back_end.read(target, &id).await?.ok_or_else(missing)?;
        if self.is_complete && self.listing.lock().record(&name, &mut group) {
            self.changes.wake.notify_one();
        }
        Ok(group)
    }

    pub(super) async fn resize(&self, change: &Resize<'_>) -> Result<()> {
        let target = &change.command.target;
        if !self.is_complete {
            return self.back_end.resize(&Group::default(), change).await;
        }
        let group = self.read(target).await.context("cannot read the group")?;
        group.admit(change.command)?;
        self.back_end.resize(&group, change).await
    }
}
