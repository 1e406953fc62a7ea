//! How services share a pool that, at its maximum, could not hold all that they want.

use std::sync::Arc;

use itertools::Itertools;

use super::clock::Clock;
use super::demand;
use super::nodes::{PoolNodes, Slot, Staying};
use super::pool_view::{self, PoolView};
use super::report::Class;
use super::slack::Slack;
use crate::core::name::Name;
use crate::core::pacing::Bounds;
use crate::core::placement::BuiltInOrder;
use crate::core::placement::PendingTasks;
use crate::core::placement::packing::{self, Effort, Kind};
use crate::core::placement::space::{self, Amounts};
use crate::core::policy::{Check, Mode, OrderChoice};
use crate::core::state::pool::{Pool, TaskKey};
use crate::core::state::{State, Target};
use crate::core::time::Timestamp;

/// Services and nodes looked at while shares are raised. Beyond it, the shares found so far stand.
const STEPS: usize = 400_000;

/// What a service would have, were its pool boundless.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub wanted: u32,
    /// What no budget takes from it.
    pub least: u32,
}

/// What each service last asked of its pool.
pub(crate) type Claims = foldhash::HashMap<Name, Claim>;

impl Claim {
    /// `wanted` and `bounds` are after any override. A service that `is_held` would obey no cut.
    pub fn new(target: &Target, wanted: u32, bounds: Bounds, is_held: bool) -> Option<Self> {
        let (policy, desired) = (target.service.policy.as_deref()?, target.desired()?);
        if policy.mode == Mode::Shadow {
            return Some(Self { wanted: desired, least: desired });
        }
        let has_queue = policy.checks.iter().any(Check::is_backlog);
        let (wanted, kept) = match () {
            () if is_held || policy.mode == Mode::UpOnly => (bounds.clamp(wanted.max(desired)), desired),
            () if has_queue => (wanted, 0),
            // With no task events, all that was ordered may be running.
            () if !target.reports_tasks() => (wanted, desired),
            () => (wanted, target.service.tasks.counts().running.min(desired)),
        };
        Some(Self { wanted, least: kept.max(bounds.min).max(1).min(wanted) })
    }
}

struct Share<'a> {
    target: &'a Target,
    claim: Claim,
    /// Wanted count × weight.
    stake: f64,
    /// One of its tasks.
    task: PendingTasks,
    /// Its tasks that have a node.
    on_nodes: u32,
}

impl Share<'_> {
    /// Its count where each unit of stake gets `level` tasks.
    fn at(&self, level: f64, floor: u32) -> u32 {
        ((level * self.stake).round() as u32).clamp(floor, self.claim.wanted)
    }
}

/// What sharing a pool out came to.
pub(crate) struct Shared {
    /// The budgets that differ from those that the services have. `None` is no limit.
    pub changes: Vec<(Name, Option<u32>)>,
    /// Where the pool has room to spare. It holds until the pool next changes.
    pub slack: Option<Slack>,
}

pub(crate) fn share(state: &State, pool: &Pool, claims: &Claims, now: Timestamp) -> Shared {
    let services = || pool.services.iter().filter_map(|name| state.targets.named(name));
    let clock = Clock::new(pool, now);
    let view = (!pool.services.is_empty()).then(|| PoolView::of(state, pool, &clock)).flatten();
    let (mut cuts, mut slack) = (Vec::new(), None);
    if let Some(view) = view.filter(|view| view.policy.mode != Mode::Shadow).map(Arc::new) {
        let shares = shares(services(), claims, pool, &view);
        let each = shares.iter().map(|share| (&share.target.name, &share.task, share.on_nodes, share.claim));
        slack = is_intact(pool, &view).then(|| Slack::of(&view, each)).flatten();
        if slack.is_none() {
            cuts = cuts_among(shares, pool, &view, state);
        }
    }
    let budget = |name: &Name| cuts.binary_search_by_key(&name, |(cut, _)| cut).ok().map(|at| cuts[at].1);
    let budgets = services().map(|target| (target, budget(&target.name)));
    let changed = budgets.filter(|(target, budget)| target.service.budget != *budget);
    Shared { changes: changed.map(|(target, budget)| (target.name.clone(), budget)).collect(), slack }
}

