//! From Kubernetes objects to events.

use std::collections::BTreeMap;

use kube::api::DynamicObject;
use serde_json::{Value, from_value, json};

use super::api::Kind;
use super::facts::Fact;
use super::objects::{Id, Object, TARGET, Workload};
use super::pod::{DELETION_COST, Pod};
use super::settings::Target;
use super::steering::plan;
use super::targets::Targets;
use super::world::World;
use super::{Facts, node_of, task_of};
use crate::connect::pools::tests::pools;
use crate::core::input::TaskState;
use crate::core::time::Timestamp;

const NOW: Timestamp = Timestamp::EPOCH;

fn world() -> World {
    let adopt = |id: &Id, _: &Workload| {
        let kind = Kind::new("apps/v1", &id.kind, None);
        Ok(Target { workload: id.clone(), kind, metrics: None, adapters: Vec::new() })
    };
    let targets = Targets::new(BTreeMap::new(), Some(std::sync::Arc::new(adopt)));
    let mut world = World::new(targets, Facts::default(), pools(json!({"all": {"nodes": {}}})).into());
    world.rebuild(NOW);
    world
}

fn parse(kind: &str, object: Value) -> (Id, Object) {
    let object: DynamicObject = from_value(object).unwrap();
    let usual = Kind::new(if kind == "Deployment" { "apps/v1" } else { "v1" }, kind, None);
    let kind = Fact::kinds().into_iter().find(|known| known.name == kind).unwrap_or(usual);
    (Id::of(&kind.name, &object.metadata), Object::parse(&kind, object).unwrap())
}

/// The subjects and payloads that a change leads to.
fn change(world: &mut World, id: Id, object: Option<Object>) -> Vec<(String, Value)> {
    let mut events = world.change(id, object, NOW).events;
    if world.is_stale {
        let before = world.rebuild(NOW);
        events.extend(world.ledger.changes_since(&before, NOW));
    }
    events.iter().map(|event| (event.subject.clone(), event.accepted().1)).collect()
}

fn apply(world: &mut World, kind: &str, object: Value) -> Vec<(String, Value)> {
    let (id, object) = parse(kind, object);
    change(world, id, Some(object))
}

fn add(world: &mut World, kind: &str, object: Value) -> Vec<String> {
    apply(world, kind, object).into_iter().map(|(subject, _)| subject).collect()
}

fn deployment(name: &str, target: &str) -> Value {
    json!({"metadata": {"namespace": "shop", "name": name, "annotations": {TARGET: target}}})
}

fn pod(kind: &str, owner: &str, node: Option<&str>) -> Value {
    let owners = json!([{"kind": kind, "name": owner, "controller": true}]);
    let labels = json!({"pod-template-hash": "abc", "app": "web"});
    json!({"metadata": {"namespace": "shop", "name": owner, "uid": "1", "labels": labels, "ownerReferences": owners}, "spec": {"nodeName": node}})
}

/// A replica with these fields in place of its own.
fn replica(metadata: Value, spec: Value) -> Value {
    let mut pod = pod("ReplicaSet", "web-abc", None);
    for (part, fields) in [("metadata", metadata), ("spec", spec)] {
        pod[part].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    }
    pod
}

fn task(pod: Value) -> Value {
    json!(task_of(&from_value(pod).unwrap()))
}

#[test]
fn a_pod_is_running_only_while_it_is_ready() {
    let ready = json!([{"type": "Ready", "status": "True"}]);
    for (pod, state) in [
        (json!({"status": {"phase": "Pending"}}), TaskState::Pending),
        (json!({"spec": {"nodeName": "n"}, "status": {"phase": "Pending"}}), TaskState::Starting),
        (json!({"spec": {"nodeName": "n"}, "status": {"phase": "Running"}}), TaskState::Starting),
        (json!({"status": {"phase": "Running", "conditions": ready}}), TaskState::Running),
        (
            json!({"metadata": {"deletionTimestamp": NOW}, "status": {"conditions": ready}}),
            TaskState::Stopping,
        ),
        (json!({"status": {"phase": "Failed"}}), TaskState::Stopped),
    ] {
        assert_eq!(task(pod.clone())["state"], json!(state), "{pod}");
    }
}

