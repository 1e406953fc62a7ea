//! One term of a cluster's writer, as a state machine with no I/O: when to decide, what goes in
//! a commit, and what may be published. `term` runs it on real servers, and a simulation on
//! faulty ones.
//!
//! There is no recovery here. After any failure the writer is dropped, and the next starts from
//! what the log holds.

use super::planning::Planning;
use super::throttle::Throttle;
use crate::core::input::{Accepted, Input, Rejection};
use crate::core::policy::Policy;
use crate::core::record::{ClusterEvent, Command, Decision, Record};
use crate::core::state::{LOOKAHEAD, State};
use crate::core::time::{Span, Timestamp};
use crate::core::{Engine, PlanDraft, PlanJob};
use crate::plugins;
use crate::store::projections::Projector;
use crate::store::{Batch, Checkpoint, Position, Rows, Snapshot};

/// Input waits in NATS while the rows to commit are past either of these.
const MOST_ROWS: usize = 20_000;
const MOST_BYTES: usize = 16 << 20;
/// A command is committed at once. Other rows are safe in NATS, so they wait a moment to share
/// a transaction, but never so many that a command would be slow behind them.
const LINGER: Span = Span::millis(20);
const SAMPLE_LINGER: Span = Span::millis(200);
const LINGERING_ROWS: usize = 500;
/// Input older than this, with more behind it, is a backlog.
const BACKLOG_AGE: Span = Span::seconds(1);

/// What comes from the input's stream, in order.
#[derive(Debug)]
pub(crate) enum Delivery {
    /// Reading starts, or starts again, after `checkpoint`. The stream stood at `last`.
    Opened { checkpoint: Checkpoint, last: u64 },
    /// The messages up to `checkpoint`. `more` were waiting behind them.
    Messages { parsed: Vec<Result<Accepted, Rejection>>, checkpoint: Checkpoint, more: bool },
    /// Input was lost, and what follows `checkpoint` is all that there is.
    Gap { cause: String, checkpoint: Checkpoint },
    /// A message on a subject that no stream keeps, such as a misspelt one.
    Stray(Rejection),
    /// Nothing can be heard until the next `Opened`.
    Closed,
}

/// Whether the state is the present, which alone may be acted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sight {
    Deaf,
    /// Behind by an unknown amount.
    Unsure,
    /// Behind until this sequence.
    Until(u64),
    Current,
}

/// A logged command with its place.
pub(crate) type Unpublished = (Position, Command);

#[derive(Debug)]
pub(crate) struct Writer {
    engine: Engine,
    sight: Sight,
    /// Input has come since the last decision.
    has_news: bool,
    throttle: Throttle,
    planning: Planning,
    /// Plans whose start is logged, and that no thread has been given.
    jobs: Vec<(Position, PlanJob)>,
    /// Kept for its allocation.
    log: Vec<Record>,

    // What is yet to be committed.
    rows: Rows,
    projector: Projector,
    checkpoint: Checkpoint,
    commands: Vec<Unpublished>,
    commit_by: Option<Timestamp>,

    /// The commit under way: its last position, and its commands.
    committing: Option<(Position, Vec<Unpublished>)>,
    committed: Position,
    /// Committed, and not yet acknowledged by NATS. The first `publishing` are on their way.
    outbox: Vec<Unpublished>,
    publishing: usize,
}

impl Writer {
    /// Starts at the end of the log. `unpublished` are the logged commands that NATS may lack, and
    /// `held` gives the generation that it has for one's target: an older command must not
    /// displace that, as it otherwise would after the database is restored.
    pub(crate) fn take_over(
        Snapshot { position, state }: Snapshot,
        checkpoint: Checkpoint,
        mut unpublished: Vec<Unpublished>,
        held: impl Fn(&Command) -> Option<u64>,
        now: Timestamp,
    ) -> Self {
        unpublished.retain(|(_, command)| held(command) < Some(command.generation));
        let mut writer = Self {
            engine: plugins::engine_from(state),
            sight: Sight::Deaf,
            has_news: false,
            throttle: Throttle::default(),
            planning: Planning::default(),
            jobs: Vec::new(),
            log: Vec::new(),
            rows: Rows::after(position),
            projector: Projector::default(),
            checkpoint,
            commands: Vec::new(),
            commit_by: Some(now),
            committing: None,
            committed: position,
            outbox: unpublished,
            publishing: 0,
        };
        writer.engine.take_changes();
        writer.engine.mark(ClusterEvent::Started, now, &mut writer.log);
        if writer.state().targets.iter().any(|(_, target)| target.pool_policy().is_some()) {
            writer.start_planner(now);
        }
        writer.stage(now);
        writer
    }

    pub(crate) fn state(&self) -> &State {
        self.engine.state()
    }

