//! What events say of a task's standing with its scheduler, beside where it may go.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::precedence::merge;
use crate::core::input::TaskEvent;
use crate::core::name::Text;

/// Each field is that of the task event.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub owner: Option<Text>,
    pub daemon: Option<bool>,
    pub expendable: Option<bool>,
    pub pinned_by: Option<Text>,
    /// Their names. What each allows is its pool's to know.
    pub disruption_budgets: Option<Vec<Text>>,
    pub waits_for: Option<Text>,
    pub nominated: Option<Text>,
    pub unschedulable: Option<Text>,
}

impl Standing {
    /// That of a task of which events say none of this.
    pub(crate) fn none() -> &'static Self {
        static NONE: LazyLock<Standing> = LazyLock::new(Standing::default);
        &NONE
    }

    pub(super) fn after(&self, event: &TaskEvent, is_newest: bool) -> Self {
        let mut next = self.clone();
        merge(&mut next.owner, &event.owner, is_newest);
        merge(&mut next.daemon, &event.daemon, is_newest);
        merge(&mut next.expendable, &event.expendable, is_newest);
        merge(&mut next.pinned_by, &event.pinned_by, is_newest);
        let budgets = event
            .disruption_budgets
            .as_deref()
            .map(|all| all.iter().map(|budget| budget.name.clone()).collect());
        merge(&mut next.disruption_budgets, &budgets, is_newest);
        if is_newest && event.state.is_some() {
            next.waits_for.clone_from(&event.waits_for);
            next.nominated.clone_from(&event.nominated);
            next.unschedulable.clone_from(&event.unschedulable);
        }
        next
    }

    pub fn budgets(&self) -> &[Text] {
        self.disruption_budgets.as_deref().unwrap_or_default()
    }
}
