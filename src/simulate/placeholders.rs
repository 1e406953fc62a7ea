//! Placeholder pods beside another node autoscaler: how long pods wait for a node, and what that costs.
//!
//! All pods are of one size, and a placeholder gives way to one at once. Pending pods count as
//! demand, so the room that a policy holds does not depend on the nodes, and is worked out first.

use std::collections::VecDeque;

use super::driver::Driver;
use crate::core::input::{Input, Sample};
use crate::core::name::Name;
use crate::core::policy::{Policy, ServicePolicy};
use crate::core::time::{Span, Timestamp};

/// How often the connector publishes the demand.
pub const TICK: Span = Span::seconds(15);
/// A load is measured over this long.
const LOAD_WINDOW: Span = Span::minutes(1);
/// The HPA's default wait before a scale-in.
const STABILIZATION: Span = Span::minutes(5);

fn ticks(span: Span) -> usize {
    (span.micros() / TICK.micros()) as usize
}

/// The last `span` of `series` up to each of its ticks.
fn trailing<T>(series: &[T], span: Span) -> impl Iterator<Item = &[T]> {
    (0..series.len()).map(move |tick| &series[(tick + 1).saturating_sub(ticks(span).max(1))..=tick])
}

/// The pods that an HPA would run in each tick, for a load with a sample every `step`. They are
/// scaled so that the mean load takes `mean_pods`.
pub fn pods_for(load: &[f64], step: Span, mean_pods: f64) -> Vec<u32> {
    let at = |second: usize| {
        let place = second as f64 / step.secs_f64();
        let (before, share) = (place as usize, place.fract());
        load[before] * (1.0 - share) + load.get(before + 1).unwrap_or(&load[before]) * share
    };
    let (seconds, tick) = (load.len() * step.secs_f64() as usize, TICK.secs_f64() as usize);
    let by_second: Vec<_> = (0..seconds).map(at).collect();
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let by_tick: Vec<_> = by_second.chunks(tick).map(mean).collect();
    let per_pod = mean(load) / mean_pods;
    let wanted: Vec<_> =
        trailing(&by_tick, LOAD_WINDOW).map(|load| (mean(load) / per_pod).ceil() as u32).collect();
    trailing(&wanted, STABILIZATION).map(|counts| counts.iter().copied().max().unwrap_or(0)).collect()
}

/// The room, in pods, that the real core holds in each tick. The policy reads the metric `demand`.
pub fn room_held(policy: &ServicePolicy, pods: &[u32]) -> Vec<u32> {
    let (mut driver, target, mut now) = (Driver::default(), &policy.service, Timestamp::EPOCH);
    let metric: Name = "demand".parse().expect("a word is a name");
    driver.tell(target, Input::Policy(Some(Policy::Service(policy.clone().into()))), now);
    driver.observed(target, 0, now);
    let mut count = 0;
    let room = pods.iter().map(|pods| {
        now = now + TICK;
        let sample = Sample { metric: metric.clone(), value: Some(f64::from(*pods)), ..Sample::default() };
        driver.tell(target, Input::Metric(sample), now);
        count = driver.decide(now).last().map_or(count, |command| command.to);
        count.max(*pods)
    });
    room.collect()
}

/// A model of a node autoscaler that orders nodes for every pending pod, and packs pods perfectly.
#[derive(Clone, Copy, Debug)]
pub struct NodeAutoscaler {
    pub pods_per_node: u32,
    pub startup: Span,
    /// How long a node must have been spare before it is removed.
    pub unneeded_time: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    /// The seconds that a new pod waited for a node, on average.
    pub mean_wait: f64,
    /// The mean number of nodes. Each counts from when it is ordered.
    pub nodes: f64,
}

impl NodeAutoscaler {
    /// `room` is what pods and placeholders take together. The first third is not scored.
    pub fn run(&self, pods: &[u32], room: &[u32]) -> Outcome {
        // When each node is ready, oldest first.
        let mut nodes = VecDeque::new();
        let (mut waited, mut arrivals, mut node_ticks, scored_from) = (0, 0, 0, pods.len() / 3);
        for (tick, recent) in trailing(room, self.unneeded_time).enumerate() {
            let wanted = recent.iter().max().map_or(0, |room| room.div_ceil(self.pods_per_node));
            nodes.resize(wanted as usize, tick + ticks(self.startup));
            if tick >= scored_from.max(1) {
                let ready = nodes.partition_point(|ready_at| *ready_at <= tick) as u32;
                waited += u64::from(pods[tick].saturating_sub(ready * self.pods_per_node));
                arrivals += u64::from(pods[tick].saturating_sub(pods[tick - 1]));
                node_ticks += nodes.len();
            }
        }
        Outcome {
            mean_wait: waited as f64 * TICK.secs_f64() / arrivals.max(1) as f64,
            nodes: node_ticks as f64 / (pods.len() - scored_from) as f64,
        }
    }

    /// The mean wait with a fixed number of placeholders that costs as much as `nodes`. It is
    /// interpolated between two whole numbers of them.
    pub fn wait_with_fixed_reserve(&self, pods: &[u32], nodes: f64) -> f64 {
        let with = |reserve: u32| self.run(pods, &pods.iter().map(|pods| pods + reserve).collect::<Vec<_>>());
        let (mut few, mut many) = (0, (nodes.ceil() as u32 + 1) * self.pods_per_node);
        while many - few > 1 {
            let middle = few.midpoint(many);
            *if with(middle).nodes <= nodes { &mut few } else { &mut many } = middle;
        }
        let (cheaper, dearer) = (with(few), with(many));
        let share = (nodes - cheaper.nodes) / (dearer.nodes - cheaper.nodes).max(f64::MIN_POSITIVE);
        cheaper.mean_wait + share.clamp(0.0, 1.0) * (dearer.mean_wait - cheaper.mean_wait)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    const NODES: NodeAutoscaler =
        NodeAutoscaler { pods_per_node: 8, startup: Span::minutes(3), unneeded_time: Span::minutes(1) };

    #[test]
    fn a_pod_with_no_room_waits_for_one_start_up() {
        let pods = [vec![8; 60], vec![16; 30]].concat();
        assert_eq!(NODES.run(&pods, &pods), Outcome { mean_wait: 180.0, nodes: 1.5 });
        assert_eq!(NODES.run(&pods, &[16; 90]), Outcome { mean_wait: 0.0, nodes: 2.0 });
        assert_eq!(NODES.wait_with_fixed_reserve(&pods, 1.5), 180.0);
        assert_eq!(NODES.wait_with_fixed_reserve(&pods, 2.5), 0.0);
    }

    #[test]
    fn placeholders_halve_the_wait_under_an_hourly_wave_without_holding_its_peak() {
        let wave = |minute: u32| 2.0 + (f64::from(minute) * std::f64::consts::TAU / 60.0).sin();
        let pods = pods_for(&(0..12 * 60).map(wave).collect::<Vec<_>>(), Span::minutes(1), 200.0);
        let check = json!({"forecast": {"metric": "demand", "per_task": 1, "risk": 0.1}});
        let policy = json!({"service": "room", "min": 0, "max": 1000, "startup": "3m", "checks": [check]});
        let with = NODES.run(&pods, &room_held(&from_value(policy).unwrap(), &pods));
        assert!(with.mean_wait < NODES.run(&pods, &pods).mean_wait / 2.0, "{with:?}");
        let peak = vec![*pods.iter().max().unwrap(); pods.len()];
        assert!(with.nodes < 0.9 * NODES.run(&pods, &peak).nodes, "{with:?}");
    }
}
