//! `ScalingPolicy` and `NodePoolPolicy`: their own fields, and their CRDs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::status::Status;
use super::structural::schema_of;
use super::tenant::{ACCESS, FIXED_FIELDS};
use crate::connect::kubernetes::Adapter;
use crate::connect::sources;
use crate::core::policy::{PoolPolicy, ServicePolicy};

const GROUP: &str = "evenkeel.io";
const VERSION: &str = "v1alpha1";
pub(crate) const API_VERSION: &str = "evenkeel.io/v1alpha1";
pub(crate) const SCALING_POLICY: &str = "ScalingPolicy";
pub(crate) const NODE_POOL_POLICY: &str = "NodePoolPolicy";
/// The sources of one policy.
pub(super) const MOST_SOURCES: usize = 20;

/// The workload to scale, in the policy's own namespace.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WorkloadRef {
    pub name: String,
    /// Default: Deployment.
    pub kind: Option<String>,
    /// For any kind but Deployment, StatefulSet and ReplicaSet.
    pub api_version: Option<String>,
}

fn remove_fields(schema: &mut Value, stays: impl Fn(&str) -> bool) {
    if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        properties.retain(|field, _| stays(field));
    }
    if let Some(required) = schema.get_mut("required").and_then(Value::as_array_mut) {
        required.retain(|field| field.as_str().is_some_and(&stays));
    }
}

/// One kind of source with its entry, as in the settings but for what a tenant may not say.
fn source_schema() -> Value {
    let kinds = [
        ("adapter", schema_of::<Adapter>()),
        ("prometheus", schema_of::<sources::prometheus::Query>()),
        ("pods", schema_of::<sources::pods::Scrape>()),
        ("http", schema_of::<sources::http::Request>()),
        ("postgres", schema_of::<sources::postgres::Query>()),
        #[cfg(feature = "redis")]
        ("redis", schema_of::<sources::redis::Queue>()),
        #[cfg(feature = "aws")]
        ("sqs", schema_of::<sources::sqs::Queue>()),
        #[cfg(feature = "kafka")]
        ("kafka", schema_of::<sources::kafka::Group>()),
        ("rabbitmq", schema_of::<sources::rabbitmq::Queue>()),
        ("jetstream", schema_of::<sources::jetstream::Consumer>()),
    ];
    let for_tenants = |(kind, mut entry): (&str, Value)| {
        remove_fields(&mut entry, |field| !FIXED_FIELDS.contains(&field));
        if let Some(access) = entry["properties"].get_mut("access") {
            remove_fields(access, |field| ACCESS.contains(&field));
        }
        if let Some(url) = entry["properties"].get_mut("url") {
            url["description"] = json!("The server. The connector's `allowed_addresses` must have it.");
        }
        (kind.to_owned(), entry)
    };
    let properties: Map<_, _> = kinds.into_iter().map(for_tenants).collect();
    json!({"type": "object", "minProperties": 1, "maxProperties": 1, "properties": properties})
}

fn scaling_spec() -> Value {
    let mut spec = schema_of::<ServicePolicy>();
    remove_fields(&mut spec, |field| field != "service");
    spec["properties"]["workload"] = schema_of::<WorkloadRef>();
    spec["properties"]["sources"] = json!({
        "description": "Where its metrics come from. Pods' CPU and memory need no source.",
        "type": "array", "maxItems": MOST_SOURCES, "items": source_schema(),
    });
    spec["required"].as_array_mut().into_iter().for_each(|required| required.push(json!("workload")));
    spec
}

fn pool_spec() -> Value {
    let mut spec = schema_of::<PoolPolicy>();
    remove_fields(&mut spec, |field| field != "pool");
    spec
}

fn column(name: &str, kind: &str, path: &str) -> Value {
    json!({"name": name, "type": kind, "jsonPath": path})
}

fn definition(kind: &str, plural: &str, scope: &str, mut spec: Value, mut columns: Vec<Value>) -> Value {
    spec["properties"]["mode"]["default"] = json!("active");
    let mut status = schema_of::<Status>();
    // Flux takes a resource with no status for one that is ready.
    status["default"] = json!({"observedGeneration": -1});
    columns.extend([
        column("Mode", "string", ".spec.mode"),
        column("Desired", "integer", ".status.desired"),
        column("Running", "integer", ".status.running"),
        column("Reason", "string", ".status.reason"),
        column("Ready", "string", ".status.conditions[?(@.type==\"Ready\")].status"),
        column("Age", "date", ".metadata.creationTimestamp"),
        json!({"name": "Explanation", "type": "string", "jsonPath": ".status.explanation", "priority": 1}),
    ]);
    let schema = json!({
        "description": spec["description"], "type": "object", "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"},
            "spec": spec, "status": status,
        },
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}")},
        "spec": {
            "group": GROUP, "scope": scope,
            "names": {"kind": kind, "plural": plural, "singular": kind.to_lowercase(), "categories": ["evenkeel"]},
            "versions": [{
                "name": VERSION, "served": true, "storage": true, "subresources": {"status": {}},
                "additionalPrinterColumns": columns, "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

pub(crate) fn definitions() -> [Value; 2] {
    let columns = vec![
        column("Workload", "string", ".spec.workload.name"),
        column("Scaled by", "string", ".status.scaledBy"),
    ];
    [
        definition(SCALING_POLICY, "scalingpolicies", "Namespaced", scaling_spec(), columns),
        definition(NODE_POOL_POLICY, "nodepoolpolicies", "Cluster", pool_spec(), Vec::new()),
    ]
}
