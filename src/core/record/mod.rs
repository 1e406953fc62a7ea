//! What the log holds. The serialised form of [`Decision`] and [`ClusterEvent`] is a stored format:
//! add fields with defaults, and never rename or remove one.

mod code;
pub mod pool;

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::code::Code;
use self::pool::PoolReport;
use super::input::{Accepted, Rejection};
use super::limits;
use super::name::{Name, Text};
pub use super::number::Direction;
use super::resources::Resources;
use super::time::{Span, Timestamp};

/// One row of the log.
#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Input(Accepted),
    /// Changes no state, so a fold may leave these out.
    Rejected(Rejection),
    Decision {
        time: Timestamp,
        target: Name,
        decision: Decision,
    },
    Cluster {
        time: Timestamp,
        event: ClusterEvent,
    },
}

impl Record {
    /// The `kind` column of the log.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Input(accepted) => accepted.input.kind(),
            Self::Rejected(_) => "rejected",
            Self::Decision { decision, .. } => decision.kind(),
            Self::Cluster { event: ClusterEvent::Decided, .. } => "batch",
            Self::Cluster { event: ClusterEvent::Started, .. } => "started",
            Self::Cluster { event: ClusterEvent::Gap { .. }, .. } => "gap",
            Self::Cluster { event: ClusterEvent::PlannerStarted {}, .. } => "planner.started",
            Self::Cluster { event: ClusterEvent::PlanStarted { .. }, .. } => "plan.started",
            Self::Cluster { event: ClusterEvent::PlanEnded { .. }, .. } => "plan.ended",
        }
    }

    /// The command to publish, if this is one. A shadow command is not.
    pub fn command(&self) -> Option<&Command> {
        match self {
            Self::Decision { decision: Decision::Commanded(sent), .. } if !sent.shadow => Some(&sent.command),
            _ => None,
        }
    }
}

/// Something that happened to the cluster as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClusterEvent {
    /// The clock was read and the core decided. The decisions follow this record.
    Decided,
    /// A writer took over, and will look at every target.
    Started,
    /// Input was lost, so no count is known until the platform reports again.
    Gap { cause: String },
    /// From here on, large pools and those with a script or a plugin are planned apart.
    #[serde(rename = "planner.started")]
    PlannerStarted {},
    /// A pool's plan rests on the log up to here. It takes the place of any that has not ended.
    #[serde(rename = "plan.started")]
    PlanStarted { pool: Name },
    /// Those of the plan's decisions that still stand follow this record.
    #[serde(rename = "plan.ended")]
    PlanEnded {
        pool: Name,
        /// The position of its start.
        rests_on: i64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failure: Option<String>,
    },
}

/// What the decider did about one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Decision {
    #[serde(rename = "scaling.commanded")]
    Commanded(Box<Commanded>),
    #[serde(rename = "scaling.held")]
    Held(Box<Held>),
    /// The wanted count changed. Debounce windows are a fold of these.
    #[serde(rename = "scaling.wanted")]
    Wanted(Wanted),
    /// `desired` rose to the live tasks, for a target that never reports its count.
    #[serde(rename = "scaling.followed")]
    Followed { count: u32 },
    /// The checks of a service with `idle_after` have all become inactive, or one is no longer so.
    #[serde(rename = "scaling.idle")]
    Idle { idle: bool },
    #[serde(rename = "cooldown.started")]
    CooldownStarted(Cooldown),
    /// `ends_at` is earlier than it was at the start where the cooldown was cut short.
    #[serde(rename = "cooldown.ended")]
    CooldownEnded(Cooldown),
    /// A service's share of its pool. `None` where the pool holds all that it wants.
    #[serde(rename = "budget.set")]
    Budget { count: Option<u32> },
    /// A pool's demand changed. Trends and forecasts are a fold of these.
    #[serde(rename = "pool.demand")]
    Demand(Box<DemandSample>),
    /// A large pool was searched for spare nodes.
    #[serde(rename = "pool.surveyed")]
    Surveyed(Box<Survey>),
    /// A task of a pool waits although there is room for it, or none does any more.
    #[serde(rename = "pool.waiting")]
    Waiting { wait: Option<Box<pool::Wait>> },
    /// A pool was searched for nodes that cheaper ones could replace, or a replacement has ended.
    #[serde(rename = "pool.replacing")]
    Replacing(Box<pool::Replacing>),
    /// Only in older logs. It changes nothing.
    #[serde(rename = "pool.resting")]
    Resting { until: Timestamp },
    /// A script or a program's own evaluator failed, and `pack` decided.
    #[serde(rename = "evaluator.failed")]
    EvaluatorFailed { cause: String },
}

