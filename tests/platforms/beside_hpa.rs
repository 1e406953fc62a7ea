//! Twin Deployments with the same load: one under the real HPA, and one under the policy that is
//! imported from it. The test stands in for the kubelets and for metrics-server.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel::core::state::Task;
use futures::future::join_all;
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::rigs::kubernetes::{
    Api, DEPLOYMENTS, HPAS, Kubernetes, PODS, condition, timestamp, with_condition, workload,
};
use crate::rigs::until_counts;
use crate::support::{Stack, until};

/// The HPA's periods are cut from 15 s, 30 s and 5 min, to keep the test short.
const CONTROLLERS: [&str; 6] = [
    "--controllers=deployment,replicaset,horizontalpodautoscaling",
    "--horizontal-pod-autoscaler-sync-period=1s",
    "--horizontal-pod-autoscaler-initial-readiness-delay=3s",
    "--horizontal-pod-autoscaler-cpu-initialization-period=6s",
    "--kube-api-qps=200",
    "--kube-api-burst=400",
];
const TWINS: [&str; 2] = ["theirs", "ours"];
/// Each pod's request and limit, in thousandths of a core. The target is half of it.
const CORE: u32 = 1000;
/// A new pod uses all its CPU for this long, and is then ready.
const STARTUP: Duration = Duration::from_secs(3);
/// By then the HPA takes a pod for one that has been ready.
const MATURE: Duration = Duration::from_secs(9);

#[derive(Default)]
struct Weather {
    /// On each twin, in thousandths of a core.
    load: u32,
    /// The UIDs of the pods that fail their probes. They keep the connections that they have.
    failing: Vec<Value>,
    born: HashMap<Value, Instant>,
}

/// Readies and measures the pods of one twin.
async fn run_pods(api: &Api, twin: &str, weather: &Mutex<Weather>) {
    let pods = pods_of(api, twin).await;
    let (ages, load, failing) = {
        let mut weather = weather.lock();
        let mut age = |pod: &Value| {
            weather.born.entry(pod["metadata"]["uid"].clone()).or_insert_with(Instant::now).elapsed()
        };
        (pods.iter().map(&mut age).collect::<Vec<_>>(), weather.load, weather.failing.clone())
    };
    let serving = ages.iter().filter(|age| **age >= STARTUP).count().max(1) as u32;
    let updates = pods.iter().zip(ages).map(async |(pod, age)| {
        let is_warm = age >= STARTUP;
        let ready = if is_warm && !failing.contains(&pod["metadata"]["uid"]) { "True" } else { "False" };
        if condition(pod, "Ready")["status"] != ready {
            let started = pod["status"]["startTime"].as_str().map_or_else(timestamp, String::from);
            let status = json!({"phase": "Running", "startTime": started, "conditions": with_condition(pod, "Ready", ready)});
            let path = format!("{PODS}/{}/status", pod["metadata"]["name"].as_str().unwrap());
            // It may have been deleted just now.
            drop(api.call(Method::PATCH, &path, json!({"status": status})).await);
        }
        api.measure(pod, if is_warm { CORE.min(load / serving) } else { CORE }).await;
    });
    join_all(updates).await;
}

async fn pods_of(api: &Api, twin: &str) -> Vec<Value> {
    api.get(&format!("{PODS}?labelSelector=app%3D{twin}")).await["items"].as_array().unwrap().clone()
}

