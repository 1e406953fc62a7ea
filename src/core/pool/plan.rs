//! One look at a whole pool: the count that each group should have, and all that this rests on.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::anticipation::Anticipated;
use super::balance;
use super::clock::Clock;
use super::demand::Demand;
use super::evaluator::{Plugins, Purchase};
use super::load::Load;
use super::nodes::PoolNodes;
use super::pool_view::PoolView;
use super::replacement::Replacer;
use super::report::{LISTED, PoolReport, Stay};
use super::reserve::Reserve;
use super::scale_in::{Halt, Limits, RemovalCandidates, Surveyor};
use super::scale_out::{self, Fitted};
use super::summary::total;
use super::waiting::Waiting;
use crate::core::name::Name;
use crate::core::placement::GroupSet;
use crate::core::placement::space::{self, Amounts};
use crate::core::policy::EvaluatorChoice;
use crate::core::record::{Decision, Survey};
use crate::core::resources::Resources;
use crate::core::state::State;
use crate::core::state::pool::Pool;
use crate::core::time::{Span, Timestamp};

/// A survey of more steps than this is logged, and stands for a while.
const LONG_SURVEY: usize = 2_000;
/// It stands for this long a step, so that surveys take a small and steady share of the time.
const REST_PER_STEP: Span = Span::millis(5);
const LONGEST_REST: Span = Span::minutes(1);
/// How long it stands where nothing changes.
const LONGEST_STAND: Span = Span::minutes(10);

/// Whether a logged survey will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    Usual,
    /// Nodes are about to be named.
    FreshSurvey,
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub(super) view: Arc<PoolView>,
    pub(super) now: Timestamp,
    /// By group. `None` where its count is unknown.
    pub(super) wanted: Vec<Option<u32>>,
    /// `None` where a logged survey stood.
    pub(super) candidates: Option<RemovalCandidates>,
    /// The groups that demand would have grow, if they could.
    pub(super) needed_groups: GroupSet,
    pub(super) at_min: GroupSet,
    /// Without a whole inventory of its tasks, a pool removes nothing.
    pub(super) lacks_inventory: bool,
    /// A task that waits although there is room for it.
    pub(super) waiting: Option<Waiting>,
    pub(super) report: PoolReport,
    /// What the tasks that no group can hold ask for.
    pub(super) unplaceable: Resources,
    pub deadline: Timestamp,
    /// What to log for the pool before its groups are decided.
    pub news: Vec<Decision>,
}

/// What a plan is made from.
#[derive(Clone, Copy)]
struct Context<'a> {
    state: &'a State,
    pool: &'a Arc<Pool>,
    plugins: &'a Plugins,
    clock: &'a Clock,
    reserve: Option<&'a Reserve>,
}

/// A pool's demand, fitted into the nodes that it has or awaits.
struct Sizing {
    load: Load,
    /// What the tasks that keep their nodes take.
    settled: Amounts,
    anticipated: Anticipated,
    fitted: Fitted,
    /// Of the nodes that are ready or on their way.
    capacity: Amounts,
}

/// The nodes to add.
struct NodeOrder {
    purchase: Purchase,
    /// By group: those beside `purchase` that keep demand within `utilization`.
    headroom: Vec<u32>,
}

fn keeps_history(pool: &Pool, plugins: Option<&Plugins>) -> bool {
    pool.policy.as_ref().is_some_and(|policy| policy.reads_history())
        || plugins.is_some_and(|own| own.evaluator.is_some())
}

impl Plan {
    /// The present demand, where it is to be logged before a plan is made.
    pub(crate) fn sample(
        state: &State,
        pool: &Pool,
        plugins: Option<&Plugins>,
        now: Timestamp,
    ) -> Option<Decision> {
        let clock = Clock::new(pool, now);
        let view = keeps_history(pool, plugins).then(|| PoolView::of(state, pool, &clock))??;
        let present = Load::of(&Demand::of(state, pool, &view, &clock), &view).sample(&view);
        pool.history.wants(&present, &view.policy, &clock).then(|| Decision::Demand(present.into()))
    }

    /// `None` for a pool without a policy.
    pub(crate) fn of(
        state: &State,
        pool: &Arc<Pool>,
        plugins: &Plugins,
        now: Timestamp,
        depth: Depth,
    ) -> Option<Self> {
        let clock = Clock::new(pool, now);
        let mut view = PoolView::of(state, pool, &clock)?;
        let (reserve, view) = (Reserve::of(pool, &mut view, &clock), Arc::new(view));
        let context = Context { state, pool, plugins, clock: &clock, reserve: reserve.as_ref() };
        let mut plan = Self::blank(state, &view, now);

        let sizing = plan.fit_demand(context);
        plan.note_waiting(&sizing.fitted, context);
        let order = plan.order_nodes(&sizing, context);
        let keep = plan.shrink(&sizing, &order, depth, context);
        plan.set_wanted(&order, &keep);

        plan.note_failure(pool);
        plan.describe(&sizing.fitted, &order.purchase, &order.headroom);
        plan.deadline = clock.deadline();
        Some(plan)
    }

