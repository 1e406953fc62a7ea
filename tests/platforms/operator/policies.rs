//! The resources themselves: their schemas, status, Events and guards.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Rig, Scene, documents};
use crate::rigs::kubernetes::{condition, workload};
use crate::rigs::write;
use crate::support::until;

const POOLS: &str = "/apis/evenkeel.io/v1alpha1/nodepoolpolicies";

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "evenkeel.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The API server takes the policies of the scenarios and of the imports, and drops no field of them.
async fn the_schemas_take_what_the_files_do(scene: &Scene<'_>) {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    let files = ["services", "rules", "forecast", "pools", "pool-placement"];
    let read = |name| std::fs::read_to_string(folder.join(format!("scenarios/{name}.yaml"))).unwrap();
    let scenarios = files.into_iter().flat_map(|name| documents(read(name)));
    let scenarios = scenarios.flat_map(|document| document.as_array().cloned().unwrap_or(vec![document]));
    let mut resources = Vec::new();
    for mut policy in
        scenarios.flat_map(|scenario| scenario["policies"].as_array().cloned().unwrap_or_default())
    {
        let fields = policy.as_object_mut().unwrap();
        resources.push(if fields.remove("service").is_some() {
            fields.insert("workload".into(), json!({"name": "web"}));
            resource("ScalingPolicy", "trial", policy)
        } else {
            fields.remove("pool");
            resource("NodePoolPolicy", "trial", policy)
        });
    }
    for name in ["api", "mailer", "triggers"] {
        let file = folder.join(format!("offline/imports/{name}.yaml")).display().to_string();
        resources.extend(documents(scene.rig.stack.run(&["import", "--resources", &file]).ok()));
    }
    assert!(resources.len() > 30, "{}", resources.len());
    for mut resource in resources {
        resource["metadata"] = json!({"name": "trial"});
        let path =
            if resource["kind"] == "ScalingPolicy" { scene.path("scalingpolicies") } else { POOLS.into() };
        scene.api.post(&format!("{path}?dryRun=All&fieldValidation=Strict"), resource).await;
    }
    let path = scene.path("scalingpolicies?dryRun=All&fieldValidation=Strict");
    for (field, value) in [
        ("workload", json!({"name": "web", "namespace": "other"})),
        ("mode", json!("loud")),
        ("sources", json!([{"exec": {"command": ["true"]}}])),
        ("sources", json!([{"http": {"metric": "load", "access": {"token_file": "token"}}}])),
    ] {
        let mut spec = json!({"workload": {"name": "web"}, "max": 3});
        spec[field] = value;
        let refusal =
            scene.api.call(Method::POST, &path, resource("ScalingPolicy", "trial", spec)).await.unwrap_err();
        assert!(refusal.contains(&format!("spec.{field}")), "{refusal}");
    }
}

