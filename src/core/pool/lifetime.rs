//! The `lifetime` evaluator. A task starts within the window if it runs and finishes before the
//! window ends, or has room at that end. So the schedule is played forward to see which tasks
//! finish, and the others are packed into the room that there is then.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use itertools::Itertools;

use super::evaluator::{self, Plugins, Purchase};
use super::nodes::PoolNodes;
use super::pool_view::PoolView;
use crate::core::placement::PendingTasks;
use crate::core::placement::packing::{self, Effort, Kind, Score};
use crate::core::placement::space::{self, Amounts};
use crate::core::placement::{Exclusions, GroupSet};
use crate::core::state::pool::{Durations, Pool};
use crate::core::time::{Span, Timestamp};

/// Kinds of task that a node passes over, each time it has room, before it stops looking.
const LOOKAHEAD: usize = 32;
/// Starts and looks in one evaluation. The tasks that are left then are packed, as by `pack`.
const STEPS: u64 = 3_000_000;
/// Groups that are tried as the one that runs the short tasks.
const GROUPS_TRIED: usize = 6;

/// A node from the time it is ready: its room, and when running tasks give more.
struct Timeline {
    ready_in: Span,
    room: Amounts,
    ends: Vec<(Span, Amounts)>,
}

/// The tasks that are short enough to finish within the window, the shortest first.
#[derive(Clone)]
struct Queue<'a> {
    needs: &'a [PendingTasks],
    exclusions: Rc<[Exclusions]>,
    /// The needs that have tasks left, last first, so that those used most are cheap to remove.
    open: Vec<usize>,
    left: Vec<u32>,
    window: Span,
    steps: u64,
}

impl<'a> Queue<'a> {
    fn new(needs: &'a [PendingTasks], window: Span) -> Self {
        let short = (0..needs.len()).filter(|at| is_short(&needs[*at], window));
        let rank =
            |at: &usize| (needs[*at].shape.duration, Reverse(space::size(&needs[*at].amounts).to_bits()));
        let open = short.sorted_by_key(rank).rev().collect();
        Self {
            needs,
            exclusions: Exclusions::among(needs).into(),
            open,
            left: needs.iter().map(|need| need.count).collect(),
            window,
            steps: 0,
        }
    }

    fn is_done(&self) -> bool {
        self.open.is_empty() || self.steps > STEPS
    }

    /// Runs on one node all that can finish there within the window.
    fn run(
        &mut self,
        Timeline { ready_in, mut room, mut ends }: Timeline,
        admits: impl Fn(&PendingTasks) -> bool,
    ) {
        let mut events: BinaryHeap<_> =
            ends.iter().enumerate().map(|(at, (end, _))| Reverse((*end, at))).collect();
        // Running tasks that may keep others off the node: their need, their number and their end.
        let (mut now, mut exclusive) = (ready_in, Vec::<(usize, u32, Span)>::new());
        while !self.is_done() {
            while let Some(Reverse((_, at))) = events.peek().copied().filter(|event| event.0.0 <= now) {
                events.pop();
                space::add(&mut room, &ends[at].1, 1.0);
            }
            exclusive.retain(|(.., end)| *end > now);
            let mut misses = 0;
            for place in (0..self.open.len()).rev() {
                let (at, need) = (self.open[place], &self.needs[self.open[place]]);
                let end = now + need.shape.duration.unwrap_or_default();
                self.steps += 1;
                if end > self.window || misses == LOOKAHEAD {
                    break;
                }
                let running = exclusive.iter().map(|(other, count, _)| (&self.exclusions[*other], *count));
                let most = self.exclusions[at].room_beside(running).min(self.left[at]);
                let count = space::copies(&need.amounts, &room).min(most);
                if count == 0 || !admits(need) {
                    misses += 1;
                    continue;
                }
                space::add(&mut room, &need.amounts, -f64::from(count));
                exclusive.extend((!self.exclusions[at].is_empty()).then_some((at, count, end)));
                events.push(Reverse((end, ends.len())));
                ends.push((end, need.amounts.iter().map(|amount| amount * f64::from(count)).collect()));
                self.left[at] -= count;
                if self.left[at] == 0 {
                    self.open.remove(place);
                }
            }
            let Some(Reverse((next, _))) = events.peek() else { break };
            now = *next;
        }
    }

    /// Runs on up to `count` new nodes of a group. Returns the tasks that finish there.
    fn run_on_new(&mut self, group: usize, count: u32, ready_in: Span, view: &PoolView) -> u64 {
        let before = self.waiting();
        for _ in 0..count {
            let (room, steps) = (space::roomy(&view.groups[group].capacity), self.steps);
            let started = std::cell::Cell::new(false);
            self.run(Timeline { ready_in, room, ends: Vec::new() }, |need| {
                let admits = need.feasible_groups >> group & 1 == 1;
                started.set(started.get() || admits);
                admits
            });
            if !started.get() || self.steps == steps {
                break;
            }
        }
        before - self.waiting()
    }

