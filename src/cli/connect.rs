//! `evenkeel connect`. Flags add to the settings file, so a first try needs no file.

mod clouds;
mod sources;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, OptionFuture};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use self::sources::Source;
use super::BadInput;
use super::runtime::{Logging, block_on, shutdown_on_signal};
use crate::bus;
use crate::connect::access::Access;
use crate::connect::health::Health;
use crate::connect::hook::{Exec, Hooks, Pattern, Webhook};
use crate::connect::kubernetes::{self, Kubernetes};
use crate::connect::lease::Lease;
use crate::connect::link::Link;
use crate::connect::nomad::{self, Nomad};
use crate::connect::poll;
use crate::connect::reload::{Live, SettingsFile};
use crate::connect::retry::Backoff;
use crate::connect::settings::Settings;
use crate::core::name::Name;
use crate::core::time::Span;

/// How long a stop waits for NATS to take the last answers, and for the lease to be released.
const LAST_WORDS: Duration = Duration::from_secs(3);

/// Tie a platform, a source of metrics or your own program to evenkeel, through NATS
#[derive(clap::Args)]
#[command(after_help = "Examples:
  evenkeel connect nomad --target web=shop/front
  evenkeel connect kubernetes --target web=deployment/web --namespace shop
  evenkeel connect prometheus --url http://localhost:9090 --query 'web.rps=sum(rate(requests_total[1m]))'
  evenkeel connect sources --settings connectors.yaml
  evenkeel connect exec --target 'batch/*' -- ./resize-group

docs/connectors.md describes the settings file, which `evenkeel import` can write.")]
pub(crate) struct Args {
    #[command(subcommand)]
    connector: Connector,
    /// A YAML file with a section for each connector
    #[arg(long, env = "EVENKEEL_SETTINGS", value_name = "FILE", global = true)]
    settings: Option<PathBuf>,
    /// Serve /readyz and /healthz here, such as 127.0.0.1:8081
    #[arg(long, value_name = "ADDR", global = true)]
    http: Option<SocketAddr>,
    /// How often to report every count and inventory afresh
    #[arg(long, value_name = "DURATION", default_value = "10m", global = true)]
    resync: Span,
    /// Work only while holding this Kubernetes Lease, so that other replicas can stand by
    #[arg(long, value_name = "NAME", global = true)]
    lease: Option<String>,
    #[command(flatten)]
    logging: Logging,
    #[command(flatten)]
    nats: bus::Settings,
}

/// Nothing is shown, as a URL may hold a password.
impl std::fmt::Debug for Args {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Args").finish_non_exhaustive()
    }
}

