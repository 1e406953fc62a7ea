//! The tasks and nodes that have been published, so that only changes are, and inventories of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;
use serde_json::json;
use xxhash_rust::xxh3::Xxh3;

use super::event::Event;
use super::link::Resync;
use crate::core::input::{NodeEvent, TaskEvent, TaskState};
use crate::core::name::{Name, Text};
use crate::core::time::Timestamp;

/// Bytes of tasks and nodes in one part of an inventory: a quarter of what NATS carries by default.
const PART_BYTES: usize = 256 << 10;

/// An inventory that has not changed is sent on only one routine resync in this many. It still mends
/// what someone else published wrongly, at a fraction of the cost.
const RESYNCS_PER_REPEAT: u32 = 6;

/// The inventories that resyncs have sent, by target or pool.
#[derive(Debug, Default)]
pub(crate) struct SentInventories(HashMap<Name, Sent>);

#[derive(Clone, Copy, Debug)]
struct Sent {
    digest: u64,
    resyncs_ago: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// These have an inventory even when it is empty.
    targets: BTreeSet<Name>,
    pools: BTreeSet<Name>,
    /// Tasks with their targets, by the pod or job that they come from.
    tasks: BTreeMap<String, Vec<(Name, TaskEvent)>>,
    nodes: BTreeMap<Text, (Name, NodeEvent)>,
}

impl Ledger {
    pub(crate) fn new(
        targets: impl IntoIterator<Item = Name>,
        pools: impl IntoIterator<Item = Name>,
    ) -> Self {
        Self { targets: BTreeSet::from_iter(targets), pools: BTreeSet::from_iter(pools), ..Self::default() }
    }

    /// The pool that a node is in, and the node as it was published.
    pub(crate) fn node(&self, name: &str) -> Option<&(Name, NodeEvent)> {
        self.nodes.get(name)
    }

    /// The target of the group that a node is in.
    pub(crate) fn group_of(&self, node: &str) -> Option<Name> {
        self.node(node).and_then(|(pool, node)| Some(Name::of_group(pool, node.group.as_ref()?)))
    }

    /// The targets of the groups that have a node.
    pub(crate) fn groups(&self) -> BTreeSet<Name> {
        self.nodes.keys().filter_map(|node| self.group_of(node)).collect()
    }

    /// The pool of a pod's task.
    pub(crate) fn pool_of(&self, origin: &str) -> Option<Name> {
        self.tasks_of(origin).first()?.1.pool.clone()
    }

    fn tasks_of(&self, origin: &str) -> &[(Name, TaskEvent)] {
        self.tasks.get(origin).map_or(&[], Vec::as_slice)
    }

    /// Records the tasks of one pod or job with no event, for a ledger that is being built.
    pub(crate) fn insert_tasks(
        &mut self,
        origin: &str,
        mut tasks: Vec<(Name, TaskEvent)>,
    ) -> Vec<(Name, TaskEvent)> {
        tasks.retain(|(_, task)| task.state != Some(TaskState::Stopped));
        keep_revisions(&mut tasks, self.tasks_of(origin));
        let before = if tasks.is_empty() {
            self.tasks.remove(origin)
        } else {
            self.tasks.insert(origin.into(), tasks)
        };
        before.unwrap_or_default()
    }