impl Decision {
    /// The name that serde gives the variant: the `kind` column, beside the content as `data`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Commanded(_) => "scaling.commanded",
            Self::Held(_) => "scaling.held",
            Self::Wanted(_) => "scaling.wanted",
            Self::Followed { .. } => "scaling.followed",
            Self::Idle { .. } => "scaling.idle",
            Self::CooldownStarted(_) => "cooldown.started",
            Self::CooldownEnded(_) => "cooldown.ended",
            Self::Budget { .. } => "budget.set",
            Self::Demand(_) => "pool.demand",
            Self::Surveyed(_) => "pool.surveyed",
            Self::Replacing(_) => "pool.replacing",
            Self::Waiting { .. } => "pool.waiting",
            Self::Resting { .. } => "pool.resting",
            Self::EvaluatorFailed { .. } => "evaluator.failed",
        }
    }
}

/// The payload of `command.<target>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub id: Uuid,
    pub target: Name,
    pub generation: u64,
    pub direction: Direction,
    pub from: u32,
    pub to: u32,
    #[serde(default)]
    pub remove: Vec<Text>,
    pub reason: Reason,
    pub time: Timestamp,
    /// After this a `down` must not be carried out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
}

impl Command {
    /// How long a scale-in stays safe to carry out.
    pub const DOWN_EXPIRY: Span = Span::minutes(2);

    /// As many of `names` as a command's `remove` has room for.
    pub(crate) fn cap_remove<'a>(names: impl Iterator<Item = &'a Text>) -> Vec<Text> {
        /// Two quotes, a comma and a space.
        const PUNCTUATION: usize = 4;
        let mut bytes = 0;
        let fitting = names.take_while(|name| {
            bytes += name.len() + PUNCTUATION;
            bytes <= limits::REMOVE_BYTES
        });
        fitting.cloned().collect()
    }

    /// Ids are derived and not drawn, so that deciding again gives the same ones.
    pub fn id_for(target: &Name, generation: u64) -> Uuid {
        let digest = xxhash_rust::xxh3::xxh3_128_with_seed(target.as_bytes(), generation);
        uuid::Builder::from_custom_bytes(digest.to_be_bytes()).into_uuid()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub code: Code,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commanded {
    pub command: Command,
    /// Logged and not published.
    pub shadow: bool,
    pub inputs: Inputs,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub reason: Reason,
    /// When the rule that holds it ends, if it ends by itself.
    pub until: Option<Timestamp>,
    pub inputs: Inputs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    pub count: u32,
    /// Some data was missing, so this time does not count towards a scale-in.
    pub blind: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cooldown {
    pub direction: Direction,
    /// The generation of the command that started it.
    pub generation: u64,
    pub started_at: Timestamp,
    pub ends_at: Timestamp,
}

/// All that a pool could place. Short tasks that take turns count once for each place they need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DemandSample {
    pub tasks: f64,
    pub resources: Resources,
}

/// What a long search for spare nodes found. It stands in for the next ones for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    /// The nodes that would be left, for each group that has some to spare.
    pub keep: BTreeMap<Name, u32>,
    /// Until when it stands if the pool changes, and if it does not.
    pub rests_until: Timestamp,
    pub stands_until: Timestamp,
}

/// All that a decision rested on.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inputs {
    pub desired: Option<u32>,
    pub running: u32,
    /// What the checks ask for, within the bounds.
    pub wanted: Option<u32>,
    pub min: u32,
    pub max: u32,
    pub checks: Vec<CheckReport>,
    /// The trouble that a hold's own code outranks, such as missing data under a pause.
    pub masked: Option<Code>,
    /// For a pool and its groups.
    pub pool: Option<Box<PoolReport>>,
}

/// What one check saw and concluded.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckReport {
    pub check: CompactString,
    pub samples: Vec<SampleReport>,
    /// `None` where it has no opinion, or nothing to go on.
    pub count: Option<u32>,
    pub blind: bool,
    pub arithmetic: String,
    /// The tasks that an average was multiplied by to scale out.
    pub multiplier: Option<u32>,
    /// That average, where more tasks should lower it.
    pub average: Option<f64>,
    pub forecast: Option<ForecastReport>,
}

/// What a forecast check expects, in the load's own unit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForecastReport {
    /// The likely load once capacity that is ordered now could serve.
    pub expected: f64,
    /// It scales out to cover `low`, and does not scale in while `high` needs the capacity.
    pub low: f64,
    pub high: f64,
}

/// A metric as a check read it: after its window, with its sources combined.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SampleReport {
    pub metric: Name,
    pub value: f64,
    /// The time of the newest sample in it.
    pub time: Timestamp,
    pub sources: u32,
}

/// Where a target stands at one time, and why. It is worked out on request, and not logged.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Explanation {
    pub target: Name,
    pub time: Timestamp,
    pub reason: Reason,
    /// The count of a command that is due at this time.
    pub to: Option<u32>,
    /// When the rule that holds it ends, if it ends by itself.
    pub until: Option<Timestamp>,
    pub inputs: Inputs,
}
