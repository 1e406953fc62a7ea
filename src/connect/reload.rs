//! New settings without a restart: following their file, and swapping a platform under its commands.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{OnceCell, watch};
use tokio::time::{Instant, sleep};

use super::commands::{Order, Platform, Setting, Written};
use super::health::Health;
use super::pools::{PoolSettings, Pools};
use super::settings::Settings;
use crate::core::name::Name;
use crate::core::record::Command;
use crate::files::BadFile;

/// A change counts once it has stood for one look, so that half a file is never taken.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A file that was refused may lack only a program, a secret or a permission that is on its way.
const RETRY_EVERY: Duration = Duration::from_secs(5);
const TOPIC: &str = "taking the new settings";

/// It is compared by content, since a mounted ConfigMap changes by way of a link.
#[derive(Default)]
pub(crate) struct SettingsFile {
    /// `None` where there is no file, or it is a pipe, which cannot be read again.
    path: Option<PathBuf>,
    in_force: Option<Vec<u8>>,
}

impl SettingsFile {
    pub(crate) fn open(path: Option<PathBuf>) -> Result<(Self, Settings), BadFile> {
        let Some(path) = path else { return Ok(Default::default()) };
        let own = Some(path.clone()).filter(|path| path.is_file());
        // Before it is parsed, so that a change in between is seen as one.
        let in_force = own.as_ref().and_then(|path| std::fs::read(path).ok());
        Ok((Self { path: own, in_force }, Settings::read(&path)?))
    }

    /// Runs `work`, and offers each new version of the file to `take`, which must change nothing if it fails.
    pub(crate) async fn follow(
        mut self,
        health: &Health,
        work: impl Future<Output = ()>,
        mut take: impl AsyncFnMut(Settings) -> Result<()>,
    ) {
        let Some(path) = self.path.take() else { return work.await };
        let mut offer = async |text: &Option<Vec<u8>>| {
            if *text == self.in_force {
                health.note(TOPIC, Ok(()));
                return;
            }
            let outcome = async { take(Settings::read(&path)?).await }.await;
            if health.note(TOPIC, outcome).is_some() {
                self.in_force.clone_from(text);
                tracing::info!("the new settings are in force");
            }
        };
        // It may have changed while the connector waited for NATS, or as a standby.
        let mut last_look = tokio::fs::read(&path).await.ok();
        offer(&last_look).await;
        let look = async {
            let mut next_offer = Instant::now();
            loop {
                sleep(LOOK_EVERY).await;
                let text = tokio::fs::read(&path).await.ok();
                if text != last_look {
                    (last_look, next_offer) = (text, Instant::now());
                } else if Instant::now() >= next_offer {
                    offer(&text).await;
                    next_offer = Instant::now() + RETRY_EVERY;
                }
            }
        };
        tokio::select! {
            () = work => {}
            () = look => {}
        }
    }
}

/// A platform's pools. New settings that leave them as they were keep these, with all that they know.
#[derive(Clone)]
pub(crate) struct KeptPools {
    pub pools: Arc<Pools>,
    written: serde_json::Value,
    started: Arc<OnceCell<()>>,
}

impl KeptPools {
    pub(crate) fn new(
        settings: BTreeMap<Name, PoolSettings>,
        written: serde_json::Value,
        before: Option<&Self>,
    ) -> Result<Self> {
        match before.filter(|before| before.written == written) {
            Some(before) => Ok(before.clone()),
            None => Ok(Self { pools: Arc::new(Pools::new(settings)?), written, started: Arc::default() }),
        }
    }

    pub(crate) async fn start(&self, health: &Health) {
        self.started.get_or_init(|| self.pools.start(health)).await;
    }
}

impl Deref for KeptPools {
    type Target = Pools;
    fn deref(&self) -> &Pools {
        &self.pools
    }
}

/// What the newest settings make. Work in hand keeps the version that it started with.
pub(crate) struct Live<P>(watch::Sender<Arc<P>>);

impl<P> Live<P> {
    pub(crate) fn new(first: impl Into<Arc<P>>) -> Arc<Self> {
        Arc::new(Self(watch::Sender::new(first.into())))
    }

    pub(crate) fn get(&self) -> Arc<P> {
        self.0.borrow().clone()
    }

    pub(crate) fn set(&self, next: impl Into<Arc<P>>) {
        self.0.send_replace(next.into());
    }

    pub(crate) fn changes(&self) -> watch::Receiver<Arc<P>> {
        self.0.subscribe()
    }
}

impl<P: Platform> Platform for Live<P> {
    fn owns(&self, target: &Name) -> bool {
        self.get().owns(target)
    }

    fn remembered(&self, target: &Name) -> Option<Setting> {
        self.get().remembered(target)
    }

    fn poll_every(&self, target: &Name) -> Option<Duration> {
        self.get().poll_every(target)
    }

    fn workload(&self, target: &Name) -> Option<String> {
        self.get().workload(target)
    }

    fn slowest_write(&self, target: &Name) -> Duration {
        self.get().slowest_write(target)
    }

    async fn obstacle(&self, target: &Name) -> Result<Option<String>> {
        self.get().obstacle(target).await
    }

    async fn launch_failure(&self, order: &Command) -> Result<Option<String>> {
        self.get().launch_failure(order).await
    }

    async fn recover(&self, target: &Name, count: Option<u32>) -> Result<()> {
        self.get().recover(target, count).await
    }

    async fn read(&self, target: &Name) -> Result<Option<Setting>> {
        self.get().read(target).await
    }

    async fn write(&self, order: Order<'_>) -> Result<Written> {
        self.get().write(order).await
    }
}
