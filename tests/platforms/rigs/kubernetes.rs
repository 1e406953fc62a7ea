//! A Kubernetes control plane with no nodes, and a stand-in for the kubelet.

use std::path::{Path, PathBuf};
use std::time::Duration;

use evenkeel::dev::{Server, free_port};
use evenkeel::files::Documents;
use nix::sys::signal::Signal;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{http_client, launch, program, write};
use crate::support::{Stack, run, until};

pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const HPAS: &str = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers";

pub struct Kubernetes {
    pub api: Api,
    pub controllers: Server,
    pub apiserver: Server,
    pub etcd: Server,
    folder: PathBuf,
}

/// An administrator's client.
#[derive(Clone)]
pub struct Api {
    client: reqwest::Client,
    url: String,
    token: String,
}

impl Kubernetes {
    pub async fn start(stack: &Stack) -> Self {
        Self::with(
            stack.folder(),
            &["--controllers=deployment,replicaset,statefulset,garbagecollector,disruption"],
        )
        .await
    }

    /// With a certificate that is its own authority, which the API server finds in place of making one.
    pub async fn start_self_signed(stack: &Stack) -> Self {
        let args = "req -x509 -newkey rsa:2048 -nodes -keyout apiserver.key -out apiserver.crt -subj /CN=rig \
                    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:TRUE";
        run(program("openssl").args(args.split(' ')).current_dir(stack.folder())).ok();
        Self::start(stack).await
    }

    /// `flags` go to the controller manager.
    pub async fn with(folder: &Path, flags: &[&str]) -> Self {
        let [clients, peers] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port().unwrap()));
        let mut command = program("etcd");
        command
            .arg("--data-dir")
            .arg(folder.join("etcd"))
            .args(["--initial-cluster", &format!("default={peers}")]);
        command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
        command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
        let etcd =
            launch(folder, "etcd", command, "ready to serve client requests", Signal::SIGKILL, clients);

        let (port, token) = (free_port().unwrap(), uuid::Uuid::new_v4().to_string());
        let key = write(
            folder,
            "accounts.key",
            run(program("openssl").args(["ecparam", "-name", "prime256v1", "-genkey", "-noout"])).ok(),
        );
        let (url, mut command) = (format!("https://127.0.0.1:{port}"), program("kube-apiserver"));
        command
            .args(["--etcd-servers", etcd.url(), "--secure-port", &port.to_string(), "--cert-dir"])
            .arg(folder);
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
        ]);
        command.args([
            "--token-auth-file",
            &write(folder, "tokens.csv", format!("{token},admin,admin,system:masters")),
        ]);
        command.args([
            "--authorization-mode=RBAC",
            "--service-account-issuer",
            &url,
            "--service-cluster-ip-range=10.0.0.0/24",
        ]);
        command.args(["--service-account-key-file", &key, "--service-account-signing-key-file", &key]);
        command.arg("--disable-admission-plugins=ServiceAccount,TaintNodesByCondition");
        let apiserver = launch(folder, "apiserver", command, "", Signal::SIGKILL, url.clone());
        let client = http_client().tls_danger_accept_invalid_certs(true).build().unwrap();
        let api = Api { client, url, token };
        api.until_ready().await;

        let mut command = program("kube-controller-manager");
        command.args([
            "--kubeconfig",
            &api.kubeconfig(folder, "admin", &api.token),
            "--secure-port=0",
            "--leader-elect=false",
        ]);
        command.args(flags);
        let controllers =
            launch(folder, "controllers", command, "Caches are synced", Signal::SIGKILL, String::new());
        Self { api, controllers, apiserver, etcd, folder: folder.into() }
    }

    /// Starts kube-scheduler with its default rules. It only retries sooner than usual.
    /// `more` are further fields of its configuration.
    pub fn scheduler(&self, more: Value) -> Server {
        let kubeconfig = self.folder.join("admin.kubeconfig");
        let mut config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": false}, "podMaxBackoffSeconds": 2,
            "clientConnection": {"kubeconfig": kubeconfig, "qps": 500, "burst": 1000},
        });
        config.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        let mut command = program("kube-scheduler");
        command.args(["--secure-port=0", "--config", &write(&self.folder, "scheduler.json", config)]);
        launch(
            &self.folder,
            "scheduler",
            command,
            "Starting Kubernetes Scheduler",
            Signal::SIGKILL,
            String::new(),
        )
    }

    /// Applies the shipped manifests, with these of their roles, and gives the connector's `KUBECONFIG`.
    pub async fn admit_connector(&self, roles: &[&str]) -> [(&'static str, String); 1] {
        let files = ["connector".into()].into_iter().chain(roles.iter().map(|role| format!("rbac-{role}")));
        for file in files.map(|name: String| {
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("deploy/kubernetes/{name}.yaml"))
        }) {
            for object in Documents::read(&file).unwrap().values {
                // The connector runs outside, and its own pod would be demand in a pool.
                let dry_run = if object["kind"] == "Deployment" { "&dryRun=All" } else { "" };
                let version = object["apiVersion"].as_str().unwrap();
                let root = if version == "v1" { "api" } else { "apis" };
                let scope = object["metadata"]["namespace"]
                    .as_str()
                    .map(|name| format!("/namespaces/{name}"))
                    .unwrap_or_default();
                let plural = object["kind"].as_str().unwrap().to_lowercase() + "s";
                self.api
                    .post(
                        &format!("/{root}/{version}{scope}/{plural}?fieldValidation=Strict{dry_run}"),
                        object,
                    )
                    .await;
            }
        }
        self.account("evenkeel", "connector").await
    }

    /// The `KUBECONFIG` of a service account.
    pub async fn account(&self, namespace: &str, name: &str) -> [(&'static str, String); 1] {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let issued = self.api.post(&path, json!({"spec": {}})).await;
        let (user, token) = (format!("{namespace}.{name}"), issued["status"]["token"].as_str().unwrap());
        [("KUBECONFIG", self.api.kubeconfig(&self.folder, &user, token))]
    }
}

