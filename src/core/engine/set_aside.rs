//! A target whose decision fails is set aside for a while, and the others go on.
//!
//! That is a hold like any other, so it outlasts a restart. A new policy ends it at once.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Engine;
use crate::core::record::{Code, Decision, Explanation, Held, Inputs, Reason, Record};
use crate::core::state::{Target, TargetId};
use crate::core::time::{Span, Timestamp};

/// The input that made it fail may be gone by then.
const RETRY_AFTER: Span = Span::minutes(5);
const LONGEST_CAUSE: usize = 300;

/// Runs `work`, and gives the message of its panic as an error.
#[inline]
pub(super) fn attempt<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        let printable = message.chars().map(|c| if c.is_control() { ' ' } else { c });
        format!("it panicked: {}", printable.take(LONGEST_CAUSE).collect::<String>())
    })
}

fn reason(cause: &str) -> Reason {
    Reason { code: Code::SetAside, text: format!("no decision could be made, so the count stays: {cause}") }
}

pub(super) fn explanation(target: &Target, now: Timestamp, reason: Reason) -> Explanation {
    let until = target.scaling.set_aside(now).map(|held| held.until);
    Explanation { target: target.name.clone(), time: now, reason, to: None, until, inputs: inputs(target) }
}

pub(super) fn explain_failure(target: &Target, now: Timestamp, cause: &str) -> Explanation {
    explanation(target, now, reason(cause))
}

fn inputs(target: &Target) -> Inputs {
    Inputs { desired: target.desired(), running: target.counts().running, ..Inputs::default() }
}

impl Engine {
    /// Runs one target's `work`, unless it is set aside. If the work panics, it is set aside.
    #[inline]
    pub(super) fn guarded<T>(
        &mut self,
        id: TargetId,
        now: Timestamp,
        log: &mut Vec<Record>,
        work: impl FnOnce(&mut Self, &mut Vec<Record>) -> T,
    ) -> Option<T> {
        if let Some(until) = self.state.targets.get(id)?.scaling.set_aside(now).map(|held| held.until) {
            self.deadlines.set(id, until);
            return None;
        }
        attempt(|| work(self, log)).map_err(|cause| self.set_aside(id, &cause, now, log)).ok()
    }

    #[cold]
    pub(super) fn set_aside(&mut self, id: TargetId, cause: &str, now: Timestamp, log: &mut Vec<Record>) {
        self.decisions.clear();
        let Some(target) = self.state.targets.get(id) else { return };
        let until = now + RETRY_AFTER;
        let held = Held { reason: reason(cause), until: Some(until), inputs: inputs(target) };
        self.decisions.push(Decision::Held(held.into()));
        self.commit(id, now, log);
        self.end_turn(id, until);
    }
}
