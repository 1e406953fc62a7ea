//! What a task group needs of a node, in the terms of a task event. There is no I/O here.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

use super::json::{each, entries, text};
use crate::connect::{legal_text, short_text};
use crate::core::constraints::{AffinityTerm, Constraints, NODE_NAME, Operator, Requirement};
use crate::core::name::{Labels, Text};
use crate::core::resources::Resources;

/// Nomad's default `ephemeral_disk`, in MiB. It is too little to be worth a resource in every policy.
const DEFAULT_DISK: f64 = 300.0;
/// The labels, beside `meta.*`, that a person sets on a client and so can state for a group.
pub(super) const NODE_LABELS: [(&str, &str); 3] =
    [("node.class", "NodeClass"), ("node.datacenter", "Datacenter"), ("node.pool", "NodePool")];

#[derive(Clone, Debug, Default)]
pub(super) struct Placement {
    /// Without the MHz of its reserved `cores`, which differ by node.
    pub(super) resources: Resources,
    pub(super) requires: Labels,
    pub(super) constraints: Constraints,
    /// Requirements that are implied, or that test what Nomad finds out about a machine. No policy
    /// lists those labels, so they are sent only for a pool in which some node fails them.
    pub(super) incidental: Vec<Requirement>,
    pub(super) pinned_by: Option<Text>,
}

impl Placement {
    pub(super) fn new(job: &Value, group: &Value) -> Self {
        let mut placement =
            Self { resources: resources(group), pinned_by: pinned_by(job, group), ..Self::default() };
        let of_job = each(&job["Constraints"]).map(|constraint| (constraint, None));
        let of_tasks = each(&group["Tasks"]).flat_map(|task| each(&task["Constraints"]));
        let of_group =
            each(&group["Constraints"]).chain(of_tasks).map(|constraint| (constraint, Some(group)));
        for (constraint, scope) in of_job.chain(of_group) {
            if placement.add_constraint(constraint, job, scope).is_none() {
                let words = ["LTarget", "Operand", "RTarget"].map(|key| text(&constraint[key])).join(" ");
                placement.constraints.unknown.push(short_text(&format!("the constraint {words}")));
            }
        }
        // A rule of one group may be about the whole job, so all its groups need the labels.
        let holders =
            each(&job["TaskGroups"]).flat_map(|group| each(&group["Tasks"]).chain([group])).chain([job]);
        if holders
            .flat_map(|holder| each(&holder["Constraints"]))
            .any(|rule| text(&rule["Operand"]).starts_with("distinct_"))
        {
            placement.constraints.namespace = legal_text(text(&job["Namespace"]));
            placement.constraints.labels = identity(job, Some(group)).collect();
        }
        placement.add_location(job);
        placement.add_ports(group);
        placement.add_hardware(group);
        placement
    }

    /// `None` if it cannot be stated. `scope` is the group, unless the rule is the whole job's.
    fn add_constraint(&mut self, constraint: &Value, job: &Value, scope: Option<&Value>) -> Option<()> {
        let [left, operand, right] = ["LTarget", "Operand", "RTarget"].map(|key| text(&constraint[key]));
        let mut keep_apart = |topology_key, limit| {
            let selector = identity(job, scope).map(|(key, value)| Requirement::equals(key, value)).collect();
            self.constraints.anti_affinity.push(AffinityTerm {
                topology_key,
                selector,
                namespaces: Vec::new(),
                limit,
            });
        };
        let rule = match operand {
            "distinct_hosts" => {
                if right != "false" {
                    keep_apart(legal_text(NODE_NAME), None);
                }
                return Some(());
            }
            "distinct_property" => {
                let limit =
                    if right.is_empty() { 1 } else { right.parse().ok().filter(|limit| *limit > 0)? };
                keep_apart(label(left)?, Some(limit));
                exists(label(left)?.as_str())
            }
            _ => requirement(left, operand, right).filter(|rule| rule.validate().is_ok())?,
        };
        match (rule.operator, rule.values.as_slice()) {
            _ if rule.key.starts_with("attr.") => self.incidental.push(rule),
            (Operator::In, [value])
                if rule.key.as_str() != NODE_NAME && !self.requires.contains_key(&rule.key) =>
            {
                self.requires.insert(rule.key.clone(), value.clone());
            }
            _ => self.require(rule),
        }
        Some(())
    }

