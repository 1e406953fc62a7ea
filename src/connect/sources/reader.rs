//! The seam of a polled source, and the loop that drives one.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::outlet::{Outlet, Reading};
use super::plan::{Draft, digest};
use crate::connect::access::{Access, Secret, reveal};
use crate::connect::http::{self, Endpoint};
use crate::connect::link::Link;
use crate::connect::{one_line, poll};
use crate::core::name::Name;
use crate::core::time::Span;

/// A connection is made anew at most this often, however many readers find it broken.
const RECONNECT_EVERY: Duration = Duration::from_secs(2);

/// Reads one entry of the settings, again and again.
pub(super) trait Reader: Sized + Send + 'static {
    type Entry: Hash;
    type Client: Client;
    const EVERY: Span;
    const TIMEOUT: Span = Span::seconds(30);

    /// What the log calls it.
    fn topic(entry: &Self::Entry) -> String;

    /// Checks the entry. It may complete the server's settings from it.
    fn new(entry: &Self::Entry, common: &mut Common, plan: &mut Draft<'_>) -> Result<Self>;

    /// All that there is: a source that is left out is retired, and an error publishes nothing.
    fn read(&mut self, client: &Self::Client) -> impl Future<Output = Result<Vec<Reading>>> + Send;
}

/// A connection, which all the readers of one server share.
pub(super) trait Client: Clone + Send + Sync + 'static {
    /// Finds the mistakes that can be found without reaching the server.
    fn check(server: &Server) -> Result<()>;

    fn connect(server: &Server, link: &Link) -> impl Future<Output = Result<Self>> + Send;

    /// Whether the server is at fault, and not the one thing that was asked of it. The secrets are
    /// then read again, for a new connection.
    fn is_outage(error: &anyhow::Error) -> bool;
}

#[derive(Clone, Hash)]
pub(super) struct Server {
    pub url: Option<Secret>,
    pub access: Access,
}

impl Server {
    pub(crate) fn url(&self) -> Result<String> {
        Ok(reveal(&self.url)?
            .context("there is no server: give --url, or `url` in the settings")?
            .trim()
            .into())
    }

    pub(crate) fn endpoint(&self) -> Result<Endpoint> {
        Endpoint::new(&self.url()?, &self.access)
    }
}

impl Client for Endpoint {
    fn check(server: &Server) -> Result<()> {
        server.endpoint().map(drop)
    }

    async fn connect(server: &Server, _: &Link) -> Result<Self> {
        server.endpoint()
    }

    fn is_outage(error: &anyhow::Error) -> bool {
        http::is_outage(error)
    }
}

