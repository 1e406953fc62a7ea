//! Plans that are made apart from the engine, so that a large pool delays no other target.
//!
//! [`ClusterEvent::PlanStarted`] takes a copy of a pool's part of the state. A [`PlanJob`] decides on
//! that copy, on any thread. [`ClusterEvent::PlanEnded`] logs those of its decisions that still stand.
//! Both are in the log, so deciding again takes the same copy and ends the plan at the same point.

use super::Engine;
use super::set_aside::attempt;
use super::staleness::Staleness;
use crate::core::name::Name;
use crate::core::record::{ClusterEvent, Decision, Record};
use crate::core::state::pool::Pool;
use crate::core::state::{State, TargetId};
use crate::core::time::{Span, Timestamp};

/// A pool within all of these is planned in a millisecond or two, in the engine's own turn.
const SMALL_GROUPS: usize = 8;
const SMALL_NODES: usize = 100;
const SMALL_TASKS: u64 = 1_000;
const SMALL_SERVICES: usize = 16;
const SMALL_WAITING_SHAPES: usize = 16;
/// Beyond these its budgets are part of the plan too, except when a service that has none scales out.
const SHARED_NODES: usize = 500;
const SHARED_SERVICES: usize = 100;

/// A plan that is yet to be made.
#[derive(Debug)]
pub struct PlanJob {
    pool: Name,
    copy: Box<Engine>,
}

/// What a [`PlanJob`] decided, none of which is logged yet.
#[derive(Debug)]
pub struct PlanDraft {
    pool: Name,
    /// The copy, as it was before the plan.
    basis: State,
    outcome: Result<Decided, String>,
}

#[derive(Debug)]
struct Decided {
    records: Vec<Record>,
    deadline: Timestamp,
}

impl PlanJob {
    pub fn run(self) -> PlanDraft {
        let Self { pool, mut copy } = self;
        let basis = copy.state.clone();
        let outcome = attempt(|| {
            let (mut records, now) = (Vec::new(), basis.clock());
            if let Some(id) = basis.targets.id(&pool) {
                copy.plan_on_copy(id, now, &mut records);
            }
            Decided { records, deadline: copy.deadlines.next().unwrap_or(Timestamp::NEVER) }
        });
        PlanDraft { pool, basis, outcome }
    }
}

impl PlanDraft {
    /// For a job that gave no result, such as one that overran.
    pub fn failed(pool: Name, cause: String) -> Self {
        Self { pool, basis: State::default(), outcome: Err(cause) }
    }
}

fn is_small(pool: &Pool) -> bool {
    let is_plain =
        pool.policy.as_ref().is_none_or(|policy| policy.groups.len() <= SMALL_GROUPS && !policy.has_script());
    is_plain
        && pool.nodes.len() <= SMALL_NODES
        && pool.live_tasks() <= SMALL_TASKS
        && pool.services.len() <= SMALL_SERVICES
        && pool.waiting.len() <= SMALL_WAITING_SHAPES
}

fn is_slow_to_share(pool: &Pool) -> bool {
    pool.nodes.len() > SHARED_NODES || pool.services.len() > SHARED_SERVICES
}

impl Engine {
    /// The pools that have become due a plan since the last call. There are none before a
    /// [`ClusterEvent::PlannerStarted`]: until then [`Self::decide`] plans every pool itself.
    pub fn take_due_plans(&mut self) -> Vec<Name> {
        if self.due_plans.is_empty() {
            return Vec::new();
        }
        let mut due = Vec::new();
        self.due_plans.drain_into(&mut due);
        due.into_iter().filter_map(|id| Some(self.state.targets.get(id)?.name.clone())).collect()
    }

    /// Logs the start of a plan. `None` for a pool that no longer needs one.
    pub fn start_plan(&mut self, pool: &Name, now: Timestamp, log: &mut Vec<Record>) -> Option<PlanJob> {
        let id = self.state.targets.id(pool).filter(|id| self.is_planned_apart(*id))?;
        if self.state.targets.get(id)?.scaling.set_aside(now).is_some() {
            return None;
        }
        let event = ClusterEvent::PlanStarted { pool: pool.clone() };
        self.append(Record::Cluster { time: now, event }, log);
        let mut copy = Self { state: self.state.copy_for_pool(pool), ..Self::default() };
        copy.plugins.extend(self.plugins.get(pool).map(|plugins| (pool.clone(), plugins.clone())));
        Some(PlanJob { pool: pool.clone(), copy: copy.into() })
    }

    /// Logs the end of a plan, and then its decisions. `rests_on` is the position of its start.
    /// Call [`Self::decide`] both before and after, and never amid a backlog.
    pub fn end_plan(&mut self, draft: PlanDraft, rests_on: i64, now: Timestamp, log: &mut Vec<Record>) {
        let PlanDraft { pool, basis, outcome } = draft;
        let id = self.state.targets.id(&pool);
        let event = ClusterEvent::PlanEnded { pool, rests_on, failure: outcome.as_ref().err().cloned() };
        self.append(Record::Cluster { time: now, event }, log);
        let (Some(id), now) = (id.filter(|id| self.is_planned_apart(*id)), self.state.clock()) else {
            return;
        };
        match outcome {
            Ok(decided) => self.adopt(id, &basis, decided, now, log),
            Err(cause) => self.set_aside(id, &cause, now, log),
        }
    }

