//! The cluster as its watches show it, and the events that its changes make. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::facts::{Claim, Fact, Facts};
use super::labels_read::LabelsRead;
use super::node::Node;
use super::objects::{Id, Object, Workload};
use super::outsiders::{Located, Outsiders};
use super::pod::Pod;
use super::targets::Targets;
use crate::connect::event::Event;
use crate::connect::ledger::Ledger;
use crate::connect::pools::{Pools, in_pool, unmanaged};
use crate::connect::short_text;
use crate::core::input::{NodeEvent, TaskEvent, TaskState};
use crate::core::name::{Name, Text};
use crate::core::time::Timestamp;

pub(super) struct World {
    pools: Arc<Pools>,

    pods: BTreeMap<Id, Box<Pod>>,
    nodes: BTreeMap<Id, Box<Node>>,
    workloads: BTreeMap<Id, Workload>,
    autoscalers: HashMap<Id, Id>,
    /// The other way round: a workload, and an HPA that scales it.
    autoscaled: BTreeSet<(Id, Id)>,
    facts: Facts,
    read: LabelsRead,

    /// Something that many tasks rest on has changed, so all below is out of date until [`Self::rebuild`].
    pub(super) is_stale: bool,
    pub(super) targets: Targets,
    pub(super) ledger: Ledger,
    /// `None` while all nodes are in one pool, or in none.
    outsiders: Option<Outsiders>,
}

/// What one change leads to.
#[derive(Debug, Default)]
pub(super) struct Effects {
    pub(super) events: Vec<Event>,
    /// A target whose count has changed, or a group with a new node or a mark to clear.
    pub(super) recount: Option<Name>,
}

impl World {
    pub(super) fn new(targets: Targets, facts: Facts, pools: Arc<Pools>) -> Self {
        Self {
            pools,
            pods: BTreeMap::new(),
            nodes: BTreeMap::new(),
            workloads: BTreeMap::new(),
            autoscalers: HashMap::new(),
            autoscaled: BTreeSet::new(),
            facts,
            read: LabelsRead::default(),
            is_stale: true,
            targets,
            ledger: Ledger::default(),
            outsiders: None,
        }
    }

    pub(super) fn workload(&self, id: &Id) -> Option<&Workload> {
        self.workloads.get(id)
    }

    pub(super) fn autoscaler_of(&self, workload: &Id) -> Option<&Id> {
        let (scaled, autoscaler) = self.autoscaled.range((workload.clone(), Id::default())..).next()?;
        (scaled == workload).then_some(autoscaler)
    }

    /// A pod that is one of a target's tasks, and that target.
    pub(super) fn pod(&self, namespace: &str, name: &str) -> Option<(&Pod, &Name)> {
        let id = Id { namespace: namespace.into(), kind: "Pod".into(), name: name.into() };
        let pod = self.pods.get(&id)?;
        Some((pod, self.targets.of_pod(&id, pod)?))
    }

    /// A target's live pods, by name.
    pub(super) fn pods_of(&self, name: &Name) -> Vec<(&str, &Pod)> {
        let Some(target) = self.targets.by_name.get(name) else { return Vec::new() };
        let own = Id::all_in(&self.pods, &target.workload.namespace, "Pod").filter(|(id, pod)| {
            self.targets.of_pod(id, pod) == Some(name) && pod.event.state.is_some_and(TaskState::is_live)
        });
        own.map(|(id, pod)| (id.name.as_str(), &**pod)).collect()
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().map(|node| &**node)
    }

    pub(super) fn nodes_of<'a>(&'a self, group: &'a Name) -> impl Iterator<Item = &'a Node> {
        self.nodes()
            .filter(move |node| self.pools.group_of(&node.labels, &node.member).as_ref() == Some(group))
    }

    pub(super) fn has_marked_nodes(&self) -> bool {
        self.nodes.values().any(|node| node.has_stale_mark || node.member.mark.is_some())
    }

    /// Why a pod keeps its node, if it does.
    pub(super) fn pinned_by(&self, id: &Id, pod: &Pod) -> Option<Text> {
        self.facts.task(&id.namespace, pod, None).pinned_by
    }

