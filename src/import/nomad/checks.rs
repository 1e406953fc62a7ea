//! The checks of a Nomad Autoscaler policy, by their strategies.

use serde_json::{Value, json};

use super::schedule::Window;
use super::source::{Source, source};
use crate::core::number::Amount;
use crate::core::policy::ServicePolicy;
use crate::import::draft::Draft;
use crate::import::fields::Fields;
use crate::import::render::merge;

/// `target-value` holds within this share of its target, unless `threshold` says otherwise.
const TOLERANCE: f64 = 0.01;
/// The samples that `threshold` needs within its bounds, unless told otherwise.
const WITHIN_BOUNDS_TRIGGER: u32 = 5;

/// One `check` block, while it is read.
struct Reader<'a> {
    name: &'a str,
    check: &'a mut Fields,
    strategy: &'a mut Fields,
    /// The fields that every kind of check takes.
    shared: Value,
    draft: &'a mut Draft,
}

/// Says whether some check moves the count by steps, so that the cooldown sets its speed.
pub(crate) fn read(policy: &mut Fields, draft: &mut Draft) -> Result<bool, String> {
    let (checks, policy_window) = (policy.labelled("check")?, Window::of(policy, draft)?);
    if checks.is_empty() {
        draft.note("there are no checks, so this policy only keeps the count within its bounds");
    }
    let (mut fixed, mut scheduled, mut lost, mut has_steps) = (None, Vec::new(), Vec::new(), false);
    for (name, mut check) in checks {
        let mut strategies = check.labelled("strategy")?;
        let (Some((kind, mut strategy)), None) = (strategies.pop(), strategies.pop()) else {
            return Err(format!("check {name} must have exactly one strategy"));
        };
        let own_window = Window::of(&mut check, draft)?;
        if own_window.is_some() && policy_window.is_some() {
            draft.lose(&format!("the policy's schedule, for check {name}, which has its own"));
        }
        let window = own_window.or(policy_window.clone());
        let (up, down) = (strategy.count("max_scale_up")?, strategy.count("max_scale_down")?);
        has_steps |= up.is_some() || kind == "threshold";
        let shared =
            json!({"step": {"up": up, "down": down}, "group": check.text("group")?, "during": window});
        // Whatever this says, a check with no data never lets the count fall.
        check.skip(&["on_error"]);

        let mut reader = Reader { name: &name, check: &mut check, strategy: &mut strategy, shared, draft };
        match (kind.as_str(), window) {
            ("target-value", _) => reader.target_value()?,
            ("pass-through", _) => reader.pass_through()?,
            ("threshold", _) => reader.threshold()?,
            ("fixed-value", Some(window)) => scheduled.push((window, reader.fixed_value()?)),
            ("fixed-value", None) => fixed = fixed.max(Some(reader.fixed_value()?)),
            _ => {
                lost.push(format!("check {name}: the strategy {kind} has no counterpart"));
                continue;
            }
        }
        strategy.close(draft);
        check.close(draft);
    }
    // Outside every schedule no check ran, so the count stayed.
    let otherwise = (!draft.has_checks() && fixed.is_none()).then_some("hold");
    for (Window { start, end }, count) in scheduled {
        draft.schedule(json!({"start": start, "end": end, "count": count, "otherwise": otherwise}));
    }
    if let Some(count) = fixed {
        draft.min = Some(count.min(draft.max.unwrap_or(count))).max(draft.min);
        draft.max = if draft.has_checks() || !lost.is_empty() { draft.max } else { draft.min };
    } else if !draft.has_checks() && !lost.is_empty() {
        return Err(lost.join("; "));
    }
    lost.iter().for_each(|lost| draft.lose(lost));
    Ok(has_steps)
}

impl Reader<'_> {
    fn source(&mut self) -> Result<Source, String> {
        source(self.check, self.draft)
    }

    fn add(&mut self, kind: &str, source: Source, mut settings: Value) {
        merge(&mut settings, self.shared.take());
        let signal = source.register(self.name, self.draft);
        self.draft.check(kind, signal, settings);
    }

    fn target_value(&mut self) -> Result<(), String> {
        let target = self.strategy.number("target")?.ok_or_else(|| self.strategy.missing("target"))?;
        let tolerance = Amount::share(self.strategy.number("threshold")?.unwrap_or(TOLERANCE));
        let mut source = self.source()?;
        let target = target / source.unit;
        if source.take_sum(self.draft) {
            self.add("total", source, json!({"per_task": target, "tolerance": tolerance}));
            return Ok(());
        }
        if source.combine == Some("sum") {
            self.draft.note(format!(
                "check {}: more tasks never lower a sum, so the target is now what each task carries",
                self.name
            ));
        }
        let combine = source.combine.filter(|combine| matches!(*combine, "max" | "min"));
        self.add("average", source, json!({"target": target, "combine": combine, "tolerance": tolerance}));
        Ok(())
    }

    fn pass_through(&mut self) -> Result<(), String> {
        let source = self.source()?;
        let combine = source.combine;
        self.add("exact", source, json!({"combine": combine, "round": "down"}));
        Ok(())
    }

    fn threshold(&mut self) -> Result<(), String> {
        let (source, strategy) = (self.source()?, &mut *self.strategy);
        let in_units = |bound: f64| bound / source.unit;
        // No sample is negative.
        let lower = strategy.parsed::<f64>("lower_bound")?.map(|lower| in_units(lower.max(0.0)));
        let mut rule = json!({"at_least": lower, "below": strategy.number("upper_bound")?.map(in_units)});
        let percentage = strategy.parsed::<f64>("percentage")?;
        match (strategy.parsed::<f64>("delta")?, percentage, strategy.count("value")?) {
            (Some(delta), None, None) => rule["add"] = json!(delta),
            (None, Some(percent), None) => rule["add"] = json!(Amount::Percent(percent)),
            (None, None, Some(count)) => rule["to"] = json!(count),
            _ => return Err(format!("check {} needs exactly one of delta, percentage and value", self.name)),
        }
        let samples = strategy.count("within_bounds_trigger")?.unwrap_or(WITHIN_BOUNDS_TRIGGER);
        if samples > 1 && source.gives_one_sample {
            self.draft.note(format!(
                "check {} never fired, as it needed {samples} samples and its source gives one. It fires now",
                self.name
            ));
        }
        // A sample could count for or against a scale-in for the whole of the query's window.
        if source.window > ServicePolicy::DOWN_DEBOUNCE {
            self.draft.down.debounce = self.draft.down.debounce.max(Some(source.window));
        }
        let (combine, round) = (source.combine, percentage.map(|_| "up"));
        let settings = json!({"rules": [rule], "otherwise": "hold", "round": round, "combine": combine});
        self.add("steps", source, settings);
        Ok(())
    }

    fn fixed_value(&mut self) -> Result<u32, String> {
        self.check.skip(&["source", "query", "query_window", "query_window_offset"]);
        if let Some(limit) = self.shared["step"]["down"].as_i64() {
            // A fixed count is a bound or a schedule here, and neither has a step of its own.
            self.draft.down.step = Some(Amount::Tasks(limit)).filter(|step| !step.is_zero());
            self.draft.down.enabled = self.draft.down.enabled.or((limit == 0).then_some(false));
        }
        self.strategy.count("value")?.ok_or_else(|| self.strategy.missing("value"))
    }
}
