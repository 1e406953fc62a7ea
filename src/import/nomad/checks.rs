//! The checks of a Nomad Autoscaler policy: their sources and their strategies.

use serde_json::json;

use crate::connect::quantity::MIB;
use crate::core::number::Amount;
use crate::core::time::Span;
use crate::import::draft::{Draft, Platform, SCRAPE_DELAY, Signal};
use crate::import::fields::Fields;
use crate::import::promql;

/// A check's metric, with what it takes to read it as the old autoscaler did.
struct Source {
    signal: Signal,
    /// How the tasks' own samples were joined, where it reads those.
    combine: Option<&'static str>,
    /// Old thresholds are divided by this.
    unit: f64,
}

pub fn read(policy: &mut Fields, draft: &mut Draft) -> Result<(), String> {
    let (checks, mut fixed, mut lost) = (policy.labelled("check")?, None, Vec::new());
    if checks.is_empty() {
        draft.note("there are no checks, so this policy only keeps the count within its bounds");
    }
    for (name, mut check) in checks {
        let mut strategies = check.labelled("strategy")?;
        let (Some((kind, mut strategy)), None) = (strategies.pop(), strategies.pop()) else {
            return Err(format!("check {name} must have exactly one strategy"));
        };
        match kind.as_str() {
            "target-value" => target_value(&name, &mut check, &mut strategy, draft)?,
            "pass-through" => {
                let Source { signal, combine, .. } = source(&name, &mut check, draft)?;
                draft.check("exact", signal, json!({"combine": combine}));
                draft.note("`exact` rounds a fraction up, where pass-through rounded it down");
            }
            "threshold" if !strategy.has("value") => threshold(&name, &mut check, &mut strategy, draft)?,
            "fixed-value" => {
                let count = strategy.count("value")?.ok_or_else(|| strategy.missing("value"))?;
                check.skip(&["source", "query"]);
                if check.has("schedule") {
                    schedule(check.block("schedule")?, count, draft)?;
                } else {
                    fixed = fixed.max(Some(count));
                }
            }
            _ => {
                let with = if kind == "threshold" { " with `value`" } else { "" };
                lost.push(format!("check {name}: the strategy {kind}{with} has no counterpart"));
                continue;
            }
        }
        for (key, pace) in [("max_scale_up", &mut draft.up), ("max_scale_down", &mut draft.down)] {
            // The limit is now the policy's and not the check's, so the tightest is kept.
            let earlier = pace.step.map_or(i64::MAX, |step| step.step_from(0));
            let limit = strategy.count(key)?.map(|limit| Amount::Tasks(earlier.min(limit.into())));
            pace.step = limit.or(pace.step);
        }
        strategy.close(draft);
        check.close(draft);
    }
    for (direction, pace) in [("out", draft.up), ("in", draft.down)] {
        if pace.step.is_some_and(Amount::is_zero) {
            draft.note(format!("not carried over: a max_scale of 0, which forbade scaling {direction}"));
        }
    }
    draft.up.step.take_if(|step| step.is_zero());
    draft.down.step.take_if(|step| step.is_zero());
    if let Some(count) = fixed {
        draft.min = Some(count.min(draft.max.unwrap_or(count))).max(draft.min);
        draft.max = if draft.has_checks() { draft.max } else { draft.min };
        draft.note(format!("the fixed-value of {count} is carried over in the bounds"));
    } else if !draft.has_checks() && !lost.is_empty() {
        return Err(lost.join("; "));
    }
    lost.into_iter().for_each(|lost| draft.note(format!("not carried over: {lost}")));
    Ok(())
}

fn target_value(
    name: &str,
    check: &mut Fields,
    strategy: &mut Fields,
    draft: &mut Draft,
) -> Result<(), String> {
    let target = strategy.number("target")?.ok_or_else(|| strategy.missing("target"))?;
    let Source { signal, combine, unit } = source(name, check, draft)?;
    if let Some(other) = combine.filter(|combine| *combine != "mean") {
        draft.note(format!("check {name} now keeps the tasks' mean at the target, not their {other}"));
    }
    draft.check("average", signal, json!({"target": target / unit}));
    Ok(())
}

