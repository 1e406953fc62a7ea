//! What the recorded counts alone say of a workload.

use itertools::Itertools;
use serde::Serialize;

use super::History;
use crate::core::policy::ServicePolicy;
use crate::core::time::Span;
use crate::simulate::report::Counts;

/// A change that is reversed this soon is a flap.
const FLAP_WITHIN: Span = Span::minutes(15);
/// With fewer tasks added than this, their start-up time is not worked out.
const FEWEST_STARTS: u32 = 10;
/// A longer wait is more likely a stuck task than a slow one.
const LONGEST_STARTUP: Span = Span::minutes(10);
const SHORTEST_STARTUP: Span = Span::seconds(10);

/// Over the whole history. Shares are of its time.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Recorded {
    pub task_hours: f64,
    pub core_hours: Option<f64>,
    /// With load above capacity, where the load is known.
    pub time_short: Option<f64>,
    /// With the tasks at their limit, which hides the true load.
    pub time_saturated: Option<f64>,
    pub time_at_max: f64,
    pub time_at_min: f64,
    pub changes_a_day: f64,
    pub flaps_a_day: f64,
}

impl History {
    /// Each count with the seconds that it lasted.
    fn spans(&self) -> impl Iterator<Item = (&Counts, f64)> {
        let ends = self.counts.iter().skip(1).map(|counts| counts.time).chain([self.time.end]);
        self.counts.iter().zip(ends).map(|(counts, end)| (counts, (end - counts.time).secs_f64()))
    }

    pub(super) fn recorded(&self, policy: &ServicePolicy) -> Recorded {
        let seconds = (self.time.end - self.time.start).secs_f64();
        let share = |is: &dyn Fn(u32) -> bool| {
            self.spans().fold(0.0, |sum, (counts, span)| if is(counts.desired) { sum + span } else { sum })
                / seconds
        };
        let task_hours =
            self.spans().map(|(counts, span)| f64::from(counts.desired) * span).sum::<f64>() / 3600.0;
        let changes =
            self.counts.iter().tuple_windows().filter(|(before, after)| before.desired != after.desired);
        let changes: Vec<_> =
            changes.map(|(before, after)| (after.time, after.desired > before.desired)).collect();
        let flaps = changes
            .iter()
            .tuple_windows()
            .filter(|((first, up), (second, up_again))| up != up_again && *second - *first <= FLAP_WITHIN);
        let a_day = |count: usize| count as f64 * 86_400.0 / seconds;
        Recorded {
            task_hours,
            core_hours: self.cores.map(|cores| cores * task_hours),
            time_at_max: share(&|count| count >= policy.max.0),
            time_at_min: share(&|count| count <= policy.min()),
            changes_a_day: a_day(changes.len()),
            flaps_a_day: a_day(flaps.count()),
            ..Recorded::default()
        }
    }

    /// By Little's law: the time that new tasks spent not ready, over how many there were.
    pub(super) fn startup(&self) -> Option<Span> {
        let (mut waited, mut added, mut starting, mut since) = (0.0, 0, 0, self.time.start);
        for (before, (counts, span)) in self.counts.iter().zip(self.spans().skip(1)) {
            let more = counts.desired.saturating_sub(before.desired);
            since = if more > 0 { counts.time } else { since };
            // Tasks that turn unready later are not starting.
            (added, starting) =
                (added + more, (starting + more).min(counts.desired.saturating_sub(counts.running)));
            waited += f64::from(starting) * span.min((since + LONGEST_STARTUP - counts.time).secs_f64());
        }
        let mean = (added >= FEWEST_STARTS && waited > 0.0).then(|| waited / f64::from(added))?;
        Some(Span::from_secs_f64(mean).whole_seconds().clamp(SHORTEST_STARTUP, LONGEST_STARTUP))
    }
}
