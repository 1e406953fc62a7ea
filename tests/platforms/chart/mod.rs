//! The Helm chart on a real control plane, beside the real HPA.

mod fleet;
mod release;

use evenkeel::dev::{Server, free_port};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use self::release::{Admin, CHART, NAMESPACE, namespace};
use crate::rigs::kubernetes::Kubernetes;
use crate::rigs::{launch, program};
use crate::support::{Stack, evenkeel, eventually, run, until, until_ok};

const HOLDING: &str = "holding the lease";

/// Waits until one of these replicas holds the lease, and takes it out.
async fn take_holder(replicas: &mut Vec<Server>) -> Server {
    let holder = eventually(HOLDING, async || replicas.iter().position(|it| it.log().contains(HOLDING)));
    let holder = replicas.remove(holder.await);
    assert!(replicas.iter().all(|standby| !standby.log().contains(HOLDING)), "two hold the lease");
    holder
}

#[test]
fn the_chart_has_the_present_custom_resources() {
    let shipped = std::fs::read_to_string(format!("{CHART}/crds/evenkeel.yaml")).unwrap();
    let present = run(evenkeel().args(["schema", "crds"])).ok();
    assert!(shipped == present, "run: evenkeel schema crds > deploy/helm/evenkeel/crds/evenkeel.yaml");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trial_with_every_option_is_admitted_under_the_restricted_standard() {
    let folder = tempfile::tempdir().unwrap();
    let controllers = "--controllers=deployment,replicaset,statefulset,clusterrole-aggregation";
    let (cluster, admin) = (Kubernetes::with(folder.path(), &[controllers]).await, Admin::new(folder.path()));
    for (plural, kind) in [("servicemonitors", "ServiceMonitor"), ("prometheusrules", "PrometheusRule")] {
        cluster.api.define("monitoring.coreos.com", "v1", plural, kind).await;
    }
    admin.apply([NAMESPACE, "shop", "blog", "capi"].map(namespace));
    admin.kubectl("label namespace evenkeel pod-security.kubernetes.io/enforce=restricted").ok();
    let misspelt = admin.install(json!({"active": {"namespace": ["shop"]}}));
    assert!(misspelt.fails(1).contains("namespace"));
    let values = json!({
        "namespaces": ["shop", "blog"], "active": {"namespaces": ["shop"]}, "secrets": {"namespaces": ["blog"]},
        "pools": {"enabled": true, "clusterApiNamespaces": ["capi"]}, "connector": {"others": ["sources", "placeholders"]},
        "tolerations": [{"operator": "Exists"}], "monitoring": {"labels": {"release": "stack"}},
    });
    admin.install(values.clone()).ok();
    until("two pods of serve and of each connector, and one of each server", async || {
        cluster.api.get("/api/v1/namespaces/evenkeel/pods").await["items"].as_array().unwrap().len() == 10
    })
    .await;

    for (words, is_allowed) in [
        ("patch deployments --subresource=scale -n shop", true),
        ("patch deployments --subresource=scale -n blog", false),
        ("patch deployments -n shop", false),
        ("get secrets -n blog", true),
        ("get secrets -n shop", false),
        ("list horizontalpodautoscalers -n blog", true),
        ("list horizontalpodautoscalers -n capi", false),
        ("update leases/another -n evenkeel", false),
    ] {
        assert_eq!(admin.connector_may(words), is_allowed, "{words}");
    }
    admin.kubectl("create rolebinding dev -n shop --clusterrole edit --user dev").ok();
    until("a namespace's editors to get its policies", async || {
        admin.kubectl("auth can-i --as dev create scalingpolicies -n shop").stdout.trim() == "yes"
    })
    .await;

    let rules = admin.get("prometheusrule", "evenkeel-serve");
    assert_eq!(rules["spec"]["groups"][0]["rules"][0]["alert"], "EvenkeelDown");
    assert_eq!(admin.get("servicemonitor", "evenkeel-serve")["metadata"]["labels"]["release"], "stack");
    let dashboard = admin.get("configmap", "evenkeel-dashboard")["data"]["evenkeel.json"].take();
    assert_eq!(serde_json::from_str::<Value>(dashboard.as_str().unwrap()).unwrap()["uid"], "evenkeel");

    let passwords = || ["evenkeel-postgres", "evenkeel-nats"].map(|name| admin.secret(name));
    let before = passwords();
    admin.install(values).ok();
    assert_eq!(passwords(), before, "an upgrade keeps the passwords");

    // The trial's NATS takes its own login, and no other.
    let (port, mut command) = (free_port().unwrap(), program("nats-server"));
    admin.as_container("statefulset", "evenkeel-nats", &mut command);
    command.args(["--addr", "127.0.0.1", "--port", &port.to_string(), "--http_port", "-1"]);
    let url = format!("nats://127.0.0.1:{port}");
    let _nats = launch(folder.path(), "nats", command, "Server is ready", Signal::SIGKILL, url.clone());
    let login = |name: &str| before[1].iter().find(|(key, _)| key == name).unwrap().1.clone();
    let options =
        async_nats::ConnectOptions::with_user_and_password(login("NATS_USER"), login("NATS_PASSWORD"));
    options.connect(&url).await.unwrap();
    async_nats::connect(&url).await.unwrap_err();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_standby_follows_a_frozen_connector_which_then_stops() {
    let stack = Stack::start().await;
    let _serve = stack.serve(&[]).await;
    let _cluster = Kubernetes::with(stack.folder(), &["--controllers=garbagecollector"]).await;
    let admin = Admin::new(stack.folder());
    admin.install(admin.use_servers_of(&stack)).ok();
    let mut replicas = admin.start(&stack, "evenkeel-connector");
    let mut first = take_holder(&mut replicas).await;
    until_ok(&replicas[0], "/readyz").await;

    // Deleting the lease frees nothing: its holder makes it again.
    admin.kubectl("delete lease -n evenkeel evenkeel-connector").ok();
    until("the lease", async || admin.kubectl("get lease -n evenkeel").stdout.contains("evenkeel-connector"))
        .await;
    assert!(!replicas[0].log().contains(HOLDING));

    first.freeze().unwrap();
    let mut second = take_holder(&mut replicas).await;
    first.thaw().unwrap();
    let ended = eventually("the first to stop", async || first.exited().unwrap()).await;
    assert!(ended.code() == Some(1) && first.log().contains("lost the lease"), "{}", first.log());

    second.stop().unwrap();
    let lease = admin.get("lease", "evenkeel-connector");
    assert!(lease["spec"]["holderIdentity"].is_null(), "a clean stop frees it at once: {lease}");
}
