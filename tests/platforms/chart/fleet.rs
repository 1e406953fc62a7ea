//! The guide's steps, on a cluster with 200 HPAs. The test stands in for the kubelets and for metrics-server.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::release::{Admin, namespace};
use super::take_holder;
use crate::rigs::kubernetes::{Api, DEPLOYMENTS, HPAS, Kubernetes, PODS, condition, workload};
use crate::support::{Stack, run, until, until_ok};

const FLEET: usize = 200;
/// Each has workloads of the same names.
const TEAMS: [&str; 4] = ["default", "shop", "blog", "search"];
const CONTROLLERS: [&str; 4] = [
    "--controllers=deployment,replicaset,horizontalpodautoscaling,garbagecollector",
    "--horizontal-pod-autoscaler-sync-period=3s",
    "--kube-api-qps=500",
    "--kube-api-burst=1000",
];
/// The one that has pods, and goes active.
const NAME: &str = "app-0";
const POLICY: &str = "/apis/evenkeel.io/v1alpha1/namespaces/default/scalingpolicies/app-0";
/// What a pod should use, in thousandths of a core.
const PER_POD: u32 = 500;

fn hpa(name: &str) -> Value {
    let cpu = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    json!({"metadata": {"name": name}, "spec": {"scaleTargetRef": target, "maxReplicas": 30, "metrics": [cpu]}})
}

fn policy(mode: &str) -> Value {
    let checks = json!([{"total": {"metric": "cpu", "per_task": PER_POD}}]);
    json!({
        "apiVersion": "evenkeel.io/v1alpha1", "kind": "ScalingPolicy", "metadata": {"name": NAME, "namespace": "default"},
        "spec": {"workload": {"name": NAME}, "mode": mode, "max": 30, "checks": checks},
    })
}

