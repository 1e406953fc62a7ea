//! Where KEDA finds a trigger's parameters: in its metadata, its TriggerAuthentication, or its
//! workload's environment. A secret becomes a reference, and its value is never written.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::catalog::{Catalog, each, text};
use crate::import::draft::Draft;
use crate::import::fields::Fields;

/// Where the connector expects Secrets and ConfigMaps, each as `<namespace>/<name>/<key>`.
const MOUNTS: &str = "/var/run/secrets/evenkeel";
/// Where KEDA keeps the Secrets of a ClusterTriggerAuthentication, unless it is told otherwise.
const KEDA_NAMESPACE: &str = "keda";
/// In KEDA 1 these hold the name of a variable, and not its value.
const ONCE_VARIABLES: [&str; 5] = ["address", "host", "port", "password", "connection"];

#[derive(Clone, Debug)]
pub(crate) enum Parameter {
    Text(String),
    Variable(String),
    File(String),
    /// Of a Secret or a ConfigMap, as a ScalingPolicy names it.
    Key(Value),
}

impl Parameter {
    /// As the connectors' settings take it.
    pub(crate) fn json(&self) -> Value {
        match self {
            Self::Text(text) => json!(text),
            Self::Variable(name) => json!({"env": name}),
            Self::File(path) => json!({"file": path}),
            Self::Key(reference) => reference.clone(),
        }
    }
}

impl From<&str> for Parameter {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// One setting that is these parts end to end.
pub(crate) fn joined(parts: Vec<Parameter>) -> Value {
    let mut merged: Vec<Parameter> = Vec::new();
    for part in parts {
        match (merged.last_mut(), part) {
            (Some(Parameter::Text(text)), Parameter::Text(more)) => text.push_str(&more),
            (_, part) => merged.push(part),
        }
    }
    match merged.as_slice() {
        [only] => only.json(),
        all => all.iter().map(Parameter::json).collect(),
    }
}

/// Where a TriggerAuthentication says that a parameter is.
enum Reference {
    Key {
        kind: &'static str,
        namespace: String,
        name: String,
        key: String,
    },
    Variable {
        name: String,
        container: Option<String>,
    },
    /// In a store that only KEDA reads, such as Vault.
    Elsewhere,
}

/// What a trigger's `authenticationRef` leads to. Parameters are taken out as they are read.
pub(crate) struct Authentication<'a> {
    catalog: &'a Catalog,
    references: BTreeMap<String, Reference>,
    pub pod_identity: &'a Value,
}

impl<'a> Authentication<'a> {
    pub(crate) fn new(
        catalog: &'a Catalog,
        mut reference: Fields,
        draft: &mut Draft,
    ) -> Result<Self, String> {
        let mut own = Self { catalog, references: BTreeMap::new(), pod_identity: &Value::Null };
        let Some(name) = reference.text("name")? else { return Ok(own) };
        let kind = reference.text("kind")?.unwrap_or_else(|| "TriggerAuthentication".into());
        let Some(object) = catalog.get(&kind, draft.namespace.as_deref(), &name) else {
            draft.note(format!(
                "the {kind} {name} is not in these files: import it with them, for its credentials"
            ));
            return Ok(own);
        };
        let namespace = if kind.starts_with("Cluster") { KEDA_NAMESPACE } else { namespace_of(draft) };
        own.pod_identity = &object["spec"]["podIdentity"];
        for (store, entries) in object["spec"].as_object().into_iter().flatten() {
            for entry in each(entries).chain(each(&entries["secrets"])) {
                let (name, key) = (text(&entry["name"]).to_owned(), text(&entry["key"]).to_owned());
                let namespace = namespace.to_owned();
                let reference = match store.as_str() {
                    "secretTargetRef" => Reference::Key { kind: "Secret", namespace, name, key },
                    "configMapTargetRef" => Reference::Key { kind: "ConfigMap", namespace, name, key },
                    "env" => Reference::Variable {
                        name,
                        container: entry["containerName"].as_str().map(Into::into),
                    },
                    _ => Reference::Elsewhere,
                };
                own.references.insert(text(&entry["parameter"]).into(), reference);
            }
        }
        Ok(own)
    }

