//! The scale-in debounce of a pool whose work keeps changing. A scheduler that spreads tasks leaves no
//! one node spare for long, however much room there is. So the debounce applies to the pool's free
//! room, which must hold its recent peak and its usual rise, and each group waits only briefly.

use itertools::Itertools;

use super::clock::Clock;
use super::pool_view::PoolView;
use super::worth::Prices;
use crate::core::name::Name;
use crate::core::placement::space::{self, Amounts, Space};
use crate::core::placement::{GroupSet, Shape};
use crate::core::state::pool::{History, Pool, RECENT};
use crate::core::time::Span;

/// The history is cut into periods, and a pool is busy if its demand rose in most of them.
const PERIOD: Span = Span::minutes(5);
const PERIODS: usize = 6;
const BUSY_PERIODS: usize = 4;
/// A pool whose demand has stood still for this long is busy no more.
const QUIET: Span = Span::minutes(10);
/// The share of their demand that services keep besides, since free room comes in pieces.
const MARGIN: f64 = 0.03;
/// The share of the debounce that a group still waits: where tasks would be evicted, and where none would.
const EVICTING_WAIT: f64 = 0.2;
const BATCH_WAIT: f64 = 1.0 / 60.0;

/// The free room that a pool keeps.
#[derive(Debug)]
pub(super) struct Reserve {
    pub room: Amounts,
    /// The groups whose free room counts, and those of them that wait only briefly.
    pub counted: GroupSet,
    pub brief: GroupSet,
    /// The present demand, and the prices for it.
    pub demand: Amounts,
    pub prices: Prices,
}

impl Reserve {
    /// Shortens the debounce of the groups that it covers. `None` where it covers none.
    pub(super) fn of(pool: &Pool, view: &mut PoolView, clock: &Clock) -> Option<Self> {
        let (history, debounce) = (&pool.history, view.policy.pacing().down.debounce);
        if !view.policy.has_choice_of_size() || debounce == Span::ZERO || debounce > RECENT {
            return None;
        }
        let usual_rise =
            if view.is_batch { view.space.zero() } else { history.usual_rise(&view.space, clock)? };
        let demand = view.space.measure(history.samples().next_back()?.1.resources.iter());
        let mut room = history.peak_within(debounce, &view.space, clock)?;
        space::add(&mut room, &demand, -1.0);
        let periods = (debounce.secs_f64() / PERIOD.secs_f64()).min(1.0);
        space::raise(&mut room, &usual_rise.iter().map(|rise| rise * periods).collect_vec());
        if !view.is_batch {
            space::add(&mut room, &demand, MARGIN * periods);
        }

        let counted = view.templates.suiting(&Shape::default());
        let with_movable = pool.nodes().filter(|node| node.tasks.len() > node.pinned as usize);
        let with_movable: foldhash::HashSet<&Name> = with_movable.map(|node| &node.group).collect();
        let mut brief = 0;
        for (at, group) in view.groups.iter_mut().enumerate().filter(|(at, _)| counted >> at & 1 == 1) {
            // Room elsewhere may be of no use to a task that chose its node by labels.
            let is_chosen =
                pool.chosen_at.get(&group.name).is_some_and(|at| !clock.has_reached(*at + debounce));
            let share = match (view.is_batch, with_movable.contains(&group.name)) {
                _ if is_chosen => continue,
                // The pool's peak says little of the few services among batch work.
                (true, true) => continue,
                (true, false) => BATCH_WAIT,
                (false, _) => EVICTING_WAIT,
            };
            group.debounce = Some(Span::from_secs_f64(debounce.secs_f64() * share).max(Span::millis(1)));
            brief |= 1 << at;
        }
        (brief != 0).then(|| Self {
            room,
            counted,
            brief,
            prices: Prices::of(&demand, counted, view),
            demand,
        })
    }
}

impl History {
    /// For each resource, the median of its largest rise in each period. `None` unless the pool is busy.
    pub(super) fn usual_rise(&self, space: &Space, clock: &Clock) -> Option<Amounts> {
        let newest = self.samples.back().filter(|_| self.is_full(clock))?.0;
        if clock.has_reached(newest + QUIET) {
            return None;
        }
        let (mut rises, mut lows) = (vec![space.zero(); PERIODS], vec![None::<Amounts>; PERIODS]);
        let levels = self.samples().map(|(time, sample)| (*time, space.measure(sample.resources.iter())));
        for ((_, before), (time, after)) in levels.tuple_windows() {
            let period = ((newest - time).micros() / PERIOD.micros()) as usize;
            let Some(low) = lows.get_mut(period) else { continue };
            let low = low.get_or_insert_with(|| before.clone());
            for (((rise, low), before), after) in rises[period].iter_mut().zip(low).zip(before).zip(after) {
                *low = low.min(before);
                *rise = rise.max(after - *low);
            }
        }
        let median = |resource: usize| {
            let sorted = rises.iter().map(|rise| rise[resource]).sorted_by(f64::total_cmp);
            sorted.dropping(PERIODS / 2).next().unwrap_or(0.0)
        };
        let is_busy = rises.iter().filter(|rise| space::size(rise) > 0.0).count() >= BUSY_PERIODS;
        is_busy.then(|| (0..space.width()).map(median).collect())
    }
}
