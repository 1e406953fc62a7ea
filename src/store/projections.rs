//! The rows of the projections, worked out from records and the state that they led to. The
//! writer, `rebuild` and `verify` all get them here.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::core::input::Input;
use crate::core::name::{Name, Text};
use crate::core::pool::{ClassDemand, NodeReport};
use crate::core::record::{Code, Cooldown, Decision, Direction, Record};
use crate::core::state::{ActiveOverride, Changes, MovedCooldown, Provenance, Sent, State, Target};
use crate::core::time::{Span, Timestamp};

/// Rows in one `jsonb`, which then stays within its limit however large each is.
pub(super) const CHUNK_ROWS: usize = 500;
/// Bytes of labels that a node's row shows. A group's labels are repeated in each of its nodes, so
/// without a cap one policy could make a commit of gigabytes, and every command would wait for it.
const LABEL_BYTES: usize = 4 << 10;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AllocationRow {
    target: Name,
    desired: Option<u32>,
    pending: u32,
    starting: u32,
    running: u32,
    stopping: u32,
    busy: u32,
    hold: Option<Code>,
    unanswered_since: Option<Timestamp>,
    reports_tasks: bool,
}

impl AllocationRow {
    /// `None` for a target that is known only by its samples, or was deleted.
    fn of(target: &Target) -> Option<Self> {
        let (counts, desired) = (target.counts(), target.desired());
        let is_known = target.is_managed() || desired.is_some() || counts.live() + counts.stopping > 0;
        (is_known && !target.is_deleted()).then(|| Self {
            target: target.name.clone(),
            desired,
            pending: counts.pending,
            starting: counts.starting,
            running: counts.running,
            stopping: counts.stopping,
            busy: target.service.tasks.busy(),
            hold: target.scaling.hold(),
            reports_tasks: target.reports_tasks() || counts.live() + counts.stopping > 0,
            unanswered_since: target.scaling.unanswered_since(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SettingsRow {
    target: Name,
    policy: Value,
    r#override: Value,
    planned: Option<Value>,
    #[serde(flatten)]
    provenance: Option<Box<Provenance>>,
}

impl SettingsRow {
    fn of(name: &Name, state: &State) -> Option<Self> {
        let target = state.targets.named(name);
        let overrides = match name.as_str() {
            Name::ALL => Some(&state.cluster_override),
            _ => target.map(|target| &target.overrides),
        };
        // Whether it has expired is for the reader to say: no event marks that moment.
        // Nor does one mark the start of a plan, so plans are shown as they stood at the last command.
        let commanded_at = target
            .filter(|target| target.overrides.plans.is_some())
            .map(|target| target.scaling.generation());
        let at = Timestamp::EPOCH + Span::millis(commanded_at.unwrap_or(0) as i64);
        let order = overrides.and_then(|overrides| overrides.active(at));
        let plans = overrides.into_iter().flat_map(|overrides| overrides.planned(Timestamp::EPOCH));
        let planned: Vec<_> = plans.map(|(from, order)| Plan { from, order }).collect();
        let policy = target.and_then(Target::own_policy);
        (policy.is_some() || order.is_some() || !planned.is_empty()).then(|| Self {
            target: name.clone(),
            policy: without_nulls(json!(policy)),
            r#override: without_nulls(json!(order)),
            planned: (!planned.is_empty()).then(|| without_nulls(json!(planned))),
            provenance: target.and_then(|target| target.provenance.clone()),
        })
    }
}

#[derive(Serialize)]
struct Plan<'a> {
    from: Timestamp,
    #[serde(flatten)]
    order: &'a ActiveOverride,
}

fn without_nulls(mut value: Value) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    strip(&mut value);
    value
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CommandRow {
    id: Uuid,
    target: Name,
    generation: u64,
    time: Timestamp,
    from_count: u32,
    to_count: u32,
    status: &'static str,
    answered_at: Option<Timestamp>,
    error: Option<String>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CooldownRow {
    target: Name,
    direction: Direction,
    started_at: Timestamp,
    ends_at: Timestamp,
    ended_at: Option<Timestamp>,
    generation: u64,
}

impl CooldownRow {
    fn running(target: &Name, cooldown: &Cooldown) -> Self {
        let Cooldown { direction, generation, started_at, ends_at } = *cooldown;
        Self { target: target.clone(), direction, started_at, ends_at, ended_at: None, generation }
    }

    fn key(&self) -> (Name, u64, Direction) {
        (self.target.clone(), self.generation, self.direction)
    }
}

/// A report on part of a pool.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PoolRow<T> {
    pool: Name,
    #[serde(flatten)]
    report: T,
}

/// The argument of the SQL function `evenkeel.project`.
#[serde_with::apply(Vec => #[serde(skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, Serialize)]
pub struct Projections {
    pub allocations: Vec<AllocationRow>,
    pub allocations_gone: Vec<Name>,
    pub settings: Vec<SettingsRow>,
    pub settings_gone: Vec<Name>,
    pub commands: Vec<CommandRow>,
    pub cooldowns: Vec<CooldownRow>,
    pub nodes: Vec<PoolRow<NodeReport>>,
    pub nodes_gone: Vec<(Name, Text)>,
    pub demand: Vec<PoolRow<ClassDemand>>,
    pub demand_gone: Vec<Name>,
}

/// One table's rows, for SQL that is the same for every table.
pub struct Table<'a> {
    pub name: &'static str,
    /// The columns that, with the cluster, name a row.
    pub key: &'static [&'static str],
    pub rows: usize,
    /// JSON arrays.
    pub chunks: Box<dyn Iterator<Item = serde_json::Result<String>> + Send + 'a>,
}

impl Projections {
    pub fn tables(&self) -> Vec<Table<'_>> {
        fn table<'a>(
            name: &'static str,
            key: &'static [&'static str],
            rows: &'a [impl Serialize + Sync],
        ) -> Table<'a> {
            Table {
                name,
                key,
                rows: rows.len(),
                chunks: Box::new(rows.chunks(CHUNK_ROWS).map(serde_json::to_string)),
            }
        }
        vec![
            table("allocations", &["target"], &self.allocations),
            table("settings", &["target"], &self.settings),
            table("commands", &["target", "generation"], &self.commands),
            table("cooldowns", &["target", "generation", "direction"], &self.cooldowns),
            table("nodes", &["pool", "node"], &self.nodes),
            table("demand", &["pool", "class"], &self.demand),
        ]
    }
}

