//! What changes the size of a pool's groups: a hook, or a cloud's own API. There is no I/O here.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::future::BoxFuture;
use itertools::Itertools;
use serde::Deserialize;

use crate::connect::legal_name;
use crate::core::constraints::Taint;
use crate::core::name::{Labels, Name, Text};
use crate::core::record::{Command, Direction};
use crate::core::resources::Resources;
use crate::core::time::Timestamp;

/// The resource that a GPU is, unless a group says otherwise.
pub(crate) const GPU: &str = "nvidia.com/gpu";

/// The groups of one pool.
pub(crate) trait NodeGroups: Send + Sync {
    /// How often to read the groups. `None` where there is no way to.
    fn poll_every(&self) -> Option<Duration>;

    /// All the groups that it can list, also those with no machine.
    fn find(&self) -> BoxFuture<'_, Result<Vec<Group>>>;

    /// The same groups as a policy would state them. It may take many calls.
    fn templates(&self) -> BoxFuture<'_, Result<Vec<Template>>>;

    /// One group afresh, by its target and its [`Group::id`]. `None` if it no longer exists.
    fn read<'a>(&'a self, target: &'a Name, id: &'a str) -> BoxFuture<'a, Result<Option<Group>>>;

    /// Sets the size, deletes named machines and withdraws orders. It may be asked twice for one
    /// change, after a restart.
    fn resize<'a>(&'a self, group: &'a Group, change: &'a Resize<'a>) -> BoxFuture<'a, Result<()>>;

    /// The machines that the group has failed to launch, for an order that was made at that time.
    fn launch_failure<'a>(
        &'a self,
        group: &'a Group,
        _since: Timestamp,
    ) -> BoxFuture<'a, Result<Option<LaunchFailure>>> {
        Box::pin(async { Ok(group.failure.clone()) })
    }
}

/// A change of one group's size to `command.to`. Machines go by the cloud's names for them.
pub(crate) struct Resize<'a> {
    pub(crate) command: &'a Command,
    /// Those of the command's nodes that are still to go.
    pub(crate) nodes: Vec<Text>,
    /// The machines to delete: those of `nodes`, which have been drained.
    pub(crate) machines: Vec<String>,
    /// How many machines that were ordered, and have not joined the platform, are no longer wanted.
    pub(crate) withdraw: u32,
    /// The other machines that have joined. None of them may be taken for a withdrawal.
    pub(crate) keep: Vec<String>,
}

/// A group as its back end last showed it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Group {
    /// What the back end calls it.
    pub(crate) id: String,
    /// What it is set to, with the machines that are still to come. `None` where that cannot be read.
    pub(crate) size: Option<u32>,
    pub(crate) min: u32,
    pub(crate) max: Option<u32>,
    pub(crate) machines: Vec<Machine>,
    /// What makes a write fail if the group has changed since.
    pub(crate) version: Option<String>,
    /// Why it cannot grow now.
    pub(crate) no_scale_out: Option<String>,
    /// Why it cannot shrink by named machines now.
    pub(crate) no_scale_in: Option<String>,
    /// A failure that shows in the group itself.
    pub(crate) failure: Option<LaunchFailure>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Machine {
    pub(crate) id: String,
    /// What a platform may call it, each as a [`machine_key`].
    pub(crate) keys: Vec<String>,
    pub(crate) state: MachineState,
    /// The cloud would not choose it for a scale-in.
    pub(crate) is_protected: bool,
    /// The connector has told the cloud to choose it first.
    pub(crate) is_marked: bool,
    /// It was running when the connector first saw its group.
    pub(crate) is_inherited: bool,
}

/// In the order in which a withdrawal takes them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MachineState {
    Failed,
    Launching,
    #[default]
    Running,
    /// It is on its way out, and holds no place in the group's size.
    Leaving,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LaunchFailure {
    pub(crate) machines: u32,
    /// The cloud's words.
    pub(crate) cause: String,
}