    /// Whether [`Self::mark`] has seen the start of this pool's plan, and not its end.
    pub fn is_planning(&self, pool: &Name) -> bool {
        self.marked_plans.contains_key(pool)
    }

    pub(super) fn mark_plan_started(&mut self, pool: Name, time: Timestamp, log: &mut Vec<Record>) {
        match self.start_plan(&pool, time, log) {
            Some(job) => self.marked_plans.insert(pool, job),
            None => self.marked_plans.remove(&pool),
        };
    }

    /// A plan that failed is not made again: whether it overruns depends on the machine.
    pub(super) fn mark_plan_ended(
        &mut self,
        pool: Name,
        rests_on: i64,
        failure: Option<String>,
        time: Timestamp,
        log: &mut Vec<Record>,
    ) {
        let draft = match (self.marked_plans.remove(&pool), failure) {
            (_, Some(cause)) => PlanDraft::failed(pool, cause),
            (Some(job), None) => job.run(),
            (None, None) => {
                let event = ClusterEvent::PlanEnded { pool, rests_on, failure: None };
                return self.append(Record::Cluster { time, event }, log);
            }
        };
        self.end_plan(draft, rests_on, time, log);
    }

    /// This depends on the log alone, and never on how long a plan took.
    pub(super) fn is_planned_apart(&self, id: TargetId) -> bool {
        let Some(target) = self.state.targets.get(id).filter(|_| self.state.has_planner) else {
            return false;
        };
        let pool = target.pool.as_ref().filter(|pool| pool.policy.is_some());
        pool.is_some_and(|pool| !is_small(pool) || self.plugins.contains_key(&target.name))
    }

    pub(super) fn is_shared_apart(&self, id: TargetId) -> bool {
        self.is_planned_apart(id) && self.pool(id).is_some_and(|pool| is_slow_to_share(pool))
    }

    pub(super) fn request_plan(&mut self, id: TargetId) {
        self.due_plans.push(id);
        // So that the log has the decision in which the pool's deadline passed.
        self.batch_is_open = true;
    }

    fn plan_on_copy(&mut self, id: TargetId, now: Timestamp, log: &mut Vec<Record>) {
        if let Some(pool) = self.pool(id).filter(|pool| is_slow_to_share(pool)) {
            let services: Vec<TargetId> =
                pool.services.iter().filter_map(|name| self.state.targets.id(name)).collect();
            for service in services {
                self.renew_claim(service, now, log);
            }
            self.share(id, now, log);
        }
        self.take_pool_turn(id, now, log);
    }

    fn adopt(
        &mut self,
        id: TargetId,
        basis: &State,
        decided: Decided,
        now: Timestamp,
        log: &mut Vec<Record>,
    ) {
        let Some(mut staleness) = Staleness::of(basis, &self.state, id, &decided.records) else {
            return self.request_plan(id);
        };
        let mut standing = Vec::new();
        for record in decided.records {
            if let Record::Decision { target, decision, .. } = record
                && let Some(target) = self.state.targets.id(&target)
                && staleness.admits(target, &decision)
            {
                standing.push((target, decision));
            }
        }
        let (has_changed, is_whole) = (staleness.has_changed(), staleness.is_whole());
        for (target, mut decision) in standing {
            postpone(&mut decision, now - basis.clock());
            if let Decision::Surveyed(survey) = &mut decision
                && has_changed
            {
                survey.stands_until = survey.rests_until;
            }
            if let (Decision::Budget { .. }, Some(service)) = (&decision, self.state.targets.get(target)) {
                // Its claim may have risen since, so its turn must look at that afresh.
                self.claims.remove(&service.name);
                self.slack.remove(&id);
            }
            // A service acts on its budget in its own turn, and a group ends its cooldowns there.
            if target != id {
                self.undecided.push(target);
            }
            self.decisions.push(decision);
            self.commit(target, now, log);
        }
        self.queue_touched();
        self.end_turn(id, decided.deadline);
        if !is_whole {
            self.request_plan(id);
        }
    }
}

/// A command and its cooldowns date from when they are logged.
fn postpone(decision: &mut Decision, delay: Span) {
    if let Decision::Commanded(commanded) = decision {
        let command = &mut commanded.command;
        (command.time, command.expires) = (command.time + delay, command.expires.map(|time| time + delay));
    } else if let Decision::CooldownStarted(cooldown) = decision {
        (cooldown.started_at, cooldown.ends_at) = (cooldown.started_at + delay, cooldown.ends_at + delay);
    }
}
