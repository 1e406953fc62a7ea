//! Workloads on a real Kubernetes, under the shipped roles.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::rigs::kubernetes::{DEPLOYMENTS, HPAS, Kubernetes, PODS, workload};
use crate::rigs::prometheus::Prometheus;
use crate::rigs::{connect, path, until_counts, until_failure, until_report};
use crate::support::{Stack, get, until};

/// Scales in as soon as it may, so that a wrong reading would show as a command.
pub fn eager_policy() -> Value {
    let pace = json!({"debounce": "0s", "cooldown": "0s"});
    json!({"max": 50, "checks": [{"total": {"metric": "load", "per_task": 10}}], "up": pace, "down": pace, "timeout": "5s"})
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deployment_follows_prometheus_through_a_rollout_and_restarts() {
    let mut stack = Stack::start().await;
    let (_serve, prometheus) = (stack.serve(&[]).await, Prometheus::start(&stack).await);
    let mut cluster = Kubernetes::start(&stack).await;
    let (api, web) = (cluster.api.clone(), format!("{DEPLOYMENTS}/web"));
    let _kubelet = api.kubelet(usize::MAX);
    api.post(DEPLOYMENTS, workload("web", 2)).await;
    let account = cluster.admit_connector(&["watch", "scale"]).await;
    let mut connector =
        connect(&stack, "kubernetes", json!({"targets": {"web": {"metrics": []}}}), &account).await;
    let _feed = prometheus.feed(&stack, "web").await;
    stack.publish("policy.web", eager_policy()).await;

    prometheus.show("load 60");
    until_counts(&stack, "web", "desired = 6 AND running = 6").await;
    api.patch(&web, json!({"spec": {"template": {"metadata": {"annotations": {"release": "two"}}}}})).await;
    until("the rollout to end", async || {
        let pods = api.pods().await;
        pods.len() == 6 && pods.iter().all(|pod| pod["metadata"]["annotations"]["release"] == "two")
    })
    .await;
    until_counts(&stack, "web", "running = 6 AND pending + starting + stopping = 0").await;
    assert_eq!(
        stack
            .scalar::<i64>(
                "SELECT count(DISTINCT data ->> 'version') FROM evenkeel.events WHERE kind = 'task'"
            )
            .await,
        2
    );

    // Kubernetes would take the newest pods, which are the ones that are busy here.
    let mut pods = api.pods().await;
    pods.sort_by_key(|pod| pod["metadata"]["creationTimestamp"].to_string());
    let busy = [&pods[0], &pods[4], &pods[5]].map(|pod| pod["metadata"].clone());
    for pod in &busy {
        let task = format!("{}/{}", pod["name"].as_str().unwrap(), pod["uid"].as_str().unwrap());
        stack.publish("task.web", json!({"task": task, "busy": true})).await;
    }
    prometheus.show("load 30");
    until_counts(&stack, "web", "desired = 3 AND running = 3").await;
    let left = api.pods().await;
    assert!(busy.iter().all(|busy| left.iter().any(|pod| pod["metadata"]["uid"] == busy["uid"])));
    assert_eq!(path(&stack, "web").await, [6, 3]);

    connector.kill().unwrap();
    prometheus.show("load 50");
    until_counts(&stack, "web", "desired = 5").await;
    connector.start().unwrap();
    until_counts(&stack, "web", "running = 5").await;

    cluster.apiserver.kill().unwrap();
    prometheus.show("load 70");
    until_failure(&stack, "web", "").await;
    let readyz = format!("{}/readyz", connector.url());
    until("/readyz to say so", async || get(&readyz).await.is_some_and(|(status, _)| status == 503)).await;
    cluster.apiserver.start().unwrap();
    until_counts(&stack, "web", "desired = 7 AND running = 7").await;

    stack.nats.stop().unwrap();
    prometheus.show("load 40");
    api.patch(&web, json!({"spec": {"replicas": 9}})).await;
    stack.nats.start().unwrap();
    api.until_replicas("web", 4).await;
    until_counts(&stack, "web", "desired = 4 AND running = 4 AND pending + starting + stopping = 0").await;
    until("/readyz to recover", async || get(&readyz).await.is_some_and(|(status, _)| status == 200)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_imported_hpa_is_shadowed_and_never_fought() {
    let stack = Stack::start().await;
    let (_serve, cluster) = (stack.serve(&[]).await, Kubernetes::start(&stack).await);
    let (api, _kubelet) = (&cluster.api, cluster.api.kubelet(usize::MAX));
    api.post(DEPLOYMENTS, workload("web", 2)).await;
    let cpu = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}});
    let spec = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 9, "metrics": [cpu]});
    let [hpa, settings] =
        ["hpa.json", "settings.yaml"].map(|name| stack.folder().join(name).display().to_string());
    std::fs::write(
        &hpa,
        api.post(HPAS, json!({"metadata": {"name": "old"}, "spec": spec})).await.to_string(),
    )
    .unwrap();
    let policy = stack.run(&["import", &hpa, "--service", "web", "--settings", &settings]).ok();
    let mut policy = evenkeel::files::Documents::parse("-".as_ref(), policy).unwrap().values.remove(0);

    api.define_pod_metrics().await;
    until("two ready pods", async || {
        api.get(&format!("{DEPLOYMENTS}/web")).await["status"]["readyReplicas"] == 2
    })
    .await;
    let (metrics_server, pods) = (api.clone(), api.pods().await);
    let _measuring = JoinSet::from_iter([async move {
        loop {
            join_all(pods.iter().map(|pod| metrics_server.measure(pod, 900))).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }]);
    let account = cluster.admit_connector(&["watch", "scale"]).await;
    let _connector =
        stack.spawn(stack.evenkeel().args(["connect", "kubernetes", "--settings", &settings]).envs(account));
    stack.publish("policy.web", &policy).await;
    stack.until_sql("SELECT bool_or(actual = 2 AND shadow = 4) FROM evenkeel.shadow_comparison").await;

    policy["mode"] = json!("active");
    stack.publish("policy.web", &policy).await;
    until_failure(&stack, "web", "HorizontalPodAutoscaler default/old").await;
    assert_eq!(api.get(&format!("{DEPLOYMENTS}/web")).await["spec"]["replicas"], 2);
    api.delete(&format!("{HPAS}/old")).await;
    api.until_replicas("web", 4).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn any_workload_can_be_scaled_but_only_once_it_is_opted_in() {
    const SETS: &str = "/apis/apps/v1/namespaces/default/statefulsets";
    const HERDS: &str = "/apis/farm.example/v1/namespaces/default/herds";
    let stack = Stack::start().await;
    let (_serve, cluster) = (stack.serve(&[]).await, Kubernetes::start(&stack).await);
    let (api, _kubelet) = (&cluster.api, cluster.api.kubelet(usize::MAX));
    api.define("farm.example", "v1", "herds", "Herd").await;
    let herd = json!({"apiVersion": "farm.example/v1", "kind": "Herd", "metadata": {"name": "goats"}, "spec": {"size": 0}, "status": {"selector": "app=stray"}});
    api.post(HERDS, herd).await;
    api.post(DEPLOYMENTS, workload("stray", 1)).await;
    api.post(SETS, workload("db", 1)).await;
    let targets = json!({"goats": {"kind": "Herd", "api_version": "farm.example/v1"}});
    let admin = [("KUBECONFIG", stack.folder().join("admin.kubeconfig").display().to_string())];
    let _connector =
        connect(&stack, "kubernetes", json!({"targets": targets, "annotated": true, "metrics": []}), &admin)
            .await;

    // The command for `db` is the earlier one, so the connector has passed it over by the time that `goats` has grown.
    stack.publish("scaling.db", json!({"status": "observed", "count": 1})).await;
    stack.publish("policy.db", json!({"min": 3, "max": 3})).await;
    until_counts(&stack, "db", "desired = 3").await;
    stack.publish("policy.goats", json!({"min": 5, "max": 5})).await;
    until("five goats", async || api.get(&format!("{HERDS}/goats")).await["spec"]["size"] == 5).await;
    until_counts(&stack, "goats", "running = 1").await;
    assert_eq!(api.get(&format!("{SETS}/db")).await["spec"]["replicas"], 1);

    api.patch(&format!("{SETS}/db"), json!({"metadata": {"annotations": {"evenkeel/target": "db"}}})).await;
    until_counts(&stack, "db", "desired = 3 AND running = 3").await;
    assert_eq!(path(&stack, "db").await, [3]);
}

/// An HTTP proxy that only makes tunnels, and counts them.
async fn tunnelling_proxy(tunnels: Arc<AtomicUsize>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tunnels.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(async move {
                let (mut client, mut head) = (BufReader::new(client), String::new());
                while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
                let mut server = TcpStream::connect(head.split(' ').nth(1).unwrap_or_default()).await?;
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    url
}

#[tokio::test(flavor = "multi_thread")]
async fn an_annotated_workload_keeps_its_name_and_its_users_choices_until_it_is_deleted() {
    const DEV: &str = "/apis/apps/v1/namespaces/dev/deployments";
    const COST: &str = "controller.kubernetes.io/pod-deletion-cost";
    let stack = Stack::start().await;
    let (_serve, cluster) = (stack.serve(&[]).await, Kubernetes::start_self_signed(&stack).await);
    let (api, _kubelet) = (&cluster.api, cluster.api.kubelet(usize::MAX));
    api.define_pod_metrics().await;
    api.post("/api/v1/namespaces", json!({"metadata": {"name": "dev"}})).await;
    api.post(DEV, workload("web", 0)).await;
    let (mut web, opt_in) = (workload("web", 3), json!({"annotations": {"evenkeel/target": "web"}}));
    web["metadata"]["annotations"] = opt_in["annotations"].clone();
    web["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({});
    web["spec"]["template"]["spec"]["resources"] =
        json!({"requests": {"cpu": "500m"}, "limits": {"cpu": "1"}});
    api.post(DEPLOYMENTS, web).await;
    let check = json!({"average": {"metric": "cpu_utilization", "target": 50}});
    let policy = |min: u32, max: u32| json!({"min": min, "max": max, "checks": [check]});
    stack.publish("policy.web", policy(3, 3)).await;
    until_counts(&stack, "web", "true").await;

    // It reaches the server through the kubeconfig's proxy, and `HTTPS_PROXY` is none of its concern.
    let ([account], tunnels) = (cluster.admit_connector(&["watch", "scale"]).await, Arc::default());
    let mut kubeconfig: Value = serde_json::from_str(&std::fs::read_to_string(&account.1).unwrap()).unwrap();
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = json!(tunnelling_proxy(Arc::clone(&tunnels)).await);
    std::fs::write(&account.1, kubeconfig.to_string()).unwrap();
    let variables = [account, ("HTTPS_PROXY", tunnelling_proxy(Arc::default()).await)];
    let mut connector =
        connect(&stack, "kubernetes", json!({"annotated": true, "every": "500ms"}), &variables).await;
    assert!(tunnels.load(Ordering::Relaxed) > 0);

    until_counts(&stack, "web", "running = 3").await;
    for pod in api.pods().await {
        api.measure(&pod, 250).await;
        let path = format!("{PODS}/{}", pod["metadata"]["name"].as_str().unwrap());
        api.patch(&path, json!({"metadata": {"annotations": {COST: "7"}}})).await;
    }
    stack.until_sql("SELECT count(DISTINCT source) = 3 FROM evenkeel.samples WHERE value = 50").await;
    let metrics = "SELECT string_agg(DISTINCT metric, ',') FROM evenkeel.samples";
    assert_eq!(stack.scalar::<String>(metrics).await, "cpu_utilization", "only what the policy reads");
    stack
        .until_sql(
            "SELECT bool_and((data ->> 'ceiling')::float = 200) FROM evenkeel.events WHERE kind = 'metric'",
        )
        .await;

    // The rival is the older, and comes first by name.
    connector.kill().unwrap();
    api.patch(&format!("{DEV}/web"), json!({"metadata": opt_in})).await;
    connector.start().unwrap();
    let (sender, mut deleted) = tokio::sync::mpsc::unbounded_channel();
    let _watch = api.watch(PODS, move |pod, is_deleted| drop(is_deleted.then(|| sender.send(pod))));
    stack.publish("policy.web", policy(2, 2)).await;
    api.until_replicas("web", 2).await;
    assert_eq!(deleted.recv().await.unwrap()["metadata"]["annotations"][COST], "7");

    api.delete(&format!("{DEPLOYMENTS}/web")).await;
    until_report(&stack, json!({"status": "missing", "workload": "Deployment default/web"})).await;
    assert_eq!(api.get(&format!("{DEV}/web")).await["spec"]["replicas"], 0);
}
