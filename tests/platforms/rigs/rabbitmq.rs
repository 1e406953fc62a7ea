//! A RabbitMQ with its management API, and an Erlang port mapper of its own.

use evenkeel::dev::{Server, free_port};
use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::Value;

use super::{http_client, launch, program, write};
use crate::support::Stack;

pub const PASSWORD: &str = "carrot-7c1f";

pub struct RabbitMq {
    pub server: Server,
    _mapper: Server,
}

impl RabbitMq {
    pub fn start(stack: &Stack) -> Self {
        Self::with(stack, "")
    }

    /// `more` is added to its configuration.
    pub fn with(stack: &Stack, more: &str) -> Self {
        let (folder, [mapper, nodes, management]) =
            (stack.folder(), [(); 3].map(|()| free_port().unwrap().to_string()));
        let mut command = program("epmd");
        command.args(["-address", "127.0.0.1", "-port", &mapper]);
        let _mapper = launch(folder, "epmd", command, "", Signal::SIGTERM, mapper.clone());

        let config = format!(
            "listeners.tcp = none\ndistribution.listener.interface = 127.0.0.1\nmanagement.tcp.ip = 127.0.0.1\n\
             management.tcp.port = {management}\ncollect_statistics_interval = 500\ndefault_user = tester\ndefault_pass = {PASSWORD}\n{more}\n"
        );
        let mut command = program("rabbitmq-server");
        command.envs([
            ("HOME", folder.to_owned()),
            ("RABBITMQ_MNESIA_BASE", folder.join("rabbitmq")),
            ("RABBITMQ_LOG_BASE", folder.join("rabbitmq")),
        ]);
        command.envs([
            ("RABBITMQ_CONFIG_FILE", write(folder, "rabbitmq.conf", config).as_str()),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", &write(folder, "plugins", "[rabbitmq_management].")),
            ("RABBITMQ_NODENAME", "rabbit@localhost"),
            ("RABBITMQ_DIST_PORT", &nodes),
            ("RABBITMQ_LOGS", "-"),
            ("ERL_EPMD_PORT", &mapper),
            ("ERL_EPMD_ADDRESS", "127.0.0.1"),
        ]);
        let url = format!("http://127.0.0.1:{management}");
        Self {
            server: launch(folder, "rabbitmq", command, "Server startup complete", Signal::SIGTERM, url),
            _mapper,
        }
    }

    pub async fn call(&self, method: Method, path: &str, body: Value) {
        let request =
            http_client().build().unwrap().request(method, format!("{}/api/{path}", self.server.url()));
        request
            .basic_auth("tester", Some(PASSWORD))
            .json(&body)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    }
}
