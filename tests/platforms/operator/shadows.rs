//! `shadow_autoscalers`, with read access alone.

use serde_json::json;

use super::{Rig, Scene, until_trouble};
use crate::rigs::kubernetes::workload;
use crate::rigs::write;

const SHADOWED: &str = "owner = 'kubernetes/shadow' AND policy ->> 'mode' = 'shadow'";

pub async fn every_autoscaler_is_followed(rig: &Rig) {
    let (scene, stack) = (Scene::new(rig, "shadows").await, &rig.stack);
    let until_would_be = async |name: &str, count: u32| {
        let which = format!("target = 'shadows/{name}' AND shadow = {count}");
        stack.until_sql(&format!("SELECT count(*) > 0 FROM evenkeel.shadow_comparison WHERE {which}")).await;
    };
    for name in ["web", "gone", "mine", "quiet"] {
        scene.create_autoscaled(name).await;
    }
    let own = write(stack.folder(), "mine.yaml", "{service: shadows/mine, mode: shadow, max: 77}");
    stack.run(&["apply", "--yes", "--cluster", "shadows", &own]).ok();
    let mut connector = scene.connect(&["shadow"], json!({"shadow_autoscalers": true})).await;
    for name in ["web", "gone", "quiet"] {
        scene.until_policy(name, SHADOWED).await;
    }
    scene.cpu.lock().insert("web".into(), 800);
    scene.patch("horizontalpodautoscalers/web", json!({"spec": {"maxReplicas": 12}})).await;
    scene
        .until_policy("web", "policy -> 'max' = '12' AND author = 'HorizontalPodAutoscaler shadows/web'")
        .await;
    stack
        .until_sql(
            "SELECT running = 2 AND hold = 'steady' FROM evenkeel.allocations WHERE target = 'shadows/web'",
        )
        .await;

    // A kind that may not be watched, and a metric that cannot be imported, hold up nothing else.
    let rollout = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "canary"});
    let gpu = json!([{"type": "Resource", "resource": {"name": "gpu", "target": {"type": "Utilization", "averageUtilization": 5}}}]);
    let odd = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "odd"});
    scene
        .create(
            "horizontalpodautoscalers",
            json!({"metadata": {"name": "canary"}, "spec": {"scaleTargetRef": rollout, "maxReplicas": 3}}),
        )
        .await;
    scene.create("horizontalpodautoscalers", json!({"metadata": {"name": "odd"}, "spec": {"scaleTargetRef": odd, "maxReplicas": 3, "metrics": gpu}})).await;
    until_trouble(&connector, "watching rollouts in shadows: 403").await;
    let orders =
        json!({"metric": {"name": "orders"}, "target": {"type": "AverageValue", "averageValue": "5"}});
    let metrics = json!({"spec": {"metrics": [{"type": "External", "external": orders}]}});
    scene.patch("horizontalpodautoscalers/gone", metrics).await;
    until_trouble(&connector, "the adapter's metric for shadows/gone.orders: 403").await;
    until_trouble(&connector, "`gpu` is not a resource that pods report").await;

    // KEDA comes later. Its trigger is read only once the role and the settings allow it.
    scene.api.define("keda.sh", "v1alpha1", "triggerauthentications", "TriggerAuthentication").await;
    scene.api.define("keda.sh", "v1alpha1", "scaledobjects", "ScaledObject").await;
    scene.create("deployments", workload("worker", 1)).await;
    let uid = scene.create_scaled_object("worker").await["metadata"]["uid"].take();
    scene.create("horizontalpodautoscalers", json!({
        "metadata": {"name": "keda-hpa-worker", "ownerReferences": [{"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "worker", "uid": uid}]},
        "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "worker"}, "maxReplicas": 3},
    })).await;
    *scene.load.lock() = 70;
    until_trouble(&connector, "cannot read the Secret login: 403").await;
    scene.grant("secrets").await;
    until_trouble(&connector, &format!("{} is not among the connector's `allowed_addresses`", scene.address))
        .await;
    scene.configure(json!({"shadow_autoscalers": true, "targets": {"x": {"kind": "Rollout", "api_version": "argoproj.io/v1"}}}));
    until_trouble(&connector, "taking the new settings: watching rollouts").await;
    scene.create("deployments", workload("listed", 3)).await;
    let listed = json!({"listed": {"namespace": "shadows"}});
    scene.configure(
        json!({"shadow_autoscalers": true, "allowed_addresses": [scene.address], "targets": listed}),
    );
    until_would_be("worker", 7).await;
    scene.until_policy("worker", "author = 'ScaledObject shadows/worker'").await;
    stack
        .until_sql("SELECT desired = 3 AND running = 3 FROM evenkeel.allocations WHERE target = 'listed'")
        .await;

    connector.kill().unwrap();
    scene.delete("horizontalpodautoscalers/gone").await;
    scene.delete("horizontalpodautoscalers/mine").await;
    scene.patch("horizontalpodautoscalers/web", json!({"spec": {"maxReplicas": 15}})).await;
    connector.start().unwrap();
    scene.until_policy("gone", "policy IS NULL").await;
    scene.until_policy("web", "policy -> 'max' = '15'").await;
    scene.delete("horizontalpodautoscalers/web").await;
    scene.until_policy("web", "policy IS NULL").await;

    scene.until_policy("mine", "policy -> 'max' = '77' AND owner IS NULL").await;
    let published = "SELECT count(*) FROM evenkeel.events WHERE kind = 'policy' AND target = 'shadows/quiet'";
    assert_eq!(stack.scalar::<i64>(published).await, 1, "neither a reload nor a restart publishes it again");
    assert_eq!(
        stack.scalar::<i64>("SELECT count(*) FROM evenkeel.rejections WHERE cluster = 'shadows'").await,
        0
    );
}