    /// Names the parameters that were not read.
    pub(crate) fn close(self, draft: &mut Draft) {
        if !self.references.is_empty() {
            let names = Vec::from_iter(self.references.into_keys()).join(", ");
            draft.note(format!("not carried over: the TriggerAuthentication's {names}"));
        }
    }
}

fn namespace_of(draft: &Draft) -> &str {
    draft.namespace.as_deref().unwrap_or("default")
}

pub(crate) struct Parameters<'a, 'c> {
    pub metadata: &'a mut Fields,
    pub authentication: &'a mut Authentication<'c>,
    pub draft: &'a mut Draft,
}

impl Parameters<'_, '_> {
    /// The first that is given of a parameter's names.
    pub(crate) fn get(&mut self, names: &[&str]) -> Result<Option<Parameter>, String> {
        let is_keda_1 = text(&self.draft.source["apiVersion"]).starts_with("keda.k8s.io/");
        for name in names {
            let (own, variable) = (self.metadata.text(name)?, self.metadata.text(&format!("{name}FromEnv"))?);
            let found = match (own, self.authentication.references.remove(*name), variable) {
                (Some(own), None, _)
                    if is_keda_1 && ONCE_VARIABLES.contains(name) && !own.contains([':', '.']) =>
                {
                    self.variable(&own, None)
                }
                (Some(own), None, _) => Parameter::Text(own.trim().into()),
                (Some(own), Some(_), _) if !is_keda_1 => Parameter::Text(own.trim().into()),
                (_, Some(Reference::Key { kind, namespace, name, key }), _) => {
                    self.key(kind, &namespace, &name, &key)
                }
                (_, Some(Reference::Variable { name, container }), _) => {
                    self.variable(&name, container.as_deref())
                }
                (_, Some(Reference::Elsewhere), _) => self.placeholder(name),
                (None, None, Some(variable)) => self.variable(&variable, None),
                (None, None, None) => continue,
            };
            return Ok(Some(found));
        }
        Ok(None)
    }

    /// One that the source cannot do without. If it is not given, the connector asks for a variable.
    pub(crate) fn required(&mut self, names: &[&str]) -> Result<Parameter, String> {
        Ok(self.get(names)?.unwrap_or_else(|| self.placeholder(names[0])))
    }

    /// One that may be written out, as the settings take it.
    pub(crate) fn plain(&mut self, names: &[&str]) -> Result<Value, String> {
        Ok(self.get(names)?.map_or(Value::Null, |found| found.json()))
    }

    /// One that must not be written out.
    pub(crate) fn secret(&mut self, names: &[&str]) -> Result<Option<Parameter>, String> {
        Ok(self.get(names)?.map(|found| match found {
            Parameter::Text(_) => self.placeholder(names[0]),
            reference @ (Parameter::Variable(_) | Parameter::File(_) | Parameter::Key(_)) => reference,
        }))
    }

    /// The path of a file that holds it, as certificates need.
    pub(crate) fn file(&mut self, name: &str) -> Result<Option<String>, String> {
        Ok(self.get(&[name])?.map(|found| match found {
            Parameter::File(path) => path,
            Parameter::Text(_) | Parameter::Variable(_) | Parameter::Key(_) => {
                let path = format!("{MOUNTS}/{}/{}/{name}", namespace_of(self.draft), self.draft.name);
                self.draft.note(format!("put the trigger's {name} in the connector's file {path}"));
                path
            }
        }))
    }

    pub(crate) fn flag(&mut self, name: &str) -> Result<Option<bool>, String> {
        let Some(written) = self.metadata.text(name)? else { return Ok(None) };
        // As Go's `strconv.ParseBool` reads it.
        match written.trim().to_lowercase().as_str() {
            "true" | "t" | "1" => Ok(Some(true)),
            "false" | "f" | "0" => Ok(Some(false)),
            _ => Err(format!("{}: expected true or false", self.metadata.path_of(name))),
        }
    }