fn shares<'a>(
    services: impl Iterator<Item = &'a Target>,
    claims: &Claims,
    pool: &Pool,
    view: &Arc<PoolView>,
) -> Vec<Share<'a>> {
    let shares = services.filter_map(|target| {
        let (claim, member) = (*claims.get(&target.name)?, pool.members.get(&target.name).map(Arc::as_ref));
        let task = PendingTasks::of(demand::template(target, member), 1, TaskKey::default(), view);
        let stake = f64::from(claim.wanted) * target.service.policy.as_ref()?.weight();
        Some(Share { target, claim, stake, task, on_nodes: member.map_or(0, |member| member.on_nodes) })
    });
    shares.collect()
}

/// The services that get less than they want, in order of name.
fn cuts_among<'a>(
    mut shares: Vec<Share<'a>>,
    pool: &Pool,
    view: &Arc<PoolView>,
    state: &State,
) -> Vec<(&'a Name, u32)> {
    // One that no group can hold takes no room from the others.
    shares.retain(|share| share.task.feasible_groups != 0 && share.claim.wanted > 0);
    if can_grow_to_hold(&shares, pool, view) {
        return Vec::new();
    }
    let counts = Room::new(&shares, pool, view, state).divide();
    let cut = shares.iter().zip(counts).filter(|(share, count)| *count < share.claim.wanted);
    cut.map(|(share, count)| (&share.target.name, count)).collect()
}

/// The tasks that have a node will keep it.
fn is_intact(pool: &Pool, view: &PoolView) -> bool {
    pool.lost.is_empty() && view.groups.iter().all(|group| group.counted <= group.bounds.max)
}

/// The usual case, found without a look at any node: new nodes alone could hold all that has none.
fn can_grow_to_hold(shares: &[Share<'_>], pool: &Pool, view: &PoolView) -> bool {
    let missing =
        shares.iter().map(|share| share.task.times(share.claim.wanted.saturating_sub(share.on_nodes)));
    let groups = &view.groups;
    let kinds = Kind::all(view, &vec![0; groups.len()], |group| {
        groups[group].bounds.max.saturating_sub(groups[group].counted)
    });
    is_intact(pool, view) && packing::pack(&missing.collect_vec(), &kinds, Effort::Quick).score.left == 0
}

/// The pool at its maximum, less what other work has taken.
struct Room<'a> {
    shares: &'a [Share<'a>],
    /// The nodes that have other work, or are unlike their group.
    special: PoolNodes,
    /// The rest, as empty nodes.
    kinds: Vec<Kind>,
    /// Other work that has started and names no node.
    others: Vec<PendingTasks>,
    total: Amounts,
    steps: usize,
}

