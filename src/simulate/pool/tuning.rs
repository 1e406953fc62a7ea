//! The settings of a pool's policy that `--tune` and `--compare` try.

use itertools::{Itertools, iproduct};

use super::workload::Workload;
use crate::core::number::{Amount, Measure};
use crate::core::policy::{Anticipate, EvaluatorChoice, PoolPolicy};
use crate::core::time::Span;

/// How readily nodes are ordered.
#[derive(Clone, Copy)]
enum Eagerness {
    /// `lifetime`, whose `start_within` is this much longer than the slowest start-up.
    Within(Span),
    Pack,
    /// `pack`, with this `utilization`.
    Headroom(f64),
}

/// A policy, with the words that say what to change.
type Variant = (String, PoolPolicy);

pub(crate) fn variants(policy: &PoolPolicy, workload: &Workload) -> Vec<Variant> {
    let within = [5, 1, 0].map(|minutes| Eagerness::Within(Span::minutes(minutes)));
    let eagerness = within.into_iter().chain([Eagerness::Pack, Eagerness::Headroom(0.8)]);
    let plain = iproduct!(eagerness, [0, 2, 5, 15])
        .map(|(eagerness, debounce)| variant(policy, workload, eagerness, debounce));
    let anticipating =
        [0, 5].into_iter().filter(|_| policy.anticipate != Anticipate::Forecast).map(|debounce| {
            let (words, policy) = variant(policy, workload, Eagerness::Within(Span::ZERO), debounce);
            (
                format!("anticipate: forecast, {words}"),
                PoolPolicy { anticipate: Anticipate::Forecast, ..policy },
            )
        });
    plain.chain(anticipating).collect()
}

/// A few settings that promise no longer waits than a start-up, the thriftiest first.
pub(crate) fn ladder(policy: &PoolPolicy, workload: &Workload) -> Vec<Variant> {
    let prompt = Eagerness::Within(Span::ZERO);
    let rungs =
        [(prompt, 0), (prompt, 5), (Eagerness::Pack, 5), (Eagerness::Pack, 10), (Eagerness::Pack, 15)];
    let with_headroom = [0.9, 0.8, 0.6].map(|utilization| (Eagerness::Headroom(utilization), 15));
    let rungs = rungs.into_iter().chain(with_headroom);
    rungs.map(|(eagerness, debounce)| variant(policy, workload, eagerness, debounce)).collect()
}

fn variant(policy: &PoolPolicy, workload: &Workload, eagerness: Eagerness, debounce_minutes: i64) -> Variant {
    let (mut policy, mut words, debounce) = (policy.clone(), Vec::new(), Span::minutes(debounce_minutes));
    if let Eagerness::Within(slack) = eagerness {
        let within = workload.groups.iter().map(|group| group.startup).max().unwrap_or_default() + slack;
        // Only `lifetime` reads `start_within`.
        if std::mem::replace(&mut policy.evaluator, EvaluatorChoice::Lifetime) != EvaluatorChoice::Lifetime {
            words.push("evaluator: lifetime".into());
        }
        policy.start_within = Some(within);
        words.push(format!("start_within: {within}"));
    } else {
        (policy.evaluator, policy.start_within) = (EvaluatorChoice::Pack, None);
        words.push("evaluator: pack".into());
    }
    if let Eagerness::Headroom(utilization) = eagerness {
        policy.utilization = Some(Measure(utilization));
        words.push(format!("utilization: {utilization}"));
    }
    (policy.down.debounce, policy.down.step) = (Some(debounce), Some(Amount::Percent(100.0)));
    words.push(format!("down: {{debounce: {debounce}, step: 100%}}"));
    (words.iter().join(", "), policy)
}
