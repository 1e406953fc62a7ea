//! The cluster as its watches show it, and the events that its changes make. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::node::Node;
use super::objects::{Id, Object, TARGET, Workload, selects};
use super::pod::Pod;
use super::settings::Target;
use crate::connect::event::Event;
use crate::connect::ledger::Ledger;
use crate::connect::pools::{Pools, unmanaged};
use crate::core::input::{NodeEvent, TaskEvent};
use crate::core::name::Name;
use crate::core::time::Timestamp;

/// Makes the target of a workload that opts itself in, from its annotations.
pub(super) type Adopt = Box<dyn Fn(&Id, &Workload) -> Result<Target, String> + Send>;

#[derive(Default)]
pub(super) struct World {
    listed: BTreeMap<Name, Arc<Target>>,
    adopt: Option<Adopt>,
    pools: Arc<Pools>,

    pods: HashMap<Id, Box<Pod>>,
    nodes: HashMap<Id, Box<Node>>,
    workloads: BTreeMap<Id, Workload>,
    autoscalers: HashMap<Id, Id>,
    /// The other way round: a workload, and an HPA that scales it.
    autoscaled: BTreeSet<(Id, Id)>,

    /// Who owns what has changed, so all below is out of date until [`Self::rebuild`].
    pub is_stale: bool,
    pub targets: BTreeMap<Name, Arc<Target>>,
    by_workload: HashMap<Id, Name>,
    /// By namespace, the targets that find their pods by selector.
    selectors: HashMap<String, Vec<(String, Name)>>,
    /// Annotations that could not be followed.
    pub complaints: Vec<String>,
    pub ledger: Ledger,
}

/// What one change leads to.
#[derive(Debug, Default)]
pub(super) struct Effects {
    pub events: Vec<Event>,
    /// A target whose count has changed.
    pub recount: Option<Name>,
}

impl World {
    pub fn new(listed: BTreeMap<Name, Arc<Target>>, adopt: Option<Adopt>, pools: Arc<Pools>) -> Self {
        Self { listed, adopt, pools, is_stale: true, ..Self::default() }
    }

    pub fn workload(&self, id: &Id) -> Option<&Workload> {
        self.workloads.get(id)
    }

    pub fn autoscaler_of(&self, workload: &Id) -> Option<&Id> {
        let (scaled, autoscaler) = self.autoscaled.range((workload.clone(), Id::default())..).next()?;
        (scaled == workload).then_some(autoscaler)
    }

    /// A pod that is one of a target's tasks, and that target.
    pub fn pod(&self, namespace: &str, name: &str) -> Option<(&Pod, &Name)> {
        let id = Id { namespace: namespace.into(), kind: "Pod".into(), name: name.into() };
        let pod = self.pods.get(&id)?;
        Some((pod, self.target_of(&id, pod)?))
    }

    /// Takes a full list of one kind, in one namespace or all.
    pub fn replace(&mut self, kind: &str, namespace: Option<&str>, objects: Vec<(Id, Object)>) {
        let stays = |id: &Id| id.kind != kind || namespace.is_some_and(|namespace| namespace != id.namespace);
        self.pods.retain(|id, _| stays(id));
        self.nodes.retain(|id, _| stays(id));
        self.workloads.retain(|id, _| stays(id));
        self.autoscalers.retain(|id, _| stays(id));
        self.autoscaled.retain(|(_, id)| stays(id));
        objects.into_iter().for_each(|(id, object)| self.store(id, Some(object)));
        self.is_stale = true;
    }

    /// `None` for an object that was deleted.
    pub fn change(&mut self, id: Id, object: Option<Object>, now: Timestamp) -> Effects {
        let mut effects = Effects::default();
        match (id.kind.as_str(), &object) {
            // Until the rebuild, a pod's target and pool may be wrong.
            ("Pod", _) if self.is_stale => {}
            ("Pod", _) => {
                let task = if let Some(Object::Pod(pod)) = &object { self.task(&id, pod) } else { None };
                effects.events = self.ledger.set_tasks(&id.to_string(), Vec::from_iter(task), now);
            }
            ("Node", _) => {
                let placed = if let Some(Object::Node(node)) = &object { self.place(node) } else { None };
                let group = placed
                    .as_ref()
                    .and_then(|(pool, event)| Some(Name::of_group(pool, event.group.as_ref()?)));
                self.is_stale |= group != self.ledger.group_of(&id.name);
                let stayed = placed.filter(|_| !self.is_stale);
                effects
                    .events
                    .extend(stayed.and_then(|(pool, event)| self.ledger.set_node(&pool, event, now)));
            }
            ("HorizontalPodAutoscaler", _) => {}
            _ => {
                let after =
                    if let Some(Object::Workload(workload)) = &object { Some(workload) } else { None };
                let (before, target) = (self.workloads.get(&id), self.by_workload.get(&id));
                let claim = |own: &Workload| (own.target.clone(), own.metrics.clone(), own.selector.clone());
                let matters =
                    target.is_some() || before.into_iter().chain(after).any(|own| own.target.is_some());
                self.is_stale |= matters && before.map(claim) != after.map(claim);
                let count = |workload: Option<&Workload>| workload.map(|own| own.replicas);
                effects.recount = target.filter(|_| count(before) != count(after)).cloned();
            }
        }
        self.store(id, object);
        effects
    }

