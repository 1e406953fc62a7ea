//! A set of sources at work, which can be changed without a restart.

use std::collections::HashMap;

use itertools::Itertools;
use tokio::task::JoinSet;

use super::outlet::Outlet;
use super::plan::Plan;
use crate::connect::link::Link;

/// Dropping it stops the sources and leaves their samples, as befits a restart.
pub(crate) struct Running {
    link: Link,
    jobs: HashMap<String, Started>,
}

struct Started {
    digest: u64,
    outlet: Outlet,
    task: JoinSet<()>,
}

impl Running {
    pub(crate) fn new(link: Link) -> Self {
        Self { link, jobs: HashMap::new() }
    }

    /// Why sources cannot be read just now.
    pub(crate) fn troubles(&self) -> Vec<String> {
        let trouble = |topic: &String| Some(format!("{topic}: {}", self.link.health.cause(topic)?));
        self.jobs.keys().sorted().filter_map(trouble).collect()
    }

    /// Makes `plan` the set. A source whose settings are the same goes on undisturbed, one that has
    /// changed takes over its own samples, and the samples of one that has gone are retired.
    pub(crate) async fn replace(&mut self, plan: Plan) {
        let mut earlier = std::mem::take(&mut self.jobs);
        let (kept, fresh): (Vec<_>, Vec<_>) = plan
            .jobs
            .into_iter()
            .partition(|job| earlier.get(&job.topic).is_some_and(|started| started.digest == job.digest));
        self.jobs.extend(kept.iter().filter_map(|job| earlier.remove_entry(&job.topic)));
        for started in earlier.values_mut() {
            started.task.shutdown().await;
        }
        let heirs: Vec<_> = fresh.into_iter().map(|job| (earlier.remove(&job.topic), job)).collect();
        // Before the new ones start, so that no load is counted twice.
        for started in earlier.into_values() {
            started.outlet.close().await;
        }
        for (predecessor, job) in heirs {
            let predecessor = predecessor.map(|started| started.outlet);
            let outlet = Outlet::new(self.link.clone(), &job, predecessor);
            let task = JoinSet::from_iter([(job.run)(outlet.clone())]);
            self.jobs.insert(job.topic, Started { digest: job.digest, outlet, task });
        }
    }
}
