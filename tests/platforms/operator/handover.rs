//! Going active, and each way back.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Rig, Scene};
use crate::rigs::kubernetes::{condition, workload};
use crate::support::{evenkeel, run, until};

const HPA: &str = "horizontalpodautoscalers/web";
const POLICY: &str = "scalingpolicies/web";

/// All of an object that its owner wrote.
fn as_written(object: &Value) -> Value {
    json!([object["spec"], object["metadata"]["annotations"], object["metadata"]["uid"]])
}

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

pub async fn an_hpa_is_parked_and_restored(rig: &Rig) {
    let scene = Scene::new(rig, "hpa").await;
    let hpa = scene.create_autoscaled("web").await;
    let until_restored = async || {
        until("the HPA as it was", async || as_written(&scene.get(HPA).await) == as_written(&hpa)).await
    };
    let until_at_least = async |count: u64| {
        until("a scale-out", async || {
            scene.get("deployments/web").await["spec"]["replicas"].as_u64() >= Some(count)
        })
        .await;
    };
    let set = async |spec: Value, reason| {
        scene.patch(POLICY, json!({"spec": spec})).await;
        scene.until_reason("web", reason).await
    };
    // One etcd numbers the changes of both, so their versions give the true order.
    let [hpas, deployments] = [(); 2].map(|()| Arc::new(Mutex::new(Vec::new())));
    let _watches = [("horizontalpodautoscalers", hpas.clone()), ("deployments", deployments.clone())].map(
        |(plural, seen)| scene.api.watch(&scene.path(plural), move |object, _| seen.lock().push(object)),
    );
    let settings = json!({"shadow_autoscalers": true, "resources": true});
    let mut connector = scene.connect(&["shadow", "resources"], settings).await;
    scene.until_policy("web", "owner = 'kubernetes/shadow'").await;

    // It wants a pod for each quarter core, and the HPA for each half, so a count shows who set it.
    let mut policy = scene.import(hpa.clone());
    (policy["spec"]["checks"][0]["average"]["target"], policy["spec"]["warmup"]) = (json!(25), json!("0s"));
    policy["spec"]["down"]["enabled"] = json!(false);
    scene.create("scalingpolicies", policy.clone()).await;
    assert_eq!(
        scene.until_reason("web", "Shadow").await["status"]["scaledBy"],
        "HorizontalPodAutoscaler web"
    );
    let refused = set(json!({"mode": "active"}), "Forbidden").await;
    assert!(condition(&refused, "Stalled")["message"].as_str().unwrap().contains("deployments/scale"));
    scene.grant("active").await;
    scene.until_reason("web", "NoData").await;
    assert_eq!(as_written(&scene.get(HPA).await), as_written(&hpa));
    scene.until_policy("web", "owner = 'kubernetes/resources' AND policy ->> 'mode' = 'shadow'").await;

    scene.cpu.lock().insert("web".into(), 1000);
    assert_eq!(scene.until_reason("web", "Scaling").await["status"]["scaledBy"], "evenkeel");
    until_at_least(3).await;
    until("the HPA to stand still", async || {
        condition(&scene.get(HPA).await, "AbleToScale")["status"] == "False"
    })
    .await;
    assert_eq!(scene.import(scene.get(HPA).await), scene.import(hpa.clone()));

    set(json!({"mode": "shadow"}), "Shadow").await;
    until_restored().await;
    scene.until_replicas("web", 2).await;

    // A GitOps tool applies the HPA's manifest again. It is not fought, even after a restart.
    set(json!({"mode": "active"}), "Scaling").await;
    until_at_least(3).await;
    scene.patch(HPA, json!({"spec": hpa["spec"]})).await;
    scene.until_reason("web", "Yielded").await;
    connector.kill().unwrap();
    scene.patch(&format!("{POLICY}/status"), json!({"status": {"conditions": []}})).await;
    connector.start().unwrap();
    scene.until_reason("web", "Yielded").await;
    scene.until_replicas("web", 2).await;
    until_restored().await;

    // The policy is deleted while the connector is down, and its workload is at zero, where an HPA would leave it.
    set(json!({"max": 8}), "Scaling").await;
    connector.kill().unwrap();
    scene.delete(POLICY).await;
    scene.patch("deployments/web/scale", json!({"spec": {"replicas": 0}})).await;
    connector.start().unwrap();
    until_restored().await;
    scene.until_policy("web", "owner = 'kubernetes/shadow' AND policy ->> 'mode' = 'shadow'").await;
    scene.until_replicas("web", 2).await;

    // What an uninstall runs, beside the connector and with no NATS.
    policy["spec"]["mode"] = json!("active");
    scene.create("scalingpolicies", policy).await;
    scene.until_reason("web", "Scaling").await;
    let settings = rig.stack.folder().join("hpa.yaml").display().to_string();
    for cluster in ["another", "hpa"] {
        assert_ne!(as_written(&scene.get(HPA).await), as_written(&hpa));
        let args = ["connect", "kubernetes", "--cluster", cluster, "--settings", &settings, "--hand-back"];
        run(evenkeel().args(args).envs(rig.cluster.account("hpa", "connector").await)).ok();
    }
    assert_eq!(as_written(&scene.get(HPA).await), as_written(&hpa));
    scene.until_reason("web", "Yielded").await;

    // An HPA that is deleted for good is not brought back.
    set(json!({"max": 10}), "Scaling").await;
    scene.delete(HPA).await;
    scene.patch(POLICY, json!({"spec": {"min": 7}})).await;
    until_at_least(7).await;
    assert_eq!(set(json!({"mode": "shadow"}), "Shadow").await["status"]["scaledBy"], "nobody");
    assert!(scene.get(HPA).await.is_null());

    let (hpas, deployments) = (hpas.lock(), deployments.lock());
    let rises = deployments.windows(2).filter(|pair| {
        pair[1]["spec"]["replicas"].as_u64() > pair[0]["spec"]["replicas"].as_u64().max(Some(2))
    });
    for rise in rises.map(|pair| &pair[1]) {
        let then = hpas.iter().rfind(|hpa| version(hpa) < version(rise)).unwrap();
        assert_eq!(
            then["spec"]["scaleTargetRef"]["name"], "web:parked-by-evenkeel",
            "at {}",
            rise["spec"]["replicas"]
        );
    }
}

