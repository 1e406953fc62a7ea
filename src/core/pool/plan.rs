//! One look at a whole pool: the count that each group should have, and all that this rests on.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use super::anticipation::Anticipated;
use super::clock::Clock;
use super::demand::Demand;
use super::evaluator::{Plugins, Purchase};
use super::nodes::PoolNodes;
use super::pool_view::PoolView;
use super::report::{Cause, GroupReport, LISTED, PoolReport, TaskReport};
use super::scale_in::{RemovalCandidates, Surveyor};
use super::scale_out::{self, Fitted};
use crate::core::placement::GroupSet;
use crate::core::placement::PendingTasks;
use crate::core::placement::space::{self, Amounts};
use crate::core::policy::EvaluatorChoice;
use crate::core::record::{Decision, DemandSample, Survey};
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

/// A scale-out plan of more steps than this, some milliseconds, is followed by a rest.
const LONG_PLAN: usize = 8_000;
const PLAN_REST: Span = Span::millis(500);

/// Whether a logged survey will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Usual,
    /// Nodes are about to be named.
    FreshSurvey,
}

#[derive(Debug)]
pub struct Plan {
    pub(super) view: Arc<PoolView>,
    pub(super) now: Timestamp,
    /// By group. `None` where its count is unknown.
    pub(super) wanted: Vec<Option<u32>>,
    /// `None` where a logged survey stood.
    pub(super) findings: Option<RemovalCandidates>,
    /// The groups that demand would have grow, if they could.
    pub(super) sought: GroupSet,
    pub(super) at_min: GroupSet,
    /// Without a whole inventory of its tasks, a pool removes nothing.
    pub(super) lacks_inventory: bool,
    pub(super) report: PoolReport,
    /// What the tasks that no group can hold ask for.
    pub(super) unplaceable: Resources,
    pub deadline: Timestamp,
    pub(super) rests_until: Option<Timestamp>,
    /// What to log for the pool before its groups are decided.
    pub news: Vec<Decision>,
}

/// The demand that is there at one time.
struct Load {
    /// With tasks that take turns counted once for each place that they need.
    amounts: Amounts,
    tasks: f64,
}

impl Load {
    fn of(demand: &Demand, view: &PoolView) -> Self {
        let mut load = Self { amounts: demand.settled.0.clone(), tasks: demand.settled.1 as f64 };
        let window = (view.policy.evaluator != EvaluatorChoice::Pack).then(|| view.start_within());
        for need in demand.needs.iter().filter(|need| need.feasible_groups != 0) {
            let turns = window
                .zip(need.shape.duration)
                .map_or(1, |(window, each)| 1 + window.micros() / each.micros().max(1));
            let places = f64::from(need.count) / turns as f64;
            space::add(&mut load.amounts, &need.amounts, places);
            load.tasks += places;
        }
        load
    }

    fn sample(&self, view: &PoolView) -> DemandSample {
        DemandSample {
            tasks: (self.tasks * 1e4).round() / 1e4,
            resources: view.space.resources(&self.amounts),
        }
    }

    /// The capacity within whose `utilization` this is, with `more`.
    fn least_capacity<'a>(
        &self,
        settled: &Amounts,
        more: impl Iterator<Item = &'a PendingTasks>,
        view: &PoolView,
    ) -> Amounts {
        let utilization = view.policy.utilization();
        // Without headroom, the demand that has no node is the evaluator's alone.
        if utilization == 1.0 {
            return settled.clone();
        }
        let mut amounts = self.amounts.clone();
        more.for_each(|need| space::add(&mut amounts, &need.amounts, need.count.into()));
        amounts.iter().map(|amount| amount / utilization).collect()
    }
}

fn keeps_history(pool: &Pool, plugins: Option<&Plugins>) -> bool {
    pool.policy.as_ref().is_some_and(|policy| policy.reads_history())
        || plugins.is_some_and(|own| own.evaluator.is_some())
}

impl Plan {
    /// The present demand, where it is to be logged before a plan is made.
    pub fn sample(state: &State, pool: &Pool, plugins: Option<&Plugins>, now: Timestamp) -> Option<Decision> {
        let clock = Clock::new(pool, now);
        let view = keeps_history(pool, plugins).then(|| PoolView::of(state, pool, &clock))??;
        let present = Load::of(&Demand::of(state, pool, &view, &clock), &view).sample(&view);
        pool.history.wants(&present, &view.policy, &clock).then(|| Decision::Demand(present.into()))
    }

