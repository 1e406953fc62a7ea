//! Reads commands, has a [`Platform`] carry them out, answers, and reports `observed`.
//!
//! Each target has a task of its own with a mailbox of one command, the newest. So targets proceed
//! side by side, each in order, and a report never crosses a write.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::sleep_until;

use super::event::Event;
use super::link::Link;
use super::reports::Reporter;
use super::retry::Backoff;
use super::rules::{self, Verdict};
use super::{now, one_line};
use crate::core::name::Name;
use crate::core::record::{Command, Direction};
use crate::core::time::Span;

/// Writes tried for one command while others keep changing the same object.
const ATTEMPTS: usize = 8;
/// Targets whose history is looked up at once, as all are at a start.
const RECALLS: usize = 32;
/// How long after a scale-out a failure to launch is still put down to it.
const LAUNCHES_WITHIN: Span = Span::minutes(15);
const HEARTBEAT: Duration = Duration::from_secs(5);

/// The count that a platform is set to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Setting {
    pub count: u32,
    /// What makes a write fail if the count has changed since.
    pub version: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Written {
    Done,
    /// The setting changed after it was read.
    Conflict,
}

/// The error of a [`Platform`] for a target whose workload does not exist.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Missing(pub String);

/// The error of [`Platform::write`] while no count can be set, until its [`Platform::obstacle`] has gone.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Blocked(pub String);

type Mail = Option<Arc<Command>>;

/// A command that the rules allow.
pub(crate) struct Order<'a> {
    pub command: &'a Command,
    pub setting: Option<&'a Setting>,
    mail: &'a watch::Receiver<Mail>,
}

impl Order<'_> {
    /// Ends once a later command wants more, so that a slow scale-in can give way.
    pub(crate) async fn overtaken(&self) {
        let wants_more = |later: &Arc<Command>| {
            later.generation > self.command.generation && later.direction == Direction::Up
        };
        if self.mail.clone().wait_for(|mail| mail.as_ref().is_some_and(wants_more)).await.is_err() {
            // The target has been opted out, which leaves the work in hand to be finished.
            std::future::pending::<()>().await;
        }
    }
}