    pub(super) fn contested_names(&self) -> BTreeSet<Name> {
        self.targets.contested(&self.workloads)
    }

    /// Takes a full list of one kind, in one namespace or all.
    pub(super) fn replace(&mut self, kind: &str, namespace: Option<&str>, objects: Vec<(Id, Object)>) {
        self.retain(|id| id.kind != kind || namespace.is_some_and(|namespace| namespace != id.namespace));
        objects.into_iter().for_each(|(id, object)| self.store(id, Some(object)));
    }

    /// Takes new settings.
    pub(super) fn configure(&mut self, cluster: &super::Kubernetes) {
        let dropped = self.targets.configure(cluster.listed.clone(), cluster.adopt.clone());
        self.ledger.forget(|target| dropped.contains(target));
        (self.pools, self.facts.expendable_below) = (cluster.pools.pools.clone(), cluster.expendable_below);
        for pod in self.pods.values().filter(|_| !self.pools.is_empty()) {
            self.read.learn(pod);
        }
        self.is_stale = true;
    }

    pub(super) fn retain(&mut self, stays: impl Fn(&Id) -> bool) {
        self.pods.retain(|id, _| stays(id));
        self.nodes.retain(|id, _| stays(id));
        self.workloads.retain(|id, _| stays(id));
        self.autoscalers.retain(|id, _| stays(id));
        self.autoscaled.retain(|(_, id)| stays(id));
        self.facts.objects.retain(|id, _| stays(id));
        self.is_stale = true;
    }

    /// `None` for an object that was deleted.
    pub(super) fn change(&mut self, id: Id, object: Option<Object>, now: Timestamp) -> Effects {
        let (fact_before, workload_before) =
            (self.facts.objects.get(&id).cloned(), self.workloads.get(&id).cloned());
        self.store(id.clone(), object);
        let mut effects = Effects::default();
        if workload_before.is_some() || self.workloads.contains_key(&id) {
            effects.recount = self.workload_changed(&id, workload_before.as_ref());
        } else if self.is_stale {
            // Until the rebuild, a pod's target and pool may be wrong.
        } else if id.kind == "Pod" {
            self.is_stale = self.track_outsider(&id);
            effects.events = if self.is_stale { Vec::new() } else { self.restate_pod(&id, now) };
        } else if id.kind == "Node" {
            effects = self.node_changed(&id, now);
        } else if fact_before.as_ref() != self.facts.objects.get(&id) {
            effects.events = self.fact_changed(&id, fact_before.as_ref(), now);
        }
        effects
    }

    fn restate_pod(&mut self, id: &Id, now: Timestamp) -> Vec<Event> {
        let pod = self.pods.get(id);
        // The watch of nodes may be behind. The pod is restated when its node appears, and must not
        // be taken for one that has left its pool meanwhile, since `stopped` is final.
        let is_live = pod.is_some_and(|pod| pod.event.state.is_some_and(TaskState::is_live));
        let node = pod.and_then(|pod| pod.event.node.as_ref());
        let task = pod.and_then(|pod| self.task(id, pod));
        if task.is_none() && is_live && node.is_some_and(|node| self.node(node).is_none()) {
            return Vec::new();
        }
        // So may a cloud's list of machines. The inventory of a rebuild leaves the pod out, which is not final.
        let is_leaving = task.is_none() && is_live && self.ledger.pool_of(&id.to_string()).is_some();
        let node = node.and_then(|node| self.node(node));
        if is_leaving && node.is_some_and(|node| self.pools.may_yet_list(now - node.created)) {
            self.is_stale = true;
            return Vec::new();
        }
        self.ledger.set_tasks(&id.to_string(), Vec::from_iter(task), now)
    }

