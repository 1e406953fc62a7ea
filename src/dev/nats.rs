//! A private nats-server with JetStream.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;

use super::{Launch, Server, free_port};

/// Starts nats-server with its data in `folder/nats`. `config` is the text of its configuration
/// file, and may be empty: the address, the port and JetStream's store are set already.
pub fn start_nats(folder: &Path, config: &str) -> Result<Server> {
    // Debian installs it in /usr/sbin, which only root has on its PATH.
    let program = which::which("nats-server").or_else(|_| which::which("/usr/sbin/nats-server")).ok();
    let program = program.context(
        "nats-server is not installed: `apt-get install nats-server`, or `brew install nats-server`",
    )?;
    let store = folder.join("nats");
    fs::create_dir_all(&store).with_context(|| format!("cannot create {}", store.display()))?;
    let config_file = store.join("nats.conf");
    // Newer servers refuse a file with no settings, so the address goes here.
    fs::write(&config_file, format!("host: 127.0.0.1\n{config}\n"))?;

    let port = free_port()?;
    let mut command = Command::new(program);
    command.args(["--jetstream", "--port", &port.to_string()]);
    command.arg("--store_dir").arg(store).arg("--config").arg(config_file);
    Server::launch(Launch {
        command,
        log: folder.join("nats.log"),
        ready: "Listening for client connections",
        stop: Signal::SIGINT,
        port,
        url: format!("nats://127.0.0.1:{port}"),
    })
}