    fn require(&mut self, rule: Requirement) {
        require_all(&mut self.constraints, [rule]);
    }

    fn add_location(&mut self, job: &Value) {
        let mut rules = Vec::new();
        match each(&job["Datacenters"]).map(text).collect_vec().as_slice() {
            all if all.is_empty() || all.contains(&"*") => {}
            [only] if !only.contains('*') => rules.push(("node.datacenter", *only)),
            patterns => {
                let expressions =
                    patterns.iter().map(|glob| glob.split('*').map(regex_lite::escape).join(".*"));
                let any = legal_text(&format!("^({})$", expressions.format("|")));
                self.incidental.push(Requirement {
                    key: legal_text("node.datacenter"),
                    operator: Operator::Regexp,
                    values: vec![any],
                });
            }
        }
        match text(&job["NodePool"]) {
            "" | "all" => {}
            "default" => {
                self.incidental.push(Requirement::equals(legal_text("node.pool"), legal_text("default")))
            }
            pool => rules.push(("node.pool", pool)),
        }
        for (key, value) in rules.into_iter().map(|(key, value)| (legal_text(key), legal_text(value))) {
            match self.requires.get(&key) {
                Some(other) if *other != value => self.require(Requirement::equals(key, value)),
                _ => drop(self.requires.insert(key, value)),
            }
        }
    }

    fn add_ports(&mut self, group: &Value) {
        let of_tasks = each(&group["Tasks"]).flat_map(|task| each(&task["Resources"]["Networks"]));
        let ports =
            each(&group["Networks"]).chain(of_tasks).flat_map(|network| each(&network["ReservedPorts"]));
        let exclusive = ports.filter(|port| port["IgnoreCollision"] != true);
        self.constraints.host_ports =
            exclusive.filter_map(|port| port["Value"].to_string().parse().ok()).collect();
    }

    /// Drivers, devices and volumes. A node has a label for each of its own.
    fn add_hardware(&mut self, group: &Value) {
        for task in each(&group["Tasks"]) {
            self.incidental
                .extend(task["Driver"].as_str().map(|driver| exists(&format!("attr.driver.{driver}"))));
            for device in each(&task["Resources"]["Devices"]) {
                let name = text(&device["Name"]);
                self.incidental.extend(name.contains('/').then(|| exists(&format!("device.{name}"))));
                if each(&device["Constraints"]).next().is_some() {
                    self.constraints.unknown.push(short_text(&format!("a constraint on the device {name}")));
                }
            }
        }
        for (name, volume) in entries(&group["Volumes"]) {
            if volume["Type"] == "csi" || volume["PerAlloc"] == true {
                self.constraints.unknown.push(short_text(&format!("the volume {name}")));
            } else {
                self.incidental.push(exists(&format!("volume.{}", text(&volume["Source"]))));
            }
        }
        self.incidental.sort();
        self.incidental.dedup();
    }
}

/// Nomad's constraints must all hold, so they are one term.
pub(super) fn require_all(constraints: &mut Constraints, rules: impl IntoIterator<Item = Requirement>) {
    let term: Vec<_> = constraints.node_affinity.drain(..).flatten().chain(rules).collect();
    constraints.node_affinity.extend((!term.is_empty()).then_some(term));
}

fn exists(key: &str) -> Requirement {
    Requirement { key: legal_text(key), operator: Operator::Exists, values: Vec::new() }
}

/// The labels that the allocations of a job, or of one group, share.
fn identity<'a>(job: &'a Value, group: Option<&'a Value>) -> impl Iterator<Item = (Text, Text)> {
    let names = [("job", &job["ID"])].into_iter().chain(group.map(|group| ("group", &group["Name"])));
    names.map(|(key, name)| (legal_text(key), legal_text(text(name))))
}

/// The node's label that `${...}` stands for.
fn label(target: &str) -> Option<Text> {
    match target.strip_prefix("${")?.strip_suffix('}')? {
        "node.unique.id" => Some(legal_text(NODE_NAME)),
        name => Some(legal_text(name)),
    }
}

