//! Headless Chromium, through the few WebDriver calls that the dashboard's test needs.

use std::path::Path;
use std::process::Command;

use evenkeel::dev::{Launch, Server, free_port};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{client, until};

/// The key under which WebDriver gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    session: String,
    driver: Server,
}

impl Browser {
    pub async fn start(folder: &Path) -> Self {
        let (port, mut command) = (free_port().unwrap(), Command::new("chromedriver"));
        command.arg(format!("--port={port}")).env("TMPDIR", folder);
        let (log, url) = (folder.join("chromedriver.log"), format!("http://127.0.0.1:{port}"));
        let launch = Launch { command, log, ready: "started successfully", stop: Signal::SIGTERM, port, url };
        let driver = Server::launch(launch).expect("scripts/test installs chromedriver");

        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            // Nothing but loopback can be reached, which also shows that the pages need nothing else.
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            // Over a pipe, the browser ends with its driver.
            "--remote-debugging-pipe",
        ];
        // Chromium's sandbox does not run as root.
        args.extend(nix::unistd::Uid::effective().is_root().then_some("--no-sandbox"));
        let mut options = json!({"args": args});
        if let Ok(binary) = which::which("chromium") {
            options["binary"] = json!(binary);
        }
        let mut browser = Self { session: "/session".into(), driver };
        let started =
            browser.call("", json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": options}}})).await;
        browser.session = format!("/session/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    async fn try_call(&self, path: &str, body: Value) -> Result<Value, Value> {
        let url = format!("{}{}{path}", self.driver.url(), self.session);
        let response = client().post(url).json(&body).send().await.unwrap();
        let succeeded = response.status().is_success();
        let value = response.json::<Value>().await.unwrap()["value"].take();
        if succeeded { Ok(value) } else { Err(value) }
    }

    async fn call(&self, path: &str, body: Value) -> Value {
        self.try_call(path, body).await.unwrap_or_else(|error| panic!("{path}: {}", error["message"]))
    }

    pub async fn open(&self, url: &str) {
        self.call("/url", json!({"url": url})).await;
    }

    pub async fn resize(&self, width: u32) {
        let metrics = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics).await;
    }

    /// A command of the Chrome DevTools Protocol.
    pub async fn devtools(&self, command: &str, parameters: Value) {
        self.call("/goog/cdp/execute", json!({"cmd": command, "params": parameters})).await;
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    pub async fn text(&self) -> String {
        self.evaluate("document.body.innerText").await.as_str().unwrap().to_owned()
    }

    pub async fn until_text(&self, text: &str) {
        until(text, async || self.text().await.contains(text)).await;
    }

    pub async fn click(&self, selector: &str) {
        self.act(selector, "click", json!({})).await;
    }

    pub async fn type_into(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({"text": text})).await;
    }

    /// The page may renew itself between finding an element and using it.
    async fn act(&self, selector: &str, action: &str, body: Value) {
        until(selector, async || {
            let found = self.call("/element", json!({"using": "css selector", "value": selector})).await;
            match self
                .try_call(&format!("/element/{}/{action}", found[ELEMENT].as_str().unwrap()), body.clone())
                .await
            {
                Err(error) if error["error"] == "stale element reference" => false,
                done => done.map(|_| true).unwrap(),
            }
        })
        .await;
    }
}
