//! The autoscalers' objects, from a platform's API, and what `import` made of each as a workload.

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use serde_json::Value;

use super::queries::Place;
use crate::assess::Workload;
use crate::connect::{kubernetes, nomad};
use crate::core::time::Span;
use crate::import::Imported;
use crate::simulate::service::peers::behavior::Behavior;
use crate::simulate::service::peers::hpa::{HpaSettings, Tolerance};
use crate::simulate::service::peers::nomad::NomadSettings;
use crate::simulate::service::trial::Peer;

/// Objects in one reply of the API server.
const PAGE: usize = 500;
/// It only names secrets, and only the connectors' settings need it.
const AUTHENTICATION: &str = "TriggerAuthentication";
const KINDS: [(&str, &str, &str); 3] = [
    ("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"),
    ("keda.sh/v1alpha1", "ScaledObject", "scaledobjects"),
    ("keda.sh/v1alpha1", AUTHENTICATION, "triggerauthentications"),
];

/// The HPAs and ScaledObjects of these namespaces, or of all.
pub(crate) async fn kubernetes_objects(namespaces: &[String]) -> Result<Vec<Value>> {
    let (api, mut objects) = (kubernetes::api::Api::infer().await?, Vec::new());
    let encode = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let mut scopes: Vec<_> = namespaces.iter().map(|name| format!("namespaces/{}/", encode(name))).collect();
    scopes.extend(namespaces.is_empty().then(String::new));
    for (scope, (version, kind, plural)) in itertools::iproduct!(&scopes, KINDS) {
        let mut next = Some(String::new());
        while let Some(token) = next.take() {
            let mut page = match api
                .get_url::<Value>(&format!("/apis/{version}/{scope}{plural}?limit={PAGE}&continue={token}"))
                .await
            {
                // KEDA is not installed.
                Err(error) if kind == "ScaledObject" && kubernetes::api::is_status(&error, 404) => break,
                Err(_) if kind == AUTHENTICATION => break,
                page => page.with_context(|| format!("cannot list {plural}"))?,
            };
            next = page["metadata"]["continue"].as_str().filter(|token| !token.is_empty()).map(encode);
            for mut object in page["items"].as_array_mut().map(std::mem::take).unwrap_or_default() {
                // The items of a list do not say what they are.
                (object["apiVersion"], object["kind"]) = (version.into(), kind.into());
                objects.push(object);
            }
        }
    }
    Ok(objects)
}

/// The scaling policies of every namespace's task groups.
pub(crate) async fn nomad_objects() -> Result<Vec<Value>> {
    let api = nomad::api::Api::from_environment()?;
    let listed: Vec<Value> =
        api.get("*", &["scaling", "policies"]).await.context("cannot list Nomad's scaling policies")?;
    let read = async |stub: &Value| {
        let (namespace, id) = (stub["Target"]["Namespace"].as_str(), stub["ID"].as_str());
        api.get::<Value>(namespace.unwrap_or("default"), &["scaling", "policy", id.unwrap_or_default()]).await
    };
    try_join_all(listed.iter().map(read)).await.context("cannot read a scaling policy")
}

/// Where its series are. `namespace` is for an object that names none.
pub(crate) fn place(imported: &Imported, namespace: &str) -> Result<Place> {
    let target = |platform: &str| imported.settings[platform]["targets"].get(&imported.name);
    let text = |value: &Value, default: &str| value.as_str().unwrap_or(default).to_owned();
    if let Some(target) = target("kubernetes") {
        let own = text(&imported.source["metadata"]["name"], "");
        let keda_hpa = &imported.source["spec"]["advanced"]["horizontalPodAutoscalerConfig"]["name"];
        Ok(Place::Kubernetes {
            namespace: text(&target["namespace"], namespace),
            kind: text(&target["kind"], "Deployment"),
            name: text(&target["name"], &imported.name),
            hpa: if imported.source["kind"] == "ScaledObject" {
                text(keda_hpa, &format!("keda-hpa-{own}"))
            } else {
                own
            },
        })
    } else if let Some(target) = target("nomad") {
        let (job, group) = (text(&target["job"], ""), text(&target["group"], ""));
        Ok(Place::Nomad { namespace: text(&target["namespace"], namespace), job, group })
    } else {
        bail!("it names no job and group, so its counts cannot be found")
    }
}

pub(crate) fn workload(imported: &Imported, place: &Place) -> Result<Workload> {
    let peer = match place {
        Place::Kubernetes { .. } => Peer::Hpa(hpa_settings(&imported.source["spec"])?.into()),
        Place::Nomad { .. } => {
            let span = |key| find(&imported.source, key)?.as_str()?.parse().ok();
            let count = |key| quantity(find(&imported.source, key)?).map(|count| count as u32);
            Peer::Nomad(NomadSettings {
                cooldown: span("cooldown"),
                cooldown_on_scale_up: span("cooldown_on_scale_up"),
                max_scale_up: count("max_scale_up"),
                max_scale_down: count("max_scale_down"),
            })
        }
    };
    Ok(Workload {
        policy: serde_json::from_value(imported.policy.clone())?,
        peer,
        notes: imported.notes.clone(),
    })
}

/// From the `spec` of an HPA or of a ScaledObject.
fn hpa_settings(spec: &Value) -> Result<HpaSettings> {
    let places = [&spec["behavior"], &spec["advanced"]["horizontalPodAutoscalerConfig"]["behavior"]];
    let behavior = places.into_iter().find(|behavior| behavior.is_object());
    let behavior =
        behavior.cloned().map(serde_json::from_value::<Behavior>).transpose().context("its behavior")?;
    let tolerance = behavior.as_ref().map(|behavior| Tolerance {
        up: quantity(&behavior.scale_up.tolerance),
        down: quantity(&behavior.scale_down.tolerance),
    });
    let seconds = |key: &str| quantity(&spec[key]).map(Span::from_secs_f64);
    Ok(HpaSettings {
        behavior,
        down_window: None,
        tolerance: tolerance.unwrap_or_default(),
        keda_polling: seconds("pollingInterval"),
        keda_cooldown: seconds("cooldownPeriod"),
        keda_activation: find(&spec["triggers"], "activationThreshold")
            .and_then(quantity)
            .unwrap_or_default(),
    })
}

fn quantity(written: &Value) -> Option<f64> {
    written.as_f64().or_else(|| crate::connect::quantity::quantity(written.as_str()?))
}

/// The first field called `key`, however deep. Nomad nests its blocks differently in HCL and in JSON.
fn find<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    match value {
        Value::Object(fields) => {
            fields.get(key).or_else(|| fields.values().find_map(|inner| find(inner, key)))
        }
        Value::Array(items) => items.iter().find_map(|inner| find(inner, key)),
        _ => None,
    }
}