/// `None` unless it compares one of the node's properties with a constant.
fn requirement(left: &str, operand: &str, right: &str) -> Option<Requirement> {
    let operator = match operand {
        "=" | "==" | "is" => Operator::In,
        "!=" | "not" => Operator::NotIn,
        "is_set" => Operator::Exists,
        "is_not_set" => Operator::DoesNotExist,
        "<" => Operator::Less,
        "<=" => Operator::LessOrEqual,
        ">" => Operator::Greater,
        ">=" => Operator::GreaterOrEqual,
        "regexp" => Operator::Regexp,
        "version" => Operator::Version,
        "semver" => Operator::Semver,
        "set_contains" | "set_contains_all" => Operator::SetContains,
        "set_contains_any" => Operator::SetContainsAny,
        _ => return None,
    };
    let (key, constant) = match (label(left), label(right)) {
        (Some(key), None) => (key, right),
        (None, Some(key)) if matches!(operator, Operator::In | Operator::NotIn) => (key, left),
        _ => return None,
    };
    let values = if matches!(operator, Operator::Exists | Operator::DoesNotExist) {
        Vec::new()
    } else if matches!(operator, Operator::SetContains | Operator::SetContainsAny) {
        constant.split(',').map(|value| legal_text(value.trim())).collect()
    } else {
        vec![constant.parse().ok()?]
    };
    Some(Requirement { key, operator, values })
}

/// A device is named `type`, `vendor/type` or `vendor/type/model`, and counted by its type.
fn device_type(name: &str) -> &str {
    name.split('/').nth(1).unwrap_or(name)
}

/// As Nomad adds them up: CPU (in MHz) and memory are those of the most demanding stage.
fn resources(group: &Value) -> Resources {
    let tasks = each(&group["Tasks"]);
    let total = |key: &str, runs: &dyn Fn(&str, bool) -> bool| -> f64 {
        let running = tasks
            .clone()
            .filter(|task| runs(text(&task["Lifecycle"]["Hook"]), task["Lifecycle"]["Sidecar"] == true));
        running.filter_map(|task| task["Resources"][key].as_f64()).sum()
    };
    let peak = |key: &str| {
        let before = total(key, &|hook, _| hook == "prestart");
        let main = total(key, &|hook, is_sidecar| {
            matches!(hook, "" | "poststart") || hook == "prestart" && is_sidecar
        });
        before.max(main).max(total(key, &|hook, _| hook == "poststop")).max(0.0)
    };
    let mut amounts = BTreeMap::from([("cpu", peak("CPU")), ("memory", peak("MemoryMB"))]);
    // Cores and devices are held for as long as the allocation lives.
    amounts.extend(Some(("cores", total("Cores", &|_, _| true))).filter(|(_, cores)| *cores > 0.0));
    for device in tasks.clone().flat_map(|task| each(&task["Resources"]["Devices"])) {
        *amounts.entry(device_type(text(&device["Name"]))).or_default() +=
            device["Count"].as_f64().unwrap_or(1.0);
    }
    amounts.extend(
        group["EphemeralDisk"]["SizeMB"]
            .as_f64()
            .filter(|size| *size > DEFAULT_DISK)
            .map(|size| ("disk", size)),
    );
    amounts.into_iter().map(|(name, amount)| (legal_text(name), amount)).collect()
}

fn pinned_by(job: &Value, group: &Value) -> Option<Text> {
    let disk = &group["EphemeralDisk"];
    let mut volumes = entries(&group["Volumes"]).map(|(_, volume)| volume);
    let reason = match [group, job].iter().find_map(|holder| holder["Meta"]["evenkeel_movable"].as_str()) {
        Some("false") => "the meta key evenkeel_movable",
        Some("true") => return None,
        _ if job["Type"] == "batch" => "it is a batch allocation",
        _ if text(&job["Type"]).starts_with("sys") => return None,
        _ if disk["Sticky"] == true && disk["Migrate"] != true => "local storage in its sticky disk",
        _ if volumes.any(|volume| volume["Type"] != "csi" && volume["ReadOnly"] != true) => {
            "local storage in a host volume"
        }
        _ => return None,
    };
    Some(legal_text(reason))
}