fn hpa(twin: &str) -> Value {
    let cpu = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": twin});
    json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": twin, "namespace": "default"},
        "spec": {
            "scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 30, "metrics": [cpu],
            // So that a wrong scale-in shows within the test.
            "behavior": {"scaleDown": {"stabilizationWindowSeconds": 5}},
        },
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn an_imported_policy_is_no_worse_than_its_hpa_in_a_rollout_or_in_overload() {
    let stack = Stack::start().await;
    let (_serve, cluster) = (stack.serve(&[]).await, Kubernetes::with(stack.folder(), &CONTROLLERS).await);
    let (api, weather) =
        (&cluster.api, Arc::new(Mutex::new(Weather { load: 3 * CORE, ..Weather::default() })));
    api.define_pod_metrics().await;
    let mut kubelets = JoinSet::new();
    for twin in TWINS {
        let mut deployment = workload(twin, 6);
        deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = json!({"cpu": "1"});
        deployment["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 0}});
        api.post(DEPLOYMENTS, deployment).await;
        let (api, weather) = (api.clone(), weather.clone());
        kubelets.spawn(async move {
            loop {
                run_pods(&api, twin, &weather).await;
                tokio::time::sleep(Duration::from_millis(700)).await;
            }
        });
    }
    let counts = Arc::new(Mutex::new(HashMap::<Value, Vec<u64>>::new()));
    let seen = counts.clone();
    let _watch = api.watch(DEPLOYMENTS, move |twin, _| {
        seen.lock()
            .entry(twin["metadata"]["name"].clone())
            .or_default()
            .extend(twin["spec"]["replicas"].as_u64());
    });
    let take_counts = || TWINS.map(|twin| counts.lock().remove(&json!(twin)).unwrap_or_default());
    let until_settled = async |release: Value| {
        for twin in TWINS {
            let is_settled = |pod: &Value| {
                let age = weather.lock().born.get(&pod["metadata"]["uid"]).map(Instant::elapsed);
                pod["metadata"]["annotations"]["release"] == release && age > Some(MATURE)
            };
            until("its pods to settle", async || {
                let pods = pods_of(api, twin).await;
                !pods.is_empty() && pods.iter().all(is_settled)
            })
            .await;
        }
    };

    let [file, settings] =
        ["hpa.json", "settings.yaml"].map(|name| stack.folder().join(name).display().to_string());
    std::fs::write(&file, hpa("ours").to_string()).unwrap();
    let imported = stack.run(&["import", &file, "--service", "ours", "--settings", &settings]).ok();
    let mut policy = evenkeel::files::Documents::parse("-".as_ref(), imported).unwrap().values.remove(0);
    let mut settings =
        evenkeel::files::Documents::read(settings.as_ref()).unwrap().values.remove(0)["kubernetes"].take();
    (policy["mode"], settings["every"]) = (json!("active"), json!("1s"));
    let account = cluster.admit_connector(&["watch", "scale"]).await;
    let mut connector = crate::rigs::connect(&stack, "kubernetes", settings, &account).await;
    until_settled(Value::Null).await;
    api.post(HPAS, hpa("theirs")).await;
    stack.publish("policy.ours", policy).await;
    until_counts(&stack, "ours", "running = 6").await;
    until("the HPA to measure", async || {
        condition(&api.get(&format!("{HPAS}/theirs")).await, "ScalingActive")["status"] == "True"
    })
    .await;

    for twin in TWINS {
        let template = json!({"metadata": {"annotations": {"release": "two"}}});
        api.patch(&format!("{DEPLOYMENTS}/{twin}"), json!({"spec": {"template": template}})).await;
    }
    until_settled(json!("two")).await;
    let [theirs, ours] = take_counts();
    assert!(ours.iter().max() <= theirs.iter().max(), "start-up CPU: {ours:?} beside {theirs:?}");
    assert!(ours.iter().min() >= theirs.iter().min(), "start-up CPU: {ours:?} beside {theirs:?}");

    // Unlike the HPA's periods, the time in which evenkeel takes a failed probe for a crash cannot be cut.
    tokio::time::sleep(Task::SETTLING.into()).await;

    // Two pods in three fail their probes under twice the load, while the connector is away.
    connector.kill().unwrap();
    for twin in TWINS {
        let pods = pods_of(api, twin).await;
        weather.lock().failing.extend(pods.iter().take(4).map(|pod| pod["metadata"]["uid"].clone()));
    }
    weather.lock().load = 6 * CORE;
    until("the probes to fail", async || {
        pods_of(api, "ours").await.iter().filter(|pod| condition(pod, "Ready")["status"] == "False").count()
            >= 4
    })
    .await;
    connector.start().unwrap();
    for twin in TWINS {
        let path = format!("{DEPLOYMENTS}/{twin}");
        // Twelve carry the load at the target, and eleven within the HPA's tolerance.
        until(&format!("{twin} to grow"), async || {
            api.get(&path).await["spec"]["replicas"].as_u64() >= Some(11)
        })
        .await;
    }
    until_settled(json!("two")).await;
    let [theirs, ours] = take_counts();
    assert!(ours.iter().all(|count| (6..30).contains(count)), "overload: {ours:?} beside {theirs:?}");
    assert!(ours.last() >= Some(&11), "overload: {ours:?} beside {theirs:?}");
}
