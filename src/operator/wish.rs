//! What one object asks of evenkeel: a policy, and the sources of its metrics.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::autoscaler::PARKED;
use super::objects::{Family, KEDA, Key, Object};
use super::resource::{MOST_SOURCES, WorkloadRef};
use super::tenant::{SECTIONS, Tenant, admit_adapter};
use crate::connect::kubernetes::api::Kind;
use crate::connect::kubernetes::{Target, TargetSettings, is_object_name, target_name};
use crate::connect::settings::Settings;
use crate::connect::sources::Planner;
use crate::connect::{legal_name, one_line};
use crate::core::limits;
use crate::core::name::Name;
use crate::core::policy::Policy;
use crate::core::problem;
use crate::import::{Options, import_objects};

/// The connector knows an object by the name of its kind, so no custom kind may have one of these.
const BUILT_IN_KINDS: [&str; 6] =
    ["Deployment", "StatefulSet", "ReplicaSet", "Pod", "Node", "HorizontalPodAutoscaler"];

/// The name that an object's policy would have, and its workload unless it is a pool's.
pub(super) fn subject_of(key: &Key, spec: &Value) -> Result<(Name, Option<Target>)> {
    let WorkloadRef { name, kind, api_version } = match key.family {
        Family::NodePoolPolicy => return Ok((legal_name(&key.name), None)),
        Family::ScalingPolicy => problem::typed(&spec["workload"]).context("workload")?,
        Family::ScaledObject | Family::Hpa => {
            let field = |name: &str| {
                spec["scaleTargetRef"][name].as_str().filter(|text| !text.is_empty()).map(String::from)
            };
            // An HPA may name the group that these kinds were once in.
            let api_version = field("apiVersion")
                .filter(|version| !version.starts_with("apps/") && !version.starts_with("extensions/"));
            let name = field("name").unwrap_or_default().trim_end_matches(PARKED).into();
            WorkloadRef { name, kind: field("kind"), api_version }
        }
    };
    if let Some(version) = api_version.as_deref().filter(|version| *version != "apps/v1") {
        let (kind, (group, number)) =
            (kind.as_deref().unwrap_or("Deployment"), version.split_once('/').unwrap_or_default());
        let is_custom =
            group.contains('.') && !BUILT_IN_KINDS.iter().any(|known| known.eq_ignore_ascii_case(kind));
        ensure!(
            is_custom && [group, number, kind].into_iter().all(is_object_name),
            "a {kind} of {version} cannot be followed"
        );
    }
    let (target, namespace) =
        (target_name(key.namespace.as_deref().unwrap_or_default(), &name), key.namespace.clone());
    let api_version = api_version.filter(|version| version != "apps/v1");
    let settings =
        TargetSettings { name: Some(name), namespace, kind, api_version, ..TargetSettings::default() };
    let workload = settings.resolve(&target, "", None)?;
    Ok((target, Some(workload)))
}

#[derive(Clone, Default)]
pub(super) struct Wish {
    /// As it is published, but for its mode. `None` where it is not valid.
    pub policy: Option<Value>,
    /// With the metrics to read for it.
    pub target: Option<Target>,
    /// The sections of the settings for the sources that were admitted.
    pub sources: Value,
    pub problems: Vec<String>,
    /// What an import says that a person should act on.
    pub notes: Vec<String>,
}

impl Wish {
    pub(super) async fn of(
        object: &Object,
        name: &Name,
        target: Option<Target>,
        tenant: &mut Tenant<'_>,
    ) -> Self {
        let mut wish = Self { target, sources: json!({}), ..Self::default() };
        let mut spec = match object.key.family {
            Family::NodePoolPolicy | Family::ScalingPolicy => object.value["spec"].clone(),
            Family::ScaledObject | Family::Hpa => match wish.import(object, tenant).await {
                Ok(spec) => spec,
                Err(error) => {
                    wish.problems.push(format!("it cannot be imported: {}", one_line(&error)));
                    return wish;
                }
            },
        };
        let Some(fields) = spec.as_object_mut() else {
            return Self { problems: vec!["it has no spec".into()], ..wish };
        };
        let (sources, _) =
            (fields.shift_remove("sources").unwrap_or_default(), fields.shift_remove("workload"));
        let mut sourced = BTreeSet::new();
        for (index, source) in sources.as_array().into_iter().flatten().enumerate() {
            let outcome = wish.add_source(name, index, source, tenant, &mut sourced).await;
            wish.problems
                .extend(outcome.err().map(|error| format!("sources[{index}]: {}", one_line(&error))));
        }
        spec[if wish.target.is_some() { "service" } else { "pool" }] = json!(name);
        if let Err(error) = wish.set_policy(spec, &sourced) {
            wish.problems.insert(0, one_line(&error));
        }
        wish
    }