#[test]
fn a_pod_that_has_been_ready_is_unready_with_no_memory_of_it() {
    let unready = |changed: &str| {
        let conditions = json!([{"type": "Ready", "status": "False", "lastTransitionTime": changed}]);
        let status =
            json!({"phase": "Running", "startTime": "2027-01-04T09:00:00Z", "conditions": conditions});
        task(json!({"spec": {"nodeName": "n"}, "status": status}))["unready"] == true
    };
    assert!(unready("2027-01-04T09:10:00Z") && !unready("2027-01-04T09:00:01Z"));
}

#[test]
fn what_people_meant_to_keep_is_pinned() {
    let noted = |key: &str, value: &str| json!({"annotations": {key: value}});
    let (none, scratch) = (json!({}), json!({"volumes": [{"name": "work", "emptyDir": {}}]}));
    let owned_by = |kind| json!({"ownerReferences": [{"kind": kind, "name": "a", "controller": true}]});
    for (metadata, spec, reason) in [
        (&none, &none, ""),
        (&noted("evenkeel/movable", "false"), &none, "annotation"),
        (&noted("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"), &none, "annotation"),
        (&noted("karpenter.sh/do-not-disrupt", "true"), &none, "annotation"),
        (&json!({"ownerReferences": []}), &none, "no controller"),
        (&owned_by("Job"), &none, "runs once"),
        (&owned_by("Workflow"), &json!({"restartPolicy": "Never"}), "runs once"),
        (&owned_by("Cluster"), &none, "its controller"),
        (&json!({"namespace": "kube-system"}), &none, "system pod"),
        (&none, &scratch, "local storage"),
        (&none, &json!({"volumes": [{"name": "logs", "hostPath": {"path": "/logs"}}]}), "local storage"),
        (&none, &json!({"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}]}), ""),
        (&noted("cluster-autoscaler.kubernetes.io/safe-to-evict", "true"), &scratch, ""),
        (&noted("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes", "tmp,work"), &scratch, ""),
        (&owned_by("DaemonSet"), &scratch, ""),
    ] {
        let task = task(replica(metadata.clone(), spec.clone()));
        assert_eq!(task["movable"], reason.is_empty(), "{metadata} {spec}");
        assert!(task["pinned_by"].as_str().unwrap_or_default().contains(reason), "{task}");
    }
}

#[test]
fn a_node_says_who_closed_it_and_whether_it_may_go() {
    let node = |annotations: Value, spec: Value, ready: &str| {
        let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
        let node =
            json!({"metadata": {"name": "n", "annotations": annotations}, "spec": spec, "status": status});
        let event = json!(node_of(&from_value(node).unwrap()));
        let flags = ["cordoned", "protected", "unready", "interrupted"]
            .into_iter()
            .filter(|flag| event[flag] == true);
        format!("{} {} {}", event["state"].as_str().unwrap(), flags.collect::<String>(), event["taints"])
    };
    let (none, closed) = (|| json!({}), || json!({"unschedulable": true}));
    let tainted = |key: &str| json!({"taints": [{"key": key, "effect": "NoSchedule"}]});
    assert_eq!(node(none(), closed(), "True"), "ready cordoned []");
    assert_eq!(node(json!({"evenkeel/cordoned": "true"}), closed(), "True"), "draining  []");
    assert_eq!(node(json!({"karpenter.sh/do-not-disrupt": "true"}), none(), "True"), "ready protected []");
    assert_eq!(node(none(), none(), "Unknown"), "starting unready []");
    assert_eq!(node(none(), tainted("node.kubernetes.io/not-ready"), "True"), "ready  []");
    assert_eq!(node(none(), tainted("node.cilium.io/agent-not-ready"), "True"), "starting  []");
    assert_eq!(node(none(), tainted("gpu"), "True"), r#"ready  ["gpu:NoSchedule"]"#);
    assert!(
        node(none(), tainted("aws-node-termination-handler/spot-itn"), "True")
            .starts_with("ready interrupted")
    );
}

#[test]
fn a_pod_counts_for_its_own_deployment_or_else_for_its_pool() {
    let world = &mut world();
    assert_eq!(add(world, "Deployment", deployment("web", "web")), ["inventory.web"]);
    assert_eq!(add(world, "Node", json!({"metadata": {"name": "n"}})), ["node.all"]);
    assert_eq!(add(world, "Pod", pod("ReplicaSet", "web-abc", None)), ["task.web"]);
    assert_eq!(add(world, "Pod", pod("ReplicaSet", "web-canary-abc", Some("n"))), ["task.all:shop"]);
    assert_eq!(apply(world, "Pod", pod("DaemonSet", "logs", Some("n")))[0].1["daemon"], true);
    assert!(add(world, "Pod", pod("Job", "elsewhere", Some("other"))).is_empty());
    assert_eq!(
        add(world, "Deployment", deployment("web-canary", "canary")),
        ["inventory.all:shop", "inventory.canary"]
    );
}

#[test]
fn a_pod_carries_a_label_once_another_pods_rule_reads_it() {
    let world = &mut world();
    assert_eq!(apply(world, "Pod", pod("StatefulSet", "db", None))[0].1["constraints"], json!({}));
    let term = json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let events = apply(world, "Pod", replica(json!({}), json!({"affinity": affinity})));
    assert_eq!(
        events[0].1["tasks"][0]["constraints"],
        json!({"namespace": "shop", "labels": {"app": "web"}})
    );
}

#[test]
fn a_rule_about_a_pod_outside_the_pool_becomes_one_about_zones() {
    let in_zone = |operator| json!([[{"key": "zone", "operator": operator, "values": ["b"]}]]);
    for (kind, operator) in [("podAffinity", "In"), ("podAntiAffinity", "NotIn")] {
        let pools = pools(json!({"main": {"nodes": {"role": "main"}, "default": true}}));
        let world = &mut World::new(Targets::new(BTreeMap::new(), None), Facts::default(), pools.into());
        apply(world, "Node", json!({"metadata": {"name": "in", "labels": {"role": "main", "zone": "a"}}}));
        apply(world, "Node", json!({"metadata": {"name": "out", "labels": {"zone": "b"}}}));
        apply(
            world,
            "Pod",
            replica(json!({"name": "db", "labels": {"app": "db"}}), json!({"nodeName": "out"})),
        );
        let term = json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "db"}}});
        let affinity = json!({kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        let events = apply(world, "Pod", replica(json!({}), json!({"affinity": affinity})));
        let constraints = &events[0].1["tasks"][0]["constraints"];
        assert_eq!(constraints["node_affinity"], in_zone(operator));
        assert!(constraints["affinity"].is_null() && constraints["unknown"].is_array(), "{constraints}");
    }
}

#[test]
fn a_pod_waits_for_its_claim_and_then_needs_its_volumes_zone() {
    let world = &mut world();
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "db"}}]);
    assert_eq!(
        apply(world, "Pod", replica(json!({}), json!({"volumes": volumes})))[0].1["waits_for"],
        "the claim db"
    );
    let in_zone = json!({"key": "zone", "operator": "In", "values": ["b"]});
    let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]}});
    apply(
        world,
        "PersistentVolume",
        json!({"metadata": {"name": "disk"}, "spec": {"nodeAffinity": affinity}}),
    );
    let claim = json!({"metadata": {"namespace": "shop", "name": "db"}, "spec": {"volumeName": "disk"}});
    let task = &apply(world, "PersistentVolumeClaim", claim)[0].1;
    assert!(task["waits_for"].is_null());
    assert_eq!(task["constraints"], json!({"volumes": [{"name": "data", "node_affinity": [[in_zone]]}]}));
}

