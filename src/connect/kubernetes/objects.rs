//! The little that is kept of each Kubernetes object, and what it is in evenkeel's terms.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::connect::legal_text;
use crate::connect::pools::few_labels;
use crate::connect::quantity::amount_of;
use crate::core::input::{NodeEvent, NodeState, TaskEvent, TaskState};
use crate::core::name::{Labels, Text};
use crate::core::resources::Resources;

/// On a workload: the name of its target, which opts it in.
pub const TARGET: &str = "evenkeel/target";
/// On a workload: the metrics to publish for its pods, separated by commas.
const METRICS: &str = "evenkeel/metrics";
/// On a pod: how long it is expected to run.
const DURATION: &str = "evenkeel/duration";
/// Annotations, and the value of each, that keep a pod where it is.
const PINS: [(&str, &str); 3] = [
    ("evenkeel/movable", "false"),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    ("karpenter.sh/do-not-disrupt", "true"),
];
const VERSION_LABELS: [&str; 3] =
    ["pod-template-hash", "controller-revision-hash", "rollouts-pod-template-hash"];

/// An object's identity. A node has no namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

impl Id {
    pub fn of(kind: &str, object: &Value) -> Self {
        Self::beside(object, kind, text(&object["metadata"]["name"]))
    }

    fn beside(object: &Value, kind: &str, name: &str) -> Self {
        Self {
            namespace: text(&object["metadata"]["namespace"]).into(),
            kind: kind.into(),
            name: name.into(),
        }
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Clone, Debug)]
pub enum Object {
    Pod(Box<Pod>),
    Node(Node),
    Workload(Workload),
    /// An HPA, with the workload that it scales.
    Autoscaler(Id),
}

