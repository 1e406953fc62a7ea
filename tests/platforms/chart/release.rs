//! The chart, installed by the real Helm. No container can run here, so a Deployment's command runs
//! as a process, with the arguments, variables, files and account that its pods would have.

use std::path::{Path, PathBuf};
use std::process::Command;

use evenkeel::dev::Server;
use serde_json::{Value, json};

use crate::rigs::kubernetes::timestamp;
use crate::rigs::{program, write};
use crate::support::{Ran, Stack, evenkeel, run, until};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/helm/evenkeel");
pub const NAMESPACE: &str = "evenkeel";

/// An administrator's `helm` and `kubectl`.
pub struct Admin {
    folder: PathBuf,
}

impl Admin {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into() }
    }

    fn tool(&self, name: &str, words: &str) -> Command {
        let mut command = program(name);
        command.env("KUBECONFIG", self.folder.join("admin.kubeconfig")).env("HOME", &self.folder);
        command.args(words.split_whitespace());
        command
    }

    pub fn kubectl(&self, words: &str) -> Ran {
        run(&mut self.tool("kubectl", words))
    }

    pub fn apply(&self, objects: impl IntoIterator<Item = Value>) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)});
        self.kubectl(&format!("apply -f {}", write(&self.folder, "applied.json", list))).ok();
    }

    /// Installs or upgrades the release `evenkeel`.
    pub fn install(&self, values: Value) -> Ran {
        let values = write(&self.folder, "values.json", values);
        let words = format!("upgrade --install -n {NAMESPACE} --create-namespace -f {values} evenkeel");
        run(self.tool("helm", &words).arg(CHART))
    }

    /// Uninstalls it, with `run_hook` in place of the pod of the hook that Helm waits for.
    pub async fn uninstall(&self, run_hook: impl FnOnce(Command)) {
        let mut helm = self.tool("helm", &format!("uninstall -n {NAMESPACE} evenkeel"));
        let helm = tokio::task::spawn_blocking(move || run(&mut helm));
        let job = "evenkeel-hand-back";
        until(job, async || self.kubectl(&format!("get -n {NAMESPACE} job {job}")).code == Some(0)).await;
        let mut command = evenkeel();
        self.as_container("job", job, &mut command);
        run_hook(command);
        let met = |kind: &str| json!({"type": kind, "status": "True"});
        let (now, conditions) = (timestamp(), [met("SuccessCriteriaMet"), met("Complete")]);
        let done = json!({"status": {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions}});
        self.kubectl(&format!("patch -n {NAMESPACE} job {job} --subresource status --type merge -p {done}"))
            .ok();
        helm.await.unwrap().ok();
    }

    /// One of the release's objects.
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.kubectl(&format!("get -n {NAMESPACE} -o json {kind} {name}")).json()
    }

    pub fn secret(&self, name: &str) -> Vec<(String, String)> {
        let decode = |value: &Value| data_encoding::BASE64.decode(text(value).as_bytes()).unwrap();
        let data = self.get("secret", name)["data"].take();
        let entries = data.as_object().unwrap().iter();
        entries.map(|(name, value)| (name.clone(), String::from_utf8(decode(value)).unwrap())).collect()
    }

    /// Whether the connector's account may do this, as in `patch deployments --subresource=scale -n shop`.
    pub fn connector_may(&self, words: &str) -> bool {
        let account = format!("system:serviceaccount:{NAMESPACE}:evenkeel-connector");
        self.kubectl(&format!("auth can-i --as {account} {words}")).stdout.trim() == "yes"
    }

    /// Gives `command` what the container of this workload gets.
    pub fn as_container(&self, kind: &str, name: &str, command: &mut Command) {
        let pod = self.get(kind, name)["spec"]["template"]["spec"].take();
        let container = &pod["containers"][0];
        let mut args: Vec<String> = each(&container["args"]).map(|arg| text(arg).to_owned()).collect();
        for mount in each(&container["volumeMounts"]) {
            let folder = self.folder.join(format!("{name}-{}", text(&mount["name"])));
            std::fs::create_dir_all(&folder).unwrap();
            for volume in each(&pod["volumes"]).filter(|volume| volume["name"] == mount["name"]) {
                let files = self.get("configmap", text(&volume["configMap"]["name"]))["data"].take();
                for (file, content) in files.as_object().unwrap() {
                    write(&folder, file, text(content));
                }
            }
            for arg in &mut args {
                *arg = arg.replace(text(&mount["mountPath"]), folder.to_str().unwrap());
            }
        }
        // The caller gives it a port of its own on loopback.
        command.args(args.iter().filter(|arg| !arg.starts_with("--http=")));
        for source in each(&container["envFrom"]) {
            command.envs(self.secret(text(&source["secretRef"]["name"])));
        }
        command.envs(each(&container["env"]).map(|it| (text(&it["name"]), text(&it["value"]))));
        if let Some(account) = pod["serviceAccountName"].as_str() {
            command.env("KUBECONFIG", self.kubeconfig_of(account));
        }
    }

    /// Starts each replica of one of evenkeel's own Deployments.
    pub fn start(&self, stack: &Stack, name: &str) -> Vec<Server> {
        let mut command = evenkeel();
        self.as_container("deployment", name, &mut command);
        let replicas = self.get("deployment", name)["spec"]["replicas"].as_u64().unwrap();
        (0..replicas).map(|_| stack.spawn(&command)).collect()
    }

    fn kubeconfig_of(&self, account: &str) -> String {
        let mut config = self.kubectl("config view --raw -o json").json();
        let token = self.kubectl(&format!("create token -n {NAMESPACE} {account}")).ok();
        config["users"][0]["user"] = json!({"token": token.trim()});
        config["contexts"][0]["context"]["namespace"] = json!(NAMESPACE);
        write(&self.folder, &format!("{account}.kubeconfig"), config)
    }

    /// Makes the release's namespace, with a Secret for each of the stack's servers, and gives the values that name them.
    pub fn use_servers_of(&self, stack: &Stack) -> Value {
        let secret = |name: &str, data: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": NAMESPACE}, "stringData": data});
        self.apply([
            namespace(NAMESPACE),
            secret("our-postgres", json!({"DATABASE_URL": stack.postgres.url()})),
            secret("our-nats", json!({"NATS_URL": stack.nats.url()})),
        ]);
        json!({"postgres": {"existingSecret": "our-postgres"}, "nats": {"existingSecret": "our-nats"}})
    }
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
