//! Node pools, from the groups that cluster-autoscaler's tags and annotations opt in: in files, or
//! as the back ends of a settings file list them.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};

use super::draft::tidy;
use super::{Imported, Report};
use crate::connect::clouds::auto_scaling::group;
use crate::connect::clouds::auto_scaling::template::Catalog;
use crate::connect::clouds::cluster_api::objects;
use crate::connect::clouds::{each, text};
use crate::connect::legal_text;
use crate::connect::pools::groups::{GPU, Template, group_name};
use crate::connect::settings::Settings;
use crate::core::policy::Policy;
use crate::files::BadFile;

const DISCOVERY: &str = "k8s.io/cluster-autoscaler/";
const ENABLED: &str = "k8s.io/cluster-autoscaler/enabled";
/// For the groups whose tags name no cluster.
const UNNAMED_POOL: &str = "nodes";
/// What clouds roughly charge for a GiB and for a GPU, in cores.
const GIB_IN_CORES: f64 = 0.125;
const GPU_IN_CORES: f64 = 20.0;

/// The objects in some files that say something of node groups.
#[derive(Default)]
pub(super) struct NodeGroups {
    /// Each with its file.
    auto_scaling: Vec<(String, Value)>,
    catalog: Catalog,
    deployments: Vec<(String, Value)>,
    machine_templates: Vec<Value>,
}

struct Pool {
    name: String,
    origin: String,
    /// Its part of the settings, where those are still to be written.
    settings: Option<Value>,
    groups: Vec<Template>,
    is_on_nomad: bool,
}

impl NodeGroups {
    /// Says whether the document has a group that is opted in, or what describes its machines.
    pub(super) fn add(&mut self, path: &Path, document: &Value) -> bool {
        if let Some(items) = document.as_array().or(document["items"].as_array()) {
            return items.iter().filter(|item| self.add(path, item)).count() > 0;
        }
        let (before, with_origin) =
            (self.len(), |object: &Value| (path.display().to_string(), object.clone()));
        let is_enabled =
            |found: &&Value| group::is_live(found) && group::tags(found).any(|(key, _)| key == ENABLED);
        self.auto_scaling.extend(each(&document["AutoScalingGroups"]).filter(is_enabled).map(with_origin));
        self.catalog.launch_templates.extend(each(&document["LaunchTemplateVersions"]).cloned());
        self.catalog.launch_configurations.extend(each(&document["LaunchConfigurations"]).cloned());
        self.catalog.instance_types.extend(each(&document["InstanceTypes"]).cloned());
        match text(&document["kind"]) {
            "MachineDeployment" if objects::is_opted_in(document) => {
                self.deployments.push(with_origin(document))
            }
            kind if kind.ends_with("MachineTemplate") => self.machine_templates.push(document.clone()),
            _ => {}
        }
        self.len() > before
    }

    fn len(&self) -> usize {
        let Catalog { launch_templates, launch_configurations, instance_types } = &self.catalog;
        let supporting = [launch_templates, launch_configurations, instance_types, &self.machine_templates];
        self.auto_scaling.len() + self.deployments.len() + supporting.into_iter().map(Vec::len).sum::<usize>()
    }

    /// Adds a pool for each cluster. Of several, `wanted` chooses one; a single one it names.
    /// `is_all` says that the files hold no other policy.
    pub(super) fn finish(self, report: &mut Report, wanted: Option<&str>, is_all: bool) {
        let pools = self.on_aws().chain(self.on_cluster_api()).collect_vec();
        let is_alone = pools.len() == 1 && is_all;
        if let [first, _, ..] = pools.as_slice()
            && is_all
            && wanted.is_some_and(|name| pools.iter().all(|pool| pool.name != name))
        {
            let cause =
                format!("--service must be one of {}", pools.iter().map(|pool| &pool.name).join(", "));
            report.refused.push(BadFile::new(Path::new(&first.origin), None, cause));
        }
        for mut pool in pools {
            match wanted {
                Some(name) if is_alone => pool.name = name.into(),
                Some(name) if name != pool.name => continue,
                Some(_) | None => {}
            }
            pool.add_to(report);
        }
    }

