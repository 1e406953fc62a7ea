//! From Nomad's jobs and nodes to events.

use std::sync::Arc;

use serde_json::{Value, from_value, json};

use super::job::{Allocation, Job, JobId, JobState};
use super::node::{Node, member};
use super::placement::Placement;
use super::world::World;
use crate::connect::legal_text;
use crate::connect::pools::tests::pools;
use crate::core::input::{NodeState, TaskState};
use crate::core::time::Timestamp;

fn job(version: u64, count: u32, image: &str) -> Job {
    Job::new(&json!({
        "ID": "shop", "Namespace": "default", "Type": "service", "Version": version, "Datacenters": ["east"], "NodePool": "default",
        "Constraints": [{"Operand": "distinct_hosts"}, {"LTarget": "${attr.kernel.name}", "Operand": "=", "RTarget": "linux"}],
        "TaskGroups": [{
            "Name": "web", "Count": count, "Scaling": {"ModifyIndex": version},
            "Constraints": [{"LTarget": "${meta.disk}", "Operand": "=", "RTarget": "ssd"}],
            "Tasks": [
                {"Config": {"image": image}, "Resources": {"CPU": 200, "MemoryMB": 64}},
                {"Resources": {"CPU": 50, "MemoryMB": 16}},
            ],
        }],
    }))
}

fn allocation(job_version: u64, desired: &str, client: &str) -> Allocation {
    let fields = json!({
        "ID": format!("a{job_version}"), "NodeID": "n", "TaskGroup": "web", "JobVersion": job_version,
        "DesiredStatus": desired, "ClientStatus": client, "ModifyIndex": 9,
    });
    from_value(fields).unwrap()
}

fn placement(group: Value) -> Placement {
    Placement::new(
        &json!({"ID": "shop", "Namespace": "default", "Type": "service", "TaskGroups": [group]}),
        &group,
    )
}

#[test]
fn a_change_of_count_is_no_new_version_and_a_new_image_is() {
    let state = JobState {
        job: job(3, 5, "two"),
        earlier: [(1, job(1, 2, "one")), (2, job(2, 5, "one"))].into(),
        allocations: [1, 2, 3].map(|version| allocation(version, "run", "running")).into(),
        ..JobState::default()
    };
    let versions: Vec<_> = state.tasks().map(|task| task.event.version.unwrap()).collect();
    assert!(versions[0] == versions[1] && versions[1] != versions[2], "{versions:?}");
}

#[test]
fn states_follow_both_statuses() {
    for (desired, client, state) in [
        ("run", "pending", TaskState::Starting),
        ("run", "running", TaskState::Running),
        ("stop", "running", TaskState::Stopping),
        ("run", "unknown", TaskState::Stopping),
        ("run", "failed", TaskState::Stopped),
        ("evict", "lost", TaskState::Stopped),
    ] {
        assert_eq!(allocation(1, desired, client).state(), state, "{desired} {client}");
    }
}

#[test]
fn unplaced_work_is_pending_with_its_needs_under_names_that_are_never_reused() {
    let (mut state, mut serial) = (JobState { job: job(1, 5, "one"), ..JobState::default() }, 0..);
    for queued in [3, 1, 2] {
        state.set_unplaced(&[("web".into(), queued)].into(), || {
            legal_text(&serial.next().unwrap().to_string())
        });
    }
    let tasks: Vec<_> = state.tasks().map(|task| json!(task.event)).collect();
    assert_eq!(json!([tasks[0]["task"], tasks[1]["task"], tasks.len()]), json!(["0", "3", 2]));
    assert_eq!(tasks[1]["state"], "pending");
    assert_eq!(tasks[1]["resources"], json!({"cpu": 250.0, "memory": 80.0}));
    assert_eq!(tasks[1]["requires"], json!({"meta.disk": "ssd", "node.datacenter": "east"}));
}

#[test]
fn resources_are_those_of_the_most_demanding_stage() {
    let task = |hook: &str, sidecar, cpu, memory| {
        let lifecycle = (!hook.is_empty()).then(|| json!({"Hook": hook, "Sidecar": sidecar}));
        json!({"Lifecycle": lifecycle, "Resources": {"CPU": cpu, "MemoryMB": memory}})
    };
    let pinned =
        json!({"Resources": {"Cores": 2, "MemoryMB": 1, "Devices": [{"Name": "nvidia/gpu", "Count": 2}]}});
    let tasks = [
        task("prestart", false, 900, 10),
        task("prestart", true, 50, 20),
        task("", false, 100, 200),
        task("poststop", false, 10, 10),
        pinned,
    ];
    let placement = placement(json!({"Tasks": tasks, "EphemeralDisk": {"SizeMB": 5000}}));
    assert_eq!(
        json!(placement.resources),
        json!({"cores": 2.0, "cpu": 950.0, "disk": 5000.0, "gpu": 2.0, "memory": 221.0})
    );
    assert_eq!(placement.incidental[0].to_string(), "device.nvidia/gpu");
}

