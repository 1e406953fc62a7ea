//! The objects that a ScaledObject refers to, from all the files of one run.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

const DEFAULT_NAMESPACE: &str = "default";
/// The kinds that say how a trigger reaches its server.
const SUPPORTING_KINDS: [&str; 2] = ["TriggerAuthentication", "ClusterTriggerAuthentication"];

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    /// By kind, namespace and name.
    objects: HashMap<(String, String, String), Value>,
    /// The ScaledObjects that read each variable of their workloads.
    readers: HashMap<String, HashSet<(String, String)>>,
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn each(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl Catalog {
    /// Takes an object or a list. Says whether it held a TriggerAuthentication.
    pub(crate) fn add(&mut self, object: &Value) -> bool {
        if let Some(items) = object.as_array().or(object["items"].as_array()) {
            return items.iter().filter(|item| self.add(item)).count() > 0;
        }
        let (kind, metadata) = (text(&object["kind"]), &object["metadata"]);
        let (namespace, name) = (text(&metadata["namespace"]).to_owned(), text(&metadata["name"]).to_owned());
        if kind == "ScaledObject" {
            let parameters =
                each(&object["spec"]["triggers"]).filter_map(|trigger| trigger["metadata"].as_object());
            for (_, variable) in parameters.flatten().filter(|(key, _)| key.ends_with("FromEnv")) {
                self.readers
                    .entry(text(variable).into())
                    .or_default()
                    .insert((namespace.clone(), name.clone()));
            }
        }
        let is_supporting = SUPPORTING_KINDS.contains(&kind);
        if is_supporting || kind == "ConfigMap" || object["spec"]["template"]["spec"]["containers"].is_array()
        {
            self.objects.insert((kind.into(), namespace, name), object.clone());
        }
        is_supporting
    }

    /// An object that states no namespace is taken to be applied in the one that is asked for.
    pub(crate) fn get(&self, kind: &str, namespace: Option<&str>, name: &str) -> Option<&Value> {
        let find = |namespace: &str| self.objects.get(&(kind.into(), namespace.into(), name.into()));
        find(namespace.unwrap_or(DEFAULT_NAMESPACE)).or_else(|| find(""))
    }

    /// Whether several workloads have a variable of this name, perhaps with different values.
    pub(crate) fn is_shared(&self, variable: &str) -> bool {
        self.readers.get(variable).is_some_and(|readers| readers.len() > 1)
    }
}
