//! Plays one case, and says what is wrong with the outcome.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

use super::case::{DEBOUNCE, Step, Workload};
use super::cloud::{Pool, Record, app, is_ready, pod_path, text};
use crate::rigs::kubernetes::condition;
use crate::support::until;

/// Time is counted in looks, so that a stall of the machine does not count.
const LOOKS_A_SECOND: u64 = 2;
/// A right state must last this long, so that a wrong scale-in has had its chance.
const QUIET: u64 = (2 * DEBOUNCE + 1) * LOOKS_A_SECOND;
const LONGEST_STEP: u64 = 120 * LOOKS_A_SECOND;
/// Calls of the cloud that change nothing, and scale-ins that are given up.
const IDLE_CALLS: usize = 2;
const UNCORDONS: usize = 3;

pub struct Trial {
    pub pool: Arc<Pool>,
    replicas: BTreeMap<String, u32>,
    gated: BTreeSet<String>,
    cordoned: Vec<String>,
    /// At the start of the step: each group's size, and the machines that had ever been launched.
    sizes: BTreeMap<String, usize>,
    launched: usize,
}

fn has_taint(node: &Value, is_wanted: impl Fn(&str) -> bool) -> bool {
    node["spec"]["taints"].as_array().into_iter().flatten().any(|taint| is_wanted(text(&taint["key"])))
}

impl Trial {
    /// Brings the case to where evenkeel finds it.
    pub async fn set_up(pool: Arc<Pool>) -> Self {
        let workloads = &pool.case.workloads;
        let mut trial = Self {
            replicas: workloads.iter().map(|(name, workload)| (name.clone(), workload.replicas())).collect(),
            gated: workloads
                .iter()
                .filter(|(_, workload)| workload.gated)
                .map(|(name, _)| name.clone())
                .collect(),
            cordoned: Vec::new(),
            sizes: BTreeMap::new(),
            launched: 0,
            pool: pool.clone(),
        };
        pool.api.post("/api/v1/namespaces", json!({"metadata": {"name": pool.case.name}})).await;
        let is_open =
            |node: &Value| is_ready(node) && !has_taint(node, |key| key.starts_with("node.kubernetes.io/"));
        trial
            .until("the first nodes", |record| {
                record.nodes.values().filter(|node| is_open(node)).count() == record.machines.len()
            })
            .await;
        for (name, workload) in workloads {
            trial.create(name, workload).await;
        }
        pool.record().uncordoned.clear();
        trial.begin_count();
        trial.act(&pool.case.first).await;
        trial
    }

    async fn until(&self, what: &str, holds: impl Fn(&Record) -> bool) {
        until(&format!("{what} in {}", self.pool.case.name), async || holds(&self.pool.record())).await;
    }

