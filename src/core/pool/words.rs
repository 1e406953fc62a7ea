//! A pool's verdicts in one sentence each.

use std::fmt;

use itertools::Itertools;

use super::group_rules::Case;
use super::plan::Plan;
use super::report::{Stay, Swap, TaskReport};
use super::waiting::Waiting;
use crate::core::number::{Figure, counted};
use crate::core::pacing::{self, Hold, Move, Verdict};
use crate::core::placement::space::PODS;
use crate::core::record::{Code, Reason};
use crate::core::state::State;
use crate::core::state::pool::Failures;

/// Lots of tasks, and nodes, that a sentence names.
const NAMED: usize = 3;

fn some_tasks(tasks: &[TaskReport]) -> String {
    let others: u64 = tasks.iter().skip(NAMED).map(|lot| u64::from(lot.count)).sum();
    let others = (others > 0).then(|| format!("{others} more"));
    tasks.iter().take(NAMED).map(ToString::to_string).chain(others).join("; ")
}

impl fmt::Display for TaskReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (target, task, tasks) = (&self.target, &self.task, counted(self.count.into(), "task"));
        match (target.is_empty(), task.is_empty()) {
            (true, _) if self.resources.is_empty() => return write!(f, "{} more", self.count),
            (true, _) => write!(f, "{tasks} expected")?,
            (false, true) => write!(f, "{tasks} of {target}")?,
            (false, false) if self.count == 1 => write!(f, "{task} of {target}")?,
            (false, false) => write!(f, "{tasks} like {task} of {target}")?,
        }
        let labels = self.requires.iter().map(|(key, value)| format!("{key}={value}"));
        let needs = (!self.resources.is_empty())
            .then(|| self.resources.to_string())
            .into_iter()
            .chain(labels)
            .join(", ");
        if !needs.is_empty() {
            write!(f, " ({needs})")?;
        }
        if self.obstacle.is_empty() { Ok(()) } else { write!(f, ": {}", self.obstacle) }
    }
}

impl fmt::Display for Swap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (old, nodes) = (self.old.iter().format(", "), counted(self.nodes.into(), "node"));
        write!(
            f,
            "replacing {old} with {nodes} of {}, which lowers the cost by {}",
            self.group,
            Figure(self.saving)
        )
    }
}

fn cause(words: Option<&str>) -> String {
    words.map(|words| format!(" ({words})")).unwrap_or_default()
}

impl fmt::Display for Stay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pinned { target, task, by } => {
                write!(f, "{task} of {target} cannot be moved{}", cause(by.as_deref()))
            }
            Self::Protected { by } => write!(f, "it is marked as one to keep{}", cause(by.as_deref())),
            Self::Cordoned => f.write_str("someone else has cordoned it"),
            Self::DisruptionBudget { name } => write!(f, "the disruption budget {name} allows no eviction"),
            Self::DrainFailed { until, error } => {
                write!(
                    f,
                    "its removal failed{}, and is not tried again before {}",
                    cause(error.as_deref()),
                    until.whole_seconds()
                )
            }
            Self::Unready => f.write_str("it is unready, and may yet come back"),
            Self::Outage => f.write_str("many nodes are unready at once, so none is removed"),
            Self::TaskWaits { target, task } => {
                write!(f, "{task} of {target} waits although there is room for it, so no node is removed")
            }
            Self::NoRoom { target, task } => {
                write!(f, "its tasks, such as {task} of {target}, do not all fit elsewhere")
            }
            Self::Awaited => f.write_str("demand that has no node yet needs its room"),
            Self::Utilization => f.write_str("the other nodes would be above the pool's utilization"),
            Self::Reserve => {
                f.write_str("the pool keeps its room for the recent peak and the usual rise of demand")
            }
            Self::Vetoed => f.write_str("the scale_in script does not let it go"),
            Self::AtMin => f.write_str("its group is at its minimum"),
            Self::Frozen => f.write_str("its group is paused, has no known count, or is not in the policy"),
            Self::NotTried => f.write_str("emptier nodes used up the survey's steps"),
        }
    }
}

impl Plan {
    pub(super) fn reason(&self, code: Code, case: Option<&Case<'_>>, state: &State) -> Reason {
        let text = match (code, case) {
            (_, Some(case)) => format!("{}: {}", case.group_state.name, case.reason(case.verdict()).text),
            (Code::Paused, None) => {
                format!("paused {}", self.pause(state).map(ToString::to_string).unwrap_or_default())
            }
            (Code::Stalled, None) => self.stall(),
            (Code::Unplaceable, None) => {
                let smaller = self
                    .view
                    .groups
                    .iter()
                    .filter(|group_state| !group_state.machine.lacks.is_empty())
                    .take(NAMED);
                let smaller = smaller.map(|group_state| {
                    format!(
                        "; new nodes of {} have less than the policy says ({})",
                        group_state.name, group_state.machine.lacks
                    )
                });
                format!("no group can hold {}{}", some_tasks(&self.report.unplaceable), smaller.format(""))
            }
            _ => self.fullness() + self.fallback().as_str(),
        };
        Reason { code, text }
    }

