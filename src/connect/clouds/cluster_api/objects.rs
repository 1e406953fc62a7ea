//! MachineDeployments and Machines in evenkeel's terms, for v1beta1 and v1beta2. There is no I/O here.

use itertools::Itertools;
use serde_json::Value;

use crate::connect::clouds::{count, each, text};
use crate::connect::pools::groups::{
    GPU, Group, LaunchFailure, Machine, MachineState, Template, machine_key,
};

const MIN_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
const MAX_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io/";
const OPTIONS: &str = "cluster.x-k8s.io/autoscaling-options-";
const PAUSED: &str = "cluster.x-k8s.io/paused";
/// A MachineSet that shrinks deletes the Machines with this annotation first.
pub(super) const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";
/// Its value, where the connector has set it.
pub(super) const OWN_MARK: &str = "evenkeel";
pub(super) const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub(super) const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";
/// Cluster API copies a Machine's labels to its node if they are in one of these domains.
const SYNCED_DOMAINS: [&str; 3] =
    ["node-role.kubernetes.io", "node-restriction.kubernetes.io", "node.cluster.x-k8s.io"];

pub(crate) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn annotation<'a>(object: &'a Value, key: &str) -> &'a Value {
    &object["metadata"]["annotations"][key]
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// As for cluster-autoscaler, an annotation opts a MachineDeployment in.
pub(crate) fn is_opted_in(deployment: &Value) -> bool {
    !annotation(deployment, MAX_SIZE).is_null() && !is_deleted(deployment)
}

fn bounds(deployment: &Value) -> Result<(u32, u32), String> {
    let min = annotation(deployment, MIN_SIZE);
    let bounds =
        if min.is_null() { Some(0) } else { count(min) }.zip(count(annotation(deployment, MAX_SIZE)));
    let cause = "its annotations for the least and the most machines must be whole numbers, in that order";
    bounds.filter(|(min, max)| min <= max).ok_or_else(|| cause.into())
}

/// The reference to the infrastructure provider's template.
pub(crate) fn infrastructure(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["infrastructureRef"]
}

/// Why a Machine will not become a node. v1beta2 has no final failure, so the provider's reason decides.
fn failure(machine: &Value) -> Option<String> {
    let status = &machine["status"];
    if !status["nodeRef"].is_null() {
        return None;
    }
    let stated = [status, &status["deprecated"]["v1beta1"]].map(|status| &status["failureMessage"]);
    let condition = each(&status["conditions"]).find(|condition| {
        (condition["type"] == "InfrastructureReady" && condition["status"] == "False")
            && (text(&condition["reason"]).ends_with("Failed") || condition["severity"] == "Error")
    });
    let by_condition =
        condition.map(|found| format!("{} {}", text(&found["reason"]), text(&found["message"])));
    let by_phase = (status["phase"] == "Failed").then(|| "it has failed".into());
    let cause = stated.into_iter().find_map(Value::as_str).map(String::from).or(by_condition).or(by_phase)?;
    Some(format!("Machine {}: {}", name(machine), cause.trim()))
}

fn machine(machine: &Value) -> Machine {
    let node = &machine["status"]["nodeRef"]["name"];
    let state = if is_deleted(machine) {
        MachineState::Leaving
    } else if failure(machine).is_some() {
        MachineState::Failed
    } else if node.is_null() {
        MachineState::Launching
    } else {
        MachineState::Running
    };
    let keys = [&machine["spec"]["providerID"], node].map(text).into_iter().filter(|key| !key.is_empty());
    Machine {
        id: name(machine).into(),
        keys: keys.map(|key| machine_key(key).into()).collect(),
        state,
        is_marked: *annotation(machine, DELETE_MACHINE) == OWN_MARK,
        ..Machine::default()
    }
}

/// Why Cluster API might delete another Machine than the one that is marked.
fn why_marks_may_fail(machines: &[&Value]) -> Option<String> {
    let staying = || machines.iter().filter(|machine| !is_deleted(machine));
    let owner = |machine: &&Value| text(&machine["metadata"]["ownerReferences"][0]["name"]).to_owned();
    if !staying().map(owner).all_equal() {
        return Some("it is rolling out, and Cluster API would choose which MachineSet shrinks".into());
    }
    let is_marked_by_another =
        |machine: &&&Value| annotation(machine, DELETE_MACHINE).as_str().is_some_and(|by| by != OWN_MARK);
    let marked = staying().find(is_marked_by_another)?;
    Some(format!("someone has marked {} with {DELETE_MACHINE}, so it would go undrained", name(marked)))
}

pub(super) fn group(deployment: &Value, own: &[&Value]) -> Group {
    let (bounds, size) = (bounds(deployment), count(&deployment["spec"]["replicas"]).unwrap_or(0));
    let is_paused = deployment["spec"]["paused"] == true || !annotation(deployment, PAUSED).is_null();
    let obstacle = bounds.clone().err().or(is_paused.then(|| "it is paused".into()));
    let mut machines = own.iter().copied().map(machine).collect_vec();
    // After a scale-in, the marked Machines are there until their MachineSet has caught up.
    let is_counted = |machine: &Machine| machine.state != MachineState::Leaving;
    let excess = machines.iter().filter(|machine| is_counted(machine)).count().saturating_sub(size as usize);
    let marked = machines.iter_mut().filter(|machine| machine.is_marked && is_counted(machine));
    marked.take(excess).for_each(|machine| machine.state = MachineState::Leaving);

    let failed =
        own.iter().zip(&machines).filter(|(_, machine)| machine.state == MachineState::Failed).collect_vec();
    let cause = failed.first().and_then(|(machine, _)| failure(machine));
    Group {
        id: name(deployment).into(),
        size: Some(size),
        min: bounds.as_ref().map_or(0, |(min, _)| *min),
        max: bounds.ok().map(|(_, max)| max),
        version: deployment["metadata"]["resourceVersion"].as_str().map(String::from),
        no_scale_in: obstacle.clone().or_else(|| why_marks_may_fail(own)),
        no_scale_out: obstacle,
        failure: cause.map(|cause| LaunchFailure { machines: failed.len() as u32, cause }),
        machines,
    }
}

