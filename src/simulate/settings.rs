//! What a user can say about the platform, and about what to run on it.

use super::Mismatch;
use super::period::Period;
use crate::core::number::{Count, Measure};
use crate::core::time::{Span, Timestamp};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Settings {
    /// Run models of other autoscalers on the same workload
    #[arg(long)]
    pub compare: bool,
    /// Sweep the policy's settings, and advise a policy that is judged on a part of the trace that it was not tuned on
    #[arg(long)]
    pub tune: bool,
    /// Leave this much of the start out of the figures, for a forecast to learn from
    #[arg(long, value_name = "DURATION", default_value = "0s")]
    pub skip: Span,

    /// How long a task or node takes to start [default: the policy's, else 1m for a task and 3m for a node]
    #[arg(long, value_name = "DURATION", help_heading = PLATFORM)]
    pub startup: Option<Span>,
    /// The most load that one task can carry [default: the check's per_task or target; for CPU, 100%]
    #[arg(long, value_name = "LOAD", value_parser = above_zero, help_heading = PLATFORM)]
    pub capacity: Option<f64>,
    /// How long a queue's worker takes over one item [default: the check's item_time, else 1s]
    #[arg(long, value_name = "DURATION", value_parser = some_time, help_heading = PLATFORM)]
    pub item_time: Option<Span>,
    /// The tasks, or the nodes of each group, at the start [default: what the first load needs; for a group, its min]
    #[arg(long, value_name = "COUNT", help_heading = PLATFORM)]
    pub initial: Option<Count>,
    /// Which node a pool's scheduler gives a task
    #[arg(long, value_name = "RULE", default_value = "pack", help_heading = PLATFORM)]
    pub scheduler: Scheduler,

    /// The HPA model's scale-down stabilisation window [default: 5m]
    #[arg(long, value_name = "DURATION", requires = "compare", help_heading = PEERS)]
    pub hpa_window: Option<Span>,
    /// Model an HPA that has a `behavior` block, which grows by other limits
    #[arg(long, requires = "compare", help_heading = PEERS)]
    pub hpa_behavior: bool,
    /// The Nomad Autoscaler model's cooldown [default: 5m]
    #[arg(long, value_name = "DURATION", requires = "compare", help_heading = PEERS)]
    pub nomad_cooldown: Option<Span>,
    /// The cluster-autoscaler model's unneeded time, and its delay after adding a node [default: 10m]
    #[arg(long, value_name = "DURATION", requires = "compare", help_heading = PEERS)]
    pub unneeded_time: Option<Span>,
}

const PLATFORM: &str = "The platform";
const PEERS: &str = "The models of --compare";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Scheduler {
    /// The fullest node that has room
    #[default]
    Pack,
    /// The emptiest node
    Spread,
}

pub(crate) fn above_zero(text: &str) -> Result<f64, String> {
    let Measure(number) = text.parse()?;
    if (1e-30..=1e30).contains(&number) {
        Ok(number)
    } else {
        Err("must be above zero, and at most 1e30".into())
    }
}

pub(crate) fn some_time(text: &str) -> Result<Span, String> {
    Some(text.parse()?).filter(|span| *span > Span::ZERO).ok_or_else(|| "must be above zero".into())
}

impl Settings {
    pub(super) fn period(&self, from: Timestamp, to: Timestamp) -> Result<Period, Mismatch> {
        let nothing_left =
            || Mismatch(format!("--skip {} leaves nothing of the workload's {}", self.skip, to - from));
        Some(from + self.skip)
            .filter(|start| *start < to)
            .map(|start| Period::new(start, to))
            .ok_or_else(nothing_left)
    }

    /// What every kind of report should say of these settings.
    pub(super) fn notes(&self, is_shadow: bool) -> impl Iterator<Item = String> {
        [
            (self.skip > Span::ZERO).then(|| format!("The figures leave out the first {}.", self.skip)),
            is_shadow.then(|| "The policy is in shadow mode, and was run as if active.".into()),
            self.compare.then(|| {
                "A model follows a peer's published rule and defaults. It is not that program.".into()
            }),
        ]
        .into_iter()
        .flatten()
    }
}
