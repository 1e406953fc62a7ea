//! The turns of pools. Budgets come first, then the services that they limit, then the nodes, so
//! that a service's nodes are ordered in the same decision as its tasks. A pool that is
//! planned apart is only noted as due: see `planner`.

use std::sync::Arc;

use super::{Engine, ROUNDS};
use crate::core::pool::{Claim, Depth, Outcome, Plan, Plugins, Pool, budget};
use crate::core::record::{Decision, Explanation, Record, Wanted};
use crate::core::service::{self, Context};
use crate::core::state::{Target, TargetId};
use crate::core::time::{Span, Timestamp};

/// Input that has gone undecided for longer than this is a backlog, and not just a batch.
const BACKLOG: Span = Span::seconds(10);

impl Engine {
    /// Queues a pool, or a service that declares its demand in one. The latter must wait its turn.
    #[inline]
    pub(super) fn queue_for_pool(&mut self, id: TargetId) -> bool {
        let Some(target) = self.state.targets.get(id) else { return false };
        if target.pool.is_some() {
            self.pools.push(id);
        }
        let is_pooled = target.service.declared_pool().is_some();
        if is_pooled {
            self.pooled.push(id);
        } else if !self.claims.is_empty() {
            self.claims.remove(&target.name);
        }
        is_pooled
    }

    pub(super) fn decide_pools(&mut self, now: Timestamp, log: &mut Vec<Record>) {
        for _ in 0..ROUNDS {
            self.take_round(now, log);
            if self.pooled.is_empty() {
                break;
            }
        }
    }

    /// Leaves queued the services whose budgets were changed by their pool's own commands.
    fn take_round(&mut self, now: Timestamp, log: &mut Vec<Record>) {
        let (mut pools, mut services) = (Vec::new(), Vec::new());
        self.pools.drain_into(&mut pools);
        for pool in &pools {
            self.slack.remove(pool);
        }
        let mut sharing: Vec<_> = pools.iter().copied().filter(|pool| !self.is_shared_apart(*pool)).collect();
        // A command changes `desired`, which a claim may rest on.
        for _ in 0..ROUNDS {
            self.pooled.drain_into(&mut services);
            sharing.extend(services.iter().filter_map(|id| self.renew_claim(*id, now, log)));
            services.iter().for_each(|id| self.pooled.push(*id));
            sharing.sort_unstable();
            sharing.dedup();
            sharing.drain(..).for_each(|pool| self.share(pool, now, log));

            self.pooled.drain_into(&mut services);
            for &id in &services {
                self.take_turn(id, now, service::decide, log);
                if !self.effects.touched.is_empty() {
                    pools.append(&mut self.effects.touched);
                    self.pooled.push(id);
                }
            }
            if self.pooled.is_empty() {
                break;
            }
        }
        pools.sort_unstable();
        pools.dedup();
        for pool in pools {
            if self.is_planned_apart(pool) {
                self.request_plan(pool);
                continue;
            }
            self.guarded(pool, now, log, |engine, log| engine.take_pool_turn(pool, now, log));
            // The nodes that it removed may have been unlike those that could take their place.
            if !std::mem::take(&mut self.effects.touched).is_empty() {
                self.share(pool, now, log);
                self.effects.touched.clear();
            }
        }
    }

    /// Returns the service's pool, if that must be shared out again.
    pub(super) fn renew_claim(
        &mut self,
        id: TargetId,
        now: Timestamp,
        log: &mut Vec<Record>,
    ) -> Option<TargetId> {
        let claim = self.guarded(id, now, log, |engine, _| {
            engine.state.warm_caches(id, now);
            let target = engine.state.targets.get(id)?;
            service::claim(target, &Context::new(&engine.state, target, now))
        });
        let target = self.state.targets.get(id)?;
        // One that is set aside keeps what it has.
        let claim =
            claim.unwrap_or_else(|| target.desired().map(|count| Claim { wanted: count, least: count }));
        let before = match claim {
            Some(claim) => self.claims.insert(target.name.clone(), claim),
            None => self.claims.remove(&target.name),
        };
        let pool = self.state.targets.id(target.service.declared_pool().filter(|_| claim != before)?)?;
        if self
            .slack
            .get_mut(&pool)
            .zip(claim)
            .is_some_and(|(slack, claim)| slack.admits(&target.name, claim))
        {
            return None;
        }
        self.slack.remove(&pool);
        // A scale-out that no budget limits cannot wait for a plan: running tasks are not taken back.
        let is_unlimited_rise =
            target.service.budget.is_none() && claim.map(|claim| claim.wanted) > target.desired();
        if self.is_shared_apart(pool) && !is_unlimited_rise {
            self.request_plan(pool);
            return None;
        }
        Some(pool)
    }

    pub(super) fn share(&mut self, id: TargetId, now: Timestamp, log: &mut Vec<Record>) {
        self.slack.remove(&id);
        let shared = self.guarded(id, now, log, |engine, _| {
            engine.pool(id).map(|pool| budget::share(&engine.state, pool, &engine.claims, now))
        });
        let Some(budget::Shared { changes, slack }) = shared.flatten() else { return };
        self.slack.extend(slack.map(|slack| (id, slack)));
        for (service, count) in changes {
            let Some(service) = self.state.targets.id(&service) else { continue };
            self.decisions.push(Decision::Budget { count });
            self.commit(service, now, log);
            self.pooled.push(service);
        }
    }

