//! An HPA's `behavior`, as its manifest spells it: stabilisation windows, and limits on the rate of change.

use std::collections::VecDeque;

use serde::Deserialize;
use serde_json::Value;

use crate::core::time::{Span, Timestamp};

const DOWN_WINDOW: Span = Span::minutes(5);
/// The API's limit on `periodSeconds`.
const LONGEST_PERIOD: Span = Span::minutes(30);
const DEFAULT_UP: [Limit; 2] = [
    Limit { unit: Unit::Pods, value: 4, period_seconds: 15 },
    Limit { unit: Unit::Percent, value: 100, period_seconds: 15 },
];
const DEFAULT_DOWN: [Limit; 1] = [Limit { unit: Unit::Percent, value: 100, period_seconds: 15 }];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Behavior {
    pub scale_up: Rules,
    pub scale_down: Rules,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Rules {
    stabilization_window_seconds: Option<u32>,
    select_policy: Select,
    policies: Vec<Limit>,
    /// A Kubernetes quantity.
    pub tolerance: Value,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
enum Select {
    #[default]
    Max,
    Min,
    Disabled,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Limit {
    #[serde(rename = "type")]
    unit: Unit,
    value: u32,
    period_seconds: u32,
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum Unit {
    Pods,
    Percent,
}

/// The highest or the lowest proposal of some time: a monotonic deque.
#[derive(Debug)]
struct Window {
    length: Span,
    proposals: VecDeque<(Timestamp, u32)>,
}

impl Window {
    fn push(&mut self, proposal: u32, now: Timestamp, pick: fn(u32, u32) -> u32) -> u32 {
        while self.proposals.pop_back_if(|(_, earlier)| pick(*earlier, proposal) == proposal).is_some() {}
        self.proposals.push_back((now, proposal));
        while self.proposals.pop_front_if(|(time, _)| *time + self.length < now).is_some() {}
        self.proposals[0].1
    }
}

/// Turns proposals into counts. The controller has one way for an HPA with a `behavior`, and another for one without.
#[derive(Debug)]
pub(crate) struct Stabilizer {
    behavior: Option<Behavior>,
    up: Window,
    down: Window,
    /// Each recent change, with the count before it.
    changes: VecDeque<(Timestamp, u32)>,
}

impl Stabilizer {
    /// `down_window` is the controller's own, for an HPA that states none.
    pub(crate) fn new(behavior: Option<Behavior>, down_window: Option<Span>) -> Self {
        let window = |rules: Option<&Rules>, default| {
            let stated = rules.and_then(|rules| rules.stabilization_window_seconds);
            Window {
                length: stated.map_or(default, |seconds| Span::seconds(seconds.into())),
                proposals: VecDeque::new(),
            }
        };
        let up = window(behavior.as_ref().map(|behavior| &behavior.scale_up), Span::ZERO);
        let down = window(
            behavior.as_ref().map(|behavior| &behavior.scale_down),
            down_window.unwrap_or(DOWN_WINDOW),
        );
        Self { behavior, up, down, changes: VecDeque::new() }
    }

    pub(crate) fn next_count(
        &mut self,
        proposal: u32,
        count: u32,
        (min, max): (u32, u32),
        now: Timestamp,
    ) -> u32 {
        if self.down.proposals.is_empty() {
            // The controller starts from the count that it finds.
            self.up.push(count, now, u32::min);
            self.down.push(count, now, u32::max);
        }
        let (lowest, highest) =
            (self.up.push(proposal, now, u32::min), self.down.push(proposal, now, u32::max));
        let next = match (&self.behavior, count.clamp(lowest, highest)) {
            (None, _) => highest.min(count.saturating_mul(2).max(4)),
            (Some(behavior), stable) if stable > count => {
                count + self.allowed(&behavior.scale_up, &DEFAULT_UP, 1.0, count, now).min(stable - count)
            }
            (Some(behavior), stable) if stable < count => {
                count
                    - self.allowed(&behavior.scale_down, &DEFAULT_DOWN, -1.0, count, now).min(count - stable)
            }
            (Some(_), _) => count,
        };
        let next = next.clamp(min, max);
        while self.changes.pop_front_if(|(time, _)| *time + LONGEST_PERIOD < now).is_some() {}
        self.changes.extend((next != count).then_some((now, count)));
        next
    }

    /// How far the count may move now. Each limit applies to the count at the start of its period.
    fn allowed(&self, rules: &Rules, defaults: &[Limit], sign: f64, count: u32, now: Timestamp) -> u32 {
        let limits = if rules.policies.is_empty() { defaults } else { &rules.policies };
        let steps = limits.iter().map(|limit| {
            let period = Span::seconds(limit.period_seconds.into());
            let first_change = self.changes.iter().find(|(time, _)| *time + period > now);
            let (base, value) =
                (f64::from(first_change.map_or(count, |(_, before)| *before)), f64::from(limit.value));
            let step = match limit.unit {
                Unit::Pods => value,
                Unit::Percent => (base * value / 100.0).ceil(),
            };
            (step + sign * (base - f64::from(count))).max(0.0) as u32
        });
        match rules.select_policy {
            Select::Max => steps.max().unwrap_or(0),
            Select::Min => steps.min().unwrap_or(0),
            Select::Disabled => 0,
        }
    }
}
