//! Following the pods and nodes. It outlasts changes of the settings.

use std::collections::HashMap;

use anyhow::Result;
use futures::StreamExt;
use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use kube::api::DynamicObject;
use kube::runtime::watcher;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::demand::{Cluster, Pod};
use crate::connect::kubernetes::api::{Api, Kind};
use crate::connect::legal_text;
use crate::connect::link::Link;
use crate::connect::retry::Backoff;

pub(super) struct Watch {
    pub(super) api: Api,
    pub(super) cluster: Mutex<Cluster>,
    pub(super) changed: watch::Sender<()>,
}

impl Watch {
    pub(super) async fn new() -> Result<Self> {
        Ok(Self { api: Api::infer().await?, cluster: Mutex::default(), changed: watch::Sender::new(()) })
    }

    pub(super) async fn run(&self, link: &Link) {
        ["pods", "nodes"].into_iter().for_each(|plural| link.health.awaits(&format!("watching {plural}")));
        let read_pod = |object: DynamicObject| Pod::new(&object.try_parse().ok()?);
        let read_node = |object: DynamicObject| {
            let labels = object.metadata.labels.into_iter().flatten();
            Some(labels.map(|(key, value)| (legal_text(&key), legal_text(&value))).collect())
        };
        tokio::join!(
            self.follow(link, Kind::of::<core::Pod>(), read_pod, |cluster| &mut cluster.pods),
            self.follow(link, Kind::of::<core::Node>(), read_node, |cluster| &mut cluster.nodes),
        );
    }

    /// Keeps one part of [`Cluster`] as the API server has it.
    async fn follow<T>(
        &self,
        link: &Link,
        kind: Kind,
        read: fn(DynamicObject) -> Option<T>,
        part: fn(&mut Cluster) -> &mut Option<HashMap<String, T>>,
    ) {
        let key = |DynamicObject { metadata, .. }: &DynamicObject| {
            metadata.namespace.iter().chain(&metadata.name).join("/")
        };
        let (topic, mut backoff) = (format!("watching {}", kind.plural), Backoff::new());
        loop {
            let (mut events, mut listed) = (self.api.watch(&kind, None), HashMap::new());
            while let Some(event) = events.next().await {
                let (key, found) = match event {
                    Ok(watcher::Event::Init) => {
                        listed.clear();
                        continue;
                    }
                    Ok(watcher::Event::InitApply(object)) => {
                        listed.extend(Some(key(&object)).zip(read(object)));
                        continue;
                    }
                    Ok(watcher::Event::InitDone) => {
                        *part(&mut self.cluster.lock()) = Some(std::mem::take(&mut listed));
                        link.health.vital(&topic, Ok(()));
                        backoff.reset();
                        (String::new(), None)
                    }
                    Ok(watcher::Event::Apply(object)) => (key(&object), read(object)),
                    Ok(watcher::Event::Delete(object)) => (key(&object), None),
                    Err(error) => {
                        link.health.vital::<()>(&topic, Err(error));
                        break;
                    }
                };
                if let Some(known) = part(&mut self.cluster.lock()) {
                    known.remove(&key);
                    known.extend(found.map(|found| (key, found)));
                }
                self.changed.send_replace(());
            }
            *part(&mut self.cluster.lock()) = None;
            backoff.wait().await;
        }
    }
}
