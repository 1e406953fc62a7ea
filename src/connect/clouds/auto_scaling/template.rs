//! What an Auto Scaling group's next node will be like. There is no I/O here.

use itertools::Itertools;
use serde_json::Value;

use super::group::{is_suspended, is_weighted, name, overrides, parse, tags};
use crate::connect::clouds::{each, number, text};
use crate::connect::pools::groups::{GPU, Template};

const NODE_TEMPLATE: &str = "k8s.io/cluster-autoscaler/node-template/";
const OPTIONS: &str = "autoscaling-options/";

/// What a group launches its instances from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Launch<'a> {
    /// `key` says whether `value` is its id or its name.
    Template {
        key: &'static str,
        value: &'a str,
        version: &'a str,
    },
    Configuration(&'a str),
}

impl<'a> Launch<'a> {
    /// `None` where the group names its instance types itself.
    pub(super) fn of(group: &'a Value) -> Option<Self> {
        if overrides(group).next().is_some() {
            return None;
        }
        let stated = |value: &'a Value| value.as_str().filter(|text| !text.is_empty());
        let mixed = &group["MixedInstancesPolicy"]["LaunchTemplate"]["LaunchTemplateSpecification"];
        let mut ways = [&group["LaunchTemplate"], mixed]
            .into_iter()
            .cartesian_product(["LaunchTemplateId", "LaunchTemplateName"]);
        let template = ways.find_map(|(template, key)| {
            let version = stated(&template["Version"]).unwrap_or("$Default");
            Some(Self::Template { key, value: stated(&template[key])?, version })
        });
        template.or(stated(&group["LaunchConfigurationName"]).map(Self::Configuration))
    }
}

/// What is known beside the groups themselves.
#[derive(Debug, Default)]
pub(crate) struct Catalog {
    /// Their versions.
    pub(crate) launch_templates: Vec<Value>,
    pub(crate) launch_configurations: Vec<Value>,
    pub(crate) instance_types: Vec<Value>,
}

/// The size of one instance type, or the least that some requirements allow.
#[derive(Clone, Copy)]
struct Size {
    cores: f64,
    memory: f64,
    gpus: f64,
    ghz: Option<f64>,
}

impl Size {
    fn of_type(kind: &Value) -> Option<Self> {
        let gpus = each(&kind["GpuInfo"]["Gpus"]).filter(|gpu| gpu["Manufacturer"] == "NVIDIA");
        Some(Self {
            cores: number(&kind["VCpuInfo"]["DefaultVCpus"])?,
            memory: number(&kind["MemoryInfo"]["SizeInMiB"])?,
            gpus: gpus.filter_map(|gpu| number(&gpu["Count"])).sum(),
            ghz: number(&kind["ProcessorInfo"]["SustainedClockSpeedInGhz"]),
        })
    }

    fn of_requirements(wanted: &Value) -> Option<Self> {
        let is_only = |list: &str, item: &str| each(&wanted[list]).eq([item]);
        let has_gpus = is_only("AcceleratorManufacturers", "nvidia");
        Some(Self {
            cores: number(&wanted["VCpuCount"]["Min"])?,
            memory: number(&wanted["MemoryMiB"]["Min"])?,
            gpus: number(&wanted["AcceleratorCount"]["Min"]).filter(|_| has_gpus).unwrap_or(0.0),
            ghz: None,
        })
    }

    fn least(self, other: Self) -> Self {
        Self {
            cores: self.cores.min(other.cores),
            memory: self.memory.min(other.memory),
            gpus: self.gpus.min(other.gpus),
            ghz: self.ghz.zip(other.ghz).map(|(one, other)| one.min(other)),
        }
    }
}

