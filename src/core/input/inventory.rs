//! The payload of an inventory.

use serde::{Deserialize, Serialize};

use super::{NodeEvent, TaskEvent};
use crate::core::limits;
use crate::core::name::{Name, Text};
use crate::core::problem::Problem;
use crate::core::time::Timestamp;

/// `inventory.<target or pool>`: the whole truth at `time`, or one part of it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub tasks: Option<Vec<TaskEvent>>,
    pub nodes: Option<Vec<NodeEvent>>,
    pub snapshot: Option<Text>,
    /// Counted from 0 or from 1.
    pub part: Option<u32>,
    pub parts: Option<u32>,
    pub id: Option<Text>,
    pub time: Option<Timestamp>,
}

impl Inventory {
    pub(super) fn validate(&self) -> Result<(), Problem> {
        Problem::unless(
            self.tasks.is_some() || self.nodes.is_some(),
            "tasks",
            "is missing, and so is `nodes`",
        )?;
        match (self.part, self.parts) {
            (None, None | Some(1)) => {}
            (Some(part), Some(parts)) => {
                let limit = limits::INVENTORY_PARTS;
                Problem::unless((1..=limit).contains(&parts), "parts", format_args!("must be 1 to {limit}"))?;
                Problem::unless(part <= parts, "part", format_args!("{part} is beyond {parts} parts"))?;
                let joined = parts == 1 || self.snapshot.is_some() || self.time.is_some();
                Problem::unless(joined, "snapshot", "is needed to join the parts")?;
            }
            _ => return Err(Problem::new("`part` and `parts` go together")),
        }
        for (index, task) in self.tasks.iter().flatten().enumerate() {
            let usable = task.target.as_deref() != Some(Name::ALL);
            Problem::unless(task.state.is_some(), "state", "is missing")
                .and_then(|()| Problem::unless(usable, "target", "`_all` is reserved"))
                .and_then(|()| task.validate())
                .map_err(|problem| problem.under(index).under("tasks"))?;
        }
        let mut nodes = self.nodes.iter().flatten().enumerate();
        nodes.try_for_each(|(index, node)| {
            node.validate().map_err(|problem| problem.under(index).under("nodes"))
        })
    }
}
