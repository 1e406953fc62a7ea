//! `connect exec` and `connect webhook`: the user's own program or URL as a platform.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use itertools::Itertools;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;

use super::commands::{Commands, Order, Platform, Setting, Written};
use super::http::{Access, Endpoint};
use super::link::Link;
use super::pools::groups::{Group, LaunchFailure, NodeGroups, Resize, Template};
use super::reload::Live;
use super::secrets::is_secret;
use crate::core::name::Name;
use crate::core::number::Count;
use crate::core::record::Command;
use crate::core::time::Span;

const TIMEOUT: Span = Span::minutes(1);
const OBSERVE_EVERY: Span = Span::seconds(30);
/// Calls of one hook at a time.
const AT_ONCE: usize = 16;
/// The end of a program's output that is kept.
const OUTPUT_BYTES: usize = 1 << 20;
/// Read from a pipe at a time.
const CHUNK_BYTES: usize = 4096;
/// Linux refuses a variable of 128 KiB. A longer list is on standard input only.
const VARIABLE_BYTES: usize = 100_000;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    #[serde(default)]
    pub targets: Vec<Pattern>,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// A program that prints the target's count.
    pub observe: Option<Vec<String>>,
    /// A program that prints a pool's groups.
    pub groups: Option<Vec<String>>,
    /// Variables that the programs get although they hold one of evenkeel's own credentials.
    #[serde(default)]
    pub inherit: Vec<String>,
    pub every: Option<Span>,
    pub timeout: Option<Span>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    #[serde(default)]
    pub targets: Vec<Pattern>,
    pub url: String,
    /// A URL that gives the count of `?target=`.
    pub observe: Option<String>,
    /// A URL that gives a pool's groups.
    pub groups: Option<String>,
    pub every: Option<Span>,
    pub timeout: Option<Span>,
    #[serde(default)]
    pub access: Access,
}

/// A target's name, or the start of some followed by `*`.
#[derive(Clone, Debug, serde_with::DeserializeFromStr)]
pub enum Pattern {
    Exactly(Name),
    Prefix(Name),
}

impl std::str::FromStr for Pattern {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_suffix('*') {
            Some("") => Ok(Self::Prefix(Name::default())),
            Some(prefix) => prefix.parse().map(Self::Prefix),
            None => text.parse().map(Self::Exactly),
        }
    }
}

enum Way {
    Program {
        command: Vec<String>,
        observe: Option<Vec<String>>,
        groups: Option<Vec<String>>,
        inherit: Vec<String>,
    },
    Url {
        command: Box<Endpoint>,
        observe: Option<Box<Endpoint>>,
        groups: Option<Box<Endpoint>>,
    },
}

impl Way {
    fn lists_groups(&self) -> bool {
        match self {
            Self::Program { groups, .. } => groups.is_some(),
            Self::Url { groups, .. } => groups.is_some(),
        }
    }
}

pub(crate) struct Hook {
    targets: Vec<Pattern>,
    way: Way,
    /// `None` where there is no way to observe.
    every: Option<Duration>,
    timeout: Span,
    turns: Semaphore,
}

impl TryFrom<Exec> for Hook {
    type Error = anyhow::Error;
    fn try_from(Exec { targets, command, observe, groups, inherit, every, timeout }: Exec) -> Result<Self> {
        for words in [&command].into_iter().chain(&observe).chain(&groups) {
            let program = words.first().context("a command needs a program")?;
            which::which(program).with_context(|| format!("cannot run `{program}`"))?;
        }
        Self::new(
            targets,
            observe.is_some().then_some(every),
            timeout,
            Way::Program { command, observe, groups, inherit },
        )
    }
}

impl TryFrom<Webhook> for Hook {
    type Error = anyhow::Error;
    fn try_from(Webhook { targets, url, observe, groups, every, timeout, access }: Webhook) -> Result<Self> {
        let endpoint = |url: &str| Endpoint::new(url, &access).map(Box::new);
        let way = Way::Url {
            command: endpoint(&url)?,
            observe: observe.as_deref().map(endpoint).transpose()?,
            groups: groups.as_deref().map(endpoint).transpose()?,
        };
        Self::new(targets, observe.is_some().then_some(every), timeout, way)
    }
}

impl Hook {
    fn new(
        targets: Vec<Pattern>,
        observes: Option<Option<Span>>,
        timeout: Option<Span>,
        way: Way,
    ) -> Result<Self> {
        let every = observes.map(|every| super::poll::period(every.unwrap_or(OBSERVE_EVERY))).transpose()?;
        ensure!(every.is_some() || !way.lists_groups(), "`groups` needs `observe`, which gives their counts");
        Ok(Self { targets, way, every, timeout: timeout.unwrap_or(TIMEOUT), turns: Semaphore::new(AT_ONCE) })
    }