/// `provided` is the object that [`infrastructure`] refers to, or `null`. Annotations override it.
pub(crate) fn template(deployment: &Value, provided: &Value) -> Template {
    let mut template = Template { name: name(deployment).into(), is_kubernetes: true, ..Template::default() };
    match bounds(deployment) {
        Ok(bounds) => (template.min, template.max) = bounds,
        Err(cause) => template.left_out = Some(cause),
    }
    for (resource, quantity) in entries(&provided["status"]["capacity"]) {
        template
            .set_quantity(resource, &quantity.as_str().map_or_else(|| quantity.to_string(), String::from));
    }
    for (field, label) in [("architecture", "kubernetes.io/arch"), ("operatingSystem", "kubernetes.io/os")] {
        provided["status"]["nodeInfo"][field]
            .as_str()
            .into_iter()
            .for_each(|value| template.set_label(label, value));
    }
    let machine = &deployment["spec"]["template"];
    for (key, value) in entries(&machine["metadata"]["labels"]) {
        let domain = format!(".{}", key.split('/').next().unwrap_or_default());
        if SYNCED_DOMAINS.iter().any(|synced| domain.ends_with(&format!(".{synced}"))) {
            template.set_label(key, text(value));
        }
    }
    for taint in each(&machine["spec"]["taints"]) {
        let [key, value, effect] = ["key", "value", "effect"].map(|field| text(&taint[field]));
        template.set_taint(&format!("{key}={value}:{effect}"));
    }
    add_annotations(deployment, &mut template);
    template
}

fn add_annotations(deployment: &Value, template: &mut Template) {
    let gpu = annotation(deployment, &format!("{CAPACITY}gpu-type")).as_str().unwrap_or(GPU);
    for (key, value) in entries(&deployment["metadata"]["annotations"]) {
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        let items = value.split(',').map(str::trim).filter(|item| !item.is_empty());
        match key.strip_prefix(CAPACITY) {
            Some(resource @ ("cpu" | "memory")) => template.set_quantity(resource, &value),
            Some("ephemeral-disk") => template.set_quantity("ephemeral-storage", &value),
            Some("maxPods") => template.set_quantity("pods", &value),
            Some("gpu-count") => template.set_quantity(gpu, &value),
            Some("gpu-type") => {}
            Some("labels") => {
                items
                    .filter_map(|item| item.split_once('='))
                    .for_each(|(key, value)| template.set_label(key, value));
            }
            Some("taints") => items.for_each(|item| template.set_taint(item)),
            None if !key.starts_with(OPTIONS) => {}
            Some(_) | None => template.notes.push(format!("not carried over: {key}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn group_of(replicas: u32, machines: &[Value]) -> Group {
        let deployment =
            json!({"metadata": {"annotations": {MAX_SIZE: "9"}}, "spec": {"replicas": replicas}});
        group(&deployment, &machines.iter().collect_vec())
    }

    #[test]
    fn a_machine_has_failed_in_any_versions_words_unless_it_has_a_node() {
        let condition = |reason| json!([{"type": "InfrastructureReady", "status": "False", "reason": reason, "message": "no stock"}]);
        for mut status in [
            json!({"phase": "Failed", "failureMessage": "no stock"}),
            json!({"deprecated": {"v1beta1": {"failureMessage": "no stock"}}}),
            json!({"conditions": condition("InstanceProvisionFailed")}),
        ] {
            let failure = group_of(2, &[json!({"status": status}), json!({})]).failure.unwrap();
            assert!(failure.machines == 1 && failure.cause.ends_with("no stock"), "{failure:?}");
            status["nodeRef"] = json!({"name": "n"});
            assert_eq!(group_of(1, &[json!({"status": status})]).failure, None);
        }
        assert_eq!(
            group_of(1, &[json!({"status": {"conditions": condition("WaitingForBootstrapData")}})]).failure,
            None
        );
    }

    #[test]
    fn a_scale_in_waits_while_another_machine_than_the_named_one_could_go() {
        let in_set = |set| json!({"metadata": {"ownerReferences": [{"name": set}]}});
        assert!(group_of(2, &[in_set("a"), in_set("b")]).no_scale_in.unwrap().contains("rolling out"));
        assert_eq!(group_of(2, &[in_set("a"), in_set("a")]).no_scale_in, None);
        let marked = |by| json!({"metadata": {"annotations": {DELETE_MACHINE: by}}});
        assert!(group_of(2, &[marked(""), json!({})]).no_scale_in.unwrap().contains("someone has marked"));
        // Our own mark is on a Machine that is about to go, or was left by a scale-in that failed.
        for (replicas, counted) in [(1, 1), (2, 2)] {
            let group = group_of(replicas, &[marked(OWN_MARK), json!({})]);
            assert_eq!((group.counted().count(), &group.no_scale_in), (counted, &None));
        }
    }
}
