//! Cluster API's MachineDeployments as the groups of a pool.

pub(crate) mod objects;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use itertools::Itertools;
use kube::api::ListParams;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::objects::{CLUSTER_LABEL, DELETE_MACHINE, DEPLOYMENT_LABEL, OWN_MARK};
use super::{each, text};
use crate::connect::kubernetes::api::{Api, CONFLICT, Kind, NOT_FOUND, is_status};
use crate::connect::poll;
use crate::connect::pools::groups::{Group, Machine, NodeGroups, Resize, Template};
use crate::core::name::Name;
use crate::core::time::Span;

const EVERY: Span = Span::seconds(10);
const API_GROUP: &str = "cluster.x-k8s.io";
/// Writes of a size, while the controllers keep changing the MachineDeployment's status.
const ATTEMPTS: usize = 8;

/// A pool's `cluster_api`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The name of the Cluster.
    cluster: String,
    /// Default: that of the kubeconfig's context, or the connector's own.
    namespace: Option<String>,
    /// Takes only the MachineDeployments with these labels.
    selector: Option<String>,
    /// The management cluster's. Default: the cluster manages itself.
    kubeconfig: Option<PathBuf>,
    every: Option<Span>,
}

impl Settings {
    pub(crate) fn back_end(&self) -> Result<Box<dyn NodeGroups>> {
        let is_legal = |name: &String| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        };
        ensure!(
            self.namespace.iter().chain([&self.cluster]).all(is_legal),
            "`cluster` and `namespace` must be Kubernetes names"
        );
        Ok(Box::new(ClusterApi {
            kubeconfig: self.kubeconfig.as_deref().map(read_kubeconfig).transpose()?,
            every: poll::period(self.every.unwrap_or(EVERY))?,
            settings: self.clone(),
            management: OnceCell::new(),
        }))
    }
}

/// The parser's error would quote the file, which holds credentials.
fn read_kubeconfig(path: &Path) -> Result<Kubeconfig> {
    Kubeconfig::read_from(path).map_err(|_| anyhow!("cannot read {} as a kubeconfig", path.display()))
}

struct ClusterApi {
    settings: Settings,
    kubeconfig: Option<Kubeconfig>,
    every: Duration,
    management: OnceCell<Management>,
}

/// The cluster that holds the objects.
struct Management {
    api: Api,
    namespace: String,
    deployments: Kind,
    machines: Kind,
}

impl Management {
    async fn list(&self, kind: &Kind, selector: &str) -> Result<Vec<Value>> {
        let found =
            self.api.list(kind, Some(&self.namespace), &ListParams::default().labels(selector)).await?;
        Ok(found.into_iter().map(|object| json!(object)).collect())
    }

    async fn get(&self, kind: &Kind, name: &str) -> Result<Option<Value>> {
        match self.api.get(kind, Some(&self.namespace), name).await {
            Err(error) if is_status(&error, NOT_FOUND) => Ok(None),
            other => Ok(Some(json!(other?))),
        }
    }

    /// The infrastructure provider's template. v1beta2 gives only its API group, which providers share.
    async fn provided(&self, deployment: &Value) -> Result<Value> {
        let reference = objects::infrastructure(deployment);
        let versions = match reference["apiGroup"].as_str() {
            Some(group) => api_versions(&self.api, group).await?,
            None => Vec::from_iter(reference["apiVersion"].as_str().map(String::from)),
        };
        for version in versions {
            let kind = Kind::new(&version, text(&reference["kind"]), None);
            if let Some(found) = self.get(&kind, text(&reference["name"])).await? {
                return Ok(found);
            }
        }
        Ok(Value::Null)
    }

    async fn mark(&self, machines: &[&Machine], mark: Option<&str>) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {DELETE_MACHINE: mark}}});
        let marks = machines.iter().map(|machine| async {
            let patched =
                self.api.patch(&self.machines, Some(&self.namespace), &machine.id, patch.clone()).await;
            patched.with_context(|| format!("cannot annotate the Machine {}", machine.id))
        });
        try_join_all(marks.collect_vec()).await.map(drop)
    }

    /// Fails if someone else has changed the size since `group` was read.
    async fn set_size(&self, group: &Group, to: u32) -> Result<()> {
        let mut version = group.version.clone();
        for _ in 0..ATTEMPTS {
            match self
                .api
                .set_scale(&self.deployments, &self.namespace, &group.id, to, version.as_deref())
                .await
            {
                Err(error) if is_status(&error, CONFLICT) => {}
                other => return other,
            }
            let found = self.get(&self.deployments, &group.id).await?.context("it has been deleted")?;
            let fresh = objects::group(&found, &[]);
            ensure!(fresh.size == group.size, "something else has changed the size of {}", group.id);
            version = fresh.version;
        }
        Err(anyhow!("something else changed {} during each of {ATTEMPTS} attempts", group.id))
    }
}

