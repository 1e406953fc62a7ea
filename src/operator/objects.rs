//! The autoscalers and the policy resources, as their watches show them.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::StreamExt;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::api::DynamicObject;
use kube::runtime::watcher;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use super::resource::{API_VERSION, NODE_POOL_POLICY, SCALING_POLICY};
use super::wish::subject_of;
use crate::connect::health::Health;
use crate::connect::kubernetes::api::{Api, Kind, NOT_FOUND, is_status};
use crate::connect::kubernetes::{Target, WorkloadId};
use crate::connect::one_line;
use crate::core::name::Name;

/// How often a kind that is not installed, or may not be read, is asked for again.
const RETRY_EVERY: Duration = Duration::from_secs(3);
pub(super) const KEDA: &str = "keda.sh/v1alpha1";

/// Where several objects are about one workload, the first of these gives its policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Family {
    NodePoolPolicy,
    ScalingPolicy,
    ScaledObject,
    Hpa,
}

impl Family {
    pub(super) fn kind(self) -> Kind {
        match self {
            Self::NodePoolPolicy => Kind::new(API_VERSION, NODE_POOL_POLICY, None),
            Self::ScalingPolicy => Kind::new(API_VERSION, SCALING_POLICY, None),
            Self::ScaledObject => Kind::new(KEDA, "ScaledObject", None),
            Self::Hpa => Kind::of::<HorizontalPodAutoscaler>(),
        }
    }

    pub(super) fn is_resource(self) -> bool {
        matches!(self, Self::NodePoolPolicy | Self::ScalingPolicy)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub family: Family,
    /// `None` for a pool.
    pub namespace: Option<String>,
    pub name: String,
}

impl Key {
    /// As its own namespace knows it.
    pub(super) fn short(&self) -> String {
        format!("{} {}", self.family.kind().name, self.name)
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.family.kind().name, self.name),
            None => f.write_str(&self.short()),
        }
    }
}

#[derive(Debug)]
pub(super) struct Object {
    pub key: Key,
    pub value: Value,
    /// The name that its policy would have, and its workload unless it is a pool's; or why it has none.
    pub subject: Result<(Name, Option<Target>), String>,
    /// Of all that bears on its policy.
    pub digest: u64,
    version: u64,
}

pub(super) fn digest(value: impl std::hash::Hash) -> u64 {
    Xxh3DefaultBuilder::new().hash_one(value)
}

impl Object {
    pub(super) fn new(family: Family, mut object: DynamicObject) -> Self {
        object.metadata.managed_fields = None;
        let (metadata, kind) = (&object.metadata, family.kind());
        let key = Key {
            family,
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone().unwrap_or_default(),
        };
        // The items of a list do not say what they are.
        let mut value = json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata, "spec": object.data["spec"]});
        if family.is_resource() {
            value["status"] = object.data["status"].clone();
        }
        let digest = digest((&metadata.uid, metadata.generation, &metadata.annotations, &value["spec"]));
        let version = metadata.resource_version.as_ref().and_then(|version| version.parse().ok());
        let subject = subject_of(&key, &value["spec"]).map_err(|error| one_line(&error));
        Self { key, value, subject, digest, version: version.unwrap_or_default() }
    }

    pub(super) fn workload(&self) -> Option<&WorkloadId> {
        Some(&self.subject.as_ref().ok()?.1.as_ref()?.workload)
    }

    pub(super) fn namespace(&self) -> &str {
        self.key.namespace.as_deref().unwrap_or_default()
    }

    pub(super) fn generation(&self) -> i64 {
        self.value["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    pub(super) fn annotation(&self, name: &str) -> Option<&str> {
        self.value["metadata"]["annotations"][name].as_str()
    }
}

/// One family, in one namespace or all.
pub(super) type Feed = (Family, Option<String>);

#[derive(Default)]
struct Listing {
    /// `None` until the first list is in.
    objects: Option<BTreeMap<Key, Arc<Object>>>,
    has_failed: bool,
}

impl Listing {
    /// The answer to a write may come before or after the watch's news of it.
    fn update(&mut self, object: Arc<Object>) {
        if let Some(objects) = &mut self.objects
            && objects.get(&object.key).is_none_or(|known| known.version <= object.version)
        {
            objects.insert(object.key.clone(), object);
        }
    }
}

struct Watch {
    listing: Arc<Mutex<Listing>>,
    _task: JoinSet<()>,
}

