//! What a pool shows of itself. [`PoolReport`] is logged with decisions, so it is a stored format:
//! add fields with defaults. Every list in it is cut to [`LISTED`] entries.

use serde::{Deserialize, Serialize};

use crate::core::input::NodeState;
use crate::core::name::{Labels, Name, Text};
use crate::core::record::Code;
use crate::core::resources::Resources;
use crate::core::time::Timestamp;

/// Entries in each list of a report.
pub const LISTED: usize = 20;

/// Why a task counts as demand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// A service with `pool` and `resources` needs it.
    Declared,
    /// It has a `duration`.
    Batch,
    #[default]
    Unmanaged,
}

impl Class {
    pub const ALL: [Self; 3] = [Self::Declared, Self::Batch, Self::Unmanaged];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Declared => "declared",
            Self::Batch => "batch",
            Self::Unmanaged => "unmanaged",
        }
    }
}

/// One class of a pool's demand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClassDemand {
    pub class: Class,
    pub tasks: u64,
    /// Those of `tasks` that have no node.
    pub waiting: u64,
    /// Those of `waiting` that no group can hold.
    pub unplaceable: u64,
    pub resources: Resources,
}

/// One node, and how full it is.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeReport {
    pub node: Text,
    pub group: Name,
    pub state: NodeState,
    pub since: Timestamp,
    /// A command or an `observed` count has taken it out of `desired`.
    pub leaving: bool,
    /// Net of `reserved`.
    pub capacity: Resources,
    pub used: Resources,
    /// The share in use of its fullest resource.
    pub fullness: f64,
    pub labels: Labels,
    pub tasks: u32,
    /// Those of `tasks` that keep the node: batch tasks, and those with `movable: false`.
    pub pinned: u32,
}

/// Like tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskReport {
    pub count: u32,
    /// The target of one of them. Empty for anticipated demand, and for what a script invented.
    pub target: Text,
    /// The name of that one. Empty where it does not exist yet.
    pub task: Text,
    pub resources: Resources,
    pub requires: Labels,
    /// For tasks that no group can hold, what stands in the way.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub obstacle: String,
}

/// Nodes that a group should gain, and for what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    pub group: Name,
    pub nodes: u32,
    /// Those of `nodes` that only keep demand within `utilization`.
    pub for_utilization: u32,
    pub tasks: Vec<TaskReport>,
}

/// Why a node is not removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "why", rename_all = "snake_case")]
pub enum Stay {
    /// A batch task, or one with `movable: false`, runs there.
    Pinned {
        target: Name,
        task: Text,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<Text>,
    },
    /// It is marked as one to keep.
    Protected { by: Option<Text> },
    /// Someone else has cordoned it.
    Cordoned,
    /// A disruption budget of one of its tasks allows no eviction now.
    DisruptionBudget { name: Text },
    /// Its last removal failed.
    DrainFailed { until: Timestamp, error: Option<String> },
    /// It is unready, and may yet come back.
    Unready,
    /// Many nodes are unready at once, so nothing is removed.
    Outage,
    /// A task waits although there is room for it, so nothing is removed.
    TaskWaits { target: Name, task: Text },
    /// One of its tasks fits on no other node.
    NoRoom { target: Text, task: Text },
    /// Demand that has no node yet needs its room.
    Awaited,
    /// The rest of the pool would be above `utilization`.
    Utilization,
    /// The pool keeps that much free room for demand that has lately come and gone.
    Reserve,
    /// The `scale_in` script left it out, or failed.
    Vetoed,
    /// Its group is at its minimum.
    AtMin,
    /// Its group is paused, has no known count, or is not in the policy.
    Frozen,
    /// The search ran out of steps before it came to this node.
    NotTried,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StayReport {
    pub node: Text,
    pub group: Name,
    #[serde(flatten)]
    pub stay: Stay,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupReport {
    pub group: Name,
    pub desired: Option<u32>,
    pub wanted: Option<u32>,
    pub ready: u32,
    /// Ordered, and not ready yet.
    pub coming: u32,
    /// Draining, unready or about to be taken away.
    pub draining: u32,
    /// The code of its hold or its command.
    pub reason: Option<Code>,
}

/// A task that waits although the plan has room for it on a ready node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub target: Name,
    pub task: Text,
    /// When that was first seen.
    pub since: Timestamp,
    pub trials: Vec<TrialOrder>,
}

/// One more node in a group, to see whether the scheduler will put a refused task there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialOrder {
    pub group: Name,
    /// The group's count with that node.
    pub count: u32,
    /// When to give up on it.
    pub until: Timestamp,
}

/// Nodes that cheaper ones replace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swap {
    pub old: Vec<Text>,
    /// The group of the new nodes, how many they are, and its count with them.
    pub group: Name,
    pub nodes: u32,
    pub count: u32,
    /// In the unit of the groups' `cost`.
    pub saving: f64,
}

/// What a pool's nodes cost, and how many tasks it has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bill {
    pub cost: f64,
    pub tasks: u64,
}

/// Where a pool stands in replacing nodes with cheaper ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Replacing {
    pub searched_at: Timestamp,
    /// Since when every search has found a saving.
    pub saving_since: Option<Timestamp>,
    /// The replacement under way, and when it is given up.
    pub swap: Option<Swap>,
    pub until: Timestamp,
    /// As it was before the last replacement, until the next search has judged that.
    pub bill_before: Option<Bill>,
    /// Replacements in a row that saved nothing, and until when that holds back the next search.
    pub failures: u32,
    pub rests_until: Timestamp,
}

/// All that a decision about a pool or one of its groups rested on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolReport {
    pub pool: Name,
    pub demand: Vec<ClassDemand>,
    /// What `anticipate` adds to demand.
    pub anticipated: Resources,
    /// Of the nodes that are ready or on their way.
    pub capacity: Resources,
    pub groups: Vec<GroupReport>,
    /// Which tasks cause which nodes.
    pub causes: Vec<Cause>,
    /// What no group can hold.
    pub unplaceable: Vec<TaskReport>,
    /// What only groups that cannot grow now could hold.
    pub blocked: Vec<TaskReport>,
    /// Nodes that could go together, first to go first.
    pub spare: Vec<Text>,
    /// In a group's decision: its spare nodes that only wait for their turn. New tasks should avoid them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub going: Vec<Text>,
    /// Why the others stay, emptiest first. `Engine::explain` lists them all.
    pub stays: Vec<StayReport>,
    /// Why `pack` decided in place of the policy's evaluator.
    pub evaluator_error: Option<String>,
    /// Why the `scale_in` script let no node go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_in_error: Option<String>,
    /// The replacement under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Swap>,
}