    fn stall(&self) -> String {
        let Some(Waiting { wait, refusal, .. }) =
            self.waiting.as_ref().filter(|_| !self.view.health.is_outage)
        else {
            return format!(
                "{} nodes are unready at once, so none is replaced or removed",
                self.view.health.unready
            );
        };
        let refusal =
            refusal.as_ref().map(|words| format!("; the scheduler says: {words}")).unwrap_or_default();
        let trials = match wait.trials.iter().map(|trial| &trial.group).join(", ") {
            groups if groups.is_empty() => groups,
            groups => format!("; a node was ordered for it from {groups}"),
        };
        let (task, target, since) = (&wait.task, &wait.target, wait.since.whole_seconds());
        format!(
            "{task} of {target} has waited since {since} although there is room for it, so no node is removed{trials}{refusal}"
        )
    }

    fn fullness(&self) -> String {
        let report = &self.report;
        // Nodes have much that no task asks for, such as `pods`.
        let is_asked = |name: &str| report.demand.iter().any(|class| class.resources.get(name) > 0.0);
        let asked_first = report
            .capacity
            .iter()
            .filter(|(name, _)| name.as_str() != PODS)
            .sorted_by_key(|(name, _)| !is_asked(name));
        let shares = asked_first.map(|(name, capacity)| {
            let demand: f64 = report.demand.iter().map(|class| class.resources.get(name)).sum();
            format!(
                "{name} {} of {}",
                Figure((demand - self.unplaceable.get(name)).max(0.0)),
                Figure(capacity)
            )
        });
        let tasks: u64 = report.demand.iter().map(|class| class.tasks).sum();
        let left_out: u64 = report.demand.iter().map(|class| class.unplaceable).sum::<u64>().min(tasks);
        let tasks = match (counted(tasks - left_out, "task"), left_out) {
            (tasks, 0) => tasks,
            (tasks, _) => format!("{tasks}, and {left_out} that no group can hold"),
        };
        let draining = match report.groups.iter().map(|group| u64::from(group.draining)).sum() {
            0 => String::new(),
            draining => {
                let kind =
                    if self.view.health.unready > 0 { "draining or unready node" } else { "draining node" };
                format!(", not counting {}", counted(draining, kind))
            }
        };
        let swap = report.replacement.as_ref().map(|swap| format!("; {swap}")).unwrap_or_default();
        match shares.take(NAMED).join(", ") {
            shares if shares.is_empty() => format!("the pool has no nodes{draining}, and {tasks}"),
            shares => format!("demand is {tasks}: {shares}{draining}{swap}"),
        }
    }

    fn fallback(&self) -> String {
        let scale_out = self.report.evaluator_error.iter().map(|cause| format!("; pack decided, as {cause}"));
        let scale_in =
            self.report.scale_in_error.iter().map(|cause| format!("; scale_in keeps every node, as {cause}"));
        scale_out.chain(scale_in).collect()
    }
}

