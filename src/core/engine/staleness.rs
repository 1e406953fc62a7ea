//! Which of a plan's decisions still stand, given what has happened since its copy was taken.
//!
//! A busy pool changes during every plan, so change alone refuses nothing. A late scale-out costs
//! at most a spare node. A scale-in stands only if nothing has happened that could speak against it.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::core::name::Text;
use crate::core::pool;
use crate::core::record::pool::Swap;
use crate::core::record::{Code, Decision, Direction, Record};
use crate::core::state::pool::{Node, Pool, TaskKey};
use crate::core::state::{State, Target, TargetId};
use crate::core::time::Span;

/// A plan may wait out an outage before it is looked at. Beyond this none of it stands.
const OLDEST_PLAN: Span = Span::minutes(2);

/// Something as the plan saw it, and as it is.
#[derive(Clone, Copy)]
struct Versions<T> {
    then: T,
    now: T,
}

pub(super) struct Staleness<'a> {
    state: Versions<&'a State>,
    pool: Versions<&'a Arc<Pool>>,
    id: TargetId,
    owner: &'a Target,
    /// The groups and services of which no further decision stands.
    refused: BTreeSet<TargetId>,
    /// No group's orders have changed.
    groups_stand: bool,
    /// All the nodes that the plan removes as spare, and whether their tasks still have a place.
    spare: BTreeSet<Text>,
    have_room: OnceCell<bool>,
}

impl<'a> Staleness<'a> {
    /// `None` where nothing of the plan stands.
    pub(crate) fn of(basis: &'a State, present: &'a State, id: TargetId, plan: &[Record]) -> Option<Self> {
        let state = Versions { then: basis, now: present };
        let (then, now) = (basis.targets.get(id)?, present.targets.get(id)?);
        let pool = Versions { then: then.pool.as_ref()?, now: now.pool.as_ref()? };
        let stands = present.clock() - basis.clock() <= OLDEST_PLAN
            && pool.then.policy == pool.now.policy
            && then.inventories.tasks_at <= now.inventories.tasks_at
            && state.has_same_orders(id);
        let groups = pool.now.groups.iter().filter_map(|group| present.group_id(&now.name, group));
        let refused: BTreeSet<TargetId> = groups.filter(|group| !state.has_same_orders(*group)).collect();
        let commands =
            plan.iter().filter_map(Record::command).filter(|command| command.reason.code == Code::Spare);
        let spare = commands.flat_map(|command| &command.remove).cloned().collect();
        let (groups_stand, have_room) = (refused.is_empty(), OnceCell::new());
        stands.then_some(Self { state, pool, id, owner: now, groups_stand, refused, spare, have_room })
    }

    /// Takes the plan's decisions in order.
    pub(crate) fn admits(&mut self, target: TargetId, decision: &Decision) -> bool {
        match decision {
            // The group's own turn has ended it, or will.
            Decision::CooldownEnded(_) => false,
            Decision::Budget { .. } => {
                let services = self.state.then.targets.get(target).zip(self.state.now.targets.get(target));
                let stands = services.is_some_and(|(then, now)| {
                    now.service.declared_pool() == Some(&self.owner.name)
                        && now.service.budget == then.service.budget
                });
                self.refused.extend((!stands).then_some(target));
                stands
            }
            Decision::Replacing(replacing) => {
                replacing.swap.as_ref().is_none_or(|swap| self.admits_swap(swap))
            }
            // It sums up the groups' holds.
            Decision::Held(_) if target == self.id => self.is_whole(),
            _ if target == self.id => true,
            _ if self.refused.contains(&target) => false,
            _ if self.still_holds(target, decision) => true,
            _ => {
                self.refused.insert(target);
                false
            }
        }
    }

    /// Whether all that it has been asked about stands.
    pub(crate) fn is_whole(&self) -> bool {
        self.refused.is_empty()
    }

    pub(crate) fn has_changed(&self) -> bool {
        !Arc::ptr_eq(self.pool.then, self.pool.now)
    }

    /// A replacement rests on all that a scale-in does. Its order falls with it.
    fn admits_swap(&mut self, swap: &Swap) -> bool {
        let stands = self.may_remove(&swap.old);
        self.refused.extend(self.state.now.group_id(&self.owner.name, &swap.group).filter(|_| !stands));
        stands
    }

    fn still_holds(&self, target: TargetId, decision: &Decision) -> bool {
        let Some(group) = self.state.now.targets.get(target).filter(|target| target.group.is_some()) else {
            // A service whose claim failed on the copy. That is for its own turn to find.
            return false;
        };
        match decision {
            Decision::Commanded(sent) if sent.command.direction == Direction::Down => {
                self.may_remove(&sent.command.remove)
                    && (sent.command.remove.is_empty() || self.evicted_have_room())
            }
            Decision::Followed { count } => *count == group.counts().live(),
            _ => true,
        }
    }

