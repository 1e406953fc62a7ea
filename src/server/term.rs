//! One term as the writer: runs the [`Writer`] against Postgres and NATS until something fails,
//! or the server is asked to stop.
//!
//! The next batch is projected here while tasks parse the one after it and commit the one before.
//! Large pools are planned on threads of their own.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::clock::Clock;
use super::intake::Intake;
use super::standby::{Follower, Turn};
use super::upkeep::{self, Progress, Snapshots};
use super::writer::{Delivery, Writer};
use super::{Role, Server, from_postgres, outbox, strays};
use crate::core::record::Command;
use crate::core::time::Timestamp;
use crate::core::{PlanDraft, PlanJob};
use crate::store::{Batch, Checkpoint, Committer, Position, Reader};

/// Deliveries that may wait for the writer.
const QUEUED_DELIVERIES: usize = 8;
/// The loop comes round at least this often. If it took twice as long, the process was held up.
const TICK: Duration = Duration::from_millis(500);
/// The outcome of a commit that takes longer counts as unknown.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(60);
/// For each step of a clean stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(4);
/// As much as the main thread has, where `verify` makes the same plans.
const PLAN_STACK_BYTES: usize = 8 << 20;

/// What a task has finished.
enum Done {
    Commit(Box<Committer>, Checkpoint),
    Publication,
    Plan(Position, Box<PlanDraft>),
    Lookup { last: u64 },
}

/// Returns `Ok` only after a clean stop.
pub(crate) async fn lead(
    server: &Server,
    follower: &mut Follower,
    Turn { term, lease, reader }: Turn,
    shutdown: &CancellationToken,
) -> anyhow::Result<()> {
    tracing::info!("took over as the writer of cluster {}", server.store.cluster);
    server.vitals.figures.terms.inc();
    server.vitals.set_role(Role::CatchingUp);
    let (progress, watched) = watch::channel(Progress::default());
    let mut tasks = JoinSet::new();
    spawn_endless(&mut tasks, upkeep::keep_lease(server.clone(), lease, term, watched.clone()));

    let led = async {
        let begun = Term::begin(server, follower, reader, term, tasks, progress);
        let Some(mut running) = shutdown.run_until_cancelled(begun).await.transpose()? else {
            return Ok(None);
        };
        running.run(shutdown).await?;
        tokio::time::timeout(STOP_TIMEOUT, running.settle()).await.context("the last commit timed out")??;
        running.tasks.shutdown().await;
        anyhow::Ok(running.writer.snapshot().map(|snapshot| running.snapshots.save(snapshot)))
    };
    let led = led.await;
    server.vitals.watchdog.term_ended();
    if let Err(error) = &led {
        server.report(error);
    }
    // The lease first, so that a standby does not wait for the snapshot.
    let published = watched.borrow().published;
    let released = async { server.store.lease().await?.release(term, published).await };
    if !matches!(tokio::time::timeout(STOP_TIMEOUT, released).await, Ok(Ok(_))) {
        tracing::debug!("the lease is left to expire");
    }
    if let Some(saved) = led? {
        tokio::time::timeout(STOP_TIMEOUT, saved).await.ok();
    }
    Ok(())
}

fn spawn_endless(
    tasks: &mut JoinSet<anyhow::Result<Done>>,
    task: impl Future<Output = anyhow::Result<Infallible>> + Send + 'static,
) {
    tasks.spawn(async { task.await.map(|never| match never {}) });
}

struct Term<'a> {
    server: &'a Server,
    writer: Writer,
    clock: Clock,
    deliveries: mpsc::Receiver<Delivery>,
    /// Absent while a commit has it.
    committer: Option<Box<Committer>>,
    /// The first that fails ends the term, and dropping them stops the rest.
    tasks: JoinSet<anyhow::Result<Done>>,
    is_looking_up: bool,
    progress: watch::Sender<Progress>,
    snapshots: Snapshots,
}

impl<'a> Term<'a> {
    async fn begin(
        server: &'a Server,
        follower: &mut Follower,
        mut reader: Reader,
        term: Uuid,
        mut tasks: JoinSet<anyhow::Result<Done>>,
        progress: watch::Sender<Progress>,
    ) -> anyhow::Result<Self> {
        from_postgres(reader.resume()).await?;
        let checkpoint = reader.head.checkpoint.clone();
        let (sender, deliveries) = mpsc::channel(QUEUED_DELIVERIES);
        spawn_endless(&mut tasks, strays::listen(server.clone(), sender.clone()));
        spawn_endless(&mut tasks, Intake::new(server.bus.clone(), checkpoint.clone(), sender).run());
        spawn_endless(&mut tasks, upkeep::keep_room(server.clone(), progress.subscribe()));

        let snapshot = follower.take_state(&mut reader).await?;
        if from_postgres(reader.rules_change()).await? {
            server.store.save_base(&snapshot).await?;
        }
        let unpublished = outbox::unpublished(&mut reader).await?;
        let snapshotted = from_postgres(reader.last_snapshot()).await?;
        from_postgres(reader.close()).await?;
        let held = outbox::held_generations(&server.bus, &unpublished).await?;
        let committer = Some(server.store.committer(term).await?.into());

        let mut clock = Clock::after(snapshot.state.clock());
        let held = |command: &Command| held.get(&command.target).copied().flatten();
        let writer = Writer::take_over(snapshot, checkpoint, unpublished, held, clock.now()?);
        let snapshots = Snapshots::new(server.clone(), term, progress.subscribe(), snapshotted);
        Ok(Self {
            server,
            writer,
            clock,
            deliveries,
            committer,
            tasks,
            is_looking_up: false,
            progress,
            snapshots,
        })
    }