#[test]
fn every_constraint_is_stated_or_listed_as_unknown() {
    let rule = |left: &str, operand: &str, right: &str| json!({"LTarget": left, "Operand": operand, "RTarget": right});
    let constraints = [
        rule("${meta.rack}", "distinct_property", "2"),
        rule("big", "!=", "${node.class}"),
        rule("${meta.tags}", "set_contains_any", "a, b"),
        rule("${meta.app}", "version", ">= 1.2"),
        rule("${meta.a}", "=", "${meta.b}"),
    ];
    let networks = json!([{"ReservedPorts": [{"Value": 443}], "DynamicPorts": [{"Label": "admin"}]}]);
    let stated =
        placement(json!({"Name": "web", "Constraints": constraints, "Networks": networks})).constraints;
    let rules: Vec<_> = stated.node_affinity[0].iter().map(ToString::to_string).collect();
    assert_eq!(
        rules,
        ["meta.rack", "node.class notin (big)", "meta.tags with any of (a, b)", "meta.app of version >= 1.2"]
    );
    assert_eq!(
        json!([stated.host_ports, stated.unknown]),
        json!([["443"], ["the constraint ${meta.a} = ${meta.b}"]])
    );
    let apart = &stated.anti_affinity[0];
    assert_eq!((apart.topology_key.as_str(), apart.limit, apart.selector.len()), ("meta.rack", Some(2), 2));
    assert_eq!(json!(stated.labels), json!({"group": "web", "job": "shop"}));
}

#[test]
fn local_data_keeps_its_node() {
    let is_pinned = |group| placement(group).pinned_by.is_some();
    assert!(is_pinned(json!({"EphemeralDisk": {"Sticky": true}})));
    assert!(is_pinned(json!({"Volumes": {"data": {"Type": "host", "Source": "data"}}})));
    assert!(is_pinned(json!({"Meta": {"evenkeel_movable": "false"}})));
    assert!(!is_pinned(json!({"EphemeralDisk": {"Sticky": true, "Migrate": true}})));
    assert!(!is_pinned(json!({"Volumes": {"certs": {"Type": "host", "Source": "certs", "ReadOnly": true}}})));
}

#[test]
fn what_no_policy_lists_is_required_only_once_a_node_lacks_it() {
    let mut world = World::new(Arc::default(), pools(json!({"all": {"nodes": {}}})).into());
    let node = |id: &str, pool: &str| {
        Node::new(
            &json!({"ID": id, "Status": "ready", "NodePool": pool, "Attributes": {"kernel.name": "linux"}}),
        )
    };
    world.set_node("n".into(), node("n", "default"), Timestamp::EPOCH);
    let state = JobState {
        job: job(1, 1, "one"),
        allocations: vec![allocation(1, "run", "running")],
        ..JobState::default()
    };
    let events = world.set_job(
        JobId { namespace: "default".into(), id: "shop".into() },
        Some(state),
        Timestamp::EPOCH,
    );
    let constraints = &events.last().unwrap().accepted().1["constraints"];
    assert!(
        constraints["node_affinity"].is_null() && constraints["anti_affinity"][0]["topology_key"] == "@node"
    );

    let events = world.set_node("g".into(), node("g", "gpu"), Timestamp::EPOCH);
    let terms = &events[0].accepted().1["tasks"][0]["constraints"]["node_affinity"];
    assert_eq!(terms, &json!([[{"key": "node.pool", "operator": "In", "values": ["default"]}]]));
}

#[test]
fn a_node_offers_what_it_has_not_reserved() {
    let mut node = json!({
        "ID": "n", "Status": "ready", "SchedulingEligibility": "ineligible", "NodeClass": "big", "Meta": {"disk": "ssd"},
        "NodeResources": {"Cpu": {"CpuShares": 4000}, "Memory": {"MemoryMB": 8192}},
        "ReservedResources": {"Cpu": {"CpuShares": 500}},
    });
    let Node { labels, event, .. } = Node::new(&node).unwrap();
    assert_eq!((event.state, event.cordoned), (NodeState::Ready, Some(true)));
    assert_eq!(json!(event.resources), json!({"cpu": 3500.0, "memory": 8192.0}));
    assert_eq!((labels["meta.disk"].as_str(), labels["node.class"].as_str()), ("ssd", "big"));
    node["Status"] = json!("down");
    assert_eq!(Node::new(&node), None);
}

#[test]
fn an_old_drain_of_ours_does_not_claim_a_persons_cordon() {
    let mut node = json!({
        "ID": "n", "Status": "ready", "SchedulingEligibility": "ineligible", "Events": [{"Message": "Node drain strategy set"}],
        "LastDrain": {"Status": "complete", "Meta": {"evenkeel": "draining 2027-01-04T09:00:00Z"}},
    });
    assert!(member(&node).mark.is_some() && member(&node).kept_by.is_none());
    node["Events"]
        .as_array_mut()
        .unwrap()
        .push(json!({"Message": "Node marked as ineligible for scheduling"}));
    assert!(member(&node).mark.is_none() && member(&node).kept_by.is_some());
}