    fn store(&mut self, id: Id, object: Option<Object>) {
        if let Some(scaled) = self.autoscalers.remove(&id) {
            self.autoscaled.remove(&(scaled, id.clone()));
        }
        match object {
            Some(Object::Pod(pod)) => drop(self.pods.insert(id, pod)),
            Some(Object::Node(node)) => drop(self.nodes.insert(id, node)),
            Some(Object::Workload(workload)) => drop(self.workloads.insert(id, workload)),
            Some(Object::Autoscaler(scaled)) => {
                self.autoscaled.insert((scaled.clone(), id.clone()));
                self.autoscalers.insert(id, scaled);
            }
            None => drop((self.pods.remove(&id), self.nodes.remove(&id), self.workloads.remove(&id))),
        }
    }

    /// Works out afresh who owns what, and gives the ledger that this replaces.
    pub fn rebuild(&mut self) -> Ledger {
        self.find_targets();
        let existing =
            self.targets.iter().filter(|(_, target)| self.workloads.contains_key(&target.workload));
        let fresh = Ledger::new(existing.map(|(name, _)| name.clone()), self.pools.names());
        let before = std::mem::replace(&mut self.ledger, fresh);
        for node in self.nodes.values() {
            if let Some((pool, event)) = self.place(node) {
                self.ledger.insert_node(&pool, event);
            }
        }
        for (id, pod) in &self.pods {
            if let Some(task) = self.task(id, pod) {
                self.ledger.insert_tasks(&id.to_string(), vec![task]);
            }
        }
        self.is_stale = false;
        before
    }

    fn find_targets(&mut self) {
        let earlier = std::mem::replace(&mut self.targets, self.listed.clone());
        self.by_workload =
            self.targets.iter().map(|(name, target)| (target.workload.clone(), name.clone())).collect();
        self.complaints.clear();
        let mut claims: Vec<_> =
            self.workloads.iter().filter_map(|(id, own)| Some((id, own, own.target.as_ref()?))).collect();
        // A name stays with the workload that has it, so that a newcomer cannot take it over.
        claims.sort_by_key(|(id, _, name)| {
            earlier.get(name.as_str()).is_none_or(|target| target.workload != **id)
        });
        for (id, workload, name) in claims {
            let Some(adopt) = self.adopt.as_ref().filter(|_| !self.by_workload.contains_key(id)) else {
                continue;
            };
            match name.parse::<Name>().and_then(|name| Ok((name, adopt(id, workload)?))) {
                Ok((name, _))
                    if self.targets.contains_key(&name)
                        || self.pools.has_name(&name)
                        || *name == *Name::ALL =>
                {
                    self.complaints.push(format!("{id}: the {TARGET} {name} is taken"));
                }
                Ok((name, target)) => {
                    self.by_workload.insert(id.clone(), name.clone());
                    self.targets.insert(name, target.into());
                }
                Err(cause) => self.complaints.push(format!("{id}: {cause}")),
            }
        }
        self.selectors.clear();
        for (name, Target { workload, .. }) in self.targets.iter().map(|(name, target)| (name, &**target)) {
            if let Some(selector) = self.workloads.get(workload).and_then(|own| own.selector.clone()) {
                self.selectors.entry(workload.namespace.clone()).or_default().push((selector, name.clone()));
            }
        }
    }

    fn place(&self, node: &Node) -> Option<(Name, NodeEvent)> {
        let (pool, group) = self.pools.place(&node.labels)?;
        Some((pool, NodeEvent { group: Some(group), ..node.event.clone() }))
    }