    fn waiting(&self) -> u64 {
        self.open.iter().map(|at| u64::from(self.left[*at])).sum()
    }

    fn rest(&self) -> Vec<PendingTasks> {
        self.needs
            .iter()
            .zip(&self.left)
            .filter(|(_, left)| **left > 0)
            .map(|(need, left)| need.times(*left))
            .collect()
    }
}

/// A task whose rules reach beyond its node takes no turns: the schedule is played for one node at a time.
fn is_short(need: &PendingTasks, window: Span) -> bool {
    need.shape.duration.is_some_and(|duration| duration <= window) && need.shape.has_only_exclusions()
}

/// `None` where no duration bears on the answer, which is then that of `pack`.
pub(super) fn evaluate(
    needs: &[PendingTasks],
    nodes: &PoolNodes,
    pool: &Pool,
    plugins: &Plugins,
    as_of: Timestamp,
) -> Option<Purchase> {
    if !pool.knows_durations && needs.iter().all(|need| need.shape.duration.is_none()) {
        return None;
    }
    let (view, window) = (&nodes.view, nodes.view.start_within());
    let durations = pool.durations(as_of);
    let ends: Vec<_> = (0..nodes.len()).map(|node| ends_on(node, nodes, &durations, as_of, window)).collect();
    if ends.iter().all(Vec::is_empty) && needs.iter().all(|need| need.shape.duration.is_none()) {
        return None;
    }

    // A task that has started, or that its service is about to start, holds room from now on.
    let mut nodes = nodes.clone();
    let (queued, holding): (Vec<PendingTasks>, Vec<PendingTasks>) =
        needs.iter().cloned().partition(|need| need.shape.is_pending || need.shape.duration.is_some());
    let held = nodes.fit(&holding, &mut *plugins.new_order(view));

    let mut queue = Queue::new(&queued, window);
    for (node, ends) in ends.into_iter().enumerate() {
        let (room, ready_in) = (nodes.room(node).into(), nodes.slots[node].ready_in.unwrap_or_default());
        ends.iter().for_each(|(_, amounts)| space::add(nodes.room_mut(node), amounts, 1.0));
        queue.run(Timeline { ready_in, room, ends }, |need| nodes.permits(node, &need.shape));
    }
    for (group, group_state) in view.groups.iter().enumerate() {
        for (count, ready_in) in &group_state.unnamed {
            queue.run_on_new(group, *count, *ready_in, view);
        }
    }

    // Long tasks get the room at the window's end first: a new node runs short ones several at a time.
    let (short, long): (Vec<PendingTasks>, Vec<PendingTasks>) =
        queue.rest().into_iter().partition(|need| is_short(need, window));
    let (mut rest, mut on_blank) = (held.rest(&holding), nodes.on_blank_nodes(&held, &holding));
    let mut order = plugins.new_order(view);
    for needs in [long, short] {
        let fit = nodes.fit(&needs, &mut *order);
        rest.extend(fit.rest(&needs));
        on_blank.extend(nodes.on_blank_nodes(&fit, &needs));
    }
    Some(buy(&rest, &on_blank, &nodes, STEPS.saturating_sub(queue.steps)))
}

/// When the running tasks of a node end within the window. One that has overrun is taken to go on.
fn ends_on(
    node: usize,
    nodes: &PoolNodes,
    durations: &Durations<'_>,
    as_of: Timestamp,
    window: Span,
) -> Vec<(Span, Amounts)> {
    let (slot, space) = (&nodes.slots[node], &nodes.view.space);
    let ends = slot.node.tasks.iter().filter_map(|(key, work)| {
        let duration = durations.of(&work.shape, &key.target, || work.standing().owner.as_ref())?;
        let end = work.started.unwrap_or(as_of + slot.ready_in.unwrap_or_default()) + duration;
        (as_of <= end && end <= as_of + window)
            .then(|| (end - as_of, space.with_tasks(space.measure(work.shape.resources.iter()), 1.0)))
    });
    ends.collect()
}

/// The groups that can grow within the window.
fn prompt_groups(view: &PoolView) -> GroupSet {
    let window = view.start_within();
    view.groups_where(|group_state| group_state.startup <= window && group_state.room > 0)
}

/// A group that is too slow for the window serves only the tasks that no prompt group can hold,
/// unless its nodes are already on order.
pub(super) fn in_time(needs: &[PendingTasks], view: &PoolView) -> Vec<PendingTasks> {
    let (prompt, paid) =
        (prompt_groups(view), view.groups_where(|group_state| group_state.unnamed_nodes() > 0));
    let narrowed = needs.iter().map(|need| match need.feasible_groups & prompt {
        0 => need.clone(),
        _ => PendingTasks { feasible_groups: need.feasible_groups & (prompt | paid), ..need.clone() },
    });
    narrowed.collect()
}

