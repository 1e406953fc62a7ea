//! A verdict in one sentence, for someone who was asleep a minute ago.

use itertools::Itertools;

use super::assessment::Assessment;
use crate::core::pacing::{self, Hold, Move, Verdict};
use crate::core::record::{CheckReport, Code, Direction, Reason};

impl Assessment<'_> {
    pub(crate) fn reason(&self, verdict: Verdict, checks: &[CheckReport]) -> Reason {
        match verdict {
            Verdict::Command(next, Code::Demand) => {
                Reason { code: Code::Demand, text: self.demand(next, checks) }
            }
            Verdict::Command(_, code) => Reason { code, text: self.forced(code) },
            Verdict::Hold(hold) => Reason { code: hold.code, text: self.hold(hold, checks) },
        }
    }

    /// Where `asked` comes from.
    fn basis(&self, checks: &[CheckReport]) -> String {
        match self.leader {
            Some(leader) => checks[leader].arithmetic.clone(),
            None if self.uses_fallback => {
                format!("{}, so the fallback of {} applies", missing(checks), self.asked)
            }
            None if self.is_asleep => {
                let after = self.policy.idle_after.unwrap_or_default();
                let lately = if self.gate.desired == 0 {
                    "is active".into()
                } else {
                    format!("has been active for {after}")
                };
                format!("no check {lately}: {}", checks.iter().map(|check| &check.arithmetic).join("; "))
            }
            None if checks.is_empty() => "the policy has no checks".into(),
            None => checks.iter().map(|check| &check.arithmetic).join("; "),
        }
    }

    fn demand(&self, next: Move, checks: &[CheckReport]) -> String {
        let (basis, wanted, to) = (self.basis(checks), self.wanted, next.to);
        let limit = match wanted {
            _ if wanted == self.asked => String::new(),
            _ if wanted > self.asked => format!("; the minimum is {wanted}"),
            _ if wanted == self.bounds.max => format!("; the maximum is {wanted}"),
            _ => format!("; the pool's budget allows {wanted}"),
        };
        match to {
            _ if to == wanted => basis + limit.as_str(),
            _ if to < self.gate.desired && to == self.busy() => {
                format!("{basis}{limit}; {to} are busy")
            }
            _ if next.stepped => format!("{basis}{limit}; one step goes to {to}"),
            _ => format!("{basis}{limit}; {to} is the most cautious count wanted during the debounce"),
        }
    }

    fn forced(&self, code: Code) -> String {
        pacing::describe_forced(self.gate.desired, self.bounds, self.order, code)
    }

    fn hold(&self, hold: Hold, checks: &[CheckReport]) -> String {
        let (name, tasks, desired, wanted) =
            (&self.target.name, &self.target.service.tasks, self.gate.desired, self.wanted);
        let overridden = || self.order.map(|order| format!(", overridden {order}")).unwrap_or_default();
        let rule = match hold.code {
            Code::Steady => return self.basis(checks),
            Code::Override => return self.forced(Code::Override),
            Code::NoData => {
                return format!("no scale-in from {desired} while data is missing: {}", missing(checks));
            }
            Code::NoCount => {
                let (why, or) = match self.target.scaling.lost_input {
                    true => ("input was lost, so the count is unknown", "an inventory"),
                    false => ("the count is unknown", "task events or an inventory"),
                };
                return format!(
                    r#"{why}: publish {{"status": "observed", "count": N}} to scaling.{name}, or {or}"#
                );
            }
            Code::Paused => {
                let who = if self.pause.is_some_and(|pause| pause.owner == name.as_str()) {
                    ""
                } else {
                    "the whole cluster (_all) is "
                };
                format!("{who}paused {}", self.pause.map(|pause| pause.order.to_string()).unwrap_or_default())
            }
            Code::AtMax => format!("at the maximum of {desired}{}", overridden()),
            Code::AtMin => format!("at the minimum of {desired}{}", overridden()),
            Code::Budget => format!("the pool is full, and this service's share is {desired}"),
            Code::Limited => {
                let (direction, verb) = if wanted > desired {
                    (Direction::Up, "scale-out")
                } else {
                    (Direction::Down, "scale-in")
                };
                match self.pace(direction).enabled {
                    Some(false) => format!("wants {wanted}, but {verb} is not enabled"),
                    _ => format!(
                        "wants {wanted}, but the limits on {verb} are used up until {}",
                        hold.until.whole_seconds()
                    ),
                }
            }
            Code::Busy if self.busy() == 1 => format!("wants {wanted}, but 1 task is busy"),
            Code::Busy => format!("wants {wanted}, but {} tasks are busy", self.busy()),
            Code::Futile => "more tasks would not help".into(),
            Code::Stalled => self.describe_stall(),
            Code::Unready => {
                let (unready, running) = (tasks.unready(), tasks.counts().running);
                format!("no scale-in while {unready} of {} tasks are unready", unready + running)
            }
            Code::Waking => "the task that woke it stays until it is ready".into(),
            Code::Rollout => {
                let (versions, until) =
                    (tasks.versions().map(|(version, _)| version).take(4).join(", "), hold.until);
                format!(
                    "wants {wanted}, but a rollout ({versions}) holds scale-in until {}",
                    until.whole_seconds()
                )
            }
            _ => self.gate.describe(hold, wanted).unwrap_or_default(),
        };
        let cause = match hold.code {
            Code::UpOnly | Code::Backoff if wanted != self.asked && self.bounds.clamp(desired) == wanted => {
                let is_overridden =
                    self.order.is_some_and(|order| order.count.or(order.min).or(order.max).is_some());
                self.forced(if is_overridden { Code::Override } else { Code::Bounds })
            }
            _ => self.basis(checks),
        };
        format!("{rule}: {cause}")
    }
}

/// The working of the blind checks, or of all where only some sources are silent.
fn missing(checks: &[CheckReport]) -> String {
    let any_blind = checks.iter().any(|check| check.blind);
    checks.iter().filter(|check| check.blind == any_blind).map(|check| &check.arithmetic).join("; ")
}