    pub(crate) fn has_room(&self) -> bool {
        self.rows.count() < MOST_ROWS && self.rows.bytes() < MOST_BYTES
    }

    /// Projects a delivery, and returns how many of its messages were rejected.
    pub(crate) fn receive(&mut self, delivery: Delivery, now: Timestamp) -> usize {
        let checkpoint = match delivery {
            Delivery::Closed => {
                self.sight = Sight::Deaf;
                return 0;
            }
            Delivery::Stray(rejection) => {
                self.ingest(vec![Err(rejection)], now);
                return self.stage(now);
            }
            Delivery::Opened { checkpoint, last } => {
                self.sight = Sight::Until(last);
                checkpoint
            }
            Delivery::Gap { cause, checkpoint } => {
                self.engine.mark(ClusterEvent::Gap { cause }, now, &mut self.log);
                checkpoint
            }
            Delivery::Messages { parsed, checkpoint, more } => {
                self.ingest(parsed, now);
                self.has_news = true;
                if more && checkpoint.time.is_some_and(|time| now - time > BACKLOG_AGE) {
                    self.doubt();
                }
                checkpoint
            }
        };
        if checkpoint != self.checkpoint {
            self.checkpoint = checkpoint;
            self.commit_within(SAMPLE_LINGER, now);
        }
        self.stage(now)
    }

    fn ingest(&mut self, parsed: Vec<Result<Accepted, Rejection>>, now: Timestamp) {
        let mut rest = parsed.into_iter();
        while rest.len() > 0 {
            let ahead = rest.as_slice().iter().take(LOOKAHEAD).flatten();
            self.state().targets.prefetch_named(ahead.map(|accepted| &accepted.target));
            for mut parsed in rest.by_ref().take(LOOKAHEAD) {
                let (Ok(Accepted { message, .. }) | Err(Rejection { message, .. })) = &mut parsed;
                message.received = message.received.min(now);
                if let Ok(Accepted { input: Input::Policy(Some(Policy::Pool(_))), message, .. }) = &parsed {
                    self.start_planner(message.received);
                }
                self.engine.ingest_parsed(parsed, &mut self.log);
            }
        }
    }

    fn start_planner(&mut self, now: Timestamp) {
        if !self.state().has_planner {
            self.engine.mark(ClusterEvent::PlannerStarted {}, now, &mut self.log);
        }
    }

    /// Time has passed unwatched, so the stream may be ahead.
    pub(crate) fn doubt(&mut self) {
        if self.sight == Sight::Current {
            self.sight = Sight::Unsure;
        }
    }

    /// Whether it decides nothing until it is told where the stream [stands](Self::stream_stands_at).
    pub(crate) fn is_unsure(&self) -> bool {
        self.sight == Sight::Unsure
    }

    pub(crate) fn stream_stands_at(&mut self, last: u64) {
        if self.is_unsure() {
            self.sight = Sight::Until(last);
        }
    }

    /// Decides, unless there is a backlog to project first. `now` must rise with each call.
    pub(crate) fn decide(&mut self, now: Timestamp) -> bool {
        if matches!(self.sight, Sight::Until(last) if self.checkpoint.sequence >= last) {
            self.sight = Sight::Current;
        }
        if self.throttle.summary_due().is_some_and(|due| due <= now) {
            self.summarise_rejections(now);
        }
        // With no room it has stopped reading, so a deadline would be judged on old news.
        let may = self.sight == Sight::Current && (self.has_news || self.has_room());
        if may {
            self.has_news = false;
            self.engine.decide(now, &mut self.log);
            self.end_plans(now);
            self.stage(now);
            self.start_plans(now);
        }
        may
    }

    fn end_plans(&mut self, now: Timestamp) {
        self.planning.drop_replaced(self.engine.state());
        while let Some((position, draft)) = self.planning.next_to_end(now) {
            self.engine.end_plan(draft, position, now, &mut self.log);
            self.engine.decide(now, &mut self.log);
        }
    }

    fn start_plans(&mut self, now: Timestamp) {
        self.planning.note_due(self.engine.take_due_plans());
        while let Some(pool) = self.planning.next_to_start(now) {
            let Some(job) = self.engine.start_plan(&pool, now, &mut self.log) else { continue };
            self.stage(now);
            self.planning.started(pool, self.rows.through, self.engine.state(), now);
            self.jobs.push((self.rows.through, job));
        }
    }

    /// The plans to make on other threads. Each comes back through [`Self::planned`], with its position.
    pub(crate) fn take_plans(&mut self) -> Vec<(Position, PlanJob)> {
        std::mem::take(&mut self.jobs)
    }

    /// The next [`Self::decide`] logs what still stands of it.
    pub(crate) fn planned(&mut self, position: Position, draft: PlanDraft) {
        self.planning.finished(position, draft);
    }

