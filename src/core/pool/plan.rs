//! One look at a whole pool: the count that each group should have, and all that this rests on.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use super::anticipation::Anticipated;
use super::clock::Clock;
use super::demand::{Demand, Need};
use super::evaluator::{Plugins, Purchase};
use super::layout::{GroupSet, Layout};
use super::nodes::Nodes;
use super::report::{Cause, GroupReport, LISTED, PoolReport, TaskReport};
use super::scale_in::{Findings, Surveyor};
use super::scale_out::{self, Fitted};
use super::space::{self, Amounts};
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
    pub(super) layout: Arc<Layout>,
    pub(super) now: Timestamp,
    /// By group. `None` where its count is unknown.
    pub(super) wanted: Vec<Option<u32>>,
    /// `None` where a logged survey stood.
    pub(super) findings: Option<Findings>,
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
    fn of(demand: &Demand, layout: &Layout) -> Self {
        let mut load = Self { amounts: demand.settled.0.clone(), tasks: demand.settled.1 as f64 };
        let window = (layout.policy.evaluator != EvaluatorChoice::Pack).then(|| layout.start_within());
        for need in demand.needs.iter().filter(|need| need.holders != 0) {
            let turns = window
                .zip(need.shape.duration)
                .map_or(1, |(window, each)| 1 + window.micros() / each.micros().max(1));
            let places = f64::from(need.count) / turns as f64;
            space::add(&mut load.amounts, &need.amounts, places);
            load.tasks += places;
        }
        load
    }

    fn sample(&self, layout: &Layout) -> DemandSample {
        DemandSample {
            tasks: (self.tasks * 1e4).round() / 1e4,
            resources: layout.space.resources(&self.amounts),
        }
    }

    /// The capacity within whose `utilization` this is, with `more`.
    fn least_capacity<'a>(
        &self,
        settled: &Amounts,
        more: impl Iterator<Item = &'a Need>,
        layout: &Layout,
    ) -> Amounts {
        let utilization = layout.policy.utilization();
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
        let layout = keeps_history(pool, plugins).then(|| Layout::of(state, pool, &clock))??;
        let present = Load::of(&Demand::of(state, pool, &layout, &clock), &layout).sample(&layout);
        pool.history.wants(&present, &layout.policy, &clock).then(|| Decision::Demand(present.into()))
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
        let layout = Arc::new(Layout::of(state, pool, &clock)?);
        let mut demand = Demand::of(state, pool, &layout, &clock);
        let mut load = Load::of(&demand, &layout);
        let present = load.sample(&layout);
        let anticipated = Anticipated::of(pool, &present, &layout, &clock);
        let mut plan = Self::blank(state, &layout, now);
        if keeps_history(pool, Some(plugins)) {
            // Only for the deadline: what was due now has been logged.
            pool.history.wants(&present, &layout.policy, &clock);
        }

        plan.unplaceable = total(demand.needs.iter().filter(|need| need.holders == 0), &layout);
        demand.needs.extend_from_slice(&anticipated.order);
        let nodes = Nodes::of(state, pool, &layout, &clock, &demand.needs);
        let misfits = nodes.misfits();
        [&mut load.amounts, &mut demand.settled.0]
            .into_iter()
            .for_each(|total| space::add(total, &misfits, -1.0));
        let fitted = Fitted::new(demand.needs, nodes, plugins);
        let (mut purchase, failure) = fitted.evaluate(pool, plugins, &clock);
        let capacity = scale_out::capacity(&fitted.after);
        let least = load.least_capacity(&demand.settled.0, anticipated.order.iter(), &layout);
        let (headroom, is_tight) = scale_out::add_headroom(&mut purchase, &least, &capacity, &layout);
        plan.sought = if is_tight {
            GroupSet::MAX
        } else {
            purchase.blocked.iter().fold(0, |set, need| set | need.holders)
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
                    &layout,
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
        for (group, offer) in layout.offers.iter().enumerate() {
            let more = purchase.nodes[group] + headroom[group];
            plan.wanted[group] = offer.desired.map(|desired| match keep.get(&offer.name) {
                Some(keep) if more == 0 => offer.bounds.clamp(desired.min(*keep)),
                _ => offer.bounds.clamp(desired.max(offer.bounds.min) + more),
            });
        }

        if let Some(cause) = failure.clone().filter(|cause| pool.evaluator_error.as_ref() != Some(cause)) {
            plan.news.push(Decision::EvaluatorFailed { cause });
        }
        plan.report.evaluator_error = failure;
        plan.report.demand = demand.classes;
        plan.report.capacity = layout.space.resources(&capacity);
        plan.report.anticipated = total(anticipated.order.iter(), &layout);
        plan.describe(&fitted, &purchase, &headroom);
        plan.deadline = clock.deadline();
        let played =
            if pool.knows_durations && !fitted.rest.is_empty() { demand.settled.1 as usize / 8 } else { 0 };
        let is_long = 2 * fitted.needs.len() + fitted.fit.placed.len() + played > LONG_PLAN;
        plan.rests_until = (is_long && pool.changed_at > pool.rested_at).then(|| now + PLAN_REST);
        Some(plan)
    }

    fn blank(state: &State, layout: &Arc<Layout>, now: Timestamp) -> Self {
        let name = &layout.policy.pool;
        Self {
            layout: layout.clone(),
            now,
            wanted: vec![None; layout.offers.len()],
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

    fn take_findings(&mut self, findings: Findings, replaces_one: bool, clock: &Clock) -> Survey {
        let spare = self.layout.offers.iter().zip(&findings.spare).filter(|(_, spare)| spare.len() > 0);
        let rest = Span::from_micros(REST_PER_STEP.micros() * findings.steps as i64).min(LONGEST_REST);
        let survey = Survey {
            keep: spare
                .map(|(offer, spare)| (offer.name.clone(), offer.counted.saturating_sub(spare.len())))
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
        let (layout, report) = (&self.layout, &mut self.report);
        for (group, offer) in layout.offers.iter().enumerate() {
            let starting = fitted.after.slots.iter().rev().take_while(|slot| slot.ready_in.is_some());
            let starting = starting.filter(|slot| slot.group == Some(group)).count() as u32;
            report.groups.push(GroupReport {
                group: offer.name.clone(),
                desired: offer.desired,
                wanted: self.wanted[group],
                ready: offer.ready,
                coming: starting + offer.unnamed_nodes().saturating_sub(offer.below_min()),
                draining: offer.draining,
                reason: None,
            });
            let (nodes, for_utilization) = (purchase.nodes[group] + headroom[group], headroom[group]);
            if nodes > 0 {
                let tasks =
                    if nodes > for_utilization { largest(&purchase.tasks[group]) } else { Vec::new() };
                report.causes.push(Cause { group: offer.name.clone(), nodes, for_utilization, tasks });
            }
        }
        (report.unplaceable, report.blocked) = (largest(&fitted.unplaceable), largest(&purchase.blocked));
    }
}

fn total<'a>(needs: impl Iterator<Item = &'a Need>, layout: &Layout) -> Resources {
    let mut total = layout.space.zero();
    needs.for_each(|need| {
        space::add(&mut total, &layout.space.measure(need.shape.resources.iter()), need.count.into())
    });
    layout.space.resources(&total)
}

/// The lots that need the most, and one last entry that counts all the others.
fn largest(needs: &[Need]) -> Vec<TaskReport> {
    let rank = |at: &usize| {
        (Reverse((space::size(&needs[*at].amounts) * f64::from(needs[*at].count)).to_bits()), *at)
    };
    let shown = if needs.len() > LISTED { LISTED - 1 } else { LISTED };
    let mut reports: Vec<TaskReport> = Vec::new();
    for lot in (0..needs.len()).k_smallest_by_key(shown, rank).map(|at| needs[at].report()) {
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