    fn may_remove(&self, nodes: &[Text]) -> bool {
        self.groups_stand && self.nodes_stand(nodes) && !self.has_new_demand() && !self.has_new_wait()
    }

    /// Demand that is no larger may lie elsewhere now, or bring rules that keep other tasks away. So
    /// where any node's tasks or daemons have changed, those that would be evicted are placed again.
    fn evicted_have_room(&self) -> bool {
        let Versions { then, now } = self.pool;
        *self.have_room.get_or_init(|| {
            let has_tasks = |node: &Node| !node.tasks.is_empty();
            let evicts = self.spare.iter().filter_map(|name| now.node(name)).any(has_tasks);
            let is_alike = |then: &Arc<Node>, now: &Arc<Node>| {
                Arc::ptr_eq(then, now) || then.tasks == now.tasks && then.daemons == now.daemons
            };
            let is_untouched =
                || then.nodes.values().zip(now.nodes.values()).all(|(then, now)| is_alike(then, now));
            !evicts || is_untouched() || pool::tasks_fit_without(&self.spare, self.state.now, now)
        })
    }

    /// Whether the scheduler has since refused a task, or left one waiting for longer than binding takes.
    fn has_new_wait(&self) -> bool {
        let Some(binding) = self.pool.now.policy.as_deref().map(pool::binding_time) else { return true };
        let trouble = |state: &State, key: &TaskKey| {
            let task =
                state.targets.named(&key.target).and_then(|target| target.service.tasks.get(&key.task));
            task.map_or((false, false), |task| {
                (task.standing().unschedulable.is_some(), task.since + binding <= state.clock())
            })
        };
        let declared = self.pool.now.members.values().flat_map(|member| member.waiting.values());
        // A plan goes by the first task of each shape.
        let mut waiting = self.pool.now.waiting.values().chain(declared).filter_map(|tasks| tasks.first());
        waiting.any(|key| trouble(self.state.now, key) > trouble(self.state.then, key))
    }

    /// No node has come, gone or changed, and those that are named have gained no task.
    fn nodes_stand(&self, named: &[Text]) -> bool {
        let Versions { then, now } = self.pool;
        let is_alike = then.nodes.len() == now.nodes.len()
            && then.nodes.iter().zip(&now.nodes).all(|((name, then), (other, now))| {
                Arc::ptr_eq(then, now) || name == other && then.is_like(now)
            });
        is_alike && named.iter().all(|node| self.is_as_easy_to_drain(node))
    }

    fn is_as_easy_to_drain(&self, name: &Text) -> bool {
        let Versions { then, now } = self.pool;
        let Some((before, node)) = then.node(name).zip(now.node(name)) else { return true };
        let allows_as_much =
            |budget: &Text| now.disruption_budgets.allows(budget) >= then.disruption_budgets.allows(budget);
        node.tasks.iter().all(|(key, work)| {
            before.tasks.get(key) == Some(work) && work.standing().budgets().iter().all(allows_as_much)
        })
    }

    /// Whether more tasks wait, the tasks take more room, or a service has ordered more.
    fn has_new_demand(&self) -> bool {
        let Versions { then, now } = self.pool;
        let more_wait = now
            .waiting
            .iter()
            .any(|(shape, tasks)| tasks.len() > then.waiting.get(shape).map_or(0, |tasks| tasks.len()));
        let takes_more = then.classes.iter().zip(&now.classes).any(|(then, now)| {
            let had = |resource: &Text| then.1.iter().find(|(name, _)| *name == resource).map(|(_, had)| had);
            now.0 > then.0 || now.1.iter().any(|(resource, amount)| amount > had(resource).unwrap_or(0.0))
        });
        let orders_more = now.services.iter().any(|name| {
            let (then, now) = (self.state.then.targets.named(name), self.state.now.targets.named(name));
            then.zip(now).is_none_or(|(then, now)| {
                now.desired() > then.desired() || now.service.policy != then.service.policy
            })
        });
        more_wait || takes_more || orders_more
    }
}

impl Versions<&State> {
    /// Whether a target's count, and all that governs its commands, are as the plan saw them.
    fn has_same_orders(self, id: TargetId) -> bool {
        let orders = |state: &State| {
            let (target, now) = (state.targets.get(id)?, state.clock());
            let scaling = &target.scaling;
            Some((
                (target.name.clone(), target.desired(), scaling.generation(), scaling.lost_input),
                (scaling.backoff(), scaling.platform.obstacle().map(|it| (it.code, it.direction))),
                target.overrides.active(now).cloned(),
                state.pause_on(target, now).map(|pause| pause.order.clone()),
            ))
        };
        orders(self.then) == orders(self.now)
    }
}