#[test]
fn a_change_in_what_a_budget_allows_is_one_event() {
    let world = &mut world();
    for name in ["a", "b", "c"] {
        apply(world, "Pod", replica(json!({"name": name}), json!({})));
    }
    let budget = |allowed| {
        let spec = json!({"selector": {"matchLabels": {"app": "web"}}});
        json!({"metadata": {"namespace": "shop", "name": "web"}, "spec": spec, "status": {"disruptionsAllowed": allowed}})
    };
    assert_eq!(apply(world, "PodDisruptionBudget", budget(0)).len(), 3);
    let events = apply(world, "PodDisruptionBudget", budget(2));
    assert_eq!(
        (events.len(), &events[0].1["disruption_budgets"]),
        (1, &json!([{"name": "shop/web", "allows": 2}]))
    );
}

#[test]
fn a_name_that_is_taken_or_illegal_opts_nothing_in() {
    let world = &mut world();
    add(world, "Deployment", deployment("web", "web"));
    for (name, target) in [("a", "web"), ("b", "web.*"), ("c", "all/default"), ("d", "_all")] {
        assert!(add(world, "Deployment", deployment(name, target)).is_empty());
    }
    assert_eq!(
        (world.targets.by_name["web"].workload.name.as_str(), world.targets.complaints.len()),
        ("web", 4)
    );
}

