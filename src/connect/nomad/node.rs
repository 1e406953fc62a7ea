//! A Nomad client in evenkeel's terms. There is no I/O here.

use std::collections::BTreeMap;

use serde_json::Value;

use super::json::{each, entries, text};
use super::placement::NODE_LABELS;
use crate::connect::legal_text;
use crate::connect::pools::{Mark, Member, few_labels};
use crate::core::input::{NodeEvent, NodeState};
use crate::core::name::{Labels, Name, Text};

/// In the metadata of a drain of ours: its [`Mark`], or [`UNDONE`].
pub(super) const MARK: &str = "evenkeel";
pub(super) const UNDONE: &str = "undone";
/// The node events that say who closed a node. We close one only by draining it.
const DRAIN_SET: &str = "Node drain strategy set";
const MARKED_INELIGIBLE: &str = "Node marked as ineligible for scheduling";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Node {
    /// Named as a constraint names them, with `device.*` and `volume.*` for what it has.
    pub(super) labels: Labels,
    pub(super) member: Member,
    pub(super) mhz_per_core: f64,
    pub(super) event: NodeEvent,
}

impl Node {
    /// `None` for one that is down. Nomad lists those for a day after their machines have gone.
    pub(super) fn new(node: &Value) -> Option<Self> {
        let (status, member) = (text(&node["Status"]), member(node));
        let is_draining = !node["DrainStrategy"].is_null();
        let state = match status {
            "down" => return None,
            _ if member.mark.is_some() || is_draining => NodeState::Draining,
            "ready" => NodeState::Ready,
            _ => NodeState::Starting,
        };
        let is_cordoned = state != NodeState::Draining && is_ineligible(node);
        let protected_by = member.kept_by.clone().filter(|_| !is_cordoned);
        let event = NodeEvent {
            resources: Some(
                resources(node)
                    .into_iter()
                    .map(|(name, amount)| (legal_text(name), amount.max(0.0)))
                    .collect(),
            ),
            protected: Some(protected_by.is_some()),
            protected_by,
            cordoned: is_cordoned.then_some(true),
            unready: (state == NodeState::Starting && !member.is_reporting).then_some(true),
            revision: node["ModifyIndex"].as_u64(),
            ..NodeEvent::new(member.node.clone(), state)
        };
        let [mhz, cores] = ["CpuShares", "TotalCpuCores"]
            .map(|key| node["NodeResources"]["Cpu"][key].as_f64().unwrap_or_default());
        Some(Self { labels: labels(node), member, mhz_per_core: (mhz / cores.max(1.0)).floor(), event })
    }

    /// `is_read` says which labels a job's constraints read. Those that are unique to a machine,
    /// some of which keep changing, are sent only then.
    pub(super) fn event(&self, group: Name, is_read: impl Fn(&Text) -> bool) -> NodeEvent {
        let mut labels = self.labels.clone();
        labels.retain(|key, _| is_read(key) || !key.contains(".unique."));
        let is_first = |key: &Text| is_read(key) || !key.starts_with("attr.");
        NodeEvent { group: Some(group), labels: Some(few_labels(&labels, is_first)), ..self.event.clone() }
    }
}

fn is_ineligible(node: &Value) -> bool {
    node["SchedulingEligibility"] == "ineligible"
}

pub(super) fn member(node: &Value) -> Member {
    let mark = own_mark(node);
    let kept_by = if node["Meta"]["evenkeel_protected"] == "true" {
        Some("the meta key evenkeel_protected")
    } else {
        (mark.is_none() && is_ineligible(node)).then_some("someone else has drained it or made it ineligible")
    };
    Member {
        node: legal_text(text(&node["ID"])),
        machine: machine(node),
        is_reporting: !matches!(text(&node["Status"]), "down" | "disconnected"),
        kept_by: kept_by.map(legal_text),
        mark,
    }
}

/// The last drain's metadata outlasts that drain, so it counts only while nothing else has closed the node.
fn own_mark(node: &Value) -> Option<Mark> {
    let (drain, messages) = (&node["LastDrain"], each(&node["Events"]).map(|event| text(&event["Message"])));
    let closed_by = messages.filter(|message| [DRAIN_SET, MARKED_INELIGIBLE].contains(message)).last();
    let is_in_force =
        is_ineligible(node) && drain["Status"] != "canceled" && closed_by != Some(MARKED_INELIGIBLE);
    drain["Meta"][MARK].as_str().filter(|mark| is_in_force && *mark != UNDONE)?.parse().ok()
}

/// What a cloud calls the node's machine: its instance where Nomad knows that, else its name.
fn machine(node: &Value) -> String {
    let known =
        ["unique.platform.aws.instance-id", "unique.platform.azure.name", "unique.platform.gce.hostname"];
    known.iter().find_map(|key| node["Attributes"][key].as_str()).unwrap_or(text(&node["Name"])).into()
}

fn labels(node: &Value) -> Labels {
    let prefixed = |prefix: &'static str, field: &str| {
        entries(&node[field]).map(move |(key, value)| (format!("{prefix}.{key}"), text(value)))
    };
    let own = NODE_LABELS.into_iter().chain([("node.unique.name", "Name")]);
    let own = own.map(|(label, field)| (label.to_owned(), text(&node[field])));
    let devices = each(&node["NodeResources"]["Devices"]).flat_map(|device| {
        let [vendor, kind, model] = ["Vendor", "Type", "Name"].map(|key| text(&device[key]));
        [format!("device.{vendor}/{kind}"), format!("device.{vendor}/{kind}/{model}")]
    });
    let volumes = entries(&node["HostVolumes"]).map(|(name, _)| format!("volume.{name}"));
    let present = devices.chain(volumes).map(|label| (label, "true"));
    let all = prefixed("meta", "Meta").chain(prefixed("attr", "Attributes")).chain(own).chain(present);
    all.map(|(key, value)| (legal_text(&key), legal_text(value))).collect()
}

/// What it has not reserved for itself. Nomad's `cpu` is in MHz.
fn resources(node: &Value) -> BTreeMap<&str, f64> {
    let (has, reserves) = (&node["NodeResources"], &node["ReservedResources"]);
    let free = |kind: &str, key: &str| {
        Some(has[kind][key].as_f64()? - reserves[kind][key].as_f64().unwrap_or_default())
    };
    let is_reserved =
        |core: &Value| each(&reserves["Cpu"]["ReservedCpuCores"]).any(|reserved| reserved == core);
    let cores = each(&has["Cpu"]["ReservableCpuCores"]).filter(|core| !is_reserved(core)).count();
    let stated = [
        ("cpu", free("Cpu", "CpuShares")),
        ("memory", free("Memory", "MemoryMB")),
        ("disk", free("Disk", "DiskMB")),
        ("cores", (cores > 0).then_some(cores as f64)),
    ];
    let mut amounts: BTreeMap<_, _> =
        stated.into_iter().filter_map(|(name, amount)| Some((name, amount?))).collect();
    for device in each(&has["Devices"]) {
        let healthy = each(&device["Instances"]).filter(|instance| instance["Healthy"] == true).count();
        *amounts.entry(text(&device["Type"])).or_default() += healthy as f64;
    }
    amounts
}