/// The cheapest new nodes for `rest`, counting what they can finish once they are ready.
fn buy(rest: &[PendingTasks], on_blank: &[PendingTasks], nodes: &PoolNodes, steps: u64) -> Purchase {
    let (view, window) = (&nodes.view, nodes.view.start_within());
    let (prompt, rest) = (prompt_groups(view), in_time(rest, view));
    let blanks = evaluator::blank_nodes(nodes);
    let mut best = Purchase::of(&rest, on_blank, nodes);
    if best.nodes.iter().all(|nodes| *nodes == 0) || !rest.iter().any(|need| is_short(need, window)) {
        return best;
    }

    let kinds = Kind::all(view, &blanks, |group| view.groups[group].room);
    let mut trial = Trial { queue: Queue::new(&rest, window), on_blank, view, kinds, steps };
    let score = |purchase: &Purchase, kinds: &[Kind]| {
        let used: Vec<u32> =
            purchase.nodes.iter().zip(kinds).map(|(nodes, kind)| nodes + kind.free).collect();
        Score::of(purchase.blocked.iter().map(|need| u64::from(need.count)).sum(), &used, kinds)
    };
    let mut runners = vec![0; view.groups.len()];
    let groups = (0..view.groups.len()).filter(|group| prompt >> group & 1 == 1);
    let groups: Vec<usize> =
        groups.sorted_by_key(|group| Reverse(best.nodes[*group])).take(GROUPS_TRIED).collect();
    // Each round settles how many nodes of one more group run short tasks.
    for _ in 0..groups.len() {
        let (settled, mut improved) = (runners.clone(), false);
        for &group in groups.iter().filter(|group| settled[**group] == 0) {
            let (mut low, mut high) = (1, view.groups[group].room.min(trial.queue.waiting() as u32));
            while low <= high && trial.steps > 0 {
                let mut tried = settled.clone();
                // Doubling first keeps the trials as small as the answer.
                tried[group] = (2 * low).min(low.midpoint(high));
                let (purchase, is_enough) = trial.with(&tried, group);
                (low, high) = if is_enough { (low, tried[group] - 1) } else { (tried[group] + 1, high) };
                if score(&purchase, &trial.kinds) < score(&best, &trial.kinds) {
                    (best, runners, improved) = (purchase, tried, true);
                }
            }
        }
        if !improved {
            break;
        }
    }
    best
}

struct Trial<'a> {
    queue: Queue<'a>,
    on_blank: &'a [PendingTasks],
    view: &'a PoolView,
    kinds: Vec<Kind>,
    steps: u64,
}

impl Trial<'_> {
    /// The purchase in which `runners` new nodes of each group run short tasks, and whether more of
    /// `group` would be of no use.
    fn with(&mut self, runners: &[u32], group: usize) -> (Purchase, bool) {
        let (mut queue, mut kinds, window) = (self.queue.clone(), self.kinds.clone(), self.queue.window);
        let mut finished = vec![Vec::new(); runners.len()];
        for (at, count) in runners.iter().enumerate().filter(|(_, count)| **count > 0) {
            let before = queue.left.clone();
            queue.run_on_new(at, *count, self.view.groups[at].startup, self.view);
            let runs = queue
                .needs
                .iter()
                .zip(before.iter().zip(&queue.left))
                .filter(|(_, (before, left))| before > left);
            finished[at] = runs.map(|(need, (before, left))| need.times(before - left)).collect();
            kinds[at].free += count;
        }
        let rest = [&queue.rest(), self.on_blank].concat();
        let packing = packing::pack(&rest, &kinds, Effort::Quick);
        self.steps =
            self.steps.saturating_sub(queue.steps + 50 * (rest.len() + self.queue.needs.len()) as u64);

        let bought = (0..kinds.len()).filter(|at| packing.used[*at] > kinds[*at].free);
        let mut outside = bought.flat_map(|at| &packing.tasks[at]).chain(&packing.left);
        let could_run = |need: &PendingTasks| {
            need.feasible_groups >> group & 1 == 1
                && need
                    .shape
                    .duration
                    .is_some_and(|duration| self.view.groups[group].startup + duration <= window)
        };
        let is_enough = !outside.any(could_run);
        let mut purchase = Purchase::from_packing((packing, kinds), self.view);
        for (at, tasks) in finished.into_iter().enumerate() {
            purchase.nodes[at] += runners[at];
            purchase.tasks[at].extend(tasks);
        }
        // Packing alone would not find these nodes again.
        (Purchase { free: None, ..purchase }, is_enough)
    }
}
