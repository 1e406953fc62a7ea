//! The turns of pools. Budgets come first, then the services that they limit, then the nodes, so
//! that a service's nodes are ordered in the same decision as its tasks.

use std::sync::Arc;

use super::{Engine, ROUNDS};
use crate::core::pool::{Depth, Outcome, Plan, Plugins, Pool, budget};
use crate::core::record::{Decision, Explanation, Record};
use crate::core::service::{self, Context};
use crate::core::state::{Target, TargetId};
use crate::core::time::{Span, Timestamp};

impl Engine {
    /// Queues a pool, or a service that declares its demand in one. The latter must wait its turn.
    #[inline]
    pub(super) fn set_aside(&mut self, id: TargetId) -> bool {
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
        let mut sharing = pools.clone();
        // A command changes `desired`, which a claim may rest on.
        for _ in 0..ROUNDS {
            self.pooled.drain_into(&mut services);
            sharing.extend(services.iter().filter_map(|id| self.renew_claim(*id, now)));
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
            self.take_pool_turn(pool, now, log);
            // The nodes that it removed may have been unlike those that could take their place.
            if !std::mem::take(&mut self.effects.touched).is_empty() {
                self.share(pool, now, log);
                self.effects.touched.clear();
            }
        }
    }

    /// Returns the service's pool, if the claim has changed.
    fn renew_claim(&mut self, id: TargetId, now: Timestamp) -> Option<TargetId> {
        self.state.warm_caches(id, now);
        let target = self.state.targets.get(id)?;
        let claim = service::claim(target, &Context::new(&self.state, target, now));
        let before = match claim {
            Some(claim) => self.claims.insert(target.name.clone(), claim),
            None => self.claims.remove(&target.name),
        };
        self.state.targets.id(target.service.declared_pool().filter(|_| claim != before)?)
    }

    fn share(&mut self, id: TargetId, now: Timestamp, log: &mut Vec<Record>) {
        let changes = self.pool(id).map(|pool| budget::changes(&self.state, pool, &self.claims, now));
        for (service, count) in changes.unwrap_or_default() {
            let Some(service) = self.state.targets.id(&service) else { continue };
            self.decisions.push(Decision::Budget { count });
            self.commit(service, now, log);
            self.pooled.push(service);
        }
    }

    fn pool(&self, id: TargetId) -> Option<&Arc<Pool>> {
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

    fn take_pool_turn(&mut self, id: TargetId, now: Timestamp, log: &mut Vec<Record>) {
        if let Some(until) = self.pool(id).map(|pool| pool.rests_until()).filter(|until| *until > now) {
            return self.deadlines.set(id, until);
        }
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
