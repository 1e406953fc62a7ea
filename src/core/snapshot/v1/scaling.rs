//! Format 1: commands, debounce windows, overrides and inventories.

use std::collections::{BTreeSet, VecDeque};

use serde::Deserialize;
use uuid::Uuid;

use super::convert_all;
use crate::core::name::Text;
use crate::core::record::{Code, Cooldown, Direction, Wanted};
use crate::core::state::{self as live, CommandStatus, debounce, inventories};
use crate::core::time::Timestamp;

#[derive(Deserialize)]
pub(super) struct Scaling {
    ordered: Option<u32>,
    base: Option<u32>,
    observed_at: Option<Timestamp>,
    #[serde(default)]
    followed_at: Timestamp,
    generation: u64,
    hold: Option<Code>,
    shadowed: Option<u32>,
    backoff: Option<Backoff>,
    cooldowns: Vec<Cooldown>,
    debounce: Debounce,
    sent: Vec<Sent>,
}

impl From<Scaling> for live::ScalingState {
    fn from(old: Scaling) -> Self {
        Self {
            ordered: old.ordered,
            base: old.base,
            observed_at: old.observed_at,
            followed_at: old.followed_at,
            generation: old.generation,
            hold: old.hold,
            shadowed: old.shadowed,
            backoff: old.backoff.map(Into::into),
            cooldowns: old.cooldowns,
            debounce: old.debounce.into(),
            sent: convert_all(old.sent),
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
struct Backoff {
    direction: Direction,
    failures: u32,
    until: Timestamp,
}

impl From<Backoff> for live::Backoff {
    fn from(old: Backoff) -> Self {
        Self { direction: old.direction, failures: old.failures, until: old.until }
    }
}

#[derive(Deserialize)]
struct Sent {
    id: Uuid,
    generation: u64,
    direction: Direction,
    from: u32,
    to: u32,
    time: Timestamp,
    status: CommandStatus,
    answered_at: Option<Timestamp>,
    error: Option<String>,
    superseded: bool,
}

impl From<Sent> for live::Sent {
    fn from(old: Sent) -> Self {
        Self {
            id: old.id,
            generation: old.generation,
            direction: old.direction,
            from: old.from,
            to: old.to,
            time: old.time,
            status: old.status,
            answered_at: old.answered_at,
            error: old.error,
            superseded: old.superseded,
            sent_as: None,
        }
    }
}

#[derive(Deserialize)]
struct Debounce {
    current: Option<Wanted>,
    sides: [Side; 2],
}

impl From<Debounce> for debounce::Debounce {
    fn from(old: Debounce) -> Self {
        Self { current: old.current, sides: old.sides.map(Into::into), ..Self::default() }
    }
}

#[derive(Deserialize)]
struct Side {
    start: Timestamp,
    past: VecDeque<(u32, Timestamp)>,
}

impl From<Side> for debounce::Side {
    fn from(old: Side) -> Self {
        Self { start: old.start, past: old.past }
    }
}

#[derive(Deserialize)]
pub(super) struct Overrides {
    time: Timestamp,
    order: Option<Order>,
}

impl From<Overrides> for live::Overrides {
    fn from(old: Overrides) -> Self {
        Self { time: old.time, order: old.order.map(|order| Box::new(order.into())), ..Self::default() }
    }
}

#[derive(Deserialize)]
struct Order {
    min: Option<u32>,
    max: Option<u32>,
    count: Option<u32>,
    pause: bool,
    until: Option<Timestamp>,
    by: Option<String>,
    reason: Option<String>,
}

impl From<Order> for live::ActiveOverride {
    fn from(old: Order) -> Self {
        Self {
            min: old.min,
            max: old.max,
            count: old.count,
            pause: old.pause,
            until: old.until,
            by: old.by,
            reason: old.reason,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Inventories {
    tasks_at: Option<Timestamp>,
    unfinished: Vec<Unfinished>,
}

impl From<Inventories> for inventories::Inventories {
    fn from(old: Inventories) -> Self {
        Self { tasks_at: old.tasks_at, unfinished: convert_all(old.unfinished), ..Self::default() }
    }
}

#[derive(Deserialize)]
struct Unfinished {
    key: (Option<Text>, Option<Timestamp>, u32),
    parts: BTreeSet<u32>,
    whole: Whole,
}

impl From<Unfinished> for inventories::Unfinished {
    fn from(old: Unfinished) -> Self {
        Self { key: old.key, parts: old.parts, whole: old.whole.into() }
    }
}

#[derive(Deserialize)]
struct Whole {
    time: Timestamp,
    has_tasks: bool,
    has_nodes: bool,
}

impl From<Whole> for inventories::Whole {
    fn from(old: Whole) -> Self {
        Self { time: old.time, has_tasks: old.has_tasks, has_nodes: old.has_nodes }
    }
}
