//! `evenkeel import`, on the node groups of cluster-autoscaler's users.

use std::path::Path;

use evenkeel::connect::settings::Settings;
use evenkeel::files::Documents;
use serde_json::{Value, json};

use crate::cli::{assert_has, evenkeel};

const TAG: &str = "k8s.io/cluster-autoscaler";
const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io";
const MAX_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";

/// The policies, the settings and the notes. Both files must be usable as they stand.
fn import(flags: &[&str], documents: Value) -> (Vec<Value>, Value, String) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("connectors.yaml");
    let run = evenkeel(
        &[&["import", "-", "--settings", file.to_str().unwrap()], flags].concat(),
        documents.to_string(),
    );
    assert_eq!(run.code, 0, "{}", run.stderr);
    assert_eq!(evenkeel(&["check", "-"], &run.stdout).code, 0);
    assert!(Settings::read(&file).is_ok());
    let (policies, settings) = (Documents::parse(Path::new("-"), run.stdout), Documents::read(&file));
    assert!(
        std::fs::read_to_string(file).unwrap().lines().count() < 10 * policies.as_ref().unwrap().values.len()
    );
    (policies.unwrap().values, settings.unwrap().values.remove(0), run.stderr)
}

/// `tags` are cluster-autoscaler's, each `key=value`.
fn group(name: &str, tags: &[&str], more: Value) -> Value {
    let tags = tags.iter().filter_map(|tag| tag.split_once('='));
    let tags: Value =
        tags.map(|(key, value)| json!({"Key": format!("{TAG}/{key}"), "Value": value})).collect();
    let mut group = json!({
        "AutoScalingGroupName": name, "AutoScalingGroupARN": "arn:aws:autoscaling:eu-west-1:1:autoScalingGroup:x",
        "MinSize": 1, "MaxSize": 9, "AvailabilityZones": ["eu-west-1a", "eu-west-1b"], "Tags": tags,
    });
    group.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    group
}

fn mixed(overrides: Value) -> Value {
    json!({"MixedInstancesPolicy": {"LaunchTemplate": {"Overrides": overrides}}})
}

fn instance_type(name: &str, cores: u32, gib: u32, architecture: &str) -> Value {
    json!({
        "InstanceType": name, "VCpuInfo": {"DefaultVCpus": cores}, "MemoryInfo": {"SizeInMiB": gib * 1024},
        "ProcessorInfo": {"SupportedArchitectures": [architecture]},
    })
}

#[test]
fn auto_scaling_groups_become_a_pool_with_the_smallest_node_that_each_may_launch() {
    let prod = ["enabled=true", "prod=owned"];
    let tagged = [
        "node-template/label/team=ml",
        "node-template/taint/ml=:NoSchedule",
        "node-template/resources/ephemeral-storage=20Gi",
    ];
    let from_template =
        json!({"LaunchTemplate": {"LaunchTemplateId": "lt-1"}, "AvailabilityZones": ["eu-west-1a"]});
    let groups = [
        group("arm.1", &[&prod[..], &tagged].concat(), from_template),
        group(
            "by-needs",
            &prod,
            mixed(json!([{"InstanceRequirements": {"VCpuCount": {"Min": 8}, "MemoryMiB": {"Min": 8192}}}])),
        ),
        group("spot", &prod, mixed(json!([{"InstanceType": "c5.xlarge"}, {"InstanceType": "r5.large"}]))),
        group("weighted", &prod, mixed(json!([{"InstanceType": "c5.xlarge", "WeightedCapacity": "4"}]))),
        group("not-opted-in", &["prod=owned"], json!({})),
    ];
    let version = |number: u32, kind| json!({"LaunchTemplateId": "lt-1", "VersionNumber": number, "DefaultVersion": number == 1, "LaunchTemplateData": {"InstanceType": kind}});
    let types = [
        instance_type("c5.xlarge", 4, 8, "x86_64"),
        instance_type("r5.large", 2, 16, "x86_64"),
        instance_type("m6g.large", 2, 8, "arm64"),
    ];
    let versions = [version(2, "c5.xlarge"), version(1, "m6g.large")];
    let (policies, settings, notes) = import(
        &[],
        json!([{"AutoScalingGroups": groups}, {"InstanceTypes": types}, {"LaunchTemplateVersions": versions}]),
    );

    let labels = json!({
        "kubernetes.io/arch": "arm64", "node.kubernetes.io/instance-type": "m6g.large", "team": "ml",
        "topology.ebs.csi.aws.com/zone": "eu-west-1a", "topology.kubernetes.io/zone": "eu-west-1a",
    });
    let expected = json!([
        {"name": "arm_1", "min": 1, "max": 9, "resources": {"cpu": 2000, "ephemeral-storage": 20480, "memory": 8192},
         "labels": labels, "taints": ["ml:NoSchedule"], "cost": 3},
        {"name": "by-needs", "min": 1, "max": 9, "resources": {"cpu": 8000, "memory": 8192}, "cost": 9},
        {"name": "spot", "min": 1, "max": 9, "resources": {"cpu": 2000, "memory": 8192}, "cost": 3},
    ]);
    assert_eq!(
        policies,
        [json!({"pool": "prod", "mode": "shadow", "order": "emptiest", "groups": expected})]
    );
    let aws = json!({"region": "eu-west-1", "tags": [format!("{TAG}/enabled"), format!("{TAG}/prod")]});
    assert_eq!(settings, json!({"kubernetes": {"pools": {"prod": {"aws": aws}}}}));
    assert_has(&notes, &["weighted is left out", "spot: it spans zones", "a guess from the node's size"]);
}