/// The versions of an API group that the server has, the preferred one first.
async fn api_versions(api: &Api, group: &str) -> Result<Vec<String>> {
    let found: Value = api
        .get_url(&format!("/apis/{group}"))
        .await
        .with_context(|| format!("cannot find the API {group}"))?;
    let versions = [&found["preferredVersion"]].into_iter().chain(each(&found["versions"]));
    Ok(versions.filter_map(|version| version["groupVersion"].as_str()).unique().map(String::from).collect())
}

impl ClusterApi {
    async fn management(&self) -> Result<&Management> {
        self.management.get_or_try_init(|| self.connect()).await
    }

    async fn connect(&self) -> Result<Management> {
        let api = match self.kubeconfig.clone() {
            Some(own) => {
                let config = Config::from_custom_kubeconfig(own, &KubeConfigOptions::default()).await;
                Api::with(
                    config
                        .map_err(|_| anyhow!("the management cluster's kubeconfig has no usable context"))?,
                )?
            }
            None => Api::infer().await?,
        };
        let version =
            api_versions(&api, API_GROUP).await?.into_iter().next().context("Cluster API has no version")?;
        Ok(Management {
            namespace: self.settings.namespace.clone().unwrap_or_else(|| api.namespace().into()),
            deployments: Kind::new(&version, "MachineDeployment", None),
            machines: Kind::new(&version, "Machine", None),
            api,
        })
    }

    fn is_in_pool(&self, deployment: &Value) -> bool {
        objects::is_opted_in(deployment) && deployment["spec"]["clusterName"] == *self.settings.cluster
    }

    async fn deployments(&self) -> Result<Vec<Value>> {
        let (management, selector) = (self.management().await?, self.settings.selector.as_deref());
        let all = management.list(&management.deployments, selector.unwrap_or_default()).await?;
        Ok(all.into_iter().filter(|deployment| self.is_in_pool(deployment)).collect())
    }

    /// `selector` says which Machines to read for them.
    async fn with_machines(&self, deployments: &[Value], selector: &str) -> Result<Vec<Group>> {
        let (management, cluster) = (self.management().await?, &self.settings.cluster);
        let machines =
            management.list(&management.machines, &format!("{CLUSTER_LABEL}={cluster},{selector}")).await?;
        let by_deployment = machines
            .iter()
            .into_group_map_by(|machine| text(&machine["metadata"]["labels"][DEPLOYMENT_LABEL]));
        let group = |deployment: &Value| {
            objects::group(
                deployment,
                by_deployment.get(objects::name(deployment)).map_or(&[], Vec::as_slice),
            )
        };
        Ok(deployments.iter().map(group).collect())
    }

    async fn apply(&self, group: &Group, change: &Resize<'_>) -> Result<()> {
        let (management, doomed) = (self.management().await?, group.machines_to_delete(change)?);
        // A connector that stopped between a mark and the new size has left that mark.
        let stale =
            group.counted().filter(|machine| machine.is_marked && !doomed.contains(machine)).collect_vec();
        management.mark(&stale, None).await?;
        // The marks stay after a failure: if the size was set after all, they still say which go.
        management.mark(&doomed, Some(OWN_MARK)).await?;
        management.set_size(group, change.command.to).await
    }
}

impl NodeGroups for ClusterApi {
    fn poll_every(&self) -> Option<Duration> {
        Some(self.every)
    }

    fn find(&self) -> BoxFuture<'_, Result<Vec<Group>>> {
        Box::pin(async { self.with_machines(&self.deployments().await?, DEPLOYMENT_LABEL).await })
    }

    fn templates(&self) -> BoxFuture<'_, Result<Vec<Template>>> {
        Box::pin(async {
            let mut templates = Vec::new();
            for deployment in self.deployments().await? {
                let provided = self.management().await?.provided(&deployment).await;
                let mut template = objects::template(&deployment, provided.as_ref().unwrap_or(&Value::Null));
                template.notes.extend(
                    provided.err().map(|error| format!("its machine template was not read: {error:#}")),
                );
                templates.push(template);
            }
            Ok(templates)
        })
    }

    fn read<'a>(&'a self, _: &'a Name, id: &'a str) -> BoxFuture<'a, Result<Option<Group>>> {
        Box::pin(async move {
            let management = self.management().await?;
            let found = management.get(&management.deployments, id).await?;
            let Some(deployment) = found.filter(|found| self.is_in_pool(found)) else { return Ok(None) };
            Ok(self.with_machines(&[deployment], &format!("{DEPLOYMENT_LABEL}={id}")).await?.pop())
        })
    }

    fn resize<'a>(&'a self, group: &'a Group, change: &'a Resize<'a>) -> BoxFuture<'a, Result<()>> {
        self.apply(group, change).boxed()
    }
}