    fn fit_demand(&mut self, Context { state, pool, plugins, clock, .. }: Context<'_>) -> Sizing {
        let view = &self.view;
        let demand = Demand::of(state, pool, view, clock);
        let mut load = Load::of(&demand, view);
        let Demand { mut needs, mut settled, classes } = demand;
        let present = load.sample(view);
        let anticipated = Anticipated::of(pool, &present, view, clock);
        if keeps_history(pool, Some(plugins)) {
            // Only for the deadline: what was due now has been logged.
            pool.history.wants(&present, &view.policy, clock);
        }
        self.unplaceable = total(needs.iter().filter(|need| need.feasible_groups == 0), view);
        needs.extend_from_slice(&anticipated.order);

        let nodes = PoolNodes::of(state, pool, view, clock, &needs);
        // More nodes would not help what fits none, nor what is on a node that may yet come back.
        for needless in [nodes.misfits(), view.space.measure(view.health.in_doubt.iter())] {
            space::add(&mut load.amounts, &needless, -1.0);
            space::add(&mut settled.amounts, &needless, -1.0);
        }
        let fitted = Fitted::new(needs, nodes, plugins);
        let capacity = scale_out::capacity(&fitted.after);

        self.report.demand = classes;
        self.report.capacity = view.space.resources(&capacity);
        self.report.anticipated = total(anticipated.order.iter(), view);
        Sizing { load, settled: settled.amounts, anticipated, fitted, capacity }
    }

    fn note_waiting(&mut self, fitted: &Fitted, Context { state, pool, clock, .. }: Context<'_>) {
        self.waiting = Waiting::of(state, pool, fitted, clock);
        let wait = self.waiting.as_ref().map(|waiting| &waiting.wait);
        if wait != pool.wait.as_deref() {
            self.news.push(Decision::Waiting { wait: wait.cloned().map(Box::new) });
        }
    }

    fn order_nodes(
        &mut self,
        sizing: &Sizing,
        Context { state, pool, plugins, clock, .. }: Context<'_>,
    ) -> NodeOrder {
        let view = &self.view;
        let (mut purchase, failure) = sizing.fitted.evaluate(state, pool, plugins, clock);
        let required = sizing.load.required_capacity(&sizing.settled, sizing.anticipated.order.iter(), view);
        let (mut headroom, is_short) =
            scale_out::add_headroom(&mut purchase, &required, &sizing.capacity, view);
        // A user's evaluator has chosen the groups itself.
        if plugins.evaluator.is_none() && !matches!(view.policy.evaluator, EvaluatorChoice::Script(_)) {
            balance::spread_order(&mut purchase, &mut headroom, view);
        }
        let for_tasks = purchase.blocked.iter().fold(0, |set, need| set | need.feasible_groups);
        self.needed_groups = if is_short { GroupSet::MAX } else { for_tasks };

        self.report.evaluator_error = failure;
        NodeOrder { purchase, headroom }
    }

    fn note_failure(&mut self, pool: &Pool) {
        let failure = self.report.evaluator_error.as_ref().or(self.report.scale_in_error.as_ref());
        if let Some(cause) = failure.filter(|cause| pool.evaluator_error.as_ref() != Some(cause)) {
            self.news.push(Decision::EvaluatorFailed { cause: cause.clone() });
        }
    }

    fn halt(&self) -> Option<Halt> {
        if self.view.health.is_outage {
            return Some(Halt { why: Stay::Outage, only_ready_in: None });
        }
        let Waiting { wait, groups, refusal, .. } = self.waiting.as_ref()?;
        let why = Stay::TaskWaits { target: wait.target.clone(), task: wait.task.clone() };
        Some(Halt { why, only_ready_in: refusal.is_none().then_some(*groups) })
    }

    /// [`Self::nodes_to_keep`], with a replacement begun, followed or ended.
    fn shrink(
        &mut self,
        sizing: &Sizing,
        order: &NodeOrder,
        depth: Depth,
        context: Context<'_>,
    ) -> BTreeMap<Name, u32> {
        let (Context { state, pool, plugins, clock, .. }, view) = (context, self.view.clone());
        let is_safe = !self.lacks_inventory
            && self.halt().is_none()
            && self.pause(state).is_none()
            && plugins.evaluator.is_none();
        let replacer = Replacer { state, pool, view: &view, clock, is_safe };
        let mut replacing = replacer.current();
        // A task that no group can hold now might, by its rules, order a node once others have moved.
        let is_calm = sizing.fitted.rest.is_empty()
            && sizing.fitted.unplaceable.iter().all(|need| !need.shape.has_task_rules())
            && order.headroom.iter().all(|nodes| *nodes == 0);
        let search = replacer.search(&replacing).filter(|_| is_calm);
        self.report.replacement.clone_from(&replacing.swap);

        let depth = if search.is_some() { Depth::FreshSurvey } else { depth };
        let keep = self.nodes_to_keep(sizing, (&order.purchase, search.as_ref()), depth, context);
        if search.is_some() {
            let found = self.candidates.as_mut().and_then(|candidates| candidates.swap.take());
            replacing = replacer.after_search(&replacing, found);
            self.report.replacement.clone_from(&replacing.swap);
        }
        if replacing != pool.replacing {
            self.news.push(Decision::Replacing(replacing.into()));
        }
        keep
    }

