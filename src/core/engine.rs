//! The one way to drive the core: messages and times in, records out.
//!
//! Every record that comes out has already been applied. Applying the same records to a new
//! engine, in order, gives the same state.

mod planner;
mod pools;
mod set_aside;
mod staleness;

use std::collections::BTreeMap;

pub use self::planner::{PlanDraft, PlanJob};
use super::agenda::{Deadlines, Queue};
use super::input::{Accepted, Input, Message, Rejection};
use super::name::Name;
use super::pool::budget::Claims;
use super::pool::{Plugins, Slack};
use super::record::{ClusterEvent, Decision, Explanation, Record};
use super::service::{self, Context};
use super::state::{Changes, Effects, LOOKAHEAD, State, TargetId};
use super::time::{Span, Timestamp};

/// A turn settles in two or three rounds. A target whose turn does not is set aside.
const ROUNDS: usize = 16;

#[derive(Debug, Default)]
pub struct Engine {
    state: State,
    effects: Effects,
    /// Changed since their wanted count was last worked out.
    unobserved: Queue,
    /// Due a decision.
    undecided: Queue,
    deadlines: Deadlines,
    /// Records have come since the last [`ClusterEvent::Decided`].
    batch_is_open: bool,
    brief_holds: bool,
    /// When a hold that this turn has left out, since it keeps flipping, may be logged.
    hold_due: Option<Timestamp>,
    /// Due a decision, and kept back until the services that are in no pool have had theirs.
    pools: Queue,
    pooled: Queue,
    plugins: BTreeMap<Name, Plugins>,
    /// A cache, so that a pool is shared out again only when a claim on it changes.
    claims: Claims,
    /// Another, so that a pool with room to spare is not shared out even then.
    slack: BTreeMap<TargetId, Slack>,
    /// Pools that are planned apart, and are due a plan.
    due_plans: Queue,
    /// The plans that [`Self::mark`] has started.
    marked_plans: BTreeMap<Name, PlanJob>,
    /// Kept for their allocations.
    turns: Vec<TargetId>,
    decisions: Vec<Decision>,
}

impl Engine {
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves the words out of services' holds, for a caller that keeps no log. They are much of
    /// the work, and change no decision.
    pub fn with_brief_holds(self) -> Self {
        Self { brief_holds: true, ..self }
    }

    /// Gives a pool a program's own evaluator or order, in place of those of its policy.
    pub fn with_plugins(mut self, pool: Name, plugins: Plugins) -> Self {
        self.plugins.insert(pool, plugins);
        self
    }

    /// Goes on from a snapshot.
    pub fn from_state(state: State) -> Self {
        let mut engine = Self { state, ..Self::default() };
        engine.effects.touched.extend(engine.state.targets.iter().map(|(id, _)| id));
        engine.queue_touched();
        engine
    }

    /// Cloning it for a snapshot is cheap: targets are copied only when they next change.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// What has changed since the last call. The first call starts the tracking.
    pub fn take_changes(&mut self) -> Changes {
        self.effects.changes.replace(Changes::default()).unwrap_or_default()
    }

    /// Folds in a record from the log, deciding nothing.
    pub fn apply(&mut self, record: &Record) {
        self.state.apply(record, &mut self.effects);
        self.queue_touched();
        match record {
            Record::Cluster { event: ClusterEvent::PlanStarted { .. }, .. } => {}
            Record::Cluster { event, .. } => self.batch_is_open = *event != ClusterEvent::Decided,
            Record::Input(accepted) => {
                self.batch_is_open = true;
                if matches!(accepted.input, Input::Rename(_)) {
                    // These caches go by name.
                    self.claims.remove(&accepted.target);
                    self.slack.clear();
                }
            }
            Record::Rejected(_) | Record::Decision { .. } => {}
        }
    }

    /// Validates and projects one message. It sends no command: that waits for [`Self::decide`],
    /// so that a backlog is never acted on. `received` must not be later than that call's time.
    pub fn ingest(&mut self, message: Message, log: &mut Vec<Record>) {
        self.ingest_parsed(message.parse(), log);
    }

    /// [`Self::ingest`], for a caller that parses on another thread.
    pub fn ingest_parsed(&mut self, parsed: Result<Accepted, Rejection>, log: &mut Vec<Record>) {
        let record = match parsed {
            Ok(accepted) if self.state.is_duplicate(&accepted) => return,
            Ok(accepted) if let Some(message) = self.state.forwarded(&accepted) => {
                return self.ingest(message, log);
            }
            Ok(accepted) => match self.state.admit(&accepted) {
                Ok(()) => {
                    self.observe_until(accepted.message.received, log);
                    Record::Input(accepted)
                }
                Err(cause) => Record::Rejected(Rejection::new(accepted.message, cause)),
            },
            Err(rejection) => Record::Rejected(rejection),
        };
        self.append(record, log);
    }

    /// Notes that a writer [`Started`](ClusterEvent::Started), or that there is a [`Gap`](ClusterEvent::Gap).
    /// Given the start and the end of a plan from a log, it makes that plan again.
    pub fn mark(&mut self, event: ClusterEvent, time: Timestamp, log: &mut Vec<Record>) {
        match event {
            ClusterEvent::PlanStarted { pool } => self.mark_plan_started(pool, time, log),
            ClusterEvent::PlanEnded { pool, rests_on, failure } => {
                self.mark_plan_ended(pool, rests_on, failure, time, log);
            }
            ClusterEvent::Decided
            | ClusterEvent::Started
            | ClusterEvent::Gap { .. }
            | ClusterEvent::PlannerStarted {} => self.append(Record::Cluster { time, event }, log),
        }
    }

