//! A stand-in platform. It answers commands, starts and stops tasks or nodes, and says so in
//! the same messages as a real one.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::core::input::{Accepted, Input, Message, NodeState, TaskState};
use crate::core::name::{Name, Text};
use crate::core::number::Count;
use crate::core::record::{Command, Direction};
use crate::core::time::{Span, Timestamp};

/// A message, and the target and task whose removal would cancel it.
type Outgoing = (Message, Option<(Name, Text)>);

/// The most tasks or nodes that it starts for one target, whatever it is told.
pub(super) const LARGEST_FLEET: u32 = 400_000;
/// How long the first tasks have been running when the fleet is added.
const AGE: Span = Span::hours(1);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FleetSettings {
    /// The tasks, or ready nodes, at the start.
    #[serde(default)]
    pub count: Count,
    /// How long a new one takes to be ready. Default: 0s.
    #[serde(default)]
    pub startup: Span,
    /// The version of every task.
    pub version: Option<Text>,
    /// Tasks beyond this many stay pending.
    pub room: Option<Count>,
    /// Commands before this time fail.
    pub refuse_until: Option<Span>,
    /// With `false`, new ones never appear.
    pub joins: Option<bool>,
}

#[derive(Debug)]
struct Member {
    settings: FleetSettings,
    added_at: Timestamp,
    /// The pool and group, where its units are nodes.
    group: Option<(Name, Name)>,
    started: u64,
    /// Its own units that are starting or running.
    placed: BTreeSet<Text>,
    pending: VecDeque<Text>,
    /// Live units that someone else has announced.
    foreign: BTreeSet<Text>,
}

#[derive(Debug, Default)]
pub struct Fleet {
    members: BTreeMap<Name, Member>,
    /// By time, then in order of sending. A unit's message is dropped if the unit has gone.
    outbox: BTreeMap<(Timestamp, u64), Outgoing>,
    sent: u64,
}

impl Fleet {
    pub fn add_service(&mut self, target: &Name, settings: FleetSettings, now: Timestamp) {
        self.add(target, None, settings, now);
    }

    /// The fleet stands for a whole inventory of the pool too.
    pub fn add_group(&mut self, pool: &Name, group: &Name, settings: FleetSettings, now: Timestamp) {
        self.send(
            format!("inventory.{pool}"),
            &json!({"tasks": [], "nodes": [], "time": now - AGE}),
            now,
            None,
        );
        self.add(&Name::of_group(pool, group), Some((pool.clone(), group.clone())), settings, now);
    }

    fn add(&mut self, target: &Name, group: Option<(Name, Name)>, settings: FleetSettings, now: Timestamp) {
        let (count, (placed, pending, foreign)) = (settings.count.0, Default::default());
        let mut member = Member { settings, added_at: now, group, started: 0, placed, pending, foreign };
        for _ in 0..count {
            let unit = member.next_name(target);
            let (subject, mut data) = member.news(target, &unit, TaskState::Running);
            data["time"] = json!(now - AGE);
            self.send(subject, &data, now, None);
            member.placed.insert(unit);
        }
        self.send(
            format!("scaling.{target}"),
            &json!({"status": "observed", "count": count, "time": now - AGE}),
            now,
            None,
        );
        self.members.insert(target.clone(), member);
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.outbox.keys().next().map(|(time, _)| *time)
    }

    /// The next message that it publishes at or before `now`.
    pub fn pop_due(&mut self, now: Timestamp) -> Option<Message> {
        loop {
            let (message, unit) = self.outbox.first_entry().filter(|entry| entry.key().0 <= now)?.remove();
            if unit.is_none_or(|(target, unit)| self.members[&target].placed.contains(&unit)) {
                return Some(message);
            }
        }
    }

    /// Carries out a command, if it is for one of its targets.
    pub fn obey(&mut self, command: &Command) {
        let (target, now) = (&command.target, command.time);
        let Some(mut member) = self.members.remove(target) else { return };
        let refuses = member.settings.refuse_until.is_some_and(|until| now < member.added_at + until);
        let answer = match refuses {
            true => {
                json!({"status": "failed", "command": command.id, "error": "the fleet refuses commands for now"})
            }
            false => json!({"status": "applied", "command": command.id}),
        };
        self.send(format!("scaling.{target}"), &answer, now, None);
        if !refuses {
            for (unit, state, after) in member.carry_out(command) {
                let (subject, data) = member.news(target, &unit, state);
                self.send(
                    subject,
                    &data,
                    now + after,
                    (state == TaskState::Running).then(|| (target.clone(), unit)),
                );
            }
        }
        self.members.insert(target.clone(), member);
    }

