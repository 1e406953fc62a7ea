//! What a person can do about each hold.

use crate::core::record::Code;

/// `None` where the hold is as it should be, or its own text says what to do.
pub fn advice(code: Code, target: &str) -> Option<String> {
    Some(match code {
        Code::NoData => {
            "Check the metric's producer, and look for its subject in `evenkeel history --rejected`.".into()
        }
        Code::AtMax => format!(
            "Raise max in the policy, or for a while: evenkeel override {target} --max N --for 2h --reason WHY"
        ),
        Code::Debounce | Code::Cooldown | Code::Rollout => {
            format!("Wait, or set the count at once: evenkeel override {target} --count N --for 30m")
        }
        Code::Paused | Code::Override => format!("To hand it back to its policy: evenkeel resume {target}"),
        Code::Backoff => "Mend what the platform refused. The retry goes out by itself.".into(),
        Code::Budget => "Raise the max of the pool's groups, or this service's weight.".into(),
        Code::Unplaceable => {
            "Add a group that can hold these tasks, or mend their resources or requires.".into()
        }
        Code::Futile => "Look at what the workers wait for: a partition count, a lock, a rate limit.".into(),
        Code::UpOnly | Code::Shadow => "To let it act, set `mode: active` in the policy.".into(),
        _ => return None,
    })
}