/// Declares `Settings`, a section with a list of entries, and the entries' type. Both may say which
/// server to read and how often.
macro_rules! section {
    ($reader:ty, $list:ident: $entry:ident { $($(#[$meta:meta])* $field:ident: $type:ty,)* }) => {
        #[derive(Clone, Default, serde::Deserialize)]
        #[serde(deny_unknown_fields, default)]
        pub struct Settings {
            pub url: Option<$crate::connect::access::Secret>,
            pub access: $crate::connect::access::Access,
            pub every: Option<$crate::core::time::Span>,
            pub timeout: Option<$crate::core::time::Span>,
            /// How often a sample that has not changed is published again.
            pub repeat: Option<$crate::core::time::Span>,
            pub $list: Vec<$entry>,
        }

        #[derive(Clone, Default, Hash, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $entry {
            pub target: $crate::core::name::Name,
            /// Another server than the section's, which is not given the section's `access`.
            pub url: Option<$crate::connect::access::Secret>,
            pub access: Option<$crate::connect::access::Access>,
            pub every: Option<$crate::core::time::Span>,
            pub timeout: Option<$crate::core::time::Span>,
            $($(#[$meta])* pub $field: $type,)*
        }

        impl Settings {
            pub(super) fn add_to(&self, plan: &mut super::plan::Draft<'_>) -> anyhow::Result<()> {
                let section = super::reader::Server { url: self.url.clone(), access: self.access.clone() };
                self.$list.iter().try_for_each(|entry| {
                    let (server, is_vital) = super::reader::server_of(&section, &entry.url, &entry.access);
                    let (every, timeout) = (entry.every.or(self.every), entry.timeout.or(self.timeout));
                    let (target, repeat) = (entry.target.clone(), self.repeat);
                    let common = super::reader::Common { target, server, is_vital, every, timeout, repeat };
                    super::reader::add::<$reader>(plan, entry, common)
                })
            }
        }
    };
}
pub(super) use section;

/// What every entry has, with the section's defaults filled in.
#[derive(Hash)]
pub(super) struct Common {
    pub target: Name,
    pub server: Server,
    /// An outage of the section's own server makes the connector unready.
    pub is_vital: bool,
    pub every: Option<Span>,
    pub timeout: Option<Span>,
    pub repeat: Option<Span>,
}

/// An entry's server, and whether that is the section's.
pub(super) fn server_of(section: &Server, url: &Option<Secret>, access: &Option<Access>) -> (Server, bool) {
    let url = url.clone().or(section.url.clone());
    let is_sections = digest(&url) == digest(&section.url);
    let access = access.clone().or_else(|| is_sections.then(|| section.access.clone())).unwrap_or_default();
    (Server { url, access }, is_sections)
}

pub(super) fn add<R: Reader>(plan: &mut Draft<'_>, entry: &R::Entry, mut common: Common) -> Result<()> {
    let topic = R::topic(entry);
    let digest = digest((&topic, entry, &common));
    if plan.has(digest) {
        return Ok(());
    }
    let mut prepare = || {
        let every = poll::period(common.every.unwrap_or(R::EVERY))?;
        let reader = R::new(entry, &mut common, plan)?;
        let connection = plan.shared(&common.server, || Connection::new(common.server.clone()))?;
        let timeout = common.timeout.unwrap_or(R::TIMEOUT);
        anyhow::ensure!(timeout > Span::ZERO, "`timeout` must be more than zero");
        Ok(Poller { reader, connection, every, timeout, is_vital: common.is_vital })
    };
    let poller = prepare().with_context(|| topic.clone())?;
    let delay = plan.stagger(poller.every);
    plan.add(topic, &common.target, common.repeat, digest, move |outlet| poller.run(outlet, delay));
    Ok(())
}

/// Made when it is first needed, and again after an outage.
struct Connection<C> {
    server: Server,
    latest: Mutex<Option<Attempt<C>>>,
}

struct Attempt<C> {
    at: Instant,
    outcome: Result<C, String>,
    is_broken: bool,
}

impl<C: Client> Connection<C> {
    fn new(server: Server) -> Result<Self> {
        C::check(&server)?;
        Ok(Self { server, latest: Mutex::new(None) })
    }

    async fn client(&self, link: &Link) -> Result<C> {
        let mut latest = self.latest.lock().await;
        let attempt = match &mut *latest {
            Some(attempt) if !attempt.is_broken || attempt.at.elapsed() < RECONNECT_EVERY => attempt,
            stale => {
                let outcome = C::connect(&self.server, link).await.map_err(|error| one_line(&error));
                stale.insert(Attempt { at: Instant::now(), is_broken: outcome.is_err(), outcome })
            }
        };
        attempt.outcome.clone().map_err(anyhow::Error::msg)
    }

    fn mark_broken(&self) {
        // Whoever holds the lock is connecting anew already, or about to find out for itself.
        if let Ok(Some(attempt)) = self.latest.try_lock().as_deref_mut() {
            attempt.is_broken = true;
        }
    }
}

struct Poller<R: Reader> {
    reader: R,
    connection: Arc<Connection<R::Client>>,
    every: Duration,
    timeout: Span,
    is_vital: bool,
}

enum Failure {
    Outage(anyhow::Error),
    Own(anyhow::Error),
}

impl<R: Reader> Poller<R> {
    async fn run(mut self, outlet: Outlet, delay: Duration) {
        let mut ticks = poll::ticks(delay, self.every);
        loop {
            ticks.tick().await;
            match self.read(&outlet.link).await {
                Ok(readings) => outlet.note(outlet.replace(&readings).await),
                Err(Failure::Outage(error)) if self.is_vital => {
                    outlet.link.health.vital(&outlet.topic, Err(error))
                }
                Err(Failure::Outage(error) | Failure::Own(error)) => outlet.note(Err(error)),
            };
        }
    }

    async fn read(&mut self, link: &Link) -> Result<Vec<Reading>, Failure> {
        let limit = self.timeout;
        let late = |_| anyhow!("there was no answer within {limit}");
        let client = timeout(limit.into(), self.connection.client(link)).await;
        let client = client.map_err(late).flatten().map_err(Failure::Outage)?;
        let failure = match timeout(limit.into(), self.reader.read(&client)).await {
            Ok(Ok(readings)) => return Ok(readings),
            Ok(Err(error)) if !R::Client::is_outage(&error) => return Err(Failure::Own(error)),
            Ok(Err(error)) => Failure::Outage(error),
            // The one thing may be slow, or the connection dead.
            Err(elapsed) => Failure::Own(late(elapsed)),
        };
        self.connection.mark_broken();
        Err(failure)
    }
}
