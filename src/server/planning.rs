//! When the writer starts and ends the plans that are made on other threads. No I/O.
//!
//! What it chooses by the clock is logged, so none of this bears on deciding again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::core::PlanDraft;
use crate::core::name::Name;
use crate::core::policy::PoolPolicy;
use crate::core::state::State;
use crate::core::time::{Span, Timestamp};
use crate::store::Position;

/// A plan that takes longer has overrun, and its pool is set aside.
const LONGEST_PLAN: Span = Span::minutes(1);
/// After a plan, the pool's next waits as long as it took, within these. That bounds the rows that
/// a busy pool logs, and its share of a core.
const SHORTEST_PAUSE: Span = Span::millis(50);
const LONGEST_PAUSE: Span = Span::millis(500);
/// Plans under way at once. Those that have overrun do not count.
const MOST_PLANS: usize = 8;

#[derive(Debug)]
struct Running {
    position: Position,
    started_at: Timestamp,
    policy: Option<Arc<PoolPolicy>>,
    draft: Option<PlanDraft>,
}

#[derive(Debug, Default)]
pub(crate) struct Planning {
    /// In the order in which they became due, so that none starves.
    due: Vec<Name>,
    is_due: BTreeSet<Name>,
    running: BTreeMap<Name, Running>,
    /// A thread cannot be stopped. While it runs on, its pool gets no other under the same policy.
    overrun: BTreeMap<Name, Running>,
    paused_until: BTreeMap<Name, Timestamp>,
}

fn policy_of<'a>(state: &'a State, pool: &Name) -> Option<&'a Arc<PoolPolicy>> {
    state.pool(pool)?.policy.as_ref()
}

impl Planning {
    pub(crate) fn note_due(&mut self, pools: Vec<Name>) {
        self.due.extend(pools.into_iter().filter(|pool| self.is_due.insert(pool.clone())));
    }

    /// Forgets the plans whose policy has been replaced, so that the new one does not wait for them.
    pub(crate) fn drop_replaced(&mut self, state: &State) {
        for plans in [&mut self.running, &mut self.overrun] {
            plans.retain(|pool, plan| plan.policy.as_ref() == policy_of(state, pool));
        }
    }

    /// The due pools that wait for no plan, each with the time at which it may start.
    fn startable(&self) -> impl Iterator<Item = (usize, Timestamp)> {
        let is_free = |pool: &Name| !self.running.contains_key(pool) && !self.overrun.contains_key(pool);
        let due = self.due.iter().enumerate().take_while(|_| self.running.len() < MOST_PLANS);
        due.filter(move |(_, pool)| is_free(pool))
            .map(|(at, pool)| (at, self.paused_until.get(pool).copied().unwrap_or_default()))
    }

    pub(crate) fn next_to_start(&mut self, now: Timestamp) -> Option<Name> {
        let (at, _) = self.startable().find(|(_, from)| *from <= now)?;
        let pool = self.due.remove(at);
        self.is_due.remove(&pool);
        self.paused_until.remove(&pool);
        Some(pool)
    }

    pub(crate) fn started(&mut self, pool: Name, position: Position, state: &State, now: Timestamp) {
        let policy = policy_of(state, &pool).cloned();
        self.running.insert(pool, Running { position, started_at: now, policy, draft: None });
    }

    /// Takes the result of the plan that started at `position`, unless that has been given up.
    pub(crate) fn finished(&mut self, position: Position, draft: PlanDraft) {
        self.overrun.retain(|_, plan| plan.position != position);
        if let Some(plan) = self.running.values_mut().find(|plan| plan.position == position) {
            plan.draft = Some(draft);
        }
    }

    /// A plan that has finished or overrun, with the position of its start.
    pub(crate) fn next_to_end(&mut self, now: Timestamp) -> Option<(Position, PlanDraft)> {
        let pool = self.running.iter().find(|(_, plan)| plan.ends_at() <= now)?.0.clone();
        let mut plan = self.running.remove(&pool)?;
        let position = plan.position;
        let pause = (now - plan.started_at).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.paused_until.insert(pool.clone(), now + pause);
        let draft = plan.draft.take().unwrap_or_else(|| {
            self.overrun.insert(pool.clone(), plan);
            PlanDraft::failed(pool, format!("its plan took more than {LONGEST_PLAN}"))
        });
        Some((position, draft))
    }

    pub(crate) fn next_wake(&self) -> Option<Timestamp> {
        self.running.values().map(Running::ends_at).chain(self.startable().map(|(_, from)| from)).min()
    }
}

impl Running {
    fn ends_at(&self) -> Timestamp {
        if self.draft.is_some() { self.started_at } else { self.started_at + LONGEST_PLAN }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Engine;
    use crate::core::input::Message;
    use crate::core::record::{ClusterEvent, Code};

    fn apply_policy(engine: &mut Engine, max: u32, now: Timestamp) {
        let groups = format!(r#"[{{"name": "std", "max": {max}}}]"#);
        let policy = format!(r#"{{"groups": {groups}, "evaluator": {{"script": "1"}}}}"#);
        engine.ingest(Message::new("policy.p", policy, now), &mut Vec::new());
    }

    #[test]
    fn a_plan_that_overruns_sets_its_pool_aside_and_a_new_policy_waits_for_nothing() {
        let (mut engine, mut planning, mut log) = (Engine::new(), Planning::default(), Vec::new());
        let (pool, start): (Name, _) = ("p".parse().unwrap(), Timestamp::EPOCH + Span::hours(1));
        engine.mark(ClusterEvent::PlannerStarted {}, start, &mut log);
        apply_policy(&mut engine, 1, start);
        planning.started(pool.clone(), 7, engine.state(), start);
        planning.note_due(vec![pool.clone()]);
        assert_eq!((planning.next_to_start(start), planning.next_wake()), (None, Some(start + LONGEST_PLAN)));

        let (position, draft) = planning.next_to_end(start + LONGEST_PLAN).unwrap();
        engine.end_plan(draft, position, start + LONGEST_PLAN, &mut log);
        let reason = engine.explain("p", start + LONGEST_PLAN).unwrap().reason;
        assert!(reason.code == Code::SetAside && reason.text.contains("more than 1m"), "{reason:?}");
        let later = start + Span::minutes(2);
        assert_eq!(planning.next_to_start(later), None);

        apply_policy(&mut engine, 2, later);
        planning.drop_replaced(engine.state());
        assert_eq!(planning.next_to_start(later), Some(pool.clone()));
        assert!(engine.start_plan(&pool, later, &mut log).is_some());
    }
}
