//! Inventories that come in parts: which have come, and when one is whole.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::core::input::Inventory;
use crate::core::name::Text;
use crate::core::time::Timestamp;

/// Unfinished inventories remembered for a target. Older ones never apply their omissions.
const UNFINISHED: usize = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Unfinished {
    pub(crate) key: (Option<Text>, Option<Timestamp>, u32),
    pub(crate) parts: BTreeSet<u32>,
    pub(crate) whole: Whole,
}

/// An inventory of which every part has come.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Whole {
    pub time: Timestamp,
    pub has_tasks: bool,
    pub has_nodes: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventories {
    /// The time of the newest whole inventory of tasks.
    pub tasks_at: Option<Timestamp>,
    pub(crate) unfinished: Vec<Unfinished>,
}

impl Inventories {
    /// Notes a part that was true at `time`, and says whether it was the last.
    pub(super) fn add(
        &mut self,
        part: &Inventory,
        stated: Option<Timestamp>,
        time: Timestamp,
    ) -> Option<Whole> {
        let key = (part.snapshot.clone(), stated, part.parts.unwrap_or(1));
        let whole = Whole { time, has_tasks: false, has_nodes: false };
        let mut open = match self.unfinished.iter().position(|open| open.key == key) {
            Some(at) => self.unfinished.remove(at),
            None => Unfinished { key, parts: BTreeSet::new(), whole },
        };
        open.parts.insert(part.part.unwrap_or(1));
        open.whole.time = open.whole.time.min(time);
        open.whole.has_tasks |= part.tasks.is_some();
        open.whole.has_nodes |= part.nodes.is_some();
        if open.parts.len() < open.key.2 as usize {
            self.unfinished.truncate(UNFINISHED - 1);
            self.unfinished.insert(0, open);
            return None;
        }
        self.tasks_at = self.tasks_at.max(open.whole.has_tasks.then_some(open.whole.time));
        Some(open.whole)
    }
}
