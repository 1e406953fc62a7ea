//! The tasks and nodes that have been published, so that only changes are, and inventories of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;
use serde_json::json;

use super::event::Event;
use crate::core::input::{NodeEvent, TaskEvent, TaskState};
use crate::core::name::{Name, Text};
use crate::core::time::Timestamp;

/// Bytes of tasks and nodes in one part of an inventory: a quarter of what NATS carries by default.
const PART_BYTES: usize = 256 << 10;

#[derive(Debug, Default)]
pub struct Ledger {
    /// These have an inventory even when it is empty.
    targets: BTreeSet<Name>,
    pools: BTreeSet<Name>,
    /// Tasks with their targets, by the pod or job that they come from.
    tasks: BTreeMap<String, Vec<(Name, TaskEvent)>>,
    nodes: BTreeMap<Text, (Name, NodeEvent)>,
}

impl Ledger {
    pub fn new(targets: impl IntoIterator<Item = Name>, pools: impl IntoIterator<Item = Name>) -> Self {
        Self { targets: BTreeSet::from_iter(targets), pools: BTreeSet::from_iter(pools), ..Self::default() }
    }

    /// The pool that a node is in, and the node as it was published.
    pub fn node(&self, name: &str) -> Option<&(Name, NodeEvent)> {
        self.nodes.get(name)
    }

    /// The target of the group that a node is in.
    pub fn group_of(&self, node: &str) -> Option<Name> {
        self.node(node).and_then(|(pool, node)| Some(Name::of_group(pool, node.group.as_ref()?)))
    }

    /// The targets of the groups that have a node.
    pub fn groups(&self) -> BTreeSet<Name> {
        self.nodes.keys().filter_map(|node| self.group_of(node)).collect()
    }

    fn tasks_of(&self, origin: &str) -> &[(Name, TaskEvent)] {
        self.tasks.get(origin).map_or(&[], Vec::as_slice)
    }

    /// Records the tasks of one pod or job with no event, for a ledger that is being built.
    pub fn insert_tasks(
        &mut self,
        origin: &str,
        mut tasks: Vec<(Name, TaskEvent)>,
    ) -> Vec<(Name, TaskEvent)> {
        tasks.retain(|(_, task)| task.state != Some(TaskState::Stopped));
        let before = if tasks.is_empty() {
            self.tasks.remove(origin)
        } else {
            self.tasks.insert(origin.into(), tasks)
        };
        before.unwrap_or_default()
    }

    /// Takes all the tasks of one pod or job. Those that it had and no longer has are stopped.
    pub fn set_tasks(&mut self, origin: &str, tasks: Vec<(Name, TaskEvent)>, now: Timestamp) -> Vec<Event> {
        let before = self.insert_tasks(origin, tasks);
        let mut known: HashMap<_, _> =
            before.iter().map(|(target, task)| ((target, &task.task), task)).collect();
        let mut events = Vec::new();
        for (target, task) in self.tasks_of(origin) {
            if !known.remove(&(target, &task.task)).is_some_and(|known| is_same(known, task)) {
                events.push(Event::new("task", target, task, now));
            }
        }
        let ended = before.iter().filter(|(target, task)| known.contains_key(&(target, &task.task)));
        events.extend(ended.map(|(target, TaskEvent { task, .. })| {
            Event::new("task", target, json!({"task": task, "state": TaskState::Stopped}), now)
        }));
        events
    }

    /// Records a node with no event, and gives what was known of it.
    pub fn insert_node(&mut self, pool: &Name, node: NodeEvent) -> Option<NodeEvent> {
        self.nodes.insert(node.node.clone(), (pool.clone(), node)).map(|(_, before)| before)
    }

    pub fn set_node(&mut self, pool: &Name, node: NodeEvent, now: Timestamp) -> Option<Event> {
        let event = Event::new("node", pool, &node, now);
        let before = self.insert_node(pool, node.clone());
        (before.map(|before| NodeEvent { revision: node.revision, ..before }) != Some(node)).then_some(event)
    }

    /// The whole truth. Targets come first, so that a pool's inventory omits no task of theirs.
    pub fn inventories(&self, now: Timestamp) -> Vec<Event> {
        let by_target = self.by_target();
        let mut events: Vec<_> = by_target
            .iter()
            .flat_map(|(target, tasks)| inventory(target, items("tasks", tasks), now))
            .collect();
        for pool in &self.pools {
            let inside = self.tasks.values().flatten().filter(|(_, task)| task.pool.as_ref() == Some(pool));
            let tasks: Vec<_> = inside
                .map(|(target, task)| TaskEvent { target: Some(target.clone()), ..task.clone() })
                .collect();
            events.extend(inventory(
                pool,
                items("nodes", &self.nodes_of(pool)).chain(items("tasks", &tasks)),
                now,
            ));
        }
        events
    }