impl Case<'_> {
    pub(crate) fn reason(&self, verdict: Verdict) -> Reason {
        let text = match verdict {
            Verdict::Command(next, _) if next.is_withdrawal => {
                format!("{}, so the order is withdrawn", self.lateness())
            }
            Verdict::Command(next, Code::Shortfall | Code::Spare) => self.basis() + self.limit(next).as_str(),
            Verdict::Command(_, code) => {
                pacing::describe_forced(self.gate.desired, self.group_state.bounds, self.order, code)
            }
            Verdict::Hold(hold) => self.hold(hold),
        };
        Reason { code: verdict.code(), text }
    }

    fn failures(&self) -> Failures {
        self.target.group.as_ref().map(|facts| facts.failures.clone()).unwrap_or_default()
    }

    fn lateness(&self) -> String {
        let timeout = self.plan.view.policy.timeout(&self.group_state.name);
        match self.group_state.overdue {
            0 => format!("nodes did not join within {timeout}"),
            overdue => format!("{} did not join within {timeout}", counted(overdue.into(), "node")),
        }
    }

    /// Where the wanted count comes from.
    fn basis(&self) -> String {
        let (plan, report) = (self.plan, &self.plan.report);
        if let Some(cause) = report.causes.iter().find(|cause| cause.group == self.group_state.name) {
            let for_tasks = (cause.nodes > cause.for_utilization).then(|| {
                format!(
                    "{} for {}",
                    counted((cause.nodes - cause.for_utilization).into(), "node"),
                    some_tasks(&cause.tasks)
                )
            });
            let share = Figure(plan.view.policy.utilization() * 100.0);
            let for_share = (cause.for_utilization > 0).then(|| {
                let nodes = counted(cause.for_utilization.into(), "node");
                format!("{nodes} to keep demand within {share}% of the pool ({})", plan.fullness())
            });
            return for_tasks.into_iter().chain(for_share).join("; ") + plan.fallback().as_str();
        }
        let trial = plan.waiting.as_ref().filter(|waiting| {
            waiting.trial.as_ref().is_some_and(|trial| trial.group == self.group_state.name)
        });
        match self.gate.desired.saturating_sub(self.wanted()) {
            0 if trial.is_some() => plan.stall(),
            0 if let Some(swap) =
                report.replacement.as_ref().filter(|_| self.wanted() > self.gate.desired) =>
            {
                swap.to_string()
            }
            0 if self.wanted() > self.gate.desired && self.group_state.dead > 0 => {
                format!(
                    "its minimum is not met without {}",
                    counted(self.group_state.dead.into(), "unready node")
                )
            }
            0 if report.blocked.is_empty() => plan.fullness() + plan.fallback().as_str(),
            0 => format!("there is no room for {}", some_tasks(&report.blocked)),
            spare => {
                format!("the pool can do without {} ({})", counted(spare.into(), "node"), plan.fullness())
            }
        }
    }

    fn limit(&self, next: Move) -> String {
        match next.to {
            to if to == self.wanted() => String::new(),
            to if next.stepped => format!("; one step goes to {to}"),
            to => format!("; {to} is the most cautious count wanted during the debounce"),
        }
    }

    fn hold(&self, hold: Hold) -> String {
        let (name, pool, desired) = (&self.target.name, &self.plan.report.pool, self.gate.desired);
        let overridden = || self.order.map(|order| format!(", overridden {order}")).unwrap_or_default();
        let timeout = self.plan.view.policy.timeout(&self.group_state.name);
        let rule = match hold.code {
            Code::Steady => return self.basis(),
            Code::Override => {
                return pacing::describe_forced(desired, self.group_state.bounds, self.order, hold.code);
            }
            Code::NoCount => {
                return format!(
                    r#"the count is unknown: publish {{"status": "observed", "count": N}} to scaling.{name}, or the nodes to inventory.{pool}"#
                );
            }
            Code::NoInventory => {
                format!(
                    "wants {}, but removes nothing before all the pool's tasks come to inventory.{pool}",
                    self.wanted()
                )
            }
            Code::Paused => format!("paused {}", self.pause.map(ToString::to_string).unwrap_or_default()),
            Code::AtMax => format!("at the maximum of {desired}{}", overridden()),
            Code::AtMin => format!("at the minimum of {desired}{}", overridden()),
            Code::Stalled => {
                match self.plan.view.health.dead_in(&self.group_state.name).find(|node| node.is_overdue) {
                    Some(node) if self.group_state.late == 0 => {
                        format!("{} has been unready for over {timeout}, and cannot be removed", node.name)
                    }
                    _ => format!(
                        "{} did not join within {timeout}",
                        counted(self.group_state.late.into(), "node")
                    ),
                }
            }
            Code::Busy => match (self.reclaimed_node(), self.drain_under_way()) {
                (None, Some((node, _))) => {
                    format!("{} is being drained, and no other node is removed until that ends", node.name)
                }
                (Some(node), _) => format!(
                    "an unanswered command named {}, which must now stay, so no other node is removed",
                    node.name
                ),
                (None, None) => format!(
                    "{} protected or cordoned, which no bound removes",
                    counted(self.protected_nodes().into(), "node")
                ),
            },
            Code::Backoff
                if self.wanted() < desired && hold.until == self.failures().scale_in_rests_until() =>
            {
                let (failures, until) = (self.failures().scale_in.failures, hold.until.whole_seconds());
                format!("{failures} scale-ins in a row have failed, so the next waits until {until}")
            }
            Code::Backoff
                if let Some((node, drain)) =
                    self.next_drain_retry().filter(|(_, drain)| drain.retry_at == hold.until) =>
            {
                format!(
                    "{node} stays, as {}",
                    Stay::DrainFailed { until: drain.retry_at, error: drain.error.clone() }
                )
            }
            Code::Backoff if self.wanted() == desired => {
                let error = self.target.scaling.sent().last().and_then(|sent| sent.error.clone());
                let cause = if error.is_none() && self.group_state.failures > 0 {
                    self.lateness()
                } else {
                    error.unwrap_or("no cause given".into())
                };
                format!(
                    "the last scale-out failed ({cause}), so it gets no demand until {}",
                    hold.until.whole_seconds()
                )
            }
            _ => self.gate.describe(hold, self.wanted()).unwrap_or_default(),
        };
        format!("{rule}: {}", self.basis())
    }
}