/// Follows records, and gives the rows that they changed.
#[derive(Debug, Default)]
pub struct Projector {
    resettled: BTreeSet<Name>,
    commands: BTreeMap<(Name, u64), CommandRow>,
    cooldowns: BTreeMap<(Name, u64, Direction), CooldownRow>,
}

impl Projector {
    pub fn note(&mut self, record: &Record) {
        match record {
            Record::Input(accepted) if matches!(accepted.input, Input::Policy(_) | Input::Override(_)) => {
                self.resettled.insert(accepted.target.clone());
            }
            Record::Decision { target, decision, .. } => self.note_decision(target, decision),
            _ => {}
        }
    }

    fn note_decision(&mut self, target: &Name, decision: &Decision) {
        match decision {
            Decision::Commanded(commanded) => {
                let command = &commanded.command;
                let row = CommandRow {
                    id: command.id,
                    target: target.clone(),
                    generation: command.generation,
                    time: command.time,
                    from_count: command.from,
                    to_count: command.to,
                    status: if commanded.shadow { "shadow" } else { "sent" },
                    answered_at: None,
                    error: None,
                };
                self.commands.insert((target.clone(), command.generation), row);
            }
            Decision::CooldownStarted(cooldown) | Decision::CooldownEnded(cooldown) => {
                let row = CooldownRow::running(target, cooldown);
                let row = self.cooldowns.entry(row.key()).or_insert(row);
                row.ended_at = matches!(decision, Decision::CooldownEnded(_)).then_some(cooldown.ends_at);
            }
            _ => {}
        }
    }

    /// A cooldown's row ends with its target's old name, and another goes on under the new one.
    fn move_cooldowns(&mut self, moves: Vec<MovedCooldown>) {
        if moves.is_empty() {
            return;
        }
        // A logged end comes after every move of its cooldown.
        let ends: Vec<_> =
            self.cooldowns.iter().filter_map(|(key, row)| Some((key.clone(), row.ended_at?))).collect();
        for MovedCooldown { from, to, time, cooldown } in moves {
            let (left, moved) =
                (CooldownRow::running(&from, &cooldown), CooldownRow::running(&to, &cooldown));
            self.cooldowns.entry(left.key()).or_insert(left).ended_at = Some(time);
            self.cooldowns.insert(moved.key(), moved);
        }
        for (key, time) in ends {
            self.cooldowns.entry(key).and_modify(|row| row.ended_at = Some(time));
        }
    }

    /// The rows that changed since the last call. `changes` are the engine's over the same records.
    pub fn take(&mut self, changes: Changes, state: &State) -> Projections {
        self.move_cooldowns(changes.moved_cooldowns);
        let Self { mut resettled, mut commands, cooldowns } = std::mem::take(self);
        resettled.extend(changes.settings);
        for (target, sent) in changes.answers {
            let Sent { id, generation, from, to, time, status, answered_at, error, sent_as, .. } = sent;
            let target = sent_as.unwrap_or(target);
            let (from_count, to_count, status) = (from, to, status.as_str());
            let key = (target.clone(), generation);
            let row =
                CommandRow { id, target, generation, time, from_count, to_count, status, answered_at, error };
            commands.insert(key, row);
        }
        let mut rows = Projections {
            commands: commands.into_values().collect(),
            cooldowns: cooldowns.into_values().collect(),
            ..Projections::default()
        };
        // In the order of the index, so that neighbours share its pages.
        for name in changes.targets.into_iter().collect::<BTreeSet<Name>>() {
            let target = state.targets.named(&name);
            if target.is_none_or(|target| target.overrides.plans.is_some()) {
                resettled.insert(name.clone());
            }
            match target.and_then(AllocationRow::of) {
                Some(row) => rows.allocations.push(row),
                None => rows.allocations_gone.push(name),
            }
        }
        for (pool, node) in changes.nodes {
            match state.node_report(&pool, &node) {
                Some(mut report) => {
                    let mut bytes = 0;
                    report.labels.retain(|key, value| {
                        bytes += key.len() + value.len();
                        bytes <= LABEL_BYTES
                    });
                    rows.nodes.push(PoolRow { pool, report });
                }
                None => rows.nodes_gone.push((pool, node)),
            }
        }
        for pool in changes.pools {
            match state.demand(&pool) {
                classes if classes.is_empty() => rows.demand_gone.push(pool),
                classes => rows
                    .demand
                    .extend(classes.into_iter().map(|report| PoolRow { pool: pool.clone(), report })),
            }
        }
        for name in resettled {
            match SettingsRow::of(&name, state) {
                Some(row) => rows.settings.push(row),
                None => rows.settings_gone.push(name),
            }
        }
        rows
    }
}