    fn on_aws(&self) -> impl Iterator<Item = Pool> {
        let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
        for found @ (_, description) in self.auto_scaling.iter().unique_by(|(_, found)| group::name(found)) {
            let own = group::tags(description).filter_map(|(key, _)| key.strip_prefix(DISCOVERY));
            let cluster = own.filter(|name| *name != "enabled" && !name.contains('/')).min();
            // arn:aws:autoscaling:<region>:…
            let region = text(&description["AutoScalingGroupARN"]).split(':').nth(3);
            by_cluster.entry((cluster, region)).or_default().push(found);
        }
        by_cluster.into_iter().map(|((cluster, region), found)| {
            let groups =
                found.iter().map(|(_, description)| self.catalog.template(description)).collect_vec();
            // The tag `enabled` alone would match the groups of every other cluster too.
            let aws = match cluster {
                Some(cluster) => {
                    json!({"region": region, "tags": [ENABLED, format!("{DISCOVERY}{cluster}")]})
                }
                None => {
                    json!({"region": region, "groups": groups.iter().map(|group| &group.name).collect_vec()})
                }
            };
            let (name, origin) =
                (cluster.unwrap_or(UNNAMED_POOL), format!("{}: Auto Scaling groups", found[0].0));
            Pool {
                name: group_name(name).to_string(),
                origin,
                settings: Some(json!({"aws": aws})),
                groups,
                is_on_nomad: false,
            }
        })
    }

    fn on_cluster_api(&self) -> impl Iterator<Item = Pool> {
        let namespace =
            |object: &Value| object["metadata"]["namespace"].as_str().unwrap_or("default").to_owned();
        let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
        for found @ (_, deployment) in
            self.deployments.iter().unique_by(|(_, one)| (namespace(one), objects::name(one)))
        {
            by_cluster
                .entry((text(&deployment["spec"]["clusterName"]), namespace(deployment)))
                .or_default()
                .push(found);
        }
        by_cluster.into_iter().map(move |((cluster, own_namespace), found)| {
            let groups = found.iter().map(|(_, deployment)| {
                let reference = objects::infrastructure(deployment);
                let provided = self.machine_templates.iter().find(|known| {
                    known["kind"] == reference["kind"]
                        && objects::name(known) == text(&reference["name"])
                        && namespace(known) == own_namespace
                });
                objects::template(deployment, provided.unwrap_or(&Value::Null))
            });
            Pool {
                name: group_name(cluster).to_string(),
                origin: format!("{}: MachineDeployments", found[0].0),
                groups: groups.collect(),
                settings: Some(json!({"cluster_api": {"cluster": cluster, "namespace": own_namespace}})),
                is_on_nomad: false,
            }
        })
    }
}

/// Asks the back end of each pool in a settings file for its groups.
pub async fn discover(path: &Path, wanted: Option<&str>) -> Result<Report, BadFile> {
    let (settings, mut report) = (Settings::read(path)?, Report::default());
    let on_kubernetes = settings.kubernetes.pools.into_iter().map(|pool| (pool, false));
    for ((name, pool), is_on_nomad) in
        on_kubernetes.chain(settings.nomad.pools.into_iter().map(|pool| (pool, true)))
    {
        if wanted.is_some_and(|wanted| wanted != name.as_str()) {
            continue;
        }
        let groups = async {
            let Some(back_end) = pool.back_end()? else { return Ok(Vec::new()) };
            back_end.templates().await
        };
        match groups.await {
            Ok(groups) => {
                let origin = format!("the groups that {} finds", path.display());
                Pool { name: name.to_string(), origin, settings: None, groups, is_on_nomad }
                    .add_to(&mut report);
            }
            Err(error) => report.refused.push(BadFile::new(path, None, format!("pool {name}: {error:#}"))),
        }
    }
    if report.imported.is_empty() && report.refused.is_empty() {
        report.empty.push(BadFile::new(path, None, "has no such pool under `kubernetes` or `nomad`"));
    }
    Ok(report)
}

