//! The decider for services and queue workers: checks give a wanted count, and rules turn that
//! into a command or a hold. Everything here reads the state and changes nothing.

mod assessment;
mod average;
mod checks;
mod forecast;
mod health;
mod idle;
mod latency;
mod queue;
mod rate;
mod removal;
mod rules;
mod steps;
mod vote;
mod words;

use self::assessment::Assessment;
use super::pacing::{self, Verdict};
use super::pool::Claim;
use super::record::{Decision, Direction, Explanation, Held, Reason};
use super::state::{Pause, State, Target};
use super::time::Timestamp;

/// What a decision needs from outside its target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Context<'a> {
    pub now: Timestamp,
    pub pause: Option<Pause<'a>>,
    /// When an override or a pause next begins or ends.
    pub overrides_change_at: Timestamp,
    /// Nobody will read a hold's words or its checks' working.
    pub brief_holds: bool,
}

impl<'a> Context<'a> {
    pub(crate) fn new(state: &'a State, target: &'a Target, now: Timestamp) -> Self {
        Self {
            now,
            pause: state.pause_on(target, now),
            overrides_change_at: state.overrides_change_at(target, now),
            brief_holds: false,
        }
    }
}

/// Adds its decisions for a target, and returns the next deadline; or `None`, to be
/// called again once those decisions are applied.
pub(crate) type Step = fn(&Target, &Context<'_>, &mut Vec<Decision>) -> Option<Timestamp>;

/// Logs the wanted count, and acts on nothing.
pub(crate) fn observe(target: &Target, context: &Context<'_>, out: &mut Vec<Decision>) -> Option<Timestamp> {
    let Some(assessment) = Assessment::of(target, context, None) else { return Some(Timestamp::NEVER) };
    out.extend(assessment.idleness().into_iter().chain(assessment.news()));
    Some(assessment.valid_until)
}

pub(crate) fn decide(target: &Target, context: &Context<'_>, out: &mut Vec<Decision>) -> Option<Timestamp> {
    let now = context.now;
    let next_cooldown = pacing::end_cooldowns(&target.scaling, now, out);
    let Some(assessment) = Assessment::of(target, context, None) else { return Some(next_cooldown) };

    let follows_at = target.scaling.follows_live_at(assessment.policy.timeout());
    if follows_at <= now {
        out.push(Decision::Followed { count: target.counts().live() });
        return None;
    }
    if let Some(news) = assessment.idleness().or_else(|| assessment.news()) {
        out.push(news);
        return None;
    }
    match assessment.verdict() {
        Verdict::Command(next, _) => {
            let Explanation { reason, inputs, .. } = explain(target, context)?;
            let gate = assessment.gate;
            let remove = match Direction::between(gate.desired, next.to) {
                Some(Direction::Down) => removal::choose(&target.service.tasks, gate.desired, next.to),
                _ => Vec::new(),
            };
            gate.command(&target.name, next, remove, reason, inputs, out);
            None
        }
        Verdict::Hold(hold) => {
            if target.scaling.is_new_hold(hold.code, assessment.masked(hold.code)) {
                let (reason, inputs) = match context.brief_holds {
                    true => (
                        Reason { code: hold.code, text: String::new() },
                        assessment.inputs(hold.code, Vec::new()),
                    ),
                    false => explain(target, context).map(|full| (full.reason, full.inputs))?,
                };
                let until = assessment.gate.ends(Verdict::Hold(hold), assessment.wanted);
                out.push(Decision::Held(Held { reason, until, inputs }.into()));
            }
            Some(assessment.valid_until.min(hold.until).min(next_cooldown).min(follows_at))
        }
    }
}

/// What a service asks of its pool's budget.
pub(crate) fn claim(target: &Target, context: &Context<'_>) -> Option<Claim> {
    let Assessment { bounds, asked, pause, lacks_data, health, .. } = Assessment::of(target, context, None)?;
    let kept = bounds.clamp(target.desired()?);
    Claim::new(
        target,
        if pause.is_some() { kept } else { bounds.clamp(asked) },
        bounds,
        pause.is_some() || lacks_data || health.has_outage || health.is_disconnected,
    )
}

/// The verdict with its words and inputs. Most decisions log nothing, so this is a second pass.
pub(crate) fn explain(target: &Target, context: &Context<'_>) -> Option<Explanation> {
    let mut checks = Vec::new();
    let assessment = Assessment::of(target, context, Some(&mut checks))?;
    let verdict = assessment.verdict();
    let reason = assessment.reason(verdict, &checks);
    Some(Explanation {
        target: target.name.clone(),
        time: context.now,
        reason,
        to: verdict.to(),
        until: assessment.gate.ends(verdict, assessment.wanted),
        inputs: assessment.inputs(verdict.code(), checks),
    })
}
