//! Settings that were found to be in order, as jobs that are ready to start.

use std::any::{Any, TypeId};
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use super::outlet::Outlet;
use crate::core::name::Name;
use crate::core::time::Span;

/// How often a sample that has not changed is published again: a quarter of a check's `stale_after`.
const REPEAT: Span = Span::seconds(30);
/// The time between the starts of two jobs, so that a thousand do not all call at once.
const STAGGER: Duration = Duration::from_millis(5);

/// Makes plans. All that one planner makes share their connections.
#[derive(Default)]
pub(crate) struct Planner {
    shared: HashMap<(TypeId, u64), Weak<dyn Any + Send + Sync>>,
}

/// A set of sources, for [`super::Running::replace`]. The default is empty.
#[derive(Default)]
pub(crate) struct Plan {
    pub(super) jobs: Vec<Job>,
}

/// All the work of one entry in the settings.
pub(super) struct Job {
    /// What the log calls it. A job takes over the samples of the one that had its topic.
    pub topic: String,
    pub target: Name,
    pub repeat: Span,
    /// Of all its settings. A job whose digest is unchanged is left running.
    pub digest: u64,
    pub run: Box<dyn FnOnce(Outlet) -> BoxFuture<'static, ()> + Send>,
}

/// A plan while the sections add to it.
pub(super) struct Draft<'a> {
    planner: &'a mut Planner,
    jobs: Vec<Job>,
    digests: HashSet<u64>,
    uses: HashMap<(String, String), usize>,
}

impl Plan {
    pub(crate) fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }
}

impl Planner {
    pub(super) fn start(&mut self) -> Draft<'_> {
        self.shared.retain(|_, shared| shared.strong_count() > 0);
        Draft { planner: self, jobs: Vec::new(), digests: HashSet::new(), uses: HashMap::new() }
    }
}

pub(super) fn digest(value: impl Hash) -> u64 {
    Xxh3DefaultBuilder::new().hash_one(value)
}

impl Draft<'_> {
    /// The one `T` for this key, for as long as a job holds it.
    pub(crate) fn shared<T: Any + Send + Sync>(
        &mut self,
        key: impl Hash,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = (TypeId::of::<T>(), digest(key));
        if let Some(found) = self.planner.shared.get(&key).and_then(|weak| weak.upgrade()?.downcast().ok()) {
            return Ok(found);
        }
        let made = Arc::new(make()?);
        self.planner.shared.insert(key, Arc::<T>::downgrade(&made));
        Ok(made)
    }

    /// `name`, with a number after it if `scope` has one already.
    pub(crate) fn unique(&mut self, scope: String, name: String) -> String {
        let uses = self.uses.entry((scope, name.clone())).or_default();
        *uses += 1;
        if *uses == 1 { name } else { format!("{name} #{uses}") }
    }

    /// Whether these very settings are in the plan already. A queue that is listed twice counts once.
    pub(crate) fn has(&self, digest: u64) -> bool {
        self.digests.contains(&digest)
    }

    /// How long the next job waits before it first reads.
    pub(crate) fn stagger(&self, every: Duration) -> Duration {
        let delay = STAGGER.as_micros() * self.jobs.len() as u128 % every.as_micros();
        Duration::from_micros(delay as u64)
    }

    pub(crate) fn add<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        topic: String,
        target: &Name,
        repeat: Option<Span>,
        digest: u64,
        run: impl FnOnce(Outlet) -> F + Send + 'static,
    ) {
        if self.digests.insert(digest) {
            let (topic, repeat) = (self.unique(String::new(), topic), repeat.unwrap_or(REPEAT));
            let run = Box::new(|outlet| run(outlet).boxed());
            self.jobs.push(Job { topic, target: target.clone(), repeat, digest, run });
        }
    }

    pub(crate) fn finish(self) -> Plan {
        Plan { jobs: self.jobs }
    }
}
