//! When nodes are replaced with cheaper ones. A replacement only orders the new nodes, and has the
//! survey try the old ones first. They then go as any spare node does, under every rule of scale-in.

use itertools::Itertools;

use super::clock::Clock;
use super::pool_view::{self, PoolView};
use super::report::{Bill, Replacing, Swap};
use super::scale_in::Limits;
use super::worth::Prices;
use crate::core::name::Text;
use crate::core::placement::space;
use crate::core::policy::Mode;
use crate::core::state::State;
use crate::core::state::pool::{Pool, RECENT};
use crate::core::time::{Span, Timestamp};

/// The time between searches in a pool that changes, and in one that does not.
const SEARCH_EVERY: Span = Span::minutes(5);
const IDLE_SEARCH_EVERY: Span = Span::hours(1);
/// For how long every search must have found a saving.
const SAVING_LASTS: Span = Span::minutes(30);
/// The wait after a replacement that saved nothing. It doubles with each in a row, this many times.
const FIRST_REST_HOURS: i64 = 1;
const MOST_DOUBLINGS: u32 = 7;

/// One plan's part in a pool's replacements.
pub(super) struct Replacer<'a> {
    pub state: &'a State,
    pub pool: &'a Pool,
    pub view: &'a PoolView,
    pub clock: &'a Clock,
    /// Nothing else that the plan knows of stands in the way.
    pub is_safe: bool,
}

impl Replacer<'_> {
    /// When the allowed hours end. `None` where no node may be replaced now.
    fn allowed_until(&self) -> Option<Timestamp> {
        let policy = &self.view.policy;
        if !policy.replaces_nodes() || policy.mode != Mode::Active || !self.is_safe {
            return None;
        }
        let Some(hours) = &policy.replace.during else { return Some(Timestamp::NEVER) };
        let phase = hours.phase_at(self.clock.now);
        self.clock.wake_at(phase.until);
        phase.active.then_some(phase.until)
    }

    /// The log's account, without a replacement that is done or must be given up.
    pub(super) fn current(&self) -> Replacing {
        let logged = self.pool.replacing.clone();
        match &logged.swap {
            Some(swap) if !self.goes_on(swap, logged.until) => {
                Replacing { swap: None, searched_at: self.clock.now, ..logged }
            }
            Some(_) | None => logged,
        }
    }

    fn goes_on(&self, swap: &Swap, until: Timestamp) -> bool {
        let remaining = |name: &Text| {
            let node = self.pool.node(name).filter(|node| pool_view::is_capacity(node))?;
            (!self.state.group(&self.view.policy.pool, &node.group)?.is_leaving(name)).then_some(node)
        };
        let mut old = swap.old.iter().filter_map(remaining).peekable();
        let new = self.view.groups.iter().find(|group| group.name == swap.group);
        old.peek().is_some()
            && old.all(|node| node.pinned == 0 && !node.is_protected())
            && new.is_some_and(|group| group.blocked.is_none() && group.failures == 0)
            && !self.clock.has_reached(until)
            && self.allowed_until().is_some()
    }

    /// The limits of the search that is due, if one is.
    pub(super) fn search(&self, current: &Replacing) -> Option<Limits> {
        let (policy, history) = (&self.view.policy, &self.pool.history);
        let may_differ = self.pool.changed_at > current.searched_at
            || current.saving_since.is_some()
            || current.bill_before.is_some();
        let every = if may_differ { SEARCH_EVERY } else { IDLE_SEARCH_EVERY };
        let is_due = current.swap.is_none()
            && history.is_full(self.clock)
            && self.clock.has_reached((current.searched_at + every).max(current.rests_until))
            && self.allowed_until().is_some();
        let peak = is_due.then(|| history.peak_within(RECENT, &self.view.space, self.clock))??;
        let ready = self.view.groups.iter().map(|group| group.ready).sum();
        let levels = history
            .samples()
            .map(|(_, sample)| space::size(&self.view.space.measure(sample.resources.iter())));
        Some(Limits {
            has_grown: levels.tuple_windows().any(|(from, to)| to > from),
            prices: Prices::of(&peak, self.view.groups_where(|group| group.failures == 0), self.view),
            most_nodes: policy.replace.budget().step_from(ready) as usize,
            least_capacity: peak.iter().map(|amount| amount / policy.utilization()).collect(),
        })
    }

    /// The account after a search, which has started the replacement that it `found` if the saving has lasted.
    pub(super) fn after_search(&self, current: &Replacing, found: Option<Swap>) -> Replacing {
        let (now, bill) = (self.clock.now, self.bill());
        let mut next = Replacing { searched_at: now, failures: current.failures, ..Replacing::default() };
        if let Some(before) = current.bill_before {
            // Where demand has grown, a higher bill says nothing of the replacement.
            if bill.cost >= before.cost && bill.tasks <= before.tasks {
                let rest = Span::hours(FIRST_REST_HOURS << current.failures.min(MOST_DOUBLINGS));
                self.clock.wake_at(now + rest);
                return Replacing {
                    failures: current.failures.saturating_add(1),
                    rests_until: now + rest,
                    ..next
                };
            }
            next.failures = if bill.cost < before.cost { 0 } else { current.failures };
        }
        self.clock.wake_at(now + SEARCH_EVERY);
        let Some(swap) = found else { return next };
        let since = current.saving_since.unwrap_or(now);
        next.saving_since = Some(since);

        let (pacing, ends) = (self.view.policy.pacing(), self.allowed_until().unwrap_or(now));
        let waits = swap
            .old
            .iter()
            .fold(pacing.up.debounce + pacing.down.debounce, |waits, _| waits + pacing.down.cooldown);
        if now < since + SAVING_LASTS || ends <= now + self.view.longest_startup() + waits {
            return next;
        }
        let until = ends.min(now + self.view.policy.timeout(&swap.group) + waits);
        self.clock.wake_at(until);
        Replacing { swap: Some(swap), until, bill_before: Some(bill), ..next }
    }

    fn bill(&self) -> Bill {
        let costs = self.view.groups.iter().map(|group| group.cost * f64::from(group.desired.unwrap_or(0)));
        Bill { cost: costs.sum(), tasks: self.pool.live_tasks() }
    }
}
