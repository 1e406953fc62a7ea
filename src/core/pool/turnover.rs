//! Under batch work, tasks that end make room for those that wait. `lifetime` knows that only of tasks
//! whose owners it has learned. The rate at which the whole pool turns over tells it of the rest.

use super::clock::Clock;
use super::pool_view::PoolView;
use super::report::Class;
use crate::core::placement::space::{self, Amounts};
use crate::core::placement::{PendingTasks, Shape, hardest_first};
use crate::core::state::State;
use crate::core::state::pool::{Pool, TaskKey};
use crate::core::time::Span;

/// A rate says nothing of the next few tasks. So a task counts on it only where the room that comes
/// free would hold this many like it.
const FEWEST_PLACES: u32 = 3;
/// The most times that any room is counted on, as the next tasks may be longer than the last.
const MOST_TURNS: f64 = 2.0;
/// A task that has waited for this many times `start_within` gets a node, whatever the rate.
const PATIENCE: f64 = 2.0;

/// The tasks of `rest` that those which end would not make room for in time. `None` where that is all of them.
/// `capacity` is by group, of the nodes that are ready or on their way.
pub(super) fn still_waiting(
    rest: &[PendingTasks],
    capacity: &[Amounts],
    (state, pool): (&State, &Pool),
    view: &PoolView,
    clock: &Clock,
) -> Option<Vec<PendingTasks>> {
    // A task would wait for a new node too, so by default it may wait that much longer for a place.
    let horizon = view.policy.start_within.unwrap_or_else(|| view.start_within() + view.longest_startup());
    let share = pool.turnover.share_within(horizon, clock.as_of).min(MOST_TURNS);
    let mut freed: Vec<Amounts> =
        capacity.iter().map(|has| has.iter().map(|amount| amount * share).collect()).collect();
    let (mut left, mut has_changed) = (rest.to_vec(), false);
    for at in hardest_first(rest) {
        let (need, groups) = (&rest[at], 0..freed.len());
        let groups = groups.filter(|group| need.feasible_groups >> group & 1 == 1);
        let mut room = view.space.zero();
        groups.clone().for_each(|group| space::add(&mut room, &freed[group], 1.0));
        let places = space::copies(&need.amounts, &room);
        if places < FEWEST_PLACES {
            continue;
        }
        let count = places.min(may_wait(need, state, pool, view, clock));
        let asked = need.amounts.iter().zip(&room).map(|(each, room)| each * f64::from(count) / room);
        let kept: Amounts = asked.map(|part| if part > 0.0 { 1.0 - part.min(1.0) } else { 1.0 }).collect();
        groups.for_each(|group| freed[group].iter_mut().zip(&kept).for_each(|(has, kept)| *has *= kept));
        left[at].count -= count;
        has_changed |= count > 0;
    }
    left.retain(|need| need.count > 0);
    has_changed.then_some(left)
}

/// How many of the need's tasks are batch work that states no duration, and has not waited long.
fn may_wait(need: &PendingTasks, state: &State, pool: &Pool, view: &PoolView, clock: &Clock) -> u32 {
    if need.shape.class != Class::Unmanaged || need.shape.has_task_rules() {
        return 0;
    }
    let patience = Span::from_secs_f64(view.start_within().secs_f64() * PATIENCE);
    let is_patient = |key: &&TaskKey| {
        let task = state.targets.named(&key.target).and_then(|target| target.service.tasks.get(&key.task));
        task.is_some_and(|task| task.movable == Some(false) && clock.as_of < task.since + patience)
    };
    // The index has them without the duration that was learned.
    let waiting = pool.waiting.get(&Shape { duration: None, ..need.shape.clone() });
    waiting.map_or(0, |tasks| tasks.iter().filter(is_patient).take(need.count as usize).count() as u32)
}