    /// `sourced` are the metrics that are not those of the pods, whatever their names.
    fn set_policy(&mut self, written: Value, sourced: &BTreeSet<String>) -> Result<()> {
        // Room is left for who publishes it.
        let most = limits::POLICY_BYTES / 2;
        ensure!(written.to_string().len() <= most, "the policy is over the limit of {} KiB", most >> 10);
        if let (Policy::Service(policy), Some(target)) = (Policy::from_value(&written)?, &mut self.target) {
            let mut read = BTreeSet::new();
            for check in &policy.checks {
                check.each_signal(|metric, _| _ = read.insert(metric.to_string()));
            }
            target.metrics = Some(read.difference(sourced).flat_map(|metric| metric.parse()).collect());
        }
        self.policy = Some(written);
        Ok(())
    }

    async fn add_source(
        &mut self,
        name: &Name,
        index: usize,
        source: &Value,
        tenant: &mut Tenant<'_>,
        sourced: &mut BTreeSet<String>,
    ) -> Result<()> {
        ensure!(index < MOST_SOURCES, "there may be only {MOST_SOURCES}");
        let only = source.as_object().and_then(|kinds| kinds.iter().exactly_one().ok());
        let (section, written) =
            only.context("expected one kind with its settings, such as `prometheus: {…}`")?;
        let selectors = written["metrics"].as_array().into_iter().flatten();
        sourced.extend(selectors.chain([written]).filter_map(|own| own["metric"].as_str().map(String::from)));
        if section == "adapter" {
            self.target.as_mut().context("a pool has no sources")?.adapters.push(admit_adapter(written)?);
            return Ok(());
        }
        let list = SECTIONS.iter().find(|(known, _)| known == section).map(|(_, list)| *list);
        let list =
            list.with_context(|| format!("`{section}` is not a source that a ScalingPolicy may have"))?;
        let alone = json!({section: {list: [tenant.admit(name, section, written).await?]}});
        Planner::default().plan(&Settings::from_value(&alone)?)?;
        crate::import::merge(&mut self.sources, alone);
        Ok(())
    }

    /// The `spec` of the ScalingPolicy that does what an autoscaler does.
    async fn import(&mut self, autoscaler: &Object, tenant: &mut Tenant<'_>) -> Result<Value> {
        let mut objects = vec![autoscaler.value.clone()];
        if let Err(error) = self.look_up_references(autoscaler, tenant, &mut objects).await {
            self.problems.push(one_line(&error));
        }
        let mut report = import_objects("", objects, &Options::default());
        let refusal =
            || anyhow!(report.refused.iter().chain(&report.empty).map(|refused| &refused.message).join("; "));
        let resource = report.imported.pop().and_then(|imported| imported.resource).ok_or_else(refusal)?;
        self.notes = resource.notes;
        Ok(resource.object["spec"].clone())
    }

    /// Adds the TriggerAuthentications that a ScaledObject names, and the workload if its variables matter.
    async fn look_up_references(
        &self,
        autoscaler: &Object,
        tenant: &mut Tenant<'_>,
        objects: &mut Vec<Value>,
    ) -> Result<()> {
        let (api, namespace) = (tenant.api, Some(tenant.namespace));
        let triggers = autoscaler.value["spec"]["triggers"].as_array().map_or(&[][..], Vec::as_slice);
        let kind = Kind::new(KEDA, "TriggerAuthentication", None);
        for reference in triggers.iter().map(|trigger| &trigger["authenticationRef"]).unique() {
            let Some(name) = reference["name"].as_str() else { continue };
            if reference["kind"].as_str().is_some_and(|written| written != kind.name) || !is_object_name(name)
            {
                bail!(
                    "the secrets of {name} are not read, since it is not a TriggerAuthentication of this namespace"
                );
            }
            tenant.has_looked_up = true;
            let found = api.get(&kind, namespace, name).await;
            objects
                .push(json!(found.with_context(|| format!("cannot read the TriggerAuthentication {name}"))?));
        }
        let keys =
            triggers.iter().filter_map(|trigger| trigger["metadata"].as_object()).flat_map(|own| own.keys());
        let reads_variables = { keys }.any(|key| key.ends_with("FromEnv"))
            || objects.iter().any(|own| own["spec"]["env"].is_array());
        if let Some(Target { workload, kind, .. }) = self.target.as_ref().filter(|_| reads_variables) {
            tenant.has_looked_up = true;
            // The connector may list workloads, and need not be allowed to get one.
            let named = ListParams::default().fields(&format!("metadata.name={}", workload.name));
            for found in api.list(kind, namespace, &named).await? {
                objects
                    .push(json!({"kind": kind.name, "metadata": found.metadata, "spec": found.data["spec"]}));
            }
        }
        Ok(())
    }
}