/// A group's bounds, and what its next node will be like.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Template {
    /// The group's [`Group::id`].
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) min: u32,
    pub(crate) max: u32,
    #[serde(default)]
    pub(crate) resources: Resources,
    #[serde(default)]
    pub(crate) labels: Labels,
    #[serde(default)]
    pub(crate) taints: Vec<Taint>,
    /// What its user should know.
    #[serde(skip)]
    pub(crate) notes: Vec<String>,
    /// Why it cannot be a pool's group.
    #[serde(skip)]
    pub(crate) left_out: Option<String>,
    /// It is in Kubernetes' terms, whatever the pool's platform. A hook's is in that platform's own.
    #[serde(skip)]
    pub(crate) is_kubernetes: bool,
    #[serde(skip)]
    pub(crate) mhz_per_core: Option<f64>,
}

/// The name in a pool of the group with this id.
pub(crate) fn group_name(id: &str) -> Name {
    legal_name(&id.replace('/', "_"))
}

/// A machine's name in the one form that is compared. Kubernetes calls an EC2 instance
/// `aws:///<zone>/<id>`, with or without the zone, and Nomad and AWS call it `<id>`.
pub(crate) fn machine_key(name: &str) -> &str {
    name.strip_prefix("aws://").and_then(|path| path.rsplit('/').next()).unwrap_or(name)
}