impl Object {
    pub fn new(kind: &str, object: &Value) -> Self {
        match kind {
            "Pod" => Self::Pod(Pod::new(object).into()),
            "Node" => Self::Node(Node::new(object)),
            "HorizontalPodAutoscaler" => {
                let scaled = &object["spec"]["scaleTargetRef"];
                Self::Autoscaler(Id::beside(object, text(&scaled["kind"]), text(&scaled["name"])))
            }
            _ => Self::Workload(Workload::new(object)),
        }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn each(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

fn labels(map: &Value) -> Labels {
    map.as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (legal_text(key), legal_text(text(value))))
        .collect()
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    each(&object["status"]["conditions"]).find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

fn revision(object: &Value) -> Option<u64> {
    text(&object["metadata"]["resourceVersion"]).parse().ok()
}

type Amounts = BTreeMap<Text, f64>;

fn amounts(quantities: &Value) -> Amounts {
    let named = quantities.as_object().into_iter().flatten();
    named.filter_map(|(name, quantity)| Some((legal_text(name), amount_of(name, quantity)?))).collect()
}

fn combine(into: &mut Amounts, more: &Amounts, join: fn(f64, f64) -> f64) {
    for (name, amount) in more {
        into.entry(name.clone()).and_modify(|known| *known = join(*known, *amount)).or_insert(*amount);
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub replicas: Option<u32>,
    pub version: String,
    /// How a kind that is not built in finds its pods.
    pub selector: Option<String>,
    pub target: Option<String>,
    pub metrics: Option<String>,
}

impl Workload {
    /// From a workload, or from its scale subresource, which leaves out a count of zero.
    pub fn new(object: &Value) -> Self {
        let annotation = |key: &str| object["metadata"]["annotations"][key].as_str().map(String::from);
        Self {
            replicas: u32::try_from(object["spec"]["replicas"].as_u64().unwrap_or(0)).ok(),
            version: text(&object["metadata"]["resourceVersion"]).into(),
            selector: object["status"]["selector"]
                .as_str()
                .filter(|selector| !selector.is_empty())
                .map(String::from),
            target: annotation(TARGET),
            metrics: annotation(METRICS),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub news: TaskEvent,
    /// What controls it: a Deployment, in place of that Deployment's ReplicaSet.
    pub owner: Option<Id>,
    pub labels: Labels,
    /// It belongs to its node, as a DaemonSet's does, so it is what a group's `reserved` is for.
    pub is_fixture: bool,
    /// The requests of each container that runs for as long as the pod does.
    pub containers: Vec<(String, Resources)>,
}

impl Pod {
    pub fn new(pod: &Value) -> Self {
        let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
        let (labels, node) =
            (labels(&metadata["labels"]), spec["nodeName"].as_str().filter(|name| !name.is_empty()));
        let state = match text(&pod["status"]["phase"]) {
            "Succeeded" | "Failed" => TaskState::Stopped,
            _ if !metadata["deletionTimestamp"].is_null() => TaskState::Stopping,
            _ if condition(pod, "Ready")["status"] == "True" => TaskState::Running,
            "Pending" | "" if node.is_none() => TaskState::Pending,
            _ => TaskState::Starting,
        };
        let owner =
            each(&metadata["ownerReferences"]).find(|owner| owner["controller"] == true).map(|owner| {
                let (kind, name) = (text(&owner["kind"]), text(&owner["name"]));
                let hash = labels.get("pod-template-hash").filter(|_| kind == "ReplicaSet");
                match hash.and_then(|hash| name.strip_suffix(hash.as_str())?.strip_suffix('-')) {
                    Some(deployment) => Id::beside(pod, "Deployment", deployment),
                    None => Id::beside(pod, kind, name),
                }
            });
        let (kind, annotations) = (owner.as_ref().map(|owner| owner.kind.as_str()), &metadata["annotations"]);
        // Nothing would bring back a pod with no owner, and a Job's would lose its work.
        let is_pinned =
            matches!(kind, None | Some("Job")) || PINS.iter().any(|(key, value)| annotations[key] == *value);
        let rivals = &spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let requires = requires(spec);
        let news = TaskEvent {
            // A StatefulSet reuses names, and `stopped` is final.
            task: legal_text(&format!("{}/{}", text(&metadata["name"]), text(&metadata["uid"]))),
            state: Some(state),
            revision: revision(pod),
            version: VERSION_LABELS.iter().find_map(|label| labels.get(*label).cloned()),
            node: node.map(legal_text),
            resources: Some(effective_requests(spec)),
            requires: (!requires.is_empty()).then(|| few_labels(&requires)),
            spread: each(rivals).any(|term| term["topologyKey"] == "kubernetes.io/hostname").then_some(true),
            duration: text(&annotations[DURATION]).parse().ok(),
            movable: Some(!is_pinned),
            ..TaskEvent::default()
        };
        let lasting =
            each(&spec["containers"]).chain(each(&spec["initContainers"]).filter(|init| is_sidecar(init)));
        let containers =
            lasting.map(|own| (text(&own["name"]).into(), requests(own).into_iter().collect())).collect();
        Self { news, is_fixture: matches!(kind, Some("DaemonSet" | "Node")), owner, labels, containers }
    }
}

fn is_sidecar(init: &Value) -> bool {
    init["restartPolicy"] == "Always"
}

fn requests(holder: &Value) -> Amounts {
    amounts(&holder["resources"]["requests"])
}

/// What the scheduler sets aside: the most that the pod needs at any stage of its life.
fn effective_requests(spec: &Value) -> Resources {
    let (add, mut lasting, mut peak) = (|a, b| a + b, Amounts::new(), Amounts::new());
    for init in each(&spec["initContainers"]) {
        let mut stage = lasting.clone();
        combine(&mut stage, &requests(init), add);
        combine(&mut peak, &stage, f64::max);
        if is_sidecar(init) {
            lasting = stage;
        }
    }
    each(&spec["containers"]).for_each(|container| combine(&mut lasting, &requests(container), add));
    combine(&mut peak, &lasting, f64::max);
    peak.extend(requests(spec));
    combine(&mut peak, &amounts(&spec["overhead"]), add);
    peak.into_iter().collect()
}

/// The node selector, and those parts of a required affinity that leave no choice.
fn requires(spec: &Value) -> Labels {
    let terms = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    let only_term = if terms[1].is_null() { &terms[0] } else { &Value::Null };
    let exact = each(&only_term["matchExpressions"])
        .filter(|rule| rule["operator"] == "In" && rule["values"][1].is_null());
    let exact = exact.map(|rule| (legal_text(text(&rule["key"])), legal_text(text(&rule["values"][0]))));
    labels(&spec["nodeSelector"]).into_iter().chain(exact).collect()
}

#[derive(Clone, Debug)]
pub struct Node {
    pub labels: Arc<Labels>,
    /// With no group yet.
    pub news: NodeEvent,
}

impl Node {
    fn new(node: &Value) -> Self {
        let state = match text(&condition(node, "Ready")["status"]) {
            _ if node["spec"]["unschedulable"] == true => NodeState::Draining,
            "True" => NodeState::Ready,
            // It has stopped reporting, so it is not capacity on its way.
            "Unknown" => NodeState::Draining,
            _ => NodeState::Starting,
        };
        let (labels, free) = (labels(&node["metadata"]["labels"]), amounts(&node["status"]["allocatable"]));
        let news = NodeEvent {
            resources: (!free.is_empty()).then(|| free.into_iter().collect()),
            labels: Some(few_labels(&labels)),
            revision: revision(node),
            ..NodeEvent::new(legal_text(text(&node["metadata"]["name"])), state)
        };
        Self { labels: labels.into(), news }
    }
}

/// Whether labels satisfy a selector such as `app=web,tier in (a,b),!canary`.
pub fn selects(selector: &str, labels: &Labels) -> bool {
    let mut in_set = false;
    let mut rules = selector.split(move |c| {
        in_set = c == '(' || in_set && c != ')';
        c == ',' && !in_set
    });
    rules.all(|rule| {
        let is_among = |key: &str, values: &str| {
            let mut values = values.trim_matches(['(', ')', '=', ' ']).split(',');
            labels.get(key.trim()).is_some_and(|value| values.any(|wanted| wanted.trim() == value.as_str()))
        };
        let operators = [(" notin ", false), (" in ", true), ("!=", false), ("=", true)];
        let compared = operators.iter().find_map(|(sign, wanted)| {
            rule.split_once(sign).map(|(key, values)| is_among(key, values) == *wanted)
        });
        compared.unwrap_or_else(|| labels.contains_key(rule.trim_matches(['!', ' '])) != rule.contains('!'))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_running_only_while_it_is_ready() {
        let ready = json!([{"type": "Ready", "status": "True"}]);
        for (pod, state) in [
            (json!({"status": {"phase": "Pending"}}), TaskState::Pending),
            (json!({"spec": {"nodeName": "n"}, "status": {"phase": "Pending"}}), TaskState::Starting),
            (json!({"spec": {"nodeName": "n"}, "status": {"phase": "Running"}}), TaskState::Starting),
            (json!({"status": {"phase": "Running", "conditions": ready}}), TaskState::Running),
            (
                json!({"metadata": {"deletionTimestamp": "x"}, "status": {"conditions": ready}}),
                TaskState::Stopping,
            ),
            (json!({"status": {"phase": "Failed"}}), TaskState::Stopped),
        ] {
            assert_eq!(Pod::new(&pod).news.state, Some(state), "{pod}");
        }
    }

    #[test]
    fn requests_are_those_of_the_most_demanding_stage() {
        let asks = |cpu, memory| json!({"requests": {"cpu": cpu, "memory": memory}});
        let spec = json!({
            "initContainers": [{"restartPolicy": "Always", "resources": asks("100m", "64Mi")}, {"resources": asks("2", "32Mi")}],
            "containers": [{"resources": asks("500m", "1Gi")}, {}],
            "overhead": {"cpu": "10m"},
        });
        assert_eq!(json!(effective_requests(&spec)), json!({"cpu": 2110.0, "memory": 1088.0}));
    }

    #[test]
    fn selectors_are_read_in_every_form() {
        let labels = labels(&json!({"app": "web", "tier": "b"}));
        for matching in ["app=web", "app==web,tier in (a,b)", "tier notin (a,c),!canary", "app,zone!=x"] {
            assert!(selects(matching, &labels), "{matching}");
        }
        for other in ["app=we", "app=web,tier in (a,c)", "!app", "canary", "app!=web"] {
            assert!(!selects(other, &labels), "{other}");
        }
    }
}
