//! A child process that listens on a port and never outlives its owner.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// How long a server may take to start or to stop. Generous, for loaded machines.
const PATIENCE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(20);

/// Waits for the end of its input, which comes when the owner dies, however it dies.
const WATCHDOG: &str = r#"read -r _; kill -s CONT "$1"; kill -s "$2" "$1""#;

/// How to run a server.
#[derive(Debug)]
pub struct Launch {
    pub command: Command,
    /// The file that its output is appended to.
    pub log: PathBuf,
    /// What it prints once it accepts connections. Empty, if starting should not wait.
    pub ready: &'static str,
    /// The signal that stops it cleanly.
    pub stop: Signal,
    pub port: u16,
    pub url: String,
}

/// A server that can be stopped and started again, on the same port and with the same data.
/// Dropping it stops it.
#[derive(Debug)]
pub struct Server {
    launch: Launch,
    running: Option<Running>,
}

#[derive(Debug)]
struct Running {
    child: Child,
    watchdog: Child,
    frozen: bool,
}

impl Server {
    /// Starts the server and waits until it is ready.
    pub fn launch(launch: Launch) -> Result<Self> {
        let mut server = Self { launch, running: None };
        server.start()?;
        Ok(server)
    }

    pub fn url(&self) -> &str {
        &self.launch.url
    }

    pub fn port(&self) -> u16 {
        self.launch.port
    }

    pub fn log_path(&self) -> &Path {
        &self.launch.log
    }

    /// All that it has printed, over every start.
    pub fn log(&self) -> String {
        self.log_from(0)
    }

    pub fn pid(&self) -> Option<u32> {
        self.running.as_ref().map(|running| running.child.id())
    }

    /// Starts it again after [`stop`](Self::stop) or [`kill`](Self::kill), and waits until it is ready.
    pub fn start(&mut self) -> Result<()> {
        let name = self.name();
        if self.running.is_some() {
            bail!("{name} is already running");
        }
        let Launch { command, log, ready, stop, .. } = &mut self.launch;
        let ready = *ready;
        let log = File::options().create(true).append(true).open(&*log);
        let log = log.with_context(|| format!("cannot open the log of {name}"))?;
        let earlier = usize::try_from(log.metadata()?.len())?;
        // Its own process group keeps Ctrl-C from it, so that the owner chooses the order of stopping.
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        let mut child = command.spawn().with_context(|| format!("cannot run {name}"))?;
        let watchdog = watch(&child, *stop).inspect_err(|_| drop(child.kill()))?;
        self.running = Some(Running { child, watchdog, frozen: false });

        let deadline = Instant::now() + PATIENCE;
        while !self.log_from(earlier).contains(ready) {
            if self.exited()?.is_some() || Instant::now() > deadline {
                let said = self.log_from(earlier).lines().tail(8).join("\n  ");
                bail!("{name} did not start:\n  {said}");
            }
            sleep(POLL);
        }
        Ok(())
    }

    /// Asks it to stop and waits until it has. Gives its exit status, if it was running.
    pub fn stop(&mut self) -> Result<Option<ExitStatus>> {
        let Some(running) = &self.running else { return Ok(None) };
        let pid = pid_of(&running.child);
        self.thaw()?;
        kill(pid, self.launch.stop)?;
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            if let Some(status) = self.exited()? {
                return Ok(Some(status));
            }
            sleep(POLL);
        }
        self.kill()?;
        bail!("{} did not stop when asked, and was killed", self.name())
    }

    pub fn restart(&mut self) -> Result<()> {
        self.stop()?;
        self.start()
    }

    /// Ends it and its children with SIGKILL, as a crash would.
    pub fn kill(&mut self) -> Result<()> {
        self.freeze()?;
        self.signal_family(Signal::SIGKILL)?;
        if let Some(running) = &mut self.running {
            running.child.wait()?;
        }
        self.exited().map(drop)
    }

    /// Suspends it and its children. Connections stay open, and nothing answers.
    pub fn freeze(&mut self) -> Result<()> {
        let Some(running) = &mut self.running else { return Ok(()) };
        running.frozen = true;
        // The parent goes first, so that it starts no child after they are listed.
        kill(pid_of(&running.child), Signal::SIGSTOP)?;
        self.signal_family(Signal::SIGSTOP)
    }

    pub fn thaw(&mut self) -> Result<()> {
        match &mut self.running {
            Some(running) if running.frozen => running.frozen = false,
            _ => return Ok(()),
        }
        self.signal_family(Signal::SIGCONT)
    }

    /// Its exit status, if it has ended since the last look.
    pub fn exited(&mut self) -> Result<Option<ExitStatus>> {
        let Some(running) = &mut self.running else { return Ok(None) };
        let Some(status) = running.child.try_wait()? else { return Ok(None) };
        running.watchdog.kill()?;
        running.watchdog.wait()?;
        self.running = None;
        Ok(Some(status))
    }

    /// Each Postgres backend leads a session of its own, so a process group would miss them.
    fn signal_family(&self, signal: Signal) -> Result<()> {
        let Some(running) = &self.running else { return Ok(()) };
        let parent = pid_of(&running.child);
        let listed = Command::new("pgrep").arg("-P").arg(parent.to_string()).output();
        for child in String::from_utf8(listed.context("cannot run pgrep")?.stdout)?.lines() {
            // It may have ended by itself since it was listed.
            let _ = kill(Pid::from_raw(child.parse()?), signal);
        }
        Ok(kill(parent, signal)?)
    }

    fn name(&self) -> String {
        let program = Path::new(self.launch.command.get_program());
        program.file_name().unwrap_or_default().display().to_string()
    }

    fn log_from(&self, offset: usize) -> String {
        let log = fs::read(&self.launch.log).unwrap_or_default();
        String::from_utf8_lossy(log.get(offset..).unwrap_or_default()).into_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            tracing::warn!("{error:#}");
        }
    }
}

/// Has `child` stopped even if this process is killed, when no destructor runs.
fn watch(child: &Child, stop: Signal) -> Result<Child> {
    Command::new("sh")
        .args(["-c", WATCHDOG, "watchdog", &child.id().to_string(), stop.as_str().trim_start_matches("SIG")])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .context("cannot run sh")
}

fn pid_of(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}
