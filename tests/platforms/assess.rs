//! `evenkeel assess`, on a real Prometheus that is backfilled with what a fleet would have left there.
//! The autoscalers here are written apart from the product's models, so that each checks the other.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;

use serde_json::{Value, json};

use crate::rigs::kubernetes::{HPAS, Kubernetes};
use crate::rigs::nomad::Nomad;
use crate::rigs::prometheus::Prometheus;
use crate::support::{Stack, evenkeel, run};

const TICK: i64 = 15;
const HOURS: i64 = 36;
const STARTUP: i64 = 90;
const MAX: usize = 40;
/// What a pod requests, and an allocation.
const CORES: f64 = 0.5;
const MHZ: f64 = 500.0;

#[derive(Clone, Copy, PartialEq)]
enum Scaler {
    /// On pods' CPU, with this target as a share of their requests.
    Hpa(f64),
    /// On the total, where a pod should take one unit of load.
    Keda,
    Nomad(f64),
}

/// Series in the OpenMetrics format, each with its samples together.
#[derive(Default)]
struct Page(BTreeMap<String, String>);

impl Page {
    fn add(&mut self, series: String, value: f64, time: i64) {
        writeln!(self.0.entry(series.clone()).or_default(), "{series} {value} {time}").unwrap();
    }

    fn text(self) -> String {
        self.0.into_values().chain(["# EOF\n".into()]).collect()
    }
}

struct Pod {
    number: usize,
    ready_at: i64,
    cpu_seconds: f64,
}

/// The tasks that the load would fill: a wave of six hours, and some noise.
fn load(second: i64) -> f64 {
    let second = second as f64;
    4.0 + 2.5 * (second / 21_600.0 * std::f64::consts::TAU).sin() + 0.15 * (second / 97.0).sin()
}

/// Drives one workload, and notes what would have been scraped. Returns its task-hours.
fn drive(page: &mut Page, name: &str, scaler: Scaler, start: i64) -> f64 {
    let (mut pods, mut proposals) = (Vec::<Pod>::new(), VecDeque::new());
    let (mut desired, mut made, mut cooling_until, mut task_hours) = (6, 0, 0, 0.0);
    for second in (0..=HOURS * 3600).step_by(TICK as usize) {
        pods.truncate(desired);
        while pods.len() < desired {
            made += 1;
            pods.push(Pod {
                number: made,
                ready_at: if second == 0 { 0 } else { second + STARTUP },
                cpu_seconds: 0.0,
            });
        }
        let ready = pods.iter().filter(|pod| pod.ready_at <= second).count();
        let (share, time) = (load(second) / ready as f64, start + second);
        pods[..ready].iter_mut().for_each(|pod| pod.cpu_seconds += share * CORES * TICK as f64);
        task_hours += (desired as i64 * TICK) as f64 / 3600.0;

        if second % 60 == 0 {
            scrape(page, name, scaler, &pods, (ready, share), time);
        }
        let ratio = match scaler {
            Scaler::Hpa(target) | Scaler::Nomad(target) => load(second) / target / desired as f64,
            Scaler::Keda => load(second) / desired as f64,
        };
        let needed = ((ratio * desired as f64).ceil() as usize).clamp(2, MAX);
        if let Scaler::Nomad(_) = scaler {
            if second >= cooling_until && (ratio - 1.0).abs() > 0.01 && needed != desired {
                (desired, cooling_until) = (needed, second + 600);
            }
        } else {
            proposals.push_front(if (ratio - 1.0).abs() <= 0.1 { desired } else { needed });
            proposals.truncate(20);
            desired = *proposals.iter().max().unwrap();
        }
    }
    task_hours
}