    /// Makes all that is waiting due, before a clean stop.
    pub(crate) fn flush(&mut self, now: Timestamp) {
        self.summarise_rejections(now);
        self.commit_by = self.commit_by.map(|_| now);
    }

    /// When to call [`Self::decide`] and [`Self::next_commit`] if nothing else happens.
    pub(crate) fn next_wake(&self) -> Option<Timestamp> {
        let deadline = self.engine.next_deadline().into_iter().chain(self.planning.next_wake()).min();
        let deadline = deadline.filter(|_| self.sight == Sight::Current && self.has_room());
        let commit = self.commit_by.filter(|_| self.committing.is_none());
        [deadline, commit, self.throttle.summary_due()].into_iter().flatten().min()
    }

    /// The batch to commit, if one is due. No other follows until [`Self::committed`].
    pub(crate) fn next_commit(&mut self, now: Timestamp) -> Option<Batch> {
        if self.committing.is_some() {
            return None;
        }
        self.commit_by.take_if(|by| *by <= now || self.rows.count() >= LINGERING_ROWS)?;
        if !self.has_room() {
            self.doubt();
        }
        let next = Rows::after(self.rows.through);
        let rows = std::mem::replace(&mut self.rows, next);
        self.committing = Some((rows.through, std::mem::take(&mut self.commands)));
        let changes = self.engine.take_changes();
        let projections = self.projector.take(changes, self.engine.state());
        Some(Batch {
            rows,
            projections,
            checkpoint: self.checkpoint.clone(),
            published: self.published_through(),
        })
    }

    /// The batch is in the log, so its commands may go out.
    pub(crate) fn committed(&mut self) {
        if let Some((through, commands)) = self.committing.take() {
            self.committed = through;
            self.outbox.extend(commands);
        }
    }

    /// The commands to publish, in order. No others follow until [`Self::published`].
    pub(crate) fn next_publication(&mut self) -> Option<Vec<Command>> {
        if self.publishing > 0 || self.outbox.is_empty() {
            return None;
        }
        self.publishing = self.outbox.len();
        Some(self.outbox.iter().map(|(_, command)| command.clone()).collect())
    }

    /// NATS has acknowledged them all.
    pub(crate) fn published(&mut self) {
        self.outbox.drain(..std::mem::take(&mut self.publishing));
    }

    pub(crate) fn committed_through(&self) -> Position {
        self.committed
    }

    /// NATS has every command up to this position.
    pub(crate) fn published_through(&self) -> Position {
        self.outbox.first().map_or(self.committed, |(position, _)| position - 1)
    }

    /// Everything is committed and published.
    pub(crate) fn is_settled(&self) -> bool {
        self.commit_by.is_none() && self.committing.is_none() && self.outbox.is_empty()
    }

    /// The state with its position, where it is that of a commit. The commit may be under way.
    pub(crate) fn snapshot(&self) -> Option<Snapshot> {
        (self.rows.count() == 0)
            .then(|| Snapshot { position: self.rows.through, state: self.state().clone() })
    }

    /// Moves the engine's records into the rows to commit, and counts the rejections among them.
    fn stage(&mut self, now: Timestamp) -> usize {
        let (mut log, mut rejected) = (std::mem::take(&mut self.log), 0);
        for record in log.drain(..) {
            match record {
                Record::Rejected(rejection) => {
                    rejected += 1;
                    if let Some(kept) = self.throttle.admit(rejection, now) {
                        self.append(Record::Rejected(kept), now);
                    }
                }
                record => self.append(record, now),
            }
        }
        self.log = log;
        rejected
    }

    fn append(&mut self, record: Record, now: Timestamp) {
        let command = record.command().cloned();
        let linger = match &record {
            _ if command.is_some() => Span::ZERO,
            Record::Input(Accepted { input: Input::Metric(_), .. })
            | Record::Decision { decision: Decision::Wanted(_), .. }
            | Record::Cluster {
                event:
                    ClusterEvent::Decided | ClusterEvent::PlanStarted { .. } | ClusterEvent::PlanEnded { .. },
                ..
            } => SAMPLE_LINGER,
            _ => LINGER,
        };
        self.commit_within(linger, now);
        self.projector.note(&record);
        let position = self.rows.push(record);
        self.commands.extend(command.map(|command| (position, command)));
    }

    fn summarise_rejections(&mut self, now: Timestamp) {
        if let Some(summary) = self.throttle.summary() {
            self.append(Record::Rejected(summary), now);
        }
    }

    fn commit_within(&mut self, linger: Span, now: Timestamp) {
        self.commit_by = Some(self.commit_by.unwrap_or(Timestamp::NEVER).min(now + linger));
    }
}
