//! Who scales a workload that has a ScalingPolicy: the rules of going active, and of the way back.
//! There is no I/O here.
//!
//! The connector refuses every command while another autoscaler is at work, so there are never two.
//! That there is never none rests on the order below: evenkeel is active before the other is parked,
//! and the other is restored before evenkeel is not.

use crate::bus::Brief;
use crate::core::record::Code;

/// Why a policy is not doing what it asks for. Each is the `reason` of a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Invalid,
    /// Its name or its workload is another's.
    Conflict,
    Forbidden,
    /// There is an autoscaler that cannot be parked.
    OtherAutoscaler,
    Yielded,
    NoWriter,
    /// A step has been taken, and has not had its effect yet.
    Pending,
    /// The API server refused or failed for another cause than permissions.
    ApiError,
    NoWorkload,
    /// No connector reports a pool's nodes.
    NoNodes,
    NoData,
    Paused,
}

impl Reason {
    /// Whether only a person can end it.
    pub(super) fn is_stalled(self) -> bool {
        matches!(
            self,
            Self::Invalid | Self::Conflict | Self::Forbidden | Self::OtherAutoscaler | Self::Yielded
        )
    }

    /// Whether it leaves a workload unscaled that nobody meant to be.
    pub(super) fn is_outage(self) -> bool {
        matches!(
            self,
            Self::Forbidden
                | Self::NoWriter
                | Self::Pending
                | Self::ApiError
                | Self::NoWorkload
                | Self::NoData
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Obstacle {
    pub reason: Reason,
    pub message: String,
}

impl Obstacle {
    pub(super) fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// What the writer's last decision says against its being able to scale.
    pub(super) fn in_decision(brief: &Brief) -> Option<Self> {
        let reason = match brief.hold {
            Some(Code::Paused) => Reason::Paused,
            Some(Code::Missing) => Reason::NoWorkload,
            Some(Code::NoData | Code::NoCount | Code::Disconnected | Code::SetAside) => Reason::NoData,
            _ if brief.masked == Some(Code::NoData) => Reason::NoData,
            None if brief.desired.is_none() => Reason::NoData,
            _ => return None,
        };
        Some(Self::new(reason, &brief.why))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Situation {
    /// The policy's mode is not `shadow`, and the name is its own.
    pub wants_to_scale: bool,
    /// Another autoscaler is at work.
    pub has_rival: bool,
    pub has_parked: bool,
    /// It has parked an autoscaler for this very generation of the policy.
    pub took_over_before: bool,
    pub obstacle: Option<Reason>,
    /// An outage has lasted for `hand_back_after`.
    pub is_overdue: bool,
    /// The writer has the policy, in the mode that it asks for.
    pub is_active: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Restore what is parked, and then go into shadow mode.
    Shadow,
    /// The same, and stay so until the policy changes or the other autoscaler has gone.
    Yield,
    /// Be active.
    Scale,
    /// Be active, and park the others.
    Park,
}

pub(super) fn next(situation: Situation) -> Step {
    let Situation {
        wants_to_scale,
        has_rival,
        has_parked,
        took_over_before,
        obstacle,
        is_overdue,
        is_active,
    } = situation;
    match (has_rival, obstacle) {
        _ if !wants_to_scale => Step::Shadow,
        (true, _) if took_over_before => Step::Yield,
        (true, Some(_)) | (false, Some(Reason::Forbidden)) => Step::Shadow,
        (true, None) if is_active => Step::Park,
        (false, Some(_)) if has_parked && is_overdue => Step::Shadow,
        (true, None) | (false, _) => Step::Scale,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_parked_or_left_parked_unless_evenkeel_scales() {
        let obstacles = [None, Some(Reason::Forbidden), Some(Reason::NoWriter), Some(Reason::NoData)];
        for (bits, obstacle) in itertools::iproduct!(0..64, obstacles) {
            let [wants_to_scale, has_rival, has_parked, took_over_before, is_overdue, is_active] =
                std::array::from_fn(|bit| bits >> bit & 1 == 1);
            let situation = Situation {
                wants_to_scale,
                has_rival,
                has_parked,
                took_over_before,
                obstacle,
                is_overdue,
                is_active,
            };
            let step = next(situation);
            let is_able = wants_to_scale && is_active && obstacle.is_none();
            assert_eq!(step == Step::Park, is_able && has_rival && !took_over_before, "{situation:?}");
            let must_restore = !wants_to_scale || has_parked && obstacle.is_some() && is_overdue;
            assert!(!must_restore || matches!(step, Step::Shadow | Step::Yield), "{situation:?}");
            // With nobody to hand over to, even a blind policy keeps its bounds.
            let is_alone = wants_to_scale && !has_rival && !has_parked && obstacle != Some(Reason::Forbidden);
            assert!(!is_alone || step == Step::Scale, "{situation:?}");
        }
    }
}