    async fn create(&self, name: &str, workload: &Workload) {
        let (pool, namespace) = (&self.pool, &self.pool.case.name);
        let mut others = pool.record().machines.keys().cloned().collect_vec();
        others.retain(|node| !workload.start_on.is_empty() && !workload.start_on.contains(node));
        self.set_cordon(&others, true).await;
        for (collection, object) in workload.objects(namespace, name) {
            pool.api.post(&collection, object).await;
        }
        if workload.volume.is_some() {
            let claim = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}");
            until(&claim, async || pool.api.get(&claim).await["status"]["phase"] == "Bound").await;
        }
        let may_wait = workload.start_on.is_empty() && !workload.must_stay() && workload.volume.is_none();
        let is_considered =
            |pod: &&Value| is_ready(pod) || may_wait && condition(pod, "PodScheduled")["status"] == "False";
        self.until(name, |record| {
            record.pods_of(name).filter(is_considered).count() == self.wanted(name, record)
        })
        .await;
        self.set_cordon(&others, false).await;
    }

    fn wanted(&self, workload: &str, record: &Record) -> usize {
        let is_daemon = self.pool.case.workloads[workload].kind() == "DaemonSet";
        if is_daemon { record.machines.len() } else { self.replicas[workload] as usize }
    }

    async fn set_cordon(&self, nodes: &[String], on: bool) {
        for node in nodes {
            self.pool.api.patch(&self.pool.node_path(node), json!({"spec": {"unschedulable": on}})).await;
            self.until("a cordon", |record| {
                has_taint(&record.nodes[node], |key| key.ends_with("/unschedulable")) == on
            })
            .await;
        }
    }

    fn begin_count(&mut self) {
        let record = self.pool.record();
        self.sizes =
            self.pool.case.groups.keys().map(|group| (group.clone(), record.size(&[group]))).collect();
        self.launched = record.launched.values().sum();
    }

    async fn act(&mut self, step: &Step) {
        let pool = self.pool.clone();
        for (node, annotations) in &step.annotate {
            pool.api.patch(&pool.node_path(node), json!({"metadata": {"annotations": annotations}})).await;
        }
        for (node, kind) in &step.condition {
            pool.report(node, kind, "True").await;
            self.until("its taint", |record| {
                has_taint(&record.nodes[node], |key| key.ends_with("-pressure"))
            })
            .await;
        }
        self.set_cordon(&step.cordon, true).await;
        self.cordoned.extend(step.cordon.iter().cloned());
        for node in &step.kill {
            pool.kill(node).await;
        }
        for name in &step.ungate {
            self.gated.remove(name);
            let paths = pool.record().pods_of(name).map(pod_path).collect_vec();
            for path in paths {
                pool.api.patch(&path, json!({"spec": {"schedulingGates": null}})).await;
            }
        }
        for (name, count) in &step.scale {
            self.replicas.insert(name.clone(), *count);
            let path = format!("{}/{name}", pool.case.workloads[name].collection(&pool.case.name));
            pool.api.patch(&path, json!({"spec": {"replicas": count}})).await;
        }
    }

    /// Fails with the faults of the first step that has any.
    pub async fn play(mut self) -> Result<(), String> {
        let pool = self.pool.clone();
        for (number, step) in [&pool.case.first].into_iter().chain(&pool.case.then).enumerate() {
            if number > 0 {
                self.act(step).await;
            }
            if step.expect.is_none() {
                continue;
            }
            let faults = self.settle(step).await;
            if !faults.is_empty() {
                let (name, record) = (&pool.case.name, pool.record());
                return Err(format!(
                    "{name}, step {number}: {faults:?}\n  {}\n  {:?}",
                    self.picture(&record),
                    record.calls
                ));
            }
            self.begin_count();
        }
        Ok(())
    }

    async fn settle(&self, step: &Step) -> Vec<String> {
        let (mut last, mut quiet, mut lacking) = (String::new(), 0, Vec::new());
        for _ in 0..LONGEST_STEP {
            tokio::time::sleep(Duration::from_millis(1000 / LOOKS_A_SECOND)).await;
            let record = self.pool.record();
            let (picture, harm) = (self.picture(&record), self.harm(step, &record));
            lacking = self.shortcomings(step, &record);
            quiet = if picture == last && lacking.is_empty() { quiet + 1 } else { 0 };
            if !harm.is_empty() || quiet >= QUIET {
                return harm;
            }
            last = picture;
        }
        lacking.push("it has not settled".into());
        lacking
    }

    fn evicted<'a>(&self, record: &'a Record) -> impl Iterator<Item = &'a Value> {
        let departed = record.departed.values().map(|(pod, _)| pod);
        departed.filter(|pod| condition(pod, "DisruptionTarget")["reason"] == "EvictionByEvictionAPI")
    }

    /// What is wrong now, and could yet be put right.
    fn shortcomings(&self, step: &Step, record: &Record) -> Vec<String> {
        let (pool, mut faults) = (&self.pool, Vec::new());
        for (name, workload) in &pool.case.workloads {
            let wanted =
                if workload.never || self.gated.contains(name) { 0 } else { self.wanted(name, record) };
            let ready = record.pods_of(name).filter(|pod| is_ready(pod)).count();
            faults.extend((ready != wanted).then(|| format!("{name} has {ready} of {wanted} pods ready")));
        }
        for (groups, count) in step.expect.iter().flat_map(|expected| pool.case.expected(expected)) {
            let size = record.size(&groups);
            faults.extend(
                (size != count).then(|| format!("{} has {size} nodes, not {count}", groups.join("+"))),
            );
        }
        let in_vain = self.evicted(record).filter(|pod| record.machines.contains_key(pool.node_of(pod)));
        faults.extend(in_vain.map(|pod| format!("{} was evicted from a node that stayed", app(pod))));
        let closed = record
            .nodes
            .iter()
            .filter(|(name, node)| node["spec"]["unschedulable"] == true && !self.cordoned.contains(name));
        faults.extend(closed.map(|(name, _)| format!("{name} is left cordoned")));
        faults
    }

    /// What has been done, and cannot be undone.
    fn harm(&self, step: &Step, record: &Record) -> Vec<String> {
        let (case, mut harm) = (&self.pool.case, record.harm.iter().cloned().collect_vec());
        let size_at_start = |groups: &[&str]| groups.iter().map(|group| self.sizes[*group]).sum::<usize>();
        let expected = step.expect.iter().flat_map(|expected| case.expected(expected));
        let enough = step
            .peak
            .unwrap_or_else(|| expected.map(|(groups, count)| count.max(size_at_start(&groups))).sum());
        let used =
            self.sizes.values().sum::<usize>() + record.launched.values().sum::<usize>() - self.launched;
        harm.extend((used > enough).then(|| format!("it used {used} nodes, where {enough} would do")));
        let lost = self.evicted(record).filter(|pod| case.workloads[app(pod)].must_stay());
        harm.extend(lost.map(|pod| format!("{} had to stay, and was evicted", app(pod))));
        let deleted =
            step.keep.iter().chain(&self.cordoned).filter(|node| !record.machines.contains_key(*node));
        harm.extend(deleted.map(|node| format!("{node} had to stay, and was deleted")));
        let reopened = self.cordoned.iter().filter(|node| record.uncordoned.contains(node));
        harm.extend(reopened.map(|node| format!("a person's cordon on {node} was lifted")));
        harm.extend(
            (record.idle_calls > IDLE_CALLS).then(|| "many calls of the cloud changed nothing".into()),
        );
        harm.extend((record.uncordoned.len() > UNCORDONS).then(|| "many drains were given up".into()));
        harm
    }

    /// Each machine with its pods, and last the pods that have none.
    fn picture(&self, record: &Record) -> String {
        let places = record.machines.keys().map(String::as_str).chain([""]);
        let pods_on = |node: &str| {
            record.pods.values().filter(|pod| self.pool.node_of(pod) == node).map(app).sorted().join(" ")
        };
        places.map(|node| format!("{node}[{}]", pods_on(node))).join(" ")
    }
}