#[derive(clap::Subcommand)]
enum Connector {
    /// Follow and scale Nomad task groups, and drain nodes. Reads the usual NOMAD_* variables
    Nomad {
        /// A task group to opt in
        #[arg(long, value_name = "NAME=JOB/GROUP", value_parser = named_path)]
        target: Vec<(Name, (String, String))>,
    },
    /// Follow and scale Kubernetes workloads, and drain nodes. Reads KUBECONFIG, or the pod's account
    Kubernetes {
        /// A workload to opt in; KIND defaults to Deployment
        #[arg(long, value_name = "NAME=[KIND/]WORKLOAD", value_parser = named)]
        target: Vec<(Name, String)>,
        /// Also opt in each workload that has the annotation evenkeel/target
        #[arg(long)]
        annotated: bool,
        /// The namespace of --target, and the only one where annotations count
        #[arg(long, short)]
        namespace: Option<String>,
        /// Restore every HPA and ScaledObject that this cluster has parked, and exit. It needs no NATS
        #[arg(long)]
        hand_back: bool,
    },
    #[command(flatten)]
    Source(Source),
    #[command(flatten)]
    Cloud(clouds::Connector),
    /// Hand commands to a program: as JSON on its input, and in EVENKEEL_TARGET, EVENKEEL_TO and others
    Exec {
        /// A target to opt in; a final * matches any rest
        #[arg(long, value_name = "NAME", requires = "command")]
        target: Vec<Pattern>,
        /// A program that prints the count of EVENKEEL_TARGET
        #[arg(long, value_name = "PROGRAM", requires = "command")]
        observe: Option<String>,
        /// How long the program may take [default: 1m]
        #[arg(long, value_name = "DURATION", requires = "command")]
        timeout: Option<Span>,
        /// The program and its arguments. No shell is involved
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// POST commands to a URL, as JSON
    Webhook {
        /// A target to opt in; a final * matches any rest
        #[arg(long, value_name = "NAME", requires = "url")]
        target: Vec<Pattern>,
        /// Where to POST. WEBHOOK_TOKEN, if set, is sent as a bearer token
        #[arg(long, env = "WEBHOOK_URL", hide_env_values = true)]
        url: Option<String>,
        /// A URL whose GET gives the count of ?target=
        #[arg(long, value_name = "URL", requires = "url")]
        observe: Option<String>,
        /// How long a request may take [default: 1m]
        #[arg(long, value_name = "DURATION", requires = "url")]
        timeout: Option<Span>,
    },
}

fn named(text: &str) -> Result<(Name, String), String> {
    let (name, rest) = text.split_once('=').unwrap_or((text, text));
    Ok((name.parse()?, rest.into()))
}

fn named_path(text: &str) -> Result<(Name, (String, String)), String> {
    let (name, path) = named(text)?;
    let (outer, inner) = path.rsplit_once('/').ok_or("expected a / after the =")?;
    Ok((name, (outer.into(), inner.into())))
}

/// A connector whose settings are in order, waiting for its link.
type Ready = Box<dyn FnOnce(Link) -> LocalBoxFuture<'static, Result<()>>>;

fn ready(run: impl AsyncFnOnce(Link) + 'static) -> Ready {
    Box::new(|link| async move { run(link).await }.map(Ok).boxed_local())
}

/// A connector of hooks, which `make` makes of each version of the settings.
fn hooks(
    all: Settings,
    file: SettingsFile,
    make: impl Fn(Settings) -> Result<Hooks> + 'static,
) -> Result<Ready> {
    let live = Live::new(make(all)?);
    Ok(ready(async move |link| {
        let take = async |all| make(all).map(|next| live.set(next));
        file.follow(&link.health, Hooks::run(live.clone(), link.clone()), take).await;
    }))
}

impl Connector {
    async fn prepare(self, all: Settings, file: SettingsFile) -> Result<Ready> {
        Ok(match self {
            Self::Nomad { target } => {
                let with_flags = move |mut own: nomad::Settings| {
                    let settings = |(job, group)| nomad::TargetSettings { job, group, ..Default::default() };
                    own.targets.extend(target.iter().cloned().map(|(name, path)| (name, settings(path))));
                    own
                };
                let live = Live::new(Nomad::new(with_flags(all.nomad))?);
                ready(async move |link| {
                    let take = async |all: Settings| {
                        Nomad::with(&live.get(), with_flags(all.nomad), &link.health)
                            .await
                            .map(|next| live.set(next))
                    };
                    file.follow(&link.health, Nomad::run(live.clone(), link.clone()), take).await;
                })
            }
            Self::Kubernetes { target, annotated, namespace, .. } => {
                let with_flags = move |mut own: kubernetes::Settings| {
                    for (name, path) in &target {
                        let (kind, workload) = path
                            .split_once('/')
                            .map_or((None, &**path), |(kind, rest)| (Some(kind.into()), rest));
                        let (workload, namespace) = (Some(workload.into()), namespace.clone());
                        let settings = kubernetes::TargetSettings {
                            name: workload,
                            namespace,
                            kind,
                            ..Default::default()
                        };
                        own.targets.insert(name.clone(), settings);
                    }
                    own.annotated |= annotated;
                    own.namespaces.extend(namespace.clone());
                    own
                };
                let live = Live::new(Kubernetes::new(with_flags(all.kubernetes)).await?);
                ready(async move |link| {
                    let take = async |all: Settings| {
                        Kubernetes::with(&live.get(), with_flags(all.kubernetes), &link.health)
                            .await
                            .map(|next| live.set(next))
                    };
                    file.follow(&link.health, Kubernetes::run(live.clone(), link.clone()), take).await;
                })
            }
            Self::Source(source) => sources::prepare(source, all, file)?,
            Self::Cloud(connector) => connector.prepare(all, file).await?,
            Self::Exec { target, observe, timeout, command } => {
                let observe = observe.map(|program| vec![program]);
                let own = Exec { targets: target, command, observe, timeout, ..Default::default() };
                let own = Some(own).filter(|exec| !exec.command.is_empty());
                hooks(all, file, move |all| Hooks::new(all.exec.into_iter().chain(own.clone()).collect()))?
            }
            Self::Webhook { target, url, observe, timeout } => {
                let token_env = Some("WEBHOOK_TOKEN".into()).filter(|name| std::env::var_os(name).is_some());
                let access = Access { token_env, ..Access::default() };
                let own = url.map(|url| Webhook {
                    targets: target,
                    url,
                    observe,
                    timeout,
                    access,
                    ..Default::default()
                });
                hooks(all, file, move |all| Hooks::new(all.webhook.into_iter().chain(own.clone()).collect()))?
            }
        })
    }
}

/// Waits for NATS for as long as it takes, unless its settings are at fault.
async fn reach(settings: &bus::Settings, topic: &str, health: &Health) -> Result<bus::Bus> {
    let mut backoff = Backoff::new();
    loop {
        let outcome = settings.connect().await;
        if outcome.as_ref().is_err_and(anyhow::Error::is::<BadInput>) {
            return outcome;
        }
        match health.vital(topic, outcome) {
            Some(bus) => return Ok(bus),
            None => backoff.wait().await,
        }
    }
}

pub(crate) fn run(args: Args) -> Result<()> {
    let (file, settings) = SettingsFile::open(args.settings)?;
    args.logging.start();
    // Each scraped pod holds a connection, and the usual soft limit is 1,024 files.
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
    block_on(async {
        if let Connector::Kubernetes { hand_back: true, namespace, .. } = &args.connector {
            let namespaces = settings.kubernetes.namespaces.iter().chain(namespace).cloned().collect();
            return crate::operator::hand_back(namespaces, &args.nats.cluster.name).await;
        }
        let prepared = args
            .connector
            .prepare(settings, file)
            .await
            .and_then(|ready| Ok((ready, poll::period(args.resync)?)));
        let (ready, resync) = prepared.map_err(|error| BadInput(format!("{error:#}")))?;
        let mut lease = OptionFuture::from(args.lease.map(Lease::new)).await.transpose()?;
        let (health, shutdown, mut link) = (Health::default(), shutdown_on_signal()?, None);
        health.awaits("NATS");
        if let Some(address) = args.http {
            let listener = tokio::net::TcpListener::bind(address)
                .await
                .with_context(|| format!("cannot listen on {address}"))?;
            tokio::spawn(axum::serve(listener, health.router()).into_future());
        }
        let work = async {
            let bus = reach(&args.nats, "NATS", &health).await?;
            OptionFuture::from(lease.as_mut().map(|lease| lease.acquire(&health))).await;
            let connector = ready(link.insert(Link::new(bus, health.clone(), resync)).clone());
            tokio::select! {
                // A process that was frozen must learn of its loss before it does anything else.
                biased;
                Some(loss) = OptionFuture::from(lease.as_mut().map(Lease::keep)) => Err(loss),
                outcome = connector => outcome,
            }
        };
        tokio::select! {
            outcome = work => outcome?,
            () = shutdown.cancelled() => {}
        }
        if let Some(link) = link {
            // A command whose answer is lost is looked at again after the next start.
            let _ = tokio::time::timeout(LAST_WORDS, link.flush()).await;
        }
        if let Some(lease) = &mut lease {
            // Otherwise it runs out.
            let _ = tokio::time::timeout(LAST_WORDS, lease.release()).await;
        }
        Ok(())
    })
}