    async fn run(&mut self, shutdown: &CancellationToken) -> anyhow::Result<()> {
        let vitals = &self.server.vitals;
        let (started, mut is_deciding) = (self.writer.committed_through(), false);
        let mut came_round = Instant::now();
        loop {
            vitals.watchdog.came_round();
            let (now, start) = (self.clock.now()?, Instant::now());
            if start - std::mem::replace(&mut came_round, start) > 2 * TICK {
                self.writer.doubt();
            }
            if self.writer.decide(now) {
                vitals.figures.decide_time.observe(start.elapsed().as_secs_f64());
                if !is_deciding && self.writer.committed_through() > started {
                    is_deciding = vitals.set_role(Role::Deciding);
                    tracing::info!("caught up, and deciding");
                }
            }
            self.start_work(now);
            self.snapshots.take_if_due(&self.writer);

            let wait = self.writer.next_wake().map_or(TICK, |wake| Duration::from(wake - now).min(TICK));
            tokio::select! {
                biased;
                () = shutdown.cancelled() => return Ok(()),
                Some(done) = self.tasks.join_next() => self.finish(done??),
                Some(delivery) = self.deliveries.recv(), if self.writer.has_room() => self.receive(delivery)?,
                () = tokio::time::sleep_until((start + wait).into()) => {}
            }
        }
    }

    /// Commits and publishes what has been taken in. The rest stays in NATS for the next writer.
    async fn settle(&mut self) -> anyhow::Result<()> {
        let now = self.clock.now()?;
        self.writer.flush(now);
        while !self.writer.is_settled() {
            self.start_work(now);
            let done = self.tasks.join_next().await.context("no task is left")???;
            self.finish(done);
        }
        Ok(())
    }

    /// Takes in all that has come, so that a busy writer decides once for many messages.
    fn receive(&mut self, first: Delivery) -> anyhow::Result<()> {
        let waiting = self.deliveries.len();
        let more = std::iter::from_fn(|| self.deliveries.try_recv().ok()).take(waiting);
        let deliveries: Vec<Delivery> = std::iter::once(first).chain(more).collect();
        let (figures, now) = (&self.server.vitals.figures, self.clock.now()?);
        for delivery in deliveries {
            match &delivery {
                Delivery::Messages { parsed, checkpoint, .. } => {
                    figures.messages.inc_by(parsed.len() as u64);
                    figures.input_lag.observe((now - checkpoint.time.unwrap_or(now)).secs_f64());
                }
                Delivery::Gap { .. } => _ = figures.gaps.inc(),
                _ => {}
            }
            figures.rejections.inc_by(self.writer.receive(delivery, now) as u64);
        }
        Ok(())
    }

    fn start_work(&mut self, now: Timestamp) {
        if let Some(commands) = self.writer.next_publication() {
            let server = self.server.clone();
            self.tasks
                .spawn(async move { outbox::publish(&server, commands).await.map(|()| Done::Publication) });
        }
        if let Some(batch) = self.writer.next_commit(now) {
            let committer = self.committer.take().expect("one commit follows another");
            self.tasks.spawn(commit(self.server.clone(), committer, batch));
        }
        for (position, job) in self.writer.take_plans() {
            self.tasks.spawn(plan(position, job));
        }
        if self.writer.is_unsure() && !std::mem::replace(&mut self.is_looking_up, true) {
            let bus = self.server.bus.clone();
            self.tasks.spawn(async move { Ok(Done::Lookup { last: bus.event_stream().await?.last }) });
        }
    }

    fn finish(&mut self, done: Done) {
        let mut checkpoint = None;
        match done {
            Done::Commit(committer, reached) => {
                (self.committer, checkpoint) = (Some(committer), Some(reached));
                self.writer.committed();
            }
            Done::Publication => self.writer.published(),
            Done::Plan(position, draft) => self.writer.planned(position, *draft),
            Done::Lookup { last } => {
                self.is_looking_up = false;
                self.writer.stream_stands_at(last);
            }
        }
        self.server.vitals.figures.position.set(self.writer.committed_through());
        self.progress.send_modify(|progress| {
            progress.committed = self.writer.committed_through();
            progress.published = self.writer.published_through();
            if let Some(checkpoint) = checkpoint {
                progress.checkpoint = checkpoint;
            }
        });
    }
}

/// Not one of the runtime's blocking threads, since a stop would wait for that.
async fn plan(position: Position, job: PlanJob) -> anyhow::Result<Done> {
    let (sender, draft) = oneshot::channel();
    let thread = std::thread::Builder::new().name("planner".into()).stack_size(PLAN_STACK_BYTES);
    thread.spawn(move || _ = sender.send(job.run())).context("cannot start a thread for a plan")?;
    Ok(Done::Plan(position, draft.await.context("a plan's thread ended with no result")?.into()))
}

async fn commit(server: Server, mut committer: Box<Committer>, batch: Batch) -> anyhow::Result<Done> {
    let (checkpoint, start) = (batch.checkpoint.clone(), Instant::now());
    tokio::time::timeout(COMMIT_TIMEOUT, committer.commit(batch)).await.context("a commit timed out")??;
    server.vitals.figures.commit_time.observe(start.elapsed().as_secs_f64());
    Ok(Done::Commit(committer, checkpoint))
}
