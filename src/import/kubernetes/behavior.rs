//! The `behavior` of a HorizontalPodAutoscaler, which KEDA passes through to the one that it makes.

use serde_json::json;

use crate::connect::quantity::quantity;
use crate::core::number::Amount;
use crate::core::policy::{RateLimit, Select, ServicePace};
use crate::core::time::Span;
use crate::import::draft::Draft;
use crate::import::fields::Fields;

/// How long the HPA waits before scaling in, unless told otherwise.
const DOWN_WINDOW: Span = Span::minutes(5);
/// The HPA holds while a metric is within this share of its target, unless told otherwise.
const TOLERANCE: f64 = 0.1;

/// Call this after the checks have been read, as it gives each its tolerance.
pub(crate) fn read(mut behavior: Fields, draft: &mut Draft) -> Result<(), String> {
    let (up, up_tolerance) = rules(behavior.block("scaleUp")?, draft)?;
    let (down, down_tolerance) = rules(behavior.block("scaleDown")?, draft)?;
    draft.up = up;
    draft.down = ServicePace { debounce: down.debounce.or(Some(DOWN_WINDOW)), ..down };
    let tolerance = if up_tolerance == down_tolerance {
        json!(up_tolerance)
    } else {
        json!({"up": up_tolerance, "down": down_tolerance})
    };
    draft.set_in_checks(0, "tolerance", &tolerance);
    behavior.close(draft);
    Ok(())
}

/// The pace and the tolerance of one direction. Where it has no `policies` it gets no limit: the
/// default ones guard against ordering capacity twice, which evenkeel does not do.
fn rules(mut rules: Fields, draft: &mut Draft) -> Result<(ServicePace, Amount), String> {
    let mut pace =
        ServicePace { debounce: rules.seconds("stabilizationWindowSeconds")?, ..Default::default() };
    for mut policy in rules.list("policies")? {
        let size = policy.count("value")?.ok_or_else(|| policy.missing("value"))?;
        let change = match policy.required("type")?.as_str() {
            "Pods" => Amount::Tasks(size.into()),
            "Percent" => Amount::Percent(size.into()),
            other => return Err(format!("{}: `{other}` is not Pods or Percent", policy.path_of("type"))),
        };
        let per = policy.seconds("periodSeconds")?.ok_or_else(|| policy.missing("periodSeconds"))?;
        pace.limits.push(RateLimit { change, per });
        policy.close(draft);
    }
    match rules.text("selectPolicy")?.as_deref() {
        None | Some("Max") => {}
        Some("Min") => pace.select = (pace.limits.len() > 1).then_some(Select::Min),
        Some("Disabled") => pace = ServicePace { enabled: Some(false), limits: Vec::new(), ..pace },
        Some(other) => {
            return Err(format!("{}: `{other}` is not Max, Min or Disabled", rules.path_of("selectPolicy")));
        }
    }
    let tolerance = match rules.text("tolerance")? {
        Some(text) => quantity(&text)
            .ok_or_else(|| format!("{}: `{text}` is not a quantity", rules.path_of("tolerance")))?,
        None => TOLERANCE,
    };
    rules.close(draft);
    Ok((pace, Amount::share(tolerance)))
}
