//! Auto Scaling groups on moto's server: in pools on Kubernetes and Nomad, and as plain targets.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::task::JoinSet;

use super::moto::{Moto, NO_STOCK, elements};
use super::{LATER, activate, discover, scale_web, sync_nodes, until_placed};
use crate::rigs::kubernetes::{DEPLOYMENTS, Kubernetes, workload};
use crate::rigs::nomad::Nomad;
use crate::rigs::{answer, connect, order_down, until_counts, until_failure, until_report, write};
use crate::support::{Stack, until};

const ENABLED: (&str, &str) = ("k8s.io/cluster-autoscaler/enabled", "true");
const PROD: (&str, &str) = ("k8s.io/cluster-autoscaler/prod", "owned");
const TERMINATE: &str = "TerminateInstanceInAutoScalingGroup";

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_grows_from_zero_falls_back_at_once_and_terminates_only_drained_nodes() {
    let stack = Stack::start().await;
    let (_serve, cluster, moto) =
        (stack.serve(&[]).await, Kubernetes::start(&stack).await, Moto::start(&stack).await);
    let (api, aws, _scheduler) = (&cluster.api, &moto.aws, cluster.scheduler(json!({})));
    let taint = ("k8s.io/cluster-autoscaler/node-template/taint/gpu", "true:NoSchedule");
    aws.add_group("a.spot", 0, "t3.nano", &["m5.xlarge", "m5.large"], &[ENABLED, PROD]).await;
    aws.add_group("elsewhere", 2, "m5.large", &[], &[ENABLED]).await;
    aws.add_group("steady", 0, "m5.large", &[], &[ENABLED, PROD]).await;
    aws.add_group("with-gpu", 0, "g4dn.xlarge", &[], &[ENABLED, PROD, taint]).await;
    aws.run_out("a.spot");

    let settings = json!({"pools": {"prod": {"aws": {"tags": [ENABLED.0, "k8s.io/cluster-autoscaler/prod=owned"], "every": "500ms"}}}});
    let policy = discover(&stack, json!({"kubernetes": settings}), &moto.variables).remove(0);
    let shown =
        |group: &serde_json::Value| json!([group["name"], group["max"], group["resources"], group["taints"]]);
    let small = json!({"cpu": 2000, "memory": 8192});
    assert_eq!(
        policy["groups"].as_array().unwrap().iter().map(shown).collect::<Vec<_>>(),
        [
            json!(["a_spot", 5, small, null]),
            json!(["steady", 5, small, null]),
            json!(["with-gpu", 5, {"cpu": 4000, "memory": 16384, "nvidia.com/gpu": 1}, ["gpu=true:NoSchedule"]]),
        ]
    );

    let undrained = Arc::new(Mutex::new(Vec::new()));
    let (own_api, own_aws, seen) = (api.clone(), aws.clone(), undrained.clone());
    let _machines = JoinSet::from_iter([async move {
        loop {
            let instances = own_aws.instances("steady").await.into_iter();
            let lost = sync_nodes(
                &own_api,
                instances.map(|id| (id.clone(), format!("aws:///us-east-1a/{id}"))).collect(),
            )
            .await;
            seen.lock().extend(lost);
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }]);
    let _kubelet = api.kubelet(usize::MAX);
    let variables = [&moto.variables[..], &cluster.admit_connector(&["watch", "pools"]).await].concat();
    let _connector = connect(&stack, "kubernetes", settings, &variables).await;
    until_counts(&stack, "prod/steady", "desired = 0").await;
    activate(&stack, policy).await;

    // The pool's `timeout` is ten minutes, which is longer than the test would wait.
    api.post(DEPLOYMENTS, workload("web", 3)).await;
    until_placed(api, 3, 2).await;
    until_failure(&stack, "prod/a_spot", NO_STOCK).await;
    until("the order to be withdrawn", async || aws.size_without_stock("a.spot") == Some(0)).await;

    let before = aws.instances("steady").await;
    scale_web(api, 1).await;
    until_placed(api, 1, 1).await;
    let left = aws.instances("steady").await;
    let gone: Vec<_> = before.into_iter().filter(|id| !left.contains(id)).collect();
    assert!(gone.len() == 1 && aws.asked(TERMINATE, "InstanceId").ends_with(&gone), "{gone:?}");
    assert_eq!(elements(&aws.describe("steady").await, "DesiredCapacity"), ["1"]);

    // While an order is taken back, the group must not be able to choose the node.
    aws.run_out("steady");
    scale_web(api, 4).await;
    until_failure(&stack, "prod/steady", NO_STOCK).await;
    assert!(aws.asked("SetInstanceProtection", "InstanceIds.member.1").ends_with(&left));
    assert_eq!(aws.asked("SetInstanceProtection", "ProtectedFromScaleIn")[0], "true");
    scale_web(api, 1).await;
    until("the protection to be lifted", async || {
        aws.size_without_stock("steady") == Some(1)
            && elements(&aws.describe("steady").await, "ProtectedFromScaleIn") == ["false"]
    })
    .await;
    assert_eq!((aws.instances("steady").await, aws.instances("elsewhere").await.len()), (left, 2));
    assert_eq!(*undrained.lock(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plain_target_follows_its_policy_within_the_groups_bounds() {
    let stack = Stack::start().await;
    let (_serve, moto) = (stack.serve(&[]).await, Moto::start(&stack).await);
    let aws = &moto.aws;
    aws.add_group("workers", 1, "m5.large", &[], &[]).await;
    // More names than one call may hold, with the real one last.
    let names: Vec<_> = (0..120).map(|number| format!("none-{number}")).chain(["workers".into()]).collect();
    let pools = json!({"kubernetes": {"pools": {"all": {"aws": {"groups": names}}}}});
    assert_eq!(discover(&stack, pools, &moto.variables)[0]["groups"][0]["name"], "workers");

    let settings = |group: &str| json!({"targets": {"jobs": group}, "every": "500ms"});
    let _connector = connect(&stack, "aws", settings("wrokers"), &moto.variables).await;
    until_report(&stack, json!({"status": "missing", "workload": "Auto Scaling group wrokers"})).await;
    write(stack.folder(), "aws.yaml", json!({"aws": settings("workers")}));
    until_counts(&stack, "jobs", "desired = 1 AND running = 1").await;
    let set_min =
        async |min: u32| stack.publish("policy.jobs", json!({"min": min, "max": 9, "mode": "up_only"})).await;
    set_min(4).await;
    until_counts(&stack, "jobs", "desired = 4 AND running = 4").await;
    aws.run_out("workers");
    set_min(5).await;
    until_failure(&stack, "jobs", NO_STOCK).await;
    assert_eq!(aws.size_without_stock("workers"), Some(5));
    set_min(6).await;
    until_failure(&stack, "jobs", "maximum of 5").await;
    stack.publish("policy.jobs", "null").await;
    aws.front.lock().out_of_stock.clear();

    // A worker that has protected itself is not terminated by name.
    let instances = aws.instances("workers").await;
    let protect = "Action=SetInstanceProtection&AutoScalingGroupName=workers&ProtectedFromScaleIn=true";
    aws.call("autoscaling", &format!("{protect}&InstanceIds.member.1={}", instances[0])).await;
    order_down(&stack, "jobs", LATER, (4, 2), &[&instances[0], &instances[2]]).await;
    assert_eq!(answer(&stack, LATER).await, "applied");
    assert_eq!(aws.asked(TERMINATE, "InstanceId"), instances[2..3]);
    let left = aws.instances("workers").await;
    assert!(left.len() == 2 && left.contains(&instances[0]), "{left:?}");

    // It grows as far as it may.
    let too_far = json!({
        "id": uuid::Uuid::new_v4(), "target": "jobs", "generation": LATER + 1, "direction": "up", "from": 2, "to": 9,
        "remove": [], "reason": {"code": "demand", "text": ""}, "time": chrono::Utc::now(),
    });
    stack.publish("command.jobs", too_far).await;
    assert!(answer(&stack, LATER + 1).await.contains("maximum of 5"));
    assert_eq!(aws.instances("workers").await.len(), 5);
}

#[tokio::test(flavor = "multi_thread")]
async fn nomad_has_pools_on_aws_and_on_a_hook_that_lists_groups_and_failures() {
    let _turn = crate::nomad::ONE_AT_A_TIME.lock().await;
    let stack = Stack::start().await;
    let (_serve, nomad, moto) =
        (stack.serve(&[]).await, Nomad::start(&stack).await, Moto::start(&stack).await);
    let (aws, node) = (&moto.aws, nomad.get("nodes")[0].clone());
    aws.add_group("clients", 1, "m5.large", &[], &[]).await;
    // Off EC2, Nomad knows no instance, and a machine goes by its node's name.
    let instance = aws.instances("clients").await.remove(0);
    aws.front.lock().alias = Some((instance, node["Name"].as_str().unwrap().into()));

    // Its one group can launch nothing.
    let (size, calls) = (write(stack.folder(), "size", 0), write(stack.folder(), "calls", ""));
    let hook = json!({
        "command": ["sh", "-c", r#"echo "$EVENKEEL_TO" > "$0"; echo "$EVENKEEL_TO/$EVENKEEL_WITHDRAW" >> "$1""#, size, calls],
        "observe": ["sh", "-c", r#"read n < "$0"; echo "{\"count\": $n, \"failed\": $n, \"error\": \"no racks\"}""#, size],
        "groups": ["echo", json!([{"name": "rack", "min": 2, "max": 3, "resources": {"cpu": 9000, "memory": 64}}]).to_string()],
        "every": "500ms",
    });
    let pools = json!({"cloud": {"aws": {"groups": ["clients"], "every": "500ms"}}, "lab": {"nodes": {"meta.site": "lab"}, "exec": hook}});
    let mut policies = discover(&stack, json!({"nomad": {"pools": pools}}), &moto.variables);
    assert_eq!(
        policies[0]["groups"],
        json!([{"name": "clients", "min": 0, "max": 5, "resources": {"cpu": 6200, "memory": 8192}}])
    );
    assert_eq!(
        policies[1]["groups"],
        json!([{"name": "rack", "min": 2, "max": 3, "resources": {"cpu": 9000, "memory": 64}}])
    );

    let _connector =
        connect(&stack, "nomad", json!({"pools": pools}), &[&moto.variables[..], &nomad.variables].concat())
            .await;
    activate(&stack, policies.remove(1)).await;
    until_failure(&stack, "lab/rack", "no racks").await;
    assert!(std::fs::read_to_string(calls).unwrap().starts_with("2/0\n0/2\n"));

    stack.publish("policy.cloud", &policies[0]).await;
    until_counts(&stack, "cloud/clients", "desired = 1 AND running = 1").await;
    order_down(&stack, "cloud/clients", 100, (1, 0), &[]).await;
    assert!(answer(&stack, 100).await.contains("not drained"));
    // An instance that never joins is terminated by name, and the node's is not.
    aws.call("autoscaling", "Action=SetDesiredCapacity&AutoScalingGroupName=clients&DesiredCapacity=2").await;
    let instances = aws.instances("clients").await;
    order_down(&stack, "cloud/clients", 101, (2, 1), &[]).await;
    assert_eq!(answer(&stack, 101).await, "applied");
    assert_eq!(aws.asked(TERMINATE, "InstanceId"), instances[1..]);
}
