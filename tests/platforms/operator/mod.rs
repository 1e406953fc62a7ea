//! Shadows and policy resources on a real Kubernetes, beside its HPA controller. The stories share one
//! control plane. Each has a namespace, an account and a connector of its own.

mod handover;
mod policies;
mod shadows;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use evenkeel::dev::Server;
use evenkeel::files::Documents;
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::rigs::kubernetes::{Api, Kubernetes, condition, timestamp, workload};
use crate::rigs::write;
use crate::support::{Stack, eventually, get, until, until_ok};

const CONTROLLERS: [&str; 6] = [
    "--controllers=deployment,replicaset,horizontalpodautoscaling",
    "--horizontal-pod-autoscaler-sync-period=1s",
    "--horizontal-pod-autoscaler-initial-readiness-delay=0s",
    "--horizontal-pod-autoscaler-cpu-initialization-period=0s",
    "--kube-api-qps=200",
    "--kube-api-burst=400",
];
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// The rules that the manual lists for each thing that the connector may do.
fn rules(role: &str) -> Value {
    let rule = |group: &str, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let (follow, scales) = (&["list", "watch"], &["deployments/scale", "statefulsets/scale"]);
    match role {
        "shadow" => json!([
            rule("", &["pods"], follow),
            rule("apps", &["deployments", "statefulsets"], follow),
            rule("apps", scales, &["get"]),
            rule("autoscaling", &["horizontalpodautoscalers"], follow),
            rule("keda.sh", &["scaledobjects"], follow),
            rule("keda.sh", &["triggerauthentications"], &["get"]),
            rule("metrics.k8s.io", &["pods"], &["list"]),
        ]),
        "resources" => json!([
            rule("evenkeel.io", &["scalingpolicies", "nodepoolpolicies"], follow),
            rule("evenkeel.io", &["scalingpolicies/status", "nodepoolpolicies/status"], &["patch"]),
            rule("", &["events"], &["create"]),
        ]),
        "active" => json!([
            rule("apps", scales, &["patch"]),
            rule("", &["pods"], &["patch"]),
            rule("autoscaling", &["horizontalpodautoscalers"], &["patch"]),
            rule("keda.sh", &["scaledobjects"], &["patch"]),
        ]),
        "secrets" => json!([rule("", &["secrets", "configmaps"], &["get"])]),
        "pools" => {
            let file = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/kubernetes/rbac-pools.yaml");
            Documents::read(file.as_ref()).unwrap().values[0]["rules"].take()
        }
        other => panic!("there is no role {other}"),
    }
}

struct Rig {
    cluster: Kubernetes,
    stack: Stack,
}

/// One story's part of the rig. Its evenkeel cluster has the name of its namespace.
struct Scene<'a> {
    rig: &'a Rig,
    api: &'a Api,
    name: &'static str,
    serve: Server,
    /// Thousandths of a core, by workload. The pods of any other are not measured.
    cpu: Arc<Mutex<HashMap<String, u32>>>,
    /// What [`Self::load_url`] answers.
    load: Arc<Mutex<u32>>,
    /// `host:port` of a server that takes the token `open`.
    address: String,
    _tasks: JoinSet<()>,
}

