//! The HPA's proposal for a metric that each pod reports, after `replica_calculator.go` of Kubernetes.

use super::hpa::Tolerance;
use super::{Aim, Sample};
use crate::core::number::{DUST, tasks_for};
use crate::core::time::{Span, Timestamp};
use crate::simulate::service::pods::Pod;

/// Until a pod is this old, its CPU counts only if it was ready throughout the sample.
const CPU_INITIALIZATION: Span = Span::minutes(5);
/// What one sample of metrics-server covers.
const SAMPLE_WINDOW: Span = Span::seconds(15);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Census {
    /// Summed over the usable pods.
    pub used: f64,
    pub usable: u32,
    pub unready: u32,
    pub missing: u32,
}

impl Census {
    pub(crate) fn of(pods: &[Pod], sample: &Sample, aim: &Aim, now: Timestamp) -> Self {
        let (mut census, mut samples) = (Self::default(), sample.tasks.iter().peekable());
        for pod in pods {
            while samples.next_if(|(id, _)| *id < pod.id).is_some() {}
            let is_young = now < pod.born + CPU_INITIALIZATION;
            let was_ready = pod.is_ready && pod.ready_at + SAMPLE_WINDOW <= sample.time;
            let is_starting = aim.is_cpu && if is_young { !was_ready } else { now < pod.started };
            match samples.next_if(|(id, _)| *id == pod.id) {
                _ if pod.is_pending(now) => census.unready += 1,
                None => census.missing += 1,
                Some(_) if is_starting => census.unready += 1,
                Some((_, value)) => (census.used, census.usable) = (census.used + value, census.usable + 1),
            }
        }
        census
    }

    /// Missing and unready pods count as idle for a scale-out, and missing ones as busy for a
    /// scale-in. `None` where no pod is usable, which is an error to the controller.
    pub(crate) fn proposal(&self, aim: &Aim, replicas: u32, tolerance: Tolerance) -> Option<u32> {
        let ratio_of = |used: f64, pods: u32| {
            let mean = used / f64::from(pods);
            // The controller keeps utilization as a whole percentage.
            (if aim.is_utilization { (mean * (1.0 + DUST)).floor() } else { mean }) / aim.target
        };
        let first = (self.usable > 0).then(|| ratio_of(self.used, self.usable))?;
        let busy = if aim.is_utilization { aim.target.max(100.0) } else { aim.target };
        let (used, pods) = match first.total_cmp(&1.0) {
            std::cmp::Ordering::Greater => (self.used, self.usable + self.missing + self.unready),
            std::cmp::Ordering::Less => {
                (self.used + busy * f64::from(self.missing), self.usable + self.missing)
            }
            std::cmp::Ordering::Equal => return Some(replicas),
        };
        let ratio = ratio_of(used, pods);
        let count = tasks_for(ratio * f64::from(pods), 1.0);
        let has_turned = (first - 1.0) * (ratio - 1.0) < 0.0;
        let contradicts =
            pods != self.usable && (ratio - 1.0) * (f64::from(count) - f64::from(replicas)) < 0.0;
        Some(if tolerance.holds(ratio) || has_turned || contradicts { replicas } else { count })
    }
}
