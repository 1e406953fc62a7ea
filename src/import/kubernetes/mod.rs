//! What a HorizontalPodAutoscaler and a KEDA ScaledObject share: the workload, and `behavior`.

mod behavior;
mod catalog;
mod hpa;
mod keda;
mod parameters;
mod scaled_object;
mod sources;

use serde_json::{Value, json};

pub(crate) use self::catalog::Catalog;
use super::Found;
use super::draft::{Draft, Platform};
use super::fields::Fields;
use crate::connect::quantity::amount_of;
use crate::core::time::Span;
use crate::operator::PARKED;

/// The HPA sets aside a CPU sample whose window began before its pod was ready. This covers that
/// window, and the time that the sample takes to arrive.
const CPU_WARMUP: Span = Span::seconds(30);

/// `None` for an object that is not an autoscaler's policy.
pub(crate) fn read(object: Value, catalog: &Catalog) -> Option<Found> {
    let kind = object["kind"].as_str()?.to_owned();
    let owners = object["metadata"]["ownerReferences"].as_array().map_or(&[][..], Vec::as_slice);
    if owners.iter().any(|owner| owner["kind"] == "ScaledObject") {
        // KEDA made this HPA, and the ScaledObject says more.
        return None;
    }
    let read: fn(&mut Fields, &Value, &Catalog, &mut Draft) -> Result<(), String> = match kind.as_str() {
        "HorizontalPodAutoscaler" => |spec, annotations, _, draft| hpa::read(spec, annotations, draft),
        "ScaledObject" => keda::read,
        "ScaledJob" => {
            |_, _, _, _| Err("it starts a Job for each item, and evenkeel only sets counts".into())
        }
        "VerticalPodAutoscaler" => |_, _, _, _| Err("it sizes pods, and evenkeel only sets counts".into()),
        _ => return None,
    };
    let metadata = &object["metadata"];
    let read_as = |is_for_resource| {
        let (mut spec, mut draft) = (Fields::new("spec", object["spec"].clone())?, Draft::default());
        (draft.source, draft.is_for_resource) = (object.clone(), is_for_resource);
        draft.namespace = metadata["namespace"].as_str().map(String::from);
        read(&mut spec, &metadata["annotations"], catalog, &mut draft)?;
        spec.close(&mut draft);
        Ok::<_, String>(draft)
    };
    let draft = read_as(false).and_then(|mut draft| {
        draft.for_resource = Some(read_as(true)?.into());
        Ok(draft)
    });
    Some((format!("{kind} {}", metadata["name"].as_str().unwrap_or("with no name")), draft))
}

fn workload(spec: &mut Fields, draft: &mut Draft) -> Result<(), String> {
    let mut workload = spec.block("scaleTargetRef")?;
    // `deploymentName` is from KEDA 1.
    let name = workload.text("deploymentName")?.map_or_else(|| workload.required("name"), Ok)?;
    draft.name = name.trim_end_matches(PARKED).into();
    let kind = workload.text("kind")?.filter(|kind| kind != "Deployment");
    let api_version = workload.text("apiVersion")?.filter(|version| kind.is_some() && version != "apps/v1");
    let target =
        json!({"name": draft.name, "namespace": draft.namespace, "kind": kind, "api_version": api_version});
    draft.platform = Platform::Known("kubernetes", target);
    // A trigger's variables are looked up in that container.
    workload.skip(&["envSourceContainerName"]);
    workload.close(draft);
    Ok(())
}

/// Keeps pods' mean use of `resource` at `target`: a quantity, or a percentage of their requests.
fn resource_check(
    resource: &str,
    container: Option<String>,
    is_percent: bool,
    target: &str,
    draft: &mut Draft,
) -> Result<(), String> {
    if !matches!(resource, "cpu" | "memory") {
        return Err(format!("`{resource}` is not a resource that pods report: expected cpu or memory"));
    }
    let amount = amount_of(if is_percent { "" } else { resource }, target);
    let amount = amount.ok_or_else(|| format!("the {resource} target `{target}` is not a quantity"))?;
    draft.warmup = draft.warmup.or((resource == "cpu").then_some(CPU_WARMUP));
    let suffix = if is_percent { "_utilization" } else { "" };
    let container = container.map(|name| format!(":{name}")).unwrap_or_default();
    let signal = draft.task_signal(format!("{resource}{suffix}{container}"));
    draft.check("average", signal, json!({"target": amount}));
    Ok(())
}