/// KEDA itself does not run. The test deletes the HPA that KEDA would.
pub async fn a_scaled_object_is_paused_while_evenkeel_can_scale(rig: &Rig) {
    let mut scene = Scene::new(rig, "keda").await;
    until("KEDA's CRDs", async || scene.get("scaledobjects").await["items"].is_array()).await;
    scene.create("deployments", workload("web", 1)).await;
    scene.create_scaled_object("web").await;
    scene
        .patch(
            "scaledobjects/web",
            json!({"metadata": {"annotations": {"autoscaling.keda.sh/paused": "false"}}}),
        )
        .await;
    let scaled = scene.get("scaledobjects/web").await;
    let owner = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "web", "uid": scaled["metadata"]["uid"]});
    scene.create("horizontalpodautoscalers", json!({
        "metadata": {"name": "keda-hpa-web", "ownerReferences": [owner]},
        "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 3},
    })).await;
    *scene.load.lock() = 50;
    let settings = json!({"resources": true, "allowed_addresses": [scene.address], "hand_back_after": "4s"});
    let _connector = scene.connect(&["shadow", "resources", "active", "secrets"], settings).await;

    let mut policy = scene.import(json!([scaled, scene.get("triggerauthentications/web").await]));
    policy["spec"]["mode"] = json!("active");
    scene.create("scalingpolicies", policy).await;
    let is_paused = async |scene: &Scene<'_>| {
        scene.get("scaledobjects/web").await["metadata"]["annotations"]["autoscaling.keda.sh/paused"]
            == "true"
    };
    until("the pause", async || is_paused(&scene).await).await;
    scene.until_event("web", "ScaleFailed").await;
    assert_eq!(scene.get("deployments/web").await["spec"]["replicas"], 1);
    scene.delete("horizontalpodautoscalers/keda-hpa-web").await;
    scene.until_reason("web", "Scaling").await;
    scene.until_replicas("web", 5).await;

    scene.serve.stop().unwrap();
    until("the way back", async || as_written(&scene.get("scaledobjects/web").await) == as_written(&scaled))
        .await;
    scene.until_reason("web", "NoWriter").await;
    scene.serve.start().unwrap();
    scene.until_reason("web", "Scaling").await;
    assert!(is_paused(&scene).await);

    scene.configure(json!({"shadow_autoscalers": true}));
    until("the way back", async || as_written(&scene.get("scaledobjects/web").await) == as_written(&scaled))
        .await;
    scene.until_policy("web", "owner = 'kubernetes/shadow'").await;
}
