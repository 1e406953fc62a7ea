//! The settings of a service's policy that `--tune` tries.

use itertools::{Itertools, iproduct};

use crate::core::number::{Amount, Figure, Measure};
use crate::core::policy::{Check, ServicePolicy};
use crate::core::time::Span;

/// Multiples of what a check asks one task to carry.
pub const HEADROOMS: [f64; 9] = [1.4, 1.2, 1.0, 0.85, 0.7, 0.6, 0.5, 0.4, 0.25];
/// A backlog's target can move much further.
const BACKLOGS: [f64; 9] = [16.0, 8.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.1, 0.05];
const RISKS: [f64; 9] = [0.4, 0.2, 0.1, 0.05, 0.02, 0.01, 0.004, 0.001, 0.0002];
const SPARES: [f64; 9] = [0.0, 5.0, 10.0, 20.0, 30.0, 50.0, 75.0, 100.0, 200.0];
const DEBOUNCES: [Span; 5] =
    [Span::ZERO, Span::minutes(2), Span::minutes(5), Span::minutes(15), Span::hours(1)];

/// Each with the words that say what to change.
pub fn variants(policy: &ServicePolicy) -> Vec<(String, ServicePolicy)> {
    // A forecast weighs its own scale-in.
    let forecasts = policy.checks.iter().any(|check| matches!(check, Check::Forecast(_)));
    let debounces = if forecasts { vec![None] } else { DEBOUNCES.map(Some).to_vec() };
    let variant = |(level, debounce): (usize, Option<Span>)| {
        let mut policy = policy.clone();
        let mut words: Vec<_> = policy.checks.iter_mut().filter_map(|check| adjust(check, level)).collect();
        if words.is_empty() {
            policy.spare = Some(Amount::Percent(SPARES[level]));
            words.push(format!("spare: {}%", SPARES[level]));
        }
        if let Some(debounce) = debounce {
            policy.down.debounce = Some(debounce);
            words.push(format!("down.debounce: {debounce}"));
        }
        (words.iter().join(", "), policy)
    };
    iproduct!(0..HEADROOMS.len(), debounces).map(variant).collect()
}

/// Sets a check to a level of caution, where it has a setting for that.
fn adjust(check: &mut Check, level: usize) -> Option<String> {
    let scale = |field: &str, value: &mut Measure, factor: f64| {
        value.0 = rounded(value.0 * factor);
        format!("{field}: {}", Figure(value.0))
    };
    match check {
        Check::Total(total) => Some(scale("per_task", &mut total.per_task, HEADROOMS[level])),
        Check::Average(average) => Some(scale("target", &mut average.target, HEADROOMS[level])),
        Check::Forecast(forecast) => Some(scale("risk", forecast.risk.insert(Measure(1.0)), RISKS[level])),
        Check::Queue(queue) => match (&mut queue.per_task, &mut queue.drain_within) {
            (Some(per_task), _) => Some(scale("per_task", per_task, BACKLOGS[level])),
            (None, drain_within) => drain_within.as_mut().map(|span| {
                *span = Span::from_secs_f64(span.secs_f64() * BACKLOGS[level]).max(Span::millis(1));
                format!("drain_within: {span}")
            }),
        },
        Check::Exact(_) | Check::Steps(_) | Check::Schedule(_) => None,
    }
}

/// To three digits, as someone would write it in a policy.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}