fn threshold(name: &str, check: &mut Fields, strategy: &mut Fields, draft: &mut Draft) -> Result<(), String> {
    let (lower, upper) = (strategy.number("lower_bound")?, strategy.number("upper_bound")?);
    let add = match (strategy.parsed::<f64>("delta")?, strategy.parsed::<f64>("percentage")?) {
        (Some(delta), None) => json!(delta),
        (None, Some(percent)) => json!(format!("{percent}%")),
        _ => return Err(format!("check {name} needs exactly one of delta, percentage and value")),
    };
    let Source { signal, combine, unit } = source(name, check, draft)?;
    // The old lower bound was inclusive, so zero was no bound at all.
    let above = lower.filter(|lower| *lower > 0.0 || upper.is_none()).map(|lower| lower / unit);
    let rule = json!({"above": above, "below": upper.map(|upper| upper / unit), "add": add});
    draft.check("steps", signal, json!({"rules": [rule], "combine": combine}));
    draft.note(
        "a step now needs one sample, not within_bounds_trigger of them (use debounce); a value equal \
         to lower_bound does not match; and a check that matches no rule does not hold back another's scale-in",
    );
    Ok(())
}

fn source(name: &str, check: &mut Fields, draft: &mut Draft) -> Result<Source, String> {
    let plugin = check.text("source")?.unwrap_or_else(|| "nomad-apm".into());
    let query = check.required("query")?;
    let window = match check.text("query_window")?.filter(|window| window != "instant") {
        Some(text) => {
            Some(text.parse::<Span>().map_err(|why| format!("{}: {why}", check.path_of("query_window")))?)
        }
        None => None,
    };
    let offset = check.parsed::<Span>("query_window_offset")?;
    let on_tasks = plugin.starts_with("nomad") && matches!(draft.platform, Platform::Known(..));
    let mut source = match task_usage(&query).filter(|_| on_tasks) {
        Some((metric, combine, unit)) => {
            Source { signal: draft.task_signal(metric.into()), combine: Some(combine), unit }
        }
        None if plugin.contains("prometheus") => {
            Source { signal: draft.prometheus_signal(name, &query, offset, None), combine: None, unit: 1.0 }
        }
        None => {
            let mut signal = draft.own_signal(name, &format!("the {plugin} query `{query}`"));
            signal.lag = Some(promql::reach(&query) + offset.unwrap_or_default() + SCRAPE_DELAY);
            Source { signal, combine: None, unit: 1.0 }
        }
    };
    source.signal.lag = source.signal.lag.max(window);
    Ok(source)
}

/// A query of Nomad's own, such as `avg_cpu`: its metric, how tasks are joined, and its unit.
fn task_usage(query: &str) -> Option<(&'static str, &'static str, f64)> {
    let short = query.strip_prefix("taskgroup_").unwrap_or(query).split('/').next()?;
    let (operation, metric) = short.split_once('_')?;
    let combine =
        [("avg", "mean"), ("sum", "sum"), ("max", "max")].iter().find(|(old, _)| *old == operation)?.1;
    match metric {
        "cpu" => Some(("cpu_percent", combine, 1.0)),
        "cpu-allocated" => Some(("cpu_utilization", combine, 1.0)),
        "memory" => Some(("memory", combine, MIB)),
        "memory-allocated" => Some(("memory_utilization", combine, 1.0)),
        _ => None,
    }
}

fn schedule(mut window: Fields, count: u32, draft: &mut Draft) -> Result<(), String> {
    let start = window.required("start")?;
    let end = match window.parsed::<Span>("duration")? {
        Some(duration) => later(&start, duration).ok_or_else(|| {
            format!("no cron time lies {duration} after `{start}`: give the schedule an `end`")
        })?,
        None => window.required("end")?,
    };
    draft.schedule(&start, &end, None, count);
    window.close(draft);
    Ok(())
}

/// A cron time that ends each window of less than a day which opens at one time of day.
fn later(start: &str, by: Span) -> Option<String> {
    const DAY: i64 = 24 * 60;
    let mut fields = start.split_whitespace().map(str::parse::<u8>);
    let (minute, hour, minutes) = (fields.next()?.ok()?, fields.next()?.ok()?, by.micros() / 60_000_000);
    let end = (i64::from(hour) * 60 + i64::from(minute) + minutes) % DAY;
    // An end on a day with no start changes nothing.
    (1..DAY).contains(&minutes).then(|| format!("{} {} * * *", end % 60, end / 60))
}
