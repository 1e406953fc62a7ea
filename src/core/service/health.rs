//! Whether the platform and the tasks are well enough for `steady`, and for a scale-in.

use super::assessment::Assessment;
use crate::core::policy::{Check, ServicePolicy};
use crate::core::record::Code;
use crate::core::state::Target;
use crate::core::time::{Span, Timestamp};

/// From one unready task in this many, a fall in load may be the outage's doing.
const UNREADY_ONE_IN: u32 = 3;
/// A start may take this many times as long as usual before it is late.
const STARTUP_MARGIN: f64 = 1.5;
/// A woken task that is starting, with no start-up time known, gets this many times `timeout`.
const TIMEOUTS_TO_WAKE: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Health {
    /// So many tasks are unready that the load cannot be trusted to be low.
    pub has_outage: bool,
    /// It was woken from zero, and its first task may yet be ready.
    pub is_waking: bool,
    is_stalled: bool,
    pub is_disconnected: bool,
    /// When one of these could change with no new input.
    pub valid_until: Timestamp,
}

impl Health {
    pub(crate) fn of(target: &Target, policy: &ServicePolicy, now: Timestamp) -> Self {
        let (tasks, outcomes) = (&target.service.tasks, &target.service.outcomes);
        let wakes_by = outcomes.woken_at.map(|at| at + time_to_wake(target, policy));
        let shortage = outcomes.shortage.filter(|_| target.reports_tasks());
        let stalls_at = shortage.map(|shortage| shortage.since + time_to_start(target, policy));
        let silent_at = target.scaling.platform.silent_at();
        let deadlines = [wakes_by, stalls_at, silent_at].into_iter().flatten();
        let (unready, running) = (tasks.unready(), tasks.counts().running);
        Self {
            // An empty queue is empty whatever its workers' state.
            has_outage: unready > 0
                && unready * UNREADY_ONE_IN >= unready + running
                && !policy.has_backlog()
                && policy.checks.iter().any(Check::measures_load),
            is_waking: wakes_by.is_some_and(|by| now < by),
            is_stalled: stalls_at.is_some_and(|at| now >= at),
            is_disconnected: silent_at.is_some_and(|at| now >= at),
            valid_until: deadlines.filter(|at| *at > now).min().unwrap_or(Timestamp::NEVER),
        }
    }

    /// Why the service is not steady whatever its checks say, the worst first.
    pub(crate) fn trouble(&self) -> Option<Code> {
        let troubles = [
            (self.is_disconnected, Code::Disconnected),
            (self.is_stalled, Code::Stalled),
            (self.has_outage, Code::Unready),
        ];
        troubles.into_iter().find_map(|(holds, code)| holds.then_some(code))
    }
}

fn times(span: Span, factor: f64) -> Span {
    Span::from_secs_f64(span.secs_f64() * factor)
}

/// The default `timeout` makes way for tasks so slow that none could ever be in time.
fn time_to_start(target: &Target, policy: &ServicePolicy) -> Span {
    let slow = target.service.startup().map(|startup| times(startup, STARTUP_MARGIN));
    policy.timeout.unwrap_or(policy.timeout().max(slow.unwrap_or_default()))
}

fn time_to_wake(target: &Target, policy: &ServicePolicy) -> Span {
    let usual = target.service.startup().map(|startup| times(startup, STARTUP_MARGIN));
    let is_starting = target.counts().starting > 0;
    match usual {
        _ if !target.reports_tasks() => usual.unwrap_or_default(),
        // Requests may have given up on it, but items in a queue would still be there.
        _ if policy.has_backlog() => usual.filter(|_| is_starting).unwrap_or_default(),
        Some(usual) => usual.max(policy.timeout()),
        None if is_starting => times(policy.timeout(), TIMEOUTS_TO_WAKE),
        None => policy.timeout(),
    }
}

impl Assessment<'_> {
    /// Words for [`Code::Stalled`].
    pub(super) fn describe_stall(&self) -> String {
        let (service, desired) = (&self.target.service, self.gate.desired);
        let (counts, unready) = (service.tasks.counts(), service.tasks.unready());
        let since = service.outcomes.shortage.map(|shortage| shortage.since.whole_seconds());
        let kinds = [
            (counts.pending, "pending"),
            (counts.starting - unready, "starting"),
            (unready, "unready"),
            (desired.saturating_sub(counts.live()), "not created"),
        ];
        let rest: Vec<String> = kinds
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, kind)| format!("{count} {kind}"))
            .collect();
        format!(
            "only {} of {desired} tasks are running ({}), and some have been lacking since {}",
            counts.running,
            rest.join(", "),
            since.unwrap_or_default()
        )
    }
}
