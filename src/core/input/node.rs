//! The payload of a node event.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::task::few_labels;
use crate::core::constraints::{Taint, within_limit};
use crate::core::name::{Labels, Name, Text};
use crate::core::problem::Problem;
use crate::core::resources::Resources;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Starting,
    Ready,
    Draining,
    Gone,
}

/// `node.<pool>`, or one node of an inventory.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeEvent {
    pub node: Text,
    /// May be left out once the node is known.
    pub group: Option<Name>,
    pub state: NodeState,
    pub resources: Option<Resources>,
    pub labels: Option<Arc<Labels>>,
    /// All that it has. Default: its group's.
    pub taints: Option<Arc<[Taint]>>,
    /// It is never removed.
    pub protected: Option<bool>,
    /// Why, such as the annotation that says so.
    pub protected_by: Option<Text>,
    /// Someone else has closed it to new tasks. Its tasks stay, and so does it.
    /// This field and the next two go with `state`: an event that omits one clears it.
    pub cordoned: Option<bool>,
    /// With `starting`: it has been ready before, so it is not capacity on its way.
    pub unready: Option<bool>,
    /// The platform has given notice that it will take the machine away.
    pub interrupted: Option<bool>,
    pub revision: Option<u64>,
}

impl NodeEvent {
    /// An event that says nothing more.
    pub fn new(node: Text, state: NodeState) -> Self {
        Self {
            node,
            group: None,
            state,
            resources: None,
            labels: None,
            taints: None,
            protected: None,
            protected_by: None,
            cordoned: None,
            unready: None,
            interrupted: None,
            revision: None,
        }
    }

    pub(super) fn validate(&self) -> Result<(), Problem> {
        Problem::unless(!self.node.is_empty(), "node", "is empty")?;
        within_limit(self.taints.as_deref().map_or(0, <[_]>::len), "taints")?;
        few_labels(self.labels.as_deref(), "labels")
    }
}
