//! The payload of a node event.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::task::few_labels;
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
    pub revision: Option<u64>,
}

impl NodeEvent {
    pub(super) fn validate(&self) -> Result<(), Problem> {
        Problem::unless(!self.node.is_empty(), "node", "is empty")?;
        few_labels(self.labels.as_deref(), "labels")
    }
}
