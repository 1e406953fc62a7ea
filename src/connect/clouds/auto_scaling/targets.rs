//! `connect aws`: Auto Scaling groups as targets of their own, whose tasks are their instances.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::Value;

use super::client::Client;
use super::{EVERY, TargetSettings, group};
use crate::connect::commands::{Commands, Missing, Order, Platform, Setting, Written};
use crate::connect::ledger::{Ledger, SentInventories};
use crate::connect::link::{Link, Resync};
use crate::connect::pools::groups::{Group, Machine, MachineState};
use crate::connect::reload::Live;
use crate::connect::{legal_text, now, poll};
use crate::core::input::{TaskEvent, TaskState};
use crate::core::name::Name;
use crate::core::record::{Command, Direction};

pub(crate) struct Fleets {
    client: Client,
    /// Each target, and the name of its group.
    targets: BTreeMap<Name, String>,
    every: Duration,
    /// By name, as the last poll showed them.
    groups: Mutex<BTreeMap<String, Group>>,
}

/// The instances of a group whose size counts something else would not add up to it, and are left out.
fn parse(description: &Value) -> Group {
    let group = group::parse(description);
    if group::is_weighted(description) { Group { machines: Vec::new(), ..group } } else { group }
}

fn task(machine: &Machine) -> TaskEvent {
    let state = match machine.state {
        MachineState::Failed | MachineState::Launching => TaskState::Starting,
        MachineState::Running => TaskState::Running,
        MachineState::Leaving => TaskState::Stopping,
    };
    TaskEvent { task: legal_text(&machine.id), state: Some(state), ..TaskEvent::default() }
}

fn setting(group: &Group) -> Option<Setting> {
    group.size.map(|count| Setting { count, version: None })
}

impl Fleets {
    pub(crate) fn new(
        TargetSettings { targets, region, url, access, every }: TargetSettings,
    ) -> Result<Self> {
        ensure!(!targets.is_empty(), "no target is opted in: give --target, or `targets` in the settings");
        if let Some(group) = targets.values().duplicates().next() {
            bail!("the group {group} has two targets");
        }
        let (client, every) = (Client::new(&region, &url, &access)?, poll::period(every.unwrap_or(EVERY))?);
        Ok(Self { client, targets, every, groups: Mutex::default() })
    }

    pub(crate) async fn run(live: Arc<Live<Self>>, link: Link) {
        link.health.awaits("AWS");
        let (mut fleets, mut changes) = (live.get(), live.changes());
        let commands = Commands::start(link.clone(), live.clone());
        let (mut ticks, mut resync) = (poll::ticks(Duration::ZERO, fleets.every), link.resync.clone());
        let (mut ledger, mut sent, mut due) =
            (Ledger::default(), SentInventories::default(), Some(Resync::AfterLoss));
        loop {
            tokio::select! {
                _ = ticks.tick() => {}
                _ = changes.changed() => {
                    fleets = live.get();
                    ticks = poll::ticks(fleets.every, fleets.every);
                    ledger.forget(|target| !fleets.owns(target));
                    commands.settings_changed();
                }
                _ = resync.changed() => due = due.filter(|why| *why == Resync::AfterLoss).or(Some(*resync.borrow())),
            }
            let started = now();
            let Some(fresh) = link.health.vital("AWS", fleets.poll().await) else { continue };
            let before = std::mem::replace(&mut ledger, fresh);
            link.publish(match due.take() {
                Some(why) => ledger.resync(&before, why, &mut sent, started),
                None => ledger.changes_since(&before, started),
            })
            .await;
            fleets.targets.keys().for_each(|target| commands.look_at(target));
        }
    }

    /// Reads all the groups together, and gives their instances.
    async fn poll(&self) -> Result<Ledger> {
        let found = self.client.named(&self.targets.values().collect_vec()).await?;
        let found: BTreeMap<_, _> = found.iter().map(|found| (group::name(found), found)).collect();
        let counted =
            self.targets.iter().filter_map(|(target, name)| Some((target, *found.get(name.as_str())?)));
        let counted = counted.filter(|(_, found)| !group::is_weighted(found)).collect_vec();
        let mut ledger = Ledger::new(counted.iter().map(|(target, _)| (*target).clone()), []);
        for (target, found) in counted {
            ledger.insert_tasks(
                target,
                parse(found).machines.iter().map(|one| (target.clone(), task(one))).collect(),
            );
        }
        *self.groups.lock() = found.into_iter().map(|(name, found)| (name.into(), parse(found))).collect();
        Ok(ledger)
    }

    async fn resize(&self, group: &Group, command: &Command) -> Result<()> {
        group.admit(command)?;
        let mut size = group.size.unwrap_or(command.from);
        // Termination by name overrides protection, which a worker may have set while it is busy.
        let is_named = |machine: &&Machine| {
            !machine.is_protected && command.remove.iter().any(|task| **task == machine.id)
        };
        if command.direction == Direction::Down {
            for machine in group.counted().filter(is_named).take((size - command.to) as usize).collect_vec() {
                self.client.terminate(&machine.id, true).await?;
                size -= 1;
            }
        }
        if size != command.to {
            self.client.set_size(&group.id, command.to).await?;
        }
        Ok(())
    }

    fn name_of(&self, target: &Name) -> Result<&String> {
        self.targets.get(target).context("it is not opted in")
    }

    async fn describe(&self, target: &Name) -> Result<Value> {
        let name = self.name_of(target)?;
        let found = self.client.named(&[name]).await?.pop();
        Ok(found.ok_or_else(|| Missing(format!("the Auto Scaling group {name} does not exist")))?)
    }
}

impl Platform for Fleets {
    fn owns(&self, target: &Name) -> bool {
        self.targets.contains_key(target)
    }

    fn remembered(&self, target: &Name) -> Option<Setting> {
        setting(self.groups.lock().get(self.targets.get(target)?)?)
    }

    fn workload(&self, target: &Name) -> Option<String> {
        self.targets.get(target).map(|name| format!("Auto Scaling group {name}"))
    }

    /// With no other group to turn to, the order stands, and AWS goes on trying.
    async fn launch_failure(&self, order: &Command) -> Result<Option<String>> {
        let known = self.groups.lock().get(self.name_of(&order.target)?).cloned();
        let Some(group) = known else { return Ok(None) };
        Ok(self.client.launch_failure(&group, order.time).await?.map(|failure| failure.cause))
    }

    async fn read(&self, target: &Name) -> Result<Option<Setting>> {
        Ok(setting(&parse(&self.describe(target).await?)))
    }

    async fn write(&self, Order { command, setting: expected, .. }: Order<'_>) -> Result<Written> {
        let group = parse(&self.describe(&command.target).await?);
        if setting(&group).as_ref() != expected {
            return Ok(Written::Conflict);
        }
        // A target must not stay where it is because it wants more than its group allows.
        let to = command.to.max(group.min).min(group.max.unwrap_or(u32::MAX));
        if to != command.to
            && group.size.and_then(|size| Direction::between(size, to)) == Some(command.direction)
        {
            self.resize(&group, &Command { to, ..command.clone() }).await?;
        }
        self.resize(&group, command).await.map(|()| Written::Done)
    }
}