impl Api {
    fn kubeconfig(&self, folder: &Path, user: &str, token: &str) -> String {
        let chain = std::fs::read_to_string(folder.join("apiserver.crt")).unwrap();
        let authority = write(folder, "authority.crt", &chain[chain.rfind("-----BEGIN").unwrap()..]);
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "rig",
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": user}}],
            "clusters": [{"name": "rig", "cluster": {"server": self.url, "certificate-authority": authority}}],
            "users": [{"name": user, "user": {"token": token}}],
        });
        write(folder, &format!("{user}.kubeconfig"), config)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    pub async fn until_ready(&self) {
        until("the API server", async || {
            self.request(Method::GET, "/readyz").send().await.is_ok_and(|reply| reply.status() == 200)
        })
        .await;
    }

    pub async fn call(&self, method: Method, path: &str, body: Value) -> Result<Value, String> {
        let content =
            if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = self.request(method, path).header("Content-Type", content);
        let reply = if body.is_null() { request } else { request.json(&body) }
            .send()
            .await
            .map_err(|error| error.to_string())?;
        let (is_success, text) = (reply.status().is_success(), reply.text().await.unwrap_or_default());
        serde_json::from_str(&text).ok().filter(|_| is_success).ok_or(format!("{path}: {text}"))
    }

    /// `null` where there is no answer.
    pub async fn get(&self, path: &str) -> Value {
        self.call(Method::GET, path, Value::Null).await.unwrap_or_default()
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.call(Method::POST, path, body).await.unwrap()
    }

    pub async fn patch(&self, path: &str, body: Value) {
        self.call(Method::PATCH, path, body).await.unwrap();
    }

    pub async fn delete(&self, path: &str) {
        self.call(Method::DELETE, &format!("{path}?gracePeriodSeconds=0"), Value::Null).await.unwrap();
    }

    /// Hands each change of a collection to `see`, with whether it is a deletion, until it is dropped.
    pub fn watch(&self, path: &str, mut see: impl FnMut(Value, bool) + Send + 'static) -> JoinSet<()> {
        let (api, path) = (self.clone(), path.to_owned());
        JoinSet::from_iter([async move {
            // The server ends a watch that falls behind, as on a busy machine.
            let mut version = String::from("0");
            loop {
                let request =
                    api.request(Method::GET, &format!("{path}?watch=true&resourceVersion={version}"));
                let (mut reply, mut unread) = (request.send().await.unwrap(), Vec::new());
                while let Ok(Some(chunk)) = reply.chunk().await {
                    unread.extend_from_slice(&chunk);
                    while let Some(end) = memchr::memchr(b'\n', &unread) {
                        let mut event: Value = serde_json::from_slice(&unread[..end]).unwrap();
                        unread.drain(..=end);
                        assert!(event["type"] != "ERROR", "{event}");
                        let mut object = event["object"].take();
                        object["metadata"]["managedFields"] = Value::Null;
                        version = object["metadata"]["resourceVersion"].as_str().unwrap().into();
                        see(object, event["type"] == "DELETED");
                    }
                }
            }
        }])
    }

    /// A custom resource that takes any fields, and has a scale subresource.
    pub async fn define(&self, group: &str, version: &str, plural: &str, kind: &str) {
        let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size", "labelSelectorPath": ".status.selector"});
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"scale": scale}}]);
        let definition = json!({
            "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
            "spec": {"group": group, "scope": "Namespaced", "names": {"plural": plural, "kind": kind}, "versions": versions},
        });
        self.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
        until(kind, async || {
            self.get(&format!("/apis/{group}/{version}/{plural}")).await["items"].is_array()
        })
        .await;
    }

    /// Pods' figures come from a custom resource, which is served at the path of metrics-server's.
    pub async fn define_pod_metrics(&self) {
        self.define("metrics.k8s.io", "v1beta1", "pods", "PodMetrics").await;
    }

    /// Says how much CPU a pod's container `app` is using now.
    pub async fn measure(&self, pod: &Value, millicores: u32) {
        let (name, namespace) = (&pod["metadata"]["name"], pod["metadata"]["namespace"].as_str().unwrap());
        let figures = json!({
            "apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "timestamp": timestamp(), "window": "1s",
            "metadata": {"name": name, "labels": pod["metadata"]["labels"]},
            "containers": [{"name": "app", "usage": {"cpu": format!("{millicores}m"), "memory": "1Mi"}}],
        });
        let all = format!("/apis/metrics.k8s.io/v1beta1/namespaces/{namespace}/pods");
        if self
            .call(Method::PATCH, &format!("{all}/{}", name.as_str().unwrap()), figures.clone())
            .await
            .is_err()
        {
            self.post(&all, figures).await;
        }
    }

    pub async fn pods(&self) -> Vec<Value> {
        self.get(PODS).await["items"].as_array().cloned().unwrap_or_default()
    }

    pub async fn until_replicas(&self, name: &str, count: u32) {
        let path = format!("{DEPLOYMENTS}/{name}");
        until(&format!("{count} replicas of {name}"), async || {
            self.get(&path).await["spec"]["replicas"] == count
        })
        .await;
    }

    /// Makes pods ready until `room` of them are, and lets go of those that are being deleted.
    pub fn kubelet(&self, room: usize) -> JoinSet<()> {
        let (api, ready) = (
            self.clone(),
            json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}),
        );
        JoinSet::from_iter([async move {
            loop {
                let pods = api.pods().await;
                let mut running = pods.iter().filter(|pod| pod["status"]["phase"] == "Running").count();
                for pod in pods {
                    // A failure means that the pod or the server has gone, and the next round sees which.
                    let path = format!("{PODS}/{}", pod["metadata"]["name"].as_str().unwrap());
                    if !pod["metadata"]["deletionTimestamp"].is_null() {
                        drop(
                            api.call(Method::DELETE, &format!("{path}?gracePeriodSeconds=0"), Value::Null)
                                .await,
                        );
                    } else if pod["status"]["phase"] == "Pending" && running < room {
                        running += 1;
                        drop(api.call(Method::PATCH, &format!("{path}/status"), ready.clone()).await);
                    }
                }
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        }])
    }
}

/// The present, as Kubernetes writes it.
pub fn timestamp() -> String {
    chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// One of an object's conditions, or `null`.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut all = object["status"]["conditions"].as_array().into_iter().flatten();
    all.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// An object's conditions, with one of them set.
pub fn with_condition(object: &Value, kind: &str, status: &str) -> Value {
    let others =
        object["status"]["conditions"].as_array().into_iter().flatten().filter(|other| other["type"] != kind);
    others
        .cloned()
        .chain([json!({"type": kind, "status": status, "lastTransitionTime": timestamp()})])
        .collect()
}

/// A Deployment, or a StatefulSet, whose pods each ask for a core.
pub fn workload(name: &str, replicas: u32) -> Value {
    let container =
        json!({"name": "app", "image": "one", "resources": {"requests": {"cpu": "1", "memory": "100Mi"}}});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    json!({"metadata": {"name": name}, "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}})
}