    fn node_changed(&mut self, id: &Id, now: Timestamp) -> Effects {
        let (node, known) = (self.nodes.get(id), self.ledger.group_of(&id.name));
        let group = node.and_then(|node| self.pools.group_of(&node.labels, &node.member));
        let is_new = known.is_none();
        // One that leaves is omitted from an inventory, since `gone` is final and its name may come back.
        self.is_stale = !is_new && group != known || is_new && self.outsiders.is_none() && self.is_split();
        let Some((pool, event)) = node.and_then(|node| self.place(node)).filter(|_| !self.is_stale) else {
            return Effects::default();
        };
        let recount = group.filter(|_| is_new || node.is_some_and(|node| node.has_stale_mark));
        let mut events = Vec::from_iter(self.ledger.set_node(&pool, event, now));
        if is_new {
            let is_there = |pod: &Pod| {
                [&pod.event.node, &pod.event.nominated].iter().any(|node| node.as_deref() == Some(&id.name))
            };
            for pod in
                self.pods.iter().filter(|(_, pod)| is_there(pod)).map(|(id, _)| id.clone()).collect_vec()
            {
                self.is_stale |= self.track_outsider(&pod);
                events.extend(self.restate_pod(&pod, now));
            }
        }
        Effects { events, recount }
    }

    /// Gives its target, if the count has changed.
    fn workload_changed(&mut self, id: &Id, before: Option<&Workload>) -> Option<Name> {
        let (after, target) = (self.workloads.get(id), self.targets.of_workload(id));
        let claim = |own: &Workload| (own.target.clone(), own.metrics.clone(), own.selector.clone());
        let matters = target.is_some() || before.into_iter().chain(after).any(|own| own.target.is_some());
        self.is_stale |= matters && before.map(claim) != after.map(claim);
        let count = |workload: Option<&Workload>| workload.map(|own| own.replicas);
        target.filter(|_| count(before) != count(after)).cloned()
    }

    fn fact_changed(&mut self, id: &Id, before: Option<&Fact>, now: Timestamp) -> Vec<Event> {
        let after = self.facts.objects.get(id);
        let Some(fact) = after.or(before) else { return Vec::new() };
        let bears_on = |pod: &Pod| match fact {
            Fact::Claim(_) => pod.claims.iter().any(|(_, claim)| *claim == id.name),
            Fact::DaemonSet(_) => pod.owner.as_ref() == Some(id),
            Fact::Budget(_) => true,
            Fact::Volume(_) | Fact::StorageClass(_) | Fact::Namespace(_) => false,
        };
        let neighbours = Id::all_in(&self.pods, &id.namespace, "Pod");
        let affected: Vec<_> =
            neighbours.filter(|(_, pod)| bears_on(pod)).map(|(id, _)| id.clone()).collect();
        self.is_stale |= match fact {
            // A volume usually comes before its claim is bound, and goes after it.
            Fact::Volume(_) => {
                self.facts.objects.values().contains(&Fact::Claim(Claim::Bound { volume: id.name.clone() }))
            }
            Fact::StorageClass(_) => true,
            Fact::Namespace(_) => self.read.by_namespace_selector,
            Fact::Claim(_) | Fact::DaemonSet(_) | Fact::Budget(_) => false,
        };
        let covers_the_same_pods = matches!(
            (before, after),
            (Some(Fact::Budget(before)), Some(Fact::Budget(after))) if before.selector == after.selector
        );
        // One task's event tells its pool what a budget now allows for them all.
        let (mut told, mut events) = (BTreeSet::new(), Vec::new());
        for pod in affected {
            let restated = self.restate_pod(&pod, now);
            if !restated.is_empty()
                && (!covers_the_same_pods || told.insert(self.ledger.pool_of(&pod.to_string())))
            {
                events.extend(restated);
            }
        }
        events
    }

    fn store(&mut self, id: Id, object: Option<Object>) {
        if let Some(scaled) = self.autoscalers.remove(&id) {
            self.autoscaled.remove(&(scaled, id.clone()));
        }
        match object {
            Some(Object::Pod(pod)) => {
                self.is_stale |= !self.pools.is_empty() && self.read.learn(&pod);
                self.pods.insert(id, pod);
            }
            Some(Object::Node(node)) => drop(self.nodes.insert(id, node)),
            Some(Object::Workload(workload)) => drop(self.workloads.insert(id, workload)),
            Some(Object::Fact(fact)) => drop(self.facts.objects.insert(id, fact)),
            Some(Object::Autoscaler(scaled)) => {
                self.autoscaled.insert((scaled.clone(), id.clone()));
                self.autoscalers.insert(id, scaled);
            }
            None => {
                drop((self.pods.remove(&id), self.nodes.remove(&id)));
                drop((self.workloads.remove(&id), self.facts.objects.remove(&id)));
            }
        }
    }