    /// Inventories of what differs from `before`. Unlike `stopped` and `gone`, an omission is not
    /// final, so a task can change targets and a node can come back.
    pub fn changes_since(&self, before: &Self, now: Timestamp) -> Vec<Event> {
        let (old, mut new, mut events) = (before.by_target(), self.by_target(), Vec::new());
        for target in old.keys() {
            new.entry(target).or_default();
        }
        for (target, tasks) in new {
            let is_unchanged = |old: &Vec<&TaskEvent>| {
                old.len() == tasks.len() && old.iter().zip(&tasks).all(|(old, new)| is_same(old, new))
            };
            if !old.get(target).is_some_and(is_unchanged) {
                events.extend(inventory(target, items("tasks", &tasks), now));
            }
        }
        for pool in self.pools.iter().filter(|pool| self.nodes_of(pool) != before.nodes_of(pool)) {
            events.extend(inventory(pool, items("nodes", &self.nodes_of(pool)), now));
        }
        events
    }

    fn by_target(&self) -> BTreeMap<&Name, Vec<&TaskEvent>> {
        let mut grouped: BTreeMap<_, Vec<_>> =
            self.targets.iter().map(|target| (target, Vec::new())).collect();
        self.tasks
            .values()
            .flatten()
            .for_each(|(target, task)| grouped.entry(target).or_default().push(task));
        grouped
    }

    fn nodes_of(&self, pool: &Name) -> Vec<&NodeEvent> {
        self.nodes.values().filter(|(own, _)| own == pool).map(|(_, node)| node).collect()
    }
}

/// Platforms raise the revision for much that evenkeel has no use for.
fn is_same(before: &TaskEvent, after: &TaskEvent) -> bool {
    TaskEvent { revision: after.revision, ..before.clone() } == *after
}

type Item = (&'static str, Option<serde_json::Value>);

/// A list's items, after an empty one that makes the list appear even when it has none.
fn items<'a, T: Serialize>(list: &'static str, all: &'a [T]) -> impl Iterator<Item = Item> + use<'a, T> {
    std::iter::once((list, None)).chain(all.iter().map(move |item| (list, Some(json!(item)))))
}

fn inventory(name: &Name, items: impl Iterator<Item = Item>, now: Timestamp) -> Vec<Event> {
    let (mut parts, mut open, mut size) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), 0);
    for (list, item) in items {
        if size > PART_BYTES {
            parts.push(std::mem::take(&mut open));
            size = 0;
        }
        size += item.as_ref().map_or(0, |item| item.to_string().len());
        open.entry(list).or_default().extend(item);
    }
    parts.push(open);
    let total = parts.len();
    let events = parts.into_iter().enumerate().map(|(index, lists)| {
        let mut part = json!(lists);
        if total > 1 {
            (part["snapshot"], part["part"], part["parts"]) = (json!(now), json!(index + 1), json!(total));
        }
        Event::new("inventory", name, part, now)
    });
    events.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::EPOCH;

    fn name(text: &str) -> Name {
        text.parse().unwrap()
    }

    fn task(target: &str, task: &str, state: &str, revision: u64) -> (Name, TaskEvent) {
        let event = json!({"task": task, "state": state, "revision": revision, "pool": "batch"});
        (name(target), serde_json::from_value(event).unwrap())
    }

    #[test]
    fn only_changes_are_published_and_a_missing_task_has_stopped() {
        let mut ledger = Ledger::default();
        let mut states = |tasks| {
            let events = ledger.set_tasks("job", tasks, NOW);
            events
                .iter()
                .map(|event| event.accepted().1)
                .map(|event| json!([event["task"], event["state"]]))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            states(vec![task("web", "a", "starting", 1), task("web", "old", "stopped", 1)]),
            [json!(["a", "starting"])]
        );
        assert!(states(vec![task("web", "a", "starting", 2)]).is_empty());
        assert_eq!(
            states(vec![task("web", "b", "running", 3)]),
            [json!(["b", "running"]), json!(["a", "stopped"])]
        );
    }

    #[test]
    fn a_large_inventory_comes_in_parts_that_hold_every_task() {
        let mut ledger = Ledger::new([name("idle")], [name("batch")]);
        ledger
            .insert_tasks("job", (0..20_000).map(|n| task("web", &format!("t{n}"), "running", 1)).collect());
        let events = ledger.inventories(NOW);
        let parts: Vec<_> = events.iter().map(Event::accepted).collect();
        assert_eq!((parts[0].0, &parts[0].1["tasks"]), ("inventory.idle", &json!([])));
        for subject in ["inventory.web", "inventory.batch"] {
            let own: Vec<_> = parts.iter().filter(|(own, _)| *own == subject).map(|(_, part)| part).collect();
            assert!(own.len() > 1 && own.iter().all(|part| part["parts"] == own.len()));
            assert_eq!(own.iter().map(|part| part["tasks"].as_array().unwrap().len()).sum::<usize>(), 20_000);
        }
    }

    #[test]
    fn a_task_that_changes_targets_is_omitted_and_not_stopped() {
        let ledger = |target| {
            let mut ledger = Ledger::new([name("same")], []);
            ledger.insert_tasks("pod", vec![task(target, "a", "running", 1)]);
            ledger
        };
        let events = ledger("new").changes_since(&ledger("old"), NOW);
        let sizes: Vec<_> = events
            .iter()
            .map(Event::accepted)
            .map(|(subject, event)| (subject, event["tasks"].as_array().unwrap().len()))
            .collect();
        assert_eq!(sizes, [("inventory.new", 1), ("inventory.old", 0)]);
    }
}