    /// Ends a batch: decides for every target that changed or is due. A [`ClusterEvent::Decided`] comes
    /// before the decisions. Where nothing came in and nothing is decided, nothing is logged.
    pub fn decide(&mut self, now: Timestamp, log: &mut Vec<Record>) {
        let now = now.max(self.state.clock());
        while let Some((_, id)) = self.deadlines.pop_due(now) {
            self.undecided.push(id);
        }
        log.push(Record::Cluster { time: now, event: ClusterEvent::Decided });
        let start = log.len();

        let mut turns = std::mem::take(&mut self.turns);
        self.unobserved.drain_into(&mut turns);
        self.undecided.drain_into(&mut turns);
        for next in turns.chunks(LOOKAHEAD) {
            self.state.targets.prefetch_for_decision(next);
            for &id in next {
                if !self.queue_for_pool(id) {
                    self.take_turn(id, now, service::decide, log);
                }
            }
        }
        self.turns = turns;
        if !self.pools.is_empty() || !self.pooled.is_empty() {
            self.decide_pools(now, log);
        }

        if self.batch_is_open || log.len() > start {
            self.apply(&Record::Cluster { time: now, event: ClusterEvent::Decided });
        } else {
            log.pop();
        }
    }

    /// When to call [`Self::decide`] if no message comes. It may be early, and is never late.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        if self.undecided.is_empty() { self.deadlines.next() } else { Some(self.state.clock()) }
    }

    /// Why a target does what it does at `now`. `None` for one that has no policy.
    pub fn explain(&self, name: &str, now: Timestamp) -> Option<Explanation> {
        let now = now.max(self.state.clock());
        let target = self.state.targets.named(name)?;
        let pool = target.pool_policy().and_then(|policy| self.state.targets.named(&policy.pool));
        if let Some(held) = pool.unwrap_or(target).scaling.set_aside(now) {
            return Some(set_aside::explanation(target, now, held.reason.clone()));
        }
        let explained = set_aside::attempt(|| match target.service.policy {
            Some(_) => service::explain(target, &Context::new(&self.state, target, now)),
            None => self.explain_pool(target, now),
        });
        explained.unwrap_or_else(|cause| Some(set_aside::explain_failure(target, now, &cause)))
    }

    fn append(&mut self, record: Record, log: &mut Vec<Record>) {
        self.apply(&record);
        log.push(record);
    }

    fn queue_touched(&mut self) {
        for id in self.effects.touched.drain(..) {
            self.unobserved.push(id);
            self.undecided.push(id);
        }
    }

    /// Follows the wanted counts through a backlog, a second of arrivals at a time, so that
    /// debounce windows hold what happened during an outage.
    fn observe_until(&mut self, received: Timestamp, log: &mut Vec<Record>) {
        let clock = self.state.clock();
        if received.secs() <= clock.secs() {
            return;
        }
        let mut turns = std::mem::take(&mut self.turns);
        self.unobserved.drain_into(&mut turns);
        for next in turns.chunks(LOOKAHEAD) {
            self.state.targets.prefetch_for_decision(next);
            next.iter().for_each(|&id| self.observe(id, clock, log));
        }
        self.turns = turns;
        while let Some((deadline, id)) = self.deadlines.pop_due(received - Span::from_micros(1)) {
            self.undecided.push(id);
            self.observe(id, deadline.max(clock), log);
        }
    }

    fn observe(&mut self, id: TargetId, now: Timestamp, log: &mut Vec<Record>) {
        self.take_turn(id, now, service::observe, log);
        if self.state.targets.get(id).is_some_and(|target| target.pool.is_some()) {
            self.guarded(id, now, log, |engine, log| engine.observe_pool(id, now, log));
        }
    }

    /// Applies and logs the decisions that have been gathered for a target.
    fn commit(&mut self, id: TargetId, now: Timestamp, log: &mut Vec<Record>) {
        let Some(name) = self.state.targets.get(id).map(|target| target.name.clone()) else { return };
        for decision in self.decisions.drain(..) {
            if let (Decision::Held(held), Some(target)) = (&decision, self.state.targets.get(id)) {
                let due = target.scaling.may_hold_at(held.reason.code);
                if due > now {
                    self.hold_due = Some(self.hold_due.unwrap_or(due).min(due));
                    continue;
                }
            }
            self.state.apply_decision(id, &decision, now, &mut self.effects);
            log.push(Record::Decision { time: now, target: name.clone(), decision });
        }
    }

    fn end_turn(&mut self, id: TargetId, deadline: Timestamp) {
        self.deadlines.set(id, self.hold_due.take().unwrap_or(deadline).min(deadline));
    }

    fn take_turn(&mut self, id: TargetId, now: Timestamp, step: service::Step, log: &mut Vec<Record>) {
        self.guarded(id, now, log, |engine, log| engine.settle(id, now, step, log));
    }

    /// Runs `step` and applies its decisions until it has no more, and notes the deadline.
    fn settle(&mut self, id: TargetId, now: Timestamp, step: service::Step, log: &mut Vec<Record>) {
        self.state.warm_caches(id, now);
        for _ in 0..ROUNDS {
            let Some(target) = self.state.targets.get(id) else { return };
            let context = Context { brief_holds: self.brief_holds, ..Context::new(&self.state, target, now) };
            let deadline = step(target, &context, &mut self.decisions);
            if !self.decisions.is_empty() {
                self.commit(id, now, log);
            }
            if let Some(deadline) = deadline {
                debug_assert!(deadline > now, "a deadline must lie ahead");
                return self.end_turn(id, deadline);
            }
        }
        self.set_aside(id, "its turn did not settle", now, log);
    }
}