    fn target_of(&self, id: &Id, pod: &Pod) -> Option<&Name> {
        pod.owner.as_ref().and_then(|owner| self.by_workload.get(owner)).or_else(|| {
            let mut candidates = self.selectors.get(&id.namespace)?.iter();
            candidates.find(|(selector, _)| selects(selector, &pod.labels)).map(|(_, name)| name)
        })
    }

    fn task(&self, id: &Id, pod: &Pod) -> Option<(Name, TaskEvent)> {
        let pool = self.pools.of_task(&pod.event, &self.ledger);
        if let Some(target) = self.target_of(id, pod) {
            return Some((target.clone(), TaskEvent { pool, ..pod.event.clone() }));
        }
        // Jobs come and go, so pods share a target by namespace unless `spread` needs their own.
        let owner = pod.owner.as_ref().filter(|_| pod.event.spread.is_some());
        let name =
            owner.map_or_else(|| id.namespace.clone(), |owner| format!("{}/{}", id.namespace, owner.name));
        let target = unmanaged(pool.as_ref().filter(|_| !pod.is_daemon)?, &name);
        Some((target, TaskEvent { pool, version: None, ..pod.event.clone() }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::api::Kind;
    use super::*;
    use crate::connect::pools::tests::pools;

    fn world() -> World {
        let adopt = |id: &Id, _: &Workload| {
            let kind = Kind::new("apps/v1", &id.kind, None);
            Ok(Target { workload: id.clone(), kind, metrics: Vec::new(), adapters: Vec::new() })
        };
        let mut world =
            World::new(BTreeMap::new(), Some(Box::new(adopt)), pools(json!({"all": {"nodes": {}}})).into());
        world.rebuild();
        world
    }

    /// The subjects that a new object leads to.
    fn add(world: &mut World, kind: &str, object: Value) -> Vec<String> {
        let object: kube::api::DynamicObject = serde_json::from_value(object).unwrap();
        let id = Id::of(kind, &object.metadata);
        let kind = Kind::new(if kind == "Deployment" { "apps/v1" } else { "v1" }, kind, None);
        let mut events =
            world.change(id, Some(Object::parse(&kind, object).unwrap()), Timestamp::EPOCH).events;
        if world.is_stale {
            let before = world.rebuild();
            events.extend(world.ledger.changes_since(&before, Timestamp::EPOCH));
        }
        events.iter().map(|event| event.accepted().0.to_owned()).collect()
    }

    fn deployment(name: &str, target: &str) -> Value {
        json!({"metadata": {"namespace": "shop", "name": name, "annotations": {TARGET: target}}})
    }

    fn pod(kind: &str, owner: &str, node: Option<&str>) -> Value {
        let owners = json!([{"kind": kind, "name": owner, "controller": true}]);
        let labels = json!({"pod-template-hash": "abc"});
        json!({"metadata": {"namespace": "shop", "name": owner, "uid": "1", "labels": labels, "ownerReferences": owners}, "spec": {"nodeName": node}})
    }

    #[test]
    fn a_pod_counts_for_its_own_deployment_or_else_for_its_pool() {
        let world = &mut world();
        assert_eq!(add(world, "Deployment", deployment("web", "web")), ["inventory.web"]);
        assert_eq!(add(world, "Node", json!({"metadata": {"name": "n"}})), ["inventory.all"]);
        assert_eq!(add(world, "Pod", pod("ReplicaSet", "web-abc", None)), ["task.web"]);
        assert_eq!(add(world, "Pod", pod("ReplicaSet", "web-canary-abc", Some("n"))), ["task.all:shop"]);
        assert!(add(world, "Pod", pod("DaemonSet", "logs", Some("n"))).is_empty());
        assert!(add(world, "Pod", pod("Job", "elsewhere", Some("other"))).is_empty());
        assert_eq!(
            add(world, "Deployment", deployment("web-canary", "canary")),
            ["inventory.all:shop", "inventory.canary"]
        );
    }

    #[test]
    fn a_name_that_is_taken_or_illegal_opts_nothing_in() {
        let world = &mut world();
        add(world, "Deployment", deployment("web", "web"));
        for (name, target) in [("a", "web"), ("b", "web.*"), ("c", "all/default"), ("d", "_all")] {
            assert!(add(world, "Deployment", deployment(name, target)).is_empty());
        }
        assert_eq!((world.targets["web"].workload.name.as_str(), world.complaints.len()), ("web", 4));
    }
}