pub async fn a_new_service_needs_only_its_resource(rig: &Rig) {
    let (scene, stack) = (Scene::new(rig, "policies").await, &rig.stack);
    let settings = json!({"resources": true, "allowed_addresses": [scene.address]});
    let _connector = scene.connect(&["shadow", "resources", "active", "secrets"], settings).await;
    the_schemas_take_what_the_files_do(&scene).await;

    *scene.load.lock() = 40;
    let source = |url: Value, token: Value| json!([{"http": {"metric": "load", "url": url, "path": "load", "every": "1s", "access": {"token": token}}}]);
    let (url, token) = (json!(scene.load_url()), json!({"secret": "login", "key": "token"}));
    let spec = |name: &str| {
        json!({
            "workload": {"name": name}, "max": 9, "checks": [{"total": {"metric": "load", "per_task": 10}}],
            "up": {"cooldown": "0s"}, "sources": source(url.clone(), token.clone()),
        })
    };
    scene.create("scalingpolicies", resource("ScalingPolicy", "web", spec("web"))).await;
    scene.until_reason("web", "NoWorkload").await;
    scene.create("deployments", workload("web", 1)).await;
    scene.until_replicas("web", 4).await;
    assert!(
        scene.until_event("web", "Scaled").await["message"].as_str().unwrap().starts_with("1 to 4: load 40")
    );
    until("kubectl's table", async || {
        let table = scene.api.request(Method::GET, &scene.path("scalingpolicies"));
        let table =
            table.header("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").send().await.unwrap();
        let cells = table.json::<Value>().await.unwrap()["rows"][0]["cells"].take();
        json!(cells.as_array().unwrap()[..8])
            == json!(["web", "web", "evenkeel", "active", 4, 4, "steady", "True"])
    })
    .await;

    // Each bad edit says what is wrong, and leaves the version before it at work.
    for (sources, cause) in [
        (source(json!("http://127.0.0.1:1/"), token.clone()), "127.0.0.1:1 is not among"),
        (source(url.clone(), json!({"env": "NATS_URL"})), "access.token: expected text"),
        (
            source(url.clone(), json!({"secret": "../../shadows/secrets/login", "key": "token"})),
            "in this namespace",
        ),
        (
            json!([{"pods": {"selector": "app=web", "port": 80, "metrics": [{"metric": "load"}]}}]),
            "scrape_pods",
        ),
    ] {
        scene.patch("scalingpolicies/web", json!({"spec": {"sources": sources}})).await;
        let policy = scene.until_reason("web", "Invalid").await;
        assert!(condition(&policy, "Stalled")["message"].as_str().unwrap().contains(cause), "{policy}");
    }
    scene.until_event("web", "PolicyNotReady").await;
    *scene.load.lock() = 60;
    scene.until_replicas("web", 6).await;
    scene.patch("scalingpolicies/web", json!({"spec": spec("web")})).await;
    assert!(condition(&scene.until_reason("web", "Scaling").await, "Stalled").is_null());

    let own = write(stack.folder(), "theirs.yaml", "{service: policies/theirs, mode: shadow, max: 77}");
    stack.run(&["apply", "--yes", "--cluster", "policies", &own]).ok();
    for (name, workload) in [("theirs", "theirs"), ("web-again", "web")] {
        scene.create("scalingpolicies", resource("ScalingPolicy", name, spec(workload))).await;
        scene.until_reason(name, "Conflict").await;
        scene.delete(&format!("scalingpolicies/{name}")).await;
    }
    scene.delete("scalingpolicies/web").await;
    scene.until_policy("web", "policy IS NULL").await;
    scene.until_policy("theirs", "policy -> 'max' = '77'").await;
    assert_eq!(scene.get("deployments/web").await["spec"]["replicas"], 6);
}

/// Its connector has every namespace, so it runs after the other stories.
pub async fn a_pool_has_its_policy_in_a_resource_and_its_nodes_in_the_settings(rig: &Rig) {
    let (scene, stack) = (Scene::new(rig, "pools").await, &rig.stack);
    let _connector =
        scene.connect(&["shadow", "resources", "pools"], json!({"resources": true, "namespaces": []})).await;
    let groups = json!([{"name": "small", "resources": {"cpu": 4000}, "max": 5}]);
    scene
        .api
        .post(POOLS, resource("NodePoolPolicy", "batch", json!({"mode": "shadow", "groups": groups})))
        .await;
    let stored = "SELECT count(*) = 1 FROM evenkeel.settings WHERE cluster = 'pools' AND target = 'batch' AND policy ? 'groups'";
    stack.until_sql(stored).await;
    let pool = format!("{POOLS}/batch");
    until("the pool's status", async || {
        condition(&scene.api.get(&pool).await, "Ready")["reason"] == "NoNodes"
    })
    .await;
    let status = json!({"allocatable": {"cpu": "4"}, "conditions": [{"type": "Ready", "status": "True"}]});
    scene
        .api
        .post(
            "/api/v1/nodes",
            json!({"metadata": {"name": "one", "labels": {"size": "small"}}, "status": status}),
        )
        .await;
    scene.configure(json!({"resources": true, "pools": {"batch": {"nodes": {}, "group_label": "size"}}}));
    until("the pool's node", async || {
        let pool = scene.api.get(&pool).await;
        condition(&pool, "Ready")["reason"] == "Shadow" && pool["status"]["running"] == 1
    })
    .await;
    scene.api.delete(&pool).await;
    stack.until_sql(&stored.replace("= 1", "= 0")).await;
}