impl<'a> Scene<'a> {
    async fn new(rig: &'a Rig, name: &'static str) -> Self {
        let api = &rig.cluster.api;
        api.post("/api/v1/namespaces", json!({"metadata": {"name": name}})).await;
        let (cpu, load, mut tasks) = (Arc::default(), Arc::new(Mutex::new(0)), JoinSet::new());
        tasks.spawn(run_pods(api.clone(), name, Arc::clone(&cpu)));
        let shown = load.clone();
        let page = async move |headers: axum::http::HeaderMap| {
            let is_let_in = headers.get("authorization").is_some_and(|token| token == "Bearer open");
            is_let_in
                .then(|| json!({"load": *shown.lock()}).to_string())
                .ok_or(axum::http::StatusCode::FORBIDDEN)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let router = axum::Router::new().route("/", axum::routing::get(page));
        tasks.spawn(async { axum::serve(listener, router).await.unwrap() });
        let serve = rig.stack.serve(&["--cluster", name]).await;
        let scene = Self { rig, api, name, serve, cpu, load, address, _tasks: tasks };
        api.post(&scene.path("serviceaccounts"), json!({"metadata": {"name": "connector"}})).await;
        api.post(
            &scene.path("secrets"),
            json!({"metadata": {"name": "login"}, "stringData": {"token": "open\n"}}),
        )
        .await;
        scene
    }

    /// From such as `deployments` or `scalingpolicies/web`.
    fn path(&self, object: &str) -> String {
        let root = match object.split(['/', '?']).next().unwrap() {
            "deployments" => "apis/apps/v1",
            "horizontalpodautoscalers" => "apis/autoscaling/v2",
            "scaledobjects" | "triggerauthentications" => "apis/keda.sh/v1alpha1",
            "scalingpolicies" => "apis/evenkeel.io/v1alpha1",
            _ => "api/v1",
        };
        format!("/{root}/namespaces/{}/{object}", self.name)
    }

    async fn get(&self, object: &str) -> Value {
        self.api.get(&self.path(object)).await
    }

    async fn create(&self, plural: &str, object: Value) -> Value {
        self.api.post(&self.path(&format!("{plural}?fieldValidation=Strict")), object).await
    }

    async fn patch(&self, object: &str, patch: Value) {
        self.api.patch(&self.path(object), patch).await;
    }

    async fn delete(&self, object: &str) {
        self.api.delete(&self.path(object)).await;
    }

    async fn grant(&self, role: &str) {
        let binding = json!({
            "metadata": {"name": format!("{}-{role}", self.name)},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": "connector", "namespace": self.name}],
        });
        self.api.post(&format!("{RBAC}/clusterrolebindings"), binding).await;
    }

    /// Replaces the connector's settings as the kubelet does a ConfigMap: by way of a link.
    fn configure(&self, mut settings: Value) -> String {
        settings.as_object_mut().unwrap().entry("namespaces").or_insert(json!([self.name]));
        settings["every"] = json!("1s");
        let folder = self.rig.stack.folder();
        let file = write(folder, &uuid::Uuid::new_v4().to_string(), json!({"kubernetes": settings}));
        let [new, link] = ["new", "yaml"].map(|ending| folder.join(format!("{}.{ending}", self.name)));
        std::os::unix::fs::symlink(file, &new).unwrap();
        std::fs::rename(new, &link).unwrap();
        link.display().to_string()
    }

    async fn connect(&self, roles: &[&str], settings: Value) -> Server {
        for role in roles {
            self.grant(role).await;
        }
        let account = self.rig.cluster.account(self.name, "connector").await;
        let args = ["connect", "kubernetes", "--cluster", self.name, "--settings", &self.configure(settings)];
        let connector = self
            .rig
            .stack
            .spawn(self.rig.stack.evenkeel().args(args).envs(account).env_remove("DATABASE_URL"));
        until_ok(&connector, "/readyz").await;
        connector
    }

    fn load_url(&self) -> String {
        format!("http://{}/", self.address)
    }

    /// A ScaledObject that wants a pod for each 10 of the load.
    async fn create_scaled_object(&self, name: &str) -> Value {
        let token = json!([{"parameter": "token", "name": "login", "key": "token"}]);
        self.create("triggerauthentications", json!({
            "apiVersion": "keda.sh/v1alpha1", "kind": "TriggerAuthentication", "metadata": {"name": name}, "spec": {"secretTargetRef": token},
        })).await;
        let metadata = json!({"url": self.load_url(), "valueLocation": "load", "targetValue": "10", "authMode": "bearer"});
        let trigger =
            json!({"type": "metrics-api", "metadata": metadata, "authenticationRef": {"name": name}});
        self.create("scaledobjects", json!({
            "apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": name},
            "spec": {"scaleTargetRef": {"name": name}, "minReplicaCount": 1, "pollingInterval": 1, "triggers": [trigger]},
        })).await
    }