    /// The nodes that would be left, for each group that has some to spare.
    fn nodes_to_keep(
        &mut self,
        sizing: &Sizing,
        (purchase, search): (&Purchase, Option<&Limits>),
        depth: Depth,
        Context { state, pool, plugins, clock, reserve }: Context<'_>,
    ) -> BTreeMap<Name, u32> {
        let logged = pool.survey.as_ref().filter(|survey| {
            !clock.has_reached(if pool.changed_since_survey {
                survey.rests_until
            } else {
                survey.stands_until
            })
        });
        if let Some(survey) = logged.filter(|_| depth == Depth::Usual) {
            return survey.keep.clone();
        }
        let Sizing { load, settled, anticipated, fitted, capacity, .. } = sizing;
        let groups = pool
            .groups
            .iter()
            .filter_map(|name| Some((name, &state.group(&self.report.pool, name)?.failures)));
        let expected = anticipated.order.iter().chain(&anticipated.keep);
        let mut required = load.required_capacity(settled, expected, &self.view);
        // Demand that comes back would order its headroom again.
        let utilization = self.view.policy.utilization();
        if let Some(reserve) = reserve.filter(|_| utilization < 1.0) {
            space::add(&mut required, &reserve.room, 1.0 / utilization);
        }
        let surveyor = Surveyor {
            state,
            pool,
            plugins,
            failures: groups.filter(|(_, failures)| failures.drains().next().is_some()).collect(),
            fitted,
            purchase,
            expected: &anticipated.keep,
            reserve,
            required,
            capacity: capacity.clone(),
            halt: self.halt(),
            replaced: self.report.replacement.as_ref().map_or(&[][..], |swap| &swap.old[..]),
            search,
            clock,
        };
        let mut candidates = surveyor.survey();
        self.report.scale_in_error = candidates.script_error.take();
        self.take_candidates(candidates, logged.is_some(), clock).keep
    }

    fn set_wanted(&mut self, order: &NodeOrder, keep: &BTreeMap<Name, u32>) {
        let trial = self.waiting.as_ref().and_then(|waiting| waiting.trial.as_ref());
        for (at, group) in self.view.groups.iter().enumerate() {
            let Some(desired) = group.desired else { continue };
            let base = desired.max(group.bounds.min);
            let for_trial = trial.filter(|trial| trial.group == group.name).map_or(0, |trial| trial.count);
            let replacements = if group.dead > 0 { group.bounds.min + group.dead } else { 0 };
            let swap = self.report.replacement.as_ref().filter(|swap| swap.group == group.name);
            let for_swap = swap.map_or(0, |swap| swap.count);
            let besides = for_trial.max(replacements).max(for_swap).saturating_sub(base).min(group.room);
            let more = (order.purchase.nodes[at] + order.headroom[at]).max(besides);
            self.wanted[at] = Some(group.bounds.clamp(match keep.get(&group.name) {
                Some(keep) if more == 0 => desired.min(for_swap.max(*keep)),
                _ => base + more,
            }));
        }
    }

    fn blank(state: &State, view: &Arc<PoolView>, now: Timestamp) -> Self {
        let name = &view.policy.pool;
        Self {
            view: view.clone(),
            now,
            wanted: vec![None; view.groups.len()],
            candidates: None,
            needed_groups: 0,
            waiting: None,
            at_min: 0,
            lacks_inventory: state.targets.named(name).is_none_or(|pool| pool.inventories.tasks_at.is_none()),
            report: PoolReport { pool: name.clone(), ..PoolReport::default() },
            unplaceable: Resources::default(),
            deadline: Timestamp::NEVER,
            news: Vec::new(),
        }
    }

    fn take_candidates(
        &mut self,
        candidates: RemovalCandidates,
        replaces_one: bool,
        clock: &Clock,
    ) -> Survey {
        let spare = self.view.groups.iter().zip(&candidates.spare).filter(|(_, spare)| spare.len() > 0);
        let rest = Span::from_micros(REST_PER_STEP.micros() * candidates.steps as i64).min(LONGEST_REST);
        let survey = Survey {
            keep: spare
                .map(|(group_state, spare)| {
                    (group_state.name.clone(), group_state.counted.saturating_sub(spare.len()))
                })
                .collect(),
            rests_until: self.now + rest,
            stands_until: self.now + LONGEST_STAND,
        };
        let is_logged = candidates.steps > LONG_SURVEY || replaces_one;
        if is_logged {
            clock.wake_at(survey.stands_until);
            self.news.push(Decision::Surveyed(survey.clone().into()));
        }
        // A logged survey does not say, and the hold must not depend on which of the two is at hand.
        self.at_min = if is_logged { 0 } else { candidates.at_min };
        self.report.spare =
            candidates.spare.iter().flat_map(|spare| &spare.named).take(LISTED).cloned().collect();
        self.report.stays = candidates.stays.iter().take(LISTED).cloned().collect();
        self.candidates = Some(candidates);
        survey
    }
}