pub(crate) trait Platform: Send + Sync + 'static {
    /// Whether the target was opted in.
    fn owns(&self, target: &Name) -> bool;

    /// The setting as a watch last showed it. It may be behind, and saves a read when it is not.
    fn remembered(&self, _target: &Name) -> Option<Setting> {
        None
    }

    /// How often to read a setting that nothing watches.
    fn poll_every(&self, _target: &Name) -> Option<Duration> {
        None
    }

    /// What the platform calls the target, such as `Deployment shop/web`.
    fn workload(&self, _target: &Name) -> Option<String> {
        None
    }

    /// How long a write may take, where that is more than a moment.
    fn slowest_write(&self, _target: &Name) -> Duration {
        Duration::ZERO
    }

    /// What made a write fail with [`Blocked`], for as long as it still would.
    fn obstacle(&self, _target: &Name) -> impl Future<Output = Result<Option<String>>> + Send {
        async { Ok(None) }
    }

    /// Why a scale-out that was applied has failed since, if it has. It is called between commands.
    fn launch_failure(&self, _order: &Command) -> impl Future<Output = Result<Option<String>>> + Send {
        async { Ok(None) }
    }

    /// Undoes what an interrupted write left behind. It is called between commands, with the count.
    fn recover(&self, _target: &Name, _count: Option<u32>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// The setting now, or `None` where the platform has no way to tell.
    fn read(&self, target: &Name) -> impl Future<Output = Result<Option<Setting>>> + Send;

    fn write(&self, order: Order<'_>) -> impl Future<Output = Result<Written>> + Send;
}

pub(crate) struct Commands<P> {
    link: Link,
    platform: Arc<P>,
    mailboxes: Mutex<HashMap<Name, watch::Sender<Mail>>>,
    recalls: Semaphore,
    reread: Notify,
}

impl<P: Platform> Commands<P> {
    /// Starts to read commands.
    pub(crate) fn start(link: Link, platform: Arc<P>) -> Arc<Self> {
        link.health.awaits("commands");
        let commands = Arc::new(Self {
            link,
            platform,
            mailboxes: Mutex::default(),
            recalls: Semaphore::new(RECALLS),
            reread: Notify::new(),
        });
        tokio::spawn(commands.clone().listen());
        commands
    }

    /// Says that a target's count may have changed, or that it has been opted in or out.
    pub(crate) fn look_at(self: &Arc<Self>, target: &Name) {
        self.post(target, None);
    }

    /// Lets go of the targets that are no longer opted in, and finds the waiting commands of new ones.
    pub(crate) fn settings_changed(self: &Arc<Self>) {
        let known: Vec<_> = self.mailboxes.lock().keys().cloned().collect();
        known.iter().for_each(|target| self.look_at(target));
        self.reread.notify_one();
    }

    fn post(self: &Arc<Self>, target: &Name, command: Mail) {
        let (is_owned, mut mailboxes) = (self.platform.owns(target), self.mailboxes.lock());
        if !is_owned {
            mailboxes.remove(target);
            return;
        }
        let mailbox = mailboxes.entry(target.clone()).or_insert_with(|| {
            let (mailbox, mail) = watch::channel(None);
            tokio::spawn(self.clone().serve_target(target.clone(), mail));
            mailbox
        });
        mailbox.send_modify(|mail| *mail = newer(mail.take(), command));
    }

    async fn listen(self: Arc<Self>) {
        let (mut resync, mut backoff) = (self.link.resync.clone(), Backoff::new());
        loop {
            tokio::select! {
                outcome = self.read_commands(&mut backoff) => {
                    self.link.health.vital("commands", outcome);
                    backoff.wait().await;
                }
                _ = resync.changed() => {}
                () = self.reread.notified() => {}
            }
        }
    }

    /// Reads each target's last command and all that follow, through a throwaway consumer.
    async fn read_commands(self: &Arc<Self>, backoff: &mut Backoff) -> Result<()> {
        let prefix = self.link.bus.cluster.subject("command.");
        let config = pull::Config {
            deliver_policy: DeliverPolicy::LastPerSubject,
            ack_policy: AckPolicy::None,
            filter_subject: format!("{prefix}*"),
            inactive_threshold: HEARTBEAT * 6,
            memory_storage: true,
            num_replicas: 1,
            ..Default::default()
        };
        let consumer =
            self.link.bus.jetstream.create_consumer_on_stream(config, self.link.bus.cluster.command_stream());
        let consumer = consumer.await.context("cannot read the stream that `evenkeel serve` creates")?;
        let mut messages =
            consumer.stream().max_messages_per_batch(1000).heartbeat(HEARTBEAT).messages().await?;
        self.link.health.vital("commands", Ok(()));
        backoff.reset();
        for expected in 1.. {
            let message = messages.next().await.context("the stream ended")??;
            let sequence = message.info().map_err(|error| anyhow!(error))?.consumer_sequence;
            ensure!(sequence == expected, "a command was lost on its way");
            let Some(target) = message.subject.strip_prefix(&prefix).and_then(|name| name.parse().ok())
            else {
                continue;
            };
            if self.platform.owns(&target) {
                self.post(&target, parse(&target, &message.payload));
            }
        }
        Ok(())
    }

    async fn serve_target(self: Arc<Self>, target: Name, mut mail: watch::Receiver<Mail>) {
        let (mut handled, mut found) =
            self.link.health.insist("looking up earlier commands", || self.recall(&target)).await;
        let (mut resync, health) = (self.link.resync.clone(), &self.link.health);
        resync.mark_unchanged();
        let mut reporter = Reporter::new(&self.link, &*self.platform, &target);
        let (recovery, mut backoff) = (format!("undoing an unfinished change of {target}"), Backoff::new());
        let mut last_order = found.clone().filter(|command| command.direction == Direction::Up);
        loop {
            let newest = newer(mail.borrow_and_update().clone(), found.take());
            let mut count = None;
            if let Some(command) = newest.filter(|command| command.generation > handled) {
                handled = command.generation;
                count = self.obey(&command, &mail, &mut reporter).await;
                if command.direction == Direction::Up && count.is_some() {
                    last_order = Some(command);
                }
            } else if self.report_launch_failure(&mut last_order).await {
                reporter.command_answered(false);
            }
            if !self.platform.owns(&target) && mail.has_changed().is_err() {
                break;
            }
            let mut next_look = reporter.update(count, handled).await;
            if health.note(&recovery, self.platform.recover(&target, reporter.count()).await).is_none() {
                next_look = next_look.min(tokio::time::Instant::now() + backoff.next_delay());
            }
            tokio::select! {
                changed = mail.changed() => if changed.is_err() { break },
                _ = resync.changed() => reporter.resync(*resync.borrow()),
                () = sleep_until(next_look) => {}
            }
        }
        health.note(&reporter.topic(), Ok(()));
        health.note(&recovery, Ok(()));
    }

    /// Answers a scale-out again if the platform has since failed to launch it, and says whether it did.
    async fn report_launch_failure(&self, last_order: &mut Mail) -> bool {
        let Some(order) = last_order.take() else { return false };
        let (target, is_recent) = (&order.target, now() < order.time + LAUNCHES_WITHIN);
        let outcome = if is_recent { self.platform.launch_failure(&order).await } else { Ok(None) };
        let Some(cause) = self.link.health.note(&format!("the launches of {target}"), outcome).flatten()
        else {
            *last_order = is_recent.then_some(order);
            return false;
        };
        let error = one_line(&anyhow!(cause));
        tracing::warn!("{target}: up to {} failed to launch: {error}", order.to);
        let answer =
            json!({"status": "failed", "command": order.id, "generation": order.generation, "error": error});
        self.link.publish([Event::new("scaling", target, answer, now())]).await;
        true
    }

    /// The last generation handled, and the last command, which may have come before the opt-in.
    async fn recall(&self, target: &Name) -> Result<(u64, Mail)> {
        let (_turn, bus) = (self.recalls.acquire().await?, &self.link.bus);
        let (reports, commands) = (format!("scaling.{target}"), format!("command.{target}"));
        let (report, stored) = tokio::try_join!(
            bus.last_on(bus.cluster.event_stream(), &reports),
            bus.last_on(bus.cluster.command_stream(), &commands),
        )?;
        let report = report.and_then(|message| serde_json::from_slice(&message.payload).ok());
        let command = stored.as_ref().and_then(|message| parse(target, &message.payload));
        let last = command.as_deref().zip(stored.map(|message| message.time));
        Ok((rules::handled_before(report.as_ref(), last, now()), command))
    }

    /// Carries out a command and answers it. Gives the count afterwards, where that is known.
    async fn obey(
        &self,
        command: &Command,
        mail: &watch::Receiver<Mail>,
        reporter: &mut Reporter<'_, P>,
    ) -> Option<u32> {
        let (target, change) = (&command.target, format!("{} to {}", command.direction.as_str(), command.to));
        let outcome = self.carry_out(command, mail).await;
        let is_blocked = outcome.as_ref().is_err_and(anyhow::Error::is::<Blocked>);
        reporter.command_answered(is_blocked);
        let (error, count) = match outcome {
            Ok((Verdict::Contrary, count)) => {
                tracing::info!("{target}: {change} is left undone, as the count is already beyond it");
                return count;
            }
            Ok((Verdict::Expired, count)) => {
                (Some("the command expired before it could be carried out".into()), count)
            }
            Ok((Verdict::Apply | Verdict::Done, count)) => (None, count.map(|_| command.to)),
            Err(error) => (Some(one_line(&error)), None),
        };
        let mut answer =
            json!({"status": "applied", "command": command.id, "generation": command.generation});
        match error {
            Some(error) => {
                tracing::warn!("{target}: {change} failed: {error}");
                answer["status"] = json!(if is_blocked { "blocked" } else { "failed" });
                answer["error"] = json!(error);
            }
            None => tracing::info!("{target}: {change}"),
        }
        if let Some(workload) = self.platform.workload(target) {
            answer["workload"] = json!(workload);
        }
        self.link.publish([Event::new("scaling", target, answer, now())]).await;
        count
    }

    /// Gives the verdict, and the count that it rested on.
    async fn carry_out(
        &self,
        command: &Command,
        mail: &watch::Receiver<Mail>,
    ) -> Result<(Verdict, Option<u32>)> {
        // What is remembered may lead to a write, which the platform checks, but never to a refusal.
        let allows = |setting: &Setting| rules::judge(command, Some(setting.count), now()) == Verdict::Apply;
        let mut remembered = self.platform.remembered(&command.target).filter(allows);
        for _ in 0..ATTEMPTS {
            let setting = match remembered.take() {
                Some(setting) => Some(setting),
                None => self.platform.read(&command.target).await?,
            };
            let count = setting.as_ref().map(|setting| setting.count);
            let (verdict, order) =
                (rules::judge(command, count, now()), Order { command, setting: setting.as_ref(), mail });
            if verdict != Verdict::Apply {
                return Ok((verdict, count));
            }
            self.refuse_if_overruled(command).await?;
            if self.platform.write(order).await? == Written::Done {
                return Ok((verdict, count));
            }
        }
        bail!("something else changed the target during each of {ATTEMPTS} attempts")
    }

    /// A pause must stop a command that is still waiting. The decider sends another if it is still meant.
    async fn refuse_if_overruled(&self, command: &Command) -> Result<()> {
        if now() > command.time + rules::FRESH_FOR {
            for subject in rules::overruling_subjects(&command.target) {
                let last = self.link.bus.last_on(self.link.bus.cluster.event_stream(), &subject).await?;
                let is_later = last.is_some_and(|message| message.time > command.time);
                ensure!(!is_later, "{subject} changed while the command waited");
            }
        }
        Ok(())
    }
}

fn newer(one: Mail, other: Mail) -> Mail {
    other.into_iter().chain(one).max_by_key(|command| command.generation)
}

fn parse(target: &Name, payload: &[u8]) -> Mail {
    let command =
        serde_json::from_slice::<Command>(payload).map_err(anyhow::Error::from).and_then(|command| {
            ensure!(command.target == *target, "it names {}", command.target);
            Ok(Arc::new(command))
        });
    command.inspect_err(|error| tracing::warn!("a command for {target} is ignored: {}", one_line(error))).ok()
}