    /// `None` for a pool without a policy.
    pub fn of(
        state: &State,
        pool: &Arc<Pool>,
        plugins: &Plugins,
        now: Timestamp,
        depth: Depth,
    ) -> Option<Self> {
        let clock = Clock::new(pool, now);
        let view = Arc::new(PoolView::of(state, pool, &clock)?);
        let mut demand = Demand::of(state, pool, &view, &clock);
        let mut load = Load::of(&demand, &view);
        let present = load.sample(&view);
        let anticipated = Anticipated::of(pool, &present, &view, &clock);
        let mut plan = Self::blank(state, &view, now);
        if keeps_history(pool, Some(plugins)) {
            // Only for the deadline: what was due now has been logged.
            pool.history.wants(&present, &view.policy, &clock);
        }

        plan.unplaceable = total(demand.needs.iter().filter(|need| need.feasible_groups == 0), &view);
        demand.needs.extend_from_slice(&anticipated.order);
        let nodes = PoolNodes::of(state, pool, &view, &clock, &demand.needs);
        let misfits = nodes.misfits();
        [&mut load.amounts, &mut demand.settled.0]
            .into_iter()
            .for_each(|total| space::add(total, &misfits, -1.0));
        let fitted = Fitted::new(demand.needs, nodes, plugins);
        let (mut purchase, failure) = fitted.evaluate(pool, plugins, &clock);
        let capacity = scale_out::capacity(&fitted.after);
        let least = load.least_capacity(&demand.settled.0, anticipated.order.iter(), &view);
        let (headroom, is_tight) = scale_out::add_headroom(&mut purchase, &least, &capacity, &view);
        plan.sought = if is_tight {
            GroupSet::MAX
        } else {
            purchase.blocked.iter().fold(0, |set, need| set | need.feasible_groups)
        };

        let standing = pool.survey.as_ref().filter(|survey| {
            !clock.has_reached(if pool.changed_since_survey {
                survey.rests_until
            } else {
                survey.stands_until
            })
        });
        let keep = match standing.filter(|_| depth == Depth::Usual) {
            Some(survey) => survey.keep.clone(),
            None => {
                let least = load.least_capacity(
                    &demand.settled.0,
                    anticipated.order.iter().chain(&anticipated.keep),
                    &view,
                );
                let (reserve, capacity) = (anticipated.keep.as_slice(), capacity.clone());
                let surveyor = Surveyor {
                    state,
                    pool,
                    plugins,
                    fitted: &fitted,
                    purchase: &purchase,
                    reserve,
                    least,
                    capacity,
                };
                plan.take_findings(surveyor.survey(), standing.is_some(), &clock).keep
            }
        };
        for (group, group_state) in view.groups.iter().enumerate() {
            let more = purchase.nodes[group] + headroom[group];
            plan.wanted[group] = group_state.desired.map(|desired| match keep.get(&group_state.name) {
                Some(keep) if more == 0 => group_state.bounds.clamp(desired.min(*keep)),
                _ => group_state.bounds.clamp(desired.max(group_state.bounds.min) + more),
            });
        }

        if let Some(cause) = failure.clone().filter(|cause| pool.evaluator_error.as_ref() != Some(cause)) {
            plan.news.push(Decision::EvaluatorFailed { cause });
        }
        plan.report.evaluator_error = failure;
        plan.report.demand = demand.classes;
        plan.report.capacity = view.space.resources(&capacity);
        plan.report.anticipated = total(anticipated.order.iter(), &view);
        plan.describe(&fitted, &purchase, &headroom);
        plan.deadline = clock.deadline();
        let played =
            if pool.knows_durations && !fitted.rest.is_empty() { demand.settled.1 as usize / 8 } else { 0 };
        let is_long = 2 * fitted.needs.len() + fitted.fit.placed.len() + played > LONG_PLAN;
        plan.rests_until = (is_long && pool.changed_at > pool.rested_at).then(|| now + PLAN_REST);
        Some(plan)
    }

    fn blank(state: &State, view: &Arc<PoolView>, now: Timestamp) -> Self {
        let name = &view.policy.pool;
        Self {
            view: view.clone(),
            now,
            wanted: vec![None; view.groups.len()],
            findings: None,
            sought: 0,
            at_min: 0,
            lacks_inventory: state.targets.named(name).is_none_or(|pool| pool.inventories.tasks_at.is_none()),
            report: PoolReport { pool: name.clone(), ..PoolReport::default() },
            unplaceable: Resources::default(),
            deadline: Timestamp::NEVER,
            rests_until: None,
            news: Vec::new(),
        }
    }