    /// Works out afresh who owns what, and gives the ledger that this replaces.
    pub(super) fn rebuild(&mut self, now: Timestamp) -> Ledger {
        self.targets.assign(&self.workloads, |name| self.pools.has_name(name), now);
        let existing =
            self.targets.by_name.iter().filter(|(_, target)| self.workloads.contains_key(&target.workload));
        let fresh = Ledger::new(existing.map(|(name, _)| name.clone()), self.pools.names());
        let before = std::mem::replace(&mut self.ledger, fresh);
        for node in self.nodes.values() {
            if let Some((pool, event)) = self.place(node) {
                self.ledger.insert_node(&pool, event);
            }
        }
        self.outsiders = self.is_split().then(Outsiders::default);
        let tracked = self.outsiders.iter().flat_map(|_| self.pods.keys()).cloned().collect_vec();
        // Twice, since a pod may come before the rule that selects it.
        for id in tracked.iter().chain(&tracked) {
            self.track_outsider(id);
        }
        for (id, pod) in &self.pods {
            if let Some(task) = self.task(id, pod) {
                self.ledger.insert_tasks(&id.to_string(), vec![task]);
            }
        }
        self.ledger.keep_revisions_of(&before);
        self.is_stale = false;
        before
    }

    fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.get(&Id { kind: "Node".into(), name: name.into(), ..Id::default() }).map(|node| &**node)
    }

    fn is_split(&self) -> bool {
        !self
            .nodes
            .values()
            .map(|node| self.pools.place(&node.labels, &node.member).map(|(pool, _)| pool))
            .all_equal()
    }

    fn locate<'a>(&'a self, id: &'a Id, pod: &'a Pod) -> Located<'a> {
        let node = pod.event.node.as_ref().and_then(|name| self.node(name));
        let node = node
            .map(|node| (self.ledger.node(&node.member.node).map(|(pool, _)| pool.clone()), &node.labels));
        Located { namespace: &id.namespace, labels: &pod.labels, node }
    }

    /// Whether the pod changes what a rule between pods means beyond a pool.
    fn track_outsider(&mut self, id: &Id) -> bool {
        let Some(mut outsiders) = self.outsiders.take() else { return false };
        let is_new =
            self.pods.get(id).filter(|pod| pod.event.state != Some(TaskState::Stopped)).is_some_and(|pod| {
                let located = self.locate(id, pod);
                outsiders.add_rules(&located, &self.facts.rules(pod)) | outsiders.add_pod(&located)
            });
        self.outsiders = Some(outsiders);
        is_new
    }

    fn place(&self, node: &Node) -> Option<(Name, NodeEvent)> {
        let (pool, group) = self.pools.place(&node.labels, &node.member)?;
        Some((pool, NodeEvent { group: Some(group), ..node.event(|key| self.read.of_nodes.contains(key)) }))
    }

    fn task(&self, id: &Id, pod: &Pod) -> Option<(Name, TaskEvent)> {
        let target = self.targets.of_pod(id, pod);
        if target.is_none() && self.pools.is_empty() {
            return None;
        }
        let is_read = self.read.of_pods.as_ref().map(|keys| |key: &Text| keys.contains(key));
        let mut event = self.facts.task(&id.namespace, pod, is_read.as_ref().map(|is_read| is_read as _));
        let pool = self.pools.of_task(&event, &self.ledger);
        if let Some(node) = event.nominated.take_if(|node| self.ledger.node(node).is_none()) {
            event.waits_for = Some(short_text(&format!("room on {node}, where it is nominated")));
        }
        if let (Some(outsiders), Some(pool), Some(constraints)) =
            (&self.outsiders, &pool, &mut event.constraints)
        {
            outsiders.settle(&self.locate(id, pod), pool, Arc::make_mut(constraints));
        }
        match target {
            Some(target) => Some((target.clone(), in_pool(event, pool))),
            // Jobs come and go, so the pods of a namespace share one target.
            None => {
                Some((unmanaged(pool.as_ref()?, &id.namespace), TaskEvent { pool, version: None, ..event }))
            }
        }
    }
}
