//! Node pools under the real kube-scheduler and controllers, with the roles that we ship.
//!
//! The cases of `cases.yaml` run side by side. After each step every pod that some group could hold is
//! ready, the nodes are as expected and no more were bought, nothing that had to stay was lost, and it
//! stays so. `EVENKEEL_CASES` keeps only the cases with that in their name.

mod case;
mod cloud;
mod judge;

use std::path::Path;
use std::sync::Arc;

use evenkeel::files::Documents;
use futures::future::join_all;
use itertools::Itertools;
use serde_json::{Value, json};

use self::case::Case;
use self::cloud::{Pool, Pools};
use self::judge::Trial;
use crate::rigs::connect;
use crate::rigs::kubernetes::Kubernetes;
use crate::support::Stack;

/// The long grace period spares the stand-in kubelets their heartbeats, and the rates keep one
/// pool's unready nodes from slowing evictions in another.
const CONTROLLERS: [&str; 9] = [
    "--controllers=deployment,replicaset,statefulset,daemonset,disruption,persistentvolume-binder,nodelifecycle,taint-eviction-controller",
    "--kube-api-qps=200",
    "--kube-api-burst=400",
    "--node-monitor-grace-period=1h",
    "--node-monitor-period=1s",
    "--node-eviction-rate=100",
    "--secondary-node-eviction-rate=100",
    "--large-cluster-size-threshold=0",
    "--pvclaimbinder-sync-period=2s",
];

fn cases() -> Vec<Case> {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/platforms/cluster/cases.yaml");
    let documents = Documents::read(&file).unwrap().values;
    let mut cases: Vec<Case> =
        documents.into_iter().map(|case| serde_json::from_value(case).unwrap()).collect();
    cases.retain(|case| case.name.contains(&std::env::var("EVENKEEL_CASES").unwrap_or_default()));
    assert!(
        !cases.is_empty()
            && cases.iter().all(|case| case.then.last().unwrap_or(&case.first).expect.is_some())
    );
    cases
}

#[tokio::test(flavor = "multi_thread")]
async fn pools_agree_with_the_real_scheduler() {
    let stack = Stack::start().await;
    let (_serve, cluster) = (stack.serve(&[]).await, Kubernetes::with(stack.folder(), &CONTROLLERS).await);
    let (api, _scheduler) = (&cluster.api, cluster.scheduler(json!({})));
    let pools = cases().into_iter().map(|case| (case.name.clone(), Arc::new(Pool::new(case, api.clone()))));
    let pools: Pools = Arc::new(pools.collect());
    let (webhook, _cloud) = cloud::start(api, &pools).await;
    let trials = join_all(pools.values().cloned().map(Trial::set_up)).await;

    let settings = |name| json!({"nodes": {"pool": name}, "group_label": "group", "webhook": webhook, "drain_within": "1m"});
    let settings: Value = pools.keys().map(|name| (name, settings(name))).collect();
    let account = cluster.admit_connector(&["watch", "pools"]).await;
    let _connector = connect(&stack, "kubernetes", json!({"pools": settings}), &account).await;
    for (name, pool) in pools.iter() {
        stack.publish(&format!("policy.{name}"), pool.case.policy()).await;
    }
    let mut faults =
        join_all(trials.into_iter().map(Trial::play)).await.into_iter().filter_map(Result::err).collect_vec();

    let status = stack.run(&["status", "--all", "--json"]).json();
    for (name, _) in
        pools.iter().filter(|(_, pool)| pool.case.workloads.values().any(|workload| workload.never))
    {
        let row = status["targets"].as_array().unwrap().iter().find(|row| row["target"] == **name).unwrap();
        faults.extend(
            (row["hold"] != "unplaceable").then(|| format!("{name} has a pod with no place, and says {row}")),
        );
    }
    assert_eq!(stack.scalar::<i64>("SELECT count(*) FROM evenkeel.rejections").await, 0);
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
