//! What has been ordered for a target and what came of it: `desired`, commands, cooldowns and
//! backoff. Services and node groups share all of this.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::debounce::Debounce;
use super::flips::Flips;
use super::platform::Platform;
use crate::core::input::{PlatformReport, ReportStatus};
use crate::core::name::Name;
use crate::core::policy::Pacing;
use crate::core::record::{Code, Cooldown, Decision, Direction, Reason};
use crate::core::time::{Span, Timestamp};

/// Commands that can still be answered. An answer to an older one could not change `desired`.
const REMEMBERED_COMMANDS: usize = 8;
const FIRST_RETRY: Span = Span::seconds(5);
const LONGEST_RETRY: Span = Span::minutes(1);
/// `desired` gives way to the live tasks at most this often, however short `timeout` is. Each time
/// can bring a command that the platform has already ignored once.
const BETWEEN_FOLLOWS: Span = Span::seconds(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandStatus {
    /// Not answered.
    Sent,
    Applied,
    Failed,
    /// The platform handled it, and reported its count in place of an answer.
    Observed,
}

impl CommandStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Sent => "sent",
            Self::Applied => "applied",
            Self::Failed => "failed",
            Self::Observed => "observed",
        }
    }
}

/// A published command and its fate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub id: Uuid,
    pub generation: u64,
    pub direction: Direction,
    pub from: u32,
    pub to: u32,
    pub time: Timestamp,
    pub status: CommandStatus,
    pub answered_at: Option<Timestamp>,
    pub error: Option<String>,
    /// A later `observed` count has taken its place as `desired`.
    pub(crate) superseded: bool,
    /// The name that it went out under, where the target has since been renamed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sent_as: Option<Name>,
}

impl Sent {
    fn stands(&self) -> bool {
        !self.superseded && self.status != CommandStatus::Failed
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backoff {
    pub direction: Direction,
    pub failures: u32,
    pub until: Timestamp,
}

impl Backoff {
    /// The wait after this many failures in a row.
    pub fn wait_after(failures: u32) -> Span {
        Span::from_micros(FIRST_RETRY.micros() << (failures.clamp(1, 8) - 1)).min(LONGEST_RETRY)
    }
}

/// A hold with the code [`Code::SetAside`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SetAside {
    pub reason: Reason,
    pub until: Timestamp,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ScalingState {
    /// The last command that stands, or else `base`.
    pub(crate) ordered: Option<u32>,
    /// What `desired` goes back to if every remembered command fails.
    pub(crate) base: Option<u32>,
    pub(crate) observed_at: Option<Timestamp>,
    /// When `desired` last gave way to the live tasks. A count from before then is out of date.
    pub(crate) followed_at: Timestamp,
    pub(crate) generation: u64,
    /// The last generation of a target of this name that was deleted. Nobody awaits its answer.
    pub(crate) abandoned_generation: u64,
    pub(crate) hold: Option<Code>,
    /// The trouble that `hold` outranks.
    pub(crate) masked: Option<Code>,
    pub(crate) flips: Flips,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) set_aside: Option<Box<SetAside>>,
    pub(crate) shadowed: Option<u32>,
    pub(crate) backoff: Option<Backoff>,
    pub(crate) cooldowns: Vec<Cooldown>,
    pub(crate) debounce: Debounce,
    pub(crate) sent: Vec<Sent>,
    pub platform: Platform,
    /// The live tasks or nodes can stand for `desired`.
    pub(crate) counted: bool,
    /// Input was lost, so single events prove no count until there is an inventory.
    pub lost_input: bool,
    /// Since when more tasks or nodes than `desired` have been live, outside a rollout.
    pub(crate) excess_since: Option<Timestamp>,
}

impl ScalingState {
    /// `desired`, once there has been a command or an `observed` count.
    pub fn ordered(&self) -> Option<u32> {
        self.ordered
    }