    /// `change` is what the command means for the machines of a pool's group.
    async fn apply(&self, command: &Command, change: Option<&Resize<'_>>) -> Result<()> {
        let (mut body, mut nodes, mut machines) = (json!(command), &command.remove, [].as_slice());
        let mut variables = vec![
            ("TARGET", command.target.to_string()),
            ("COMMAND_ID", command.id.to_string()),
            ("GENERATION", command.generation.to_string()),
            ("DIRECTION", command.direction.as_str().into()),
            ("FROM", command.from.to_string()),
            ("TO", command.to.to_string()),
        ];
        if let Some(change @ Resize { withdraw, keep, .. }) = change {
            (machines, nodes) = (&change.machines, &change.nodes);
            let keep = if *withdraw > 0 { keep.as_slice() } else { &[] };
            body["remove"] = json!(nodes);
            (body["machines"], body["withdraw"], body["keep"]) =
                (json!(machines), json!(withdraw), json!(keep));
            variables.extend([("WITHDRAW", withdraw.to_string()), ("KEEP", keep.join("\n"))]);
        }
        variables.extend([("REMOVE", nodes.iter().join("\n")), ("MACHINES", machines.join("\n"))]);
        let _turn = self.turns.acquire().await?;
        // The wait for a turn may have been long.
        let verdict = super::rules::judge(command, None, super::now());
        ensure!(
            !machines.is_empty() || verdict == super::rules::Verdict::Apply,
            "the command expired while it waited"
        );
        match &self.way {
            Way::Program { command: words, inherit, .. } => {
                run(words, inherit, &variables, format!("{body}\n"), self.timeout).await.map(drop)
            }
            Way::Url { command: url, .. } => {
                let request =
                    url.request(Method::POST, &[]).header("Idempotency-Key", command.id.to_string());
                url.send(request.json(&body).timeout(self.timeout.into())).await.map(drop)
            }
        }
    }

    /// The count, with any failure to launch.
    async fn observe(&self, target: &Name) -> Result<Group> {
        let _turn = self.turns.acquire().await?;
        let reply: serde_json::Value = match &self.way {
            Way::Program { observe: Some(words), inherit, .. } => {
                let printed =
                    run(words, inherit, &[("TARGET", target.to_string())], String::new(), self.timeout)
                        .await?;
                serde_json::from_str(&printed).context("the observe program must print only the count")?
            }
            Way::Url { observe: Some(url), .. } => {
                let request = url.request(Method::GET, &[]).query(&[("target", target.as_str())]);
                url.json(request.timeout(self.timeout.into())).await?
            }
            _ => return Ok(Group::default()),
        };
        let Count(count) =
            Count::deserialize(reply.get("count").unwrap_or(&reply)).context("the observed count")?;
        let failed =
            reply.get("failed").filter(|failed| !failed.is_null()).map(Count::deserialize).transpose();
        let failed = failed.context("the count of failed machines")?.filter(|failed| failed.0 > 0);
        let cause = reply["error"].as_str().unwrap_or("the machines failed to launch").to_owned();
        let failure = failed.map(|Count(machines)| LaunchFailure { machines, cause });
        Ok(Group { size: Some(count), failure, ..Group::default() })
    }

    async fn list_groups(&self) -> Result<Vec<Template>> {
        match &self.way {
            Way::Program { groups: Some(words), inherit, .. } => {
                let printed = run(words, inherit, &[], String::new(), self.timeout).await?;
                serde_json::from_str(&printed).context("the groups program must print a JSON list of groups")
            }
            Way::Url { groups: Some(url), .. } => {
                url.json(url.request(Method::GET, &[]).timeout(self.timeout.into())).await
            }
            Way::Program { groups: None, .. } | Way::Url { groups: None, .. } => Ok(Vec::new()),
        }
    }
}

impl NodeGroups for Hook {
    fn poll_every(&self) -> Option<Duration> {
        self.every
    }

    fn find(&self) -> BoxFuture<'_, Result<Vec<Group>>> {
        let group = |Template { name, .. }| Group { id: name, ..Group::default() };
        self.list_groups().map_ok(move |groups| groups.into_iter().map(group).collect()).boxed()
    }

    fn templates(&self) -> BoxFuture<'_, Result<Vec<Template>>> {
        self.list_groups().boxed()
    }

    fn read<'a>(&'a self, target: &'a Name, _: &'a str) -> BoxFuture<'a, Result<Option<Group>>> {
        self.observe(target).map_ok(Some).boxed()
    }

    fn resize<'a>(&'a self, _: &'a Group, change: &'a Resize<'a>) -> BoxFuture<'a, Result<()>> {
        self.apply(change.command, Some(change)).boxed()
    }
}