    /// A variable of the connector's, for a value that is not in the files or must not be copied.
    pub(crate) fn placeholder(&mut self, what: &str) -> Parameter {
        // Each trigger after the first has its number in the name.
        let index =
            self.metadata.path_of("").replace(|c: char| !c.is_ascii_digit(), "").parse().unwrap_or(0_u32);
        let name = self.own_name(&if index == 0 { what.into() } else { format!("{what}_{}", index + 1) });
        self.ask_for(name, &format!("the trigger's {what}"))
    }

    /// A value that a person must provide under this name.
    fn ask_for(&mut self, name: String, what: &str) -> Parameter {
        if self.draft.is_for_resource {
            let secret = format!("{}-evenkeel", self.draft.name);
            self.draft.note(format!("put {what} in the Secret {secret}, under the key {name}"));
            return Parameter::Key(json!({"secret": secret, "key": name}));
        }
        self.draft.note(format!("set the connector's variable {name} to {what}"));
        Parameter::Variable(name)
    }

    fn own_name(&self, what: &str) -> String {
        let words = self.draft.namespace.iter().map(String::as_str).chain([&self.draft.name, what]);
        Vec::from_iter(words).join("_").to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    }

    fn key(&mut self, kind: &str, namespace: &str, name: &str, key: &str) -> Parameter {
        let object = self.authentication.catalog.get(kind, Some(namespace), name);
        if let Some(value) = object.and_then(|object| object["data"][key].as_str()) {
            return value.trim().into();
        }
        if self.draft.is_for_resource {
            return match namespace == namespace_of(self.draft) {
                true => Parameter::Key(
                    json!({if kind == "Secret" { "secret" } else { "config_map" }: name, "key": key}),
                ),
                false => self.ask_for(
                    format!("{name}.{key}"),
                    &format!("the key {key} of the {kind} {namespace}/{name}"),
                ),
            };
        }
        let folder = format!("{MOUNTS}/{namespace}/{name}");
        self.draft.note(format!("mount the {kind} {namespace}/{name} in the connector, at {folder}"));
        Parameter::File(format!("{folder}/{key}"))
    }

    /// A variable of the workload's, by way of its manifest if that is at hand.
    fn variable(&mut self, name: &str, container: Option<&str>) -> Parameter {
        let (catalog, reference) =
            (self.authentication.catalog, &self.draft.source["spec"]["scaleTargetRef"]);
        let kind = reference["kind"].as_str().unwrap_or("Deployment");
        let wanted = container.or(reference["envSourceContainerName"].as_str());
        let workload =
            catalog.get(kind, self.draft.namespace.as_deref(), &self.draft.name).unwrap_or(&Value::Null);
        let mut containers = each(&workload["spec"]["template"]["spec"]["containers"]);
        let container =
            containers.find(|own| wanted.is_none_or(|wanted| own["name"] == wanted)).unwrap_or(&Value::Null);
        let namespace = namespace_of(self.draft).to_owned();
        let entry =
            each(&container["env"]).filter(|entry| entry["name"] == name).last().unwrap_or(&Value::Null);
        // `$(OTHER)` is worked out by the kubelet.
        if let Some(value) = entry["value"].as_str().filter(|value| !value.contains("$(")) {
            return value.trim().into();
        }
        for (field, kind) in [("secretKeyRef", "Secret"), ("configMapKeyRef", "ConfigMap")] {
            if let Some(from) = entry["valueFrom"].get(field) {
                return self.key(kind, &namespace, text(&from["name"]), text(&from["key"]));
            }
        }
        // A TriggerAuthentication's variables are not counted, so they are never taken to be unique.
        let is_listed = each(&self.draft.source["spec"]["triggers"])
            .filter_map(|trigger| trigger["metadata"].as_object())
            .any(|metadata| metadata.iter().any(|(key, value)| key.ends_with("FromEnv") && value == name));
        let is_unique = self.draft.is_for_resource || is_listed && !catalog.is_shared(name);
        let own = if is_unique { name.into() } else { self.own_name(name) };
        self.ask_for(own, &format!("the workload's {name}"))
    }
}