    pub fn observed_at(&self) -> Option<Timestamp> {
        self.observed_at
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The code of the last hold, unless a command has come since.
    pub fn hold(&self) -> Option<Code> {
        self.hold
    }

    pub(crate) fn set_aside(&self, now: Timestamp) -> Option<&SetAside> {
        self.set_aside.as_deref().filter(|held| now < held.until)
    }

    /// Whether a hold differs from the last that was logged.
    pub fn is_new_hold(&self, code: Code, masked: Option<Code>) -> bool {
        (self.hold, self.masked) != (Some(code), masked)
    }

    /// From when a new hold may be logged. The first after a command always may.
    pub(crate) fn may_hold_at(&self, code: Code) -> Timestamp {
        if self.hold.is_none() || self.shadowed.is_some() {
            Timestamp::EPOCH
        } else {
            self.flips.allows_at(code)
        }
    }

    /// The time of the last command, until the platform answers it or reports its count.
    pub fn unanswered_since(&self) -> Option<Timestamp> {
        let is_open = |sent: &&Sent| sent.answered_at.is_none() && self.observed_at <= Some(sent.time);
        self.sent
            .last()
            .filter(|sent| sent.generation > self.abandoned_generation)
            .filter(is_open)
            .map(|sent| sent.time)
    }

    /// The count of the last shadow command, while it is still wanted.
    pub fn shadowed(&self) -> Option<u32> {
        self.shadowed
    }

    pub fn backoff(&self) -> Option<Backoff> {
        self.backoff
    }

    /// Whether the last command went the way from `desired` to `wanted`, and the platform refused it.
    pub(crate) fn was_refused(&self, desired: u32, wanted: u32) -> bool {
        let last =
            self.sent.last().filter(|last| self.backoff.is_some() && last.status == CommandStatus::Failed);
        last.is_some_and(|last| Some(last.direction) == Direction::between(desired, wanted))
    }

    /// Those that have started and whose end is not yet logged.
    pub fn cooldowns(&self) -> &[Cooldown] {
        &self.cooldowns
    }

    pub fn debounce(&self) -> &Debounce {
        &self.debounce
    }

    /// The last few published commands, oldest first.
    pub fn sent(&self) -> &[Sent] {
        &self.sent
    }

    /// When `desired` gives way to the live tasks. A platform that reports its count knows better.
    pub fn follows_live_at(&self, timeout: Span) -> Timestamp {
        let since = self.excess_since.filter(|_| self.observed_at.is_none());
        since.map_or(Timestamp::NEVER, |since| (since + timeout).max(self.followed_at + BETWEEN_FOLLOWS))
    }

    pub(super) fn note_excess(&mut self, is_in_excess: bool, now: Timestamp) {
        self.excess_since = is_in_excess.then(|| self.excess_since.unwrap_or(now));
    }

    /// An event has given the state of a task or node.
    pub(super) fn note_event(&mut self) {
        self.counted |= !self.lost_input;
    }

    /// A whole inventory has listed the tasks or nodes.
    pub(super) fn note_inventory(&mut self) {
        (self.counted, self.lost_input) = (true, false);
    }

    pub(super) fn lose_input(&mut self) {
        (self.lost_input, self.counted, self.excess_since) = (true, false, None);
        self.start_from(None);
        self.restart_debounce();
    }

    pub(super) fn apply(&mut self, decision: &Decision, time: Timestamp, pacing: impl FnOnce() -> Pacing) {
        match decision {
            Decision::Wanted(wanted) => self.debounce.record(*wanted, time, &pacing()),
            Decision::Followed { count } => {
                self.followed_at = time;
                self.start_from(Some(*count));
            }
            Decision::CooldownStarted(cooldown) => self.cooldowns.push(*cooldown),
            Decision::CooldownEnded(ended) => {
                self.cooldowns
                    .retain(|open| (open.generation, open.direction) != (ended.generation, ended.direction));
            }
            Decision::Budget { .. }
            | Decision::Idle { .. }
            | Decision::Demand(_)
            | Decision::Surveyed(_)
            | Decision::Replacing(_)
            | Decision::Waiting { .. }
            | Decision::Resting { .. }
            | Decision::EvaluatorFailed { .. } => {}
            Decision::Held(held) => {
                (self.hold, self.masked) = (Some(held.reason.code), held.inputs.masked);
                self.flips.record(held.reason.code, time);
                let until = held.until.filter(|_| held.reason.code == Code::SetAside);
                self.set_aside = until.map(|until| SetAside { reason: held.reason.clone(), until }.into());
                if held.inputs.wanted == held.inputs.desired {
                    self.shadowed = None;
                }
            }
            Decision::Commanded(commanded) => {
                let command = &commanded.command;
                (self.generation, self.hold) = (command.generation, None);
                self.shadowed = commanded.shadow.then_some(command.to);
                if !commanded.shadow {
                    self.remember(Sent {
                        id: command.id,
                        generation: command.generation,
                        direction: command.direction,
                        from: command.from,
                        to: command.to,
                        time,
                        status: CommandStatus::Sent,
                        answered_at: None,
                        error: None,
                        superseded: false,
                        sent_as: None,
                    });
                }
            }
        }
    }

    fn remember(&mut self, command: Sent) {
        // An unanswered command counts as applied, so only failures in a row lengthen the backoff.
        if self.sent.last().is_some_and(|last| last.status != CommandStatus::Failed) {
            self.backoff.take_if(|backoff| backoff.until <= command.time);
        }
        if self.sent.len() == REMEMBERED_COMMANDS {
            let oldest = self.sent.remove(0);
            self.base = if oldest.stands() { Some(oldest.to) } else { self.base };
        }
        self.sent.reserve_exact(1);
        self.sent.push(command);
        self.update_ordered();
    }

    /// Takes in an answer to a command, and returns the command if that changed its status.
    pub(super) fn answer(
        &mut self,
        report: &PlatformReport,
        time: Timestamp,
        now: Timestamp,
    ) -> Option<Sent> {
        let id = report.command.as_ref().map(|id| Uuid::try_parse(id).unwrap_or_default());
        let is_meant =
            |sent: &&mut Sent| id.map_or(Some(sent.generation) == report.generation, |id| id == sent.id);
        let command = self.sent.iter_mut().find(is_meant)?;
        let status = match report.status {
            ReportStatus::Applied | ReportStatus::Observed => CommandStatus::Applied,
            ReportStatus::Failed => CommandStatus::Failed,
            // Only an id names a command here: a generation says what has been handled.
            ReportStatus::Missing | ReportStatus::Blocked => id.map(|_| CommandStatus::Failed)?,
        };
        // A failure is final; it may follow `applied`, as when a cloud runs out of stock.
        if command.status == status || command.status == CommandStatus::Failed {
            return None;
        }
        (command.status, command.answered_at) = (status, Some(time));
        command.error = report.short_error();
        let command = command.clone();
        if status == CommandStatus::Failed {
            self.cut_cooldowns(now, |cooldown| cooldown.generation == command.generation);
            self.update_ordered();
        }
        // What is missing or blocked is tried again as soon as it no longer is.
        if report.status == ReportStatus::Failed {
            let earlier = self.backoff.filter(|backoff| backoff.direction == command.direction);
            let failures = earlier.map_or(0, |backoff| backoff.failures);
            let wait = Backoff::wait_after(failures + 1);
            self.backoff =
                Some(Backoff { direction: command.direction, failures: failures + 1, until: now + wait });
        }
        Some(command)
    }

    /// Takes in the count that the platform was set to at `time`. Returns the commands that this
    /// answers. `is_dated` says that the report gave that time itself.
    pub(super) fn observe(
        &mut self,
        count: u32,
        handled: Option<u64>,
        time: Timestamp,
        is_dated: bool,
    ) -> Vec<Sent> {
        let was_open =
            |sent: &Sent| !sent.superseded && sent.answered_at.is_none_or(|answered| answered >= time);
        let is_behind =
            |handled: u64| self.sent.iter().any(|sent| sent.generation > handled && was_open(sent));
        if Some(time) < self.observed_at || time < self.followed_at || handled.is_some_and(is_behind) {
            return Vec::new();
        }
        (self.base, self.observed_at) = (Some(count), Some(time));
        let mut answered = Vec::new();
        for sent in &mut self.sent {
            let was_handled = Some(sent.generation) <= handled;
            // A dated report of a command's own instant may be what caused the command.
            sent.superseded |= was_handled || sent.time < time || sent.time == time && !is_dated;
            if was_handled && sent.status == CommandStatus::Sent {
                (sent.status, sent.answered_at) = (CommandStatus::Observed, Some(time));
                answered.push(sent.clone());
            }
        }
        self.update_ordered();
        answered
    }

    /// Sets `desired` whatever was commanded before.
    fn start_from(&mut self, count: Option<u32>) {
        self.sent.iter_mut().for_each(|sent| sent.superseded = true);
        (self.base, self.ordered) = (count, count);
    }

    pub(super) fn desired_moved(&mut self, from: u32, to: u32, now: Timestamp) {
        self.debounce.desired_moved(from, to, now);
    }

    fn restart_debounce(&mut self) {
        self.debounce = Debounce::default();
    }

    /// Follows a change of policy. `None` is no policy.
    pub(super) fn change_pacing(&mut self, before: Option<Pacing>, after: Option<Pacing>, now: Timestamp) {
        let mode_changed = before.map(|pacing| pacing.mode) != after.map(|pacing| pacing.mode);
        if mode_changed {
            self.cut_cooldowns(now, |_| true);
            self.shadowed = None;
        }
        // Without a debounce the wanted count is not logged, so the window would go stale.
        if mode_changed || !after.is_some_and(|pacing| pacing.debounces()) {
            self.restart_debounce();
        }
        (self.hold, self.set_aside) = (after.and(self.hold), None);
    }

    /// Makes cooldowns due now. The next decision logs their end.
    fn cut_cooldowns(&mut self, now: Timestamp, which: impl Fn(&Cooldown) -> bool) {
        for cooldown in self.cooldowns.iter_mut().filter(|cooldown| which(cooldown)) {
            cooldown.ends_at = cooldown.ends_at.min(now);
        }
    }

    fn update_ordered(&mut self) {
        self.ordered = self.sent.iter().rfind(|sent| sent.stands()).map(|sent| sent.to).or(self.base);
    }
}
