//! The disruption budgets that a pool's tasks name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::core::input::DisruptionBudget;
use crate::core::name::Text;
use crate::core::time::Timestamp;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Budget {
    allows: u32,
    stated_at: Timestamp,
    /// Live tasks that name it.
    tasks: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct DisruptionBudgets(BTreeMap<Text, Budget>);

impl DisruptionBudgets {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many of its tasks may be evicted now.
    pub(crate) fn allows(&self, name: &str) -> u32 {
        self.0.get(name).map_or(0, |budget| budget.allows)
    }

    /// Takes in what was true at `time`, and returns whether that is different.
    pub(crate) fn state(&mut self, stated: &DisruptionBudget, time: Timestamp) -> bool {
        let before = self.allows(&stated.name);
        if let Some(budget) = self.0.get_mut(&stated.name).filter(|budget| time >= budget.stated_at) {
            (budget.allows, budget.stated_at) = (stated.allows.0, time);
        }
        self.allows(&stated.name) != before
    }

    /// Counts a task that names a budget, or with a `sign` of -1 takes it out.
    pub(crate) fn count(&mut self, name: &Text, sign: i32) {
        let budget = self.0.entry(name.clone()).or_default();
        budget.tasks = budget.tasks.saturating_add_signed(sign);
    }

    /// Forgets a budget if no task names it.
    pub(crate) fn release(&mut self, name: &Text) {
        if self.0.get(name).is_some_and(|budget| budget.tasks == 0) {
            self.0.remove(name);
        }
    }
}