fn scrape(
    page: &mut Page,
    name: &str,
    scaler: Scaler,
    pods: &[Pod],
    (ready, share): (usize, f64),
    time: i64,
) {
    if let Scaler::Nomad(_) = scaler {
        let group = format!(r#"namespace="retail",job="nomad",exported_job="{name}",task_group="{name}""#);
        for (state, count) in [("running", ready), ("starting", pods.len() - ready), ("queued", 0)] {
            page.add(format!("nomad_nomad_job_summary_{state}{{{group}}}"), count as f64, time);
        }
        // A backfill has no staleness markers, so an allocation that has gone says zero.
        for slot in 0..16 {
            let task = format!(r#"{group},task="app",alloc_id="{slot}""#);
            let used = if slot < ready { share * MHZ } else { 0.0 };
            page.add(format!("nomad_client_allocs_cpu_total_ticks{{{task}}}"), used, time);
            page.add(format!("nomad_client_allocs_cpu_allocated{{{task}}}"), MHZ, time);
        }
        return;
    }
    let deployment = format!(r#"namespace="default",deployment="{name}""#);
    page.add(format!("kube_deployment_spec_replicas{{{deployment}}}"), pods.len() as f64, time);
    page.add(format!("kube_deployment_status_replicas_ready{{{deployment}}}"), ready as f64, time);
    let owner = format!(
        r#"namespace="default",replicaset="{name}-7d9f8c6b5",owner_kind="Deployment",owner_name="{name}""#
    );
    page.add(format!("kube_replicaset_owner{{{owner}}}"), 1.0, time);
    page.add(format!(r#"requests{{service="{name}"}}"#), 20.0 * share * ready as f64, time);
    // A DaemonSet's pod, whose name looks like one of the Deployment's.
    let stranger = format!(r#"namespace="default",pod="{name}-agent-x7k2p",container="agent""#);
    page.add(format!("container_cpu_usage_seconds_total{{{stranger}}}"), time as f64, time);
    for Pod { number, cpu_seconds, .. } in pods {
        let pod = format!(r#"namespace="default",pod="{name}-7d9f8c6b5-{number:05}""#);
        page.add(
            format!(r#"kube_pod_container_resource_requests{{{pod},container="app",resource="cpu"}}"#),
            CORES,
            time,
        );
        // cAdvisor reports the container, and the pod as a whole.
        for container in [r#",container="app""#, ""] {
            page.add(format!("container_cpu_usage_seconds_total{{{pod}{container}}}"), *cpu_seconds, time);
        }
    }
}

fn hpa(name: &str, metric: Value) -> Value {
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name},
           "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
                    "minReplicas": 2, "maxReplicas": MAX, "metrics": [metric]}})
}

fn cpu(percent: u32) -> Value {
    json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": percent}}})
}

const NOMAD_JOB: &str = r#"job "batch" {
  namespace = "retail"
  group "batch" {
    count = 0
    task "app" {
      driver = "raw_exec"
      config { command = "true" }
    }
    scaling {
      min = 0
      max = 40
      policy {
        cooldown = "10m"
        check "cpu" {
          source = "nomad-apm"
          query  = "avg_cpu-allocated"
          strategy "target-value" { target = 60 }
        }
      }
    }
  }
}"#;

#[track_caller]
fn named<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut workloads = report["workloads"].as_array().unwrap().iter();
    let is_it = |workload: &&Value| workload["name"].as_str().unwrap().rsplit('/').next() == Some(name);
    workloads.find(is_it).unwrap_or_else(|| panic!("no {name} in {report}"))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backfilled_fleet_is_assessed_from_files_and_from_the_cluster() {
    let folder = tempfile::tempdir().unwrap();
    let until = (chrono::Utc::now().timestamp() / 86_400 - 1) * 86_400;
    let (mut page, start) = (Page::default(), until - HOURS * 3600);
    let scalers = [
        ("web", Scaler::Hpa(0.5)),
        ("drifted", Scaler::Hpa(0.5)),
        ("worker", Scaler::Keda),
        ("adapted", Scaler::Keda),
        ("batch", Scaler::Nomad(0.6)),
    ];
    let task_hours =
        BTreeMap::from(scalers.map(|(name, scaler)| (name, drive(&mut page, name, scaler, start))));
    // Its limit is too low for any query of CPU in one piece, and it has a path of its own, as Mimir does.
    let flags = ["--query.max-samples=15000", "--web.route-prefix=/prom"];
    let prometheus = Prometheus::backfilled(folder.path(), &page.text(), &flags);
    let assess = |path: &str, flags: &[&str]| {
        let (mut command, url) = (evenkeel(), format!("{}{path}", prometheus.url()));
        command.args([
            "assess",
            "--json",
            "--since",
            "3d",
            "--until",
            &until.to_string(),
            "--prometheus",
            &url,
        ]);
        command.args(["--header", "X-Scope-OrgID: shop"]).args(flags).current_dir(folder.path());
        command
    };

    let external = json!({"type": "External", "external": {"metric": {"name": "rps"}, "target": {"type": "AverageValue", "averageValue": "20"}}});
    let trigger = json!({"type": "prometheus", "metadata": {"serverAddress": prometheus.url(), "threshold": "20", "query": r#"sum(requests{service="worker"})"#}});
    let keda = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": "worker"},
                      "spec": {"scaleTargetRef": {"name": "worker"}, "minReplicaCount": 2, "maxReplicaCount": MAX, "triggers": [trigger]}});
    let hpas =
        [hpa("web", cpu(50)), hpa("drifted", cpu(80)), hpa("ghost", cpu(50)), hpa("adapted", external)];
    std::fs::write(folder.path().join("fleet.json"), json!([hpas, keda]).to_string()).unwrap();
    std::fs::write(folder.path().join("batch.nomad.hcl"), NOMAD_JOB).unwrap();
    let report = run(&mut assess("/prom", &["fleet.json", "batch.nomad.hcl", "--out", "out"])).json();

    for (name, hours) in &task_hours {
        let workload = named(&report, name);
        let counted = workload["recorded"]["task_hours"].as_f64().unwrap_or_else(|| panic!("{workload}"));
        assert!((counted / hours - 1.0).abs() < 0.01, "{name} had {hours} task-hours: {workload}");
    }
    for name in ["web", "worker", "batch"] {
        let workload = named(&report, name);
        assert!(workload["model"]["count_error"].as_f64().is_some_and(|error| error < 0.06), "{workload}");
    }
    let web = named(&report, "web");
    assert_eq!(web["verdict"], "saves", "{web}");
    assert!((0.25..0.5).contains(&web["saving"]["share"].as_f64().unwrap()), "{web}");
    assert_eq!(
        web["recorded"]["core_hours"].as_f64(),
        web["recorded"]["task_hours"].as_f64().map(|hours| hours * CORES)
    );
    for (name, verdict, reason) in [
        ("drifted", "unverified", "does not reproduce the record"),
        ("ghost", "failed", "kube_deployment_spec_replicas"),
        ("adapted", "not_simulated", "adapted.rps=PROMQL"),
    ] {
        let workload = named(&report, name);
        assert!(workload["verdict"] == verdict && workload["saving"].is_null(), "{workload}");
        assert!(workload["reason"].as_str().unwrap().contains(reason), "{workload}");
    }
    run(evenkeel().arg("check").arg(folder.path().join("out/policies.yaml"))).ok();
    assert!(run(&mut assess("/wrong", &["fleet.json"])).fails(1).contains("cannot query Prometheus: 404"));

    // The same from the API server, which has no KEDA, with the adapter's query given.
    let cluster = Kubernetes::with(folder.path(), &["--controllers=garbagecollector"]).await;
    for hpa in [&hpas[0], &hpas[3]] {
        cluster.api.post(HPAS, hpa.clone()).await;
    }
    let query = r#"default/adapted.rps=requests{service="adapted"}"#;
    let listed =
        run(assess("/prom", &["--query", query]).env("KUBECONFIG", folder.path().join("admin.kubeconfig")))
            .json();
    assert_eq!(named(&listed, "web")["recorded"], web["recorded"]);
    assert_eq!(named(&listed, "adapted")["model"]["agrees"], true, "{listed}");
    drop(cluster);

    // And from Nomad, with no more rights than the manual names.
    let _turn = crate::nomad::ONE_AT_A_TIME.lock().await;
    let stack = Stack::start().await;
    let nomad = Nomad::start(&stack).await;
    nomad.run(&["job", "run", "-detach", folder.path().join("batch.nomad.hcl").to_str().unwrap()]).ok();
    let rights = r#"namespace "retail" { capabilities = ["list-scaling-policies", "read-scaling-policy"] }"#;
    let listed = run(assess("/prom", &["--nomad"]).envs(nomad.variables_with(rights))).json();
    assert_eq!(named(&listed, "batch")["model"], named(&report, "batch")["model"]);
}