#[test]
fn a_name_stays_in_its_namespace_through_a_restart_and_a_deletion() {
    let rival = |namespace: &str, created: &str| {
        let metadata = json!({"namespace": namespace, "name": "web", "creationTimestamp": created, "annotations": {TARGET: "web"}});
        parse("Deployment", json!({"metadata": metadata}))
    };
    let (dev, prod) = (rival("dev", "2026-01-01T00:00:00Z"), rival("prod", "2027-01-01T00:00:00Z"));
    let world = &mut world();
    world.replace("Deployment", None, vec![dev, prod.clone()]);
    for name in world.contested_names() {
        world.targets.recall(name, Some(prod.0.to_string()));
    }
    world.rebuild(NOW);
    assert_eq!(world.targets.by_name["web"].workload, prod.0);
    change(world, prod.0.clone(), None);
    assert_eq!(world.targets.by_name["web"].workload, prod.0);
}

#[test]
fn a_users_deletion_cost_is_neither_replaced_nor_overtaken() {
    let steer = |costs: [Option<i32>; 3]| {
        let pods = ["a", "b", "c"].into_iter().zip(costs).map(|(name, cost)| {
            let annotations = cost.map(|cost| json!({DELETION_COST: cost.to_string()}));
            (
                name,
                Pod::new(
                    &from_value(json!({"metadata": {"name": name, "uid": "1", "annotations": annotations}}))
                        .unwrap(),
                ),
            )
        });
        let pods: Vec<_> = pods.collect();
        let steering = plan(
            &Vec::from_iter(pods.iter().map(|(name, pod)| (*name, pod))),
            &["a/1", "b/1"].map(|task| task.parse().unwrap()),
        );
        (steering.mark.concat(), steering.unmark.concat())
    };
    assert_eq!(steer([None, Some(100), Some(i32::MIN)]), ("a".into(), "c".into()));
    assert_eq!(steer([None, None, Some(-5)]), (String::new(), String::new()));
}

#[test]
fn a_pod_is_not_stopped_for_landing_on_a_node_that_its_cloud_may_yet_list() {
    let on_cloud = pools(json!({"all": {"cluster_api": {"cluster": "prod"}}}));
    let mut world = World::new(Targets::new(BTreeMap::new(), None), Facts::default(), on_cloud.into());
    add(&mut world, "Node", json!({"metadata": {"name": "new"}}));
    assert_eq!(add(&mut world, "Pod", pod("Job", "crunch", None)), ["task.all:shop"]);
    assert_eq!(add(&mut world, "Pod", pod("Job", "crunch", Some("new"))), ["inventory.all:shop"]);
}
