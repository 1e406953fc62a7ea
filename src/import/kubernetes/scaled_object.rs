//! The rules of a KEDA ScaledObject that are no trigger's: idling, fallback and pauses.

use serde_json::Value;

use crate::core::number::Count;
use crate::core::time::Span;
use crate::import::draft::Draft;
use crate::import::fields::Fields;
use crate::operator::PARKED_BY;

const COOLDOWN_PERIOD: Span = Span::minutes(5);
const POLLING_INTERVAL: Span = Span::seconds(30);
/// How often the HPA that KEDA makes reads the triggers, whatever `pollingInterval` is.
const HPA_PERIOD: Span = Span::seconds(15);

/// What must be known before the triggers are read.
pub(crate) fn read_rules(spec: &mut Fields, draft: &mut Draft) -> Result<(), String> {
    draft.min = spec.count("minReplicaCount")?.or(Some(0));
    draft.max = spec.count("maxReplicaCount")?.or(Some(100));
    let polling = spec.seconds("pollingInterval")?;
    draft.every = polling.map(|every| every.min(HPA_PERIOD));

    let idle = spec.count("idleReplicaCount")?;
    let cooldown = spec.seconds("cooldownPeriod")?.unwrap_or(COOLDOWN_PERIOD);
    draft.idle_after = (draft.min == Some(0) || idle == Some(0)).then_some(cooldown);
    if idle > Some(0) {
        draft.note("not carried over: idleReplicaCount, which only works as 0");
    }
    // It only delays the first scale-in of a new ScaledObject.
    spec.skip(&["initialCooldownPeriod"]);

    let mut fallback = spec.block("fallback")?;
    let (replicas, failures) = (fallback.count("replicas")?, fallback.count("failureThreshold")?);
    // The others never raise the count, and a blind check already keeps it.
    let raises =
        matches!(fallback.text("behavior")?.as_deref(), None | Some("static" | "currentReplicasIfHigher"));
    draft.fallback = replicas.filter(|_| raises);
    draft.blind_after = failures.filter(|_| draft.fallback.is_some()).map(|failures| {
        Span::from_secs_f64(polling.unwrap_or(POLLING_INTERVAL).secs_f64() * (f64::from(failures) + 1.0))
    });
    fallback.close(draft);
    Ok(())
}

/// A pause becomes part of the policy, so that making it active does not end the pause.
pub(crate) fn read_annotations(annotations: &Value, draft: &mut Draft) -> Result<(), String> {
    let mut annotations = Fields::new("metadata.annotations", annotations.clone())?;
    if annotations.has(PARKED_BY) {
        // That pause is evenkeel's own.
        annotations.skip(&["autoscaling.keda.sh/paused"]);
    }
    for name in ["paused", "paused-scale-in", "paused-scale-out", "force-activation"] {
        let key = format!("autoscaling.keda.sh/{name}");
        if annotations.text(&key)?.is_none_or(|value| value.eq_ignore_ascii_case("false")) {
            continue;
        }
        match name {
            "paused" => draft.freeze(),
            "paused-scale-in" => draft.forbid_scale_in(),
            "paused-scale-out" => draft.up.enabled = Some(false),
            _ => draft.stay_awake(),
        }
        draft.note(format!(
            "the annotation {key} is written into the policy: import it again without, to end that"
        ));
    }
    let key = "autoscaling.keda.sh/paused-replicas";
    if let Some(Count(count)) = annotations.parsed(key)? {
        draft.freeze();
        (draft.min, draft.max) = (Some(count), Some(count));
        draft.note(format!(
            "the annotation {key} is written into the bounds: import it again without, to end that"
        ));
    }
    Ok(())
}