    /// Takes all the tasks of one pod or job. Those that it had and no longer has are stopped.
    pub(crate) fn set_tasks(
        &mut self,
        origin: &str,
        tasks: Vec<(Name, TaskEvent)>,
        now: Timestamp,
    ) -> Vec<Event> {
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

    /// Forgets targets that are no longer opted in, so that nobody is told that their tasks have gone.
    /// A task in a pool is still that pool's demand, under another target, so this one must lose it.
    pub(crate) fn forget(&mut self, is_dropped: impl Fn(&Name) -> bool) {
        self.targets.retain(|target| !is_dropped(target));
        self.tasks
            .values_mut()
            .for_each(|tasks| tasks.retain(|(target, task)| task.pool.is_some() || !is_dropped(target)));
    }

    /// Records a node with no event, and gives what was known of it.
    pub(crate) fn insert_node(&mut self, pool: &Name, mut node: NodeEvent) -> Option<NodeEvent> {
        let known = self.nodes.get(&node.node);
        keep_node_revision(&mut node, known);
        self.nodes.insert(node.node.clone(), (pool.clone(), node)).map(|(_, before)| before)
    }

    pub(crate) fn set_node(&mut self, pool: &Name, node: NodeEvent, now: Timestamp) -> Option<Event> {
        let event = Event::new("node", pool, &node, now);
        let before = self.insert_node(pool, node.clone());
        (before.map(|before| NodeEvent { revision: node.revision, ..before }) != Some(node)).then_some(event)
    }

    /// For a ledger that was built afresh: what has not changed keeps the revision that was published.
    pub(crate) fn keep_revisions_of(&mut self, before: &Self) {
        self.tasks.iter_mut().for_each(|(origin, tasks)| keep_revisions(tasks, before.tasks_of(origin)));
        self.nodes.iter_mut().for_each(|(name, (_, node))| keep_node_revision(node, before.nodes.get(name)));
    }

    /// The whole truth, or on a routine resync what has changed since the last one. Targets come
    /// first, so that a pool's inventory omits no task of theirs.
    fn inventories(&self, why: Resync, sent: &mut SentInventories, now: Timestamp) -> Vec<Event> {
        let (earlier, mut events) = (std::mem::take(&mut sent.0), Vec::new());
        let mut add = |name: &Name, items: Vec<Item>| {
            let digest = digest(&items);
            let known = earlier.get(name).filter(|known| why == Resync::Routine && known.digest == digest);
            let resyncs_ago = known.map_or(0, |known| (known.resyncs_ago + 1) % RESYNCS_PER_REPEAT);
            sent.0.insert(name.clone(), Sent { digest, resyncs_ago });
            if resyncs_ago == 0 {
                events.extend(inventory(name, items.into_iter(), now));
            }
        };
        for (target, tasks) in self.by_target() {
            add(target, items("tasks", &tasks).collect());
        }
        for pool in &self.pools {
            let inside = self.tasks.values().flatten().filter(|(_, task)| task.pool.as_ref() == Some(pool));
            let tasks: Vec<_> = inside
                .map(|(target, task)| TaskEvent { target: Some(target.clone()), ..task.clone() })
                .collect();
            add(pool, items("nodes", &self.nodes_of(pool)).chain(items("tasks", &tasks)).collect());
        }
        events
    }

    /// What to publish at a resync, for a ledger that was built afresh in place of `before`.
    pub(crate) fn resync(
        &self,
        before: &Self,
        why: Resync,
        sent: &mut SentInventories,
        now: Timestamp,
    ) -> Vec<Event> {
        let (present, mut events) = (self.by_target(), Vec::new());
        for emptied in before.by_target().into_keys().filter(|target| !present.contains_key(target)) {
            events.extend(inventory(emptied, items::<TaskEvent>("tasks", &[]), now));
        }
        // What changed unseen, and back to what the last inventory held, must be said again too.
        if !self.changes_since(before, now).is_empty() {
            sent.0.clear();
        }
        events.extend(self.inventories(why, sent, now));
        events
    }

    /// Inventories of what differs from `before`. Unlike `stopped` and `gone`, an omission is not
    /// final, so a task can change targets and a node can come back.
    pub(crate) fn changes_since(&self, before: &Self, now: Timestamp) -> Vec<Event> {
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

/// So that an inventory which says nothing new is the same to the byte.
fn keep_revisions(tasks: &mut [(Name, TaskEvent)], before: &[(Name, TaskEvent)]) {
    let known: HashMap<_, _> = before.iter().map(|(_, task)| (&task.task, task)).collect();
    for (_, task) in tasks {
        if let Some(known) = known.get(&task.task).filter(|known| is_same(known, task)) {
            task.revision = known.revision;
        }
    }
}

fn keep_node_revision(node: &mut NodeEvent, before: Option<&(Name, NodeEvent)>) {
    if let Some((_, known)) = before
        && (NodeEvent { revision: node.revision, ..known.clone() }) == *node
    {
        node.revision = known.revision;
    }
}

fn digest(items: &[Item]) -> u64 {
    let mut hasher = Xxh3::new();
    items.iter().flat_map(|(_, item)| item).for_each(|item| hasher.update(item.to_string().as_bytes()));
    hasher.digest()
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
        let events = ledger.inventories(Resync::AfterLoss, &mut SentInventories::default(), NOW);
        let parts: Vec<_> = events.iter().map(Event::accepted).collect();
        assert_eq!((parts[0].0, &parts[0].1["tasks"]), ("inventory.idle", &json!([])));
        for subject in ["inventory.web", "inventory.batch"] {
            let own: Vec<_> = parts.iter().filter(|(own, _)| *own == subject).map(|(_, part)| part).collect();
            assert!(own.len() > 1 && own.iter().all(|part| part["parts"] == own.len()));
            assert_eq!(own.iter().map(|part| part["tasks"].as_array().unwrap().len()).sum::<usize>(), 20_000);
        }
    }

    #[test]
    fn a_routine_resync_seldom_repeats_what_has_not_changed() {
        let (mut ledger, mut sent) = (Ledger::default(), SentInventories::default());
        let mut resync = |why, state, revision| {
            ledger.set_tasks("pod", vec![task("web", "a", state, revision)], NOW);
            ledger.inventories(why, &mut sent, NOW)
        };
        let first = resync(Resync::Routine, "running", 1);
        let repeats: Vec<_> =
            (2..14).flat_map(|revision| resync(Resync::Routine, "running", revision)).collect();
        assert_eq!(repeats, [first[0].clone(), first[0].clone()]);
        assert_eq!(resync(Resync::AfterLoss, "running", 14), first);
        assert_eq!(resync(Resync::Routine, "stopping", 15).len(), 1);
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