impl Group {
    /// The machines that hold a place in its size.
    pub(crate) fn counted(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| machine.state != MachineState::Leaving)
    }

    /// The places in its size that have no machine yet.
    pub(crate) fn unlaunched(&self) -> u32 {
        self.size.unwrap_or(0).saturating_sub(self.counted().count() as u32)
    }

    /// Fails if the cloud would refuse the command, or could not carry it out safely.
    pub(crate) fn admit(&self, command: &Command) -> Result<()> {
        let (id, to) = (&self.id, command.to);
        let obstacle = match command.direction {
            Direction::Up => &self.no_scale_out,
            Direction::Down => &self.no_scale_in,
        };
        if let Some(obstacle) = obstacle {
            bail!("{id} cannot scale {}: {obstacle}", command.direction.as_str());
        }
        match (command.direction, self.max) {
            (Direction::Up, Some(max)) if to > max => {
                bail!("{to} is above the maximum of {max} that {id} has: raise that, or lower the policy's")
            }
            (Direction::Down, _) if to < self.min => {
                bail!(
                    "{to} is below the minimum of {} that {id} has: lower that, or raise the policy's",
                    self.min
                )
            }
            (Direction::Up | Direction::Down, _) => {}
        }
        let is_contrary = |size| Direction::between(size, to).is_some_and(|way| way != command.direction);
        ensure!(!self.size.is_some_and(is_contrary), "something else has changed the size of {id}");
        Ok(())
    }

    /// The machines to delete so that the cloud need choose none: the named ones, and then those that
    /// have not joined and have no place in the new size.
    pub(crate) fn machines_to_delete(&self, change: &Resize<'_>) -> Result<Vec<&Machine>> {
        let [named, kept] = [&change.machines, &change.keep]
            .map(|names| names.iter().map(|name| machine_key(name)).collect::<HashSet<_>>());
        let is_among = |machine: &Machine, keys: &HashSet<&str>| {
            machine.keys.iter().any(|key| keys.contains(key.as_str()))
        };
        let (mut doomed, others): (Vec<_>, Vec<_>) =
            self.counted().partition(|machine| is_among(machine, &named));
        let surplus = match change.command.direction {
            Direction::Up => 0,
            Direction::Down => others.len().saturating_sub(change.command.to as usize),
        };
        let unjoined = others.into_iter().filter(|machine| !is_among(machine, &kept));
        let unjoined = unjoined.sorted_by_key(|machine| (machine.state, machine.is_inherited));
        let withdrawn = unjoined.take(surplus).collect_vec();
        ensure!(
            withdrawn.len() == surplus,
            "a size of {} could take a node that was not drained",
            change.command.to
        );
        // The settings may match the groups of another cluster, whose nodes are never seen here.
        if let Some(stranger) = withdrawn.iter().find(|machine| machine.is_inherited) {
            ensure!(
                !named.is_empty() || !kept.is_empty(),
                "no machine of {} is a node here, and {} was running before the connector started: \
                 delete it yourself, if the group belongs to this cluster",
                self.id,
                stranger.id
            );
        }
        doomed.extend(withdrawn);
        Ok(doomed)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;

    pub(crate) fn command(from: u32, to: u32, remove: &[&str]) -> Command {
        let command = json!({
            "id": uuid::Uuid::nil(), "target": "p/g", "generation": 1, "direction": if to > from { "up" } else { "down" },
            "from": from, "to": to, "remove": remove, "reason": {"code": "spare", "text": ""}, "time": Timestamp::EPOCH,
        });
        serde_json::from_value(command).unwrap()
    }

    /// `machines` such as `a b+ c! d- e*`: running, launching, failed, leaving and inherited.
    fn deleted(size: u32, to: u32, machines: &str, named: &str, keep: &str) -> Result<String> {
        let machines = machines.split(' ').map(|machine| Machine {
            id: machine[..1].into(),
            keys: vec![machine[..1].into()],
            state: match &machine[1..] {
                "+" => MachineState::Launching,
                "!" => MachineState::Failed,
                "-" => MachineState::Leaving,
                _ => MachineState::Running,
            },
            is_inherited: machine.ends_with('*'),
            ..Machine::default()
        });
        let group = Group { size: Some(size), machines: machines.collect(), ..Group::default() };
        let [machines, keep] =
            [named, keep].map(|ids| ids.chars().map(|id| format!("aws:///zone/{id}")).collect());
        let change =
            Resize { command: &command(size, to, &[]), nodes: Vec::new(), machines, withdraw: 0, keep };
        Ok(group.machines_to_delete(&change)?.iter().map(|machine| &machine.id).join(""))
    }

    #[test]
    fn a_withdrawal_takes_empty_places_and_then_the_machines_that_are_furthest_from_joining() {
        for (to, expected) in [(4, ""), (3, "d"), (2, "dc"), (1, "dcb")] {
            assert_eq!(deleted(6, to, "a b c+ d!", "", "a").unwrap(), expected);
        }
        assert!(deleted(6, 0, "a b c+ d!", "", "a").is_err());
        assert_eq!(deleted(4, 1, "a b c+", "b", "a").unwrap(), "bc");
        assert_eq!(deleted(1, 2, "a b c", "", "").unwrap(), "");
    }

    #[test]
    fn no_joined_machine_goes_unnamed_and_the_cloud_is_left_no_choice() {
        let roles = ["", "+", "!", "-", "*"].into_iter().cartesian_product(["named", "kept", "unjoined"]);
        for roles in std::iter::repeat_n(roles, 3).multi_cartesian_product() {
            let machines = || "abc".chars().zip(&roles);
            let ids =
                |role| machines().filter(|(_, own)| own.1 == role).map(|(id, _)| id).collect::<String>();
            let written = machines().map(|(id, (state, _))| format!("{id}{state}")).join(" ");
            for to in 0..4 {
                let Ok(gone) = deleted(4, to, &written, &ids("named"), &ids("kept")) else { continue };
                let staying = machines().filter(|(id, (state, _))| *state != "-" && !gone.contains(*id));
                assert!(!gone.contains(|id| ids("kept").contains(id)), "{roles:?} to {to}");
                assert!(staying.clone().all(|(_, (_, role))| *role != "named"), "{roles:?} to {to}");
                assert!(staying.count() <= to as usize, "{roles:?} to {to}");
            }
        }
    }

    #[test]
    fn a_named_machine_that_is_going_already_costs_its_replacement() {
        assert_eq!(deleted(2, 1, "a b-", "b", "a").unwrap(), "");
        assert_eq!(deleted(2, 1, "a b- c+", "b", "a").unwrap(), "c");
    }

    #[test]
    fn the_machines_of_another_cluster_are_left_alone() {
        assert!(deleted(2, 0, "a* b*", "", "").unwrap_err().to_string().contains("no machine of"));
        assert_eq!(deleted(3, 2, "a* b* c", "", "").unwrap(), "c");
        assert_eq!(deleted(2, 1, "a* b*", "", "a").unwrap(), "b");
    }

    #[test]
    fn a_command_must_be_within_the_clouds_bounds_or_move_towards_them() {
        let admit = |size, to| {
            Group { size: Some(size), min: 2, max: Some(5), ..Group::default() }.admit(&command(
                size,
                to,
                &[],
            ))
        };
        assert!(admit(3, 6).unwrap_err().to_string().contains("maximum of 5"));
        assert!(admit(3, 1).unwrap_err().to_string().contains("minimum of 2"));
        assert!(admit(3, 5).is_ok() && admit(3, 2).is_ok() && admit(8, 7).is_ok() && admit(0, 1).is_ok());
    }
}
