//! The requests that reach the demo's `web` service: generated, or played from a trace.

use std::f64::consts::TAU;

use crate::core::time::Span;
use crate::trace::LoadTrace;

/// About how many tasks a trace's peak needs.
const TASKS_AT_PEAK: f64 = 35.0;

#[derive(Debug)]
pub enum Load {
    Generated,
    /// Played `speed` times as fast as it was recorded, over and over.
    Trace {
        trace: LoadTrace,
        speed: u32,
    },
}

impl Load {
    /// Requests a second, in the given second of the demo.
    pub(super) fn at(&self, second: u32) -> f64 {
        let Self::Trace { trace, speed } = self else {
            let spike = if (40..55).contains(&(second % 170)) { 900.0 } else { 0.0 };
            return 1200.0 + 700.0 * wave(second, 110.0) + 60.0 * wave(second, 13.0) + spike;
        };
        let (length, speed) = ((trace.end() - trace.start()).secs_f64(), f64::from(*speed));
        // The mean of what this second skips over, from at most a hundred looks.
        let looks = (speed / trace.step.secs_f64()).clamp(1.0, 100.0) as u32;
        let offsets = (0..looks).map(|look| (f64::from(second) + f64::from(look) / f64::from(looks)) * speed);
        let loads = offsets.map(|offset| trace.at(trace.start() + Span::from_secs_f64(offset % length)));
        loads.sum::<f64>() / f64::from(looks)
    }

    /// A round load for one task that suits the trace's scale.
    pub(super) fn per_task(&self) -> Option<f64> {
        let Self::Trace { trace, .. } = self else { return None };
        format!("{:.0e}", trace.peak() / TASKS_AT_PEAK).parse().ok().filter(|&share| share > 0.0)
    }
}

/// A sine with a period in seconds.
pub(super) fn wave(second: u32, period: f64) -> f64 {
    (f64::from(second) * TAU / period).sin()
}