/// A guess at a node's price, in cores. `None` where its size is not known.
fn estimated_cost(group: &Template) -> Option<f64> {
    let has = &group.resources;
    let gpus: f64 = has.iter().filter(|(name, _)| name.ends_with("gpu")).map(|(_, count)| count).sum();
    let cores =
        has.stated("cpu")? / 1000.0 + has.stated("memory")? / 1024.0 * GIB_IN_CORES + gpus * GPU_IN_CORES;
    Some((cores * 100.0).round() / 100.0)
}

/// Nomad counts CPU in MHz, and has other names for labels and devices.
fn for_nomad(group: Template) -> Template {
    let amounts = group.resources.iter().filter_map(|(name, amount)| match name.as_str() {
        "cpu" => Some((name.clone(), (amount / 1000.0 * group.mhz_per_core?).round())),
        "memory" => Some((name.clone(), amount)),
        GPU => Some((legal_text("gpu"), amount)),
        _ => None,
    });
    Template { resources: amounts.collect(), labels: BTreeMap::new(), taints: Vec::new(), ..group }
}

impl Pool {
    fn add_to(self, report: &mut Report) {
        let (origin, name) = (self.origin.clone(), self.name.clone());
        let is_taken = report.imported.iter().any(|other| other.name == name);
        let clash = "another policy has that name: import it apart, with --service";
        match if is_taken { Err(clash.into()) } else { self.finish() } {
            Ok(imported) => report.imported.push(imported),
            Err(cause) => {
                report.refused.push(BadFile::new(Path::new(&origin), None, format!("pool {name}: {cause}")))
            }
        }
    }

    fn finish(self) -> Result<Imported, String> {
        let mut notes = Vec::new();
        let (groups, unfit): (Vec<_>, Vec<_>) =
            self.groups.into_iter().partition(|group| group.left_out.is_none());
        notes.extend(
            unfit.iter().filter_map(|group| {
                Some(format!("{} is left out: {}", group.name, group.left_out.as_ref()?))
            }),
        );
        if groups.is_empty() {
            return Err(["no group was found".into()].iter().chain(&notes).join("; "));
        }
        // A guess beside the default of 1 would make the unknown groups look cheap.
        let costs: Option<Vec<_>> = groups.iter().map(estimated_cost).collect();
        if groups.len() > 1 {
            notes.push(match costs {
                Some(_) => {
                    "each `cost` is a guess from the node's size: put in your prices, above all for spot"
                        .into()
                }
                None => "every group costs the same: give each its price as `cost`".into(),
            });
        }
        let costs = costs.filter(|costs| costs.len() > 1);
        let groups = groups.into_iter().enumerate().sorted_by(|a, b| a.1.name.cmp(&b.1.name)).map(|(index, group)| {
            let group = if self.is_on_nomad && group.is_kubernetes { for_nomad(group) } else { group };
            notes.extend(group.notes.iter().map(|note| format!("{}: {note}", group.name)));
            if ["cpu", "memory"].iter().any(|resource| group.resources.stated(resource).is_none()) {
                notes.push(format!("{}: its size is not known, so it cannot grow until it has had a node: give `resources`", group.name));
            }
            json!({
                "name": group_name(&group.name), "min": group.min, "max": group.max, "resources": group.resources,
                "labels": group.labels, "taints": group.taints, "cost": costs.as_ref().map(|costs| costs[index]),
            })
        });
        let order = (!self.is_on_nomad).then_some("emptiest");
        let policy = tidy(
            json!({"pool": self.name, "mode": "shadow", "order": order, "groups": groups.collect_vec()}),
        );
        Policy::from_value(&policy).map_err(|problem| format!("the policy would not be valid: {problem}"))?;
        let settings = tidy(json!({"kubernetes": {"pools": {&self.name: self.settings}}}));
        let resource = Some(super::Resource::of_pool(&policy, &notes));
        Ok(Imported {
            name: self.name,
            origin: self.origin,
            policy,
            source: Value::Null,
            settings,
            notes,
            resource,
        })
    }
}
