//! What a HorizontalPodAutoscaler and a KEDA ScaledObject share: the workload, and `behavior`.

mod catalog;
mod hpa;
mod keda;
mod parameters;
mod sources;

use serde_json::{Value, json};

pub use self::catalog::Catalog;
use super::Found;
use super::draft::{Draft, Platform};
use super::fields::Fields;
use crate::connect::quantity::amount_of;
use crate::core::number::Amount;
use crate::core::policy::PaceSettings;
use crate::core::time::Span;

/// How long the HPA waits before scaling in, unless told otherwise.
const DOWN_WINDOW: Span = Span::minutes(5);

/// `None` for an object that is not an autoscaler's policy.
pub fn read(mut object: Value, catalog: &Catalog) -> Option<Found> {
    let kind = object["kind"].as_str()?.to_owned();
    let read: fn(&mut Fields, &Value, &Catalog, &mut Draft) -> Result<(), String> = match kind.as_str() {
        "HorizontalPodAutoscaler" => |spec, annotations, _, draft| hpa::read(spec, annotations, draft),
        "ScaledObject" => keda::read,
        "ScaledJob" => {
            |_, _, _, _| Err("it starts a Job for each item, and evenkeel only sets counts".into())
        }
        "VerticalPodAutoscaler" => |_, _, _, _| Err("it sizes pods, and evenkeel only sets counts".into()),
        _ => return None,
    };
    let (source, metadata) = (object.clone(), object["metadata"].take());
    let draft = Fields::new("spec", object["spec"].take()).and_then(|mut spec| {
        let mut draft = Draft::default();
        draft.source = source;
        draft.namespace = metadata["namespace"].as_str().map(String::from);
        read(&mut spec, &metadata["annotations"], catalog, &mut draft)?;
        spec.close(&mut draft);
        Ok(draft)
    });
    Some((format!("{kind} {}", metadata["name"].as_str().unwrap_or("with no name")), draft))
}

fn workload(spec: &mut Fields, draft: &mut Draft) -> Result<(), String> {
    let mut workload = spec.block("scaleTargetRef")?;
    // `deploymentName` is from KEDA 1.
    draft.name = workload.text("deploymentName")?.map_or_else(|| workload.required("name"), Ok)?;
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
    let suffix = if is_percent { "_utilization" } else { "" };
    let container = container.map(|name| format!(":{name}")).unwrap_or_default();
    let signal = draft.task_signal(format!("{resource}{suffix}{container}"));
    draft.check("average", signal, json!({"target": amount}));
    Ok(())
}

fn behavior(mut behavior: Fields, draft: &mut Draft) -> Result<(), String> {
    draft.up = pace(behavior.block("scaleUp")?, draft)?;
    draft.down = pace(behavior.block("scaleDown")?, draft)?;
    draft.down.debounce.get_or_insert(DOWN_WINDOW);
    let limits = if draft.up.step.is_none() { " and its default limits on growth" } else { "" };
    draft.note(format!("not carried over: the HPA's built-in tolerance of 10%{limits}"));
    behavior.close(draft);
    Ok(())
}

fn pace(mut rules: Fields, draft: &mut Draft) -> Result<PaceSettings, String> {
    let mut pace =
        PaceSettings { debounce: rules.seconds("stabilizationWindowSeconds")?, ..Default::default() };
    let (select, mut limits) = (rules.text("selectPolicy")?, Vec::new());
    for mut limit in rules.list("policies")? {
        let size = limit.count("value")?.ok_or_else(|| limit.missing("value"))?;
        let step = match limit.required("type")?.as_str() {
            "Pods" => Amount::Tasks(size.into()),
            "Percent" => Amount::Percent(size.into()),
            other => return Err(format!("{}: `{other}` is not Pods or Percent", limit.path_of("type"))),
        };
        limits.push((step, limit.seconds("periodSeconds")?.ok_or_else(|| limit.missing("periodSeconds"))?));
        limit.close(draft);
    }
    // A pace has one step, so the old policies are compared at a count midway between the bounds.
    let midway = draft.min.unwrap_or(1).midpoint(draft.max.unwrap_or(1));
    let speed = |(step, period): &(Amount, Span)| step.step_from(midway) as f64 / period.secs_f64();
    limits.sort_by(|a, b| speed(a).total_cmp(&speed(b)));
    match select.as_deref() {
        None | Some("Max") => {}
        Some("Min") => limits.reverse(),
        Some("Disabled") => draft.note(format!(
            "not carried over: {} is Disabled (`mode: up_only` is how to forbid scale-in)",
            rules.path_of("selectPolicy")
        )),
        Some(other) => {
            return Err(format!("{}: `{other}` is not Max, Min or Disabled", rules.path_of("selectPolicy")));
        }
    }
    if let Some((step, period)) = limits.pop() {
        (pace.step, pace.cooldown) = (Some(step), Some(period));
    }
    for (step, period) in limits {
        let path = rules.path_of("policies");
        draft.note(format!(
            "not carried over: the limit of {step} per {period} in {path}, as there is one step. The one that is kept \
             is right at a count of {midway}, and may be slower or quicker at others"
        ));
    }
    rules.close(draft);
    Ok(pace)
}
