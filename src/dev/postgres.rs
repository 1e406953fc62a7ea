//! A private Postgres: finding its programs, making its data folder and starting it.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::Signal;
use nix::unistd::{Uid, User};
use uuid::Uuid;

use super::{Launch, Server, free_port};

const BIN_VARIABLE: &str = "EVENKEEL_POSTGRES_BIN";

/// Where Debian and Homebrew keep each major version, off the PATH: a folder, and the start of the
/// version's name in it.
const VERSIONED: [(&str, &str); 3] =
    [("/usr/lib/postgresql", ""), ("/opt/homebrew/opt", "postgresql@"), ("/usr/local/opt", "postgresql@")];

/// Starts Postgres with its data in `folder/postgres`, which is made if it is not there.
/// `settings` are `name=value`. The URL logs in as the superuser `evenkeel`.
pub fn start_postgres(folder: &Path, settings: &[&str]) -> Result<Server> {
    let bin = postgres_bin()?;
    let home = path::absolute(folder.join("postgres"))?;
    let (data, password_file) = (home.join("data"), home.join("password"));
    if !data.join("PG_VERSION").exists() {
        initialize(&bin, &home, &data, &password_file)?;
    }
    let password = fs::read_to_string(&password_file)
        .with_context(|| format!("cannot read {}", password_file.display()))?;

    let port = free_port()?;
    let mut command = Command::new(bin.join("postgres"));
    command.arg("-D").arg(data).args(["-h", "127.0.0.1", "-p", &port.to_string()]);
    // No Unix socket, since its path may hold only about a hundred bytes.
    for setting in ["unix_socket_directories=", "timezone=UTC"].iter().chain(settings) {
        command.args(["-c", setting]);
    }
    // On macOS the server refuses to start without a valid locale.
    run_unprivileged(command.env("LC_ALL", "C"))?;
    Server::launch(Launch {
        command,
        log: folder.join("postgres.log"),
        ready: "ready to accept connections",
        // SIGTERM would wait for every client to leave.
        stop: Signal::SIGINT,
        port,
        url: format!("postgres://evenkeel:{password}@127.0.0.1:{port}/postgres"),
    })
}

/// The folder of `postgres`, `initdb`, `psql` and the rest: `EVENKEEL_POSTGRES_BIN`, or that of
/// the `initdb` on the PATH, or the newest that Debian or Homebrew installed.
pub fn postgres_bin() -> Result<PathBuf> {
    if let Some(bin) = env::var_os(BIN_VARIABLE) {
        let bin = path::absolute(bin)?;
        ensure!(bin.join("initdb").exists(), "{BIN_VARIABLE} is {}, which has no initdb", bin.display());
        return Ok(bin);
    }
    let on_path = which::which("initdb").ok().and_then(|initdb| initdb.canonicalize().ok());
    let on_path = on_path.and_then(|initdb| Some(initdb.parent()?.to_owned()));
    on_path.filter(|bin| bin.join("postgres").exists()).or_else(newest_installed).with_context(|| {
        format!(
            "Postgres is not installed: `apt-get install postgresql`, or `brew install postgresql@17`, \
             or set {BIN_VARIABLE} to the folder of its programs"
        )
    })
}

fn newest_installed() -> Option<PathBuf> {
    let versions = VERSIONED.into_iter().flat_map(|(parent, prefix)| {
        fs::read_dir(parent).into_iter().flatten().flatten().filter_map(move |entry| {
            let major: u32 = entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?;
            Some((major, entry.path().join("bin")))
        })
    });
    versions.filter(|(_, bin)| bin.join("initdb").exists()).max().map(|(_, bin)| bin)
}

/// Postgres and PgBouncer refuse to run as root, so under root `command` runs as `nobody`.
pub fn run_unprivileged(command: &mut Command) -> Result<()> {
    if let Some(user) = stand_in()? {
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw()).current_dir("/");
    }
    Ok(())
}

fn stand_in() -> Result<Option<User>> {
    if !Uid::effective().is_root() {
        return Ok(None);
    }
    User::from_name("nobody")?
        .context("Postgres will not run as root, and there is no user `nobody`")
        .map(Some)
}

fn initialize(bin: &Path, home: &Path, data: &Path, password_file: &Path) -> Result<()> {
    let cannot_create = || format!("cannot create {}", home.display());
    fs::create_dir_all(home.parent().unwrap_or(home)).with_context(cannot_create)?;
    DirBuilder::new().recursive(true).mode(0o700).create(home).with_context(cannot_create)?;
    // A superuser can run programs, so other users of this machine must not get in unasked.
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(password_file)?;
    write!(file, "{}", Uuid::new_v4().simple())?;
    let user = stand_in()?;
    if let Some(user) = &user {
        for path in [home, password_file] {
            chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
        }
    }

    let mut initdb = Command::new(bin.join("initdb"));
    initdb.args(["--username=evenkeel", "--auth=password", "--encoding=UTF8", "--locale=C", "--no-sync"]);
    initdb.arg("--pwfile").arg(password_file).arg("--pgdata").arg(data).env("LC_ALL", "C");
    run_unprivileged(&mut initdb)?;
    let advice = match user {
        Some(_) => " (under root it runs as `nobody`, who must be able to reach it and its folder)",
        None => "",
    };
    let output = initdb.output().with_context(|| format!("cannot run initdb{advice}"))?;
    if !output.status.success() {
        bail!("initdb failed{advice}: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(())
}