impl<'a> Room<'a> {
    fn new(shares: &'a [Share<'a>], pool: &Pool, view: &Arc<PoolView>, state: &State) -> Self {
        let mut empty: Vec<u32> = view.groups.iter().map(|group_state| group_state.bounds.max).collect();
        let usable = pool.nodes.values().filter(|node| pool_view::is_capacity(node));
        let slots = usable.filter_map(|node| {
            let slot = Slot::as_it_is(node, view);
            let group = slot.group;
            let is_plain = node.used == node.declared
                && group.is_some_and(|group| space::is_near(&slot.capacity, &view.groups[group].capacity));
            let is_leaving = || {
                state.group(&view.policy.pool, &node.group).is_some_and(|facts| facts.is_leaving(&node.name))
            };
            if is_plain || is_leaving() {
                return None;
            }
            if let Some(group) = group {
                empty[group] = empty[group].checked_sub(1)?;
            }
            Some(slot)
        });
        let slots = slots.collect();
        let kinds = Kind::all(view, &vec![0; empty.len()], |group| empty[group]);
        let special = PoolNodes::new(pool, view, (slots, Vec::new()), Staying::Undeclared, kinds.clone());
        let mut total = view.space.zero();
        (0..special.len()).for_each(|node| space::add(&mut total, special.room(node), 1.0));
        view.groups.iter().zip(&empty).for_each(|(group_state, nodes)| {
            space::add(&mut total, &space::roomy(&group_state.capacity), f64::from(*nodes))
        });
        let started = pool
            .waiting
            .iter()
            .take_while(|(shape, _)| !shape.is_pending)
            .filter(|(shape, _)| shape.class != Class::Declared);
        let others = started
            .map(|(shape, tasks)| {
                PendingTasks::of(shape.clone(), tasks.len() as u32, TaskKey::default(), view)
            })
            .collect();
        Self { shares, special, kinds, others, total, steps: 0 }
    }

    /// How many tasks would have no place.
    fn overflow(&mut self, counts: &[u32]) -> u64 {
        let wanted = self.shares.iter().zip(counts).map(|(share, count)| share.task.times(*count));
        let needs: Vec<PendingTasks> = wanted.chain(self.others.iter().cloned()).collect();
        let fit = self.special.clone().fit(&needs, &mut BuiltInOrder::new(OrderChoice::First));
        self.steps += 10 * needs.len() + self.special.len() + fit.placed.len();
        packing::pack(&fit.rest(&needs), &self.kinds, Effort::Quick).score.left
    }

    fn holds(&mut self, counts: &[u32], tolerated: u64) -> bool {
        let mut sum = self.special.view.space.zero();
        self.shares
            .iter()
            .zip(counts)
            .for_each(|(share, count)| space::add(&mut sum, &share.task.amounts, f64::from(*count)));
        self.steps += counts.len() / 8;
        (tolerated > 0 || space::fits(&sum, &self.total)) && self.overflow(counts) <= tolerated
    }

    /// Raises all shares in proportion until one has no room for another task, which then stays
    /// as it is while the others go on.
    fn divide(&mut self) -> Vec<u32> {
        let shares = self.shares;
        let wanted: Vec<u32> = shares.iter().map(|share| share.claim.wanted).collect();
        if self.holds(&wanted, 0) {
            return wanted;
        }
        let mut counts: Vec<u32> = shares.iter().map(|share| share.claim.least).collect();
        // What the services keep in any case may already be more than the pool holds.
        let tolerated = self.overflow(&counts);
        let mut is_rising = vec![true; shares.len()];
        while self.steps < STEPS {
            let (fitting, beyond) = self.highest_level(&counts, &is_rising, tolerated);
            counts = fitting;
            if counts == beyond {
                break;
            }
            let next = (0..shares.len()).filter(|at| beyond[*at] > counts[*at]).collect_vec();
            for at in next.into_iter().sorted_by(|a, b| shares[*b].stake.total_cmp(&shares[*a].stake)) {
                counts[at] += 1;
                if !is_rising[at] || self.steps >= STEPS || !self.holds(&counts, tolerated) {
                    counts[at] -= 1;
                    let full = &shares[at].task;
                    for (is_rising, share) in is_rising.iter_mut().zip(shares) {
                        let is_no_easier = !full.shape.has_task_rules()
                            && space::fits(&full.amounts, &share.task.amounts)
                            && full.shape.requires == share.task.shape.requires
                            && full.shape.constraints == share.task.shape.constraints;
                        *is_rising &= !is_no_easier;
                    }
                    is_rising[at] = false;
                }
            }
        }
        counts
    }

    /// The counts at the highest level that the pool holds, and at the next. They are equal where
    /// it holds all that the rising shares want.
    fn highest_level(&mut self, counts: &[u32], is_rising: &[bool], tolerated: u64) -> (Vec<u32>, Vec<u32>) {
        let shares = self.shares;
        let at = |level: f64| -> Vec<u32> {
            let each = shares.iter().zip(counts).zip(is_rising);
            each.map(|((share, count), is_rising)| if *is_rising { share.at(level, *count) } else { *count })
                .collect()
        };
        // Levels are not negative, so halving the distance between their bits is a search by magnitude too.
        let (mut low, mut high) = ((0, at(0.0)), (f64::MAX.to_bits(), at(f64::MAX)));
        if low.1 == high.1 || self.holds(&high.1, tolerated) {
            return (high.1.clone(), high.1);
        }
        let total = |counts: &[u32]| counts.iter().copied().map(u64::from).sum::<u64>();
        while high.0 - low.0 > 1 << 20 && total(&high.1) - total(&low.1) > 1 {
            let level = low.0.midpoint(high.0);
            let middle = (level, at(f64::from_bits(level)));
            if middle.1 == low.1 || middle.1 != high.1 && self.holds(&middle.1, tolerated) {
                low = middle;
            } else {
                high = middle;
            }
        }
        (low.1, high.1)
    }
}
