//! What the tests of sources share: their programs, a certificate, and the samples that were heard.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use evenkeel::dev::Server;
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinSet;

use super::program;
use crate::support::{Stack, run, until};

/// A file among the programs that `scripts/platforms.sh` installs for the sources.
pub fn installed(path: &str) -> String {
    format!("{}/{path}", std::env::var("EVENKEEL_SOURCES").expect("run this through scripts/test-platforms"))
}

pub fn tool(name: &str) -> Command {
    program(&installed(&format!("bin/{name}")))
}

pub fn script(name: &str) -> Command {
    let mut command = tool("python");
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/platforms/programs").join(name));
    command
}

/// The paths of a certificate for 127.0.0.1, which is its own authority, and of its key.
pub fn certificate(folder: &Path) -> [String; 2] {
    let args = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout own.key -out own.crt \
                -subj /CN=rig -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    run(program("openssl").args(args.split(' ')).current_dir(folder)).ok();
    ["own.crt", "own.key"].map(|name| folder.join(name).display().to_string())
}

pub async fn until_said(connector: &Server, text: &str) {
    until(text, async || connector.log().contains(text)).await;
}

/// Every sample that is published, by `target.metric`.
pub struct Samples {
    heard: Arc<Mutex<BTreeMap<String, Vec<Value>>>>,
    _listener: JoinSet<()>,
    _serve: Server,
}

impl Samples {
    /// Starts `serve` too, which makes the stream.
    pub async fn start(stack: &Stack) -> Self {
        let (_serve, heard) = (stack.serve(&[]).await, Arc::<Mutex<BTreeMap<String, Vec<Value>>>>::default());
        let (mut messages, all) =
            (stack.client.subscribe("evenkeel.default.metric.>").await.unwrap(), heard.clone());
        stack.client.flush().await.unwrap();
        let _listener = JoinSet::from_iter([async move {
            while let Some(message) = messages.next().await {
                let name = message.subject.trim_start_matches("evenkeel.default.metric.").to_owned();
                all.lock().entry(name).or_default().push(serde_json::from_slice(&message.payload).unwrap());
            }
        }]);
        Self { heard, _listener, _serve }
    }

    pub fn count(&self, name: &str) -> usize {
        self.heard.lock().get(name).map_or(0, Vec::len)
    }

    /// The sum over the sources that are not retired, after each sample. `None` while there is none.
    pub fn sums(&self, name: &str) -> Vec<Option<f64>> {
        let (heard, mut sources) = (self.heard.lock(), BTreeMap::new());
        let sums = heard.get(name).into_iter().flatten().map(|sample| {
            sources.insert(sample["source"].to_string(), sample["value"].as_f64());
            sources.values().flatten().copied().reduce(|sum, value| sum + value)
        });
        sums.collect()
    }

    pub fn sum(&self, name: &str) -> Option<f64> {
        self.sums(name).pop().flatten()
    }

    pub async fn until(&self, name: &str, sum: impl Into<f64>) {
        let sum = sum.into();
        self.until_within(name, sum..=sum).await;
    }

    pub async fn until_within(&self, name: &str, range: std::ops::RangeInclusive<f64>) {
        until(&format!("{name} to be {range:?}"), async || {
            self.sum(name).is_some_and(|sum| range.contains(&sum))
        })
        .await;
    }
}
