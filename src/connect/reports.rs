//! What a connector says of one target between commands: its count, or why it cannot be scaled.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::commands::{Missing, Platform};
use super::event::Event;
use super::link::{Link, Resync};
use super::now;
use super::retry::Backoff;
use crate::core::name::Name;
use crate::core::time::Span;

/// The longest that a count goes unreported. evenkeel calls a connector dead after twice this.
const HEARTBEAT: Duration = Duration::from_secs(5 * 60);
/// Every target reads its own count, so those retries come more slowly than others.
const READ_BACKOFF_FACTOR: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reported {
    /// Nothing that evenkeel can be trusted to know.
    Nothing,
    Count(u32),
    Missing,
    /// A command was answered `blocked`. The next count that is reported makes evenkeel retry.
    Blocked,
}

pub(super) struct Reporter<'a, P> {
    link: &'a Link,
    platform: &'a P,
    target: &'a Name,
    reported: Reported,
    /// Why it must be reported even if it has not changed.
    due: Option<Resync>,
    heartbeat_at: Instant,
    backoff: Backoff,
}

impl<'a, P: Platform> Reporter<'a, P> {
    pub(super) fn new(link: &'a Link, platform: &'a P, target: &'a Name) -> Self {
        Self {
            link,
            platform,
            target,
            reported: Reported::Nothing,
            due: None,
            heartbeat_at: Instant::now() + link.resync_every.min(HEARTBEAT),
            backoff: Backoff::new(),
        }
    }

    pub(super) fn topic(&self) -> String {
        format!("the count of {}", self.target)
    }

    pub(super) fn count(&self) -> Option<u32> {
        if let Reported::Count(count) = self.reported { Some(count) } else { None }
    }

    pub(super) fn command_answered(&mut self, is_blocked: bool) {
        self.reported = if is_blocked { Reported::Blocked } else { Reported::Nothing };
        self.due = None;
    }

    /// A routine resync needs no report of its own, as the heartbeat is at least as frequent.
    pub(super) fn resync(&mut self, why: Resync) {
        if why == Resync::AfterLoss {
            self.due = Some(why);
        }
    }

    /// Publishes what has changed, and says when to look again. `known` is the count where a command
    /// has just shown it, and `handled` the last generation that was.
    pub(super) async fn update(&mut self, known: Option<u32>, handled: u64) -> Instant {
        let every = self.link.resync_every.min(HEARTBEAT);
        if Instant::now() >= self.heartbeat_at {
            if self.reported != Reported::Nothing {
                self.due.get_or_insert(Resync::Routine);
            }
            self.heartbeat_at = Instant::now() + every;
        }
        let pause = match self.look(known).await {
            Ok(found) => {
                self.link.health.note(&self.topic(), Ok(()));
                if let Some((reported, report)) =
                    found.filter(|(found, _)| *found != self.reported || self.due.is_some())
                {
                    self.publish(report, handled, every).await;
                    self.reported = reported;
                }
                self.backoff.reset();
                self.platform.poll_every(self.target)
            }
            Err(error) => {
                self.link.health.note(&self.topic(), Err::<(), _>(error));
                Some(self.backoff.next_delay() * READ_BACKOFF_FACTOR)
            }
        };
        pause.map_or(self.heartbeat_at, |pause| self.heartbeat_at.min(Instant::now() + pause))
    }

    async fn look(&self, known: Option<u32>) -> anyhow::Result<Option<(Reported, Value)>> {
        let observed = |count| (Reported::Count(count), json!({"status": "observed", "count": count}));
        let remembered = self.platform.remembered(self.target).map(|setting| Reported::Count(setting.count));
        if known.is_some() || remembered == Some(self.reported) && self.due.is_none() {
            return Ok(known.map(observed));
        }
        if self.reported == Reported::Blocked
            && let Some(cause) = self.platform.obstacle(self.target).await?
        {
            let count = self.platform.remembered(self.target).map(|setting| setting.count);
            return Ok(Some((
                Reported::Blocked,
                json!({"status": "blocked", "error": cause, "count": count}),
            )));
        }
        match self.platform.read(self.target).await {
            Ok(setting) => Ok(setting.map(|setting| observed(setting.count))),
            Err(error) => {
                let Missing(cause) = error.downcast()?;
                Ok(Some((Reported::Missing, json!({"status": "missing", "error": cause}))))
            }
        }
    }

    async fn publish(&mut self, mut report: Value, handled: u64, every: Duration) {
        // A report with `generation` is ignored while a later command is unanswered. The routine
        // one goes without, so that a command which NATS lost is not awaited for ever.
        let key = if self.due.take() == Some(Resync::Routine) { "handled" } else { "generation" };
        report[key] = json!(handled);
        // Nothing is reported while a command is carried out.
        report["every"] = json!(Span::from(every + self.platform.slowest_write(self.target)));
        if let Some(workload) = self.platform.workload(self.target) {
            report["workload"] = json!(workload);
        }
        self.link.publish([Event::new("scaling", self.target, report, now())]).await;
        self.heartbeat_at = Instant::now() + every;
    }
}