/// Runs a program, with no shell, and gives the end of what it printed.
async fn run(
    words: &[String],
    inherit: &[String],
    variables: &[(&str, String)],
    input: String,
    timeout: Span,
) -> Result<String> {
    let (program, mut command) = (&words[0], tokio::process::Command::new(&words[0]));
    command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if is_secret(&name) && !inherit.contains(&name) {
            command.env_remove(name);
        }
    }
    let short = variables.iter().filter(|(_, value)| value.len() <= VARIABLE_BYTES);
    command.envs(short.map(|(name, value)| (format!("EVENKEEL_{name}"), value))).process_group(0);
    let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
    let mut group = ProcessGroup(child.id().map(|id| Pid::from_raw(id.cast_signed())));
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());

    let (mut printed, mut complained) = (Vec::new(), Vec::new());
    let status = {
        let feed = async move {
            if let Some(mut stdin) = stdin {
                // A program need not read its input.
                drop(stdin.write_all(input.as_bytes()).await);
            }
        };
        let pipes =
            async { tokio::join!(feed, keep_end(stdout, &mut printed), keep_end(stderr, &mut complained)) };
        let mut pipes = std::pin::pin!(futures::future::maybe_done(pipes));
        let exit = async {
            tokio::select! { status = child.wait() => status, () = &mut pipes => child.wait().await }
        };
        let Ok(status) = tokio::time::timeout(timeout.into(), exit).await else {
            bail!("{program} did not finish within {timeout}, and was stopped");
        };
        group.0 = None;
        // Something that it left running may hold the pipes open.
        let _ = tokio::time::timeout(Duration::from_secs(1), pipes).await;
        status?
    };
    let last_words = String::from_utf8_lossy(&complained).trim().lines().tail(3).join(" ");
    ensure!(status.success(), "{program} ended with {status}: {last_words}");
    Ok(String::from_utf8_lossy(&printed).into())
}

/// A program's process group, which is killed if the program is given up on.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // It may have ended by itself just now.
        let _ = self.0.map(|group| killpg(group, Signal::SIGKILL));
    }
}

async fn keep_end(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let (Some(mut pipe), mut chunk) = (pipe, vec![0; CHUNK_BYTES]) else { return };
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        kept.extend_from_slice(&chunk[..length]);
        if kept.len() > 2 * OUTPUT_BYTES {
            kept.drain(..kept.len() - OUTPUT_BYTES);
        }
    }
}

/// The first hook that lists a target has it.
pub(crate) struct Hooks(Vec<Hook>);

impl Hooks {
    pub(crate) fn new<S: TryInto<Hook, Error = anyhow::Error>>(settings: Vec<S>) -> Result<Self> {
        let hooks = settings.into_iter().map(S::try_into).collect::<Result<Vec<Hook>>>()?;
        let is_opted_in = !hooks.is_empty() && hooks.iter().all(|hook| !hook.targets.is_empty());
        ensure!(is_opted_in, "no target is opted in: give --target, or `targets` in the settings");
        ensure!(hooks.iter().all(|hook| !hook.way.lists_groups()), "`groups` is only for the hook of a pool");
        Ok(Self(hooks))
    }

    pub(crate) async fn run(live: Arc<Live<Self>>, link: Link) {
        let (mut changes, commands) = (live.changes(), Commands::start(link, live.clone()));
        loop {
            for pattern in live.get().0.iter().flat_map(|hook| &hook.targets) {
                if let Pattern::Exactly(target) = pattern {
                    commands.look_at(target);
                }
            }
            drop(changes.changed().await);
            commands.settings_changed();
        }
    }

    fn of(&self, target: &Name) -> Result<&Hook> {
        let matches = |pattern: &Pattern| match pattern {
            Pattern::Exactly(name) => name == target,
            Pattern::Prefix(prefix) => target.starts_with(prefix.as_str()),
        };
        self.0.iter().find(|hook| hook.targets.iter().any(matches)).context("it is not opted in")
    }
}

impl Platform for Hooks {
    fn owns(&self, target: &Name) -> bool {
        self.of(target).is_ok()
    }

    fn poll_every(&self, target: &Name) -> Option<Duration> {
        self.of(target).ok()?.every
    }

    fn slowest_write(&self, target: &Name) -> Duration {
        self.of(target).map_or(Duration::ZERO, |hook| hook.timeout.into())
    }

    async fn read(&self, target: &Name) -> Result<Option<Setting>> {
        Ok(self.of(target)?.observe(target).await?.size.map(|count| Setting { count, version: None }))
    }

    async fn write(&self, Order { command, .. }: Order<'_>) -> Result<Written> {
        self.of(&command.target)?.apply(command, None).await.map(|()| Written::Done)
    }
}
