//! What has been ordered for a target and what came of it: `desired`, commands, cooldowns and
//! backoff. Services and node groups share all of this.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::debounce::Debounce;
use crate::core::input::{PlatformReport, ReportStatus};
use crate::core::policy::Pacing;
use crate::core::record::{Code, Cooldown, Decision, Direction};
use crate::core::time::{Span, Timestamp};

/// Commands that can still be answered. An answer to an older one could not change `desired`.
const REMEMBERED_COMMANDS: usize = 8;
const FIRST_RETRY: Span = Span::seconds(5);
const LONGEST_RETRY: Span = Span::minutes(1);
const LONGEST_ERROR: usize = 300;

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
    superseded: bool,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scaling {
    /// The last command that stands, or else `base`.
    ordered: Option<u32>,
    /// What `desired` goes back to if every remembered command fails.
    base: Option<u32>,
    observed_at: Option<Timestamp>,
    /// When `desired` last gave way to the live tasks. A count from before then is out of date.
    #[serde(default)]
    followed_at: Timestamp,
    generation: u64,
    hold: Option<Code>,
    shadowed: Option<u32>,
    backoff: Option<Backoff>,
    cooldowns: Vec<Cooldown>,
    debounce: Debounce,
    sent: Vec<Sent>,
}

impl Scaling {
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

    /// The count of the last shadow command, while it is still wanted.
    pub fn shadowed(&self) -> Option<u32> {
        self.shadowed
    }

    pub fn backoff(&self) -> Option<Backoff> {
        self.backoff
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
            | Decision::Demand(_)
            | Decision::Surveyed(_)
            | Decision::Resting { .. }
            | Decision::EvaluatorFailed { .. } => {}
            Decision::Held(held) => {
                self.hold = Some(held.reason.code);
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
                    });
                }
            }
        }
    }

    fn remember(&mut self, command: Sent) {
        // Silence is success, so only failures in a row lengthen the wait.
        if self.sent.last().is_some_and(|last| last.status != CommandStatus::Failed) {
            self.backoff.take_if(|backoff| backoff.until <= command.time);
        }
        if self.sent.len() == REMEMBERED_COMMANDS {
            let oldest = self.sent.remove(0);
            self.base = if oldest.stands() { Some(oldest.to) } else { self.base };
        }
        self.sent.reserve_exact(1);
        self.sent.push(command);
        self.settle();
    }

    /// Takes in an `applied` or `failed`, and returns the command if that changed its status.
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
        let status = if report.status == ReportStatus::Failed {
            CommandStatus::Failed
        } else {
            CommandStatus::Applied
        };
        // A failure is final; it may follow `applied`, as when a cloud runs out of stock.
        if command.status == status || command.status == CommandStatus::Failed {
            return None;
        }
        (command.status, command.answered_at) = (status, Some(time));
        command.error = report.error.as_ref().map(|error| error.chars().take(LONGEST_ERROR).collect());
        let command = command.clone();
        if status == CommandStatus::Failed {
            self.cut_cooldowns(now, |cooldown| cooldown.generation == command.generation);
            let earlier = self.backoff.filter(|backoff| backoff.direction == command.direction);
            let failures = earlier.map_or(0, |backoff| backoff.failures);
            let wait = Backoff::wait_after(failures + 1);
            self.backoff =
                Some(Backoff { direction: command.direction, failures: failures + 1, until: now + wait });
            self.settle();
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
        self.settle();
        answered
    }

    /// Sets `desired` whatever was commanded before.
    pub(super) fn start_from(&mut self, count: Option<u32>) {
        self.sent.iter_mut().for_each(|sent| sent.superseded = true);
        (self.base, self.ordered) = (count, count);
    }

    pub(super) fn desired_moved(&mut self, from: u32, to: u32, now: Timestamp) {
        self.debounce.desired_moved(from, to, now);
    }

    pub(super) fn restart_debounce(&mut self) {
        self.debounce = Debounce::default();
    }

    /// Follows a change of policy. `None` is no policy.
    pub(super) fn repace(&mut self, before: Option<Pacing>, after: Option<Pacing>, now: Timestamp) {
        let mode_changed = before.map(|pacing| pacing.mode) != after.map(|pacing| pacing.mode);
        if mode_changed {
            self.cut_cooldowns(now, |_| true);
            self.shadowed = None;
        }
        // Without a debounce the wanted count is not logged, so the window would go stale.
        if mode_changed || !after.is_some_and(|pacing| pacing.debounces()) {
            self.restart_debounce();
        }
        self.hold = after.and(self.hold);
    }

    /// Makes cooldowns due now. The next decision logs their end.
    fn cut_cooldowns(&mut self, now: Timestamp, which: impl Fn(&Cooldown) -> bool) {
        for cooldown in self.cooldowns.iter_mut().filter(|cooldown| which(cooldown)) {
            cooldown.ends_at = cooldown.ends_at.min(now);
        }
    }

    fn settle(&mut self) {
        self.ordered = self.sent.iter().rfind(|sent| sent.stands()).map(|sent| sent.to).or(self.base);
    }
}
