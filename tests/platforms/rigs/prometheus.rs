//! A Prometheus that scrapes one page, whose text the test sets, or that is given a history.

use std::path::Path;
use std::sync::Arc;

use evenkeel::dev::{Server, free_port};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{launch, program, write};
use crate::support::{Stack, run};

const DATA: &str = "prometheus";

pub struct Prometheus {
    pub server: Server,
    page: Arc<watch::Sender<String>>,
}

impl Prometheus {
    pub async fn start(stack: &Stack) -> Self {
        let (folder, page) = (stack.folder(), Arc::new(watch::Sender::new(String::new())));
        let (listener, shown) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), page.clone());
        let targets = json!([{"targets": [listener.local_addr().unwrap().to_string()]}]);
        let router = axum::Router::new().fallback(async move || shown.borrow().clone());
        tokio::spawn(axum::serve(listener, router).into_future());

        let config = json!({"global": {"scrape_interval": "500ms"}, "scrape_configs": [{"job_name": "page", "static_configs": targets}]});
        Self { server: Self::launch(folder, config, &[]), page }
    }

    /// One that scrapes nothing, and holds the samples of a text in the OpenMetrics format.
    pub fn backfilled(folder: &Path, samples: &str, flags: &[&str]) -> Server {
        let samples = write(folder, "samples.txt", samples);
        // The text is read again for each block, so blocks are made long.
        let backfill = ["tsdb", "create-blocks-from", "--max-block-duration=200h", "openmetrics", &samples];
        run(program("promtool").args(backfill).arg(folder.join(DATA))).ok();
        Self::launch(folder, json!({}), flags)
    }

    pub fn launch(folder: &Path, config: Value, flags: &[&str]) -> Server {
        let config = write(folder, "prometheus.yml", config);
        let (address, mut command) = (format!("127.0.0.1:{}", free_port().unwrap()), program("prometheus"));
        command.args(["--config.file", &config, "--web.listen-address", &address]);
        command.arg("--storage.tsdb.path").arg(folder.join(DATA)).args(flags);
        launch(
            folder,
            "prometheus",
            command,
            "ready to receive",
            Signal::SIGTERM,
            format!("http://{address}"),
        )
    }

    pub fn show(&self, page: &str) {
        self.page.send_replace(format!("{page}\n"));
    }

    /// Starts a connector that publishes `sum(load)` as a target's `load`.
    pub async fn feed(&self, stack: &Stack, target: &str) -> Server {
        let queries = json!([{"target": target, "metric": "load", "query": "sum(load)"}]);
        super::connect(
            stack,
            "prometheus",
            json!({"url": self.server.url(), "every": "500ms", "queries": queries}),
            &[],
        )
        .await
    }
}
