//! HorizontalPodAutoscalers: `autoscaling/v2`, and the CPU target of `v1`.

use itertools::Itertools;
use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use super::{behavior, resource_check, workload};
use crate::connect::quantity::quantity;
use crate::import::draft::{Draft, Signal};
use crate::import::fields::Fields;

pub(crate) fn read(spec: &mut Fields, annotations: &Value, draft: &mut Draft) -> Result<(), String> {
    workload(spec, draft)?;
    (draft.min, draft.max) = (spec.count("minReplicas")?.or(Some(1)), spec.count("maxReplicas")?);
    // `v1` keeps what it has no field for in annotations.
    let (metrics, rules) = (annotation(annotations, "metrics")?, annotation(annotations, "behavior")?);
    let mut annotated = Fields::new("annotation", json!({"metrics": metrics, "behavior": rules}))?;
    for mut metric in spec.list("metrics")?.into_iter().chain(annotated.list("metrics")?) {
        let kind = metric.required("type")?;
        let mut source = metric.block(&kind)?;
        match kind.as_str() {
            "Resource" | "ContainerResource" => {
                let (measure, target) = target(&mut source)?;
                let (resource, container) = (source.required("name")?, source.text("container")?);
                resource_check(&resource, container, measure == "averageUtilization", &target, draft)?;
            }
            "Pods" | "Object" | "External" => adapter_check(&kind, &mut source, draft)?,
            other => return Err(format!("{}: `{other}` is not a type of metric", metric.path_of("type"))),
        }
        source.close(draft);
        metric.close(draft);
    }
    let percent = spec.text("targetCPUUtilizationPercentage")?;
    if percent.is_some() || !draft.has_checks() {
        resource_check("cpu", None, true, percent.as_deref().unwrap_or("80"), draft)?;
    }
    let holder = if spec.has("behavior") { spec } else { &mut annotated };
    behavior::read(holder.block("behavior")?, draft)
}

fn annotation(annotations: &Value, name: &str) -> Result<Value, String> {
    let key = format!("autoscaling.alpha.kubernetes.io/{name}");
    let parsed = annotations[&key].as_str().map_or(Ok(Value::Null), serde_json::from_str);
    parsed.map_err(|error| format!("the annotation {key} is not JSON: {error}"))
}

/// Which of the three targets is given, and its value. `v2beta1` had them beside the metric.
fn target(source: &mut Fields) -> Result<(&'static str, String), String> {
    // An old Object metric has both, and this one counts.
    if let Some(value) = source.text("averageValue")? {
        source.skip(&["targetValue"]);
        return Ok(("averageValue", value));
    }
    let mut target = source.block("target")?;
    let stated = target.text("type")?;
    for (kind, key, old_key) in [
        ("Utilization", "averageUtilization", "targetAverageUtilization"),
        ("AverageValue", "averageValue", "targetAverageValue"),
        ("Value", "value", "targetValue"),
    ] {
        let value = target.text(key)?.or(source.text(old_key)?);
        if let Some(value) = value.filter(|_| stated.as_ref().is_none_or(|stated| stated == kind)) {
            return Ok((key, value));
        }
    }
    Err(format!("{} has no value of its type", source.path_of("target")))
}

/// A metric that an adapter serves. The Kubernetes connector reads it where the HPA did.
fn adapter_check(kind: &str, source: &mut Fields, draft: &mut Draft) -> Result<(), String> {
    // Before `v2beta2`, an Object metric's `target` was the object.
    let is_old_object = kind == "Object" && !source.has("describedObject");
    let object = source.block(if is_old_object { "target" } else { "describedObject" })?;
    let (measure, target) = target(source)?;
    let amount = quantity(&target).filter(|_| measure != "averageUtilization");
    let amount =
        amount.ok_or_else(|| format!("{}: `{target}` is not a quantity", source.path_of("target")))?;
    let mut identity = source.block("metric")?;
    let name = source.text("metricName")?.map_or_else(|| identity.required("name"), Ok)?;
    let selector = selector(
        identity
            .take("selector")
            .or(source.take("metricSelector"))
            .or(source.take("selector"))
            .unwrap_or_default(),
    );
    let (api, object, parameter) = match kind {
        "External" => ("external", String::new(), "labelSelector"),
        "Pods" => ("custom", "pods/*/".into(), "metricLabelSelector"),
        _ => ("custom", described_object(object)?, "metricLabelSelector"),
    };
    let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
    let query = if selector.is_empty() { selector } else { format!("?{parameter}={}", encode(&selector)) };
    let signal = Signal { metric: draft.new_metric(&name), ..Signal::default() };
    let path = format!("{object}{}{query}", encode(&name));
    draft.add_to_target("adapters", json!({"metric": signal.metric, "api": api, "path": path}));
    if measure == "averageValue" && kind != "Pods" {
        draft.check("total", signal, json!({"per_task": amount}));
    } else {
        draft.check("average", signal, json!({"target": amount}));
    }
    identity.close(draft);
    Ok(())
}

/// Such as `ingresses.networking.k8s.io/main/`.
fn described_object(mut object: Fields) -> Result<String, String> {
    let (kind, version) = (object.required("kind")?, object.text("apiVersion")?.unwrap_or_default());
    let group = version.split_once('/').map_or("", |(group, _)| group);
    let plural =
        kube::core::ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk(group, "", &kind)).plural;
    let resource = if group.is_empty() { plural } else { format!("{plural}.{group}") };
    Ok(if kind == "Namespace" {
        "metrics/".into()
    } else {
        format!("{resource}/{}/", object.required("name")?)
    })
}

/// A label selector in the form that a URL takes.
fn selector(selector: Value) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let expressions = selector["matchExpressions"].as_array().into_iter().flatten().map(|expression| {
        let key = plain(&expression["key"]);
        let values = expression["values"].as_array().into_iter().flatten().map(plain).join(",");
        match expression["operator"].as_str() {
            Some("Exists") => key,
            Some("DoesNotExist") => format!("!{key}"),
            Some("NotIn") => format!("{key} notin ({values})"),
            _ => format!("{key} in ({values})"),
        }
    });
    labels.map(|(key, value)| format!("{key}={}", plain(value))).chain(expressions).join(",")
}
