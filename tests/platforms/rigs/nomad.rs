//! A Nomad of one node, which demands a token and a client certificate.

use std::path::PathBuf;

use evenkeel::dev::{Server, free_port};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{launch, program, write};
use crate::support::{Ran, Stack, eventually, run, until};

pub const NAMESPACE: &str = "retail";

pub struct Nomad {
    pub agent: Server,
    /// The `NOMAD_*` variables that reach it.
    pub variables: Vec<(&'static str, String)>,
    folder: PathBuf,
}

impl Nomad {
    pub async fn start(stack: &Stack) -> Self {
        let (folder, [http, rpc, serf]) = (stack.folder(), [(); 3].map(|()| free_port().unwrap()));
        for words in [&["ca", "create"][..], &["cert", "create", "-server"], &["cert", "create", "-cli"]] {
            run(program("nomad").current_dir(folder).arg("tls").args(words)).ok();
        }
        let file = |name: &str| folder.join(name).display().to_string();
        let config = json!({
            "data_dir": file("nomad"), "bind_addr": "127.0.0.1", "disable_update_check": true,
            "ports": {"http": http, "rpc": rpc, "serf": serf},
            "advertise": {"http": "127.0.0.1", "rpc": "127.0.0.1", "serf": "127.0.0.1"},
            "server": {"enabled": true, "bootstrap_expect": 1},
            "client": {
                "enabled": true, "servers": [format!("127.0.0.1:{rpc}")], "network_interface": "lo",
                "cpu_total_compute": 10000, "memory_total_mb": 1000, "node_class": "small",
                "options": {
                    "fingerprint.denylist": "env_aws,env_gce,env_azure,env_digitalocean,consul,vault",
                    "driver.allowlist": "raw_exec",
                },
                // Tasks would otherwise outlive the agent. SIGINT stops it and leaves them running.
                "drain_on_shutdown": {"deadline": "10s", "force": true},
            },
            "leave_on_terminate": true,
            "consul": {"auto_advertise": false, "server_auto_join": false, "client_auto_join": false},
            "plugin": {"raw_exec": {"config": {"enabled": true}}},
            "telemetry": {"publish_allocation_metrics": true},
            "acl": {"enabled": true},
            "tls": {
                "http": true, "verify_https_client": true, "ca_file": file("nomad-agent-ca.pem"),
                "cert_file": file("global-server-nomad.pem"), "key_file": file("global-server-nomad-key.pem"),
            },
        });
        // A mount namespace of its own, so that the tasks' mounts go when the agent does.
        let (url, mut command) = (format!("https://127.0.0.1:{http}"), program("unshare"));
        command
            .args(["--mount", "nomad", "agent", "-config", &write(folder, "agent.json", config)])
            .env("CHECKPOINT_DISABLE", "1");
        let variables = vec![
            ("NOMAD_ADDR", url.clone()),
            ("NOMAD_CACERT", file("nomad-agent-ca.pem")),
            ("NOMAD_CLIENT_CERT", file("global-cli-nomad.pem")),
            ("NOMAD_CLIENT_KEY", file("global-cli-nomad-key.pem")),
            ("NOMAD_TLS_SERVER_NAME", "server.global.nomad".into()),
            ("NOMAD_NAMESPACE", NAMESPACE.into()),
        ];
        let agent = launch(folder, "nomad", command, "Nomad agent started", Signal::SIGTERM, url);
        let mut nomad = Self { agent, variables, folder: folder.into() };
        let token = eventually("Nomad's first token", async || {
            serde_json::from_str::<Value>(&nomad.run(&["acl", "bootstrap", "-json"]).stdout).ok()
        });
        let token = token.await["SecretID"].as_str().unwrap().into();
        nomad.variables.push(("NOMAD_TOKEN", token));
        nomad.run(&["namespace", "apply", NAMESPACE]).ok();
        until("Nomad's node", async || nomad.get("nodes")[0]["Status"] == "ready").await;
        nomad
    }

    pub fn run(&self, words: &[&str]) -> Ran {
        run(program("nomad").args(words).envs(self.variables.iter().cloned()).env("CHECKPOINT_DISABLE", "1"))
    }

    /// `null` where there is no answer.
    pub fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.run(&["operator", "api", &format!("/v1/{path}")]).stdout)
            .unwrap_or_default()
    }

    pub fn submit(&self, job: &str) {
        self.run(&["job", "run", "-detach", "-preserve-counts", &write(&self.folder, "job.json", job)]).ok();
    }

    /// The variables, with a token that has only these rules.
    pub fn variables_with(&self, rules: &str) -> Vec<(&'static str, String)> {
        self.run(&["acl", "policy", "apply", "connector", &write(&self.folder, "rules.hcl", rules)]).ok();
        let token = self.run(&["acl", "token", "create", "-json", "-policy", "connector"]).json();
        let others = self.variables.iter().filter(|(name, _)| *name != "NOMAD_TOKEN").cloned();
        others.chain([("NOMAD_TOKEN", token["SecretID"].as_str().unwrap().into())]).collect()
    }

    /// Stops the agent, and not its tasks.
    pub async fn interrupt(&mut self) {
        let pid = nix::unistd::Pid::from_raw(self.agent.pid().unwrap().cast_signed());
        nix::sys::signal::kill(pid, Signal::SIGINT).unwrap();
        until("Nomad to stop", async || self.agent.exited().unwrap().is_some()).await;
    }
}
