//! PromQL for a workload's counts and use, on the series of kube-state-metrics, cAdvisor and Nomad.
//! Every query takes the `max` over whatever scraped a thing twice.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::core::time::Span;

/// Kubernetes cuts a pod's name here, and then adds five characters.
const POD_PREFIX_CHARS: usize = 58;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    Cpu,
    Memory,
    /// Nomad's share of one of the host's cores.
    CpuPercent,
}

#[derive(Clone, Debug)]
pub(crate) enum Place {
    Kubernetes { namespace: String, kind: String, name: String, hpa: String },
    Nomad { namespace: String, job: String, group: String },
}

pub(crate) struct Queries<'a> {
    pub place: &'a Place,
    /// More matchers for every series, such as a cluster's name.
    pub selector: Option<&'a str>,
    pub rate_window: Span,
    /// The ReplicaSets that the workload has owned, where kube-state-metrics says.
    pub replica_sets: Vec<String>,
}

/// A JSON string is a PromQL string.
fn quoted(text: &str) -> Value {
    json!(text)
}

/// A pattern for the pods that something called `owner` makes.
fn pods_of(owner: &str) -> String {
    let prefix = format!("{owner}-");
    prefix
        .chars()
        .take(POD_PREFIX_CHARS)
        .map(|c| if c.is_alphanumeric() || c == '-' { c.into() } else { format!("\\{c}") })
        .join("")
}

impl Queries<'_> {
    fn series(&self, metric: &str, matchers: &str) -> String {
        let (Place::Kubernetes { namespace, .. } | Place::Nomad { namespace, .. }) = self.place;
        let selector = self.selector.map(|selector| format!(",{selector}")).unwrap_or_default();
        let select =
            |own: &str| format!("{metric}{{namespace={},{own}{matchers}{selector}}}", quoted(namespace));
        match self.place {
            Place::Kubernetes { .. } => select(""),
            // Prometheus renames Nomad's `job`, unless it is told to honour labels.
            Place::Nomad { job, group, .. } => {
                let with = |label| select(&format!("{label}={},task_group={}", quoted(job), quoted(group)));
                format!("({} or {})", with("exported_job"), with("job"))
            }
        }
    }

    /// Ways to the count that was ordered and to the count that was ready, the best first.
    pub(crate) fn counts(&self) -> (Vec<String>, Vec<String>) {
        let Place::Kubernetes { kind, name, hpa, .. } = self.place else {
            let state =
                |state| format!("max({})", self.series(&format!("nomad_nomad_job_summary_{state}"), ""));
            let ordered = ["running", "starting", "queued"].map(state).join(" + ");
            return (vec![ordered, state("running")], vec![state("running")]);
        };
        let of = |label: &str, name: &str, field: &str| {
            format!(
                "max({})",
                self.series(&format!("kube_{label}_{field}"), &format!("{label}={}", quoted(name)))
            )
        };
        let kind = kind.to_lowercase();
        let (ordered, ready): (&[_], &[_]) = match kind.as_str() {
            "deployment" => (&["spec_replicas"], &["status_replicas_ready", "status_replicas_available"]),
            "statefulset" => (&["replicas"], &["status_replicas_ready"]),
            "replicaset" => (&["spec_replicas"], &["status_ready_replicas"]),
            _ => (&[], &[]),
        };
        let own = |fields: &[&str]| fields.iter().map(|field| of(&kind, name, field)).collect::<Vec<_>>();
        let by_hpa = ["status_desired_replicas", "status_current_replicas"]
            .map(|field| of("horizontalpodautoscaler", hpa, field));
        (own(ordered).into_iter().chain(by_hpa).collect(), own(ready))
    }

    /// For one point every `step`. `None` where the pods have no ReplicaSet.
    pub(crate) fn owned_replica_sets(&self, step: Span) -> Option<String> {
        let Place::Kubernetes { kind, name, .. } = self.place else { return None };
        let owned = self.series(
            "kube_replicaset_owner",
            &format!("owner_kind={},owner_name={}", quoted(kind), quoted(name)),
        );
        let query = format!("max by (replicaset) (max_over_time({owned}[{}s]))", step.secs_f64());
        (!matches!(kind.as_str(), "StatefulSet" | "ReplicaSet")).then_some(query)
    }

    /// Matchers for the workload's containers, or for one of them.
    fn containers(&self, container: Option<&str>) -> String {
        let Place::Kubernetes { kind, name, .. } = self.place else {
            return container.map(|task| format!(",task={}", quoted(task))).unwrap_or_default();
        };
        let pods = match kind.as_str() {
            "StatefulSet" => format!("{}[0-9]+", pods_of(name)),
            "ReplicaSet" => format!("{}[a-z0-9]{{5}}", pods_of(name)),
            _ if self.replica_sets.is_empty() => format!("{}[a-z0-9]{{5,10}}-[a-z0-9]{{5}}", pods_of(name)),
            _ => format!("({})[a-z0-9]+", self.replica_sets.iter().map(|set| pods_of(set)).join("|")),
        };
        // cAdvisor also reports each pod as a whole, and its sandbox.
        let own = container
            .map_or(r#"container!="",container!="POD""#.into(), |name| format!("container={}", quoted(name)));
        format!("pod=~{},{own}", quoted(&pods))
    }

    /// Over all tasks: cores or MHz, bytes, or percent.
    pub(crate) fn usage(&self, resource: Resource, container: Option<&str>) -> String {
        let series = |metric| self.series(metric, &self.containers(container));
        match (self.place, resource) {
            (Place::Kubernetes { .. }, Resource::Cpu | Resource::CpuPercent) => {
                let (counter, window) =
                    (series("container_cpu_usage_seconds_total"), self.rate_window.secs_f64().ceil());
                format!("sum(max by (pod, container) (rate({counter}[{window}s])))")
            }
            // cAdvisor dates its samples, so a pod that has gone would linger for five minutes.
            (Place::Kubernetes { .. }, Resource::Memory) => {
                let (gauge, window) =
                    (series("container_memory_working_set_bytes"), self.rate_window.secs_f64().ceil());
                format!("sum(max by (pod, container) (last_over_time({gauge}[{window}s])))")
            }
            (Place::Nomad { .. }, _) => {
                let metric = match resource {
                    Resource::Cpu => "nomad_client_allocs_cpu_total_ticks",
                    Resource::CpuPercent => "nomad_client_allocs_cpu_total_percent",
                    Resource::Memory => "nomad_client_allocs_memory_usage",
                };
                format!("sum(max by (alloc_id, task) ({}))", series(metric))
            }
        }
    }

    /// What one task requests and, where it has one, its limit, in the unit of [`Self::usage`].
    pub(crate) fn size(&self, resource: Resource, container: Option<&str>) -> (String, Option<String>) {
        let (name, containers) =
            (if resource == Resource::Memory { "memory" } else { "cpu" }, self.containers(container));
        if let Place::Nomad { .. } = self.place {
            let allocated = self.series(&format!("nomad_client_allocs_{name}_allocated"), &containers);
            return (format!("avg(sum by (alloc_id) (max by (alloc_id, task) ({allocated})))"), None);
        }
        let [requests, limits] = ["requests", "limits"].map(|kind| {
            let series = self.series(
                &format!("kube_pod_container_resource_{kind}"),
                &format!("{containers},resource=\"{name}\""),
            );
            format!("(max by (pod, container) ({series}))")
        });
        // A pod has a limit only if each of its containers has.
        let limit =
            format!("avg(sum by (pod) {limits} and count by (pod) {limits} >= count by (pod) {requests})");
        (format!("avg(sum by (pod) {requests})"), Some(limit))
    }
}
