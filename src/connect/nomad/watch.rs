//! Following Nomad. Its event stream can skip without saying so, and its allocation events lack
//! their job, so an event only says what to read again.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::Nomad;
use super::job::{Allocation, Job, JobId, JobState, refusal};
use super::json::{each, entries, text};
use super::node::Node;
use crate::connect::commands::Commands;
use crate::connect::ledger::SentInventories;
use crate::connect::link::{Link, Resync};
use crate::connect::reload::Live;
use crate::connect::retry::Backoff;
use crate::connect::{legal_text, now};
use crate::core::input::TaskState;
use crate::core::name::Text;

/// Between two rounds of reading, so that a busy job's events are taken together.
const PAUSE: Duration = Duration::from_millis(100);
/// Bytes in one batch of events.
const LINE_BYTES: usize = 256 << 20;

/// What an event says has changed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Changed {
    Job(JobId),
    Node(String),
}

/// From one line of the event stream. Allocations, deployments and evaluations count for their job.
fn changes(batch: &Value) -> impl Iterator<Item = Changed> {
    each(&batch["Events"]).filter_map(|event| {
        let (topic, key) = (text(&event["Topic"]), text(&event["Key"]));
        let id = match topic {
            "Node" => return Some(Changed::Node(key.into())),
            "Job" => key,
            _ => event["Payload"][topic]["JobID"].as_str()?,
        };
        Some(Changed::Job(JobId { namespace: text(&event["Namespace"]).into(), id: id.into() }))
    })
}

/// What must be read again. It holds each job and node at most once.
#[derive(Default)]
struct Outdated {
    everything: Option<Resync>,
    some: BTreeSet<Changed>,
}

pub(super) struct Watch {
    nomad: Arc<Nomad>,
    link: Link,
    commands: Arc<Commands<Live<Nomad>>>,
    outdated: Mutex<Outdated>,
    wake: Notify,
}

impl Watch {
    pub(super) async fn run(nomad: Arc<Nomad>, link: Link, commands: Arc<Commands<Live<Nomad>>>) {
        let watch = Self { nomad, link, commands, outdated: Mutex::default(), wake: Notify::new() };
        let own = watch.nomad.by_job.keys().map(|job| job.namespace.as_str());
        let namespaces: BTreeSet<_> = if watch.nomad.pools.is_empty() { own.collect() } else { ["*"].into() };
        watch.outdate(|outdated| outdated.everything = Some(Resync::AfterLoss));
        tokio::join!(
            join_all(namespaces.into_iter().map(|namespace| watch.listen(namespace))),
            watch.keep_up()
        );
    }

    fn outdate(&self, change: impl FnOnce(&mut Outdated)) {
        change(&mut self.outdated.lock());
        self.wake.notify_one();
    }

    async fn listen(&self, namespace: &str) {
        let topic = self.link.health.topic(format!("Nomad's events in namespace {namespace}"));
        let mut backoff = Backoff::new();
        loop {
            self.link.health.vital(&topic, self.read_events(namespace, &topic, &mut backoff).await);
            backoff.wait().await;
        }
    }