    fn take_findings(&mut self, findings: RemovalCandidates, replaces_one: bool, clock: &Clock) -> Survey {
        let spare = self.view.groups.iter().zip(&findings.spare).filter(|(_, spare)| spare.len() > 0);
        let rest = Span::from_micros(REST_PER_STEP.micros() * findings.steps as i64).min(LONGEST_REST);
        let survey = Survey {
            keep: spare
                .map(|(group_state, spare)| {
                    (group_state.name.clone(), group_state.counted.saturating_sub(spare.len()))
                })
                .collect(),
            rests_until: self.now + rest,
            stands_until: self.now + LONGEST_STAND,
        };
        let is_logged = findings.steps > LONG_SURVEY || replaces_one;
        if is_logged {
            clock.wake_at(survey.stands_until);
            self.news.push(Decision::Surveyed(survey.clone().into()));
        }
        // A logged survey does not say, and the hold must not depend on which of the two is at hand.
        self.at_min = if is_logged { 0 } else { findings.at_min };
        self.report.spare =
            findings.spare.iter().flat_map(|spare| &spare.named).take(LISTED).cloned().collect();
        self.report.stays = findings.stays.iter().take(LISTED).cloned().collect();
        self.findings = Some(findings);
        survey
    }

    fn describe(&mut self, fitted: &Fitted, purchase: &Purchase, headroom: &[u32]) {
        let (view, report) = (&self.view, &mut self.report);
        for (group, group_state) in view.groups.iter().enumerate() {
            let starting = fitted.after.slots.iter().rev().take_while(|slot| slot.ready_in.is_some());
            let starting = starting.filter(|slot| slot.group == Some(group)).count() as u32;
            report.groups.push(GroupReport {
                group: group_state.name.clone(),
                desired: group_state.desired,
                wanted: self.wanted[group],
                ready: group_state.ready,
                coming: starting + group_state.unnamed_nodes().saturating_sub(group_state.below_min()),
                draining: group_state.draining,
                reason: None,
            });
            let (nodes, for_utilization) = (purchase.nodes[group] + headroom[group], headroom[group]);
            if nodes > 0 {
                let tasks = if nodes > for_utilization {
                    largest(&purchase.tasks[group], PendingTasks::report)
                } else {
                    Vec::new()
                };
                report.causes.push(Cause { group: group_state.name.clone(), nodes, for_utilization, tasks });
            }
        }
        let with_obstacle = |need: &PendingTasks| TaskReport {
            obstacle: fitted.after.why_no_group_holds(need),
            ..need.report()
        };
        report.unplaceable = largest(&fitted.unplaceable, with_obstacle);
        report.blocked = largest(&purchase.blocked, PendingTasks::report);
    }
}

fn total<'a>(needs: impl Iterator<Item = &'a PendingTasks>, view: &PoolView) -> Resources {
    let mut total = view.space.zero();
    needs.for_each(|need| {
        space::add(&mut total, &view.space.measure(need.shape.resources.iter()), need.count.into())
    });
    view.space.resources(&total)
}

/// The lots that need the most, and one last entry that counts all the others.
fn largest(needs: &[PendingTasks], report: impl Fn(&PendingTasks) -> TaskReport) -> Vec<TaskReport> {
    let rank = |at: &usize| {
        (Reverse((space::size(&needs[*at].amounts) * f64::from(needs[*at].count)).to_bits()), *at)
    };
    let shown = if needs.len() > LISTED { LISTED - 1 } else { LISTED };
    let mut reports: Vec<TaskReport> = Vec::new();
    for lot in (0..needs.len()).k_smallest_by_key(shown, rank).map(|at| report(&needs[at])) {
        // Packing may have cut one lot into several.
        match reports.iter_mut().find(|known| **known == TaskReport { count: known.count, ..lot.clone() }) {
            Some(known) => known.count = known.count.saturating_add(lot.count),
            None => reports.push(lot),
        }
    }
    let all = needs.iter().fold(0_u32, |all, need| all.saturating_add(need.count));
    let others = reports.iter().fold(all, |others, report| others.saturating_sub(report.count));
    reports.extend((others > 0).then(|| TaskReport { count: others, ..TaskReport::default() }));
    reports
}