#[test]
fn each_cluster_is_a_pool_and_groups_that_name_none_are_listed_by_name() {
    let groups =
        [group("a", &["enabled=true", "prod=owned"], json!({})), group("b", &["enabled="], json!({}))];
    let file = json!({"AutoScalingGroups": groups});
    let (policies, settings, notes) = import(&[], file.clone());
    assert_eq!([&policies[0]["pool"], &policies[1]["pool"]], ["nodes", "prod"]);
    assert_eq!(
        settings["kubernetes"]["pools"]["nodes"]["aws"],
        json!({"region": "eu-west-1", "groups": ["b"]})
    );
    assert_has(&notes, &["a: its size is not known"]);
    assert_eq!(import(&["--service", "prod"], file.clone()).0, policies[1..]);
    let run = evenkeel(&["import", "-", "--service", "other"], file.to_string());
    assert_has(&run.stderr, &["--service must be one of nodes, prod"]);
}

#[test]
fn machine_deployments_take_their_size_from_the_template_unless_annotations_say() {
    let deployment = |name: &str, annotations: Value| {
        let labels = json!({"node-role.kubernetes.io/worker": "", "only-on-the-machine": "x"});
        let machine = json!({"metadata": {"labels": labels}, "spec": {"infrastructureRef": {"kind": "AWSMachineTemplate", "name": "t"}}});
        let metadata = json!({"name": name, "namespace": "fleet", "annotations": annotations});
        json!({"kind": "MachineDeployment", "metadata": metadata, "spec": {"clusterName": "prod", "template": machine}})
    };
    let mut annotations = json!({MAX_SIZE: "3"});
    for (key, value) in [
        ("memory", "64Gi"),
        ("gpu-count", "2"),
        ("maxPods", "lots"),
        ("labels", "a=b,c=d"),
        ("taints", "gpu=yes:NoSchedule"),
    ] {
        annotations[format!("{CAPACITY}/{key}")] = json!(value);
    }
    let template = json!({"kind": "AWSMachineTemplate", "metadata": {"name": "t", "namespace": "fleet"}, "status": {"capacity": {"cpu": "8", "memory": "32Gi"}}});
    let items = [
        deployment("gpu", annotations),
        deployment("fixed", json!({})),
        deployment("odd", json!({MAX_SIZE: "-1"})),
        template,
    ];
    let (policies, settings, notes) = import(&["--service", "main"], json!({"kind": "List", "items": items}));

    let expected = json!([{
        "name": "gpu", "min": 0, "max": 3, "resources": {"cpu": 8000, "memory": 65536, "nvidia.com/gpu": 2},
        "labels": {"a": "b", "c": "d", "node-role.kubernetes.io/worker": ""}, "taints": ["gpu=yes:NoSchedule"],
    }]);
    assert_eq!(policies[0]["groups"], expected);
    assert_eq!(
        settings["kubernetes"]["pools"],
        json!({"main": {"cluster_api": {"cluster": "prod", "namespace": "fleet"}}})
    );
    assert_has(&notes, &["odd is left out", "\"lots\" is no amount of pods"]);
}

#[test]
fn a_pools_settings_are_refused_with_their_cause() {
    let cluster_api = json!({"cluster": "prod"});
    for (pool, cause) in [
        (json!({"cluster_api": cluster_api, "exec": {"command": ["true"]}}), "only one of"),
        (json!({"cluster_api": cluster_api, "group_label": "size"}), "remove `group_label`"),
        (json!({"cluster_api": {"cluster": "a,b"}}), "must be Kubernetes names"),
        (json!({"exec": {"command": ["true"]}}), "`nodes` is missing"),
        (json!({"nodes": {}, "exec": {"command": ["true"], "groups": ["true"]}}), "`groups` needs `observe`"),
        (json!({"nodes": {}}), "no group was found"),
    ] {
        let run =
            evenkeel(&["import", "--discover", "-"], json!({"nomad": {"pools": {"p": pool}}}).to_string());
        assert_eq!(run.code, 2);
        assert_has(&run.stderr, &["pool p", cause]);
    }
}
