//! What a case says, and the Kubernetes objects and the policy that it stands for.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

/// The settings that differ from the defaults, in seconds.
pub const DEBOUNCE: u64 = 4;
const STARTUP: u64 = 3;
/// Long enough for a node to start on a busy machine. The case of the dead node may wait this long.
const TIMEOUT: u64 = 40;
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

type Map<T> = BTreeMap<String, T>;

#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    pub groups: IndexMap<String, Group>,
    /// Created in this order.
    pub workloads: IndexMap<String, Workload>,
    /// It happens before evenkeel starts.
    #[serde(flatten)]
    pub first: Step,
    #[serde(default)]
    pub then: Vec<Step>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Group {
    /// At the start. They are named `<group>-1` and so on.
    pub nodes: u32,
    cost: Option<u32>,
    max: Option<u32>,
    resources: Map<u32>,
    labels: Map<String>,
    taints: Vec<String>,
    /// What its nodes have and the policy does not state.
    unlisted: Option<Box<Group>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workload {
    replicas: Option<u32>,
    cpu: Option<u32>,
    /// Any but the built-in kinds is a custom controller whose pods run once.
    kind: Option<String>,
    /// The other nodes are cordoned while it is first placed.
    pub start_on: Vec<String>,
    select: Map<String>,
    /// Terms of a node affinity: `{label: {operator: values}}`.
    require: Vec<Map<Map<Vec<String>>>>,
    tolerate: Vec<String>,
    host_port: Option<u16>,
    /// Pod affinity and anti-affinity: `{workload: topology key}`.
    near: Map<String>,
    avoid: Map<String>,
    /// By topology key, the fields of a spread constraint that are not the usual ones.
    spread: Map<Value>,
    /// The zone of its volume.
    pub volume: Option<String>,
    budget: Option<Value>,
    priority: Option<i32>,
    pub gated: bool,
    /// It is annotated as not safe to evict.
    pinned: bool,
    /// More fields of its pods' spec.
    spec: Value,
    stays: bool,
    /// No group can hold its pods.
    pub never: bool,
}

/// What happens, and then what evenkeel must make of it. Nodes go by their short names.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Step {
    pub annotate: Map<Value>,
    /// What a node's kubelet reports, such as `DiskPressure`.
    pub condition: Map<String>,
    pub cordon: Vec<String>,
    /// The kubelet stops, and the machine stays.
    pub kill: Vec<String>,
    pub ungate: Vec<String>,
    pub scale: Map<u32>,
    pub expect: Option<Expected>,
    /// The nodes that there were, plus those bought. Default: no more than `expect` needs.
    pub peak: Option<usize>,
    pub keep: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Expected {
    InAll(usize),
    /// A group that is not named has no node.
    ByGroup(Map<usize>),
}

fn label(short: &str) -> &str {
    match short {
        "zone" => "topology.kubernetes.io/zone",
        "host" => "kubernetes.io/hostname",
        other => other,
    }
}

fn labels(short: &Map<String>) -> Value {
    short.iter().map(|(key, value)| (label(key), json!(value))).collect()
}

/// From kubectl's spelling. It serves as a toleration too.
pub fn taint(text: &str) -> Value {
    let (pair, effect) = text.split_once(':').unwrap();
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    json!({"key": key, "value": value, "effect": effect})
}

fn node_terms(terms: &[Map<Map<Vec<String>>>]) -> Value {
    let term = |term: &Map<Map<Vec<String>>>| {
        let rules = term.iter().flat_map(|(key, rules)| {
            rules.iter().map(
                move |(operator, values)| json!({"key": label(key), "operator": operator, "values": values}),
            )
        });
        json!({"matchExpressions": Value::from_iter(rules)})
    };
    json!({"nodeSelectorTerms": Value::from_iter(terms.iter().map(term))})
}

fn selector(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}

/// `base` with the fields of `more` in place of its own.
fn merged(mut base: Value, more: &Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    base
}

impl Case {
    pub fn policy(&self) -> Value {
        let groups = self.groups.iter().map(|(name, group)| {
            json!({
                "name": name, "resources": group.resources(), "taints": group.taints, "startup": format!("{STARTUP}s"),
                "labels": merged(json!({"pool": self.name}), &labels(&group.labels)),
                "cost": group.cost.unwrap_or(1), "max": group.max.unwrap_or(8),
            })
        });
        let down = json!({"debounce": format!("{DEBOUNCE}s"), "cooldown": "1s"});
        json!({"groups": Value::from_iter(groups), "down": down, "timeout": format!("{TIMEOUT}s")})
    }

    /// A node as its kubelet registers it.
    pub fn node(&self, group_name: &str, short_name: &str) -> Value {
        let (group, name, no_more) =
            (&self.groups[group_name], format!("{}-{short_name}", self.name), Group::default());
        let unlisted = group.unlisted.as_deref().unwrap_or(&no_more);
        let mut amounts = Map::from([("pods".into(), 110)]);
        amounts.extend(group.resources().into_iter().chain(unlisted.resources.clone()));
        let unit = |resource: &str| {
            [("cpu", "m"), ("memory", "Mi")]
                .iter()
                .find(|(own, _)| *own == resource)
                .map_or("", |(_, unit)| *unit)
        };
        let room: Value = amounts
            .iter()
            .map(|(resource, amount)| (resource, format!("{amount}{}", unit(resource))))
            .collect();
        let usual = json!({
            "pool": self.name, "group": group_name, label("host"): name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
        });
        let taints = group.taints.iter().chain(&unlisted.taints).map(String::as_str);
        let taints = taints.chain(["node.kubernetes.io/not-ready:NoSchedule"]).map(taint);
        json!({
            "metadata": {"name": name, "labels": merged(merged(usual, &labels(&group.labels)), &labels(&unlisted.labels))},
            "spec": {"providerID": format!("cloud:///{short_name}"), "taints": Value::from_iter(taints)},
            "status": {"capacity": room, "allocatable": room},
        })
    }

    /// Sets of groups, each with the number of nodes that it must end with.
    pub fn expected(&self, expected: &Expected) -> Vec<(Vec<&str>, usize)> {
        let groups = self.groups.keys().map(String::as_str);
        match expected {
            Expected::InAll(count) => vec![(groups.collect(), *count)],
            Expected::ByGroup(counts) => {
                groups.map(|group| (vec![group], counts.get(group).copied().unwrap_or(0))).collect()
            }
        }
    }
}

impl Group {
    fn resources(&self) -> Map<u32> {
        [("cpu".into(), 4000), ("memory".into(), 16384)].into_iter().chain(self.resources.clone()).collect()
    }
}

impl Workload {
    pub fn replicas(&self) -> u32 {
        self.replicas.unwrap_or(1)
    }

    pub fn kind(&self) -> &str {
        self.kind.as_deref().unwrap_or("Deployment")
    }

    pub fn must_stay(&self) -> bool {
        self.stays || self.pinned
    }

    pub fn collection(&self, namespace: &str) -> String {
        format!("/apis/apps/v1/namespaces/{namespace}/{}s", self.kind().to_lowercase())
    }

    fn pod(&self, pool: &str, name: &str) -> Value {
        let ports = self.host_port.map(|port| [json!({"containerPort": 8080, "hostPort": port})]);
        let requests = json!({"cpu": format!("{}m", self.cpu.unwrap_or(1000))});
        let pod_terms = |others: &Map<String>| {
            let terms = others
                .iter()
                .map(|(app, key)| json!({"labelSelector": selector(app), "topologyKey": label(key)}));
            json!({REQUIRED: Value::from_iter(terms)})
        };
        let spread = self.spread.iter().map(|(key, more)| {
            let usual = json!({"topologyKey": label(key), "labelSelector": selector(name), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"});
            merged(usual, more)
        });
        let mut spec = json!({
            "containers": [{"name": "app", "image": "app", "resources": {"requests": requests}, "ports": ports}],
            "nodeSelector": merged(json!({"pool": pool}), &labels(&self.select)),
            "tolerations": Value::from_iter(self.tolerate.iter().map(|text| taint(text))),
            "affinity": {
                "nodeAffinity": (!self.require.is_empty()).then(|| json!({REQUIRED: node_terms(&self.require)})),
                "podAffinity": pod_terms(&self.near), "podAntiAffinity": pod_terms(&self.avoid),
            },
            "topologySpreadConstraints": Value::from_iter(spread),
            "volumes": self.volume.as_ref().map(|_| [json!({"name": "data", "persistentVolumeClaim": {"claimName": name}})]),
            "priorityClassName": self.priority.map(|_| format!("{pool}-{name}")),
            "schedulingGates": self.gated.then(|| [json!({"name": "example.com/admission"})]),
            "terminationGracePeriodSeconds": 1,
        });
        if self.kind() == "DaemonSet" {
            // As real ones are, so that it is on a new node before the pods that wait.
            spec = merged(
                spec,
                &json!({"tolerations": [{"operator": "Exists"}], "priorityClassName": "system-node-critical"}),
            );
        }
        let annotations =
            self.pinned.then(|| json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}));
        json!({"metadata": {"labels": {"app": name}, "annotations": annotations}, "spec": merged(spec, &self.spec)})
    }

    /// Each object, after the collection to post it to.
    pub fn objects(&self, pool: &str, name: &str) -> Vec<(String, Value)> {
        let (mut objects, global_name, mut pod) =
            (Vec::new(), format!("{pool}-{name}"), self.pod(pool, name));
        let mut add = |collection: String, name: &str, fields: Value| {
            objects.push((collection, merged(json!({"metadata": {"name": name}}), &fields)));
        };
        if let Some(priority) = self.priority {
            add(
                "/apis/scheduling.k8s.io/v1/priorityclasses".into(),
                &global_name,
                json!({"value": priority}),
            );
        }
        if let Some(zone) = &self.volume {
            let (size, modes) = (json!({"storage": "1Gi"}), ["ReadWriteOnce"]);
            let in_zone = Map::from([("zone".into(), Map::from([("In".into(), vec![zone.clone()])]))]);
            let volume = json!({
                "accessModes": modes, "capacity": size, "claimRef": {"namespace": pool, "name": name},
                "csi": {"driver": "disk.example.com", "volumeHandle": global_name}, "nodeAffinity": {"required": node_terms(&[in_zone])},
            });
            add("/api/v1/persistentvolumes".into(), &global_name, json!({"spec": volume}));
            let claim =
                json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": global_name});
            add(format!("/api/v1/namespaces/{pool}/persistentvolumeclaims"), name, json!({"spec": claim}));
        }
        if let Some(rule) = &self.budget {
            let spec = merged(json!({"selector": selector(name)}), rule);
            add(
                format!("/apis/policy/v1/namespaces/{pool}/poddisruptionbudgets"),
                name,
                json!({"spec": spec}),
            );
        }
        let own = match self.kind() {
            "DaemonSet" => json!({}),
            "Deployment" => json!({"replicas": self.replicas()}),
            "StatefulSet" => json!({"replicas": self.replicas(), "podManagementPolicy": "Parallel"}),
            kind => {
                let owner = json!({"apiVersion": "example.com/v1", "kind": kind, "name": name, "uid": name, "controller": true});
                (pod["metadata"]["ownerReferences"], pod["spec"]["restartPolicy"]) =
                    (json!([owner]), json!("Never"));
                for number in 0..self.replicas() {
                    pod["metadata"]["name"] = json!(format!("{name}-{number}"));
                    add(format!("/api/v1/namespaces/{pool}/pods"), name, pod.clone());
                }
                return objects;
            }
        };
        add(
            self.collection(pool),
            name,
            json!({"spec": merged(json!({"selector": selector(name), "template": pod}), &own)}),
        );
        objects
    }
}