    /// Notes the tasks and nodes that someone else starts or stops.
    pub fn overhear(&mut self, accepted: &Accepted) {
        let (member, unit, is_live) = match &accepted.input {
            Input::Task(news) if news.state.is_some() => (
                self.members.get_mut(&accepted.target),
                &news.task,
                news.state.is_some_and(TaskState::is_live),
            ),
            Input::Node(news) => {
                let in_pool = |member: &&mut Member| {
                    let Some((pool, group)) = &member.group else { return false };
                    *pool == accepted.target
                        && news.group.as_ref().map_or(member.has(&news.node), |named| named == group)
                };
                (self.members.values_mut().find(in_pool), &news.node, news.state != NodeState::Gone)
            }
            _ => return,
        };
        match member {
            Some(member) if !is_live => member.forget(std::slice::from_ref(unit)),
            Some(member) if !member.has(unit) => drop(member.foreign.insert(unit.clone())),
            _ => {}
        }
    }

    fn send(&mut self, subject: String, data: &Value, time: Timestamp, unit: Option<(Name, Text)>) {
        self.sent += 1;
        self.outbox.insert((time, self.sent), (Message::new(subject, data.to_string(), time), unit));
    }
}

impl Member {
    fn has(&self, unit: &Text) -> bool {
        self.placed.contains(unit) || self.foreign.contains(unit) || self.pending.contains(unit)
    }

    fn forget(&mut self, units: &[Text]) {
        let gone: BTreeSet<&Text> = units.iter().collect();
        self.pending.retain(|unit| !gone.contains(unit));
        for unit in units {
            self.placed.remove(unit);
            self.foreign.remove(unit);
        }
    }

    fn next_name(&mut self, target: &Name) -> Text {
        self.started += 1;
        let prefix = self.group.as_ref().map_or(target, |(_, group)| group);
        format!("{prefix}-{}", self.started).parse().unwrap_or_default()
    }

    /// The states that units enter, each with how long from now.
    fn carry_out(&mut self, command: &Command) -> Vec<(Text, TaskState, Span)> {
        self.forget(&command.remove);
        let mut changes: Vec<_> =
            command.remove.iter().map(|unit| (unit.clone(), TaskState::Stopped, Span::ZERO)).collect();
        let waiting = self.pending.len();
        if command.direction == Direction::Up && self.settings.joins != Some(false) {
            // Others' units count as far as the command knew of them. The rest are a rollout's surge.
            let own = self.placed.len() + waiting;
            let there = own.max((own + self.foreign.len()).min(command.from as usize));
            for _ in there..command.to.min(LARGEST_FLEET) as usize {
                let unit = self.next_name(&command.target);
                self.pending.push_back(unit);
            }
        }
        let new = self.pending.len() - waiting;
        while self.settings.room.is_none_or(|room| self.placed.len() < room.0 as usize)
            && let Some(unit) = self.pending.pop_front()
        {
            changes.push((unit.clone(), TaskState::Starting, Span::ZERO));
            changes.push((unit.clone(), TaskState::Running, self.settings.startup));
            self.placed.insert(unit);
        }
        // A node without room does not exist yet, so there is nothing to announce.
        let unplaced = self.pending.iter().rev().take(if self.group.is_none() { new } else { 0 }).rev();
        changes.extend(unplaced.map(|unit| (unit.clone(), TaskState::Pending, Span::ZERO)));
        changes
    }

    fn news(&self, target: &Name, unit: &Text, state: TaskState) -> (String, Value) {
        let Some((pool, group)) = &self.group else {
            return (
                format!("task.{target}"),
                json!({"task": unit, "state": state, "version": self.settings.version}),
            );
        };
        let state = match state {
            TaskState::Pending | TaskState::Starting => NodeState::Starting,
            TaskState::Running => NodeState::Ready,
            TaskState::Stopping | TaskState::Stopped => NodeState::Gone,
        };
        (format!("node.{pool}"), json!({"node": unit, "group": group, "state": state}))
    }
}