    async fn read_events(&self, namespace: &str, topic: &str, backoff: &mut Backoff) -> Result<()> {
        let has_pools = !self.nomad.pools.is_empty();
        let topics = ["Job", "Allocation", "Deployment", "Evaluation", "Node"];
        let response = self.nomad.api.events(namespace, &topics[..if has_pools { 5 } else { 4 }]).await?;
        self.link.health.vital(topic, Ok(()));
        self.outdate(|outdated| outdated.everything = Some(Resync::AfterLoss));
        let bytes = StreamReader::new(
            response.bytes_stream().map_err(|error| std::io::Error::other(error.without_url())),
        );
        let mut lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(LINE_BYTES));
        while let Some(line) = lines.next().await {
            let is_followed = |changed: &Changed| {
                has_pools || matches!(changed, Changed::Job(id) if self.nomad.by_job.contains_key(id))
            };
            let batch: Value = serde_json::from_str(&line?)?;
            backoff.reset();
            self.outdate(|outdated| outdated.some.extend(changes(&batch).filter(is_followed)));
        }
        bail!("the stream ended")
    }

    async fn keep_up(&self) {
        let (mut resync, mut backoff) = (self.link.resync.clone(), Backoff::new());
        let mut sent = SentInventories::default();
        loop {
            tokio::select! {
                () = self.wake.notified() => {}
                why = self.nomad.pools.changed() => self.regroup(why).await,
                _ = resync.changed() => {
                    let (mut outdated, why) = (self.outdated.lock(), *resync.borrow());
                    outdated.everything = outdated.everything.filter(|due| *due == Resync::AfterLoss).or(Some(why));
                }
            }
            let Outdated { everything, some } = std::mem::take(&mut *self.outdated.lock());
            let outcome = match everything {
                Some(why) => self.read_everything(why, &mut sent).await,
                None => self.read_some(some).await,
            };
            if self.link.health.vital("Nomad", outcome).is_none() {
                self.outdate(|outdated| outdated.everything = Some(Resync::AfterLoss));
                backoff.wait().await;
            } else {
                backoff.reset();
            }
            sleep(PAUSE).await;
        }
    }

    /// Places the nodes afresh, since a cloud has listed other groups or machines.
    async fn regroup(&self, resync: Option<Resync>) {
        let is_all_due = {
            let mut outdated = self.outdated.lock();
            outdated.everything = resync.or(outdated.everything);
            outdated.everything.is_some()
        };
        if !is_all_due {
            let events = self.nomad.world.lock().changes(now());
            self.link.publish(events).await;
            self.nomad.pools.listed_groups().iter().for_each(|group| self.commands.look_at(group));
        }
    }

    async fn read_everything(&self, why: Resync, sent: &mut SentInventories) -> Result<()> {
        let (nomad, started) = (&self.nomad, now());
        let (mut jobs, mut nodes) = (nomad.by_job.keys().cloned().collect::<BTreeSet<_>>(), Vec::new());
        if !nomad.pools.is_empty() {
            let listed: Vec<Value> = nomad.api.get("*", &["jobs"]).await?;
            let alive = listed.into_iter().filter(|job| job["Status"] != "dead");
            jobs.extend(alive.map(serde_json::from_value).collect::<Result<Vec<JobId>, _>>()?);
            let listed: Vec<Value> = nomad.api.get("*", &["nodes"]).await?;
            nodes.extend(listed.iter().filter_map(|node| node["ID"].as_str().map(String::from)));
        }
        let (jobs, nodes) = self.fetch(jobs, nodes).await?;
        let events = {
            let mut world = nomad.world.lock();
            world.jobs = jobs.into_iter().filter_map(|(id, state)| Some((id, state?.into()))).collect();
            world.nodes = nodes.into_iter().filter_map(|(id, node)| Some((id, node?))).collect();
            let before = world.rebuild();
            world.ledger.resync(&before, why, sent, started)
        };
        self.link.publish(events).await;
        let mut groups = nomad.world.lock().ledger.groups();
        groups.extend(nomad.pools.listed_groups());
        nomad.targets.keys().chain(&groups).for_each(|target| self.commands.look_at(target));
        Ok(())
    }

    async fn read_some(&self, changed: BTreeSet<Changed>) -> Result<()> {
        let (mut jobs, mut nodes) = (BTreeSet::new(), Vec::new());
        for changed in changed {
            match changed {
                Changed::Job(id) => drop(jobs.insert(id)),
                Changed::Node(id) => nodes.push(id),
            }
        }
        let ((jobs, nodes), mut events) = (self.fetch(jobs, nodes).await?, Vec::new());
        for (id, node) in nodes {
            events.extend(self.nomad.world.lock().set_node(id, node, now()));
        }
        for (id, state) in jobs {
            let targets = self.nomad.by_job.get(&id);
            // A pool's finished jobs would pile up.
            let state = state.filter(|state| targets.is_some() || state.tasks().next().is_some());
            events.extend(self.nomad.world.lock().set_job(id, state, now()));
            targets.into_iter().flatten().for_each(|(_, target)| self.commands.look_at(target));
        }
        self.link.publish(events).await;
        Ok(())
    }

    async fn fetch(&self, jobs: BTreeSet<JobId>, nodes: Vec<String>) -> Result<Fetched> {
        let jobs = try_join_all(jobs.into_iter().map(|id| async {
            let state =
                self.fetch_job(&id).await.with_context(|| format!("job {}/{}", id.namespace, id.id))?;
            anyhow::Ok((id, state))
        }));
        let nodes = try_join_all(nodes.into_iter().map(|id| async {
            let node: Option<Value> = self.nomad.api.find("*", &["node", &id]).await?;
            anyhow::Ok((id, node.as_ref().and_then(Node::new)))
        }));
        tokio::try_join!(jobs, nodes)
    }

    async fn fetch_job(&self, job @ JobId { namespace, id }: &JobId) -> Result<Option<JobState>> {
        let (api, before) =
            (&self.nomad.api, self.nomad.world.lock().jobs.get(job).cloned().unwrap_or_default());
        let Some(current) = api.find(namespace, &["job", id]).await?.as_ref().map(Job::new) else {
            return Ok(None);
        };
        let mut allocations: Vec<Allocation> = api.get(namespace, &["job", id, "allocations"]).await?;
        allocations.retain(|allocation| allocation.state() != TaskState::Stopped);
        allocations.sort_by(|a, b| a.id.cmp(&b.id));

        let mut earlier = HashMap::new();
        for Allocation { id, job_version, .. } in
            allocations.iter().filter(|own| own.job_version != current.version)
        {
            if !earlier.contains_key(job_version) {
                // Nomad keeps only the last few versions of a job, but each allocation keeps its own.
                let version = match before.earlier.get(job_version) {
                    Some(known) => Some(known.clone()),
                    None => api
                        .find::<Value>(namespace, &["allocation", id])
                        .await?
                        .map(|own| Job::new(&own["Job"])),
                };
                earlier.extend(version.map(|version| (*job_version, version)));
            }
        }
        let (queued, refusals) = self.queued(job).await?;
        let mut state =
            JobState { job: current, earlier, allocations, unplaced: before.unplaced.clone(), refusals };
        state.set_unplaced(&queued, || legal_text(&format!("unplaced-{}", uuid::Uuid::new_v4())));
        Ok(Some(state))
    }

    /// How many of each group's allocations a blocked evaluation is waiting to place, and why.
    async fn queued(
        &self,
        JobId { namespace, id }: &JobId,
    ) -> Result<(HashMap<String, u32>, HashMap<String, Text>)> {
        let summary: Value =
            self.nomad.api.find(namespace, &["job", id, "summary"]).await?.unwrap_or_default();
        let groups = entries(&summary["Summary"]);
        let queued =
            groups.filter_map(|(name, group)| Some((name.clone(), group["Queued"].as_u64()? as u32)));
        let mut queued: HashMap<_, _> = queued.filter(|(_, count)| *count > 0).collect();
        let mut refusals = HashMap::new();
        if !queued.is_empty() {
            let mut evaluations: Vec<Value> =
                self.nomad.api.get(namespace, &["job", id, "evaluations"]).await?;
            // An evaluation that was unblocked is `pending` while it is tried again.
            let is_open =
                |evaluation: &Value| evaluation["Status"] == "blocked" || evaluation["Status"] == "pending";
            if !evaluations.iter().any(is_open) {
                queued.clear();
            }
            // The newest has the last word.
            evaluations.sort_by_key(|evaluation| evaluation["ModifyIndex"].as_u64());
            let failures = evaluations.iter().flat_map(|evaluation| entries(&evaluation["FailedTGAllocs"]));
            refusals.extend(failures.map(|(group, metrics)| (group.clone(), refusal(metrics))));
        }
        Ok((queued, refusals))
    }
}

type Fetched = (Vec<(JobId, Option<JobState>)>, Vec<(String, Option<Node>)>);
