//! What a person can do about each hold.

use itertools::Itertools;

use super::Explained;
use super::context::{MaxOnceLifted, holder};
use super::words::some_of;
use crate::core::name::Name;
use crate::core::record::{Code, Explanation};

/// The unread metrics that advice names.
const NAMED: usize = 10;

impl Explained {
    /// `None` where the hold is as it should be, or its own text says what to do.
    pub(crate) fn advice(&self) -> Option<String> {
        let Explanation { reason, .. } = &self.explanation;
        let target = holder(&self.explanation);
        let own = match (reason.code, self.paused.as_deref()) {
            (Code::Paused, Some(Name::ALL)) => for_hold(Code::Paused, "--all"),
            (Code::Paused, Some(paused)) => for_hold(Code::Paused, paused),
            (Code::NoData, _) if !self.unread_metrics.is_empty() => Some(format!(
                "Check the metric's name. No check reads these, which have come: {}.",
                some_of(&self.unread_metrics, NAMED)
            )),
            (Code::AtMax, _) if self.context.max_once_lifted.is_some() => self.context.max_once_lifted.map(|max| match max {
                MaxOnceLifted::Higher(max) => {
                    format!("Lift the override, and the policy allows {max}: `evenkeel resume {target}`")
                }
                MaxOnceLifted::NoHigher => {
                    format!("Raise the override's max: `evenkeel override {target} --max N --for 2h --reason WHY`")
                }
            }),
            (Code::AtMin, _) if self.context.min_is_overridden => for_hold(Code::Override, &target),
            (code, _) => for_hold(code, &target),
        };
        let unanswered = "Check the connector: the last command was neither answered nor followed.";
        let all = self.is_unanswered.then_some(unanswered).into_iter().chain(own.as_deref()).join(" ");
        (!all.is_empty()).then_some(all)
    }
}

fn for_hold(code: Code, target: &str) -> Option<String> {
    Some(match code {
        Code::NoData => {
            "Check the metric's producer, and look for its subject in `evenkeel history --rejected`.".into()
        }
        Code::NoCount => "If a connector should report it, check that it runs and names this target.".into(),
        Code::AtMax => format!(
            "Raise max in the policy, or for a while: `evenkeel override {target} --max N --for 2h --reason WHY`"
        ),
        Code::Debounce | Code::Cooldown | Code::Rollout => {
            format!("Wait, or set the count at once: `evenkeel override {target} --count N --for 30m`")
        }
        Code::Paused | Code::Override => format!("To hand it back to its policy: `evenkeel resume {target}`"),
        Code::Backoff => "Mend what the platform refused. The retry goes out by itself.".into(),
        Code::SetAside => {
            "Apply its policy again, without the part that fails, and report the cause as a bug.".into()
        }
        Code::Stalled => {
            "Look on the platform at what is not ready: a quota, an image, a probe, a node.".into()
        }
        Code::Unready => "Look at why the tasks fail their probes: overload, a crash, a dependency.".into(),
        Code::Missing => {
            format!("Create the workload, or delete the target: `evenkeel delete {target}`")
        }
        Code::Blocked => "Clear what blocks it on the platform. The command then goes out by itself.".into(),
        Code::Disconnected => "Check that the connector runs, and reaches the platform and NATS.".into(),
        Code::Budget => "Raise the max of the pool's groups, or this service's weight.".into(),
        Code::Unplaceable => {
            "Add a group that can hold these tasks, or mend their resources or requires.".into()
        }
        Code::Futile => "Look at what limits the tasks: a partition count, a lock, a rate limit, or a target below their idle use.".into(),
        Code::UpOnly | Code::Shadow => "To let it act, set `mode: active` in the policy.".into(),
        _ => return None,
    })
}
