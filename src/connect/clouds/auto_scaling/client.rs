//! The calls to Auto Scaling and EC2, each within its limit on a batch.

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::Value;

use super::group::{is_live, launch_failure};
use super::query::{Parameters, Query, numbered, parameters};
use super::template::{Catalog, Launch};
use crate::connect::access::{Access, Secret, reveal};
use crate::connect::aws::Service;
use crate::connect::clouds::each;
use crate::connect::pools::groups::{Group, LaunchFailure};
use crate::core::time::Timestamp;

/// The most groups on a page, and the most that one call may name. It holds for instance types too.
const PAGE: usize = 100;
const PROTECTED_AT_ONCE: usize = 50;
/// The newest activities that are looked at. Those that are under way come first.
const ACTIVITIES: &str = "100";

pub(super) struct Client {
    auto_scaling: Query,
    ec2: Query,
}

impl Client {
    pub(super) fn new(region: &Option<Secret>, url: &Option<Secret>, access: &Access) -> Result<Self> {
        let mut access = access.clone();
        access.aws.region = region.clone().or(access.aws.region);
        let query =
            |name, version| anyhow::Ok(Query::new(Service::new(name, reveal(url)?, &access)?, version));
        Ok(Self { auto_scaling: query("autoscaling", "2011-01-01")?, ec2: query("ec2", "2016-11-15")? })
    }

    async fn describe(&self, which: Parameters) -> Result<Vec<Value>> {
        let which = [which, parameters([("MaxRecords", &PAGE.to_string())])].concat();
        let groups = self.auto_scaling.all("DescribeAutoScalingGroups", which, "AutoScalingGroups").await?;
        Ok(groups.into_iter().filter(is_live).collect())
    }

    /// The groups that have all these tags, each `key` or `key=value`.
    pub(super) async fn tagged(&self, tags: &[String]) -> Result<Vec<Value>> {
        // No filter would mean every group in the region.
        if tags.is_empty() {
            return Ok(Vec::new());
        }
        let filters = tags.iter().zip(1..).flat_map(|(tag, number)| {
            let (name, value) = match tag.split_once('=').unwrap_or((tag, "")) {
                (key, "") => ("tag-key".into(), key),
                (key, value) => (format!("tag:{key}"), value),
            };
            let filter = format!("Filters.member.{number}");
            [(format!("{filter}.Name"), name), (format!("{filter}.Values.member.1"), value.into())]
        });
        self.describe(filters.collect()).await
    }

    /// Those of these groups that exist.
    pub(super) async fn named(&self, names: &[impl ToString + Sync]) -> Result<Vec<Value>> {
        let mut groups = Vec::new();
        for batch in names.chunks(PAGE) {
            groups.extend(self.describe(numbered("AutoScalingGroupNames.member", batch)).await?);
        }
        Ok(groups)
    }

    pub(super) async fn set_size(&self, group: &str, size: u32) -> Result<()> {
        let size = parameters([("AutoScalingGroupName", group), ("DesiredCapacity", &size.to_string())]);
        self.auto_scaling.call("SetDesiredCapacity", &size).await.map(drop)
    }

    /// Without `shrinks`, the group keeps its size.
    pub(super) async fn terminate(&self, instance: &str, shrinks: bool) -> Result<()> {
        let which =
            parameters([("InstanceId", instance), ("ShouldDecrementDesiredCapacity", &shrinks.to_string())]);
        let reply = self.auto_scaling.call_once("TerminateInstanceInAutoScalingGroup", &which).await;
        reply.map(drop).with_context(|| format!("cannot terminate {instance}"))
    }

    /// Sets whether the group may choose these instances for a scale-in. They must be in service.
    pub(super) async fn protect(&self, group: &str, instances: &[String], is_protected: bool) -> Result<()> {
        for batch in instances.chunks(PROTECTED_AT_ONCE) {
            let how = parameters([
                ("AutoScalingGroupName", group),
                ("ProtectedFromScaleIn", &is_protected.to_string()),
            ]);
            self.auto_scaling
                .call("SetInstanceProtection", &[how, numbered("InstanceIds.member", batch)].concat())
                .await?;
        }
        Ok(())
    }

    pub(super) async fn launch_failure(
        &self,
        group: &Group,
        since: Timestamp,
    ) -> Result<Option<LaunchFailure>> {
        let machines = group.unlaunched();
        if machines == 0 {
            return Ok(None);
        }
        let which = parameters([("AutoScalingGroupName", &group.id), ("MaxRecords", ACTIVITIES)]);
        let reply = self.auto_scaling.call("DescribeScalingActivities", &which).await?;
        Ok(launch_failure(each(&reply["Activities"]), since).map(|cause| LaunchFailure { machines, cause }))
    }

    /// What these groups launch their instances from, and the types of those.
    pub(super) async fn catalog(&self, groups: &[Value]) -> Result<Catalog> {
        let mut catalog = Catalog::default();
        for launch in groups.iter().filter_map(Launch::of).unique().collect_vec() {
            match launch {
                Launch::Template { key, value, version } => {
                    let which = parameters([(key, value), ("LaunchTemplateVersion.1", version)]);
                    let found =
                        self.ec2.all("DescribeLaunchTemplateVersions", which, "LaunchTemplateVersionSet");
                    catalog.launch_templates.extend(found.await?);
                }
                Launch::Configuration(name) => {
                    let which = numbered("LaunchConfigurationNames.member", &[name]);
                    let found =
                        self.auto_scaling.all("DescribeLaunchConfigurations", which, "LaunchConfigurations");
                    catalog.launch_configurations.extend(found.await?);
                }
            }
        }
        let types =
            groups.iter().flat_map(|group| catalog.types_of(group)).unique().map(String::from).collect_vec();
        for batch in types.chunks(PAGE) {
            let found =
                self.ec2.all("DescribeInstanceTypes", numbered("InstanceType", batch), "InstanceTypeSet");
            catalog.instance_types.extend(found.await?);
        }
        Ok(catalog)
    }
}