impl Catalog {
    /// What says which instances a group launches: each has an `InstanceType` or `InstanceRequirements`.
    fn choices<'a>(&'a self, group: &'a Value) -> Vec<&'a Value> {
        let launched_from = match Launch::of(group) {
            None => return overrides(group).collect(),
            Some(Launch::Configuration(name)) => {
                self.launch_configurations.iter().find(|known| known["LaunchConfigurationName"] == name)
            }
            Some(Launch::Template { key, value, version }) => {
                let own = self.launch_templates.iter().filter(|known| known[key] == value);
                let mut newest_first =
                    own.sorted_by_key(|known| -(number(&known["VersionNumber"]).unwrap_or(0.0) as i64));
                let is_meant = |known: &&Value| match version {
                    "$Latest" => true,
                    "$Default" => known["DefaultVersion"] == true || known["DefaultVersion"] == "true",
                    _ => number(&known["VersionNumber"]) == version.parse().ok(),
                };
                newest_first.find(is_meant).map(|known| &known["LaunchTemplateData"])
            }
        };
        // Its instances are the next best guess.
        launched_from.map_or_else(|| each(&group["Instances"]).collect(), |found| vec![found])
    }

    pub(super) fn types_of<'a>(&'a self, group: &'a Value) -> impl Iterator<Item = &'a str> {
        self.choices(group).into_iter().filter_map(|choice| choice["InstanceType"].as_str()).unique()
    }

    fn instance_type(&self, name: &str) -> Option<&Value> {
        self.instance_types.iter().find(|known| known["InstanceType"] == name)
    }

    pub(crate) fn template(&self, group: &Value) -> Template {
        let bounds = parse(group);
        let mut template = Template {
            name: name(group).into(),
            min: bounds.min,
            max: bounds.max.unwrap_or(0),
            is_kubernetes: true,
            ..Template::default()
        };
        if is_weighted(group) {
            template.left_out = Some("its size counts weights, cores or memory, and not instances".into());
        }
        self.add_instance_types(group, &mut template);
        match each(&group["AvailabilityZones"]).exactly_one() {
            Ok(zone) => {
                let keys = ["topology.kubernetes.io/zone", "topology.ebs.csi.aws.com/zone"];
                keys.into_iter().for_each(|key| template.set_label(key, text(zone)));
            }
            Err(_) if is_suspended(group, "AZRebalance") => {}
            Err(_) => template.notes.push(
                "it spans zones, so AWS may terminate an undrained node to balance them: suspend AZRebalance"
                    .into(),
            ),
        }
        add_tags(group, &mut template);
        template
    }

    fn add_instance_types(&self, group: &Value, template: &mut Template) {
        let size_of = |choice: &Value| match choice["InstanceType"].as_str() {
            Some(name) => Size::of_type(self.instance_type(name)?),
            None => Size::of_requirements(&choice["InstanceRequirements"]),
        };
        // Any of them may come, so a task must fit the smallest.
        let sizes: Option<Vec<_>> = self.choices(group).into_iter().map(size_of).collect();
        if let Some(size) = sizes.into_iter().flatten().reduce(Size::least) {
            let amounts = [("cpu", size.cores * 1000.0), ("memory", size.memory), (GPU, size.gpus)];
            for (resource, amount) in amounts.into_iter().filter(|(_, amount)| *amount > 0.0) {
                template.set_amount(resource, amount);
            }
            template.mhz_per_core = size.ghz.map(|ghz| ghz * 1000.0);
        }
        if let Ok(name) = self.types_of(group).exactly_one() {
            template.set_label("node.kubernetes.io/instance-type", name);
        }
        let is_arm = |name| {
            let kind = self.instance_type(name);
            kind.is_some_and(|kind| {
                each(&kind["ProcessorInfo"]["SupportedArchitectures"]).any(|one| one == "arm64")
            })
        };
        if self.types_of(group).map(is_arm).dedup().eq([true]) {
            template.set_label("kubernetes.io/arch", "arm64");
        }
    }
}

fn add_tags(group: &Value, template: &mut Template) {
    for (key, value) in tags(group) {
        if key == "eks:nodegroup-name" {
            template.set_label("eks.amazonaws.com/nodegroup", value);
            template.notes.push(
                "the labels and taints of an EKS managed node group are not in its tags: they are learned from its \
                 first node, so add those that a pod needs to wake it from zero"
                    .into(),
            );
        }
        let Some(key) = key.strip_prefix(NODE_TEMPLATE) else { continue };
        match key.split_once('/') {
            Some(("label", label)) => template.set_label(label, value),
            Some(("taint", taint)) => template.set_taint(&format!("{taint}={value}")),
            Some(("resources", resource)) => template.set_quantity(resource, value),
            _ => template.notes.push(format!("not carried over: {}", key.trim_start_matches(OPTIONS))),
        }
    }
}