    /// A Deployment of two pods, and an HPA that wants one for each half core.
    async fn create_autoscaled(&self, name: &str) -> Value {
        self.create("deployments", workload(name, 2)).await;
        let cpu = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}});
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        self.create("horizontalpodautoscalers", json!({
            "metadata": {"name": name},
            "spec": {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 9, "metrics": [cpu], "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}}},
        })).await
    }

    /// What `import --resources` makes of some objects.
    fn import(&self, objects: Value) -> Value {
        let file = write(self.rig.stack.folder(), &format!("{}.json", self.name), objects);
        documents(self.rig.stack.run(&["import", "--resources", &file]).ok()).remove(0)
    }

    async fn until_replicas(&self, name: &str, count: u32) {
        let what = format!("{count} replicas of {}/{name}", self.name);
        until(&what, async || self.get(&format!("deployments/{name}")).await["spec"]["replicas"] == count)
            .await;
    }

    /// The policy, once its present generation has this reason for being ready or not.
    async fn until_reason(&self, name: &str, reason: &str) -> Value {
        let mut last = Value::Null;
        eventually(&format!("{}/{name} to be {reason}", self.name), async || {
            let policy = self.get(&format!("scalingpolicies/{name}")).await;
            if std::mem::replace(&mut last, policy["status"]["reason"].clone()) != last {
                eprintln!("{}/{name}: {last} {}", self.name, policy["status"]["explanation"]);
            }
            let is_current = policy["status"]["observedGeneration"] == policy["metadata"]["generation"];
            (is_current && condition(&policy, "Ready")["reason"] == reason).then_some(policy)
        })
        .await
    }

    /// Waits until a workload's row of `settings` meets a condition. With no row, its columns are NULL.
    async fn until_policy(&self, workload: &str, condition: &str) {
        let which = format!("cluster = '{0}' AND target = '{0}/{workload}'", self.name);
        self.rig
            .stack
            .until_sql(&format!(
                "SELECT {condition} FROM (SELECT) one LEFT JOIN evenkeel.settings ON {which}"
            ))
            .await;
    }

    async fn until_event(&self, workload: &str, reason: &str) -> Value {
        let uid = self.get(&format!("deployments/{workload}")).await["metadata"]["uid"].take();
        let which =
            format!("events?fieldSelector=involvedObject.uid%3D{},reason%3D{reason}", uid.as_str().unwrap());
        eventually(&which, async || self.get(&which).await["items"].get(0).cloned()).await
    }
}

fn documents(text: String) -> Vec<Value> {
    Documents::parse("-".as_ref(), text).unwrap().values
}

async fn until_trouble(connector: &Server, words: &str) {
    let url = format!("{}/readyz", connector.url());
    until(words, async || {
        get(&url).await.is_some_and(|(status, text)| status == 200 && text.contains(words))
    })
    .await;
}

/// Stands in for the kubelets and metrics-server. A workload's CPU is shared among its pods.
async fn run_pods(api: Api, namespace: &str, cpu: Arc<Mutex<HashMap<String, u32>>>) {
    let all = format!("/api/v1/namespaces/{namespace}/pods");
    loop {
        let pods = api.get(&all).await["items"].as_array().cloned().unwrap_or_default();
        for pod in &pods {
            if pod["status"]["phase"] == "Pending" {
                let ready = json!([{"type": "Ready", "status": "True", "lastTransitionTime": timestamp()}]);
                let status =
                    json!({"status": {"phase": "Running", "startTime": timestamp(), "conditions": ready}});
                // It may have been deleted just now.
                drop(
                    api.call(
                        Method::PATCH,
                        &format!("{all}/{}/status", pod["metadata"]["name"].as_str().unwrap()),
                        status,
                    )
                    .await,
                );
            }
            let app = &pod["metadata"]["labels"]["app"];
            let sharing =
                pods.iter().filter(|other| other["metadata"]["labels"]["app"] == *app).count() as u32;
            let total = cpu.lock().get(app.as_str().unwrap()).copied();
            if let Some(total) = total {
                // Never as if one pod were alone, which would make an HPA scale out in passing.
                api.measure(pod, total / sharing.max(2)).await;
            }
        }
        tokio::time::sleep(Duration::from_millis(700)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn autoscalers_are_shadowed_and_resources_take_over_from_them() {
    let stack = Stack::start().await;
    let rig = Rig { cluster: Kubernetes::with(stack.folder(), &CONTROLLERS).await, stack };
    let api = &rig.cluster.api;
    api.define_pod_metrics().await;
    for definition in documents(rig.stack.run(&["schema", "crds"]).ok()) {
        api.post(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions?fieldValidation=Strict",
            definition,
        )
        .await;
    }
    for role in ["shadow", "resources", "active", "secrets", "pools"] {
        api.post(&format!("{RBAC}/clusterroles"), json!({"metadata": {"name": role}, "rules": rules(role)}))
            .await;
    }
    tokio::join!(
        Box::pin(shadows::every_autoscaler_is_followed(&rig)),
        Box::pin(policies::a_new_service_needs_only_its_resource(&rig)),
        Box::pin(handover::an_hpa_is_parked_and_restored(&rig)),
        Box::pin(handover::a_scaled_object_is_paused_while_evenkeel_can_scale(&rig)),
    );
    policies::a_pool_has_its_policy_in_a_resource_and_its_nodes_in_the_settings(&rig).await;
}