/// Has the pods share a load that would fill `load` of them. They have long been ready, so both autoscalers believe them.
async fn run_pods(api: Api, load: Arc<AtomicU32>) {
    let long_ago = "2020-01-01T00:00:00Z";
    let ready = json!([{"type": "Ready", "status": "True", "lastTransitionTime": long_ago}]);
    let status = json!({"status": {"phase": "Running", "startTime": long_ago, "conditions": ready}});
    loop {
        let pods = api.pods().await;
        for pod in &pods {
            if pod["status"]["phase"] == "Pending" {
                let path = format!("{PODS}/{}/status", pod["metadata"]["name"].as_str().unwrap());
                drop(api.call(Method::PATCH, &path, status.clone()).await);
            }
            api.measure(pod, load.load(Ordering::Relaxed) * PER_POD / pods.len() as u32).await;
        }
        tokio::time::sleep(Duration::from_millis(700)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_install_shadows_a_fleet_and_one_apply_takes_a_workload_over_or_gives_it_back() {
    let stack = Stack::start().await;
    let (cluster, admin) = (Kubernetes::with(stack.folder(), &CONTROLLERS).await, Admin::new(stack.folder()));
    let (api, load) = (&cluster.api, Arc::new(AtomicU32::new(2)));
    api.define_pod_metrics().await;
    admin.apply(TEAMS[1..].iter().copied().map(namespace));
    for number in 0..FLEET {
        let (team, name) = (TEAMS[number % TEAMS.len()], format!("app-{}", number / TEAMS.len()));
        api.post(&DEPLOYMENTS.replace("default", team), workload(&name, if number == 0 { 2 } else { 0 }))
            .await;
        api.post(&HPAS.replace("default", team), hpa(&name)).await;
    }
    let _kubelet = JoinSet::from_iter([run_pods(api.clone(), load.clone())]);

    let mut values = admin.use_servers_of(&stack);
    values["connector"] = json!({"settings": {"kubernetes": {"every": "1s"}}});
    admin.install(values).ok();
    let (serves, mut connectors) =
        (admin.start(&stack, "evenkeel-serve"), admin.start(&stack, "evenkeel-connector"));
    for replica in serves.iter().chain(&connectors) {
        until_ok(replica, "/readyz").await;
    }
    let shadowed =
        "SELECT count(*) FROM evenkeel.targets WHERE policy ->> 'mode' = 'shadow' AND desired IS NOT NULL";
    stack.until_sql(&format!("SELECT ({shadowed}) = {FLEET}")).await;
    assert_eq!(stack.run(&["compare", "--json"]).json()["targets"].as_array().unwrap().len(), FLEET);
    for words in ["patch deployments --subresource=scale", "patch horizontalpodautoscalers", "get secrets"] {
        assert!(!admin.connector_may(words), "{words}");
    }

    let until_carried = async |pods: u32| {
        load.store(pods, Ordering::Relaxed);
        until(&format!("{pods} pods"), async || api.pods().await.len() >= pods as usize).await;
    };
    let until_scaled_by = async |who: &str| {
        until(who, async || api.get(POLICY).await["status"]["scaledBy"] == who).await;
    };
    let applied =
        async || stack.scalar::<i64>("SELECT count(*) FROM evenkeel.commands WHERE status = 'applied'").await;
    let (the_hpa, original) = ("HorizontalPodAutoscaler app-0", api.get(&format!("{HPAS}/{NAME}")).await);
    let scalers = Arc::new(Mutex::new(Vec::new()));
    let seen = scalers.clone();
    let _watch = api.watch(POLICY.rsplit_once('/').unwrap().0, move |policy, _| {
        seen.lock().extend(policy["status"]["scaledBy"].as_str().map(String::from));
    });

    // Without the role, the HPA stays in charge.
    admin.apply([policy("active")]);
    until("the policy to say what it lacks", async || {
        condition(&api.get(POLICY).await, "Ready")["status"] == "False"
    })
    .await;
    until_carried(3).await;
    until_scaled_by(the_hpa).await;
    assert_eq!(applied().await, 0);

    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "evenkeel-scale", "namespace": "default"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "evenkeel-scale"},
        "subjects": [{"kind": "ServiceAccount", "name": "evenkeel-connector", "namespace": "evenkeel"}],
    });
    admin.apply([binding, policy("active")]);
    until_scaled_by("evenkeel").await;
    assert_ne!(api.get(&format!("{HPAS}/{NAME}")).await["spec"], original["spec"], "the HPA is parked");
    until_carried(5).await;
    until("evenkeel's command", async || applied().await > 0).await;
    let before = applied().await;

    take_holder(&mut connectors).await.stop().unwrap();
    until_carried(9).await;
    until("the second replica's command", async || applied().await > before).await;
    assert!(stack.run(&["rename", "default/app-0", "other", "--yes"]).fails(2).contains("Kubernetes object"));
    let listed = admin.kubectl("get scalingpolicies").ok();
    assert!(listed.contains(NAME) && listed.contains("evenkeel"), "{listed}");

    admin.apply([policy("shadow")]);
    until_scaled_by(the_hpa).await;
    assert_eq!(api.get(&format!("{HPAS}/{NAME}")).await["spec"], original["spec"]);
    let ours = applied().await;
    until_carried(16).await;
    assert_eq!(applied().await, ours);
    let mut scalers = scalers.lock().clone();
    scalers.dedup();
    assert_eq!(scalers, [the_hpa, "evenkeel", the_hpa]);
    assert_eq!(stack.scalar::<i64>(shadowed).await, FLEET as i64);

    admin.apply([policy("active")]);
    until_scaled_by("evenkeel").await;
    admin.kubectl("delete hpa app-1").ok();
    let mut alone = policy("active");
    (alone["metadata"]["name"], alone["spec"]["workload"]["name"]) = (json!("app-1"), json!("app-1"));
    admin.apply([alone]);
    let scaled_by = "get scalingpolicy app-1 -o jsonpath={.status.scaledBy}";
    until("a workload with no HPA", async || admin.kubectl(scaled_by).stdout == "evenkeel").await;
    let run_hook = |mut hook| {
        assert!(run(&mut hook).fails(1).contains("only evenkeel scales default/app-1:"));
        admin.kubectl("delete scalingpolicy app-1").ok();
        run(&mut hook).ok();
    };
    admin.uninstall(run_hook).await;
    assert_eq!(
        api.get(&format!("{HPAS}/{NAME}")).await["spec"],
        original["spec"],
        "uninstalling restores it"
    );
}
