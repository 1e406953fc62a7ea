//! The kinds of daemon in a pool, which every new node that suits them will get.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::core::limits;
use crate::core::name::{Name, Text};
use crate::core::placement::Shape;
use crate::core::time::{Span, Timestamp};

/// A daemon whose last task ended this long before that task's node did was deleted. Otherwise it
/// went with the node, and is remembered for the next.
const OUTLIVED: Span = Span::minutes(2);
/// How long a daemon with no task is remembered.
const MEMORY: Span = Span::hours(24 * 30);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Daemon {
    pub target: Name,
    /// That of the task last heard of.
    pub shape: Shape,
    tasks: u32,
    last_node: Text,
    changed_at: Timestamp,
}

/// By owner.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Daemons(BTreeMap<Text, Daemon>);

impl Daemons {
    /// Those that a new node would get. `is_ready` says it of a node.
    pub(crate) fn current(&self, is_ready: impl Fn(&Text) -> bool) -> impl Iterator<Item = &Daemon> {
        self.0.values().filter(move |daemon| daemon.tasks > 0 || !is_ready(&daemon.last_node))
    }

    /// Counts a task, or with a `sign` of -1 takes it out.
    pub(crate) fn count(
        &mut self,
        owner: &Text,
        task: (&Name, &Shape),
        node: Option<&Text>,
        sign: i32,
        now: Timestamp,
    ) {
        if !self.0.contains_key(owner) && (sign < 0 || self.0.len() >= limits::DAEMONS_PER_POOL) {
            return;
        }
        let daemon = self.0.entry(owner.clone()).or_default();
        if sign > 0 {
            (daemon.target, daemon.shape) = (task.0.clone(), task.1.clone());
        }
        daemon.tasks = daemon.tasks.saturating_add_signed(sign);
        (daemon.last_node, daemon.changed_at) = (node.cloned().unwrap_or_default(), now);
    }

    /// Notes that a node was ready until `time`.
    pub(crate) fn note_ready_until(&mut self, node: &Text, time: Timestamp) {
        self.0.retain(|_, daemon| {
            daemon.tasks > 0 || daemon.last_node != *node || time < daemon.changed_at + OUTLIVED
        });
    }

    pub(crate) fn tidy(&mut self, now: Timestamp) {
        self.0.retain(|_, daemon| daemon.tasks > 0 || now < daemon.changed_at + MEMORY);
    }
}
