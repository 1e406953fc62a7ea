//! Tasks that wait although the plan has room for them on ready nodes. The scheduler then knows
//! something that the plan does not, and it has the last word: no node is removed, and where it has
//! refused the task outright, one node is tried from each of a few other groups.

use super::clock::Clock;
use super::scale_out::Fitted;
use crate::core::input::TaskState;
use crate::core::name::{Name, Text};
use crate::core::placement::{GroupSet, PendingTasks, space};
use crate::core::policy::PoolPolicy;
use crate::core::record::pool::{TrialOrder, Wait};
use crate::core::state::pool::Pool;
use crate::core::state::{State, Task};
use crate::core::time::Span;

/// The longest that a scheduler needs to bind a task for which it has room.
const BINDING: Span = Span::seconds(30);
/// A scheduler tries a refused task again soon after a node changes. After this, its refusal stands.
const RETRIES: Span = Span::minutes(1);
/// Groups that are tried for one task.
const TRIALS: usize = 3;

/// A wait, and what follows from it now.
#[derive(Debug)]
pub(super) struct Waiting {
    pub wait: Wait,
    /// Those that could hold the tasks that wait.
    pub groups: GroupSet,
    /// The scheduler's words, if it has refused the task.
    pub refusal: Option<Text>,
    pub is_stalled: bool,
    /// The trial whose node should be on its way.
    pub trial: Option<TrialOrder>,
}

impl Waiting {
    pub(crate) fn of(state: &State, pool: &Pool, fitted: &Fitted, clock: &Clock) -> Option<Self> {
        let policy = &fitted.after.view.policy;
        let grace = binding_time(policy);
        let on_ready = fitted.fit.placed.iter().filter(|placed| fitted.after.is_ready(placed.node));
        let late =
            on_ready.filter(|placed| fitted.needs[placed.need].shape.is_pending).filter_map(|placed| {
                let example = &fitted.needs[placed.need].example;
                let task = unplaced(state, &example.target, &example.task)?;
                let is_late =
                    task.standing().unschedulable.is_some() || clock.has_reached(task.since + grace);
                is_late.then_some((placed.need, task))
            });
        let late: Vec<(usize, &Task)> = late.collect();
        let rank =
            |(need, task): &(usize, &Task)| (task.standing().unschedulable.is_none(), task.since, *need);
        let (need, task) = late.iter().copied().min_by_key(rank)?;
        let groups = late.iter().fold(0, |set, (need, _)| set | fitted.needs[*need].feasible_groups);

        let example = &fitted.needs[need].example;
        let known = pool.wait.as_deref().filter(|wait| unplaced(state, &wait.target, &wait.task).is_some());
        let mut wait = known.cloned().unwrap_or_else(|| Wait {
            target: example.target.clone(),
            task: example.task.clone(),
            since: clock.now,
            trials: Vec::new(),
        });
        let refusal = task.standing().unschedulable.clone();
        let timeout = policy.groups.iter().map(|group| policy.timeout(&group.name)).max().unwrap_or_default();
        let patience = if refusal.is_some() { RETRIES.min(timeout) } else { timeout };
        let is_stalled = clock.has_reached(wait.since + patience);
        let is_trying = wait.trials.last().is_some_and(|trial| !clock.has_reached(trial.until));
        if is_stalled && refusal.is_some() && !is_trying && wait.trials.len() < TRIALS {
            wait.trials.extend(next_trial(fitted, need, &wait, patience, clock));
        }
        let trial = wait.trials.last().filter(|trial| !clock.has_reached(trial.until)).cloned();
        Some(Self { wait, groups, refusal, is_stalled, trial })
    }
}

/// How long a task may wait for room that is there. It must be noticed before a debounce can end.
pub(crate) fn binding_time(policy: &PoolPolicy) -> Span {
    Span::from_micros(policy.pacing().down.debounce.micros() / 2).clamp(Span::seconds(1), BINDING)
}

fn unplaced<'a>(state: &'a State, target: &Name, task: &str) -> Option<&'a Task> {
    let task = state.targets.named(target)?.service.tasks.get(task)?;
    (task.state == Some(TaskState::Pending) && task.node.as_ref().is_none_or(|node| node.is_empty()))
        .then_some(task)
}

/// One node of the cheapest group that could hold the task, and in which it has not been refused.
fn next_trial(
    fitted: &Fitted,
    need: usize,
    wait: &Wait,
    patience: Span,
    clock: &Clock,
) -> Option<TrialOrder> {
    let (nodes, PendingTasks { feasible_groups, amounts, .. }) = (&fitted.before, &fitted.needs[need]);
    let with_room =
        (0..nodes.len()).filter(|node| nodes.is_ready(*node) && space::fits(amounts, nodes.room(*node)));
    let refused: GroupSet =
        with_room.filter_map(|node| nodes.slots[node].group).fold(0, |set, group| set | 1 << group);
    let untried = nodes.view.groups.iter().enumerate().filter(|(at, group)| {
        (feasible_groups & !refused) >> at & 1 == 1
            && group.room > 0
            && wait.trials.iter().all(|trial| trial.group != group.name)
    });
    let (_, group) =
        untried.min_by(|(_, a), (_, b)| a.failures.cmp(&b.failures).then(a.cost.total_cmp(&b.cost)))?;
    // Where its start-up time is not known, a node may take all of `timeout`.
    let startup =
        if group.startup > Span::ZERO { group.startup } else { nodes.view.policy.timeout(&group.name) };
    Some(TrialOrder {
        group: group.name.clone(),
        count: group.desired? + 1,
        until: clock.now + startup + patience,
    })
}
