//! An imported policy as a Kubernetes resource. A ScalingPolicy holds its workload and its sources too.

use serde_json::{Map, Value, json};

use super::Imported;
use super::draft::tidy;
use crate::operator::{API_VERSION, NODE_POOL_POLICY, SCALING_POLICY};

#[derive(Clone, Debug)]
pub struct Resource {
    pub object: Value,
    /// As [`Imported::notes`], for the resource.
    pub notes: Vec<String>,
}

impl Resource {
    /// From a draft that was made for a resource, and so names no file and no variable.
    pub(super) fn new(imported: Imported) -> Self {
        let target = &imported.settings["kubernetes"]["targets"][&imported.name];
        let adapters = target["adapters"].as_array().into_iter().flatten();
        let mut sources: Vec<_> = adapters.map(|adapter| json!({"adapter": adapter})).collect();
        for (section, lists) in imported.settings.as_object().into_iter().flatten() {
            let entries =
                lists.as_object().into_iter().flat_map(Map::values).filter_map(Value::as_array).flatten();
            sources.extend(entries.map(|entry| json!({section: without(entry, "target")})));
        }
        let workload =
            json!({"name": target["name"], "kind": target["kind"], "api_version": target["api_version"]});
        let object = json!({
            "apiVersion": API_VERSION, "kind": SCALING_POLICY,
            "metadata": {"name": target["name"], "namespace": target["namespace"]},
            "spec": {"workload": workload, "sources": sources},
        });
        Self { object: tidy(object), notes: imported.notes }.with_policy(&imported.policy)
    }

    pub(super) fn of_pool(policy: &Value, notes: &[String]) -> Self {
        let (metadata, spec) = (json!({"name": policy["pool"]}), without(policy, "pool"));
        let object =
            json!({"apiVersion": API_VERSION, "kind": NODE_POOL_POLICY, "metadata": metadata, "spec": spec});
        Self { object, notes: notes.into() }
    }

    /// The same workload and sources, under another policy.
    pub(crate) fn with_policy(mut self, policy: &Value) -> Self {
        let before = self.object["spec"].take();
        let mut spec = json!({"workload": before["workload"]});
        super::merge(&mut spec, without(policy, "service").into());
        if !before["sources"].is_null() {
            spec["sources"] = before["sources"].clone();
        }
        self.object["spec"] = spec;
        self
    }
}

fn without(mapping: &Value, field: &str) -> Map<String, Value> {
    let mut fields = mapping.as_object().cloned().unwrap_or_default();
    fields.shift_remove(field);
    fields
}
