//! `evenkeel assess`: what a fleet's autoscalers did, and what evenkeel would have done in their place.
//!
//! `cluster` finds the workloads and reads their histories. All the rest is pure, and `demo` feeds it too.

#[cfg(feature = "connectors")]
pub(crate) mod cluster;
pub(crate) mod demo;
mod finding;
mod html;
mod judge;
mod recorded;
mod report;

use std::collections::BTreeMap;
use std::ops::Range;

pub(crate) use self::finding::Finding;
pub(crate) use self::judge::judge;
pub(crate) use self::report::Assessment;
use crate::core::policy::ServicePolicy;
use crate::core::time::{Span, Timestamp};
use crate::simulate::report::Counts;
use crate::simulate::service::trial::{Peer, Signal};

/// How far apart the points of a history are.
const STEP: Span = Span::minutes(1);

/// Something that an autoscaler scales today.
#[derive(Clone, Debug)]
pub(crate) struct Workload {
    /// What `import` makes of it.
    pub policy: ServicePolicy,
    /// The present autoscaler.
    pub peer: Peer,
    /// What the import left out.
    pub notes: Vec<String>,
}

/// What a workload had, and what it was asked to carry.
#[derive(Clone, Debug)]
pub(crate) struct History {
    pub time: Range<Timestamp>,
    /// Not empty.
    pub counts: Vec<Counts>,
    /// One for each metric, with the one that tasks can be short of first. Or why it cannot be simulated.
    pub signals: Result<Vec<Signal>, String>,
    /// What one task requests.
    pub cores: Option<f64>,
    pub notes: Vec<String>,
}

/// What the user says of the workloads, and of how closely to simulate them.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub startup: Option<Span>,
    /// By workload, in the unit of its first metric.
    pub capacities: BTreeMap<String, f64>,
    /// How often a forecast gets a sample.
    pub interval: Span,
}
