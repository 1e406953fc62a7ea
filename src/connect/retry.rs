//! How long a connector waits before it tries something again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const FIRST_DELAY: Duration = Duration::from_millis(200);
/// Short, since scaling stands still until the retry. Jitter adds up to as much again.
const LONGEST_DELAY: Duration = Duration::from_secs(2);

/// Exponential backoff with jitter, for `backon::Retryable::retry`.
pub(crate) fn a_few_times() -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(FIRST_DELAY).with_max_delay(LONGEST_DELAY).with_jitter()
}

/// The same with no limit on attempts, for a loop that goes on after a success, such as a watch.
pub(crate) struct Backoff(ExponentialBackoff);

impl Backoff {
    pub(crate) fn new() -> Self {
        Self(a_few_times().without_max_times().build())
    }

    pub(crate) fn next_delay(&mut self) -> Duration {
        self.0.next().unwrap_or(LONGEST_DELAY)
    }

    pub(crate) async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    /// Call it after a success, so that the next failure is retried soon.
    pub(crate) fn reset(&mut self) {
        *self = Self::new();
    }
}