    pub(super) fn pool(&self, id: TargetId) -> Option<&Arc<Pool>> {
        self.state.targets.get(id)?.pool.as_ref()
    }

    fn plan(&self, id: TargetId, now: Timestamp, depth: Depth) -> Option<Plan> {
        let plugins = self.plugins.get(&self.state.targets.get(id)?.name);
        Plan::of(&self.state, self.pool(id)?, plugins.unwrap_or(&Plugins::default()), now, depth)
    }

    /// A plan whose news is logged, with the ids of its groups.
    fn adopt_plan(
        &mut self,
        id: TargetId,
        now: Timestamp,
        depth: Depth,
        log: &mut Vec<Record>,
    ) -> Option<(Plan, Vec<TargetId>)> {
        if let Some(sample) = Plan::sample(
            &self.state,
            self.pool(id)?,
            self.plugins.get(&self.state.targets.get(id)?.name),
            now,
        ) {
            self.decisions.push(sample);
            self.commit(id, now, log);
        }
        let mut plan = self.plan(id, now, depth)?;
        self.decisions.append(&mut plan.news);
        self.commit(id, now, log);
        let groups = plan.groups().map(|name| self.state.targets.id(name)).collect::<Option<_>>()?;
        Some((plan, groups))
    }

    pub(super) fn take_pool_turn(&mut self, id: TargetId, now: Timestamp, log: &mut Vec<Record>) {
        let mut depth = Depth::Usual;
        for _ in 0..ROUNDS {
            let Some((plan, groups)) = self.adopt_plan(id, now, depth, log) else { return };
            let mut deadline = Some(Timestamp::NEVER);
            depth = Depth::Usual;
            for (group, &target) in groups.iter().enumerate() {
                let mut outcome = Outcome::Again;
                while outcome == Outcome::Again {
                    outcome = plan.decide(&self.state, group, &mut self.decisions);
                    self.commit(target, now, log);
                }
                match outcome {
                    Outcome::Holds(until) => deadline = deadline.map(|deadline| deadline.min(until)),
                    Outcome::NeedsSurvey => (deadline, depth) = (None, Depth::FreshSurvey),
                    // Its own turn, like a service's, is what ends its cooldowns.
                    _ => {
                        self.take_turn(target, now, service::decide, log);
                        deadline = None;
                    }
                }
            }
            if let Some(deadline) = deadline {
                let deadline = deadline.min(plan.conclude(&self.state, &mut self.decisions));
                self.commit(id, now, log);
                debug_assert!(deadline > now, "a deadline must lie ahead");
                return self.end_turn(id, deadline);
            }
        }
        // With no cooldown, an evaluator that is never content would order nodes without end.
        self.end_turn(id, now + Span::seconds(1));
    }

    /// Logs the counts that a pool's groups want, and acts on nothing.
    pub(super) fn observe_pool(&mut self, id: TargetId, now: Timestamp, log: &mut Vec<Record>) {
        if self.is_planned_apart(id) {
            return self.note_unobserved(id, now, log);
        }
        // A large pool is followed through a backlog only as often as it is surveyed.
        if let Some(until) = self.pool(id).map(|pool| pool.survey_rests_until()).filter(|until| *until > now)
        {
            return self.deadlines.set(id, until);
        }
        let Some((plan, groups)) = self.adopt_plan(id, now, Depth::Usual, log) else { return };
        for (group, &target) in groups.iter().enumerate() {
            self.decisions.extend(plan.observe(&self.state, group));
            self.commit(target, now, log);
        }
        self.deadlines.set(id, plan.deadline);
    }

    /// A pool that is planned apart is not followed through a backlog. Nobody knows what it wanted
    /// then, so that time must not count towards a scale-in.
    fn note_unobserved(&mut self, id: TargetId, now: Timestamp, log: &mut Vec<Record>) {
        let Some((pool, since)) = self.pool(id).zip(self.state.undecided_since) else { return };
        let Some(policy) = pool.policy.clone().filter(|_| pool.changed_at > since + BACKLOG) else { return };
        for group in &policy.groups {
            let Some(group) = self.state.group_id(&policy.pool, &group.name) else { continue };
            let wanted = self.state.targets.get(group).and_then(|group| group.scaling.debounce().current());
            let blind = wanted.filter(|wanted| !wanted.blind).map(|wanted| Wanted { blind: true, ..wanted });
            self.decisions.extend(blind.map(Decision::Wanted));
            self.commit(group, now, log);
        }
    }

    pub(super) fn explain_pool(&self, target: &Target, now: Timestamp) -> Option<Explanation> {
        let pool = &target.pool_policy()?.pool;
        let mut plan = self.plan(self.state.targets.id(pool)?, now, Depth::FreshSurvey)?;
        plan.list_every_node();
        if *pool == target.name {
            Some(plan.explain(&self.state))
        } else {
            plan.explain_group(&self.state, &target.name)
        }
    }
}