#[derive(Default)]
pub(super) struct Objects(BTreeMap<Feed, Watch>);

impl Objects {
    /// Watches these feeds. Another is dropped, unless it has an object that `is_needed`.
    pub(super) fn follow(
        &mut self,
        feeds: BTreeSet<Feed>,
        is_needed: impl Fn(&Object) -> bool,
        api: &Arc<Api>,
        health: &Health,
    ) {
        self.0.retain(|feed, watch| {
            let listing = watch.listing.lock();
            feeds.contains(feed) || listing.objects.iter().flatten().any(|(_, object)| is_needed(object))
        });
        for feed in feeds {
            self.0.entry(feed.clone()).or_insert_with(|| {
                let listing = Arc::<Mutex<Listing>>::default();
                Watch {
                    _task: JoinSet::from_iter([watch(api.clone(), feed, listing.clone(), health.clone())]),
                    listing,
                }
            });
        }
    }

    /// Whether every feed has been listed, or has failed to be.
    pub(super) fn have_answered(&self) -> bool {
        self.0
            .values()
            .map(|watch| watch.listing.lock())
            .all(|listing| listing.objects.is_some() || listing.has_failed)
    }

    /// Whether an object of this family and namespace that is not here does not exist.
    pub(super) fn is_whole(&self, family: Family, namespace: Option<&str>) -> bool {
        let feeds = [None, namespace.map(String::from)].map(|namespace| self.0.get(&(family, namespace)));
        feeds.into_iter().flatten().any(|watch| watch.listing.lock().objects.is_some())
    }

    pub(super) fn all(&self) -> Vec<Arc<Object>> {
        let mut all = Listing { objects: Some(BTreeMap::new()), has_failed: false };
        for watch in self.0.values() {
            watch.listing.lock().objects.iter().flatten().for_each(|(_, object)| all.update(object.clone()));
        }
        all.objects.unwrap_or_default().into_values().collect()
    }

    /// Takes the API server's answer to a write, so that the next round does not act on what was before.
    pub(super) fn written(&self, family: Family, object: DynamicObject) {
        let object = Arc::new(Object::new(family, object));
        for mut listing in self.0.values().map(|watch| watch.listing.lock()) {
            if listing.objects.as_ref().is_some_and(|objects| objects.contains_key(&object.key)) {
                listing.update(object.clone());
            }
        }
    }
}

async fn watch(api: Arc<Api>, (family, namespace): Feed, listing: Arc<Mutex<Listing>>, health: Health) {
    let kind = family.kind();
    let topic = health.topic(format!(
        "following {} in {}",
        kind.plural,
        namespace.as_deref().unwrap_or("every namespace")
    ));
    let mut was_absent = false;
    loop {
        let (mut events, mut listed) = (api.watch(&kind, namespace.as_deref()), BTreeMap::new());
        let outcome: Result<()> = async {
            while let Some(event) = events.next().await {
                let read = |object| Arc::new(Object::new(family, object));
                match event? {
                    watcher::Event::Init => listed.clear(),
                    watcher::Event::InitApply(object) => {
                        listed.extend([read(object)].map(|own| (own.key.clone(), own)))
                    }
                    watcher::Event::InitDone => {
                        (listing.lock().objects, was_absent) = (Some(std::mem::take(&mut listed)), false);
                        health.note(&topic, Ok(()));
                    }
                    watcher::Event::Apply(object) => listing.lock().update(read(object)),
                    watcher::Event::Delete(object) => {
                        let key = read(object).key.clone();
                        listing.lock().objects.iter_mut().for_each(|objects| _ = objects.remove(&key));
                    }
                }
            }
            Ok(())
        }
        .await;
        let is_absent = outcome.as_ref().is_err_and(|error| is_status(error, NOT_FOUND));
        // An API server that is starting may not know a kind for a moment, so it must say so twice.
        if is_absent && was_absent {
            listing.lock().objects = Some(BTreeMap::new());
        }
        (listing.lock().has_failed, was_absent) = (true, is_absent);
        let outcome = match (is_absent, family.is_resource()) {
            (true, true) => {
                Err(anyhow!("its CRD is not installed: apply the output of `evenkeel schema crds`"))
            }
            (true, false) => Ok(()),
            (false, _) => outcome,
        };
        health.note(&topic, outcome);
        tokio::time::sleep(RETRY_EVERY).await;
    }
}
