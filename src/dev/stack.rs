//! Postgres, NATS and this program's `serve`, with their data in one folder.

use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};
use itertools::Itertools;
use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{Launch, Server, free_port, start_nats, start_postgres};

/// Dropping it stops the servers in the order of its fields.
#[derive(Debug)]
pub struct LocalStack {
    pub serve: Server,
    pub nats: Server,
    pub postgres: Server,
    folder: PathBuf,
    _lock: File,
    _temporary: Option<TempDir>,
}

impl LocalStack {
    /// With no `folder`, the data goes in a temporary one.
    pub fn start(folder: Option<&Path>, http: Option<SocketAddr>) -> Result<Self> {
        let (folder, temporary) = match folder {
            Some(folder) => (folder.to_owned(), None),
            None => temporary_folder().map(|temporary| (temporary.path().to_owned(), Some(temporary)))?,
        };
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let lock = File::open(&folder)?;
        lock.try_lock().map_err(|_| anyhow!("another `evenkeel dev` is using {}", folder.display()))?;

        let postgres = start_postgres(&folder, &[])?;
        let nats = start_nats(&folder, "")?;
        let http = http.map_or_else(|| free_port().map(|port| (Ipv4Addr::LOCALHOST, port).into()), Ok)?;
        let mut command = Command::new(std::env::current_exe()?);
        // The user's own cluster, credentials and log level have no bearing on these servers.
        command.env_clear().env("DATABASE_URL", postgres.url()).env("NATS_URL", nats.url());
        command.args(["serve", "--http", &http.to_string()]);
        let serve = Server::launch(Launch {
            command,
            log: folder.join("evenkeel.log"),
            ready: "listening on",
            stop: Signal::SIGTERM,
            port: http.port(),
            url: format!("http://{http}"),
        })?;
        Ok(Self { serve, nats, postgres, folder, _lock: lock, _temporary: temporary })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Fails, with its last words, if a server has ended.
    pub fn check(&mut self) -> Result<()> {
        let servers =
            [("Postgres", &mut self.postgres), ("NATS", &mut self.nats), ("serve", &mut self.serve)];
        for (name, server) in servers {
            if let Some(status) = server.exited()? {
                bail!("{name} ended ({status}):\n  {}", server.log().lines().tail(8).join("\n  "));
            }
        }
        Ok(())
    }
}

/// A folder for servers' data that is removed when it is dropped.
pub fn temporary_folder() -> Result<TempDir> {
    let folder = TempDir::with_prefix("evenkeel-")?;
    // Under root, Postgres runs as another user.
    fs::set_permissions(&folder, Permissions::from_mode(0o711))?;
    Ok(folder)
}
